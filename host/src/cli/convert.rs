//! `cofferdam convert`: a pipeline from one file to another, which keeps no state.

use std::sync::Arc;

use clap::Args;

use super::input::{Input, InputArgs, stage};
use super::quote;
use super::run::{Report, run};
use crate::{Engine, Error, PipelineSpec, Result, RunOptions};

#[derive(Args)]
pub struct ConvertArgs {
    /// An Avro, Parquet, CSV or JSON file, a glob, a folder or an Iceberg table; with --layout or --decode, any file
    input: String,
    /// A file that ends in .avro, .parquet, .csv, .tsv or .jsonl, which is replaced if it exists; or - for standard output
    output: String,
    /// A query on the rows, which are called `input`
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// The compression of Avro or Parquet [default: snappy]
    #[arg(long, value_name = "CODEC")]
    compression: Option<String>,
    /// An encoder and its options, as in a pipeline file, whatever the output's name
    #[arg(long, value_name = "STAGE", conflicts_with = "compression")]
    encode: Option<String>,
    #[command(flatten)]
    reading: InputArgs,
}

impl ConvertArgs {
    fn sink(&self) -> Result<String> {
        let refuse = |message: &str| Err(Error::Refused(message.to_owned()));
        let name = self.output.to_ascii_lowercase();
        let packed = |format: &str| {
            format!(
                "{{ {format}: {{ compression: {} }} }}",
                quote(self.compression.as_deref().unwrap_or("snappy"))
            )
        };
        let encode = match (&self.encode, name.rsplit_once('.').map_or("", |(_, ending)| ending)) {
            _ if name.contains("://") => {
                return refuse(
                    "the output must be a local file; a pipeline's `object_store` writes to a store",
                );
            }
            (Some(encoder), _) => stage(encoder),
            (None, format @ ("avro" | "parquet")) => packed(format),
            _ if self.compression.is_some() => return refuse("`--compression` is for Avro and Parquet"),
            (None, "jsonl" | "ndjson") => "json".to_owned(),
            (None, "csv") => "csv".to_owned(),
            (None, "tsv") => r#"{ csv: { separator: "\t" } }"#.to_owned(),
            _ if name == "-" => return Ok("stdout".to_owned()),
            _ => {
                return refuse(
                    "the output's name must end in .avro, .parquet, .csv, .tsv or .jsonl, which gives its format; or \
                     add `--encode`",
                );
            }
        };
        Ok(match name.as_str() {
            "-" => format!("{{ stdout: {{}}, encode: {encode} }}"),
            _ => format!("{{ files: {{ path: {} }}, encode: {encode} }}", quote(&self.output)),
        })
    }
}

pub async fn convert(engine: Arc<Engine>, args: ConvertArgs, options: &RunOptions) -> Result<u8> {
    let sink = args.sink()?;
    let [Input { stages, options }] = &Input::find(&args.input, &args.reading, options).await?[..] else {
        return Err(Error::Refused(format!(
            "{} holds files of several formats; choose with `--format`",
            args.input
        )));
    };
    let transform = args
        .sql
        .as_ref()
        .map(|query| format!("transform: [{{ sql: {} }}]\n", quote(query)))
        .unwrap_or_default();
    let spec = PipelineSpec::from_text("convert", format!("{stages}{transform}sinks: {{ out: {sink} }}"));
    let advice = Some(format!("{} `--encode` sets the output's options.", args.reading.advice()));
    run(engine, spec, options, &Report { summary: true, json: None, listen: None, advice }).await
}
