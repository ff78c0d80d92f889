//! Takes one unit through the decoder and the transforms. Units are processed on all threads at once.

use std::sync::Arc;

use cofferdam_data::{Batch, Chunk, Messages, Outcome, Payload};

use super::build::Stages;
use super::route::{Place, Work};
use super::steps::Steps;
use crate::flow::{Blamed, Content, Originals, Provenance, Span, Ticket, Unit};
use crate::sandbox::Decoder;
use crate::{Error, Result};

impl Stages {
    pub async fn process(
        self: Arc<Self>,
        decoder: Option<Arc<Decoder>>,
        Unit { span, content }: Unit,
        ticket: Ticket,
        places: Vec<Box<dyn Place>>,
    ) -> Result<()> {
        let (mut raw, mut chunk) = (None, None);
        let (records, originals) = match (content, &decoder) {
            (Content::Messages(messages), _) => {
                let batch = raw.insert(Arc::new(Batch::one_to_one(Payload::Raw(*messages))));
                self.tally.read.add(batch.origins.len());
                (batch.origins.len(), Originals::Messages(batch.clone()))
            }
            (Content::Chunk(piece, bytes), Some(decoder)) => {
                chunk = Some((piece.clone(), bytes.clone()));
                (piece.records as usize, Originals::Chunk(decoder.clone(), piece, bytes))
            }
            (Content::Chunk(..), None) => {
                return Err(Error::Internal("a file was split without a decoder".into()));
            }
            (Content::Nothing, _) => (0, Originals::NotKept),
        };
        let originals = if self.dead_letters.is_empty() { Originals::NotKept } else { originals };
        let span = Arc::new(Span { ordinal: self.entered.add(records), originals, ..span });
        let messages = raw.as_ref().and_then(|raw| raw.payload.messages());
        let steps = Steps {
            source: Provenance { span: &span, messages },
            ticket: &ticket,
            retry: &self.retry,
            rejections: &self.rejections,
            filtered: &self.tally.filtered,
        };
        let batches = match (&decoder, &raw, chunk) {
            (Some(decoder), Some(raw), _) => {
                steps.run(decoder.as_ref(), vec![self.without_tombstones(&span, raw.clone())?]).await?
            }
            (Some(decoder), _, Some((chunk, bytes))) => {
                self.decode_chunk(&span, &ticket, decoder, &chunk, &bytes).await?
            }
            _ => raw.iter().cloned().collect(),
        };
        let batches = steps.transform(&self.transforms, batches).await?;
        let work = Work { span: &span, batches: &batches, source: messages, ticket: &ticket };
        // No sink gets a batch until every sink has accepted it.
        let mut packed = Vec::with_capacity(places.len());
        for place in places {
            packed.push(place.pack(&work).await?);
        }
        packed.into_iter().for_each(|send| send());
        ticket.acknowledge();
        Ok(())
    }

    async fn decode_chunk(
        &self,
        span: &Span,
        ticket: &Ticket,
        decoder: &Decoder,
        chunk: &Chunk,
        bytes: &[u8],
    ) -> Result<Vec<Arc<Batch>>> {
        let outcome = self.retry.run(|| decoder.decode_chunk(chunk, bytes)).await;
        let Outcome { batches, rejects, skipped } =
            outcome.map_err(|error| error.at(span.place(0, chunk.records - 1)))?;
        self.tally.read.add(chunk.records as usize - skipped.len());
        self.tally.ignored.add(skipped.len());
        if !rejects.is_empty() {
            let origins: &Vec<u32> = &(0..chunk.records).collect();
            let blamed = Blamed { stage: &decoder.stage.label, span, ticket, origins, input: None };
            self.rejections.handle(blamed, rejects).await?;
        }
        Ok(batches.into_iter().map(Arc::new).collect())
    }

    fn without_tombstones(&self, span: &Span, raw: Arc<Batch>) -> Result<Arc<Batch>> {
        let Some(Messages { values, .. }) =
            raw.payload.messages().filter(|messages| messages.values.validity.is_some())
        else {
            return Ok(raw);
        };
        let (tombstones, origins): (Vec<u32>, Vec<u32>) =
            raw.origins.iter().partition(|&&index| values.is_null(index as usize));
        if self.refuse_tombstones && !tombstones.is_empty() {
            let place = span.place_of(&tombstones[..1]);
            return Err(Error::Damaged(format!(
                "{place}: the message is a tombstone, and `tombstones` is `fail`"
            )));
        }
        self.tally.tombstones.add(tombstones.len());
        Ok(Arc::new(Batch { payload: raw.payload.take(&origins), origins }))
    }
}
