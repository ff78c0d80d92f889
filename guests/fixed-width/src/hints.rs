//! Recognises a file that is not what its options say, to name the option that would read it.

pub const EBCDIC: &str = "it looks like EBCDIC, so set `encoding` to its code page, such as cp037 or cp500";
pub const NOT_EBCDIC: &str = "it looks like ASCII, not EBCDIC; if a transfer converted it, remove `encoding`";

/// Spaces, letters and digits are enough to tell, so only a record's start is looked at.
const SAMPLE_BYTES: usize = 256;

pub fn looks_like_ebcdic(record: &[u8]) -> bool {
    let sample = &record[..record.len().min(SAMPLE_BYTES)];
    let count = |test: fn(&u8) -> bool| sample.iter().filter(|byte| test(byte)).count();
    let ebcdic = count(|byte| matches!((byte >> 4, byte & 15), (4 | 15, 0) | (8..=10 | 12..=15, 1..=9)));
    let ascii = count(|byte| byte.is_ascii_alphanumeric() || *byte == b' ');
    let is_utf8 = str::from_utf8(sample).map_or_else(|error| error.error_len().is_none(), |_| true);
    !is_utf8 && ebcdic > 2 * ascii && 4 * ebcdic > count(|byte| *byte != 0)
}

/// EBCDIC has its letters and digits above 0x7F, and control characters where ASCII has spaces and digits.
pub fn looks_like_ascii(record: &[u8]) -> bool {
    let sample = &record[..record.len().min(SAMPLE_BYTES)];
    let telling = sample.iter().filter(|byte| byte.is_ascii_alphanumeric() || **byte == b' ').count();
    sample.is_ascii()
        && 2 * telling > sample.len()
        && sample.iter().any(|byte| matches!(byte, b' ' | b'0'..=b'9'))
}

/// Whether this much of a file's start shows a byte-order mark or a length, if it has one.
pub fn is_enough(start: &[u8]) -> bool {
    start.len() >= if start.get(2..4) == Some(&[0, 0]) { 8 } else { 4 }
}

/// The advice for a file whose first bytes are a length that suits records of these widths.
pub fn length_prefix(start: &[u8], fits: impl Fn(usize) -> bool) -> Option<String> {
    let number = |high: u8, low: u8| usize::from(u16::from_be_bytes([high, low]));
    let is_rdw = |length: usize| length.checked_sub(4).is_some_and(&fits);
    let framing = match *start {
        [a, b, 0, 0, c, d, 0, 0, ..] if is_rdw(number(c, d)) && number(a, b) >= number(c, d) + 4 => {
            "rdw_blocks"
        }
        [a, b, 0, 0, ..] if is_rdw(number(a, b)) => "rdw",
        [a, b, 0, 0, ..] if fits(number(a, b)) => "rdw_exclusive",
        [0, 0, c, d, ..] if fits(number(c, d)) => "u32_be",
        [a, b, 0, 0, ..] if fits(number(b, a)) => "u32_le",
        [0, b, ..] if fits(number(0, b)) => "u16_be",
        _ => return None,
    };
    Some(format!("the file seems to have a length before each record, so set `records: {framing}`"))
}

/// As [`length_prefix`], for a file that should start with text, and so not with a control character.
pub fn length_before_text(start: &[u8], widest: usize) -> Option<String> {
    let is_exact = |width| width == widest;
    match *start {
        [b' '..=u8::MAX, ..] => None,
        // A length that merely could be right is believed only in the commonest form.
        [_, _, 0, 0, ..] => length_prefix(start, is_exact)
            .or_else(|| length_prefix(start, |width| (1..widest).contains(&width))),
        _ => length_prefix(start, is_exact),
    }
}
