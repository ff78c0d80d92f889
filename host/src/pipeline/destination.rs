//! An entry of `sinks`. With a template it stands for many sinks, each made when its first topic appears.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::fit::{Fitting, Known};
use super::outlets::{OutletBuilder, Workshop};
use super::route::{Approach, Outlet};
use crate::capability::Access;
use crate::lake::SinkLogs;
use crate::spec::{SinkKind, SinkSpec};
use crate::{Error, Result};

/// A sink that is connected, and what `check` says of it.
type Fitted = (Arc<dyn Outlet>, String);

pub struct Destination {
    pub spec: SinkSpec,
    pub approach: Arc<Approach>,
    workshop: Arc<Workshop>,
    logs: Arc<SinkLogs>,
    /// For a template, only a sample on which the options are checked.
    outlet: Arc<dyn Outlet>,
    /// What the sink's own transforms give.
    input: OnceLock<Known>,
    /// By the values of the placeholders, which several topics may share.
    expanded: Mutex<HashMap<Vec<String>, Arc<OnceCell<Fitted>>>>,
}

impl Destination {
    pub async fn new(
        workshop: Arc<Workshop>,
        spec: &SinkSpec,
        approach: Approach,
        logs: Arc<SinkLogs>,
    ) -> Result<Self> {
        let approach = Arc::new(approach);
        let builder =
            OutletBuilder { workshop: &workshop, sink: spec, approach: &approach, is_per_topic: false };
        // A template's sample is never started.
        let outlet = builder.build(logs.fixed()[approach.index].clone().or_else(|| logs.make(spec))).await?;
        Ok(Self {
            spec: spec.clone(),
            approach,
            workshop,
            logs,
            outlet,
            input: OnceLock::new(),
            expanded: Mutex::default(),
        })
    }

    pub fn label(&self) -> String {
        format!("sink `{}` (`{}`)", self.spec.name, self.spec.connector())
    }

    pub async fn fit(&self, fitting: &mut Fitting, input: Known) -> Result<()> {
        if let Some(when) = &self.approach.when {
            fitting.plan(&input, |_| Ok(()), |shape| when.plan(shape)).await?;
        }
        let input = fitting.through(&self.approach.transforms, input).await?;
        // A mistake in the file should not have to wait for a service.
        self.outlet.check_kinds(&input)?;
        let output = match self.spec.is_templated() {
            true => "checked for each topic".to_owned(),
            false => match self.outlet.fit(fitting, &input).await {
                Err(outage) if self.may_wait(&outage) => {
                    tracing::warn!("{outage}; {} will catch up from the raw lane", self.label());
                    "not checked".to_owned()
                }
                fitted => fitted?,
            },
        };
        fitting.note(self.label(), output);
        self.input.get_or_init(|| input);
        Ok(())
    }

    /// Whether a run may start although this sink failed so: the raw lane must not wait for another's outage.
    pub fn may_wait(&self, error: &Error) -> bool {
        matches!(error, Error::GaveUp(_))
            && self.workshop.access == Access::Full
            && self.logs.raw_lane().is_some()
            && matches!(self.spec.kind, SinkKind::Guest(_))
            && self.spec.lane.is_none()
    }

    /// The one sink, unless this is a template.
    pub fn fixed(&self) -> Option<&Arc<dyn Outlet>> {
        Some(&self.outlet).filter(|_| !self.spec.is_templated())
    }

    /// Makes, connects and checks the sink for a topic, unless that has been done.
    pub async fn expand(&self, topic: &str) -> Result<Fitted> {
        let (Some(template), Some(input)) = (&self.spec.template, self.input.get()) else {
            return Err(Error::Internal(format!("{} is no template that was checked", self.label())));
        };
        let make = || async {
            let (sink, workshop) = (self.spec.for_topic(topic)?, &self.workshop);
            let builder =
                OutletBuilder { workshop, sink: &sink, approach: &self.approach, is_per_topic: true };
            let outlet = builder.build(self.logs.of_sink(self.approach.index, Some(topic)).await?).await?;
            let output = outlet.fit(&Fitting::new(workshop.access, workshop.retry.clone()), input).await?;
            Ok::<_, Error>((outlet, output))
        };
        let cell = self.expanded.lock().entry(template.values(topic)).or_default().clone();
        cell.get_or_try_init(make).await.cloned()
    }

    /// The sink for a topic's records. Unless the run is to end by itself, it waits for one that fails to be mended.
    pub async fn for_topic(&self, topic: &str) -> Result<Arc<dyn Outlet>> {
        if let Some(outlet) = self.fixed() {
            return Ok(outlet.clone());
        }
        let attempt = || async {
            self.expand(topic).await.map_err(|error| match self.workshop.until_end {
                true => error.in_topic(topic),
                false => Error::Outage(format!("topic {topic} is paused: {error}")),
            })
        };
        Ok(self.workshop.retry.run(attempt).await?.0)
    }
}
