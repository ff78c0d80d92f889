//! A compiled component, and what it says of itself.

use std::fmt;
use std::sync::Arc;

use cofferdam_data::Kind;
use sha2::{Digest, Sha256};
use wasmparser::{CanonicalFunction, Parser, Payload};
use wasmtime::component::InstancePre;

use super::Engine;
use super::bindings::{decoder, encoder, sink, transform};
use super::instance::{Instance, call};
use super::state::{Grants, State};
use crate::error::Fault;
use crate::terminal::one_line;
use crate::{Error, Result};

const PACKAGE: &str = "cofferdam:connector/";
const CONTRACT_VERSION: &str = "0.1.0";
const MAX_OPTIONS_SCHEMA_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Decoder,
    Transform,
    Encoder,
    Sink,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub summary: String,
    pub options_schema: serde_json::Value,
    pub accepts: Vec<Kind>,
    pub produces: Vec<Kind>,
    pub filters: bool,
    pub reads_metadata: bool,
    pub ordered: bool,
    pub indexed: bool,
}

pub struct Connector {
    /// A path, or "built-in" and its name.
    pub origin: String,
    pub roles: Vec<Role>,
    /// What it imports. This is read from the component, so it cannot understate it.
    pub capabilities: Vec<String>,
    pub(super) linked: InstancePre<State>,
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl Connector {
    /// Blocks while it compiles, unless the cache has the result.
    pub fn compile(engine: &Engine, origin: String, bytes: &[u8]) -> Result<Self> {
        let refused = |why: String| {
            Error::Refused(format!("{origin} is not a usable connector: {}", one_line(&why, 600)))
        };
        screen(bytes).map_err(refused)?;
        let component =
            engine.cache.load(&engine.wasm, &origin, bytes).map_err(|error| refused(format!("{error:#}")))?;
        let component_type = component.component_type();
        let mut capabilities = Vec::new();
        for (import, _) in component_type.imports(&engine.wasm) {
            match interface(import).map_err(refused)? {
                Some("types") => {}
                Some(capability) => capabilities.push(capability.to_owned()),
                None => return Err(refused(format!("it imports `{import}`, which no connector is granted"))),
            }
        }
        let mut roles = Vec::new();
        for (export, _) in component_type.exports(&engine.wasm) {
            let name = interface(export).map_err(refused)?;
            let all = [Role::Decoder, Role::Transform, Role::Encoder, Role::Sink];
            roles.extend(all.into_iter().find(|role| Some(role.to_string().as_str()) == name));
        }
        roles.sort_unstable();
        capabilities.sort_unstable();
        if roles.is_empty() {
            return Err(refused("it exports no decoder, transform, encoder or sink".to_owned()));
        }
        let linked =
            engine.linker.instantiate_pre(&component).map_err(|error| refused(format!("{error:#}")))?;
        Ok(Self { origin, roles, capabilities, linked })
    }

    pub async fn describe(&self, role: Role) -> Result<Manifest> {
        self.try_describe(role).await.map_err(|fault| Error::Guest { stage: self.origin.clone(), fault })
    }

    async fn try_describe(&self, role: Role) -> Result<Manifest, Fault> {
        let grants = Arc::new(Grants::none(self.origin.clone()));
        macro_rules! describe {
            ($role:ident) => {{
                let mut instance = Instance::<$role::Guest>::new(&self.linked, grants).await?;
                call!(instance, call_describe())?
            }};
        }
        let manifest = match role {
            Role::Decoder => describe!(decoder),
            Role::Transform => describe!(transform),
            Role::Encoder => describe!(encoder),
            Role::Sink => describe!(sink),
        };
        let options_schema = Some(&manifest.options_schema)
            .filter(|text| text.len() <= MAX_OPTIONS_SCHEMA_BYTES)
            .and_then(|text| serde_json::from_str(text).ok())
            .ok_or_else(|| Fault::Contract("its options schema is not JSON of at most 1 MiB".to_owned()))?;
        Ok(Manifest {
            name: one_line(&manifest.name, 80),
            version: one_line(&manifest.version, 40),
            summary: one_line(&manifest.summary, 200),
            options_schema,
            accepts: manifest.accepts.into_iter().map(Into::into).collect(),
            produces: manifest.produces.into_iter().map(Into::into).collect(),
            filters: manifest.filters,
            reads_metadata: manifest.reads_metadata,
            ordered: manifest.ordered,
            indexed: manifest.indexed,
        })
    }
}

/// The name of one of the contract's interfaces, or `None` for a foreign one.
fn interface(full_name: &str) -> Result<Option<&str>, String> {
    match full_name.strip_prefix(PACKAGE).and_then(|rest| rest.split_once('@')) {
        Some((name, CONTRACT_VERSION)) => Ok(Some(name)),
        Some((_, version)) => {
            Err(format!("it is built for contract {version}, and this host has {CONTRACT_VERSION}"))
        }
        None => Ok(None),
    }
}

/// Refuses what is plainly no connector, before any time goes into compiling it.
fn screen(bytes: &[u8]) -> Result<(), String> {
    if Parser::is_core_wasm(bytes) {
        return Err("it is a core module; wrap it with `wasm-tools component new`".to_owned());
    }
    if !Parser::is_component(bytes) {
        return Err("it is not WebAssembly".to_owned());
    }
    for payload in Parser::new(0).parse_all(bytes) {
        if let Payload::ComponentCanonicalSection(functions) = payload.map_err(|error| error.to_string())? {
            // Handles take the host's memory, outside the guest's limit, and the contract needs none.
            if functions
                .into_iter()
                .any(|function| matches!(function, Ok(CanonicalFunction::ResourceNew { .. })))
            {
                return Err("it makes resource handles, which a connector may not".to_owned());
            }
        }
    }
    Ok(())
}
