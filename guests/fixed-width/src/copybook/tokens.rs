//! Cuts a copybook into words, literals and periods, leaving out comments and what lies in the margins.

use super::Flaw;

const MAX_TOKENS: usize = 1 << 20;
const INDICATOR: usize = 6;
const RIGHT_MARGIN: usize = 72;
const TAB: usize = 8;

/// Which part of each line is COBOL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Columns {
    All,
    FromSeven,
    SevenToSeventyTwo,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Token {
    /// In upper case.
    Word(String),
    /// `prefix` is what touches the opening quote, such as the X of a hexadecimal literal.
    Literal {
        prefix: String,
        text: String,
    },
    Period,
}

/// Each token with its line.
pub fn read(text: &str, columns: Columns) -> Result<Vec<(u32, Token)>, Flaw> {
    let mut lexer = Lexer { tokens: Vec::new(), open_quote: None, line: 0 };
    let (text, mut last_was_cut) = (text.replace("\r\n", "\n"), false);
    for line in text.split(['\n', '\r', '\u{85}']) {
        lexer.line += 1;
        let line = without_tabs(line);
        let (continues, mut code) = match (columns, line.get(INDICATOR)) {
            (Columns::All, _) => (false, &line[..]),
            _ if is_directive(&line) => continue,
            (_, None | Some('*' | '/')) => continue,
            (_, Some('D' | 'd')) if line[..INDICATOR].iter().all(char::is_ascii_digit) => continue,
            (_, Some('D' | 'd')) if line[..INDICATOR] == [' '; INDICATOR] => continue,
            (_, Some(' ' | '-')) => (line[INDICATOR] == '-', &line[INDICATOR + 1..]),
            (_, Some(other)) => {
                let message =
                    format!("column 7 holds `{other}`; entries start in column 8 of a numbered line");
                return Err(Flaw::new(lexer.line, message));
            }
        };
        let room = RIGHT_MARGIN - INDICATOR - 1;
        let is_cut = columns == Columns::SevenToSeventyTwo && code.len() > room;
        code = if is_cut { &code[..room] } else { code };
        let first = code.iter().position(|&character| character != ' ');
        let Some(first) = first.filter(|&first| !is_comment(&code[first..]) && !is_directive(code)) else {
            continue;
        };
        lexer.read_line(&code[first..], continues)?;
        if let (Some(_), Some((_, Token::Literal { text, .. }))) = (lexer.open_quote, lexer.tokens.last_mut())
        {
            text.extend(std::iter::repeat_n(' ', room.saturating_sub(code.len())));
        }
        last_was_cut = is_cut;
    }
    match lexer.tokens.last() {
        _ if lexer.open_quote.is_some() => return Err(lexer.unclosed()),
        None | Some((_, Token::Period)) => {}
        Some(&(line, _)) if last_was_cut => return Err(Flaw::new(line, "the entry runs past column 72")),
        Some(&(line, _)) => lexer.tokens.push((line, Token::Period)),
    }
    Ok(lexer.tokens)
}

/// Every kind of white space becomes spaces, and so does the ^Z that DOS ends a file with.
fn without_tabs(line: &str) -> Vec<char> {
    let mut characters = Vec::new();
    for character in line.chars() {
        match character {
            '\t' => characters.resize((characters.len() + 1).next_multiple_of(TAB), ' '),
            _ if character.is_whitespace() || character == '\u{1a}' => characters.push(' '),
            _ => characters.push(character),
        }
    }
    characters
}

/// An asterisk may also start a picture that has a line to itself.
fn is_comment(code: &[char]) -> bool {
    let word = code.split(|&character| character == ' ').next().unwrap_or_default();
    let is_picture = word.contains(&'9') && word.iter().all(|&symbol| "*,.()+-0123456789".contains(symbol));
    matches!(code, ['*' | '/', ..]) && !is_picture
}

/// Whether the line only shapes a listing, or says which columns count.
fn is_directive(line: &[char]) -> bool {
    let text = String::from_iter(line).to_uppercase();
    let text = text.trim().trim_end_matches('.');
    matches!(text, "EJECT" | "SKIP1" | "SKIP2" | "SKIP3")
        || [">>SOURCE", ">> SOURCE", "$SET SOURCEFORMAT"].iter().any(|start| text.starts_with(start))
}

struct Lexer {
    tokens: Vec<(u32, Token)>,
    /// The quote of the last token, if it is a literal that has not ended.
    open_quote: Option<char>,
    line: u32,
}

impl Lexer {
    fn unclosed(&self) -> Flaw {
        Flaw::new(self.tokens.last().map_or(self.line, |(line, _)| *line), "a literal has no closing quote")
    }

    fn read_line(&mut self, mut rest: &[char], continues: bool) -> Result<(), Flaw> {
        let mut word = String::new();
        if let Some(quote) = self.open_quote {
            rest = rest.strip_prefix(&[quote]).filter(|_| continues).ok_or_else(|| self.unclosed())?;
            rest = self.read_literal(rest, quote);
        } else if let Some((_, Token::Word(start))) =
            self.tokens.pop_if(|(_, last)| continues && matches!(last, Token::Word(_)))
        {
            word = start;
        }
        while let [character, after @ ..] = rest {
            rest = after;
            let is_at_end = matches!(after, [] | [' ', ..] | ['*', '>', ..]);
            match character {
                '*' if after.first() == Some(&'>') => break,
                '\'' | '"' => {
                    let prefix = std::mem::take(&mut word);
                    self.tokens.push((self.line, Token::Literal { prefix, text: String::new() }));
                    rest = self.read_literal(after, *character);
                }
                '.' if is_at_end => {
                    self.end_word(&mut word);
                    self.tokens.push((self.line, Token::Period));
                }
                ',' if is_at_end || word.is_empty() => self.end_word(&mut word),
                ' ' | ';' => self.end_word(&mut word),
                _ => word.extend(character.to_uppercase()),
            }
        }
        self.end_word(&mut word);
        if self.tokens.len() > MAX_TOKENS {
            return Err(Flaw::new(self.line, format!("a copybook may have at most {MAX_TOKENS} words")));
        }
        Ok(())
    }

    fn end_word(&mut self, word: &mut String) {
        if !word.is_empty() {
            self.tokens.push((self.line, Token::Word(std::mem::take(word))));
        }
    }

    /// Adds to the last token, and returns what follows the closing quote.
    fn read_literal<'a>(&mut self, mut rest: &'a [char], quote: char) -> &'a [char] {
        let Some((_, Token::Literal { text, .. })) = self.tokens.last_mut() else { return rest };
        self.open_quote = Some(quote);
        while let [character, after @ ..] = rest {
            rest = after;
            if *character == quote {
                let Some(after_doubled) = after.strip_prefix(&[quote]) else {
                    self.open_quote = None;
                    break;
                };
                rest = after_doubled;
            }
            text.push(*character);
        }
        rest
    }
}
