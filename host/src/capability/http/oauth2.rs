//! Gets and renews a token by OAuth 2's client-credentials grant.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cofferdam_data::Error;
use reqwest::Method;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use tokio::sync::Mutex;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::wire::{Outgoing, Wire};
use super::{Response, scrub, sign};
use crate::capability::gate::Gate;
use crate::capability::{Access, Reply};
use crate::spec::{Allow, Oauth2};
use crate::terminal::one_line;

/// The share of its life after which a token is replaced.
const RENEWED_AT: f64 = 0.8;

pub struct Tokens {
    /// Its own, since the connector need not be allowed to reach this server.
    wire: Wire,
    login: Oauth2,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<String>,
    renew_at: Option<Instant>,
    /// Whether the server wants the client's credentials in a header, and not in the form.
    prefers_header: bool,
}

impl Tokens {
    pub fn new(login: &Oauth2, stage: &Gate) -> Self {
        let (tls, proxy) = (stage.allow.tls.clone(), stage.allow.proxy.clone());
        let allow = Allow { hosts: vec![login.token_url.clone()], tls, proxy, ..Allow::default() };
        let wire = Wire::new(Arc::new(Gate::new(allow, stage.limits, Access::Full)));
        Self { wire, login: login.clone(), state: Mutex::default() }
    }

    pub async fn current(&self) -> Reply<String> {
        let state = &mut *self.state.lock().await;
        if let Some(token) =
            state.token.as_ref().filter(|_| state.renew_at.is_none_or(|at| Instant::now() < at))
        {
            return Ok(token.clone());
        }
        let (asked, secret) = (Instant::now(), self.login.client_secret.read().map_err(Error::retry)?);
        let mut reply = self.ask(&secret, state.prefers_header).await?;
        if matches!(reply.status, 400 | 401) {
            let second = self.ask(&secret, !state.prefers_header).await?;
            if second.status == 200 {
                (reply, state.prefers_header) = (second, !state.prefers_header);
            }
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let (200, Some(token)) = (reply.status, body["access_token"].as_str()) else {
            let said = body["error_description"].as_str().or(body["error"].as_str()).unwrap_or("no token");
            // A secret that is being rotated is refused for a while.
            return Err(Error::retry(format!(
                "{} answers {} ({}); check `allow.auth.oauth2`",
                self.login.token_url,
                reply.status,
                one_line(&scrub::text(said, &[secret]), 200)
            )));
        };
        let seconds = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds * RENEWED_AT).ok());
        state.renew_at = life.and_then(|life| asked.checked_add(life));
        Ok(state.token.insert(token.to_owned()).clone())
    }

    /// Keeps a token that is newer than the refused ones.
    pub async fn forget(&self, refused: &[String]) {
        self.state.lock().await.token.take_if(|token| refused.contains(token));
    }

    async fn ask(&self, secret: &str, in_header: bool) -> Reply<Response> {
        let Oauth2 { token_url, client_id, scope, audience, .. } = &self.login;
        let id = client_id.read().map_err(Error::retry)?;
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend(scope.as_deref().map(|scope| ("scope", scope)));
        fields.extend(audience.as_deref().map(|audience| ("audience", audience)));
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
            (ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        if in_header {
            let [id, secret] =
                [&id[..], secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>());
            sign::set(&mut headers, AUTHORIZATION.as_str(), &format!("Basic {}", sign::basic(&id, &secret)))?;
        } else {
            fields.extend([("client_id", &id[..]), ("client_secret", secret)]);
        }
        let body = Serializer::new(String::new()).extend_pairs(fields).finish().into();
        Ok(self
            .wire
            .exchange(Outgoing { method: Method::POST, url: token_url.clone(), headers, body })
            .await?)
    }
}
