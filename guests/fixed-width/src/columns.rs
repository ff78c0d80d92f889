//! Fills the columns from tiles.
//!
//! The type is looked at once for each column of a tile. A first loop, free of calls, takes the cells
//! that are written in the usual way; a second gives the rest to the careful parsers.

use cofferdam_sdk::{Column, Reject, Rows};

use crate::cell::{BLOCK, Cell};
use crate::layout::{Kind, Slot};
use crate::quote::quote;
use crate::tile::{Cells, Tile};
use crate::value::{self, Fault, Temporal, quick};
use crate::{Format, Trim};

pub struct Columns<'a> {
    format: &'a Format,
    rows: Rows,
    /// Numbered by row. Such a row has its place in every column.
    rejects: Vec<Reject>,
}

impl<'a> Columns<'a> {
    pub fn new(format: &'a Format, expected_rows: usize) -> Self {
        let mut rows = Rows::with_capacity(format.schema.clone(), expected_rows);
        for (column, slot) in rows.columns.iter_mut().zip(format.layout.slots()) {
            match &slot.kind {
                Kind::Text | Kind::Bytes => column.values.reserve(expected_rows * slot.width + 2 * BLOCK),
                Kind::Enum(symbols) => {
                    symbols.iter().for_each(|symbol| column.children[0].push_bytes(symbol.as_bytes()));
                }
                _ => {}
            }
        }
        Self { format, rows, rejects: Vec::new() }
    }

    /// Every tile but the last must be full, so that each starts at a whole byte of the bitmaps.
    #[inline(never)]
    pub fn append(&mut self, tile: &Tile) {
        let Format { layout, unit, trim, .. } = self.format;
        let (first_row, mut rejected) = (self.rows.len, 0_u32);
        self.rows.len += tile.len();
        for (index, (column, slot)) in self.rows.columns.iter_mut().zip(layout.slots()).enumerate() {
            let cells = tile.column(index);
            let mut blame = |row: usize, fault: Fault| {
                if rejected >> row & 1 == 0 {
                    rejected |= 1 << row;
                    let (text, place) = (quote(cells.get(row).bytes()), layout.place(index, *unit));
                    let reject = Reject::new(first_row + row, format!("{text} ({place}) {fault}"));
                    self.rejects.push(reject.in_column(&slot.name));
                }
            };
            let nulls =
                Filling { column, cells, nullable: slot.nullable, blame: &mut blame }.fill(slot, *trim);
            column.len = self.rows.len;
            if nulls != 0 || column.validity.is_some() {
                let validity = column.validity.get_or_insert_with(|| vec![u8::MAX; first_row / 8]);
                push_bits(validity, !nulls, column.len);
            }
        }
    }

    pub fn finish(self) -> (Rows, Vec<Reject>) {
        (self.rows, self.rejects)
    }
}

#[inline(always)]
fn push_bits(bitmap: &mut Vec<u8>, bits: u32, total_rows: usize) {
    bitmap.extend_from_slice(&bits.to_le_bytes());
    bitmap.truncate(total_rows.div_ceil(8));
}

/// One column's share of one tile. Each method returns a bit for each row that is null.
struct Filling<'a> {
    column: &'a mut Column,
    cells: Cells<'a>,
    nullable: bool,
    blame: &'a mut dyn FnMut(usize, Fault),
}

impl Filling<'_> {
    #[inline(always)]
    fn fill(self, slot: &Slot, trim: Trim) -> u32 {
        match &slot.kind {
            Kind::Filler => 0,
            Kind::Text => match trim {
                Trim::Right => self.text(|cell| cell.trim_end()),
                Trim::Left => self.text(|cell| cell.trim_start()),
                Trim::Both => self.text(|cell| cell.trim()),
                Trim::None => self.text(|cell| cell),
            },
            Kind::Bytes => self.text(|cell| cell),
            Kind::FixedBytes(size) => self.fixed_bytes(*size as usize),
            Kind::Boolean => self.booleans(),
            Kind::Int => self.values(
                |cell| Some(i32::try_from(quick::digits(cell)?).ok()?.to_le_bytes()),
                |cell| {
                    let long = quick::integer(cell).map_or_else(|| value::long(cell.bytes()), Ok)?;
                    Ok(i32::try_from(long).map_err(|_| Fault::IntOverflow)?.to_le_bytes())
                },
            ),
            Kind::Long => self.values(
                |cell| quick::digits(cell).map(u64::to_le_bytes),
                |cell| {
                    quick::integer(cell).map_or_else(|| value::long(cell.bytes()), Ok).map(i64::to_le_bytes)
                },
            ),
            Kind::Float { mark } => self.careful(|text| value::float(text, *mark).map(f32::to_le_bytes)),
            Kind::Double { mark } => self.careful(|text| value::float(text, *mark).map(f64::to_le_bytes)),
            Kind::Decimal(format) if format.precision <= 38 => {
                self.careful(|text| Ok(format.parse(text)?.as_i128().to_le_bytes()))
            }
            Kind::Decimal(format) => self.careful(|text| Ok(format.parse(text)?.to_le_bytes())),
            Kind::Uuid => self.careful(value::uuid),
            Kind::Enum(symbols) => self.careful(|text| value::symbol(text, symbols).map(u32::to_le_bytes)),
            Kind::Temporal(format) => match (format.temporal, format.has_pattern()) {
                (Temporal::Date, _) => self.careful(|text| Ok((format.parse(text)? as i32).to_le_bytes())),
                (Temporal::Instant(unit) | Temporal::Local(unit), false) => self.values(
                    |cell| quick::timestamp(cell, unit).map(i64::to_le_bytes),
                    |cell| format.parse(cell.bytes()).map(i64::to_le_bytes),
                ),
                _ => self.careful(|text| format.parse(text).map(i64::to_le_bytes)),
            },
        }
    }

    /// `trim` may only shorten a cell.
    #[inline(never)]
    fn text(self, trim: impl Fn(Cell) -> Cell) -> u32 {
        let Self { column: Column { values, offsets, .. }, cells, nullable, .. } = self;
        let mut nulls = 0;
        if nullable {
            (0..cells.len()).for_each(|row| nulls |= u32::from(cells.get(row).trim_end().len() == 0) << row);
        }
        values.reserve(cells.max_bytes() + BLOCK);
        offsets.reserve(cells.len());
        let (out, mut end) = (values.as_mut_ptr(), values.len());
        let ends = offsets.spare_capacity_mut().as_mut_ptr();
        for row in 0..cells.len() {
            let cell = trim(cells.get(row));
            // SAFETY: a cell can be read a block past its end. The cells hold at most `max_bytes`, and
            // there is room for those, a block more, and an offset for each.
            unsafe {
                out.add(end).cast::<[u8; BLOCK]>().write(*cell.block());
                let mut copied = BLOCK;
                while copied < cell.len() {
                    out.add(end + copied).cast::<[u8; BLOCK]>().write(*cell.skip(copied).block());
                    copied += BLOCK;
                }
                end += if nulls >> row & 1 == 0 { cell.len() } else { 0 };
                (*ends.add(row)).write(end as u32);
            }
        }
        // SAFETY: the loop wrote all up to these lengths.
        unsafe {
            values.set_len(end);
            offsets.set_len(offsets.len() + cells.len());
        }
        nulls
    }

    fn fixed_bytes(self, size: usize) -> u32 {
        let mut nulls = 0;
        for row in 0..self.cells.len() {
            let (cell, end) = (self.cells.get(row), self.column.values.len() + size);
            if self.nullable && cell.trim_end().len() == 0 {
                nulls |= 1 << row;
            } else if cell.len() == size {
                self.column.values.extend_from_slice(cell.bytes());
            } else {
                (self.blame)(row, Fault::Size(size));
            }
            self.column.values.resize(end, 0);
        }
        nulls
    }

    #[inline(never)]
    fn booleans(mut self) -> u32 {
        let (cells, mut trues, mut missed) = (self.cells, 0, 0);
        for row in 0..cells.len() {
            let (is_true, is_known) = quick::boolean(cells.get(row));
            trues |= u32::from(is_true) << row;
            missed |= u32::from(!is_known) << row;
        }
        let nulls = self.settle(missed, |_, row, cell| {
            trues |= u32::from(value::boolean(cell.bytes())?) << row;
            Ok(())
        });
        push_bits(&mut self.column.values, trues, self.column.len + cells.len());
        nulls
    }

    /// Values of `SIZE` bytes. `quick` sees the whole cell, `careful` what is inside the padding.
    #[inline(never)]
    fn values<const SIZE: usize>(
        mut self,
        quick: impl Fn(Cell) -> Option<[u8; SIZE]>,
        careful: impl Fn(Cell) -> Result<[u8; SIZE], Fault>,
    ) -> u32 {
        let (cells, values, mut missed) = (self.cells, &mut self.column.values, 0);
        let start = values.len();
        values.reserve(cells.len() * SIZE);
        let out = values.spare_capacity_mut().as_mut_ptr().cast::<[u8; SIZE]>();
        for row in 0..cells.len() {
            let value = quick(cells.get(row)).unwrap_or_else(|| {
                missed |= 1 << row;
                [0; SIZE]
            });
            // SAFETY: there is room for a value for each cell.
            unsafe { out.add(row).write(value) };
        }
        // SAFETY: the loop wrote them all.
        unsafe { values.set_len(start + cells.len() * SIZE) };
        self.settle(missed, |column, row, cell| {
            column.values[start + row * SIZE..][..SIZE].copy_from_slice(&careful(cell)?);
            Ok(())
        })
    }

    #[inline(always)]
    fn careful<const SIZE: usize>(self, parse: impl Fn(&[u8]) -> Result<[u8; SIZE], Fault>) -> u32 {
        self.values(|_| None, |cell| parse(cell.bytes()))
    }

    /// Makes each of the `missed` rows a null, a value or a reject.
    #[inline(always)]
    fn settle(
        &mut self,
        mut missed: u32,
        mut store: impl FnMut(&mut Column, usize, Cell) -> Result<(), Fault>,
    ) -> u32 {
        let mut nulls = 0;
        while missed != 0 {
            let row = missed.trailing_zeros() as usize;
            missed &= missed - 1;
            let cell = self.cells.get(row).trim();
            if cell.len() > 0 {
                store(self.column, row, cell).unwrap_or_else(|fault| (self.blame)(row, fault));
            } else if self.nullable {
                nulls |= 1 << row;
            } else {
                (self.blame)(row, Fault::Blank);
            }
        }
        nulls
    }
}
