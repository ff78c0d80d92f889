//! `cofferdam cat`: a pipeline from Avro files to standard output.

use std::path::Path;
use std::sync::Arc;

use super::{FAILED, quote};
use crate::{Control, Engine, Pipeline, PipelineSpec, Result, RunOptions, Status};

pub async fn cat(engine: Arc<Engine>, paths: &[String], options: &RunOptions) -> Result<u8> {
    for path in paths {
        let path = match Path::new(path).is_dir() {
            true => format!("{}/**/*.avro", glob::Pattern::escape(path.trim_end_matches('/'))),
            false => path.clone(),
        };
        let text = format!(
            "{{ source: {{ file: {{ path: {} }} }}, decode: {{ avro: {{}} }}, sinks: {{ out: {{ stdout: {{}} }} }} }}",
            quote(&path)
        );
        let pipeline =
            Pipeline::prepare(engine.clone(), PipelineSpec::from_text("cat", text)?, options).await?;
        let summary = pipeline.run(&Control::default()).await;
        if let Some(error) = summary.error {
            tracing::error!("{error}");
            return Ok(FAILED);
        }
        if summary.status == Status::Stopped {
            break;
        }
    }
    Ok(0)
}
