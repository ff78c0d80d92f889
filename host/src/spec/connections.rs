//! `connection: NAME` in a tenant's file stands for an address and credentials that the operator has granted.
//!
//! They are put in only where the host or a built-in will use them as such, and the tenant can add nothing that
//! would send them elsewhere.

use std::sync::Arc;

use super::confinement::{Confinement, is_kafka_tuning};
use super::database::database_url;
use super::diagnostic::{Document, suggest};
use super::node::{Key, Node, Read, Value};
use super::scalar::Scalar;
use super::yaml;

/// The keys that say where a service is, or who signs in to it.
const OPERATORS_KEYS: [&str; 12] = [
    "address",
    "api_key",
    "brokers",
    "catalog",
    "password",
    "properties",
    "sasl",
    "tls",
    "token",
    "url",
    "user",
    "username",
];
/// Where an object store's connection can stand, with the keys that are paths within its `url`.
const STORE_USERS: [(&str, &[&str]); 3] = [
    ("object_store", &["url"]),
    ("state_dir", &["url"]),
    ("file", &["path", "move_finished", "move_failed"]),
];
const ADDRESS_KEYS: [&str; 8] =
    ["address", "brokers", "url", "endpoint", "rest", "token_url", "proxy", "base_url"];

#[derive(Clone)]
pub struct Granted {
    pub connector: String,
    options: Vec<(Key, Node)>,
}

impl Granted {
    /// No error shows a line of `options`.
    pub fn parse(connector: &str, options: &str) -> Read<Self> {
        let document =
            Document { text: options.to_owned(), generated: true, is_granted: true, ..Document::default() };
        let root = yaml::parse(&Arc::new(document), "the connection's address")?;
        let granted = Self { connector: connector.to_owned(), options: root.entries()?.to_vec() };
        match ["address", "brokers", "url", "catalog"].iter().any(|key| granted.get(key).is_some()) {
            true => Ok(granted),
            false => Err(root.error("a connection needs its `brokers`, `address`, `url` or `catalog`")),
        }
    }

    fn get(&self, name: &str) -> Option<&Node> {
        self.options.iter().find(|(key, _)| key.name == name).map(|(_, node)| node)
    }

    /// Each text in it, with the nearest key above.
    fn texts(&self) -> Vec<(&str, String)> {
        fn collect<'a>(key: &'a str, node: &'a Node, found: &mut Vec<(&'a str, String)>) {
            match &node.value {
                Value::Map(entries) => entries.iter().for_each(|(key, node)| collect(&key.name, node, found)),
                Value::List(items) => items.iter().for_each(|item| collect(key, item, found)),
                _ => found.extend(node.text().map(|text| (key, text))),
            }
        }
        let mut found = Vec::new();
        self.options.iter().for_each(|(key, node)| collect(&key.name, node, &mut found));
        found
    }

    /// As network rules.
    pub fn addresses(&self) -> Vec<String> {
        let usual_port = if self.connector == "iggy" { super::iggy::DEFAULT_PORT } else { 9092 };
        let rule = |text: &str| {
            let url = match text.contains("://") {
                true => database_url(text)
                    .or(url::Url::parse(text).ok())
                    .filter(|url| url.port_or_known_default().is_some())?,
                false => url::Url::parse(&format!("tcp://{text}")).ok()?,
            };
            Some(format!("{}:{}", url.host_str()?, url.port_or_known_default().unwrap_or(usual_port)))
        };
        let texts = self.texts().into_iter().filter(|(key, _)| ADDRESS_KEYS.contains(key));
        texts
            .flat_map(|(_, text)| text.split(',').filter_map(|one| rule(one.trim())).collect::<Vec<_>>())
            .collect()
    }

    /// What no message to the tenant may repeat.
    pub fn credentials(&self) -> Vec<String> {
        let is_secret = |key: &str| {
            ["pass", "secret", "token", "key", "value", "user"].iter().any(|word| key.contains(word))
        };
        let credential = |(key, text): (&str, String)| match url::Url::parse(&text) {
            Ok(url) if ADDRESS_KEYS.contains(&key) => url.password().map(str::to_owned),
            _ => is_secret(key).then_some(text),
        };
        self.texts().into_iter().filter_map(credential).collect()
    }
}

type Entries = Vec<(Key, Node)>;

/// Replaces each `connection` in a pipeline file.
pub(super) struct Splicer<'a> {
    pub confinement: &'a Confinement,
    /// Whether a connector of this name is the host's or built in, and not replaced in this file.
    pub is_ours: &'a dyn Fn(&str) -> bool,
}

impl Splicer<'_> {
    /// Each level has a function of its own, since a connector may be named as any key, and its options are its own.
    pub fn pipeline(&self, root: &mut Node) -> Read<()> {
        root.entries_mut().try_for_each(|(key, node)| match key {
            "source" => self.service(node),
            "decode" | "key_decode" => self.format(node),
            "sinks" => node.entries_mut().try_for_each(|(_, sink)| self.sink(sink)),
            "on_error" => self.on_error(node),
            "state_dir" => self.splice(key, node).map(drop),
            _ => Ok(()),
        })
    }

    fn sink(&self, stage: &mut Node) -> Read<()> {
        self.service(stage)?;
        stage.entries_mut().try_for_each(|(key, node)| match key {
            "encode" => self.format(node),
            "on_error" => self.on_error(node),
            "kafka" | "iggy" => node
                .entries_mut()
                .filter(|(key, _)| *key == "key_encode")
                .try_for_each(|(_, stage)| self.format(stage)),
            _ => Ok(()),
        })
    }

    fn on_error(&self, policy: &mut Node) -> Read<()> {
        policy
            .entries_mut()
            .filter(|(key, _)| *key == "dead_letter")
            .try_for_each(|(_, sink)| self.sink(sink))
    }

    fn format(&self, stage: &mut Node) -> Read<()> {
        for (connector, options) in stage.entries_mut() {
            if let Some((key, registry)) = options.entries_mut().find(|(key, _)| *key == "registry") {
                self.check_is_ours(connector, registry)?;
                self.splice(key, registry)?;
            }
        }
        Ok(())
    }

    fn check_is_ours(&self, connector: &str, options: &Node) -> Read<()> {
        let named = options.entries().unwrap_or_default().iter().find(|(key, _)| key.name == "connection");
        match named.filter(|_| !(self.is_ours)(connector)) {
            Some((key, _)) => {
                Err(key.place.error("only the host's own and built-in connectors can use a `connection`"))
            }
            None => Ok(()),
        }
    }

    /// A source or a sink.
    fn service(&self, stage: &mut Node) -> Read<()> {
        let (mut is_granted, mut allow) = (false, None);
        for (connector, options) in stage.entries_mut() {
            self.check_is_ours(connector, options)?;
            if let Some(granted) = self.splice(connector, options)? {
                (is_granted, allow) =
                    (true, granted.options.iter().find(|(key, _)| key.name == "allow").cloned());
            }
        }
        let (true, Value::Map(beside)) = (is_granted, &mut stage.value) else { return Ok(()) };
        if let Some((key, _)) = beside.iter().find(|(key, _)| key.name == "allow") {
            return Err(key.place.error("a stage with a `connection` cannot have `allow`"));
        }
        beside.extend(allow);
        Ok(())
    }

    fn splice(&self, connector: &str, options: &mut Node) -> Read<Option<&Granted>> {
        let Value::Map(own) = &mut options.value else { return Ok(None) };
        let Some(index) = own.iter().position(|(key, _)| key.name == "connection") else { return Ok(None) };
        let (_, named) = own.remove(index);
        let (name, known) = (named.name()?, &self.confinement.connections);
        let granted = known.get(&name).ok_or_else(|| {
            let advice = suggest(&name, known.keys().map(String::as_str));
            named.error(format!("the operator has granted no such connection; {advice}"))
        })?;
        // The daemon goes by the text for which pipelines to stop when a connection is withdrawn.
        if self.confinement.mentions.connections().all(|mentioned| mentioned != name) {
            return Err(named.error("write the connection's name itself here"));
        }
        let paths = STORE_USERS.iter().find(|(user, _)| *user == connector).map(|(_, paths)| *paths);
        if granted.connector != if paths.is_some() { "object_store" } else { connector } {
            return Err(named.error(format!("this connection is for `{}`", granted.connector)));
        }
        if paths.is_some() && connector != "object_store" && granted.get("url").is_none() {
            return Err(named.error("this connection is only for a catalog's tables"));
        }
        let mut theirs: Entries =
            granted.options.iter().filter(|(key, _)| key.name != "allow").cloned().collect();
        if connector == "kafka" {
            merge_tuning(own, &mut theirs)?;
        }
        for (key, node) in own.iter_mut() {
            match granted.get("url").filter(|_| paths.is_some_and(|paths| paths.contains(&key.name.as_str())))
            {
                Some(root) => *node = within(root, node)?,
                None if OPERATORS_KEYS.contains(&key.name.as_str()) || granted.get(&key.name).is_some() => {
                    return Err(key.place.error(format!("`{}` is up to the `connection`", key.name)));
                }
                None => {}
            }
        }
        let has = |name: &str| own.iter().any(|(key, _)| key.name == name);
        theirs.retain(|(key, _)| match key.name.as_str() {
            "url" => connector != "file" && !has("url"),
            "catalog" => has("table"),
            _ => true,
        });
        own.extend(theirs);
        Ok(Some(granted))
    }
}

/// The operator's properties come last, and so count.
fn merge_tuning(own: &mut Entries, theirs: &mut Entries) -> Read<()> {
    let Some((key, node)) = own.extract_if(.., |(key, _)| key.name == "properties").next() else {
        return Ok(());
    };
    let mut properties = node.entries()?.to_vec();
    if let Some((key, _)) = properties.iter().find(|(key, _)| !is_kafka_tuning(&key.name)) {
        return Err(key.place.error(format!("`{}` is up to the `connection`", key.name)));
    }
    for (_, fixed) in theirs.extract_if(.., |(key, _)| key.name == "properties") {
        properties.extend_from_slice(fixed.entries()?);
    }
    theirs.push((key, Node { value: Value::Map(properties), ..node }));
    Ok(())
}

fn within(root: &Node, path: &Node) -> Read<Node> {
    let rest = path.name()?;
    // A server or a proxy might decode an escape into `..`.
    if rest.contains("://") || rest.contains(['%', '\\']) || !super::is_confined_path(&rest) {
        return Err(path.expected("a path within the connection's `url`, such as `orders/2026`"));
    }
    let content = format!("{}/{rest}", root.name()?.trim_end_matches('/')).into();
    Ok(Node {
        place: path.place.clone(),
        value: Value::Scalar(Scalar { content, loose: false, replaced: true }),
    })
}
