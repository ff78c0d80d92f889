//! Fills one column from one cell of each of a tile's rows.

use std::collections::BTreeMap;

use cofferdam_sdk::{Column, DataType, Field, Layout, Native, Reject, TimeUnit};
use cofferdam_spelling::quote::quote;

use crate::detect::STRETCH_BYTES;
use crate::syntax::Tile;
use crate::value::number::Mark;
use crate::value::quick::{self, Cell};
use crate::value::{CellRules, Content, Misfit, Parser};

/// Text is copied in pieces of this size, and the excess dropped: a call to `memcpy` costs more.
const PIECE: usize = 32;

pub struct Reader {
    pub field: Field,
    pub cell: Option<u32>,
    pub parser: Parser,
}

/// A column under way. Its nulls are listed and not marked, which spares every other value a branch.
pub struct Growing {
    pub column: Column,
    nulls: Vec<u32>,
}

impl Growing {
    pub fn new(field: &Field, rows: usize, text_bytes: usize) -> Self {
        let mut column = Column::with_capacity(field, rows);
        if field.data_type.layout() == Layout::Variable {
            column.values.reserve(text_bytes + PIECE);
        }
        Self { column, nulls: Vec::new() }
    }

    fn push_null(&mut self, data_type: DataType) {
        let column = &mut self.column;
        self.nulls.push(column.len as u32);
        match data_type.layout() {
            Layout::Bits => column.push_bool(false),
            Layout::Fixed(8) => column.push(0_u64),
            Layout::Fixed(width) => {
                column.values.resize(column.values.len() + width, 0);
                column.end_row();
            }
            Layout::Variable => column.end_bytes(),
            _ => column.end_row(),
        }
    }

    pub fn finish(self, field: &Field) -> Column {
        let mut column = self.column;
        if field.nullable && field.data_type != DataType::Null && !self.nulls.is_empty() {
            let validity = column.validity.insert(vec![u8::MAX; column.len.div_ceil(8)]);
            self.nulls.iter().for_each(|&row| validity[row as usize / 8] &= !(1 << (row % 8)));
        }
        column
    }
}

/// What all the columns of a tile are filled from, and report to.
pub struct Filling<'a> {
    pub padded: &'a [u8],
    pub bounds: &'a [u32],
    /// [`Row::first`](crate::syntax::Row::first) of each row to read.
    pub rows: &'a [u32],
    pub rules: &'a CellRules,
    /// The first misfit of each row that has one, by its index in the columns.
    pub misfits: &'a mut BTreeMap<usize, Reject>,
    pub scratch: &'a mut [Vec<u8>; 2],
}

impl Filling<'_> {
    pub fn fill(&mut self, reader: &Reader, out: &mut Growing) {
        let (data_type, spelling) = (reader.field.data_type, reader.parser.spelling);
        let Some(cell) = reader.cell else { return self.rows.iter().for_each(|_| out.push_null(data_type)) };
        let mark = spelling.mark.likeliest();
        // Three digits after a mark that is not known may be thousands.
        let doubtful_scale = if spelling.mark == Mark::Unknown { 3 } else { usize::MAX };
        let mut run = Run { filling: self, reader, cell, out };
        macro_rules! numbers {
            ($cell:ident, $plain:ident => $value:expr) => {
                run.each(
                    #[inline(always)]
                    |$cell, column| {
                        let $plain =
                            quick::number($cell, mark).filter(|plain| plain.scale != doubtful_scale)?;
                        $value.map(|value| column.push(value))
                    },
                )
            };
        }
        match data_type {
            DataType::Text => run.texts(),
            DataType::Int8 => run.integers::<i8>(),
            DataType::Int16 => run.integers::<i16>(),
            DataType::Int32 => run.integers::<i32>(),
            DataType::Int64 => run.integers::<i64>(),
            DataType::Uint8 => run.integers::<u8>(),
            DataType::Uint16 => run.integers::<u16>(),
            DataType::Uint32 => run.integers::<u32>(),
            DataType::Uint64 => run.integers::<u64>(),
            DataType::Float32 => numbers!(cell, plain => plain.float32()),
            DataType::Float64 if spelling.is_guessed => {
                numbers!(cell, plain => plain.float64().filter(|_| plain.surely_survives_float(cell)));
            }
            DataType::Float64 => numbers!(cell, plain => plain.float64()),
            DataType::Decimal { precision: precision @ ..=38, scale } => {
                numbers!(cell, plain => plain.decimal(precision, scale));
            }
            DataType::Boolean => {
                run.each(|cell, column| quick::boolean(cell).map(|value| column.push_bool(value)))
            }
            _ if reader.parser.has_pattern() => run.each(|_, _| None),
            DataType::Date => run.each(|cell, column| quick::date(cell).map(|days| column.push(days))),
            DataType::Timestamp(unit) => run.timestamps(unit, spelling.is_guessed.then_some(true)),
            DataType::LocalTimestamp(unit) => run.timestamps(unit, Some(false)),
            _ => run.each(|_, _| None),
        }
    }
}

/// One column of one tile.
struct Run<'a, 'b> {
    filling: &'a mut Filling<'b>,
    reader: &'a Reader,
    cell: u32,
    out: &'a mut Growing,
}

impl Run<'_, '_> {
    /// A function for each type, so that each loop has the registers to itself.
    #[inline(never)]
    fn each(&mut self, push: impl Fn(Cell, &mut Column) -> Option<()>) {
        let Filling { padded, bounds, rows, rules, .. } = *self.filling;
        let (place, quote_code) = (self.cell, rules.dialect.quote_code());
        let has_null_values = !rules.null_values.is_empty();
        for &first in rows {
            let span = Tile::span(bounds, first + place);
            let cell = Cell::new(padded, span.clone(), quote_code);
            if has_null_values && rules.is_null_value(cell.text())
                || push(cell, &mut self.out.column).is_none()
            {
                self.carefully(&padded[span]);
            }
        }
    }

    fn integers<N: Native + TryFrom<i64>>(&mut self) {
        self.each(
            #[inline(always)]
            |cell, column| {
                N::try_from(quick::whole_number(cell)?.integer()?).ok().map(|value| column.push(value))
            },
        );
    }

    fn timestamps(&mut self, unit: TimeUnit, needs_offset: Option<bool>) {
        self.each(
            #[inline(always)]
            |cell, column| {
                let stamp = quick::timestamp(cell).filter(|stamp| needs_offset != Some(!stamp.has_offset))?;
                stamp.ticks(unit).map(|ticks| column.push(ticks))
            },
        );
    }

    #[inline(never)]
    fn texts(&mut self) {
        let Filling { padded, bounds, rows, rules, .. } = *self.filling;
        if rules.trim || rules.formula_guard || rules.dialect.escape.is_some() {
            return rows
                .iter()
                .for_each(|&first| self.carefully(&padded[Tile::span(bounds, first + self.cell)]));
        }
        let (place, quote_code) = (self.cell, rules.dialect.quote_code());
        let has_null_values = !rules.null_values.is_empty();
        for &first in rows {
            let span = Tile::span(bounds, first + place);
            let (mut start, mut end, opener) = (span.start, span.end, padded[span.start]);
            let mut is_plain = opener != b' ';
            if u32::from(opener) == quote_code {
                (start, end) = (start + 1, end - 1);
                is_plain = !quick::contains(&padded[start..], end - start, opener);
            }
            if !is_plain
                || start == end
                || has_null_values && rules.is_null_value(padded[start..end].trim_ascii())
            {
                self.carefully(&padded[span]);
                continue;
            }
            let column = &mut self.out.column;
            let len = column.values.len() + (end - start);
            while start < end {
                column.values.extend_from_slice(&padded[start..start + PIECE]);
                start += PIECE;
            }
            column.values.truncate(len);
            column.end_bytes();
        }
    }

    /// A row with a misfit gets a null for now, and is taken out at the end.
    #[inline(never)]
    fn carefully(&mut self, raw: &[u8]) {
        let Reader { field, parser, .. } = self.reader;
        if raw.is_empty() && field.nullable {
            return self.out.push_null(field.data_type);
        }
        let Err(misfit) = self.push(raw) else { return };
        let (rules, [scratch, _]) = (self.filling.rules, &mut *self.filling.scratch);
        self.filling.misfits.entry(self.out.column.len).or_insert_with(|| {
            let shown = rules.dialect.unquote(raw, scratch).map_or(raw, |(text, _)| text);
            let mut reason = format!("{} {misfit}", quote(shown));
            if parser.spelling.is_guessed && !matches!(misfit, Misfit::Stray) {
                reason += &format!(
                    "; the type {} was inferred from the pipe's first {} MiB, so declare it in `columns`",
                    field.data_type,
                    STRETCH_BYTES >> 20
                );
            }
            Reject::new(0, reason).in_column(&field.name)
        });
        self.out.push_null(field.data_type);
    }

    fn push(&mut self, raw: &[u8]) -> Result<(), Misfit> {
        let (Reader { field, parser, .. }, [unquoted, spelt]) = (self.reader, &mut *self.filling.scratch);
        let content = self.filling.rules.content(raw, unquoted).map_err(|_| Misfit::Stray)?;
        let text = match (content, field.data_type) {
            (Content::Text(text), DataType::Text) => Some(text),
            (Content::Text(text), DataType::Bytes | DataType::FixedBytes(0)) => Some(text.trim_ascii()),
            (Content::Text(text), _) if text.trim_ascii().is_empty() => None,
            (Content::Text(text), DataType::Json) => Some(text),
            (Content::Text(text), _) => Some(text.trim_ascii()),
            (Content::Empty, DataType::Text | DataType::Bytes) if !field.nullable => Some(&[][..]),
            (Content::Empty | Content::NullValue, _) => None,
        };
        match text {
            Some(text) => return parser.push(text, &mut self.out.column, spelt),
            None if field.nullable => self.out.push_null(field.data_type),
            None => return Err(Misfit::Null),
        }
        Ok(())
    }
}
