//! Where the fields of an Avro layout lie, and how each is written.

use std::collections::HashSet;
use std::ops::Range;

use cofferdam_sdk::{DataType, Field, Schema};

use crate::WidthUnit;
use crate::value::{DecimalFormat, TemporalFormat};

/// The widest record, in the layout's unit.
pub const MAX_WIDTH: usize = 1 << 20;

/// How a field's text becomes a value.
#[derive(Debug, Clone)]
pub enum Kind {
    /// Takes up room, and is null whatever it holds.
    Filler,
    Text,
    Bytes,
    FixedBytes(u32),
    Boolean,
    Int,
    Long,
    Float {
        mark: u8,
    },
    Double {
        mark: u8,
    },
    Decimal(DecimalFormat),
    Uuid,
    Enum(Vec<String>),
    Temporal(TemporalFormat),
}

impl Kind {
    /// Whether a line that lost its trailing spaces still says what this field holds.
    pub fn can_be_padded(&self) -> bool {
        matches!(self, Self::Text | Self::Filler)
    }

    /// Whether it holds the input's own bytes, which need not be text in any encoding.
    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Bytes | Self::FixedBytes(_) | Self::Filler)
    }

    /// For an integer or a decimal.
    pub fn scale(&self) -> Option<u32> {
        match self {
            Self::Int | Self::Long => Some(0),
            Self::Decimal(format) => Some(format.scale.into()),
            _ => None,
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Filler => DataType::Null,
            Self::Text => DataType::Text,
            Self::Bytes => DataType::Bytes,
            Self::FixedBytes(size) => DataType::FixedBytes(*size),
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float { .. } => DataType::Float32,
            Self::Double { .. } => DataType::Float64,
            Self::Decimal(format) => DataType::Decimal { precision: format.precision, scale: format.scale },
            Self::Uuid => DataType::Uuid,
            Self::Enum(_) => DataType::Dictionary,
            Self::Temporal(format) => format.data_type(),
        }
    }
}

/// One field of the record.
#[derive(Debug, Clone)]
pub struct Slot {
    pub name: String,
    pub doc: Option<String>,
    pub kind: Kind,
    /// How a date or time is spelt, if not in a built-in form.
    pub pattern: Option<String>,
    /// Whether a blank field is null.
    pub nullable: bool,
    pub width: usize,
}

impl Slot {
    fn field(&self) -> Field {
        let mut field = Field::new(&self.name, self.kind.data_type());
        field.nullable |= self.nullable;
        if matches!(self.kind, Kind::Enum(_)) {
            field.children.push(Field::new("symbol", DataType::Text));
        }
        field.metadata.extend(self.doc.iter().map(|doc| ("avro.doc".to_owned(), doc.clone())));
        field
    }
}

#[derive(Debug, Clone)]
pub struct Layout {
    name: Option<String>,
    slots: Vec<Slot>,
    /// Where each slot starts, and then where the last one ends.
    bounds: Vec<u32>,
}

impl Layout {
    /// The slots follow each other without gaps.
    pub fn new(name: Option<String>, slots: Vec<Slot>) -> Result<Self, String> {
        if !(1..=Schema::MAX_FIELDS).contains(&slots.len()) {
            return Err(format!("a layout has 1 to {} fields, not {}", Schema::MAX_FIELDS, slots.len()));
        }
        let (mut names, mut bounds, mut end) = (HashSet::new(), vec![0], 0_usize);
        for Slot { name, width, .. } in &slots {
            if !names.insert(name) {
                return Err(format!("two fields are named `{name}`; rename one"));
            }
            end = end.saturating_add(*width);
            if end > MAX_WIDTH {
                return Err(format!("field `{name}` takes the record past the greatest width, {MAX_WIDTH}"));
            }
            bounds.push(end as u32);
        }
        Ok(Self { name, slots, bounds })
    }

    /// With its namespace.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// The same layout with filler for all slots but one, so that the others may hold anything.
    pub fn only(&self, kept: usize) -> Self {
        let mut layout = self.clone();
        let others = layout.slots.iter_mut().enumerate().filter(|(index, _)| *index != kept);
        others.for_each(|(_, slot)| slot.kind = Kind::Filler);
        layout
    }

    /// Whether one of its first bytes may be anything.
    pub fn starts_with_binary(&self) -> bool {
        self.slots.iter().take(self.slot_at(3) + 1).any(|slot| slot.kind.is_binary())
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn width(&self) -> usize {
        self.bounds[self.slots.len()] as usize
    }

    pub fn span(&self, slot: usize) -> Range<usize> {
        self.bounds[slot] as usize..self.bounds[slot + 1] as usize
    }

    /// The slot that covers this position, or the number of slots for one past the end.
    pub fn slot_at(&self, position: usize) -> usize {
        self.bounds[1..].partition_point(|&end| end as usize <= position)
    }

    pub fn has_binary_slots(&self) -> bool {
        self.slots.iter().any(|slot| slot.kind.is_binary())
    }

    /// A slot's place as an editor counts it, such as `characters 35-40`.
    pub fn place(&self, slot: usize, unit: WidthUnit) -> String {
        let (Range { start, end }, noun) = (self.span(slot), unit.noun());
        if end - start == 1 { format!("{noun} {end}") } else { format!("{noun}s {}-{end}", start + 1) }
    }

    pub fn schema(&self) -> Schema {
        Schema {
            fields: self.slots.iter().map(Slot::field).collect(),
            metadata: self.name.iter().map(|name| (Schema::RECORD_TYPE.to_owned(), name.clone())).collect(),
        }
    }
}
