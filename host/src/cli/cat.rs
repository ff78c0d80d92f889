//! `cofferdam cat`: a pipeline from files or a table to standard output.

use std::sync::Arc;

use super::FAILED;
use super::input::{ADVICE, Input, InputArgs};
use super::run::with_advice;
use crate::{Control, Engine, Pipeline, PipelineSpec, Result, RunOptions, Status};

pub async fn cat(
    engine: Arc<Engine>,
    paths: &[String],
    args: &InputArgs,
    options: &RunOptions,
) -> Result<u8> {
    let mut has_begun = false;
    match print_all(engine, paths, args, options, &mut has_begun).await {
        // Rows are out, so it is no refusal.
        Err(error) if has_begun => {
            tracing::error!("{error}");
            Ok(FAILED)
        }
        outcome => outcome,
    }
}

async fn print_all(
    engine: Arc<Engine>,
    paths: &[String],
    args: &InputArgs,
    options: &RunOptions,
    has_begun: &mut bool,
) -> Result<u8> {
    for path in paths {
        for Input { stages, options } in Input::find(path, args, options).await? {
            let spec = PipelineSpec::from_text("cat", stages + "sinks: { out: stdout }")?;
            let pipeline = Pipeline::prepare(engine.clone(), spec, &options).await?;
            *has_begun = true;
            let summary = pipeline.run(&Control::default()).await;
            if let Some(error) = summary.error {
                tracing::error!("{}", with_advice(&error, Some(ADVICE)));
                return Ok(FAILED);
            }
            if summary.status == Status::Stopped {
                return Ok(0);
            }
        }
    }
    Ok(0)
}
