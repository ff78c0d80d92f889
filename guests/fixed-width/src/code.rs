//! An input's encoding, be it EBCDIC or one that every text format knows.

use std::rc::Rc;

use cofferdam_spelling::charset::{Bom, Charset, Charsets, Invalid, Units};
use cofferdam_spelling::quote::{MAX_QUOTED_CHARS, quote};

use crate::WidthUnit;
use crate::ebcdic::{self, Page};

/// What the `encoding` option says.
pub struct Codes {
    pub charsets: Rc<Charsets>,
    page: Option<Box<Page>>,
}

impl Codes {
    pub fn new(label: Option<&str>) -> Result<Self, String> {
        let (charsets, page) = match label.map(Page::named).transpose()?.flatten() {
            Some((page, charset)) => (Charsets::Declared(charset), Some(Box::new(page))),
            None => (Charsets::new(label).map_err(|fault| fault + ", or cp037 or cp500 for EBCDIC")?, None),
        };
        Ok(Self { charsets: Rc::new(charsets), page })
    }

    pub fn is_ebcdic(&self) -> bool {
        self.page.is_some()
    }

    pub fn choose(&self, bom: Option<Bom>) -> Result<Code<'_>, String> {
        Ok(Code { charset: self.charsets.choose(bom)?, page: self.page.as_deref() })
    }
}

#[derive(Clone, Copy)]
pub struct Code<'a> {
    /// For EBCDIC, of the bytes once `page` has reordered them.
    pub charset: &'a Charset,
    pub page: Option<&'a Page>,
}

impl Code<'_> {
    #[inline(always)]
    pub fn space(self) -> u8 {
        if self.page.is_some() { ebcdic::SPACE } else { b' ' }
    }

    /// The ASCII character that a byte stands for, or a byte above 0x7F.
    #[inline(always)]
    pub fn ascii(self, byte: u8) -> u8 {
        self.page.map_or(byte, |page| page.inward(byte))
    }

    /// The reverse of [`Self::ascii`].
    #[inline(always)]
    pub fn native(self, ascii: u8) -> u8 {
        self.page.map_or(ascii, |page| page.outward(ascii))
    }

    pub fn is_single_byte(self) -> bool {
        matches!(self.charset, Charset::SingleByte { .. })
    }

    /// Whether every code unit is one of these ASCII characters.
    pub fn is_all(self, bytes: &[u8], characters: &[u8]) -> bool {
        let is_wanted = |unit| u8::try_from(unit).is_ok_and(|byte| characters.contains(&self.ascii(byte)));
        self.charset.units().of(bytes).all(is_wanted)
    }

    /// Appends the input as UTF-8.
    #[inline]
    pub fn decode(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Invalid> {
        let start = out.len();
        match self.page {
            Some(page) => page.extend_inward(bytes, out),
            None if self.charset.extends_ascii() => out.extend_from_slice(bytes),
            None => return self.charset.decode(bytes, out),
        }
        if out[start..].is_ascii() { Ok(()) } else { self.charset.decode(&out.split_off(start), out) }
    }

    /// Appends the text, or names a character that the encoding lacks.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        match self.charset {
            Charset::Utf8 => out.extend_from_slice(text.as_bytes()),
            Charset::Utf16 { big_endian: true } => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
            Charset::Utf16 { .. } => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            _ if text.is_ascii() => out.extend(text.bytes().map(|byte| self.native(byte))),
            Charset::SingleByte { high, .. } => {
                for character in text.chars() {
                    let place = || high.iter().position(|&known| known == Some(character));
                    let byte = if character.is_ascii() {
                        character as u8
                    } else {
                        place().ok_or(character)? as u8 | 0x80
                    };
                    out.push(self.native(byte));
                }
            }
            Charset::MultiByte(encoding) => {
                for character in text.chars() {
                    let mut buffer = [0; 4];
                    let character_text = &*character.encode_utf8(&mut buffer);
                    let (bytes, ..) = encoding.encode(character_text);
                    // An encoder replaces what it lacks, sometimes with a character that only looks the same.
                    if encoding.decode_without_bom_handling(&bytes).0 != character_text {
                        return Err(character);
                    }
                    out.extend_from_slice(&bytes);
                }
            }
        }
        Ok(())
    }

    pub fn push_spaces(self, count: usize, out: &mut Vec<u8>) {
        match self.charset.units() {
            Units::Bytes => out.resize(out.len() + count, self.space()),
            Units::LittleEndian => out.extend(std::iter::repeat_n([b' ', 0], count).flatten()),
            Units::BigEndian => out.extend(std::iter::repeat_n([0, b' '], count).flatten()),
        }
    }

    /// How many bytes the first `width` of the unit take, if there are that many.
    pub fn bytes_in(self, width: usize, unit: WidthUnit, bytes: &[u8]) -> Option<usize> {
        let start = bytes.get(..width)?;
        if unit == WidthUnit::Bytes
            || self.is_single_byte()
            || (self.charset.extends_ascii() && start.is_ascii())
        {
            return Some(width);
        }
        let mut at = 0;
        for _ in 0..width {
            let first = self.charset.units().of(bytes.get(at..)?).next()?;
            at += match self.charset {
                Charset::Utf8 => (first as u8).leading_ones().clamp(1, 4) as usize,
                Charset::Utf16 { .. } => 2 << u8::from(first & 0xfc00 == 0xd800),
                _ => {
                    let is_character = |length: &usize| {
                        bytes
                            .get(at..at + length)
                            .is_some_and(|part| self.decode(part, &mut Vec::new()).is_ok())
                    };
                    (1..=4).find(is_character).unwrap_or(1)
                }
            };
        }
        (at <= bytes.len()).then_some(at)
    }

    /// The start of the input as text, or in hexadecimal where text would hide what it holds.
    pub fn quote(self, bytes: &[u8]) -> String {
        let (start, mut text) = (&bytes[..bytes.len().min(4 * MAX_QUOTED_CHARS + 4)], Vec::new());
        let is_valid = self.decode(start, &mut text).is_ok();
        if is_valid && !String::from_utf8_lossy(&text).contains(char::is_control) {
            return quote(&text);
        }
        hexadecimal(bytes)
    }
}

/// As COBOL writes it.
pub fn hexadecimal(bytes: &[u8]) -> String {
    const MOST: usize = 24;
    let digits: String = bytes.iter().take(MOST).map(|byte| format!("{byte:02X}")).collect();
    format!("X'{digits}'{}", if bytes.len() > MOST { "..." } else { "" })
}
