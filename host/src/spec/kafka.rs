//! The options of the Kafka source and sink.

use super::access::Tls;
use super::diagnostic::Place;
use super::node::{Node, Read, Table, Value};
use super::scalar::Secret;
use super::stage::StageSpec;

/// librdkafka properties that the host sets, with the values that mean the same. Any other would let a
/// position pass a record that is not durable.
const FIXED: [(&str, &[&str]); 11] = [
    ("acks", &["all", "-1"]),
    ("request.required.acks", &["all", "-1"]),
    ("enable.idempotence", &["true"]),
    ("delivery.report.only.error", &["false"]),
    ("transactional.id", &[]),
    ("enable.auto.commit", &["false"]),
    ("auto.commit.enable", &["false"]),
    ("enable.auto.offset.store", &["false"]),
    ("enable.partition.eof", &["true"]),
    ("auto.offset.reset", &[]),
    ("group.id", &[]),
];

#[derive(Debug, Clone)]
pub struct Property {
    pub name: String,
    pub value: Secret,
    pub place: Place,
}

/// How to reach a cluster.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub brokers: String,
    pub place: Place,
    /// `tls` and `sasl` as librdkafka's properties, then the user's own.
    pub properties: Vec<Property>,
}

impl Cluster {
    const KEYS: [&str; 4] = ["brokers", "tls", "sasl", "properties"];

    fn read(table: Table) -> Read<Self> {
        let brokers = names(table.require("brokers")?)?.join(",");
        if brokers.contains("http://") || brokers.contains("https://") || brokers.contains('@') {
            return Err(table.require("brokers")?.expected("`host:port` alone; credentials go under `sasl`"));
        }
        let mut properties = Vec::new();
        let mut set = |name: &str, value: Secret, node: &Node| {
            properties.push(Property { name: name.to_owned(), value, place: node.place.clone() });
        };
        if let Some(node) = table.get("tls") {
            let Tls { ca, identity } = Tls::read(node)?;
            let (cert, key) = identity.unzip();
            set("security.protocol", "ssl".to_owned().into(), node);
            for (name, path) in
                [("ssl.ca.location", ca), ("ssl.certificate.location", cert), ("ssl.key.location", key)]
            {
                if let Some(path) = path {
                    set(name, path.display().to_string().into(), node);
                }
            }
        }
        if let Some(node) = table.get("sasl") {
            let sasl = node.table(&["mechanism", "username", "password"])?;
            let mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(|name| (name, name));
            let mechanism = sasl.optional("mechanism", |node| node.choice(&mechanisms))?.unwrap_or("PLAIN");
            let protocol = if table.get("tls").is_some() { "sasl_ssl" } else { "sasl_plaintext" };
            set("security.protocol", protocol.to_owned().into(), node);
            set("sasl.mechanism", mechanism.to_owned().into(), node);
            set("sasl.username", sasl.require("username")?.secret()?, node);
            set("sasl.password", sasl.require("password")?.secret()?, node);
        }
        for (key, node) in table.optional("properties", Node::entries)?.unwrap_or_default() {
            // librdkafka also takes topic properties behind this prefix.
            let name = key.name.strip_prefix("topic.").unwrap_or(&key.name);
            match FIXED.iter().find(|(fixed, _)| *fixed == name) {
                None => set(&key.name, node.secret()?, node),
                Some((_, same)) if same.contains(&node.text()?.as_str()) => {}
                Some(_) => {
                    let advice = match name {
                        "auto.offset.reset" => "use `start` and `on_gap` instead",
                        "group.id" => "use `group` instead",
                        _ => "Cofferdam sets it so that no record can be lost",
                    };
                    return Err(key.place.error(format!("`{name}` cannot be changed; {advice}")));
                }
            }
        }
        Ok(Self { brokers, place: table.place.clone(), properties })
    }
}

#[derive(Debug, Clone)]
pub struct KafkaSourceSpec {
    pub cluster: Cluster,
    pub topics: Vec<String>,
    pub group: String,
    /// Where a partition without a position starts.
    pub start_at_latest: bool,
    /// Whether to go on at the oldest record when the log no longer has the next one.
    pub resume_after_gap: bool,
}

impl KafkaSourceSpec {
    pub(super) fn read(node: &Node, pipeline: &str) -> Read<Self> {
        let table = node.table(&[&Cluster::KEYS[..], &["topics", "group", "start", "on_gap"]].concat())?;
        let flag = |name, off, on| table.optional(name, |node| node.choice(&[(off, false), (on, true)]));
        let topics_node = table.require("topics")?;
        names(topics_node)?;
        let mut topics = topics_node.items().iter().map(topic).collect::<Read<Vec<_>>>()?;
        topics.sort();
        topics.dedup();
        Ok(Self {
            cluster: Cluster::read(table)?,
            topics,
            group: table.optional("group", Node::name)?.unwrap_or_else(|| pipeline.to_owned()),
            start_at_latest: flag("start", "earliest", "latest")?.unwrap_or(false),
            resume_after_gap: flag("on_gap", "fail", "resume")?.unwrap_or(false),
        })
    }
}

/// A column's name, or text in single quotes as in SQL.
#[derive(Debug, Clone)]
pub struct Operand {
    pub text: String,
    pub is_literal: bool,
    pub place: Place,
}

impl Operand {
    fn read(node: &Node) -> Read<Self> {
        let text = node.name()?;
        let literal = text
            .strip_prefix('\'')
            .and_then(|rest| rest.strip_suffix('\''))
            .map(|inner| inner.replace("''", "'"));
        Ok(Self { is_literal: literal.is_some(), text: literal.unwrap_or(text), place: node.place.clone() })
    }
}

#[derive(Debug, Clone)]
pub enum Partitioning {
    /// By the key, as Java's producer does it.
    ByKey,
    /// Each batch to the next partition.
    RoundRobin,
    Column(Operand),
}

#[derive(Debug, Clone)]
pub struct KafkaSinkSpec {
    pub cluster: Cluster,
    pub topic: String,
    pub key: Vec<Operand>,
    pub key_encode: Option<StageSpec>,
    pub headers: Vec<(String, Operand)>,
    pub partitioning: Partitioning,
}

impl KafkaSinkSpec {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let table = node
            .table(&[&Cluster::KEYS[..], &["topic", "key", "key_encode", "headers", "partition"]].concat())?;
        let key = table
            .get("key")
            .map_or(&[][..], Node::items)
            .iter()
            .map(Operand::read)
            .collect::<Read<Vec<_>>>()?;
        let key_encode = table.optional("key_encode", StageSpec::read)?;
        match (&key[..], &key_encode) {
            ([], Some(stage)) => return Err(stage.connector.place.error("`key_encode` needs a `key`")),
            ([_, second, ..], None) => {
                return Err(second.place.error("a key of several columns needs `key_encode`"));
            }
            _ => {}
        }
        let headers = match table.get("headers") {
            None => Vec::new(),
            Some(Node { value: Value::Map(entries), .. }) => entries
                .iter()
                .map(|(name, node)| Ok((name.name.clone(), Operand::read(node)?)))
                .collect::<Read<_>>()?,
            Some(columns) => columns
                .items()
                .iter()
                .map(|node| Ok((node.name()?, Operand::read(node)?)))
                .collect::<Read<_>>()?,
        };
        let partitioning = match table.optional("partition", Operand::read)? {
            None => Partitioning::ByKey,
            Some(operand) if operand.text == "round_robin" => Partitioning::RoundRobin,
            Some(operand) => Partitioning::Column(operand),
        };
        Ok(Self {
            cluster: Cluster::read(table)?,
            topic: topic(table.require("topic")?)?,
            key,
            key_encode,
            headers,
            partitioning,
        })
    }
}

fn names(node: &Node) -> Read<Vec<String>> {
    match node.items() {
        [] => Err(node.error("give at least one")),
        items => items.iter().map(Node::name).collect(),
    }
}

fn topic(node: &Node) -> Read<String> {
    let legal = |name: &String| {
        name.len() <= 249
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
    };
    Some(node.name()?)
        .filter(legal)
        .ok_or_else(|| node.expected("a topic's name: letters, digits, `.`, `_` and `-`"))
}
