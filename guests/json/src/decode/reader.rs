//! Reads a record into columns in one pass. The common spellings of the common types are read here, without
//! a call; `rare` has the rest.

use cofferdam_sdk::{Column, DataType, Field, Rows};
use cofferdam_spelling::quote::quote;

use super::options::UnknownFields;
use super::table::{Node, Table};
use super::unknown::Undeclared;
use super::{clock, numbers};
use crate::syntax::{Checker, Keys, Next, Parsed, Plain, Problem, Rigour, Text, string};

/// What absent fields may add to one record. Three bytes can stand for a struct of thousands of fields.
const MAX_PADDING_BYTES: usize = 64 << 20;

pub struct Reader {
    /// For values that are kept as JSON, and for the keys of maps.
    pub rigour: Rigour,
    pub checker: Checker,
    pub scratch: Vec<u8>,
    pub undeclared: Undeclared,
    /// How many objects were begun.
    objects: u64,
    padding_bytes: usize,
}

impl Reader {
    pub fn new(rigour: Rigour) -> Self {
        let (checker, scratch, undeclared) = Default::default();
        Self { rigour, checker, scratch, undeclared, objects: 0, padding_bytes: 0 }
    }

    /// Adds one row. After a fault, call [`Rows::abandon_row`].
    #[inline]
    pub fn record(&mut self, table: &mut Table, rows: &mut Rows, text: Text) -> Parsed<()> {
        self.checker.forget_keys();
        self.undeclared.begin_record(table.unknown_fields);
        self.padding_bytes = 0;
        let (at, root) = (text.value_start(), &mut table.root);
        let fields = &table.schema.fields[..root.children.len()];
        let is_row = text.byte(at) == b'{' && !table.is_single_value;
        let end = match fields {
            _ if is_row => self.object(root, fields, &mut rows.columns, rows.len, text, at)?,
            [only] if table.is_single_value || !table.is_inferred => self
                .any_value(&mut root.children[0], only, &mut rows.columns[0], text, at)
                .map_err(|fault| fault.within(&only.name))?,
            _ => {
                let why = "is not an object, which a row is read from; to keep records of any kind, declare \
                           one json column and set `single_value`";
                return Err(self.misfit(text, at, why));
            }
        };
        if !text.ends_at(end) {
            return Err(Problem::Trailing.at(text.skip_space(end)));
        }
        if table.unknown_fields == UnknownFields::Keep {
            self.keep_unknown(table, &mut rows.columns[fields.len()], is_row, text)?;
        }
        rows.len += 1;
        Ok(())
    }

    #[inline(never)]
    pub fn any_value(
        &mut self,
        node: &mut Node,
        field: &Field,
        column: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        self.value(node, field, column, text, at)
    }

    #[inline(always)]
    fn value(
        &mut self,
        node: &mut Node,
        field: &Field,
        column: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        use DataType::*;
        match field.data_type {
            Text if text.byte(at) == b'"' => {
                let end = string::read(text, at, &mut column.values)?;
                column.end_bytes();
                return Ok(end);
            }
            Int8
            | Int16
            | Int32
            | Int64
            | Uint8
            | Uint16
            | Uint32
            | Uint64
            | Float32
            | Float64
            | Decimal { .. } => {
                if let Some(plain) = Plain::read(text, at)
                    && numbers::push_plain(plain, field.data_type, column).is_some()
                {
                    return Ok(plain.end);
                }
            }
            Boolean => {
                let (yes, no) = (text.after(at, b"true").is_some(), text.after(at, b"false").is_some());
                if yes | no {
                    column.push_bool(yes);
                    return Ok(at + 4 + usize::from(no));
                }
            }
            Date | Timestamp(_) | LocalTimestamp(_) if !node.has_pattern => {
                if let Some(end) = clock::push_iso(text, at, field.data_type, column) {
                    return Ok(end.get());
                }
            }
            Struct if text.byte(at) == b'{' => {
                let end = self.object(node, &field.children, &mut column.children, column.len, text, at)?;
                column.end_row();
                return Ok(end);
            }
            List if text.byte(at) == b'[' => return self.list(node, field, column, text, at),
            _ => {}
        }
        self.rare_value(node, field, column, text, at)
    }

    /// Each column has `row` rows before, and one more after.
    #[inline(never)]
    fn object(
        &mut self,
        node: &mut Node,
        fields: &[Field],
        columns: &mut [Column],
        row: usize,
        text: Text,
        start: usize,
    ) -> Parsed {
        self.objects += 1;
        let (object, mark, columns) = (self.objects, self.checker.mark(), &mut columns[..fields.len()]);
        let (mut next, mut previous, mut filled) = (text.first_item(start, b'}'), Keys::NONE, 0);
        let end = loop {
            let key = match next {
                Next::Item(key) => key,
                Next::End(end) => break end,
            };
            let (index, at) = node.keys.find(text, key, previous, &mut self.scratch)?;
            previous = index.unwrap_or(previous);
            let end = match index {
                Some(index) if index < fields.len() => {
                    let (field, column) = (&fields[index], &mut columns[index]);
                    if column.len != row {
                        return Err(Problem::Duplicate(quote(field.name.as_bytes())).at(key));
                    }
                    filled += 1;
                    self.value(&mut node.children[index], field, column, text, at)
                        .map_err(|fault| fault.within(&field.name))?
                }
                _ => self.unknown_field(node, index, object, text, key, at)?,
            };
            next = text.next_item(end, b'}')?;
        };
        if self.checker.mark() > mark {
            self.checker.compare_keys(text, mark)?;
        }
        if filled < fields.len() {
            self.fill_absent(node, fields, columns, row, start)?;
        }
        Ok(end)
    }

    #[inline(never)]
    fn fill_absent(
        &mut self,
        node: &Node,
        fields: &[Field],
        columns: &mut [Column],
        row: usize,
        at: usize,
    ) -> Parsed<()> {
        for ((node, field), column) in node.children.iter().zip(fields).zip(columns) {
            if column.len == row {
                self.null(node, field, column, at).map_err(|fault| fault.within(&field.name))?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn null(&mut self, node: &Node, field: &Field, column: &mut Column, at: usize) -> Parsed<()> {
        if !field.nullable {
            return Err(Problem::Missing.at(at));
        }
        self.padding_bytes += node.null_bytes;
        if self.padding_bytes > MAX_PADDING_BYTES {
            return Err(Problem::Expansion(MAX_PADDING_BYTES >> 20).at(at));
        }
        column.push_null(field);
        Ok(())
    }

    #[inline(never)]
    fn list(&mut self, node: &mut Node, field: &Field, column: &mut Column, text: Text, at: usize) -> Parsed {
        let (node, field, items) = (&mut node.children[0], &field.children[0], &mut column.children[0]);
        let mut next = text.first_item(at, b']');
        loop {
            match next {
                Next::Item(at) => next = text.next_item(self.value(node, field, items, text, at)?, b']')?,
                Next::End(end) => {
                    column.end_list();
                    return Ok(end);
                }
            }
        }
    }

    pub fn map(
        &mut self,
        node: &mut Node,
        field: &Field,
        column: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        let (mark, mut next) = (self.checker.mark(), text.first_item(at, b'}'));
        let end = loop {
            let key = match next {
                Next::Item(key) => key,
                Next::End(end) => break end,
            };
            string::require_key(text, key)?;
            if !self.rigour.allows_duplicates {
                self.checker.note_key(text, key)?;
            }
            let end =
                self.map_key(&mut node.children[0], &field.children[0], &mut column.children[0], text, key)?;
            let at = text.skip_colon(end)?;
            let end =
                self.any_value(&mut node.children[1], &field.children[1], &mut column.children[1], text, at)?;
            next = text.next_item(end, b'}')?;
        };
        self.checker.compare_keys(text, mark)?;
        column.end_list();
        Ok(end)
    }
}
