//! Counts records and sums their fields, exactly.

use std::ops::Range;

use cofferdam_sdk::{Column, DataType, Field, I256};

use crate::code::Code;
use crate::record_type::{Ending, Located, RecordType};
use crate::spec::Spec;

/// Records are summed when about this many bytes of them, or of their columns, have gathered.
const BATCH_BYTES: usize = 1 << 20;

/// One type's share of a sum.
pub struct Term {
    pub of_type: usize,
    /// That type with no values but the field's, so that a fault in another does not count here.
    pub record: RecordType,
    pub scale: u32,
}

/// The number of records, that of each type, and each term's unscaled sum.
pub struct Totals {
    numbers: Vec<I256>,
    types: usize,
}

impl Totals {
    pub fn new(spec: &Spec) -> Self {
        Self { numbers: vec![I256::ZERO; 1 + spec.types.len() + spec.terms.len()], types: spec.types.len() }
    }

    pub fn records(&self) -> I256 {
        self.numbers[0]
    }

    pub fn count_of(&self, of_type: usize) -> I256 {
        self.numbers[1 + of_type]
    }

    pub fn sum(&self, term: usize) -> I256 {
        self.numbers[1 + self.types + term]
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
    }

    /// Adds what [`Self::to_bytes`] gave. `None` if a sum overflows.
    pub fn add_bytes(&mut self, bytes: &[u8]) -> Option<()> {
        for (number, bytes) in self.numbers.iter_mut().zip(bytes.as_chunks().0) {
            *number = number.checked_add(I256::from_le_bytes(*bytes))?;
        }
        Some(())
    }
}

pub struct Tally {
    totals: Totals,
    /// The records that are yet to be summed.
    bytes: Vec<u8>,
    waiting: Vec<Waiting>,
    most_waiting: usize,
    key: Vec<u8>,
}

struct Waiting {
    number: u64,
    of_type: usize,
    span: Range<usize>,
    ending: Ending,
}

impl Tally {
    pub fn new(spec: &Spec) -> Self {
        let most_waiting = BATCH_BYTES / spec.weight();
        Self {
            totals: Totals::new(spec),
            bytes: Vec::new(),
            waiting: Vec::new(),
            most_waiting,
            key: Vec::new(),
        }
    }

    /// A record of no known type is counted, and adds to no sum.
    pub fn add(
        &mut self,
        spec: &Spec,
        number: u64,
        Located { bytes, code, ending, .. }: Located,
    ) -> Result<(), String> {
        self.totals.numbers[0] += 1;
        let Ok(of_type) = spec.type_of(bytes, code, &mut self.key) else { return Ok(()) };
        self.totals.numbers[1 + of_type] += 1;
        if spec.terms.iter().any(|term| term.of_type == of_type) {
            let span = self.bytes.len()..self.bytes.len() + bytes.len();
            self.bytes.extend_from_slice(bytes);
            self.waiting.push(Waiting { number, of_type, span, ending });
        }
        if self.bytes.len() > BATCH_BYTES || self.waiting.len() > self.most_waiting {
            self.settle(spec, code)?;
        }
        Ok(())
    }

    pub fn settle(&mut self, spec: &Spec, code: Code) -> Result<&Totals, String> {
        for (term, sum) in spec.terms.iter().zip(&mut self.totals.numbers[1 + spec.types.len()..]) {
            let own = self.waiting.iter().zip(0..).filter(|(record, _)| record.of_type == term.of_type);
            let locate = |(Waiting { span, ending, .. }, index): (&Waiting, u32)| Located {
                index,
                bytes: &self.bytes[span.clone()],
                code,
                ending: *ending,
            };
            let outcome = term.record.read(spec, &Vec::from_iter(own.map(locate)));
            if let Some(reject) = outcome.rejects.first() {
                let (noun, number) =
                    (spec.options.records.noun(), self.waiting[reject.index as usize].number);
                return Err(format!("{noun} {number} cannot be summed: {}", crate::decode::describe(reject)));
            }
            for rows in outcome.batches.iter().filter_map(|batch| batch.payload.rows()) {
                let total = rows.fields().try_fold(*sum, |sum, (field, column)| add(sum, field, column));
                *sum = total.ok_or("a sum has too many digits")?;
            }
        }
        self.bytes.clear();
        self.waiting.clear();
        Ok(&self.totals)
    }
}

/// Adds every number in the column, at any depth.
fn add(sum: I256, field: &Field, column: &Column) -> Option<I256> {
    let mut rows = (0..column.len).filter(|&row| !column.is_null(row));
    match field.data_type {
        DataType::Int32 => {
            sum.checked_add(rows.map(|row| i128::from(column.get::<i32>(row))).sum::<i128>().into())
        }
        DataType::Int64 => {
            sum.checked_add(rows.map(|row| i128::from(column.get::<i64>(row))).sum::<i128>().into())
        }
        DataType::Uint64 => {
            sum.checked_add(rows.map(|row| i128::from(column.get::<u64>(row))).sum::<i128>().into())
        }
        DataType::Decimal { precision, .. } => {
            rows.try_fold(sum, |sum, row| sum.checked_add(column.decimal(row, precision)))
        }
        _ => field
            .children
            .iter()
            .zip(&column.children)
            .try_fold(sum, |sum, (field, column)| add(sum, field, column)),
    }
}
