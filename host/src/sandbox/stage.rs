//! A connector configured for one place in a pipeline, and the pool of its instances.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cofferdam_data::{Kind, Malformed, Outcome, Shape};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::bindings::types;
use super::instance::{Exports, Instance};
use super::state::Grants;
use super::usage::{StageName, Usages};
use super::{Catalog, Connector, Engine, Manifest, Role, convert};
use crate::capability::Access;
use crate::capability::http::Http;
use crate::capability::log::{Log, MAX_LINE_CHARS};
use crate::capability::registry::{GivenSchemas, Registry};
use crate::capability::schemas::Schemas;
use crate::error::Fault;
use crate::retry::Retry;
use crate::spec::{Node, Options, SinkSpec, StageSpec};
use crate::terminal::one_line;
use crate::{Error, Result};

/// Makes the stages of one pipeline. A connector is compiled when a stage first names it.
pub struct Sandbox {
    engine: Arc<Engine>,
    catalog: Catalog,
    compiled: tokio::sync::Mutex<HashMap<String, Arc<Connector>>>,
    schemas: Arc<Schemas>,
    access: Access,
    /// How many instances of a stage that only computes can be busy at once.
    threads: usize,
    usages: Arc<Usages>,
    /// Where they are set, they take the place of every registry.
    pub given_schemas: Option<Arc<GivenSchemas>>,
}

impl Sandbox {
    pub fn new(
        engine: Arc<Engine>,
        catalog: Catalog,
        access: Access,
        threads: usize,
        usages: Arc<Usages>,
    ) -> Self {
        Self {
            engine,
            catalog,
            compiled: Default::default(),
            schemas: Arc::default(),
            access,
            threads,
            usages,
            given_schemas: None,
        }
    }

    /// `owner` is the sink that the stage belongs to, if any. `open` is also given the number of threads.
    pub async fn open<T, F: Future<Output = Result<T>>>(
        &self,
        spec: &StageSpec,
        role: Role,
        owner: Option<&str>,
        open: impl Fn(Arc<Stage>, usize) -> F,
    ) -> Result<T> {
        let stage = self.stage(spec, role, owner).await?;
        if self.access == Access::Offline {
            return open(stage, self.threads).await;
        }
        Retry::AT_START.run(|| stage.probe()).await?;
        Retry::AT_START.run(|| open(stage.clone(), self.threads)).await
    }

    async fn stage(&self, spec: &StageSpec, role: Role, owner: Option<&str>) -> Result<Arc<Stage>> {
        let (name, place) = (&spec.connector.name, &spec.connector.place);
        let connector = self.connector(spec, role).await?;
        if !connector.roles.contains(&role) {
            let roles: Vec<String> = connector.roles.iter().map(Role::to_string).collect();
            return Err(place
                .error(format!("`{name}` has no {role}; its roles are: {}", roles.join(", ")))
                .into());
        }
        let manifest = connector.describe(role).await?;
        let Options { json, registry, http } = Options::resolve(spec, &manifest.options_schema)?;
        let label = match (owner, role) {
            (Some(sink), Role::Sink) => format!("sink `{sink}` (`{name}`)"),
            (Some(sink), _) => format!("{role} `{name}` of sink `{sink}`"),
            (None, _) => format!("{role} `{name}`"),
        };
        let grants = Grants {
            limits: spec.limits,
            schemas: self.schemas.clone(),
            log: Log::new(label.clone()),
            http: Http::new(http, spec.limits, self.access),
            registry: registry
                .and_then(|allow| Registry::new(allow, spec.limits, self.access, self.given_schemas.clone())),
            usage: self.usages.of(StageName {
                role,
                connector: name.clone(),
                sink: owner.map(str::to_owned),
            }),
        };
        let (options, written, grants) = (json, spec.options.clone(), Arc::new(grants));
        Ok(Arc::new(Stage { name: name.clone(), label, manifest, options, written, connector, grants }))
    }

    async fn connector(&self, spec: &StageSpec, role: Role) -> Result<Arc<Connector>> {
        let (name, mut compiled) = (&spec.connector, self.compiled.lock().await);
        if let Some(connector) = compiled.get(&name.name) {
            return Ok(connector.clone());
        }
        let natives = if role == Role::Sink { &SinkSpec::NATIVE[..] } else { &[] };
        let (entry, engine) = (self.catalog.find(name, natives)?.clone(), self.engine.clone());
        let compile = move || Connector::compile(&engine, entry.origin(), &entry.bytes()?);
        let connector =
            Arc::new(tokio::task::spawn_blocking(compile).await?.map_err(|error| name.place.error(error))?);
        compiled.insert(name.name.clone(), connector.clone());
        Ok(connector)
    }
}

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
    async fn probe(&self) -> Result<()> {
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
        self.blame(Fault::Contract(one_line(&what.to_string(), MAX_LINE_CHARS)))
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
            let outcome = convert::lift_outcome(outcome, &self.grants.schemas)?;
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

/// Opened instances of a stage, made as they are needed.
pub(super) struct Pool<E> {
    idle: Mutex<Vec<Instance<E>>>,
    permits: Semaphore,
}

impl<E> Pool<E> {
    pub fn new(size: usize) -> Self {
        Self { idle: Mutex::default(), permits: Semaphore::new(size) }
    }

    pub fn add(&self, instance: Instance<E>) {
        self.idle.lock().push(instance);
    }

    /// `open` runs only if no instance is idle.
    pub async fn borrow<F>(&self, open: impl FnOnce() -> F) -> Result<Borrowed<'_, E>>
    where
        F: Future<Output = Result<Instance<E>>>,
    {
        let permit = self.permits.acquire().await.map_err(|closed| Error::Internal(closed.to_string()))?;
        let idle = self.idle.lock().pop();
        let instance = match idle {
            Some(instance) => instance,
            None => Box::pin(open()).await?,
        };
        Ok(Borrowed { pool: self, instance: Some(instance), _permit: permit })
    }
}

pub(super) struct Borrowed<'a, E> {
    pool: &'a Pool<E>,
    /// Taken only by `drop`.
    instance: Option<Instance<E>>,
    _permit: SemaphorePermit<'a>,
}

impl<E> Deref for Borrowed<'_, E> {
    type Target = Instance<E>;

    fn deref(&self) -> &Instance<E> {
        self.instance.as_ref().expect("present until dropped")
    }
}

impl<E> DerefMut for Borrowed<'_, E> {
    fn deref_mut(&mut self) -> &mut Instance<E> {
        self.instance.as_mut().expect("present until dropped")
    }
}

impl<E> Drop for Borrowed<'_, E> {
    fn drop(&mut self) {
        match self.instance.take().filter(|instance| instance.usable) {
            Some(instance) => self.pool.add(instance),
            // The others may be as worn as this one, and the work deserves a new instance.
            None => self.pool.idle.lock().clear(),
        }
    }
}

/// What a stage answered for each shape of input. Each shape is asked about once.
pub(super) struct Plans<T>(tokio::sync::Mutex<Vec<(Shape, T)>>);

impl<T: Clone> Plans<T> {
    pub fn new() -> Self {
        Self(tokio::sync::Mutex::default())
    }

    pub async fn get<F: Future<Output = Result<T>>>(
        &self,
        shape: &Shape,
        ask: impl FnOnce() -> F,
    ) -> Result<T> {
        let mut plans = self.0.lock().await;
        if let Some((_, plan)) = plans.iter().find(|(known, _)| known == shape) {
            return Ok(plan.clone());
        }
        let plan = Box::pin(ask()).await?;
        plans.push((shape.clone(), plan.clone()));
        Ok(plan)
    }
}
