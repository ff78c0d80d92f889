//! Tells from a file's start how it holds its records.

use super::Layout;
use super::nesting::{Nesting, Scan};
use crate::syntax::is_space;

/// `{}` is one line however it is printed, so it tells nothing. After this many, the file is taken for lines.
const MAX_EMPTY_OBJECTS: usize = 100;

#[derive(Default)]
pub struct Detector {
    stage: Stage,
    /// Of the first object, as far as it has arrived.
    first_bytes: usize,
    empty_objects: usize,
}

/// An object that is still open at the end of its first line is either laid out over several, or a line cut
/// short. It is the latter if the next line is a whole object and another follows: no document goes on so.
#[derive(Default)]
enum Stage {
    #[default]
    Start,
    /// It will be refused, but must not make the lines of one document pass for records.
    Comment,
    FirstLine(Nesting),
    AfterFirstObject,
    BeforeSecondLine {
        is_indented: bool,
    },
    SecondLine(Nesting),
    AfterSecondObject,
}

impl Detector {
    /// Takes the next bytes, until it gives a layout.
    pub fn feed(&mut self, mut bytes: &[u8], last: bool) -> Option<Layout> {
        use Stage::*;
        while let Some(&byte) = bytes.first() {
            let is_first_line = matches!(self.stage, FirstLine(_));
            let (next, used) = match (&mut self.stage, byte) {
                (FirstLine(nesting) | SecondLine(nesting), _) => {
                    let line = memchr::memchr(b'\n', bytes).map_or(bytes, |end| &bytes[..=end]);
                    match (nesting.scan(line, &mut 0), is_first_line) {
                        (Scan::BrokenString, _) => return Some(Layout::Lines),
                        (Scan::Closed(length), true) => (Some(AfterFirstObject), length),
                        (Scan::Closed(length), false) => (Some(AfterSecondObject), length),
                        (Scan::Open, _) if !line.ends_with(b"\n") => (None, line.len()),
                        (Scan::Open, true) => (Some(BeforeSecondLine { is_indented: false }), line.len()),
                        (Scan::Open, false) => return Some(Layout::Documents),
                    }
                }
                (Start, b'/' | b'#' | b'`') => (Some(Comment), 1),
                (Comment, _) => ((byte == b'\n').then_some(Start), 1),
                (AfterFirstObject, b'\n')
                    if self.first_bytes == 2 && self.empty_objects < MAX_EMPTY_OBJECTS =>
                {
                    (self.first_bytes, self.empty_objects) = (0, self.empty_objects + 1);
                    (Some(Start), 1)
                }
                (AfterFirstObject, b'\n') => return Some(Layout::Lines),
                (BeforeSecondLine { .. }, _) if is_space(byte) => {
                    (Some(BeforeSecondLine { is_indented: byte != b'\n' }), 1)
                }
                _ if is_space(byte) => (None, 1),
                (Start, b'[') if self.empty_objects == 0 => return Some(Layout::Array),
                (Start, b'{') => (Some(FirstLine(Nesting::default())), 0),
                (BeforeSecondLine { is_indented: false }, b'{') => (Some(SecondLine(Nesting::default())), 0),
                (AfterFirstObject, b'{') => return Some(Layout::Documents),
                (Start | AfterFirstObject, _) | (AfterSecondObject, b'{') => return Some(Layout::Lines),
                (BeforeSecondLine { .. } | AfterSecondObject, _) => return Some(Layout::Documents),
            };
            if is_first_line {
                self.first_bytes += used;
            }
            if let Some(next) = next {
                self.stage = next;
            }
            bytes = &bytes[used..];
        }
        last.then_some(Layout::Lines)
    }
}
