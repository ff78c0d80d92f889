//! The apostrophe that keeps a spreadsheet from running a cell as a formula.
//!
//! A text that already looks guarded is guarded again, so that removing one apostrophe always restores it.

pub const GUARD: u8 = b'\'';

pub fn is_needed(text: &[u8]) -> bool {
    matches!(text.iter().find(|&&byte| byte != GUARD), Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r'))
}

pub fn remove(text: &[u8]) -> &[u8] {
    text.strip_prefix(&[GUARD]).filter(|rest| is_needed(rest)).unwrap_or(text)
}
