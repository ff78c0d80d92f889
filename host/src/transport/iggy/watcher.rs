//! Finds the topics, and watches their ends. Iggy has no request that waits for a message, and asking
//! about a whole topic, or a whole stream, costs far less than polling each of its partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use iggy::prelude::IggyError;
use iggy_binary_protocol::requests::topics::GetTopicsRequest;
use iggy_binary_protocol::responses::topics::GetTopicsResponse;
use iggy_binary_protocol::{WireDecode, WireEncode, WireIdentifier, codes};
use tokio::sync::mpsc;

use super::IggySource;
use super::log::Log;
use super::pool::Pool;
use super::topic::{Topic, unreadable, wire_name};
use crate::flow::{End, now_millis};
use crate::spec::{IggySourceSpec, IggyTopics, MAX_TOPICS};
use crate::terminal::one_line;
use crate::{Error, Result};

/// The pause between two looks is this share of the time since the last change, within `PAUSES`.
const PAUSE_SHARE: f64 = 0.02;
const PAUSES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(200)];
/// From this many named topics on, a stream is listed to find those that changed.
const WORTH_A_LISTING: usize = 4;
/// A listing's totals could stay the same over a change, so now and then they are not believed.
const FULL_LOOK_INTERVAL: Duration = Duration::from_secs(10);

/// Each topic's time of creation, and its counts of partitions, messages and bytes.
type Listing = HashMap<String, [u64; 4]>;

/// `None` if the user may read topics, but not list them.
async fn list(pool: &Pool, stream: &str) -> Result<Option<Listing>> {
    let request = GetTopicsRequest { stream_id: WireIdentifier::String(wire_name(stream)?) };
    let reply = match pool.request(codes::GET_TOPICS_CODE, request.to_bytes()).await? {
        Ok(reply) => GetTopicsResponse::decode_from(&reply).map_err(unreadable)?,
        Err(IggyError::Unauthorized) => return Ok(None),
        Err(error) => return Err(cannot_list(stream, &error)),
    };
    let entries = reply.topics.iter().map(|topic| {
        let totals =
            [topic.created_at, topic.partitions_count.into(), topic.messages_count, topic.size_bytes];
        (topic.name.as_str().to_owned(), totals)
    });
    Ok(Some(entries.collect()))
}

fn cannot_list(stream: &str, error: &IggyError) -> Error {
    Error::Iggy(format!("Iggy refuses to list the topics of stream `{}`: {error}", one_line(stream, 255)))
}

/// In order of stream and name. Those that are named may not exist.
pub async fn find_topics(spec: &IggySourceSpec, pool: &Pool) -> Result<Vec<Topic>> {
    let mut topics = Vec::new();
    for (stream, wanted) in &spec.streams {
        let mut names: Vec<String> = match wanted {
            IggyTopics::Named(names) => names.clone(),
            IggyTopics::Matching(pattern) => {
                let listing = list(pool, stream).await?;
                let listing = listing.ok_or_else(|| cannot_list(stream, &IggyError::Unauthorized))?;
                listing.into_keys().filter(|name| pattern.matches(name)).collect()
            }
        };
        names.sort();
        names.dedup();
        for name in names {
            topics.push(Topic::new(stream, &name)?);
        }
    }
    check_count(topics.len()).map(|()| topics)
}

fn check_count(topics: usize) -> Result<()> {
    match topics <= MAX_TOPICS {
        true => Ok(()),
        false => Err(Error::Refused(format!(
            "a source reads at most {MAX_TOPICS} topics, and more than that match"
        ))),
    }
}

struct Stream<'a> {
    name: &'a str,
    wanted: &'a IggyTopics,
    logs: HashMap<String, Arc<Log>>,
    /// The last, where the stream is listed.
    listing: Option<Listing>,
}

/// Keeps each log's outlook fresh, and sends the topics that a pattern finds to `found`.
pub async fn watch(source: &IggySource, found: mpsc::UnboundedSender<Arc<Log>>) -> Result<()> {
    let mut streams = Vec::new();
    for (name, wanted) in &source.spec.streams {
        let logs = source.logs.lock();
        let own = logs.iter().filter(|log| log.topic.stream.as_str() == name);
        let logs = own.map(|log| (log.topic.name.as_str().to_owned(), log.clone())).collect();
        let is_listed = !matches!(wanted, IggyTopics::Named(names) if names.len() < WORTH_A_LISTING);
        streams.push(Stream { name, wanted, logs, listing: is_listed.then(Listing::new) });
    }
    let (mut changed_at, mut next_full_look) = (Instant::now(), Instant::now());
    loop {
        let in_full = Instant::now() >= next_full_look;
        if in_full {
            next_full_look = Instant::now() + FULL_LOOK_INTERVAL;
        }
        for stream in &mut streams {
            if stream.look(source, in_full, &found).await? {
                changed_at = Instant::now();
            }
        }
        tokio::time::sleep(changed_at.elapsed().mul_f64(PAUSE_SHARE).clamp(PAUSES[0], PAUSES[1])).await;
    }
}

impl Stream<'_> {
    /// Whether any of its topics changed.
    async fn look(
        &mut self,
        source: &IggySource,
        in_full: bool,
        found: &mpsc::UnboundedSender<Arc<Log>>,
    ) -> Result<bool> {
        let pool = &source.connections.watcher;
        let before = self.listing.take();
        if before.is_some() {
            self.listing = list(pool, self.name).await?;
        }
        let mut changed = false;
        for (name, log) in &self.logs {
            let listings = before.as_ref().zip(self.listing.as_ref());
            if in_full || listings.is_none_or(|(before, now)| before.get(name) != now.get(name)) {
                let (time, layout) = (now_millis(), log.topic.layout(pool).await?);
                for (&index, extent) in
                    layout.iter().filter(|_| in_full).flat_map(|layout| &layout.partitions)
                {
                    source
                        .tally
                        .ends
                        .lock()
                        .insert(log.topic.partition(index).key(), End { offset: extent.end, time });
                }
                changed |= log.outlook.send_if_modified(|outlook| {
                    let is_new = *outlook != layout;
                    *outlook = layout;
                    is_new
                });
            }
        }
        let (IggyTopics::Matching(pattern), false) = (self.wanted, source.reading.until_end) else {
            return Ok(changed);
        };
        let listing =
            self.listing.as_ref().ok_or_else(|| cannot_list(self.name, &IggyError::Unauthorized))?;
        for name in listing.keys() {
            let is_known = !in_full && before.as_ref().is_some_and(|before| before.contains_key(name));
            if is_known || self.logs.contains_key(name) || !pattern.matches(name) {
                continue;
            }
            check_count(source.logs.lock().len() + 1)?;
            let topic = Topic::new(self.name, name)?;
            let Some(layout) = topic.layout(pool).await? else { continue };
            tracing::info!("found {topic}");
            let log = Arc::new(Log::new(topic, layout, source.spec.resume_after_gap));
            source.logs.lock().push(log.clone());
            self.logs.insert(name.clone(), log.clone());
            changed |= found.send(log).is_ok();
        }
        Ok(changed)
    }
}
