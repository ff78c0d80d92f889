//! The types of expressions: those of columns, and also HUGEINT and INTERVAL, which no column holds.

use std::fmt;

use cofferdam_sdk::{DataType, Field, Layout, Metadata, TimeUnit};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    /// Of this many bytes.
    Int(u8),
    Uint(u8),
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    Text,
    Json,
    Blob,
    FixedBlob(u32),
    Uuid,
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    Instant(TimeUnit),
    Interval,
    List,
    Map,
    Struct,
    Dictionary,
}

pub const BOOLEAN: Kind = Kind::Boolean;
pub const TINYINT: Kind = Kind::Int(1);
pub const INTEGER: Kind = Kind::Int(4);
pub const BIGINT: Kind = Kind::Int(8);
pub const HUGEINT: Kind = Kind::Int(16);
pub const UBIGINT: Kind = Kind::Uint(8);
pub const DOUBLE: Kind = Kind::Double;
pub const TEXT: Kind = Kind::Text;
pub const JSON: Kind = Kind::Json;
pub const BLOB: Kind = Kind::Blob;
pub const DATE: Kind = Kind::Date;
pub const TIME: Kind = Kind::Time(TimeUnit::Micro);
pub const TIMESTAMP: Kind = Kind::Timestamp(TimeUnit::Micro);
pub const INSTANT: Kind = Kind::Instant(TimeUnit::Micro);
pub const INTERVAL: Kind = Kind::Interval;

const SAME_IN_COLUMNS: [(Kind, DataType); 21] = [
    (Kind::Null, DataType::Null),
    (Kind::Boolean, DataType::Boolean),
    (Kind::Int(1), DataType::Int8),
    (Kind::Int(2), DataType::Int16),
    (Kind::Int(4), DataType::Int32),
    (Kind::Int(8), DataType::Int64),
    (Kind::Uint(1), DataType::Uint8),
    (Kind::Uint(2), DataType::Uint16),
    (Kind::Uint(4), DataType::Uint32),
    (Kind::Uint(8), DataType::Uint64),
    (Kind::Float, DataType::Float32),
    (Kind::Double, DataType::Float64),
    (Kind::Text, DataType::Text),
    (Kind::Json, DataType::Json),
    (Kind::Blob, DataType::Bytes),
    (Kind::Uuid, DataType::Uuid),
    (Kind::Date, DataType::Date),
    (Kind::List, DataType::List),
    (Kind::Map, DataType::Map),
    (Kind::Struct, DataType::Struct),
    (Kind::Dictionary, DataType::Dictionary),
];

impl Kind {
    pub fn of(data_type: DataType) -> Self {
        match data_type {
            DataType::Decimal { precision, scale } => Self::Decimal(precision, scale),
            DataType::FixedBytes(width) => Self::FixedBlob(width),
            DataType::Time(unit) => Self::Time(unit),
            DataType::Timestamp(unit) => Self::Instant(unit),
            DataType::LocalTimestamp(unit) => Self::Timestamp(unit),
            _ => SAME_IN_COLUMNS.iter().find(|pair| pair.1 == data_type).map_or(Self::Null, |pair| pair.0),
        }
    }

    pub fn data_type(self) -> Option<DataType> {
        Some(match self {
            Self::Decimal(precision, scale) => DataType::Decimal { precision, scale },
            Self::FixedBlob(width) => DataType::FixedBytes(width),
            Self::Time(unit) => DataType::Time(unit),
            Self::Instant(unit) => DataType::Timestamp(unit),
            Self::Timestamp(unit) => DataType::LocalTimestamp(unit),
            _ => SAME_IN_COLUMNS.iter().find(|pair| pair.0 == self)?.1,
        })
    }

    pub fn layout(self) -> Layout {
        match self {
            Self::Null => Layout::Nothing,
            Self::Boolean => Layout::Bits,
            Self::Int(bytes) | Self::Uint(bytes) => Layout::Fixed(bytes.into()),
            Self::Float | Self::Date | Self::Dictionary => Layout::Fixed(4),
            Self::Double | Self::Time(_) | Self::Timestamp(_) | Self::Instant(_) => Layout::Fixed(8),
            Self::Decimal(..=38, _) | Self::Uuid | Self::Interval => Layout::Fixed(16),
            Self::Decimal(..) => Layout::Fixed(32),
            Self::FixedBlob(width) => Layout::Fixed(width as usize),
            Self::Text | Self::Json | Self::Blob => Layout::Variable,
            Self::List | Self::Map => Layout::Repeated,
            Self::Struct => Layout::Fields,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int(_) | Self::Uint(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_number(self) -> bool {
        self.is_float() || self.as_decimal().is_some()
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Map | Self::Struct)
    }

    /// Whether it is a date or a timestamp.
    pub fn is_moment(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp(_) | Self::Instant(_))
    }

    /// The precision and scale of a decimal, or of the decimal that holds an integer.
    pub fn as_decimal(self) -> Option<(u8, u8)> {
        Some(match self {
            Self::Decimal(precision, scale) => (precision, scale),
            Self::Int(1) | Self::Uint(1) => (3, 0),
            Self::Int(2) | Self::Uint(2) => (5, 0),
            Self::Int(4) | Self::Uint(4) => (10, 0),
            Self::Int(8) => (19, 0),
            Self::Uint(_) => (20, 0),
            Self::Int(_) => (38, 0),
            _ => return None,
        })
    }

    /// An integer's width.
    pub fn bits(self) -> u8 {
        if let Self::Int(bytes) | Self::Uint(bytes) = self { bytes * 8 } else { 0 }
    }

    pub fn scale(self) -> u8 {
        if let Self::Decimal(_, scale) = self { scale } else { 0 }
    }

    /// Whether a type that is stored as an integer has room for this one.
    pub fn holds(self, value: i128) -> bool {
        match self {
            Self::Int(bytes) => matches!(value >> (u32::from(bytes) * 8 - 1), 0 | -1),
            Self::Uint(bytes) => value >> (bytes * 8) == 0,
            Self::Date => i32::try_from(value).is_ok(),
            Self::Time(unit) => (0..i128::from(86_400 * unit.per_second())).contains(&value),
            _ => i64::try_from(value).is_ok(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let integer =
            |bytes: u8| ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"][bytes.ilog2() as usize];
        let suffix = |unit: TimeUnit| ["_S", "_MS", "", "_NS"][unit as usize];
        match *self {
            Self::Int(bytes) => f.write_str(integer(bytes)),
            Self::Uint(bytes) => write!(f, "U{}", integer(bytes)),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision},{scale})"),
            Self::Text => f.write_str("VARCHAR"),
            Self::FixedBlob(_) => f.write_str("BLOB"),
            Self::Time(TimeUnit::Nano) => f.write_str("TIME_NS"),
            Self::Time(_) => f.write_str("TIME"),
            Self::Timestamp(unit) => write!(f, "TIMESTAMP{}", suffix(unit)),
            Self::Instant(_) => f.write_str("TIMESTAMP WITH TIME ZONE"),
            plain => f.write_str(&format!("{plain:?}").to_ascii_uppercase()),
        }
    }
}

/// As [`Field`]. The name counts only among a struct's children.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub nullable: bool,
    pub name: String,
    pub id: Option<i32>,
    pub metadata: Metadata,
    pub children: Vec<Type>,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self::nested(kind, Vec::new())
    }
}

impl From<&Field> for Type {
    fn from(field: &Field) -> Self {
        Self {
            kind: Kind::of(field.data_type),
            nullable: field.nullable,
            name: field.name.clone(),
            id: field.id,
            metadata: field.metadata.clone(),
            children: field.children.iter().map(Self::from).collect(),
        }
    }
}

impl Type {
    pub fn nested(kind: Kind, children: Vec<Self>) -> Self {
        let nullable = kind == Kind::Null;
        Self { kind, nullable, name: String::new(), id: None, metadata: Vec::new(), children }
    }

    pub fn list(item: impl Into<Self>) -> Self {
        Self::nested(Kind::List, vec![item.into().named("item")])
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::nested(Kind::Map, vec![key.with_nulls(false).named("key"), value.named("value")])
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn with_nulls(self, nullable: bool) -> Self {
        Self { nullable: nullable || self.kind == Kind::Null, ..self }
    }

    pub fn or_null(self) -> Self {
        self.with_nulls(true)
    }

    /// For a value that is no longer the column which it came from.
    pub fn without_identity(self) -> Self {
        Self { id: None, metadata: Vec::new(), ..self }
    }

    /// Looks through a dictionary.
    pub fn decoded(&self) -> &Self {
        if self.kind == Kind::Dictionary { &self.children[0] } else { self }
    }

    /// The type of a computed value: no dictionaries, fixed widths, ids or metadata at any depth.
    pub fn plain(&self) -> Self {
        let decoded = self.decoded();
        let kind = if let Kind::FixedBlob(_) = decoded.kind { BLOB } else { decoded.kind };
        let children = decoded.children.iter().map(Self::plain).collect();
        Self::nested(kind, children).named(&self.name).with_nulls(self.nullable)
    }

    /// Whether the two differ only in what does not change the buffers' meaning.
    pub fn same_as(&self, other: &Self) -> bool {
        let same = |(a, b): (&Self, &Self)| a.same_as(b) && (self.kind != Kind::Struct || a.name == b.name);
        self.kind == other.kind
            && self.children.len() == other.children.len()
            && self.children.iter().zip(&other.children).all(same)
    }

    /// Finds a struct's field. Case counts only between fields that differ in nothing else.
    pub fn position(&self, name: &str) -> Option<usize> {
        let exact = self.children.iter().position(|child| child.name == name);
        exact.or_else(|| self.children.iter().position(|child| child.name.eq_ignore_ascii_case(name)))
    }

    pub fn depth(&self) -> usize {
        1 + self.children.iter().map(Self::depth).max().unwrap_or(0)
    }

    pub fn fields(&self) -> usize {
        1 + self.children.iter().map(Self::fields).sum::<usize>()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.children.as_slice()) {
            (Kind::Dictionary, [values]) => values.fmt(f),
            (Kind::List, [item]) => write!(f, "{item}[]"),
            (Kind::Map, [key, value]) => write!(f, "MAP({key}, {value})"),
            (Kind::Struct, fields) => {
                let fields: Vec<_> = fields.iter().map(|field| format!("{} {field}", field.name)).collect();
                write!(f, "STRUCT({})", fields.join(", "))
            }
            (kind, _) => kind.fmt(f),
        }
    }
}
