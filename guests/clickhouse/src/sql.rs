//! Quoting in ClickHouse's SQL, in both directions.

use std::fmt::Write;

pub fn identifier(name: &str) -> String {
    quote(name, '`')
}

pub fn literal(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        match character {
            _ if character == mark || character == '\\' => quoted.extend(['\\', character]),
            _ if character.is_ascii_control() => drop(write!(quoted, "\\x{:02X}", character as u8)),
            _ => quoted.push(character),
        }
    }
    quoted.push(mark);
    quoted
}

/// Reads the quoted name or string that `text` starts with, and gives what follows it too.
pub fn unquote(text: &str) -> Option<(Vec<u8>, &str)> {
    let bytes = text.as_bytes();
    let mark = *bytes.first().filter(|mark| b"'`\"".contains(mark))?;
    let (mut content, mut at) = (Vec::new(), 1);
    loop {
        let (byte, length) = match bytes[at..] {
            [] | [b'\\'] => return None,
            [first, second, ..] if first == mark && second == mark => (mark, 2),
            [first, ..] if first == mark => return Some((content, &text[at + 1..])),
            [b'\\', b'x', ..] => (u8::from_str_radix(text.get(at + 2..at + 4)?, 16).ok()?, 4),
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', b'b', ..] => (8, 2),
            [b'\\', b'f', ..] => (12, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [plain, ..] => (plain, 1),
        };
        content.push(byte);
        at += length;
    }
}

/// The start of a text that may be long, for a message.
pub fn excerpt(text: &[u8], most: usize) -> String {
    let start = String::from_utf8_lossy(&text[..text.len().min(most)]);
    if text.len() > most { format!("{}…", start.trim_end_matches('\u{fffd}')) } else { start.into_owned() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quoted_text_ends_where_it_should(text in r#"[`'"\\x0n\x00\n aé]{0,12}"#) {
            for quoted in [identifier(&text), literal(&text)] {
                let followed = format!("{quoted}, more");
                prop_assert_eq!(unquote(&followed), Some((text.clone().into_bytes(), ", more")));
            }
        }
    }
}
