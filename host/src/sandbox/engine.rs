//! The WebAssembly engine, and the clock that interrupts guests.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, ProfilingStrategy};

use super::cache::Cache;
use super::connector::Connector;
use super::state::State;
use super::{bindings, codecs, wasi};
use crate::distribution::{Store, Trust, cache_folder};
use crate::{Error, Result};

/// How often a running guest gives way to other work, and has its deadline checked.
const TICK: Duration = Duration::from_millis(10);
/// How often a clock that is at rest looks whether its engine is still there.
const REST: Duration = Duration::from_secs(5);

/// How many threads are running a guest. With none, the clocks rest, so that an idle pipeline wakes no core.
static RUNNING: Mutex<usize> = Mutex::new(0);
static BEGUN: Condvar = Condvar::new();

/// Guest code must run within this, or nothing would interrupt it.
pub(super) fn on_the_clock<T>(run: impl FnOnce() -> T) -> T {
    *RUNNING.lock() += 1;
    BEGUN.notify_all();
    let outcome = run();
    *RUNNING.lock() -= 1;
    outcome
}

fn rest_while_idle() {
    let mut running = RUNNING.lock();
    if *running == 0 {
        BEGUN.wait_for(&mut running, REST);
    }
}

fn with_capabilities(mut linker: Linker<State>) -> wasmtime::Result<Linker<State>> {
    macro_rules! link {
        ($($interface:ident),*) => {
            $(bindings::$interface::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;)*
        };
    }
    link!(types, schemas, registry, log, http, socket, sql, clock, input);
    codecs::link(&mut linker).map(|()| linker)
}

/// Shared by all of a process's pipelines.
pub struct Engine {
    pub(super) wasm: wasmtime::Engine,
    linker: Linker<State>,
    /// Made on first use, since no built-in needs it.
    wasi_linker: OnceLock<Linker<State>>,
    pub(super) cache: Cache,
    /// By name, for all pipelines. Each is locked while it compiles.
    pub(super) built_ins: Mutex<HashMap<&'static str, Arc<Mutex<Option<Connector>>>>>,
    /// The `cofferdam` program. Without it, a compilation that takes too long is left behind, and not stopped.
    pub(crate) compiler: Option<PathBuf>,
    pub(crate) store: Store,
}

impl Engine {
    pub fn new() -> Result<Self> {
        let engine = Self::without_clock()?;
        let weak = engine.wasm.weak();
        let tick = move || {
            while let Some(()) = weak.upgrade().map(|engine| engine.increment_epoch()) {
                rest_while_idle();
                std::thread::sleep(TICK);
            }
        };
        let started = std::thread::Builder::new().name("epoch".into()).spawn(tick);
        started.map(|_| engine).map_err(|error| Error::Internal(format!("cannot start the sandbox: {error}")))
    }

    /// Nothing interrupts its guests, so that only the tasks' own waits decide their order.
    pub(crate) fn without_clock() -> Result<Self> {
        let internal =
            |error: wasmtime::Error| Error::Internal(format!("cannot start the sandbox: {error:#}"));
        let cache = Cache::new(cache_folder());
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_memory64(false);
        if std::env::var_os("COFFERDAM_PERFMAP").is_some() {
            config.profiler(ProfilingStrategy::PerfMap);
        }
        let wasm = wasmtime::Engine::new(&config).map_err(internal)?;
        let linker = with_capabilities(Linker::new(&wasm)).map_err(internal)?;
        let store = Store::new(cache_folder(), Trust::default());
        Ok(Self {
            wasm,
            linker,
            wasi_linker: OnceLock::new(),
            cache,
            built_ins: Mutex::default(),
            compiler: None,
            store,
        })
    }

    /// From now on, a component that is not built in must be signed by one of the keys in these PEM files.
    pub fn trusting(self, public_keys: &[PathBuf]) -> Result<Self> {
        Ok(Self { store: Store::new(cache_folder(), Trust::load(public_keys)?), ..self })
    }

    pub(super) fn linker(&self, with_wasi: bool) -> wasmtime::Result<&Linker<State>> {
        match self.wasi_linker.get() {
            _ if !with_wasi => Ok(&self.linker),
            Some(linker) => Ok(linker),
            None => {
                let mut linker = self.linker.clone();
                wasi::link(&mut linker)?;
                Ok(self.wasi_linker.get_or_init(|| linker))
            }
        }
    }
}
