//! Comparisons, tests for null, and the functions that choose among their arguments.

use std::cmp::Ordering;

use super::{Function, MANY, generic, list};
use crate::coerce::{Purpose, condition, unify};
use crate::error::{Fault, Result};
use crate::expr::{Call, Expr, Op};
use crate::types::{BOOLEAN, Kind, TEXT, Type};
use crate::value::Value;
use crate::vector::loops::Comparison;
use crate::vector::{Vector, View};

/// Names in capitals are syntax, and no query can call them.
pub const FUNCTIONS: &[Function] = &[
    generic("= != < <= > >=", 2, 2, compare),
    generic("IS_DISTINCT_FROM IS_NOT_DISTINCT_FROM", 2, 2, |name, args| {
        let same = name.contains("NOT");
        let call = Call::new(name, move |a| Ok((a[0].same(&a[1]) == same).into())).taking_nulls();
        Ok(call.bind(unify("IS DISTINCT FROM", &args, Purpose::Equality)?.0, BOOLEAN))
    }),
    generic("IS_NULL IS_NOT_NULL", 1, 1, |name, args| {
        let flip = if name == "IS_NULL" { u8::MAX } else { 0 };
        let call = Call::of_columns(name, move |args, len| {
            let valid = args[0].validity(len).unwrap_or_else(|| vec![u8::MAX; len.div_ceil(8)]);
            Vector::new(BOOLEAN, len, None, valid.iter().map(|byte| byte ^ flip).collect()).into()
        });
        Ok(call.taking_nulls().light(true).bind(args, BOOLEAN))
    }),
    generic("IS_TRUE IS_FALSE", 1, 1, |name, args| {
        let call = Call::of_columns(name, move |args, len| {
            Vector::new(BOOLEAN, len, None, args[0].rows_that_are(name == "IS_TRUE", len)).into()
        });
        Ok(call.taking_nulls().light(true).bind(vec![condition(&args[0])?], BOOLEAN))
    }),
    generic("NOT", 1, 1, |name, args| {
        let call = Call::of_columns(name, |args, len| {
            View::from(Vector::new(BOOLEAN, len, args[0].validity(len), args[0].rows_that_are(false, len)))
        });
        Ok(call.light(true).bind(vec![condition(&args[0])?], BOOLEAN))
    }),
    generic("BETWEEN", 3, 3, |_, args| {
        let (args, _) = unify("BETWEEN", &args, Purpose::Other)?;
        let bound = |operator, bound: &Expr| compare(operator, vec![args[0].clone(), bound.clone()]);
        connect(Op::And, &[bound(">=", &args[1])?, bound("<=", &args[2])?])
    }),
    generic("IN", 2, MANY, among),
    generic("ANY", 2, 2, |name, args| {
        let (list, sought) = list::with_element(name, &args[1], &args[0])?;
        let nullable = sought.ty.nullable || list.ty.children[0].nullable;
        let call = Call::new(name, |a| {
            let unknown = |item: &Value| item.is_null() || a[0].is_null();
            let found = a[1].items().iter().any(|item| !unknown(item) && item.same(&a[0]));
            Ok((found || !a[1].items().iter().any(unknown)).then_some(found).into())
        });
        Ok(call.taking_nulls().bind(vec![sought, list], Type::from(BOOLEAN).with_nulls(nullable)))
    }),
    generic("coalesce ifnull", 1, MANY, |name, args| {
        let (args, ty) = unify(name, &args, Purpose::Other)?;
        let nullable = args.iter().all(|arg| arg.ty.nullable);
        Ok(Expr::new(Op::Coalesce, args, ty.with_nulls(nullable)))
    }),
    generic("nullif", 2, 2, |_, args| case(vec![compare("=", args.clone())?, Expr::null(), args[0].clone()])),
    generic("if", 3, 3, |_, args| case(args)),
    generic("try", 1, 1, |_, args| {
        let ty = args[0].ty.clone().or_null();
        Ok(Expr::new(Op::Try, args, ty))
    }),
    generic("greatest least", 1, MANY, |name, args| {
        let (args, ty) = unify(name, &args, Purpose::Other)?;
        let wanted = if name == "least" { Ordering::Less } else { Ordering::Greater };
        let nullable = args.iter().all(|arg| arg.ty.nullable);
        Ok(Call::new(name, move |a| Ok(extreme(a, wanted)))
            .taking_nulls()
            .bind(args, ty.with_nulls(nullable)))
    }),
    generic("typeof", 1, 1, |_, args| Ok(Expr::constant(&args[0].ty.to_string().into(), TEXT))),
    generic("error", 1, 1, |name, args| {
        let call = Call::new(name, |_| Err(Fault::new("the query rejects this record")));
        Ok(call.bind(super::taking(name, &args, &[TEXT])?, Kind::Null))
    }),
];

/// The first of the least or the greatest values, nulls aside.
pub fn extreme<'a>(values: &[Value<'a>], wanted: Ordering) -> Value<'a> {
    let present = values.iter().filter(|value| !value.is_null());
    present.reduce(|best, value| if value.compare(best) == wanted { value } else { best }).into()
}

pub fn compare(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let comparison = Comparison::of(name);
    let purpose = if comparison.is_equality() { Purpose::Equality } else { Purpose::Other };
    let (args, ty) = unify(&format!("`{name}`"), &args, purpose)?;
    Ok(Call::new(name, move |a| Ok(comparison.holds(a[0].compare(&a[1])).into()))
        .with_loop(move |args, len| comparison.apply(args, len))
        .light(!ty.kind.is_nested())
        .bind(args, BOOLEAN))
}

/// AND or OR.
pub fn connect(op: Op, operands: &[Expr]) -> Result<Expr> {
    let operands: Vec<Expr> = operands.iter().map(condition).collect::<Result<_>>()?;
    let nullable = operands.iter().any(|operand| operand.ty.nullable);
    Ok(Expr::new(op, operands, Type::from(BOOLEAN).with_nulls(nullable)))
}

/// Takes conditions and results in turn, and then the result for all other rows.
pub fn case(mut args: Vec<Expr>) -> Result<Expr> {
    let last = args.len() - 1;
    let places: Vec<usize> = [last].into_iter().chain((1..last).step_by(2)).collect();
    let results: Vec<Expr> = places.iter().map(|&at| args[at].clone()).collect();
    let (results, ty) = unify("CASE", &results, Purpose::Other)?;
    for at in (0..last).step_by(2) {
        args[at] = condition(&args[at])?;
    }
    places.into_iter().zip(results).for_each(|(at, result)| args[at] = result);
    Ok(Expr::new(Op::Case, args, ty))
}

fn among(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    /// Up to this many typed loops are quicker than a search for each row.
    const FEW: usize = 4;
    let (args, ty) = unify(name, &args, Purpose::Equality)?;
    let (sought, choices) = (&args[0], &args[1..]);
    let constants: Option<Vec<Value>> = choices.iter().map(Expr::as_constant).collect();
    let Some(mut constants) = constants.filter(|constants| constants.len() > FEW) else {
        let tests = choices.iter().map(|choice| compare("=", vec![sought.clone(), choice.clone()]));
        return connect(Op::Or, &tests.collect::<Result<Vec<_>>>()?);
    };
    constants.sort_unstable_by(Value::compare);
    let has_null = constants.last().is_some_and(Value::is_null);
    let sorted = Expr::constant(&Value::List(constants), Type::list(ty));
    let call = Call::new(name, move |a| {
        let found = a[1].items().binary_search_by(|choice| choice.compare(&a[0])).is_ok();
        Ok((found || !has_null).then_some(found).into())
    });
    Ok(call.bind(vec![sought.clone(), sorted], Type::from(BOOLEAN).with_nulls(has_null)))
}
