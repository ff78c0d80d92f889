//! Rows as serde structs, and files of lines.

use std::collections::BTreeMap;

use cofferdam_sdk::structs::{self, Unfit};
use cofferdam_sdk::testing::{printed, rows};
use cofferdam_sdk::{Batch, lines};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Inner {
    flag: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wide {
    id: u64,
    ratio: f64,
    price: String,
    at: String,
    blob: Vec<u8>,
    size: Size,
    items: Vec<Option<Inner>>,
    counts: BTreeMap<i32, u8>,
    absent: Option<String>,
}

#[test]
fn every_kind_of_value_comes_back() {
    let columns = [
        ("id", "uint64"),
        ("ratio", "float64"),
        ("price", "decimal(40,2)"),
        ("at", "timestamp(ns)"),
        ("blob", "bytes"),
        ("size", "text"),
        ("items", "list<struct<flag: boolean not null>>"),
        ("counts", "map<int32, uint8>"),
        ("absent", "uuid"),
    ];
    let row = Wide {
        id: u64::MAX,
        ratio: f64::INFINITY,
        price: "-12345678901234567890123456789012345678.90".into(),
        at: "2020-07-09T09:59:59.000000001Z".into(),
        blob: vec![0, 255],
        size: Size::Small,
        items: vec![None, Some(Inner { flag: true })],
        counts: [(-1, 2)].into(),
        absent: None,
    };
    let payload = rows(&columns, &[&row]);
    payload.check().unwrap();
    assert_eq!(Vec::from_iter(structs::read::<Wide>(&payload)), [Ok(row)]);
    let text = printed(&Batch::one_to_one(payload).into()).concat();
    assert!(
        text.contains(r#""blob":"AP8=","size":"Small","items":[null,{"flag":true}],"counts":{"-1":2}"#),
        "{text}"
    );
}

#[test]
fn a_value_that_does_not_fit_rejects_all_the_rows_of_its_record() {
    for (spelt, value) in [
        ("int8", json!(128)),
        ("int64", json!(1.5)),
        ("float64", json!(u64::MAX - 1)),
        ("decimal(4,1)", json!("0.25")),
        ("text", json!(7)),
        ("text not null", Value::Null),
        ("list<int8>", json!([1, 999])),
        ("struct<a: int8>", json!({ "a": 1, "b": 2 })),
        ("fixed_bytes(2)", json!([1])),
    ] {
        let schema = structs::schema(&[("first", "int8"), ("value", spelt)]).unwrap();
        let good = if spelt == "text not null" { json!({ "value": "" }) } else { json!({}) };
        let bad = json!({ "first": 1, "value": value });
        let outcome = structs::collect(&schema, [vec![&good, &bad], vec![], vec![&good]].map(Ok));
        outcome.check(3).unwrap();
        assert_eq!(outcome.rejects[0].column.as_deref(), Some("value"), "{spelt}");
        assert_eq!((&outcome.batches[0].origins[..], &outcome.skipped[..]), (&[2][..], &[1][..]));
    }
}

#[test]
fn reading_never_rounds() {
    let payload = rows(&[("n", "int64")], &[json!({ "n": 3 }), json!({ "n": i64::MAX - 1 })]);
    let read: Vec<Result<BTreeMap<String, f64>, Unfit>> = structs::read(&payload).collect();
    assert_eq!(read[0].as_ref().unwrap()["n"], 3.0);
    assert_eq!(read[1].as_ref().unwrap_err().column.as_deref(), Some("n"));
}

#[test]
fn lines_are_the_same_however_they_arrive() {
    let file = "\u{feff}one\r\n\ntwo\nlast".as_bytes();
    for size in 1..=file.len() {
        let (mut splitter, mut rest, mut found) = (lines::splitter(size), file, Vec::new());
        for (bytes, last) in file.chunks(size).map(|bytes| (bytes, false)).chain([(&[][..], true)]) {
            for chunk in splitter.split(bytes, last).unwrap() {
                assert_eq!(chunk.first_line, Some(found.len() as u64 + 1));
                let content = rest.split_off(..chunk.bytes as usize).unwrap();
                found.extend(lines::of_chunk(&chunk, content).iter().flatten().map(<[u8]>::to_vec));
            }
        }
        assert_eq!(found, [&b"one"[..], b"", b"two", b"last"]);
    }
}
