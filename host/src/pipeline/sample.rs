//! Where the schema comes with a log's messages, `check --connect` reads the next few of each topic to learn it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::build::Stages;
use super::fit::{Fitting, Known, StageType};
use crate::Result;
use crate::capability::Access;
use crate::flow::{Content, Feed, Item, Source, Ticket, Unit};

/// An empty topic beside a long backlog must not hold the check up.
const READING_TIME: Duration = Duration::from_secs(5);

type Samples = BTreeMap<String, (Box<Unit>, Ticket)>;

impl Stages {
    /// `source` must store nothing, and rejects must be skipped.
    pub async fn check_samples(&self, source: Arc<dyn Source>) -> Result<Vec<StageType>> {
        let Some(shared) = self.decoder.as_ref().filter(|decoders| matches!(decoders.shape(), Ok(None)))
        else {
            return Ok(Vec::new());
        };
        let (samples, mut fitting) =
            (take_samples(source).await?, Fitting::new(Access::ReadOnly, self.retry.clone()));
        if samples.is_empty() {
            tracing::warn!("no message is waiting, so nothing was checked against a schema");
        }
        for (topic, (unit, ticket)) in samples {
            let decoder =
                if self.is_per_topic() { self.decoder_for_topic().await? } else { Some(shared.clone()) };
            let prepared = self.prepare(decoder, *unit, &ticket).await?;
            for sink in self.sinks.iter().filter(|sink| sink.spec.lane.is_none()) {
                let mut shapes = Vec::new();
                for batch in sink.approach.pass(&prepared.work(&ticket), 0).await? {
                    let shape = batch.payload.shape();
                    if !shapes.contains(&shape) {
                        shapes.push(shape);
                    }
                }
                for shape in shapes {
                    let outlet = sink.for_topic(&topic).await?;
                    let fitted = outlet.fit(&fitting, &Known::Shape(shape.clone())).await;
                    fitted.map_err(|error| error.in_topic(&topic))?;
                    fitting.note(format!("{}, next from {topic}", sink.label()), shape);
                }
            }
        }
        Ok(fitting.types)
    }
}

async fn take_samples(source: Arc<dyn Source>) -> Result<Samples> {
    let (stop, topics, mut samples) = (CancellationToken::new(), source.topics(), Samples::new());
    let (feed, mut branches) = Feed::new(stop.clone(), false);
    let reading = AbortOnDropHandle::new(tokio::spawn(source.clone().read(feed)));
    let collect = async {
        let mut items = branches.recv().await?.items;
        while !topics.iter().all(|topic| samples.contains_key(topic)) {
            if let Item::Unit(unit, ticket) = items.recv().await?
                && let (Content::Messages(_), Some(topic)) =
                    (&unit.content, unit.span.lease.partition.topic())
            {
                samples.entry(topic.to_owned()).or_insert((unit, ticket));
            }
        }
        Some(())
    };
    _ = timeout(READING_TIME, collect).await;
    stop.cancel();
    // It starts at the group's offsets, so its complaint need not hold for sinks that store their own.
    if let Err(error) = reading.await? {
        tracing::warn!("{error}");
    }
    source.close().await.map(|()| samples)
}
