//! Writes rows as lines such as `1,Ada`.

use cofferdam_sdk::structs::{self, Unfit};
use cofferdam_sdk::{Block, Description, Encoder, Kind, Outcome, Payload, Planned, Result, Shape, Target};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// What stands between the id and the name.
    separator: String,
}

#[derive(serde::Deserialize)]
struct Row {
    id: i64,
    name: String,
}

pub struct Connector(Options);

impl Connector {
    /// An error rejects this record alone.
    fn line(&self, row: Row) -> Result<String, Unfit> {
        if row.name.contains('\n') {
            return Err(Unfit::new("a line cannot hold a line break").in_column("name"));
        }
        Ok(format!("{}{}{}", row.id, self.0.separator, row.name))
    }
}

impl Encoder for Connector {
    type Options = Options;
    type Plan = ();

    fn describe() -> Description {
        Description::new("my_connector", env!("CARGO_PKG_VERSION"), "Writes an id and a name on each line")
            .produces(&[Kind::Text])
            .example(r#"{ "options": { "separator": "," }, "rows": [{ "id": 1, "name": "Ada" }] }"#)
    }

    fn open(options: Options, _: Target) -> Result<Self> {
        Ok(Self(options))
    }

    fn plan(&mut self, input: &Shape) -> Result<((), Planned)> {
        structs::require(input, &["id", "name"])?;
        Ok(((), Planned { output: Shape::Text, reader_options: None }))
    }

    /// For Kafka and Iggy.
    fn encode_messages(&mut self, _: &mut (), input: &Payload) -> Result<Outcome> {
        Ok(structs::collect_messages(Payload::Text, structs::read(input).map(|row| self.line(row?))))
    }

    /// For files and standard output.
    fn encode_block(&mut self, _: &mut (), input: &Payload, _: &[u8; 16]) -> Result<Block> {
        let mut block = Block::default();
        for (index, row) in structs::read(input).enumerate() {
            match row.and_then(|row| self.line(row)) {
                Ok(line) => {
                    block.bytes.extend((line + "\n").as_bytes());
                    block.records += 1;
                }
                Err(unfit) => block.rejects.push(unfit.reject(index)),
            }
        }
        Ok(block)
    }
}

cofferdam_sdk::export_encoder!(Connector);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_with_a_line_break_is_rejected() {
        let mut encoder = Connector::open(Options { separator: ",".into() }, Target::File).unwrap();
        let rows = [json!({ "id": 1, "name": "Ada" }), json!({ "id": 2, "name": "a\nb" })];
        let input = testing::rows(&[("id", "int64"), ("name", "text")], &rows);
        let outcome = testing::encode(&mut encoder, &input).unwrap();
        assert_eq!(testing::printed(&outcome), ["1,Ada"]);
        assert_eq!(outcome.rejects[0].index, 1);
    }
}
