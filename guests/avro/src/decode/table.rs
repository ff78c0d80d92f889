//! The columns being filled, as one flat list that a program addresses by number.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Column, DataType, Field, Layout, Rows, Schema};

use super::program::Filler;
use crate::schema::{AvroSchema, Id, SchemaError, Type};

/// A row schema's fields in pre-order, without the children of dictionaries.
pub struct Table {
    pub schema: Arc<Schema>,
    pub slots: Vec<Slot>,
}

pub struct Slot {
    pub data_type: DataType,
    layout: Layout,
    /// Whether it records which rows are null.
    pub nullable: bool,
    /// The number of the first slot that is not below this one.
    end: usize,
    /// The bytes that a null takes in it and below it.
    pub filler_bytes: usize,
    /// Its name, after those of the structs around it.
    pub path: String,
    symbols: Option<Column>,
    /// The lengths of its buffers in the latest batch, as a guess at the next.
    sizes: Cell<[usize; 3]>,
}

/// Booleans and validity take a byte a row until the batch is finished.
#[derive(Default)]
pub struct Buffers {
    pub values: Vec<u8>,
    pub offsets: Vec<u32>,
    pub present: Vec<u8>,
    /// For a list or a map, the entries that the current block still has.
    pub entries_left: u32,
}

impl Slot {
    pub fn filler(&self) -> Filler {
        match self.layout {
            Layout::Bits => Filler::Zeros(1),
            Layout::Fixed(width @ ..=16) => Filler::Zeros(width as u8),
            Layout::Variable | Layout::Repeated => Filler::Offset,
            _ => Filler::Large,
        }
    }
}

impl Table {
    pub fn for_root(reader: &AvroSchema) -> Result<Rc<Self>, SchemaError> {
        Ok(Self::new(reader, reader.root, reader.row_schema()?))
    }

    /// `schema` holds the columns of the reader's node `id`.
    pub fn new(reader: &AvroSchema, id: Id, schema: Schema) -> Rc<Self> {
        let nodes = match &reader[id].kind {
            Type::Record { fields, .. } => fields.iter().map(|field| field.node).collect(),
            _ => vec![id],
        };
        let mut slots = Vec::new();
        for (field, id) in schema.fields.iter().zip(nodes) {
            add_slots(&mut slots, reader, Some(id), field, field.name.clone());
        }
        Rc::new(Self { schema: schema.into(), slots })
    }

    /// The slots directly below this one, or with `None`, those of the row itself.
    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        let (first, end) = parent.map_or((0, self.slots.len()), |slot| (slot + 1, self.slots[slot].end));
        let within = move |slot: usize| (slot < end).then_some(slot);
        std::iter::successors(within(first), move |&slot| within(self.slots[slot].end))
    }

    pub fn new_buffers(&self) -> Vec<Buffers> {
        let buffers = |slot: &Slot| {
            let [values, offsets, present] = slot.sizes.get().map(|size| size + size / 8);
            let mut offsets = Vec::with_capacity(offsets);
            if matches!(slot.layout, Layout::Variable | Layout::Repeated) {
                offsets.push(0);
            }
            Buffers {
                values: Vec::with_capacity(values),
                offsets,
                present: Vec::with_capacity(present),
                entries_left: 0,
            }
        };
        self.slots.iter().map(buffers).collect()
    }

    /// Pushes a null. A field of a null struct that is not nullable gets a value that means nothing.
    pub fn push_null(&self, buffers: &mut [Buffers], index: usize) {
        let (slot, own) = (&self.slots[index], &mut buffers[index]);
        if slot.nullable {
            own.present.push(0);
        }
        match slot.layout {
            Layout::Nothing => {}
            Layout::Bits => own.values.push(0),
            // Constant widths are plain stores.
            Layout::Fixed(4) => own.values.extend_from_slice(&[0; 4]),
            Layout::Fixed(8) => own.values.extend_from_slice(&[0; 8]),
            Layout::Fixed(16) => own.values.extend_from_slice(&[0; 16]),
            Layout::Fixed(width) => own.values.resize(own.values.len() + width, 0),
            Layout::Variable | Layout::Repeated => own.offsets.push(own.offsets[own.offsets.len() - 1]),
            Layout::Fields => self.children(Some(index)).for_each(|child| self.push_null(buffers, child)),
        }
    }

    /// Keeps the first `rows` rows below `parent`, and drops whatever was pushed after them.
    pub fn truncate(&self, buffers: &mut [Buffers], parent: Option<usize>, rows: usize) {
        for index in self.children(parent) {
            let own = &mut buffers[index];
            own.present.truncate(rows);
            own.offsets.truncate(rows + 1);
            let inner = own.offsets.last().map_or(rows, |&end| end as usize);
            own.values.truncate(if let Layout::Fixed(width) = self.slots[index].layout {
                rows * width
            } else {
                inner
            });
            self.truncate(buffers, Some(index), inner);
        }
    }

    /// `None` if some text is not UTF-8.
    pub fn finish(&self, mut buffers: Vec<Buffers>, len: usize) -> Option<Rows> {
        Some(Rows { schema: self.schema.clone(), len, columns: self.columns(&mut buffers, None, len)? })
    }

    fn columns(&self, buffers: &mut [Buffers], parent: Option<usize>, len: usize) -> Option<Vec<Column>> {
        let column = |index: usize| {
            let slot = &self.slots[index];
            let Buffers { values, offsets, present, .. } = std::mem::take(&mut buffers[index]);
            slot.sizes.set([values.len(), offsets.len(), present.len()]);
            if slot.data_type == DataType::Text && !is_text(&values, &offsets) {
                return None;
            }
            let children = match &slot.symbols {
                Some(symbols) => vec![symbols.clone()],
                None => {
                    self.columns(buffers, Some(index), offsets.last().map_or(len, |&end| end as usize))?
                }
            };
            let validity = present.contains(&0).then(|| pack_bits(&present));
            let values = if slot.layout == Layout::Bits { pack_bits(&values) } else { values };
            Some(Column { len, validity, offsets, values, children })
        };
        self.children(parent).map(column).collect()
    }
}

/// `id` is the node behind the field, which the keys of a map and the parts of a duration lack.
fn add_slots(slots: &mut Vec<Slot>, reader: &AvroSchema, id: Option<Id>, field: &Field, path: String) {
    let (branches, _) = id.map(|id| reader.value_branches(id)).unwrap_or_default();
    let mut symbols = None;
    let inner: Vec<Option<Id>> = match *branches.as_slice() {
        [only] => match &reader[only].kind {
            Type::Record { fields, .. } => fields.iter().map(|field| Some(field.node)).collect(),
            Type::Array(items) => vec![Some(*items)],
            Type::Map(values) => vec![None, Some(*values)],
            Type::Enum { symbols: names, .. } => {
                let column = symbols.insert(Column::new(&field.children[0]));
                names.iter().for_each(|name| column.push_bytes(name.as_bytes()));
                Vec::new()
            }
            _ => vec![None; field.children.len()],
        },
        _ => branches.into_iter().map(Some).collect(),
    };
    let (index, data_type, layout) = (slots.len(), field.data_type, field.data_type.layout());
    slots.push(Slot {
        data_type,
        layout,
        nullable: field.nullable && data_type != DataType::Null,
        end: 0,
        filler_bytes: 1 + if let Layout::Fixed(width) = layout { width } else { 4 },
        path: path.clone(),
        symbols,
        sizes: Cell::default(),
    });
    for (child, id) in field.children.iter().zip(inner) {
        let (is_field, at) = (layout == Layout::Fields, slots.len());
        add_slots(
            slots,
            reader,
            id,
            child,
            if is_field { format!("{path}.{}", child.name) } else { path.clone() },
        );
        if is_field {
            slots[index].filler_bytes = slots[index].filler_bytes.saturating_add(slots[at].filler_bytes);
        }
    }
    slots[index].end = slots.len();
}

/// One pass over a whole column is far cheaper than a check of each short value.
fn is_text(values: &[u8], offsets: &[u32]) -> bool {
    let (blocks, rest) = values.as_chunks::<64>();
    let bits = blocks.iter().fold([0; 16], |bits: [u8; 16], block| {
        std::array::from_fn(|at| bits[at] | block[at] | block[at + 16] | block[at + 32] | block[at + 48])
    });
    bits.is_ascii() && rest.is_ascii()
        || simdutf8::basic::from_utf8(values)
            .is_ok_and(|text| offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)))
}

/// From bytes that are 0 or 1.
fn pack_bits(bytes: &[u8]) -> Vec<u8> {
    // The product has byte `n`'s low bit at bit `56 + n`.
    let pack = |eight: &[u8; 8]| (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (eights, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| rest.iter().rev().fold(0, |bits, byte| bits << 1 | byte));
    eights.iter().map(pack).chain(last).collect()
}
