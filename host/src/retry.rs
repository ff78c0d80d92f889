//! Repeats work that an outage or a trap interrupted.

use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How many times the same work may end a connector's instance.
const MAX_TRAPS: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retry {
    pub first_wait: Duration,
    pub max_wait: Duration,
    /// `None` waits for as long as the outage lasts.
    pub give_up_after: Option<Duration>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(100),
            max_wait: Duration::from_secs(10),
            give_up_after: None,
        }
    }
}

impl Retry {
    /// For the first contact with a service, where an outage is more likely a wrong address.
    pub const AT_START: Self = Self {
        first_wait: Duration::from_millis(250),
        max_wait: Duration::from_secs(2),
        give_up_after: Some(Duration::from_secs(10)),
    };

    pub fn backoff(self) -> Backoff {
        Backoff { retry: self, began: Instant::now(), next_wait: self.first_wait }
    }

    pub async fn run<T, F: Future<Output = Result<T>>>(self, mut work: impl FnMut() -> F) -> Result<T> {
        let (mut backoff, mut traps) = (self.backoff(), 0);
        loop {
            match work().await {
                Err(error) if error.is_outage() => backoff.wait(error).await?,
                Err(error) if error.is_trap() && traps + 1 < MAX_TRAPS => {
                    traps += 1;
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

/// The waits of one outage: doubling, with jitter so that instances do not return in step.
pub struct Backoff {
    retry: Retry,
    began: Instant,
    next_wait: Duration,
}

impl Backoff {
    /// Reports the outage and waits, or gives up.
    pub async fn wait(&mut self, outage: Error) -> Result<()> {
        self.check(&outage)?;
        let wait = self.next_wait.min(self.retry.max_wait).mul_f64(0.75 + fastrand::f64() / 4.0);
        self.next_wait = self.next_wait.saturating_mul(2);
        tracing::warn!("{outage} (trying again in {:.1} s)", wait.as_secs_f64());
        tokio::time::sleep(wait).await;
        Ok(())
    }

    /// Fails once the outage has lasted too long.
    pub fn check(&self, outage: &Error) -> Result<()> {
        match self.retry.give_up_after {
            Some(limit) if self.began.elapsed() >= limit => {
                Err(Error::Refused(format!("{outage} (gave up after {})", humantime::format_duration(limit))))
            }
            _ => Ok(()),
        }
    }
}
