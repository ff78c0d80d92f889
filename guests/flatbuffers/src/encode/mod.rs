//! Rows to FlatBuffers.

mod bind;
mod convert;
mod fault;
mod json;
mod output;
mod source;
mod writer;

use std::sync::Arc;

use cofferdam_sdk::{
    Batch, Block, Column, Description, Encoder, Error, Kind, Messages, OptionFile, OptionFolder, Outcome,
    Payload, Planned, Reject, Result, Shape, Target,
};
use serde_json::{Value, json};

use self::bind::{Bindings, bind_object};
use self::output::Output;
use self::source::Source;
use self::writer::Writer;
use crate::schema::{Definition, Fbs, Scalar};

const EXAMPLE: &str = r#"{
    "options": { "schema": { "path": "row.fbs", "text": "table Row { id: long; name: string; } root_type Row;" } }
}"#;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A `.fbs` or `.bfbs` file, told apart by content. Columns are matched to its fields by name.
    schema: OptionFile,
    /// The table that a buffer starts with, by its full name or an end of it that only one has. The default
    /// is the schema's `root_type`.
    root: Option<String>,
    /// Folders for `include`. A file is sought beside the one that includes it, then in each folder. Only
    /// listed folders can be read, so list the schema's own too.
    import_paths: Option<Vec<OptionFolder<Fbs>>>,
    /// Whether each message starts with its size. The default is `false`. In a file, every buffer does.
    size_prefixed: Option<bool>,
}

pub struct FlatBuffersEncoder {
    definition: Definition,
    size_prefixed: bool,
    schema_file: Arc<[u8]>,
    reader_options: Value,
}

impl Encoder for FlatBuffersEncoder {
    type Options = Options;
    type Plan = Bindings;

    fn describe() -> Description {
        Description::new(
            "flatbuffers",
            env!("CARGO_PKG_VERSION"),
            "Writes rows as FlatBuffers messages or files",
        )
        .produces(&[Kind::Flatbuffer])
        .example(EXAMPLE)
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        let size_prefixed = options.size_prefixed.unwrap_or(target == Target::File);
        if target == Target::File && !size_prefixed {
            let reason = "in a file only its size tells where a buffer ends; remove the option";
            return Err(Error::bad_option("size_prefixed", reason));
        }
        let import_paths = options.import_paths.unwrap_or_default();
        let definition = Definition::load(&options.schema, &import_paths, options.root.as_deref())?;
        let reader_options = json!({
            "schema": options.schema.to_value(),
            "root": definition.root_table().name,
            "import_paths": import_paths.iter().map(OptionFolder::to_value).collect::<Value>(),
            "size_prefixed": size_prefixed,
            "unknown_fields": "reject",
            // Rows that are mostly defaults and nulls make small buffers.
            "max_expansion": u32::MAX,
        });
        Ok(Self { definition, size_prefixed, schema_file: options.schema.content.into(), reader_options })
    }

    fn plan(&mut self, input: &Shape) -> Result<(Bindings, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        let bindings = bind_object(&self.definition.types, self.definition.root_table(), &schema.fields)
            .map_err(|trail| Error::fatal(format!("the column `{}` {}", trail.path(), trail.fault())))?;
        let output = Shape::Flatbuffer(self.schema_file.clone());
        Ok((bindings, Planned { output, reader_options: Some(self.reader_options.clone()) }))
    }

    fn encode_messages(&mut self, bindings: &mut Bindings, input: &Payload) -> Result<Outcome> {
        let (values, rejects) = self.encode(bindings, input)?;
        let payload =
            Payload::Flatbuffer(self.schema_file.clone(), Messages { values, ..Messages::default() });
        let origins = Reject::survivors(&rejects, input.len());
        Ok(Outcome { rejects, ..Batch { payload, origins }.into() })
    }

    fn encode_block(
        &mut self,
        bindings: &mut Bindings,
        input: &Payload,
        _marker: &[u8; 16],
    ) -> Result<Block> {
        let (buffers, rejects) = self.encode(bindings, input)?;
        Ok(Block { bytes: buffers.values, records: buffers.len as u32, rejects })
    }
}

impl FlatBuffersEncoder {
    fn encode(&self, bindings: &Bindings, input: &Payload) -> Result<(Column, Vec<Reject>)> {
        let rows = input.rows().ok_or_else(not_rows)?;
        let (mut out, mut offsets, mut rejects) = (Output::default(), vec![0], Vec::new());
        for row in 0..rows.len {
            let source =
                Source::Fields { fields: &rows.schema.fields, columns: &rows.columns, row, bindings };
            match self.write_buffer(source, &mut out) {
                Ok(()) => offsets.push(out.bytes.len() as u32),
                Err(trail) => {
                    out.abandon_buffer();
                    rejects.push(trail.reject(row));
                }
            }
        }
        Ok((Column { len: offsets.len() - 1, offsets, values: out.bytes, ..Column::default() }, rejects))
    }

    fn write_buffer(&self, row: Source, out: &mut Output) -> fault::Result<()> {
        out.begin_buffer();
        if self.size_prefixed {
            out.append(Scalar::Uint, 0);
        }
        let pointer = out.append(Scalar::Uint, 0);
        if let Some(identifier) = &self.definition.identifier {
            out.bytes.extend_from_slice(identifier);
        }
        Writer::new(&self.definition.types, out).table(self.definition.root_table(), row, pointer)?;
        out.end_buffer(self.size_prefixed)
    }
}

fn not_rows() -> Error {
    Error::fatal("the flatbuffers encoder takes rows")
}
