//! Functions of maps and structs.

use super::list::{as_list, count_entries, distinct, search};
use super::{Function, MANY, bind, constant_text, generic, json, mismatch};
use crate::coerce::{Purpose, coerce, unify};
use crate::error::{Fault, Result, refuse, unknown};
use crate::expr::{Call, Expr, Op};
use crate::types::{JSON, Kind, TEXT, Type, UBIGINT};
use crate::value::{Computed, Value};
use crate::vector::{NO_ROW, Vector, View};

pub const FUNCTIONS: &[Function] = &[
    generic("map", 2, 2, |name, args| {
        let ((keys, mut key), (values, mut value)) = (as_list(name, &args[0])?, as_list(name, &args[1])?);
        let call = Call::new(name, |a| {
            if a[0].items().len() != a[1].items().len() {
                return Err(Fault::new("there are not as many values as keys"));
            }
            distinct_keys(
                a[0].items().iter().zip(a[1].items()).map(|(key, value)| Value::list([key, value])).collect(),
            )
        });
        Ok(call.bind(vec![keys, values], Type::map(key.children.remove(0), value.children.remove(0))))
    }),
    generic("map_from_entries", 1, 1, |name, args| {
        let (list, ty) = as_list(name, &args[0])?;
        let (Kind::Struct, [key, value]) = (ty.children[0].kind, ty.children[0].children.as_slice()) else {
            return Err(mismatch(name, &args));
        };
        let call = Call::new(name, |a| distinct_keys(a[0].items().to_vec()));
        Ok(call.bind(vec![list], Type::map(key.clone(), value.clone())))
    }),
    generic("map_concat", 2, MANY, |name, args| {
        let (args, ty) = unify("`map_concat`", &args, Purpose::Other)?;
        sides(name, &args)?;
        let nullable = args.iter().all(|arg| arg.ty.nullable);
        Ok(Call::new(name, merge).taking_nulls().bind(args, ty.with_nulls(nullable)))
    }),
    generic("map_entries", 1, 1, |name, args| {
        let (key, value) = sides(name, &args)?;
        let entry = Type::nested(Kind::Struct, vec![key.named("key"), value.named("value")]);
        Ok(Call::new(name, |a| Ok(a[0].clone())).bind(args, Type::list(entry)))
    }),
    generic("map_keys map_values", 1, 1, |name, args| {
        let side = usize::from(name == "map_values");
        let ty = Type::list(<[Type; 2]>::from(sides(name, &args)?)[side].clone());
        Ok(Call::new(name, move |a| Ok(Value::list(a[0].items().iter().map(|entry| &entry.items()[side]))))
            .bind(args, ty))
    }),
    generic("cardinality", 1, 1, |name, args| sides(name, &args).map(|_| count_entries(name, args, UBIGINT))),
    generic("map_extract_value", 2, 2, look_up),
    generic("map_extract element_at", 2, 2, |name, args| {
        let (key, value) = sides(name, &args)?;
        let call = Call::new(name, |a| {
            Ok(if a[0].is_null() { Value::Null } else { Value::list(find(&a[0], &a[1])) })
        });
        let ty = Type::list(value).with_nulls(args[0].ty.nullable);
        Ok(call.taking_nulls().bind(vec![args[0].clone(), coerce(&args[1], key)?], ty))
    }),
    generic("map_contains", 2, 2, |name, args| {
        let key = coerce(&args[1], sides(name, &args)?.0)?;
        Ok(search(name, args[0].clone(), key, |entry| &entry.items()[0]))
    }),
    generic("struct_extract", 2, 2, |name, args| field(&args[0], &constant_text(name, "field", &args[1])?)),
    generic("struct_insert", 2, 2, |name, args| {
        if args.iter().any(|arg| arg.kind() != Kind::Struct) {
            return Err(mismatch(name, &args));
        }
        pack(args.iter().flat_map(fields).collect())
    }),
];

/// The plain types of a map's keys and values.
fn sides(name: &str, args: &[Expr]) -> Result<(Type, Type)> {
    match (args[0].kind(), args[0].ty.children.as_slice()) {
        (Kind::Map, [key, value]) => Ok((key.plain(), value.plain())),
        _ => refuse!("`{name}` takes a map, not {}", args[0].ty),
    }
}

fn find<'a, 'b>(map: &'a Value<'b>, key: &Value) -> Option<&'a Value<'b>> {
    map.items().iter().map(Value::items).find(|entry| entry[0].same(key)).map(|entry| &entry[1])
}

/// A key keeps its first place, and takes its last value.
fn merge<'a>(maps: &'a [Value<'a>]) -> Computed<'a> {
    let mut merged: Vec<&Value> = Vec::new();
    for entry in maps.iter().flat_map(Value::items) {
        match merged.iter_mut().find(|earlier| earlier.items()[0].same(&entry.items()[0])) {
            Some(earlier) => *earlier = entry,
            None => merged.push(entry),
        }
    }
    Ok(if maps.iter().all(Value::is_null) { Value::Null } else { Value::list(merged) })
}

/// Makes a map of entries, if their keys allow it.
pub fn distinct_keys(entries: Vec<Value<'_>>) -> Computed<'_> {
    if distinct(entries.iter().filter_map(|entry| entry.items().first())).len() < entries.len() {
        return Err(Fault::new("a map's keys must differ, and none may be null"));
    }
    Ok(Value::List(entries))
}

/// A key's value, or null. Among headers, where a name may repeat, the first.
pub fn look_up(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let key = coerce(&args[1], sides(name, &args)?.0)?;
    let call = Call::of_columns(name, |args, len| {
        let (map, keys) = (&args[0], &args[0].base.children[0]);
        let pick = |row| {
            let sought = args[1].value(row);
            map.base.entries(map.index(row)).find(|&entry| keys.value(entry).same(&sought))
        };
        let picks = (0..len).map(|row| pick(row).map_or(NO_ROW, |entry| entry as u32));
        View::picked_or_null(&map.base.children[1], picks.collect())
    });
    Ok(call.bind(vec![args[0].clone(), key], args[0].ty.children[1].clone().or_null()))
}

/// What `x.name` means.
pub fn field(of: &Expr, name: &str) -> Result<Expr> {
    let with_key = || vec![of.clone(), Expr::literal(&name.into(), TEXT)];
    match (of.kind(), of.ty.position(name)) {
        (Kind::Struct, Some(index)) => Ok(field_at(of, index)),
        (Kind::Struct, None) => Err(unknown(
            "field",
            name,
            &of.ty.children.iter().map(|field| field.name.as_str()).collect::<Vec<_>>(),
        )),
        (Kind::Map, _) => bind("map_extract_value", with_key()),
        (JSON, _) => json::subscript(with_key()),
        (Kind::List, _) => refuse!("a list has no field `{name}`; UNNEST it, or take an element as in x[1]"),
        _ => refuse!("{} has no field `{name}`", of.ty),
    }
}

fn field_at(of: &Expr, index: usize) -> Expr {
    let ty = of.ty.children[index].clone();
    let nullable = ty.nullable || of.ty.nullable;
    Expr::new(Op::Field(index), vec![of.clone()], ty.with_nulls(nullable))
}

/// Each field of a struct.
pub fn fields(of: &Expr) -> Vec<(String, Expr)> {
    of.ty
        .children
        .iter()
        .enumerate()
        .map(|(index, field)| (field.name.clone(), field_at(of, index)))
        .collect()
}

pub fn struct_type(fields: Vec<Type>) -> Result<Type> {
    if fields.is_empty() {
        refuse!("a struct needs at least one field");
    }
    for (index, field) in fields.iter().enumerate() {
        if fields[..index].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&field.name)) {
            refuse!("a struct cannot have two fields named `{}`", field.name);
        }
    }
    Ok(Type::nested(Kind::Struct, fields))
}

pub fn pack(fields: Vec<(String, Expr)>) -> Result<Expr> {
    let field = |(name, value): &(String, Expr)| value.ty.clone().named(name).without_identity();
    let ty = struct_type(fields.iter().map(field).collect())?;
    let call = Call::of_columns("struct_pack", |args, len| {
        let children = args.iter().map(|arg| arg.flat(len)).collect();
        Vector { children, ..Vector::new(Kind::Struct, len, None, Vec::new()) }.into()
    });
    Ok(call.taking_nulls().bind(fields.into_iter().map(|(_, value)| value).collect(), ty))
}
