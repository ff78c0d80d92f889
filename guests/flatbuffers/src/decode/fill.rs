//! Pushes values to columns.

use std::collections::BTreeMap;

use cofferdam_sdk::{Column, DataType, Field, Layout};

use super::fault::Result;
use super::json;
use super::reader::{Items, Reader, Record, Value};
use crate::WORD;
use crate::schema::{Enum, Item, Scalar};

/// What goes with one column while a batch is filled.
pub struct Filler<'s> {
    field: &'s Field,
    /// What a null takes in this column and those under it.
    pub null_bytes: usize,
    /// For an enum: the index of each value that is in the dictionary.
    indexes: BTreeMap<u64, u32>,
    children: Vec<Filler<'s>>,
}

impl<'s> Filler<'s> {
    pub fn new(field: &'s Field) -> Self {
        let children: Vec<Self> = field.children.iter().map(Self::new).collect();
        let null_bytes = match field.data_type.layout() {
            Layout::Fixed(width) => width.max(WORD),
            Layout::Fields => children.iter().map(|child| child.null_bytes).fold(WORD, usize::saturating_add),
            _ => WORD,
        };
        Self { field, null_bytes, indexes: BTreeMap::new(), children }
    }

    /// Under a null struct a dictionary's index is 0, and Arrow wants an entry for that too.
    pub fn finish(&self, column: &mut Column) {
        if self.field.data_type == DataType::Dictionary && column.children[0].len == 0 {
            column.children[0].push_bytes(b"");
        }
        self.children.iter().zip(&mut column.children).for_each(|(child, column)| child.finish(column));
    }

    #[inline(always)]
    fn push<'a>(&mut self, reader: &mut Reader<'a>, value: Value<'a>, column: &mut Column) -> Result<()> {
        match value {
            Value::Scalar(Scalar::Bool, bits) => column.push_bool(bits != 0),
            Value::Scalar(scalar, bits) => {
                scalar.append(bits, &mut column.values);
                column.end_row();
            }
            Value::Text(text) => column.push_bytes(text),
            _ => return self.push_other(reader, value, column),
        }
        Ok(())
    }

    fn push_other<'a>(
        &mut self,
        reader: &mut Reader<'a>,
        value: Value<'a>,
        column: &mut Column,
    ) -> Result<()> {
        match (value, self.field.data_type) {
            (Value::Null, _) => {
                reader.spend(self.null_bytes)?;
                column.push_null(self.field);
            }
            (value, DataType::Json) => {
                json::write(reader, value, &mut column.values)?;
                column.end_bytes();
            }
            (Value::Bytes(bytes), DataType::Bytes) => column.push_bytes(bytes),
            (Value::Bytes(bytes), _) => column.push_fixed(bytes),
            (Value::Symbol(symbols, bits), _) => self.push_symbol(reader, symbols, bits, column)?,
            (Value::Record(record), _) => {
                push_members(&mut self.children, reader, record, &mut column.children)?;
                column.end_row();
            }
            (Value::Items(items), _) => {
                self.children[0].push_items(reader, items, &mut column.children[0])?;
                column.end_list();
            }
            (Value::Choice(union, chosen), _) => {
                for (index, (child, column)) in self.children.iter_mut().zip(&mut column.children).enumerate()
                {
                    let variant = &union.variants[index];
                    let value = match chosen {
                        Some((chosen, pointer)) if chosen == index => reader.variant(variant, pointer),
                        _ => Ok(Value::Null),
                    };
                    let pushed = value.and_then(|value| child.push(reader, value, column));
                    pushed.map_err(|trail| trail.within(&variant.name))?;
                }
                column.end_row();
            }
            (Value::Scalar(..) | Value::Text(_), _) => unreachable!("`push` takes these itself"),
        }
        Ok(())
    }

    fn push_items(&mut self, reader: &mut Reader, items: Items, column: &mut Column) -> Result<()> {
        match items.item {
            // Numbers lie in a vector as they do in a column, and none is null.
            Item::Scalar(scalar) if scalar != Scalar::Bool => {
                column
                    .values
                    .extend_from_slice(reader.buffer.slice(items.start, items.length * scalar.size())?);
                column.len += items.length;
            }
            _ => {
                for index in 0..items.length {
                    let value = reader.element(items, index)?;
                    self.push(reader, value, column)?;
                }
            }
        }
        Ok(())
    }

    fn push_symbol(
        &mut self,
        reader: &mut Reader,
        symbols: &Enum,
        bits: u64,
        column: &mut Column,
    ) -> Result<()> {
        let dictionary = &mut column.children[0];
        let index = *self.indexes.entry(bits).or_insert_with(|| {
            dictionary.push_bytes(symbols.spell(bits).as_bytes());
            dictionary.len as u32 - 1
        });
        if symbols.is_flags {
            // Each combination makes a new text. It is paid for each time, or a record's verdict would depend on
            // its neighbours.
            reader.spend(dictionary.range(index as usize).len())?;
        }
        column.push(index);
        Ok(())
    }
}

pub fn push_members<'a>(
    fillers: &mut [Filler],
    reader: &mut Reader<'a>,
    record: Record<'a>,
    columns: &mut [Column],
) -> Result<()> {
    reader.each_member(record, |reader, index, value| fillers[index].push(reader, value, &mut columns[index]))
}
