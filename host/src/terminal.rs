//! Makes text from files, servers and connectors harmless on a terminal.

/// Escapes every control and direction-changing character but the line feed.
pub fn printable(text: &str) -> String {
    escape(text, |character| character == '\n')
}

/// As [`printable`] but on one line, so that it cannot pass for the host's own output, and cut short.
pub fn one_line(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => escape(&text[..end], |_| false) + "…",
        None => escape(text, |_| false),
    }
}

/// JSON on one line, with the characters that [`printable`] escapes written as `\uXXXX`.
pub fn printable_json(value: &serde_json::Value) -> String {
    let spell = |character: char| match is_harmful(character) || matches!(character, '\u{2028}' | '\u{2029}')
    {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.into(),
    };
    value.to_string().chars().map(spell).collect()
}

fn is_harmful(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_harmful(character) && !keep(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_become_visible_text() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}\nÅ"), "a\\u{1b}[2J\\u{9b}\\u{202e}\nÅ");
        assert_eq!(one_line("Å\nbcd", 3), "Å\\nb…");
    }
}
