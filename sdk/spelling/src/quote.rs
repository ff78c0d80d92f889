//! Input, as a message shows it.

use std::fmt::Write;

pub const MAX_QUOTED_CHARS: usize = 60;

/// The start of the text in quotes, with escapes for what is invisible or not UTF-8.
pub fn quote(text: &[u8]) -> String {
    let mut characters = text
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err)));
    let mut quoted = String::from('"');
    for character in characters.by_ref().take(MAX_QUOTED_CHARS) {
        match character {
            Ok('\'') => quoted.push('\''),
            Ok(character) => quoted.extend(character.escape_debug()),
            Err(byte) => _ = write!(quoted, "\\x{byte:02X}"),
        }
    }
    quoted + if characters.next().is_some() { "\"..." } else { "\"" }
}
