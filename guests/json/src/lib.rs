//! Encodes rows as JSON: one object a message, or JSON Lines in a file.

use cofferdam_sdk::text::{write_json, write_json_row};
use cofferdam_sdk::{
    Batch, Block, Description, Encoder, Error, Kind, Messages, Outcome, Payload, Planned, Result, Rows,
    Shape, Target,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {}

pub struct JsonEncoder {
    target: Target,
}

impl JsonEncoder {
    fn write_row(&self, out: &mut Vec<u8>, rows: &Rows, row: usize) {
        match (&self.target, rows.columns.as_slice()) {
            (Target::Keys { .. }, [only]) => write_json(out, &rows.schema.fields[0], only, row),
            _ => write_json_row(out, rows, row),
        }
    }
}

fn rows_of(input: &Payload) -> Result<&Rows> {
    input.rows().ok_or_else(|| Error::fatal("the json encoder takes rows"))
}

impl Encoder for JsonEncoder {
    type Options = Options;
    type Plan = ();

    fn describe() -> Description {
        Description::new("json", env!("CARGO_PKG_VERSION"), "Writes rows as JSON objects or JSON Lines")
            .produces(&[Kind::Json])
    }

    fn open(_: Options, target: Target) -> Result<Self> {
        Ok(Self { target })
    }

    fn plan(&mut self, _: &Shape) -> Result<((), Planned)> {
        Ok(((), Planned { output: Shape::Json, reader_options: None }))
    }

    fn encode_messages(&mut self, _: &mut (), input: &Payload) -> Result<Outcome> {
        let rows = rows_of(input)?;
        let mut messages = Messages::default();
        messages.values.values.reserve(input.size() * 2);
        for row in 0..rows.len {
            self.write_row(&mut messages.values.values, rows, row);
            messages.values.end_bytes();
        }
        Ok(Batch::one_to_one(Payload::Json(messages)).into())
    }

    fn encode_block(&mut self, _: &mut (), input: &Payload, _: &[u8; 16]) -> Result<Block> {
        let rows = rows_of(input)?;
        let mut bytes = Vec::with_capacity(input.size() * 2);
        for row in 0..rows.len {
            self.write_row(&mut bytes, rows, row);
            bytes.push(b'\n');
        }
        Ok(Block { bytes, records: rows.len as u32, rejects: Vec::new() })
    }
}

cofferdam_sdk::export_encoder!(JsonEncoder);
