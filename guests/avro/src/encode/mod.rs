//! Rows to Avro.

mod derive;
mod json;
mod lane;
mod options;
mod plan;
mod registry;
mod store;
mod tile;
mod value;

use std::sync::Arc;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{
    Batch, Block, Column, Description, Encoder, Error, Kind, Messages, OptionFile, Outcome, Payload, Planned,
    Result, Rows, Shape, Target,
};
use serde_json::json;

use self::options::Options;
use self::registry::Subjects;
use self::tile::{Datums, Tiler};
use self::value::Part;
use crate::container::{CODEC_KEY, MAGIC, SCHEMA_KEY};
use crate::framing::{CONFLUENT_MAGIC, Framing, SINGLE_OBJECT_MAGIC};
use crate::schema::AvroSchema;
use crate::wire::{write_bytes, write_long};

pub struct AvroEncoder {
    options: Options,
    target: Target,
    given: Option<AvroSchema>,
    warned: bool,
    tiler: Tiler,
    /// Kept for its buffers, which a block only borrows.
    datums: Datums,
}

pub struct Plan {
    schema: Arc<[u8]>,
    /// The framing, then the fields.
    parts: Vec<Part>,
}

impl Encoder for AvroEncoder {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        Description::new("avro", env!("CARGO_PKG_VERSION"), "Writes rows as Avro container files or messages")
            .produces(&[Kind::Avro])
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        options.check(&target)?;
        let given =
            options.schema.as_ref().map(|file| AvroSchema::from_option("schema", file)).transpose()?;
        Ok(Self { options, target, given, warned: false, tiler: Tiler::default(), datums: Datums::default() })
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Planned)> {
        let Shape::Rows(rows) = input else { return Err(not_rows()) };
        let alone = matches!(self.target, Target::Keys { .. }) && rows.fields.len() == 1;
        let (options, target) = (&self.options, &self.target);
        let subjects = options.registry.map(|registry| Subjects { registry, options, target });

        let own = self.given.clone().unwrap_or_else(|| derive::derive(rows, alone));
        let (schema, known_id) = match (&subjects, options.registered) {
            (Some(subjects), Some(wanted)) => {
                subjects.fetch(wanted, own).map(|(schema, id)| (schema, Some(id)))?
            }
            _ => (own, None),
        };
        // Before registering, so that a schema that the rows do not fit leaves no trace.
        let mut parts = plan::plan_row(&schema, &rows.fields, alone)
            .map_err(|error| Error::fatal(format!("the rows do not fit the Avro schema: {error}")))?;

        let text = schema.to_json();
        let file = OptionFile::new("the encoder's schema", text.as_str()).to_value();
        let (prefix, reader_options) = match subjects {
            _ if *target == Target::File => (Vec::new(), json!({})),
            Some(subjects) => {
                let id = known_id.map_or_else(|| subjects.id_of(&schema), Ok)?;
                let prefix = [&[CONFLUENT_MAGIC][..], &id.to_be_bytes()].concat();
                (prefix, json!({ "schemas": { id.to_string(): file } }))
            }
            None if options.framing() == Framing::SingleObject => {
                let prefix = [&SINGLE_OBJECT_MAGIC[..], &schema.fingerprint()].concat();
                (prefix, json!({ "schema": file, "framing": "single_object" }))
            }
            None => (Vec::new(), json!({ "schema": file })),
        };
        let schema_is_nowhere = *target != Target::File && options.registry.is_none() && self.given.is_none();
        if schema_is_nowhere && !std::mem::replace(&mut self.warned, true) {
            let advice = "no reader can know the schema of these Avro messages; set `registry` or `schema`";
            host::log(Level::Warn, &format!("{advice}. They are written with {text}"));
        }
        if !prefix.is_empty() {
            parts.insert(0, Part::Constant(prefix));
        }
        let schema: Arc<[u8]> = text.into_bytes().into();
        let planned = Planned { output: Shape::Avro(schema.clone()), reader_options: Some(reader_options) };
        Ok((Plan { schema, parts }, planned))
    }

    fn encode_messages(&mut self, plan: &mut Plan, input: &Payload) -> Result<Outcome> {
        let (rows, mut datums) = (rows_of(input)?, Datums::default());
        self.tiler.encode(&plan.parts, rows, &mut datums)?;
        let Datums { bytes, offsets, rejects } = datums;
        let mut origins: Vec<u32> = (0..rows.len as u32).collect();
        if !rejects.is_empty() {
            origins.retain(|row| rejects.binary_search_by_key(row, |reject| reject.index).is_err());
        }
        let values = Column { len: origins.len(), offsets, values: bytes, ..Column::default() };
        let payload = Payload::Avro(plan.schema.clone(), Messages { values, ..Messages::default() });
        Ok(Outcome { rejects, ..Batch { payload, origins }.into() })
    }

    fn file_header(
        &mut self,
        plan: &mut Plan,
        marker: &[u8; 16],
        metadata: &[(String, String)],
    ) -> Result<Vec<u8>> {
        if let Some((key, _)) = metadata.iter().find(|(key, _)| key.starts_with("avro.")) {
            return Err(Error::fatal(format!("the metadata key `{key}` is reserved by Avro")));
        }
        let codec = self.options.compression.unwrap_or_default().name();
        let own = [(SCHEMA_KEY, &*plan.schema), (CODEC_KEY, codec.as_bytes())];
        let mut header = MAGIC.to_vec();
        write_long(&mut header, (own.len() + metadata.len()) as i64);
        for (key, value) in
            own.into_iter().chain(metadata.iter().map(|(key, value)| (&**key, value.as_bytes())))
        {
            write_bytes(&mut header, key.as_bytes());
            write_bytes(&mut header, value);
        }
        header.push(0);
        header.extend_from_slice(marker);
        Ok(header)
    }

    fn encode_block(&mut self, plan: &mut Plan, input: &Payload, marker: &[u8; 16]) -> Result<Block> {
        let rows = rows_of(input)?;
        self.tiler.encode(&plan.parts, rows, &mut self.datums)?;
        let rejects = std::mem::take(&mut self.datums.rejects);
        let records = rows.len - rejects.len();
        let bytes = match records {
            0 => Vec::new(),
            _ => self.options.compression.unwrap_or_default().block(records, &self.datums.bytes, marker)?,
        };
        Ok(Block { bytes, records: records as u32, rejects })
    }
}

fn rows_of(input: &Payload) -> Result<&Rows> {
    input.rows().ok_or_else(not_rows)
}

fn not_rows() -> Error {
    Error::fatal("the avro encoder takes rows")
}
