//! Says how the rows and rejects of a run differ from those that a test expects.

use std::cmp::Reverse;

use super::value::{Mismatch, Value};
use crate::terminal::one_line;

/// How far ahead to look for the row at which the two lists agree again.
const LOOK_AHEAD: usize = 50;
const MAX_LINES: usize = 10;
const MAX_VALUE_CHARS: usize = 400;

/// Empty if the rows are the same, in the same order.
pub fn of_rows(expected: &[Value], actual: &[Value]) -> Vec<String> {
    let mut lines = Vec::new();
    if expected.len() != actual.len() {
        lines.push(format!("expected {}, got {}", rows(expected.len()), actual.len()));
    }
    let agree = |wanted: usize, got: usize| {
        expected.get(wanted).zip(actual.get(got)).is_some_and(|(one, other)| one.mismatches(other).is_empty())
    };
    let (mut wanted, mut got) = (0, 0);
    while (wanted < expected.len() || got < actual.len()) && lines.len() <= MAX_LINES {
        let (left, came) = (expected.len() - wanted, actual.len() - got);
        if agree(wanted, got) {
            (wanted, got) = (wanted + 1, got + 1);
        } else if left == 0 || (came > left && (1..=LOOK_AHEAD).any(|skip| agree(wanted, got + skip))) {
            lines.push(format!("row {} was not expected: {}", got + 1, shown(&actual[got])));
            got += 1;
        } else if came == 0 || (left > came && (1..=LOOK_AHEAD).any(|skip| agree(wanted + skip, got))) {
            lines.push(format!("expected row {} is missing: {}", wanted + 1, shown(&expected[wanted])));
            wanted += 1;
        } else {
            for Mismatch { path, expected, actual } in expected[wanted].mismatches(&actual[got]) {
                let column =
                    if path.is_empty() { path } else { format!(", `{}`", one_line(&path, MAX_VALUE_CHARS)) };
                lines.push(format!(
                    "row {}{column}: expected {}, got {}",
                    got + 1,
                    shown(expected),
                    shown(actual)
                ));
            }
            (wanted, got) = (wanted + 1, got + 1);
        }
    }
    shortened(lines)
}

/// Each expected reject gives some fields of a dead letter. The order is free, since stages run side by side.
pub fn of_rejects(expected: &[Vec<(String, Value)>], letters: &[Value]) -> Vec<String> {
    let fits = |(name, wanted): &(String, Value), letter: &Value| match (
        name.as_str(),
        wanted,
        letter.field(name),
    ) {
        ("stage" | "reason", Value::Text(part) | Value::Number(part), Value::Text(whole)) => {
            whole.contains(part)
        }
        (_, wanted, found) => wanted.mismatches(found).is_empty(),
    };
    // The more exact choose first, so that a vague one does not take the only letter that fits another.
    let (mut expected, mut letters, mut lines) =
        (Vec::from_iter(expected), Vec::from_iter(letters), Vec::new());
    expected.sort_by_key(|fields| Reverse(fields.len()));
    for fields in expected {
        match letters.iter().position(|letter| fields.iter().all(|field| fits(field, letter))) {
            Some(index) => drop(letters.remove(index)),
            None => lines
                .push(format!("expected a reject, and none fits: {}", shown(&Value::Map(fields.clone())))),
        }
    }
    for letter in letters.into_iter().take(MAX_LINES + 1) {
        let telling = ["offset", "line", "stage", "column", "reason"]
            .map(|name| (name.to_owned(), letter.field(name).clone()));
        let telling = telling.into_iter().filter(|(_, value)| !matches!(value, Value::Null)).collect();
        lines.push(format!("a reject was not expected: {}", shown(&Value::Map(telling))));
    }
    shortened(lines)
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines.push("and more".to_owned());
    }
    lines
}

fn rows(count: usize) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

fn shown(value: &Value) -> String {
    one_line(&value.to_string(), MAX_VALUE_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differ(expected: &[u8], actual: &[u8]) -> Vec<String> {
        let values =
            |numbers: &[u8]| numbers.iter().map(|n| Value::Number(n.to_string())).collect::<Vec<_>>();
        of_rows(&values(expected), &values(actual))
    }

    #[test]
    fn one_fault_does_not_put_the_later_rows_in_the_wrong() {
        assert!(differ(&[1, 2], &[1, 2]).is_empty());
        assert_eq!(
            differ(&[1, 2, 3, 4], &[1, 3, 4]),
            ["expected 4 rows, got 3", "expected row 2 is missing: 2"]
        );
        assert_eq!(differ(&[1], &[7, 1]), ["expected 1 row, got 2", "row 1 was not expected: 7"]);
        assert_eq!(differ(&[1, 2, 3], &[1, 3, 3]), ["row 2: expected 2, got 3"]);
        assert_eq!(differ(&[1; 99], &[2; 99]).len(), MAX_LINES + 1);
    }
}
