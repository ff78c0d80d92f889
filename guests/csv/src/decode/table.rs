//! Turns the rows of one layout into a batch, rejects and skips.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Batch, Chunk, Error, Messages, Outcome, Payload, Reject, Result, Rows, Schema};
use cofferdam_spelling::charset::Bom;
use cofferdam_spelling::parse_type;
use cofferdam_spelling::quote::quote;

use super::column::{Filling, Growing, Reader};
use super::layout::{ColumnLayout, Layout, Source};
use super::options::{EmptyRows, Settings};
use crate::syntax::{CONTROL_Z, MAX_ROW_BYTES, Row, Text, Tile, not_utf8};
use crate::value::{CellRules, Content, Parser, Spelling};

pub struct Table {
    settings: Rc<Settings>,
    pub layout: Layout,
    schema: Arc<Schema>,
    rules: CellRules,
    readers: Vec<Reader>,
}

/// Kept between calls for their memory.
#[derive(Default)]
pub struct Buffers {
    text: Text,
    tile: Tile,
    scratch: [Vec<u8>; 2],
    /// The size of each column's values in the last batch.
    sizes: Vec<usize>,
}

impl Table {
    pub fn new(settings: Rc<Settings>, layout: Layout) -> Result<Self> {
        let reader = |column| reader(&settings, column, layout.is_guessed).map_err(Error::fatal);
        let readers = layout.columns.iter().map(reader).collect::<Result<Vec<_>>>()?;
        let inferred = || Schema::new(readers.iter().map(|reader| reader.field.clone()).collect()).into();
        let (schema, rules) =
            (settings.schema.clone().unwrap_or_else(inferred), layout.frame.cell_rules(&settings));
        Ok(Self { settings, layout, schema, rules, readers })
    }

    pub fn decode_chunk(&self, chunk: &Chunk, bytes: &[u8], buffers: &mut Buffers) -> Result<Outcome> {
        let frame = &self.layout.frame;
        buffers.text.clear();
        buffers.text.append(bytes, frame.charset(&self.settings)?);
        let is_utf8 = simdutf8::basic::from_utf8(buffers.text.bytes()).is_ok();
        let mut builder = Builder::new(self, chunk.records as usize, bytes.len(), &buffers.sizes);
        let (mut start, mut record) = (0, 0);
        while start < buffers.text.len() {
            let Buffers { text, tile, .. } = buffers;
            tile.clear();
            start = tile.scan(text, start..text.len(), frame.dialect);
            for &row in &tile.rows {
                let is_footer = self.layout.footer_line.is_some_and(|line| chunk.line(record) >= Some(line));
                if is_footer || frame.is_blank(tile, text, row) && !self.keeps_blank(tile, text, row) {
                    builder.outcome.skipped.push(record);
                } else {
                    builder.admit(record, tile, text, row, is_utf8);
                }
                record += 1;
            }
            builder.fill(buffers);
        }
        if record != chunk.records {
            let (line, charset) = (chunk.first_line.unwrap_or(1), frame.charset(&self.settings)?.name());
            return Err(Error::bad_record(format!(
                "from line {line} on, bytes that are not {charset} hide where the rows end; check `encoding`"
            )));
        }
        Ok(builder.finish(&mut buffers.sizes))
    }

    fn keeps_blank(&self, tile: &Tile, text: &Text, row: Row) -> bool {
        self.settings.options.empty_rows == EmptyRows::Keep
            && row.cells == self.layout.frame.width
            && tile.row(text, row) != [CONTROL_Z]
    }

    pub fn decode_messages(&self, messages: &Messages, buffers: &mut Buffers) -> Outcome {
        let mut builder = Builder::new(self, messages.len(), messages.values.values.len(), &buffers.sizes);
        buffers.text.clear();
        buffers.tile.clear();
        for (index, message) in messages.iter().enumerate() {
            let Buffers { text, tile, .. } = buffers;
            match self.scan_message(message.unwrap_or_default(), text, tile) {
                Ok(row) => builder.admit(index as u32, tile, text, row, false),
                Err(reason) => builder.outcome.rejects.push(Reject::new(index, reason)),
            }
            if tile.is_full() || text.len() > MAX_ROW_BYTES / 16 {
                builder.fill(buffers);
                buffers.text.clear();
                buffers.tile.clear();
            }
        }
        builder.fill(buffers);
        builder.finish(&mut buffers.sizes)
    }

    fn scan_message(&self, message: &[u8], text: &mut Text, tile: &mut Tile) -> Result<Row, String> {
        if message.len() > MAX_ROW_BYTES {
            return Err(format!("the message is over the limit of {} MiB", MAX_ROW_BYTES >> 20));
        }
        let (bom, start) = (Bom::at_start_of(message), text.len());
        text.append(&message[bom.map_or(0, Bom::bytes)..], self.settings.charsets.choose(bom)?);
        tile.rows.clear();
        match (tile.scan(text, start..text.len(), self.layout.frame.dialect), &*tile.rows) {
            (end, &[row]) if end == text.len() => Ok(row),
            _ => Err("the message has more than one row; a message must be one, without a header".into()),
        }
    }
}

fn reader(settings: &Settings, column: &ColumnLayout, is_guessed: bool) -> Result<Reader, String> {
    let file_pattern = settings.date_pattern.as_ref();
    let (field, pattern, is_guessed) = match &column.source {
        Source::Declared(index) => {
            let declared = settings.declared.get(*index).ok_or("the chunk was split under other options")?;
            (declared.field.clone(), declared.pattern.as_deref(), false)
        }
        Source::Inferred(name, type_name, has_pattern) => {
            let pattern = file_pattern.filter(|_| *has_pattern).map(|pattern| pattern.text.as_str());
            (parse_type(name, type_name)?, pattern, is_guessed)
        }
    };
    let spelling =
        Spelling { mark: column.mark, thousands: settings.thousands, order: column.order, is_guessed };
    let parser = Parser::new(field.data_type, spelling, pattern, file_pattern)?;
    Ok(Reader { field, cell: column.cell, parser })
}

/// One call's outcome, under way.
struct Builder<'a> {
    table: &'a Table,
    columns: Vec<Growing>,
    origins: Vec<u32>,
    /// The rows of the current tile that were admitted.
    waiting: Vec<u32>,
    misfits: BTreeMap<usize, Reject>,
    outcome: Outcome,
    encoding_advice: OnceCell<String>,
}

impl<'a> Builder<'a> {
    fn new(table: &'a Table, records: usize, bytes: usize, sizes: &[usize]) -> Self {
        // Blank lines are records too, and must not reserve a wide row each.
        let rows = records.min(bytes / table.readers.len().max(1) + 1);
        let column = |(index, reader): (usize, &Reader)| {
            Growing::new(&reader.field, rows, sizes.get(index).map_or(0, |size| size + size / 8).min(bytes))
        };
        Self {
            table,
            columns: table.readers.iter().enumerate().map(column).collect(),
            origins: Vec::with_capacity(rows),
            waiting: Vec::new(),
            misfits: BTreeMap::new(),
            outcome: Outcome::default(),
            encoding_advice: OnceCell::new(),
        }
    }

    #[inline(always)]
    fn admit(&mut self, record: u32, tile: &Tile, text: &Text, row: Row, is_utf8: bool) {
        let layout = &self.table.layout;
        let is_routine = row.cells == layout.frame.width && is_utf8 && layout.unnamed.is_empty();
        if !is_routine && let Some(reason) = self.objection(tile, text, row, is_utf8) {
            return self.outcome.rejects.push(Reject::new(record as usize, reason));
        }
        self.origins.push(record);
        self.waiting.push(row.first);
    }

    fn objection(&self, tile: &Tile, text: &Text, row: Row, is_utf8: bool) -> Option<String> {
        let Table { layout, settings, rules, .. } = self.table;
        if row.cells == 0 {
            return Some("a quote is never closed, or an escape ends the row".into());
        }
        let (raw, width) = (tile.row(text, row), layout.frame.width);
        if !is_utf8 && simdutf8::basic::from_utf8(raw).is_err() {
            let cell = tile.cells(text, row).find(|cell| str::from_utf8(cell).is_err()).unwrap_or(raw);
            let advice = self.encoding_advice.get_or_init(|| match layout.frame.charset(settings) {
                Ok(charset) if !layout.frame.assumes_utf8(settings) => {
                    format!("is not valid {}; check `encoding`", charset.name())
                }
                _ => not_utf8(text.bytes()),
            });
            return Some(format!("{} {advice}", quote(cell)));
        }
        if row.cells != width {
            let cells = match row.cells as usize {
                1 => "1 cell".into(),
                cells @ ..=Schema::MAX_FIELDS => format!("{cells} cells"),
                _ => format!("over {} cells", Schema::MAX_FIELDS),
            };
            let advice = if memchr::memchr2(b'\n', b'\r', raw).is_some() {
                "it spans several lines, so check that its quotes are closed"
            } else {
                "correct it, or check `separator`, `skip_rows` and `footer_rows`"
            };
            return Some(format!("the row {} has {cells}, not {width}; {advice}", quote(raw)));
        }
        let is_empty = |cell| match rules.content(cell, &mut Vec::new()) {
            Ok(Content::Text(text)) => text.trim_ascii().is_empty(),
            other => other.is_ok(),
        };
        let place = layout.unnamed.iter().find(|&&place| !is_empty(tile.cell(text, row, place)))?;
        let (value, number) = (quote(tile.cell(text, row, *place)), place + 1);
        Some(format!(
            "{value} is in cell {number}, which has no name; declare `column_{number}` in `columns`"
        ))
    }

    fn fill(&mut self, buffers: &mut Buffers) {
        let mut filling = Filling {
            padded: buffers.text.padded(),
            bounds: buffers.tile.bounds(),
            rows: &self.waiting,
            rules: &self.table.rules,
            misfits: &mut self.misfits,
            scratch: &mut buffers.scratch,
        };
        if !filling.rows.is_empty() {
            self.table
                .readers
                .iter()
                .zip(&mut self.columns)
                .for_each(|(reader, out)| filling.fill(reader, out));
        }
        self.waiting.clear();
    }

    fn finish(self, sizes: &mut Vec<usize>) -> Outcome {
        let Self { table, columns, origins, misfits, mut outcome, .. } = self;
        *sizes = columns.iter().map(|growing| growing.column.values.len()).collect();
        let columns =
            columns.into_iter().zip(&table.readers).map(|(column, reader)| column.finish(&reader.field));
        let rows = Rows { schema: table.schema.clone(), len: origins.len(), columns: columns.collect() };
        let mut batch = Batch { payload: Payload::Rows(rows), origins };
        if !misfits.is_empty() {
            let fits = |row: &u32| !misfits.contains_key(&(*row as usize));
            let survivors: Vec<u32> = (0..batch.origins.len() as u32).filter(fits).collect();
            let rejects =
                misfits.into_iter().map(|(row, reject)| Reject { index: batch.origins[row], ..reject });
            outcome.rejects.extend(rejects);
            outcome.rejects.sort_by_key(|reject| reject.index);
            batch = batch.take(&survivors);
        }
        outcome.batches.extend((!batch.origins.is_empty()).then_some(batch));
        outcome
    }
}
