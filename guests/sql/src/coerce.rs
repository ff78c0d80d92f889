//! DuckDB's rules for the casts that a query does not write.

use cofferdam_sdk::TimeUnit;

use crate::cast::cast;
use crate::error::{Result, refuse};
use crate::expr::Expr;
use crate::types::{BIGINT, BOOLEAN, DOUBLE, HUGEINT, Kind, Type};

/// Whether a function that takes `to` takes this argument.
pub fn fits(arg: &Expr, to: Kind) -> bool {
    match (arg.kind(), to) {
        (from, _) if from == to || from == Kind::Null || arg.is_text_literal() => true,
        (_, Kind::Int(_) | Kind::Uint(_)) if arg.literal => literal_fits(arg, to),
        (Kind::Int(from), Kind::Int(to)) => from < to,
        (Kind::Uint(from), Kind::Int(to) | Kind::Uint(to)) => from < to,
        (from, Kind::Double) => from.is_number(),
        (Kind::Text, Kind::Json) | (Kind::Json, Kind::Text) | (Kind::Time(_), Kind::Time(_)) => true,
        (Kind::Date | Kind::Timestamp(_), Kind::Timestamp(_)) => true,
        (from, Kind::Instant(_)) => from.is_moment(),
        _ => false,
    }
}

fn literal_fits(arg: &Expr, to: Kind) -> bool {
    let integers = arg.literal && arg.kind().is_integer() && to.is_integer();
    integers && arg.as_constant().is_some_and(|value| to.holds(value.int()))
}

/// Casts, and refuses at once a string literal that is not of the type.
pub fn coerce(arg: &Expr, to: impl Into<Type>) -> Result<Expr> {
    coerce_to(arg, &to.into())
}

fn coerce_to(arg: &Expr, to: &Type) -> Result<Expr> {
    let result = cast(arg, to, false)?;
    if arg.is_text_literal() && result.as_constant().is_none() {
        refuse!("'{}' is not a valid {to}", arg.as_constant().unwrap_or_default().text());
    }
    Ok(result)
}

pub fn condition(arg: &Expr) -> Result<Expr> {
    if !(arg.kind().is_number() || matches!(arg.kind(), BOOLEAN | Kind::Null | Kind::Text | Kind::Json)) {
        refuse!("a condition must be BOOLEAN, and this one is {}", arg.ty);
    }
    coerce(arg, BOOLEAN)
}

/// What values are brought together for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Text meets any type, by being cast to it.
    Equality,
    Other,
}

/// Casts all to the type that holds each, and returns it. `what` names the construct in a refusal.
pub fn unify(what: &str, args: &[Expr], purpose: Purpose) -> Result<(Vec<Expr>, Type)> {
    let mut ty = Type::from(Kind::Null);
    // While only this literal has been seen, the type is still open.
    let mut open: Option<&Expr> = None;
    for arg in args.iter().filter(|arg| arg.kind() != Kind::Null) {
        let adapts = |literal: &Expr, to: Kind| literal.is_text_literal() || literal_fits(literal, to);
        let was_open = open.take();
        if ty.kind == Kind::Null {
            (ty, open) = (arg.ty.plain(), Some(arg).filter(|arg| arg.literal));
        } else if arg.is_text_literal() {
            open = was_open.filter(|open| open.is_text_literal());
        } else if was_open
            .is_some_and(|open| adapts(open, arg.kind()) && (open.is_text_literal() || !arg.literal))
        {
            ty = arg.ty.plain();
        } else if !adapts(arg, ty.kind) {
            let Some(both) = common(&ty, &arg.ty.plain(), purpose) else {
                refuse!("{what} cannot mix {ty} and {}; cast one of them", arg.ty);
            };
            ty = both;
        }
    }
    let args: Vec<Expr> = args.iter().map(|arg| coerce_to(arg, &ty)).collect::<Result<_>>()?;
    let nulls = args.iter().map(|arg| arg.ty.plain()).reduce(|a, b| common(&a, &b, purpose).unwrap_or(a));
    Ok((args, nulls.unwrap_or(ty)))
}

/// The type that holds both, which are plain.
pub fn common(a: &Type, b: &Type, purpose: Purpose) -> Option<Type> {
    let ty = match (a.kind, b.kind) {
        (Kind::Null, _) => b.clone(),
        (_, Kind::Null) => a.clone(),
        (Kind::Struct, Kind::Struct) => {
            let mut fields = Vec::new();
            for field in &a.children {
                fields.push(match b.position(&field.name) {
                    Some(other) => common(field, &b.children[other], purpose)?,
                    None => field.clone().or_null(),
                });
            }
            let others = b.children.iter().filter(|field| a.position(&field.name).is_none());
            fields.extend(others.map(|field| field.clone().or_null()));
            Type::nested(Kind::Struct, fields)
        }
        (Kind::List, Kind::List) | (Kind::Map, Kind::Map) => {
            let children = a.children.iter().zip(&b.children).map(|(a, b)| common(a, b, purpose));
            Type::nested(a.kind, children.collect::<Option<_>>()?)
        }
        (one, other) => common_kind(one, other, purpose).or_else(|| common_kind(other, one, purpose))?.into(),
    };
    Some(ty.named(&a.name).with_nulls(a.nullable || b.nullable))
}

/// Knows each pair in one order only.
fn common_kind(a: Kind, b: Kind, purpose: Purpose) -> Option<Kind> {
    Some(match (a, b) {
        _ if a == b => a,
        (Kind::Int(a), Kind::Int(b)) => Kind::Int(a.max(b)),
        (Kind::Uint(a), Kind::Uint(b)) => Kind::Uint(a.max(b)),
        (Kind::Int(a), Kind::Uint(b)) => Kind::Int(a.max(b * 2)),
        (Kind::Double, _) if b.is_number() => a,
        (Kind::Float, _) if b.as_decimal().is_some() => a,
        (Kind::Decimal(..), _) if b.as_decimal().is_some() => {
            let (whole, scale, limit) = decimal_bounds(a, b)?;
            // Between decimals, whole digits go before the fraction's.
            let scale = if b.is_integer() { scale } else { scale.min(limit - whole) };
            Kind::Decimal((whole + scale).min(limit), scale)
        }
        (_, Kind::Boolean) if a.is_integer() || (a.is_number() && purpose == Purpose::Equality) => a,
        (Kind::Json, Kind::Text) if purpose == Purpose::Other => a,
        (Kind::Json, Kind::Text) => b,
        (Kind::Text, Kind::Json) => return None,
        (_, Kind::Json) if !a.is_nested() => a,
        (_, Kind::Text) if purpose == Purpose::Equality && !a.is_nested() => a,
        (Kind::Time(a), Kind::Time(b)) => Kind::Time(a.max(b)),
        (Kind::Timestamp(a), Kind::Timestamp(b)) => Kind::Timestamp(a.max(b)),
        (Kind::Instant(a), Kind::Timestamp(b) | Kind::Instant(b)) => {
            Kind::Instant(a.max(b).max(TimeUnit::Micro))
        }
        (Kind::Timestamp(_) | Kind::Instant(_), Kind::Date) => a,
        _ => return None,
    })
}

/// The most digits that either has before the point and after it, and the most that a result may have.
pub fn decimal_bounds(a: Kind, b: Kind) -> Option<(u8, u8, u8)> {
    let ((a_digits, a_scale), (b_digits, b_scale)) = (a.as_decimal()?, b.as_decimal()?);
    let limit = if a_digits.max(b_digits) > 38 { 76 } else { 38 };
    Some(((a_digits - a_scale).max(b_digits - b_scale), a_scale.max(b_scale), limit))
}

/// The kinds of an operator's two arguments, once a literal or a null has taken the other's.
pub fn operand_kinds(a: &Expr, b: &Expr) -> (Kind, Kind) {
    let adapts = |arg: &Expr, other: &Expr| {
        let untyped = arg.kind() == Kind::Null || arg.is_text_literal();
        (untyped && other.kind().is_number()) || (!other.literal && literal_fits(arg, other.kind()))
    };
    match (a.kind(), b.kind()) {
        (Kind::Null, Kind::Null) => (BIGINT, BIGINT),
        (_, kind) if adapts(a, b) => (kind, kind),
        (kind, _) if adapts(b, a) => (kind, kind),
        kinds => kinds,
    }
}

/// The type in which an operator computes on two numbers, decimals aside.
pub fn operating_kind(a: Kind, b: Kind) -> Option<Kind> {
    match (a, b) {
        (Kind::Int(signed), Kind::Uint(unsigned)) | (Kind::Uint(unsigned), Kind::Int(signed))
            if signed <= unsigned =>
        {
            Some(if unsigned == 8 { HUGEINT } else { BIGINT })
        }
        _ if !a.is_number() || !b.is_number() => None,
        _ => match common(&a.into(), &b.into(), Purpose::Other)?.kind {
            Kind::Decimal(..) => Some(DOUBLE),
            kind => Some(kind),
        },
    }
}
