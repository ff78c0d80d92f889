//! HTTP for one stage: pooled, bound to an allow-list, with credentials that the connector never sees.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use bytesize::ByteSize;
use cofferdam_data::Error;
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, Method, StatusCode};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Access, Reply};
use crate::spec::{Allow, Auth, Limits};

const MAX_REDIRECTS: usize = 5;

/// Headers that would let a connector address another host, or speak another protocol.
const HOST_ONLY_HEADERS: [HeaderName; 7] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
    header::TE,
    header::PROXY_AUTHORIZATION,
];

/// Connections live on a thread of their own, where no busy connector can stall them.
static NETWORK: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("network").enable_all().build()
});

/// The runtime of the connections' thread.
pub fn network() -> Reply<&'static Runtime> {
    NETWORK.as_ref().map_err(|why| Error::fatal(format!("cannot start the network thread: {why}")))
}

/// Must come before any TLS client is built.
pub fn install_crypto() {
    // Fails only where a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

#[derive(Debug, Default)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct Http {
    allow: Allow,
    limits: Limits,
    access: Access,
    /// Built on first use, because loading the system's roots would slow every start.
    client: OnceCell<Client>,
    next_turn: Mutex<Instant>,
}

impl Http {
    pub fn new(allow: Allow, limits: Limits, access: Access) -> Self {
        Self { allow, limits, access, client: OnceCell::new(), next_turn: Mutex::new(Instant::now()) }
    }

    pub async fn send(&self, request: Request) -> Reply<Response> {
        let (method, mut url, headers, body) = self.admit(request)?;
        let first_origin = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            self.check_allowed(&url)?;
            if self.access == Access::Offline {
                return Err(Error::retry("this needs the network, which `check` uses only with `--connect`"));
            }
            let mut request = reqwest::Request::new(method.clone(), url.clone());
            *request.headers_mut() = headers.clone();
            *request.body_mut() = Some(body.clone().into());
            if url.origin() == first_origin {
                self.add_credentials(request.headers_mut())?;
            } else {
                request.headers_mut().remove(header::AUTHORIZATION);
                request.headers_mut().remove(header::COOKIE);
            }
            let response = self.exchange(request).await?;
            match redirect_target(&method, &response) {
                Some(target) => {
                    url = url.join(target).map_err(|_| Error::fatal("a redirect has no valid address"))?
                }
                None => return Ok(response),
            }
        }
        Err(Error::fatal(format!(
            "{} redirects more than {MAX_REDIRECTS} times",
            first_origin.ascii_serialization()
        )))
    }

    /// Stars out the credentials in a server's words, since some servers repeat what they were sent.
    pub fn redact(&self, text: &str) -> String {
        let mut sent = HeaderMap::new();
        let _ = self.add_credentials(&mut sent);
        let token =
            sent.values().filter_map(|value| Some(value.to_str().ok()?.rsplit(' ').next()?.to_owned()));
        let password = match &self.allow.auth {
            Some(Auth::Basic { password, .. }) => password.read().ok(),
            _ => None,
        };
        let secrets = token.chain(password).filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(&secret, "***"))
    }

    fn admit(&self, request: Request) -> Reply<(Method, Url, HeaderMap, Bytes)> {
        let method = Method::from_bytes(request.method.to_ascii_uppercase().as_bytes())
            .ok()
            // TRACE would echo the credentials back to the connector.
            .filter(|method| !matches!(method.as_str(), "CONNECT" | "TRACE" | "TRACK"))
            .ok_or_else(|| Error::fatal("the request's method is not allowed"))?;
        let url = Url::parse(&request.url)
            .map_err(|why| Error::fatal(format!("the request's URL is not valid: {why}")))?;
        if request.body.len() > self.limits.max_request {
            let limit = ByteSize(self.limits.max_request as u64);
            return Err(Error::fatal(format!("the request is larger than `limits.max_request`, {limit}")));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            let refused =
                || Error::fatal(format!("the header `{name}` is not valid, or only the host may set it"));
            let parsed = HeaderName::try_from(&name).ok().filter(|name| !HOST_ONLY_HEADERS.contains(name));
            let (parsed, value) = parsed.zip(HeaderValue::try_from(value).ok()).ok_or_else(refused)?;
            headers.try_append(parsed, value).map_err(|_| refused())?;
        }
        Ok((method, url, headers, request.body.into()))
    }

    fn check_allowed(&self, url: &Url) -> Reply<()> {
        if self.allow.hosts.iter().any(|entry| covers(entry, url)) {
            return Ok(());
        }
        let (origin, path) = (url.origin().ascii_serialization(), url.path());
        Err(Error::fatal(format!(
            "{origin}{path} is not allowed; if it should be, add it to the stage's `allow.hosts`"
        )))
    }

    fn add_credentials(&self, headers: &mut HeaderMap) -> Reply<()> {
        // A secret's file may be missing for a moment while it rotates.
        let (name, value) = match &self.allow.auth {
            None => return Ok(()),
            Some(Auth::Header { name, value }) => (name.as_str(), value.read().map_err(Error::retry)?),
            Some(Auth::Basic { username, password }) => {
                let pair = [username.read().map_err(Error::retry)?, password.read().map_err(Error::retry)?]
                    .join(":");
                ("authorization", format!("Basic {}", BASE64.encode(pair)))
            }
        };
        let invalid = || Error::fatal(format!("the credentials do not make a valid `{name}` header"));
        let (name, mut value) =
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()).ok_or_else(invalid)?;
        value.set_sensitive(true);
        headers.try_insert(name, value).map(drop).map_err(|_| invalid())
    }

    async fn exchange(&self, request: reqwest::Request) -> Reply<Response> {
        let network = network()?;
        let client = self.client.get_or_try_init(|| async { self.build_client() }).await?.clone();
        self.wait_for_turn().await;
        let limits = self.limits;
        AbortOnDropHandle::new(network.spawn(fetch(client, request, limits))).await.map_err(Error::fatal)?
    }

    async fn wait_for_turn(&self) {
        let Some(rate) = self.limits.requests_per_second else { return };
        let turn = {
            let mut next_turn = self.next_turn.lock();
            let turn = Instant::now().max(*next_turn);
            *next_turn = turn + Duration::from_secs(1).div_f64(rate as f64);
            turn
        };
        tokio::time::sleep_until(turn).await;
    }

    fn build_client(&self) -> Reply<Client> {
        install_crypto();
        let pem = |path: &std::path::Path| {
            std::fs::read(path).map_err(|why| Error::fatal(format!("cannot read {}: {why}", path.display())))
        };
        let unusable = |why: reqwest::Error| {
            Error::fatal(format!("the `tls` or `proxy` settings are unusable: {}", causes(why)))
        };
        let mut builder = Client::builder()
            .user_agent(concat!("cofferdam/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(self.limits.request_timeout)
            .no_proxy();
        if let Some(proxy) = &self.allow.proxy {
            builder =
                builder.proxy(reqwest::Proxy::all(proxy.read().map_err(Error::retry)?).map_err(unusable)?);
        }
        if let Some(ca) = &self.allow.tls.ca {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&pem(ca)?).map_err(unusable)?);
        } else if self.allow.proxy.is_none() && self.allow.hosts.iter().all(|entry| entry.scheme() == "http")
        {
            builder = builder.tls_certs_only([]);
        }
        if let Some((cert, key)) = &self.allow.tls.identity {
            builder = builder
                .identity(Identity::from_pem(&[pem(cert)?, pem(key)?].join(&b'\n')).map_err(unusable)?);
        }
        builder.build().map_err(unusable)
    }
}

async fn fetch(client: Client, request: reqwest::Request, limits: Limits) -> Reply<Response> {
    let origin = request.url().origin().ascii_serialization();
    let failed = |error: reqwest::Error| match error.is_timeout() {
        true => {
            let limit = humantime::format_duration(limits.request_timeout);
            Error::retry(format!("{origin} did not answer within `limits.request_timeout`, {limit}"))
        }
        false => Error::retry(format!("cannot reach {origin}: {}", causes(error))),
    };
    let mut response = client.execute(request).await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(failed)? {
        if body.len() + piece.len() > limits.max_response {
            let limit = ByteSize(limits.max_response as u64);
            return Err(Error::fatal(format!(
                "the response of {origin} is larger than `limits.max_response`, {limit}"
            )));
        }
        body.extend_from_slice(&piece);
    }
    let headers = response.headers().iter();
    let headers =
        headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    Ok(Response { status: response.status().as_u16(), headers: headers.collect(), body })
}

/// The innermost cause, which is the one that says what to mend. The URL, which may hold a secret, is left out.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// A write is never turned into a GET, whose success would pass for the write's.
fn redirect_target<'a>(method: &Method, response: &'a Response) -> Option<&'a str> {
    let follows = match StatusCode::from_u16(response.status).ok()? {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => method.is_safe(),
        _ => false,
    };
    response.headers.iter().find(|(name, _)| follows && name == "location").map(|(_, target)| target.as_str())
}

fn covers(entry: &Url, url: &Url) -> bool {
    let host_fits = match entry.domain().and_then(|domain| domain.strip_prefix('*')) {
        Some(suffix) => {
            suffix.starts_with('.') && url.domain().is_some_and(|domain| domain.ends_with(suffix))
        }
        None => entry.host() == url.host(),
    };
    let path_fits = match entry.path().trim_end_matches('/') {
        "" => true,
        // Some servers decode a path before they resolve `..` in it.
        prefix => url.path().strip_prefix(prefix).is_some_and(|rest| {
            let climbs = percent_encoding::percent_decode_str(rest).decode_utf8_lossy().contains("..");
            (rest.is_empty() || rest.starts_with('/')) && !climbs
        }),
    };
    let anonymous = url.username().is_empty() && url.password().is_none();
    let port_fits = entry.port_or_known_default() == url.port_or_known_default();
    entry.scheme() == url.scheme() && host_fits && port_fits && path_fits && anonymous
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_its_own_scheme_host_port_and_path_alone() {
        for (entry, url, allowed) in [
            ("https://api.example", "https://API.example:443/a?b", true),
            ("https://api.example", "http://api.example/", false),
            ("https://api.example", "https://api.example:8443/", false),
            ("https://api.example", "https://api.example.other.example/", false),
            ("https://api.example", "https://api.example@other.example/", false),
            ("https://api.example", "https://me@api.example/", false),
            ("https://*.api.example", "https://eu.api.example/", true),
            ("https://*.api.example", "https://notapi.example/", false),
            ("https://api.example/v1", "https://api.example/v1/rows", true),
            ("https://api.example/v1", "https://api.example/v10", false),
            ("https://api.example/v1", "https://api.example/v1/../admin", false),
            ("https://api.example/v1", "https://api.example/v1/..%2Fadmin", false),
        ] {
            assert_eq!(covers(&entry.parse().unwrap(), &url.parse().unwrap()), allowed, "{entry} and {url}");
        }
    }
}
