//! `format` and `printf`, with the specifiers for widths, signs, zeros and digits after the point.

use super::{Function, MANY, constant_text, generic};
use crate::cast::print;
use crate::coerce::coerce;
use crate::error::{Result, refuse};
use crate::expr::{Call, Expr};
use crate::time::parse::Cursor;
use crate::types::{BOOLEAN, DOUBLE, Kind, TEXT, Type};
use crate::value::{Value, room_for};

pub const FUNCTIONS: &[Function] = &[generic("format printf", 1, MANY, bind)];

#[derive(Default)]
struct Hole {
    /// The text that comes before it.
    before: String,
    argument: usize,
    /// `<`, `>`, or `0` for zeros after the sign.
    align: Option<char>,
    plus: bool,
    width: usize,
    precision: Option<usize>,
    letter: Option<char>,
}

fn bind(name: &'static str, args: Vec<Expr>) -> Result<Expr> {
    let template = constant_text(name, "format", &args[0])?;
    let Some((holes, end)) = parse(&template, name == "printf") else {
        refuse!("`{name}` cannot read '{template}'; it knows +, 0, a width, a precision, and d, x, X, f, s");
    };
    let mut values = vec![args[0].clone()];
    for arg in &args[1..] {
        let is_exact = arg.kind().is_integer() || arg.kind() == BOOLEAN;
        values.push(coerce(
            arg,
            if is_exact {
                arg.kind()
            } else if arg.kind().is_number() {
                DOUBLE
            } else {
                TEXT
            },
        )?);
    }
    for hole in &holes {
        let Some(kind) = values.get(hole.argument + 1).map(Expr::kind) else {
            refuse!("`{name}` has too few arguments for '{template}'");
        };
        let fits = match hole.letter {
            Some('f') => kind == DOUBLE,
            Some('d' | 'x' | 'X') => kind.is_integer(),
            _ => true,
        };
        if !fits || (hole.precision.is_some() && hole.letter != Some('f')) {
            refuse!("a specifier in '{template}' does not take {kind}");
        }
    }
    let types: Vec<Type> = values.iter().map(|value| value.ty.clone()).collect();
    let call = Call::new(name, move |a| {
        let mut out = String::new();
        for hole in &holes {
            out.extend([hole.before.as_str(), &hole.fill(&a[hole.argument + 1], &types[hole.argument + 1])]);
            room_for(out.len() as i128)?;
        }
        Ok((out + &end).into())
    });
    Ok(call.bind(values, TEXT))
}

/// The holes, and the text after the last.
fn parse(template: &str, is_printf: bool) -> Option<(Vec<Hole>, String)> {
    let (mut cursor, mut holes, mut text) = (Cursor(template), Vec::new(), String::new());
    let marks = if is_printf { "%" } else { "{}" };
    while let Some(letter) = cursor.0.chars().next() {
        let this;
        (this, cursor.0) = cursor.0.split_at(letter.len_utf8());
        if !marks.contains(letter) || cursor.eat(this) {
            text.push(letter);
            continue;
        }
        let mut hole = Hole { before: std::mem::take(&mut text), argument: holes.len(), ..Hole::default() };
        if is_printf {
            hole.align = Some(if cursor.eat("-") { '<' } else { '>' });
            hole.read_specifier(&mut cursor);
            hole.letter?;
        } else {
            hole.argument = cursor.number(1, 3).map_or(hole.argument, |number| number as usize);
            if cursor.eat(":") {
                hole.align = ['<', '>'].into_iter().find(|align| cursor.eat(&align.to_string()));
                hole.read_specifier(&mut cursor);
            }
            (letter == '{' && cursor.eat("}")).then_some(())?;
        }
        holes.push(hole);
    }
    Some((holes, text))
}

impl Hole {
    fn read_specifier(&mut self, cursor: &mut Cursor) {
        self.plus = cursor.eat("+");
        if cursor.eat("0") && self.align != Some('<') {
            self.align = Some('0');
        }
        self.width = cursor.number(1, 4).unwrap_or(0) as usize;
        self.precision = cursor.eat(".").then(|| cursor.number(1, 2).unwrap_or(0) as usize);
        self.letter = cursor.0.chars().next().filter(|letter| "dxXfs".contains(*letter));
        cursor.0 = &cursor.0[usize::from(self.letter.is_some())..];
    }

    fn fill(&self, value: &Value, ty: &Type) -> String {
        let minus = if value.int() < 0 { "-" } else { "" };
        let text = match self.letter {
            Some('f') if value.float().is_finite() => {
                format!("{:.*}", self.precision.unwrap_or(6), value.float())
            }
            Some('x') => format!("{minus}{:x}", value.int().unsigned_abs()),
            Some('X') => format!("{minus}{:X}", value.int().unsigned_abs()),
            _ => print(value, ty),
        };
        let is_number = !matches!(ty.kind, Kind::Text | Kind::Boolean);
        let (sign, text) = match text.strip_prefix('-') {
            Some(digits) if is_number => ("-", digits),
            _ => (if self.plus && is_number { "+" } else { "" }, text.as_str()),
        };
        let missing = self.width.saturating_sub(sign.len() + text.chars().count());
        match self.align.unwrap_or(if is_number { '>' } else { '<' }) {
            '0' => [sign, &"0".repeat(missing), text].concat(),
            '>' => [&" ".repeat(missing), sign, text].concat(),
            _ => [sign, text, &" ".repeat(missing)].concat(),
        }
    }
}
