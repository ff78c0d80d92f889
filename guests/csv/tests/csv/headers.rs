//! Titles, names, footers, and how `columns` meets them.

use serde_json::json;

use crate::support::*;

#[test]
fn names_are_made_distinct() {
    let read = rows(json!({}), "a,,a,a_2,column_2,,\n1,2,3,4,5,6,\n");
    assert_eq!(read, json!([{ "a": 1, "column_2_2": 2, "a_3": 3, "a_2": 4, "column_2": 5, "column_6": 6 }]));
    assert_eq!(rows(json!({}), ",a\n0,x\n"), json!([{ "column_1": 0, "a": "x" }]));
}

#[test]
fn titles_are_left_out_with_a_warning() {
    let file = "Exported,2024-01-31\nSource,ERP\n\nid,name,city\n1,Bo,Lund\n2,Al,Oslo\n";
    assert_eq!(rows(json!({}), file)[0], json!({ "id": 1, "name": "Bo", "city": "Lund" }));
    says(&logged(), &["line 4", "Exported"]);
    assert_eq!(rows(json!({ "skip_rows": 3 }), file)[1]["id"], 2);
    assert_eq!(logged(), "");
}

#[test]
fn a_note_below_the_rows_does_not_make_titles_of_them() {
    let noted = "id,n\n1,2\n3,4\n\nProvisional, unaudited, in euros, rounded\n";
    stops(json!({}), noted, &["line 1", "skip_rows: 0"]);
    assert_eq!(rows(json!({ "skip_rows": 0, "footer_rows": 1 }), noted)[1], json!({ "id": 3, "n": 4 }));
    stops(json!({}), "word\nyes\nno\n\nwell, maybe\n", &["line 1", "skip_rows: 0"]);
    assert_eq!(rows(json!({}), "Nothing sold today\n\nid,name\n"), json!([]));
}

#[test]
fn a_header_in_doubt_is_asked_about() {
    stops(json!({}), "1,Bo\n2,Al\n", &["line 1", "\"1\"", "header: false"]);
    stops(json!({}), "name\nLee, Jo\nKim, Bo\n", &["skip_rows: 1"]);
    stops(json!({}), "Who,,What,\nid,name,n,m\n1,Bo,2,3\n", &["skip_rows: 1"]);
    stops(json!({}), "Sales,,\nland,2020,2021\nSE,1,2\n", &["skip_rows: 1"]);
    assert_eq!(rows(json!({ "header": true }), "land,2020\nSE,1\n"), json!([{ "land": "SE", "2020": 1 }]));
    assert_eq!(rows(json!({ "header": false }), "1,Bo\n"), json!([{ "column_1": 1, "column_2": "Bo" }]));
    assert_eq!(read(json!({}), "a,b\nx,y,z\nu,v,w\n").unwrap().rejects.len(), 2);
}

#[test]
fn columns_are_matched_by_name_or_else_by_position() {
    let with =
        |option: &str, value: &str| json!({ "columns": { "id": "int8", "name": "text" }, option: value });
    let (plain, one) = (with("empty_rows", "skip"), json!([{ "id": 1, "name": "Bo" }]));
    assert_eq!(read(plain.clone(), "NAME,Id\nBo,1\n").unwrap().json_rows(), [r#"{"id":1,"name":"Bo"}"#]);
    assert_eq!(rows(plain.clone(), "1;Bo\n"), one);
    stops(plain.clone(), "nr,who\n1,Bo\n", &["header: false", "skip_rows: 1"]);
    stops(plain.clone(), "id,name,age\n1,Bo,3\n", &["\"age\"", "other_columns"]);
    stops(plain.clone(), "id,nmae\n1,Bo\n", &["lacks \"name\"", "\"nmae\""]);
    says(&rejects(&read(plain, "id,name,\n1,Bo,x\n").unwrap())[0], &["line 2", "column_3"]);
    assert_eq!(rows(with("other_columns", "ignore"), "age,id,name\n3,1,Bo\n"), one);
    assert_eq!(
        rows(with("other_columns", "infer"), "age,id,name\n3,1,7\n"),
        json!([{ "age": 3, "id": 1, "name": "7" }])
    );
    assert_eq!(rows(with("missing_columns", "allow"), "id\n1\n"), json!([{ "id": 1, "name": null }]));
}

#[test]
fn a_footer_is_left_out_only_on_request() {
    let file = "id,n\n1,2\n3,4\nTotal,6\n\n";
    stops(json!({}), file, &["line 4", "footer_rows: 1"]);
    assert_eq!(rows(json!({ "footer_rows": 0 }), file)[2], json!({ "id": "Total", "n": 6 }));
    let decoded = read(json!({ "footer_rows": 2 }), format!("{file}(2 rows)")).unwrap();
    assert_eq!((values(&decoded), decoded.skipped), (json!([{ "id": 1, "n": 2 }, { "id": 3, "n": 4 }]), 3));
}

#[test]
fn empty_rows_and_files() {
    for file in ["", "\u{feff}", "\n\n", "a,b", "a,b\r\n"] {
        assert_eq!(rows(json!({}), file), json!([]));
    }
    assert_eq!(read(json!({}), "a,b\n,\n\n1,2\n").unwrap().skipped, 2);
    let kept = rows(json!({ "empty_rows": "keep" }), "a,b\n,\n\n1,2\n");
    assert_eq!(kept, json!([{ "a": null, "b": null }, { "a": 1, "b": 2 }]));
}
