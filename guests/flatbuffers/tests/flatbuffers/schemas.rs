use cofferdam_sdk::{DataType, Decoder, Field, OptionFile};
use serde_json::{Value, json};

use crate::support::*;

fn columns(schema: impl Into<Vec<u8>>, more: Value) -> String {
    open(schema, more).unwrap().schema().unwrap().to_string()
}

fn folder(files: &[(&str, &str)]) -> Value {
    files.iter().map(|(path, text)| OptionFile::new(*path, *text).to_value()).collect()
}

#[test]
fn each_type_has_its_column() {
    let schema = r#"
        native_include "x.h"; attribute "unit"; attribute other; file_extension "t";
        enum E : byte { A, B, } table Empty {} struct S { k: [ubyte:2]; v: [short:3]; }
        union U { Empty, text: string, S }
        rpc_service Desk { Ask(T): T (streaming: "none"); }
        table T {
          a: uint64 (unit: "m"); b: float = null; c: E; d: string (key); e: [ubyte]; f: [byte] = [];
          gone: int (deprecated); s: S (required); u: [U];
        }
        root_type T;"#;
    let s = "struct<k: fixed_bytes(2), v: list<int16>>";
    assert_eq!(
        columns(schema, json!({})),
        format!(
            "a: uint64, b: float32?, c: dictionary<text>, d: text, e: bytes?, f: list<int8>, s: {s}, \
             u: list<struct<Empty: json?, text: text?, S: {s}?>?>?"
        )
    );
}

#[test]
fn absent_fields_take_their_defaults() {
    let schema = r#"
        enum E : short { A = -2, B } enum F : ubyte (bit_flags) { X, Y = 3 }
        table T {
          a: int = -0x10; b: int = 010; c: ulong = 18446744073709551615; d: bool = true; e: float = 0.1;
          f: double = -inf; g: double = nan; h: double = 0x1.8p1; i: double = -1e+2; j: E = B; k: E = -2;
          l: F = "Y X"; m: F; n: string = "å\u00e5\ud83e\uddab\n"; o: [int] = []; p: int = null; q: E = "E.A";
        } root_type T;"#;
    let row = json!({
        "a": -16, "b": 10, "c": u64::MAX, "d": true, "e": 0.1, "f": "-Infinity", "g": "NaN", "h": 3.0, "i": -100.0,
        "j": "B", "k": "A", "l": "X Y", "m": "0", "n": "åå🦫\n", "o": [], "p": null, "q": "A",
    });
    assert_eq!(read(schema, json!({}), &build(|builder| table(builder, |_| ()))), Ok(row));
}

#[test]
fn a_schema_reads_the_same_however_it_is_saved() {
    let text = "/// A note\ntable Note {\n\tid : int ; // its number\n/* a\n b */ text:string;\n};\nroot_type Note;\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [format!("\u{feff}{text}"), text.replace('\n', "\r\n") + "\x1a", text.replace('\n', "\r")];
    for content in saved.into_iter().map(String::into_bytes).chain([utf16]) {
        assert_eq!(columns(content, json!({})), "id: int32, text: text?");
    }
}

#[test]
fn a_fault_names_its_file_and_line() {
    for (text, phrase) in [
        ("table T { a: int b: int; }", "expected `;`"),
        ("table T { a: Nope; }", "`Nope` is not declared"),
        ("table T { a: [[int]]; }", "cannot be a vector"),
        ("table T { a: int; a: long; }", "declared twice"),
        ("table T {} table T {}", "declared twice"),
        ("table T { a: byte = 128; }", "not a value of its type"),
        ("table T { a: int (required); }", "cannot be required"),
        ("table T { a: [int:2]; }", "only a struct"),
        ("table T { a: [int] (vector64); }", "64-bit"),
        ("table T { a: int (id: 0); b: int; }", "has no id"),
        ("table T { a: int (id: 0); b: int (id: 2); }", "where 1 is next"),
        ("union U { T } table T { u: U (id: 0); }", "where 1 is next"),
        ("union U { n: int }", "not a table, struct or string"),
        ("struct S { s: S; }", "holds itself"),
        ("struct S { s: string; }", "only scalars"),
        ("struct S { a: int = 1; }", "cannot have a default"),
        ("struct S (force_align: 3) { a: int; }", "power of two"),
        ("struct S { a: [R:65535]; } struct R { a: [long:65535]; }", "1 MiB"),
        ("struct S { a: int; } root_type S;", "not a table"),
        ("enum E { A }", "integer type"),
        ("enum E : ubyte { A = 255, B }", "does not fit"),
        ("enum E : ubyte (bit_flags) { A = 8 }", "does not fit"),
        ("enum E : int { A = 1, B = 1 }", "repeats"),
        ("file_identifier \"ABC\";", "four bytes"),
        ("include “a.fbs”;", "U+201C"),
        ("include \"a.fbs\";", "`import_paths`"),
        ("/* table T {}", "does not end"),
        ("message T {}", "FlatBuffers declaration"),
    ] {
        let opened = || open(format!("// one\r\n/* two\n*/ {text}"), json!({}));
        assert_fails(opened(), "test.fbs, line 3: ");
        assert_fails(opened(), phrase);
    }
    assert_fails(open(*b"\x10\0\0\0BFBS", json!({})), "binary schema is damaged");
}

#[test]
fn root_picks_a_table() {
    let schema = "namespace a; table T { x: int; } table Only { z: bool; } namespace b; table T { y: int; }";
    assert_fails(open(schema, json!({})), "set `root` to one of: a.T, a.Only, b.T");
    assert_fails(open(schema, json!({ "root": "T" })), "ambiguous");
    assert_fails(open(schema, json!({ "root": "nly" })), "no table is named");
    assert_eq!(columns(schema, json!({ "root": "b.T" })), "y: int32");
    assert_eq!(columns(schema, json!({ "root": "Only" })), "z: boolean");
}

#[test]
fn a_name_means_what_it_does_to_flatc() {
    let (outer, inner) = ("namespace a; table P { outer: int; }", "namespace a.b; table P { inner: int; }");
    let user = "namespace a.b; table T { p: P; } root_type T;";
    assert_eq!(columns([outer, inner, user].concat(), json!({})), "p: struct<inner: int32>?");
    assert_eq!(columns([outer, user, inner].concat(), json!({})), "p: struct<outer: int32>?");
}

#[test]
fn includes_may_repeat_and_form_cycles() {
    let main = r#"include "left.fbs"; include "..\\b\\right.fbs"; table T { l: L; r: R; } root_type T;"#;
    let first = folder(&[
        ("a/main.fbs", main),
        ("a/left.fbs", r#"include "base.fbs"; table L { b: B; } root_type L; file_identifier "LEFT";"#),
        ("b/right.fbs", r#"include "./base.fbs"; include "a/main.fbs"; table R { b: B; }"#),
    ]);
    let second = folder(&[("base.fbs", "struct B { n: int; }")]);
    let more = json!({ "import_paths": [first, second] });
    assert_eq!(
        read(main, more, &build(|builder| table(builder, |_| ()))),
        Ok(json!({ "l": null, "r": null }))
    );

    let broken = json!({ "import_paths": [folder(&[("x.fbs", "\ntable {")])] });
    assert_fails(open("include \"x.fbs\";", broken), "x.fbs, line 2");
}

#[test]
fn a_schema_that_would_unroll_without_end_is_cut_off() {
    fn depth(field: &Field) -> usize {
        if field.data_type == DataType::Json { 0 } else { 1 + depth(&field.children[0]) }
    }
    let chain = |fields: &str| -> String {
        let link = |n: usize| format!("table T{n} {{ {} }}", fields.replace('#', &format!("T{}", n + 1)));
        (0..500).map(link).collect::<String>() + "table T500 { n: int; } root_type T0;"
    };
    assert_eq!(depth(&open(chain("a: #;"), json!({})).unwrap().schema().unwrap().fields[0]), 32);
    assert_eq!(columns(chain("a: #; b: #;"), json!({})), "a: json?, b: json?");
    assert_fails(open(chain("a: #;").replace("table", "struct"), json!({})), "over 16 deep");
}
