//! Rounding, and the functions of mathematics.

use std::f64::consts::PI;

use cofferdam_sdk::I256;

use super::{Function, fixed, generic, mismatch, taking};
use crate::cast::number::{exact_value, rescale};
use crate::coerce::coerce;
use crate::error::{Fault, Result, refuse};
use crate::expr::{Call, Expr};
use crate::types::{BIGINT, BOOLEAN, DOUBLE, HUGEINT, INTEGER, Kind, TINYINT};
use crate::value::{Computed, Value, power_of_ten};

macro_rules! math {
    ($names:literal, $compute:expr) => {
        fixed($names, &[DOUBLE], DOUBLE, |a| Ok(Value::Float($compute(a[0].float()))))
    };
}

pub const FUNCTIONS: &[Function] = &[
    generic("round trunc", 1, 2, round),
    generic("floor ceil ceiling", 1, 1, round),
    math!("sqrt", f64::sqrt),
    math!("cbrt", f64::cbrt),
    math!("exp", f64::exp),
    math!("ln", f64::ln),
    math!("log log10", f64::log10),
    math!("log2", f64::log2),
    math!("sin", f64::sin),
    math!("cos", f64::cos),
    math!("tan", f64::tan),
    math!("asin", f64::asin),
    math!("acos", f64::acos),
    math!("atan", f64::atan),
    math!("degrees", |radians| radians * (180.0 / PI)),
    math!("radians", |degrees| degrees * (PI / 180.0)),
    fixed("log", &[DOUBLE, DOUBLE], DOUBLE, |a| Ok((a[1].float().log10() / a[0].float().log10()).into())),
    fixed("atan2", &[DOUBLE, DOUBLE], DOUBLE, |a| Ok(a[0].float().atan2(a[1].float()).into())),
    fixed("pi", &[], DOUBLE, |_| Ok(PI.into())),
    fixed("isnan", &[DOUBLE], BOOLEAN, |a| Ok(a[0].float().is_nan().into())),
    fixed("isinf", &[DOUBLE], BOOLEAN, |a| Ok(a[0].float().is_infinite().into())),
    fixed("isfinite", &[DOUBLE], BOOLEAN, |a| Ok(a[0].float().is_finite().into())),
    fixed("sign", &[DOUBLE], TINYINT, |a| {
        Ok((i64::from(a[0].float() > 0.0) - i64::from(a[0].float() < 0.0)).into())
    }),
    fixed("gcd", &[BIGINT, BIGINT], BIGINT, gcd),
    fixed("gcd", &[HUGEINT, HUGEINT], HUGEINT, gcd),
    fixed("lcm", &[BIGINT, BIGINT], BIGINT, lcm),
    fixed("bit_count", &[TINYINT], TINYINT, |a| Ok(i64::from((a[0].int() as i8).count_ones()).into())),
    fixed("bit_count", &[Kind::Int(2)], TINYINT, |a| Ok(i64::from((a[0].int() as i16).count_ones()).into())),
    fixed("bit_count", &[INTEGER], TINYINT, |a| Ok(i64::from((a[0].int() as i32).count_ones()).into())),
    fixed("bit_count", &[BIGINT], TINYINT, |a| Ok(i64::from(a[0].long().count_ones()).into())),
    fixed("bit_count", &[HUGEINT], Kind::Int(2), |a| Ok(i64::from(a[0].int().count_ones()).into())),
];

fn gcd<'a>(args: &'a [Value<'a>]) -> Computed<'a> {
    let (mut a, mut b) = (args[0].int().unsigned_abs(), args[1].int().unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.try_into().map(Value::Int).map_err(|_| Fault::OVERFLOW)
}

fn lcm<'a>(args: &'a [Value<'a>]) -> Computed<'a> {
    Ok(((args[0].int() * args[1].int()).abs() / gcd(args)?.int().max(1)).into())
}

/// Also `trunc`, `floor` and `ceil`. A second argument is the number of digits to keep after the point.
fn round(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let kind = match (args[0].kind(), name) {
        (Kind::Null, "round" | "trunc") | (Kind::Uint(..8), "round") => BIGINT,
        (Kind::Uint(_), "round") => HUGEINT,
        (kind, "round" | "trunc") if kind.is_integer() => kind,
        (kind, _) if kind.is_integer() || kind == Kind::Null => DOUBLE,
        (kind, _) if kind.is_number() => kind,
        _ => return Err(mismatch(name, &args)),
    };
    let digits = match args.get(1) {
        Some(digits) => taking(name, std::slice::from_ref(digits), &[INTEGER])?.remove(0),
        None => Expr::constant(&Value::Int(0), INTEGER),
    };
    let result = match (kind, digits.as_constant()) {
        (Kind::Decimal(precision, scale), Some(digits)) => {
            // Rounding 99 to tens takes a third digit.
            let grows = name == "round"
                && scale == 0
                && (-i128::from(precision)..0).contains(&digits.int())
                && !matches!(precision, 38 | 76);
            Kind::Decimal(precision + u8::from(grows), digits.int().clamp(0, scale.into()) as u8)
        }
        (Kind::Decimal(..), None) => refuse!("`{name}` of a DECIMAL takes a constant number of digits"),
        _ => kind,
    };
    let call = Call::new(name, move |a| {
        let digits = a[1].int().clamp(-400, 400) as i32;
        if kind.is_float() {
            return Ok(round_float(name, a[0].float(), digits).into());
        }
        let dropped = (i32::from(kind.scale()) - digits).max(0);
        let kept = drop_digits(name, a[0].wide(), dropped)?;
        exact_value(rescale(kept, dropped - i32::from(kind.scale() - result.scale()))?, result)
    });
    Ok(call.bind(vec![coerce(&args[0], kind)?, digits], result))
}

fn drop_digits(name: &str, value: I256, digits: i32) -> Result<I256, Fault> {
    let divisor = power_of_ten(digits.min(76) as u32);
    match name {
        "round" => rescale(value, -digits),
        "trunc" => Ok(value / divisor),
        "floor" => Ok(value.div_euclid(divisor)),
        _ => Ok(-(-value).div_euclid(divisor)),
    }
}

fn round_float(name: &str, value: f64, digits: i32) -> f64 {
    let whole = match name {
        "round" => f64::round,
        "trunc" => f64::trunc,
        "floor" => f64::floor,
        _ => f64::ceil,
    };
    if digits == 0 {
        return whole(value);
    }
    let factor = 10_f64.powf(digits.abs().into());
    let result = if digits < 0 { whole(value / factor) * factor } else { whole(value * factor) / factor };
    match result.is_finite() {
        true => result,
        false if digits < 0 && value.is_finite() => 0.0,
        false => value,
    }
}
