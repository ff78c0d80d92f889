//! Runs the source, the processing and the sinks together, and brings them to an orderly end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::build::Stages;
use super::route::Lane;
use super::{Pipeline, Status, Summary};
use crate::flow::{Ending, Feed, Item};
use crate::{Error, Result};

/// How long a stop waits for the sinks. It is under the 30 s that Kubernetes allows by default.
const DRAIN_TIME: Duration = Duration::from_secs(25);
/// How long the other sinks, and then the source, get to finish after a failure.
const WIND_DOWN_TIME: Duration = Duration::from_secs(5);

/// Stops a run from outside.
#[derive(Debug, Clone, Default)]
pub struct Control {
    /// Read no more, deliver what was read, and commit.
    pub stop: CancellationToken,
    /// Do not wait for the sinks. What they have not acknowledged is read again by the next run.
    pub abandon: CancellationToken,
}

type Task<T> = AbortOnDropHandle<Result<T>>;

impl Pipeline {
    /// Needs a multi-threaded Tokio runtime, on whose workers the connectors run.
    pub async fn run(self, control: &Control) -> Summary {
        let began = Instant::now();
        let outcome = match self.run_with_rejoins(control).await {
            Ok(true) => Ok(Status::Done),
            Ok(false) => Ok(Status::Stopped),
            Err(Error::OutputClosed) if self.stages.outlets.len() == 1 => Ok(Status::Stopped),
            Err(error) => Err(error),
        };
        Summary::new(self.name, outcome, &self.stages.tally, began.elapsed())
    }

    async fn run_with_rejoins(&self, control: &Control) -> Result<bool> {
        let mut backoff = self.stages.retry.backoff();
        loop {
            let began = Instant::now();
            match self.attempt(control).await {
                Err(error @ (Error::Superseded(_) | Error::Outage(_))) if self.opened.can_rejoin => {
                    if began.elapsed() > Duration::from_secs(60) {
                        backoff = self.stages.retry.backoff();
                    }
                    let Some(waited) = control.stop.run_until_cancelled(backoff.wait(error)).await else {
                        return Ok(false);
                    };
                    waited?;
                    for log in self.stages.sink_logs.iter().flatten() {
                        log.open().await?;
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// One reading of the source from its stored positions. True if it reached the end.
    async fn attempt(&self, control: &Control) -> Result<bool> {
        let stop = control.stop.child_token();
        let (items, arriving) = mpsc::channel(1);
        let mut reading = AbortOnDropHandle::new(tokio::spawn(
            self.opened.source.clone().read(Feed { items, stop: stop.clone() }),
        ));
        let mut sinks = JoinSet::new();
        let depth = 2 * self.stages.threads + 2;
        let lanes: Vec<_> =
            self.stages.outlets.iter().map(|outlet| outlet.clone().start(&mut sinks, depth)).collect();

        let flow = async {
            // Each unit's result is taken in order, so of several bad records the first is reported.
            let (started, mut processing) = mpsc::unbounded_channel::<Task<()>>();
            let collect = async {
                while let Some(task) = processing.recv().await {
                    task.await??;
                }
                Ok::<_, Error>(())
            };
            let dispatch = async { Ok(dispatch(&self.stages, arriving, &lanes, started).await) };
            if !tokio::try_join!(dispatch, collect)?.0 {
                return Ok(false);
            }
            let complete = (&mut reading).await??;
            signal(&lanes, Some(if complete { Ending::Complete } else { Ending::Stopped })).await;
            Ok(complete)
        };
        let mut outcome = tokio::select! {
            outcome = async { tokio::try_join!(flow, finish(&mut sinks)) } => outcome.map(|(complete, ())| complete),
            () = out_of_patience(control) => Err(Error::Refused(
                "stopped before the sinks had finished; the next run reads again what they did not acknowledge".into(),
            )),
        };

        stop.cancel();
        drop(lanes);
        let wind_down = async {
            while let Some(ended) = sinks.join_next().await {
                // The only sink wanted no more, so the records that failed would never have been used.
                if let (Ok(Err(Error::OutputClosed)), [_]) = (ended, &self.stages.outlets[..]) {
                    outcome = Err(Error::OutputClosed);
                }
            }
        };
        control.abandon.run_until_cancelled(timeout(WIND_DOWN_TIME, wind_down)).await;
        sinks.shutdown().await;
        // The source's own thread cannot be cut short, and `close` needs it to have ended.
        while !reading.is_finished() && !control.abandon.is_cancelled() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        match (outcome, self.opened.source.clone().close().await) {
            (Err(error), Err(also)) => {
                tracing::warn!("{also}");
                Err(error)
            }
            (Ok(_), Err(error)) => Err(Error::Refused(error.to_string())),
            (outcome, Ok(())) => outcome,
        }
    }
}

/// Gives each unit a place at every sink, then a task. False if a sink ended before the source did.
async fn dispatch(
    stages: &Arc<Stages>,
    mut arriving: mpsc::Receiver<Item>,
    lanes: &[Box<dyn Lane>],
    started: mpsc::UnboundedSender<Task<()>>,
) -> bool {
    while let Some(item) = arriving.recv().await {
        let Item::Unit(unit, ticket) = item else {
            signal(lanes, None).await;
            continue;
        };
        let mut places = Vec::with_capacity(lanes.len());
        for lane in lanes {
            let Some(place) = lane.reserve().await else { return false };
            places.push(place);
        }
        if started
            .send(AbortOnDropHandle::new(tokio::spawn(stages.clone().process(*unit, ticket, places))))
            .is_err()
        {
            return false;
        }
    }
    true
}

async fn signal(lanes: &[Box<dyn Lane>], ending: Option<Ending>) {
    for lane in lanes {
        if let Some(place) = lane.reserve().await {
            place.signal(ending);
        }
    }
}

/// Waits for all the sinks, or for the first that fails.
async fn finish(sinks: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = sinks.join_next().await {
        ended??;
    }
    Ok(())
}

async fn out_of_patience(control: &Control) {
    let drain = async {
        control.stop.cancelled().await;
        tokio::time::sleep(DRAIN_TIME).await;
    };
    control.abandon.run_until_cancelled(drain).await;
}
