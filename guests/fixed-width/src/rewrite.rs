//! Rewrites an unusual record as UTF-8 of the layout's width, or says why it cannot be.

use cofferdam_sdk::Reject;
use cofferdam_spelling::charset::{Charset, Invalid};
use cofferdam_spelling::quote::quote;

use crate::cell::{BLOCK, Cell, is_plain};
use crate::tile::Rewritten;
use crate::{Format, Records, WidthUnit, hints};

pub enum Refusal {
    Width(Reject),
    Encoding(Reject),
}

impl Refusal {
    pub fn into_reject(self) -> Reject {
        let (Self::Width(reject) | Self::Encoding(reject)) = self;
        reject
    }
}

/// A record that is not plain ASCII of the right width, without its line break.
pub struct Record<'a> {
    pub format: &'a Format,
    pub index: usize,
    pub bytes: &'a [u8],
    pub charset: &'a Charset,
    /// Whether its end is known to be its real end, so that only padding can be missing.
    pub may_be_short: bool,
}

impl Record<'_> {
    pub fn is_blank_line(&self) -> bool {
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
    pub fn cut_chars(&self, Rewritten { text, bounds }: &mut Rewritten) -> Result<(), Refusal> {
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
    pub fn cut_bytes(&self, Rewritten { text, bounds }: &mut Rewritten) -> Result<(), Refusal> {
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
