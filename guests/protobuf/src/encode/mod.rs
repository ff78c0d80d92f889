//! Rows to Protobuf.

mod derive;
mod json;
mod leaf;
mod options;
mod plan;
mod registry;
mod write;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{
    Batch, Block, Description, Encoder, Error, Kind, Messages, OptionFile, Outcome, Payload, Planned, Reject,
    Result, Schema, Shape, Target,
};
use serde_json::{Value, json};

use self::options::{Nulls, Options};
use self::plan::{MessagePlan, Planner};
use self::registry::Subjects;
use self::write::RowWriter;
use crate::schema::{Id, Linked, Model};
use crate::{framing, wire};

const EXAMPLE: &str = r#"{
    "options": { "schema": { "path": "row.proto", "text":
        "syntax = \"proto3\"; message Row { optional int64 id = 1; optional string name = 2; }"
    } }
}"#;

const MAX_BATCH_BYTES: usize = 1 << 30;

pub struct ProtobufEncoder {
    options: Options,
    target: Target,
    given: Option<Chosen>,
}

/// The schema to write with.
#[derive(Clone)]
struct Chosen {
    linked: Rc<Linked>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Unregistered,
    ToRegister(String),
    Registered(u32),
}

pub struct Plan {
    linked: Rc<Linked>,
    descriptor_set: Arc<[u8]>,
    prefix: Vec<u8>,
    root: MessagePlan,
}

impl Encoder for ProtobufEncoder {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        let summary = "Writes rows as Protobuf messages or length-delimited files";
        Description::new("protobuf", env!("CARGO_PKG_VERSION"), summary)
            .produces(&[Kind::Protobuf])
            .example(EXAMPLE)
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        options.check(&target)?;
        let given = options.schema.as_ref().map(|file| given_schema(file, &options)).transpose()?;
        Ok(Self { options, target, given })
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Planned)> {
        let Shape::Rows(rows) = input else { return Err(not_rows()) };
        let (options, target) = (&self.options, &self.target);
        let subjects = options.registry.map(|registry| Subjects { registry, options, target });
        let (Chosen { linked, origin }, is_derived) =
            match (&self.given, subjects.as_ref().zip(options.registered)) {
                (Some(given), _) => (given.clone(), false),
                (None, Some((subjects, wanted))) => {
                    let name = options.message.as_deref().or(rows.metadata(Schema::RECORD_TYPE));
                    let (linked, id) = subjects.fetch(wanted, name)?;
                    (Chosen { linked: linked.into(), origin: Origin::Registered(id) }, false)
                }
                (None, None) => (derived_schema(rows)?, true),
            };
        let model = &linked.model;
        let message = if is_derived { model.top_level[0] } else { self.choose(model, rows)? };
        let name = &model[message].name;

        // Before registering, so that a schema that the rows do not fit leaves no trace.
        let mut planner = Planner::new(model, is_derived, options.nulls == Some(Nulls::Omit));
        let root = (planner.row(message, &rows.fields, matches!(target, Target::Keys { .. })))
            .map_err(|misfit| Error::fatal(format!("the rows do not fit `{name}`: {misfit}")))?;

        let descriptor_set: Arc<[u8]> = linked.descriptor_set().into();
        let file = OptionFile::new("the encoder's schema", &*descriptor_set).to_value();
        let (prefix, reader) = match (&subjects, origin) {
            (Some(subjects), Origin::ToRegister(text)) => {
                framed(model, message, file, || subjects.id_of(&text, name))?
            }
            (_, Origin::Registered(id)) => framed(model, message, file, || Ok(id))?,
            _ => (Vec::new(), json!({ "schema": file, "message": name, "file_framing": "delimited" })),
        };
        let planned = Planned {
            output: Shape::Protobuf(descriptor_set.clone()),
            reader_options: reading_back(reader, &planner),
        };
        Ok((Plan { linked, descriptor_set, prefix, root }, planned))
    }

    fn encode_messages(&mut self, plan: &mut Plan, input: &Payload) -> Result<Outcome> {
        let (messages, rejects) = plan.encode(input, false)?;
        let origins = Reject::survivors(&rejects, input.len());
        let payload = Payload::Protobuf(plan.descriptor_set.clone(), messages);
        Ok(Outcome { rejects, ..Batch { payload, origins }.into() })
    }

    fn encode_block(&mut self, plan: &mut Plan, input: &Payload, _: &[u8; 16]) -> Result<Block> {
        let (Messages { values, .. }, rejects) = plan.encode(input, true)?;
        Ok(Block { bytes: values.values, records: values.len as u32, rejects })
    }
}

impl ProtobufEncoder {
    fn choose(&self, model: &Model, rows: &Schema) -> Result<Id> {
        let as_read = rows.metadata(Schema::RECORD_TYPE).and_then(|name| model.find(name));
        let name = self.options.message.as_deref();
        as_read
            .filter(|id| name.is_none() && model.own_messages().contains(id))
            .map_or_else(|| model.choose(name), Ok)
    }
}

impl Plan {
    fn encode(&self, input: &Payload, is_delimited: bool) -> Result<(Messages, Vec<Reject>)> {
        let rows = input.rows().ok_or_else(not_rows)?;
        let (mut messages, mut rejects) = (Messages::default(), Vec::new());
        let column = &mut messages.values;
        for row in 0..rows.len {
            let (out, start) = (&mut column.values, column.offsets[column.len] as usize);
            let writer = RowWriter::new(&self.linked.model, start);
            let write =
                |out: &mut Vec<u8>| writer.message(out, &self.root, &rows.schema.fields, &rows.columns, row);
            out.extend_from_slice(&self.prefix);
            match if is_delimited { wire::with_length(out, write) } else { write(out) } {
                Ok(()) if out.len() > MAX_BATCH_BYTES => {
                    return Err(Error::fatal(
                        "a batch is over 1 GiB as Protobuf; lower the sink's `batch.max_rows`",
                    ));
                }
                Ok(()) => column.end_bytes(),
                Err(refusal) => {
                    out.truncate(start);
                    let path = refusal.path.into_iter().reduce(|inner, outer| format!("{outer}.{inner}"));
                    rejects.push(Reject { column: path, ..Reject::new(row, refusal.reason) });
                }
            }
        }
        Ok((messages, rejects))
    }
}

fn given_schema(file: &OptionFile, options: &Options) -> Result<Chosen> {
    let unusable = |error| Error::bad_option("schema", error);
    let linked = Linked::from_file(file, &options.import_paths).map_err(unusable)?;
    if options.message.is_some() {
        linked.model.choose(options.message.as_deref())?;
    }
    let origin = match options.registry {
        Some(_) => Origin::ToRegister(linked.registry_text(file).map_err(unusable)?),
        None => Origin::Unregistered,
    };
    Ok(Chosen { linked: linked.into(), origin })
}

fn derived_schema(rows: &Schema) -> Result<Chosen> {
    let text = derive::derive(rows);
    let linked = Linked::from_file(&OptionFile::new("the derived schema", text.as_str()), &Vec::new())
        .map_err(|error| {
            Error::fatal(format!("no schema can be derived from the rows, so set `schema`: {error}"))
        })?;
    Ok(Chosen { linked: linked.into(), origin: Origin::ToRegister(text) })
}

/// The prefix of each message, and the options that read it.
fn framed(
    model: &Model,
    message: Id,
    file: Value,
    id: impl FnOnce() -> Result<u32>,
) -> Result<(Vec<u8>, Value)> {
    let indexes = framing::indexes_of(model, message).ok_or_else(|| {
        let name = &model[message].name;
        Error::bad_option(
            "message",
            format!("`{name}` is imported, and Confluent framing names only a schema's own"),
        )
    })?;
    let id = id()?;
    Ok((framing::prefix(id, &indexes), json!({ "schemas": { id.to_string(): file } })))
}

/// Completes the options with which the decoder gives back the very rows that were written, if any do.
fn reading_back(mut options: Value, planner: &Planner) -> Option<Value> {
    options["unknown_fields"] = "ignore".into();
    options["fill_defaults"] = false.into();
    options["well_known_types"] = (!planner.has_plain_well_known).into();
    match *Vec::from_iter(&planner.timestamp_units) {
        [] => {}
        [&unit] => options["timestamp_unit"] = ["s", "ms", "us", "ns"][unit as usize].into(),
        // No one unit has both the range of the coarser and the digits of the finer.
        _ => options["well_known_types"] = false.into(),
    }
    (!planner.respells).then_some(options)
}

fn not_rows() -> Error {
    Error::fatal("the protobuf encoder takes rows")
}
