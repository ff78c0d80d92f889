//! Functions of strings. Positions and lengths count code points, from 1.

use std::ops::Range;
use std::rc::Rc;

use super::{Function, MANY, fixed, generic, list, taking};
use crate::coerce::coerce;
use crate::error::{Fault, Result};
use crate::expr::{Call, Expr};
use crate::types::{BIGINT, BLOB, BOOLEAN, INTEGER, Kind, TEXT, Type};
use crate::value::{Computed, MAX_ELEMENTS, Value, room_for};
use crate::vector::View;

pub const FUNCTIONS: &[Function] = &[
    fixed("upper ucase", &[TEXT], TEXT, |a| Ok(a[0].text().chars().map(upper).collect::<String>().into()))
        .with_loop(|args, len| change_ascii(&args[0], len, <[u8]>::make_ascii_uppercase)),
    fixed("lower lcase", &[TEXT], TEXT, |a| Ok(a[0].text().chars().map(lower).collect::<String>().into()))
        .with_loop(|args, len| change_ascii(&args[0], len, <[u8]>::make_ascii_lowercase)),
    fixed("char_length character_length", &[TEXT], BIGINT, |a| Ok(length(a[0].text()).into())),
    fixed("strlen", &[TEXT], BIGINT, |a| Ok(a[0].bytes().len().into())),
    fixed("bit_length", &[TEXT], BIGINT, |a| Ok((a[0].bytes().len() as i64 * 8).into())),
    fixed("octet_length", &[BLOB], BIGINT, |a| Ok(a[0].bytes().len().into())),
    fixed("trim", &[TEXT, TEXT], TEXT, |a| Ok(a[0].text().trim_matches(trimmed(a)).into()))
        .last_is_optional(),
    fixed("ltrim", &[TEXT, TEXT], TEXT, |a| Ok(a[0].text().trim_start_matches(trimmed(a)).into()))
        .last_is_optional(),
    fixed("rtrim", &[TEXT, TEXT], TEXT, |a| Ok(a[0].text().trim_end_matches(trimmed(a)).into()))
        .last_is_optional(),
    fixed("substring substr", &[TEXT, BIGINT, BIGINT], TEXT, substring).last_is_optional(),
    fixed("left", &[TEXT, BIGINT], TEXT, |a| {
        let (text, count) = (a[0].text(), a[1].int());
        Ok(slice(text, 0..if count < 0 { length(text) + count } else { count }).into())
    }),
    fixed("right", &[TEXT, BIGINT], TEXT, |a| {
        let (text, count) = (a[0].text(), a[1].int());
        Ok(slice(text, if count < 0 { -count } else { length(text) - count }..i128::MAX).into())
    }),
    fixed("lpad", &[TEXT, INTEGER, TEXT], TEXT, |a| padding(a).map(|(text, pad)| (pad + text).into())),
    fixed("rpad", &[TEXT, INTEGER, TEXT], TEXT, |a| {
        padding(a).map(|(text, pad)| (text.to_owned() + &pad).into())
    }),
    fixed("repeat", &[TEXT, BIGINT], TEXT, |a| {
        let (text, bytes) = (a[0].text(), room_for(a[0].text().len() as i128 * a[1].int())?);
        Ok(text.repeat(bytes / text.len().max(1)).into())
    }),
    fixed("replace", &[TEXT, TEXT, TEXT], TEXT, |a| {
        let (text, old, new) = (a[0].text(), a[1].text(), a[2].text());
        if old.is_empty() {
            return Ok(text.into());
        }
        room_for(text.matches(old).count() as i128 * new.len() as i128)?;
        Ok(text.replace(old, new).into())
    }),
    fixed("translate", &[TEXT, TEXT, TEXT], TEXT, |a| {
        let translate = |letter| match a[1].text().chars().position(|old| old == letter) {
            Some(at) => a[2].text().chars().nth(at),
            None => Some(letter),
        };
        Ok(a[0].text().chars().filter_map(translate).collect::<String>().into())
    }),
    fixed("reverse", &[TEXT], TEXT, |a| Ok(a[0].text().chars().rev().collect::<String>().into())),
    fixed("starts_with prefix ^@", &[TEXT, TEXT], BOOLEAN, |a| {
        Ok(a[0].text().starts_with(a[1].text()).into())
    }),
    fixed("ends_with suffix", &[TEXT, TEXT], BOOLEAN, |a| Ok(a[0].text().ends_with(a[1].text()).into())),
    fixed("strpos instr position", &[TEXT, TEXT], BIGINT, |a| {
        Ok(a[0].text().find(a[1].text()).map_or(0, |at| length(&a[0].text()[..at]) + 1).into())
    }),
    fixed("ascii", &[TEXT], INTEGER, |a| {
        Ok(a[0].text().chars().next().map_or(0, |first| first as i64).into())
    }),
    fixed("unicode ord", &[TEXT], INTEGER, |a| {
        Ok(a[0].text().chars().next().map_or(-1, |first| first as i64).into())
    }),
    fixed("chr", &[INTEGER], TEXT, |a| {
        let letter = u32::try_from(a[0].int()).ok().and_then(char::from_u32);
        letter.map(|letter| letter.to_string().into()).ok_or(Fault::INVALID)
    }),
    fixed("split_part", &[TEXT, TEXT, BIGINT], TEXT, |a| {
        let (parts, number) = (split(a[0].text(), a[1].text())?, a[2].int());
        let index = usize::try_from(if number < 0 { parts.len() as i128 + number } else { number - 1 });
        Ok(index.ok().and_then(|index| parts.get(index)).copied().unwrap_or("").into())
    }),
    generic("string_split str_split split string_to_array", 2, 2, |name, args| {
        let args = taking(name, &args, &[TEXT, TEXT])?;
        let ty = Type::list(TEXT).with_nulls(args[0].ty.nullable);
        let call = Call::new(name, |a| match a {
            [Value::Null, _] => Ok(Value::Null),
            [text, Value::Null] => Ok(Value::list([text])),
            _ => split(a[0].text(), a[1].text()).map(Value::list),
        });
        Ok(call.taking_nulls().bind(args, ty))
    }),
    generic("concat ||", 1, MANY, concat),
    generic("concat_ws", 2, MANY, |name, args| {
        let ty = Type::from(TEXT).with_nulls(args[0].ty.nullable);
        let call =
            Call::new(name, |a| if a[0].is_null() { Ok(Value::Null) } else { join(&a[1..], a[0].text()) });
        Ok(call.taking_nulls().bind(all_as(&args, TEXT)?, ty))
    }),
];

pub fn length(text: &str) -> i128 {
    (if text.is_ascii() { text.len() } else { text.chars().count() }) as i128
}

/// By code points from 0, as far as the text reaches.
pub fn slice(text: &str, range: Range<i128>) -> &str {
    let is_ascii = text.is_ascii();
    let byte = |index: i128| match index.clamp(0, text.len() as i128) as usize {
        index if is_ascii => index,
        index => text.char_indices().nth(index).map_or(text.len(), |(at, _)| at),
    };
    text.get(byte(range.start)..byte(range.end)).unwrap_or("")
}

/// Leaves out nulls.
pub fn join(parts: &[Value], separator: &str) -> Computed<'static> {
    let parts: Vec<&str> = parts.iter().filter(|part| !part.is_null()).map(Value::text).collect();
    room_for(
        parts.iter().map(|part| (part.len() + separator.len()) as i128).sum::<i128>()
            - separator.len() as i128,
    )?;
    Ok(parts.join(separator).into())
}

/// One letter for one, as DuckDB has it.
fn upper(letter: char) -> char {
    match (letter, letter.to_uppercase()) {
        ('ß', _) => 'ẞ',
        (_, mut upper) if upper.len() == 1 => upper.next().unwrap_or(letter),
        _ => letter,
    }
}

pub fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn change_ascii(view: &View, len: usize, change: fn(&mut [u8])) -> Option<View> {
    let mut vector = view.flat(len);
    vector.values.is_ascii().then(|| {
        change(&mut Rc::make_mut(&mut vector).values);
        View::all(vector)
    })
}

/// The letters of the second argument, or without one, Unicode's spaces, which do not include tabs.
fn trimmed<'a>(args: &'a [Value]) -> impl Fn(char) -> bool + 'a {
    move |letter| match args.get(1) {
        Some(letters) => letters.text().contains(letter),
        None => letter.is_whitespace() && !letter.is_control() && !matches!(letter, '\u{2028}' | '\u{2029}'),
    }
}

fn substring<'a>(args: &'a [Value<'a>]) -> Computed<'a> {
    let (text, from, count) =
        (args[0].text(), args[1].int(), args.get(2).map_or(u32::MAX.into(), Value::int));
    let start = if from < 0 { length(text) + from } else { from - 1 };
    Ok(slice(text, start.min(start + count)..start.max(start + count)).into())
}

/// The text, cut to the length if it is longer, and what fills the rest.
fn padding<'a>(args: &'a [Value]) -> Result<(&'a str, String), Fault> {
    let (text, filler) = (slice(args[0].text(), 0..args[1].int()), args[2].text());
    let missing = room_for(args[1].int() - length(text))?;
    if missing > 0 && filler.is_empty() {
        return Err(Fault::new("there is nothing to pad with"));
    }
    Ok((text, filler.chars().cycle().take(missing).collect()))
}

fn split<'a>(text: &'a str, separator: &str) -> Result<Vec<&'a str>, Fault> {
    let parts = text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
    let parts: Vec<&str> = parts.take(MAX_ELEMENTS + 1).collect();
    if parts.len() > MAX_ELEMENTS { Err(Fault::TOO_LARGE) } else { Ok(parts) }
}

fn all_as(args: &[Expr], kind: Kind) -> Result<Vec<Expr>> {
    args.iter().map(|arg| coerce(arg, kind)).collect()
}

/// `concat` leaves out nulls, and `||` is null with them.
fn concat(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    if args.iter().any(|arg| arg.kind() == Kind::List) {
        return list::concat(name, args);
    }
    if name == "||" && args.iter().all(|arg| arg.kind() == BLOB) {
        return Ok(Call::new(name, |a| Ok([a[0].bytes(), a[1].bytes()].concat().into())).bind(args, BLOB));
    }
    let call = Call::new(name, |a| join(a, ""));
    Ok((if name == "||" { call } else { call.taking_nulls() }).bind(all_as(&args, TEXT)?, TEXT))
}
