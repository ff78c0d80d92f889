//! Turns deliveries into finished files, within a budget of memory however many partitions there are.
//!
//! Rows wait in a pile for each schema and partition. A pile that is large enough, or the largest when memory is
//! short, is encoded on any thread and appended to its partition's file. Only a few files are open at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use cofferdam_data::{Batch, Group, Reject, Shape};
use tokio_util::task::AbortOnDropHandle;

use super::committer::DataFile;
use super::file_format::{FileFormat, OpenFile, Parcel};
use super::pile::{Origin, Pile, Ranges};
use super::{Slot, Upload};
use crate::Result;
use crate::flow::{Blamed, Delivery, Rejections, Ticket};

const MAX_CLOSING: usize = 4;

type Task<T> = AbortOnDropHandle<Result<T>>;
/// The index of a shape, and a partition.
type Key = (usize, Slot);

/// Where a set's files go.
#[async_trait]
pub trait Shelf: Send + Sync {
    /// Gives the new file's path too.
    async fn create(&self, slot: &Slot, header: Vec<u8>) -> Result<(String, Box<dyn Upload>)>;
}

pub struct FileSet {
    format: Arc<FileFormat>,
    shelf: Arc<dyn Shelf>,
    /// Names the sink in a reject.
    stage: String,
    rejections: Rejections,
    shapes: Vec<Shape>,
    piles: BTreeMap<Key, Pile>,
    /// In the order in which they must reach their files.
    encoding: VecDeque<(Key, Task<(Pile, Group)>)>,
    /// The one that was used last comes last.
    open: Vec<(Key, OpenFile)>,
    closing: VecDeque<Task<DataFile>>,
    closed: Vec<DataFile>,
    tickets: Vec<Ticket>,
    /// Of the piles, waiting or being encoded.
    piled_memory: usize,
    piled_bytes: usize,
    /// Of the originals that their rows keep for dead letters.
    kept_memory: Arc<AtomicUsize>,
    written_bytes: usize,
    pub rows: usize,
}

/// A set whose rows are all in files.
pub struct Drained {
    set: FileSet,
}

impl FileSet {
    pub fn new(format: Arc<FileFormat>, shelf: Arc<dyn Shelf>, sink: &str, rejections: Rejections) -> Self {
        let (shapes, piles, encoding, open, closing, closed, tickets, kept_memory) = Default::default();
        Self {
            format,
            shelf,
            stage: format!("sink `{sink}`"),
            rejections,
            shapes,
            piles,
            encoding,
            open,
            closing,
            closed,
            tickets,
            piled_memory: 0,
            piled_bytes: 0,
            kept_memory,
            written_bytes: 0,
            rows: 0,
        }
    }

    /// About what its files will hold.
    pub fn bytes(&self) -> usize {
        self.written_bytes + (self.piled_bytes as f64 * *self.format.ratio.lock()) as usize
    }

    pub fn deliveries(&self) -> usize {
        self.tickets.len()
    }

    pub fn files_closed(&self) -> usize {
        self.closed.len()
    }

    /// `slot` is for records that were not routed.
    pub async fn add(
        &mut self,
        Delivery { span, start, parcels, ticket }: Delivery<Parcel>,
        slot: &Slot,
    ) -> Result<()> {
        let origin = Arc::new(Origin::new(span, start, self.tickets.len(), &self.kept_memory));
        self.tickets.push(ticket);
        for parcel in parcels {
            match parcel {
                Parcel::Block(shape, block) => {
                    let key = self.key(shape, slot.clone());
                    self.rows += block.records as usize;
                    self.append(key, Group { block, summary: Vec::new() }, [&origin]).await?;
                }
                Parcel::Rows(batch, groups) => {
                    let all = || vec![(slot.clone(), (0..batch.origins.len() as u32).collect())];
                    self.pile_up(&batch, groups.unwrap_or_else(all), &origin).await?;
                }
            }
        }
        drop(origin);
        while self.encoding.front().is_some_and(|(_, task)| task.is_finished()) {
            self.settle_oldest().await?;
        }
        self.make_room().await
    }

    fn key(&mut self, shape: Shape, slot: Slot) -> Key {
        let known = self.shapes.iter().position(|known| *known == shape);
        (
            known.unwrap_or_else(|| {
                self.shapes.push(shape);
                self.shapes.len() - 1
            }),
            slot,
        )
    }

    async fn pile_up(
        &mut self,
        batch: &Arc<Batch>,
        groups: Vec<(Slot, Vec<u32>)>,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let (format, shape) = (self.format.clone(), batch.payload.shape());
        let wanted = format.group_bytes(&shape).await?.unwrap_or(usize::MAX);
        let full_bytes = wanted.min(format.memory_for_rows() / 3).min(format.max_file_bytes);
        for (slot, records) in groups {
            let (key, mut rest) = (self.key(shape.clone(), slot), &records[..]);
            self.rows += records.len();
            while !rest.is_empty() {
                let pile = self.piles.entry(key.clone()).or_default();
                let (before, taken);
                (taken, rest) = rest.split_at(rest.len().min(format.max_file_rows - pile.rows));
                before = (pile.memory, pile.bytes);
                pile.add(batch, taken, origin);
                self.piled_memory += pile.memory - before.0;
                self.piled_bytes += pile.bytes - before.1;
                if pile.bytes >= full_bytes || pile.rows == format.max_file_rows {
                    self.begin_encoding(key.clone()).await?;
                }
            }
        }
        Ok(())
    }

    async fn make_room(&mut self) -> Result<()> {
        let budget = self.format.memory_for_rows();
        let used = |set: &Self| set.piled_memory + set.kept_memory.load(Ordering::Relaxed);
        while used(self) > budget && !self.encoding.is_empty() {
            self.settle_oldest().await?;
        }
        if used(self) <= budget {
            return Ok(());
        }
        let mut by_size: Vec<_> = self.piles.iter().map(|(key, pile)| (pile.memory, key.clone())).collect();
        by_size.sort_unstable();
        while used(self) > budget / 4 * 3
            && let Some((memory, key)) = by_size.pop()
        {
            self.begin_encoding(key).await?;
            // Small piles are encoded a few at a time, and a large one is enough.
            if memory > budget / 16 || by_size.is_empty() {
                self.settle_all().await?;
            }
        }
        Ok(())
    }

    async fn begin_encoding(&mut self, key: Key) -> Result<()> {
        let Some(mut pile) = self.piles.remove(&key) else { return Ok(()) };
        if self.encoding.len() >= self.format.max_open_files.min(64) {
            self.settle_oldest().await?;
        }
        let (format, shape) = (self.format.clone(), self.shapes[key.0].clone());
        let encode = async move {
            let place = || {
                pile.sources
                    .first()
                    .map(|(origin, records)| origin.span.place_of(records) + " and later records")
            };
            let group = format
                .retry
                .run(|| format.encode(&shape, &pile))
                .await
                .map_err(|error| error.at(place().unwrap_or_default()))?;
            *format.ratio.lock() = group.block.bytes.len() as f64 / pile.bytes.max(1) as f64;
            pile.drop_rows();
            Ok((pile, group))
        };
        self.encoding.push_back((key, AbortOnDropHandle::new(tokio::spawn(encode))));
        Ok(())
    }

    async fn settle_all(&mut self) -> Result<()> {
        while !self.encoding.is_empty() {
            self.settle_oldest().await?;
        }
        Ok(())
    }

    async fn settle_oldest(&mut self) -> Result<()> {
        let Some((key, task)) = self.encoding.pop_front() else { return Ok(()) };
        let ((pile, group), mut first) = (task.await??, 0);
        self.piled_memory -= pile.memory;
        self.piled_bytes -= pile.bytes;
        for (origin, origins) in pile.sources.iter().filter(|_| !group.block.rejects.is_empty()) {
            let own = first..first + origins.len() as u32;
            let rejects = group.block.rejects.iter().filter(|reject| own.contains(&reject.index));
            let rejects =
                rejects.map(|reject| Reject { index: reject.index - first, ..reject.clone() }).collect();
            let blamed = Blamed {
                stage: &self.stage,
                span: &origin.span,
                ticket: &self.tickets[origin.ticket],
                origins,
                input: None,
            };
            self.rejections.handle(blamed, rejects).await?;
            first = own.end;
        }
        let origins: Vec<_> = pile.sources.iter().map(|(origin, _)| origin).collect();
        self.append(key, group, origins).await
    }

    async fn append<'a>(
        &mut self,
        key: Key,
        Group { block, summary }: Group,
        origins: impl IntoIterator<Item = &'a Arc<Origin>>,
    ) -> Result<()> {
        if block.records == 0 {
            return Ok(());
        }
        let has_room = |OpenFile { file, .. }: &OpenFile| {
            let (rows, bytes) =
                (file.rows as usize + block.records as usize, file.bytes as usize + block.bytes.len());
            rows <= self.format.max_file_rows && bytes <= self.format.max_file_bytes
        };
        let current = self
            .open
            .iter()
            .position(|(known, _)| *known == key)
            .map(|index| (has_room(&self.open[index].1), index));
        let mut open = match current {
            Some((true, index)) => self.open.remove(index).1,
            _ => {
                if let Some(index) = current
                    .map(|(_, full)| full)
                    .or((self.open.len() >= self.format.max_open_files).then_some(0))
                {
                    self.begin_closing(index).await?;
                }
                self.create(&key).await?
            }
        };
        open.upload.append(&block.bytes).await?;
        open.file.rows += u64::from(block.records);
        open.file.bytes += block.bytes.len() as u64;
        open.summaries.extend(Some(summary).filter(|summary| !summary.is_empty()));
        origins.into_iter().for_each(|origin| open.ranges.cover(&origin.key, &origin.range));
        self.written_bytes += block.bytes.len();
        self.open.push((key, open));
        Ok(())
    }

    async fn create(&mut self, key: &Key) -> Result<OpenFile> {
        let (shape, slot, ranges) = (self.shapes[key.0].clone(), key.1.clone(), Ranges::default());
        let header = self.format.header(&shape, &ranges).await?;
        let (header_bytes, (path, upload)) = (header.len(), self.shelf.create(&slot, header).await?);
        let file = DataFile { path, slot, shape, rows: 0, bytes: header_bytes as u64, columns: Vec::new() };
        Ok(OpenFile { file, upload, header_bytes, summaries: Vec::new(), ranges })
    }

    /// Opens the slot's file, which then exists even if it gets no row.
    pub async fn open_file(&mut self, shape: Shape, slot: Slot) -> Result<()> {
        let key = self.key(shape, slot);
        let file = self.create(&key).await?;
        self.open.push((key, file));
        Ok(())
    }

    async fn begin_closing(&mut self, index: usize) -> Result<()> {
        if self.closing.len() >= MAX_CLOSING
            && let Some(oldest) = self.closing.pop_front()
        {
            self.closed.push(oldest.await??);
        }
        self.closing.push_back(AbortOnDropHandle::new(tokio::spawn(
            self.format.clone().close(self.open.remove(index).1),
        )));
        Ok(())
    }

    /// Encodes all that is waiting, which frees the budget for the next set.
    pub async fn drain(mut self) -> Result<Drained> {
        while let Some(key) = self.piles.keys().next().cloned() {
            self.begin_encoding(key).await?;
        }
        self.settle_all().await.map(|()| Drained { set: self })
    }
}

impl Drained {
    /// Makes the files durable, and hands back the deliveries' tickets.
    pub async fn close(self) -> Result<(Vec<DataFile>, Vec<Ticket>)> {
        let Self { mut set } = self;
        while !set.open.is_empty() {
            set.begin_closing(0).await?;
        }
        for task in std::mem::take(&mut set.closing) {
            set.closed.push(task.await??);
        }
        Ok((set.closed, set.tickets))
    }
}
