//! The characters that give a file its structure.

use cofferdam_sdk::{Error, Result};
use serde::{Deserialize, Serialize};

use super::CONTROL_Z;

/// Those that are detected, the most usual first.
pub const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    pub separator: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

/// Something other than spaces follows a cell's closing quote.
#[derive(Debug, Clone, Copy)]
pub struct Stray;

impl Dialect {
    /// A cell without its quotes and escapes, and whether it had quotes.
    pub fn unquote<'a>(&self, raw: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<(&'a [u8], bool), Stray> {
        let padding = raw.iter().take_while(|&&byte| byte == b' ').count();
        let quote = self.quote.filter(|quote| raw.get(padding) == Some(quote));
        let (mut rest, stop) = match (quote, self.escape) {
            (Some(quote), _) => (&raw[padding + 1..], quote),
            (None, Some(escape)) => (raw, escape),
            (None, None) => return Ok((raw, false)),
        };
        scratch.clear();
        while let Some(at) = memchr::memchr2(stop, self.escape.unwrap_or(stop), rest) {
            scratch.extend_from_slice(&rest[..at]);
            let (found, next) = (rest[at], rest.get(at + 1).copied());
            let is_quote = Some(found) == quote;
            match next.filter(|&next| if is_quote { next == found } else { self.needs_escape(next) }) {
                Some(literal) => {
                    scratch.push(literal);
                    rest = &rest[at + 2..];
                }
                None if is_quote => {
                    let is_padding = rest[at + 1..].iter().all(|&byte| byte == b' ');
                    return if is_padding { Ok((scratch, true)) } else { Err(Stray) };
                }
                None => {
                    scratch.push(found);
                    rest = &rest[at + 1..];
                }
            }
        }
        scratch.extend_from_slice(rest);
        if quote.is_some() { Err(Stray) } else { Ok((scratch, false)) }
    }

    fn needs_escape(&self, byte: u8) -> bool {
        [Some(self.separator), self.quote, self.escape, Some(b'\n'), Some(b'\r')].contains(&Some(byte))
    }

    /// The quote as a number that no byte equals if there is none, which saves hot loops a branch.
    pub fn quote_code(&self) -> u32 {
        self.quote.map_or(256, u32::from)
    }
}

pub fn is_usable(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !matches!(byte, 0 | b'\n' | b'\r' | CONTROL_Z)
}

/// Reads the option `separator`.
pub fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if is_usable(byte) && byte != b'"' => Ok(byte),
        _ => Err(Error::bad_option("separator", "must be `tab`, or one ASCII character such as \";\"")),
    }
}

/// Reads an option that is one character, or empty for none.
pub fn character(option: &str, text: &str) -> Result<Option<u8>> {
    match *text.as_bytes() {
        [] => Ok(None),
        [byte] if byte.is_ascii_punctuation() => Ok(Some(byte)),
        _ => Err(Error::bad_option(option, "must be one ASCII punctuation mark, or \"\" for none")),
    }
}
