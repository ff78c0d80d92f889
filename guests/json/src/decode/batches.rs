//! Gathers rows into batches, and accounts for each record.

use std::sync::Arc;

use cofferdam_sdk::{Batch, Outcome, Payload, Reject, Rows};

use super::reader::Reader;
use super::table::Table;
use crate::syntax::{Fault, Parsed, Problem, Rigour, Text};

pub struct Batches<'a> {
    reader: &'a mut Reader,
    /// Whether all of the input was found to be UTF-8 at once, which is quicker than a record at a time.
    is_utf8: bool,
    /// Room for the first batch, which is mostly the only one.
    expected_rows: usize,
    open: Option<(Rows, Vec<u32>)>,
    outcome: Outcome,
}

impl<'a> Batches<'a> {
    pub fn new(reader: &'a mut Reader, is_utf8: bool, expected_rows: usize) -> Self {
        Self { reader, is_utf8, expected_rows, open: None, outcome: Outcome::default() }
    }

    /// After a fault, the caller must reject the record.
    #[inline]
    pub fn read(&mut self, table: &mut Table, index: usize, text: Text) -> Parsed<()> {
        if !self.is_utf8 {
            simdutf8::compat::from_utf8(text.bytes())
                .map_err(|error| Problem::NotUtf8.at(error.valid_up_to()))?;
        }
        if self.open.as_ref().is_some_and(|(rows, _)| !Arc::ptr_eq(&rows.schema, &table.schema)) {
            self.close();
        }
        let (rows, origins) = self.open.get_or_insert_with(|| {
            let room = std::mem::take(&mut self.expected_rows);
            (Rows::with_capacity(table.schema.clone(), room), Vec::with_capacity(room))
        });
        match self.reader.record(table, rows, text) {
            Ok(()) => {
                origins.push(index as u32);
                Ok(())
            }
            Err(fault) => {
                rows.abandon_row();
                Err(self.root_cause(fault, table, text))
            }
        }
    }

    /// Inference learns nothing from a broken record, so its sound part may be the first not to fit.
    #[cold]
    fn root_cause(&mut self, fault: Box<Fault>, table: &Table, text: Text) -> Box<Fault> {
        let rigour = Rigour { allows_not_finite: true, ..self.reader.rigour };
        let may_mislead =
            table.is_inferred && matches!(fault.problem, Problem::Value { .. } | Problem::Undeclared(_));
        may_mislead.then(|| self.reader.checker.check_record(text, rigour).err()).flatten().unwrap_or(fault)
    }

    pub fn reject(&mut self, reject: Reject) {
        self.outcome.rejects.push(reject);
    }

    fn close(&mut self) {
        if let Some((rows, origins)) = self.open.take().filter(|(rows, _)| rows.len > 0) {
            self.outcome.batches.push(Batch { payload: Payload::Rows(rows), origins });
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.close();
        self.outcome
    }
}
