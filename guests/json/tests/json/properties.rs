use cofferdam_sdk::text::write_json_string;
use cofferdam_sdk::{Column, DataType, Field, I256, Layout, Rows, Schema, Target};
use cofferdam_spelling::{Columns, parse_type};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRng};
use serde_json::{Value, json};

use crate::encoding::{encode, values};
use crate::support::*;

const SCALARS: &str = "null boolean int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 decimal(5,5) \
    decimal(18,2) decimal(38,8) decimal(76,30) text json bytes fixed_bytes(3) uuid date time(s) time(ns) timestamp(s) \
    timestamp(us) timestamp(ns) local_timestamp(ms)";

fn type_name() -> impl Strategy<Value = String> {
    let or_not_null = |names: BoxedStrategy<String>| {
        (names, any::<bool>())
            .prop_map(|(name, is)| if is && name != "null" { name + " not null" } else { name })
    };
    let scalars = select(Vec::from_iter(SCALARS.split(' '))).prop_map_into().boxed();
    or_not_null(scalars).prop_recursive(3, 12, 3, move |inner| {
        let key = inner.clone().prop_filter("a key has a value", |key| key != "null");
        or_not_null(
            prop_oneof![
                inner.clone().prop_map(|item| format!("list<{item}>")),
                (key, inner.clone()).prop_map(|(key, value)| format!("map<{key}, {value}>")),
                (inner.clone(), inner).prop_map(|(a, b)| format!("struct<a: {a}, \"å \"\"\": {b}>")),
            ]
            .boxed(),
        )
    })
}

fn text(random: &mut TestRng) -> String {
    let characters = ['a', 'b', ' ', '"', '\\', '\n', '\0', '\u{7f}', '\u{85}', 'å', '😀', '}'];
    (0..random.next_u32() % 40).map(|_| characters[random.next_u32() as usize % characters.len()]).collect()
}

fn push_any(field: &Field, column: &mut Column, random: &mut TestRng) {
    // Of every size, with the extremes among them.
    let number = match random.next_u32() % 8 {
        0 => i64::MIN,
        1 => i64::MAX,
        _ => random.next_u64() as i64 >> (random.next_u32() % 64),
    };
    if field.data_type == DataType::Null || (field.nullable && random.next_u32().is_multiple_of(5)) {
        return column.push_null(field);
    }
    let mut push_children = |column: &mut Column| {
        field
            .children
            .iter()
            .zip(&mut column.children)
            .for_each(|(field, child)| push_any(field, child, random))
    };
    match (field.data_type, field.data_type.layout()) {
        (DataType::Boolean, _) => column.push_bool(number < 0),
        (DataType::Float32, _) => {
            column.push(Some(f32::from_bits(number as u32)).filter(|f| !f.is_nan()).unwrap_or(f32::NAN))
        }
        (DataType::Float64, _) => {
            column.push(Some(f64::from_bits(number as u64)).filter(|f| !f.is_nan()).unwrap_or(f64::NAN))
        }
        (DataType::Time(unit), _) => column.push(number.rem_euclid(86_400 * unit.per_second())),
        (DataType::Decimal { precision, .. }, _) => {
            match I256::from(number).pow(3) % I256::new(10).pow(precision.into()) {
                unscaled if precision <= 38 => column.push(unscaled.as_i128()),
                unscaled => column.push(unscaled),
            }
        }
        (DataType::Json, _) => {
            let mut json = format!("[{number}e999,").into_bytes();
            write_json_string(&mut json, text(random).as_bytes());
            column.push_bytes(&[&json[..], b"]"].concat());
        }
        (_, Layout::Variable) => column.push_bytes(text(random).as_bytes()),
        (_, Layout::Fixed(width)) => column.push_fixed(&number.to_le_bytes().repeat(2)[..width]),
        (_, Layout::Repeated) => {
            (0..number.rem_euclid(4)).for_each(|_| push_children(column));
            column.end_list();
        }
        _ => {
            push_children(column);
            column.end_row();
        }
    }
}

fn rows() -> impl Strategy<Value = Rows> {
    vec(type_name(), 1..4).prop_perturb(|names, mut random| {
        let fields =
            names.iter().enumerate().map(|(index, name)| parse_type(&format!("c{index}"), name).unwrap());
        let schema = Schema::new(fields.collect());
        let mut rows = Rows { len: 6, ..Rows::with_capacity(schema.clone().into(), 0) };
        for (field, column) in schema.fields.iter().zip(&mut rows.columns) {
            (0..6).for_each(|_| push_any(field, column, &mut random));
        }
        rows
    })
}

fn json_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        any::<u64>().prop_map_into(),
        Just(()).prop_perturb(|(), mut random| text(&mut random).into()),
    ];
    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![vec(inner.clone(), 0..4).prop_map_into(), object_of(inner)]
    })
}

fn object_of(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    btree_map("[abå\"]", values, 0..4).prop_map(Value::from_iter)
}

/// A column cannot tell an absent key from a null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(entries) => entries
            .into_iter()
            .filter(|entry| !entry.1.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        other => other,
    }
}

/// Up to 19 digits around a point: at random, or those of a float, or of the middle between two floats.
fn decimal_token() -> impl Strategy<Value = String> {
    (any::<u64>(), 1..19_usize, -3..15, 0..4).prop_map(|(bits, places, power, kind)| {
        let float = (bits >> 11) as f64 / (1_u64 << 53) as f64 * 10_f64.powi(power);
        match kind {
            0 => format!(
                "{}.{:0places$}",
                bits % 10_u64.pow(19 - places as u32),
                bits / 7 % 10_u64.pow(places as u32)
            ),
            1 => format!("{float:.places$}"),
            2 => {
                format!("{:.places$}", (f64::from(float as f32) + f64::from((float as f32).next_up())) / 2.0)
            }
            _ => format!("{float:?}"),
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn all_that_the_encoder_writes_reads_back_with_declared_columns(rows in rows()) {
        let written = encode(&json!({}), values(), &rows).unwrap();
        let options = json!({ "columns": Columns::spell(&rows.schema.fields), "duplicate_keys": "keep" });
        let decoded = messages(&options, &written.messages);
        prop_assert_eq!((decoded.rejects, decoded.batches), (vec![], vec![rows.clone()]));
        written.read_back(&rows);
        encode(&json!({}), Target::Keys { topic: "t".into() }, &rows).unwrap().read_back(&rows);
    }

    #[test]
    fn rows_come_back_through_the_registry(rows in rows()) {
        TestHost::install();
        let written = encode(&json!({ "registry": {} }), values(), &rows).unwrap();
        let printed = messages(&json!({ "registry": {}, "duplicate_keys": "keep" }), &written.messages).json_rows();
        prop_assert_eq!(Vec::from_iter(printed.iter().map(|row| framed(1, row))), written.messages);
    }

    #[test]
    fn inference_keeps_every_value(records in vec(object_of(json_value()), 1..6), layout in 0..3_usize) {
        let joined = |print: fn(&Value) -> String| records.iter().map(print).collect::<Vec<_>>().join("\n");
        let texts = [joined(Value::to_string), joined(|record| format!("{record:#}")), format!("{:#}", json!(records))];
        let printed = file(&json!({}), &texts[layout]).json_rows();
        let read: Value = printed.iter().map(|row| row.parse::<Value>().unwrap()).collect();
        prop_assert_eq!(without_nulls(read), without_nulls(json!(records)));
    }

    #[test]
    fn a_damaged_record_is_accepted_only_if_serde_json_accepts_it(
        record in object_of(json_value()),
        edits in vec((any::<Index>(), select(&b"{}[]\",:\\ 0-.eu\xc3\n"[..]), any::<bool>()), 8),
    ) {
        for (at, byte, inserts) in edits {
            let mut damaged = record.to_string().into_bytes();
            let at = at.index(damaged.len());
            damaged.splice(at..at + usize::from(!inserts), [byte]);
            for options in [json!({}), json!({ "columns": { "c": "json" }, "single_value": true })] {
                let reject = messages(&options, &[&damaged]).rejects.pop().map(|(_, reject)| reject.reason);
                match serde_json::from_slice::<Value>(&damaged) {
                    Ok(_) => prop_assert!(reject.is_none_or(|reason| reason.contains("twice"))),
                    Err(error) => prop_assert!(reject.is_some() || error.to_string().contains("out of range")),
                }
            }
        }
    }

    #[test]
    fn floats_are_the_nearest_and_are_inferred_only_where_they_print_the_same(tokens in vec(decimal_token(), 30)) {
        let read = |column_type| messages(&json!({ "columns": { "c": column_type } }), &tokens).batches.remove(0).columns.remove(0);
        let (wide, narrow) = (read("float64"), read("float32"));
        for (row, token) in tokens.iter().enumerate() {
            let float: f64 = token.parse().unwrap();
            prop_assert_eq!((wide.get::<f64>(row), narrow.get::<f32>(row)), (float, token.parse().unwrap()), "{}", token);
            let inferred = messages(&json!({}), &[token]);
            let digits = |text: &str| text.split('e').next().unwrap().replace('.', "").trim_matches('0').to_owned();
            let is_float = columns(&inferred) == "value: float64?";
            prop_assert_eq!(is_float, digits(token) == digits(&json!(float).to_string()), "{}", token);
        }
    }
}
