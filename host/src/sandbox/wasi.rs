//! WASI for the toolchains that import it: clocks, random numbers, and output that goes to the log. Its files,
//! sockets and environment are there to link against, and hold nothing.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tracing::Level;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::state::{Grants, State};
use crate::capability::Breach;
use crate::capability::log::MAX_LINE_CHARS;

pub const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
/// Enough for the longest line that is shown.
const MAX_LINE_BYTES: usize = 8 * MAX_LINE_CHARS;

pub fn is_linked(import: &str) -> bool {
    let package =
        import.strip_prefix("wasi:").and_then(|rest| rest.split_once('/')).map(|(package, _)| package);
    matches!(package, Some("cli" | "clocks" | "filesystem" | "io" | "random" | "sockets"))
        && import.contains("@0.2.")
}

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker.allow_shadowing(true), |state| state)
}

pub struct Wasi {
    context: WasiCtx,
    handles: ResourceTable,
    outputs: [Output; 2],
}

impl Wasi {
    /// Logs what a call left without a line end: there may be no further call, and last words often have none.
    pub fn end_lines(&self) {
        for output in &self.outputs {
            let mut line = output.line.lock();
            if !line.is_empty() {
                output.log(&mut line);
            }
        }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let output = |level| Output { grants: self.grants.clone(), level, line: Arc::default() };
            let (stdout, stderr) = (output(Level::INFO), output(Level::WARN));
            let context = WasiCtx::builder()
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(MAX_RANDOM_BYTES)
                .stdout(stdout.clone())
                .stderr(stderr.clone())
                .build();
            let mut handles = ResourceTable::new();
            handles.set_max_capacity(MAX_HANDLES);
            Wasi { context, handles, outputs: [stdout, stderr] }
        });
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.handles }
    }
}

/// Sleep takes no processor time, and must not last for ever either.
impl monotonic_clock::Host for State {
    fn now(&mut self) -> wasmtime::Result<u64> {
        monotonic_clock::Host::now(&mut self.clocks())
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        monotonic_clock::Host::resolution(&mut self.clocks())
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let now = self.now()?;
        self.subscribe_duration(when.saturating_sub(now))
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let deadline = self.grants.limits.deadline;
        self.spent.sleep = self.spent.sleep.saturating_add(Duration::from_nanos(nanoseconds));
        if self.spent.sleep > deadline {
            let deadline = humantime::format_duration(deadline);
            return Err(Breach(format!("one call would sleep past `limits.deadline`, {deadline}")).into());
        }
        self.clocks().subscribe_duration(nanoseconds)
    }
}

/// Standard output or standard error, logged line by line.
#[derive(Clone)]
struct Output {
    grants: Arc<Grants>,
    level: Level,
    line: Arc<Mutex<Vec<u8>>>,
}

impl Output {
    fn log(&self, line: &mut Vec<u8>) {
        self.grants.write_log(self.level, String::from_utf8_lossy(line).trim_end());
        line.clear();
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    /// Only later versions of WASI use this one.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut line = self.line.lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = MAX_LINE_BYTES - line.len();
            line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.log(&mut line);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_LINE_BYTES)
    }
}
