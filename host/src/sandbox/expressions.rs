//! SQL expressions that the host needs the values of: `when`, keys and headers.

use std::sync::Arc;

use cofferdam_data::{Batch, Outcome, Payload, Reject, Rows, Schema, Shape};

use super::{SourceColumns, Stage, Transform};
use crate::Result;

/// Works on any payload. Undecoded messages count as rows without columns, so only their metadata can be named.
pub struct Expressions(Transform);

pub struct Evaluated {
    pub values: Rows,
    /// The input record of each row. They ascend.
    pub records: Vec<u32>,
    pub rejects: Vec<Reject>,
}

impl Expressions {
    pub async fn open(stage: Arc<Stage>, threads: usize) -> Result<Self> {
        Transform::open(stage, threads).await.map(Self)
    }

    pub fn stage(&self) -> &Stage {
        &self.0.stage
    }

    pub async fn plan(&self, input: &Shape) -> Result<Arc<Schema>> {
        let input = if let Shape::Rows(_) = input { input.clone() } else { Shape::Rows(Arc::default()) };
        match self.0.plan(&input).await? {
            Shape::Rows(schema) => Ok(schema),
            _ => Err(self.stage().breach("expressions must give rows")),
        }
    }

    /// As `evaluate`, where every record must get a value or be rejected.
    pub async fn values(&self, input: &Payload, source: SourceColumns<'_>) -> Result<Evaluated> {
        let evaluated = self.evaluate(input, source).await?;
        match evaluated.records.len() + evaluated.rejects.len() == input.len() {
            true => Ok(evaluated),
            false => Err(self.stage().breach("it gave no value for a record")),
        }
    }

    pub async fn evaluate(&self, input: &Payload, source: SourceColumns<'_>) -> Result<Evaluated> {
        let schema = self.plan(&input.shape()).await?;
        let bare = Payload::Rows(Rows { schema: Arc::default(), len: input.len(), columns: Vec::new() });
        let Outcome { mut batches, rejects, .. } =
            self.0.apply(if input.rows().is_some() { input } else { &bare }, source).await?;
        let last =
            batches.pop().unwrap_or_else(|| Batch::one_to_one(Payload::Rows(Rows::with_capacity(schema, 0))));
        match last.payload {
            Payload::Rows(values) if batches.is_empty() && last.origins.is_sorted_by(|a, b| a < b) => {
                Ok(Evaluated { values, records: last.origins, rejects })
            }
            _ => Err(self.stage().breach("expressions must give one batch, with at most one row a record")),
        }
    }
}
