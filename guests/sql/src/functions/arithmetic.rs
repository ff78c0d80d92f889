//! The operators on numbers, and on dates and intervals.

use std::rc::Rc;

use cofferdam_sdk::TimeUnit;

use super::{Function, fixed, generic, mismatch, taking};
use crate::coerce::{coerce, decimal_bounds, operand_kinds, operating_kind};
use crate::error::{Fault, Result, refuse};
use crate::expr::{Call, Expr};
use crate::time::{DAY, Interval};
use crate::types::{BIGINT, DATE, DOUBLE, INSTANT, INTEGER, INTERVAL, Kind, TIME, TIMESTAMP, UBIGINT};
use crate::value::{Computed, Value};
use crate::vector::{View, loops};

pub const FUNCTIONS: &[Function] = &[
    generic("+ - * / // % mod & | << >> xor", 2, 2, binary),
    generic("+ - ~ abs", 1, 1, unary),
    fixed("^ pow power", &[DOUBLE, DOUBLE], DOUBLE, |a| Ok(a[0].float().powf(a[1].float()).into())),
];

const BY_ZERO: Fault = Fault::new("division by zero");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

fn binary(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let operator = match name {
        "+" => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "/" => Operator::Divide,
        "//" => Operator::Quotient,
        "%" | "mod" => Operator::Remainder,
        "&" => Operator::And,
        "|" => Operator::Or,
        "xor" => Operator::Xor,
        "<<" => Operator::ShiftLeft,
        _ => Operator::ShiftRight,
    };
    let (a, b) = operand_kinds(&args[0], &args[1]);
    let Some(mut kind) = operating_kind(a, b) else { return temporal(name, operator, args) };
    match operator {
        Operator::Add | Operator::Subtract | Operator::Multiply | Operator::Remainder => {
            if !kind.is_integer() && !a.is_float() && !b.is_float() {
                // Beside a decimal, an integer literal is an INTEGER whatever its value.
                let kind = |arg: &Expr, adapted| if arg.kind().is_number() { arg.kind() } else { adapted };
                return decimal(name, operator, &args, kind(&args[0], a), kind(&args[1], b));
            }
        }
        Operator::Divide if kind.is_integer() => kind = DOUBLE,
        Operator::Divide | Operator::Quotient => {}
        _ if kind.is_integer() => {}
        _ => return Err(mismatch(name, &args)),
    }
    let call = match kind.is_integer() {
        true => Call::new(name, move |a| on_integers(operator, kind, a[0].int(), a[1].int())),
        false => Call::new(name, move |a| on_floats(operator, a[0].float(), a[1].float())),
    };
    let args = vec![coerce(&args[0], kind)?, coerce(&args[1], kind)?];
    Ok(call.with_loop(move |args, len| on_columns(operator, kind, args, len)).bind(args, kind))
}

fn on_integers(operator: Operator, kind: Kind, a: i128, b: i128) -> Computed<'static> {
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide | Operator::Quotient | Operator::Remainder if b == 0 => return Err(BY_ZERO),
        Operator::Divide | Operator::Quotient => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
        Operator::And => Some(a & b),
        Operator::Or => Some(a | b),
        Operator::Xor => Some(a ^ b),
        Operator::ShiftLeft if a < 0 || b < 0 => return Err(Fault::new("a shift takes no negative numbers")),
        Operator::ShiftLeft if a == 0 => Some(0),
        Operator::ShiftLeft => (b < i128::from(a.leading_zeros())).then(|| a << b),
        Operator::ShiftRight => Some(if (0..kind.bits().into()).contains(&b) { a >> b } else { 0 }),
    };
    result.map(Value::Int).ok_or(Fault::OVERFLOW)
}

fn on_floats(operator: Operator, a: f64, b: f64) -> Computed<'static> {
    Ok(Value::Float(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Remainder => a % b,
        Operator::Quotient if b == 0.0 => return Err(BY_ZERO),
        _ => a / b,
    }))
}

fn on_columns(operator: Operator, kind: Kind, args: &[View], len: usize) -> Option<View> {
    macro_rules! each {
        ($number:ty, $compute:expr) => {
            loops::zip(args, len, |a, b| {
                $compute(<$number>::from_le_bytes(a), <$number>::from_le_bytes(b)).map(<$number>::to_le_bytes)
            })
        };
    }
    match (kind, operator) {
        (INTEGER, Operator::Add) => each!(i32, i32::checked_add),
        (INTEGER, Operator::Subtract) => each!(i32, i32::checked_sub),
        (INTEGER, Operator::Multiply) => each!(i32, i32::checked_mul),
        (INTEGER, Operator::Quotient) => each!(i32, i32::checked_div),
        (INTEGER, Operator::Remainder) => each!(i32, i32::checked_rem),
        (BIGINT, Operator::Add) => each!(i64, i64::checked_add),
        (BIGINT, Operator::Subtract) => each!(i64, i64::checked_sub),
        (BIGINT, Operator::Multiply) => each!(i64, loops::multiply),
        (BIGINT, Operator::Quotient) => each!(i64, i64::checked_div),
        (BIGINT, Operator::Remainder) => each!(i64, i64::checked_rem),
        (UBIGINT, Operator::Add) => each!(u64, u64::checked_add),
        (UBIGINT, Operator::Remainder) => each!(u64, u64::checked_rem),
        (DOUBLE, Operator::Add) => each!(f64, |a, b| Some(a + b)),
        (DOUBLE, Operator::Subtract) => each!(f64, |a, b| Some(a - b)),
        (DOUBLE, Operator::Multiply) => each!(f64, |a, b| Some(a * b)),
        (DOUBLE, Operator::Divide) => each!(f64, |a, b| Some(a / b)),
        _ => None,
    }
}

fn decimal(name: &'static str, operator: Operator, args: &[Expr], a: Kind, b: Kind) -> Result<Expr> {
    let (whole, scale, limit) = decimal_bounds(a, b).ok_or_else(|| mismatch(name, args))?;
    let [a, b] = [a, b].map(|kind| kind.as_decimal().unwrap_or_default());
    let (result, operands) = if operator == Operator::Multiply {
        let (digits, scale) = (a.0 + b.0, a.1 + b.1);
        if scale > limit {
            refuse!(
                "the product would have {scale} digits after the point, and a DECIMAL has at most {limit}"
            );
        }
        // DuckDB keeps a product in 64 bits if both factors are.
        let limit = if a.0.max(b.0) <= 18 && scale < 18 { 18 } else { limit };
        (Kind::Decimal(digits.min(limit), scale), [a, b].map(|(digits, scale)| Kind::Decimal(digits, scale)))
    } else if operator == Operator::Remainder && whole + scale > limit {
        let call = Call::new(name, |a| {
            if a[1].float() == 0.0 { Err(BY_ZERO) } else { Ok((a[0].float() % a[1].float()).into()) }
        });
        return Ok(call.bind(taking(name, args, &[DOUBLE; 2])?, DOUBLE));
    } else {
        let result =
            Kind::Decimal((whole + scale + u8::from(operator != Operator::Remainder)).min(limit), scale);
        (result, [result; 2])
    };
    let call = Call::new(name, move |args| {
        let (a, b) = (args[0].wide(), args[1].wide());
        let result = match operator {
            Operator::Add => a.checked_add(b),
            Operator::Subtract => a.checked_sub(b),
            Operator::Multiply => a.checked_mul(b),
            _ => Some(a.checked_rem(b).ok_or(BY_ZERO)?),
        };
        result.map(Value::Decimal).ok_or(Fault::OVERFLOW)
    });
    Ok(call.bind(vec![coerce(&args[0], operands[0])?, coerce(&args[1], operands[1])?], result))
}

fn unary(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let kind = if args[0].kind() == Kind::Null { BIGINT } else { args[0].kind() };
    if !(kind.is_integer() || (kind.is_number() && name != "~") || (kind == INTERVAL && name == "-")) {
        return Err(mismatch(name, &args));
    }
    let call = Call::new(name, move |args| {
        let result = match (name, &args[0]) {
            ("~", value) if matches!(kind, Kind::Uint(_)) => {
                Some(((1 << kind.bits()) - 1 - value.int()).into())
            }
            ("~", value) => Some((!value.int()).into()),
            ("-", Value::Int(value)) => value.checked_neg().map(Value::Int),
            ("-", Value::Float(value)) => Some((-value).into()),
            ("-", Value::Decimal(value)) => Some((-value).into()),
            ("-", value) => value.interval().times(-1).map(Value::Interval),
            ("abs", Value::Int(value)) => value.checked_abs().map(Value::Int),
            ("abs", Value::Float(value)) => Some(value.abs().into()),
            ("abs", value) => Some(value.wide().abs().into()),
            (_, value) => Some(value.clone()),
        };
        result.ok_or(Fault::OVERFLOW)
    });
    Ok(call.bind(vec![coerce(&args[0], kind)?], kind))
}

fn temporal(name: &'static str, operator: Operator, mut args: Vec<Expr>) -> Result<Expr> {
    // Where the order does not matter, the date comes first, or else the time, or else the interval.
    let rank = |arg: &Expr| match arg.kind() {
        kind if kind.is_moment() => 0,
        Kind::Time(_) => 1,
        INTERVAL => 2,
        _ => 3,
    };
    if matches!(operator, Operator::Add | Operator::Multiply) && rank(&args[0]) > rank(&args[1]) {
        args.swap(0, 1);
    }
    let (a, b) = (args[0].kind(), if args[1].is_text_literal() { INTERVAL } else { args[1].kind() });
    if a == DATE && args[1].is_text_literal() {
        refuse!("beside a date, a string could be days, an interval or a date; write its type before it");
    }
    let sign: i64 = if operator == Operator::Subtract { -1 } else { 1 };
    let signed = move |interval: &Value| interval.interval().times(sign).ok_or(Fault::OVERFLOW);
    let interval = |interval: Option<Interval>| interval.map(Value::Interval).ok_or(Fault::OVERFLOW);
    let zoned = |kind| matches!(kind, Kind::Instant(_));
    let moment = if zoned(a) || zoned(b) { INSTANT } else { TIMESTAMP };
    type Compute = Rc<dyn Fn(&Value, &Value) -> Computed<'static>>;
    let (takes, gives, compute): ([Kind; 2], Kind, Compute) = match (operator, a, b) {
        (Operator::Multiply, INTERVAL, _) if b.is_integer() => {
            ([a, BIGINT], a, Rc::new(move |a, b| interval(a.interval().times(b.long()))))
        }
        (Operator::Multiply, INTERVAL, _) => {
            ([a, DOUBLE], a, Rc::new(move |a, b| interval(a.interval().scaled(|part| part * b.float()))))
        }
        (Operator::Divide, INTERVAL, _) => {
            ([a, DOUBLE], a, Rc::new(move |a, b| interval(a.interval().scaled(|part| part / b.float()))))
        }
        _ if !matches!(operator, Operator::Add | Operator::Subtract) => return Err(mismatch(name, &args)),
        (_, INTERVAL, _) => ([a, a], a, Rc::new(move |a, b| interval(a.interval().plus(signed(b)?)))),
        (Operator::Subtract, DATE, DATE) => ([a, a], BIGINT, Rc::new(|a, b| Ok((a.int() - b.int()).into()))),
        (Operator::Subtract, ..) if b.is_moment() => {
            let between =
                |micros: i128| Interval::checked(0, micros / i128::from(DAY), micros % i128::from(DAY));
            ([moment; 2], INTERVAL, Rc::new(move |a, b| interval(between(a.int() - b.int()))))
        }
        (Operator::Add, DATE, Kind::Time(_)) => {
            ([a, TIME], TIMESTAMP, Rc::new(|a, b| Ok((a.int() * i128::from(DAY) + b.int()).into())))
        }
        (_, DATE, _) if b != INTERVAL => {
            ([a, INTEGER], a, Rc::new(move |a, b| Ok((a.long() + sign * b.long()).into())))
        }
        (_, Kind::Time(_), _) => {
            let later =
                move |a: &Value, b: &Value| Ok((a.long() + signed(b)?.micros % DAY).rem_euclid(DAY).into());
            ([TIME, INTERVAL], TIME, Rc::new(later))
        }
        (_, Kind::Timestamp(TimeUnit::Nano) | Kind::Instant(TimeUnit::Nano), _) => {
            let later = move |a: &Value, b: &Value| {
                Ok((signed(b)?.after(a.long().div_euclid(1000)) * 1000 + a.int().rem_euclid(1000)).into())
            };
            ([a, INTERVAL], a, Rc::new(later))
        }
        _ => ([moment, INTERVAL], moment, Rc::new(move |a, b| Ok(signed(b)?.after(a.long()).into()))),
    };
    Ok(Call::new(name, move |args| compute(&args[0], &args[1])).bind(taking(name, &args, &takes)?, gives))
}
