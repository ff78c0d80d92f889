//! The source's metadata, as columns that a transform can ask for.

use crate::{DataType, Field, Messages};

/// Each is null where the source has no such thing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SourceColumn {
    Stream,
    Topic,
    Partition,
    /// In a file, the count of records before this one.
    Offset,
    Key,
    Timestamp,
    Headers,
    File,
    Line,
}

impl SourceColumn {
    pub const ALL: [Self; 9] = [
        Self::Stream,
        Self::Topic,
        Self::Partition,
        Self::Offset,
        Self::Key,
        Self::Timestamp,
        Self::Headers,
        Self::File,
        Self::Line,
    ];
    /// The metadata key that tells such a column from the rows' own.
    pub const MARK: &str = "cofferdam.source";

    pub const fn name(self) -> &'static str {
        ["_stream", "_topic", "_partition", "_offset", "_key", "_timestamp", "_headers", "_file", "_line"]
            [self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|column| column.name() == name)
    }

    pub fn field(self) -> Field {
        let field = match self {
            Self::Stream | Self::Topic | Self::File => Field::new("", DataType::Text).nullable(),
            Self::Partition => Field::new("", DataType::Int32),
            Self::Offset => Field::new("", DataType::Int64),
            Self::Line => Field::new("", DataType::Int64).nullable(),
            Self::Key => Messages::bytes_field().clone(),
            Self::Timestamp => Messages::timestamps_field().clone(),
            Self::Headers => Messages::headers_field().clone(),
        };
        Field { name: self.name().to_owned(), ..field }.with_metadata(Self::MARK, "")
    }
}
