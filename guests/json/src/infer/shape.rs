//! What the values in one place have been so far.

use cofferdam_sdk::{DataType, Field};

use super::numbers::Numbers;
use crate::syntax::Keys;

/// Null fits every shape.
#[derive(Default)]
pub enum Shape {
    #[default]
    Null,
    Boolean,
    Number(Numbers),
    Text,
    List(Box<Shape>),
    Object(Box<Object>),
    Json,
}

#[derive(Default)]
pub struct Object {
    /// In the order in which they first appeared.
    pub keys: Keys,
    pub shapes: Vec<Shape>,
}

impl Shape {
    pub fn field(&self, name: &str) -> Field {
        let (data_type, children) = match self {
            Self::Null => (DataType::Null, Vec::new()),
            Self::Boolean => (DataType::Boolean, Vec::new()),
            Self::Number(numbers) => (numbers.data_type(), Vec::new()),
            Self::Text => (DataType::Text, Vec::new()),
            Self::List(items) => (DataType::List, vec![items.field("item")]),
            Self::Object(object) if !object.shapes.is_empty() => (DataType::Struct, object.fields()),
            // Parquet cannot hold a struct without fields.
            Self::Object(_) | Self::Json => (DataType::Json, Vec::new()),
        };
        Field::new(name, data_type).nullable().with_children(children)
    }

    pub fn inner_fields(&self) -> usize {
        match self {
            Self::List(items) => 1 + items.inner_fields(),
            Self::Object(object) => object.shapes.iter().map(|shape| 1 + shape.inner_fields()).sum(),
            _ => 0,
        }
    }
}

impl Object {
    pub fn fields(&self) -> Vec<Field> {
        self.keys.names().iter().zip(&self.shapes).map(|(name, shape)| shape.field(name)).collect()
    }
}
