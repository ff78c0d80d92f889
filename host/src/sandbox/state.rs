//! What one instance of a connector has been granted, and what it has used.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cofferdam_data::Error;
use tracing::Level;
use wasmtime::ResourceLimiter;

use super::bindings::{input, log, schemas, types};
use super::connections::Connections;
use super::usage::Usage;
use super::wasi::Wasi;
use crate::capability::http::Http;
use crate::capability::input::InputFile;
use crate::capability::log::Log;
use crate::capability::registry::Registry;
use crate::capability::schemas::{Interned, Schemas};
use crate::capability::socket::{Connection, Sockets};
use crate::capability::sql::{self, Databases, Session};
use crate::capability::stand_in::StandIn;
use crate::capability::{Access, Breach};
use crate::spec::{Allow, Limits};
use crate::tenancy::Reservation;

const MAX_TABLE_ELEMENTS: usize = 200_000;
/// Of core instances, of memories and of tables.
const MAX_ITEMS: usize = 64;

/// What a tenant is charged for each memory beside its size: a stack, and a share of the address space.
const MEMORY_OVERHEAD: usize = 1 << 20;

pub type Reply<T> = Result<T, types::Error>;

/// Everything that a stage's instances may use. There is nothing else for them to reach.
pub struct Grants {
    pub limits: Limits,
    pub schemas: Arc<Schemas>,
    pub log: Log,
    pub http: Http,
    pub sockets: Sockets,
    pub databases: Databases,
    /// Where it is set, nothing reaches the network.
    pub stand_in: Option<Arc<StandIn>>,
    pub registry: Option<Registry>,
    pub usage: Arc<Usage>,
}

impl Grants {
    /// Enough for a connector to describe itself.
    pub fn none(label: String, limits: Limits) -> Self {
        let http = Http::new(Allow::default(), limits, Access::Offline);
        Self {
            limits,
            schemas: Arc::default(),
            log: Log::new(label),
            sockets: Sockets::new(http.gate.clone()),
            databases: Databases { gate: http.gate.clone(), pool: sql::Pool::new(1) },
            http,
            stand_in: None,
            registry: None,
            usage: Arc::default(),
        }
    }

    pub fn write_log(&self, level: Level, message: &str) {
        self.log.write(level, || self.http.redact(message));
    }
}

/// What the call in progress has used, beside processor time.
pub struct Spent {
    pub since: Instant,
    pub requests: usize,
    pub sleep: Duration,
}

impl Default for Spent {
    fn default() -> Self {
        Self { since: Instant::now(), requests: 0, sleep: Duration::ZERO }
    }
}

pub struct State {
    pub grants: Arc<Grants>,
    pub spent: Spent,
    pub sockets: Connections<Connection>,
    /// On trial there is no session behind a connection.
    pub sessions: Connections<Option<Session>>,
    /// Made on first use.
    pub wasi: Option<Wasi>,
    /// Calls that reached a service and were not turned away.
    pub completed_calls: u64,
    pub input: Option<InputFile>,
    memory_bytes: usize,
    reserved: Reservation,
    table_elements: usize,
}

impl State {
    pub fn new(grants: Arc<Grants>) -> Self {
        let (spent, sockets, sessions) = Default::default();
        Self {
            grants,
            spent,
            sockets,
            sessions,
            wasi: None,
            completed_calls: 0,
            input: None,
            memory_bytes: 0,
            reserved: Reservation::default(),
            table_elements: 0,
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.grants.usage.memory_bytes.fetch_sub(self.memory_bytes as u64, Ordering::Relaxed);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the memory limit was reached")]
pub struct MemoryExhausted;

/// A connector's last words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Panic(pub String);

/// Counts across all of an instance's memories and tables, since a component may have several.
impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        // wasmtime asks before it looks at the memory's own maximum, and growth that fails must cost nothing.
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let growth = desired.saturating_sub(current);
        if self.memory_bytes.saturating_add(growth) > self.grants.limits.memory {
            return Err(MemoryExhausted.into());
        }
        let overhead = if current == 0 { MEMORY_OVERHEAD } else { 0 };
        self.reserved.grow(growth + overhead).map_err(|over| Breach(over.0))?;
        self.memory_bytes += growth;
        self.grants.usage.memory_bytes.fetch_add(growth as u64, Ordering::Relaxed);
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired.saturating_sub(current));
        if self.table_elements > MAX_TABLE_ELEMENTS {
            return Err(
                Breach(format!("its tables are over the limit of {MAX_TABLE_ELEMENTS} elements")).into()
            );
        }
        self.reserved
            .grow(desired.saturating_sub(current) * size_of::<usize>())
            .map_err(|over| Breach(over.0))?;
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_ITEMS
    }

    fn tables(&self) -> usize {
        MAX_ITEMS
    }

    fn memories(&self) -> usize {
        MAX_ITEMS
    }
}

impl types::Host for State {}

impl schemas::Host for State {
    fn intern(&mut self, schema: schemas::Schema) -> wasmtime::Result<Reply<u32>> {
        let schema = match schema {
            schemas::Schema::Rows(flat) => match flat.try_into() {
                Ok(schema) => Interned::Rows(Arc::new(schema)),
                Err(malformed) => return Ok(Err(Error::fatal(malformed).into())),
            },
            schemas::Schema::Encoded(bytes) => Interned::Encoded(bytes.into()),
        };
        Ok(Ok(self.grants.schemas.intern(schema).map_err(|full| Breach(full.to_string()))?))
    }

    fn resolve(&mut self, tag: u32) -> Option<schemas::Schema> {
        Some(match self.grants.schemas.resolve(tag)? {
            Interned::Rows(schema) => schemas::Schema::Rows(schema.as_ref().into()),
            Interned::Encoded(bytes) => schemas::Schema::Encoded(bytes.to_vec()),
        })
    }
}

impl input::Host for State {
    fn read(&mut self, offset: u64, length: u32) -> Reply<Vec<u8>> {
        let input = self.input.as_ref().ok_or_else(|| Error::fatal("no file is open"))?;
        Ok(input.read(offset, length as usize, self.grants.limits.memory / 2)?)
    }
}

impl log::Host for State {
    fn log(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            log::Level::Debug => Level::DEBUG,
            log::Level::Info => Level::INFO,
            log::Level::Warn => Level::WARN,
            log::Level::Error => Level::ERROR,
            log::Level::Panic => return Err(Panic(message).into()),
        };
        self.grants.write_log(level, &message);
        Ok(())
    }
}
