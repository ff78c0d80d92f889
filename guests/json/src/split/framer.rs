//! Finds where records start and end, however the bytes arrive. It reads no further into a record than that
//! takes, and keeps none of its bytes.

use cofferdam_sdk::{Error, Result};
use cofferdam_spelling::quote::quote;

use super::nesting::{Nesting, Scan};
use crate::syntax::{habit, is_space};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Lines,
    Documents,
    Array,
}

impl Layout {
    pub const ALL: [Self; 3] = [Self::Lines, Self::Documents, Self::Array];
}

/// What was last passed of an array's own punctuation and elements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Passed {
    #[default]
    Nothing,
    Opening,
    Element,
    Comma,
    Closing,
}

impl Passed {
    pub const ALL: [Self; 5] = [Self::Nothing, Self::Opening, Self::Element, Self::Comma, Self::Closing];
}

/// A place outside any record, from which a framer can go on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Boundary {
    pub offset: u64,
    pub passed: Passed,
}

pub struct Frame {
    pub start: Boundary,
    pub end: u64,
    pub line: u64,
}

enum Inside {
    Line {
        is_blank: bool,
    },
    Brackets(Nesting),
    String {
        is_escaping: bool,
    },
    /// A number, a literal, or what is not JSON.
    Word,
}

pub struct Framer {
    pub layout: Layout,
    allows_several_arrays: bool,
    here: Boundary,
    line: u64,
    /// The record that has begun, with its start and its line.
    open: Option<(Inside, Boundary, u64)>,
}

impl Framer {
    pub fn new(layout: Layout, passed: Passed, allows_several_arrays: bool) -> Self {
        Self { layout, allows_several_arrays, here: Boundary { offset: 0, passed }, line: 1, open: None }
    }

    /// The last place up to which all records are complete.
    pub fn boundary(&self) -> Boundary {
        self.open.as_ref().map_or(self.here, |(_, start, _)| *start)
    }

    pub fn feed(&mut self, mut bytes: &[u8], frames: &mut Vec<Frame>) -> Result<()> {
        if self.layout == Layout::Lines {
            self.feed_lines(bytes, frames);
            return Ok(());
        }
        while !bytes.is_empty() {
            let (used, ends_record) = match &mut self.open {
                None => (self.between_records(bytes)?, false),
                Some((inside, ..)) => match inside.scan(bytes, &mut self.line) {
                    Scan::Closed(length) => (length, true),
                    Scan::Open => (bytes.len(), false),
                    Scan::BrokenString => return Err(self.damage("a string is not closed on its line")),
                },
            };
            self.here.offset += used as u64;
            bytes = &bytes[used..];
            if ends_record {
                self.close(frames);
            }
        }
        Ok(())
    }

    fn feed_lines(&mut self, mut bytes: &[u8], frames: &mut Vec<Frame>) {
        while !bytes.is_empty() {
            let length = memchr::memchr(b'\n', bytes);
            let part = &bytes[..length.unwrap_or(bytes.len())];
            let (inside, ..) =
                self.open.get_or_insert((Inside::Line { is_blank: true }, self.here, self.line));
            if let Inside::Line { is_blank: is_blank @ true } = inside {
                *is_blank = part.iter().copied().all(is_space);
            }
            self.here.offset += part.len() as u64;
            let Some(length) = length else { return };
            self.close(frames);
            (self.here.offset, self.line, bytes) =
                (self.here.offset + 1, self.line + 1, &bytes[length + 1..]);
        }
    }

    /// Passes white space and an array's punctuation, up to the start of a record.
    fn between_records(&mut self, bytes: &[u8]) -> Result<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            let found = || quote(&[byte]);
            self.here.passed = match (self.layout, self.here.passed, byte) {
                (_, passed, _) if is_space(byte) => {
                    self.line += u64::from(byte == b'\n');
                    passed
                }
                (Layout::Array, Passed::Nothing, b'[') => Passed::Opening,
                (Layout::Array, Passed::Closing, b'[') if self.allows_several_arrays => Passed::Opening,
                (Layout::Array, Passed::Opening | Passed::Element, b']') => Passed::Closing,
                (Layout::Array, Passed::Element, b',') => Passed::Comma,
                (Layout::Array, Passed::Closing, b'[') => {
                    return Err(Error::bad_record(format!(
                        "line {}: another array follows the first; set `records: array` if their elements are the \
                         records, or `records: lines` if each array is one",
                        self.line
                    )));
                }
                (Layout::Array, Passed::Comma, b']') | (.., b'/' | b'#' | b'`') => {
                    let habit = habit(b",", &[byte]).unwrap_or_default();
                    return Err(Error::bad_record(format!("line {}: {habit}", self.line)));
                }
                (Layout::Array, Passed::Nothing, _) => {
                    return Err(self.damage(&format!("the file starts with {}, not with an array", found())));
                }
                (Layout::Array, Passed::Closing, _) => {
                    return Err(self.damage(&format!("{} follows the end of the array", found())));
                }
                (Layout::Array, Passed::Element, _) => {
                    return Err(
                        self.damage(&format!("expected `,` or `]` after an element, not {}", found()))
                    );
                }
                (.., b',' | b':' | b']' | b'}') => {
                    return Err(self.damage(&format!("expected a value, not {}", found())));
                }
                _ => {
                    let (inside, used) = match byte {
                        b'{' | b'[' => (Inside::Brackets(Nesting::default()), 0),
                        b'"' => (Inside::String { is_escaping: false }, 1),
                        _ => (Inside::Word, 1),
                    };
                    let start = Boundary { offset: self.here.offset + at as u64, ..self.here };
                    self.open = Some((inside, start, self.line));
                    return Ok(at + used);
                }
            };
        }
        Ok(bytes.len())
    }

    #[inline]
    fn close(&mut self, frames: &mut Vec<Frame>) {
        match self.open.take() {
            None | Some((Inside::Line { is_blank: true }, ..)) => {}
            Some((_, start, line)) => {
                frames.push(Frame { start, end: self.here.offset, line });
                self.here.passed = Passed::Element;
            }
        }
    }

    /// Ends a record that only the next byte would have ended.
    pub fn flush(&mut self, frames: &mut Vec<Frame>) {
        if let Some((Inside::Line { .. } | Inside::Word, ..)) = self.open {
            self.close(frames);
        }
    }

    /// The verdict on a file that ends here.
    pub fn finish(&mut self, frames: &mut Vec<Frame>) -> Result<()> {
        self.flush(frames);
        match (&self.open, self.layout, self.here.passed) {
            (Some((.., line)), ..) => Err(self.damage(&format!(
                "the file ends inside the record that starts on line {line}, so it is cut short or lacks a bracket"
            ))),
            (None, Layout::Array, Passed::Opening | Passed::Element | Passed::Comma) => {
                Err(self.damage("the file ends before its array does, so it is cut short"))
            }
            _ => Ok(()),
        }
    }

    /// Only lines show where the next record starts after a fault.
    #[cold]
    fn damage(&self, what: &str) -> Error {
        let advice = "correct the file or, if it has one record a line, set `records: lines`";
        Error::bad_record(format!("line {}: {what}; {advice}", self.line))
    }
}

impl Inside {
    fn scan(&mut self, bytes: &[u8], line: &mut u64) -> Scan {
        match self {
            Self::Brackets(nesting) => nesting.scan(bytes, line),
            Self::String { is_escaping } => {
                for (at, &byte) in bytes.iter().enumerate() {
                    match byte {
                        b'\n' => return Scan::BrokenString,
                        b'"' if !*is_escaping => return Scan::Closed(at + 1),
                        _ => *is_escaping = byte == b'\\' && !*is_escaping,
                    }
                }
                Scan::Open
            }
            Self::Word | Self::Line { .. } => {
                let ends_word = |byte: &u8| is_space(*byte) || b",[]{}\"".contains(byte);
                bytes.iter().position(ends_word).map_or(Scan::Open, Scan::Closed)
            }
        }
    }
}
