//! One column to messages or lines of UTF-8.

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{
    Batch, Block, DataType, Description, Encoder, Error, Kind, Messages, Outcome, Payload, Planned, Reject,
    Result, Shape, Target,
};
use cofferdam_spelling::quote::quote;
use serde_json::json;

use crate::MARK;

const EXAMPLE: &str = r#"{ "options": { "column": "name" } }"#;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The column to write, of any type. It is needed only where the rows have several; the others are left
    /// out.
    column: Option<String>,
}

pub struct TextEncoder {
    column: Option<String>,
}

impl Encoder for TextEncoder {
    type Options = Options;
    /// The column's index.
    type Plan = usize;

    fn describe() -> Description {
        Description::new("text", env!("CARGO_PKG_VERSION"), "Writes one column as messages or lines of text")
            .produces(&[Kind::Text])
            .example(EXAMPLE)
    }

    fn open(options: Options, _target: Target) -> Result<Self> {
        Ok(Self { column: options.column })
    }

    fn plan(&mut self, input: &Shape) -> Result<(usize, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        let index = match &self.column {
            Some(name) => schema.index_of(name),
            None => (schema.fields.len() == 1).then_some(0),
        };
        let index = index.ok_or_else(|| {
            Error::bad_option("column", format!("`text` writes one column; set `column` to one of: {schema}"))
        })?;
        let reader_options = Some(json!({ "column": schema.fields[index].name, "encoding": "utf-8" }));
        Ok((index, Planned { output: Shape::Text, reader_options }))
    }

    fn encode_messages(&mut self, index: &mut usize, input: &Payload) -> Result<Outcome> {
        let (messages, rejects) = encode(*index, input, false)?;
        let origins = Reject::survivors(&rejects, input.len());
        Ok(Outcome { rejects, ..Batch { payload: Payload::Text(messages), origins }.into() })
    }

    fn encode_block(&mut self, index: &mut usize, input: &Payload, _marker: &[u8; 16]) -> Result<Block> {
        let (lines, rejects) = encode(*index, input, true)?;
        Ok(Block { records: lines.len() as u32, bytes: lines.values.values, rejects })
    }
}

fn encode(index: usize, input: &Payload, as_lines: bool) -> Result<(Messages, Vec<Reject>)> {
    let rows = input.rows().ok_or_else(not_rows)?;
    let (field, column) = (&rows.schema.fields[index], &rows.columns[index]);
    let (mut messages, mut rejects) = (Messages::default(), Vec::new());
    for row in 0..rows.len {
        let out = &mut messages.values;
        let start = out.values.len();
        let objection = if column.is_null(row) || field.data_type == DataType::Null {
            Some("text cannot hold a null; leave such rows out with `when`, or use COALESCE".to_owned())
        } else {
            write_value(&mut out.values, field, column, row);
            objection_to(&out.values[start..], as_lines)
        };
        match objection {
            Some(reason) => {
                out.values.truncate(start);
                rejects.push(Reject::new(row, reason).in_column(&field.name));
            }
            None => out.push_bytes(if as_lines { b"\n" } else { b"" }),
        }
    }
    Ok((messages, rejects))
}

/// Why a reader would not get this text back.
fn objection_to(text: &[u8], as_line: bool) -> Option<String> {
    let fault = if as_line && memchr::memchr2(b'\n', b'\r', text).is_some() {
        "holds a line break, so it would be read as two records"
    } else if text.starts_with(MARK) {
        "starts with U+FEFF, which readers drop as a byte-order mark"
    } else {
        return None;
    };
    Some(format!("{} {fault}; replace it, or encode with `json`", quote(text)))
}

fn not_rows() -> Error {
    Error::fatal("the text encoder takes rows")
}
