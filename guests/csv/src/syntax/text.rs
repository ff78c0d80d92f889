//! Whole rows as UTF-8, with room after them for reads of a fixed size.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use cofferdam_sdk::{Error, Result};
use cofferdam_spelling::charset::{Charset, Invalid};
use cofferdam_spelling::quote::quote;
use encoding_rs::{DecoderResult, Encoding, UTF_16BE, UTF_16LE};

use super::CONTROL_Z;
use super::scan::BLOCK;

/// Stands for input that is not in the encoding. No UTF-8 has it, so the row is rejected later.
const UNREADABLE: u8 = 0xff;
const EVIDENCE_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct Text {
    padded: Vec<u8>,
    len: usize,
}

impl Text {
    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        &self.padded[..self.len]
    }

    /// The text, and at least a block more.
    pub fn padded(&self) -> &[u8] {
        &self.padded
    }

    /// Ends the last row with LF, and drops a ^Z that is stuck to it.
    pub fn append(&mut self, input: &[u8], charset: &Charset) {
        self.transcode(input, charset);
        if matches!(self.padded[self.len..], [.., before, CONTROL_Z] if before != b'\n' && before != b'\r') {
            self.padded.pop();
        }
        if !self.padded[self.len..].ends_with(b"\n") {
            self.padded.push(b'\n');
        }
        self.seal(self.padded.len());
    }

    /// Leaves out what follows the last line break.
    pub fn append_whole_lines(&mut self, input: &[u8], charset: &Charset) {
        self.transcode(input, charset);
        self.seal(memchr::memrchr2(b'\n', b'\r', &self.padded).map_or(0, |at| at + 1));
    }

    fn seal(&mut self, len: usize) {
        self.len = len;
        self.padded.truncate(len);
        self.padded.extend_from_slice(&[0; 2 * BLOCK]);
    }

    fn transcode(&mut self, mut input: &[u8], charset: &Charset) {
        let out = &mut self.padded;
        out.truncate(self.len);
        out.reserve(input.len() + 4 * BLOCK);
        let encoding = match *charset {
            Charset::Utf8 => return out.extend_from_slice(input),
            Charset::SingleByte { .. } => {
                while let Err(Invalid { at }) = charset.decode(input, out) {
                    out.push(UNREADABLE);
                    input = &input[at + 1..];
                }
                return;
            }
            Charset::Utf16 { big_endian: true } => UTF_16BE,
            Charset::Utf16 { big_endian: false } => UTF_16LE,
            Charset::MultiByte(encoding) => encoding,
        };
        if charset.decode(input, out).is_err() {
            out.truncate(self.len);
            transcode_damaged(encoding, input, out);
        }
    }

    /// The number of the line on which this byte lies, counted from 1.
    pub fn line_at(&self, offset: usize) -> u64 {
        let text = &self.bytes()[..offset];
        let ends_crlf = |at: usize| text[at] == b'\n' && text[..at].ends_with(b"\r");
        1 + memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !ends_crlf(at)).count() as u64
    }
}

fn transcode_damaged(encoding: &'static Encoding, mut input: &[u8], out: &mut Vec<u8>) {
    let (mut decoder, mut buffer) = (encoding.new_decoder_without_bom_handling(), [0; 1024]);
    loop {
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, &mut buffer, true);
        out.extend_from_slice(&buffer[..written]);
        input = &input[read..];
        match result {
            DecoderResult::InputEmpty => return,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => out.push(UNREADABLE),
        }
    }
}

/// What to tell the user about text that was taken for UTF-8 and is not. The guess is never acted on:
/// many code pages read any bytes as something.
pub fn not_utf8(text: &[u8]) -> String {
    let words = text.split_inclusive(|byte| b"\n\r,;\t".contains(byte)).filter(|word| !word.is_ascii());
    let evidence: Vec<u8> = words.flatten().copied().take(EVIDENCE_BYTES).collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&evidence, false);
    let likely = detector.guess(None, Utf8Detection::Deny).name().to_ascii_lowercase();
    format!("is not UTF-8; it looks like {likely}, so set `encoding: {likely}` if that is right")
}

pub fn require_utf8(text: &Text, first_line: u64) -> Result<()> {
    let bytes = text.bytes();
    let Err(fault) = simdutf8::compat::from_utf8(bytes) else { return Ok(()) };
    let (at, is_delimiter) = (fault.valid_up_to(), |byte: &u8| b"\n\r,;\t".contains(byte));
    let start = bytes[..at].iter().rposition(is_delimiter).map_or(0, |before| before + 1);
    let word = bytes[start..].split(is_delimiter).next().unwrap_or_default();
    let line = first_line + text.line_at(at) - 1;
    Err(Error::bad_record(format!(
        "line {line}: {} {}, or `encoding: utf-8` to reject only such rows",
        quote(word),
        not_utf8(&bytes[start..])
    )))
}
