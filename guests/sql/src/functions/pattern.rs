//! LIKE and regular expressions.

use std::cell::RefCell;
use std::rc::Rc;

use regex_lite::{Captures, Regex, RegexBuilder};

use super::text::lower;
use super::{Function, constant_text, fixed, generic, mismatch, taking};
use crate::error::{Fault, Result, refuse};
use crate::expr::{Call, Expr};
use crate::types::{BOOLEAN, INTEGER, Kind, TEXT, Type};
use crate::value::{Computed, MAX_ELEMENTS, Value, room_for};

pub const FUNCTIONS: &[Function] = &[
    fixed("~~", &[TEXT, TEXT, TEXT], BOOLEAN, |a| like(a[0].text(), a[1].text(), a.get(2)))
        .last_is_optional(),
    fixed("~~*", &[TEXT, TEXT, TEXT], BOOLEAN, |a| {
        let folded = |value: &Value| value.text().chars().map(lower).collect::<String>();
        like(&folded(&a[0]), &folded(&a[1]), a.get(2))
    })
    .last_is_optional(),
    generic("regexp_matches regexp_full_match", 2, 3, |name, args| {
        let pattern = Pattern::new(name, &args, 2)?;
        let call = Call::new(name, move |a| Ok(pattern.compile(&a[1])?.is_match(a[0].text()).into()));
        Ok(call.bind(taking(name, &args, &[TEXT, TEXT])?, BOOLEAN))
    }),
    generic("regexp_replace", 3, 4, |name, args| {
        let pattern = Pattern::new(name, &args, 3)?;
        let most = if pattern.options.contains('g') { usize::MAX } else { 1 };
        let call =
            Call::new(name, move |a| replace(&*pattern.compile(&a[1])?, a[0].text(), a[2].text(), most));
        Ok(call.bind(taking(name, &args, &[TEXT, TEXT, TEXT])?, TEXT))
    }),
    fixed("regexp_escape", &[TEXT], TEXT, |a| {
        let escaped = |letter: char| match letter {
            '\0' => "\\x00".to_owned(),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() && letter != '_' => {
                format!("\\{letter}")
            }
            _ => letter.to_string(),
        };
        Ok(a[0].text().chars().map(escaped).collect::<String>().into())
    }),
    generic("regexp_extract", 2, 4, extract),
    generic("regexp_extract_all", 2, 4, |name, args| {
        let pattern = Pattern::new(name, &args, 3)?;
        let call = Call::new(name, move |a| {
            let (regex, group) = (pattern.compile(&a[1])?, a.get(2).map_or(0, Value::int));
            let mut found = Vec::new();
            for captures in
                all_matches(&regex, a[0].text(), true).take(MAX_ELEMENTS + 1).filter(|_| group >= 0)
            {
                if group as usize >= captures.len() {
                    return Err(Fault::new("the pattern has no such group"));
                }
                found.push(captures.get(group as usize).map(|found| found.as_str()).into());
            }
            Ok(Value::List(found))
        });
        let ty = Type::list(Type::from(TEXT).with_nulls(args.len() > 2));
        Ok(call.bind(taking(name, &args, &[TEXT, TEXT, INTEGER])?, ty))
    }),
    generic("regexp_split_to_array string_split_regex str_split_regex", 2, 3, |name, args| {
        let pattern = Pattern::new(name, &args, 2)?;
        let call = Call::new(name, move |a| Ok(Value::list(split(&*pattern.compile(&a[1])?, a[0].text()))));
        Ok(call.bind(taking(name, &args, &[TEXT, TEXT])?, Type::list(TEXT)))
    }),
];

fn like(mut text: &str, mut pattern: &str, escape: Option<&Value>) -> Computed<'static> {
    let mut escapes = escape.map_or("", Value::text).chars();
    let (escape, None) = (escapes.next(), escapes.next()) else {
        return Err(Fault::new("an escape is at most one character"));
    };
    // Only the latest % ever needs to take more, so the time is at most the product of the lengths.
    let mut retry: Option<(&str, &str)> = None;
    loop {
        let (mut wanted, mut given) = (pattern.chars(), text.chars());
        let matches = match wanted.next() {
            None if text.is_empty() => return Ok(true.into()),
            None => false,
            letter if letter == escape => {
                Some(wanted.next().ok_or(Fault::new("the pattern ends in its escape"))?) == given.next()
            }
            Some('%') if wanted.as_str().is_empty() => return Ok(true.into()),
            Some('%') => {
                retry = Some((text, wanted.as_str()));
                true
            }
            Some('_') => given.next().is_some(),
            letter => letter == given.next(),
        };
        if matches {
            (text, pattern) = (given.as_str(), wanted.as_str());
            continue;
        }
        let Some((from, rest)) = retry.filter(|(from, _)| !from.is_empty()) else { return Ok(false.into()) };
        (text, pattern) = (&from[from.ceil_char_boundary(1)..], rest);
        retry = Some((text, pattern));
    }
}

/// Keeps the last expression that it compiled, which for a constant is the only one.
struct Pattern {
    options: String,
    whole: bool,
    last: RefCell<Option<(String, Rc<Regex>)>>,
}

impl Pattern {
    /// The expression is the second argument, and its options may be at `options_at`.
    fn new(name: &str, args: &[Expr], options_at: usize) -> Result<Self> {
        let options = args.get(options_at).map(|arg| constant_text(name, "options", arg)).transpose()?;
        let (options, known) =
            (options.unwrap_or_default(), if name == "regexp_replace" { "cilmnpsg" } else { "cilmnps" });
        if let Some(option) = options.chars().find(|option| !known.contains(*option)) {
            refuse!("`{name}` has no option '{option}'; its options are '{known}'");
        }
        let pattern = Self { options, whole: name == "regexp_full_match", last: RefCell::new(None) };
        if let Some(constant @ Value::Text(_)) = args[1].as_constant()
            && let Err(fault) = pattern.compile(&constant)
        {
            refuse!("'{}' is {fault}", constant.text());
        }
        Ok(pattern)
    }

    fn compile(&self, source: &Value) -> Result<Rc<Regex>, Fault> {
        let (source, mut last) = (source.text(), self.last.borrow_mut());
        if let Some((_, regex)) = last.as_ref().filter(|(known, _)| known == source) {
            return Ok(regex.clone());
        }
        let chosen = |among: &str| self.options.chars().rfind(|option| among.contains(*option));
        let build = |text: &str| {
            let mut builder = RegexBuilder::new(text);
            builder
                .case_insensitive(chosen("ci") == Some('i'))
                .dot_matches_new_line(chosen("mnps") == Some('s'));
            builder.size_limit(1 << 20).build().map_err(|error| format!("not a regular expression: {error}"))
        };
        let text = if self.options.contains('l') { regex_lite::escape(source) } else { source.to_owned() };
        let alone = build(&text)?;
        let regex = Rc::new(if self.whole { build(&format!("\\A(?:{text})\\z"))? } else { alone });
        *last = Some((source.to_owned(), regex.clone()));
        Ok(regex)
    }
}

/// With `adjoining`, an empty match counts even where the match before it ends.
fn all_matches<'a>(regex: &Regex, text: &'a str, adjoining: bool) -> impl Iterator<Item = Captures<'a>> {
    let (mut from, mut last_end) = (0, None);
    std::iter::from_fn(move || {
        while from <= text.len() {
            let captures = regex.captures_at(text, from)?;
            let found = captures.get(0)?;
            let step = text[found.end()..].chars().next().map_or(1, char::len_utf8);
            from = found.end() + if found.is_empty() { step } else { 0 };
            if last_end.replace(found.end()) != Some(found.end()) || adjoining {
                return Some(captures);
            }
        }
        None
    })
}

fn replace(regex: &Regex, text: &str, template: &str, most: usize) -> Computed<'static> {
    let (mut out, mut done) = (String::new(), 0);
    for captures in all_matches(regex, text, false).take(most) {
        let found = captures.get(0).map_or(done..done, |found| found.range());
        out.push_str(&text[done..found.start]);
        done = found.end;
        let mut letters = template.chars();
        while let Some(letter) = letters.next() {
            match (letter == '\\').then(|| letters.next()) {
                None | Some(Some('\\')) => out.push(letter),
                Some(next) => {
                    let group = next
                        .and_then(|digit| digit.to_digit(10))
                        .filter(|group| (*group as usize) < captures.len());
                    let group = group
                        .ok_or(Fault::new("a backslash must precede a group's number or a backslash"))?;
                    out.push_str(captures.get(group as usize).map_or("", |found| found.as_str()));
                }
            }
            room_for(out.len() as i128)?;
        }
    }
    Ok((out + &text[done..]).into())
}

fn split<'a>(regex: &Regex, mut text: &'a str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    while let Some(found) = regex.find(text).filter(|_| !text.is_empty() && parts.len() <= MAX_ELEMENTS) {
        let cut = if found.end() == 0 {
            text.ceil_char_boundary(1)..text.ceil_char_boundary(1)
        } else {
            found.range()
        };
        if found.end() == 0 && cut.end == text.len() {
            break;
        }
        parts.push(&text[..cut.start]);
        text = &text[cut.end..];
    }
    parts.push(text);
    parts
}

/// The third argument is a group's number, or a list of names for the groups from the first.
fn extract(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let options_at = if args.len() == 3 && args[2].kind() == TEXT { 2 } else { 3 };
    let pattern = Pattern::new(name, &args, options_at)?;
    let (groups, ty) =
        match args.get(2).filter(|_| options_at == 3).map(|group| (group.as_constant(), group.kind())) {
            None => (0..1, TEXT.into()),
            Some((Some(Value::Int(group @ 0..=9)), _)) => (group as usize..group as usize + 1, TEXT.into()),
            Some((Some(Value::List(names)), Kind::List))
                if names.iter().all(|name| !name.text().is_empty()) =>
            {
                let fields = names.iter().map(|name| Type::from(TEXT).named(name.text())).collect();
                (1..names.len() + 1, super::map::struct_type(fields)?)
            }
            Some((None, _)) => refuse!("the group of `{name}` must be a constant"),
            Some(_) => return Err(mismatch(name, &args)),
        };
    let as_struct = ty.kind == Kind::Struct;
    let call = Call::new(name, move |a| {
        let captures = pattern.compile(&a[1])?.captures(a[0].text());
        let group = |group| {
            captures.as_ref().and_then(|captures| captures.get(group)).map_or("", |found| found.as_str())
        };
        Ok(if as_struct { Value::list(groups.clone().map(group)) } else { group(groups.start).into() })
    });
    Ok(call.bind(taking(name, &args, &[TEXT, TEXT])?, ty))
}
