//! Queries and values that are too large, and arguments that make no sense.

use cofferdam_sql::function_names;

use crate::{lines, message, orders, planned, run};

#[test]
fn a_huge_value_rejects_its_record() {
    for expression in [
        "repeat('ab', amount)",
        "lpad('a', least(amount, 2000000000)::INTEGER, 'b')",
        "range(amount)",
        "generate_series(amount, 0, -1)",
        "replace(repeat('a', least(amount, 100000)), 'a', repeat('b', 100000))",
        "regexp_replace(repeat('a', least(amount, 1000)), 'a', repeat('b', 100000), 'g')",
        "array_to_string(range(least(amount, 100000)), repeat('b', 100000))",
        "string_split(repeat(',', least(amount, 2000000)), ',')",
    ] {
        let outcome = run(format!("SELECT length({expression}) FROM input"), &orders());
        assert_eq!(lines(&outcome).len(), 3, "{expression}");
        assert!(outcome.rejects[0].reason.contains("over 16 MiB") && outcome.rejects[0].reason.len() < 400);
    }
}

#[test]
fn a_query_that_is_too_deep_is_refused() {
    let nested = |open: &str, close: &str| {
        format!("SELECT {}amount{} FROM input", open.repeat(2000), close.repeat(2000))
    };
    let doubling: String = (1..40).map(|next| format!(", a{0} + a{0} AS a{next}", next - 1)).collect();
    for (query, reason) in [
        (nested("(", ")"), "nested"),
        (nested("[", "]"), "nested"),
        (nested("", " + 1"), "nested"),
        (nested("", "[1]"), "nested"),
        (nested("", ".a"), "nested"),
        (nested("", " + 1 - 1"), "operators"),
        (format!("SELECT amount::INT{} FROM input", "[]".repeat(2000)), "nested"),
        (format!("SELECT amount AS a0{doubling} FROM input"), "too large"),
    ] {
        let found = message(planned(query.as_str(), &orders()).unwrap_err());
        assert!(found.contains(reason), "{}: {found}", &query[..40]);
    }
}

#[test]
fn long_conditions_are_not_deep() {
    let numbers = || (5..1000).map(|number| number.to_string());
    let choices = numbers().collect::<Vec<_>>();
    for condition in
        [format!("amount = {}", choices.join(" OR amount = ")), format!("amount IN ({})", choices.join(", "))]
    {
        assert_eq!(
            lines(&run(format!("SELECT amount FROM input WHERE {condition}"), &orders())),
            [r#"{"amount":10}"#]
        );
    }
}

/// Whatever a function takes, it must give rows that the host accepts.
#[test]
fn no_arguments_make_a_function_panic() {
    const ARGUMENTS: [&str; 20] = [
        "NULL",
        "amount",
        "(-amount - 1)",
        "(-2147483647 - 1)",
        "1e308",
        "'nan'::DOUBLE",
        "(repeat('9', 76)::DECIMAL(76,0))",
        "0.5",
        "note",
        "'year'",
        "'é\\'",
        "items",
        "[]",
        "[NULL]",
        "{'a': note}",
        "MAP {1: note}",
        "' [{}] '::JSON",
        "make_timestamp(amount)",
        "(DATE '1970-01-01' - 2147483647)",
        "to_microseconds(amount)",
    ];
    let input = orders();
    let mut calls = Vec::new();
    for (index, name) in
        function_names().into_iter().collect::<std::collections::BTreeSet<_>>().iter().enumerate()
    {
        for (at, a) in ARGUMENTS.iter().enumerate() {
            calls.push(format!("{name}({a})"));
            for step in [0, 1, 8 + index, 3 * index] {
                let b = ARGUMENTS[(at + step) % ARGUMENTS.len()];
                calls.extend([format!("{name}({a}, {b})"), format!("{name}({a}, {b}, {b})")]);
            }
        }
    }
    for (a, b) in ARGUMENTS.iter().flat_map(|a| ARGUMENTS.map(|b| (a, b))) {
        calls.extend(
            ["+", "-", "*", "/", "//", "%", "<<", "||", "=", "<", "->", "IN"]
                .map(|op| format!("{a} {op} {b}")),
        );
    }
    let queries = calls.iter().map(|call| format!("SELECT {call} AS x FROM input"));
    let taken: Vec<String> = queries.filter(|query| planned(query.as_str(), &input).is_ok()).collect();
    assert!(taken.len() > 2000);
    for query in taken {
        run(query, &input);
    }
}
