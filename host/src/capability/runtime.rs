//! The thread on which connections live.

use std::sync::LazyLock;

use cofferdam_data::Error;
use tokio::runtime::{Builder, Handle, Runtime};

use super::Reply;
use crate::tenancy;

/// Apart from the workers, so that no busy connector can stall a connection.
static NETWORK: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("network").enable_all().build()
});

/// The runtime of the connections' thread. A tenant's pipeline has its own.
pub fn network() -> Reply<Handle> {
    let handle = match tenancy::current() {
        Some(compartment) => compartment.network().map_err(|why| why.to_string()),
        None => NETWORK.as_ref().map(|runtime| runtime.handle().clone()).map_err(ToString::to_string),
    };
    handle.map_err(|why| Error::fatal(format!("cannot start the network thread: {why}")))
}
