//! Gathers rows into batches, and accounts for each record.

use std::rc::Rc;

use cofferdam_sdk::{Batch, Outcome, Payload, Reject};

use super::buffer::Buffer;
use super::machine::{Failure, Machine};
use super::program::Program;
use super::table::Table;

#[derive(Default)]
pub struct Batches {
    outcome: Outcome,
    open: Option<Open>,
}

struct Open {
    table: Rc<Table>,
    buffers: Vec<Buffer>,
    origins: Vec<u32>,
}

impl Batches {
    /// Reads the record at `index` of the input. If it is bad, `explain` gives the reason.
    #[inline]
    pub fn read(
        &mut self,
        machine: &mut Machine,
        program: &Program,
        index: usize,
        message: &[u8],
        explain: impl FnOnce(&Failure) -> String,
    ) {
        let table = &program.table;
        if self.open.as_ref().is_some_and(|open| !Rc::ptr_eq(&open.table, table)) {
            self.close();
        }
        let open = (self.open).get_or_insert_with(|| Open {
            table: table.clone(),
            buffers: table.new_buffers(),
            origins: Vec::new(),
        });
        match machine.read_row(program, &mut open.buffers, open.origins.len(), message) {
            Ok(()) => open.origins.push(index as u32),
            Err(failure) => self
                .reject(Reject { column: table.path(failure.slot), ..Reject::new(index, explain(&failure)) }),
        }
    }

    pub fn reject(&mut self, reject: Reject) {
        self.outcome.rejects.push(reject);
    }

    pub fn finish(mut self) -> Outcome {
        self.close();
        self.outcome
    }

    fn close(&mut self) {
        if let Some(Open { table, buffers, origins }) =
            self.open.take().filter(|open| !open.origins.is_empty())
        {
            let payload = Payload::Rows(table.finish(buffers, origins.len()));
            self.outcome.batches.push(Batch { payload, origins });
        }
    }
}
