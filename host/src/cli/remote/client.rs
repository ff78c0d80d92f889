//! Calls a daemon's API.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Certificate, Method, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::capability::http::{cause, install_crypto};
use crate::cli::console::print;
use crate::serve::model::{Problem, Token};
use crate::spec::read_text;
use crate::terminal::printable_json;
use crate::{Error, Result};

const BUSY_RETRIES: u32 = 5;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(clap::Args)]
#[command(next_help_heading = "The daemon")]
pub struct Server {
    /// Its address
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "COFFERDAM_SERVER",
        default_value = "http://127.0.0.1:7070"
    )]
    server: String,
    /// The token itself, which other users can see on a command line
    #[arg(long, global = true, env = "COFFERDAM_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the token
    #[arg(long, global = true, value_name = "PATH", env = "COFFERDAM_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Whose pipelines are meant [default: the token's tenant]
    #[arg(long, global = true, value_name = "NAME", env = "COFFERDAM_TENANT")]
    tenant: Option<String>,
    /// Trust only this authority for the daemon's certificate
    #[arg(long, global = true, value_name = "PEM", env = "COFFERDAM_CA_FILE")]
    ca: Option<PathBuf>,
    /// Print the daemon's reply as JSON
    #[arg(long, global = true)]
    json: bool,
}

pub struct Client {
    http: reqwest::Client,
    root: String,
    token: String,
    /// As the user gave it.
    pub tenant: Option<String>,
    pub wants_json: bool,
}

/// For one part of a path.
pub fn escape(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

impl Client {
    pub fn new(server: Server) -> Result<Self> {
        let root =
            if server.server.contains("://") { server.server } else { format!("http://{}", server.server) };
        let url = Url::parse(&root)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()) && url.password().is_none());
        let url = url.ok_or_else(|| {
            Error::Refused("`--server` takes a URL such as https://cofferdam.example:7070".into())
        })?;
        // The order is `--token`, the file, COFFERDAM_TOKEN.
        let is_flag = server.token.is_some() && server.token != std::env::var("COFFERDAM_TOKEN").ok();
        let token =
            server.token_file.filter(|_| !is_flag).map(|file| read_text(&file)).transpose()?.or(server.token);
        let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()).ok_or_else(|| {
            Error::Refused(
                "give a token with `--token-file` or COFFERDAM_TOKEN; the operator's is `admin.token` in the daemon's \
                 `--data-dir`".into(),
            )
        })?;
        if !token.chars().all(|letter| letter.is_ascii_graphic()) {
            return Err(Error::Refused("that is no token; a token is one word on one line".into()));
        }
        install_crypto();
        let unusable = |error| Error::Refused(format!("`--ca` is unusable: {}", cause(error)));
        let builder = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::none());
        let builder = match server.ca {
            _ if url.scheme() == "http" => builder.tls_certs_only([]).no_proxy(),
            Some(ca) => builder
                .tls_certs_only(Certificate::from_pem_bundle(read_text(&ca)?.as_bytes()).map_err(unusable)?),
            None => builder,
        };
        let root = root.trim_end_matches('/').to_owned();
        Ok(Self {
            http: builder.build().map_err(unusable)?,
            root,
            token,
            tenant: server.tenant,
            wants_json: server.json,
        })
    }

    /// The tenant that was named, or else the token's.
    pub async fn own_tenant(&self) -> Result<Option<String>> {
        match &self.tenant {
            Some(named) => Ok(Some(named.clone())),
            None => Ok(self.get::<Token>("whoami").await?.tenant),
        }
    }

    /// `named` counts first.
    pub async fn tenant_path(&self, named: Option<&str>) -> Result<String> {
        let name = match named {
            Some(name) => Some(name.to_owned()),
            None => self.own_tenant().await?,
        };
        let name = name.ok_or_else(|| {
            Error::Refused("this token is for all tenants; name one with `--tenant`".into())
        })?;
        Ok(format!("tenants/{}", escape(&name)))
    }

    /// `name` may be TENANT/NAME.
    pub async fn pipeline_path(&self, name: &str) -> Result<String> {
        let (tenant, name) = name.split_once('/').map_or((None, name), |(tenant, name)| (Some(tenant), name));
        Ok(format!("{}/pipelines/{}", self.tenant_path(tenant).await?, escape(name)))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange(Method::GET, path, Bytes::new()).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange(Method::DELETE, path, Bytes::new()).await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.exchange(method, path, json!(body).to_string().into()).await
    }

    /// `path` is under `/v1`.
    pub async fn exchange<T: DeserializeOwned>(&self, method: Method, path: &str, body: Bytes) -> Result<T> {
        // A URL's `..` would lead to another route.
        if path.split('/').any(|part| ["", ".", ".."].contains(&part.split('?').next().unwrap_or(part))) {
            return Err(Error::Refused("a name cannot be empty, `.` or `..`".into()));
        }
        let is_change = method != Method::GET;
        let away = |error: reqwest::Error| {
            let (root, was_sent, why) = (&self.root, !error.is_connect(), cause(error));
            if is_change && was_sent {
                let why =
                    format!("no reply came from the daemon at {root}: {why}; it may have made the change");
                Error::Unfinished(Box::new(Error::Outage(why)))
            } else {
                Error::Outage(format!(
                    "cannot reach the daemon at {root}: {why}; is `cofferdam serve` running there?"
                ))
            }
        };
        let mut attempt = 0;
        let (status, reply) = loop {
            let request = self
                .http
                .request(method.clone(), format!("{}/v1/{path}", self.root))
                .bearer_auth(&self.token);
            let reply = request.body(body.clone()).send().await.map_err(away)?;
            if reply.status() != StatusCode::TOO_MANY_REQUESTS || attempt == BUSY_RETRIES {
                break (reply.status(), reply.bytes().await.map_err(away)?);
            }
            tokio::time::sleep(Duration::from_millis(250 << attempt)).await;
            attempt += 1;
        };
        let foreign =
            || format!("{} answered with status {status}, and not as a Cofferdam daemon does", self.root);
        if status.is_success() {
            return serde_json::from_slice(if reply.is_empty() { b"null" } else { &reply })
                .map_err(|_| Error::Refused(foreign()));
        }
        let why =
            serde_json::from_slice::<Problem>(&reply).map_or_else(|_| foreign(), |problem| problem.error);
        let error = if status.is_server_error() { Error::Outage(why) } else { Error::Refused(why) };
        let has_begun = status.is_server_error() || status == StatusCode::FAILED_DEPENDENCY;
        Err(if is_change && has_begun { Error::Unfinished(Box::new(error)) } else { error })
    }

    /// Prints a reply as JSON, or else as `as_text` gives it.
    pub fn show<T: Serialize>(&self, reply: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        print(&if self.wants_json { printable_json(&json!(reply)) + "\n" } else { as_text(reply) })
    }
}
