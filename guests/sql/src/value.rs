//! One row's value, for the functions that have no loop of their own.

use std::borrow::Cow;
use std::cmp::Ordering;

use cofferdam_sdk::I256;

use crate::error::Fault;
use crate::time::Interval;
use crate::types::Kind;

pub const MAX_BYTES: usize = 16 << 20;
pub const MAX_ELEMENTS: usize = 1_000_000;

pub type Computed<'a> = Result<Value<'a>, Fault>;

/// The binder has checked the types, so each accessor gives a default for a case that cannot occur.
#[derive(Debug, Clone, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    /// Also a date, a time or a timestamp, in its type's unit.
    Int(i128),
    Float(f64),
    /// Unscaled.
    Decimal(I256),
    /// Also JSON.
    Text(Cow<'a, str>),
    /// Also a UUID.
    Bytes(Cow<'a, [u8]>),
    Interval(Interval),
    /// Also a struct's fields, and a map's entries, each a list of key and value.
    List(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn int(&self) -> i128 {
        if let Self::Int(value) = self { *value } else { 0 }
    }

    /// An integer whose type has at most 64 bits.
    pub fn long(&self) -> i64 {
        self.int() as i64
    }

    pub fn float(&self) -> f64 {
        if let Self::Float(value) = self { *value } else { 0.0 }
    }

    /// A decimal's unscaled value, or an integer.
    pub fn wide(&self) -> I256 {
        if let Self::Decimal(value) = self { *value } else { I256::new(self.int()) }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    pub fn interval(&self) -> Interval {
        if let Self::Interval(interval) = self { *interval } else { Interval::default() }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// A total order between values of one type: NaN is above every number, and null above all.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => self.is_null().cmp(&other.is_null()),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => compare_floats(*a, *b),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Interval(a), Self::Interval(b)) => a.span().cmp(&b.span()),
            (Self::List(a), Self::List(b)) => {
                let first = a.iter().zip(b).map(|(a, b)| a.compare(b)).find(|order| order.is_ne());
                first.unwrap_or(a.len().cmp(&b.len()))
            }
            _ => self.bytes().cmp(other.bytes()),
        }
    }

    pub fn same(&self, other: &Self) -> bool {
        self.compare(other).is_eq()
    }

    /// Every computed value passes here, so that no function can wrap a number or exceed the limits.
    pub fn within(self, kind: Kind) -> Computed<'a> {
        let fits = match (&self, kind) {
            (Self::Int(value), _) => kind.holds(*value),
            (Self::Decimal(value), Kind::Decimal(precision, _)) => {
                value.unsigned_abs() < power_of_ten(precision.into()).as_u256()
            }
            (Self::Text(_) | Self::Bytes(_), _) if self.bytes().len() > MAX_BYTES => {
                return Err(Fault::TOO_LARGE);
            }
            (Self::List(items), _) if items.len() > MAX_ELEMENTS => return Err(Fault::TOO_LARGE),
            _ => true,
        };
        if fits { Ok(self) } else { Err(format!("out of range for {kind}").into()) }
    }
}

#[inline(always)]
pub fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// For at most 76 digits.
pub fn power_of_ten(digits: u32) -> I256 {
    const POWERS: [i128; 39] = {
        let (mut powers, mut index) = ([1; 39], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    match POWERS.get(digits as usize) {
        Some(power) => I256::new(*power),
        None => I256::new(POWERS[38]) * POWERS[digits as usize - 38],
    }
}

/// Checks the size of text before it is made.
pub fn room_for(bytes: i128) -> Result<usize, Fault> {
    if bytes > MAX_BYTES as i128 { Err(Fault::TOO_LARGE) } else { Ok(bytes.max(0) as usize) }
}

macro_rules! value_from {
    ($($source:ty => |$value:ident| $made:expr;)*) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from($value: $source) -> Self {
                $made
            }
        }
    )*};
}
value_from! {
    bool => |value| Self::Bool(value);
    i64 => |value| Self::Int(value.into());
    i128 => |value| Self::Int(value);
    usize => |value| Self::Int(value as i128);
    f64 => |value| Self::Float(value);
    I256 => |value| Self::Decimal(value);
    &'a str => |value| Self::Text(Cow::Borrowed(value));
    String => |value| Self::Text(Cow::Owned(value));
    Cow<'a, str> => |value| Self::Text(value);
    &'a [u8] => |value| Self::Bytes(Cow::Borrowed(value));
    Vec<u8> => |value| Self::Bytes(Cow::Owned(value));
    Interval => |value| Self::Interval(value);
    &Value<'a> => |value| value.clone();
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
