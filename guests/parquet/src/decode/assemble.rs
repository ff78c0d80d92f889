//! Builds lists, maps and structs from the levels of their first leaf.

use cofferdam_sdk::{Column, DataType, Field, Reject, Result};
use parquet::column::reader::ColumnReader;

use super::schema::Node;
use super::{inconsistent, leaf};

/// One of each for every entry.
#[derive(Default)]
pub struct Levels {
    pub definition: Vec<i16>,
    pub repetition: Vec<i16>,
}

impl Levels {
    pub fn iter(&self) -> impl Iterator<Item = (i16, i16)> {
        self.definition.iter().copied().zip(self.repetition.iter().copied())
    }
}

pub struct Assembled {
    pub column: Column,
    levels: Levels,
    /// By the row's index.
    pub rejects: Vec<Reject>,
}

impl Assembled {
    /// A required field has gaps under a null struct, where they mean nothing and need no bitmap.
    pub fn new(field: &Field, mut column: Column, levels: Levels, rejects: Vec<Reject>) -> Self {
        column.validity.take_if(|_| !field.nullable);
        Self { column, levels, rejects }
    }
}

/// Takes one reader for each leaf under the node.
pub fn column<'a>(
    node: &Node,
    readers: &mut impl Iterator<Item = &'a mut ColumnReader>,
    rows: usize,
) -> Result<Assembled> {
    let assembled = nested(node, readers, rows)?;
    if assembled.column.len == rows { Ok(assembled) } else { Err(uneven(&node.field)) }
}

fn nested<'a>(
    node: &Node,
    readers: &mut impl Iterator<Item = &'a mut ColumnReader>,
    rows: usize,
) -> Result<Assembled> {
    let Node { field, depth, children } = node;
    if children.is_empty() {
        return leaf::read(
            node,
            readers.next().ok_or_else(|| inconsistent("a row group lacks a column"))?,
            rows,
        );
    }
    let (mut column, mut first_levels, mut rejects) = (Column::default(), None, Vec::new());
    for child in children {
        let assembled = nested(child, readers, rows)?;
        column.children.push(assembled.column);
        first_levels.get_or_insert(assembled.levels);
        rejects.extend(assembled.rejects);
    }
    let (levels, is_struct) = (first_levels.unwrap_or_default(), field.data_type == DataType::Struct);
    let (of_items, mut items, mut validity) = (depth.of_items(), 0, Vec::new());
    for (definition, repetition) in levels.iter() {
        if repetition <= depth.lists && definition >= depth.present {
            validity.resize(column.len / 8 + 1, 0);
            validity[column.len / 8] |= u8::from(definition >= depth.defined) << (column.len % 8);
            column.offsets.extend((!is_struct).then_some(items));
            column.len += 1;
        }
        items += u32::from(repetition <= of_items.lists && definition >= of_items.present);
    }
    column.offsets.extend((!is_struct).then_some(items));
    column.validity = Some(validity);
    let child_len = if is_struct { column.len } else { items as usize };
    if column.children.iter().any(|child| child.len != child_len)
        || column.offsets.first().is_some_and(|&first| first > 0)
    {
        return Err(uneven(field));
    }
    Ok(Assembled::new(field, column, levels, rejects))
}

fn uneven(field: &Field) -> cofferdam_sdk::Error {
    inconsistent(&format!("the parts of `{}` disagree on how many values it has", field.name))
}
