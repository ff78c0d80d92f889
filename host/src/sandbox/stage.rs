//! A connector configured for one place in a pipeline.

use std::sync::Arc;

use cofferdam_data::{Kind, Malformed, Outcome, Shape};

use super::bindings::types;
use super::instance::{Exports, Instance};
use super::state::Grants;
use super::{Connector, Manifest, Role, convert};
use crate::capability::log::MAX_LINE_CHARS;
use crate::capability::stand_in::StandIn;
use crate::error::Fault;
use crate::spec::{Limits, Node, unwritten};
use crate::terminal::one_line;
use crate::{Error, Result};

pub struct Stage {
    pub name: String,
    /// Names it in messages.
    pub label: String,
    pub manifest: Manifest,
    /// With the content of the files that they name, and without a registry's address.
    pub options: serde_json::Value,
    /// The options as they stand in the pipeline file.
    pub(super) written: Node,
    pub(super) connector: Arc<Connector>,
    pub(super) grants: Arc<Grants>,
}

impl Stage {
    /// One outside any pipeline, whose `options` reach the connector as they are.
    pub async fn on_trial(
        connector: Arc<Connector>,
        role: Role,
        options: serde_json::Value,
        limits: Limits,
        services: Arc<StandIn>,
    ) -> Result<Arc<Self>> {
        let manifest = connector.describe(role).await?;
        let (name, label) = (manifest.name.clone(), format!("the {role}"));
        let grants = Arc::new(Grants { stand_in: Some(services), ..Grants::none(label.clone(), limits) });
        Ok(Arc::new(Self { name, label, manifest, options, written: unwritten(), connector, grants }))
    }

    pub(super) async fn probe(&self) -> Result<()> {
        let Some(registry) = &self.grants.registry else { return Ok(()) };
        registry.probe().await.map_err(|error| match error {
            cofferdam_data::Error::Retry(why) => {
                Error::Outage(format!("the schema registry of {}: {why}", self.label))
            }
            other => self.written.error(other).into(),
        })
    }

    pub(super) fn blame(&self, fault: Fault) -> Error {
        Error::Guest { stage: self.label.clone(), fault }
    }

    /// An error that shows the stage's line.
    pub fn refusal(&self, message: String) -> Error {
        self.written.error(message).into()
    }

    pub fn breach(&self, what: impl ToString) -> Error {
        self.blame(Fault::Contract(one_line(&self.grants.http.redact(&what.to_string()), MAX_LINE_CHARS)))
    }

    /// Joins the two ways in which a call can fail.
    pub(super) fn settle<T>(&self, reply: Result<Result<T, types::Error>, Fault>) -> Result<T> {
        use cofferdam_data::Error as Reported;
        let tidy = |message: String| one_line(&self.grants.http.redact(&message), MAX_LINE_CHARS);
        let reported = match reply.map_err(|fault| self.blame(fault))?.map_err(Reported::from) {
            Ok(value) => return Ok(value),
            Err(Reported::BadOption { path, message }) => {
                let place = self.written.descend(&path[..path.len().min(32)]);
                return Err(place.error(format!("{}: {}", self.label, tidy(message))).into());
            }
            Err(Reported::Retry(message)) => Reported::Retry(tidy(message)),
            Err(Reported::BadRecord(message)) => Reported::BadRecord(tidy(message)),
            Err(Reported::Fatal(message)) => Reported::Fatal(tidy(message)),
        };
        Err(self.blame(Fault::Reported(reported)))
    }

    /// Refuses a kind of payload that the connector does not take.
    pub fn check_accepts(&self, kind: Kind) -> Result<()> {
        if self.manifest.accepts.contains(&kind) {
            return Ok(());
        }
        let accepted: Vec<String> = self.manifest.accepts.iter().map(Kind::to_string).collect();
        let advice = match kind {
            Kind::Rows => "; remove `decode` to give it the messages",
            Kind::Raw if self.manifest.accepts.contains(&Kind::Rows) => {
                "; add `decode` to turn the messages into rows"
            }
            _ => "",
        };
        let message = format!("{} takes {}, but would get {kind}{advice}", self.label, accepted.join(" or "));
        Err(self.written.error(message).into())
    }

    /// Reads a plan's answer, which must be of a kind that the manifest declares.
    pub(super) fn declared(&self, shape: types::Shape) -> Result<Shape> {
        let shape = convert::lift_shape(shape, &self.grants.schemas).map_err(|fault| self.breach(fault))?;
        match self.manifest.produces.contains(&shape.kind()) {
            true => Ok(shape),
            false => {
                Err(self.breach(format!("it plans {}, which its manifest does not declare", shape.kind())))
            }
        }
    }

    /// The check on all that leaves a connector. `declared` is `None` for rows of any schema.
    pub(super) fn verify(
        &self,
        outcome: types::Outcome,
        inputs: usize,
        declared: Option<&Shape>,
    ) -> Result<Outcome> {
        let check = || {
            let outcome = self.lift_outcome(outcome)?;
            for shape in outcome.batches.iter().map(|batch| batch.payload.shape()) {
                if declared.map_or(shape.kind() != Kind::Rows, |declared| *declared != shape) {
                    let declared = declared.map_or("rows".to_owned(), Shape::to_string);
                    return Err(Malformed::new(format!("it declared {declared}, but returned {shape}")));
                }
            }
            if !outcome.skipped.is_empty() && !self.manifest.filters {
                return Err(Malformed::new(
                    "it skipped records, but its manifest does not say that it filters",
                ));
            }
            outcome.check(inputs).map(|()| outcome)
        };
        check().map_err(|fault| self.breach(fault))
    }

    pub(super) async fn instantiate<E: Exports>(&self) -> Result<Instance<E>> {
        Instance::new(&self.connector.linked, self.grants.clone()).await.map_err(|fault| self.blame(fault))
    }
}
