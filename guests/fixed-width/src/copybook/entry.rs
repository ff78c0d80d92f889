//! Reads the clauses of each data description entry.

use super::tokens::Token;
use super::{Flaw, column_name};

#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub line: u32,
    pub level: u8,
    /// As a column. `None` for FILLER.
    pub name: Option<String>,
    pub redefines: Option<String>,
    pub picture: Option<String>,
    pub usage: Option<Usage>,
    pub sign: Option<Sign>,
    pub occurs: Option<Occurs>,
    pub value: Option<Literal>,
    pub is_synchronized: bool,
    pub is_justified: bool,
    pub is_blank_when_zero: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Display,
    Binary,
    /// COMP-5.
    Native,
    /// COMP-X.
    Compact,
    /// BINARY-LONG and its like, which have no picture.
    Machine {
        size: usize,
        is_signed: bool,
    },
    Packed,
    /// COMP-6.
    PackedUnsigned,
    Float {
        size: usize,
        is_ieee: bool,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sign {
    pub is_leading: bool,
    pub is_separate: bool,
}

#[derive(Debug, Clone)]
pub struct Occurs {
    pub least: usize,
    pub most: usize,
    /// The counter's name, as `GROUP.NAME` if it is qualified.
    pub depending_on: Option<String>,
}

/// What a VALUE clause gives.
#[derive(Debug, Clone)]
pub enum Literal {
    Text(String),
    Bytes(Vec<u8>),
    Zero,
    RepeatedText(String),
    RepeatedBytes(Vec<u8>),
}

/// The words that start a clause, usages aside.
const CLAUSES: &str = "REDEFINES PIC PICTURE USAGE SIGN LEADING TRAILING OCCURS VALUE VALUES SYNC SYNCHRONIZED \
    SYNCHRONISED JUST JUSTIFIED BLANK ASCENDING DESCENDING INDEXED IS GLOBAL EXTERNAL VOLATILE";
/// Without these, one in the place of a name would pass for the name of a group.
const UNSUPPORTED: &str = "POINTER INDEX NATIONAL DISPLAY-1 PROCEDURE-POINTER FUNCTION-POINTER OBJECT";

/// Levels 66, 78 and 88 take no room, and are left out.
pub fn read_all(tokens: &[(u32, Token)]) -> Result<Vec<Entry>, Flaw> {
    let mut entries = Vec::new();
    for rest in tokens.split(|(_, token)| *token == Token::Period) {
        let Some(&(line, _)) = rest.first() else { continue };
        entries.extend(Parser { rest, line }.entry()?);
    }
    Ok(entries)
}

fn usage_named(word: &str) -> Option<Usage> {
    let machine = |size| Usage::Machine { size, is_signed: true };
    Some(match word.replace("COMPUTATIONAL", "COMP").as_str() {
        "DISPLAY" => Usage::Display,
        "BINARY" | "COMP" | "COMP-4" => Usage::Binary,
        "COMP-5" => Usage::Native,
        "COMP-X" => Usage::Compact,
        "COMP-3" | "PACKED-DECIMAL" => Usage::Packed,
        "COMP-6" => Usage::PackedUnsigned,
        "COMP-1" => Usage::Float { size: 4, is_ieee: false },
        "COMP-2" => Usage::Float { size: 8, is_ieee: false },
        "FLOAT-SHORT" => Usage::Float { size: 4, is_ieee: true },
        "FLOAT-LONG" => Usage::Float { size: 8, is_ieee: true },
        "BINARY-CHAR" => machine(1),
        "BINARY-SHORT" => machine(2),
        "BINARY-LONG" => machine(4),
        "BINARY-DOUBLE" => machine(8),
        _ => return None,
    })
}

fn is_name(word: &str) -> bool {
    word.chars().all(|character| character.is_alphanumeric() || "-_:#@$".contains(character))
        && word.chars().any(char::is_alphabetic)
        && !CLAUSES.split(' ').chain(UNSUPPORTED.split(' ')).any(|reserved| reserved == word)
        && usage_named(word).is_none()
}

/// The tokens that are left of one entry, and the line of the last that was taken.
struct Parser<'a> {
    rest: &'a [(u32, Token)],
    line: u32,
}

impl<'a> Parser<'a> {
    fn take<T>(&mut self, accept: impl FnOnce(&'a Token) -> Option<T>) -> Option<T> {
        let ((line, token), rest) = self.rest.split_first()?;
        let taken = accept(token)?;
        (self.rest, self.line) = (rest, *line);
        Some(taken)
    }

    fn word<T>(&mut self, accept: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        self.take(|token| if let Token::Word(word) = token { accept(word) } else { None })
    }

    /// Takes the next word if it is one of these.
    fn skip(&mut self, words: &[&str]) -> bool {
        self.word(|word| words.contains(&word).then_some(())).is_some()
    }

    fn name(&mut self) -> Option<String> {
        self.word(|word| is_name(word).then(|| column_name(word)))
    }

    fn count(&mut self) -> Result<usize, Flaw> {
        self.word(|word| word.parse().ok()).ok_or_else(|| self.expected("a number"))
    }

    fn expected(&self, wanted: &str) -> Flaw {
        let (line, found) = match self.rest.first() {
            Some((line, Token::Word(word))) => {
                (*line, format!("`{}`", String::from_iter(word.chars().take(60))))
            }
            Some((line, _)) => (*line, "a literal".to_owned()),
            None => (self.line, "the end of the entry".to_owned()),
        };
        let is_level = found.len() <= 4 && found.contains(|character: char| character.is_ascii_digit());
        let advice = if is_level && line > self.line { "; is a period missing before it?" } else { "" };
        Flaw::new(line, format!("expected {wanted}, not {found}{advice}"))
    }

    fn entry(mut self) -> Result<Option<Entry>, Flaw> {
        if self.skip(&["COPY", "REPLACE"]) {
            return Err(Flaw::new(
                self.line,
                "COPY and REPLACE are not followed; put the text in their place",
            ));
        }
        // DB2 starts its copybooks with a table's declaration.
        while self.skip(&["EXEC"]) && self.skip(&["SQL"]) && self.skip(&["DECLARE"]) {
            while !self.skip(&["END-EXEC"]) {
                self.take(Some).ok_or_else(|| self.expected("END-EXEC"))?;
            }
            if self.rest.is_empty() {
                return Ok(None);
            }
        }
        let is_level = |level: &u8| matches!(level, 1..=49 | 66 | 77 | 78 | 88);
        let level = self.word(|word| word.parse().ok().filter(|level| word.len() <= 2 && is_level(level)));
        let level = level.ok_or_else(|| self.expected("a level number"))?;
        let (line, name) = (self.line, self.name().filter(|name| name != "FILLER"));
        if matches!(level, 66 | 78 | 88) {
            // Without its period, such an entry would swallow the next field.
            let takes_room = |word: &str| matches!(word, "PIC" | "PICTURE" | "OCCURS" | "REDEFINES");
            let is_allowed = |word: &str| match level {
                88 => {
                    !is_name(word)
                        || "ARE THRU THROUGH WHEN SET TO FALSE".split(' ').any(|known| known == word)
                }
                66 => is_name(word),
                _ => true,
            };
            while !self.rest.is_empty() {
                let is_passed =
                    |word: &str| is_allowed(word) && !takes_room(word) && usage_named(word).is_none();
                if self.literal().is_none() && self.word(|word| is_passed(word).then_some(())).is_none() {
                    return Err(
                        self.expected(&format!("the period that ends the level {level} on line {line}"))
                    );
                }
            }
            return Ok(None);
        }
        let mut entry = Entry { line, level, name, ..Entry::default() };
        while !self.rest.is_empty() {
            self.clause(&mut entry)?;
        }
        Ok(Some(entry))
    }

    fn clause(&mut self, entry: &mut Entry) -> Result<(), Flaw> {
        let is_repeated = if self.skip(&["PIC", "PICTURE"]) {
            self.skip(&["IS"]);
            let mut picture = self.word(Some).ok_or_else(|| self.expected("a picture"))?.to_owned();
            while let Some(count) = self.word(|word| word.starts_with('(').then_some(word)) {
                picture += count;
            }
            entry.picture.replace(picture).is_some()
        } else if self.skip(&["REDEFINES"]) {
            entry.redefines.replace(self.name().ok_or_else(|| self.expected("a name"))?).is_some()
        } else if self.skip(&["OCCURS"]) {
            entry.occurs.replace(self.occurs()?).is_some()
        } else if self.skip(&["VALUE", "VALUES"]) {
            self.skip(&["IS", "ARE"]);
            entry.value.replace(self.literal().ok_or_else(|| self.expected("a literal"))?).is_some()
        } else if let Some(usage) = self.usage()? {
            entry.usage.replace(usage).is_some()
        } else if let Some(sign) = self.sign()? {
            entry.sign.replace(sign).is_some()
        } else {
            return self.flag(entry);
        };
        if is_repeated { Err(Flaw::new(self.line, "the entry has this clause twice")) } else { Ok(()) }
    }

    /// A clause that has no argument, or none that matters here.
    fn flag(&mut self, entry: &mut Entry) -> Result<(), Flaw> {
        if self.skip(&["SYNC", "SYNCHRONIZED", "SYNCHRONISED"]) {
            self.skip(&["LEFT", "RIGHT"]);
            entry.is_synchronized = true;
        } else if self.skip(&["JUST", "JUSTIFIED"]) {
            self.skip(&["RIGHT"]);
            entry.is_justified = true;
        } else if self.skip(&["BLANK"]) {
            self.skip(&["WHEN"]);
            entry.is_blank_when_zero = self.skip(&["ZERO", "ZEROS", "ZEROES"]);
        } else if self.skip(&["ASCENDING", "DESCENDING", "INDEXED"]) {
            self.skip(&["KEY", "BY"]);
            self.skip(&["IS"]);
            while self.name().is_some() {}
        } else if !self.skip(&["IS", "GLOBAL", "EXTERNAL", "VOLATILE"]) {
            return Err(self.expected("a clause that is supported, such as PIC, USAGE or OCCURS"));
        }
        Ok(())
    }

    fn usage(&mut self) -> Result<Option<Usage>, Flaw> {
        let is_announced = self.skip(&["USAGE"]);
        if is_announced {
            self.skip(&["IS"]);
        }
        match self.word(usage_named) {
            Some(Usage::Machine { size, .. }) => {
                let is_signed = self.skip(&["SIGNED"]) || !self.skip(&["UNSIGNED"]);
                Ok(Some(Usage::Machine { size, is_signed }))
            }
            None if is_announced => {
                Err(self.expected("a usage that is supported, such as DISPLAY or COMP-3"))
            }
            usage => Ok(usage),
        }
    }

    fn sign(&mut self) -> Result<Option<Sign>, Flaw> {
        let is_announced = self.skip(&["SIGN"]);
        if is_announced {
            self.skip(&["IS"]);
        }
        let is_leading = self.skip(&["LEADING"]);
        if !is_leading && !self.skip(&["TRAILING"]) {
            return if is_announced { Err(self.expected("LEADING or TRAILING")) } else { Ok(None) };
        }
        let is_separate = self.skip(&["SEPARATE"]);
        self.skip(&["CHARACTER"]);
        Ok(Some(Sign { is_leading, is_separate }))
    }

    fn occurs(&mut self) -> Result<Occurs, Flaw> {
        let first = self.count()?;
        let range = if self.skip(&["TO"]) { Some((first, self.count()?)) } else { None };
        self.skip(&["TIMES"]);
        let mut depending_on = None;
        if self.skip(&["DEPENDING"]) {
            self.skip(&["ON"]);
            let mut path = Vec::new();
            while path.is_empty() || self.skip(&["OF", "IN"]) {
                path.push(self.name().ok_or_else(|| self.expected("a name"))?);
            }
            path.reverse();
            depending_on = Some(path.join("."));
        } else if range.is_some() {
            return Err(self.expected("DEPENDING ON"));
        }
        let (least, most) = range.unwrap_or((if depending_on.is_some() { 0 } else { first }, first));
        if most == 0 || least > most {
            return Err(Flaw::new(self.line, "OCCURS must allow at least one entry"));
        }
        Ok(Occurs { least, most, depending_on })
    }

    fn literal(&mut self) -> Option<Literal> {
        let is_repeated = self.skip(&["ALL"]);
        let literal = self.take(|token| match token {
            Token::Literal { prefix, text } if prefix.is_empty() => Some(Literal::Text(text.clone())),
            Token::Literal { prefix, text } if prefix == "X" => {
                let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
                (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().map(Literal::Bytes)
            }
            Token::Word(word) => match word.trim_end_matches('S') {
                "ZERO" | "ZEROE" => Some(Literal::Zero),
                "SPACE" => Some(Literal::RepeatedText(" ".to_owned())),
                "QUOTE" => Some(Literal::RepeatedText("\"".to_owned())),
                "LOW-VALUE" => Some(Literal::RepeatedBytes(vec![0])),
                "HIGH-VALUE" => Some(Literal::RepeatedBytes(vec![0xff])),
                _ if word.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,".contains(&byte)) => {
                    Some(Literal::Text(word.replace(',', ".")))
                }
                _ => None,
            },
            _ => None,
        })?;
        Some(match literal {
            Literal::Text(text) if is_repeated => Literal::RepeatedText(text),
            Literal::Bytes(bytes) if is_repeated => Literal::RepeatedBytes(bytes),
            other => other,
        })
    }
}
