//! What a stage may reach.

use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use super::auth::Auth;
use super::database::{DATABASE_SCHEME, check_parameters, database_url};
use super::diagnostic::Place;
use super::node::{Node, Read, Table, Value};
use super::scalar::Secret;

const WEB: [&str; 2] = ["http", "https"];
const SOCKETS: [&str; 2] = ["tcp", "tls"];
const ANY_SERVICE: [&str; 5] = ["http", "https", "tcp", "tls", DATABASE_SCHEME];

#[derive(Debug, Clone, Default)]
pub struct Allow {
    /// Each is a scheme, a host that may start with `*.`, a port and a path prefix.
    pub hosts: Vec<Url>,
    /// The addresses in the connector's own options, as they were written.
    pub endpoints: Vec<Url>,
    /// Addresses that it may not reach, under any name.
    pub blocked: Vec<IpNet>,
    pub auth: Option<Auth>,
    /// Where `auth` may be sent. Empty stands for all of `hosts`.
    pub auth_hosts: Vec<Url>,
    pub tls: Tls,
    pub proxy: Option<Secret>,
    /// The options whose secrets, or folders, the connector may see.
    pub reveal: Vec<String>,
    /// The secrets that it was shown.
    pub revealed: Vec<Secret>,
    /// Whether the connector is not built in.
    pub is_stranger: bool,
    /// Whether replies are only receipts, and not data.
    pub is_sink: bool,
}

impl Allow {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let table = node.table(&["hosts", "blocked", "auth", "tls", "proxy", "reveal"])?;
        let network = |node: &Node| {
            let text = node.text()?;
            let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
            network.ok_or_else(|| node.expected("an address, or a network such as `10.0.0.0/8`"))
        };
        Ok(Self {
            hosts: table.optional("hosts", read_hosts)?.unwrap_or_default(),
            blocked: table.items("blocked").iter().map(network).collect::<Read<_>>()?,
            reveal: table.items("reveal").iter().map(Node::name).collect::<Read<_>>()?,
            ..Self::read_connection(table)?
        })
    }

    /// A schema registry: a URL, or `url` with `auth`, `tls` and `proxy`. It is the one entry of `hosts`.
    pub fn read_registry(node: &Node) -> Read<Self> {
        let Value::Map(_) = node.value else {
            let (url, auth) = read_url(node)?;
            return Ok(Self { hosts: vec![url], auth, ..Self::default() });
        };
        let table = node.table(&["url", "auth", "tls", "proxy"])?;
        let ((url, auth_in_url), connection) =
            (read_url(table.require("url")?)?, Self::read_connection(table)?);
        Ok(Self { hosts: vec![url], auth: connection.auth.or(auth_in_url), ..connection })
    }

    fn read_connection(table: Table) -> Read<Self> {
        let (auth, auth_hosts) = table.optional("auth", Auth::read)?.unzip();
        Ok(Self {
            auth,
            auth_hosts: auth_hosts.unwrap_or_default(),
            tls: table.optional("tls", Tls::read)?.unwrap_or_default(),
            proxy: table.optional("proxy", |node| read_url(node).and_then(|_| node.secret()))?,
            ..Self::default()
        })
    }

    pub fn covers(&self, url: &Url) -> bool {
        self.hosts.iter().any(|entry| covers(entry, url))
    }

    /// All that the user wrote about this address's host and port.
    pub fn mentions_of_server<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a Url> {
        self.hosts.iter().chain(&self.endpoints).filter(|entry| {
            let mut server = (*entry).clone();
            server.set_path("");
            covers(&server, url)
        })
    }

    pub fn auth_for(&self, url: &Url) -> Option<&Auth> {
        let is_bound = self.auth_hosts.is_empty() || self.auth_hosts.iter().any(|entry| covers(entry, url));
        self.auth.as_ref().filter(|_| is_bound)
    }

    /// An address in the options of a connector that is not built in grants it nothing.
    pub(super) fn check_consent(&self, url: &Url, node: &Node) -> Read<()> {
        if !self.is_stranger || self.covers(url) {
            return Ok(());
        }
        let origin = format!("{}://{}", url.scheme(), url.authority());
        Err(node.error(format!(
            "{origin} is not allowed: a connector that is not built in reaches only the stage's `allow.hosts`. \
             If it should, add `allow: {{ hosts: [\"{origin}\"] }}` beside it"
        )))
    }
}

pub(super) fn read_hosts(node: &Node) -> Read<Vec<Url>> {
    let host = |node: &Node| match read_address(node, &ANY_SERVICE)? {
        (url, None) => Ok(url),
        (_, Some(_)) => Err(node.error("put the credentials under `auth`")),
    };
    node.items().iter().map(host).collect()
}

/// The service that a connector's own options name.
#[derive(Clone, Default)]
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
    pub fn add_endpoints(&mut self, node: &Node, allow: &Allow) -> Read<Vec<String>> {
        if node.items().is_empty() {
            return Err(node.expected("a URL, or a list of URLs"));
        }
        let add = |item: &Node| {
            let (url, auth) = read_address(item, &ANY_SERVICE)?;
            if auth.is_some() && SOCKETS.contains(&url.scheme()) {
                return Err(
                    item.error("the host cannot log in over a socket; use the connector's own options")
                );
            }
            allow.check_consent(&url, item)?;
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
        let mut auth_hosts = allow.auth_hosts.clone();
        if self.credentials_at.is_some() {
            auth_hosts.clone_from(&self.endpoints);
            auth_hosts.iter_mut().for_each(|endpoint| endpoint.set_path(""));
        }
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
        let granted = self.endpoints.iter().filter(|_| !allow.is_stranger).cloned();
        let hosts = allow.hosts.iter().cloned().chain(granted).collect();
        Ok(Allow {
            hosts,
            auth,
            auth_hosts,
            endpoints: self.endpoints,
            tls: self.tls.unwrap_or_else(|| allow.tls.clone()),
            ..allow.clone()
        })
    }
}

pub(super) fn read_url(node: &Node) -> Read<(Url, Option<Auth>)> {
    read_address(node, &WEB)
}

/// Takes any credentials out of the URL, so that it can be printed.
fn read_address(node: &Node, schemes: &[&str]) -> Read<(Url, Option<Auth>)> {
    let usable = |url: &Url| {
        let is_whole = WEB.contains(&url.scheme()) || (url.port().is_some() && url.path().len() <= 1);
        schemes.contains(&url.scheme()) && url.query().is_none() && is_whole
    };
    let others = match schemes.len() > WEB.len() {
        true => "; or tcp://HOST:PORT, tls://HOST:PORT or postgres://HOST:PORT/DATABASE",
        false => "",
    };
    let text = node.text()?;
    let mut url = match database_url(&text).filter(|_| schemes.contains(&DATABASE_SCHEME)) {
        Some(url) => check_parameters(&url, node).map(|()| url)?,
        None => Url::parse(&text).ok().filter(usable).ok_or_else(|| {
            let hint = match (text.contains('@'), text.contains('?')) {
                (true, _) => {
                    ". A password in it needs percent-escapes, such as %23 for #; or give it as an option"
                }
                (false, true) => ". Where the connector has a `query` option, give the query there",
                (false, false) => "",
            };
            node.expected(&format!(
                "a URL that starts with http:// or https://, without a query{others}{hint}"
            ))
        })?,
    };
    let decoded = |text: &str| Secret::from(percent_decode_str(text).decode_utf8_lossy().into_owned());
    let auth = (!url.username().is_empty() || url.password().is_some()).then(|| Auth::Basic {
        username: decoded(url.username()),
        password: decoded(url.password().unwrap_or_default()),
    });
    url.set_username("").and(url.set_password(None)).map_err(|()| node.expected("a URL with a host"))?;
    node.check_aim_of(&url)?;
    Ok((url, auth))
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
            let climbs = percent_decode_str(rest).decode_utf8_lossy().contains("..");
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
    fn a_strangers_endpoint_does_not_count_as_a_host_that_the_user_named() {
        let [wildcard, endpoint]: [Url; 2] =
            ["https://*.api.example", "https://eu.api.example"].map(|url| url.parse().unwrap());
        for (is_stranger, is_added) in [(true, false), (false, true)] {
            let allow = Allow { hosts: vec![wildcard.clone()], is_stranger, ..Allow::default() };
            let service = Service { endpoints: vec![endpoint.clone()], ..Service::default() };
            assert_eq!(service.grant(&allow).unwrap().hosts.contains(&endpoint), is_added);
        }
    }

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
            ("tls://db.example:6379", "tls://db.example:6379", true),
            ("tls://db.example:6379", "tcp://db.example:6379", false),
            ("tls://db.example:6379", "tls://db.example:6380", false),
            ("https://api.example/v1", "https://api.example/v1/../admin", false),
            ("https://api.example/v1", "https://api.example/v1/..%2Fadmin", false),
        ] {
            assert_eq!(covers(&entry.parse().unwrap(), &url.parse().unwrap()), allowed, "{entry} and {url}");
        }
    }
}
