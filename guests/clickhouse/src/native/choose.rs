//! Decides how a column of the rows becomes one of the table, or that it cannot.

use std::ops::RangeInclusive;

use cofferdam_sdk::{DataType, Field, I256};

use super::number::Rescale;
use super::scalar::{Conversion, ScalarWriter};
use super::writer::{Nulls, Part, Values, Writer};
use crate::plan::Rules;
use crate::sql::excerpt;
use crate::types::{ColumnType, Element, Form, Scalar};

const DAY: i64 = 86_400;
/// 1900-01-01 and 2299-12-31. Outside these, a server may store a value and show another.
const FIRST_DAY: i64 = -25_567;
const LAST_DAY: i64 = 120_529;
const UTC_NAMES: [&str; 6] = ["UTC", "Etc/UTC", "UCT", "GMT", "Etc/GMT", "Universal"];

/// Why no row of a schema can go into the table.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(pub String);

impl Writer {
    pub fn new(field: &Field, target: &ColumnType, rules: Rules) -> Result<Self, Misfit> {
        if !target.is_supported() {
            return Err(Misfit(format!(
                "the sink cannot write {}; fill it from another column with a DEFAULT expression",
                shown(target)
            )));
        }
        let (inner, is_marked) = match &target.form {
            Form::Nullable(inner) => (&**inner, true),
            _ => (target, false),
        };
        let child = |index: usize, target| Self::new(&field.children[index], target, rules);
        let values = match (field.data_type, &inner.form) {
            (DataType::Null, _) => Values::Blank(inner.clone()),
            (_, Form::Scalar(scalar)) => Values::Scalar(scalar_writer(field, scalar, inner)?),
            (_, Form::LowCardinality(keys)) => {
                let scalar = keys.scalar().ok_or_else(|| mismatch(field, target))?;
                Values::LowCardinality(scalar_writer(field, scalar, inner)?)
            }
            (DataType::List, Form::Array(item)) => Values::Array(vec![child(0, item)?]),
            (DataType::Map, Form::Array(entry)) => match &entry.form {
                Form::Tuple(pair) if pair.len() == 2 => {
                    Values::Array(vec![child(0, &pair[0].of)?, child(1, &pair[1].of)?])
                }
                _ => return Err(mismatch(field, target)),
            },
            (DataType::Struct, Form::Tuple(elements)) => tuple(field, inner, elements, rules)?,
            _ => return Err(mismatch(field, target)),
        };
        let mut writer = Self::of(field, inner, values, rules);
        if target.is_nullable() {
            writer.nulls = if is_marked { Nulls::Mark } else { Nulls::Fill };
        }
        Ok(writer)
    }

    /// Writes one field of the structs in a list, as an array.
    pub fn for_member(
        list: &Field,
        member: usize,
        target: &ColumnType,
        rules: Rules,
    ) -> Result<Self, Misfit> {
        let Form::Array(of) = &target.form else { return Err(mismatch(list, target)) };
        let item = &list.children[0];
        let part = Part::Field(member, Self::new(&item.children[member], of, rules)?.into());
        let items = Self::of(item, target, Values::Tuple(vec![part]), rules);
        Ok(Self::of(list, target, Values::Array(vec![items]), rules))
    }

    fn of(field: &Field, target: &ColumnType, values: Values, rules: Rules) -> Self {
        let is_container = matches!(target.form, Form::Array(_) | Form::Tuple(_));
        let fills = rules.null_as_empty && (is_container || field.data_type.is_nested());
        let nulls = if fills { Nulls::Fill } else { Nulls::Refuse };
        Self { field: field.clone(), type_name: shown(target), nulls, values }
    }
}

fn shown(target: &ColumnType) -> String {
    excerpt(target.name.as_bytes(), 120)
}

fn mismatch(field: &Field, target: &ColumnType) -> Misfit {
    let (source, target) = (excerpt(field.type_name().as_bytes(), 120), shown(target));
    Misfit(format!("{source} cannot be stored as {target}; convert it in a transform, or change the column"))
}

/// Elements go by name if they have names, and otherwise by position.
fn tuple(field: &Field, target: &ColumnType, elements: &[Element], rules: Rules) -> Result<Values, Misfit> {
    let is_named = elements.iter().any(|element| element.name.is_some());
    if !is_named && elements.len() != field.children.len() {
        return Err(mismatch(field, target));
    }
    let has_place =
        |child: &&Field| elements.iter().any(|element| element.name.as_ref() == Some(&child.name));
    if is_named && !rules.ignores_unknown {
        if let Some(Field { name, .. }) = field.children.iter().find(|child| !has_place(child)) {
            let remedy = "add it there, or set `schema_changes: ignore`";
            return Err(Misfit(format!("{} has no element `{name}`; {remedy}", shown(target))));
        }
    } else if elements.is_empty() {
        return Ok(Values::Blank(target.clone()));
    }
    let part = |(position, Element { name, of }): (usize, &Element)| {
        let by_name = |name| field.children.iter().position(|child| child.name == name);
        let label = name.clone().unwrap_or_else(|| (position + 1).to_string());
        match name.as_deref().map_or(Some(position), by_name) {
            Some(index) => match Writer::new(&field.children[index], of, rules) {
                Ok(writer) => Ok(Part::Field(index, writer.into())),
                Err(misfit) => Err(Misfit(format!("element `{label}`: {misfit}"))),
            },
            None if of.is_nullable() => Ok(Part::Blank(of.clone())),
            None => {
                Err(Misfit(format!("the rows have nothing for the element `{label}`, which is not Nullable")))
            }
        }
    };
    elements.iter().enumerate().map(part).collect::<Result<_, _>>().map(Values::Tuple)
}

fn scalar_writer(whole: &Field, target: &Scalar, named: &ColumnType) -> Result<ScalarWriter, Misfit> {
    let field = if whole.data_type == DataType::Dictionary { &whole.children[0] } else { whole };
    if let (DataType::LocalTimestamp(_) | DataType::Date, Scalar::DateTime { zone: Some(zone), .. }) =
        (field.data_type, target)
        && !UTC_NAMES.contains(&zone.as_str())
    {
        return Err(Misfit(format!(
            "{} has no time zone, and {} would show it shifted; make it an instant in a transform, or use a \
             column in UTC",
            field.data_type,
            shown(named)
        )));
    }
    let conversion = conversion(field.data_type, target).ok_or_else(|| mismatch(whole, named))?;
    Ok(ScalarWriter { field: field.clone(), target: target.clone(), conversion })
}

fn conversion(source: DataType, target: &Scalar) -> Option<Conversion> {
    use DataType as From;
    use Scalar as To;
    Some(match (source, target) {
        (From::Float32, To::Float32) | (From::Float64, To::Float64) => Conversion::Copy,
        (From::Float32 | From::Float64, To::Float32 | To::Float64) => Conversion::Float,
        (_, To::Float32 | To::Float64) if is_integer(source) => Conversion::Float,
        (From::Text | From::Json | From::Bytes, To::String) => Conversion::Strings,
        (From::FixedBytes(_) | From::Uuid | From::Time(_), To::String) => Conversion::Spell,
        (From::Text | From::Json | From::Struct | From::Map, To::Json) => Conversion::Spell,
        (From::FixedBytes(own), To::FixedString(width)) if own as usize == *width => Conversion::Copy,
        (From::Text | From::Json | From::Bytes, To::FixedString(_))
        | (From::Text, To::Enum { .. })
        | (From::Text | From::Bytes, To::Uuid | To::Ipv4 | To::Ipv6)
        | (From::Uuid | From::FixedBytes(16), To::Uuid)
        | (From::FixedBytes(4), To::Ipv4)
        | (From::FixedBytes(4 | 16), To::Ipv6) => Conversion::Parse,
        _ => {
            Conversion::Rescale(Rescale::new(source, ratio(source, target)?, range(target)?, target.width()?))
        }
    })
}

fn is_integer(source: DataType) -> bool {
    use DataType::*;
    matches!(source, Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64)
}

fn power_of_ten(digits: u32) -> I256 {
    I256::new(10).pow(digits)
}

/// How many of the target's units make one of the source's, as a fraction. `None` if they measure different things.
fn ratio(source: DataType, target: &Scalar) -> Option<(I256, I256)> {
    let (from, to) = match (source, target) {
        (DataType::Boolean, Scalar::Bool | Scalar::Integer { .. }) => (0, 0),
        (DataType::Date, Scalar::Date | Scalar::Date32) => (0, 0),
        (_, Scalar::Bool | Scalar::Integer { .. } | Scalar::Ipv4) if is_integer(source) => (0, 0),
        (_, Scalar::Decimal { scale, .. }) if is_integer(source) => (0, *scale),
        (DataType::Decimal { scale, .. }, Scalar::Integer { .. }) => (scale.into(), 0),
        (DataType::Decimal { scale: own, .. }, Scalar::Decimal { scale, .. }) => (own.into(), *scale),
        (DataType::Timestamp(unit) | DataType::LocalTimestamp(unit), Scalar::DateTime { digits, .. })
        | (DataType::Time(unit), Scalar::Time { digits }) => (unit.digits(), digits.unwrap_or(0)),
        (DataType::Date, Scalar::DateTime { digits, .. }) => {
            return Some((power_of_ten(digits.unwrap_or(0)) * I256::from(DAY), I256::ONE));
        }
        _ => return None,
    };
    Some((power_of_ten(to.saturating_sub(from)), power_of_ten(from.saturating_sub(to))))
}

/// In the target's own unit.
fn range(target: &Scalar) -> Option<RangeInclusive<I256>> {
    let bits = target.width()? as u32 * 8;
    let signed_max = I256::MAX >> (256_u32.checked_sub(bits)?);
    Some(match *target {
        Scalar::Bool => I256::ZERO..=I256::ONE,
        Scalar::Decimal { precision, .. } => 1 - power_of_ten(precision)..=power_of_ten(precision) - 1,
        Scalar::Date32 => FIRST_DAY.into()..=LAST_DAY.into(),
        Scalar::DateTime { digits: Some(digits), .. } => {
            let start_of = |day: i64| I256::from(day * DAY) * power_of_ten(digits);
            start_of(FIRST_DAY)..=signed_max.min(start_of(LAST_DAY + 1) - 1)
        }
        Scalar::Integer { signed: true, .. } | Scalar::Time { .. } => !signed_max..=signed_max,
        _ => I256::ZERO..=signed_max.saturating_mul(I256::new(2)).saturating_add(I256::ONE),
    })
}
