//! The source's consumer groups, one for each topic, as `positions` sees them.

use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use iggy_binary_protocol::{WireName, WirePollingStrategy};

use super::ghosts;
use super::pool::Pool;
use super::topic::{Topic, wire_name};
use super::watcher::find_topics;
use crate::flow::{Group, Partition, Position, Standing};
use crate::spec::IggySourceSpec;
use crate::{Error, Result};

pub struct IggyGroup {
    pool: Pool,
    name: WireName,
    topics: Vec<Topic>,
}

impl IggyGroup {
    pub async fn connect(spec: &IggySourceSpec) -> Result<Self> {
        let pool = Pool::new(&spec.server, 1, None);
        Ok(Self { topics: find_topics(spec, &pool).await?, name: wire_name(&spec.group)?, pool })
    }
}

fn locate(standing: &Standing) -> Result<(Topic, u32)> {
    match &standing.partition {
        Partition::Iggy { stream, topic, index } => Ok((Topic::new(stream, topic)?, *index as u32)),
        other => Err(Error::Internal(format!("{other} is not Iggy's"))),
    }
}

#[async_trait]
impl Group for IggyGroup {
    async fn survey(&self) -> Result<Vec<Standing>> {
        let mut standings = Vec::new();
        for topic in &self.topics {
            let has_group = ghosts::has_group(&self.pool, topic, &self.name).await?;
            for (index, extent) in topic.required_layout(&self.pool).await?.partitions {
                let oldest = topic.oldest(&self.pool, index, &extent).await?;
                // Offset 0 cannot be stored, so a group without an offset is at the oldest record.
                let stored =
                    topic.stored(&self.pool, &self.name, index).await?.or(has_group.then_some(oldest));
                standings.push(Standing {
                    partition: topic.partition(index),
                    identity: extent.identity(),
                    oldest,
                    end: extent.end,
                    stored: stored.map(|offset| Position::in_log(offset, extent.identity())),
                });
            }
        }
        Ok(standings)
    }

    async fn members(&self) -> Result<usize> {
        let mut most = 0;
        for topic in &self.topics {
            most = most.max(
                topic.group(&self.pool, &self.name).await?.map_or(0, |group| group.members_count as usize),
            );
        }
        Ok(most)
    }

    /// Goes by the time at which the server appended each message.
    async fn offset_at(&self, standing: &Standing, time: SystemTime) -> Result<Option<u64>> {
        let (topic, index) = locate(standing)?;
        let micros = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let from = WirePollingStrategy::timestamp(micros.try_into().unwrap_or(u64::MAX));
        Ok(topic.poll(&self.pool, index, from, 1).await?.first()?.map(|message| message.offset))
    }

    /// Iggy takes a group's offsets only from the member that holds the partition, so this joins for
    /// as long as it stores.
    async fn store(&self, offsets: &[(Standing, u64)]) -> Result<()> {
        let mut joined = None;
        for (standing, next) in offsets {
            let (topic, index) = locate(standing)?;
            if joined.replace(topic.clone()).as_ref() != Some(&topic) {
                topic.join(&self.pool, &self.name).await?;
            }
            if !topic.store(&self.pool, &self.name, index, *next).await? {
                return Err(Error::Refused(format!(
                    "Iggy did not take the offset of {}; stop the instances that read it, and try again",
                    standing.partition
                )));
            }
        }
        self.pool.disconnect();
        Ok(())
    }
}
