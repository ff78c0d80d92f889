//! Functions that make one value of a list's elements. Nulls do not count.

use std::cmp::Ordering;

use cofferdam_sdk::I256;

use super::compare::extreme;
use super::list::{as_list, distinct};
use super::{Function, bind, constant_text, generic, mismatch};
use crate::cast::number::{exact_value, to_float};
use crate::error::{Fault, Result, unknown};
use crate::expr::{Call, Expr};
use crate::types::{BIGINT, DOUBLE, HUGEINT, Kind, Type, UBIGINT};
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    generic("list_sum list_avg", 1, 1, total),
    generic("list_min list_max", 1, 1, |name, args| {
        let (list, mut ty) = as_list(name, &args[0])?;
        let wanted = if name == "list_min" { Ordering::Less } else { Ordering::Greater };
        Ok(Call::new(name, move |a| Ok(extreme(a[0].items(), wanted)))
            .bind(vec![list], ty.children.remove(0).or_null()))
    }),
    generic("list_aggregate list_aggr array_aggregate", 2, 2, |name, args| {
        const KNOWN: [&str; 7] = ["sum", "avg", "min", "max", "count", "first", "last"];
        match constant_text(name, "aggregate", &args[1])?.to_ascii_lowercase().as_str() {
            known if KNOWN.contains(&known) => bind(&format!("list_{known}"), args[..1].to_vec()),
            other => Err(unknown("list aggregate", other, &KNOWN)),
        }
    }),
    generic("list_count", 1, 1, |name, args| {
        Ok(Call::new(name, |a| Ok(present(&a[0]).count().into()))
            .bind(vec![as_list(name, &args[0])?.0], BIGINT))
    }),
    generic("list_unique array_unique", 1, 1, |name, args| {
        let call = Call::new(name, |a| Ok(distinct(a[0].items()).len().into()));
        Ok(call.bind(vec![as_list(name, &args[0])?.0], UBIGINT))
    }),
];

fn present<'a, 'b>(list: &'a Value<'b>) -> impl Iterator<Item = &'a Value<'b>> {
    list.items().iter().filter(|item| !item.is_null())
}

fn total(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let (list, ty) = as_list(name, &args[0])?;
    let (item, averages) = (ty.children[0].kind, name == "list_avg");
    let result = match item {
        _ if !item.is_number() && item != Kind::Null => return Err(mismatch(name, &args)),
        _ if averages || item.is_float() => DOUBLE,
        Kind::Decimal(precision, scale) => Kind::Decimal(if precision > 38 { 76 } else { 38 }, scale),
        _ => HUGEINT,
    };
    let call = Call::new(name, move |a| {
        let count = present(&a[0]).count();
        let divisor = if averages { count as f64 } else { 1.0 };
        if count == 0 {
            return Ok(Value::Null);
        }
        if item.is_float() {
            return Ok((present(&a[0]).fold(0.0, |sum, item| sum + item.float()) / divisor).into());
        }
        let sum = present(&a[0])
            .try_fold(I256::ZERO, |sum, item| sum.checked_add(item.wide()))
            .ok_or(Fault::OVERFLOW)?;
        if averages { Ok((to_float(sum, item.scale()) / divisor).into()) } else { exact_value(sum, result) }
    });
    Ok(call.bind(vec![list], Type::from(result).or_null()))
}
