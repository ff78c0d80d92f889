//! Fills the columns from tiles.
//!
//! The type is looked at once for each column of a tile. A first loop, unrolled and free of calls, takes the cells
//! that are written in the usual way; a second gives the rest to the careful parsers.

use std::ops::RangeInclusive;

use cofferdam_sdk::{Column, Reject, Rows};
use cofferdam_spelling::quote::quote;

use crate::cell::{BLOCK, Cell};
use crate::layout::{Kind, Slot};
use crate::tile::{Cells, GROUP_ROWS, Tile};
use crate::value::{self, Fault, Stencil, Temporal, TemporalFormat, quick};
use crate::{Format, Trim};

pub struct Columns<'a> {
    format: &'a Format,
    rows: Rows,
    /// For each column of dates or times, the form of its first value.
    stencils: Vec<Option<Box<Stencil>>>,
    /// Numbered by row. Such a row has its place in every column.
    rejects: Vec<Reject>,
}

impl<'a> Columns<'a> {
    pub fn new(format: &'a Format, expected_rows: usize) -> Self {
        let expected_rows = expected_rows + GROUP_ROWS;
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
        Self { format, stencils: vec![None; rows.columns.len()], rows, rejects: Vec::new() }
    }

    /// Every tile but the last must be full, so that each starts at a whole byte of the bitmaps.
    #[inline(never)]
    pub fn append(&mut self, tile: &mut Tile) {
        let Format { layout, unit, trim, .. } = self.format;
        let (first_row, mut rejected) = (self.rows.len, 0_u32);
        self.rows.len += tile.len();
        for (index, (column, slot)) in self.rows.columns.iter_mut().zip(layout.slots()).enumerate() {
            let cells = &tile.column(index);
            let mut blame = |row: usize, fault: Fault| {
                if rejected >> row & 1 == 0 {
                    rejected |= 1 << row;
                    let (text, place) = (quote(cells.get(row).bytes()), layout.place(index, *unit));
                    let reject = Reject::new(first_row + row, format!("{text} ({place}) {fault}"));
                    self.rejects.push(reject.in_column(&slot.name));
                }
            };
            let nulls = Filling { column, cells, nullable: slot.nullable, blame: &mut blame }.fill(
                slot,
                *trim,
                &mut self.stencils[index],
            );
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
    cells: &'a Cells<'a>,
    nullable: bool,
    blame: &'a mut dyn FnMut(usize, Fault),
}

impl Filling<'_> {
    #[inline(always)]
    fn fill(self, slot: &Slot, trim: Trim, stencil: &mut Option<Box<Stencil>>) -> u32 {
        match &slot.kind {
            Kind::Filler => 0,
            Kind::Text => match trim {
                Trim::Right => self.text::<false, true>(),
                Trim::Left => self.text::<true, false>(),
                Trim::Both => self.text::<true, true>(),
                Trim::None => self.text::<false, false>(),
            },
            Kind::Bytes => self.text::<false, false>(),
            Kind::FixedBytes(size) => self.fixed_bytes(*size as usize),
            Kind::Boolean => self.booleans(),
            Kind::Int => self.integers(|long| i32::try_from(long).ok().map(i32::to_le_bytes)),
            Kind::Long => self.integers(|long| Some(long.to_le_bytes())),
            Kind::Float { mark } => self.careful(|text| Ok(f32::to_le_bytes(value::float(text, *mark)?))),
            Kind::Double { mark } => self.careful(|text| Ok(f64::to_le_bytes(value::float(text, *mark)?))),
            Kind::Decimal(format) if format.precision <= 38 => {
                self.careful(|text| Ok(format.parse(text)?.as_i128().to_le_bytes()))
            }
            Kind::Decimal(format) => self.careful(|text| Ok(format.parse(text)?.to_le_bytes())),
            Kind::Uuid => self.careful(|text| Ok(value::uuid(text)?)),
            Kind::Enum(symbols) => self.careful(|text| value::symbol(text, symbols).map(u32::to_le_bytes)),
            Kind::Temporal(format) if format.temporal == Temporal::Date => {
                self.temporals(format, stencil, |days| (days as i32).to_le_bytes())
            }
            Kind::Temporal(format) => self.temporals(format, stencil, i64::to_le_bytes),
        }
    }

    #[inline(never)]
    fn text<const TRIM_START: bool, const TRIM_END: bool>(self) -> u32 {
        let Self { column: Column { values, offsets, .. }, cells, nullable, .. } = self;
        values.reserve(cells.bytes() + GROUP_ROWS * BLOCK);
        offsets.reserve(cells.len() + GROUP_ROWS);
        let (out, ends) = (values.as_mut_ptr(), offsets.spare_capacity_mut().as_mut_ptr().cast::<u32>());
        // A blank cell must come out empty, to be known for a null below.
        let must_look_for_blanks = nullable && !TRIM_START && !TRIM_END;
        let mut end = values.len();
        let visited = !must_look_for_blanks
            && cells.visit_even(
                1..=BLOCK,
                #[inline(always)]
                |row, cell| {
                    let cell = cell.trim_block(TRIM_START, TRIM_END);
                    // SAFETY: there is room for all the cells and their offsets, and for a group more.
                    unsafe {
                        out.add(end).cast::<[u8; BLOCK]>().write(*cell.block());
                        end += cell.len();
                        ends.add(row).write(end as u32);
                    }
                },
            );
        for row in if visited { 0..0 } else { 0..cells.len() } {
            let mut cell = cells.get(row);
            if TRIM_START {
                cell = cell.trim_start();
            }
            if TRIM_END || (must_look_for_blanks && cell.trim_end().len() == 0) {
                cell = cell.trim_end();
            }
            // SAFETY: there is room for all the cells and their offsets, and for a block more.
            unsafe {
                out.add(end).cast::<[u8; BLOCK]>().write(*cell.block());
                while cell.len() > BLOCK {
                    (cell, end) = (cell.skip(BLOCK), end + BLOCK);
                    out.add(end).cast::<[u8; BLOCK]>().write(*cell.block());
                }
                end += cell.len();
                ends.add(row).write(end as u32);
            }
        }
        let first = offsets.len() - 1;
        // SAFETY: an offset was written for each cell, and all bytes up to the last of them.
        unsafe {
            offsets.set_len(offsets.len() + cells.len());
            values.set_len(offsets[first + cells.len()] as usize);
        }
        let is_null = |span: &[u32]| u32::from(span[0] == span[1]);
        if nullable {
            offsets[first..].windows(2).rfold(0, |nulls, span| nulls << 1 | is_null(span))
        } else {
            0
        }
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
        let (cells, mut trues, mut known) = (self.cells, 0, 0);
        cells.visit_even(
            1..=1,
            #[inline(always)]
            |row, cell| {
                let (is_true, is_known) = quick::boolean(cell);
                trues |= u32::from(is_true) << row;
                known |= u32::from(is_known) << row;
            },
        );
        let nulls = self.settle(!known, |_, row, cell| {
            trues |= u32::from(value::boolean(cell.bytes())?) << row;
            Ok(())
        });
        push_bits(&mut self.column.values, trues, self.column.len + cells.len());
        nulls
    }

    #[inline(always)]
    fn integers<const SIZE: usize>(self, narrow: impl Fn(i64) -> Option<[u8; SIZE]>) -> u32 {
        let careful = |cell: Cell| {
            let long = quick::integer(cell).map_or_else(|| value::long(cell.bytes()), Ok)?;
            narrow(long).ok_or(Fault::IntOverflow)
        };
        if self.cells.bytes() <= 8 * self.cells.len() {
            self.values(
                1..=8,
                #[inline(always)]
                |cell| narrow(quick::few_digits(cell)? as i64),
                careful,
            )
        } else {
            self.values(
                9..=16,
                #[inline(always)]
                |cell| narrow(quick::many_digits(cell)? as i64),
                careful,
            )
        }
    }

    #[inline(always)]
    fn temporals<const SIZE: usize>(
        self,
        format: &TemporalFormat,
        stencil: &mut Option<Box<Stencil>>,
        store: impl Fn(i64) -> [u8; SIZE],
    ) -> u32 {
        if stencil.is_none() {
            let sample =
                (0..self.cells.len()).map(|row| self.cells.get(row)).find(|cell| cell.trim().len() > 0);
            *stencil = sample.and_then(|sample| Stencil::new(format, sample)).map(Box::new);
        }
        let Some(stencil) = stencil.as_deref() else {
            return self.careful(|text| Ok(store(format.parse(text)?)));
        };
        self.values(
            1..=BLOCK,
            #[inline(always)]
            |cell| stencil.read(cell).map(&store),
            |cell| Ok(store(format.parse(cell.bytes())?)),
        )
    }

    /// Values of `SIZE` bytes. `quick` sees whole cells of these lengths, and `careful` what is inside the
    /// padding.
    #[inline(never)]
    fn values<const SIZE: usize>(
        mut self,
        lengths: RangeInclusive<usize>,
        quick: impl Fn(Cell) -> Option<[u8; SIZE]>,
        careful: impl Fn(Cell) -> Result<[u8; SIZE], Fault>,
    ) -> u32 {
        let (cells, values, mut missed) = (self.cells, &mut self.column.values, 0);
        let (start, end) = (values.len(), values.len() + cells.len() * SIZE);
        values.reserve((cells.len() + GROUP_ROWS) * SIZE);
        let out = values.spare_capacity_mut().as_mut_ptr().cast::<[u8; SIZE]>();
        let visited = cells.visit_even(
            lengths,
            #[inline(always)]
            |row, cell| {
                let value = quick(cell).unwrap_or_else(|| {
                    std::hint::cold_path();
                    missed |= 1 << row;
                    [0; SIZE]
                });
                // SAFETY: there is room for a value for each cell, and for a group more.
                unsafe { out.add(row).write(value) };
            },
        );
        if visited {
            // SAFETY: a value was written for each cell.
            unsafe { values.set_len(end) };
        } else {
            values.resize(end, 0);
            missed = u32::MAX;
        }
        self.settle(missed, |column, row, cell| {
            column.values[start + row * SIZE..][..SIZE].copy_from_slice(&careful(cell)?);
            Ok(())
        })
    }

    #[inline(always)]
    fn careful<const SIZE: usize>(self, parse: impl Fn(&[u8]) -> Result<[u8; SIZE], Fault>) -> u32 {
        self.values(0..=0, |_| None, |cell| parse(cell.bytes()))
    }

    /// Makes each of the `missed` rows a null, a value or a reject.
    #[inline(always)]
    fn settle(
        &mut self,
        mut missed: u32,
        mut store: impl FnMut(&mut Column, usize, Cell) -> Result<(), Fault>,
    ) -> u32 {
        let mut nulls = 0;
        missed &= self.cells.all_rows();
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
