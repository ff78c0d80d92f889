//! Runs the source, the processing and the sinks together, and brings them to an orderly end.

use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::dispatch::Dispatcher;
use super::lanes::Lanes;
use super::{Pipeline, Status, Summary, follow};
use crate::flow::{Ending, Feed};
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

impl Pipeline {
    /// Needs a multi-threaded Tokio runtime, on whose workers the connectors run.
    pub async fn run(self, control: &Control) -> Summary {
        let began = Instant::now();
        let outcome = match self.run_with_rejoins(control).await {
            Ok(true) => self.check_error_rates().map(|()| Status::Done),
            Ok(false) => Ok(Status::Stopped),
            Err(Error::OutputClosed) if self.stages.sinks.len() == 1 => Ok(Status::Stopped),
            Err(error) if self.opened.source.was_refused() => return Summary::refused(self.name, error),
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
                    backoff.withdraw();
                    for log in self.stages.commit_logs().await {
                        let Some(opened) = control.stop.run_until_cancelled(log.open()).await else {
                            return Ok(false);
                        };
                        opened?;
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// One reading of the source from its stored positions. True if it reached the end.
    async fn attempt(&self, control: &Control) -> Result<bool> {
        let stop = control.stop.child_token();
        let raw_lane = self.opened.raw_lane.as_ref();
        let (mut feed, branches) = Feed::new(stop.clone(), self.stages.is_per_topic() && raw_lane.is_none());
        let raw_lane = raw_lane.map(|archive| (archive, feed.tenures()));
        let mut reading = AbortOnDropHandle::new(tokio::spawn(self.opened.source.clone().read(feed)));
        let (lanes, mut sinks) = Lanes::new(2 * self.stages.threads + 2, stop.clone());
        let mut couriers: JoinSet<Result<()>> = self
            .stages
            .dead_letters
            .iter()
            .map(|letters| letters.clone().deliver(letters.letterbox.open()))
            .collect();

        let flow = async {
            let dispatch = async {
                let sinks_lasted = match raw_lane {
                    Some((archive, tenures)) => {
                        follow::run(&self.stages, archive, &lanes, branches, tenures).await?
                    }
                    None => Dispatcher { stages: &self.stages, lanes: &lanes }.run(branches).await?,
                };
                if !sinks_lasted {
                    stop.cancel();
                }
                Ok(sinks_lasted)
            };
            // What was read before a source failed is delivered first, unless a stalled sink could hold that up.
            let read = async {
                match (&mut reading).await? {
                    Err(error) if self.stages.is_per_topic() || self.opened.raw_lane.is_some() => Err(error),
                    outcome => Ok(outcome),
                }
            };
            let ending = match tokio::try_join!(dispatch, read)? {
                (false, _) => Ending::Failed,
                (true, complete) => {
                    if complete? {
                        Ending::Complete
                    } else {
                        Ending::Stopped
                    }
                }
            };
            lanes.signal(Some(ending)).await;
            Ok(ending)
        };
        let deliver = async {
            let (ending, ()) = tokio::try_join!(flow, sinks.finish())?;
            self.close_letterboxes(ending).await;
            Ok(ending == Ending::Complete)
        };
        let mut outcome = tokio::select! {
            biased;
            outcome = async { tokio::try_join!(deliver, finish(&mut couriers)) } => outcome.map(|(complete, ())| complete),
            () = out_of_patience(control) => Err(Error::Refused(
                "stopped before the sinks had finished; the next run reads again what they did not acknowledge".into(),
            )),
        };

        stop.cancel();
        outcome = outcome
            .and_then(|complete| if complete { lanes.set_aside.check().map(|()| true) } else { Ok(false) });
        drop(lanes);
        let wind_down = async {
            while let Some(ended) = sinks.next().await {
                // The only sink wanted no more, so the records that failed would never have been used.
                if let (Err(Error::OutputClosed), [_]) = (ended, &self.stages.sinks[..]) {
                    outcome = Err(Error::OutputClosed);
                }
            }
            self.close_letterboxes(Ending::Stopped).await;
            while couriers.join_next().await.is_some() {}
        };
        control.abandon.run_until_cancelled(timeout(WIND_DOWN_TIME, wind_down)).await;
        sinks.abort().await;
        couriers.shutdown().await;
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

    async fn close_letterboxes(&self, ending: Ending) {
        for letters in &self.stages.dead_letters {
            letters.letterbox.close(ending).await;
        }
    }

    fn check_error_rates(&self) -> Result<()> {
        self.stages.rejections.check_short_run()?;
        self.stages.sinks.iter().try_for_each(|sink| sink.approach.rejections.check_short_run())
    }
}

/// Waits for all the tasks, or for the first that fails.
async fn finish(tasks: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = tasks.join_next().await {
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
