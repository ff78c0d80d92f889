//! HTTP for one stage: pooled, bound to an allow-list, with credentials that the connector never sees.

mod oauth2;
mod retry_after;
mod scrub;
mod sign;
mod wire;

use std::sync::{Arc, Once};

use bytes::Bytes;
use bytesize::ByteSize;
use cofferdam_data::Error;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use self::retry_after::Respites;
use self::sign::Signer;
pub use self::wire::cause;
use self::wire::{Outgoing, Wire};
use super::gate::{Gate, origin};
pub use super::runtime::network;
pub use super::tls::{crypto, install_crypto};
use super::{Access, Breach, Failure, Reply};
use crate::spec::{Allow, Auth, Limits};

const MAX_REDIRECTS: usize = 5;
const FINAL_URL: &str = "cofferdam-final-url";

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
    pub gate: Arc<Gate>,
    pub respites: Respites,
    wire: Wire,
    signer: Signer,
    echo_warning: Once,
}

impl Http {
    pub fn new(allow: Allow, limits: Limits, access: Access) -> Self {
        let gate = Arc::new(Gate::new(allow, limits, access));
        Self {
            wire: Wire::new(gate.clone()),
            signer: Signer::new(&gate),
            gate,
            respites: Respites::default(),
            echo_warning: Once::new(),
        }
    }

    pub async fn send(&self, request: Request) -> Result<Response, Failure> {
        let (mut request, mut secrets) = (self.admit(request)?, Vec::new());
        let first_origin = origin(&request.url);
        for redirects in 0..=MAX_REDIRECTS {
            self.gate.check(&request.url).map_err(|failure| match failure {
                Failure::Breach(why) if redirects > 0 => {
                    Breach(scrub::text(&format!("{first_origin} redirects, and {why}"), &secrets)).into()
                }
                other => other,
            })?;
            let is_elsewhere = origin(&request.url) != first_origin;
            if is_elsewhere {
                request.headers.remove(header::AUTHORIZATION);
                request.headers.remove(header::COOKIE);
            }
            let mut response = self.attempt(&request, !is_elsewhere, &mut secrets).await?;
            if response.status == 401 && !is_elsewhere && self.signer.renew(&request.url, &secrets).await {
                response = self.attempt(&request, true, &mut secrets).await?;
            }
            let Some(target) = redirect_target(&request.method, &response) else {
                response.headers.retain(|(name, _)| name != FINAL_URL);
                response
                    .headers
                    .extend((redirects > 0).then(|| (FINAL_URL.to_owned(), request.url.to_string())));
                return Ok(self.without_secrets(response, &secrets, &first_origin)?);
            };
            request.url =
                request.url.join(target).map_err(|_| Error::fatal("a redirect has no valid address"))?;
        }
        Err(Error::fatal(format!("{first_origin} redirects more than {MAX_REDIRECTS} times")).into())
    }

    /// Stars in a record would be a silent change, so such a reply is withheld. A link to the next page is no record.
    fn without_secrets(&self, mut response: Response, secrets: &[String], origin: &str) -> Reply<Response> {
        let (places, allow) = (scrub::response(&mut response, secrets), &self.gate.allow);
        let is_in_link = |&at: &usize| match &allow.auth {
            Some(Auth::Query { name, .. }) => response.body[..at].ends_with(format!("{name}=").as_bytes()),
            _ => false,
        };
        if !allow.is_sink && !places.iter().all(is_in_link) {
            return Err(Error::fatal(format!(
                "a reply of {origin} holds the stage's credential, and so is withheld; use one that its data does not hold"
            )));
        }
        if !places.is_empty() {
            self.echo_warning.call_once(|| {
                tracing::warn!("{origin} repeats a credential in its replies; `***` takes its place")
            });
        }
        Ok(response)
    }

    /// Signs after the wait, since signatures expire.
    async fn attempt(
        &self,
        request: &Outgoing,
        signed: bool,
        secrets: &mut Vec<String>,
    ) -> Result<Response, Failure> {
        self.gate.wait_for_turn().await;
        let mut request = request.clone();
        if signed {
            secrets.extend(self.signer.sign(&mut request).await?);
        }
        // A secret could not be found in a packed reply.
        if self.gate.allow.is_stranger && !secrets.is_empty() {
            request.headers.remove(header::ACCEPT_ENCODING);
        }
        self.wire.exchange(request).await
    }

    /// Stars out the stage's secrets in a connector's words, or a server's.
    pub fn redact(&self, text: &str) -> String {
        self.redactor()(text)
    }

    /// For many texts: it reads the secrets once.
    pub fn redactor(&self) -> impl Fn(&str) -> String {
        let secrets = self.signer.secrets();
        move |text| scrub::text(text, &secrets)
    }

    fn admit(&self, request: Request) -> Reply<Outgoing> {
        let method = Method::from_bytes(request.method.to_ascii_uppercase().as_bytes())
            .ok()
            // TRACE would echo the credentials back to the connector.
            .filter(|method| !matches!(method.as_str(), "CONNECT" | "TRACE" | "TRACK"))
            .ok_or_else(|| Error::fatal("the request's method is not allowed"))?;
        let url = Url::parse(&request.url)
            .map_err(|why| Error::fatal(format!("the request's URL is not valid: {why}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::fatal("the request's URL must start with http:// or https://"));
        }
        if request.body.len() > self.gate.limits.max_request {
            let limit = ByteSize(self.gate.limits.max_request as u64);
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
        Ok(Outgoing { method, url, headers, body: Bytes::from(request.body) })
    }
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
