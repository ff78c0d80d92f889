//! Between JSON and typed values.

use super::{as_text, compact, elements, float, member, members, unquote, write_string};
use crate::cast::{from_text, number, print};
use crate::error::Fault;
use crate::functions::map::distinct_keys;
use crate::types::{BOOLEAN, DOUBLE, Kind, Type};
use crate::value::{Computed, Value};

/// The type as JSON fills it: any part but a map's key may be null.
pub fn nullable(ty: &Type) -> Type {
    let mut children: Vec<Type> = ty.children.iter().map(nullable).collect();
    if ty.kind == Kind::Map {
        children[0].nullable = false;
    }
    Type::nested(ty.kind, children).named(&ty.name).or_null()
}

/// With `lenient`, what does not convert is null, and an object may have other keys than its struct.
pub fn read(document: &str, to: &Type, lenient: bool) -> Computed<'static> {
    match read_unchecked(document, to, lenient).and_then(|value| value.within(to.kind)) {
        Err(_) if lenient => Ok(Value::Null),
        result => result,
    }
}

fn read_unchecked(document: &str, to: &Type, lenient: bool) -> Computed<'static> {
    let numeric = to.kind.is_number() || to.kind == BOOLEAN;
    match (document.as_bytes()[0], to.kind) {
        (b'n', _) => Ok(Value::Null),
        (_, Kind::Json) => Ok(compact(document)?.into()),
        (_, Kind::Text) => Ok(as_text(document)?.map(String::from).into()),
        (b'[', Kind::List) => {
            let items = elements(document).map(|item| read(item, &to.children[0], lenient));
            items.collect::<Result<_, _>>().map(Value::List)
        }
        (b'{', Kind::Map) => {
            let entry = |(key, value)| {
                Ok(Value::List(vec![
                    read(key, &to.children[0], false)?,
                    read(value, &to.children[1], lenient)?,
                ]))
            };
            distinct_keys(members(document).map(entry).collect::<Result<_, Fault>>()?)
        }
        (first, Kind::Struct) if first == b'{' || lenient => read_struct(document, to, lenient),
        (b'[' | b'{', _) | (_, Kind::List | Kind::Map | Kind::Struct) => Err(Fault::INVALID),
        (b'"', kind) => from_text(&unquote(document)?, kind),
        (first @ (b't' | b'f'), kind) if numeric => number::convert(&(first == b't').into(), BOOLEAN, kind),
        (_, kind) if kind == BOOLEAN || (kind.is_integer() && document.contains(['.', 'e', 'E'])) => {
            number::convert(&number::parse(document, DOUBLE)?, DOUBLE, kind)
        }
        (_, kind) if numeric => number::parse(document, kind),
        _ => Err(Fault::INVALID),
    }
}

fn read_struct(document: &str, to: &Type, lenient: bool) -> Computed<'static> {
    if !lenient {
        for (key, _) in members(document) {
            let name = unquote(key)?;
            if !to.children.iter().any(|field| field.name == name) {
                return Err(format!("the struct has no field {key}").into());
            }
        }
    }
    let field = |field: &Type| match member(document, &field.name) {
        Some(value) => read(value, field, lenient),
        None if lenient => Ok(Value::Null),
        None => Err(format!("the object has no key \"{}\"", field.name).into()),
    };
    to.children.iter().map(field).collect::<Result<_, _>>().map(Value::List)
}

pub fn write(value: &Value, ty: &Type) -> Result<String, Fault> {
    let ty = ty.decoded();
    let member = |name: &str, value: &Value, ty: &Type| {
        let mut out = String::new();
        write_string(&mut out, name);
        Ok(format!("{out}:{}", write(value, ty)?))
    };
    let items = value.items().iter();
    let parts: Result<Vec<String>, Fault> = match (value, ty.kind) {
        (Value::Null, _) => return Ok("null".to_owned()),
        (Value::Float(value), _) if value.is_finite() => return Ok(float(*value)),
        (Value::Float(_), _) => return Err(Fault::new("JSON has no NaN or infinity")),
        (_, Kind::Json) => return compact(value.text()),
        // A double has all of these digits, and DuckDB spells it as one.
        (_, Kind::Decimal(..=15, scale)) => return Ok(float(number::to_float(value.wide(), scale))),
        // With room for a digit before the point, which JSON requires.
        (_, Kind::Decimal(_, scale)) => return Ok(print(value, &Kind::Decimal(scale + 1, scale).into())),
        (_, Kind::Boolean | Kind::Int(_) | Kind::Uint(_)) => return Ok(print(value, ty)),
        (_, Kind::List) => items.map(|item| write(item, &ty.children[0])).collect(),
        (_, Kind::Struct) => {
            items.zip(&ty.children).map(|(value, field)| member(&field.name, value, field)).collect()
        }
        (_, Kind::Map) => items
            .map(Value::items)
            .map(|entry| member(&print(&entry[0], &ty.children[0]), &entry[1], &ty.children[1]))
            .collect(),
        _ => {
            let mut out = String::new();
            write_string(&mut out, &print(value, ty));
            return Ok(out);
        }
    };
    let inside = parts?.join(",");
    Ok(if ty.kind == Kind::List { format!("[{inside}]") } else { format!("{{{inside}}}") })
}
