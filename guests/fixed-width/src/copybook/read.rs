//! Reads a copybook's records into columns.

use std::ops::Range;

use cofferdam_sdk::{Column, DataType, Field, Reject, Rows};

use super::elementary::Form;
use super::fault::{Fault, Kind};
use super::number::{Number, Storage};
use super::record::{Body, Item, Pick, Place, Record, Table};
use crate::Trim;
use crate::code::Code;

pub struct Reader<'a> {
    record: &'a Record,
    trim: Trim,
    /// Where each field last started.
    pub(super) starts: Vec<usize>,
}

/// One record's bytes, and how they are to be taken.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub bytes: &'a [u8],
    pub code: Code<'a>,
    /// Where widths count characters that are not all ASCII: one for each of `bytes`.
    pub characters: &'a [char],
    /// Whether it may have lost its trailing spaces.
    pub may_be_short: bool,
}

impl<'a> Input<'a> {
    pub fn whole(bytes: &'a [u8], code: Code<'a>) -> Self {
        Self { bytes, code, characters: &[], may_be_short: false }
    }
}

/// How much of a record's bytes the copybook accounts for.
pub struct Extent {
    /// Where the record ends, given its counters.
    pub end: usize,
    /// Where the last field that was read ends. Views and tables may leave room after it.
    pub reach: usize,
    /// Whether it would read differently if widths counted characters, and no number shows that they do not.
    pub depends_on_unit: bool,
}

impl<'a> Reader<'a> {
    pub fn new(record: &'a Record, trim: Trim) -> Self {
        Self { record, trim, starts: vec![0; record.fields.places.len()] }
    }

    /// Pushes a value to each column, or after an error, to some.
    pub fn read(&mut self, input: Input, rows: &mut Rows) -> Result<Extent, Reject> {
        let (record, Rows { schema, columns, .. }) = (self.record, rows);
        let mut walk = self.walk(input);
        match walk.item(&record.root, 0, &schema.fields, columns) {
            Ok(end) => Ok(Extent { end, reach: walk.reach, depends_on_unit: walk.shift == Shift::Unchecked }),
            Err(fault) => Err(fault.reject(record, input)),
        }
    }

    /// The length of the record that starts these bytes, or `None` if more are needed. The record must have
    /// no columns.
    pub fn measure(&mut self, bytes: &[u8], code: Code) -> Result<Option<usize>, Reject> {
        let (record, input) = (self.record, Input::whole(bytes, code));
        match self.walk(input).item(&record.root, 0, &[], &mut []) {
            Ok(end) => Ok(Some(end).filter(|&end| end <= bytes.len())),
            Err(Fault { kind: Kind::Missing, .. }) => Ok(None),
            Err(fault) => Err(fault.reject(record, input)),
        }
    }

    pub(super) fn walk<'w>(&'w mut self, input: Input<'w>) -> Walk<'w> {
        let Self { record, trim, starts } = self;
        Walk { record, trim: *trim, starts, input, reach: 0, shift: Shift::None }
    }
}

/// Whether fields lie elsewhere when widths count characters than when they count bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shift {
    None,
    Ahead,
    Unchecked,
}

pub(super) struct Walk<'a> {
    record: &'a Record,
    trim: Trim,
    starts: &'a mut [usize],
    input: Input<'a>,
    reach: usize,
    shift: Shift,
}

impl Walk<'_> {
    /// Returns where the item ends. `fields` and `columns` are its own.
    pub fn item(
        &mut self,
        item: &Item,
        mut at: usize,
        fields: &[Field],
        columns: &mut [Column],
    ) -> Result<usize, Fault> {
        match &item.body {
            Body::Slack => Ok(at + item.size),
            Body::Field(field) => self.field(*field, at, fields, columns),
            Body::Group { items, is_struct } => {
                let (inner_fields, inner) = match is_struct {
                    true => (&fields[0].children[..], &mut columns[0].children[..]),
                    false => (fields, &mut *columns),
                };
                for (item, own) in with_columns(items) {
                    let (fields, columns) = (&inner_fields[own.clone()], &mut inner[own]);
                    at = match item.body {
                        Body::Field(field) => self.field(field, at, fields, columns)?,
                        _ => self.item(item, at, fields, columns)?,
                    };
                }
                if *is_struct {
                    columns[0].end_row();
                }
                Ok(at)
            }
            Body::Table(table) => {
                let end = self.table(table, at, fields, columns)?;
                Ok(if table.counter.is_some() && !table.slides { at + item.size } else { end })
            }
            Body::Views { views, pick } => {
                let chosen = match *pick {
                    Pick::Any | Pick::AnyOrNone => {
                        let fault = self.all_views(views, at, fields, columns);
                        return fault.filter(|_| *pick == Pick::Any).map_or(Ok(at + item.size), Err);
                    }
                    Pick::Chosen(choice) => self.choose(choice)?,
                    Pick::Only { view, .. } => view,
                };
                let mut end = at;
                for (index, (view, own)) in with_columns(views).enumerate() {
                    if index == chosen {
                        end = self.item(view, at, &fields[own.clone()], &mut columns[own])?;
                    } else {
                        own.for_each(|column| columns[column].push_null(&fields[column]));
                    }
                }
                Ok(if matches!(pick, Pick::Only { is_last: true, .. }) { end } else { at + item.size })
            }
        }
    }

    fn table(
        &mut self,
        table: &Table,
        mut at: usize,
        fields: &[Field],
        columns: &mut [Column],
    ) -> Result<usize, Fault> {
        let count = table.counter.map_or(Ok(table.most), |counter| self.count(counter, table.most))?;
        let (inner_fields, inner) = match (fields, &mut *columns) {
            ([field], [column]) => (&field.children[..], &mut column.children[..]),
            _ => (fields, &mut [][..]),
        };
        for _ in 0..count {
            at = self.item(&table.entry, at, inner_fields, inner)?;
        }
        columns.iter_mut().for_each(Column::end_list);
        Ok(at)
    }

    /// A view that does not parse is null. Returns the first fault if that is so for all.
    fn all_views(
        &mut self,
        views: &[Item],
        at: usize,
        fields: &[Field],
        columns: &mut [Column],
    ) -> Option<Fault> {
        let (mut first_fault, mut any_parsed) = (None, false);
        let (rows, has_columns) = (columns.first().map_or(0, |column| column.len), !columns.is_empty());
        for (view, own) in with_columns(views) {
            let reach = self.reach;
            match self.item(view, at, &fields[own.clone()], &mut columns[own.clone()]) {
                Ok(_) => any_parsed |= !own.is_empty() || !has_columns,
                Err(fault) => {
                    (self.reach, first_fault) = (reach, first_fault.or(Some(fault)));
                    for column in own {
                        columns[column].truncate(&fields[column], rows);
                        columns[column].push_null(&fields[column]);
                    }
                }
            }
        }
        first_fault.filter(|_| !any_parsed)
    }

    /// A field that others depend on.
    fn referred(&self, field: usize) -> (&Place, usize) {
        let place = self.record.place(field);
        (place, if place.is_static { place.offset } else { self.starts[field] })
    }

    pub fn count(&self, field: usize, most: usize) -> Result<usize, Fault> {
        let (place, at) = self.referred(field);
        let fault = |kind| Fault { field, at, kind };
        let bytes = self.input.bytes.get(at..at + place.size).ok_or(fault(Kind::Missing))?;
        let Form::Number(number) = &place.form else { return Err(fault(Kind::Count { most })) };
        let count = number.read(bytes, self.input.code).map_err(|cause| fault(Kind::NotNumber(cause)))?;
        let count = count.and_then(|count| usize::try_from(count).ok());
        count.filter(|&count| count <= most).ok_or(fault(Kind::Count { most }))
    }

    pub fn choose(&self, choice: usize) -> Result<usize, Fault> {
        let choice = &self.record.fields.choices[choice];
        let ((place, at), mut key) = (self.referred(choice.field), Vec::new());
        let fault = |kind| Fault { field: choice.field, at, kind };
        let span = self.span(place, at).ok_or(fault(Kind::Missing))?;
        let is_read = match (&place.form, self.input.characters) {
            (Form::Text { .. }, [_, ..]) => self.text(span, Trim::Both, &mut key).is_some(),
            _ => place.key(&self.input.bytes[span], self.input.code, &mut key),
        };
        choice.keys.get(is_read.then_some(&key)).ok_or(fault(Kind::NoView))
    }

    /// The part of the field that the record has, if what is missing can only be spaces.
    #[inline(always)]
    fn span(&self, place: &Place, at: usize) -> Option<Range<usize>> {
        let length = self.input.bytes.len();
        if at + place.size <= length {
            return Some(at..at + place.size);
        }
        let can_be_padded = match &place.form {
            _ if place.is_filler => !place.form.is_binary(),
            Form::Text { .. } | Form::Number(Number { storage: Storage::Edited(_), .. }) => true,
            Form::Number(number) => number.is_blank_when_zero && at >= length,
            Form::Float(_) => false,
        };
        (can_be_padded && self.input.may_be_short).then_some(at.min(length)..length)
    }

    #[inline(always)]
    fn field(
        &mut self,
        field: usize,
        at: usize,
        fields: &[Field],
        columns: &mut [Column],
    ) -> Result<usize, Fault> {
        let (place, fault) = (self.record.place(field), |kind| Fault { field, at, kind });
        let span = self.span(place, at).ok_or(fault(Kind::Missing))?;
        (self.starts[field], self.reach) = (at, self.reach.max(span.end));
        let ([declared], [column]) = (fields, columns) else { return Ok(at + place.size) };
        let bytes = &self.input.bytes[span.clone()];
        match &place.form {
            Form::Text { is_justified } => {
                let (start, trim) = (column.values.len(), self.trim.of_field(*is_justified));
                self.text(span, trim, &mut column.values).ok_or(fault(Kind::NotText))?;
                if bytes.len() < place.size
                    && !trim.ends().1
                    && (!trim.ends().0 || column.values.len() > start)
                {
                    column.values.resize(column.values.len() + place.size - bytes.len(), b' ');
                }
                if self.input.may_be_short {
                    self.note_shift(&column.values[start..]);
                }
                column.end_bytes();
            }
            Form::Number(number) => {
                match number.read(bytes, self.input.code).map_err(|cause| fault(Kind::NotNumber(cause)))? {
                    None => column.push_null(declared),
                    Some(value) => {
                        self.shift = Shift::None;
                        match number.data_type {
                            DataType::Int32 => column.push(value as i32),
                            DataType::Int64 | DataType::Uint64 => column.push(value as i64),
                            _ => column.push(value),
                        }
                    }
                }
            }
            Form::Float(float) if declared.data_type == DataType::Float32 => {
                column.push(float.read(bytes) as f32)
            }
            Form::Float(float) => column.push(float.read(bytes)),
        }
        Ok(at + place.size)
    }

    fn note_shift(&mut self, text: &[u8]) {
        self.shift = match self.shift {
            Shift::Ahead if !text.is_empty() => Shift::Unchecked,
            Shift::None if !text.is_ascii() => Shift::Ahead,
            unchanged => unchanged,
        };
    }

    #[inline(always)]
    fn text(&self, span: Range<usize>, trim: Trim, out: &mut Vec<u8>) -> Option<()> {
        let Input { bytes, code, characters, .. } = self.input;
        let kept = trim.within(bytes, span, code.space());
        if characters.is_empty() {
            return code.decode(&bytes[kept], out).ok();
        }
        out.extend(String::from_iter(&characters[kept]).bytes());
        Some(())
    }
}

/// Each item with the range of its columns.
#[inline(always)]
pub(super) fn with_columns(items: &[Item]) -> impl Iterator<Item = (&Item, Range<usize>)> {
    items.iter().scan(0, |next, item| {
        *next += item.columns;
        Some((item, *next - item.columns..*next))
    })
}
