//! Runs a span's batches through stages, and keeps every origin pointing at a source record.

use std::sync::Arc;

use cofferdam_data::{Batch, Outcome, Reject};
use futures::future::BoxFuture;

use crate::error::Fault;
use crate::flow::{Blamed, Counter, Policy, Provenance, Rejections, Ticket};
use crate::retry::Retry;
use crate::sandbox::{Decoder, Expressions, Stage, Transform};
use crate::{Error, Result};

/// A stage that turns a batch into an outcome, and can do so for any part of it.
pub trait Step: Sync {
    fn stage(&self) -> &Stage;
    fn call<'a>(&'a self, input: &'a Batch, source: Provenance<'a>) -> BoxFuture<'a, Result<Outcome>>;
}

impl Step for Decoder {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn call<'a>(&'a self, input: &'a Batch, _: Provenance<'a>) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            self.decode(
                input.payload.messages().ok_or_else(|| Error::Internal("rows were decoded again".into()))?,
            )
            .await
        })
    }
}

impl Step for Transform {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn call<'a>(&'a self, input: &'a Batch, source: Provenance<'a>) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(
            async move { self.apply(&input.payload, &|column| source.column(column, &input.origins)).await },
        )
    }
}

pub struct Steps<'a> {
    pub source: Provenance<'a>,
    pub ticket: &'a Ticket,
    pub retry: &'a Retry,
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

    pub async fn run(&self, step: &dyn Step, inputs: Vec<Arc<Batch>>) -> Result<Vec<Arc<Batch>>> {
        let mut outputs = Vec::new();
        for input in inputs.into_iter().filter(|input| !input.payload.is_empty()) {
            let outcome = match self.retry.run(|| step.call(&input, self.source)).await {
                Ok(outcome) => outcome,
                Err(error) => return Err(self.locate(step, &input, error).await),
            };
            if matches!(self.rejections.policy, Policy::LastResort) && !outcome.skipped.is_empty() {
                return Err(step
                    .stage()
                    .refusal("this left out a dead letter, and its sink must take every one".into()));
            }
            self.filtered.add(outcome.skipped.len());
            self.reject(step.stage(), &input, outcome.rejects).await?;
            for mut batch in outcome.batches {
                batch.origins.iter_mut().for_each(|origin| *origin = input.origins[*origin as usize]);
                outputs.push(Arc::new(batch));
            }
        }
        Ok(outputs)
    }

    /// Keeps the records for which the condition holds.
    pub async fn filter(&self, condition: &Expressions, inputs: Vec<Arc<Batch>>) -> Result<Vec<Arc<Batch>>> {
        let mut outputs = Vec::new();
        for input in inputs.into_iter().filter(|input| !input.payload.is_empty()) {
            let columns = |column| self.source.column(column, &input.origins);
            let kept = self.retry.run(|| condition.evaluate(&input.payload, &columns)).await;
            let kept = kept.map_err(|error| error.at(self.source.span.place_of(&input.origins)))?;
            self.filtered.add(input.origins.len() - kept.records.len() - kept.rejects.len());
            self.reject(condition.stage(), &input, kept.rejects).await?;
            outputs.push(match kept.records.len() == input.origins.len() {
                true => input.clone(),
                false => Arc::new(input.take(&kept.records)),
            });
        }
        Ok(outputs)
    }

    pub async fn reject(&self, stage: &Stage, input: &Batch, rejects: Vec<Reject>) -> Result<()> {
        let (span, ticket, origins) = (self.source.span, self.ticket, &input.origins);
        self.rejections
            .handle(
                Blamed { stage: &stage.label, span, ticket, origins, input: Some(&input.payload) },
                rejects,
            )
            .await
    }

    /// Narrows a crash down to its record, by halving the batch for as long as a half still crashes.
    async fn locate(&self, step: &dyn Step, input: &Batch, error: Error) -> Error {
        let crashed = |error: &Error| matches!(error, Error::Guest { fault: Fault::Trapped(_), .. });
        let mut suspects = 0..input.payload.len();
        'halving: while crashed(&error) && suspects.len() > 1 {
            let middle = suspects.start + suspects.len() / 2;
            for half in [suspects.start..middle, middle..suspects.end] {
                let part = input.take(&half.clone().map(|index| index as u32).collect::<Vec<_>>());
                if step.call(&part, self.source).await.as_ref().is_err_and(crashed) {
                    suspects = half;
                    continue 'halving;
                }
            }
            break;
        }
        error.at(self.source.span.place_of(&input.origins[suspects]))
    }
}
