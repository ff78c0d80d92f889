//! The positions of a log's partitions: its group's, and those that sinks store with their data.

use std::sync::Arc;

use super::{Change, Entry, Selection, Target, half_done};
use crate::flow::{Group, Position, Standing};
use crate::lake::{CommitLog, Positions, SinkLogs};
use crate::pipeline::Services;
use crate::retry::Retry;
use crate::sandbox::Sandbox;
use crate::spec::PipelineSpec;
use crate::{Error, Result};

pub struct Log {
    group: Arc<dyn Group>,
    starts_at_latest: bool,
    partitions: Vec<Surveyed>,
    /// The raw lane, and the sinks whose positions only it stores.
    followers: Option<(Arc<CommitLog>, Vec<String>)>,
}

struct Surveyed {
    standing: Standing,
    /// The sinks that store its position, by name.
    sinks: Vec<(String, Arc<CommitLog>)>,
}

impl Log {
    pub async fn find(
        spec: &PipelineSpec,
        sandbox: &Arc<Sandbox>,
        group: Arc<dyn Group>,
        starts_at_latest: bool,
        selection: &Selection,
    ) -> Result<Self> {
        let (sink_logs, mut partitions) = (
            SinkLogs::new(spec, &spec.sinks, None, &Retry::AT_START, Arc::new(Services(sandbox.clone()))),
            Vec::new(),
        );
        for standing in selection.apply(group.survey().await?, |standing| standing.partition.clone())? {
            let logs = sink_logs.of(standing.partition.topic().unwrap_or_default()).await?;
            let sinks = spec.sinks.iter().zip(logs).filter_map(|(sink, log)| Some((sink.name.clone(), log?)));
            partitions.push(Surveyed { standing, sinks: sinks.collect() });
        }
        let names = spec.sinks.iter().filter(|sink| !sink.stores_positions()).map(|sink| sink.name.clone());
        let followers = sink_logs.raw_lane().map(|lane| (lane.clone(), names.collect()));
        Ok(Self { group, starts_at_latest, partitions, followers })
    }

    pub async fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for partition in &self.partitions {
            entries.extend(self.entries_of(partition).await?);
        }
        Ok(entries)
    }

    async fn entries_of(&self, Surveyed { standing, sinks }: &Surveyed) -> Result<Vec<Entry>> {
        let mut entries = vec![self.entry(standing, None, standing.stored.as_ref())];
        for (name, log) in sinks {
            let stored = log.claim(&[standing.partition.key()]).await?.pop().flatten();
            entries.push(self.entry(standing, Some(name), stored.as_ref()));
        }
        let Some((lane, followers)) = &self.followers else { return Ok(entries) };
        for name in followers {
            let stored = lane.follower(name, &standing.partition.key()).await;
            let entry = self.entry(standing, Some(name), stored.as_ref());
            // What the log has dropped is still to be had from the lane.
            let lag = stored.map(|position| standing.end.saturating_sub(position.offset)).or(entry.lag);
            entries.push(Entry { lag, note: Some("kept by the raw lane".to_owned()), ..entry });
        }
        Ok(entries)
    }

    /// A sink without a position begins at the group's, and a group without one where `start` says.
    fn entry(&self, standing: &Standing, sink: Option<&str>, stored: Option<&Position>) -> Entry {
        let Standing { oldest, end, .. } = *standing;
        let (begins, note) = match stored.or(standing.stored.as_ref()) {
            None => (if self.starts_at_latest { end } else { oldest }, None),
            Some(position) if !position.is_akin(&standing.identity) => {
                (oldest, Some("the topic was created again".to_owned()))
            }
            Some(&Position { offset, .. }) if offset < oldest => {
                (oldest, Some(format!("offsets {offset} to {} were deleted unread", oldest - 1)))
            }
            Some(position) if position.offset > end => (oldest, Some("the log was cut back".to_owned())),
            Some(position) => (position.offset, None),
        };
        Entry {
            position: stored.map(|position| position.offset),
            oldest: Some(oldest),
            end: Some(end),
            lag: Some(end.saturating_sub(begins)),
            note,
            ..Entry::of(&standing.partition, sink)
        }
    }

    pub async fn set(&self, target: Target, dry_run: bool) -> Result<Vec<Change>> {
        if let (members @ 1.., false) = (self.group.members().await?, dry_run) {
            return Err(Error::Refused(format!(
                "the group has {members} live member{}, whose next commit would undo the move; stop every instance \
                 first. One that was killed counts until its session has timed out",
                if members == 1 { "" } else { "s" }
            )));
        }
        let (mut offsets, mut changes) = (Vec::new(), Vec::new());
        let mut by_log: Vec<(&Arc<CommitLog>, Positions)> = Vec::new();
        for partition @ Surveyed { standing, sinks } in &self.partitions {
            let offset = self.resolve(standing, target).await?;
            let position = Position::in_log(offset, standing.identity.clone());
            for before in self.entries_of(partition).await? {
                changes.push(Change {
                    after: self.entry(standing, before.sink.as_deref(), Some(&position)),
                    before,
                });
            }
            for (_, log) in sinks {
                let moved = (standing.partition.key(), position.clone());
                match by_log.iter_mut().find(|(known, _)| Arc::ptr_eq(known, log)) {
                    Some((_, positions)) => positions.extend([moved]),
                    None => by_log.push((log, Positions::from([moved]))),
                }
            }
            offsets.push((standing.clone(), offset));
        }
        if !dry_run && !offsets.is_empty() {
            // The group goes first, since Kafka refuses if a member has joined in the meantime.
            self.group.store(&offsets).await?;
            for (log, positions) in by_log {
                log.force(&positions).await.map_err(half_done)?;
            }
        }
        Ok(changes)
    }

    async fn resolve(&self, standing: &Standing, target: Target) -> Result<u64> {
        let Standing { partition, oldest, end, .. } = standing;
        match target {
            Target::Earliest => Ok(*oldest),
            Target::Latest => Ok(*end),
            Target::Offset(offset) if (*oldest..=*end).contains(&offset) => Ok(offset),
            Target::Offset(offset) => Err(Error::Refused(format!(
                "{partition} has no offset {offset}: a position there lies from {oldest} to {end}. Nothing was moved; \
                 `--topic` and `--partition` choose partitions"
            ))),
            Target::Time(time) => Ok(self
                .group
                .offset_at(standing, time)
                .await?
                .map_or(*end, |offset| offset.min(*end).max(*oldest))),
        }
    }
}
