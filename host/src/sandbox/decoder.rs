//! Calls a decoder, and checks what it returns.

use std::sync::Arc;

use cofferdam_data::{Chunk, Foresight, Messages, Outcome, Shape};

use super::bindings::decoder::{self as bindings, ChunkParam, Guest};
use super::instance::{Instance, call};
use super::pool::Pool;
use super::{Stage, convert};
use crate::Result;

/// Accounting takes memory for each record, whether or not it has any bytes.
pub(super) const MAX_CHUNK_RECORDS: u32 = 1 << 24;

pub struct Decoder {
    pub stage: Arc<Stage>,
    /// The shape of all its output, where the options settle that.
    pub shape: Option<Shape>,
    /// Whether its files are read by their index, and not split.
    pub indexed: bool,
    options: String,
    pool: Pool<Guest>,
}

impl Decoder {
    pub async fn open(stage: Arc<Stage>, threads: usize) -> Result<Self> {
        let (options, indexed) = (stage.options.to_string(), stage.manifest.indexed);
        Self::open_with(stage, options, indexed, threads).await
    }

    /// The decoder of an encoder's own component.
    pub(super) async fn of_encoder(stage: Arc<Stage>, options: String, threads: usize) -> Result<Self> {
        let indexed = stage.connector.describe(super::Role::Decoder).await?.indexed;
        Self::open_with(stage, options, indexed, threads).await
    }

    async fn open_with(stage: Arc<Stage>, options: String, indexed: bool, threads: usize) -> Result<Self> {
        let mut decoder = Self { stage, shape: None, indexed, options, pool: Pool::new(threads) };
        let (instance, tag) = decoder.open_instance().await?;
        let schema = tag.map(|tag| convert::lift_row_schema(tag, &decoder.stage.grants.schemas)).transpose();
        decoder.shape = schema.map_err(|fault| decoder.stage.breach(fault))?.map(Shape::Rows);
        decoder.pool.add(instance);
        Ok(decoder)
    }

    async fn open_instance(&self) -> Result<(Instance<Guest>, Option<u32>)> {
        let mut instance = self.stage.instantiate::<Guest>().await?;
        let tag = self.stage.settle(call!(instance, call_open(&self.options)))?;
        Ok((instance, tag))
    }

    pub(super) async fn new_instance(&self) -> Result<Instance<Guest>> {
        Ok(self.open_instance().await?.0)
    }

    pub async fn decode(&self, messages: &Messages) -> Result<Outcome> {
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let outcome = self.stage.settle(call!(guest, call_decode(self.stage.lower_messages(messages))))?;
        self.stage.verify(outcome, messages.len(), self.shape.as_ref())
    }

    pub async fn decode_chunk(&self, chunk: &Chunk, content: &[u8]) -> Result<Outcome> {
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let reply = call!(guest, call_decode_chunk(lower(chunk), content));
        self.stage.verify(self.stage.settle(reply)?, chunk.records as usize, self.shape.as_ref())
    }

    /// The bytes of these records of a chunk, for dead letters.
    pub async fn originals(
        &self,
        chunk: &Chunk,
        content: &[u8],
        wanted: &[u32],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let reply = call!(guest, call_originals(lower(chunk), content, wanted));
        Some(self.stage.settle(reply)?)
            .filter(|originals| originals.len() == wanted.len())
            .ok_or_else(|| self.stage.breach("it must give one original for each record that is asked for"))
    }

    /// A splitter has an instance to itself, since it sees each file's bytes in order.
    pub async fn splitter(&self) -> Result<Splitter> {
        Ok(Splitter { stage: self.stage.clone(), instance: self.new_instance().await?, unsplit: 0 })
    }
}

fn lower(chunk: &Chunk) -> ChunkParam<'_> {
    let Chunk { bytes, records, first_line, ref lines, ref context } = *chunk;
    ChunkParam { bytes, records, first_line, lines, context }
}

pub struct Splitter {
    stage: Arc<Stage>,
    instance: Instance<Guest>,
    /// Bytes that it has seen, and that no chunk covers yet.
    unsplit: usize,
}

impl Splitter {
    pub async fn begin_file(&mut self, chunk_bytes: usize) -> Result<Foresight> {
        self.unsplit = 0;
        Ok(match self.stage.settle(call!(self.instance, call_begin_file(chunk_bytes as u32)))? {
            bindings::Foresight::None => Foresight::None,
            bindings::Foresight::Wanted => Foresight::Wanted,
            bindings::Foresight::Needed => Foresight::Needed,
        })
    }

    /// Whether it wants more. The file has ended when there are no bytes.
    pub async fn look_ahead(&mut self, bytes: &[u8]) -> Result<bool> {
        let last = bytes.is_empty();
        Ok(self.stage.settle(call!(self.instance, call_look_ahead(bytes, last)))? && !last)
    }

    /// The chunks lie within the bytes seen, and with `last`, cover them all.
    pub async fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let found = self.stage.settle(call!(self.instance, call_split(bytes, last)))?;
        self.unsplit += bytes.len();
        let mut chunks = Vec::with_capacity(found.len());
        for chunk in found {
            let left = self
                .unsplit
                .checked_sub(chunk.bytes as usize)
                .filter(|_| chunk.bytes > 0 || chunk.records == 0);
            self.unsplit =
                left.ok_or_else(|| self.stage.breach("a chunk has no bytes, or more than were given"))?;
            if chunk.records > MAX_CHUNK_RECORDS {
                return Err(self.stage.breach(format!("a chunk has more than {MAX_CHUNK_RECORDS} records")));
            }
            if !chunk.lines.is_empty() && chunk.lines.len() != chunk.records as usize {
                return Err(self.stage.breach("a chunk must give the line of each record, or of none"));
            }
            let bindings::ChunkResult { bytes, records, first_line, lines, context } = chunk;
            chunks.push(Chunk { bytes, records, first_line, lines, context });
        }
        if last && self.unsplit > 0 {
            return Err(self
                .stage
                .breach(format!("the file's last {} bytes are not accounted for", self.unsplit)));
        }
        Ok(chunks)
    }
}
