//! Headers and trailers.

use cofferdam_fixed_width::FixedWidth;
use cofferdam_sdk::{Decoder, Foresight, testing};
use serde_json::{Value, json};

use crate::driver::*;

const COPYBOOK: &str = "01 HEAD. 05 KIND PIC X. 05 FEED PIC X(4). \
    01 ITEM. 05 KIND PIC X. 05 QTY PIC 9. 05 AMOUNT PIC S9V99 LEADING SEPARATE. \
    01 TAIL. 05 KIND PIC X. 05 ITEMS PIC 999. 05 TOTAL PIC S99V999 LEADING SEPARATE.";
const FILE: &str = "HPAY \nD1+110\nD2-330\nT002-02200\n";
const ROWS: [&str; 2] = [r#"{"KIND":"D","QTY":1,"AMOUNT":1.10}"#, r#"{"KIND":"D","QTY":2,"AMOUNT":-3.30}"#];

fn options() -> Value {
    let header = json!({"record": "HEAD", "values": {"KIND": "H", "FEED": "PAY"}});
    let trailer =
        json!({"record": "TAIL", "values": {"KIND": "T"}, "count": "ITEMS", "sums": {"TOTAL": "AMOUNT"}});
    cobol(COPYBOOK, json!({"header": header, "trailer": trailer}))
}

#[test]
fn a_file_that_agrees_gives_only_its_rows() {
    assert_both_ways(&options(), FILE, &ROWS);
    assert_both_ways(&with(&options(), json!({"records": "unpadded"})), FILE.replace('\n', ""), &ROWS);
    let padded = String::from_iter(FILE.lines().map(|line| format!("{line:10}")));
    assert_both_ways(&with(&options(), json!({"records": "fixed"})), padded, &ROWS);
    assert_eq!(rows(&options(), format!("\n{}\r\n\r\n\x1a", FILE.replace('\n', "\r\n"))), ROWS);
    assert_eq!(rows(&options(), "HPAY\nT000+00000"), [""; 0]);
}

#[test]
fn a_file_that_disagrees_fails_before_it_is_split() {
    let decoder: FixedWidth = testing::open(&options()).unwrap();
    for (file, phrases) in [
        (FILE.replace("T002", "T005"), &["`ITEMS` is 5", "2 rows"][..]),
        (FILE.replace("T002", "T004"), &["`count_includes`"]),
        (FILE.replace("02200", "02201"), &["`TOTAL` is -2.201", "`AMOUNT` is -2.2"]),
        (FILE.replace("T002-02200\n", ""), &["cut short", "number 3", "not the trailer"]),
        (FILE.replace("200\n", "2"), &["cut short", "`TOTAL`"]),
        (FILE.replace("HPAY \n", ""), &["line 1 is not the header", "`FEED` is \"1+11\""]),
        (FILE.replace("+110", "+1x0"), &["line 2 cannot be summed", "`AMOUNT`"]),
        (FILE.repeat(2), &["line 4"]),
        ("HPAY\n".into(), &["no trailer"]),
        (String::new(), &["before its header"]),
    ] {
        let mut splitter = decoder.splitter(1 << 16).unwrap();
        assert_eq!(splitter.foresight(), Foresight::Needed);
        crate::assert_says(splitter.look_ahead(file.as_bytes(), true).unwrap_err(), phrases);
    }
}

#[test]
fn a_fault_in_a_field_that_is_not_summed_costs_only_its_row() {
    let read = decode(&options(), FILE.replace("D1", "Dx")).unwrap();
    assert_eq!((read.json_rows(), read.rejects[0].0), (vec![ROWS[1].to_owned()], 2));
}

#[test]
fn layouts_of_their_own_and_counts_by_type() {
    let layouts = json!([
        record("a", &[("k", "string", 1), ("n", "int", 2)]),
        record("b", &[("k", "string", 1), ("n", "long", 3)])
    ]);
    let trailer = avro(
        record("end", &[("all", "int", 2), ("as", "int", 1), ("sum", "long", 4), ("sum of b", "long", 4)]),
        json!({"count": "all", "count_includes": ["trailer"], "counts": {"as": "a"}, "sums": {"sum": "n", "sum of b": "b.n"}}),
    );
    let options = avro(
        layouts,
        json!({"record_types": {"field": "k", "values": {"a": "a", "b": "b"}}, "trailer": trailer}),
    );
    let file = "a01\nb-20\na03\n042-016-020\n";
    assert_eq!(encode(&options, &batch(&options, file)).unwrap().bytes, file.as_bytes());
    assert_refused(&options, file.replace("042", "041"), &["`as` is 1", "2 records of a"]);
}

#[test]
fn a_header_may_hold_the_totals_and_a_table_be_summed() {
    let copybook = "01 H. 05 N PIC 9. 05 S PIC 99. 01 D. 05 V PIC 9 OCCURS 2.";
    let options = cobol(copybook, json!({"header": {"record": "H", "count": "N", "sums": {"S": "V"}}}));
    assert_eq!(rows(&options, "210\n12\n34\n").len(), 2);
    assert_refused(&options, "210\n12\n", &["the header's `N` is 2"]);
    crate::assert_says(encode(&options, &batch(&options, "103\n12\n")).unwrap_err(), &["`trailer`"]);
}

#[test]
fn a_trailer_that_checks_nothing_is_refused() {
    for (trailer, phrase) in [
        (json!({"record": "TAIL"}), "last row"),
        (json!({"record": "TAIL", "count": "KIND"}), "`KIND` is no integer"),
        (json!({"record": "TAIL", "sums": {"TOTAL": "PRICE"}}), "no field `PRICE`"),
    ] {
        assert_refused(&with(&options(), json!({"trailer": trailer})), "", &[phrase]);
    }
}

#[test]
fn a_total_that_does_not_fit_fails_the_file() {
    let rows = batch(&cobol(COPYBOOK, json!({"record": "ITEM"})), "D1+999\n".repeat(11));
    crate::assert_says(encode(&options(), &rows).unwrap_err(), &["trailer", "`TOTAL`", "109.89"]);
}

#[test]
fn a_trailer_without_totals_is_not_taken_for_a_row_of_joined_files() {
    let options = cobol(
        "01 ITEM. 05 A PIC X(3). 01 TAIL. 05 TAG PIC X(3).",
        json!({"record": "ITEM", "trailer": {"record": "TAIL", "values": {"TAG": "TRL"}}}),
    );
    assert_eq!(rows(&options, "abc\nTRL\n").len(), 1);
    assert_refused(&options, "abc\nTRL\ndef\nTRL\n", &["line 2 is a trailer"]);
}
