//! What the source knows of one topic. It is kept from one reading to the next.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::topic::{Layout, Topic};
use crate::{Error, Result};

/// Who must begin a partition at its oldest record, whatever they have stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rewind {
    Group,
    GroupAndSinks,
}

#[derive(Debug)]
pub struct Log {
    pub topic: Topic,
    /// What it held when the run began; nothing, if it was found later.
    pub at_start: Layout,
    /// Whether a partition without a position begins at its end in `at_start`.
    pub starts_at_latest: bool,
    /// What the watcher saw last; `None` while the topic does not exist.
    pub outlook: watch::Sender<Option<Layout>>,
    /// For when each partition is next assigned.
    pub rewinds: Mutex<HashMap<u32, Rewind>>,
    /// It was replaced during this reading, whose offsets must therefore not be stored.
    pub is_replaced: AtomicBool,
    created: AtomicU64,
    resume_after_gap: bool,
}

impl Log {
    pub fn new(topic: Topic, layout: Layout, resume_after_gap: bool) -> Self {
        Self {
            topic,
            at_start: Layout::default(),
            starts_at_latest: false,
            created: AtomicU64::new(layout.created),
            outlook: watch::Sender::new(Some(layout)),
            rewinds: Mutex::default(),
            is_replaced: AtomicBool::new(false),
            resume_after_gap,
        }
    }

    pub fn rewind(&self, who: Rewind) {
        let outlook = self.outlook.borrow();
        let indexes = outlook.iter().chain([&self.at_start]).flat_map(|layout| layout.partitions.keys());
        self.rewinds.lock().extend(indexes.map(|&index| (index, who)));
    }

    pub fn accept_gap(&self, gap: &str) -> Result<()> {
        if !self.resume_after_gap {
            return Err(Error::Damaged(format!(
                "{gap}. To go on at the oldest record, set `on_gap: resume` on the source"
            )));
        }
        tracing::warn!("{gap}; going on at the oldest record");
        Ok(())
    }

    /// Ends this reading, since offsets no longer mean what they did. A purge hits all partitions, and
    /// may show in only one, so the next reading rewinds them all.
    pub fn replaced<T>(&self, gap: String) -> Result<T> {
        self.is_replaced.store(true, Ordering::Relaxed);
        self.accept_gap(&gap)?;
        self.rewind(Rewind::GroupAndSinks);
        Err(Error::Superseded(gap))
    }

    /// Notices a topic that was created again under its name.
    pub fn check_identity(&self, layout: &Layout) -> Result<()> {
        if self.created.load(Ordering::Relaxed) == layout.created {
            return Ok(());
        }
        self.created.store(layout.created, Ordering::Relaxed);
        self.outlook.send_replace(Some(layout.clone()));
        self.replaced(format!("{} was deleted and created again during the run", self.topic))
    }
}
