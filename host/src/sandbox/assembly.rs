//! Finds each stage's connector, and works out what it is granted.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::state::Grants;
use super::usage::{StageName, Usages};
use super::{Catalog, Connector, Engine, Role, Stage};
use crate::Result;
use crate::capability::Access;
use crate::capability::http::Http;
use crate::capability::log::Log;
use crate::capability::registry::{GivenSchemas, Registry};
use crate::capability::schemas::Schemas;
use crate::capability::socket::Sockets;
use crate::capability::sql::{self, Databases};
use crate::retry::Retry;
use crate::spec::{Allow, Options, PipelineSpec, SinkSpec, SourceSpec, StageSpec};

/// Makes the stages of one pipeline. A connector is compiled when a stage first names it.
pub struct Sandbox {
    engine: Arc<Engine>,
    catalog: Catalog,
    compiled: tokio::sync::Mutex<HashMap<String, Arc<Connector>>>,
    schemas: Arc<Schemas>,
    /// By the name of their sink.
    pools: parking_lot::Mutex<HashMap<String, Arc<sql::Pool>>>,
    pub access: Access,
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
            pools: Default::default(),
            access,
            threads,
            usages,
            given_schemas: None,
        }
    }

    /// For a command that runs no pipeline, and may still need one of its connectors.
    pub fn beside(
        engine: Arc<Engine>,
        spec: &PipelineSpec,
        folders: &[PathBuf],
        access: Access,
    ) -> Result<Arc<Self>> {
        let catalog = Catalog::new(&spec.folder, folders, &spec.connectors)?;
        Ok(Arc::new(Self::new(engine, catalog, access, 1, Arc::default())))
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
        let manifest = connector.describe_within(role, spec.limits).await?;
        let Options { json, registry, http } =
            Options::resolve(spec, &manifest.options_schema, !connector.is_built_in)?;
        let http = Http::new(Allow { is_sink: role == Role::Sink, ..http }, spec.limits, self.access);
        let label = match (owner, role) {
            (Some(sink), Role::Sink) => format!("sink `{sink}` (`{name}`)"),
            (Some(sink), _) => format!("{role} `{name}` of sink `{sink}`"),
            (None, _) => format!("{role} `{name}`"),
        };
        let new_pool = || sql::Pool::new(spec.limits.connections);
        let pool = match owner.filter(|_| role == Role::Sink) {
            Some(sink) => self.pools.lock().entry(sink.to_owned()).or_insert_with(new_pool).clone(),
            None => new_pool(),
        };
        let grants = Grants {
            limits: spec.limits,
            schemas: self.schemas.clone(),
            log: Log::new(label.clone()),
            sockets: Sockets::new(http.gate.clone()),
            databases: Databases { gate: http.gate.clone(), pool },
            http,
            stand_in: None,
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
        let natives = match role {
            Role::Sink => &SinkSpec::NATIVE[..],
            Role::Source => &SourceSpec::NAMES,
            _ => &[],
        };
        let entry = self.catalog.find(name, natives)?;
        let connector = Connector::load(&self.engine, entry, self.access, spec.limits.compile_time).await;
        let connector = Arc::new(connector.map_err(|error| name.place.error(error))?);
        compiled.insert(name.name.clone(), connector.clone());
        Ok(connector)
    }
}
