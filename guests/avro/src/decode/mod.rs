//! Avro to rows.

mod batches;
mod compile;
mod cursor;
mod fault;
mod file;
mod machine;
mod messages;
mod program;
mod skip;
mod split;
mod sprint;
mod table;
mod versions;
mod widen;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::host::{Registered, Registry};
use cofferdam_sdk::{
    Chunk, Decoder, Description, Error, Messages, OptionFile, Outcome, Result, Schema, Splitter,
};

use self::cursor::Padded;
use self::file::Files;
use self::messages::Writers;
use self::split::FileSplitter;
use self::versions::{Reader, Versions};
use crate::framing::Framing;
use crate::schema::{AvroSchema, SchemaError};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A file with the schema of messages that are bare datums or single objects. Container files hold their
    /// own, and take none of `schema`, `registry` and `schemas`.
    schema: Option<OptionFile>,
    /// The URL of the schema registry that knows the ids of Confluent-framed messages. A registered schema
    /// may have references.
    registry: Option<Registry>,
    /// `{ ID: FILE }`: the schema for each id of Confluent-framed messages, in place of `registry`.
    schemas: Option<BTreeMap<String, OptionFile>>,
    /// What stands before each message: nothing (`bare`), `C3 01` and a fingerprint (`single_object`), or a
    /// zero byte and an id (`confluent`). The default is `bare` with `schema`, else `confluent`.
    framing: Option<Framing>,
    /// A file with the schema that every record is resolved to, in files and messages alike. Without it, a
    /// record keeps its writer's schema, and compatible versions in Confluent-framed messages share one that
    /// widens.
    reader_schema: Option<OptionFile>,
}

pub struct AvroDecoder {
    input: Input,
    schema: Option<Arc<Schema>>,
    /// Kept for its buffer.
    padded: Padded,
}

enum Input {
    Files(Files),
    Messages(Writers),
}

impl Decoder for AvroDecoder {
    type Options = Options;

    fn describe() -> Description {
        // Headers tell a message whose schema id is in a header from one that is damaged.
        Description::new("avro", env!("CARGO_PKG_VERSION"), "Reads Avro container files and messages")
            .reads_metadata()
    }

    fn open(options: Options) -> Result<Self> {
        let reader = options.reader_schema.as_ref().map(|file| {
            Reader::new(AvroSchema::from_option("reader_schema", file)?)
                .map_err(unusable("reader_schema", file))
        });
        let reader = reader.transpose()?;
        let mut schema = reader.as_ref().map(|reader| reader.table.schema.clone());
        let input = match (&options.schema, options.registry, &options.schemas, options.framing) {
            (None, None, None, None) => Input::Files(Files::new(reader)),
            (Some(file), None, None, framing @ (None | Some(Framing::Bare | Framing::SingleObject))) => {
                let writer = Rc::new(AvroSchema::from_option("schema", file)?);
                let reader = reader.map_or_else(|| Reader::new((*writer).clone()), Ok);
                let program =
                    reader.and_then(|reader| reader.program(&writer)).map_err(unusable("schema", file))?;
                schema = Some(program.table().schema.clone());
                Input::Messages(match framing {
                    Some(Framing::SingleObject) => {
                        Writers::SingleObject { fingerprint: writer.fingerprint(), program }
                    }
                    _ => Writers::Bare(program),
                })
            }
            (None, registry @ Some(_), None, None | Some(Framing::Confluent)) => {
                Input::Messages(Writers::Confluent { registry, versions: Versions::new(reader) })
            }
            (None, None, Some(files), None | Some(Framing::Confluent)) => {
                let versions = listed_versions(files, reader)?;
                schema = versions.only_table().map(|table| table.schema.clone());
                Input::Messages(Writers::Confluent { registry: None, versions })
            }
            _ => return Err(contradiction(&options)),
        };
        Ok(Self { input, schema, padded: Padded::default() })
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        self.schema.clone()
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        match &mut self.input {
            Input::Messages(writers) => writers.decode(input, &mut self.padded),
            Input::Files(_) => Err(Error::fatal(
                "an Avro message does not hold its schema; set `registry`, `schemas` or `schema`",
            )),
        }
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        match self.input {
            Input::Files(_) => Ok(Box::new(FileSplitter::new(chunk_bytes))),
            Input::Messages(_) => Err(not_for_files()),
        }
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        match &mut self.input {
            Input::Files(files) => files.decode(chunk, bytes, &mut self.padded),
            Input::Messages(_) => Err(not_for_files()),
        }
    }

    fn originals(&mut self, chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        match &mut self.input {
            Input::Files(files) => files.originals(chunk, bytes, records, &mut self.padded),
            Input::Messages(_) => Err(not_for_files()),
        }
    }
}

fn listed_versions(files: &BTreeMap<String, OptionFile>, reader: Option<Reader>) -> Result<Versions> {
    let blame =
        |key: &str, message: String| Error::BadOption { path: vec!["schemas".into(), key.into()], message };
    let mut by_id = BTreeMap::new();
    for (key, file) in files {
        let id: u32 =
            key.parse().map_err(|_| blame(key, format!("`{key}` is not a schema id, which is a number")))?;
        if by_id.insert(id, (key, file)).is_some() {
            return Err(blame(key, format!("the id {id} is listed twice")));
        }
    }
    let mut versions = Versions::new(reader);
    for (id, (key, file)) in by_id {
        AvroSchema::from_option("schemas", file).map_err(|error| blame(key, error.to_string()))?;
        let text = file.text().map_err(|reason| blame(key, reason.to_string()))?.to_string();
        versions.add(Registered { id, format: "AVRO".into(), text, references: Vec::new() });
        if let Some(Err(reason)) = versions.get(id) {
            return Err(blame(key, reason.to_owned()));
        }
    }
    Ok(versions)
}

fn unusable(option: &str, file: &OptionFile) -> impl Fn(SchemaError) -> Error {
    move |error| Error::bad_option(option, format!("{} cannot be read into rows: {error}", file.path))
}

fn contradiction(options: &Options) -> Error {
    let given = [
        ("schema", options.schema.is_some()),
        ("registry", options.registry.is_some()),
        ("schemas", options.schemas.is_some()),
    ];
    let mut given = given.into_iter().filter_map(|(name, is_given)| is_given.then_some(name));
    match (given.next(), given.next(), options.framing) {
        (Some(first), Some(second), _) => Error::bad_option(
            second,
            format!(
                "`{first}` and `{second}` both give the writer's schema; keep one, or use `reader_schema`"
            ),
        ),
        (.., Some(Framing::Confluent)) => {
            Error::bad_option("framing", "this framing needs `registry` or `schemas`")
        }
        _ => {
            Error::bad_option("framing", "this framing needs `schema`, and neither `registry` nor `schemas`")
        }
    }
}

fn not_for_files() -> Error {
    Error::fatal(
        "`schema`, `schemas` and `registry` are for messages; a container file needs none of them, \
         and a file of messages needs `framing: length_prefixed` on the source",
    )
}
