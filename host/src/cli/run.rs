//! Runs a pipeline from the command line: signals, progress, the summary and the exit status.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::console::{self, Progress};
use super::{FAILED, REFUSED};
use crate::observe::{self, Watched};
use crate::spec::{SinkKind, SourceSpec};
use crate::{Control, Engine, Error, Pipeline, PipelineSpec, Result, RunOptions, Status, Summary};

pub struct Report {
    /// Whether to print the closing summary.
    pub summary: bool,
    pub json: Option<PathBuf>,
    /// Where to serve metrics and probes.
    pub listen: Option<String>,
    /// Follows an error about a record.
    pub advice: Option<String>,
}

pub fn with_advice(error: &Error, advice: Option<&str>) -> String {
    match advice.filter(|_| matches!(error, Error::Rejected(_) | Error::At { .. })) {
        Some(advice) => format!("{error}\n{advice}"),
        None => error.to_string(),
    }
}

pub async fn run(
    engine: Arc<Engine>,
    spec: Result<PipelineSpec>,
    options: &RunOptions,
    report: &Report,
) -> Result<u8> {
    // Created now, so that a wrong path is refused before any data moves and no stale summary is left.
    let json = report
        .json
        .as_ref()
        .map(|path| Ok::<_, Error>((path, std::fs::File::create(path).map_err(Error::io("create", path))?)));
    let json = json.transpose()?;
    let name = spec.as_ref().map(|spec| spec.name.clone()).unwrap_or_default();
    let summary = prepare_and_run(engine, spec, options, report)
        .await
        .unwrap_or_else(|error| Summary::refused(name, error));
    if report.summary && summary.status != Status::Refused {
        console::log_summary(&summary);
    }
    if let Some(error) = &summary.error {
        tracing::error!("{}", with_advice(error, report.advice.as_deref()));
    } else if options.preview.is_some() && summary.read == 0 {
        tracing::info!("there is no row to show; to look behind a group's offsets, add `--from-start`");
    }
    if let Some((path, file)) = json
        && let Err(error) = serde_json::to_writer_pretty(file, &summary)
    {
        tracing::error!("{}", Error::io("write", path)(error.into()));
        return Ok(FAILED);
    }
    Ok(match summary.status {
        Status::Done | Status::Stopped => 0,
        Status::Failed => FAILED,
        Status::Refused => REFUSED,
    })
}

async fn prepare_and_run(
    engine: Arc<Engine>,
    spec: Result<PipelineSpec>,
    options: &RunOptions,
    report: &Report,
) -> Result<Summary> {
    let (spec, control) = (spec?, Control::default());
    let _signals = listen_for_signals(control.clone())?;
    let watched =
        Arc::new(Watched { name: spec.name.clone(), control: control.clone(), ..Watched::default() });
    if let Some(address) = &report.listen {
        tracing::info!("listening at http://{}", observe::listen(address, watched.clone())?);
    }
    let prints = options.preview.is_some()
        || spec.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Stdout { .. }));
    let cannot_resume =
        !prints && matches!(&spec.source, SourceSpec::File(file) if !file.remember && file.path != "-");
    let prepared = control.stop.run_until_cancelled(Pipeline::prepare(engine, spec, options)).await;
    let pipeline = prepared.ok_or_else(|| Error::Refused("stopped before any data moved".into()))??;
    watched.tally.get_or_init(|| pipeline.tally());
    // Rows on the same terminal would tear the bar.
    let _progress = (!prints || !std::io::stdout().is_terminal()).then(|| Progress::show(pipeline.tally()));
    let mut summary = pipeline.run(&control).await;
    if summary.status == Status::Stopped && cannot_resume {
        summary.status = Status::Failed;
        summary.error = Some(Error::Refused(
            "stopped part of the way; no position is stored, so the next run begins again".into(),
        ));
    }
    Ok(summary)
}

pub fn listen_for_signals(control: Control) -> Result<AbortOnDropHandle<()>> {
    let listen =
        |kind| signal(kind).map_err(|source| Error::Io { action: "listen for signals".into(), source });
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        for (token, message) in [
            (control.stop, "stopping: delivering what was read; a second signal will not wait for that"),
            (control.abandon, "stopping at once"),
        ] {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            tracing::info!("{message}");
            token.cancel();
        }
    })))
}
