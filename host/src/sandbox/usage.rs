//! What each stage's instances use.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Role;

#[derive(Debug, Default)]
pub struct Usage {
    /// Processor time within calls, the capabilities' included.
    pub nanoseconds: AtomicU64,
    /// Of the instances that are alive.
    pub memory_bytes: AtomicU64,
}

/// Stages that are named alike are counted together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StageName {
    pub role: Role,
    pub connector: String,
    pub sink: Option<String>,
}

#[derive(Debug, Default)]
pub struct Usages(Mutex<Vec<(StageName, Arc<Usage>)>>);

impl Usages {
    pub(super) fn of(&self, name: StageName) -> Arc<Usage> {
        let mut all = self.0.lock();
        let index = all.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            all.push((name, Arc::default()));
            all.len() - 1
        });
        all[index].1.clone()
    }

    pub fn seconds(&self) -> f64 {
        self.0.lock().iter().map(|(_, usage)| usage.nanoseconds.load(Ordering::Relaxed) as f64 / 1e9).sum()
    }

    pub fn all(&self) -> Vec<(StageName, Arc<Usage>)> {
        self.0.lock().clone()
    }
}
