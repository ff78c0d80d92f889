//! Functions of dates, times and intervals.

use std::rc::Rc;

use cofferdam_sdk::TimeUnit;

use super::{Function, bind, constant_text, fixed, generic, mismatch, taking};
use crate::cast::change_unit;
use crate::coerce::coerce;
use crate::error::{Fault, Result, refuse, unknown};
use crate::expr::{Call, Expr};
use crate::time::calendar::{Date, MONTHS, WEEKDAYS, weekday};
use crate::time::format::{self, Piece, WRITABLE};
use crate::time::{DAY, HOUR, Interval, MINUTE, Part, SECOND, parse};
use crate::types::{BIGINT, DATE, DOUBLE, INSTANT, INTEGER, INTERVAL, Kind, TEXT, TIME, TIMESTAMP, Type};
use crate::value::{Computed, Value};
use crate::vector::{View, loops};

const TIMESTAMP_NS: Kind = Kind::Timestamp(TimeUnit::Nano);

pub const FUNCTIONS: &[Function] = &[
    generic(
        "millennium century decade year quarter month week weekofyear day dayofmonth hour minute second \
         millisecond microsecond dayofweek weekday isodow dayofyear isoyear yearweek epoch",
        1,
        1,
        |name, args| date_part(name, part(name)?, &args[0]),
    ),
    generic("date_part datepart", 2, 2, |name, args| {
        date_part(name, constant_part(name, &args[0])?, &args[1])
    }),
    generic("date_trunc datetrunc", 2, 2, |name, args| {
        let (unit, kind) = (constant_unit(name, &args[0])?, moment(&args));
        Ok(Call::new(name, move |a| Ok(unit.start(a[1].long()).into()))
            .bind(taking(name, &args, &[TEXT, kind])?, kind))
    }),
    generic("date_diff datediff date_sub datesub", 3, 3, |name, args| {
        let unit = constant_unit(name, &args[0])?;
        let count = if name.ends_with("diff") { Part::boundaries } else { Part::whole_units };
        let kind =
            if matches!(args[1].kind(), Kind::Time(_)) && unit.is_of_clock() { TIME } else { moment(&args) };
        let call = Call::new(name, move |a| Ok(count(unit, a[1].long(), a[2].long()).into()));
        Ok(call.bind(taking(name, &args, &[TEXT, kind, kind])?, BIGINT))
    }),
    generic("date_add", 2, 2, |_, args| bind("+", args)),
    generic("time_bucket", 2, 2, |name, args| {
        let kind = moment(&args);
        let start = Call::new(name, bucket).bind(taking(name, &args, &[INTERVAL, kind])?, kind);
        if args[1].kind() == DATE { coerce(&start, DATE) } else { Ok(start) }
    }),
    fixed(
        "dayname",
        &[INSTANT],
        TEXT,
        |a| Ok(WEEKDAYS[weekday(a[0].long().div_euclid(DAY)) as usize].into()),
    ),
    fixed("monthname", &[INSTANT], TEXT, |a| Ok(MONTHS[Part::Month.of(a[0].long()) as usize - 1].into())),
    fixed("last_day", &[INSTANT], DATE, |a| {
        Ok((Date::of_month(Date::of(a[0].long().div_euclid(DAY)).months() + 1).days() - 1).into())
    }),
    fixed("epoch_ms make_timestamp_ms", &[BIGINT], TIMESTAMP, |a| Ok((a[0].int() * 1000).into())).with_loop(
        |args, len| {
            let micros =
                |millis| (i64::MIN / 1000..=i64::MAX / 1000).contains(&millis).then(|| millis * 1000_i64);
            loops::map(&args[0], len, TIMESTAMP, |millis| {
                micros(i64::from_le_bytes(millis)).map(i64::to_le_bytes)
            })
        },
    ),
    generic("epoch_ms epoch_us epoch_ns", 1, 1, since_epoch),
    generic("make_timestamp make_timestamp_ns", 1, 1, |name, args| {
        let kind = if name == "make_timestamp" { TIMESTAMP } else { TIMESTAMP_NS };
        let call = Call::of_columns(name, move |args, len| {
            let mut vector = args[0].flat(len);
            Rc::make_mut(&mut vector).kind = kind;
            View::all(vector)
        });
        Ok(call.bind(taking(name, &args, &[BIGINT])?, kind))
    }),
    fixed("make_timestamp", &[BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE], TIMESTAMP, |a| {
        Ok((i128::from(make_date(a)?) * i128::from(DAY) + i128::from(make_time(&a[3..])?)).into())
    }),
    fixed("make_date", &[BIGINT, BIGINT, BIGINT], DATE, |a| make_date(a).map(Value::from)),
    fixed("make_date", &[INTEGER], DATE, |a| Ok(a[0].clone())),
    fixed("make_time", &[BIGINT, BIGINT, DOUBLE], TIME, |a| make_time(a).map(Value::from)),
    fixed("to_timestamp", &[DOUBLE], INSTANT, |a| whole(a[0].float() * 1e6).map(Value::Int)),
    generic("to_years to_months to_weeks to_days to_hours to_minutes to_microseconds", 1, 1, |name, args| {
        let unit = part(&name[3..])?.length().unwrap_or_default();
        let call =
            Call::new(name, move |a| unit.times(a[0].long()).map(Value::Interval).ok_or(Fault::OVERFLOW));
        Ok(call.bind(taking(name, &args, &[BIGINT])?, INTERVAL))
    }),
    fixed("to_seconds", &[DOUBLE], INTERVAL, |a| of_micros(a[0].float() * 1e6)),
    fixed("to_milliseconds", &[DOUBLE], INTERVAL, |a| of_micros(a[0].float() * 1e3)),
    generic("INTERVAL", 2, 2, interval),
    generic("strftime", 2, 2, strftime),
    generic("strptime try_strptime", 2, 2, strptime),
    generic("timezone", 2, 2, |name, args| {
        let zone = constant_text(name, "zone", &args[0])?;
        if !zone.eq_ignore_ascii_case("UTC") {
            refuse!("the only time zone is 'UTC', not '{zone}'; add an INTERVAL for a fixed offset");
        }
        let (from, to) = if moment(&args) == INSTANT { (INSTANT, TIMESTAMP) } else { (TIMESTAMP, INSTANT) };
        coerce(&taking(name, &args, &[TEXT, from])?[1], to)
    }),
];

fn part(name: &str) -> Result<Part> {
    Part::named(name).ok_or_else(|| unknown("date part", name, &Part::names()))
}

fn constant_part(name: &str, arg: &Expr) -> Result<Part> {
    part(&constant_text(name, "date part", arg)?)
}

fn constant_unit(name: &str, arg: &Expr) -> Result<Part> {
    let unit = constant_part(name, arg)?;
    if unit.length().is_none() {
        refuse!("`{name}` takes a unit such as 'month' or 'hour'");
    }
    Ok(unit)
}

/// The type in which a function takes dates and timestamps.
fn moment(args: &[Expr]) -> Kind {
    if args.iter().any(|arg| matches!(arg.kind(), Kind::Instant(_))) { INSTANT } else { TIMESTAMP }
}

fn date_part(name: &'static str, part: Part, arg: &Expr) -> Result<Expr> {
    let args = std::slice::from_ref(arg);
    let kind = match arg.kind() {
        Kind::Time(_) if part.is_of_clock() || part == Part::Epoch => TIME,
        INTERVAL if (part.length().is_some() && part != Part::Week) || part == Part::Epoch => INTERVAL,
        _ => INSTANT,
    };
    let call = Call::new(name, move |a| {
        Ok(match (&a[0], part) {
            // Here a year has 365.25 days.
            (Value::Interval(interval), Part::Epoch) => {
                let seconds = (interval.span() - i128::from(interval.micros)) / i128::from(SECOND);
                let seconds = seconds as i64 + i64::from(interval.months / 12) * 453_600;
                (seconds as f64 + interval.micros as f64 / 1e6).into()
            }
            (Value::Interval(interval), _) => part.of_interval(*interval).into(),
            (value, Part::Epoch) => (value.long() as f64 / 1e6).into(),
            (value, _) => part.of(value.long()).into(),
        })
    });
    Ok(call.bind(taking(name, args, &[kind])?, if part == Part::Epoch { DOUBLE } else { BIGINT }))
}

fn since_epoch(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let unit = match name {
        "epoch_ms" => TimeUnit::Milli,
        "epoch_us" => TimeUnit::Micro,
        _ => TimeUnit::Nano,
    };
    let (kind, from) = match args[0].kind() {
        kind @ (Kind::Timestamp(TimeUnit::Nano) | Kind::Instant(TimeUnit::Nano))
            if unit == TimeUnit::Nano =>
        {
            (kind, unit)
        }
        Kind::Time(_) => (TIME, TimeUnit::Micro),
        INTERVAL => (INTERVAL, TimeUnit::Micro),
        _ => (INSTANT, TimeUnit::Micro),
    };
    let call = Call::new(name, move |a| {
        let ticks = if kind == INTERVAL { a[0].interval().span() } else { a[0].int() };
        let truncates = unit < from && matches!(kind, TIME | INTERVAL);
        Ok(Value::Int(if truncates { ticks / 1000 } else { change_unit(ticks, from, unit) }))
    });
    Ok(call.bind(taking(name, &args, &[kind])?, BIGINT))
}

/// Buckets of months are counted from January 2000, and others from its first Monday.
fn bucket<'a>(args: &'a [Value<'a>]) -> Computed<'a> {
    let (width, timestamp) = (args[0].interval(), args[1].long());
    match width {
        Interval { months: 0, .. } if width.span() > 0 => {
            let origin = i128::from(Date { year: 2000, month: 1, day: 3 }.days() * DAY);
            Ok((i128::from(timestamp) - (i128::from(timestamp) - origin).rem_euclid(width.span())).into())
        }
        Interval { months: width @ 1.., days: 0, micros: 0 } => {
            let months = Date::of(timestamp.div_euclid(DAY)).months();
            let first = Date::of_month(months - (months - 2000 * 12).rem_euclid(width.into()));
            Ok((i128::from(first.days()) * i128::from(DAY)).into())
        }
        _ => Err(Fault::new("a bucket's width must be positive, and either months or days and time")),
    }
}

fn make_date(args: &[Value]) -> Result<i64, Fault> {
    Date::checked(args[0].long(), args[1].long(), args[2].long()).map(Date::days).ok_or(Fault::OVERFLOW)
}

fn make_time(args: &[Value]) -> Result<i64, Fault> {
    let (hour, minute, second) = (args[0].long(), args[1].long(), args[2].float());
    let exists = (0..24).contains(&hour) && (0..60).contains(&minute) && (0.0..61.0).contains(&second);
    let micros = || second as i64 * SECOND + (second.fract() * 1e6).round() as i64;
    exists.then(|| hour * HOUR + minute * MINUTE + micros()).ok_or(Fault::OVERFLOW)
}

fn whole(value: f64) -> Result<i128, Fault> {
    if value.is_finite() { Ok(value.round_ties_even() as i128) } else { Err(Fault::OVERFLOW) }
}

fn of_micros(micros: f64) -> Computed<'static> {
    Interval::checked(0, 0, whole(micros)?).map(Value::Interval).ok_or(Fault::OVERFLOW)
}

/// `INTERVAL count UNIT`. Only seconds and their fractions keep the count's fraction.
fn interval(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let (unit, count) = (constant_unit(name, &args[1])?, coerce(&args[0], DOUBLE)?);
    let length = unit.length().unwrap_or_default();
    let call = Call::new(name, move |a| match unit {
        Part::Second | Part::Millisecond => of_micros(a[0].float() * length.micros as f64),
        _ => {
            let count = i64::try_from(whole(a[0].float().trunc())?).ok();
            count.and_then(|count| length.times(count)).map(Value::Interval).ok_or(Fault::OVERFLOW)
        }
    });
    Ok(call.bind(vec![count], INTERVAL))
}

fn strftime(name: &'static str, mut args: Vec<Expr>) -> Result<Expr> {
    if args[1].kind().is_moment() {
        args.swap(0, 1);
    }
    let pieces = format::pieces(&constant_text(name, "format", &args[1])?, WRITABLE)?;
    let zone = if moment(&args) == INSTANT { "UTC" } else { "" };
    let (kind, unit) = match args[0].kind() {
        kind @ (Kind::Timestamp(unit) | Kind::Instant(unit)) => (kind, unit),
        _ => (Kind::Timestamp(TimeUnit::Second), TimeUnit::Second),
    };
    let call = Call::new(name, move |a| Ok(format::by_format(a[0].long(), unit, zone, &pieces).into()));
    Ok(call.bind(taking(name, &args, &[kind, TEXT])?, TEXT))
}

/// The format may be a list, whose first match counts.
fn strptime(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let texts = match args[1].as_constant() {
        Some(Value::List(texts)) if texts.iter().all(|text| matches!(text, Value::Text(_))) => {
            texts.iter().map(|text| text.text().to_owned()).collect()
        }
        Some(Value::List(_)) => return Err(mismatch(name, &args)),
        _ => vec![constant_text(name, "format", &args[1])?],
    };
    let formats: Vec<Vec<Piece>> =
        texts.iter().map(|text| format::pieces(text, parse::READABLE)).collect::<Result<_>>()?;
    let has = |wanted| {
        formats
            .iter()
            .flatten()
            .any(|piece| matches!(piece, Piece::Field { letter, .. } if *letter == wanted))
    };
    let kind = match (has('z'), has('n')) {
        (true, _) => INSTANT,
        (_, true) => TIMESTAMP_NS,
        _ => TIMESTAMP,
    };
    let lenient = name == "try_strptime";
    let call = Call::new(name, move |a| {
        let nanos = formats.iter().find_map(|format| parse::by_format(a[0].text(), format));
        let ticks = nanos.map(|nanos| if kind == TIMESTAMP_NS { nanos } else { nanos.div_euclid(1000) });
        match ticks.filter(|ticks| kind.holds(*ticks)) {
            None if !lenient => Err(Fault::new("the text does not match the format")),
            ticks => Ok(ticks.into()),
        }
    });
    let args = vec![taking(name, &args, &[TEXT])?.remove(0), args[1].clone()];
    Ok(call.bind(args, Type::from(kind).with_nulls(lenient)))
}
