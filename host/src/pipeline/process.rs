//! Takes one unit through the decoder and the transforms. Units are processed on all threads at once.

use std::sync::Arc;

use cofferdam_data::{Batch, Chunk, Messages, Outcome, Payload};
use futures::future::BoxFuture;

use super::build::Stages;
use super::route::{Place, Work};
use crate::error::Fault;
use crate::flow::{Content, Counter, Rejections, Span, Ticket, Unit};
use crate::retry::Retry;
use crate::sandbox::{Decoder, Stage, Transform};
use crate::{Error, Result};

impl Stages {
    pub async fn process(
        self: Arc<Self>,
        unit: Unit,
        ticket: Ticket,
        places: Vec<Box<dyn Place>>,
    ) -> Result<()> {
        let span = Arc::new(unit.span);
        let steps = Steps {
            span: &span,
            retry: self.retry,
            rejections: &self.rejections,
            filtered: &self.tally.filtered,
        };
        let mut source = None;
        let batches = match (unit.content, &self.decoder) {
            (Content::Messages(messages), decoder) => {
                self.tally.read.add(messages.len());
                let raw = source.insert(Arc::new(Batch::one_to_one(Payload::Raw(*messages)))).clone();
                match decoder {
                    Some(decoder) => {
                        steps.run(decoder.as_ref(), vec![self.without_tombstones(&span, raw)?]).await?
                    }
                    None => vec![raw],
                }
            }
            (Content::Chunk(chunk, bytes), Some(decoder)) => {
                self.decode_chunk(&span, decoder, &chunk, &bytes).await?
            }
            (Content::Chunk(..), None) => {
                return Err(Error::Internal("a file was split without a decoder".into()));
            }
            (Content::Nothing, _) => Vec::new(),
        };
        let batches = steps.transform(&self.transforms, batches).await?;
        let source = source.as_ref().and_then(|raw| raw.payload.messages());
        let work = Work { span: &span, batches: &batches, source, ticket: &ticket };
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
            self.rejections.handle(
                &decoder.stage.label,
                span,
                &(0..chunk.records).collect::<Vec<_>>(),
                rejects,
            )?;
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

/// A stage that turns a payload into an outcome, and can do so for any part of it.
pub trait Step: Sync {
    fn stage(&self) -> &Stage;
    fn call<'a>(&'a self, input: &'a Payload) -> BoxFuture<'a, Result<Outcome>>;
}

impl Step for Decoder {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn call<'a>(&'a self, input: &'a Payload) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            self.decode(input.messages().ok_or_else(|| Error::Internal("rows were decoded again".into()))?)
                .await
        })
    }
}

impl Step for Transform {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn call<'a>(&'a self, input: &'a Payload) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.apply(input))
    }
}

/// Runs steps for one span, and keeps every origin pointing at a source record.
pub struct Steps<'a> {
    pub span: &'a Span,
    pub retry: Retry,
    pub rejections: &'a Rejections,
    pub filtered: &'a Counter,
}

impl Steps<'_> {
    pub async fn transform(
        &self,
        transforms: &[Transform],
        mut batches: Vec<Arc<Batch>>,
    ) -> Result<Vec<Arc<Batch>>> {
        for transform in transforms {
            batches = self.run(transform, batches).await?;
        }
        Ok(batches)
    }

    async fn run(&self, step: &dyn Step, inputs: Vec<Arc<Batch>>) -> Result<Vec<Arc<Batch>>> {
        let mut outputs = Vec::new();
        for input in inputs.into_iter().filter(|input| !input.payload.is_empty()) {
            let outcome = match self.retry.run(|| step.call(&input.payload)).await {
                Ok(outcome) => outcome,
                Err(error) => return Err(self.locate(step, &input, error).await),
            };
            self.filtered.add(outcome.skipped.len());
            self.rejections.handle(&step.stage().label, self.span, &input.origins, outcome.rejects)?;
            for mut batch in outcome.batches {
                batch.origins.iter_mut().for_each(|origin| *origin = input.origins[*origin as usize]);
                outputs.push(Arc::new(batch));
            }
        }
        Ok(outputs)
    }

    /// Narrows a crash down to its record, by halving the batch for as long as a half still crashes.
    async fn locate(&self, step: &dyn Step, input: &Batch, error: Error) -> Error {
        let crashed = |error: &Error| matches!(error, Error::Guest { fault: Fault::Trapped(_), .. });
        let mut suspects = 0..input.payload.len();
        'halving: while crashed(&error) && suspects.len() > 1 {
            let middle = suspects.start + suspects.len() / 2;
            for half in [suspects.start..middle, middle..suspects.end] {
                let part = input.payload.take(&half.clone().map(|index| index as u32).collect::<Vec<_>>());
                if step.call(&part).await.as_ref().is_err_and(crashed) {
                    suspects = half;
                    continue 'halving;
                }
            }
            break;
        }
        error.at(self.span.place_of(&input.origins[suspects]))
    }
}
