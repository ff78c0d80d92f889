//! `cofferdam cat`: a pipeline from files or a table to standard output.

use std::sync::Arc;

use super::input::{Input, InputArgs};
use super::run::with_advice;
use super::{FAILED, REFUSED};
use crate::{Control, Engine, Error, Pipeline, PipelineSpec, Result, RunOptions, Status};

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
            let summary = pipeline.run(&Control::default()).await;
            *has_begun |= summary.read > 0 || matches!(summary.error, Some(Error::Rejected(_)));
            if let Some(error) = summary.error {
                tracing::error!("{}", with_advice(&error, Some(args.advice())));
                return Ok(if *has_begun { FAILED } else { REFUSED });
            }
            if summary.status == Status::Stopped {
                return Ok(0);
            }
        }
    }
    Ok(0)
}
