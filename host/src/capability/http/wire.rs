//! The pooled connections of one stage.

use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use cofferdam_data::Error;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, Identity, Method};
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Response;
use crate::capability::gate::{Gate, origin};
use crate::capability::runtime::network;
use crate::capability::tls::{install_crypto, read_pem};
use crate::capability::{Failure, Reply};

#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Wire {
    gate: Arc<Gate>,
    /// Built on first use, because loading the system's roots would slow every start.
    client: OnceCell<Client>,
}

impl Wire {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, client: OnceCell::new() }
    }

    pub async fn exchange(&self, outgoing: Outgoing) -> Result<Response, Failure> {
        let mut request = reqwest::Request::new(outgoing.method, outgoing.url);
        (*request.headers_mut(), *request.body_mut()) = (outgoing.headers, Some(outgoing.body.into()));
        let client = self.client.get_or_try_init(|| async { self.build_client() }).await?.clone();
        let exchange = network()?.spawn(fetch(client, request, self.gate.clone()));
        AbortOnDropHandle::new(exchange).await.map_err(Error::fatal)?
    }

    fn build_client(&self) -> Reply<Client> {
        install_crypto();
        let allow = &self.gate.allow;
        let unusable = |why: reqwest::Error| {
            Error::fatal(format!("the `tls` or `proxy` settings are unusable: {}", cause(why)))
        };
        let mut builder = Client::builder()
            .user_agent(concat!("cofferdam/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(self.gate.limits.request_timeout)
            .no_proxy();
        builder = match &allow.proxy {
            // The only name that the host then resolves is the proxy's.
            Some(proxy) => {
                builder.proxy(reqwest::Proxy::all(proxy.read().map_err(Error::retry)?).map_err(unusable)?)
            }
            None => builder.dns_resolver(Resolver(self.gate.clone())),
        };
        if let Some(ca) = &allow.tls.ca {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&read_pem(ca)?).map_err(unusable)?);
        } else if allow.proxy.is_none() && allow.hosts.iter().all(|entry| entry.scheme() != "https") {
            builder = builder.tls_certs_only([]);
        }
        if let Some((cert, key)) = &allow.tls.identity {
            let both = [read_pem(cert)?, read_pem(key)?].join(&b'\n');
            builder = builder.identity(Identity::from_pem(&both).map_err(unusable)?);
        }
        builder.build().map_err(unusable)
    }
}

struct Resolver(Arc<Gate>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let gate = self.0.clone();
        Box::pin(async move { Ok(Box::new(gate.resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

async fn fetch(client: Client, request: reqwest::Request, gate: Arc<Gate>) -> Result<Response, Failure> {
    let origin = origin(request.url());
    let failed = |error: reqwest::Error| -> Failure {
        if let Some(Failure::Breach(breach)) = causes(&error).find_map(|cause| cause.downcast_ref()) {
            return breach.clone().into();
        }
        match error.is_timeout() {
            true => gate.timed_out(&origin).into(),
            false => Error::retry(format!("cannot reach {origin}: {}", cause(error))).into(),
        }
    };
    let mut response = client.execute(request).await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(failed)? {
        if body.len() + piece.len() > gate.limits.max_response {
            let limit = ByteSize(gate.limits.max_response as u64);
            let message = format!("the response of {origin} is larger than `limits.max_response`, {limit}");
            return Err(Error::fatal(message).into());
        }
        body.extend_from_slice(&piece);
    }
    let headers = response.headers().iter();
    let headers =
        headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    Ok(Response { status: response.status().as_u16(), headers: headers.collect(), body })
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// The innermost cause, which is the one that says what to mend. The URL, which may hold a secret, is left out.
pub fn cause(error: reqwest::Error) -> String {
    causes(&error.without_url()).last().map(ToString::to_string).unwrap_or_default()
}
