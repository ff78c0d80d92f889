//! The arguments and results of a connector's calls. `worlds.wit` gives the rules for each.

use std::collections::HashSet;

use crate::Payload;

/// A connector's output, traced to its input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub payload: Payload,
    /// For each output record, the index of the input record that it came from. Never descends.
    pub origins: Vec<u32>,
}

impl Batch {
    /// Output in which record `n` came from input record `n`.
    pub fn one_to_one(payload: Payload) -> Self {
        Self { origins: (0..payload.len() as u32).collect(), payload }
    }

    /// These records, in this order, with their origins.
    pub fn take(&self, records: &[u32]) -> Self {
        let origins = records.iter().map(|&record| self.origins[record as usize]).collect();
        Self { payload: self.payload.take(records), origins }
    }
}

/// An input record that cannot be processed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub index: u32,
    pub column: Option<String>,
    /// What is wrong, with the offending text. The host adds the file and line, or the offset.
    pub reason: String,
}

impl Reject {
    pub fn new(index: usize, reason: impl ToString) -> Self {
        Self { index: index as u32, column: None, reason: reason.to_string() }
    }

    pub fn in_column(self, column: impl Into<String>) -> Self {
        Self { column: Some(column.into()), ..self }
    }

    /// The indexes, among `records`, that none of these rejects names.
    pub fn survivors(rejects: &[Self], records: usize) -> Vec<u32> {
        let rejected: HashSet<u32> = rejects.iter().map(|reject| reject.index).collect();
        (0..records as u32).filter(|index| !rejected.contains(index)).collect()
    }
}

/// Accounts for a call's input: each record is an origin, a reject or skipped, and only one of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    pub batches: Vec<Batch>,
    pub rejects: Vec<Reject>,
    pub skipped: Vec<u32>,
}

impl From<Batch> for Outcome {
    fn from(batch: Batch) -> Self {
        Self { batches: vec![batch], ..Self::default() }
    }
}

/// A piece of a file that decodes without the rest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Chunk {
    /// Its length. Chunks follow each other without gaps, and cover the file.
    pub bytes: u32,
    /// A chunk of no records, such as a header, is not decoded.
    pub records: u32,
    /// In a file of lines, the number of the line on which the first record starts, counted from 1.
    pub first_line: Option<u64>,
    /// For each record, how many lines after `first_line` it starts. Empty if each takes one line.
    pub lines: Vec<u32>,
    /// What decoding must know from earlier in the file.
    pub context: Vec<u8>,
}

impl Chunk {
    /// The line on which one of its records starts.
    pub fn line(&self, record: u32) -> Option<u64> {
        let after = self.lines.get(record as usize).copied().unwrap_or(record);
        self.first_line.map(|first| first.saturating_add(after.into()))
    }
}

/// Whether a splitter must see a whole file before any of its rows is sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Foresight {
    #[default]
    None,
    /// To infer types, say. A pipe is split without it.
    Wanted,
    /// To check a trailer, say. The host copies a pipe to a temporary file first.
    Needed,
}

/// What an encoder's output is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    File,
    Values {
        topic: String,
    },
    /// A row of one column is encoded as that value alone.
    Keys {
        topic: String,
    },
}

/// A piece of a file, encoded independently of the other pieces.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub records: u32,
    pub rejects: Vec<Reject>,
}

/// A block that was made of many batches. Its rejects are numbered through all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Group {
    pub block: Block,
    /// What the file's footer must know of it.
    pub summary: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Footer {
    pub bytes: Vec<u8>,
    pub columns: Vec<Statistics>,
}

/// What a file holds of one field that has an id.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statistics {
    pub id: i32,
    pub bytes: u64,
    pub nulls: Option<u64>,
    /// The lower and the upper.
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
}

/// The next records of an indexed file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Piece {
    pub records: u32,
    pub outcome: Outcome,
}

/// The records of a topic's partition, or of a file, from `start` up to but not including `end`.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct SourceRange {
    pub source: String,
    pub partition: i32,
    pub start: u64,
    pub end: u64,
}

/// Accounts for a sink's write. Rejects are numbered through all that was pushed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Receipt {
    pub written: u32,
    pub rejects: Vec<Reject>,
}
