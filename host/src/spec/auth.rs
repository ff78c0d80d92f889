//! The credentials that the host adds to a stage's requests.

use url::Url;

use super::access::{read_hosts, read_url};
use super::node::{Node, Read};
use super::scalar::Secret;

const KINDS: [&str; 6] = ["basic", "header", "query", "oauth2", "aws_sigv4", "hmac"];

#[derive(Debug, Clone)]
pub enum Auth {
    Basic { username: Secret, password: Secret },
    Header { name: String, value: Secret },
    Query { name: String, value: Secret },
    Oauth2(Box<Oauth2>),
    AwsSigv4(Box<AwsSigv4>),
    Hmac(Box<Hmac>),
}

/// The client-credentials grant.
#[derive(Debug, Clone)]
pub struct Oauth2 {
    pub token_url: Url,
    pub client_id: Secret,
    pub client_secret: Secret,
    pub scope: Option<String>,
    pub audience: Option<String>,
}

#[derive(Debug, Clone)]
pub struct AwsSigv4 {
    pub region: String,
    pub service: String,
    pub access_key_id: Secret,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
}

#[derive(Debug, Clone)]
pub struct Hmac {
    pub secret: Secret,
    pub algorithm: ring::hmac::Algorithm,
    pub is_base64: bool,
    /// What is signed.
    pub message: Vec<Part>,
    pub header: String,
    /// The header's value.
    pub format: Vec<Part>,
    pub timestamp_header: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Method,
    /// With the query.
    Path,
    Body,
    /// Seconds since 1970.
    Timestamp,
    Signature,
}

impl Auth {
    /// Also gives the hosts that it is bound to, if it names any.
    pub(super) fn read(node: &Node) -> Read<(Self, Vec<Url>)> {
        let table = node.table(&[&KINDS[..], &["hosts"]].concat())?;
        let given: Vec<_> = KINDS.iter().filter_map(|kind| Some((*kind, table.get(kind)?))).collect();
        let [(kind, settings)] = given[..] else {
            return Err(node.error(format!("give one of `{}`", KINDS.join("`, `"))));
        };
        let named = || {
            let table = settings.table(&["name", "value"])?;
            Read::Ok((table.require("name")?.name()?, table.require("value")?.secret()?))
        };
        let auth = match kind {
            "basic" => {
                let table = settings.table(&["username", "password"])?;
                let (username, password) = (table.require("username")?, table.require("password")?);
                Self::Basic { username: username.secret()?, password: password.secret()? }
            }
            "header" => named().map(|(name, value)| Self::Header { name, value })?,
            "query" => named().map(|(name, value)| Self::Query { name, value })?,
            "oauth2" => Self::Oauth2(Box::new(Oauth2::read(settings)?)),
            "aws_sigv4" => Self::AwsSigv4(Box::new(AwsSigv4::read(settings)?)),
            _ => Self::Hmac(Box::new(Hmac::read(settings)?)),
        };
        Ok((auth, table.optional("hosts", read_hosts)?.unwrap_or_default()))
    }
}

impl Oauth2 {
    fn read(node: &Node) -> Read<Self> {
        let table = node.table(&["token_url", "client_id", "client_secret", "scope", "audience"])?;
        let url_node = table.require("token_url")?;
        let (token_url, None) = read_url(url_node)? else {
            return Err(url_node.error("put the credentials in `client_id` and `client_secret`"));
        };
        Ok(Self {
            token_url,
            client_id: table.require("client_id")?.secret()?,
            client_secret: table.require("client_secret")?.secret()?,
            scope: table.optional("scope", Node::name)?,
            audience: table.optional("audience", Node::name)?,
        })
    }
}

impl AwsSigv4 {
    fn read(node: &Node) -> Read<Self> {
        let table =
            node.table(&["region", "service", "access_key_id", "secret_access_key", "session_token"])?;
        Ok(Self {
            region: table.require("region")?.name()?,
            service: table.require("service")?.name()?,
            access_key_id: table.require("access_key_id")?.secret()?,
            secret_access_key: table.require("secret_access_key")?.secret()?,
            session_token: table.optional("session_token", Node::secret)?,
        })
    }
}

impl Hmac {
    fn read(node: &Node) -> Read<Self> {
        use ring::hmac::{HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};
        let table = node.table(&[
            "secret",
            "algorithm",
            "encoding",
            "message",
            "header",
            "format",
            "timestamp_header",
        ])?;
        let algorithms =
            [("sha256", HMAC_SHA256), ("sha512", HMAC_SHA512), ("sha1", HMAC_SHA1_FOR_LEGACY_USE_ONLY)];
        let timestamp = || ("timestamp", Part::Timestamp);
        let signed = [("method", Part::Method), ("path", Part::Path), ("body", Part::Body), timestamp()];
        let read_format = |node: &Node| {
            Some(template(node, &[("signature", Part::Signature), timestamp()])?)
                .filter(|parts| parts.contains(&Part::Signature))
                .ok_or_else(|| node.expected("text with `{signature}` in it"))
        };
        let encoding = table.optional("encoding", |node| node.choice(&[("hex", false), ("base64", true)]))?;
        Ok(Self {
            secret: table.require("secret")?.secret()?,
            algorithm: table.optional("algorithm", |node| node.choice(&algorithms))?.unwrap_or(HMAC_SHA256),
            is_base64: encoding.unwrap_or(false),
            message: table.optional("message", |node| template(node, &signed))?.unwrap_or(vec![Part::Body]),
            header: table.optional("header", Node::name)?.unwrap_or("X-Signature".into()),
            format: table.optional("format", read_format)?.unwrap_or(vec![Part::Signature]),
            timestamp_header: table.optional("timestamp_header", Node::name)?,
        })
    }
}

fn template(node: &Node, known: &[(&str, Part)]) -> Read<Vec<Part>> {
    let text = node.text()?;
    let mut pieces = text.split('{');
    let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().to_owned())];
    for piece in pieces {
        let (name, rest) = piece.split_once('}').ok_or_else(|| node.error("`{` has no closing `}`"))?;
        let (_, part) = known
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| node.not_among(name, known.iter().map(|(known, _)| *known)))?;
        parts.extend([part.clone(), Part::Text(rest.to_owned())]);
    }
    Ok(parts)
}
