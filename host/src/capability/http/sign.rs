//! Adds a stage's credentials to a request.

use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_data::Error;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::{Position, Url};

use super::oauth2::Tokens;
use super::scrub::MIN_BYTES_IN_DATA;
use super::wire::Outgoing;
use crate::capability::Reply;
use crate::capability::gate::Gate;
use crate::spec::{Auth, AwsSigv4, Hmac, Part, Secret};

/// The signer adds its own, and would panic where the map can take no more.
const MAX_SIGNED_HEADERS: usize = 1000;

pub struct Signer {
    gate: Arc<Gate>,
    tokens: Option<Tokens>,
}

impl Signer {
    pub fn new(gate: &Arc<Gate>) -> Self {
        let tokens = match &gate.allow.auth {
            Some(Auth::Oauth2(login)) => Some(Tokens::new(login, gate)),
            _ => None,
        };
        Self { gate: gate.clone(), tokens }
    }

    /// Gives the secrets that a reply could repeat.
    pub async fn sign(&self, request: &mut Outgoing) -> Reply<Vec<String>> {
        match (self.gate.allow.auth_for(&request.url), &self.tokens) {
            (Some(Auth::Basic { username, password }), _) => {
                let (username, password) = (read(username)?, read(password)?);
                let token = basic(&username, &password);
                set(&mut request.headers, "authorization", &format!("Basic {token}"))?;
                // A built-in's password may well be the name of its table too.
                let plain = self.gate.allow.is_stranger.then(|| secret_half(username, password));
                Ok([token].into_iter().chain(plain).collect())
            }
            (Some(Auth::Header { name, value }), _) => {
                let value = read(value)?;
                set(&mut request.headers, name, &value).map(|()| secrets_in(&value))
            }
            (Some(Auth::Query { name, value }), _) => {
                let value = read(value)?;
                set_parameter(&mut request.url, name, &value);
                Ok(vec![value])
            }
            (Some(Auth::Oauth2(_)), Some(tokens)) => {
                let token = tokens.current().await?;
                set(&mut request.headers, "authorization", &format!("Bearer {token}")).map(|()| vec![token])
            }
            (Some(Auth::AwsSigv4(aws)), _) => sigv4(aws, request),
            (Some(Auth::Hmac(settings)), _) => hmac(settings, request).map(|()| Vec::new()),
            _ => Ok(Vec::new()),
        }
    }

    /// After a 401: whether another attempt would have a new token.
    pub async fn renew(&self, url: &Url, refused: &[String]) -> bool {
        let Some(tokens) = self.gate.allow.auth_for(url).and(self.tokens.as_ref()) else { return false };
        tokens.forget(refused).await;
        true
    }

    /// Those in the pipeline file, as far as a connector may have learnt them.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets: Vec<String> = self.gate.allow.revealed.iter().flat_map(read).collect();
        match &self.gate.allow.auth {
            Some(Auth::Basic { username, password }) => {
                if let (Ok(username), Ok(password)) = (read(username), read(password)) {
                    secrets.extend([basic(&username, &password), secret_half(username, password)]);
                }
            }
            Some(Auth::Header { value, .. }) => {
                secrets.extend(read(value).iter().flat_map(|value| secrets_in(value)))
            }
            Some(Auth::Query { value, .. }) => secrets.extend(read(value)),
            _ => {}
        }
        secrets
    }
}

/// A secret's file may be missing for a moment while it rotates.
fn read(secret: &Secret) -> Reply<String> {
    secret.read().map_err(Error::retry)
}

/// Some services take a key as the user's name.
fn secret_half(username: String, password: String) -> String {
    if password.is_empty() { username } else { password }
}

/// Of a header such as `Bearer KEY`, or `key="KEY", region=eu`.
fn secrets_in(value: &str) -> Vec<String> {
    let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let whole = value.split_once(' ').filter(|(first, _)| is_scheme(first)).map_or(value, |(_, rest)| rest);
    let parts =
        whole.split([' ', ',', ';']).map(|part| part.split_once('=').map_or(part, |(_, value)| value));
    let parts = parts.map(|part| part.trim_matches('"')).filter(|part| part.len() >= MIN_BYTES_IN_DATA);
    parts.chain([whole]).map(str::to_owned).collect()
}

pub fn basic(username: &str, password: &str) -> String {
    BASE64.encode(format!("{username}:{password}"))
}

pub fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Reply<()> {
    let invalid = || Error::fatal(format!("the credentials do not make a valid `{name}` header"));
    let (name, mut value) =
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()).ok_or_else(invalid)?;
    value.set_sensitive(true);
    headers.try_insert(name, value).map(drop).map_err(|_| invalid())
}

/// The other parameters keep their spelling.
fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let is_other = |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).any(|(own, _)| own != name);
    let others = url.query().unwrap_or_default().split('&').filter(is_other).collect::<Vec<_>>().join("&");
    url.set_query(Some(&others));
    url.query_pairs_mut().append_pair(name, value);
}

fn sigv4(aws: &AwsSigv4, request: &mut Outgoing) -> Reply<Vec<String>> {
    let credential = AwsCredential {
        key_id: read(&aws.access_key_id)?,
        secret_key: read(&aws.secret_access_key)?,
        token: aws.session_token.as_ref().map(read).transpose()?,
    };
    // The signer panics on anything else.
    let settings = [&credential.key_id, &aws.region, &aws.service].into_iter().chain(&credential.token);
    let is_plain = settings.flat_map(|text| text.bytes()).all(|byte| byte.is_ascii_graphic())
        && request.headers.len() <= MAX_SIGNED_HEADERS
        && request.headers.values().all(|value| value.to_str().is_ok());
    if !is_plain {
        return Err(Error::fatal("`aws_sigv4` needs credentials and headers in printable ASCII"));
    }
    let mut signed = HttpRequest::new(request.body.clone().into());
    *signed.uri_mut() = request.url[..Position::AfterQuery].parse().map_err(Error::fatal)?;
    (*signed.method_mut(), *signed.headers_mut()) = (request.method.clone(), request.headers.clone());
    AwsAuthorizer::new(&credential, &aws.service, &aws.region)
        .try_authorize(&mut signed, None)
        .map_err(Error::fatal)?;
    request.headers = signed.into_parts().0.headers;
    let signature =
        request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.rsplit('=').next());
    Ok(signature.map(str::to_owned).into_iter().chain(credential.token).collect())
}

fn hmac(settings: &Hmac, request: &mut Outgoing) -> Reply<()> {
    let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
    let fill = |parts: &[Part], signature: &str| -> Vec<u8> {
        let bytes = parts.iter().map(|part| match part {
            Part::Text(text) => text.as_bytes(),
            Part::Method => request.method.as_str().as_bytes(),
            Part::Path => request.url[Position::BeforePath..Position::AfterQuery].as_bytes(),
            Part::Body => &request.body,
            Part::Timestamp => timestamp.as_bytes(),
            Part::Signature => signature.as_bytes(),
        });
        bytes.collect::<Vec<_>>().concat()
    };
    let key = ring::hmac::Key::new(settings.algorithm, read(&settings.secret)?.as_bytes());
    let tag = ring::hmac::sign(&key, &fill(&settings.message, ""));
    let signature = match settings.is_base64 {
        true => BASE64.encode(tag),
        false => tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(),
    };
    let value = fill(&settings.format, &signature);
    set(&mut request.headers, &settings.header, &String::from_utf8_lossy(&value))?;
    settings.timestamp_header.iter().try_for_each(|name| set(&mut request.headers, name, &timestamp))
}
