//! A consumer group seen from outside, which is all that `positions` needs of a log.

use std::time::SystemTime;

use async_trait::async_trait;

use super::{Partition, Position};
use crate::Result;

/// One partition: what the log holds, and how far the group has come.
#[derive(Debug, Clone)]
pub struct Standing {
    pub partition: Partition,
    /// What the source would put in a [`Position`] of this partition now.
    pub identity: Option<String>,
    pub oldest: u64,
    /// The offset that the next record will get.
    pub end: u64,
    /// Its offset is that of the next record to read.
    pub stored: Option<Position>,
}

/// Reads nothing as a member of the group.
#[async_trait]
pub trait Group: Send + Sync {
    /// Every partition that the source would read, in order of topic and number. Changes nothing.
    async fn survey(&self) -> Result<Vec<Standing>>;

    /// How many live members it has.
    async fn members(&self) -> Result<usize>;

    /// The offset of the first record stamped at or after `time`, if there is one.
    async fn offset_at(&self, standing: &Standing, time: SystemTime) -> Result<Option<u64>>;

    /// Makes each offset, which lies within `oldest..=end`, the next that the group reads.
    async fn store(&self, offsets: &[(Standing, u64)]) -> Result<()>;
}
