//! The Iggy source: a member of each topic's consumer group, which stores only what every sink has
//! acknowledged.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use iggy_binary_protocol::{WireName, codes};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::ghosts::has_group;
use super::log::{Log, Rewind};
use super::member::Member;
use super::pool::{Pool, TIMEOUT, on_network};
use super::topic::wire_name;
use super::watcher::{find_topics, watch};
use crate::flow::{Feed, Position, Reading, Source, Tally};
use crate::lake::{Positions, SinkLogs};
use crate::retry::Retry;
use crate::spec::IggySourceSpec;
use crate::{Error, Result};

/// The server drops a member that has been silent for longer than its heartbeat interval.
const PING_INTERVAL: Duration = Duration::from_secs(3);

pub struct Connections {
    pub group: WireName,
    /// One connection, which is the member of every topic's group.
    pub member: Pool,
    pub watcher: Pool,
    pub polls: Pool,
}

/// What lasts from `read` until `close`.
struct Session {
    members: Vec<Arc<tokio::sync::Mutex<Member>>>,
    _pings: AbortOnDropHandle<()>,
}

pub struct IggySource {
    pub(super) spec: IggySourceSpec,
    pub(super) reading: Reading,
    pub(super) sink_logs: Arc<SinkLogs>,
    pub(super) tally: Arc<Tally>,
    pub(super) connections: Arc<Connections>,
    pub(super) logs: Mutex<Vec<Arc<Log>>>,
    /// With `--from-start`, each partition's oldest record at the start of the run.
    pub oldest: Positions,
    session: Mutex<Option<Session>>,
}

impl IggySource {
    /// Finds the topics and where they end. Changes nothing.
    pub async fn open(
        spec: IggySourceSpec,
        reading: Reading,
        sink_logs: Arc<SinkLogs>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        on_network(async move {
            let (pool, group) = (Pool::new(&spec.server, 1, None), wire_name(&spec.group)?);
            let (mut logs, mut oldest) = (Vec::new(), Positions::new());
            for topic in find_topics(&spec, &pool).await? {
                let layout = topic.required_layout(&pool).await?;
                let mut log = Log::new(topic, layout.clone(), spec.resume_after_gap);
                // An empty partition can store no offset. Where the group exists, a partition without
                // one may have been empty when an earlier run started, so all that it holds is unread.
                log.starts_at_latest = spec.start_at_latest && !has_group(&pool, &log.topic, &group).await?;
                if reading.from_start {
                    log.rewind(Rewind::Group);
                    for (&index, extent) in &layout.partitions {
                        let offset = Retry::AT_START.run(|| log.topic.oldest(&pool, index, extent)).await?;
                        let start = Position::in_log(offset, extent.identity());
                        oldest.insert(log.topic.partition(index).key(), start);
                    }
                }
                log.at_start = layout;
                logs.push(Arc::new(log));
            }
            if logs.is_empty() {
                tracing::warn!("no topic of Iggy at {} matches `topic_pattern` yet", pool.address());
            }
            let connections = Arc::new(Connections {
                group,
                member: Pool::new(&spec.server, 1, Some(reading.retry.clone())),
                watcher: pool.with_retry(reading.retry.clone()),
                polls: Pool::new(&spec.server, spec.server.connections, Some(reading.retry.clone())),
            });
            let (logs, session) = (Mutex::new(logs), Mutex::default());
            Ok(Self { spec, reading, sink_logs, tally, connections, logs, oldest, session })
        })
        .await
    }

    /// Returns at the end that `--until-end` asks for.
    async fn read_all(self: &Arc<Self>, feed: &Feed) -> Result<()> {
        let pings = tokio::spawn(ping(self.connections.clone(), self.reading.look_only));
        *self.session.lock() = Some(Session { members: Vec::new(), _pings: AbortOnDropHandle::new(pings) });
        let mut running = JoinSet::new();
        let start = |running: &mut JoinSet<_>, log| {
            let (member, feed) =
                (Arc::new(tokio::sync::Mutex::new(Member::new(self.clone(), log))), feed.clone());
            self.session.lock().iter_mut().for_each(|session| session.members.push(member.clone()));
            running.spawn(async move { member.lock().await.run(feed).await });
        };
        let known = self.logs.lock().clone();
        known.into_iter().for_each(|log| start(&mut running, log));
        let (found, mut finds) = mpsc::unbounded_channel();
        let mut watching = std::pin::pin!(watch(self, found));
        while !(self.reading.until_end && running.is_empty()) {
            tokio::select! {
                ended = &mut watching => return ended,
                Some(log) = finds.recv() => start(&mut running, log),
                Some(ended) = running.join_next() => ended??,
            }
        }
        Ok(())
    }
}

/// Keeps the membership while the members wait for the sinks.
async fn ping(connections: Arc<Connections>, look_only: bool) {
    while !look_only && connections.member.request(codes::PING_CODE, Bytes::new()).await.is_ok() {
        tokio::time::sleep(PING_INTERVAL).await;
    }
}

#[async_trait]
impl Source for IggySource {
    fn topics(&self) -> Vec<String> {
        self.logs.lock().iter().map(|log| log.topic.name.as_str().to_owned()).collect()
    }

    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        on_network(async move {
            Ok(feed.stop.run_until_cancelled(self.read_all(&feed)).await.transpose()?.is_some())
        })
        .await
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        let Some(session) = self.session.lock().take() else { return Ok(()) };
        on_network(async move {
            let mut outcome = Ok(());
            for member in &session.members {
                let stored = timeout(TIMEOUT, async { member.lock().await.store_last().await }).await;
                outcome = outcome.and(stored.map_err(|_| {
                    Error::Outage(
                        "Iggy did not confirm the last commit, so the next run may repeat records".into(),
                    )
                })?);
            }
            // That ends the memberships, which the others then need not wait for.
            self.connections.member.disconnect();
            outcome
        })
        .await
    }
}
