//! Casts: which exist, and what each does to a value.

pub mod number;
mod print;

use std::rc::Rc;

use cofferdam_sdk::TimeUnit;

pub use self::print::{float_digits, print, quote};
use crate::error::{Fault, Result, refuse};
use crate::expr::{Call, Expr};
use crate::functions::map::distinct_keys;
use crate::json;
use crate::time::{Interval, parse};
use crate::types::{BIGINT, DOUBLE, INTEGER, Kind, Type};
use crate::value::{Computed, Value};
use crate::vector::{NO_ROW, View, loops};

/// With `lenient`, a value that does not convert becomes null.
pub fn cast(arg: &Expr, to: &Type, lenient: bool) -> Result<Expr> {
    if arg.ty.same_as(to) {
        return Ok(if arg.literal {
            Expr::constant(&arg.as_constant().unwrap_or_default(), to.kind)
        } else {
            arg.clone()
        });
    }
    if arg.ty.kind == Kind::Dictionary {
        let values = arg.ty.children[0].clone();
        let decoded = Call::of_columns("cast", decode_dictionary).light(true).bind(vec![arg.clone()], values);
        return cast(&decoded, to, lenient);
    }
    let from = arg.ty.plain();
    let Some(result) = result_type(&from, to, lenient) else {
        let advice = if from.kind == Kind::Text { "; cast it to JSON first" } else { "" };
        refuse!("there is no cast from {from} to {to}{advice}");
    };
    let (kinds, to) = ((arg.ty.kind, to.kind), result.clone());
    Ok(Call::new("cast", move |args| convert(&args[0], &from, &to, lenient))
        .with_loop(move |args, len| convert_all(&args[0], len, kinds))
        .light(matches!(kinds, (INTEGER, BIGINT) | (INTEGER | BIGINT | Kind::Float, DOUBLE)))
        .bind(vec![arg.clone()], result))
}

fn decode_dictionary(args: &[View], len: usize) -> View {
    let (view, values) = (&args[0], &args[0].base.children[0]);
    // An extra null among the values keeps the result a view of the few.
    let with_null = values.gather_or_null(&(0..values.len as u32).chain([NO_ROW]).collect::<Vec<_>>());
    let index = |row| if view.is_null(row) { values.len as u32 } else { view.base.get(view.index(row)) };
    View::picked(Rc::new(with_null), (0..len).map(index).collect())
}

/// `to`, nullable wherever a null can come of the cast. None if there is no such cast.
fn result_type(from: &Type, to: &Type, lenient: bool) -> Option<Type> {
    let children = match (from.kind, to.kind) {
        (Kind::Null, _) => return Some(to.plain().or_null()),
        (Kind::Json, kind) if !matches!(kind, Kind::Text | Kind::Json) => return Some(json::nullable(to)),
        (Kind::List, Kind::List) => vec![result_type(&from.children[0], &to.children[0], lenient)?],
        (Kind::Map, Kind::Map) => vec![
            result_type(&from.children[0], &to.children[0], false)?.with_nulls(false),
            result_type(&from.children[1], &to.children[1], lenient)?,
        ],
        (Kind::Struct, Kind::Struct) => {
            to.children.iter().find_map(|field| from.position(&field.name))?;
            let field = |field: &Type| match from.position(&field.name) {
                Some(source) => result_type(&from.children[source], field, lenient),
                None => Some(field.plain().or_null()),
            };
            to.children.iter().map(field).collect::<Option<_>>()?
        }
        (from, to) if converts(from, to) => Vec::new(),
        _ => return None,
    };
    let may_fail = from.kind != to.kind && to.kind != Kind::Text || to.kind == Kind::Map;
    Some(Type::nested(to.kind, children).named(&to.name).with_nulls(from.nullable || (lenient && may_fail)))
}

fn converts(from: Kind, to: Kind) -> bool {
    let is_numeric = |kind: Kind| kind.is_number() || kind == Kind::Boolean;
    match (from, to) {
        (_, Kind::Text | Kind::Json) | (Kind::Uuid, Kind::Blob) | (Kind::Blob, Kind::Uuid) => true,
        (Kind::Text, _) => !to.is_nested(),
        (Kind::Time(_) | Kind::Timestamp(_) | Kind::Instant(_), Kind::Time(_)) => true,
        _ => from == to || (is_numeric(from) && is_numeric(to)) || (from.is_moment() && to.is_moment()),
    }
}

/// Both types are plain, and there is a cast between them.
pub fn convert<'a>(value: &Value<'a>, from: &Type, to: &Type, lenient: bool) -> Computed<'a> {
    match convert_unchecked(value, from, to, lenient).and_then(|value| value.within(to.kind)) {
        Err(fault) if lenient && fault != Fault::TOO_LARGE => Ok(Value::Null),
        result => result,
    }
}

fn convert_unchecked<'a>(value: &Value<'a>, from: &Type, to: &Type, lenient: bool) -> Computed<'a> {
    let child =
        |value, index: usize, lenient| convert(value, &from.children[index], &to.children[index], lenient);
    let items = value.items().iter();
    Ok(match (from.kind, to.kind) {
        _ if value.is_null() => Value::Null,
        (Kind::List, Kind::List) => {
            Value::List(items.map(|item| child(item, 0, lenient)).collect::<Result<_, _>>()?)
        }
        (Kind::Map, Kind::Map) => {
            let mut entries = Vec::new();
            for entry in items.map(Value::items) {
                entries.push(Value::List(vec![child(&entry[0], 0, false)?, child(&entry[1], 1, lenient)?]));
            }
            if from.children[0].same_as(&to.children[0]) {
                Value::List(entries)
            } else {
                distinct_keys(entries)?
            }
        }
        (Kind::Struct, Kind::Struct) => {
            let field = |field: &Type| match from.position(&field.name) {
                Some(source) => convert(&value.items()[source], &from.children[source], field, lenient),
                None => Ok(Value::Null),
            };
            Value::List(to.children.iter().map(field).collect::<Result<_, _>>()?)
        }
        (from, to) if from == to => value.clone(),
        (Kind::Json, Kind::Text) | (Kind::Uuid, Kind::Blob) => value.clone(),
        (Kind::Blob, Kind::Uuid) if value.bytes().len() == 16 => value.clone(),
        (Kind::Blob, Kind::Uuid) => return Err(Fault::INVALID),
        (Kind::Text, Kind::Json) => json::validate(value.text()).map(|()| value.clone())?,
        (Kind::Json, _) => json::read(value.text().trim_ascii(), to, lenient)?,
        (_, Kind::Json) => json::write(value, from)?.into(),
        (_, Kind::Text) => print(value, from).into(),
        (Kind::Text, to) => from_text(value.text(), to)?,
        (from, to) if from.is_moment() || matches!(from, Kind::Time(_)) => {
            convert_time(value.long(), from, to).into()
        }
        (from, to) => number::convert(value, from, to)?,
    })
}

pub fn from_text(text: &str, to: Kind) -> Computed<'static> {
    let in_unit = |nanos: i128, unit: TimeUnit| match unit {
        TimeUnit::Nano => nanos,
        _ => change_unit(nanos.div_euclid(1000), TimeUnit::Micro, unit),
    };
    let value = match to {
        Kind::Boolean => match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Some(true.into()),
            "false" | "f" | "no" | "n" | "0" => Some(false.into()),
            _ => None,
        },
        Kind::Blob => unescape(text).map(Value::from),
        Kind::Uuid => {
            let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
            unhex(&bare.replace('-', "")).filter(|bytes| bytes.len() == 16).map(Value::from)
        }
        Kind::Date => parse::timestamp(text).map(|(clock, _)| clock.div_euclid(86_400 * parse::NANOS).into()),
        Kind::Time(unit) => parse::time(text).map(|time| in_unit(time, unit).into()),
        Kind::Timestamp(unit) => parse::timestamp(text).map(|(clock, _)| in_unit(clock, unit).into()),
        Kind::Instant(unit) => {
            parse::timestamp(text).map(|(clock, offset)| in_unit(clock - offset, unit).into())
        }
        Kind::Interval => Interval::parse(text).map(Value::from),
        _ => return number::parse(text, to),
    };
    value.ok_or(Fault::INVALID)
}

/// Takes an even number of digits.
pub fn unhex(digits: &str) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let nibble = |digit: u8| char::from(digit).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((nibble(high)? << 4 | nibble(low)?) as u8)).collect()
}

/// ASCII, in which `\xFF` is a byte.
fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut parts = text.is_ascii().then(|| text.split('\\'))?;
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
        bytes.extend(unhex(digits)?.into_iter().chain(rest.bytes()));
    }
    Some(bytes)
}

/// Rounds to the nearest, and a half away from 1970.
pub fn change_unit(ticks: i128, from: TimeUnit, to: TimeUnit) -> i128 {
    if to >= from {
        return ticks * i128::from(to.per_second() / from.per_second());
    }
    let divisor = i128::from(from.per_second() / to.per_second());
    (ticks + ticks.signum() * (divisor / 2)) / divisor
}

fn convert_time(ticks: i64, from: Kind, to: Kind) -> i128 {
    let unit = |kind| match kind {
        Kind::Time(unit) | Kind::Timestamp(unit) | Kind::Instant(unit) => unit,
        _ => TimeUnit::Second,
    };
    let (ticks, day) =
        (if from == Kind::Date { ticks * 86_400 } else { ticks }, 86_400 * unit(from).per_second());
    match to {
        Kind::Date => ticks.div_euclid(day).into(),
        Kind::Time(to) => {
            i128::from(ticks.rem_euclid(day)) * i128::from(to.per_second())
                / i128::from(unit(from).per_second())
        }
        _ => change_unit(ticks.into(), unit(from), unit(to)),
    }
}

fn convert_all(view: &View, len: usize, (from, to): (Kind, Kind)) -> Option<View> {
    macro_rules! each {
        ($from:ty, $convert:expr) => {
            loops::map(view, len, to, |bytes| {
                $convert(<$from>::from_le_bytes(bytes)).map(|to| to.to_le_bytes())
            })
        };
    }
    match (from, to) {
        (INTEGER, BIGINT) => each!(i32, |value| Some(i64::from(value))),
        (INTEGER, DOUBLE) => each!(i32, |value| Some(f64::from(value))),
        (BIGINT, INTEGER) => each!(i64, |value| i32::try_from(value).ok()),
        (BIGINT, DOUBLE) => each!(i64, |value| Some(value as f64)),
        (Kind::Float, DOUBLE) => each!(f32, |value| Some(f64::from(value))),
        (Kind::Timestamp(old) | Kind::Instant(old), Kind::Timestamp(new) | Kind::Instant(new))
            if old <= new =>
        {
            let factor = new.per_second() / old.per_second();
            each!(i64, |value: i64| value.checked_mul(factor))
        }
        _ => None,
    }
}
