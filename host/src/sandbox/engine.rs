//! The WebAssembly engine, and the clock that interrupts guests.

use std::time::Duration;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, ProfilingStrategy};

use super::bindings::imports::Everything;
use super::cache::Cache;
use super::state::State;
use crate::{Error, Result};

/// How often a running guest gives way to other work, and has its deadline checked.
const TICK: Duration = Duration::from_millis(10);

/// Shared by all of a process's pipelines.
pub struct Engine {
    pub(super) wasm: wasmtime::Engine,
    pub(super) linker: Linker<State>,
    pub(super) cache: Cache,
}

impl Engine {
    pub fn new() -> Result<Self> {
        let internal =
            |error: wasmtime::Error| Error::Internal(format!("cannot start the sandbox: {error:#}"));
        let cache = Cache::from_environment();
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_memory64(false);
        if std::env::var_os("COFFERDAM_PERFMAP").is_some() {
            config.profiler(ProfilingStrategy::PerfMap);
        }
        let wasm = wasmtime::Engine::new(&config).map_err(internal)?;
        let mut linker = Linker::new(&wasm);
        Everything::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(internal)?;

        let weak = wasm.weak();
        let tick = move || {
            while let Some(()) = weak.upgrade().map(|engine| engine.increment_epoch()) {
                std::thread::sleep(TICK);
            }
        };
        std::thread::Builder::new()
            .name("epoch".into())
            .spawn(tick)
            .map_err(|error| internal(error.into()))?;
        Ok(Self { wasm, linker, cache })
    }
}
