//! Turns lines such as `1,Ada` into rows.

use std::sync::Arc;

use cofferdam_sdk::structs::{self, Unfit};
use cofferdam_sdk::{Chunk, Decoder, Description, Messages, Outcome, Result, Schema, Splitter, lines};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// What stands between the id and the name.
    separator: String,
}

#[derive(serde::Serialize)]
struct Row<'a> {
    id: i64,
    name: &'a str,
}

pub struct Connector {
    options: Options,
    schema: Arc<Schema>,
}

impl Connector {
    /// An error rejects this record alone.
    fn parse<'a>(&self, message: &'a [u8]) -> Result<[Row<'a>; 1], Unfit> {
        let text = str::from_utf8(message).map_err(Unfit::new)?;
        let parts = text.split_once(&self.options.separator);
        let (id, name) = parts.ok_or_else(|| Unfit::new(format!("{text:?} has no separator")))?;
        let id = id.parse().map_err(|_| Unfit::new(format!("{id:?} is not a number")).in_column("id"))?;
        Ok([Row { id, name }])
    }
}

impl Decoder for Connector {
    type Options = Options;

    fn describe() -> Description {
        Description::new("my_connector", env!("CARGO_PKG_VERSION"), "Reads an id and a name from each line")
            .example(r#"{ "options": { "separator": "," }, "messages": ["1,Ada", "2,Grace"] }"#)
    }

    fn open(options: Options) -> Result<Self> {
        let schema = structs::schema(&[("id", "int64 not null"), ("name", "text not null")])?;
        Ok(Self { options, schema })
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        Some(self.schema.clone())
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        let rows = input.iter().map(|message| self.parse(message.unwrap_or_default()));
        Ok(structs::collect(&self.schema, rows))
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(lines::splitter(chunk_bytes))
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        self.decode(&lines::of_chunk(chunk, bytes))
    }
}

cofferdam_sdk::export_decoder!(Connector);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing::{self, Arrival};

    use super::*;

    #[test]
    fn good_lines_become_rows_and_bad_ones_rejects() {
        let mut decoder = Connector::open(Options { separator: ",".into() }).unwrap();
        let decoded = testing::decode_file(&mut decoder, b"1,Ada\nx,Grace\n", Arrival::default()).unwrap();
        assert_eq!(decoded.json_rows(), [r#"{"id":1,"name":"Ada"}"#]);
        let (line, reject) = &decoded.rejects[0];
        assert_eq!((*line, reject.column.as_deref()), (2, Some("id")));
    }
}
