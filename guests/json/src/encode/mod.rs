//! Rows to JSON: one object a message, or JSON Lines in a file.

mod derive;
mod options;
mod read_back;

use cofferdam_sdk::text::{write_json, write_json_row};
use cofferdam_sdk::{
    Batch, Block, Description, Encoder, Error, Kind, Messages, Outcome, Payload, Planned, Result, Rows,
    Shape, Target,
};

use self::options::Options;
use crate::CONFLUENT_MAGIC;

pub struct JsonEncoder {
    options: Options,
    target: Target,
}

pub struct Plan {
    /// Confluent's framing, if there is a registry.
    prefix: Option<[u8; 5]>,
    /// Whether a row is written as the value of its only column.
    is_single_value: bool,
}

impl Plan {
    fn write_row(&self, out: &mut Vec<u8>, rows: &Rows, row: usize) {
        if let Some(prefix) = &self.prefix {
            out.extend_from_slice(prefix);
        }
        match self.is_single_value {
            true => write_json(out, &rows.schema.fields[0], &rows.columns[0], row),
            false => write_json_row(out, rows, row),
        }
    }
}

impl Encoder for JsonEncoder {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        // Behind a schema's id, a message is no longer JSON.
        Description::new("json", env!("CARGO_PKG_VERSION"), "Writes rows as JSON objects or JSON Lines")
            .produces(&[Kind::Json, Kind::Raw])
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        options.check(&target)?;
        Ok(Self { options, target })
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        let is_single_value = matches!(self.target, Target::Keys { .. }) && schema.fields.len() == 1;
        let id = self.options.schema_id(schema, is_single_value, &self.target)?;
        let prefix = id.map(u32::to_be_bytes).map(|[a, b, c, d]| [CONFLUENT_MAGIC, a, b, c, d]);
        let plan = Plan { prefix, is_single_value };
        let output = if prefix.is_some() { Shape::Raw } else { Shape::Json };
        let reader_options = read_back::options(schema, &plan);
        Ok((plan, Planned { output, reader_options }))
    }

    fn encode_messages(&mut self, plan: &mut Plan, input: &Payload) -> Result<Outcome> {
        let rows = input.rows().ok_or_else(not_rows)?;
        let mut messages = Messages::default();
        messages.values.values.reserve(input.size() * 2);
        for row in 0..rows.len {
            plan.write_row(&mut messages.values.values, rows, row);
            messages.values.end_bytes();
        }
        let payload = if plan.prefix.is_some() { Payload::Raw(messages) } else { Payload::Json(messages) };
        Ok(Batch::one_to_one(payload).into())
    }

    fn encode_block(&mut self, plan: &mut Plan, input: &Payload, _: &[u8; 16]) -> Result<Block> {
        let rows = input.rows().ok_or_else(not_rows)?;
        let mut bytes = Vec::with_capacity(input.size() * 2);
        for row in 0..rows.len {
            plan.write_row(&mut bytes, rows, row);
            bytes.push(b'\n');
        }
        Ok(Block { bytes, records: rows.len as u32, rejects: Vec::new() })
    }
}

fn not_rows() -> Error {
    Error::fatal("the json encoder takes rows")
}
