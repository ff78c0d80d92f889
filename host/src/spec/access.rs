//! What a stage may reach, and within which limits.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use super::diagnostic::Place;
use super::node::{Node, Read, Value};
use super::scalar::Secret;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For each instance.
    pub memory: usize,
    /// The processor time of one call.
    pub deadline: Duration,
    pub request_timeout: Duration,
    pub max_request: usize,
    pub max_response: usize,
    pub requests_per_second: Option<usize>,
    /// How many of a sink's writes may overlap.
    pub max_in_flight: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            deadline: Duration::from_secs(5),
            request_timeout: Duration::from_secs(30),
            max_request: 64 << 20,
            max_response: 16 << 20,
            requests_per_second: None,
            max_in_flight: 4,
        }
    }
}

impl Limits {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let table = node.table(&[
            "memory",
            "deadline",
            "request_timeout",
            "max_request",
            "max_response",
            "requests_per_second",
            "max_in_flight",
        ])?;
        let default = Self::default();
        Ok(Self {
            memory: table.optional("memory", Node::size)?.unwrap_or(default.memory),
            deadline: table.optional("deadline", Node::duration)?.unwrap_or(default.deadline),
            request_timeout: table
                .optional("request_timeout", Node::duration)?
                .unwrap_or(default.request_timeout),
            max_request: table.optional("max_request", Node::size)?.unwrap_or(default.max_request),
            max_response: table.optional("max_response", Node::size)?.unwrap_or(default.max_response),
            requests_per_second: table.optional("requests_per_second", Node::count)?,
            max_in_flight: table.optional("max_in_flight", Node::count)?.unwrap_or(default.max_in_flight),
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Allow {
    /// Each is a scheme, a host that may start with `*.`, a port and a path prefix.
    pub hosts: Vec<Url>,
    pub auth: Option<Auth>,
    pub tls: Tls,
    pub proxy: Option<Secret>,
    /// The options whose secrets the connector may see.
    pub reveal: Vec<String>,
}

impl Allow {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let table = node.table(&["hosts", "auth", "tls", "proxy", "reveal"])?;
        let host = |node: &Node| match read_url(node)? {
            (url, None) => Ok(url),
            (_, Some(_)) => Err(node.error("put the credentials under `auth`")),
        };
        let items = |name| table.get(name).map_or(&[][..], Node::items).iter();
        Ok(Self {
            hosts: items("hosts").map(host).collect::<Read<_>>()?,
            auth: table.optional("auth", Auth::read)?,
            tls: table.optional("tls", Tls::read)?.unwrap_or_default(),
            proxy: table.optional("proxy", |node| read_url(node).and_then(|_| node.secret()))?,
            reveal: items("reveal").map(Node::name).collect::<Read<_>>()?,
        })
    }

    /// A schema registry: a URL, or `url` with `auth`, `tls` and `proxy`. It is the one entry of `hosts`.
    pub fn read_registry(node: &Node) -> Read<Self> {
        let Value::Map(_) = node.value else {
            let (url, auth) = read_url(node)?;
            return Ok(Self { hosts: vec![url], auth, ..Self::default() });
        };
        let table = node.table(&["url", "auth", "tls", "proxy"])?;
        let (url, auth_in_url) = read_url(table.require("url")?)?;
        Ok(Self {
            hosts: vec![url],
            auth: table.optional("auth", Auth::read)?.or(auth_in_url),
            tls: table.optional("tls", Tls::read)?.unwrap_or_default(),
            proxy: table.optional("proxy", |node| read_url(node).and_then(|_| node.secret()))?,
            reveal: Vec::new(),
        })
    }
}

/// The service that a connector's own options name.
#[derive(Default)]
pub(super) struct Service {
    endpoints: Vec<Url>,
    username: Option<Secret>,
    password: Option<Secret>,
    tls: Option<Tls>,
    /// Where credentials were first given.
    credentials_at: Option<Place>,
}

impl Service {
    /// Gives the URLs as the connector may see them.
    pub fn add_endpoints(&mut self, node: &Node) -> Read<Vec<String>> {
        if node.items().is_empty() {
            return Err(node.expected("a URL, or a list of URLs"));
        }
        let add = |item: &Node| {
            let (url, auth) = read_url(item)?;
            if let Some(Auth::Basic { username, password }) = auth {
                self.set_credential(|service| &mut service.username, username, item)?;
                if password.read().is_ok_and(|password| !password.is_empty()) {
                    self.set_credential(|service| &mut service.password, password, item)?;
                }
            }
            self.endpoints.push(url.clone());
            Ok(url.into())
        };
        node.items().iter().map(add).collect()
    }

    /// `annotation` is `username`, `password` or `tls`.
    pub fn keep(&mut self, annotation: &str, node: &Node) -> Read<()> {
        match annotation {
            "username" => self.set_credential(|service| &mut service.username, node.secret()?, node),
            "password" => self.set_credential(|service| &mut service.password, node.secret()?, node),
            _ => Tls::read(node).map(|tls| self.tls = Some(tls)),
        }
    }

    fn set_credential(
        &mut self,
        slot: fn(&mut Self) -> &mut Option<Secret>,
        value: Secret,
        node: &Node,
    ) -> Read<()> {
        self.credentials_at.get_or_insert_with(|| node.place.clone());
        match slot(self).replace(value.clone()) {
            Some(earlier) if earlier.read() != value.read() => {
                Err(node
                    .error("other credentials were given already; all endpoints share one user and password"))
            }
            _ => Ok(()),
        }
    }

    pub fn grant(self, allow: &Allow) -> Read<Allow> {
        let auth = match (self.credentials_at, &allow.auth) {
            (None, auth) => auth.clone(),
            (Some(place), Some(_)) => {
                return Err(place.error("give credentials here or under `allow.auth`, not both"));
            }
            (Some(place), None) => Some(Auth::Basic {
                username: self.username.ok_or_else(|| place.error("a password needs a `username`"))?,
                password: self.password.unwrap_or_default(),
            }),
        };
        let hosts = allow.hosts.iter().cloned().chain(self.endpoints).collect();
        Ok(Allow { hosts, auth, tls: self.tls.unwrap_or_else(|| allow.tls.clone()), ..allow.clone() })
    }
}

/// Takes any credentials out of the URL, so that it can be printed.
pub(super) fn read_url(node: &Node) -> Read<(Url, Option<Auth>)> {
    let usable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().is_none();
    let url = Url::parse(&node.text()?).ok().filter(usable);
    let mut url =
        url.ok_or_else(|| node.expected("a URL that starts with http:// or https://, without a query"))?;
    let decoded = |text: &str| Secret::from(percent_decode_str(text).decode_utf8_lossy().into_owned());
    let auth = (!url.username().is_empty() || url.password().is_some()).then(|| Auth::Basic {
        username: decoded(url.username()),
        password: decoded(url.password().unwrap_or_default()),
    });
    url.set_username("").and(url.set_password(None)).map_err(|()| node.expected("a URL with a host"))?;
    Ok((url, auth))
}

#[derive(Debug, Clone)]
pub enum Auth {
    Basic { username: Secret, password: Secret },
    Header { name: String, value: Secret },
}

impl Auth {
    fn read(node: &Node) -> Read<Self> {
        let table = node.table(&["basic", "header"])?;
        match (table.get("basic"), table.get("header")) {
            (Some(basic), None) => {
                let basic = basic.table(&["username", "password"])?;
                let (username, password) = (basic.require("username")?, basic.require("password")?);
                Ok(Self::Basic { username: username.secret()?, password: password.secret()? })
            }
            (None, Some(header)) => {
                let header = header.table(&["name", "value"])?;
                Ok(Self::Header {
                    name: header.require("name")?.name()?,
                    value: header.require("value")?.secret()?,
                })
            }
            _ => Err(node.error("give either `basic` or `header`")),
        }
    }
}

/// PEM files. Without `ca`, the system's roots are trusted.
#[derive(Debug, Clone, Default)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let table = node.table(&["ca", "cert", "key"])?;
        let file = |name| {
            table.optional(name, |node| {
                // The path is not repeated, in case it is the key itself.
                Some(node.path()?)
                    .filter(|path| path.is_file())
                    .ok_or_else(|| node.expected("the path of a PEM file that exists"))
            })
        };
        match (file("cert")?, file("key")?) {
            (Some(_), None) | (None, Some(_)) => Err(node.error("give `cert` and `key` together")),
            (cert, key) => Ok(Self { ca: file("ca")?, identity: cert.zip(key) }),
        }
    }
}
