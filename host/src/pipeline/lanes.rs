//! The sinks that are running in one reading of the source.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::route::{Lane, Outlet};
use crate::flow::Ending;
use crate::{Error, Result};

pub type Task<T> = AbortOnDropHandle<Result<T>>;
type Started = (Arc<dyn Outlet>, Arc<dyn Lane>);

/// Dropping it tells the sinks that the run has failed.
pub struct Lanes {
    /// How many spans can wait for each sink.
    depth: usize,
    started: Mutex<Vec<Started>>,
    /// `None` once no more sinks will start.
    tasks: Mutex<Option<mpsc::UnboundedSender<Task<()>>>>,
    pub set_aside: SetAside,
    /// Cancelled once the source reads no more.
    pub stop: CancellationToken,
}

/// The failures that end only their own topics, and the run once the others are done.
#[derive(Clone, Default)]
pub struct SetAside(Arc<Mutex<Vec<Error>>>);

impl SetAside {
    pub fn add(&self, error: Error) {
        tracing::warn!("{error} (the next run reads these records again)");
        self.0.lock().push(error);
    }

    pub fn check(&self) -> Result<()> {
        self.0.lock().drain(..).next().map_or(Ok(()), Err)
    }
}

pub struct SinkTasks {
    arriving: mpsc::UnboundedReceiver<Task<()>>,
    running: FuturesUnordered<Task<()>>,
}

impl Lanes {
    pub fn new(depth: usize, stop: CancellationToken) -> (Self, SinkTasks) {
        let (tasks, arriving) = mpsc::unbounded_channel();
        let lanes = Self {
            depth,
            started: Mutex::default(),
            tasks: Mutex::new(Some(tasks)),
            set_aside: SetAside::default(),
            stop,
        };
        (lanes, SinkTasks { arriving, running: FuturesUnordered::new() })
    }

    /// Starts the sink, unless it is running. With `isolated`, a write that it refuses ends only this lane.
    pub fn to(&self, outlet: &Arc<dyn Outlet>, isolated: bool) -> Arc<dyn Lane> {
        let mut started = self.started.lock();
        if let Some((_, lane)) = started.iter().find(|(known, _)| Arc::ptr_eq(known, outlet)) {
            return lane.clone();
        }
        let ((lane, delivering), set_aside) =
            (outlet.clone().start(self.depth, self.stop.clone()), self.set_aside.clone());
        let task = tokio::spawn(async move {
            match delivering.await {
                Err(error) if isolated && error.is_refused_write() => set_aside.add(error),
                outcome => outcome?,
            }
            Ok(())
        });
        self.tasks.lock().as_ref().map(|tasks| tasks.send(AbortOnDropHandle::new(task)));
        started.push((outlet.clone(), lane.clone()));
        lane
    }

    /// Asks every sink for a flush, or tells it of the end.
    pub async fn signal(&self, ending: Option<Ending>) {
        self.tasks.lock().take_if(|_| ending.is_some());
        let lanes: Vec<_> = self.started.lock().iter().map(|(_, lane)| lane.clone()).collect();
        futures::future::join_all(lanes.iter().map(|lane| lane.signal(ending))).await;
    }
}

impl SinkTasks {
    /// The next sink's outcome; `None` once all have ended and none can start. Safe to cancel.
    pub async fn next(&mut self) -> Option<Result<()>> {
        loop {
            tokio::select! {
                biased;
                Some(ended) = self.running.next() => return Some(ended.unwrap_or_else(|error| Err(error.into()))),
                Some(task) = self.arriving.recv() => self.running.push(task),
                else => return None,
            }
        }
    }

    /// Waits for all the sinks, or for the first that fails.
    pub async fn finish(&mut self) -> Result<()> {
        while let Some(ended) = self.next().await {
            ended?;
        }
        Ok(())
    }

    pub async fn abort(mut self) {
        self.running.iter().for_each(AbortOnDropHandle::abort);
        while self.running.next().await.is_some() {}
    }
}
