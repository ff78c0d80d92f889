//! Pausing a pipeline, moving its positions, and its dead letters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tracing::Level;

use super::call::Call;
use super::pipelines::status;
use super::wire::Json;
use crate::capability::Access;
use crate::pipeline::{Origin, newest_letters};
use crate::positions::{Positions, Selection, Target, forget_files};
use crate::sandbox::Sandbox;
use crate::serve::holdings::Kind;
use crate::serve::launch::Launch;
use crate::serve::model::{DeadLetters, Problem, Replay, Replayed, Reset, State, Status};
use crate::serve::refusal::{Refusal, Reply};
use crate::serve::reports::show;
use crate::serve::runner::LONGEST_DRAIN;
use crate::spec::SourceSpec;
use crate::transport::replay::Window;
use crate::{Control, Pipeline, RunOptions};

/// For work beside the pipeline's own run, with its file.
async fn launch(call: &Call, is_logged: bool) -> Reply<Result<Launch, Problem>> {
    let (resident, runner, stored) = call.pipeline()?;
    let (holdings, log) = (resident.holdings(), is_logged.then(|| runner.log.clone()));
    Ok(Launch::new(resident, &holdings, (&runner.name, &stored.definition), resident.workspace.work(), log)
        .await)
}

/// Refuses work that needs the disk of another replica.
fn check_is_here(call: &Call) -> Reply<()> {
    let (resident, runner, stored) = call.pipeline()?;
    match resident.shared.replicas.other_holder(&runner.key).filter(|_| stored.is_local) {
        Some(holder) => Err(Refusal::conflict(format!(
            "this pipeline writes on the disk of the replica {holder}; ask that replica, or have it write to an object store"
        ))),
        None => Ok(()),
    }
}

async fn set_paused(call: &Call, is_paused: bool) -> Reply<()> {
    let name = call.parameter("pipeline");
    let change = call.tenant()?.change(|holdings, changes| {
        holdings.pipelines.get(name).ok_or_else(|| Refusal::missing("pipeline", name))?;
        match is_paused {
            true => changes.put(Kind::Pause, name, &())?,
            false if holdings.paused.contains(name) => changes.delete(Kind::Pause, name),
            false => {}
        }
        Ok(())
    });
    change.await
}

/// False if it has not stopped on every replica in the time that a drain may take, or was resumed meanwhile.
async fn pause_and_wait(call: &Arc<Call>) -> Reply<bool> {
    set_paused(call, true).await?;
    let (resident, began) = (call.tenant()?, Instant::now());
    let version = resident.holdings().version;
    while began.elapsed() < LONGEST_DRAIN + Duration::from_secs(10) {
        match (resident.is_known_everywhere(version), status(call.clone(), ()).await?.0) {
            (_, Status { paused: false, .. }) => break,
            (true, Status { state: State::Paused, .. }) => return Ok(true),
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
    Ok(false)
}

pub async fn pause(call: Arc<Call>, (): ()) -> Reply<Json<Status>> {
    pause_and_wait(&call).await?;
    status(call, ()).await
}

pub async fn resume(call: Arc<Call>, (): ()) -> Reply<Json<Status>> {
    set_paused(&call, false).await?;
    status(call, ()).await
}

fn read_target(key: &str, text: &str) -> Reply<Target> {
    text.parse().map_err(|why| Refusal::invalid(format!("`{key}`: {why}")))
}

pub async fn reset(call: Arc<Call>, Json(wanted): Json<Reset>) -> Reply<Json<Status>> {
    call.note(serde_json::json!(wanted).to_string());
    let Reset { to, topics, partitions, files } = wanted;
    let selection = Selection { topics, partitions, files };
    let (target, (resident, runner, _)) = (read_target("to", &to)?, call.pipeline()?);
    check_is_here(&call)?;
    let was_paused = resident.holdings().paused.contains(&runner.name);
    let set = async {
        if !pause_and_wait(&call).await? {
            return Err(Refusal::conflict(
                "the pipeline did not stop, so its positions were not moved; try again",
            ));
        }
        let engine = resident.shared.engine.clone();
        let work = launch(&call, true).await??.run(1, move |spec| async move {
            let sandbox = Sandbox::beside(engine, &spec, &[], Access::Full)?;
            match (&spec.source, target) {
                (SourceSpec::File(_), Target::Earliest) if selection == Selection::default() => {
                    forget_files(&spec, &sandbox).await
                }
                _ => Positions::find(&spec, &sandbox, &selection).await?.set(target, false).await.map(drop),
            }
        });
        resident.job(work).await
    };
    let outcome = set
        .await
        .inspect(|()| runner.log.write(Level::INFO, format!("its positions were moved to {}", to.trim())));
    set_paused(&call, was_paused).await?;
    outcome?;
    status(call, ()).await
}

pub async fn dead_letters(call: Arc<Call>, (): ()) -> Reply<Json<DeadLetters>> {
    let ((resident, runner, _), limit) = (call.pipeline()?, call.limit(50, 1000)? as usize);
    if check_is_here(&call).is_ok() {
        let (launch, engine) = (launch(&call, false).await??, resident.shared.engine.clone());
        let redactor = launch.occupant.redactor.clone();
        let read = launch.run(1, move |spec| async move { newest_letters(engine, &spec, limit).await });
        if let Some(letters) = resident.job(read).await? {
            let letters = letters.into_iter().map(|letter| show(letter, &redactor)).collect();
            return Ok(Json(DeadLetters { stored: true, letters }));
        }
    }
    let letters = resident.seen(&runner).await?.letters.into_iter().rev().take(limit).collect();
    Ok(Json(DeadLetters { stored: false, letters }))
}

pub async fn replay(call: Arc<Call>, Json(wanted): Json<Replay>) -> Reply<Json<Replayed>> {
    let (resident, runner, _) = call.pipeline()?;
    check_is_here(&call)?;
    let bound = |key, text: &Option<String>| text.as_deref().map(|text| read_target(key, text)).transpose();
    let window = Window::between(bound("from", &wanted.from)?, bound("to", &wanted.to)?);
    let window = window
        .ok_or_else(|| Refusal::invalid("`from` must lie before `to`, which is the first to be left out"))?;
    call.note(serde_json::json!(wanted).to_string());
    let _alone = resident
        .replaying
        .try_acquire()
        .map_err(|_| Refusal::conflict("another replay of this tenant's is at work"))?;
    let replay = crate::pipeline::Replay {
        dead_letters: !wanted.raw_lane,
        window,
        sinks: wanted.sinks,
        again: wanted.again,
    };
    let (engine, threads) = (resident.shared.engine.clone(), resident.shared.threads);
    let options = RunOptions {
        threads,
        until_end: true,
        origin: Some(Origin::Replay(replay)),
        ..RunOptions::default()
    };
    let (launch, _running) = (launch(&call, true).await??, resident.tasks.token());
    // Pausing the pipeline is the way to end a replay that waits for a service.
    let control = Control { stop: runner.interruption(), ..Control::default() };
    let has_begun = Arc::new(AtomicBool::new(false));
    let beginning = has_begun.clone();
    let work = launch.run(threads, move |spec| async move {
        let stopped =
            || crate::Error::Refused("the replay was stopped, as its pipeline was paused or changed".into());
        let pipeline = control
            .stop
            .run_until_cancelled(Pipeline::prepare(engine, spec, &options))
            .await
            .ok_or_else(stopped)??;
        beginning.store(true, Ordering::Relaxed);
        match pipeline.run(&control).await {
            crate::Summary { error: Some(error), .. } => Err(error),
            crate::Summary { status: crate::Status::Stopped, .. } => Err(stopped()),
            summary => Ok(summary),
        }
    });
    let summary = work.await.map_err(|problem| match has_begun.load(Ordering::Relaxed) {
        true => Refusal::unfinished(problem),
        false => Refusal::from(problem),
    })?;
    let rejected = summary.rejected + summary.sinks.values().map(|sink| sink.rejected).sum::<u64>();
    runner.log.write(Level::INFO, format!("replayed {} records, and rejected {rejected}", summary.read));
    resident.meter.add_replay(&summary);
    let written = summary.sinks.into_iter().map(|(name, sink)| (name, sink.written)).collect();
    Ok(Json(Replayed { read: summary.read, rejected, written }))
}
