use cofferdam_sdk::testing::FakeHost;
use serde_json::json;

use crate::support::*;

const UNION: &str = "table Note { id: int; text: string; } union U { Note } table T { u: U; } root_type T;";

#[test]
fn a_buffer_that_is_cut_anywhere_is_rejected() {
    let whole = build(|builder| note(builder, 7, "abc"));
    let messages: Vec<&[u8]> = (0..=whole.len()).map(|length| &whole[..length]).collect();
    let decoded = decode(NOTE, json!({}), &messages);
    assert_eq!(values(&decoded), [json!({ "id": 7, "text": "abc" })]);
    assert_eq!(decoded.rejects.len(), whole.len());
}

#[test]
fn a_bad_value_is_named() {
    let mut message = build(|builder| note(builder, 7, "abc"));
    let end = message.len();
    message[end - 2] = 0xff;
    let (_, reject) = &decode(NOTE, json!({}), &[&message]).rejects[0];
    assert_eq!(reject.column.as_deref(), Some("text"));
    assert!(reject.reason.contains(r#""ab\xFF" is not UTF-8"#), "{}", reject.reason);
    message[end - 1] = b'x';
    assert_fails(read(NOTE, json!({}), &message), "no valid string");

    let empty = build(|builder| table(builder, |_| ()));
    assert_fails(read(&NOTE.replace("string", "string (required)"), json!({}), &empty), "required");
    assert_fails(read(NOTE, json!({}), br#"{"id": 7, "text": "abc"}"#), "`schema`");
}

#[test]
fn enum_numbers_without_a_name_are_kept() {
    let schema =
        "enum E : byte { A, B } enum F : ubyte (bit_flags) { X, Y } table T { e: [E]; f: [F]; } root_type T;";
    let message = build(|builder| {
        let (e, f) = (builder.create_vector(&[1_i8, -7, 0]), builder.create_vector(&[0_u8, 2, 3, 5]));
        table(builder, |builder| {
            builder.push_slot_always(slot(0), e);
            builder.push_slot_always(slot(1), f);
        })
    });
    assert_eq!(
        read(schema, json!({}), &message),
        Ok(json!({ "e": ["B", "-7", "A"], "f": ["0", "Y", "X Y", "5"] }))
    );
}

#[test]
fn a_union_needs_both_its_type_and_its_value() {
    let message = |tag: u8, has_value: bool| {
        build(|builder| {
            let value = has_value.then(|| note(builder, 1, "a"));
            table(builder, |builder| {
                builder.push_slot(slot(0), tag, 0);
                value.into_iter().for_each(|value| builder.push_slot_always(slot(1), value));
            })
        })
    };
    assert_eq!(read(UNION, json!({}), &message(0, false)), Ok(json!({ "u": null })));
    assert_fails(read(UNION, json!({}), &message(1, false)), "do not match");
    assert_fails(read(UNION, json!({}), &message(0, true)), "do not match");
    assert_eq!(read(UNION, json!({}), &message(9, true)), Ok(json!({ "u": { "Note": null } })));
    assert_fails(read(UNION, json!({ "unknown_fields": "reject" }), &message(9, true)), "the type 9");
}

#[test]
fn values_without_a_column_warn_once_or_reject() {
    let newer = build(|builder| note(builder, 1, "a"));
    let older = build(|builder| table(builder, |builder| builder.push_slot_always(slot(0), 1_i32)));
    for (fields, finding) in [("", "the id 1"), ("text: string (deprecated);", "deprecated field `text`")] {
        let host = FakeHost::install();
        let schema = format!("table Note {{ id: int; {fields} }} root_type Note;");
        assert_eq!(read(&schema, json!({ "unknown_fields": "ignore" }), &newer), Ok(json!({ "id": 1 })));
        assert_eq!(read(&schema, json!({ "unknown_fields": "reject" }), &older), Ok(json!({ "id": 1 })));
        assert_fails(read(&schema, json!({ "unknown_fields": "reject" }), &newer), finding);
        assert_eq!(values(&decode(&schema, json!({}), &[&newer, &newer])).len(), 2);
        assert!(matches!(host.logs().as_slice(), [line] if line.contains(finding)));
    }
}

#[test]
fn a_size_prefix_is_noticed_and_the_option_is_held_to() {
    let [plain, prefixed] =
        [false, true].map(|prefix| build_framed(prefix, None, |builder| note(builder, 1, "a")));
    assert_eq!(
        values(&decode(NOTE, json!({}), &[&plain, &prefixed])),
        vec![json!({ "id": 1, "text": "a" }); 2]
    );
    assert_fails(read(NOTE, json!({ "size_prefixed": true }), &plain), "`size_prefixed`");
    assert_fails(read(NOTE, json!({ "size_prefixed": false }), &prefixed), "`size_prefixed`");
    assert_fails(read(NOTE, json!({}), &prefixed.repeat(2)), "not one whole buffer");
    assert_fails(read(NOTE, json!({}), &plain.repeat(2)), "another buffer starts");
}

#[test]
fn data_that_nothing_points_to_is_no_second_buffer() {
    let message = build(|builder| {
        builder.create_vector(&[4_i32; 4]);
        note(builder, 1, "a")
    });
    assert_eq!(read(NOTE, json!({}), &message), Ok(json!({ "id": 1, "text": "a" })));
}

#[test]
fn the_identifier_must_be_the_schemas() {
    let schema = format!("{NOTE} file_identifier \"NOTE\"; table Other {{ id: int; text: string; }}");
    let message = |identifier| build_framed(true, identifier, |builder| note(builder, 1, "a"));
    assert!(read(&schema, json!({}), &message(Some("NOTE"))).is_ok());
    assert_fails(read(&schema, json!({}), &message(Some("MEMO"))), "\"MEMO\"");
    assert_fails(read(&schema, json!({}), &message(None)), "`check_identifier: false`");
    assert!(read(&schema, json!({ "check_identifier": false }), &message(None)).is_ok());
    assert!(read(&schema, json!({ "root": "Other" }), &message(None)).is_ok());
}

const TREE: &str = "table Node { left: Node; right: Node; } root_type Node;";

/// With `shared`, both children of each node are the same table.
fn tree(levels: usize, shared: bool) -> Vec<u8> {
    build(|builder| {
        (1..levels).fold(table(builder, |_| ()), |child, _| {
            table(builder, |builder| {
                (0..=u16::from(shared)).for_each(|id| builder.push_slot_always(slot(id), child))
            })
        })
    })
}

#[test]
fn recursion_has_columns_for_three_levels_and_a_limit() {
    let decoded = decode(TREE, json!({}), &[tree(128, false), tree(129, false)]);
    let left = &decoded.batches[0].schema.fields[0];
    assert_eq!(left.children[0].type_name(), "struct<left: json?, right: json?>?");
    assert_eq!(decoded.json_rows().concat().matches("\"left\"").count(), 128);
    assert!(decoded.rejects[0].1.reason.contains("over 128 deep"));
    assert_eq!(round_trip(TREE, &decoded.batches[0]).unwrap().0.json_rows(), decoded.json_rows());
}

#[test]
fn shared_offsets_cannot_expand_without_bound() {
    assert_fails(read(TREE, json!({}), &tree(100, true)), "`max_expansion`");

    let schema = "table T { all: [string]; } root_type T;";
    let repeated = |bytes: usize, count: usize| {
        build(|builder| {
            let text = builder.create_string(&"x".repeat(bytes));
            let all = builder.create_vector(&vec![text; count]);
            table(builder, |builder| builder.push_slot_always(slot(0), all))
        })
    };
    assert!(read(schema, json!({}), &repeated(500, 1000)).is_ok());
    assert_fails(read(schema, json!({}), &repeated(2000, 1000)), "`max_expansion`");
    assert!(read(schema, json!({ "max_expansion": 1000 }), &repeated(2000, 1000)).is_ok());
    assert_fails(read(schema, json!({}), &repeated(1 << 20, 100)), "64 MiB larger");
}

#[test]
fn nulls_count_as_expansion_but_the_roots_own_are_free() {
    let schema = "struct Big { all: [ubyte:60000]; } table Row { big: Big; rows: [Row]; } root_type Row;";
    let message = |count: usize| {
        build(|builder| {
            let empty = table(builder, |_| ());
            let rows = builder.create_vector(&vec![empty; count]);
            table(builder, |builder| builder.push_slot_always(slot(1), rows))
        })
    };
    assert!(read(schema, json!({}), &message(0)).is_ok());
    assert_fails(read(schema, json!({}), &message(1000)), "`max_expansion`");
}
