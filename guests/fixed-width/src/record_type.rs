//! One kind of record, whichever sort of file described it.

use std::sync::Arc;

use cofferdam_sdk::Schema;

use crate::code::Code;
use crate::{Format, copybook};

pub enum RecordType {
    Avro(Format),
    Cobol(copybook::Record),
}

/// A record without its framing.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub index: u32,
    pub bytes: &'a [u8],
    pub code: Code<'a>,
    pub ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Nothing may be missing.
    Exact,
    /// A whole line, which may have lost its trailing spaces.
    Line,
    /// The file ends within it.
    Cut,
    /// A line that holds nothing.
    Blank,
}

impl RecordType {
    pub fn name(&self) -> &str {
        match self {
            Self::Avro(format) => format.layout.name(),
            Self::Cobol(record) => &record.name,
        }
    }

    /// Without a namespace.
    pub fn short_name(&self) -> &str {
        self.name().rsplit('.').next().unwrap_or_default()
    }

    pub fn schema(&self) -> &Arc<Schema> {
        match self {
            Self::Avro(format) => &format.schema,
            Self::Cobol(record) => &record.schema,
        }
    }

    /// The greatest.
    pub fn width(&self) -> usize {
        match self {
            Self::Avro(format) => format.layout.width(),
            Self::Cobol(record) => record.size(),
        }
    }

    /// About how many bytes a row may take in columns.
    pub fn weight(&self) -> usize {
        match self {
            Self::Avro(format) => format.layout.width() + 16 * format.layout.slots().len(),
            Self::Cobol(record) => record.weight(),
        }
    }

    /// How far into a line a byte that looks like a line break is data.
    pub fn binary_end(&self) -> usize {
        if let Self::Cobol(record) = self { record.binary_end() } else { 0 }
    }

    pub fn has_binary(&self) -> bool {
        if let Self::Avro(format) = self { format.layout.has_binary_slots() } else { self.binary_end() > 0 }
    }

    pub fn starts_with_binary(&self) -> bool {
        match self {
            Self::Avro(format) => format.layout.starts_with_binary(),
            Self::Cobol(record) => record.starts_with_binary(),
        }
    }

    /// The index of a field.
    pub fn find(&self, name: &str) -> Result<Option<usize>, String> {
        match self {
            Self::Avro(format) => {
                let own = name.strip_prefix(self.short_name()).and_then(|rest| rest.strip_prefix('.'));
                Ok(format.schema.index_of(name).or_else(|| format.schema.index_of(own?)))
            }
            Self::Cobol(record) => record.find(name),
        }
    }

    /// If the field is an integer or a decimal: the same record with no other values, and the field's scale.
    pub fn only_number(&self, field: usize) -> Option<(Self, u32)> {
        Some(match self {
            Self::Avro(format) => {
                let (scale, layout) = (format.layout.slots()[field].kind.scale()?, format.layout.only(field));
                (Self::Avro(Format { schema: Arc::new(layout.schema()), layout, ..format.clone() }), scale)
            }
            Self::Cobol(record) => (Self::Cobol(record.only(Some(field))), record.place(field).scale()?),
        })
    }
}
