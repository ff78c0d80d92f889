//! The tables of columns that nobody declared.

use cofferdam_sdk::{Error, Result};

use super::options::UnknownFields;
use super::table::{RowType, Table};
use crate::infer::{Inference, Inferred};
use crate::syntax::{Rigour, Text};

pub struct InferredTables {
    /// Of the messages that this instance has met.
    pub inference: Inference,
    objects: Table,
    other_values: Table,
    /// A file's columns come with each chunk. These are the last chunk's.
    file: Option<(Vec<u8>, Table)>,
}

impl InferredTables {
    pub fn new(rigour: Rigour) -> Result<Self> {
        let inference = Inference::new(rigour);
        let (objects, other_values) = (table(&inference.objects())?, table(&inference.other_values())?);
        Ok(Self { inference, objects, other_values, file: None })
    }

    /// Catches up with the inference.
    pub fn refresh(&mut self) -> Result<()> {
        if self.inference.take_change() {
            self.objects = table(&self.inference.objects())?;
            self.other_values = table(&self.inference.other_values())?;
        }
        Ok(())
    }

    pub fn table_for(&mut self, message: Text) -> &mut Table {
        if message.byte(message.value_start()) == b'{' { &mut self.objects } else { &mut self.other_values }
    }

    /// `columns` is what [`Inferred::to_bytes`] gave.
    pub fn table_of_chunk(&mut self, columns: &[u8]) -> Result<&mut Table> {
        let file = match self.file.take() {
            Some(file) if file.0 == columns => file,
            _ => (columns.to_vec(), table(&Inferred::from_bytes(columns).map_err(Error::fatal)?)?),
        };
        Ok(&mut self.file.insert(file).1)
    }
}

fn table(inferred: &Inferred) -> Result<Table> {
    let policy = if inferred.has_more_keys { UnknownFields::Keep } else { UnknownFields::Reject };
    let table = Table::new(&RowType::of(inferred.record.clone()), &[], policy).map_err(Error::fatal)?;
    Ok(Table { is_inferred: true, ..table })
}
