//! EBCDIC code pages.
//!
//! Each has all of ASCII and 128 other characters, so a reordering of its bytes makes it an extension of
//! ASCII, which the rest of the guest knows how to read.

mod pages;

use cofferdam_spelling::charset::Charset;

use self::pages::{CONTROLS, LAST_CONTROL, PAGES};

pub const SPACE: u8 = 0x40;
pub const NEW_LINE: u8 = 0x15;
pub const LINE_FEED: u8 = 0x25;

/// The reordering.
pub struct Page {
    inward: [u8; 256],
    outward: [u8; 256],
}

impl Page {
    /// The page of this name, with the encoding of its reordered bytes. `None` if the name is not EBCDIC's.
    pub fn named(label: &str) -> Result<Option<(Self, Charset)>, String> {
        let name = label.trim().to_ascii_lowercase().replace(['-', '_', ' '], "");
        let number = ["ebcdic", "x", "ibm", "ccsid", "cp"]
            .iter()
            .fold(name.as_str(), |rest, prefix| rest.strip_prefix(prefix).unwrap_or(rest));
        let Some((number, rows)) = PAGES.iter().find(|(known, _)| number.parse() == Ok(*known)) else {
            if !name.starts_with("ebcdic") {
                return Ok(None);
            }
            let known: Vec<String> = PAGES.iter().map(|(number, _)| format!("cp{number:03}")).collect();
            return Err(format!("EBCDIC has many code pages; name one of {}", known.join(", ")));
        };
        let characters = (CONTROLS.into_iter().map(char::from))
            .chain(rows.iter().flat_map(|row| row.chars()))
            .chain([char::from(LAST_CONTROL)]);
        let (mut page, mut high) = (Self { inward: [0; 256], outward: [0; 256] }, Vec::new());
        for (character, byte) in characters.zip(0..=u8::MAX) {
            let reordered = if character.is_ascii() { character as u8 } else { 0x80 + high.len() as u8 };
            if !character.is_ascii() {
                high.push(Some(character));
            }
            page.inward[usize::from(byte)] = reordered;
            page.outward[usize::from(reordered)] = byte;
        }
        Ok(Some((page, Charset::SingleByte { name: format!("cp{number:03}"), high })))
    }

    #[inline(always)]
    pub fn inward(&self, byte: u8) -> u8 {
        self.inward[usize::from(byte)]
    }

    #[inline(always)]
    pub fn outward(&self, byte: u8) -> u8 {
        self.outward[usize::from(byte)]
    }

    /// Appends the bytes reordered.
    pub fn extend_inward(&self, bytes: &[u8], out: &mut Vec<u8>) {
        // The sandbox checks its deadline on every turn of a loop.
        let (groups, rest) = bytes.as_chunks::<8>();
        out.reserve(bytes.len());
        groups.iter().for_each(|group| out.extend_from_slice(&group.map(|byte| self.inward(byte))));
        out.extend(rest.iter().map(|&byte| self.inward(byte)));
    }
}
