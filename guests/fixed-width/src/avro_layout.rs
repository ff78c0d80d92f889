//! Reads a layout from an Avro record schema whose fields have a `len`.
//!
//! An Avro library would refuse column names that are not identifiers, and drop the attributes of
//! primitive types, which are the whole point here.

use std::collections::HashSet;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{DataType, OptionFile, TimeUnit};
use serde_json::{Map, Value};

use crate::layout::{Kind, Layout, MAX_WIDTH, Slot};
use crate::value::{DecimalFormat, Temporal, TemporalFormat};

type Object = Map<String, Value>;

const ATTRIBUTES: [&str; 16] = [
    "name",
    "type",
    "len",
    "logicalType",
    "precision",
    "scale",
    "size",
    "symbols",
    "pattern",
    "implied_point",
    "decimal_mark",
    "doc",
    "namespace",
    "aliases",
    "default",
    "order",
];

/// How other tools' layouts begin the names of attributes that change a value, and what is read here.
const FOREIGN_ATTRIBUTES: [(&str, &str); 8] = [
    ("implied", "write `implied_point`"),
    ("format", "write `pattern`"),
    ("dateformat", "write `pattern`"),
    ("decimal", "write `scale`, `implied_point` or `decimal_mark`"),
    ("timezone", "zones are not read; use a `local-timestamp`, or text with an offset"),
    ("tz", "zones are not read; use a `local-timestamp`, or text with an offset"),
    ("offset", "fields follow each other; fill a gap with a field of type null"),
    ("start", "fields follow each other; fill a gap with a field of type null"),
];

/// One record, or each of a union's. An error names the file, and the field where there is one.
pub fn read(file: &OptionFile) -> Result<Vec<Layout>, String> {
    let json = without_trailing_commas(&file.text()?);
    serde_json::from_slice(&json)
        .map_err(|error| format!("the layout must be an Avro schema, which is JSON: {error}"))
        .and_then(|schema| match &schema {
            Value::Array(records) if !records.is_empty() => records
                .iter()
                .zip(1..)
                .map(|(record, number)| {
                    read_record(record).map_err(|message| format!("record {number}: {message}"))
                })
                .collect(),
            _ => Ok(vec![read_record(&schema)?]),
        })
        .map_err(|message| format!("{}: {message}", file.path))
}

/// Spaces take the commas' place, so that a syntax error keeps its line and column.
fn without_trailing_commas(json: &str) -> Vec<u8> {
    let mut bytes = json.as_bytes().to_vec();
    let (mut in_string, mut escaped, mut comma) = (false, false, None);
    for (at, byte) in json.bytes().enumerate() {
        if in_string {
            in_string = escaped || byte != b'"';
            escaped = !escaped && byte == b'\\';
        } else if !byte.is_ascii_whitespace() {
            if let (Some(comma), b']' | b'}') = (comma, byte) {
                bytes[comma] = b' ';
            }
            comma = (byte == b',').then_some(at);
            in_string = byte == b'"';
        }
    }
    bytes
}

fn read_record(schema: &Value) -> Result<Layout, String> {
    let (Some("record"), Some(fields)) = (schema["type"].as_str(), schema["fields"].as_array()) else {
        return Err(r#"the layout must be a record: {"type": "record", "name": ..., "fields": [...]}"#.into());
    };
    let full_name = schema["name"].as_str().map(|name| match schema["namespace"].as_str() {
        Some(namespace) if !namespace.is_empty() && !name.contains('.') => format!("{namespace}.{name}"),
        _ => name.to_owned(),
    });
    let slots = fields.iter().zip(1..).map(|(field, number)| match (field, field["name"].as_str()) {
        (Value::Object(field), Some(name)) if !name.is_empty() => {
            read_field(name, field).map_err(|message| format!("field `{name}`: {message}"))
        }
        _ => Err(format!("field {number} has no `name`")),
    });
    Layout::new(full_name, slots.collect::<Result<_, _>>()?)
}

fn read_field(name: &str, field: &Object) -> Result<Slot, String> {
    let declared = Declared::unwrap(field)?;
    declared.check_attributes(name)?;
    let kind = declared.kind()?;
    let width = declared.number("len", 1, MAX_WIDTH)?.ok_or_else(|| {
        format!(r#"it has no `len`; give its width, as in {{"type": "{}", "len": 8}}"#, declared.base)
    })?;
    let misplaced = [
        ("pattern", "dates and times", matches!(kind, Kind::Temporal(_))),
        ("implied_point", "decimals", matches!(kind, Kind::Decimal(_))),
        (
            "decimal_mark",
            "decimals, floats and doubles",
            matches!(kind, Kind::Decimal(_) | Kind::Float { .. } | Kind::Double { .. }),
        ),
    ];
    for (attribute, types, applies) in misplaced {
        if !applies && declared.get(attribute)?.is_some() {
            return Err(format!("`{attribute}` applies only to {types}; is `logicalType` missing?"));
        }
    }
    if matches!(kind, Kind::FixedBytes(size) if size as usize != width) {
        return Err("the `size` of a fixed must equal its `len`".into());
    }
    let doc = declared.objects.iter().find_map(|object| object.get("doc")?.as_str()).map(str::to_owned);
    let pattern = declared.text("pattern")?.map(str::to_owned);
    Ok(Slot { name: name.to_owned(), doc, pattern, kind, nullable: declared.nullable, width })
}

/// A field's type without its wrapping.
struct Declared<'a> {
    base: &'a str,
    nullable: bool,
    /// The field, and each object on the way to `base`. An attribute may stand in any of them.
    objects: Vec<&'a Object>,
}

impl<'a> Declared<'a> {
    fn unwrap(field: &'a Object) -> Result<Self, String> {
        let is_null = |branch: &&Value| *branch == "null" || branch["type"] == "null";
        let (mut objects, mut nullable, mut inner) = (vec![field], false, field.get("type"));
        loop {
            match inner {
                Some(Value::String(base)) => return Ok(Self { base, nullable, objects }),
                Some(Value::Object(object)) => {
                    objects.push(object);
                    inner = object.get("type");
                }
                Some(Value::Array(branches)) => {
                    let (nulls, others): (Vec<_>, Vec<_>) = branches.iter().partition(is_null);
                    if others.len() > 1 {
                        return Err("a union may hold only null and one other type, because the text does \
                                    not say which type it has"
                            .into());
                    }
                    nullable |= !nulls.is_empty();
                    inner = others.first().or(nulls.first()).copied();
                }
                _ => return Err(r#"it needs a `type`, such as {"type": "string", "len": 8}"#.into()),
            }
        }
    }

    /// Avro allows any attribute, but ignoring one that was meant to count would change values in silence.
    fn check_attributes(&self, field: &str) -> Result<(), String> {
        let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
        // A dotted name belongs to some other tool, as in `connect.name`.
        let is_unknown = |name: &&String| !ATTRIBUTES.contains(&name.as_str()) && !name.contains('.');
        for name in self.objects.iter().flat_map(|object| object.keys()).filter(is_unknown) {
            let is_meant =
                |known: &&str| strsim::osa_distance(&plain(known), &plain(name)) <= known.len() / 5;
            if let Some(known) = ATTRIBUTES.into_iter().find(is_meant) {
                return Err(format!("`{name}` is not an attribute; write `{known}`"));
            }
            if let Some((_, advice)) =
                FOREIGN_ATTRIBUTES.iter().find(|(start, _)| plain(name).starts_with(start))
            {
                return Err(format!("`{name}` is not an attribute; {advice}"));
            }
            host::log(Level::Warn, &format!("the layout's field `{field}` has `{name}`, which is ignored"));
        }
        Ok(())
    }

    fn get(&self, attribute: &str) -> Result<Option<&'a Value>, String> {
        let mut values = self.objects.iter().filter_map(|object| object.get(attribute));
        let first = values.next();
        match (first, values.find(|&other| Some(other) != first)) {
            (Some(first), Some(other)) => Err(format!("`{attribute}` is both {first} and {other}; keep one")),
            _ => Ok(first),
        }
    }

    fn typed<T>(
        &self,
        attribute: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let convert =
            |value| convert(value).ok_or_else(|| format!("`{attribute}` must be {expected}, not {value}"));
        self.get(attribute)?.map(convert).transpose()
    }

    fn text(&self, attribute: &str) -> Result<Option<&'a str>, String> {
        self.typed(attribute, "a string", Value::as_str)
    }

    fn number(&self, attribute: &str, least: usize, most: usize) -> Result<Option<usize>, String> {
        self.typed(attribute, &format!("a whole number from {least} to {most}"), |value| {
            // Some tools write every number with a point.
            let whole = value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0)? as usize;
            (least..=most).contains(&whole).then_some(whole)
        })
    }

    fn mark(&self) -> Result<u8, String> {
        let mark = self.typed("decimal_mark", r#""." or ",""#, |value| match value.as_str()?.as_bytes() {
            &[mark @ (b'.' | b',')] => Some(mark),
            _ => None,
        });
        Ok(mark?.unwrap_or(b'.'))
    }

    fn kind(&self) -> Result<Kind, String> {
        if let Some(logical) = self.text("logicalType")? {
            return self.logical_kind(logical);
        }
        Ok(match self.base {
            "null" => Kind::Filler,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float { mark: self.mark()? },
            "double" => Kind::Double { mark: self.mark()? },
            "bytes" => Kind::Bytes,
            "string" => Kind::Text,
            "fixed" => {
                Kind::FixedBytes(self.number("size", 1, MAX_WIDTH)?.ok_or("a fixed needs a `size`")? as u32)
            }
            "enum" => Kind::Enum(self.symbols()?),
            other => {
                return Err(format!(
                    "a fixed-width field cannot have the type `{other}`; use string, int, long, float, \
                     double, boolean, bytes, fixed, enum or null, with a `logicalType` for a date, a time \
                     or a decimal"
                ));
            }
        })
    }

    fn logical_kind(&self, logical: &str) -> Result<Kind, String> {
        let (kind, bases) = match (logical, temporal_named(logical)) {
            ("decimal", _) => (Kind::Decimal(self.decimal()?), ["bytes", "fixed"]),
            ("uuid", _) => (Kind::Uuid, ["string", "fixed"]),
            (_, Some(temporal)) => {
                (Kind::Temporal(TemporalFormat::new(temporal, self.text("pattern")?)?), ["int", "long"])
            }
            (_, None) => {
                return Err(format!(
                    "the logical type `{logical}` is not known; use decimal, uuid, date, or one of time, \
                     timestamp and local-timestamp followed by -millis, -micros or -nanos"
                ));
            }
        };
        if !bases.contains(&self.base) {
            let ([first, second], base) = (bases, self.base);
            return Err(format!("the logical type `{logical}` goes with {first} or {second}, not {base}"));
        }
        Ok(kind)
    }

    fn decimal(&self) -> Result<DecimalFormat, String> {
        let precision = self.number("precision", 1, DataType::MAX_DECIMAL_PRECISION.into())?;
        let precision = precision.ok_or("a decimal needs a `precision`")?;
        Ok(DecimalFormat {
            precision: precision as u8,
            scale: self.number("scale", 0, precision)?.unwrap_or(0) as u8,
            implied_point: self.typed("implied_point", "true or false", Value::as_bool)?.unwrap_or(false),
            mark: self.mark()?,
        })
    }

    fn symbols(&self) -> Result<Vec<String>, String> {
        let symbols = self.typed("symbols", "a list of different strings", |value| {
            let mut seen = HashSet::new();
            let symbol = |value: &'a Value| value.as_str().filter(|&symbol| seen.insert(symbol));
            let symbols: Vec<&str> = value.as_array()?.iter().map(symbol).collect::<Option<_>>()?;
            (!symbols.is_empty()).then(|| symbols.into_iter().map(str::to_owned).collect())
        });
        Ok(symbols?.ok_or("an enum needs `symbols`")?)
    }
}

fn temporal_named(logical: &str) -> Option<Temporal> {
    if logical == "date" {
        return Some(Temporal::Date);
    }
    let (family, unit) = logical.rsplit_once('-')?;
    let unit = match unit {
        "millis" => TimeUnit::Milli,
        "micros" => TimeUnit::Micro,
        "nanos" => TimeUnit::Nano,
        _ => return None,
    };
    match family {
        "time" => Some(Temporal::Time(unit)),
        "timestamp" => Some(Temporal::Instant(unit)),
        "local-timestamp" => Some(Temporal::Local(unit)),
        _ => None,
    }
}
