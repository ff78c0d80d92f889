//! Types, inferred and declared.

use cofferdam_sdk::testing::Arrival;
use serde_json::json;

use crate::support::*;

#[test]
fn types_are_inferred_without_changing_a_value() {
    for (cells, expected) in [
        (&["1", " -20 ", "", "\"\""][..], "int64 1 -20 null null"),
        (&["1", "-9223372036854775808"], "int64 1 -9223372036854775808"),
        (&["1", "12345678901234567890"], "decimal(38,0) 1 12345678901234567890"),
        (&["1.5", "2", "1.25E+02", "NaN", "-inf"], r#"float64 1.5 2.0 125.0 "NaN" "-Infinity""#),
        (&["0.30000000000000004", "1e-05"], "float64 0.30000000000000004 0.00001"),
        (&["0.5", "0.30000000000000004"], "float64 0.5 0.30000000000000004"),
        (&["0,5", "0,30000000000000003"], "decimal(38,17) 0.50000000000000000 0.30000000000000003"),
        (&["0.5", "9007199254740993"], "decimal(38,1) 0.5 9007199254740993.0"),
        (&["0.1234567890123456789", "1.5e-1"], "decimal(38,19) 0.1234567890123456789 0.1500000000000000000"),
        (&["1,5", "1.234", "(2,5)", "3,5-", "−4"], "float64 1.5 1234.0 -2.5 -3.5 -4.0"),
        (&["1,234,567", "1,234"], "int64 1234567 1234"),
        (&["1 234,5", "1\u{a0}000", "1'000"], "float64 1234.5 1000.0 1000.0"),
        (&["TRUE", "false", "True"], "boolean true false true"),
        (&["25/03/2024", "1/2/2024"], r#"date "2024-03-25" "2024-02-01""#),
        (&["3/25/2024", "1/2/2024"], r#"date "2024-03-25" "2024-01-02""#),
        (&["2 Jan 2024", "March 3, 2024", "2024/1/5"], r#"date "2024-01-02" "2024-03-03" "2024-01-05""#),
        (
            &["31.12.2024 12:05 AM", "2024-01-02"],
            r#"local_timestamp(us) "2024-12-31T00:05:00.000000" "2024-01-02T00:00:00.000000""#,
        ),
        (&["2024-01-02 03:04:05.123456789+01"], r#"timestamp(ns) "2024-01-02T02:04:05.123456789Z""#),
        (&["9:59:59"], r#"time(us) "09:59:59.000000""#),
        (&["", "\"\"", "x"], r#"text null "" "x""#),
    ] {
        assert_eq!(column(json!({}), cells), expected);
    }
}

#[test]
fn codes_stay_text() {
    let codes = [
        "007",
        "+4912345",
        "1e5",
        "12E3",
        "(1)",
        "1.",
        "912 345 678",
        "192.168.100.200",
        "1,23,456",
        "1e-999",
    ];
    for code in codes {
        assert_eq!(column(json!({}), &["1", "2", code]), format!(r#"text "1" "2" "{code}""#));
    }
    for pair in [["12:30", "1:00"], ["Nan", "inf"], ["Y", "N"], ["25/03/2024", "03/25/2024"], ["1.5", "1,5"]]
    {
        assert_eq!(column(json!({}), &pair), format!(r#"text "{}" "{}""#, pair[0], pair[1]));
    }
}

#[test]
fn a_stray_word_makes_text_and_a_warning() {
    assert_eq!(column(json!({}), &["1", "n/a", "2"]), r#"text "1" "n/a" "2""#);
    says(&logged(), &["\"n/a\" on line 3", "null_values"]);
    assert_eq!(column(json!({}), &["12,5 €", "3 €"]), r#"text "12,5 €" "3 €""#);
    says(&logged(), &["line 2", "currency"]);
    let options = json!({ "null_values": ["n/a", "-999"] });
    assert_eq!(column(options.clone(), &["1", "n/a", "-999"]), "int64 1 null null");
    assert_eq!(column(options, &["x", "n/a", "\"n/a\""]), r#"text "x" null "n/a""#);
}

#[test]
fn what_reads_two_ways_stops_until_an_option_settles_it() {
    for (cell, option, value, expected) in [
        ("1,234", "decimal_mark", ",", "float64 1.234"),
        ("1,234", "thousands", ",", "int64 1234"),
        ("1.234", "thousands", ".", "int64 1234"),
        ("1.234", "thousands", "", "float64 1.234"),
        ("01/02/2024", "date_pattern", "%d/%m/%Y", r#"date "2024-02-01""#),
        (
            "01/02/2024 03:04",
            "date_pattern",
            "%m/%d/%Y",
            r#"local_timestamp(us) "2024-01-02T03:04:00.000000""#,
        ),
        ("25/02/24", "date_pattern", "%y/%m/%d", r#"date "2025-02-24""#),
    ] {
        stops(json!({}), column_file(&["", cell]), &["line 3", cell, option]);
        assert_eq!(column(json!({ option: value }), &[cell]), expected);
    }
    assert_eq!(rows(json!({}), "a;b\n1.234;0,5\n")[0]["a"], 1234);
    assert_eq!(rows(json!({}), "a,b\n1.234,x\n")[0]["a"], 1.234);
    stops(json!({}), "a,b\n\"1,234\",x\n", &["line 2", "thousands"]);
    stops(json!({}), "a,b\n\"1,2\",x\n", &["line 2", "decimal_mark"]);
}

#[test]
fn a_date_pattern_never_turns_other_dates_around() {
    let named = rows(json!({ "date_pattern": "%b %d %Y" }), "a,b\nMar 04 2024,03/04/2024\n");
    assert_eq!(named, json!([{ "a": "2024-03-04", "b": "2024-03-04" }]));
    let file = "a,b\n24/03/25,24/03/25 10:00\n";
    stops(json!({ "date_pattern": "%y/%m/%d" }), file, &["24/03/25 10:00", "`pattern`"]);
    assert_eq!(rows(json!({ "date_pattern": "%d/%m/%y" }), file)[0]["b"], "2025-03-24T10:00:00.000000");
}

#[test]
fn a_date_pattern_of_digits_leaves_other_numbers_alone() {
    let compact = rows(json!({ "date_pattern": "%Y%m%d" }), "id,day\n1000111,20240131\n");
    assert_eq!(compact, json!([{ "id": 1000111, "day": "2024-01-31" }]));
    let seconds =
        json!({ "date_pattern": "%s", "columns": { "at": "timestamp(s)" }, "other_columns": "infer" });
    assert_eq!(rows(seconds, "id,at\n7,60\n"), json!([{ "id": 7, "at": "1970-01-01T00:01:00Z" }]));
}

#[test]
fn a_rejected_value_does_not_settle_the_decimal_mark_of_other_columns() {
    for data_type in ["int64", "date"] {
        let options = json!({ "columns": { "n": data_type, "w": "float64" } });
        let decoded = read(options, "n,w\n20240131,1.234\n\"1,5\",2\n").unwrap();
        assert_eq!((&values(&decoded)[0]["w"], decoded.rejects.len()), (&json!(1.234), 1));
    }
    let options = json!({ "columns": { "n": "int64", "w": "float64" } });
    assert_eq!(rows(options, "n;w\n1.234.567;1,234\n")[0]["w"], 1.234);
}

#[test]
fn declared_types_take_what_is_exact() {
    for (data_type, cells, expected) in [
        ("int16", &["007", "+5", "12.0", "1,000"][..], "int16 7 5 12 1000"),
        ("uint64", &["18446744073709551615"], "uint64 18446744073709551615"),
        ("decimal(6,2)", &["1,5", "-1,2345E+03", "5e-2"], "decimal(6,2) 1.50 -1234.50 0.05"),
        ("boolean", &["Y", "0"], "boolean true false"),
        ("date", &["20240131"], r#"date "2024-01-31""#),
        ("timestamp(s)", &["2024-01-31 01:02:03"], r#"timestamp(s) "2024-01-31T01:02:03Z""#),
        ("text not null", &["", "007"], r#"text "" "007""#),
        ("json", &[r#""{""a"":1}""#], r#"json {"a":1}"#),
    ] {
        assert_eq!(column(declared(data_type), cells), expected);
    }
    let patterned = declared(json!({ "type": "date", "pattern": "%Y-%d-%m" }));
    assert_eq!(column(patterned, &["2024-01-02"]), r#"date "2024-02-01""#);

    for (data_type, cell, advice) in [
        ("int8", "128", "wider"),
        ("int64", "1.23457E+15", "whole number"),
        ("int64", "1.000", "decimal_mark"),
        ("float64", "1.234", "decimal_mark"),
        ("decimal(4,1)", "0.25", "scale"),
        ("date", "01/02/2024", "pattern"),
        ("date", "2023-02-29", "does not exist"),
        ("local_timestamp", "2024-01-31T01:02:03Z", "offset"),
        ("timestamp(ms)", "2024-01-31T01:02:03.0001Z", "finer"),
        ("int64 not null", "", "not null"),
    ] {
        let decoded = read(declared(data_type), column_file(&[cell])).unwrap();
        says(&rejects(&decoded)[0], &["line 2", cell, advice]);
        assert_eq!(decoded.rejects[0].1.column.as_deref(), Some("v"));
    }
}

#[test]
fn a_file_is_inferred_whole_and_a_pipe_from_its_start() {
    let row = format!("1,0.5,2024-01-02T03:04:05Z,{},\n", "x".repeat(1000));
    let late = "007,1,,,\n1,0.1234567890123456789,,,\n1,1,2024-01-02T03:04:05,,\n1,1,,,late\n2,1.5,,,\n";
    let file = format!("n,f,t,s,\n{}{late}", row.repeat(1100));
    let whole = read_as(&json!({}), &file, Arrival::default()).unwrap();
    assert_eq!(whole.rejects, []);
    let schema = whole.batches[0].schema.to_string();
    assert_eq!(schema, "n: text?, f: decimal(38,19)?, t: text?, s: text?, column_5: text?");

    for read_bytes in [4099, 2 << 20] {
        let piped = read_as(&json!({}), &file, Arrival { read_bytes, ..PIPE }).unwrap();
        assert_eq!(piped.batches.iter().map(|rows| rows.len).sum::<usize>(), 1101);
        assert_eq!(piped.rejects.len(), 4);
        for (reject, line) in rejects(&piped).iter().zip(1102..) {
            says(reject, &[&format!("line {line}"), "`columns`"]);
        }
    }
}
