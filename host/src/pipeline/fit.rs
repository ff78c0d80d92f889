//! Checks that each stage takes what the one before it gives, before any data moves.

use std::fmt;

use cofferdam_data::{Kind, Messages, Shape};

use super::build::Stages;
use crate::Result;
use crate::capability::Access;
use crate::retry::Retry;
use crate::sandbox::Transform;

/// One line of `cofferdam check`.
#[derive(Debug, Clone)]
pub struct StageType {
    pub stage: String,
    pub payload: String,
}

/// What is known of a payload at the start.
#[derive(Clone)]
pub enum Known {
    Shape(Shape),
    /// It is one of these. Its schema is checked before the first record that has it.
    Kinds(Vec<Kind>),
}

impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape(shape) => shape.fmt(f),
            Self::Kinds(kinds) => {
                let kinds: Vec<String> = kinds.iter().map(Kind::to_string).collect();
                write!(f, "{} (the schema comes with the data)", kinds.join(" or "))
            }
        }
    }
}

pub struct Fitting {
    access: Access,
    retry: Retry,
    pub types: Vec<StageType>,
}

impl Fitting {
    pub fn note(&mut self, stage: impl ToString, payload: impl ToString) {
        self.types.push(StageType { stage: stage.to_string(), payload: payload.to_string() });
    }

    /// Gives `None` where the answer needs a schema that is not known yet, or a network that is not allowed.
    pub async fn plan<'a, T, F: Future<Output = Result<T>>>(
        &self,
        input: &'a Known,
        accepts: impl Fn(Kind) -> Result<()>,
        plan: impl Fn(&'a Shape) -> F,
    ) -> Result<Option<T>> {
        match input {
            Known::Kinds(kinds) => {
                kinds.iter().map(|&kind| accepts(kind)).reduce(Result::or).transpose().map(|_| None)
            }
            Known::Shape(shape) => match self.access {
                Access::Offline => plan(shape)
                    .await
                    .map(Some)
                    .or_else(|error| if error.is_outage() { Ok(None) } else { Err(error) }),
                Access::ReadOnly => Retry::AT_START.run(|| plan(shape)).await.map(Some),
                Access::Full => self.retry.run(|| plan(shape)).await.map(Some),
            },
        }
    }

    pub async fn through(&mut self, transforms: &[Transform], mut known: Known) -> Result<Known> {
        for transform in transforms {
            let stage = &transform.stage;
            let planned =
                self.plan(&known, |kind| stage.check_accepts(kind), |shape| transform.plan(shape)).await?;
            known = planned.map_or_else(|| Known::Kinds(stage.manifest.produces.clone()), Known::Shape);
            self.note(&stage.label, &known);
        }
        Ok(known)
    }

    pub fn access(&self) -> Access {
        self.access
    }
}

impl Stages {
    pub async fn fit(&self, access: Access) -> Result<Vec<StageType>> {
        let mut fitting = Fitting { access, retry: self.retry, types: Vec::new() };
        let mut known = Known::Shape(Shape::Raw);
        fitting.note(format!("source `{}`", self.source_name), &known);
        if let Some(decoder) = &self.decoder {
            // Its options may suit only files, or only messages.
            let try_input = |_| async {
                match self.splits_files {
                    true => decoder.splitter().await?.begin_file(1).await,
                    false => decoder.decode(&Messages::default()).await.map(drop),
                }
            };
            fitting.plan(&known, |_| Ok(()), try_input).await?;
            known = decoder.shape.clone().map_or(Known::Kinds(vec![Kind::Rows]), Known::Shape);
            fitting.note(&decoder.stage.label, &known);
        }
        let known = fitting.through(&self.transforms, known).await?;
        for outlet in &self.outlets {
            outlet.fit(&mut fitting, known.clone()).await?;
        }
        Ok(fitting.types)
    }
}
