//! Deserializes from columns.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};

use super::Unfit;
use crate::text::write_value;
use crate::{Column, DataType, Field};

pub fn record<'a>(
    fields: &'a [Field],
    columns: &'a [Column],
    row: usize,
) -> impl Deserializer<'a, Error = Unfit> {
    serde::de::value::MapAccessDeserializer::new(Record { fields, columns, row, next: 0 })
}

struct Record<'a> {
    fields: &'a [Field],
    columns: &'a [Column],
    row: usize,
    next: usize,
}

impl<'a> MapAccess<'a> for Record<'a> {
    type Error = Unfit;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Unfit> {
        self.fields
            .get(self.next)
            .map(|field| seed.deserialize(field.name.as_str().into_deserializer()))
            .transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Unfit> {
        let cell = Cell { field: &self.fields[self.next], column: &self.columns[self.next], row: self.row };
        self.next += 1;
        seed.deserialize(cell).map_err(|unfit| unfit.in_column(&cell.field.name))
    }
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    field: &'a Field,
    column: &'a Column,
    row: usize,
}

impl<'a> Cell<'a> {
    fn child(self, index: usize, row: usize) -> Self {
        Self { field: &self.field.children[index], column: &self.column.children[index], row }
    }

    fn is_null(self) -> bool {
        self.field.data_type == DataType::Null || self.column.is_null(self.row)
    }

    fn bytes(self) -> Option<&'a [u8]> {
        match self.field.data_type {
            _ if self.is_null() => None,
            DataType::Bytes => Some(self.column.bytes(self.row)),
            DataType::FixedBytes(width) => Some(self.column.fixed(self.row, width as usize)),
            _ => None,
        }
    }

    fn spelt(self) -> Result<String, Unfit> {
        let mut text = Vec::new();
        write_value(&mut text, self.field, self.column, self.row);
        String::from_utf8(text).map_err(Unfit::new)
    }

    /// serde's own conversions to a float round.
    fn float(self) -> Result<f64, Unfit> {
        let Self { field, column, row } = self;
        match field.data_type {
            _ if self.is_null() => Err(Unfit::new("it is null; read it as an `Option`")),
            DataType::Float32 => Ok(column.get::<f32>(row).into()),
            DataType::Float64 => Ok(column.get(row)),
            DataType::Decimal { .. } => Err(Unfit::new("a decimal is read as a `String`")),
            _ => {
                let whole = <i128 as serde::Deserialize>::deserialize(self)?;
                Some(whole as f64)
                    .filter(|float| *float as i128 == whole)
                    .ok_or_else(|| Unfit::new(format!("a float cannot hold {whole} exactly")))
            }
        }
    }
}

impl<'a> IntoDeserializer<'a, Unfit> for Cell<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Cell<'a> {
    type Error = Unfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        let Self { field, column, row } = self;
        match field.data_type {
            _ if self.is_null() => visitor.visit_unit(),
            DataType::Boolean => visitor.visit_bool(column.bool(row)),
            DataType::Int8 => visitor.visit_i8(column.get(row)),
            DataType::Int16 => visitor.visit_i16(column.get(row)),
            DataType::Int32 => visitor.visit_i32(column.get(row)),
            DataType::Int64 => visitor.visit_i64(column.get(row)),
            DataType::Uint8 => visitor.visit_u8(column.get(row)),
            DataType::Uint16 => visitor.visit_u16(column.get(row)),
            DataType::Uint32 => visitor.visit_u32(column.get(row)),
            DataType::Uint64 => visitor.visit_u64(column.get(row)),
            DataType::Float32 | DataType::Float64 => match self.float()? {
                float if !float.is_finite() => visitor.visit_string(self.spelt()?),
                float => visitor.visit_f64(float),
            },
            DataType::Dictionary => self.child(0, column.get::<u32>(row) as usize).deserialize_any(visitor),
            DataType::List => SeqDeserializer::new(column.range(row).map(|item| self.child(0, item)))
                .deserialize_any(visitor),
            DataType::Map => {
                let entries = column.range(row).map(|entry| (self.child(0, entry), self.child(1, entry)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            DataType::Struct => record(&field.children, &column.children, row).deserialize_any(visitor),
            _ => visitor.visit_string(self.spelt()?),
        }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        match self.float()? {
            wide if wide.is_nan() || f64::from(wide as f32) == wide => visitor.visit_f32(wide as f32),
            wide => Err(Unfit::new(format!("an `f32` cannot hold {wide} exactly"))),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        match self.bytes() {
            Some(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Unfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        match self.bytes() {
            Some(bytes) => visitor.visit_bytes(bytes),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_enum(<String as serde::Deserialize>::deserialize(self)?.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string unit unit_struct tuple_struct map struct identifier
    }
}
