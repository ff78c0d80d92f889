//! A byte stream that the host opens, wraps in TLS and pools.

use crate::Result;
#[cfg(target_arch = "wasm32")]
use crate::host::Host;
use crate::host::with_host;

/// Dropping it closes the connection; [`Self::release`] keeps it for later. A broken connection or a timeout is
/// [`Error::Retry`](crate::Error::Retry).
#[derive(Debug)]
pub struct Socket {
    id: u32,
    is_reused: bool,
    keep: bool,
}

impl Socket {
    /// `address` is `tcp://HOST:PORT` or `tls://HOST:PORT`, and must be in the stage's `allow.hosts`.
    pub fn connect(address: &str) -> Result<Self> {
        let (id, is_reused) = with_host(|host| host.socket_connect(address))?;
        Ok(Self { id, is_reused, keep: false })
    }

    /// Whether it comes from the pool, and so has had its greeting.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// Sends all of the bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        with_host(|host| host.socket_write(self.id, bytes))
    }

    /// Waits for at least one byte. None means that the peer has closed the stream.
    pub fn read(&mut self) -> Result<Vec<u8>> {
        with_host(|host| host.socket_read(self.id))
    }

    /// Hands it to the pool. No reply may be outstanding.
    pub fn release(mut self) {
        self.keep = true;
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        with_host(|host| host.socket_close(self.id, self.keep));
    }
}
