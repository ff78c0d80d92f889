//! The options of the Kafka source and sink.

use super::access::Tls;
use super::diagnostic::Place;
use super::messages::MessageSpec;
use super::node::{Node, Read, Table};
use super::scalar::Secret;
use super::topics::TopicPattern;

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
        for broker in brokers.split([',', ' ']) {
            let broker = broker.rsplit('/').next().unwrap_or_default();
            let with_port = broker.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
            let (host, port) = with_port.unwrap_or((broker, 9092));
            table.require("brokers")?.check_aim(host, port)?;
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
                None => set(&key.name, key.check_kafka_property().and_then(|()| node.secret())?, node),
                Some((_, same)) if same.contains(&node.text()?.as_str()) => {}
                Some(_) => {
                    let advice = match name {
                        "auto.offset.reset" => "use `start` and `on_gap` instead",
                        "transactional.id" => "write `delivery: exactly_once` instead",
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
    /// With a pattern, there may be none.
    pub topics: Vec<String>,
    pub topic_pattern: Option<TopicPattern>,
    pub group: String,
    /// Where a partition without a position starts.
    pub start_at_latest: bool,
    /// Whether to go on at the oldest record when the log no longer has the next one.
    pub resume_after_gap: bool,
}

impl KafkaSourceSpec {
    /// No pattern matches Kafka's internal topics, nor those of positions.
    pub fn reads(&self, topic: &str) -> bool {
        self.topics.iter().any(|listed| listed == topic)
            || (!topic.starts_with("__")
                && !topic.starts_with(KafkaSinkSpec::OWN_TOPICS)
                && self.topic_pattern.as_ref().is_some_and(|pattern| pattern.matches(topic)))
    }

    pub(super) fn read(node: &Node, pipeline: &str) -> Read<Self> {
        let table = node.table(
            &[&Cluster::KEYS[..], &["topics", "topic_pattern", "group", "start", "on_gap"]].concat(),
        )?;
        let flag = |name, off, on| table.optional(name, |node| node.choice(&[(off, false), (on, true)]));
        let topic_pattern = table.optional("topic_pattern", TopicPattern::read)?;
        let listed =
            if topic_pattern.is_some() { table.get("topics") } else { Some(table.require("topics")?) };
        listed.map(names).transpose()?;
        let mut topics = table.items("topics").iter().map(topic).collect::<Read<Vec<_>>>()?;
        topics.sort();
        topics.dedup();
        Ok(Self {
            cluster: Cluster::read(table)?,
            topics,
            topic_pattern,
            group: node.group(table.optional("group", Node::name)?, pipeline),
            start_at_latest: flag("start", "earliest", "latest")?.unwrap_or(false),
            resume_after_gap: flag("on_gap", "fail", "resume")?.unwrap_or(false),
        })
    }
}

#[derive(Debug, Clone)]
pub struct KafkaSinkSpec {
    pub cluster: Cluster,
    pub topic: String,
    pub messages: MessageSpec,
    /// Under `delivery: exactly_once`.
    pub positions_topic: Option<String>,
}

impl KafkaSinkSpec {
    /// What the usual name of a topic of positions starts with.
    pub const OWN_TOPICS: &str = "_cofferdam.";

    pub(super) fn read(node: &Node) -> Read<Self> {
        let table =
            node.table(&[&Cluster::KEYS[..], &["topic", "positions_topic"], &MessageSpec::KEYS].concat())?;
        let topic = |node: &Node| {
            let name = topic(node)?;
            if name.starts_with(Self::OWN_TOPICS) {
                node.refuse_for_tenants("a topic whose name begins with `_cofferdam.` may hold another's positions; choose another name")?;
            }
            Ok(name)
        };
        Ok(Self {
            messages: MessageSpec::read(table)?,
            cluster: Cluster::read(table)?,
            topic: topic(table.require("topic")?)?,
            positions_topic: table.optional("positions_topic", topic)?,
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
