//! Rows to CSV.

mod options;
mod writer;

use std::collections::HashSet;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{
    Batch, Block, DataType, Description, Encoder, Error, Field, Kind, Messages, Outcome, Payload, Planned,
    Reject, Result, Rows, Schema, Shape, Target,
};
use cofferdam_spelling::Columns;
use serde_json::{Value, json};

use self::options::{Options, Style};
use self::writer::{BOM, Treatment, Writer};
use crate::syntax::MAX_ROW_BYTES;

pub struct CsvEncoder {
    writer: Writer,
    has_warned: bool,
}

pub struct Plan {
    fields: Vec<Field>,
    treatments: Vec<Treatment>,
    /// It has one column, in which null must be written as the empty text is.
    blurs_null: bool,
}

impl Encoder for CsvEncoder {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        Description::new("csv", env!("CARGO_PKG_VERSION"), "Writes rows as CSV files or messages")
            .produces(&[Kind::Text])
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        Ok(Self { writer: Writer::new(Style::new(options, &target)?), has_warned: false })
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        if schema.fields.is_empty() {
            return Err(Error::fatal("CSV cannot hold rows without columns; select at least one"));
        }
        let (style, fields) = (&self.writer.style, schema.fields.clone());
        let treatments: Vec<Treatment> = fields.iter().map(Treatment::of).collect();
        let blurs_null = style.is_file
            && style.null_value.is_empty()
            && treatments == [Treatment::Free]
            && fields[0].nullable;
        let planned =
            Planned { output: Shape::Text, reader_options: Some(reader_options(style, schema, blurs_null)) };
        Ok((Plan { fields, treatments, blurs_null }, planned))
    }

    fn encode_messages(&mut self, plan: &mut Plan, input: &Payload) -> Result<Outcome> {
        let (rows, mut messages) = (input.rows().ok_or_else(not_rows)?, Messages::default());
        let (mut origins, mut rejects) = (Vec::with_capacity(rows.len), Vec::new());
        for row in 0..rows.len {
            match self.write_row(&mut messages.values.values, plan, rows, row) {
                Ok(()) => {
                    messages.values.end_bytes();
                    origins.push(row as u32);
                }
                Err(reject) => rejects.push(reject),
            }
        }
        Ok(Outcome { rejects, ..Batch { payload: Payload::Text(messages), origins }.into() })
    }

    fn file_header(&mut self, plan: &mut Plan, _: &[u8; 16], _: &[(String, String)]) -> Result<Vec<u8>> {
        let mut header = if self.writer.style.bom { BOM.to_vec() } else { Vec::new() };
        if self.writer.style.header {
            self.writer.header(&mut header, &plan.fields);
        }
        Ok(header)
    }

    fn encode_block(&mut self, plan: &mut Plan, input: &Payload, _: &[u8; 16]) -> Result<Block> {
        let rows = input.rows().ok_or_else(not_rows)?;
        if plan.blurs_null && !self.has_warned && (0..rows.len).any(|row| rows.columns[0].is_null(row)) {
            self.has_warned = true;
            let warning = "in a file of one column, null is written as \"\" like the empty text, because readers drop \
                           blank lines; set `null_value` to tell them apart";
            host::log(Level::Warn, warning);
        }
        let (mut bytes, mut rejects) = (Vec::with_capacity(input.size()), Vec::new());
        for row in 0..rows.len {
            rejects.extend(self.write_row(&mut bytes, plan, rows, row).err());
        }
        Ok(Block { bytes, records: (rows.len - rejects.len()) as u32, rejects })
    }
}

impl CsvEncoder {
    fn write_row(&mut self, out: &mut Vec<u8>, plan: &Plan, rows: &Rows, row: usize) -> Result<(), Reject> {
        let start = out.len();
        self.writer.row(out, rows, &plan.treatments, row);
        if out.len() - start > MAX_ROW_BYTES {
            out.truncate(start);
            return Err(Reject::new(
                row,
                format!("as CSV the row is over the limit of {} MiB", MAX_ROW_BYTES >> 20),
            ));
        }
        out.extend_from_slice(self.writer.style.line_ending);
        Ok(())
    }
}

/// Leaves nothing to detection, and takes cells by position.
fn reader_options(style: &Style, schema: &Schema, blurs_null: bool) -> Value {
    let mut names: HashSet<String> = schema.fields.iter().map(|field| field.name.clone()).collect();
    let declare = |field: &Field| {
        let values = if field.data_type == DataType::Dictionary { &field.children[0] } else { field };
        let data_type = match values.data_type {
            DataType::List | DataType::Map | DataType::Struct => DataType::Json,
            DataType::FixedBytes(size) if size > u16::MAX.into() => DataType::Bytes,
            same => same,
        };
        // Under another name a column is read but not compared, and `NaN` does not keep a NaN's bits.
        let mut name = field.name.clone();
        if blurs_null || matches!(data_type, DataType::Float32 | DataType::Float64) {
            while !names.insert(name.clone()) {
                name.push('~');
            }
        }
        Field::new(name, data_type).nullable()
    };
    let fields: Vec<Field> = schema.fields.iter().map(declare).collect();
    json!({
        "columns": Columns::spell(&fields),
        "header": false,
        "skip_rows": u8::from(style.header),
        "footer_rows": 0,
        "empty_rows": "keep",
        "separator": char::from(style.separator),
        "quote": "\"",
        "escape": "",
        "encoding": "utf-8",
        "decimal_mark": char::from(style.decimal_mark),
        "thousands": "",
        "null_values": Vec::from_iter(Some(&style.null_value).filter(|value| !value.is_empty())),
        "formula_guard": style.formula_guard,
    })
}

fn not_rows() -> Error {
    Error::fatal("the csv encoder takes rows")
}
