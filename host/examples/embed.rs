use cofferdam::{Control, Engine, Pipeline, PipelineSpec, RunOptions};

#[tokio::main]
async fn main() -> cofferdam::Result<()> {
    let spec = PipelineSpec::load("pipeline.yaml".as_ref())?;
    let pipeline = Pipeline::prepare(Engine::new()?.into(), spec, &RunOptions::default()).await?;
    let summary = pipeline.run(&Control::default()).await;
    println!("{summary}");
    summary.error.map_or(Ok(()), Err)
}
