//! Fields that no column was declared for.

use std::collections::HashSet;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{Column, DataType, Field};
use cofferdam_spelling::quote::quote;

use super::options::UnknownFields;
use super::reader::Reader;
use super::table::{Node, Table};
use crate::syntax::{Next, Parsed, Problem, Rigour, Text, compact, string};

const MAX_WARNINGS: usize = 20;
/// How many undeclared keys are remembered, so that they are passed as quickly as others are read.
const MAX_LEARNT_KEYS: usize = 10_000;
const MAX_LEARNT_KEY_BYTES: usize = 256;

#[derive(Default)]
pub struct Undeclared {
    pub policy: UnknownFields,
    is_in_record: bool,
    learnt_keys: usize,
    warned_of: HashSet<String>,
}

impl Undeclared {
    #[inline]
    pub fn begin_record(&mut self, policy: UnknownFields) {
        (self.policy, self.is_in_record) = (policy, false);
    }

    /// Returns the policy that held until now.
    pub fn refuse_all(&mut self) -> UnknownFields {
        std::mem::replace(&mut self.policy, UnknownFields::Reject)
    }

    fn warn(&mut self, prefix: &str, name: &[u8]) {
        if self.policy != UnknownFields::Warn || self.warned_of.len() > MAX_WARNINGS {
            return;
        }
        let shown = quote(&[prefix.as_bytes(), name].concat());
        if self.warned_of.insert(shown.clone()) {
            let subject = match self.warned_of.len() {
                ..=MAX_WARNINGS => format!("the field {shown} is not declared, and is"),
                _ => "still more fields are not declared, and are".to_owned(),
            };
            let advice = "add to the columns, or set `unknown_fields` to keep, reject or ignore";
            host::log(Level::Warn, &format!("{subject} left out; {advice}"));
        }
    }
}

impl Reader {
    /// Passes over the value at `at`, of the key at `key` in the object of this number.
    #[inline(never)]
    pub fn unknown_field(
        &mut self,
        node: &mut Node,
        learnt: Option<usize>,
        object: u64,
        text: Text,
        key: usize,
        at: usize,
    ) -> Parsed {
        let rigour = match self.undeclared.policy {
            UnknownFields::Reject => {
                let (name, _) = string::content(text, key, &mut self.scratch)?;
                return Err(Problem::Undeclared(quote(name)).at(key));
            }
            UnknownFields::Ignore => Rigour::LAX,
            UnknownFields::Warn => Rigour { allows_not_finite: true, ..self.rigour },
            UnknownFields::Keep => self.rigour,
        };
        self.undeclared.is_in_record = true;
        let learnt = learnt.map_or_else(|| self.learn(node, text, key), |index| Ok(Some(index)))?;
        match learnt {
            _ if rigour.allows_duplicates => {}
            Some(index) => {
                if std::mem::replace(&mut node.met_in[index - node.children.len()], object) == object {
                    return Err(Problem::Duplicate(quote(node.keys.names()[index].as_bytes())).at(key));
                }
            }
            None => _ = self.checker.note_key(text, key)?,
        }
        self.checker.skip(text, at, rigour)
    }

    fn learn(&mut self, node: &mut Node, text: Text, key: usize) -> Parsed<Option<usize>> {
        let (name, _) = string::content(text, key, &mut self.scratch)?;
        self.undeclared.warn(&node.prefix, name);
        if self.undeclared.learnt_keys == MAX_LEARNT_KEYS || name.len() > MAX_LEARNT_KEY_BYTES {
            return Ok(None);
        }
        self.undeclared.learnt_keys += 1;
        node.met_in.push(0);
        Ok(Some(node.keys.add(&String::from_utf8_lossy(name))))
    }

    /// Pushes what the record holds beside its columns, nested as it was there, or null.
    pub fn keep_unknown(
        &mut self,
        table: &Table,
        column: &mut Column,
        is_row: bool,
        text: Text,
    ) -> Parsed<()> {
        let (root, fields, at) = (&table.root, &table.schema.fields, text.value_start());
        match self.undeclared.is_in_record {
            false => column.push_null(&fields[root.children.len()]),
            true => {
                match is_row {
                    true => self.leftovers(root, DataType::Struct, fields, text, at, &mut column.values)?,
                    false => {
                        self.leftovers_of(&root.children[0], &fields[0], text, at, &mut column.values)?
                    }
                };
                column.end_bytes();
            }
        }
        Ok(())
    }

    fn leftovers_of(
        &mut self,
        node: &Node,
        field: &Field,
        text: Text,
        at: usize,
        out: &mut Vec<u8>,
    ) -> Parsed {
        match field.data_type.is_nested() && matches!(text.byte(at), b'[' | b'{') {
            true => self.leftovers(node, field.data_type, &field.children, text, at, out),
            false => self.checker.skip(text, at, Rigour::LAX),
        }
    }

    /// Appends nothing for a value that was read whole. In an array, null stands for such an item.
    fn leftovers(
        &mut self,
        node: &Node,
        data_type: DataType,
        fields: &[Field],
        text: Text,
        at: usize,
        out: &mut Vec<u8>,
    ) -> Parsed {
        let [open, close] = if data_type == DataType::List { *b"[]" } else { *b"{}" };
        let (start, mut has_any, mut next) = (out.len(), false, text.first_item(at, close));
        let end = loop {
            let mut at = match next {
                Next::Item(at) => at,
                Next::End(end) => break end,
            };
            let (item_start, mut child) = (out.len(), Some(usize::from(data_type == DataType::Map)));
            out.push(if item_start == start { open } else { b',' });
            if data_type != DataType::List {
                let (name, end) = string::content(text, at, &mut self.scratch)?;
                if data_type == DataType::Struct {
                    child = node.keys.index_of(name).filter(|&index| index < node.children.len());
                }
                out.extend_from_slice(&text.bytes()[at..end]);
                out.push(b':');
                at = text.skip_colon(end)?;
            }
            let value_start = out.len();
            let end = match child {
                Some(index) => self.leftovers_of(&node.children[index], &fields[index], text, at, out)?,
                None => {
                    let end = self.checker.skip(text, at, Rigour::LAX)?;
                    compact(text, at, end, out).map(|()| end)?
                }
            };
            match out.len() > value_start {
                true => has_any = true,
                false if data_type == DataType::List => out.extend_from_slice(b"null"),
                false => out.truncate(item_start),
            }
            next = text.next_item(end, close)?;
        };
        if has_any {
            out.push(close)
        } else {
            out.truncate(start)
        }
        Ok(end)
    }
}
