//! Flattens one leaf of nested rows into definition and repetition levels.

use std::ops::Range;

use cofferdam_sdk::{Column, DataType, Field, Rows};

#[derive(Default)]
pub struct Levels {
    /// Empty for a column of the row that is never null.
    pub definition: Vec<i16>,
    pub repetition: Vec<i16>,
    /// Where each value that is not null lies in the leaf's column, or for a dictionary, in its values.
    pub values: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    defined: i16,
    /// The level at which the next entry repeats.
    repeats: i16,
    /// How many lists and maps enclose it.
    lists: i16,
}

impl Levels {
    pub fn of(rows: &Rows, path: &[usize], range: Range<usize>) -> Self {
        let (field, column) = (&rows.schema.fields[path[0]], &rows.columns[path[0]]);
        if !field.nullable && field.children.is_empty() {
            return Self { values: (range.start as u32..range.end as u32).collect(), ..Self::default() };
        }
        let mut levels = Self::default();
        range.for_each(|row| levels.walk(field, column, &path[1..], row, Depth::default()));
        levels
    }

    fn walk(&mut self, field: &Field, column: &Column, path: &[usize], row: usize, mut depth: Depth) {
        if field.data_type == DataType::Null || column.is_null(row) {
            return self.push(depth);
        }
        depth.defined += i16::from(field.nullable);
        let Some((&child, path)) = path.split_first() else {
            self.values.push(if field.data_type == DataType::Dictionary {
                column.get(row)
            } else {
                row as u32
            });
            return self.push(depth);
        };
        let (inner, inner_column) = (&field.children[child], &column.children[child]);
        if field.data_type == DataType::Struct {
            return self.walk(inner, inner_column, path, row, depth);
        }
        if column.range(row).is_empty() {
            return self.push(depth);
        }
        let mut depth = Depth { defined: depth.defined + 1, lists: depth.lists + 1, ..depth };
        for entry in column.range(row) {
            self.walk(inner, inner_column, path, entry, depth);
            depth.repeats = depth.lists;
        }
    }

    fn push(&mut self, depth: Depth) {
        self.definition.push(depth.defined);
        self.repetition.push(depth.repeats);
    }
}
