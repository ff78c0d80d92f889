//! Each way in which a schema, a batch or an account can break the contract.

use std::fmt::Debug;

use DataType::*;
use cofferdam_data::{Batch, I256, Malformed, Messages, Outcome, Payload, Reject, TimeUnit};

use super::*;

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, Malformed>, phrase: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(phrase), "no {phrase:?} in: {message}");
}

/// The column passes as it is, and not after the change.
#[track_caller]
fn assert_breaks(field: &Field, column: Column, change: impl FnOnce(&mut Column), phrase: &str) {
    let mut rows = rows_of(field, &column);
    rows.check().unwrap();
    change(&mut rows.columns[0]);
    assert_refused(rows.check(), phrase);
}

fn from_flat(fields: Vec<Field>) -> Result<Schema, Malformed> {
    let schema = Schema::new(fields);
    let childless = |(parent, field): (_, &Field)| (parent, field.clone().with_children(Vec::new()));
    Schema::from_flat(schema.flatten().into_iter().map(childless).collect(), Vec::new())
}

#[test]
fn impossible_fields() {
    let text = || field(Text);
    for (field, phrase) in [
        (Field { nullable: false, ..field(Null) }, "not nullable"),
        (field(Decimal { precision: 0, scale: 0 }), "precision or scale"),
        (field(Decimal { precision: 77, scale: 0 }), "precision or scale"),
        (field(Decimal { precision: 5, scale: 6 }), "precision or scale"),
        (nested(Map, [text().nullable(), text()]), "nullable keys"),
        (nested(Dictionary, [text().nullable()]), "nullable or nested"),
        (nested(Dictionary, [nested(List, [text()])]), "nullable or nested"),
        (field(Dictionary), "number of children"),
        (field(List), "number of children"),
        (nested(List, [text(), text()]), "number of children"),
        (nested(Map, [text()]), "number of children"),
        (nested(Int32, [text()]), "number of children"),
        (nested(List, [field(Map)]), "`c0` has the wrong number"),
        (field(Struct).with_children(vec![text(), text()]), "two fields are named `f`"),
    ] {
        assert_refused(from_flat(vec![field]), phrase);
    }
    assert_refused(from_flat(vec![text(), text()]), "two fields are named `f`");
}

#[test]
fn fields_out_of_order() {
    for parents in [&[Some(0)][..], &[None, Some(1)], &[None, Some(9)], &[None, None, Some(0)]] {
        let flat =
            parents.iter().zip(0..).map(|(&parent, at)| (parent, Field::new(format!("f{at}"), Struct)));
        assert_refused(Schema::from_flat(flat.collect(), Vec::new()), "out of order");
    }
}

#[test]
fn schemas_past_the_limits() {
    let deep = |depth| vec![(1..depth).fold(field(Text), |inner, _| nested(List, [inner]))];
    from_flat(deep(Schema::MAX_DEPTH)).unwrap();
    assert_refused(from_flat(deep(Schema::MAX_DEPTH + 1)), "nested over 64 deep");
    assert_refused(Schema::new(deep(Schema::MAX_DEPTH + 1)).check(), "nested too deeply");

    let wide = |count: usize| (0..count).map(|at| Field::new(at.to_string(), Int8)).collect();
    from_flat(wide(Schema::MAX_FIELDS)).unwrap();
    assert_refused(from_flat(wide(Schema::MAX_FIELDS + 1)), "at most 20000 fields");
}

#[test]
fn columns_that_do_not_match_the_fields() {
    let rows = rows_of(&field(Int8), &numbers([1_i8]));
    for count in [0, 2] {
        let columns = vec![numbers([1_i8]); count];
        assert_refused(
            Rows::from_flat(rows.schema.clone(), 1, columns.iter().cloned()),
            "one column for each",
        );
        assert_refused(Payload::Rows(Rows { columns, ..rows.clone() }).check(), "one column for each");
    }
}

#[test]
fn rows_that_cost_nothing_to_claim() {
    let nulls = |len| Column { len, ..Column::default() };
    assert_refused(rows_of(&field(Null), &nulls(1 << 30)).check(), "too many rows");
    let list = |items| Column {
        len: 1,
        offsets: vec![0, items],
        children: vec![nulls(items as usize)],
        ..Column::default()
    };
    assert_breaks(&nested(List, [field(Null)]), list(5), |column| *column = list(u32::MAX), "number of rows");
}

#[test]
fn buffers_of_the_wrong_size() {
    let breaks =
        |change: fn(&mut Column), phrase| assert_breaks(&field(Int16), numbers([1_i16, 2]), change, phrase);
    breaks(|column| column.push(3_i16), "column `f` (int16) has the wrong number of rows");
    breaks(|column| column.children.push(Column::default()), "number of children");
    breaks(|column| column.validity = Some(vec![]), "bitmap of the wrong size");
    breaks(|column| column.validity = Some(vec![255; 2]), "bitmap of the wrong size");
    breaks(|column| column.validity = Some(vec![0b01]), "not nullable");
    breaks(|column| column.offsets.push(0), "offsets");
    breaks(|column| column.values.push(0), "value buffer");
    breaks(|column| column.values.truncate(3), "value buffer");

    let bits = Column { len: 9, values: vec![0; 2], ..Column::default() };
    assert_breaks(&field(Boolean), bits, |column| column.values.truncate(1), "value buffer");
    assert_breaks(&field(Null), Column::default(), |column| column.values.push(0), "value buffer");
}

#[test]
fn offsets_that_do_not_cut_the_values() {
    for offsets in [&[][..], &[0, 4], &[0, 2, 4, 4], &[1, 2, 4], &[0, 5, 4]] {
        assert_breaks(
            &field(Bytes),
            texts(["ab", "cd"]),
            |column| column.offsets = offsets.into(),
            "offsets",
        );
    }
    for end in [3, 5] {
        assert_breaks(&field(Bytes), texts(["ab", "cd"]), |column| column.offsets[2] = end, "value buffer");
    }
}

#[test]
fn children_of_the_wrong_length() {
    let parent = |offsets| Column { len: 1, offsets, children: vec![numbers([1_i8])], ..Column::default() };
    for (data_type, offsets) in [(List, vec![0, 1]), (Struct, vec![])] {
        let lengthen = |column: &mut Column| column.children[0].push(2_i8);
        assert_breaks(
            &nested(data_type, [field(Int8)]),
            parent(offsets),
            lengthen,
            "`c0` (int8) has the wrong number",
        );
    }
}

#[test]
fn values_that_the_type_cannot_hold() {
    assert_breaks(&field(Text), texts(["ab"]), |column| column.values[0] = 0xff, "not UTF-8");
    assert_breaks(&field(Text), texts(["é", ""]), |column| column.offsets[1] = 1, "not UTF-8");
    assert_breaks(&field(Json), texts(["\"a\""]), |column| column.values[1] = 0xff, "not UTF-8");
    for text in ["", "{", "1 2", "\"\n\""] {
        assert_breaks(&field(Json), texts(["{}"]), |column| *column = texts([text]), "not JSON");
    }
    for time in [-1, 86_400_000_i64] {
        let change = |column: &mut Column| *column = numbers([0, time]);
        assert_breaks(&field(Time(TimeUnit::Milli)), numbers([0, 86_399_999_i64]), change, "within a day");
    }
    for sign in [1, -1_i128] {
        let (narrow, wide) = (Decimal { precision: 3, scale: 1 }, Decimal { precision: 76, scale: 0 });
        assert_breaks(
            &field(narrow),
            numbers([999 * sign]),
            |column| *column = numbers([1000 * sign]),
            "precision",
        );
        let bound = I256::new(10).pow(76) * sign;
        assert_breaks(
            &field(wide),
            numbers([bound - sign]),
            |column| *column = numbers([bound]),
            "precision",
        );
    }
    let dictionary = Column { children: vec![texts(["a", "b"])], ..numbers([1_u32]) };
    assert_breaks(
        &nested(Dictionary, [field(Text)]),
        dictionary,
        |column| column.values[0] = 2,
        "past its dictionary",
    );
}

#[test]
fn a_value_under_a_null_means_nothing() {
    let outer = nested(Struct, [nested(Struct, [field(Json), nested(Dictionary, [field(Text)])])]).nullable();
    let mut column = Column::new(&outer);
    column.push_null(&outer);
    assert_breaks(&outer, column, |column| column.validity = None, "not JSON");
}

#[test]
fn messages_that_belie_their_label() {
    let messages = |value: &[u8]| Messages::from_iter([value]);
    Payload::Raw(messages(b"\xff")).check().unwrap();
    assert_refused(Payload::Text(messages(b"\xff")).check(), "labelled text holds bytes that are not UTF-8");
    Payload::Text(messages(b"{")).check().unwrap();
    assert_refused(Payload::Json(messages(b"{")).check(), "labelled json holds text that is not JSON");

    let mut tombstone = Messages::default();
    tombstone.values.push_null(Messages::bytes_field());
    Payload::Json(tombstone).check().unwrap();
}

#[test]
fn metadata_for_another_number_of_messages() {
    let (one, none) = (Messages::from_iter(["a"]), |field| Some(Column::new(field)));
    for messages in [
        Messages { keys: none(Messages::bytes_field()), ..one.clone() },
        Messages { timestamps: none(Messages::timestamps_field()), ..one.clone() },
        Messages { headers: none(Messages::headers_field()), ..one.clone() },
    ] {
        assert_refused(Payload::Raw(messages).check(), "wrong number of rows");
    }
}

fn rejects(indexes: &[usize]) -> Vec<Reject> {
    indexes.iter().map(|&index| Reject::new(index, "bad")).collect()
}

fn outcome(batches: &[&[u32]], rejected: &[usize], skipped: &[u32]) -> Outcome {
    let batch = |origins: &&[u32]| Batch {
        payload: Payload::Raw(origins.iter().map(|_| "").collect()),
        origins: origins.to_vec(),
    };
    Outcome {
        batches: batches.iter().map(batch).collect(),
        rejects: rejects(rejected),
        skipped: skipped.into(),
    }
}

#[test]
fn outcomes_that_do_not_account_for_each_record_once() {
    outcome(&[&[0, 0, 2], &[2, 4]], &[3], &[1]).check(5).unwrap();
    for (outcome, phrase) in [
        (outcome(&[&[0]], &[], &[]), "2 of 3 records are not accounted for, the first at index 1"),
        (outcome(&[&[0, 2, 1]], &[], &[]), "out of order"),
        (outcome(&[&[1, 2], &[0]], &[], &[]), "out of order"),
        (outcome(&[&[0, 1, 2]], &[1], &[]), "index 1 is accounted for twice"),
        (outcome(&[&[0, 1]], &[2], &[2]), "index 2 is accounted for twice"),
        (outcome(&[&[0, 1, 2, 3]], &[], &[]), "no input record at index 3"),
        (outcome(&[&[0, 1, 2]], &[], &[7]), "no input record at index 7"),
    ] {
        assert_refused(outcome.check(3), phrase);
    }
    let mut short = outcome(&[&[0, 0]], &[], &[]);
    short.batches[0].origins.pop();
    assert_refused(short.check(1), "one origin for each");
    let mislabelled = Batch::one_to_one(Payload::Json(Messages::from_iter(["{"])));
    assert_refused(Outcome::from(mislabelled).check(1), "not JSON");
}

#[test]
fn receipts_that_do_not_add_up() {
    Reject::check_account(&rejects(&[2, 0]), 1, 3).unwrap();
    assert_refused(Reject::check_account(&[], 2, 3), "3 records are not accounted for by 2 written and 0");
    assert_refused(Reject::check_account(&rejects(&[0]), 3, 3), "by 3 written and 1 rejected");
    assert_refused(Reject::check_account(&rejects(&[1, 1]), 1, 3), "twice");
    assert_refused(Reject::check_account(&rejects(&[3]), 2, 3), "no input record");
}
