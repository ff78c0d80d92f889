//! Conversions of one value that reading and writing share.

use cofferdam_sdk::I256;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// Reads the 8-4-4-4-12 form, in either case, and none of the others that the crate knows.
pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    if text.len() != Hyphenated::LENGTH {
        return None;
    }
    Uuid::try_parse_ascii(text).ok().map(Uuid::into_bytes)
}

/// The start of some bytes, quoted and escaped for a message.
pub fn excerpt(bytes: &[u8]) -> String {
    const SHOWN: usize = 40;
    let more = if bytes.len() > SHOWN { "..." } else { "" };
    format!("\"{}{more}\"", bytes[..bytes.len().min(SHOWN)].escape_ascii())
}

/// Multiplies by ten to the power `shift`, unless that overflows or drops a digit.
pub fn rescale(value: I256, shift: i32) -> Option<I256> {
    if shift == 0 {
        return Some(value);
    }
    let factor = I256::new(10).checked_pow(shift.unsigned_abs())?;
    if shift > 0 { value.checked_mul(factor) } else { (value % factor == 0).then(|| value / factor) }
}
