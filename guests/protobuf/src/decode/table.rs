//! The columns being filled, as one flat list that a program addresses by number.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Column, DataType, Layout, Native, Rows, Schema};

use super::buffer::Buffer;
use super::shape::Shape;
use crate::schema::Symbols;

/// The slot of the row itself, as a struct of its columns.
pub const ROW: usize = 0;

pub struct Table {
    pub schema: Arc<Schema>,
    /// In pre-order.
    pub slots: Vec<Slot>,
}

pub struct Slot {
    pub name: String,
    pub parent: usize,
    pub data_type: DataType,
    /// Whether it records which rows were written.
    pub tracks_presence: bool,
    /// The bytes that one row takes in it and in the structs below it, whatever the input.
    pub row_bytes: usize,
    /// The number of the first slot that is not below this one.
    end: usize,
    symbols: Option<Rc<Symbols>>,
    default: Option<Rc<[u8]>>,
    /// Its rows in the latest batch, as a guess at the next.
    latest_rows: Cell<usize>,
}

impl Slot {
    fn cell_bytes(&self) -> usize {
        match self.data_type.layout() {
            Layout::Nothing | Layout::Fields => 0,
            Layout::Bits => 1,
            Layout::Fixed(width) => width,
            Layout::Variable | Layout::Repeated => 4,
        }
    }
}

impl Table {
    pub fn new(row: &Shape) -> Rc<Self> {
        let metadata = vec![(Schema::RECORD_TYPE.to_owned(), row.name.clone())];
        let mut slots = Vec::new();
        add_slots(&mut slots, row, ROW);
        Rc::new(Self { schema: Schema { fields: row.field().children, metadata }.into(), slots })
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let within = move |slot: usize| (slot < self.slots[parent].end).then_some(slot);
        std::iter::successors(within(parent + 1), move |&slot| within(self.slots[slot].end))
    }

    /// A slot's name, after those of the structs around it.
    pub fn path(&self, slot: usize) -> Option<String> {
        let upwards = std::iter::successors(Some(slot), |&slot| Some(self.slots[slot].parent));
        let fields = upwards.take_while(|&slot| slot != ROW).map(|slot| &self.slots[slot]);
        let named = fields.filter(|slot| self.slots[slot.parent].data_type == DataType::Struct);
        named.map(|slot| slot.name.clone()).reduce(|inner, outer| format!("{outer}.{inner}"))
    }

    pub fn new_buffers(&self) -> Vec<Buffer> {
        let buffer =
            |slot: &Slot| Buffer::new(slot.cell_bytes(), slot.tracks_presence, slot.latest_rows.get());
        self.slots.iter().map(buffer).collect()
    }

    /// Makes the last rows of a slot as if they had never been written.
    pub fn erase(&self, buffers: &mut [Buffer], slot: usize, mut rows: Range<usize>) {
        let (own, layout) = (&mut buffers[slot], self.slots[slot].data_type.layout());
        let erased = rows.clone();
        match layout {
            Layout::Variable => own.bytes.truncate(own.bytes.len() - own.total_length(rows.clone())),
            Layout::Repeated => {
                rows = own.entries - own.total_length(rows)..own.entries;
                own.entries = rows.start;
            }
            _ => {}
        }
        own.zero(erased);
        self.children(slot).for_each(|child| self.erase(buffers, child, rows.clone()));
    }

    pub fn finish(&self, mut buffers: Vec<Buffer>, len: usize) -> Rows {
        Rows { schema: self.schema.clone(), len, columns: self.column(&mut buffers, ROW, len).children }
    }

    fn column(&self, buffers: &mut [Buffer], index: usize, len: usize) -> Column {
        let (slot, mut own) = (&self.slots[index], std::mem::take(&mut buffers[index]));
        let (layout, mut column) = (slot.data_type.layout(), Column { len, ..Column::default() });
        slot.latest_rows.set(len);
        own.resize(len);
        match &slot.default {
            Some(default) if layout == Layout::Variable => own.fill_bytes(default),
            Some(default) => own.fill_cells(default),
            None => column.validity = own.present.contains(&0).then(|| pack_bits(&own.present)),
        }
        let inner_len = if layout == Layout::Repeated { own.entries } else { len };
        column.children = self.children(index).map(|child| self.column(buffers, child, inner_len)).collect();
        column.children.extend(slot.symbols.as_ref().map(|symbols| index_symbols(&mut own.cells, symbols)));
        match layout {
            Layout::Bits => column.values = pack_bits(&own.cells),
            Layout::Variable | Layout::Repeated => {
                (column.offsets, column.values) = (own.offsets(), own.bytes)
            }
            _ => column.values = own.cells,
        }
        column
    }
}

fn add_slots(slots: &mut Vec<Slot>, shape: &Shape, parent: usize) {
    let index = slots.len();
    slots.push(Slot {
        name: shape.name.clone(),
        parent,
        data_type: shape.data_type,
        tracks_presence: shape.nullable || shape.default.is_some(),
        row_bytes: 0,
        end: 0,
        symbols: shape.symbols.clone(),
        default: shape.default.clone(),
        latest_rows: Cell::new(0),
    });
    let mut row_bytes =
        1 + slots[index].cell_bytes() + shape.default.as_ref().map_or(0, |default| default.len());
    for child in &shape.children {
        let at = slots.len();
        add_slots(slots, child, index);
        if shape.data_type == DataType::Struct {
            row_bytes = row_bytes.saturating_add(slots[at].row_bytes);
        }
    }
    (slots[index].row_bytes, slots[index].end) = (row_bytes, slots.len());
}

/// Turns an enum's numbers into indexes, and returns the dictionary. A number without a name is its digits.
fn index_symbols(cells: &mut [u8], symbols: &Symbols) -> Column {
    let mut dictionary = Column { offsets: vec![0], ..Column::default() };
    let (mut small, mut large) = ([None; 64], HashMap::new());
    for cell in cells.as_chunks_mut().0 {
        let number = i32::from_le_bytes(*cell);
        let known = small.get_mut(number as usize).unwrap_or_else(|| large.entry(number).or_default());
        let index: &mut u32 = known.get_or_insert_with(|| {
            match symbols.get(&number) {
                Some(name) => dictionary.push_bytes(name.as_bytes()),
                None => dictionary.push_bytes(number.to_string().as_bytes()),
            }
            dictionary.len as u32 - 1
        });
        *cell = index.to_le_bytes();
    }
    dictionary
}

/// From bytes that are 0 or 1.
fn pack_bits(bytes: &[u8]) -> Vec<u8> {
    // Multiplying gathers the low bit of each byte in the top byte.
    let pack = |eight: &[u8; 8]| (u64::read(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (eights, rest) = bytes.as_chunks();
    let last = rest.iter().rev().copied().reduce(|bits, byte| bits << 1 | byte);
    eights.iter().map(pack).chain(last).collect()
}
