//! Opens a connection to Postgres, and logs in.

use std::sync::Arc;

use cofferdam_data::Error;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::rationed::{Ration, Rationed};
use crate::capability::gate::{Gate, host, origin};
use crate::capability::runtime::network;
use crate::capability::tls::{Peer, client_config};
use crate::capability::{Failure, Reply};
use crate::spec::{Allow, Auth, SslMode};

/// Dropping it closes the connection, and so the server rolls back.
pub struct Link {
    /// Equal for connections that can stand in for each other.
    pub name: String,
    pub origin: String,
    pub client: Client,
    pub ration: Arc<Ration>,
    _task: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

pub struct Login {
    pub url: Url,
    username: String,
    password: String,
    mode: SslMode,
}

impl Login {
    pub fn new(allow: &Allow, url: Url) -> Reply<Self> {
        let Some(Auth::Basic { username, password }) = allow.auth_for(&url) else {
            return Err(Error::fatal(format!(
                "{} needs a user; give one in the URL, as `username`, or under `allow.auth.basic`",
                origin(&url)
            )));
        };
        // The user decides this, or a connector could have the password sent in the clear.
        let stated = allow.mentions_of_server(&url).filter_map(SslMode::of).max();
        let has_files = allow.tls.ca.is_some() || allow.tls.identity.is_some();
        let mode = stated.unwrap_or(if has_files { SslMode::Verify } else { SslMode::Prefer });
        let (username, password) =
            (username.read().map_err(Error::retry)?, password.read().map_err(Error::retry)?);
        Ok(Self { url, username, password, mode })
    }

    pub fn name(&self) -> String {
        format!("{}{} {}", origin(&self.url), self.url.path(), self.username)
    }

    /// A refusal by the server that waiting would not mend is fatal.
    pub async fn open(&self, gate: &Gate) -> Result<Link, Failure> {
        let (url, origin, mut config) = (&self.url, origin(&self.url), Config::new());
        config.user(&self.username).application_name("cofferdam").ssl_mode(match self.mode {
            SslMode::Disable => config::SslMode::Disable,
            SslMode::Prefer => config::SslMode::Prefer,
            SslMode::Require | SslMode::Verify => config::SslMode::Require,
        });
        if !self.password.is_empty() {
            config.password(&self.password);
        }
        if let Some(database) = url.path().strip_prefix('/').filter(|name| !name.is_empty()) {
            config.dbname(percent_decode_str(database).decode_utf8_lossy());
        }
        let peer = if self.mode == SslMode::Verify { Peer::Verified } else { Peer::Any };
        let mut tls = MakeRustlsConnect::new(client_config(&gate.allow.tls, peer)?);
        let tls = MakeTlsConnect::<Rationed>::make_tls_connect(&mut tls, host(url)).map_err(Error::fatal)?;
        let addresses = gate.resolve(host(url), url.port().unwrap_or_default()).await?;
        let (name, ration) = (self.name(), Arc::new(Ration::default()));
        ration.renew(gate.limits.max_response);
        // The stream belongs to the runtime that makes it.
        let opening = network()?.spawn(async move {
            let unreachable = |why: String| Error::retry(format!("cannot reach {origin}: {why}"));
            let stream = TcpStream::connect(&addresses[..]).await;
            let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
            let stream = Rationed::new(stream.map_err(|why| unreachable(why.to_string()))?, ration.clone());
            let (client, connection) = config.connect_raw(stream, tls).await.map_err(|error| match error
                .as_db_error()
            {
                Some(refusal)
                    if ["28", "3D", "42"].iter().any(|class| refusal.code().code().starts_with(class)) =>
                {
                    Error::fatal(format!("{origin} refuses the login: {}", refusal.message()))
                }
                _ => unreachable(cause(&error)),
            })?;
            let task = AbortOnDropHandle::new(tokio::spawn(connection));
            // Or a statement that was given up would keep its backend. Postgres 13 lacks the setting.
            match client.batch_execute("SET client_connection_check_interval = '1s'").await {
                Err(error) if error.as_db_error().is_none() => Err(unreachable(cause(&error))),
                _ => Ok::<_, Error>(Link { name, origin, client, ration, _task: task }),
            }
        });
        Ok(AbortOnDropHandle::new(opening).await.map_err(Error::fatal)??)
    }
}

/// The outer errors say only "db error" and the like.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
