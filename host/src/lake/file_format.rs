//! A sink's encoder and limits: how rows become blocks, and how a file begins and ends.

use std::sync::Arc;

use cofferdam_data::{Batch, Block, Footer, Group, Reject, Shape};
use parking_lot::Mutex;

use super::committer::DataFile;
use super::pile::{Pile, Ranges};
use super::{Slot, Upload};
use crate::Result;
use crate::flow::Packed;
use crate::retry::Retry;
use crate::sandbox::Encoder;

const RANGES_KEY: &str = "cofferdam.ranges";
/// A header is written before its ranges are known, so it keeps this much room for them.
const RANGES_ROOM: usize = 1024;
/// The share of `memory` that stands for one open file, which buffers a quarter to a half of it.
const MEMORY_PER_FILE: usize = 32 << 20;

pub struct FileFormat {
    pub encoder: Encoder,
    pub retry: Retry,
    pub memory: usize,
    pub max_open_files: usize,
    pub max_file_rows: usize,
    pub max_file_bytes: usize,
    /// Whether a file's metadata names the source's records in it.
    pub names_ranges: bool,
    /// Of the last pile: its encoded size, as a share of its size.
    pub(super) ratio: Mutex<f64>,
}

/// One batch, on its way to a set.
pub enum Parcel {
    Block(Shape, Block),
    /// Without groups, all its records go together.
    Rows(Arc<Batch>, Option<Vec<(Slot, Vec<u32>)>>),
}

impl FileFormat {
    /// By default, `memory` lets every thread encode.
    pub fn new(encoder: Encoder, retry: Retry, memory: Option<usize>, threads: usize) -> Self {
        let memory = memory.unwrap_or(threads.max(2) * (128 << 20));
        let (max_open_files, max_file_rows, max_file_bytes) =
            (memory / MEMORY_PER_FILE, usize::MAX, usize::MAX);
        Self {
            encoder,
            retry,
            memory,
            max_open_files,
            max_file_rows,
            max_file_bytes,
            names_ranges: true,
            ratio: 1.0.into(),
        }
    }

    /// Where a batch makes a block by itself, it is encoded at once, while it is in this core's cache.
    pub async fn pack(&self, batch: &Arc<Batch>) -> Result<Packed<Parcel>> {
        let shape = batch.payload.shape();
        if self.encoder.group_bytes(&shape).await?.is_some() || self.max_file_rows < usize::MAX {
            return Ok(Packed { parcel: Parcel::Rows(batch.clone(), None), rejects: Vec::new() });
        }
        let mut block = self.encoder.block(&batch.payload).await?;
        Ok(Packed { rejects: std::mem::take(&mut block.rejects), parcel: Parcel::Block(shape, block) })
    }

    /// The encoder may have to plan anew, for a shape that has been out of use.
    pub(super) async fn group_bytes(&self, shape: &Shape) -> Result<Option<usize>> {
        self.retry.run(|| self.encoder.group_bytes(shape)).await
    }

    /// The rest is for the encoder's instances, which hold a copy of what they encode, and for open files.
    pub(super) fn memory_for_rows(&self) -> usize {
        self.memory / 8 * 3
    }

    pub(super) async fn encode(&self, shape: &Shape, pile: &Pile) -> Result<Group> {
        let (payloads, mut group) = (pile.payloads(), Group::default());
        if self.encoder.group_bytes(shape).await?.is_some() {
            return self.encoder.group(shape, &payloads).await;
        }
        for payload in payloads {
            let (block, all) = (self.encoder.block(payload).await?, &mut group.block);
            let before = all.records + all.rejects.len() as u32;
            all.rejects.extend(
                block.rejects.into_iter().map(|reject| Reject { index: reject.index + before, ..reject }),
            );
            all.bytes.extend(block.bytes);
            all.records += block.records;
        }
        Ok(group)
    }

    fn ranges_text(ranges: &Ranges) -> String {
        serde_json::json!({ "version": 1, "ranges": ranges.0.values().collect::<Vec<_>>() }).to_string()
    }

    pub(super) async fn header(&self, shape: &Shape, ranges: &Ranges) -> Result<Vec<u8>> {
        let padded = format!("{:RANGES_ROOM$}", Self::ranges_text(ranges));
        let metadata = [(RANGES_KEY, padded.as_str())];
        self.retry.run(|| self.encoder.header(shape, &metadata[..usize::from(self.names_ranges)])).await
    }

    pub(super) async fn close(
        self: Arc<Self>,
        OpenFile { mut file, mut upload, header_bytes, summaries, ranges }: OpenFile,
    ) -> Result<DataFile> {
        if self.group_bytes(&file.shape).await?.is_some() {
            let text = Self::ranges_text(&ranges);
            let metadata = [(RANGES_KEY, text.as_str())];
            let footer =
                || self.encoder.footer(&file.shape, &summaries, &metadata[..usize::from(self.names_ranges)]);
            let Footer { bytes, columns } = self.retry.run(footer).await?;
            upload.append(&bytes).await?;
            (file.bytes, file.columns) = (file.bytes + bytes.len() as u64, columns);
        }
        let header = self.header(&file.shape, &ranges).await?;
        file.bytes = file.bytes - header_bytes as u64 + header.len() as u64;
        upload.finish(header).await.map(|()| file)
    }
}

pub(super) struct OpenFile {
    pub file: DataFile,
    pub upload: Box<dyn Upload>,
    pub header_bytes: usize,
    pub summaries: Vec<Vec<u8>>,
    pub ranges: Ranges,
}
