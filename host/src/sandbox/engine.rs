//! The WebAssembly engine, its compile cache, and the clock that interrupts guests.

use std::path::PathBuf;
use std::time::Duration;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, ProfilingStrategy};

use super::bindings::imports::Everything;
use super::state::State;
use crate::{Error, Result};

/// How often a running guest gives way to other work, and has its deadline checked.
const TICK: Duration = Duration::from_millis(10);

/// Shared by all of a process's pipelines.
pub struct Engine {
    pub(super) wasm: wasmtime::Engine,
    pub(super) linker: Linker<State>,
    pub(super) cache: Option<Cache>,
}

impl Engine {
    pub fn new() -> Result<Self> {
        let internal =
            |error: wasmtime::Error| Error::Internal(format!("cannot start the sandbox: {error:#}"));
        let cache = open_cache();
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_memory64(false).cache(cache.clone());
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

/// Without a cache everything still works, and only starts more slowly.
fn open_cache() -> Option<Cache> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("COFFERDAM_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("cofferdam")))
        .or_else(|| Some(variable("HOME")?.join(".cache/cofferdam")))?;
    let mut config = CacheConfig::new();
    config.with_directory(std::path::absolute(folder.join("compiled")).ok()?);
    // Packing a much-used entry harder would take seconds of processor time from some pipeline.
    config.with_optimized_compression_usage_counter_threshold(u64::MAX);
    Cache::new(config)
        .inspect_err(|error| {
            tracing::warn!("compiled connectors are not cached; set COFFERDAM_CACHE_DIR ({error:#})")
        })
        .ok()
}
