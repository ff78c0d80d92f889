//! Rows as serde structs. Columns are faster, and this is shorter.
//!
//! Fields meet columns by name. Decimals, UUIDs, dates, times and JSON are strings, spelt as in JSON Lines, and
//! bytes are a `Vec<u8>`. A value that does not fit rejects its record; only a float is rounded, to `float32`.
//!
//! ```
//! use cofferdam_sdk::structs;
//!
//! #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
//! struct Sale {
//!     id: u32,
//!     price: Option<String>,
//! }
//!
//! let schema = structs::schema(&[("id", "int64 not null"), ("price", "decimal(9,2)")])?;
//! let sale = |price: &str| Ok([Sale { id: 7, price: Some(price.into()) }]);
//! let outcome = structs::collect(&schema, [sale("1.5"), sale("0.125")]);
//! assert_eq!(outcome.rejects[0].index, 1);
//! let read: Vec<_> = structs::read::<Sale>(&outcome.batches[0].payload).collect();
//! assert_eq!(read, [Ok(Sale { id: 7, price: Some("1.50".into()) })]);
//! # Ok::<(), cofferdam_sdk::Error>(())
//! ```

mod read;
mod write;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::{DeserializeOwned, Expected, Unexpected};

use crate::{Batch, Error, Messages, Outcome, Payload, Reject, Result, Rows, Schema, Shape};

/// Why one record is rejected.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfit {
    pub column: Option<String>,
    pub reason: String,
}

impl Unfit {
    pub fn new(reason: impl ToString) -> Self {
        Self { column: None, reason: reason.to_string() }
    }

    pub fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }

    /// `index` is the record's place in the input.
    pub fn reject(self, index: usize) -> Reject {
        Reject { index: index as u32, column: self.column, reason: self.reason }
    }
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Unfit {}

impl serde::de::Error for Unfit {
    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::Unit => {
                Self::new(format!("it is null, but {expected} is expected; an `Option` would take it"))
            }
            _ => Self::new(format!("invalid type: {found}, expected {expected}")),
        }
    }

    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }
}

impl serde::ser::Error for Unfit {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }
}

/// From names and types as a pipeline's `columns` has them, such as `("tags", "list<text> not null")`.
pub fn schema(columns: &[(&str, &str)]) -> Result<Arc<Schema>> {
    let field = |&(name, spelt): &(&str, &str)| {
        cofferdam_spelling::parse_type(name, spelt)
            .map_err(|why| Error::fatal(format!("column `{name}`: {why}")))
    };
    let schema = Schema::new(columns.iter().map(field).collect::<Result<_>>()?);
    schema.check().map_err(Error::fatal)?;
    Ok(Arc::new(schema))
}

/// For `plan`: refuses input that lacks one of these columns, before any of it arrives.
pub fn require(input: &Shape, columns: &[&str]) -> Result<()> {
    let has = |name: &str| matches!(input, Shape::Rows(schema) if schema.index_of(name).is_some());
    match columns.iter().find(|name| !has(name)) {
        Some(name) => Err(Error::fatal(format!("it needs the column `{name}`, but would get {input}"))),
        None => Ok(()),
    }
}

/// One result for each row. Columns that the struct lacks are passed over.
pub fn read<T: DeserializeOwned>(input: &Payload) -> impl Iterator<Item = Result<T, Unfit>> {
    (0..input.len()).map(|row| {
        let rows = input.rows().ok_or_else(|| Unfit::new("it is a message, not a row"))?;
        T::deserialize(read::record(&rows.schema.fields, &rows.columns, row))
    })
}

/// Takes one result for each input record: its rows, or why it is rejected. A record without rows is skipped,
/// which needs [`Description::filters`](crate::Description::filters).
pub fn collect<R: IntoIterator<Item: Serialize>>(
    schema: &Arc<Schema>,
    results: impl IntoIterator<Item = Result<R, Unfit>>,
) -> Outcome {
    let (mut rows, mut origins, mut outcome) =
        (Rows::with_capacity(schema.clone(), 0), Vec::new(), Outcome::default());
    for (index, result) in results.into_iter().enumerate() {
        let before = rows.len;
        match result.and_then(|made| made.into_iter().try_for_each(|row| write::row(&mut rows, &row))) {
            Ok(()) if rows.len == before => outcome.skipped.push(index as u32),
            Ok(()) => origins.resize(rows.len, index as u32),
            Err(unfit) => {
                rows.len = before;
                rows.abandon_row();
                outcome.rejects.push(unfit.reject(index));
            }
        }
    }
    outcome.batches.push(Batch { payload: Payload::Rows(rows), origins });
    outcome
}

/// For an encoder: takes one result for each input record. `kind` is a case such as `Payload::Text`.
pub fn collect_messages(
    kind: impl FnOnce(Messages) -> Payload,
    results: impl IntoIterator<Item = Result<impl AsRef<[u8]>, Unfit>>,
) -> Outcome {
    let (mut messages, mut origins, mut rejects) = (Messages::default(), Vec::new(), Vec::new());
    for (index, result) in results.into_iter().enumerate() {
        match result {
            Ok(message) => {
                messages.values.push_bytes(message.as_ref());
                origins.push(index as u32);
            }
            Err(unfit) => rejects.push(unfit.reject(index)),
        }
    }
    Outcome { rejects, ..Batch { payload: kind(messages), origins }.into() }
}
