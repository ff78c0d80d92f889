//! Each record gives rows, is skipped or is rejected.

use cofferdam_sdk::{DataType, Field, Reject, Rows};
use serde_json::json;

use crate::{lines, orders, rows, run};

#[test]
fn a_reject_names_the_column_and_the_values() {
    let outcome = run("SELECT amount + 1 AS next, note::INTEGER AS number FROM input", &orders());
    assert_eq!(lines(&outcome), [r#"{"next":11,"number":7}"#, r#"{"next":5,"number":9}"#]);
    let expected = [
        Reject::new(1, "cannot cast 'x' to INTEGER: invalid input").in_column("number"),
        Reject::new(2, "cannot compute 9223372036854775807 + 1: out of range for BIGINT").in_column("next"),
    ];
    assert_eq!(outcome.rejects, expected);
}

#[test]
fn one_bad_element_rejects_all_rows_of_its_record() {
    for query in [
        "SELECT 20 // item AS share FROM input, UNNEST(items) AS t(item)",
        "SELECT 20 // item AS share FROM input, UNNEST(items) AS t(item) WHERE 20 // item > 0",
        "SELECT unnest(list_transform(items, lambda item: 20 // item)) AS share FROM input",
    ] {
        let outcome = run(query, &orders());
        assert_eq!(lines(&outcome), [r#"{"share":20}"#, r#"{"share":10}"#, r#"{"share":5}"#]);
        assert_eq!(outcome.batches[0].origins, [0, 0, 3]);
        assert_eq!((outcome.rejects[0].index, outcome.skipped), (2, vec![1]));
    }
}

#[test]
fn an_error_counts_only_where_a_row_reaches_it() {
    for (query, count) in [
        ("SELECT CASE WHEN amount <> 0 THEN 100 // amount ELSE 0 END FROM input", 4),
        ("SELECT CASE WHEN amount < 0 THEN 1 // 0 END FROM input", 4),
        ("SELECT coalesce(amount, note::INTEGER) FROM input", 4),
        ("SELECT amount = 0 OR 100 // amount > 1, amount <> 0 AND 100 // amount > 1 FROM input", 4),
        ("SELECT try(100 // amount), TRY_CAST(note AS INTEGER) FROM input", 4),
        ("SELECT 100 // amount FROM input WHERE amount <> 0", 3),
        ("SELECT amount FROM input WHERE note <> 'x' AND note::INTEGER > 0 AND amount + 1 > 0", 2),
        // The parent's value is computed once for all its elements, but only the rows that remain count.
        ("SELECT amount + 1 FROM input, UNNEST(range(50)) WHERE amount < 100", 150),
    ] {
        let outcome = run(query, &orders());
        assert_eq!((lines(&outcome).len(), outcome.rejects), (count, vec![]), "{query}");
    }
}

#[test]
fn a_filter_gives_rows_of_no_columns() {
    let outcome = run(json!({ "filter": "note::INTEGER > 8" }), &orders());
    assert_eq!((lines(&outcome), &outcome.batches[0].origins), (vec!["{}".to_owned()], &vec![3]));
    assert_eq!((outcome.rejects[0].index, outcome.skipped), (1, vec![0, 2]));
}

#[test]
fn input_may_have_no_columns_or_no_rows() {
    let nothing = rows(Vec::new(), &[json!([]), json!([])]);
    assert_eq!(lines(&run(json!({ "filter": "true" }), &nothing)).len(), 2);
    assert_eq!(run(json!({ "filter": "_type = 'a'" }), &nothing).skipped, [0, 1]);
    assert_eq!(lines(&run("SELECT *, 1 AS one FROM input", &nothing)), [r#"{"one":1}"#; 2]);
    let query = "SELECT coalesce(note, 'a'), CASE WHEN x > 1 THEN items END FROM input, UNNEST(items) t(x)";
    assert_eq!(run(query, &orders().take(&[])), Default::default());
}

#[test]
fn what_lies_under_a_null_is_never_read() {
    let point = Field::new("point", DataType::Struct).with_children(vec![Field::new("x", DataType::Int32)]);
    let list = Field::new("list", DataType::List).with_children(vec![Field::new("item", DataType::Int32)]);
    let mut input: Rows =
        rows(vec![point.nullable(), list.nullable()], &[json!([{"x": 0}, [0]]), json!([{"x": 5}, [2]])]);
    input.columns.iter_mut().for_each(|column| column.validity = Some(vec![0b10]));
    let outcome = run(
        "SELECT 10 // point.x AS a, list_transform(list, lambda x: 10 // x) AS b, list[1] AS c FROM input",
        &input,
    );
    assert_eq!(lines(&outcome), [r#"{"a":null,"b":null,"c":null}"#, r#"{"a":2,"b":[5],"c":2}"#]);
    assert_eq!(run("SELECT unnest(list) FROM input", &input).skipped, [0]);
}

#[test]
fn floats_are_spelled_as_duckdb_spells_them() {
    let query =
        "SELECT [2071311464675419.25e0, 1e15, 1e16, -1.5e300, 1e-4, 1.25e-5, 0e0]::VARCHAR AS a FROM input";
    let expected =
        r#"{"a":"[2071311464675419.2, 1000000000000000.0, 1e+16, -1.5e+300, 0.0001, 1.25e-05, 0.0]"}"#;
    assert_eq!(lines(&run(query, &orders()))[0], expected);
}

#[test]
fn long_numbers_keep_their_digits() {
    let (nines, fraction) = ("9".repeat(60), "0.12345678901234567890123");
    let query = format!(
        "SELECT '{nines}'::DECIMAL(70,2) + amount AS wide, '[{fraction}]' ->> 0 AS text, \
         '[{fraction}]'::JSON::DECIMAL(30,23)[] AS exact FROM input WHERE amount = 4"
    );
    let expected = format!(r#"{{"wide":1{}3.00,"text":"{fraction}","exact":[{fraction}]}}"#, "0".repeat(59));
    assert_eq!(lines(&run(query, &orders())), [expected]);
}
