//! The name of a column that has no alias: its expression, spelled much as DuckDB would.

use std::fmt;

use super::{Form, Term};

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<String> = self.args.iter().map(Self::to_string).collect();
        match &self.form {
            Form::Name(parts) => {
                f.write_str(&parts.iter().map(|part| quoted(part)).collect::<Vec<_>>().join("."))
            }
            Form::Null => f.write_str("NULL"),
            Form::Boolean(value) => value.fmt(f),
            Form::Number(digits) => f.write_str(digits),
            Form::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Form::Call(name) => call(f, name, &args),
            Form::Field(name) => write!(f, "({}).{name}", args[0]),
            Form::Cast { to, lenient } => {
                write!(f, "{}CAST({} AS {to})", if *lenient { "TRY_" } else { "" }, args[0])
            }
            Form::And => write!(f, "({})", args.join(" AND ")),
            Form::Or => write!(f, "({})", args.join(" OR ")),
            Form::Case { has_operand } => {
                let (operand, arms) = args.split_at(usize::from(*has_operand));
                write!(f, "CASE {}", operand.concat())?;
                arms.chunks(2).try_for_each(|arm| match arm {
                    [condition, result] => write!(f, " WHEN ({condition}) THEN ({result})"),
                    _ => write!(f, " ELSE {} END", arm[0]),
                })
            }
            Form::Struct(names) => {
                let fields: Vec<_> =
                    names.iter().zip(args).map(|(name, value)| format!("{name} := {value}")).collect();
                call(f, "struct_pack", &fields)
            }
            Form::Lambda(names) => write!(f, "(lambda {}: {})", names.join(", "), args[0]),
            Form::Unnest { .. } => call(f, "unnest", &args),
        }
    }
}

fn call(f: &mut fmt::Formatter<'_>, name: &str, args: &[String]) -> fmt::Result {
    let is_function = name.starts_with(|first: char| first.is_ascii_lowercase());
    match (name, args) {
        ("coalesce", _) => write!(f, "COALESCE({})", args.join(", ")),
        ("array_extract", [whole, index]) => write!(f, "{whole}[{index}]"),
        ("NOT", [operand]) => write!(f, "(NOT {operand})"),
        ("IN", [sought, choices @ ..]) => write!(f, "({sought} IN ({}))", choices.join(", ")),
        ("BETWEEN", [value, low, high]) => write!(f, "({value} BETWEEN {low} AND {high})"),
        (_, [operand]) if name.starts_with("IS_") => write!(f, "({operand} {})", name.replace('_', " ")),
        (_, [operand]) if !is_function => write!(f, "({name}({operand}))"),
        (_, [a, b]) if !is_function => write!(f, "({a} {} {b})", name.replace('_', " ")),
        _ => write!(f, "{name}({})", args.join(", ")),
    }
}

fn quoted(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
