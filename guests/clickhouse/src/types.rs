//! ClickHouse's column types, read from their names.

use crate::sql::unquote;

/// Rows nest at most 64 deep, and a level may take two of ClickHouse's.
const MAX_DEPTH: usize = 140;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnType {
    /// As the server spells it.
    pub name: String,
    pub form: Form,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    Scalar(Scalar),
    Nullable(Box<ColumnType>),
    LowCardinality(Box<ColumnType>),
    /// A `Map` too, which is laid out as an array of pairs.
    Array(Box<ColumnType>),
    Tuple(Vec<Element>),
    Unsupported,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Element {
    pub name: Option<String>,
    pub of: ColumnType,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Integer {
        width: usize,
        signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        precision: u32,
        scale: u32,
    },
    String,
    FixedString(usize),
    Json,
    /// The symbols are sorted by name, and there is at least one.
    Enum {
        width: usize,
        symbols: Vec<(Vec<u8>, i16)>,
    },
    Uuid,
    Ipv4,
    Ipv6,
    Date,
    Date32,
    /// `digits` after the seconds' point are what makes it a `DateTime64`.
    DateTime {
        digits: Option<u32>,
        zone: Option<String>,
    },
    Time {
        digits: Option<u32>,
    },
}

impl Scalar {
    /// `None` for a type whose values each follow their length.
    pub fn width(&self) -> Option<usize> {
        Some(match *self {
            Self::String | Self::Json => return None,
            Self::Integer { width, .. } | Self::FixedString(width) | Self::Enum { width, .. } => width,
            Self::Bool => 1,
            Self::Date => 2,
            Self::Float32 | Self::Ipv4 | Self::Date32 | Self::Decimal { precision: ..=9, .. } => 4,
            Self::DateTime { digits: None, .. } | Self::Time { digits: None } => 4,
            Self::Float64
            | Self::DateTime { .. }
            | Self::Time { .. }
            | Self::Decimal { precision: ..=18, .. } => 8,
            Self::Uuid | Self::Ipv6 | Self::Decimal { precision: ..=38, .. } => 16,
            Self::Decimal { .. } => 32,
        })
    }

    /// The encoded value that stands in a row which has none.
    pub fn filler(&self) -> Vec<u8> {
        match self {
            Self::Json => b"\x02{}".to_vec(),
            Self::Enum { width, symbols } => {
                symbols.iter().map(|symbol| symbol.1).min().unwrap_or(0).to_le_bytes()[..*width].to_vec()
            }
            _ => vec![0; self.width().unwrap_or(1)],
        }
    }
}

impl ColumnType {
    /// What it cannot read is `Unsupported`, which matters only once rows are meant for that column.
    pub fn parse(name: &str) -> Self {
        Self::at_depth(name, 0)
    }

    fn at_depth(name: &str, depth: usize) -> Self {
        let name = name.trim();
        let form = if depth < MAX_DEPTH { form(name, depth + 1) } else { None };
        Self { name: name.to_owned(), form: form.unwrap_or(Form::Unsupported) }
    }

    pub fn is_nullable(&self) -> bool {
        match &self.form {
            Form::LowCardinality(inner) => inner.is_nullable(),
            form => matches!(form, Form::Nullable(_)),
        }
    }

    /// The same type with room for null, if it is a scalar.
    pub fn or_null(&self) -> Option<Self> {
        let (name, form) = match &self.form {
            Form::Scalar(_) => (format!("Nullable({})", self.name), Form::Nullable(self.clone().into())),
            Form::LowCardinality(inner) => {
                let inner = inner.or_null()?;
                (format!("LowCardinality({})", inner.name), Form::LowCardinality(inner.into()))
            }
            _ => return None,
        };
        Some(Self { name, form })
    }

    /// The scalar itself, or the one in a `Nullable`.
    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.form {
            Form::Scalar(scalar) => Some(scalar),
            Form::Nullable(inner) => inner.scalar(),
            _ => None,
        }
    }

    pub fn is_supported(&self) -> bool {
        match &self.form {
            Form::Scalar(_) => true,
            Form::Nullable(inner) | Form::Array(inner) => inner.is_supported(),
            Form::LowCardinality(inner) => inner.scalar().is_some(),
            Form::Tuple(elements) => elements.iter().all(|element| element.of.is_supported()),
            Form::Unsupported => false,
        }
    }
}

fn form(name: &str, depth: usize) -> Option<Form> {
    let (family, arguments) = match name.split_once('(') {
        Some((family, rest)) => match split_list(rest)? {
            (arguments, ")") => (family, arguments),
            _ => return None,
        },
        None => (name, Vec::new()),
    };
    let inner = |name: &str| Box::new(ColumnType::at_depth(name, depth));
    let tuple =
        || Some(Form::Tuple(arguments.iter().map(|text| element(text, depth)).collect::<Option<_>>()?));
    Some(match (family, arguments.as_slice()) {
        ("Nullable", [of]) => Form::Nullable(inner(of)),
        ("LowCardinality", [of]) => Form::LowCardinality(inner(of)),
        ("Array", [of]) => Form::Array(inner(of)),
        ("Tuple", _) => tuple()?,
        ("Map", [_, _]) | ("Nested", _) => {
            Form::Array(ColumnType { name: name.to_owned(), form: tuple()? }.into())
        }
        ("SimpleAggregateFunction", [_, of]) => inner(of).form,
        ("Point", []) => inner("Tuple(Float64, Float64)").form,
        ("Ring" | "LineString", []) => Form::Array(inner("Point")),
        ("Polygon" | "MultiLineString", []) => Form::Array(inner("Ring")),
        ("MultiPolygon", []) => Form::Array(inner("Polygon")),
        _ => Form::Scalar(scalar(family, &arguments)?),
    })
}

fn scalar(family: &str, arguments: &[&str]) -> Option<Scalar> {
    let number = |text: &str, most: u32| text.parse().ok().filter(|&number| number <= most);
    let zone = |arguments: &[&str]| match arguments {
        [] => Some(None),
        [zone] => String::from_utf8(unquote(zone)?.0).ok().map(Some),
        _ => None,
    };
    Some(match (family, arguments) {
        ("Bool", []) => Scalar::Bool,
        ("Float32", []) => Scalar::Float32,
        ("Float64", []) => Scalar::Float64,
        ("Decimal", [precision, scale]) => {
            Scalar::Decimal { precision: number(precision, 76)?, scale: number(scale, 76)? }
        }
        ("String", []) => Scalar::String,
        ("FixedString", [width]) => {
            Scalar::FixedString(number(width, 1 << 24).filter(|&width| width > 0)? as usize)
        }
        ("JSON", _) => Scalar::Json,
        ("Enum8" | "Enum16", [_, ..]) => {
            let symbol = |text: &&str| {
                let (name, rest) = unquote(text)?;
                Some((name, rest.trim().strip_prefix('=')?.trim().parse().ok()?))
            };
            let mut symbols: Vec<_> = arguments.iter().map(symbol).collect::<Option<_>>()?;
            symbols.sort();
            Scalar::Enum { width: if family == "Enum8" { 1 } else { 2 }, symbols }
        }
        ("UUID", []) => Scalar::Uuid,
        ("IPv4", []) => Scalar::Ipv4,
        ("IPv6", []) => Scalar::Ipv6,
        ("Date", []) => Scalar::Date,
        ("Date32", []) => Scalar::Date32,
        ("DateTime", rest) => Scalar::DateTime { digits: None, zone: zone(rest)? },
        ("DateTime64", [digits, rest @ ..]) => {
            Scalar::DateTime { digits: Some(number(digits, 9)?), zone: zone(rest)? }
        }
        ("Time", []) => Scalar::Time { digits: None },
        ("Time64", [digits]) => Scalar::Time { digits: Some(number(digits, 9)?) },
        (_, []) => {
            let bits = family.strip_prefix('U').unwrap_or(family).strip_prefix("Int")?;
            let bits = number(bits, 256).filter(|&bits| bits >= 8 && bits.is_power_of_two())?;
            Scalar::Integer { width: bits as usize / 8, signed: !family.starts_with('U') }
        }
        _ => return None,
    })
}

fn element(text: &str, depth: usize) -> Option<Element> {
    let (name, of) = match (unquote(text), text.split_once(char::is_whitespace)) {
        (Some((name, rest)), _) => (Some(String::from_utf8(name).ok()?), rest),
        (None, Some((name, rest))) if !name.contains('(') => (Some(name.to_owned()), rest),
        _ => (None, text),
    };
    Some(Element { name, of: ColumnType::at_depth(of, depth) })
}

/// Cuts at the commas that are outside quotes and parentheses, up to the end or to a parenthesis that was not
/// opened here. Also gives the text from there on.
pub fn split_list(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut arguments, mut start, mut at, mut open) = (Vec::new(), 0, 0, 0_usize);
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'\'' | b'`' | b'"' => at = text.len() - unquote(&text[at..])?.1.len() - 1,
            b'(' => open += 1,
            b')' if open == 0 => break,
            b')' => open -= 1,
            b',' if open == 0 => {
                arguments.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    arguments.extend(Some(text[start..at].trim()).filter(|last| !last.is_empty()));
    Some((arguments, &text[at..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quotes_hide_commas_and_parentheses() {
        let parsed =
            ColumnType::parse("Tuple(\n    `a, b)` Enum8('x\\', (' = -2, '' = 1),\n    c Decimal(9, 2))");
        let Form::Tuple(elements) = parsed.form else { panic!("{parsed:?}") };
        let symbols = vec![(Vec::new(), 1), (b"x', (".to_vec(), -2)];
        let found: Vec<_> = elements.iter().map(|each| (each.name.as_deref(), each.of.scalar())).collect();
        let (first, second) =
            (Scalar::Enum { width: 1, symbols }, Scalar::Decimal { precision: 9, scale: 2 });
        assert_eq!(found, [(Some("a, b)"), Some(&first)), (Some("c"), Some(&second))]);
    }

    #[test]
    fn strange_names_are_unsupported() {
        let deep = format!("{}Int8{}", "Array(".repeat(5000), ")".repeat(5000));
        for name in ["Int7", "IntervalDay", "Array(Dynamic)", "FixedString(0)", "Enum8()", "Tuple(", &deep] {
            assert!(!ColumnType::parse(name).is_supported(), "{name}");
        }
    }

    proptest! {
        #[test]
        fn no_name_panics(name in r"(Tuple\(|Enum8\(|Map\(|DateTime64\(|Int8|[(),'`\\ =é9x]){0,12}") {
            prop_assert_eq!(ColumnType::parse(&name).name, name.trim());
        }
    }
}
