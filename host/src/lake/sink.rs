//! Gathers blocks into staged files, and commits them together with the positions that they reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cofferdam_data::{Batch, Block, Kind, Reject, Shape, SourceRange};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::commit_log::Staged;
use super::store::Upload;
use super::{CommitLog, Folders, Positions};
use crate::Result;
use crate::flow::{
    Delivery, Ending, Inbox, Mail, Packed, Partition, Provenance, Rejections, Sink, SinkTally, Ticket,
    Witness,
};
use crate::retry::Retry;
use crate::sandbox::Encoder;
use crate::spec::BatchSpec;

const RANGES_KEY: &str = "cofferdam.ranges";
/// A header is written before its ranges are known, so it keeps this much room for them.
const RANGES_ROOM: usize = 1024;
/// Bounds on what waits for one commit, whatever the batch settings.
const MAX_OPEN_FILES: usize = 32;
const MAX_FILES: usize = 1000;
const MAX_TICKETS: usize = 50_000;

pub struct LakeSink {
    log: Arc<CommitLog>,
    encoder: Encoder,
    folders: Option<Folders>,
    retry: Retry,
    max_rows: usize,
    max_bytes: usize,
    max_wait: Duration,
}

/// All that the next commit will cover.
#[derive(Default)]
struct Pending {
    /// One for each schema and folder, the oldest first.
    files: Vec<OpenFile>,
    /// Those that had to make room for others.
    closed: Vec<Staged>,
    positions: Positions,
    tickets: Vec<Ticket>,
    witnesses: Vec<Arc<dyn Witness>>,
    is_from_log: bool,
    rows: usize,
    bytes: usize,
    due: Option<Instant>,
}

struct OpenFile {
    shape: Shape,
    staged: Staged,
    upload: Box<dyn Upload>,
    ranges: BTreeMap<String, SourceRange>,
}

/// One batch, as a block for each of its folders.
pub struct Parcel {
    shape: Shape,
    blocks: Vec<(String, Block)>,
}

impl LakeSink {
    pub fn new(
        log: Arc<CommitLog>,
        encoder: Encoder,
        folders: Option<Folders>,
        batch: BatchSpec,
        retry: Retry,
    ) -> Self {
        let max_rows = batch.max_rows.unwrap_or(usize::MAX);
        let max_bytes = batch.max_bytes.unwrap_or(128 << 20);
        Self {
            log,
            encoder,
            folders,
            retry,
            max_rows,
            max_bytes,
            max_wait: batch.max_wait.unwrap_or(Duration::from_secs(60)),
        }
    }

    async fn add(&self, pending: &mut Pending, delivery: Delivery<Parcel>) -> Result<()> {
        let Delivery { span, start, parcels, ticket } = delivery;
        let key = span.lease.partition.key();
        let blocks: Vec<_> = parcels
            .iter()
            .flat_map(|parcel| parcel.blocks.iter().map(|block| (&parcel.shape, block)))
            .collect();
        for (shape, (folder, block)) in blocks {
            if block.records == 0 {
                continue;
            }
            let index = self.file_for(pending, shape, folder).await?;
            let file = &mut pending.files[index];
            file.upload.append(&block.bytes).await?;
            file.ranges.entry(key.clone()).or_insert_with(|| span.range(start, 0)).end = span.end.offset;
            pending.rows += block.records as usize;
            pending.bytes += block.bytes.len();
        }
        if span.lease.partition != Partition::DeadLetters {
            pending.positions.insert(key, span.end.clone());
        }
        pending.tickets.push(ticket);
        pending.is_from_log = !matches!(span.lease.partition, Partition::File(_));
        if let Some(witness) = &span.lease.witness
            && !pending.witnesses.iter().any(|known| Arc::ptr_eq(known, witness))
        {
            pending.witnesses.push(witness.clone());
        }
        pending.due.get_or_insert_with(|| Instant::now() + self.max_wait);
        Ok(())
    }

    /// The index among the open files.
    async fn file_for(&self, pending: &mut Pending, shape: &Shape, folder: &str) -> Result<usize> {
        if let Some(index) =
            pending.files.iter().position(|file| file.staged.folder == folder && file.shape == *shape)
        {
            return Ok(index);
        }
        if pending.files.len() >= MAX_OPEN_FILES {
            pending.closed.push(self.close(pending.files.remove(0)).await?);
        }
        let (staged, ranges) =
            (Staged { name: self.log.stage().await, folder: folder.to_owned() }, BTreeMap::new());
        let header = self.header(shape, &ranges).await?;
        let upload = self.log.store.upload(&self.log.staged_path(&staged.name), header).await?;
        pending.files.push(OpenFile { shape: shape.clone(), staged, upload, ranges });
        Ok(pending.files.len() - 1)
    }

    async fn close(&self, file: OpenFile) -> Result<Staged> {
        file.upload.finish(self.header(&file.shape, &file.ranges).await?).await?;
        Ok(file.staged)
    }

    fn is_full(&self, pending: &Pending) -> bool {
        pending.rows >= self.max_rows
            || pending.bytes >= self.max_bytes
            || pending.closed.len() >= MAX_FILES
            || pending.tickets.len() >= MAX_TICKETS
    }

    async fn header(&self, shape: &Shape, ranges: &BTreeMap<String, SourceRange>) -> Result<Vec<u8>> {
        let mut json =
            serde_json::json!({ "version": 1, "ranges": ranges.values().collect::<Vec<_>>() }).to_string();
        json.extend(std::iter::repeat_n(' ', RANGES_ROOM.saturating_sub(json.len())));
        let metadata = [(RANGES_KEY, json.as_str())];
        self.retry.run(|| self.encoder.header(shape, &metadata)).await
    }

    async fn commit(
        self: Arc<Self>,
        pending: Pending,
        tally: Arc<SinkTally>,
        rejections: Rejections,
        complete: bool,
    ) -> Result<()> {
        rejections.settle_letters().await;
        for witness in &pending.witnesses {
            witness.confirm().await?;
        }
        let mut staged = pending.closed;
        for file in pending.files {
            staged.push(self.close(file).await?);
        }
        // Files are replaced once all of them have been read again. A log has no end to wait for.
        let replace = complete || (pending.is_from_log && !staged.is_empty());
        self.log.commit(pending.positions, &staged, &self.encoder.stage.name, replace).await?;
        tally.written.add(pending.rows);
        pending.tickets.into_iter().for_each(Ticket::acknowledge);
        Ok(())
    }
}

#[async_trait]
impl Sink for LakeSink {
    type Parcel = Parcel;

    fn check_kind(&self, kind: Kind) -> Result<()> {
        self.encoder.stage.check_accepts(kind)
    }

    async fn plan(&self, input: &Shape) -> Result<Option<Shape>> {
        if let Some(folders) = &self.folders {
            folders.plan(input).await?;
        }
        self.encoder.plan(input).await.map(Some)
    }

    async fn pack(&self, batch: &Arc<Batch>, source: Provenance<'_>) -> Result<Packed<Parcel>> {
        let Some(folders) = &self.folders else {
            let Packed { parcel: (shape, block), rejects } =
                Packed::block(&self.encoder, &batch.payload).await?;
            return Ok(Packed { parcel: Parcel { shape, blocks: vec![(String::new(), block)] }, rejects });
        };
        let grouped = folders.group(batch, source).await?;
        let (mut blocks, mut rejects) = (Vec::new(), grouped.rejects);
        for (folder, records) in grouped.records {
            let mut block = self.encoder.block(&batch.payload.take(&records)).await?;
            let in_batch = |reject: Reject| Reject { index: records[reject.index as usize], ..reject };
            rejects.extend(block.rejects.drain(..).map(in_batch));
            blocks.push((folder, block));
        }
        Ok(Packed { parcel: Parcel { shape: batch.payload.shape(), blocks }, rejects })
    }

    async fn deliver(self: Arc<Self>, mut inbox: Inbox<Self::Parcel>) -> Result<()> {
        // At most one commit runs, while the next one's files are written.
        let (mut pending, mut committing) = (Pending::default(), JoinSet::<Result<()>>::new());
        loop {
            let mail = tokio::select! {
                biased;
                Some(committed) = committing.join_next() => { committed??; continue }
                () = sleep_until(pending.due.unwrap_or_else(Instant::now)), if pending.due.is_some() => Mail::Flush,
                mail = inbox.next() => mail,
            };
            let ending = match mail {
                Mail::Delivery(delivery) => {
                    self.add(&mut pending, delivery).await?;
                    if !self.is_full(&pending) {
                        continue;
                    }
                    None
                }
                Mail::Flush => None,
                Mail::End(ending) => Some(ending),
            };
            committing.join_next().await.transpose()?.transpose()?;
            let commit = self.clone().commit(
                std::mem::take(&mut pending),
                inbox.tally.clone(),
                inbox.rejections.clone(),
                ending == Some(Ending::Complete),
            );
            match ending {
                Some(Ending::Failed) => return Ok(()),
                Some(_) => return commit.await,
                None => drop(committing.spawn(commit)),
            }
        }
    }
}
