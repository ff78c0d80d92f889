//! `watch`: goes on looking for files that are new, or have changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::framer::Reader;
use super::listing::is_gone;
use super::{FileSource, Listed, report_waiting};
use crate::Result;
use crate::flow::{Feed, Item, Lease, Stamp};

/// What is known of a file that is there.
struct Seen {
    stamp: Option<Stamp>,
    /// Whether it has been dealt with since it got that stamp.
    is_taken: bool,
    /// What `ready` has it wait for.
    awaited: Option<String>,
    /// Of its last reading.
    lease: Option<Arc<Lease>>,
}

impl FileSource {
    /// Returns once the feed has stopped. A local file is taken when two looks have found it the same, since it may
    /// still be being written.
    pub(super) async fn watch(&self, interval: Duration, reader: &mut Reader<'_>, feed: &Feed) -> Result<()> {
        let mut seen = HashMap::<String, Seen>::new();
        while let Some(listed) = feed.stop.run_until_cancelled(self.lister.list()).await {
            let (mut before, mut ready) = (std::mem::take(&mut seen), Vec::new());
            for file in listed?.into_iter().filter(|file| file.stamp.is_some()) {
                let earlier = before.remove(&file.name);
                let is_same = earlier.as_ref().is_some_and(|earlier| earlier.stamp == file.stamp);
                let was_taken = is_same && earlier.as_ref().is_some_and(|earlier| earlier.is_taken);
                let awaited = if was_taken { None } else { self.lister.awaited(&file).await? };
                if let Some(reason) = &awaited
                    && earlier.as_ref().is_none_or(|earlier| earlier.awaited != awaited)
                {
                    report_waiting(&file, reason);
                }
                let is_ready = (is_same || file.object.is_some()) && awaited.is_none();
                seen.insert(
                    file.name.clone(),
                    Seen {
                        stamp: file.stamp,
                        is_taken: is_ready,
                        awaited,
                        lease: earlier.and_then(|earlier| earlier.lease),
                    },
                );
                ready.extend((is_ready && !was_taken).then_some(file));
            }
            // One that is gone may come back before its position is stored.
            let unsettled = before
                .into_iter()
                .filter(|(_, gone)| gone.lease.as_ref().is_some_and(|lease| !lease.is_settled()));
            seen.extend(unsettled.map(|(name, gone)| (name, Seen { stamp: None, ..gone })));
            self.take(ready, &mut seen, reader, feed).await?;
            feed.stop.run_until_cancelled(tokio::time::sleep(interval)).await;
        }
        Ok(())
    }

    async fn take(
        &self,
        ready: Vec<Listed>,
        seen: &mut HashMap<String, Seen>,
        reader: &mut Reader<'_>,
        feed: &Feed,
    ) -> Result<()> {
        if ready.is_empty() {
            return Ok(());
        }
        // A file is compared with its stored position, so that must be up to date.
        let is_pending = |file: &Listed| {
            seen.get(&file.name).and_then(|seen| seen.lease.as_ref()).is_some_and(|lease| !lease.is_settled())
        };
        if ready.iter().any(is_pending)
            && let Some(room) = feed.room().await
        {
            room.send(Item::Flush);
        }
        while ready.iter().any(is_pending) {
            let Some(()) = feed.stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(20))).await
            else {
                return Ok(());
            };
        }
        self.commit().await?;
        let due = match self.survey(ready).await {
            Err(error) if is_gone(&error) => {
                seen.values_mut().for_each(|seen| seen.is_taken = false);
                return Ok(());
            }
            surveyed => surveyed?,
        };
        for due in due {
            let lease = due.lease();
            seen.entry(due.file.name.clone()).and_modify(|seen| seen.lease = Some(lease.clone()));
            match self.read_file(&due, &lease, reader, feed).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if is_gone(&error) => {
                    tracing::warn!("{} was removed before it could be read", lease.partition)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
