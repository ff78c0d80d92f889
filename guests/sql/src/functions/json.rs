//! Functions of JSON. Each also takes VARCHAR, and rejects a row in which that is not JSON.

use super::map::struct_type;
use super::{Function, MANY, constant_text, fixed, generic, mismatch, taking};
use crate::coerce::coerce;
use crate::error::{Fault, Result, refuse};
use crate::expr::{Call, Expr};
use crate::json::{self, Path};
use crate::syntax::parse_type;
use crate::types::{BIGINT, BOOLEAN, JSON, Kind, TEXT, Type, UBIGINT};
use crate::value::{Computed, Value};

pub const FUNCTIONS: &[Function] = &[
    generic("-> json_extract json_extract_path", 2, 2, |name, args| {
        at_path(name, &args, JSON.into(), extract)
    }),
    generic("->> json_extract_string json_extract_path_text", 2, 2, |name, args| {
        at_path(name, &args, Type::from(TEXT).or_null(), |found| json::as_text(found).map(Value::from))
    }),
    generic("json_value", 2, 2, |name, args| {
        let scalar: Reader =
            |found| if found.starts_with(['[', '{', 'n']) { Ok(Value::Null) } else { extract(found) };
        at_path(name, &args, Type::from(TEXT).or_null(), scalar)
    }),
    generic("json_type", 1, 2, |name, args| {
        at_path(name, &args, TEXT.into(), |found| Ok(json::type_name(found).into()))
    }),
    generic("json_array_length", 1, 2, |name, args| {
        at_path(name, &args, UBIGINT.into(), |found| Ok(json::elements(found).count().into()))
    }),
    generic("json_keys", 1, 2, |name, args| {
        at_path(name, &args, Type::list(TEXT), |found| {
            let keys = json::members(found).map(|(key, _)| json::unquote(key).map(Value::Text));
            keys.collect::<Result<_, _>>().map(Value::List)
        })
    }),
    fixed("json_exists", &[JSON, TEXT], BOOLEAN, |a| {
        Ok((!Path::parse(a[1].text())?.all(a[0].text()).is_empty()).into())
    }),
    fixed("json_contains", &[JSON, JSON], BOOLEAN, |a| {
        json::contains(a[0].text().trim_ascii(), a[1].text().trim_ascii(), 0).map(Value::from)
    }),
    fixed("json_valid", &[TEXT], BOOLEAN, |a| Ok(json::validate(a[0].text()).is_ok().into())),
    fixed("json", &[JSON], JSON, |a| extract(a[0].text())),
    generic("to_json json_quote", 1, 1, |name, args| {
        let ty = args[0].ty.clone();
        Ok(Call::new(name, move |a| json::write(&a[0], &ty).map(Value::from)).bind(args, JSON))
    }),
    generic("json_array", 0, MANY, |name, args| {
        let types: Vec<Type> = args.iter().map(|arg| arg.ty.clone()).collect();
        let call = Call::new(name, move |a| Ok(format!("[{}]", write_each(a, &types)?.join(",")).into()));
        Ok(call.taking_nulls().bind(args, JSON))
    }),
    generic("json_object", 0, MANY, |name, args| {
        if !args.len().is_multiple_of(2) || args.iter().step_by(2).any(|key| key.kind() != TEXT) {
            refuse!("`{name}` takes keys and values in turn, and each key is a VARCHAR");
        }
        let types: Vec<Type> = args.iter().map(|arg| arg.ty.clone()).collect();
        let call = Call::new(name, move |a| {
            if a.iter().step_by(2).any(Value::is_null) {
                return Err(Fault::new("a key is null"));
            }
            let members: Vec<String> =
                write_each(a, &types)?.chunks(2).map(|member| member.join(":")).collect();
            Ok(format!("{{{}}}", members.join(",")).into())
        });
        Ok(call.taking_nulls().bind(args, JSON))
    }),
    generic("json_merge_patch", 2, 2, |name, args| {
        let ty = Type::from(JSON).with_nulls(args[1].ty.nullable);
        let call = Call::new(name, |a| match a {
            [_, Value::Null] => Ok(Value::Null),
            [Value::Null, patch] => extract(patch.text()),
            _ => json::merge_patch(a[0].text().trim_ascii(), a[1].text().trim_ascii(), 0).map(Value::from),
        });
        Ok(call.taking_nulls().bind(taking(name, &args, &[JSON, JSON])?, ty))
    }),
    generic("from_json json_transform", 2, 2, |name, args| {
        let structure = constant_text(name, "structure", &args[1])?;
        json::validate(&structure)?;
        let ty = json::nullable(&structure_type(structure.trim_ascii(), 0)?);
        let result = ty.clone();
        let call = Call::new(name, move |a| json::read(a[0].text().trim_ascii(), &ty, true));
        Ok(call.bind(taking(name, &args, &[JSON])?, result))
    }),
];

type Reader = for<'a> fn(&'a str) -> Computed<'a>;

fn extract(found: &str) -> Computed<'_> {
    json::compact(found).map(Value::from)
}

fn write_each(values: &[Value], types: &[Type]) -> Result<Vec<String>, Fault> {
    values.iter().zip(types).map(|(value, ty)| json::write(value, ty)).collect()
}

/// `x[i]` and `x.key`, in which text is one key and never a path.
pub fn subscript(args: Vec<Expr>) -> Result<Expr> {
    let kind = if args[1].kind() == TEXT { TEXT } else { BIGINT };
    let call = Call::new("json_extract", move |a| {
        let path = if kind == TEXT { Path::key(a[1].text()) } else { Path::index(a[1].long()) };
        path.first(a[0].text()).map_or(Ok(Value::Null), extract)
    });
    Ok(call.bind(taking("json_extract", &args, &[JSON, kind])?, Type::from(JSON).or_null()))
}

/// Reads what a path finds. A constant path with a wildcard gives a list, and so does a list of paths.
fn at_path(name: &'static str, args: &[Expr], ty: Type, read: Reader) -> Result<Expr> {
    let document = taking(name, args, &[JSON])?.remove(0);
    let Some(path) = args.get(1) else {
        return Ok(Call::new(name, move |a| read(a[0].text().trim_ascii())).bind(vec![document], ty));
    };
    fn follow<'a>(document: &'a Value, path: &Value, read: Reader) -> Computed<'a> {
        let path = if let Value::Text(text) = path { Path::parse(text)? } else { Path::index(path.long()) };
        if path.has_wildcard() {
            return Err(Fault::new("a path with a wildcard must be one constant"));
        }
        path.first(document.text()).map_or(Ok(Value::Null), read)
    }
    let (call, path, ty) = match (path.as_constant(), path.kind()) {
        (Some(Value::Text(text)), _) => match Path::parse(&text)? {
            parsed if parsed.has_wildcard() => {
                let call = Call::new(name, move |a| {
                    parsed.all(a[0].text()).into_iter().map(read).collect::<Result<_, _>>().map(Value::List)
                });
                (call, path.clone(), Type::list(ty))
            }
            parsed => {
                let call = Call::new(name, move |a| parsed.first(a[0].text()).map_or(Ok(Value::Null), read));
                (call, path.clone(), ty.or_null())
            }
        },
        (_, Kind::List) => {
            let call = Call::new(name, move |a| {
                a[1].items()
                    .iter()
                    .map(|path| follow(&a[0], path, read))
                    .collect::<Result<_, _>>()
                    .map(Value::List)
            });
            (call, coerce(path, Type::list(TEXT))?, Type::list(ty.or_null()))
        }
        (_, kind) if kind.is_integer() || matches!(kind, TEXT | Kind::Null) => {
            let path = coerce(path, if kind.is_integer() { BIGINT } else { TEXT })?;
            (Call::new(name, move |a| follow(&a[0], &a[1], read)), path, ty.or_null())
        }
        _ => return Err(mismatch(name, args)),
    };
    Ok(call.bind(vec![document, path], ty))
}

/// The type that `{"a": ["INTEGER"]}` and the like describe.
fn structure_type(structure: &str, depth: usize) -> Result<Type> {
    let inner = |structure| structure_type(structure, depth + 1);
    match (structure.as_bytes()[0], json::parts(structure).collect::<Vec<_>>().as_slice()) {
        _ if depth > 32 => refuse!("the structure is nested over 32 deep"),
        (b'"', _) => parse_type(&json::unquote(structure)?),
        (b'[', [item]) => inner(item).map(Type::list),
        (b'{', _) => {
            let fields =
                json::members(structure).map(|(key, value)| Ok(inner(value)?.named(&json::unquote(key)?)));
            struct_type(fields.collect::<Result<_>>()?)
        }
        _ => refuse!(
            "a structure is a type's name, an array of one structure or an object of them, not {structure}"
        ),
    }
}
