//! Groups, tables, views and record types.

use serde_json::json;

use crate::driver::*;

#[test]
fn groups_are_structs_and_filler_is_left_out() {
    let copybook = "01 R. 05 G SIGN LEADING SEPARATE. 10 A PIC S9. 10 FILLER PIC X VALUE '|'. 10 B PIC 9. \
        05 FILLER. 10 C PIC X. 10 PIC XX VALUE ALL '-'. 05 P COMP-3. 10 D PIC 9.";
    let options = cobol(copybook, json!({"records": "fixed"}));
    assert_both_ways(&options, b"-1|2c--\x3f", &[r#"{"G":{"A":-1,"B":2},"C":"c","P":{"D":3}}"#]);
}

#[test]
fn tables_nest() {
    let copybook = "05 T OCCURS 2 TIMES ASCENDING KEY IS K INDEXED BY I, J. 10 K PIC X. 10 V PIC 9 OCCURS 2.";
    let row = r#"{"T":[{"K":"a","V":[1,2]},{"K":"b","V":[3,4]}]}"#;
    assert_both_ways(&cobol(copybook, json!({})), "a12b34\n", &[row]);
}

#[test]
fn a_table_at_the_end_may_be_cut_or_padded() {
    let options = cobol("05 N PIC 9. 05 T PIC XX OCCURS 0 TO 3 DEPENDING ON N.", json!({}));
    let expected = [r#"{"N":2,"T":["ab","cd"]}"#, r#"{"N":0,"T":[]}"#];
    assert_both_ways(&options, "2abcd\n0\n", &expected);
    assert_both_ways(&with(&options, json!({"records": "unpadded"})), "2abcd0", &expected);
    assert_both_ways(&with(&options, json!({"records": "fixed"})), "2abcd  0      ", &expected);
    assert_eq!(rows(&options, "2abcd??\n0??????\n"), expected);
    assert_refused(&options, "1abcd\n", &["leaves \"cd\" over"]);
    assert_refused(&options, "4abcdef\n", &["N: \"4\"", "0 to 3"]);
    assert_refused(&with(&options, json!({"records": "rdw"})), b"\0\x07\0\x002ab", &["incomplete"]);
}

#[test]
fn fields_after_a_table_slide_or_stay() {
    let copybook = "05 H. 10 N PIC 9. 05 T OCCURS 2 DEPENDING ON N OF H. 10 N PIC 9. \
        10 U PIC X OCCURS 2 DEPENDING ON N IN T. 05 Z PIC X.";
    let row = [r#"{"H":{"N":1},"T":[{"N":1,"U":["a"]}],"Z":"z"}"#];
    assert_both_ways(&cobol(copybook, json!({"compiler": "ibm"})), "11az\n", &row);
    assert_both_ways(&cobol(copybook, json!({"odo_slide": false})), "11a    z\n", &row);
}

#[test]
fn sync_leaves_slack() {
    let copybook =
        "05 A PIC X. 05 T OCCURS 2. 10 B PIC S9(4) COMP SYNC. 10 C PIC XX. 05 D PIC S9(10) COMP SYNC.";
    let options = cobol(copybook, json!({"compiler": "ibm", "records": "fixed"}));
    let row = r#"{"A":"a","T":[{"B":1,"C":"b"},{"B":2,"C":"c"}],"D":3}"#;
    assert_eq!(rows(&options, b"a.\0\x01b ..\0\x02c ....\0\0\0\0\0\0\0\x03"), [row]);
    assert_refused(&with(&options, json!({"compiler": "gnucobol"})), "", &["slack", "FILLER"]);
}

const VIEWS: &str = "01 R. 05 KIND PIC X. 05 NUM PIC 9(4). 05 PAIR REDEFINES NUM. 10 L PIC X. 10 R PIC 9(3).";

#[test]
fn a_view_that_does_not_parse_is_null() {
    let options = cobol(VIEWS, json!({}));
    let expected = [
        r#"{"KIND":"n","NUM":1234,"PAIR":{"L":"1","R":234}}"#,
        r#"{"KIND":"p","NUM":null,"PAIR":{"L":"x","R":5}}"#,
    ];
    assert_both_ways(&options, "n1234\npx005\n", &expected);
    assert_refused(&options, "nxxxx\n", &["NUM: \"xxxx\""]);
    let parts = cobol("05 DAY PIC 9(4). 05 FILLER REDEFINES DAY. 10 MM PIC 99. 10 DD PIC 99.", json!({}));
    assert_both_ways(&parts, "1231\n", &[r#"{"DAY":1231,"MM":12,"DD":31}"#]);
}

#[test]
fn a_field_may_choose_the_view() {
    let rule = json!({"field": "KIND", "values": {"n": "NUM", "p": "PAIR"}});
    let options = cobol(VIEWS, json!({"redefines": [rule]}));
    let expected =
        [r#"{"KIND":"n","NUM":1234,"PAIR":null}"#, r#"{"KIND":"p","NUM":null,"PAIR":{"L":"1","R":234}}"#];
    assert_both_ways(&options, "n1234\np1234\n", &expected);
    assert_refused(&options, "nx005\n", &["NUM: "]);
    assert_refused(&options, "q1234\n", &["KIND: \"q\"", "`otherwise`"]);
    let lenient = with(&options, json!({"redefines": [with(&rule, json!({"otherwise": "NUM"}))]}));
    assert_eq!(rows(&lenient, "q0001\n"), [r#"{"KIND":"q","NUM":1,"PAIR":null}"#]);
    assert_refused(
        &cobol(VIEWS, json!({"redefines": [{"field": "KIND", "values": {"n": "NONE"}}]})),
        "",
        &["no view"],
    );
}

#[test]
fn each_entry_of_a_table_may_choose_its_own_view() {
    let copybook = "05 T OCCURS 2. 10 K PIC 9. 10 A PIC X. 10 B REDEFINES A PIC 9.";
    let options = cobol(copybook, json!({"redefines": [{"field": "K", "values": {"01": "A", "2": "B"}}]}));
    assert_both_ways(&options, "1727\n", &[r#"{"T":[{"K":1,"A":"7","B":null},{"K":2,"A":null,"B":7}]}"#]);
}

#[test]
fn alternating_types_make_one_batch_or_keep_their_schemas() {
    let layouts = json!([
        record("shop.Order", &[("k", "string", 1), ("id", "int", 3)]),
        record("shop.Line", &[("k", "string", 1), ("sku", "string", 5)])
    ]);
    let options =
        avro(layouts, json!({"record_types": {"field": "k", "values": {"O": "Order", "L": "shop.Line"}}}));
    let order = r#"{"_type":"shop.Order","Order":{"k":"O","id":7},"Line":null}"#;
    let line = r#"{"_type":"shop.Line","Order":null,"Line":{"k":"L","sku":"å"}}"#;
    assert_both_ways(&options, "O007\nLå    \nO007\n", &[order, line, order]);
    assert_both_ways(&with(&options, json!({"records": "fixed"})), "O007  Lå    ", &[order, line]);
    assert_both_ways(&with(&options, json!({"records": "unpadded"})), "Lå    O007", &[line, order]);
    assert_eq!(decode(&options, "O007\nLa\nO007\n").unwrap().batches.len(), 1);
    assert_refused(&options, "O007\nX\n", &["2: k: \"X\"", "`record_types`"]);

    let read =
        decode(&with(&options, json!({"types_as": "schemas"})), "O007\nLa\nLb\nO00x\nLc\nO008\n").unwrap();
    let runs = Vec::from_iter(
        read.batches.iter().map(|rows| (rows.schema.metadata("record.type").unwrap(), rows.len)),
    );
    assert_eq!((runs, read.rejects[0].0), (vec![("shop.Order", 1), ("shop.Line", 3), ("shop.Order", 1)], 4));
    assert_eq!(encode(&options, &read.batches[2]).unwrap().bytes, b"O008\n");
}

#[test]
fn a_view_may_stand_for_a_record_type() {
    let copybook = "01 R. 05 K PIC X. 05 BODY PIC X(5). 05 SHORT REDEFINES BODY PIC 99. 05 LONG REDEFINES BODY. 10 T PIC X(4).";
    let options =
        cobol(copybook, json!({"record_types": {"field": "K", "values": {"S": "SHORT", "L": "LONG"}}}));
    let expected = [
        r#"{"_type":"SHORT","LONG":null,"SHORT":{"K":"S","SHORT":12}}"#,
        r#"{"_type":"LONG","LONG":{"K":"L","LONG":{"T":"abcd"}},"SHORT":null}"#,
    ];
    assert_both_ways(&with(&options, json!({"records": "unpadded"})), "S12Labcd", &expected);
    assert_both_ways(&with(&options, json!({"records": "fixed"})), "S12   Labcd ", &expected);
}
