//! Checks that each stage takes what the one before it gives, before any data moves.

use std::fmt;

use cofferdam_data::{Kind, Messages, Shape};
use futures::future::join_all;

use super::build::Stages;
use super::destination::Destination;
use crate::Result;
use crate::capability::Access;
use crate::lake::raw::lane_schema;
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

impl Known {
    /// Passes if any kind that it may be does.
    pub fn check_kinds(&self, accepts: impl Fn(Kind) -> Result<()>) -> Result<()> {
        match self {
            Self::Shape(shape) => accepts(shape.kind()),
            Self::Kinds(kinds) => {
                kinds.iter().map(|&kind| accepts(kind)).reduce(Result::or).unwrap_or(Ok(()))
            }
        }
    }
}

pub struct Fitting {
    pub access: Access,
    retry: Retry,
    pub types: Vec<StageType>,
}

impl Fitting {
    pub fn new(access: Access, retry: Retry) -> Self {
        Self { access, retry, types: Vec::new() }
    }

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
            Known::Kinds(_) => input.check_kinds(accepts).map(|()| None),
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
}

impl Stages {
    pub async fn fit(&self, access: Access) -> Result<Vec<StageType>> {
        let mut fitting = Fitting::new(access, self.retry.clone());
        let mut known = Known::Shape(Shape::Raw);
        fitting.note(format!("source `{}`", self.source_name), &known);
        if let Some(decoders) = &self.decoder {
            let decoder = &decoders.values;
            // Its options may suit only files, or only messages.
            let try_input = |_| async {
                if let Some(keys) = &decoders.keys {
                    keys.decoder.decode(&Messages::default()).await?;
                }
                match self.splits_files {
                    true if decoder.indexed => Ok(()),
                    true => decoder.splitter().await?.begin_file(1).await.map(drop),
                    false => decoder.decode(&Messages::default()).await.map(drop),
                }
            };
            fitting.plan(&known, |_| Ok(()), try_input).await?;
            known = decoders.shape()?.map_or(Known::Kinds(vec![Kind::Rows]), Known::Shape);
            fitting.note(&decoder.stage.label, &known);
        }
        let known = fitting.through(&self.transforms, known).await?;
        for sink in &self.sinks {
            let input = if sink.spec.lane.is_some() {
                Known::Shape(Shape::Rows(lane_schema()))
            } else {
                known.clone()
            };
            sink.fit(&mut fitting, input).await?;
        }
        for letters in &self.dead_letters {
            letters.destination.fit(&mut fitting, Known::Shape(letters.shape())).await?;
        }
        Ok(fitting.types)
    }

    fn templates(&self) -> impl Iterator<Item = &Destination> {
        let all = self.sinks.iter().chain(self.dead_letters.iter().map(|letters| &letters.destination));
        all.filter(|sink| sink.spec.is_templated())
    }

    /// Makes the templated sinks of these topics. One that fails pauses only its topic, but if all do, the
    /// fault is more likely in the pipeline file.
    pub async fn prepare_topics(&self, topics: &[String]) -> Result<()> {
        for sink in self.templates().collect::<Vec<_>>() {
            let outcomes = join_all(topics.iter().map(|topic| sink.expand(topic))).await;
            outcomes
                .into_iter()
                .reduce(Result::or)
                .filter(|outcome| !outcome.as_ref().is_err_and(|error| sink.may_wait(error)))
                .transpose()?;
        }
        Ok(())
    }

    /// For `check`, which passes no failure.
    pub async fn check_topics(&self, topics: &[String]) -> Result<Vec<StageType>> {
        let mut types = Vec::new();
        for sink in self.templates().collect::<Vec<_>>() {
            for topic in topics {
                let stage = format!("{} of topic {topic}", sink.label());
                let (_, payload) = sink.expand(topic).await.map_err(|error| error.in_topic(topic))?;
                types.push(StageType { stage, payload });
            }
        }
        Ok(types)
    }
}
