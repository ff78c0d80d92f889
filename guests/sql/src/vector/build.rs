//! Makes a vector of a plain type, one value at a time.

use std::rc::Rc;

use cofferdam_sdk::{Column, Layout};

use super::Vector;
use crate::types::{Kind, Type};
use crate::value::Value;

pub struct Builder {
    kind: Kind,
    /// Without its children.
    column: Column,
    children: Vec<Builder>,
}

impl Builder {
    pub fn new(ty: &Type) -> Self {
        let mut column = Column::default();
        if matches!(ty.kind.layout(), Layout::Variable | Layout::Repeated) {
            column.offsets.push(0);
        }
        Self { kind: ty.kind, column, children: ty.children.iter().map(Self::new).collect() }
    }

    /// The value is of the builder's type, and [within](Value::within) it.
    pub fn push(&mut self, value: &Value) {
        let column = &mut self.column;
        match (value, self.kind.layout()) {
            (Value::Null, _) => self.push_null(),
            (Value::Bool(value), _) => column.push_bool(*value),
            (Value::Int(value), Layout::Fixed(8)) => column.push(*value as i64),
            (Value::Int(value), Layout::Fixed(4)) => column.push(*value as i32),
            (Value::Int(value), Layout::Fixed(2)) => column.push(*value as i16),
            (Value::Int(value), Layout::Fixed(1)) => column.push(*value as i8),
            (Value::Int(value), _) => column.push(*value),
            (Value::Float(value), Layout::Fixed(4)) => column.push(*value as f32),
            (Value::Float(value), _) => column.push(*value),
            (Value::Decimal(value), Layout::Fixed(16)) => column.push(value.as_i128()),
            (Value::Decimal(value), _) => column.push(*value),
            (Value::Interval(value), _) => column.push(value.to_bits()),
            (Value::Text(_) | Value::Bytes(_), Layout::Variable) => column.push_bytes(value.bytes()),
            (Value::Text(_) | Value::Bytes(_), _) => column.push_fixed(value.bytes()),
            (Value::List(items), _) => self.push_nested(items),
        }
    }

    fn push_nested(&mut self, items: &[Value]) {
        match self.kind {
            Kind::List => items.iter().for_each(|item| self.children[0].push(item)),
            Kind::Map => items.iter().for_each(|entry| self.push_fields(entry.items())),
            _ => self.push_fields(items),
        }
        if self.kind != Kind::Struct {
            self.column.offsets.push(self.children[0].column.len as u32);
        }
        self.column.end_row();
    }

    fn push_fields(&mut self, fields: &[Value]) {
        self.children.iter_mut().zip(fields).for_each(|(child, field)| child.push(field));
    }

    pub fn push_null(&mut self) {
        let (row, column) = (self.column.len, &mut self.column);
        match self.kind.layout() {
            Layout::Nothing => {}
            Layout::Bits => column.values.resize(row / 8 + 1, 0),
            Layout::Fixed(width) => column.values.resize((row + 1) * width, 0),
            Layout::Variable | Layout::Repeated => column.offsets.push(column.offsets[row]),
            Layout::Fields => self.children.iter_mut().for_each(Self::push_null),
        }
        column.end_row();
        column.validity.get_or_insert_with(|| vec![u8::MAX; row / 8 + 1])[row / 8] &= !(1 << (row % 8));
    }

    pub fn finish(self) -> Vector {
        let Column { len, validity, offsets, values, .. } = self.column;
        let children = self.children.into_iter().map(|child| Rc::new(child.finish())).collect();
        Vector { kind: self.kind, len, validity, offsets, values, children }
    }
}
