//! Writes rows as a copybook's records.

use std::ops::Range;

use cofferdam_sdk::{Column, Field, I256, Reject};

use super::read::{Input, Reader, with_columns};
use super::record::{Body, Item, Pick, Record, Table};
use crate::Trim;
use crate::code::Code;
use crate::encode::{Given, Link, Misfit, Source, Value};

pub struct Writer<'a> {
    record: &'a Record,
    code: Code<'a>,
    trim: Trim,
    /// Reads what was written, for the fields that others depend on.
    reader: Reader<'a>,
    bytes: Vec<u8>,
    /// For each counter, whether the input lacks it, so that its list's length is to be put in.
    is_open: Vec<bool>,
    /// The views that were written, each with its choice, where that could not be checked yet.
    unchecked: Vec<(usize, Option<usize>)>,
    /// Whether the bytes are wanted only to compare two views.
    is_comparing: bool,
}

type Written = Result<usize, Reject>;

impl<'a> Writer<'a> {
    pub fn new(record: &'a Record, code: Code<'a>, trim: Trim) -> Self {
        let (reader, is_open) = (Reader::new(record, trim), vec![false; record.fields.places.len()]);
        Self {
            record,
            code,
            trim,
            reader,
            bytes: Vec::new(),
            is_open,
            unchecked: Vec::new(),
            is_comparing: false,
        }
    }

    /// The record, as long as its counters make it.
    pub fn write(&mut self, source: Source) -> Result<&[u8], Reject> {
        let record = self.record;
        self.bytes.clear();
        self.bytes.resize(record.size(), self.code.space());
        self.unchecked.clear();
        let end = self.item(&record.root, 0, &record.schema.fields, source)?;
        for (choice, view) in std::mem::take(&mut self.unchecked) {
            self.check_choice(choice, view)?;
        }
        Ok(&self.bytes[..end])
    }

    /// Returns where the item ends. `fields` and `source` have its own columns.
    fn item(&mut self, item: &Item, mut at: usize, fields: &[Field], source: Source) -> Written {
        match &item.body {
            Body::Slack => Ok(at + item.size),
            Body::Field(field) => self.field(*field, at, source.first()),
            Body::Group { items, is_struct } => {
                let (fields, source) = match is_struct {
                    true => (&fields[0].children[..], source.inside(&fields[0])?.0),
                    false => (fields, source),
                };
                for (item, own) in with_columns(items) {
                    at = self.item(item, at, &fields[own.clone()], source.part(own))?;
                }
                Ok(at)
            }
            Body::Table(table) => {
                let end = self.table(table, at, fields, source)?;
                Ok(if table.counter.is_some() && !table.slides { at + item.size } else { end })
            }
            Body::Views { views, pick: Pick::Only { view, is_last } } => {
                let end = self.item(&views[*view], at, fields, source)?;
                Ok(if *is_last { end } else { at + item.size })
            }
            Body::Views { views, pick } => {
                let given: Vec<_> = with_columns(views)
                    .enumerate()
                    .filter(|(_, (_, own))| source.part(own.clone()).has_value())
                    .collect();
                let area = Area { span: at..at + item.size, fields, source };
                match (*pick, &given[..]) {
                    (Pick::Chosen(choice), [] | [_]) => {
                        self.chosen_view(choice, views, given.first().map(|view| view.0), &area)?
                    }
                    (Pick::Chosen(_), [_, (_, (_, own)), ..]) => {
                        return Err(area.reject(own, "is not null, and nor is another view of its area"));
                    }
                    (_, []) => area.write(self, &views[0], &(0..views[0].columns))?,
                    _ => self.shared_views(given.into_iter().map(|(_, view)| view).collect(), &area)?,
                }
                Ok(area.span.end)
            }
        }
    }

    fn field(&mut self, field: usize, at: usize, given: Given) -> Written {
        let place = self.record.place(field);
        let out = &mut self.bytes[at..at + place.size];
        (self.reader.starts[field], self.is_open[field]) = (at, matches!(given, Given::Absent));
        let (stored, value) = match given {
            Given::Absent => (place.initialise(self.code, out), None),
            Given::Present(value) => (place.store(value, self.code, self.trim, out), value),
        };
        stored.map_err(|misfit| misfit.reject(value, place.column()))?;
        Ok(at + place.size)
    }

    fn table(&mut self, table: &Table, mut at: usize, fields: &[Field], source: Source) -> Written {
        let (fields, (source, entries), name) = match fields {
            [list] => (&list.children[..], source.inside(list)?, list.name.as_str()),
            _ => (fields, (source, None), "FILLER"),
        };
        let refuse = |reason: String| Reject::new(0, reason).in_column(name);
        let (Table { least, most, .. }, length) = (table, entries.as_ref().map(Range::len));
        if let Some(length) = length.filter(|length| !(least..=most).contains(&length)) {
            let room = if least == most { most.to_string() } else { format!("{least} to {most}") };
            return Err(refuse(format!("the list has {length} entries, but its OCCURS has {room}")));
        }
        let count = match table.counter {
            Some(counter) => self.count(counter, *most, length)?,
            None => *most,
        };
        if let Some(length) = length.filter(|&length| length != count) {
            return Err(refuse(format!("the list has {length} entries, but its counter says {count}")));
        }
        for row in entries.unwrap_or(0..count) {
            at = self.item(&table.entry, at, fields, source.at(row))?;
        }
        Ok(at)
    }

    /// What the counter holds, after it has been given the list's length if the input lacks it.
    fn count(&mut self, counter: usize, most: usize, length: Option<usize>) -> Written {
        let (record, place) = (self.record, self.record.place(counter));
        if let Some(length) = length.filter(|_| std::mem::take(&mut self.is_open[counter])) {
            let at = if place.is_static { place.offset } else { self.reader.starts[counter] };
            let value = Some(Value::Number(I256::from(length as u64), 0));
            let stored = place.store(value, self.code, self.trim, &mut self.bytes[at..at + place.size]);
            stored.map_err(|misfit: Misfit| misfit.reject(value, place.column()))?;
        }
        let input = Input::whole(&self.bytes, self.code);
        self.reader.walk(input).count(counter, most).map_err(|fault| fault.reject(record, input))
    }

    fn chosen_view(
        &mut self,
        choice: usize,
        views: &[Item],
        given: Option<usize>,
        area: &Area,
    ) -> Result<(), Reject> {
        // A view that is all FILLER has no column to say that it is meant.
        let index = given.or_else(|| views.iter().position(|view| view.columns == 0));
        if let Some((view, own)) = index.and_then(|index| with_columns(views).nth(index)) {
            area.write(self, view, &own)?;
        }
        if self.record.place(self.record.fields.choices[choice].field).is_static {
            self.unchecked.push((choice, index));
            return Ok(());
        }
        self.check_choice(choice, index)
    }

    fn check_choice(&mut self, choice: usize, written: Option<usize>) -> Result<(), Reject> {
        let (record, input) = (self.record, Input::whole(&self.bytes, self.code));
        if Some(self.reader.walk(input).choose(choice).map_err(|fault| fault.reject(record, input))?)
            == written
        {
            return Ok(());
        }
        let column = record.place(record.fields.choices[choice].field).column();
        Err(Reject::new(0, "the view that this field chooses is null").in_column(column))
    }

    /// Several views may have values, as the decoder gives them, if one set of bytes reads as all of them.
    fn shared_views(&mut self, mut views: Vec<(&Item, Range<usize>)>, area: &Area) -> Result<(), Reject> {
        if views.len() == 1 || self.is_comparing {
            return area.write(self, views[0].0, &views[0].1);
        }
        let mut differing = 0..0;
        // Text loses its padding and a number its spelling, so the first view and the last each get a turn on top.
        for _ in 0..2 {
            views.reverse();
            self.bytes[area.span.clone()].fill(self.code.space());
            views.iter().try_for_each(|(view, own)| area.write(self, view, own))?;
            match views.iter().find(|(view, own)| !self.reads_as_given(view, own, area)) {
                Some((_, own)) => differing = own.clone(),
                None => return Ok(()),
            }
        }
        Err(area.reject(&differing, "disagrees with another view of the same bytes; make all but one null"))
    }

    /// Two values are the same if they are written the same.
    fn reads_as_given(&mut self, view: &Item, own: &Range<usize>, area: &Area) -> bool {
        let fields = &area.fields[own.clone()];
        let mut columns: Vec<Column> = fields.iter().map(Column::new).collect();
        let input = Input::whole(&self.bytes, self.code);
        if self.reader.walk(input).item(view, area.span.start, fields, &mut columns).is_err() {
            return false;
        }
        let (links, kept, unchecked) =
            (Link::same(fields), self.bytes[area.span.clone()].to_vec(), self.unchecked.len());
        self.is_comparing = true;
        let [given, read] =
            [area.source.part(own.clone()), Source::new(&links, fields, &columns, 0)].map(|source| {
                self.bytes[area.span.clone()].copy_from_slice(&kept);
                self.item(view, area.span.start, fields, source)
                    .ok()
                    .map(|_| self.bytes[area.span.clone()].to_vec())
            });
        self.is_comparing = false;
        self.unchecked.truncate(unchecked);
        self.bytes[area.span.clone()].copy_from_slice(&kept);
        given.is_some() && given == read
    }
}

/// The bytes that views share, and the columns of all those views.
struct Area<'a> {
    span: Range<usize>,
    fields: &'a [Field],
    source: Source<'a>,
}

impl Area<'_> {
    fn write(&self, writer: &mut Writer, view: &Item, own: &Range<usize>) -> Result<(), Reject> {
        writer.item(view, self.span.start, &self.fields[own.clone()], self.source.part(own.clone())).map(drop)
    }

    fn reject(&self, own: &Range<usize>, fault: &str) -> Reject {
        Reject::new(0, format!("this view {fault}")).in_column(&self.fields[own.start].name)
    }
}
