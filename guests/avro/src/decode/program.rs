//! What reading one writer's schema into one table compiles to.

use std::ops::Range;
use std::rc::Rc;

use cofferdam_sdk::I256;

use super::cursor::Padded;
use super::table::Table;
use crate::schema::{AvroSchema, Id};

pub struct Program {
    pub writer: Rc<AvroSchema>,
    /// The first reads a whole datum. The others each read a record that becomes JSON.
    pub routines: Vec<Routine>,
    /// The encoded defaults.
    pub constants: Padded,
}

pub struct Routine {
    pub steps: Vec<Step>,
    pub table: Rc<Table>,
}

pub struct Step {
    pub op: Op,
    /// The column that it fills.
    pub slot: usize,
}

/// Nesting is flattened into jumps, so that a record is read by one loop without calls.
/// A `usize` named `to`, `body` or `end` is the number of a step.
// An explicit tag makes the dispatch a plain table jump.
#[repr(u8)]
pub enum Op {
    Return,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Text,
    Bytes,
    /// The column's index for each of the writer's symbols, or why it has none.
    Symbol(Box<[Result<u32, Box<str>>]>),
    Null,
    /// Marks a row of a nullable column as having a value.
    Present,
    /// Nulls every field of a union's struct but the one in this slot.
    NullOthers(usize),
    /// A union of null and one type: `Present`, or else `Null` and a jump.
    Optional {
        null: u8,
        filler: Filler,
        end: usize,
    },
    /// Jumps to the step for the writer's branch.
    Branch(Box<[usize]>),
    Jump {
        to: usize,
    },
    /// Starts an array or a map, and jumps if it is empty.
    BeginEntries {
        end: usize,
        weightless: bool,
    },
    /// Jumps back while there are entries.
    NextEntry {
        body: usize,
        weightless: bool,
    },
    /// Reads from the program's constants until `EndDefault`.
    BeginDefault(Range<usize>),
    EndDefault,
    Convert(Box<Conversion>),
    /// Steps over a value of the writer's that the reader has no field for.
    Skip(Id),
    /// Runs this routine, and pushes its row as JSON.
    Json(usize),
    Fail(Box<str>),
}

/// What takes a null's place in a column.
#[derive(Clone, Copy)]
pub enum Filler {
    /// This many zero bytes, 16 at most.
    Zeros(u8),
    Offset,
    /// A struct's fields, or a wide value.
    Large,
}

/// The less common values, which are read outside the main loop.
pub enum Conversion {
    Fixed(usize),
    /// A writer's int or long.
    IntegerToFloat,
    IntegerToDouble,
    FloatToDouble,
    UuidFromText,
    /// Its magnitude stays under `bound`. `size` is that of a fixed.
    Decimal {
        size: Option<usize>,
        precision: u8,
        bound: I256,
    },
    /// A time or a timestamp, times ten to the power `shift`. A time stays under `day`.
    Ticks {
        shift: i32,
        day: Option<i64>,
    },
}

impl Program {
    pub fn table(&self) -> &Rc<Table> {
        &self.routines[0].table
    }
}
