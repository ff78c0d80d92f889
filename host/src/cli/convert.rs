//! `cofferdam convert`: a pipeline from one file to another, which keeps no state.

use std::sync::Arc;

use clap::Args;

use super::input::{Format, Input, InputArgs};
use super::quote;
use super::run::{Report, run};
use crate::{Engine, Error, PipelineSpec, Result, RunOptions};

#[derive(Args)]
pub struct ConvertArgs {
    /// An Avro or Parquet file, a glob, a folder, an Iceberg table, or with --layout a fixed-width file
    input: String,
    /// A file that ends in .avro, .parquet or .jsonl, which is replaced if it exists; or - for JSON Lines on standard output
    output: String,
    /// A query on the rows, which are called `input`
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// The layout of a fixed-width input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["format", "table"])]
    layout: Option<String>,
    /// The output's compression [default: snappy]
    #[arg(long, value_name = "CODEC")]
    compression: Option<String>,
    #[command(flatten)]
    reading: InputArgs,
}

impl ConvertArgs {
    fn sink(&self) -> Result<String> {
        let is_json = [".jsonl", ".ndjson"].iter().any(|ending| self.output.ends_with(ending));
        let format = Format::of_name(&self.output)
            .filter(|format| self.output.to_ascii_lowercase().ends_with(format.name()));
        let encode = match (format, &self.compression) {
            _ if self.output.contains("://") => {
                return Err(Error::Refused(
                    "the output must be a local file; a pipeline's `object_store` writes to a store".into(),
                ));
            }
            (Some(format), Some(codec)) => {
                format!("{{ {}: {{ compression: {} }} }}", format.name(), quote(codec))
            }
            (Some(format), None) => format!("{{ {}: {{ compression: snappy }} }}", format.name()),
            (None, Some(_)) if is_json || self.output == "-" => {
                return Err(Error::Refused("`--compression` is for Avro and Parquet".into()));
            }
            (None, _) if is_json => "json".to_owned(),
            (None, _) if self.output == "-" => return Ok("stdout".to_owned()),
            (None, _) => {
                return Err(Error::Refused(
                    "the output's name must end in .avro, .parquet or .jsonl, which gives its format".into(),
                ));
            }
        };
        Ok(format!("{{ files: {{ path: {} }}, encode: {encode} }}", quote(&self.output)))
    }
}

pub async fn convert(engine: Arc<Engine>, args: ConvertArgs, options: &RunOptions) -> Result<u8> {
    let sink = args.sink()?;
    let inputs = match &args.layout {
        Some(layout) => vec![Input::of_files(
            &args.input,
            &format!("{{ fixed_width: {{ layout: {} }} }}", quote(layout)),
            options,
        )],
        None => Input::find(&args.input, &args.reading, options).await?,
    };
    let [Input { stages, options }] = &inputs[..] else {
        return Err(Error::Refused(format!(
            "{} holds both Avro and Parquet files; choose with `--format`",
            args.input
        )));
    };
    let transform = args
        .sql
        .as_ref()
        .map(|query| format!("transform: [{{ sql: {} }}]\n", quote(query)))
        .unwrap_or_default();
    let spec = PipelineSpec::from_text("convert", format!("{stages}{transform}sinks: {{ out: {sink} }}"));
    let advice = Some(match args.layout {
        Some(_) => "To set options, write a pipeline file and use `cofferdam run`.",
        None => {
            "A fixed-width input needs `--layout`. To set options, write a pipeline file and use `cofferdam run`."
        }
    });
    run(engine, spec, options, &Report { summary: true, json: None, listen: None, advice }).await
}
