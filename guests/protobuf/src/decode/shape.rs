//! The columns that a message type decodes to, and those that several of its versions share.

use std::collections::HashMap;
use std::rc::Rc;

use cofferdam_sdk::{DataType, Schema, TimeUnit};

use super::options::{Mapping, UnknownFields};
use crate::schema::{
    Field, Id, Kind, Label, Message, Model, SchemaError, Symbols, UNKNOWN_COLUMN, WellKnown,
};

/// How many levels of a recursive message become columns, each with the most fields that it may make. The
/// next level is JSON. Every row pays for every field, so deep unrolling must stay small.
const UNROLLINGS: [(usize, usize); 4] =
    [(3, 2000), (2, 2000), (1, Schema::MAX_FIELDS), (0, Schema::MAX_FIELDS)];
/// A message below this depth is JSON.
const MAX_STRUCT_DEPTH: usize = 32;
/// Seconds, for 10,000 years either way.
const DURATION: DataType = DataType::Decimal { precision: 21, scale: 9 };

#[derive(Clone)]
pub struct Shape {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub children: Vec<Shape>,
    pub symbols: Option<Rc<Symbols>>,
    pub default: Option<Rc<[u8]>>,
}

impl Shape {
    /// A struct of the row's columns.
    pub fn of_row(model: &Model, root: Id, mapping: Mapping) -> Result<Self, SchemaError> {
        let attempt = |(levels, fields_left)| {
            Mapper { model, mapping, levels, fields_left, open: Vec::new() }.fields(root, 0)
        };
        let children = UNROLLINGS.into_iter().find_map(attempt).ok_or_else(|| {
            SchemaError(format!("`{}` makes over {} columns", model[root].name, Schema::MAX_FIELDS))
        })?;
        Ok(Self { children, ..Self::new(&model[root].name, DataType::Struct) })
    }

    fn new(name: &str, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: false,
            children: Vec::new(),
            symbols: None,
            default: None,
        }
    }

    pub fn field(&self) -> cofferdam_sdk::Field {
        let children = match self.data_type {
            DataType::Dictionary => vec![cofferdam_sdk::Field::new("symbol", DataType::Text)],
            _ => self.children.iter().map(Self::field).collect(),
        };
        cofferdam_sdk::Field {
            nullable: self.nullable,
            children,
            ..cofferdam_sdk::Field::new(&self.name, self.data_type)
        }
    }

    /// The fields below it in a row schema.
    pub fn descendants(&self) -> usize {
        usize::from(self.symbols.is_some())
            + self.children.iter().map(|child| 1 + child.descendants()).sum::<usize>()
    }

    /// What holds the values of both. `None` if one would have to change.
    pub fn widen(&self, newer: &Self) -> Option<Self> {
        use DataType::{Int32, Int64, Uint32, Uint64};
        let data_type = match (self.data_type, newer.data_type) {
            (old, new) if old == new => old,
            (Int32 | Uint32 | Int64, Int32 | Uint32 | Int64) => Int64,
            (Uint32 | Uint64, Uint32 | Uint64) => Uint64,
            _ => return None,
        };
        let symbols = match (&self.symbols, &newer.symbols) {
            (Some(old), Some(new)) if old != new => {
                let mut both = Symbols::clone(old);
                let agree =
                    new.iter().all(|(number, name)| both.entry(*number).or_insert(name.clone()) == name);
                Some(agree.then(|| both.into())?)
            }
            (same, _) => same.clone(),
        };
        let mut unpaired: HashMap<&str, &Self> = newer.children.iter().map(|new| (&*new.name, new)).collect();
        let mut children = Vec::new();
        for old in &self.children {
            children.push(
                unpaired.remove(&*old.name).map_or_else(|| Some(old.optional()), |new| old.widen(new))?,
            );
        }
        children.extend(
            newer.children.iter().filter(|new| unpaired.contains_key(&*new.name)).map(Self::optional),
        );
        let (name, nullable, default) =
            (self.name.clone(), self.nullable || newer.nullable, self.default.clone());
        (default == newer.default).then_some(Self { name, data_type, nullable, children, symbols, default })
    }

    /// For a field that some version lacks.
    fn optional(&self) -> Self {
        let has_stand_in = self.default.is_some() || matches!(self.data_type, DataType::List | DataType::Map);
        Self { nullable: !has_stand_in, ..self.clone() }
    }
}

/// The name under which a message's unknown fields are kept.
pub fn unknown_name(message: &Message) -> String {
    let mut name = UNKNOWN_COLUMN.to_owned();
    while message.fields.iter().any(|field| field.name == name) {
        name.push('_');
    }
    name
}

/// The type of a message that is converted to one value.
pub fn converted_type(known: WellKnown, mapping: Mapping) -> Option<DataType> {
    match known {
        WellKnown::Timestamp => Some(DataType::Timestamp(mapping.timestamp_unit)),
        WellKnown::Duration => Some(DURATION),
        WellKnown::Date => Some(DataType::Date),
        WellKnown::TimeOfDay => Some(DataType::Time(TimeUnit::Nano)),
        WellKnown::Decimal => Some(DataType::Text),
        WellKnown::Wrapper | WellKnown::Collection | WellKnown::Value => None,
    }
}

/// Its methods give `None` once there are too many fields.
struct Mapper<'a> {
    model: &'a Model,
    mapping: Mapping,
    levels: usize,
    fields_left: usize,
    open: Vec<Id>,
}

impl Mapper<'_> {
    fn shape(&mut self, name: &str, data_type: DataType) -> Option<Shape> {
        self.fields_left =
            self.fields_left.checked_sub(1 + usize::from(data_type == DataType::Dictionary))?;
        Some(Shape::new(name, data_type))
    }

    fn fields(&mut self, id: Id, depth: usize) -> Option<Vec<Shape>> {
        let message = &self.model[id];
        self.open.push(id);
        let mut shapes =
            message.fields.iter().map(|field| self.field(field, depth)).collect::<Option<Vec<_>>>()?;
        self.open.pop();
        if self.mapping.unknown_fields == UnknownFields::Keep {
            shapes.push(Shape { nullable: true, ..self.shape(&unknown_name(message), DataType::Bytes)? });
        }
        Some(shapes)
    }

    fn field(&mut self, field: &Field, depth: usize) -> Option<Shape> {
        if let Some(entry) = self.model.entry_of(field) {
            let parts = ["key", "value"].into_iter().zip(&self.model[entry].fields);
            let children =
                parts.map(|(name, part)| self.value(name, &part.kind, depth + 1)).collect::<Option<_>>()?;
            return Some(Shape { children, ..self.shape(&field.name, DataType::Map)? });
        }
        if field.label == Label::Repeated {
            let children = vec![self.value("item", &field.kind, depth + 1)?];
            return Some(Shape { children, ..self.shape(&field.name, DataType::List)? });
        }
        let default = self.mapping.default_of(field).cloned();
        let nullable = field.label == Label::Optional && default.is_none();
        Some(Shape { nullable, default, ..self.value(&field.name, &field.kind, depth)? })
    }

    fn value(&mut self, name: &str, kind: &Kind, depth: usize) -> Option<Shape> {
        let id = match kind {
            Kind::Number(number) => return self.shape(name, number.data_type()),
            Kind::String => return self.shape(name, DataType::Text),
            Kind::Bytes => return self.shape(name, DataType::Bytes),
            Kind::Enum(declared) => {
                return Some(Shape {
                    symbols: Some(declared.symbols.clone()),
                    ..self.shape(name, DataType::Dictionary)?
                });
            }
            Kind::Message(id) => *id,
        };
        let (message, level) = (&self.model[id], self.open.iter().filter(|&&open| open == id).count());
        match self.mapping.well_known(message) {
            Some(WellKnown::Wrapper) => self.value(name, &message.fields[0].kind, depth),
            Some(known) => self.shape(name, converted_type(known, self.mapping).unwrap_or(DataType::Json)),
            // Parquet and most databases have no struct without fields.
            None if message.fields.is_empty() || level >= self.levels || depth >= MAX_STRUCT_DEPTH => {
                self.shape(name, DataType::Json)
            }
            None => {
                Some(Shape { children: self.fields(id, depth + 1)?, ..self.shape(name, DataType::Struct)? })
            }
        }
    }
}
