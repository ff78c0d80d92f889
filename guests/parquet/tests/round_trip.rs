//! Generated columns of every type read back as they were written, in pieces of any size and from any row.

#[allow(dead_code, reason = "its own crate's tests use the rest")]
#[path = "../../../sdk/data/tests/data/model.rs"]
mod model;

use std::sync::Arc;

use cofferdam_parquet::{ParquetDecoder, ParquetEncoder};
use cofferdam_sdk::testing::{self, Decoded};
use cofferdam_sdk::{
    Column, DataType, Decoder, Encoder, Field, Payload, Result, Rows, Schema, Target, TimeUnit, host,
    parse_options,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn field(data_type: DataType) -> Field {
    Field::new("f", data_type)
}

fn nested(data_type: DataType, children: impl IntoIterator<Item = Field>) -> Field {
    let named = children.into_iter().zip(0..).map(|(child, at)| Field { name: format!("c{at}"), ..child });
    field(data_type).with_children(named.collect())
}

fn texts<'a>(values: impl IntoIterator<Item = &'a str>) -> Column {
    let mut column = Column::new(&field(DataType::Text));
    values.into_iter().for_each(|value| column.push_bytes(value.as_bytes()));
    column
}

struct Holding(Vec<u8>);

impl host::Host for Holding {
    fn read_input(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        Ok(self.0[offset as usize..][..length as usize].to_vec())
    }
}

/// Parquet has no seconds, and nothing without content.
fn is_kept_as_it_is(field: &Field) -> bool {
    let is_empty_struct = field.data_type == DataType::Struct && field.children.is_empty();
    !matches!(field.data_type, DataType::Timestamp(TimeUnit::Second) | DataType::FixedBytes(0))
        && !is_empty_struct
        && field.children.iter().all(is_kept_as_it_is)
}

fn write(rows: &Rows, groups: usize) -> Vec<u8> {
    let mut encoder =
        ParquetEncoder::open(parse_options(r#"{"compression":"none"}"#).unwrap(), Target::File).unwrap();
    let input = Payload::Rows(rows.clone());
    let (mut plan, _) = encoder.plan(&input.shape()).unwrap();
    let (mut file, mut summaries) = (encoder.file_header(&mut plan, &[0; 16], &[]).unwrap(), Vec::new());
    for _ in 0..groups {
        let group = encoder.encode_group(&mut plan, vec![input.clone(), input.clone()]).unwrap();
        assert_eq!(group.block.rejects, []);
        file.extend(group.block.bytes);
        summaries.push(group.summary);
    }
    [file, encoder.file_footer(&mut plan, &summaries, &[]).unwrap().bytes].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, failure_persistence: None, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn rows_read_back(
        (field, values) in model::any_field_and_values().prop_filter("kept", |(field, _)| is_kept_as_it_is(field)),
        groups in 1..3_usize,
        first in 0..2_usize,
        piece_bytes in 1..300_usize,
    ) {
        let columns = vec![model::column_of(&field, &values)];
        let rows = Rows { schema: Arc::new(Schema::new(vec![field])), len: values.len(), columns };
        let file = write(&rows, groups);
        let size = file.len() as u64;
        host::install(Holding(file));

        let decoder: ParquetDecoder = testing::open(&serde_json::json!({})).unwrap();
        let (mut reader, mut read) = (decoder.open_file(size, first as u64, piece_bytes).unwrap(), Decoded::default());
        while read.records + (first as u64) < reader.records() {
            let piece = reader.read_piece().unwrap();
            piece.outcome.check(piece.records as usize).unwrap();
            read.records += u64::from(piece.records);
            read.batches.extend(piece.outcome.batches.iter().map(|batch| batch.payload.rows().unwrap().clone()));
        }
        let written = Decoded { batches: vec![rows; 2 * groups], ..Decoded::default() };
        prop_assert_eq!(read.json_rows(), &written.json_rows()[first..]);
    }
}
