//! Checks on data from a connector. What passes can be indexed without a panic.

use crate::{Column, DataType, Field, I256, Layout, Messages, Outcome, Payload, Reject, Rows};

/// Types without buffers could otherwise claim billions of rows at no cost.
const MAX_COLUMN_LEN: usize = 1 << 26;

/// A schema, batch or account that breaks the contract.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl Payload {
    /// Checks that the content is what the payload's case and schema say.
    pub fn check(&self) -> Result<(), Malformed> {
        let messages = match self.content() {
            Ok(messages) => messages,
            Err(rows) => return rows.check(),
        };
        messages.check()?;
        let labelled = match self {
            Self::Text(_) => check_utf8(&messages.values),
            Self::Json(_) => check_json(&messages.values, &[]),
            _ => Ok(()),
        };
        labelled.map_err(|fault| Malformed(format!("a batch labelled {} {fault}", self.shape())))
    }
}

impl Rows {
    pub fn check(&self) -> Result<(), Malformed> {
        if self.columns.len() != self.schema.fields.len() || self.len > MAX_COLUMN_LEN {
            return Err(Malformed::new("the batch has too many rows, or not one column for each field"));
        }
        self.fields().try_for_each(|(field, column)| check_column(field, column, self.len, &[]))
    }
}

impl Messages {
    pub fn check(&self) -> Result<(), Malformed> {
        self.parts().try_for_each(|(field, column)| check_column(field, column, self.len(), &[]))
    }
}

impl Outcome {
    /// Checks every batch, and that each of `inputs` records is accounted for exactly once.
    pub fn check(&self, inputs: usize) -> Result<(), Malformed> {
        let mut account = Account::new(inputs);
        let mut previous = None;
        for batch in &self.batches {
            batch.payload.check()?;
            if batch.origins.len() != batch.payload.len() {
                return Err(Malformed::new("the batch does not have one origin for each record"));
            }
            for &origin in &batch.origins {
                if previous > Some(origin) {
                    return Err(Malformed::new("the records are out of order"));
                }
                if previous.replace(origin) != Some(origin) {
                    account.enter(origin)?;
                }
            }
        }
        self.rejects.iter().try_for_each(|reject| account.enter(reject.index))?;
        self.skipped.iter().try_for_each(|&index| account.enter(index))?;
        match account.entered.iter().position(|entered| !entered) {
            Some(index) => {
                let missing = account.entered.iter().filter(|entered| !**entered).count();
                Err(Malformed(format!(
                    "{missing} of {inputs} records are not accounted for, the first at index {index}"
                )))
            }
            None => Ok(()),
        }
    }
}

impl Reject {
    /// Checks that these rejects and `accepted` other records make up `inputs`.
    pub fn check_account(rejects: &[Self], accepted: u32, inputs: usize) -> Result<(), Malformed> {
        let mut account = Account::new(if rejects.is_empty() { 0 } else { inputs });
        rejects.iter().try_for_each(|reject| account.enter(reject.index))?;
        if accepted as usize + rejects.len() != inputs {
            let rejected = rejects.len();
            return Err(Malformed(format!(
                "{inputs} records are not accounted for by {accepted} written and {rejected} rejected"
            )));
        }
        Ok(())
    }
}

struct Account {
    entered: Vec<bool>,
}

impl Account {
    fn new(inputs: usize) -> Self {
        Self { entered: vec![false; inputs] }
    }

    fn enter(&mut self, index: u32) -> Result<(), Malformed> {
        match self.entered.get_mut(index as usize).map(|entered| std::mem::replace(entered, true)) {
            Some(false) => Ok(()),
            Some(true) => Err(Malformed(format!("the record at index {index} is accounted for twice"))),
            None => Err(Malformed(format!("there is no input record at index {index}"))),
        }
    }
}

/// `structs` are the enclosing structs of the same length: under their nulls a value means nothing.
fn check_column(field: &Field, column: &Column, len: usize, structs: &[&Column]) -> Result<(), Malformed> {
    let blame = |fault: &str| Malformed(format!("column `{}` ({}) {fault}", field.name, field.data_type));
    check_buffers(field, column, len).map_err(blame)?;
    let inner_structs = match field.data_type {
        DataType::Struct => [structs, &[column]].concat(),
        _ => Vec::new(),
    };
    for (field_of_child, child) in field.children.iter().zip(&column.children) {
        let child_len = match field.data_type {
            DataType::Struct => len,
            DataType::Dictionary => child.len,
            _ => column.offsets[len] as usize,
        };
        check_column(field_of_child, child, child_len, &inner_structs)?;
    }
    check_values(field, column, structs).map_err(blame)
}

fn check_buffers(field: &Field, column: &Column, len: usize) -> Result<(), &'static str> {
    if column.len != len || len > MAX_COLUMN_LEN {
        return Err("has the wrong number of rows");
    }
    if column.children.len() != field.children.len() {
        return Err("has the wrong number of children");
    }
    if let Some(validity) = &column.validity {
        if validity.len() != len.div_ceil(8) {
            return Err("has a validity bitmap of the wrong size");
        }
        if !field.nullable && (0..len).any(|row| column.is_null(row)) {
            return Err("holds a null, but is not nullable");
        }
    }
    let layout = field.data_type.layout();
    let offsets = &column.offsets;
    let offsets_fit = match layout {
        // Counting, unlike stopping at the first fault, compiles to SIMD.
        Layout::Variable | Layout::Repeated => {
            offsets.len() == len + 1
                && offsets[0] == 0
                && offsets.iter().zip(&offsets[1..]).filter(|(start, end)| start > end).count() == 0
        }
        _ => offsets.is_empty(),
    };
    if !offsets_fit {
        return Err("has offsets that do not ascend from 0, one more than its rows");
    }
    let value_bytes = match layout {
        Layout::Bits => Some(len.div_ceil(8)),
        Layout::Fixed(width) => len.checked_mul(width),
        Layout::Variable => Some(offsets[len] as usize),
        Layout::Nothing | Layout::Repeated | Layout::Fields => Some(0),
    };
    if value_bytes != Some(column.values.len()) {
        return Err("has a value buffer of the wrong size");
    }
    Ok(())
}

fn check_values(field: &Field, column: &Column, structs: &[&Column]) -> Result<(), &'static str> {
    let require = |fits: &dyn Fn(usize) -> bool, fault| {
        if meaningful_rows(column, structs).all(fits) { Ok(()) } else { Err(fault) }
    };
    match field.data_type {
        DataType::Text => check_utf8(column),
        DataType::Json => check_json(column, structs),
        DataType::Dictionary => {
            let entries = column.children[0].len;
            require(&|row| (column.get::<u32>(row) as usize) < entries, "has an index past its dictionary")
        }
        DataType::Time(unit) => {
            let day = 0..86_400 * unit.per_second();
            require(&|row| day.contains(&column.get::<i64>(row)), "holds a time that is not within a day")
        }
        DataType::Decimal { precision, .. } => {
            let bound = I256::new(10).pow(precision.into());
            let fits = |row| (-bound + 1..bound).contains(&column.decimal(row, precision));
            require(&fits, "holds more digits than its precision")
        }
        _ => Ok(()),
    }
}

fn meaningful_rows<'a>(column: &'a Column, structs: &'a [&Column]) -> impl Iterator<Item = usize> + 'a {
    (0..column.len).filter(|&row| !column.is_null(row) && !structs.iter().any(|outer| outer.is_null(row)))
}

fn check_utf8(column: &Column) -> Result<(), &'static str> {
    if column.values.is_ascii() {
        return Ok(());
    }
    match simdutf8::basic::from_utf8(&column.values) {
        Ok(text) if column.offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)) => Ok(()),
        _ => Err("holds bytes that are not UTF-8"),
    }
}

fn check_json(column: &Column, structs: &[&Column]) -> Result<(), &'static str> {
    check_utf8(column)?;
    let is_json = |row| serde_json::from_slice::<serde::de::IgnoredAny>(column.bytes(row)).is_ok();
    if meaningful_rows(column, structs).all(is_json) { Ok(()) } else { Err("holds text that is not JSON") }
}
