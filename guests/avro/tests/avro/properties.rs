//! Random schemas and values, against `apache-avro`.

use apache_avro::types::Value as Avro;
use cofferdam_sdk::{Outcome, Rows, Schema};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::model::{Model, case, row_content, value_content};
use crate::support::*;

fn contents(outcome: &Outcome) -> Vec<Value> {
    batches(outcome).flat_map(|rows| (0..rows.len).map(|row| row_content(rows, row))).collect()
}

fn expected(schema: &Value, values: &[Avro]) -> Vec<Value> {
    values.iter().map(|value| value_content(schema, value)).collect()
}

fn without_metadata(rows: &Rows) -> Rows {
    Rows { schema: Schema::new(rows.schema.fields.clone()).into(), ..rows.clone() }
}

/// A later version of a schema. Each of `choices` decides one change.
fn evolve(schema: &Value, choices: &mut impl Iterator<Item = u8>) -> Value {
    let (mut schema, choice) = (schema.clone(), choices.next().unwrap_or(0));
    match schema.get("type").unwrap_or(&schema).as_str() {
        Some("int") if schema.is_string() => {
            return json!(["int", "long", "double"][usize::from(choice % 3)]);
        }
        Some("float") if choice % 2 == 1 => return json!("double"),
        Some("array") => schema["items"] = evolve(&schema["items"], choices),
        Some("map") => schema["values"] = evolve(&schema["values"], choices),
        Some("enum") if choice % 2 == 1 => schema["symbols"].as_array_mut().unwrap().insert(0, json!("NEW")),
        Some("record") => {
            let fields = schema["fields"].as_array_mut().unwrap();
            for field in fields.iter_mut() {
                let kind = evolve(&field["type"], choices);
                let made_optional =
                    !kind.is_array() && kind != "null" && choices.next().is_some_and(|it| it < 50);
                field["type"] = if made_optional { json!(["null", kind]) } else { kind };
            }
            if choice & 1 != 0 && !fields.is_empty() {
                fields.remove(usize::from(choice >> 4) % fields.len());
            }
            if choice & 2 != 0 {
                fields.push(json!({ "name": "tags", "type": { "type": "array", "items": "string" }, "default": ["a", "b"] }));
            }
            if choice & 4 != 0 {
                fields.push(json!({ "name": "note", "type": ["null", "long"], "default": null }));
            }
            if choice & 8 != 0 {
                fields.reverse();
            }
        }
        Some(_) => {}
        None => return schema.as_array().unwrap().iter().map(|branch| evolve(branch, choices)).collect(),
    }
    schema
}

fn damage(bytes: &[u8], edits: &[(Index, u8)], cut: Option<Index>) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if !bytes.is_empty() {
        edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
    }
    bytes
}

fn edits() -> impl Strategy<Value = Vec<(Index, u8)>> {
    vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0xff), 0..4u8]), 0..4)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, max_shrink_iters: 2000, ..ProptestConfig::default() })]

    #[test]
    fn datums_decode_to_the_values_written((model, values) in case(3, 20)) {
        let schema = model.schema("R");
        let outcome = decode_bare(&schema, &oracle_write(&schema, &values));
        prop_assert_eq!(contents(&outcome), expected(&schema, &values));
    }

    #[test]
    fn rows_encode_to_the_schema_and_values_they_came_from((model, originals) in case(3, 20)) {
        install_host();
        let schema = model.schema("R");
        let decoded = decode_bare(&schema, &oracle_write(&schema, &originals));
        let encoded = encode(json!({}), values(), only_batch(&decoded)).unwrap();
        prop_assert_eq!(oracle_schema(&encoded.schema), oracle_schema(&schema));
        prop_assert_eq!(expected(&schema, &oracle_read(&schema, &encoded.messages)), expected(&schema, &originals));
    }

    #[test]
    fn rows_without_metadata_keep_their_values((model, originals) in case(3, 20)) {
        install_host();
        let schema = model.schema("R");
        let decoded = decode_bare(&schema, &oracle_write(&schema, &originals));
        let encoded = encode(json!({}), values(), &without_metadata(only_batch(&decoded))).unwrap();
        let rewritten = oracle_write(&encoded.schema, &oracle_read(&encoded.schema, &encoded.messages));
        prop_assert_eq!(rewritten.concat().len(), encoded.messages.concat().len());
        prop_assert_eq!(lines(&decode(encoded.reader_options, &encoded.messages)), lines(&decoded));
    }

    #[test]
    fn flat_rows_of_many_tiles_encode_to_the_same_bytes(
        (model, originals) in vec(
            (proptest::sample::select(&["boolean", "int", "long", "float", "double", "bytes", "string"][..]), 0..3usize),
            1..5,
        )
        .prop_flat_map(|columns| {
            let column = |(name, null): (_, usize)| {
                let mut branches = vec![Model::Primitive(name)];
                branches.insert(null.min(1), Model::Primitive("null"));
                if null < 2 { Model::Union(branches) } else { Model::Primitive(name) }
            };
            let model = Model::Record(columns.into_iter().map(column).collect());
            (Just(model.clone()), vec(model.values(), 60..140))
        })
    ) {
        let schema = model.schema("R");
        let datums = oracle_write(&schema, &originals);
        let decoded = decode_bare(&schema, &datums);
        let encoded = encode(json!({ "schema": file(&schema) }), values(), only_batch(&decoded)).unwrap();
        prop_assert_eq!(encoded.messages, datums);
    }

    #[test]
    fn resolution_agrees_with_the_oracle((model, values) in case(1, 10), choices in vec(any::<u8>(), 64)) {
        let writer = model.schema("R");
        let reader = evolve(&writer, &mut choices.into_iter());
        let options = json!({ "schema": file(&writer), "reader_schema": file(&reader) });
        let outcome = decode(options, &oracle_write(&writer, &values));
        let target = oracle_schema(&reader);
        let resolved: Vec<_> = values.into_iter().map(|value| value.resolve(&target).unwrap()).collect();
        prop_assert_eq!(contents(&outcome), expected(&reader, &resolved));
    }

    #[test]
    fn two_versions_share_a_batch_that_loses_nothing((model, old_values) in case(1, 6), choices in vec(any::<u8>(), 64)) {
        install_host();
        let older = model.schema("R");
        let newer = evolve(&older, &mut choices.into_iter());
        let new_values: Vec<_> = old_values.iter().map(|it| it.clone().resolve(&oracle_schema(&newer)).unwrap()).collect();
        let messages: Vec<_> = (oracle_write(&older, &old_values).iter().zip(oracle_write(&newer, &new_values)))
            .flat_map(|(old, new)| [confluent(1, old), confluent(2, &new)])
            .collect();
        let outcome = decode(json!({ "schemas": { "1": file(&older), "2": file(&newer) } }), &messages);
        let encoded = encode(json!({}), values(), only_batch(&outcome)).unwrap();
        let (merged, target) = (&encoded.schema, oracle_schema(&encoded.schema));
        let all = old_values.into_iter().zip(new_values).flat_map(|(old, new)| [old, new]);
        let resolved: Vec<_> = all.map(|value| value.resolve(&target).unwrap()).collect();
        prop_assert_eq!(expected(merged, &oracle_read(merged, &encoded.messages)), expected(merged, &resolved));
        for field in [&older, &newer].into_iter().flat_map(|schema| schema["fields"].as_array().unwrap()) {
            prop_assert!(only_batch(&outcome).column(field["name"].as_str().unwrap()).is_some());
        }
    }

    #[test]
    fn deep_levels_of_a_recursive_record_survive_as_json((model, originals) in case(3, 6)) {
        install_host();
        let schema = record(&[("value", model.schema("V")), ("next", json!(["null", "R"]))]);
        let link = |next: Avro, value: &Avro| {
            let next = Avro::Union((next != Avro::Null).into(), next.into());
            Avro::Record(vec![("value".into(), value.clone()), ("next".into(), next)])
        };
        let list = originals.iter().cycle().take(8).fold(Avro::Null, link);
        let decoded = decode_bare(&schema, &oracle_write(&schema, std::slice::from_ref(&list)));
        let encoded = encode(json!({}), values(), only_batch(&decoded)).unwrap();
        prop_assert_eq!(oracle_read(&schema, &encoded.messages), [list]);
    }

    #[test]
    fn a_damaged_message_leaves_its_neighbours_alone(
        (model, values) in case(3, 8), edits in edits(), cut in any::<Option<Index>>()
    ) {
        let schema = model.schema("R");
        let datums = oracle_write(&schema, &values);
        let messages: Vec<_> = datums.iter().flat_map(|datum| [damage(datum, &edits, cut), datum.clone()]).collect();
        let outcome = decode_bare(&schema, &messages);
        let origins = outcome.batches.iter().flat_map(|batch| &batch.origins);
        let intact = origins.zip(contents(&outcome)).filter(|(origin, _)| *origin % 2 == 1).map(|(_, row)| row);
        prop_assert_eq!(intact.collect::<Vec<_>>(), expected(&schema, &values));
        prop_assert!(batches(&outcome).flat_map(|rows| &rows.columns).all(|column| column.size() < 32 << 20));
    }

    #[test]
    fn a_damaged_snappy_file_gives_only_rows_that_were_written(
        (model, values) in case(3, 8), edits in edits(), cut in any::<Option<Index>>()
    ) {
        install_host();
        let schema = model.schema("R");
        let decoded = decode_bare(&schema, &oracle_write(&schema, &values));
        let parts = write_file(json!({}), &[only_batch(&decoded); 3]);
        let content = [parts[0].clone(), damage(&parts[1..].concat(), &edits, cut)].concat();
        if let Ok(outcome) = read_file(json!({}), &content) {
            let written = expected(&schema, &values);
            prop_assert!(contents(&outcome).iter().all(|row| written.contains(row)));
        }
    }

    #[test]
    fn a_damaged_header_is_refused_or_read_by_the_contract((model, values) in case(3, 4), edits in edits()) {
        install_host();
        let schema = model.schema("R");
        let decoded = decode_bare(&schema, &oracle_write(&schema, &values));
        let parts = write_file(json!({ "compression": "none" }), &[only_batch(&decoded)]);
        if let Ok(outcome) = read_file(json!({}), &[damage(&parts[0], &edits, None), parts[1].clone()].concat()) {
            prop_assert_eq!(lines(&outcome).len() + outcome.rejects.len(), values.len());
        }
    }
}
