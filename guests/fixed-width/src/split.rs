//! Cuts a file into chunks of whole records, and sets apart what is not a row: the byte-order mark,
//! the header, the footer and a closing ^Z. It keeps counts, not data.

use std::rc::Rc;

use cofferdam_sdk::{Chunk, Error, Result, Splitter};
use cofferdam_spelling::charset::{Bom, Charset, Units};
use cofferdam_spelling::quote::MAX_QUOTED_CHARS;

use crate::framing::{END_OF_FILE, FOOTER_ASTERISKS, Framing, MAX_SURPLUS_BYTES};
use crate::{Format, Records, hints};

/// What a chunk needs from earlier in its file.
pub struct Context<'a> {
    pub first_record: u64,
    pub bom: &'a [u8],
}

impl<'a> Context<'a> {
    fn to_bytes(&self) -> Vec<u8> {
        [&self.first_record.to_le_bytes(), self.bom].concat()
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        let (number, bom) = bytes.split_first_chunk()?;
        Some(Self { first_record: u64::from_le_bytes(*number), bom })
    }
}

pub struct FileSplitter {
    format: Rc<Format>,
    chunk_bytes: usize,
    /// The file's first bytes, until there are enough to tell a byte-order mark or a length.
    start: Vec<u8>,
    body: Option<Body>,
}

impl FileSplitter {
    pub fn new(format: Rc<Format>, chunk_bytes: usize) -> Self {
        Self { format, chunk_bytes, start: Vec::new(), body: None }
    }
}

impl Splitter for FileSplitter {
    fn split(&mut self, mut bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let body = match &mut self.body {
            Some(body) => body,
            None => {
                while let (false, [first, rest @ ..]) = (hints::is_enough(&self.start), bytes) {
                    self.start.push(*first);
                    bytes = rest;
                }
                if self.start.is_empty() || !(hints::is_enough(&self.start) || last) {
                    return Ok(Vec::new());
                }
                self.body.insert(Body::new(self.format.clone(), self.chunk_bytes, &self.start)?)
            }
        };
        body.feed(bytes)?;
        if last {
            body.finish()?;
        }
        body.close_chunk();
        Ok(std::mem::take(&mut body.chunks))
    }
}

/// What a record looks like so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// Nothing, or only line breaks.
    Empty,
    /// Spaces. Told from a row only after the footer, since it costs a look at each of them.
    Blank,
    Asterisks(u8),
    /// Enough asterisks, and then only padding.
    Footer,
    /// ^Z, and then only padding.
    EndOfFile,
    Row,
}

impl Shape {
    #[inline(never)]
    fn followed_by_all(self, units: Units, bytes: &[u8], after_footer: bool) -> Self {
        let undecided = |shape: Self, unit| {
            Some(shape.followed_by(unit, after_footer)).filter(|&shape| shape != Self::Row)
        };
        units.of(bytes).try_fold(self, undecided).unwrap_or(Self::Row)
    }

    fn followed_by(self, unit: u16, after_footer: bool) -> Self {
        match (self, u8::try_from(unit).unwrap_or(u8::MAX)) {
            (Self::Empty, b'*') => Self::Asterisks(1),
            (Self::Asterisks(count), b'*') => Self::Asterisks(FOOTER_ASTERISKS.min(count + 1)),
            (Self::Empty, b'\r' | b'\n') => self,
            (Self::Empty, END_OF_FILE) => Self::EndOfFile,
            (_, b' ' | b'\t' | b'\r' | b'\n' | END_OF_FILE) => match self {
                Self::Empty | Self::Blank if after_footer => Self::Blank,
                Self::Asterisks(FOOTER_ASTERISKS) | Self::Footer => Self::Footer,
                Self::EndOfFile => self,
                _ => Self::Row,
            },
            _ => Self::Row,
        }
    }
}

/// The file after its byte-order mark.
struct Body {
    format: Rc<Format>,
    bom: Vec<u8>,
    units: Units,
    framing: Framing,
    /// The first byte of a UTF-16 unit whose second is yet to come.
    half_unit: Option<u8>,
    chunk_bytes: usize,
    chunk_records: u32,
    max_record_bytes: usize,
    /// What ended the rows, and on which line.
    footer: Option<(&'static str, u64)>,

    /// The record in progress: its number from 1, its bytes so far, and its shape.
    number: u64,
    length: usize,
    shape: Shape,
    /// Its start, where a message may have to quote it.
    head: Vec<u8>,

    open: Chunk,
    chunks: Vec<Chunk>,
}

impl Body {
    fn new(format: Rc<Format>, chunk_bytes: usize, start: &[u8]) -> Result<Self> {
        let bom = Bom::at_start_of(start);
        let charset = format.charsets.choose(bom).map_err(Error::bad_record)?;
        if charset.units() == Units::Bytes
            && !format.layout.starts_with_binary()
            && let Some(advice) = hints::length_before_text(start, format.layout.width())
        {
            return Err(Error::bad_record(advice));
        }
        let (bom, start) = start.split_at(bom.map_or(0, Bom::bytes));
        let (layout, chunk_bytes) = (&format.layout, chunk_bytes.min(1 << 28));
        // Lines that lost their padding grow when they are decoded, so their number is limited too.
        let decoded_row_bytes = layout.width() + 8 * layout.slots().len();
        let mut body = Self {
            bom: bom.to_vec(),
            units: charset.units(),
            framing: Framing::new(&format, charset).map_err(Error::bad_record)?,
            half_unit: None,
            chunk_bytes,
            chunk_records: (4 * chunk_bytes / decoded_row_bytes) as u32,
            max_record_bytes: 4 * layout.width() + MAX_SURPLUS_BYTES,
            footer: None,
            number: 1,
            length: 0,
            shape: Shape::Empty,
            head: Vec::new(),
            open: Chunk { bytes: bom.len() as u32, ..Chunk::default() },
            chunks: Vec::new(),
            format,
        };
        body.feed(start)?;
        Ok(body)
    }

    fn charset(&self) -> Result<&Charset> {
        self.format.charsets.choose(Bom::at_start_of(&self.bom)).map_err(Error::bad_record)
    }

    fn feed(&mut self, mut bytes: &[u8]) -> Result<()> {
        if let (Some(first), [second, rest @ ..]) = (self.half_unit, bytes) {
            self.half_unit = None;
            self.feed_units(&[first, *second])?;
            bytes = rest;
        }
        let (whole, half) = bytes.split_at(bytes.len() - bytes.len() % self.units.size());
        self.half_unit = self.half_unit.or(half.first().copied());
        self.feed_units(whole)
    }

    fn feed_units(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let end = self.framing.find_end(bytes);
            let (piece, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            self.extend_record(piece)?;
            if end.is_some() {
                self.end_record(true)?;
            }
            bytes = rest;
        }
        Ok(())
    }

    fn in_header(&self) -> bool {
        self.number <= self.format.header_lines.into()
    }

    #[inline(always)]
    fn extend_record(&mut self, piece: &[u8]) -> Result<()> {
        self.length += piece.len();
        if self.length > self.max_record_bytes {
            return Err(self.endless_line());
        }
        let after_footer = self.footer.is_some();
        self.shape = match (self.units, piece) {
            // Only an asterisk, a space or a control character can be part of anything but a row.
            (Units::Bytes, [b'+'..=u8::MAX, ..]) => Shape::Row,
            _ => self.shape.followed_by_all(self.units, piece, after_footer),
        };
        if after_footer || self.number <= 2 || self.in_header() {
            let room = 4 * (MAX_QUOTED_CHARS + 1) - self.head.len();
            self.head.extend_from_slice(&piece[..piece.len().min(room)]);
        }
        Ok(())
    }

    #[inline(always)]
    fn end_record(&mut self, complete: bool) -> Result<()> {
        let is_ordinary = self.shape == Shape::Row && self.head.is_empty();
        let is_row = is_ordinary || self.judge_record(complete)?;
        if is_row != (self.open.records > 0) {
            self.close_chunk();
        }
        if is_row && self.open.records == 0 {
            self.open.first_line = (self.format.records == Records::Lines).then_some(self.number);
            self.open.context = Context { first_record: self.number, bom: &self.bom }.to_bytes();
        }
        self.open.records += u32::from(is_row);
        self.open.bytes += self.length as u32;
        if self.open.bytes as usize >= self.chunk_bytes || self.open.records > self.chunk_records {
            self.close_chunk();
        }
        (self.number, self.length, self.shape) = (self.number + 1, 0, Shape::Empty);
        self.head.clear();
        Ok(())
    }

    /// Whether the record that just ended goes to the decoder.
    #[inline(never)]
    fn judge_record(&mut self, complete: bool) -> Result<bool> {
        let (layout, number, noun) = (&self.format.layout, self.number, self.format.records.noun());
        let is_fixed = self.format.records == Records::Fixed;
        if self.in_header() {
            // A file whose line breaks go unrecognised must not pass as one long header.
            let has_inner_break = self.units.of(&self.head).skip_while(|&unit| unit != 13).nth(1).is_some();
            if !complete && (has_inner_break || self.length >= 2 * layout.width() * self.units.size()) {
                return Err(self.endless_line());
            }
            return Ok(false);
        }
        let may_be_data = is_fixed && complete && layout.has_binary_slots();
        let ending = match self.shape {
            Shape::Footer | Shape::Asterisks(FOOTER_ASTERISKS) => Some("the footer"),
            Shape::EndOfFile if !may_be_data => Some("the end-of-file mark (^Z)"),
            Shape::Empty if is_fixed && !may_be_data => Some("the closing line break"),
            _ => None,
        };
        match (self.footer, ending) {
            (None, Some(ending)) => self.footer = Some((ending, number)),
            (None, None) => {
                let starts_with_break = matches!(self.units.of(&self.head).next(), Some(10 | 13));
                if is_fixed && number == 2 && starts_with_break && !layout.slots()[0].kind.is_binary() {
                    return Err(Error::bad_record(
                        "record 2 starts with a line break; if each record has a line to itself, set \
                         `records: lines`",
                    ));
                }
                return Ok(true);
            }
            (Some((ending, its_number)), None) if !matches!(self.shape, Shape::Empty | Shape::Blank) => {
                let head = self.units.strip_suffix(&self.head, b'\n').unwrap_or(&self.head);
                let text = self.charset()?.quote(self.units.strip_suffix(head, b'\r').unwrap_or(head));
                return Err(Error::bad_record(format!(
                    "{noun} {number} follows {ending} on {noun} {its_number}: {text}; if files were joined, \
                     read them one by one"
                )));
            }
            (Some(_), _) => {}
        }
        Ok(false)
    }

    #[cold]
    fn endless_line(&self) -> Error {
        let (number, width, unit) = (self.number, self.format.layout.width(), self.format.unit.noun());
        Error::bad_record(match self.format.records {
            _ if hints::looks_like_ebcdic(&self.head) => {
                format!("line {number} does not end; {}", hints::EBCDIC)
            }
            Records::Lines => format!(
                "line {number} does not end, though the layout has only {width} {unit}s. Lines must end in \
                 LF or CRLF, not in CR alone; for records without line breaks, set `records: fixed`"
            ),
            _ => format!("record {number} does not end; check the layout and `encoding`"),
        })
    }

    fn close_chunk(&mut self) {
        if self.open.bytes > 0 {
            self.chunks.push(std::mem::take(&mut self.open));
        }
    }

    fn finish(&mut self) -> Result<()> {
        if let Some(half) = self.half_unit.take() {
            if half == END_OF_FILE && self.length == 0 {
                // Tools that append ^Z do not know that the file is UTF-16.
                self.close_chunk();
                self.open.bytes = 1;
            } else {
                self.feed_units(&[half])?;
            }
        }
        if self.length > 0 {
            self.end_record(self.framing.is_complete())?;
        }
        if self.number > 1 && self.in_header() {
            let (found, noun, wanted) =
                (self.number - 1, self.format.records.noun(), self.format.header_lines);
            return Err(Error::bad_record(format!(
                "the file ends after {noun} {found}, within its header (`header_lines: {wanted}`)"
            )));
        }
        self.close_chunk();
        Ok(())
    }
}
