//! Repeats work that an outage or a trap interrupted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Result};

/// How many times the same work may end a connector's instance.
const MAX_TRAPS: u32 = 2;

tokio::task_local! {
    static AFTER_TRAP: bool;
}

/// Whether the current work has ended an instance already.
pub fn is_after_trap() -> bool {
    AFTER_TRAP.try_with(|is| *is).unwrap_or(false)
}

#[derive(Debug, Clone)]
pub struct Retry {
    pub first_wait: Duration,
    pub max_wait: Duration,
    /// `None` waits for as long as the outage lasts.
    pub give_up_after: Option<Duration>,
    /// Where waits are reported.
    pub outages: Option<Arc<Outages>>,
}

/// What a pipeline is waiting for.
#[derive(Debug, Default)]
pub struct Outages {
    retries: AtomicU64,
    /// By the number of the `Backoff` that reported each.
    current: Mutex<BTreeMap<u64, String>>,
}

impl Outages {
    /// How often any work has been repeated.
    pub fn retries(&self) -> u64 {
        self.retries.load(Ordering::Relaxed)
    }

    /// The oldest first.
    pub fn current(&self) -> Vec<String> {
        self.current.lock().values().cloned().collect()
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(100),
            max_wait: Duration::from_secs(10),
            give_up_after: None,
            outages: None,
        }
    }
}

impl Retry {
    /// For the first contact with a service, where an outage is more likely a wrong address.
    pub const AT_START: Self = Self {
        first_wait: Duration::from_millis(250),
        max_wait: Duration::from_secs(2),
        give_up_after: Some(Duration::from_secs(10)),
        outages: None,
    };

    pub fn backoff(&self) -> Backoff {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
        Backoff { retry: self.clone(), number, began: Instant::now(), next_wait: self.first_wait }
    }

    fn count(&self) {
        if let Some(outages) = &self.outages {
            outages.retries.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub async fn run<T, F: Future<Output = Result<T>>>(&self, mut work: impl FnMut() -> F) -> Result<T> {
        let (mut backoff, mut traps) = (self.backoff(), 0);
        loop {
            match AFTER_TRAP.scope(traps > 0, work()).await {
                Err(error) if error.is_outage() => backoff.wait(error).await?,
                Err(error) if error.is_trap() && traps + 1 < MAX_TRAPS => {
                    traps += 1;
                    self.count();
                    let message = error.to_string();
                    tracing::warn!(
                        "{} (trying again on a new instance)",
                        message.lines().next().unwrap_or_default()
                    );
                }
                result => return result,
            }
        }
    }
}

/// Retries for one service: briefly until it has first answered, and from then on as the pipeline says.
pub struct Contact {
    pub retry: Retry,
    has_answered: AtomicBool,
}

impl Contact {
    pub fn new(retry: Retry) -> Self {
        Self { retry, has_answered: AtomicBool::new(false) }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// A refusal by a service that has served this run before may pass, as when credentials rotate.
    pub fn refusal(&self, why: String) -> Error {
        if self.has_answered() { Error::Outage(why) } else { Error::Refused(why) }
    }

    pub async fn run<T, F: Future<Output = Result<T>>>(&self, work: impl FnMut() -> F) -> Result<T> {
        let retry = if self.has_answered() { &self.retry } else { &Retry::AT_START };
        retry.run(work).await.inspect(|_| self.has_answered.store(true, Ordering::Relaxed))
    }
}

/// The waits of one outage: doubling, with jitter so that instances do not return in step. The outage counts as
/// current from its first report until this is dropped.
pub struct Backoff {
    retry: Retry,
    number: u64,
    began: Instant,
    next_wait: Duration,
}

impl Backoff {
    /// Reports the outage and waits, or gives up.
    pub async fn wait(&mut self, outage: Error) -> Result<()> {
        self.check(&outage)?;
        self.retry.count();
        let wait = self.next_wait.min(self.retry.max_wait).mul_f64(0.75 + fastrand::f64() / 4.0);
        self.next_wait = self.next_wait.saturating_mul(2);
        tracing::warn!("{outage} (trying again in {:.1} s)", wait.as_secs_f64());
        tokio::time::sleep(wait).await;
        Ok(())
    }

    /// Takes the outage off the current ones, and keeps the length of the next wait.
    pub fn withdraw(&self) {
        if let Some(outages) = &self.retry.outages {
            outages.current.lock().remove(&self.number);
        }
    }

    /// Reports the outage, and fails once it has lasted too long.
    pub fn check(&self, outage: &Error) -> Result<()> {
        if let Some(outages) = &self.retry.outages {
            outages.current.lock().insert(self.number, outage.to_string());
        }
        match self.retry.give_up_after {
            Some(limit) if self.began.elapsed() >= limit => {
                Err(Error::GaveUp(format!("{outage} (gave up after {})", humantime::format_duration(limit))))
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Backoff {
    fn drop(&mut self) {
        self.withdraw();
    }
}
