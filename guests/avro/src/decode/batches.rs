//! Gathers rows into batches, and accounts for each record.

use std::rc::Rc;

use cofferdam_sdk::{Batch, Error, Outcome, Payload, Reject, Result};

use super::cursor::Cursor;
use super::machine::{Failure, read_row};
use super::program::Program;
use super::table::{Buffers, Table};

pub struct Batches {
    check_text: bool,
    found_bad_text: bool,
    outcome: Outcome,
    open: Option<Open>,
}

struct Open {
    table: Rc<Table>,
    buffers: Vec<Buffers>,
    origins: Vec<u32>,
}

impl Batches {
    /// Text is checked a column at a time. Only if that finds a fault does `fill` run a second
    /// time, with a check of each value that tells which record is to blame.
    pub fn gather(mut fill: impl FnMut(&mut Self) -> Result<()>) -> Result<Outcome> {
        for check_text in [false, true] {
            let mut batches =
                Self { check_text, found_bad_text: false, outcome: Outcome::default(), open: None };
            fill(&mut batches)?;
            batches.close();
            if !batches.found_bad_text {
                return Ok(batches.outcome);
            }
        }
        Err(Error::fatal("text that is not UTF-8 passed the check of each value"))
    }

    /// Reads the record at `index` of the input. After a failure, call [`Self::forget_from`].
    #[inline]
    pub fn read<'a>(
        &mut self,
        program: &Program,
        index: usize,
        input: Cursor<'a>,
    ) -> Result<Cursor<'a>, Failure> {
        let table = program.table();
        if self.open.as_ref().is_some_and(|open| !Rc::ptr_eq(&open.table, table)) {
            self.close();
        }
        let open = self.open.get_or_insert_with(|| Open {
            table: table.clone(),
            buffers: table.new_buffers(),
            origins: Vec::new(),
        });
        let after = read_row(program, input, &mut open.buffers, self.check_text)?;
        open.origins.push(index as u32);
        Ok(after)
    }

    /// Takes back the rows and rejects from `index` on, which must all be of the open batch.
    pub fn forget_from(&mut self, index: usize) {
        if let Some(Open { table, buffers, origins }) = &mut self.open {
            origins.truncate(origins.partition_point(|&origin| (origin as usize) < index));
            table.truncate(buffers, None, origins.len());
        }
        let rejects = &mut self.outcome.rejects;
        rejects.truncate(rejects.partition_point(|reject| (reject.index as usize) < index));
    }

    pub fn reject(&mut self, index: usize, reason: impl ToString, column: Option<&str>) {
        self.outcome.rejects.push(Reject { column: column.map(str::to_owned), ..Reject::new(index, reason) });
    }

    fn close(&mut self) {
        if let Some(Open { table, buffers, origins }) =
            self.open.take().filter(|open| !open.origins.is_empty())
        {
            match table.finish(buffers, origins.len()) {
                Some(rows) => self.outcome.batches.push(Batch { payload: Payload::Rows(rows), origins }),
                None => self.found_bad_text = true,
            }
        }
    }
}

impl Failure {
    pub fn column<'p>(&self, program: &'p Program) -> Option<&'p str> {
        Some(&program.table().slots.get(self.slot?)?.path)
    }
}
