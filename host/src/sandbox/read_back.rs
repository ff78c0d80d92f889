//! Has a component's decoder read what its encoder wrote, before any of it is sent.

use std::collections::HashMap;
use std::sync::Arc;

use cofferdam_data::{Column, DataType, Field, Layout, Messages, Outcome, Payload, Reject, Rows};

use super::{Decoder, FileReader};
use crate::Result;
use crate::capability::input::InputFile;

/// No deadline covers the comparison, and dictionaries let a small batch stand for any amount of data.
const MAX_STEPS: usize = 1 << 24;

pub async fn messages(reader: &Decoder, encoded: &Messages, original: &Payload) -> Result<()> {
    compare(reader, &[reader.decode(encoded).await?], original.len(), original.rows())
}

/// `rejects` are numbered through all the inputs.
pub async fn file(
    reader: &Arc<Decoder>,
    file: Vec<u8>,
    inputs: &[&Payload],
    rejects: &[Reject],
) -> Result<()> {
    let accepted = Reject::survivors(rejects, inputs.iter().map(|input| input.len()).sum());
    let (mut pieces, mut outcomes) =
        (FileReader::open(reader.clone(), InputFile::Memory(file.into())).await?, Vec::new());
    let mut records = 0;
    // One piece too many is enough to show that the count is wrong.
    while records <= accepted.len()
        && let Some(piece) = pieces.next().await?
    {
        records += piece.records as usize;
        outcomes.push(piece.outcome);
    }
    compare(reader, &outcomes, accepted.len(), take_rows(inputs, &accepted).as_ref())
}

/// `wanted` are numbered through all the inputs. `None` if those are messages.
fn take_rows(inputs: &[&Payload], wanted: &[u32]) -> Option<Rows> {
    let first = inputs.first()?.rows()?;
    if inputs.len() == 1 {
        return Some(first.take(wanted));
    }
    let mut all = first.take(&[]);
    for rows in inputs.iter().filter_map(|input| input.rows()) {
        all.append(rows, &Vec::from_iter(0..rows.len as u32));
    }
    Some(all.take(wanted))
}

/// Where the `records` that were encoded are messages, there is no `original`, and only their count is compared.
fn compare(reader: &Decoder, outcomes: &[Outcome], records: usize, original: Option<&Rows>) -> Result<()> {
    let differs = |how: String| Err(reader.stage.breach(format!("its output does not read back: {how}")));
    if let Some(reject) = outcomes.iter().find_map(|outcome| outcome.rejects.first()) {
        return differs(reject.reason.clone());
    }
    let batches =
        || outcomes.iter().flat_map(|outcome| &outcome.batches).filter_map(|batch| batch.payload.rows());
    let count: usize = batches().map(|rows| rows.len).sum();
    if count != records {
        return differs(format!("{records} records became {count}"));
    }
    let Some(original) = original else { return Ok(()) };
    let mut first_row = 0;
    for rows in batches() {
        if let Some(field) = changed_column(original, first_row, rows) {
            return differs(format!("the values of column `{}` changed", field.name));
        }
        first_row += rows.len;
    }
    Ok(())
}

/// Only columns that kept their name and type are compared: a format may widen or rename the others.
fn changed_column<'a>(original: &'a Rows, first_row: usize, read: &Rows) -> Option<&'a Field> {
    let by_name: HashMap<&str, _> =
        read.fields().map(|(field, column)| (field.name.as_str(), (field, column))).collect();
    let mut comparison = Comparison { steps_left: MAX_STEPS };
    let mut changed = |field: &Field, column: &Column| {
        let counterpart = by_name.get(field.name.as_str()).filter(|(other, _)| same_type(field, other));
        counterpart
            .is_some_and(|(_, other)| !comparison.same(field, (column, first_row), (other, 0), read.len))
    };
    original.fields().find(|(field, column)| changed(field, column)).map(|(field, _)| field)
}

fn same_type(left: &Field, right: &Field) -> bool {
    let same_child = |(one, other): (&Field, &Field)| {
        (left.data_type != DataType::Struct || one.name == other.name) && same_type(one, other)
    };
    left.data_type == right.data_type
        && left.children.len() == right.children.len()
        && left.children.iter().zip(&right.children).all(same_child)
}

struct Comparison {
    steps_left: usize,
}

impl Comparison {
    /// Whether two columns of one type agree in `count` rows, each from its own first.
    fn same(&mut self, field: &Field, left: (&Column, usize), right: (&Column, usize), count: usize) -> bool {
        for step in 0..count {
            if self.steps_left == 0 {
                break;
            }
            self.steps_left -= 1;
            if !self.same_value(field, (left.0, left.1 + step), (right.0, right.1 + step)) {
                return false;
            }
        }
        true
    }

    fn same_value(
        &mut self,
        field: &Field,
        (left, at): (&Column, usize),
        (right, there): (&Column, usize),
    ) -> bool {
        if field.data_type != DataType::Null && (left.is_null(at) || right.is_null(there)) {
            return left.is_null(at) == right.is_null(there);
        }
        let (at, there, count) = match field.data_type.layout() {
            _ if field.data_type == DataType::Dictionary => {
                (left.get::<u32>(at) as usize, right.get::<u32>(there) as usize, 1)
            }
            Layout::Nothing => return true,
            Layout::Bits => return left.bool(at) == right.bool(there),
            Layout::Fixed(width) => return self.same_bytes(left.fixed(at, width), right.fixed(there, width)),
            Layout::Variable => return self.same_bytes(left.bytes(at), right.bytes(there)),
            Layout::Repeated if left.range(at).len() != right.range(there).len() => return false,
            Layout::Repeated => (left.range(at).start, right.range(there).start, left.range(at).len()),
            Layout::Fields => (at, there, 1),
        };
        let mut children = field.children.iter().zip(left.children.iter().zip(&right.children));
        children.all(|(field, (left, right))| self.same(field, (left, at), (right, there), count))
    }

    fn same_bytes(&mut self, left: &[u8], right: &[u8]) -> bool {
        self.steps_left = self.steps_left.saturating_sub(left.len() / 16);
        left == right
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_data::Schema;

    use super::*;

    fn numbers(values: &[i32]) -> Rows {
        let schema = Schema { fields: vec![Field::new("n", DataType::Int32)], metadata: Vec::new() };
        let mut rows = Rows::with_capacity(Arc::new(schema), values.len());
        values.iter().for_each(|&value| rows.columns[0].push(value));
        Rows { len: values.len(), ..rows }
    }

    #[test]
    fn a_groups_records_are_numbered_through_all_its_batches() {
        let (first, second) = (Payload::Rows(numbers(&[10, 11])), Payload::Rows(numbers(&[12, 13])));
        let taken = take_rows(&[&first, &second], &[0, 3]).unwrap();
        assert_eq!((taken.len, taken.columns[0].get::<i32>(0), taken.columns[0].get::<i32>(1)), (2, 10, 13));
        let messages = Payload::Raw(Messages::from_iter(["a", "b"]));
        assert_eq!(take_rows(&[&messages, &messages], &[0, 3]), None);
    }
}
