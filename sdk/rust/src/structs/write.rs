//! Serializes into columns. After an error they hold part of a row, which the caller abandons.

use std::fmt::Display;

use cofferdam_spelling::Scalar;
use cofferdam_spelling::quote::quote;
use serde::ser::{Impossible, SerializeMap, SerializeSeq, SerializeStruct, SerializeTuple};
use serde::{Serialize, Serializer};

use super::Unfit;
use crate::{Column, DataType, Field, Rows};

type Written<T = ()> = Result<T, Unfit>;

pub fn row(rows: &mut Rows, row: &impl Serialize) -> Written {
    let mut whole =
        Column { len: rows.len, children: std::mem::take(&mut rows.columns), ..Column::default() };
    let (data_type, fields) = (DataType::Struct, &rows.schema.fields[..]);
    let written = row.serialize(Slot { field: None, data_type, fields, column: &mut whole });
    (rows.len, rows.columns) = (whole.len, whole.children);
    written
}

/// Takes one value.
struct Slot<'a> {
    /// `None` for a whole row.
    field: Option<&'a Field>,
    data_type: DataType,
    /// The children.
    fields: &'a [Field],
    column: &'a mut Column,
}

impl<'a> Slot<'a> {
    fn child(&mut self, index: usize) -> Slot<'_> {
        let (field, column) = (&self.fields[index], &mut self.column.children[index]);
        Slot { field: Some(field), data_type: field.data_type, fields: &field.children, column }
    }

    fn mismatch(&self, what: &str) -> Unfit {
        Unfit::new(format!("{what} does not fit the type {}", self.data_type))
    }

    /// The parsers refuse whatever they would have to round or cut.
    fn spelt(self, text: &str) -> Written {
        let scalar = Scalar::new(self.data_type, b'.', None).map_err(|_| self.mismatch("a single value"))?;
        scalar
            .push(text.as_bytes(), self.column)
            .map_err(|fault| Unfit::new(format!("{} {fault}", quote(text.as_bytes()))))
    }

    fn number(self, number: impl Display) -> Written {
        match self.data_type {
            DataType::Text | DataType::Bytes | DataType::FixedBytes(_) | DataType::Boolean => {
                Err(self.mismatch("a number"))
            }
            _ => self.spelt(&number.to_string()),
        }
    }

    fn whole(self, number: i128) -> Written {
        match (self.data_type, i64::try_from(number)) {
            (DataType::Int64, Ok(number)) => self.column.push(number),
            (DataType::Float64, _) if number as f64 as i128 != number => {
                return Err(self.mismatch(&number.to_string()));
            }
            (DataType::Float32, _) if number as f32 as i128 != number => {
                return Err(self.mismatch(&number.to_string()));
            }
            _ => return self.number(number),
        }
        Ok(())
    }

    fn compound(self, types: &[DataType], what: &str) -> Written<Compound<'a>> {
        let fits = types
            .iter()
            .any(|other| std::mem::discriminant(other) == std::mem::discriminant(&self.data_type));
        if fits {
            Ok(Compound { slot: self, bytes: Column::default(), name: String::new() })
        } else {
            Err(self.mismatch(what))
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident: $number:ty),*) => {$(
        fn $method(self, number: $number) -> Written {
            self.whole(number.into())
        }
    )*};
}

impl<'a> Serializer for Slot<'a> {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeTupleStruct = Impossible<(), Unfit>;
    type SerializeTupleVariant = Impossible<(), Unfit>;
    type SerializeStructVariant = Impossible<(), Unfit>;

    whole_numbers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128);
    whole_numbers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);

    fn serialize_bool(self, value: bool) -> Written {
        if self.data_type != DataType::Boolean {
            return Err(self.mismatch("a boolean"));
        }
        self.column.push_bool(value);
        Ok(())
    }

    fn serialize_f32(self, number: f32) -> Written {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Written {
        match self.data_type {
            DataType::Float64 => self.column.push(number),
            DataType::Float32 if number.is_nan() || f64::from(number as f32) == number => {
                self.column.push(number as f32)
            }
            _ => return self.number(number),
        }
        Ok(())
    }

    fn serialize_char(self, letter: char) -> Written {
        self.spelt(letter.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Written {
        self.spelt(text)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        match self.data_type {
            DataType::Bytes => self.column.push_bytes(bytes),
            DataType::FixedBytes(width) if width as usize == bytes.len() => self.column.push_fixed(bytes),
            _ => return Err(self.mismatch(&format!("a value of {} bytes", bytes.len()))),
        }
        Ok(())
    }

    fn serialize_none(self) -> Written {
        let field = self
            .field
            .filter(|field| field.nullable)
            .ok_or_else(|| Unfit::new("it has no value, and is not nullable"))?;
        self.column.push_null(field);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Written {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Written {
        self.spelt(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Written {
        Err(self.mismatch("a variant with a value"))
    }

    fn serialize_seq(self, _: Option<usize>) -> Written<Compound<'a>> {
        self.compound(&[DataType::List, DataType::Bytes, DataType::FixedBytes(0)], "a list")
    }

    fn serialize_tuple(self, _: usize) -> Written<Compound<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Written<Compound<'a>> {
        self.compound(&[DataType::Map, DataType::Struct], "a map")
    }

    fn serialize_struct(self, _: &str, _: usize) -> Written<Compound<'a>> {
        self.compound(&[DataType::Struct], "a struct")
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Written<Impossible<(), Unfit>> {
        Err(self.mismatch("a struct without names"))
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Written<Impossible<(), Unfit>> {
        Err(self.mismatch("a variant with values"))
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Written<Impossible<(), Unfit>> {
        Err(self.mismatch("a variant with values"))
    }
}

struct Compound<'a> {
    slot: Slot<'a>,
    /// serde gives a `Vec<u8>` as a list of numbers.
    bytes: Column,
    /// Of the struct's field whose value comes next.
    name: String,
}

impl Compound<'_> {
    fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Written {
        let Slot { fields, column, .. } = &self.slot;
        let is_open = |&index: &usize| column.children[index].len == column.len;
        let index = fields.iter().position(|field| field.name == name).filter(is_open);
        let index = index.ok_or_else(|| Unfit::new("the schema lacks it, or it is given twice"));
        index.and_then(|index| value.serialize(self.slot.child(index))).map_err(|unfit| unfit.in_column(name))
    }

    fn finish(mut self) -> Written {
        match self.slot.data_type {
            DataType::List | DataType::Map => self.slot.column.end_list(),
            DataType::Struct => {
                for (index, field) in self.slot.fields.iter().enumerate() {
                    if self.slot.column.children[index].len == self.slot.column.len {
                        self.slot
                            .child(index)
                            .serialize_none()
                            .map_err(|unfit| unfit.in_column(&field.name))?;
                    }
                }
                self.slot.column.end_row();
            }
            _ => return self.slot.serialize_bytes(&self.bytes.values),
        }
        Ok(())
    }
}

impl SerializeSeq for Compound<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Written {
        item.serialize(match self.slot.data_type {
            DataType::List => self.slot.child(0),
            _ => Slot { field: None, data_type: DataType::Uint8, fields: &[], column: &mut self.bytes },
        })
    }

    fn end(self) -> Written {
        self.finish()
    }
}

impl SerializeTuple for Compound<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Written {
        SerializeSeq::serialize_element(self, item)
    }

    fn end(self) -> Written {
        self.finish()
    }
}

impl SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        if self.slot.data_type == DataType::Map {
            return key.serialize(self.slot.child(0));
        }
        self.name = serde_json::to_value(key).and_then(serde_json::from_value).map_err(Unfit::new)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        let name = std::mem::take(&mut self.name);
        if self.slot.data_type == DataType::Map {
            value.serialize(self.slot.child(1))
        } else {
            self.set(&name, value)
        }
    }

    fn end(self) -> Written {
        self.finish()
    }
}

impl SerializeStruct for Compound<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Written {
        self.set(name, value)
    }

    fn end(self) -> Written {
        self.finish()
    }
}
