//! Encodings, and how the `encoding` option and a byte-order mark choose one.

use encoding_rs::{DecoderResult, Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};
use wide::bytemuck::cast;
use wide::{u8x16, u16x8};

use crate::quote::quote;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bom {
    Utf8,
    Utf16Le,
    Utf16Be,
    Utf32,
}

impl Bom {
    pub const MAX_BYTES: usize = 4;

    pub fn at_start_of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some(Self::Utf32),
            [0xef, 0xbb, 0xbf, ..] => Some(Self::Utf8),
            [0xff, 0xfe, ..] => Some(Self::Utf16Le),
            [0xfe, 0xff, ..] => Some(Self::Utf16Be),
            _ => None,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Utf16Le | Self::Utf16Be => 2,
            Self::Utf8 => 3,
            Self::Utf32 => 4,
        }
    }
}

/// What the `encoding` option says.
pub enum Charsets {
    Undeclared,
    /// UTF-16, in the order that a byte-order mark gives.
    EitherUtf16,
    Declared(Charset),
}

impl Charsets {
    pub fn new(label: Option<&str>) -> Result<Self, String> {
        let Some(label) = label else { return Ok(Self::Undeclared) };
        let name = label.trim().to_ascii_lowercase();
        let spellings = [name.clone(), name.replace('_', "-"), name.replace(['-', '_'], "")];
        let is_any = |names: &[&str]| spellings.iter().any(|spelling| names.contains(&spelling.as_str()));
        if is_any(&["utf16", "ucs2", "unicode", "csunicode", "iso-10646-ucs-2"]) {
            return Ok(Self::EitherUtf16);
        }
        if is_any(&["ascii", "usascii", "ansi_x3.4-1968"]) {
            return Ok(Self::Declared(Charset::single_byte(name, |_| None)));
        }
        let known = spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        let encoding = known.ok_or_else(|| {
            format!(
                "the encoding {} is not known; use a name such as utf-8, utf-16, iso-8859-1, windows-1252 \
                 or shift_jis",
                quote(label.as_bytes())
            )
        })?;
        Ok(Self::Declared(if encoding == UTF_8 {
            Charset::Utf8
        } else if encoding == UTF_16LE || encoding == UTF_16BE {
            Charset::Utf16 { big_endian: encoding == UTF_16BE }
        } else if encoding.is_single_byte() {
            // Browsers, and so encoding_rs, read ISO-8859-1, -9 and -11 as the Windows code pages that
            // put printable characters where those have the controls 0x80 to 0x9F.
            let is_alias = encoding.name().strip_prefix("windows-").is_some_and(|page| !name.contains(page));
            Charset::single_byte(name, |byte| match byte {
                ..0xa0 if is_alias => Some(char::from(byte)),
                _ => encoding.decode_without_bom_handling_and_without_replacement(&[byte])?.chars().next(),
            })
        } else {
            Charset::MultiByte(encoding)
        }))
    }

    /// The encoding of input that starts with this mark.
    pub fn choose(&self, bom: Option<Bom>) -> Result<&Charset, String> {
        let marked = match bom {
            None => None,
            Some(Bom::Utf8) => Some(&Charset::Utf8),
            Some(Bom::Utf16Le) => Some(&Charset::Utf16 { big_endian: false }),
            Some(Bom::Utf16Be) => Some(&Charset::Utf16 { big_endian: true }),
            Some(Bom::Utf32) => {
                return Err("the byte-order mark says UTF-32, which no `encoding` reads; convert the input \
                            to UTF-8"
                    .into());
            }
        };
        let contradiction = |declared: &str, marked: &Charset| {
            let marked = marked.name();
            format!("the byte-order mark says {marked}, but `encoding` says {declared}; remove the option")
        };
        match (self, marked) {
            (Self::Undeclared, _) => Ok(marked.unwrap_or(&Charset::Utf8)),
            (Self::EitherUtf16, None) => {
                Err("there is no byte-order mark, so set `encoding` to utf-16le or utf-16be".into())
            }
            (Self::EitherUtf16, Some(marked @ Charset::Utf16 { .. })) => Ok(marked),
            (Self::EitherUtf16, Some(marked)) => Err(contradiction("UTF-16", marked)),
            (Self::Declared(declared), Some(marked)) if declared != marked => {
                Err(contradiction(declared.name(), marked))
            }
            (Self::Declared(declared), _) => Ok(declared),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Utf16 {
        big_endian: bool,
    },
    /// ASCII, and a character for each byte from 0x80 that has one.
    SingleByte {
        name: String,
        high: Vec<Option<char>>,
    },
    /// In none of these can a line break, a space or ^Z be part of another character.
    MultiByte(&'static Encoding),
}

/// Input that is not in the encoding. The output holds all that came before it.
#[derive(Debug)]
pub struct Invalid {
    /// Where in the input the fault starts.
    pub at: usize,
}

impl Charset {
    fn single_byte(name: String, character: impl Fn(u8) -> Option<char>) -> Self {
        Self::SingleByte { name, high: (0x80..=0xff).map(character).collect() }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf16 { big_endian: false } => "UTF-16LE",
            Self::Utf16 { big_endian: true } => "UTF-16BE",
            Self::SingleByte { name, .. } => name,
            Self::MultiByte(encoding) => encoding.name(),
        }
    }

    /// Whether input without a byte above 0x7F is ASCII.
    pub fn extends_ascii(&self) -> bool {
        match self {
            Self::Utf8 | Self::SingleByte { .. } => true,
            Self::Utf16 { .. } => false,
            Self::MultiByte(encoding) => encoding.is_ascii_compatible(),
        }
    }

    pub fn units(&self) -> Units {
        match self {
            Self::Utf16 { big_endian: false } => Units::LittleEndian,
            Self::Utf16 { big_endian: true } => Units::BigEndian,
            _ => Units::Bytes,
        }
    }

    /// Appends the input as UTF-8.
    pub fn decode(&self, input: &[u8], out: &mut Vec<u8>) -> Result<(), Invalid> {
        match self {
            Self::Utf8 => {
                let fault = simdutf8::compat::from_utf8(input).err().map(|error| error.valid_up_to());
                out.extend_from_slice(&input[..fault.unwrap_or(input.len())]);
                fault.map_or(Ok(()), |at| Err(Invalid { at }))
            }
            Self::SingleByte { high, .. } => {
                let mut at = 0;
                loop {
                    let ascii = Encoding::ascii_valid_up_to(&input[at..]);
                    out.extend_from_slice(&input[at..][..ascii]);
                    at += ascii;
                    let Some(&byte) = input.get(at) else { return Ok(()) };
                    let character = high[usize::from(byte & 0x7f)].ok_or(Invalid { at })?;
                    out.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    at += 1;
                }
            }
            Self::Utf16 { big_endian } => {
                let input_bytes = input.len();
                let input = narrow_ascii(input, *big_endian, out);
                let skipped = input_bytes - input.len();
                transcode(if *big_endian { UTF_16BE } else { UTF_16LE }, input, out)
                    .map_err(|Invalid { at }| Invalid { at: skipped + at })
            }
            Self::MultiByte(encoding) if *encoding == ISO_2022_JP => {
                // Each record is decoded from the ASCII state, which is right only if the one before it
                // ended there. No other state reads a backslash as a backslash.
                transcode(encoding, &[input, b"\\"].concat(), out)?;
                out.pop_if(|last| *last == b'\\').map(drop).ok_or(Invalid { at: input.len() })
            }
            Self::MultiByte(encoding) => transcode(encoding, input, out),
        }
    }

    /// The input in quotes for a message, as far as it can be read.
    pub fn quote(&self, input: &[u8]) -> String {
        let mut text = Vec::new();
        if let Err(Invalid { at }) = self.decode(input, &mut text) {
            text.extend_from_slice(&input[at..]);
        }
        quote(&text)
    }
}

/// Appends the ASCII that UTF-16 starts with, and returns the rest. encoding_rs has no SIMD for this on
/// stable Rust.
fn narrow_ascii<'a>(mut input: &'a [u8], big_endian: bool, out: &mut Vec<u8>) -> &'a [u8] {
    while let Some((block, rest)) = input.split_first_chunk::<32>() {
        let mut halves: [u16x8; 2] = cast(*block);
        if big_endian != cfg!(target_endian = "big") {
            halves = halves.map(|units| units << 8_u32 | units >> 8_u32);
        }
        if (halves[0] | halves[1]) >> 7_u32 != u16x8::ZERO {
            break;
        }
        out.extend_from_slice(&u8x16::narrow_i16x8(cast(halves[0]), cast(halves[1])).to_array());
        input = rest;
    }
    input
}

fn transcode(encoding: &'static Encoding, input: &[u8], out: &mut Vec<u8>) -> Result<(), Invalid> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let start = out.len();
    let room = decoder.max_utf8_buffer_length_without_replacement(input.len()).ok_or(Invalid { at: 0 })?;
    out.resize(start + room, 0);
    let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, &mut out[start..], true);
    out.truncate(start + written);
    match result {
        DecoderResult::InputEmpty => Ok(()),
        DecoderResult::OutputFull => Err(Invalid { at: read }),
        DecoderResult::Malformed(bad, after) => {
            Err(Invalid { at: read.saturating_sub(usize::from(bad + after)) })
        }
    }
}

/// An encoding's code units: enough to find line breaks and padding without decoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Units {
    Bytes,
    LittleEndian,
    BigEndian,
}

impl Units {
    pub fn size(self) -> usize {
        if self == Self::Bytes { 1 } else { 2 }
    }

    /// Half a unit at the end reads as U+FFFD.
    pub fn of(self, bytes: &[u8]) -> impl Iterator<Item = u16> {
        bytes.chunks(self.size()).map(move |unit| match (self, unit) {
            (Self::Bytes, &[byte]) => byte.into(),
            (Self::LittleEndian, &[low, high]) | (Self::BigEndian, &[high, low]) => {
                u16::from_le_bytes([low, high])
            }
            _ => 0xfffd,
        })
    }

    pub fn strip_suffix(self, bytes: &[u8], ascii: u8) -> Option<&[u8]> {
        match (self, bytes) {
            (Self::Bytes, [rest @ .., last]) if *last == ascii => Some(rest),
            (Self::LittleEndian, [rest @ .., last, 0]) | (Self::BigEndian, [rest @ .., 0, last])
                if *last == ascii && rest.len().is_multiple_of(2) =>
            {
                Some(rest)
            }
            _ => None,
        }
    }

    pub fn holds_any(self, bytes: &[u8], [first, second]: [u8; 2]) -> bool {
        memchr::memchr2(first, second, bytes).is_some()
            && self.of(bytes).any(|unit| unit == u16::from(first) || unit == u16::from(second))
    }
}
