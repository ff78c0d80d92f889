//! Random values, written by the format's own builder.

use cofferdam_sdk::testing::{self, Arrival};
use cofferdam_sdk::{Encoder, Payload, Target};
use flatbuffers::WIPOffset;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

const SCHEMA: &str = r#"
    enum Kind : short { Low = -1, Plain, High }
    struct Pair { first: byte; second: int; }
    union Part { Node, label: string = 5 }
    table Node {
      parts: [Part] (id: 9); count: ulong = 7 (id: 0); level: short = null (id: 1); kind: Kind = High (id: 2);
      pair: Pair (id: 3); name: string (id: 4); flags: [bool] (id: 5); sizes: [long] (id: 6); next: Node (id: 7);
    }
    root_type Node; file_identifier "NODE";"#;

#[derive(Debug, Clone)]
struct Node {
    count: u64,
    level: Option<i16>,
    kind: i16,
    pair: Option<(i8, i32)>,
    name: Option<String>,
    flags: Vec<bool>,
    sizes: Vec<i64>,
    next: Option<Box<Node>>,
    parts: Vec<Result<Node, String>>,
}

fn node(levels: u32) -> BoxedStrategy<Node> {
    let text = || vec(any::<char>(), 0..5).prop_map(String::from_iter);
    let (next, parts) = match levels {
        0 => (Just(None).boxed(), Just(Vec::new()).boxed()),
        _ => {
            let inner = node(levels - 1);
            let next = prop::option::of(inner.clone().prop_map(Box::new));
            (next.boxed(), vec(prop::result::maybe_ok(inner, text()), 0..3).boxed())
        }
    };
    let scalars =
        (prop_oneof![Just(7), any::<u64>()], any::<Option<i16>>(), -3..3_i16, any::<Option<(i8, i32)>>());
    (scalars, prop::option::of(text()), vec(any::<bool>(), 0..10), vec(any::<i64>(), 0..3), next, parts)
        .prop_map(|((count, level, kind, pair), name, flags, sizes, next, parts)| Node {
            count,
            level,
            kind,
            pair,
            name,
            flags,
            sizes,
            next,
            parts,
        })
        .boxed()
}

impl Node {
    fn write(&self, builder: &mut Builder) -> Table {
        let next = self.next.as_ref().map(|next| next.write(builder));
        let name = self.name.as_ref().map(|name| builder.create_string(name));
        let write_part = |part: &Result<Node, String>| match part {
            Ok(node) => (1_u8, node.write(builder).as_union_value()),
            Err(label) => (5, builder.create_shared_string(label).as_union_value()),
        };
        let (tags, parts): (Vec<u8>, Vec<WIPOffset<_>>) = self.parts.iter().map(write_part).unzip();
        let (tags, parts) = (builder.create_vector(&tags), builder.create_vector(&parts));
        let (flags, sizes) = (builder.create_vector(&self.flags), builder.create_vector(&self.sizes));
        table(builder, |builder| {
            builder.push_slot(slot(0), self.count, 7);
            self.level.into_iter().for_each(|level| builder.push_slot_always(slot(1), level));
            builder.push_slot(slot(2), self.kind, 1);
            if let Some((first, second)) = self.pair {
                // A byte, three of padding and an int.
                builder.push_slot_always(slot(3), i64::from(second) << 32 | i64::from(first as u8));
            }
            name.into_iter().for_each(|name| builder.push_slot_always(slot(4), name));
            builder.push_slot_always(slot(5), flags);
            builder.push_slot_always(slot(6), sizes);
            next.into_iter().for_each(|next| builder.push_slot_always(slot(7), next));
            builder.push_slot_always(slot(8), tags);
            builder.push_slot_always(slot(9), parts);
        })
    }

    /// In a JSON column, a union has only the member that is set.
    fn json(&self, level: usize) -> Value {
        let part = |part: &Result<Node, String>| match (part, level < 3) {
            (Ok(node), true) => json!({ "Node": node.json(level + 1), "label": null }),
            (Ok(node), false) => json!({ "Node": node.json(level + 1) }),
            (Err(label), true) => json!({ "Node": null, "label": label }),
            (Err(label), false) => json!({ "label": label }),
        };
        let kind = ["-3", "-2", "Low", "Plain", "High", "2"][(self.kind + 3) as usize];
        json!({
            "count": self.count, "level": self.level, "kind": kind,
            "pair": self.pair.map(|(first, second)| json!({ "first": first, "second": second })),
            "name": self.name, "flags": self.flags, "sizes": self.sizes,
            "next": self.next.as_ref().map(|next| next.json(level + 1)),
            "parts": self.parts.iter().map(part).collect::<Value>(),
        })
    }

    fn buffer(&self, size_prefixed: bool) -> Vec<u8> {
        build_framed(size_prefixed, Some("NODE"), |builder| self.write(builder))
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn messages_keep_their_values_both_ways(nodes in vec(node(4), 1..4), size_prefixed: bool) {
        let buffers: Vec<_> = nodes.iter().map(|node| node.buffer(size_prefixed)).collect();
        let expected: Vec<_> = nodes.iter().map(|node| node.json(0)).collect();
        let decoded = decode(SCHEMA, json!({}), &buffers);
        prop_assert_eq!(&values(&decoded), &expected);
        prop_assert_eq!(values(&round_trip(SCHEMA, &decoded.batches[0]).unwrap().0), expected);
    }

    #[test]
    fn files_keep_their_values_however_they_arrive(
        nodes in vec(node(1), 1..8), read_bytes in 1..200_usize, chunk_bytes in 1..2000_usize,
    ) {
        let read = |file: &[u8]| {
            let arrival = Arrival { read_bytes, chunk_bytes, is_pipe: false };
            testing::decode_file(&mut open(SCHEMA, json!({})).unwrap(), file, arrival).unwrap()
        };
        let expected: Vec<_> = nodes.iter().map(|node| node.json(0)).collect();
        let decoded = read(&nodes.iter().flat_map(|node| node.buffer(true)).collect::<Vec<_>>());
        prop_assert_eq!(&values(&decoded), &expected);

        let (mut encoder, mut file) = (encoder(SCHEMA, json!({}), Target::File).unwrap(), Vec::new());
        for input in decoded.batches.into_iter().map(Payload::Rows) {
            let (mut plan, _) = encoder.plan(&input.shape()).unwrap();
            file.extend(encoder.encode_block(&mut plan, &input, &[0; 16]).unwrap().bytes);
        }
        prop_assert_eq!(values(&read(&file)), expected);
    }

    #[test]
    fn an_older_schema_reads_the_fields_that_it_knows(node in node(2), size_prefixed: bool) {
        let older = "table Node { count: ulong = 7; } root_type Node;";
        let row = read(older, json!({ "unknown_fields": "ignore" }), &node.buffer(size_prefixed));
        prop_assert_eq!(row, Ok(json!({ "count": node.count })));
    }

    #[test]
    fn joined_buffers_are_noticed(first in node(2), second in node(1)) {
        assert_fails(read(SCHEMA, json!({}), &[first.buffer(false), second.buffer(false)].concat()), "another buffer");
    }

    #[test]
    fn damage_never_reaches_a_neighbour(node in node(2), damage in vec((any::<Index>(), any::<u8>()), 1..5)) {
        let (sound, mut damaged) = (node.buffer(false), node.buffer(false));
        damage.iter().for_each(|(index, byte)| *index.get_mut(&mut damaged) = *byte);
        let rows = values(&decode(SCHEMA, json!({ "unknown_fields": "ignore" }), &[&sound, &damaged, &sound]));
        prop_assert_eq!(&rows[0], &node.json(0));
        prop_assert_eq!(&rows[rows.len() - 1], &rows[0]);
    }
}
