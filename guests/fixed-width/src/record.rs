//! Holds each record to the layout's width and to the encoding, and accounts for it.

use std::ops::Range;

use cofferdam_sdk::{Batch, Error, Outcome, Payload, Reject, Result};

use crate::cell::{BLOCK, Cell, is_plain};
use crate::columns::Columns;
use crate::framing::{END_OF_FILE, Framing};
use crate::tile::{Rewritten, TILE_ROWS, Tile};
use crate::{Format, Records, WidthUnit, hints};
use cofferdam_spelling::charset::{Bom, Charset, Invalid};
use cofferdam_spelling::quote::quote;

/// Reads the records of one chunk, or of one batch of messages.
pub struct RecordReader<'a> {
    format: &'a Format,
    input: &'a [u8],
    width: usize,
    has_binary_slots: bool,
    tile: Tile<'a>,
    columns: Columns<'a>,
    /// The record behind each row, those in the tile included.
    origins: Vec<u32>,
    rejects: Vec<Reject>,
    skipped: Vec<u32>,
}

impl<'a> RecordReader<'a> {
    pub fn new(format: &'a Format, input: &'a [u8], records: usize) -> Self {
        let width = format.layout.width();
        let rows = records.min(4 * (input.len() / width + 1));
        Self {
            format,
            input,
            width,
            has_binary_slots: format.layout.has_binary_slots(),
            tile: Tile::new(&format.layout),
            columns: Columns::new(format, rows),
            origins: Vec::with_capacity(rows),
            rejects: Vec::new(),
            skipped: Vec::new(),
        }
    }

    pub fn read_chunk(&mut self, charset: &Charset, first_record: u64) -> Result<()> {
        let mut framing = Framing::new(self.format, charset).map_err(Error::bad_record)?;
        let (mut rest, mut index) = (self.input, 0);
        while !rest.is_empty() {
            let length = match framing.plain_record(rest) {
                Some((record, length)) => {
                    self.tile.push_plain(record);
                    self.note_row(index);
                    length
                }
                None => self.read_unusual(index, rest, charset, &mut framing).map_err(|reject| {
                    let column = reject.column.map(|name| format!(", column `{name}`")).unwrap_or_default();
                    Error::bad_record(format!(
                        "record {}{column}: {}. Without line breaks, the records after it cannot be found",
                        first_record + index as u64,
                        reject.reason
                    ))
                })?,
            };
            (rest, index) = (&rest[length..], index + 1);
        }
        Ok(())
    }

    /// Reads the record at the start of `rest`, and returns its length if that can be trusted.
    #[inline(never)]
    fn read_unusual(
        &mut self,
        index: usize,
        rest: &[u8],
        charset: &Charset,
        framing: &mut Framing,
    ) -> Result<usize, Reject> {
        let length = framing.find_end(rest).unwrap_or(rest.len());
        let record = self.record(index, &rest[..length], charset, false);
        match self.read(&record) {
            Err(Refusal::Encoding(reject)) if framing.counts_characters() => Err(reject),
            refused => {
                self.rejects.extend(refused.err().map(Refusal::into_reject));
                Ok(length)
            }
        }
    }

    pub fn read_message(&mut self, index: usize, range: Range<usize>) {
        let (onwards, message) = (&self.input[range.start..], &self.input[range]);
        let bom = Bom::at_start_of(message).filter(|_| !self.format.layout.slots()[0].kind.is_binary());
        let charset = match self.format.charsets.choose(bom) {
            Ok(charset) => charset,
            Err(reason) => return self.rejects.push(Reject::new(index, reason)),
        };
        let record = self.record(index, &message[bom.map_or(0, Bom::bytes)..], charset, true);
        let may_be_plain = bom.is_none() && charset.extends_ascii() && record.bytes.len() == self.width;
        if let Some(plain) = Cell::new(onwards, self.width).filter(|cell| may_be_plain && cell.is_plain()) {
            self.tile.push_plain(plain);
            self.note_row(index);
        } else if let Err(refusal) = self.read(&record) {
            self.rejects.push(refusal.into_reject());
        }
    }

    /// Reads a record that has neither a byte-order mark nor a line break.
    pub fn read_bare(&mut self, index: usize, range: Range<usize>, charset: &Charset, may_be_short: bool) {
        let (onwards, bytes) = (&self.input[range.start..], &self.input[range]);
        let may_be_plain = charset.extends_ascii() && bytes.len() == self.width;
        if let Some(plain) = Cell::new(onwards, self.width).filter(|cell| may_be_plain && cell.is_plain()) {
            self.tile.push_plain(plain);
            self.note_row(index);
        } else if let Err(refusal) =
            self.read(&Record { format: self.format, index, bytes, charset, may_be_short })
        {
            self.rejects.push(refusal.into_reject());
        }
    }

    /// Takes the line break off. `is_whole` says that the record cannot have been cut short.
    fn record<'r>(
        &self,
        index: usize,
        mut bytes: &'r [u8],
        charset: &'r Charset,
        is_whole: bool,
    ) -> Record<'r>
    where
        'a: 'r,
    {
        let (units, mut may_be_short) = (charset.units(), false);
        if self.format.records == Records::Lines {
            let line = units.strip_suffix(bytes, b'\n');
            may_be_short = is_whole || line.is_some();
            let before_mark = || units.strip_suffix(bytes, END_OF_FILE).filter(|_| !is_whole);
            bytes = line.or_else(before_mark).unwrap_or(bytes);
            while let Some(line) = units.strip_suffix(bytes, b'\r') {
                (bytes, may_be_short) = (line, true);
            }
        }
        Record { format: self.format, index, bytes, charset, may_be_short }
    }

    fn read(&mut self, record: &Record) -> Result<(), Refusal> {
        if record.is_blank_line() {
            self.skipped.push(record.index as u32);
            return Ok(());
        }
        // Where a byte is a character both ways give the same text, and decoding the whole is faster.
        let by_field = match record.charset {
            Charset::SingleByte { .. } => self.has_binary_slots,
            _ => self.format.unit == WidthUnit::Bytes,
        };
        self.tile
            .push_rewritten(|out| if by_field { record.cut_bytes(out) } else { record.cut_chars(out) })?;
        self.note_row(record.index);
        Ok(())
    }

    #[inline(always)]
    fn note_row(&mut self, index: usize) {
        self.origins.push(index as u32);
        if self.tile.len() == TILE_ROWS {
            self.empty_tile();
        }
    }

    fn empty_tile(&mut self) {
        self.columns.append(&mut self.tile);
        self.tile.clear();
    }

    pub fn finish(mut self) -> Outcome {
        self.empty_tile();
        let Self { columns, mut origins, mut rejects, skipped, .. } = self;
        let (mut rows, bad_rows) = columns.finish();
        if !bad_rows.is_empty() {
            let good = Reject::survivors(&bad_rows, rows.len);
            rejects.extend(
                bad_rows.into_iter().map(|reject| Reject { index: origins[reject.index as usize], ..reject }),
            );
            rows = rows.take(&good);
            origins = good.iter().map(|&row| origins[row as usize]).collect();
            rejects.sort_by_key(|reject| reject.index);
        }
        let batch = (rows.len > 0).then_some(Batch { payload: Payload::Rows(rows), origins });
        Outcome { batches: batch.into_iter().collect(), rejects, skipped }
    }
}

enum Refusal {
    Width(Reject),
    Encoding(Reject),
}

impl Refusal {
    fn into_reject(self) -> Reject {
        let (Self::Width(reject) | Self::Encoding(reject)) = self;
        reject
    }
}

/// A record that is not plain ASCII of the right width, without its line break.
struct Record<'a> {
    format: &'a Format,
    index: usize,
    bytes: &'a [u8],
    charset: &'a Charset,
    /// Whether its end is known to be its real end, so that only padding can be missing.
    may_be_short: bool,
}

impl Record<'_> {
    fn is_blank_line(&self) -> bool {
        let units = self.charset.units();
        let unit_bytes = if self.format.unit == WidthUnit::Chars { units.size() } else { 1 };
        self.may_be_short
            && self.bytes.len() != self.format.layout.width() * unit_bytes
            && units.of(self.bytes).all(|unit| matches!(u8::try_from(unit), Ok(b' ' | b'\t')))
    }

    fn looks_like_ebcdic(&self) -> bool {
        *self.charset == Charset::Utf8 && hints::looks_like_ebcdic(self.bytes)
    }

    /// Decodes the record, and then finds its fields by counting characters.
    fn cut_chars(&self, Rewritten { text, bounds }: &mut Rewritten) -> Result<(), Refusal> {
        let layout = &self.format.layout;
        let is_ascii = self.charset.extends_ascii() && is_plain(self.bytes);
        let decoded = if is_ascii {
            text.extend_from_slice(self.bytes);
            Ok(())
        } else {
            self.charset.decode(self.bytes, text)
        };
        let length = text.len();
        text.extend_from_slice(&[b' '; BLOCK]);
        let cell = Cell::new(text, length).expect("a block was appended");
        let characters = if is_ascii { length } else { cell.count_chars() };
        if let Err(Invalid { at }) = decoded {
            return Err(self.invalid(layout.slot_at(characters), &self.bytes[at..]));
        }
        if characters != layout.width() {
            self.check_width(characters, cell.skip_chars(layout.width()).bytes())?;
        }
        let padded = length + layout.width() - characters;
        text.resize(padded + BLOCK, b' ');
        if characters == length {
            return Ok(());
        }
        let mut rest = Cell::new(text, padded).expect("a block was appended");
        bounds.push(0);
        // Once the record's last multi-byte character is past, the rest is ASCII.
        let mut surplus = length - characters;
        bounds.extend(layout.slots().iter().map(|slot| {
            let after = if surplus == 0 { rest.skip(slot.width) } else { rest.skip_chars(slot.width) };
            surplus -= rest.len() - after.len() - slot.width;
            rest = after;
            (padded - rest.len()) as u32
        }));
        Ok(())
    }

    /// Finds the fields by counting bytes, and then decodes each.
    fn cut_bytes(&self, Rewritten { text, bounds }: &mut Rewritten) -> Result<(), Refusal> {
        let (layout, length) = (&self.format.layout, self.bytes.len());
        if length != layout.width() {
            _ = self.charset.decode(self.bytes.get(layout.width()..).unwrap_or_default(), text);
            self.check_width(length, text)?;
        }
        bounds.push(0);
        for (index, slot) in layout.slots().iter().enumerate() {
            let span = layout.span(index);
            let field = &self.bytes[span.start.min(length)..span.end.min(length)];
            if slot.kind.is_binary() || (self.charset.extends_ascii() && field.is_ascii()) {
                text.extend_from_slice(field);
            } else {
                self.charset
                    .decode(field, text)
                    .map_err(|Invalid { at }| self.invalid(index, &field[at..]))?;
            }
            text.resize(text.len() + (slot.width - field.len()) / self.charset.units().size(), b' ');
            bounds.push(text.len() as u32);
        }
        Ok(())
    }

    /// Passes a record of another length than the layout's only if padding makes it whole.
    fn check_width(&self, length: usize, surplus: &[u8]) -> Result<(), Refusal> {
        let Format { layout, unit, records, .. } = self.format;
        let (width, slots, units) = (layout.width(), layout.slots(), self.charset.units());
        let first_missing = layout.slot_at(length);
        let not_text = (first_missing..slots.len()).find(|&slot| !slots[slot].kind.can_be_padded());
        let has_inner_break = units.holds_any(self.bytes, *b"\r\n");
        // A line that still has its padding was not stripped: it was measured in another unit.
        let fits_as_bytes = self.bytes.len() == width && *unit == WidthUnit::Chars;
        let is_padded_as_bytes = fits_as_bytes && units.strip_suffix(self.bytes, b' ').is_some();
        if length < width
            && self.may_be_short
            && not_text.is_none()
            && !has_inner_break
            && !is_padded_as_bytes
        {
            return Ok(());
        }

        let utf8_chars = str::from_utf8(self.bytes).map(|text| text.chars().count());
        let advice = if self.looks_like_ebcdic() {
            hints::EBCDIC
        } else if has_inner_break && *records == Records::Lines {
            "it holds a line break; lines must end in LF or CRLF, not in CR alone"
        } else if fits_as_bytes {
            "it has as many bytes as the layout, so try `width_unit: bytes`"
        } else if utf8_chars == Ok(width) && *self.charset == Charset::Utf8 {
            "it has as many characters as the layout, so try `width_unit: chars`"
        } else if utf8_chars == Ok(width) {
            "it fits when read as UTF-8, so check `encoding`"
        } else if self.charset.extends_ascii() && memchr::memchr_iter(0, self.bytes).count() * 3 > length {
            "it looks like UTF-16, so try `encoding: utf-16le` or `utf-16be`"
        } else if length > width && length.is_multiple_of(width) && *records == Records::Lines {
            "if the records have no line breaks between them, set `records: fixed`"
        } else if length < width && !self.may_be_short {
            "it is cut short, so get the whole input again"
        } else if length > width && surplus.iter().all(u8::is_ascii_whitespace) {
            "check the layout's `len`s, or end it with a field of type null to take up the padding"
        } else {
            "check the layout's `len`s"
        };
        let (record, noun) = (records.noun(), unit.noun());
        let lengths = format!("the {record} has {length} {noun}s, but the layout has {width}");
        Err(Refusal::Width(if length > width {
            Reject::new(self.index, format!("{lengths}, which leaves {} over; {advice}", quote(surplus)))
        } else {
            let slot = not_text.filter(|_| self.may_be_short).unwrap_or(first_missing);
            let (place, text) = (layout.place(slot, *unit), self.charset.quote(self.bytes));
            Reject::new(
                self.index,
                format!("{lengths}, so this field ({place}) is incomplete in {text}; {advice}"),
            )
            .in_column(&slots[slot].name)
        }))
    }

    /// `onwards` starts with the bytes at fault.
    #[cold]
    fn invalid(&self, slot: usize, onwards: &[u8]) -> Refusal {
        let Format { layout, unit, .. } = self.format;
        let (name, field) = (self.charset.name(), layout.slots().get(slot));
        let place = field.map_or_else(|| "past the last field".to_owned(), |_| layout.place(slot, *unit));
        let shown = &onwards[..onwards.len().min(12)];
        let advice = match (unit, self.charset) {
            _ if self.looks_like_ebcdic() => hints::EBCDIC,
            _ if !self.may_be_short && self.bytes.len() < layout.width() && onwards.len() < 4 => {
                "the record is cut short, so get the whole input again, and check `encoding`"
            }
            (WidthUnit::Bytes, Charset::Utf8 | Charset::Utf16 { .. } | Charset::MultiByte(_)) => {
                "set `encoding` to the input's own, or check `width_unit` if the field's edge cuts a character"
            }
            (_, Charset::Utf8) => "set `encoding` to the input's own, such as iso-8859-1 or windows-1252",
            _ => "set `encoding` to the input's own",
        };
        let reason = match shown {
            [] => format!("the {name} text ({place}) does not shift back to ASCII at its end; {advice}"),
            _ => format!("the text at \"{}\" ({place}) is not valid {name}; {advice}", shown.escape_ascii()),
        };
        Refusal::Encoding(Reject {
            column: field.map(|field| field.name.clone()),
            ..Reject::new(self.index, reason)
        })
    }
}
