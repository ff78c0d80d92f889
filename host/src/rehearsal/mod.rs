//! `cofferdam test`: runs the cases written beside a pipeline, and says how each went.

mod difference;
mod file;
mod value;

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_data::Batch;
use cofferdam_data::text::write_json_row;
pub use file::TestFile;

use self::file::Case;
use self::value::Value;
use crate::pipeline::{Input, Rehearsed};
use crate::{Engine, Error, Pipeline, Result, RunOptions};

impl TestFile {
    /// A line for each way in which the case failed. An error is a fault of the pipeline file, whatever the input.
    pub async fn run(&self, case: &Case, engine: Arc<Engine>, options: &RunOptions) -> Result<Vec<String>> {
        let input = match &case.input {
            file::Input::Messages(messages) => Input::Messages(messages),
            file::Input::File(path) => Input::File(path),
        };
        let Rehearsed { sinks, letters } =
            match Pipeline::rehearse(engine, &self.pipeline, options, self.schemas.clone(), input).await? {
                Ok(rehearsed) => rehearsed,
                Err(error) => return Ok(vec![format!("the pipeline failed: {error}")]),
            };
        let mut faults = difference::of_rejects(&case.rejects, &records(&letters)?);
        for (sink, expected) in &case.expected {
            let actual = records(sinks.get(sink).map_or(&[], Vec::as_slice))?;
            faults.extend(
                difference::of_rows(expected, &actual).iter().map(|line| format!("sink {sink}: {line}")),
            );
        }
        Ok(faults)
    }
}

/// Rows as the sink `stdout` prints them, and undecoded messages as a test file writes them.
fn records(batches: &[Arc<Batch>]) -> Result<Vec<Value>> {
    let mut records = Vec::new();
    for batch in batches {
        match batch.payload.content() {
            Ok(messages) => records.extend(messages.iter().map(message)),
            Err(rows) => {
                for row in 0..rows.len {
                    let mut json = Vec::new();
                    write_json_row(&mut json, rows, row);
                    let value = Value::from_json(&String::from_utf8_lossy(&json));
                    records.push(
                        value
                            .ok_or_else(|| Error::Refused("a row is nested too deeply to compare".into()))?,
                    );
                }
            }
        }
    }
    Ok(records)
}

fn message(value: Option<&[u8]>) -> Value {
    match value.map(|bytes| (bytes, str::from_utf8(bytes))) {
        None => Value::Null,
        Some((_, Ok(text))) => Value::Text(text.to_owned()),
        Some((bytes, Err(_))) => Value::Map(vec![("base64".to_owned(), Value::Text(BASE64.encode(bytes)))]),
    }
}
