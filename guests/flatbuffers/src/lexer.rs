//! The tokens of a `.fbs` file, which include those of JSON.

use std::fmt;

use cofferdam_spelling::quote::quote;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name with its dots, or a number with its sign.
    Word(&'a str),
    /// A string, with its escapes resolved.
    Text(String),
    Mark(char),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => f.write_str(&quote(word.as_bytes())),
            Self::Text(text) => write!(f, "the string {}", quote(text.as_bytes())),
            Self::Mark(mark) if mark.is_ascii_graphic() => write!(f, "`{mark}`"),
            Self::Mark(mark) => write!(f, "the character {mark:?} (U+{:04X})", u32::from(*mark)),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error("a comment starts here and does not end")]
    OpenComment,
    #[error("a string starts here and does not end on its line")]
    OpenString,
    #[error("a string has an escape that is not valid")]
    Escape,
    #[error("expected {wanted}, found {found}")]
    Unexpected { wanted: String, found: String },
}

type Result<T> = std::result::Result<T, SyntaxError>;

pub struct Lexer<'a> {
    rest: &'a str,
    /// The line of `token`.
    pub line: u32,
    /// The one that is next to be taken.
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    /// Call [`Self::take`] once to reach the first token.
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1, token: Token::End }
    }

    pub fn take(&mut self) -> Result<Token<'a>> {
        self.skip_blanks()?;
        let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '+' | '-');
        let next = match self.rest.chars().next() {
            None => Token::End,
            // DOS editors end a file with ^Z.
            Some('\x1a') if self.rest[1..].trim_start().is_empty() => Token::End,
            Some(quote @ ('"' | '\'')) => Token::Text(self.string(quote)?),
            Some(first) if in_word(first) => {
                Token::Word(self.advance(self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len())))
            }
            Some(mark) => {
                self.advance(mark.len_utf8());
                Token::Mark(mark)
            }
        };
        Ok(std::mem::replace(&mut self.token, next))
    }

    /// Takes the mark if it is next.
    pub fn accept(&mut self, mark: char) -> Result<bool> {
        if self.token == Token::Mark(mark) { self.take().map(|_| true) } else { Ok(false) }
    }

    pub fn expect(&mut self, mark: char) -> Result<()> {
        if self.accept(mark)? { Ok(()) } else { Err(self.unexpected(&format!("`{mark}`"))) }
    }

    pub fn text(&mut self) -> Result<String> {
        let Token::Text(text) = &mut self.token else { return Err(self.unexpected("a string in quotes")) };
        let text = std::mem::take(text);
        self.take().map(|_| text)
    }

    pub fn unexpected(&self, wanted: &str) -> SyntaxError {
        SyntaxError::Unexpected { wanted: wanted.to_owned(), found: self.token.to_string() }
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            let bytes = if self.rest.starts_with("//") {
                self.rest.find(['\n', '\r']).unwrap_or(self.rest.len())
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                comment.find("*/").ok_or(SyntaxError::OpenComment)? + "/**/".len()
            } else {
                let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
                self.rest.len() - self.rest.trim_start_matches(is_blank).len()
            };
            if bytes == 0 {
                return Ok(());
            }
            let skipped = self.advance(bytes);
            let breaks = skipped.matches(['\n', '\r']).count() - skipped.matches("\r\n").count();
            self.line += breaks as u32;
        }
    }

    fn string(&mut self, quote: char) -> Result<String> {
        self.advance(1);
        let mut bytes = Vec::new();
        loop {
            let plain = self.rest.find([quote, '\\', '\n', '\r']).ok_or(SyntaxError::OpenString)?;
            bytes.extend_from_slice(self.advance(plain).as_bytes());
            match self.advance(1) {
                "\\" => self.escape(&mut bytes).ok_or(SyntaxError::Escape)?,
                "\n" | "\r" => return Err(SyntaxError::OpenString),
                _ => return String::from_utf8(bytes).map_err(|_| SyntaxError::Escape),
            }
        }
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let letter = self.rest.bytes().next().filter(u8::is_ascii)?;
        self.advance(1);
        match letter {
            b'"' | b'\'' | b'\\' | b'/' => out.push(letter),
            b'x' => out.push(self.hex(2)? as u8),
            b'u' => {
                let mut units = vec![self.hex(4)?];
                if (0xd800..0xdc00).contains(&units[0]) {
                    self.rest = self.rest.strip_prefix("\\u")?;
                    units.push(self.hex(4)?);
                }
                out.extend(String::from_utf16(&units).ok()?.bytes());
            }
            _ => out.push(b"\n\t\r\x08\x0c"[b"ntrbf".iter().position(|&known| known == letter)?]),
        }
        Some(())
    }

    fn hex(&mut self, digits: usize) -> Option<u16> {
        self.rest.get(..digits).filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u16::from_str_radix(self.advance(digits), 16).ok()
    }
}
