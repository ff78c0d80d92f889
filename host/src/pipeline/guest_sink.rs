//! Gathers batches into the writes of a sink that is a component.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cofferdam_data::{Batch, Kind, Payload, Receipt, Reject, Shape, SourceRange};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::flow::{
    Blamed, Delivery, Inbox, Mail, Packed, Provenance, Rejections, Sink, SinkTally, Span, Ticket,
};
use crate::retry::Retry;
use crate::sandbox::GuestSink;
use crate::spec::BatchSpec;
use crate::{Error, Result};

/// What follows when the sink refuses a schema or a whole write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnRefusal {
    StopAll,
    /// Its topics wait, and the write is tried again until the table is mended.
    Pause,
    /// Its topics are given up for this run.
    SetAside,
}

pub struct BatchingSink {
    guest: GuestSink,
    on_refusal: OnRefusal,
    retry: Retry,
    max_rows: usize,
    max_bytes: usize,
    max_wait: Duration,
}

/// The records of one write. They are kept until it finishes, since it may have to be repeated.
#[derive(Default)]
struct Write {
    parts: Vec<Part>,
    rows: usize,
    bytes: usize,
    /// Of the originals that its spans keep for dead letters.
    kept_bytes: usize,
    due: Option<Instant>,
}

struct Part {
    batch: Arc<Batch>,
    span: Arc<Span>,
    ticket: Ticket,
}

type Writes = JoinSet<Result<()>>;

impl BatchingSink {
    pub fn new(guest: GuestSink, batch: BatchSpec, retry: Retry, on_refusal: OnRefusal) -> Self {
        // Each table of a template gathers by itself, and there may be many.
        let usual_bytes = if on_refusal == OnRefusal::StopAll { 32 << 20 } else { 4 << 20 };
        let (max_rows, max_bytes) =
            (batch.max_rows.unwrap_or(100_000), batch.max_bytes.unwrap_or(usual_bytes));
        Self {
            guest,
            on_refusal,
            retry,
            max_rows,
            max_bytes,
            max_wait: batch.max_wait.unwrap_or(Duration::from_secs(1)),
        }
    }

    /// Waits while as many writes are in flight as may be, which holds up the source.
    async fn launch(
        self: &Arc<Self>,
        write: &mut Write,
        writes: &mut Writes,
        inbox: &Inbox<Arc<Batch>>,
    ) -> Result<()> {
        let write = std::mem::take(write);
        if write.parts.is_empty() {
            return Ok(());
        }
        if writes.len() >= self.guest.max_in_flight {
            writes.join_next().await.transpose()?.transpose()?;
        }
        writes.spawn(self.clone().write(
            write.parts,
            inbox.tally.clone(),
            inbox.rejections.clone(),
            inbox.stop.clone(),
        ));
        Ok(())
    }

    async fn write(
        self: Arc<Self>,
        parts: Vec<Part>,
        tally: Arc<SinkTally>,
        rejections: Rejections,
        stop: CancellationToken,
    ) -> Result<()> {
        let receipt = self.outlast_refusals(&parts, &stop).await.map_err(|error| {
            let more = if parts.len() > 1 { " and later records" } else { "" };
            error.at(parts[0].span.place_of(&parts[0].batch.origins) + more)
        })?;
        tally.written.add(receipt.written as usize);
        let mut first = 0;
        for Part { batch, span, ticket } in parts {
            let own = first..first + batch.origins.len() as u32;
            let rejects = receipt.rejects.iter().filter(|reject| own.contains(&reject.index));
            let rejects =
                rejects.map(|reject| Reject { index: reject.index - first, ..reject.clone() }).collect();
            let (stage, origins, input) = (&self.guest.stage.label, &batch.origins, Some(&batch.payload));
            rejections
                .handle(Blamed { stage, span: &span, ticket: &ticket, origins, input }, rejects)
                .await?;
            ticket.acknowledge();
            first = own.end;
        }
        Ok(())
    }

    /// A table may take days to be mended, so a run that is stopping does not wait for that.
    async fn outlast_refusals(&self, parts: &[Part], stop: &CancellationToken) -> Result<Receipt> {
        let (ranges, token) = (ranges(parts), format!("{:032x}", fastrand::u128(..)));
        let payloads: Vec<&Payload> = parts.iter().map(|part| &part.batch.payload).collect();
        let write = || async {
            for payload in &payloads {
                self.guest.plan(&payload.shape()).await?;
            }
            self.guest.write(&ranges, &token, &payloads).await
        };
        let mut backoff = self.retry.backoff();
        loop {
            match self.retry.run(write).await {
                // Each further attempt could store some of the rows once more.
                Err(error @ Error::Unfinished(_)) if self.on_refusal == OnRefusal::Pause => {
                    let pause = Error::Outage(format!(
                        "topic {} is paused until the next run: {error}",
                        ranges[0].source
                    ));
                    tracing::error!("{pause}");
                    backoff.check(&pause)?;
                    stop.cancelled().await;
                    return Err(error);
                }
                Err(error) if self.on_refusal == OnRefusal::Pause && error.is_refused_write() => {
                    let pause = Error::Outage(format!("topic {} is paused: {error}", ranges[0].source));
                    stop.run_until_cancelled(backoff.wait(pause)).await.ok_or(error)??;
                }
                outcome => return outcome,
            }
        }
    }

    async fn gather(self: &Arc<Self>, inbox: &mut Inbox<Arc<Batch>>, writes: &mut Writes) -> Result<()> {
        let mut write = Write::default();
        loop {
            let mail = tokio::select! {
                biased;
                Some(finished) = writes.join_next() => { finished??; continue }
                () = sleep_until(write.due.unwrap_or_else(Instant::now)), if write.due.is_some() => Mail::Flush,
                mail = inbox.next() => mail,
            };
            let Mail::Delivery(Delivery { span, parcels, ticket, .. }) = mail else {
                self.launch(&mut write, writes, inbox).await?;
                if let Mail::End(_) = mail { return Ok(()) } else { continue }
            };
            for whole in parcels {
                let mut taken = 0;
                while taken < whole.origins.len() {
                    let batch = slice(&whole, taken, self.max_rows - write.rows);
                    taken += batch.origins.len();
                    write.rows += batch.origins.len();
                    write.bytes += batch.payload.size();
                    write.due.get_or_insert_with(|| Instant::now() + self.max_wait);
                    if write.parts.last().is_none_or(|last| !Arc::ptr_eq(&last.span, &span)) {
                        write.kept_bytes += span.originals.size();
                    }
                    write.parts.push(Part { batch, span: span.clone(), ticket: ticket.clone() });
                    if write.rows >= self.max_rows || write.bytes.max(write.kept_bytes) >= self.max_bytes {
                        self.launch(&mut write, writes, inbox).await?;
                    }
                }
            }
            ticket.acknowledge();
        }
    }
}

#[async_trait]
impl Sink for BatchingSink {
    type Parcel = Arc<Batch>;

    fn check_kind(&self, kind: Kind) -> Result<()> {
        self.guest.stage.check_accepts(kind)
    }

    async fn connect(&self, _read_only: bool) -> Result<()> {
        Retry::AT_START.run(|| self.guest.connect()).await
    }

    async fn plan(&self, input: &Shape) -> Result<Option<Shape>> {
        self.guest.plan(input).await.map(|()| None)
    }

    async fn pack(&self, batch: &Arc<Batch>, _: Provenance<'_>) -> Result<Packed<Arc<Batch>>> {
        // One topic's table must not hold up a batch's way to the sinks that all topics share.
        if self.on_refusal == OnRefusal::StopAll {
            self.guest.plan(&batch.payload.shape()).await?;
        }
        Ok(Packed { parcel: batch.clone(), rejects: Vec::new() })
    }

    async fn deliver(self: Arc<Self>, mut inbox: Inbox<Arc<Batch>>) -> Result<()> {
        let mut writes = Writes::new();
        self.gather(&mut inbox, &mut writes).await?;
        while let Some(finished) = writes.join_next().await {
            finished??;
        }
        Ok(())
    }
}

/// At most `most` records, from the one at `start` on.
fn slice(batch: &Arc<Batch>, start: usize, most: usize) -> Arc<Batch> {
    let end = batch.origins.len().min(start + most);
    if end - start == batch.origins.len() {
        return batch.clone();
    }
    Arc::new(batch.take(&(start as u32..end as u32).collect::<Vec<_>>()))
}

/// For each partition, from the write's first source record to just past its last.
fn ranges(parts: &[Part]) -> Vec<SourceRange> {
    let mut ranges: Vec<SourceRange> = Vec::new();
    for Part { batch, span, .. } in parts {
        let Some((&first, &last)) = batch.origins.first().zip(batch.origins.last()) else { continue };
        let range = span.range(span.offset(first), span.offset(last) + 1);
        match ranges
            .iter_mut()
            .find(|known| (&known.source, known.partition) == (&range.source, range.partition))
        {
            Some(known) => known.end = range.end,
            None => ranges.push(range),
        }
    }
    ranges
}
