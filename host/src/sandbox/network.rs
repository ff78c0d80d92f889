//! One instance's use of `http`, `socket`, `registry` and `clock`.

use std::time::{Duration, SystemTime};

use cofferdam_data::Error;

use super::bindings::{clock, http, registry, socket};
use super::state::{Grants, Reply, State};
use crate::capability::http::{Request, Response};
use crate::capability::registry::{Registered, Registry};
use crate::capability::{Breach, Failure};

impl Grants {
    fn registry(&self) -> Result<&Registry, Error> {
        self.registry.as_ref().ok_or_else(|| Error::fatal("this stage's options name no registry"))
    }
}

impl State {
    /// Waiting costs no processor time, so the deadline would never end a call that only waits.
    pub(super) fn spend(&mut self, requests: usize) -> Result<(), Breach> {
        let limits = &self.grants.limits;
        self.spent.requests += requests;
        if self.spent.requests > limits.requests_per_call {
            return Err(Breach(format!(
                "one call made more than {} requests; if it needs them, raise `limits.requests_per_call`, or make its \
                 batches smaller",
                limits.requests_per_call
            )));
        }
        if self.spent.since.elapsed() > limits.call_timeout {
            return Err(Breach(format!(
                "one call used the network for more than {}; if it needs that long, raise `limits.call_timeout`",
                humantime::format_duration(limits.call_timeout)
            )));
        }
        Ok(())
    }
}

/// A breach ends the instance; any other failure is the connector's to handle.
pub(super) fn tell<T>(outcome: Result<T, Failure>) -> wasmtime::Result<Reply<T>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Reported(error)) => Ok(Err(error.into())),
        Err(Failure::Breach(breach)) => Err(breach.into()),
    }
}

impl http::Host for State {
    async fn send(&mut self, request: http::Request) -> wasmtime::Result<Reply<http::Response>> {
        self.spend(1)?;
        let http::Request { method, url, headers, body } = request;
        // The server has asked for this wait, so it is not held against the call.
        self.spent.since += self.grants.http.respites.wait_out(&url).await;
        let request = Request { method, url: url.clone(), headers, body };
        let response = match &self.grants.stand_in {
            Some(stand_in) => stand_in.answer(&request).map_err(Failure::from),
            None => self
                .grants
                .http
                .send(request)
                .await
                .inspect(|response| self.grants.http.respites.note(&url, response)),
        };
        // Other statuses may mean that the service has the records, or some of them.
        let was_heard = |response: &Response| !matches!(response.status, 401 | 403 | 407 | 408 | 429 | 500..);
        self.completed_calls += u64::from(response.as_ref().is_ok_and(was_heard));
        tell(response.map(|Response { status, headers, body }| http::Response { status, headers, body }))
    }
}

impl socket::Host for State {
    async fn connect(&mut self, address: String) -> wasmtime::Result<Reply<socket::Connection>> {
        self.spend(1)?;
        self.sockets.check_room()?;
        let connection = match &self.grants.stand_in {
            Some(stand_in) => stand_in.connect(&address).map_err(Failure::from),
            None => self.grants.sockets.connect(&address).await,
        };
        tell(connection.map(|connection| {
            let reused = connection.is_reused;
            socket::Connection { id: self.sockets.add(connection), reused }
        }))
    }

    async fn write(&mut self, id: u32, bytes: Vec<u8>) -> wasmtime::Result<Reply<()>> {
        self.spend(0)?;
        let written = self.grants.sockets.write(self.sockets.get(id)?, &bytes).await;
        self.completed_calls += u64::from(written.is_ok() && !bytes.is_empty());
        Ok(written.map_err(Into::into))
    }

    async fn read(&mut self, id: u32) -> wasmtime::Result<Reply<Vec<u8>>> {
        self.spend(0)?;
        Ok(self.grants.sockets.read(self.sockets.get(id)?).await.map_err(Into::into))
    }

    async fn close(&mut self, id: u32, reuse: bool) -> wasmtime::Result<()> {
        if let Some(connection) = self.sockets.remove(id).filter(|_| reuse && self.grants.stand_in.is_none())
        {
            self.grants.sockets.release(connection);
        }
        Ok(())
    }
}

impl clock::Host for State {
    fn now(&mut self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
    }

    async fn pause(&mut self, milliseconds: u32) -> wasmtime::Result<()> {
        let (asked, left) = (
            Duration::from_millis(milliseconds.into()),
            self.grants.limits.call_timeout.saturating_sub(self.spent.since.elapsed()),
        );
        match self.grants.stand_in {
            // On trial no time passes, so the wait is only counted.
            Some(_) => self.spent.since = self.spent.since.checked_sub(asked).unwrap_or(self.spent.since),
            None => tokio::time::sleep(asked.min(left)).await,
        }
        Ok(self.spend(0)?)
    }
}

impl registry::Host for State {
    /// It does not count as a request, since each message of a batch may name another id.
    async fn by_id(&mut self, id: u32) -> wasmtime::Result<Reply<Option<registry::Registered>>> {
        self.spend(0)?;
        let grants = &self.grants;
        Ok(async { Ok(grants.registry()?.by_id(id).await?.map(Into::into)) }.await)
    }

    async fn latest(&mut self, subject: String) -> wasmtime::Result<Reply<Option<registry::Registered>>> {
        self.spend(1)?;
        let grants = &self.grants;
        Ok(async { Ok(grants.registry()?.latest(&subject).await?.map(Into::into)) }.await)
    }

    async fn look_up(
        &mut self,
        subject: String,
        format: String,
        text: String,
    ) -> wasmtime::Result<Reply<Option<u32>>> {
        self.spend(1)?;
        let grants = &self.grants;
        Ok(async { Ok(grants.registry()?.look_up(&subject, &format, &text).await?) }.await)
    }

    async fn register(
        &mut self,
        subject: String,
        format: String,
        text: String,
    ) -> wasmtime::Result<Reply<u32>> {
        self.spend(1)?;
        let grants = &self.grants;
        Ok(async { Ok(grants.registry()?.register(&subject, &format, &text).await?) }.await)
    }
}

impl From<Registered> for registry::Registered {
    fn from(Registered { id, format, text, references }: Registered) -> Self {
        let references = references.into_iter().map(|(name, text)| registry::Reference { name, text });
        Self { id, format, text, references: references.collect() }
    }
}
