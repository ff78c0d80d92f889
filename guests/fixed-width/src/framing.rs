//! Where one record ends and the next begins. Splitting and decoding share it, so they agree.

use cofferdam_spelling::charset::{Charset, Units};

use crate::cell::Cell;
use crate::{Format, Records, WidthUnit};

/// DOS marks the end of a file with ^Z.
pub const END_OF_FILE: u8 = 0x1a;
/// A record of at least this many asterisks is a footer, which ends the rows.
pub const FOOTER_ASTERISKS: u8 = 12;
/// By how much a record may outgrow the layout and still be one bad record, and not a bad file.
pub const MAX_SURPLUS_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rule {
    LineFeed,
    Bytes(usize),
    /// This many characters of UTF-8 or UTF-16.
    Chars(usize),
}

#[derive(Debug, Clone)]
pub struct Framing {
    rule: Rule,
    units: Units,
    /// The bytes or characters of the current record so far.
    counted: usize,
    width: usize,
    extends_ascii: bool,
}

impl Framing {
    pub fn new(format: &Format, charset: &Charset) -> Result<Self, String> {
        let (layout, units, name) = (&format.layout, charset.units(), charset.name());
        if format.unit == WidthUnit::Bytes
            && let Some(slot) = layout.slots().iter().find(|slot| !slot.width.is_multiple_of(units.size()))
        {
            let field = &slot.name;
            return Err(format!(
                "field `{field}` has an odd number of bytes, which {name} cannot fill; set `width_unit: chars`"
            ));
        }
        let rule = match (format.records, format.unit, charset) {
            (Records::Lines, ..) => Rule::LineFeed,
            (_, WidthUnit::Bytes, _) | (.., Charset::SingleByte { .. }) => Rule::Bytes(layout.width()),
            (.., Charset::Utf8 | Charset::Utf16 { .. }) => Rule::Chars(layout.width()),
            (.., Charset::MultiByte(_)) => {
                return Err(format!("`records: fixed` in {name} needs `width_unit: bytes`"));
            }
        };
        Ok(Self { rule, units, counted: 0, width: layout.width(), extends_ascii: charset.extends_ascii() })
    }

    /// Whether one invalid byte leaves the start of every later record in doubt.
    pub fn counts_characters(&self) -> bool {
        matches!(self.rule, Rule::Chars(_))
    }

    /// Whether the record in progress lacks nothing, if the input ends here.
    pub fn is_complete(&self) -> bool {
        self.rule == Rule::Chars(self.counted)
    }

    /// How many of these bytes belong to the current record, with its line break, if it ends among
    /// them. They must start at a code unit.
    #[inline(always)]
    pub fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        match self.rule {
            Rule::LineFeed if let Some((_, length)) = self.plain_record(bytes) => Some(length),
            _ => self.search(bytes),
        }
    }

    /// The record at the start of `bytes` and its length, if it is plain ASCII of the layout's width.
    /// Confirming that is quicker than searching for its end.
    #[inline(always)]
    pub fn plain_record<'a>(&self, bytes: &'a [u8]) -> Option<(Cell<'a>, usize)> {
        let record = Cell::new(bytes, self.width).filter(|_| self.extends_ascii)?;
        let line_break = match (self.rule, &bytes[self.width..]) {
            (Rule::LineFeed, [b'\n', ..]) => 1,
            (Rule::LineFeed, [b'\r', b'\n', ..]) => 2,
            (Rule::Bytes(_), _) | (Rule::Chars(_), [..0x80, ..]) => 0,
            _ => return None,
        };
        record.is_plain().then_some((record, self.width + line_break))
    }

    #[inline(never)]
    fn search(&mut self, bytes: &[u8]) -> Option<usize> {
        let end = match (self.rule, self.units) {
            (Rule::LineFeed, Units::Bytes) => memchr::memchr(b'\n', bytes).map(|at| at + 1),
            (Rule::LineFeed, units) => memchr::memchr_iter(b'\n', bytes)
                .map(|at| (at | 1) + 1)
                .find(|&end| bytes.get(..end).and_then(|line| units.strip_suffix(line, b'\n')).is_some()),
            (Rule::Bytes(width), _) => {
                let missing = width - self.counted;
                self.counted += bytes.len();
                (missing <= bytes.len()).then_some(missing)
            }
            (Rule::Chars(width), _) => self.find_character_after(width, bytes),
        };
        if end.is_some() {
            self.counted = 0;
        }
        end
    }

    fn find_character_after(&mut self, width: usize, bytes: &[u8]) -> Option<usize> {
        let (size, mut at) = (self.units.size(), 0);
        // A unit starts at most one character, so as many units as characters are missing cannot overshoot.
        while at < bytes.len() {
            let missing = width - self.counted;
            let step = &bytes[at..bytes.len().min(at + missing.max(1) * size)];
            let starts = match self.units {
                Units::Bytes if step.is_ascii() => step.len(),
                Units::Bytes => step.iter().filter(|&&byte| byte & 0xc0 != 0x80).count(),
                units => units.of(step).filter(|unit| unit & 0xfc00 != 0xdc00).count(),
            };
            if starts > missing {
                return Some(at);
            }
            self.counted += starts;
            at += step.len();
        }
        None
    }
}
