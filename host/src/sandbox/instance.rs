//! One instance of a connector, and the rules for calling it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::{InstancePre, ResourceTableError};
use wasmtime::{Store, Trap, WasmBacktrace};

use super::engine::on_the_clock;
use super::state::{Grants, MemoryExhausted, Panic, State};
use super::wasi::MAX_HANDLES;
use crate::capability::Breach;
use crate::capability::log::MAX_LINE_CHARS;
use crate::error::Fault;
use crate::tenancy;
use crate::terminal::one_line;

const MAX_FRAMES_SHOWN: usize = 8;

pub struct Instance<E> {
    pub store: Store<State>,
    pub exports: E,
    /// False from the start of a call to its return: a trap or a dropped call ends the instance.
    pub usable: bool,
}

/// Calls an export within the stage's deadline. Gives `Result<T, Fault>`.
macro_rules! call {
    ($instance:expr, $([$($interface:tt)*])? $export:ident($($argument:expr),*)) => {{
        let instance: &mut $crate::sandbox::instance::Instance<_> = &mut $instance;
        let grants = instance.store.data().grants.clone();
        instance.usable = false;
        instance.store.data_mut().spent = Default::default();
        let call = instance.exports$($($interface)*)?.$export(&mut instance.store, $($argument),*);
        let reply = $crate::sandbox::instance::within(&grants, call).await;
        instance.usable = matches!(reply, Some(Ok(_)));
        $crate::sandbox::instance::explain(&mut instance.store, reply)
    }};
}
pub(super) use call;

/// The exports of one role.
pub trait Exports: Sized + Send + 'static {
    fn load(
        linked: &InstancePre<State>,
        store: &mut Store<State>,
        instance: &wasmtime::component::Instance,
    ) -> wasmtime::Result<Self>;
}

macro_rules! exports {
    ($($role:ident)*) => {$(
        impl Exports for super::bindings::$role::Guest {
            fn load(
                linked: &InstancePre<State>,
                store: &mut Store<State>,
                instance: &wasmtime::component::Instance,
            ) -> wasmtime::Result<Self> {
                super::bindings::$role::GuestIndices::new(linked)?.load(store, instance)
            }
        }
    )*};
}
exports!(decoder transform encoder sink transactions source);

impl<E: Exports> Instance<E> {
    pub async fn new(linked: &InstancePre<State>, grants: Arc<Grants>) -> Result<Self, Fault> {
        let limits = grants.limits;
        let mut store = Store::new(linked.engine(), State::new(grants.clone()));
        store.limiter(|state| state);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        // Lists can overlap in a guest's memory, so its size alone does not bound what a call copies out.
        store.set_hostcall_fuel(limits.memory);
        let reply = within(&grants, linked.instantiate_async(&mut store)).await;
        let instance = explain(&mut store, reply)?;
        let exports =
            E::load(linked, &mut store, &instance).map_err(|error| Fault::Contract(format!("{error:#}")))?;
        Ok(Self { store, exports, usable: true })
    }
}

/// Gives `None` once the call has used more processor time than its deadline. Only time inside `poll`
/// counts, so waiting for a service, or for a busy machine, does not.
pub async fn within<T>(grants: &Grants, call: impl Future<Output = T>) -> Option<T> {
    let (mut call, mut used) = (pin!(call), Duration::ZERO);
    std::future::poll_fn(|context| {
        let (_turn, before) = (tenancy::turn(), thread_time());
        let polled = on_the_clock(|| call.as_mut().poll(context));
        let took = thread_time().saturating_sub(before);
        grants.usage.nanoseconds.fetch_add(took.as_nanos() as u64, Ordering::Relaxed);
        used += took;
        if polled.is_pending() && used > grants.limits.deadline {
            Poll::Ready(None)
        } else {
            polled.map(Some)
        }
    })
    .await
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Follows every call, however it ended.
pub fn explain<T>(store: &mut Store<State>, reply: Option<wasmtime::Result<T>>) -> Result<T, Fault> {
    if let Some(wasi) = &store.data().wasi {
        wasi.end_lines();
    }
    let grants = &store.data().grants;
    let error = match reply.ok_or(Fault::Deadline(grants.limits.deadline))? {
        Ok(value) => return Ok(value),
        Err(error) if error.is::<MemoryExhausted>() => return Err(Fault::Memory(grants.limits.memory)),
        Err(error) => error,
    };
    let tidy = |text: &str, max_chars| one_line(&grants.http.redact(text), max_chars);
    if let Some(Breach(rule)) = error.downcast_ref() {
        return Err(Fault::Breach(tidy(rule, MAX_LINE_CHARS)));
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return Err(Fault::Breach(format!("it holds more than {MAX_HANDLES} handles")));
    }
    let (what, mut frames) = match (error.downcast_ref(), error.downcast_ref::<Trap>()) {
        (Some(Panic(words)), _) => {
            let mut parts = words.split("\nin ");
            let message = parts.next().unwrap_or_default().replacen(":\n", ": ", 1);
            let verb = if message.starts_with("panicked") { "" } else { "panicked: " };
            (format!("{verb}{message}"), parts.take(MAX_FRAMES_SHOWN).map(str::to_owned).collect())
        }
        (None, Some(trap)) => (format!("crashed: {trap}"), Vec::new()),
        (None, None) => (format!("was stopped: {}", error.root_cause()), Vec::new()),
    };
    if frames.is_empty() {
        frames = function_names(&error);
    }
    let frames: String = frames.iter().map(|name| format!("\n    in {}", tidy(name, 160))).collect();
    Err(Fault::Trapped(tidy(&what, MAX_LINE_CHARS) + &frames))
}

fn function_names(error: &wasmtime::Error) -> Vec<String> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let is_plumbing = |name: &String| {
        ["panic", "abort", "backtrace", "unwind", "connector/log", "connector::log"]
            .iter()
            .any(|word| name.contains(word))
    };
    let names =
        frames.iter().filter_map(|frame| Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?))));
    names.skip_while(is_plumbing).take(MAX_FRAMES_SHOWN).collect()
}
