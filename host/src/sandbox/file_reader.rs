//! Reads a whole file through a decoder, on one thread.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::BytesMut;
use cofferdam_data::{Chunk, Foresight, Piece};

use super::bindings::decoder::Guest;
use super::decoder::MAX_CHUNK_RECORDS;
use super::instance::{Instance, call};
use super::{Decoder, Splitter};
use crate::capability::input::InputFile;
use crate::{Error, Result};

const PIECE_BYTES: usize = 256 << 10;

/// For a decoder whose files have an index.
pub struct IndexedReader {
    decoder: Arc<Decoder>,
    instance: Instance<Guest>,
    left: u64,
}

impl IndexedReader {
    pub async fn new(decoder: Arc<Decoder>) -> Result<Self> {
        Ok(Self { instance: decoder.new_instance().await?, decoder, left: 0 })
    }

    /// Gives the count of the file's records. Those before `first` are passed over.
    pub async fn open(&mut self, file: InputFile, first: u64, piece_bytes: usize) -> Result<u64> {
        let size = file.size();
        self.instance.store.data_mut().input = Some(file);
        let records = self
            .decoder
            .stage
            .settle(call!(self.instance, call_open_file(size, first, piece_bytes as u32)))?;
        self.left = records.saturating_sub(first);
        Ok(records)
    }

    pub async fn next(&mut self) -> Result<Option<Piece>> {
        if self.left == 0 {
            self.instance.store.data_mut().input = None;
            return Ok(None);
        }
        let Decoder { stage, shape, .. } = &*self.decoder;
        let piece = stage.settle(call!(self.instance, call_read_piece()))?;
        if !(1..=self.left.min(MAX_CHUNK_RECORDS.into())).contains(&u64::from(piece.records)) {
            return Err(stage.breach(format!("it read {} records, with {} left", piece.records, self.left)));
        }
        self.left -= u64::from(piece.records);
        let outcome = stage.verify(piece.outcome, piece.records as usize, shape.as_ref())?;
        Ok(Some(Piece { records: piece.records, outcome }))
    }
}

/// For any decoder.
pub enum FileReader {
    Indexed(Box<IndexedReader>),
    Split(Box<SplitFile>),
}

pub struct SplitFile {
    decoder: Arc<Decoder>,
    splitter: Splitter,
    file: InputFile,
    /// `None` once the splitter has seen the end.
    offset: Option<u64>,
    pending: BytesMut,
    chunks: VecDeque<Chunk>,
}

impl FileReader {
    pub async fn open(decoder: Arc<Decoder>, file: InputFile) -> Result<Self> {
        if decoder.indexed {
            let mut reader = IndexedReader::new(decoder).await?;
            reader.open(file, 0, PIECE_BYTES).await?;
            return Ok(Self::Indexed(Box::new(reader)));
        }
        let (mut splitter, pending, chunks) = (decoder.splitter().await?, BytesMut::new(), VecDeque::new());
        let (mut is_looking, mut offset) = (splitter.begin_file(PIECE_BYTES).await? != Foresight::None, 0);
        while is_looking {
            let bytes = read_piece(&file, offset)?;
            offset += bytes.len() as u64;
            is_looking = splitter.look_ahead(&bytes).await?;
        }
        Ok(Self::Split(Box::new(SplitFile { decoder, splitter, file, offset: Some(0), pending, chunks })))
    }

    pub async fn next(&mut self) -> Result<Option<Piece>> {
        match self {
            Self::Indexed(reader) => reader.next().await,
            Self::Split(file) => file.next().await,
        }
    }
}

impl SplitFile {
    async fn next(&mut self) -> Result<Option<Piece>> {
        loop {
            while let Some(chunk) = self.chunks.pop_front() {
                let content = self.pending.split_to(chunk.bytes as usize);
                if chunk.records > 0 {
                    let outcome = self.decoder.decode_chunk(&chunk, &content).await?;
                    return Ok(Some(Piece { records: chunk.records, outcome }));
                }
            }
            let Some(offset) = self.offset else { return Ok(None) };
            let bytes = read_piece(&self.file, offset)?;
            self.offset = (!bytes.is_empty()).then_some(offset + bytes.len() as u64);
            self.chunks = self.splitter.split(&bytes, self.offset.is_none()).await?.into();
            self.pending.extend_from_slice(&bytes);
        }
    }
}

/// Empty at the file's end.
fn read_piece(file: &InputFile, offset: u64) -> Result<Vec<u8>> {
    let length = (file.size() - offset).min(PIECE_BYTES as u64);
    file.read(offset, length as usize, PIECE_BYTES).map_err(|why| Error::Damaged(why.to_string()))
}
