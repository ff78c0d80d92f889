//! `partition_by`: the Hive-style folder of each row.

use std::collections::BTreeMap;

use cofferdam_data::text::write_value;
use cofferdam_data::{Batch, DataType, Reject, Rows, Shape};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::Result;
use crate::flow::Provenance;
use crate::sandbox::Expressions;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_NAME_BYTES: usize = 255;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Folders(pub Expressions);

pub struct Grouped {
    /// Each folder, with its closing `/`, and its records.
    pub records: BTreeMap<String, Vec<u32>>,
    pub rejects: Vec<Reject>,
}

impl Folders {
    pub async fn plan(&self, input: &Shape) -> Result<()> {
        for field in &self.0.plan(input).await?.fields {
            let (name, stage) = (&field.name, self.0.stage());
            if field.data_type.is_nested() {
                return Err(
                    stage.refusal(format!("`{name}` is a {}, which cannot name a folder", field.data_type))
                );
            }
            if name.is_empty()
                || !name.chars().all(|letter| letter.is_alphanumeric() || "_- ".contains(letter))
            {
                return Err(stage.refusal(format!("`{name}` cannot name a folder; give it a name with `AS`")));
            }
        }
        Ok(())
    }

    pub async fn group(&self, batch: &Batch, source: Provenance<'_>) -> Result<Grouped> {
        self.plan(&batch.payload.shape()).await?;
        let computed = self.0.values(&batch.payload, &|column| source.column(column, &batch.origins)).await?;
        let mut grouped = Grouped { records: BTreeMap::new(), rejects: computed.rejects };
        for (row, &record) in computed.records.iter().enumerate() {
            match folder(&computed.values, row) {
                Ok(folder) => grouped.records.entry(folder).or_default().push(record),
                Err(column) => {
                    let reason =
                        format!("the value makes a folder's name longer than {MAX_NAME_BYTES} bytes");
                    grouped.rejects.push(Reject::new(record as usize, reason).in_column(column));
                }
            }
        }
        Ok(grouped)
    }
}

/// Each part has its `=` and no `/`, so no value can lead out of the sink's folder. The error is a column's name.
fn folder(values: &Rows, row: usize) -> Result<String, &str> {
    let (mut path, mut text) = (String::new(), Vec::new());
    for (field, column) in values.fields() {
        let value = if field.data_type == DataType::Null || column.is_null(row) {
            NULL.to_owned()
        } else {
            text.clear();
            write_value(&mut text, field, column, row);
            match percent_encode(&text, ESCAPED).to_string() {
                // It must not pass for a null, nor the folder for a data file.
                escaped if escaped == NULL => escaped.replacen('_', "%5F", 1),
                escaped if escaped.ends_with(".avro") => escaped.replace('.', "%2E"),
                escaped => escaped,
            }
        };
        let part = format!("{}={value}", percent_encode(field.name.as_bytes(), ESCAPED));
        if part.len() > MAX_NAME_BYTES {
            return Err(&field.name);
        }
        path += &(part + "/");
    }
    Ok(path)
}
