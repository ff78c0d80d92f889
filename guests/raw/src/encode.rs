//! A column of bytes or text to messages, or to a file.

use cofferdam_sdk::{
    Batch, Block, Column, DataType, Description, Encoder, Error, Field, Kind, Messages, Outcome, Payload,
    Planned, Reject, Result, Shape, Target,
};
use serde_json::json;

const EXAMPLE: &str = r#"{ "options": { "column": "name" } }"#;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The column to write: bytes, fixed bytes, text or JSON. It is needed only where the rows have several;
    /// the others are left out.
    column: Option<String>,
}

pub struct RawEncoder {
    column: Option<String>,
    is_file: bool,
}

impl Encoder for RawEncoder {
    type Options = Options;
    /// The column's index.
    type Plan = usize;

    fn describe() -> Description {
        Description::new("raw", env!("CARGO_PKG_VERSION"), "Writes one column of bytes or text unchanged")
            .produces(&[Kind::Raw])
            .example(EXAMPLE)
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        Ok(Self { column: options.column, is_file: target == Target::File })
    }

    fn plan(&mut self, input: &Shape) -> Result<(usize, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        let index = match &self.column {
            Some(name) => schema.index_of(name),
            None => (schema.fields.len() == 1).then_some(0),
        };
        let index = index.ok_or_else(|| {
            Error::bad_option("column", format!("`raw` writes one column; set `column` to one of: {schema}"))
        })?;
        let field = &schema.fields[index];
        let values = if field.data_type == DataType::Dictionary { &field.children[0] } else { field };
        if !matches!(
            values.data_type,
            DataType::Bytes | DataType::FixedBytes(_) | DataType::Text | DataType::Json
        ) {
            return Err(Error::fatal(format!(
                "`raw` writes bytes or text, and the column `{}` is {}; encode it with `text`",
                field.name,
                field.type_name()
            )));
        }
        // Nothing in a file tells where one value ends, so it cannot be read back.
        let reader_options = (!self.is_file).then(|| json!({ "column": field.name }));
        Ok((index, Planned { output: Shape::Raw, reader_options }))
    }

    fn encode_messages(&mut self, index: &mut usize, input: &Payload) -> Result<Outcome> {
        let (messages, rejects) = encode(*index, input)?;
        let origins = Reject::survivors(&rejects, input.len());
        Ok(Outcome { rejects, ..Batch { payload: Payload::Raw(messages), origins }.into() })
    }

    fn encode_block(&mut self, index: &mut usize, input: &Payload, _marker: &[u8; 16]) -> Result<Block> {
        let (messages, rejects) = encode(*index, input)?;
        Ok(Block { records: messages.len() as u32, bytes: messages.values.values, rejects })
    }
}

fn encode(index: usize, input: &Payload) -> Result<(Messages, Vec<Reject>)> {
    let rows = input.rows().ok_or_else(not_rows)?;
    let (field, column) = (&rows.schema.fields[index], &rows.columns[index]);
    let (mut messages, mut rejects) = (Messages::default(), Vec::new());
    for row in 0..rows.len {
        if column.is_null(row) {
            let reason = "a null has no bytes; leave such rows out with `when`, or use COALESCE";
            rejects.push(Reject::new(row, reason).in_column(&field.name));
        } else {
            messages.values.push_bytes(bytes_of(field, column, row));
        }
    }
    Ok((messages, rejects))
}

fn bytes_of<'a>(field: &Field, column: &'a Column, row: usize) -> &'a [u8] {
    match field.data_type {
        DataType::Dictionary => {
            bytes_of(&field.children[0], &column.children[0], column.get::<u32>(row) as usize)
        }
        DataType::FixedBytes(width) => column.fixed(row, width as usize),
        _ => column.bytes(row),
    }
}

fn not_rows() -> Error {
    Error::fatal("the raw encoder takes rows")
}
