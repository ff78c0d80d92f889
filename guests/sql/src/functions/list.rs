//! Functions that make, search and cut lists.

use super::{Function, MANY, bind, generic, json, map, mismatch, taking, text};
use crate::coerce::{Purpose, coerce, fits, unify};
use crate::error::{Fault, Result, refuse};
use crate::expr::{Call, Expr};
use crate::types::{BIGINT, BOOLEAN, INTEGER, JSON, Kind, TEXT, Type};
use crate::value::{MAX_ELEMENTS, Value};
use crate::vector::{NO_ROW, Vector, View};

pub const FUNCTIONS: &[Function] = &[
    generic("list_value list_pack", 0, MANY, make),
    generic("length len array_length", 1, 1, |name, args| match args[0].kind() {
        Kind::List => Ok(count_entries(name, args, BIGINT)),
        _ if name != "array_length" && fits(&args[0], TEXT) => bind("char_length", args),
        _ => Err(mismatch(name, &args)),
    }),
    generic("list_extract list_element array_extract", 2, 2, extract),
    generic("list_first list_last", 1, 1, |name, args| {
        extract(name, vec![as_list(name, &args[0])?.0, number(if name == "list_first" { 1 } else { -1 })])
    }),
    generic("array_pop_front", 1, 1, |name, args| slice(name, vec![args[0].clone(), number(2), number(-1)])),
    generic("array_pop_back", 1, 1, |name, args| slice(name, vec![args[0].clone(), number(1), number(-2)])),
    generic("list_intersect array_intersect", 2, 2, |name, args| {
        let (args, ty) = alike(name, &args)?;
        let call = Call::new(name, |a| {
            if a[0].is_null() {
                return Ok(Value::Null);
            }
            let present = a[0].items().iter().filter(|item| !item.is_null()).zip(present_in(&a[0], &a[1]));
            Ok(Value::list(distinct(present.filter_map(|(item, shared)| shared.then_some(item)))))
        });
        let nullable = args[0].ty.nullable;
        Ok(call.taking_nulls().bind(args, ty.with_nulls(nullable)))
    }),
    generic("list_slice array_slice", 3, 3, slice),
    generic("contains", 2, 2, |name, args| match args[0].kind() {
        Kind::List => bind("list_contains", args),
        Kind::Map => bind("map_contains", args),
        _ => {
            let call = Call::new(name, |a| Ok(a[0].text().contains(a[1].text()).into()));
            Ok(call.bind(taking(name, &args, &[TEXT, TEXT])?, BOOLEAN))
        }
    }),
    generic("list_contains list_has array_contains array_has", 2, 2, |name, args| {
        let (list, sought) = with_element(name, &args[0], &args[1])?;
        Ok(search(name, list, sought, |item| item))
    }),
    generic("list_position list_indexof array_position", 2, 2, |name, args| {
        let call = Call::new(name, |a| {
            Ok(a[0].items().iter().position(|item| item.same(&a[1])).map(|at| at + 1).into())
        });
        let args = <[Expr; 2]>::from(with_element(name, &args[0], &args[1])?).into();
        Ok(call.taking_nulls().bind(args, Type::from(INTEGER).or_null()))
    }),
    generic("list_has_any array_has_any &&", 2, 2, |name, args| {
        let call = Call::new(name, |a| Ok(present_in(&a[1], &a[0]).any(|present| present).into()));
        Ok(call.bind(alike(name, &args)?.0, BOOLEAN))
    }),
    generic("list_has_all array_has_all @>", 2, 2, |name, args| {
        let call = Call::new(name, |a| Ok(present_in(&a[1], &a[0]).all(|present| present).into()));
        Ok(call.bind(alike(name, &args)?.0, BOOLEAN))
    }),
    generic("list_concat list_cat array_concat array_cat", 1, MANY, concat),
    generic("list_append array_append", 2, 2, |name, args| {
        concat(name, vec![args[0].clone(), make(name, args[1..].to_vec())?])
    }),
    generic("list_prepend array_prepend", 2, 2, |name, args| {
        concat(name, vec![make(name, args[..1].to_vec())?, args[1].clone()])
    }),
    generic("list_reverse array_reverse", 1, 1, |name, args| {
        let (list, ty) = as_list(name, &args[0])?;
        Ok(Call::new(name, |a| Ok(Value::list(a[0].items().iter().rev()))).bind(vec![list], ty))
    }),
    generic("list_sort array_sort", 1, 3, sort),
    generic("list_reverse_sort array_reverse_sort", 1, 2, |name, mut args| {
        args.insert(1, Expr::literal(&"DESC".into(), TEXT));
        sort(name, args)
    }),
    generic("list_distinct array_distinct", 1, 1, |name, args| {
        let (list, mut ty) = as_list(name, &args[0])?;
        ty.children[0].nullable = ty.children[0].kind == Kind::Null;
        Ok(Call::new(name, |a| Ok(Value::list(distinct(a[0].items())))).bind(vec![list], ty))
    }),
    generic("flatten", 1, 1, |name, args| {
        let (list, ty) = as_list(name, &args[0])?;
        let inner = ty
            .children
            .into_iter()
            .find(|inner| inner.kind == Kind::List)
            .ok_or_else(|| mismatch(name, &args))?;
        let call = Call::new(name, |a| Ok(Value::list(a[0].items().iter().flat_map(Value::items))));
        Ok(call.bind(vec![list], inner.with_nulls(false)))
    }),
    generic("array_to_string", 2, 2, |name, args| {
        let args = vec![
            coerce(&as_list(name, &args[0])?.0, Type::list(TEXT))?,
            taking(name, &args[1..], &[TEXT])?.remove(0),
        ];
        let ty = Type::from(TEXT).with_nulls(args[0].ty.children[0].nullable);
        let call = Call::new(name, |a| match a[0].items() {
            items @ [_, ..] if items.iter().all(Value::is_null) => Ok(Value::Null),
            items => text::join(items, a[1].text()),
        });
        Ok(call.bind(args, ty))
    }),
    generic("range generate_series", 1, 3, |name, args| {
        let call = Call::new(name, move |a| {
            let (start, stop) = if a.len() == 1 { (0, a[0].int()) } else { (a[0].int(), a[1].int()) };
            let step = a.get(2).map_or(1, Value::int);
            let span = (stop - start) * step.signum() + i128::from(name == "generate_series");
            let count = if span > 0 && step != 0 { (span - 1) / step.abs() + 1 } else { 0 };
            if count > MAX_ELEMENTS as i128 {
                return Err(Fault::TOO_LARGE);
            }
            Ok(Value::list((0..count as usize).map(|index| start + index as i128 * step)))
        });
        Ok(call.bind(taking(name, &args, &[BIGINT; 3])?, Type::list(BIGINT)))
    }),
];

fn number(value: i128) -> Expr {
    Expr::literal(&Value::Int(value), INTEGER)
}

/// The argument, with a bare null made a list, and its plain type.
pub fn as_list(name: &str, arg: &Expr) -> Result<(Expr, Type)> {
    let list = match arg.kind() {
        Kind::List => arg.clone(),
        Kind::Null => coerce(arg, Type::list(Kind::Null))?,
        _ => refuse!("`{name}` takes a list, not {}", arg.ty),
    };
    let ty = list.ty.plain();
    Ok((list, ty))
}

/// Casts a list's elements and a value to one type.
pub fn with_element(name: &str, list: &Expr, value: &Expr) -> Result<(Expr, Expr)> {
    let (list, ty) = as_list(name, list)?;
    let element = Expr::slot(0, ty.children[0].clone(), 0);
    let (mut both, ty) = unify(&format!("`{name}`"), &[element, value.clone()], Purpose::Other)?;
    Ok((coerce(&list, Type::list(ty))?, both.remove(1)))
}

/// Whether a list or a map has an entry with this key. An empty one lacks even a null.
pub fn search(
    name: &'static str,
    whole: Expr,
    sought: Expr,
    key: for<'a> fn(&'a Value) -> &'a Value<'a>,
) -> Expr {
    let ty = Type::from(BOOLEAN).with_nulls(whole.ty.nullable || sought.ty.nullable);
    let call = Call::new(name, move |a| match a {
        [Value::Null, _] => Ok(Value::Null),
        [whole, Value::Null] => Ok(whole.items().is_empty().then_some(false).into()),
        _ => Ok(a[0].items().iter().any(|entry| key(entry).same(&a[1])).into()),
    });
    call.taking_nulls().bind(vec![whole, sought], ty)
}

/// Casts lists to one type.
fn alike(name: &str, args: &[Expr]) -> Result<(Vec<Expr>, Type)> {
    let lists: Vec<Expr> = args.iter().map(|arg| Ok(as_list(name, arg)?.0)).collect::<Result<_>>()?;
    unify(&format!("`{name}`"), &lists, Purpose::Other)
}

pub fn make(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let (args, ty) = unify("a list", &args, Purpose::Other)?;
    Ok(Call::new(name, |a| Ok(Value::list(a))).taking_nulls().bind(args, Type::list(ty)))
}

/// `||` is null with a null, and the functions leave nulls out.
pub fn concat(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let (args, ty) = alike(name, &args)?;
    let call = Call::new(name, |a| Ok(Value::list(a.iter().flat_map(Value::items))));
    Ok((if name == "||" { call } else { call.taking_nulls() }).bind(args, ty.with_nulls(false)))
}

/// The elements of a list for which a list of the same length is true.
pub fn select(list: Expr, chosen: Expr) -> Expr {
    let call = Call::of_columns("list_filter", |args, len| {
        let (list, chosen, mut picks, mut offsets) = (&args[0], &args[1], Vec::new(), vec![0]);
        for row in 0..len {
            let pairs = list.base.entries(list.index(row)).zip(chosen.base.entries(chosen.index(row)));
            let kept = pairs.filter(|(_, verdict)| chosen.base.children[0].value(*verdict).is_true());
            picks.extend(kept.map(|(element, _)| element as u32));
            offsets.push(picks.len() as u32);
        }
        let children = vec![list.base.children[0].gather(&picks).into()];
        Vector { offsets, children, ..Vector::new(Kind::List, len, list.validity(len), Vec::new()) }.into()
    });
    let ty = list.ty.clone();
    call.bind(vec![list, chosen], ty)
}

/// The size of a list or a map, as an integer of 64 bits.
pub fn count_entries(name: &'static str, args: Vec<Expr>, kind: Kind) -> Expr {
    let call = Call::of_columns(name, move |args, len| {
        let counts = (0..len).map(|row| (args[0].base.range(args[0].index(row)).len() as u64).to_le_bytes());
        Vector::new(kind, len, args[0].validity(len), counts.collect::<Vec<_>>().into_flattened()).into()
    });
    call.light(true).bind(args, kind)
}

/// Also what `x[i]` means for every other type.
fn extract(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    match args[0].kind() {
        Kind::Struct => return bind("struct_extract", args),
        Kind::Map => return map::look_up(name, args),
        JSON => return json::subscript(args),
        TEXT => return bind("substring", [args, vec![number(1)]].concat()),
        _ => {}
    }
    let (list, index) = (as_list(name, &args[0])?.0, taking(name, &args[1..], &[BIGINT])?.remove(0));
    let ty = list.ty.children[0].clone().or_null();
    let call = Call::of_columns(name, |args, len| {
        let pick = |row| {
            let (mut entries, number) = (args[0].base.entries(args[0].index(row)), args[1].value(row).int());
            let skipped = usize::try_from(number.abs() - 1).ok()?;
            if number < 0 { entries.nth_back(skipped) } else { entries.nth(skipped) }
        };
        let picks = (0..len).map(|row| pick(row).map_or(NO_ROW, |element| element as u32));
        View::picked_or_null(&args[0].base.children[0], picks.collect())
    });
    Ok(call.bind(vec![list, index], ty))
}

/// Both ends count, and negative ones count from the end.
fn slice(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let (whole, ty) = if args[0].kind() == TEXT {
        (coerce(&args[0], TEXT)?, TEXT.into())
    } else {
        as_list(name, &args[0])?
    };
    let call = Call::new(name, |a| {
        let len =
            if let Value::List(items) = &a[0] { items.len() as i128 } else { text::length(a[0].text()) };
        let [first, last] =
            [&a[1], &a[2]].map(|end| if end.int() < 0 { len + end.int() + 1 } else { end.int() });
        let (start, end) = ((first - 1).clamp(0, len), last.clamp(0, len));
        Ok(match &a[0] {
            Value::List(items) => Value::list(items.get(start as usize..end as usize).unwrap_or_default()),
            whole => text::slice(whole.text(), start..end).into(),
        })
    });
    Ok(call.bind([vec![whole], taking(name, &args[1..], &[BIGINT; 2])?].concat(), ty))
}

fn sort(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let option = |at: usize, [default, other]: [&str; 2]| {
        let Some(arg) = args.get(at) else { return Ok(false) };
        match super::constant_text(name, "order", arg)?.to_ascii_uppercase() {
            word if word == default || word == other => Ok(word == other),
            word => refuse!("`{name}` takes '{default}' or '{other}', not '{word}'"),
        }
    };
    let (descending, nulls_first) = (option(1, ["ASC", "DESC"])?, option(2, ["NULLS LAST", "NULLS FIRST"])?);
    let (list, ty) = as_list(name, &args[0])?;
    let call = Call::new(name, move |a| {
        let mut items = a[0].items().to_vec();
        items.sort_unstable_by(Value::compare);
        let present = items.partition_point(|item| !item.is_null());
        if descending {
            items[..present].reverse();
        }
        if nulls_first {
            items.rotate_left(present);
        }
        Ok(Value::List(items))
    });
    Ok(call.bind(vec![list], ty))
}

/// Each value that is not null once, where it first appears.
pub fn distinct<'a, 'b>(items: impl IntoIterator<Item = &'a Value<'b>>) -> Vec<&'a Value<'b>> {
    let items: Vec<&Value> = items.into_iter().filter(|item| !item.is_null()).collect();
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_unstable_by(|&a, &b| items[a].compare(items[b]).then(a.cmp(&b)));
    order.dedup_by(|a, b| items[*a].same(items[*b]));
    let mut first = vec![false; items.len()];
    order.into_iter().for_each(|at| first[at] = true);
    items.into_iter().zip(first).filter_map(|(item, first)| first.then_some(item)).collect()
}

/// For each element that is not null, whether the other list has it.
fn present_in<'a>(sought: &'a Value, list: &'a Value) -> impl Iterator<Item = bool> + 'a {
    let mut sorted = list.items().to_vec();
    sorted.sort_unstable_by(Value::compare);
    let present = sought.items().iter().filter(|item| !item.is_null());
    present.map(move |item| sorted.binary_search_by(|other| other.compare(item)).is_ok())
}
