//! `partition_by`: the Hive-style folder of each row.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::text::write_value;
use cofferdam_data::{Batch, DataType, Reject, Rows, Shape};

use super::routing::{Routed, Router, Slot, escape_in_folder, folder_key};
use crate::Result;
use crate::flow::Provenance;
use crate::sandbox::Expressions;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_NAME_BYTES: usize = 255;

pub struct Folders(pub Expressions);

#[async_trait]
impl Router for Folders {
    async fn plan(&self, input: &Shape) -> Result<Shape> {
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
        Ok(input.clone())
    }

    async fn route(&self, batch: &Arc<Batch>, source: Provenance<'_>) -> Result<Routed> {
        self.plan(&batch.payload.shape()).await?;
        let computed = self.0.values(&batch.payload, &|column| source.column(column, &batch.origins)).await?;
        let (mut folders, mut rejects) = (BTreeMap::<_, Vec<u32>>::new(), computed.rejects);
        for (row, &record) in computed.records.iter().enumerate() {
            match folder(&computed.values, row) {
                Ok(folder) => folders.entry(folder).or_default().push(record),
                Err(column) => {
                    let reason =
                        format!("the value makes a folder's name longer than {MAX_NAME_BYTES} bytes");
                    rejects.push(Reject::new(record as usize, reason).in_column(column));
                }
            }
        }
        let groups =
            folders.into_iter().map(|(folder, records)| (Slot { folder, values: Vec::new() }, records));
        Ok(Routed { batch: batch.clone(), groups: groups.collect(), rejects })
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
            match escape_in_folder(&text) {
                // It must not pass for a null.
                escaped if escaped == NULL => escaped.replacen('_', "%5F", 1),
                escaped => escaped,
            }
        };
        let part = folder_key(&field.name) + &value;
        if part.len() > MAX_NAME_BYTES {
            return Err(&field.name);
        }
        path += &(part + "/");
    }
    Ok(path)
}
