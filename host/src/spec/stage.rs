//! A stage: one key that names its connector, with the host's own keys beside it.

use super::access::Allow;
use super::diagnostic::{Diagnostic, nearest};
use super::limits::Limits;
use super::node::{Key, Node, Read, Table, Value};

/// A stage whose connector is a component.
#[derive(Debug, Clone)]
pub struct StageSpec {
    pub connector: Key,
    pub options: Node,
    pub limits: Limits,
    pub allow: Allow,
    /// Whether a sink is told that its writes are repeated after a crash too.
    pub exactly_once: bool,
    /// A key beside it that does not apply. That is reported once the connector is found, since the real mistake may
    /// be a misspelt name of a native sink.
    pub misplaced_key: Option<Box<Diagnostic>>,
}

impl StageSpec {
    pub(super) const HOST_KEYS: [&str; 2] = ["limits", "allow"];

    pub(super) fn read(node: &Node) -> Read<Self> {
        Self::from_parts(Parts::split(node, &Self::HOST_KEYS)?)
    }

    pub(super) fn read_list(node: &Node) -> Read<Vec<Self>> {
        node.items().iter().map(Self::read).collect()
    }

    pub(super) fn from_parts(parts: Parts) -> Read<Self> {
        Ok(Self {
            limits: parts.beside.optional("limits", Limits::read)?.unwrap_or_default(),
            allow: parts.beside.optional("allow", Allow::read)?.unwrap_or_default(),
            exactly_once: false,
            misplaced_key: None,
            connector: parts.connector,
            options: parts.options,
        })
    }

    /// The SQL transform, as it serves `when`.
    pub(super) fn filter(condition: &Node) -> Read<Self> {
        condition.name()?;
        Ok(Self::sql("filter", condition.clone()))
    }

    /// The SQL transform, as it gives the value of each of these expressions.
    pub(super) fn expressions(expressions: Vec<Node>) -> Option<Self> {
        let place = expressions.first()?.place.clone();
        Some(Self::sql("expressions", Node { place, value: Value::List(expressions) }))
    }

    fn sql(option: &str, mut value: Node) -> Self {
        keep_as_text(&mut value);
        let key = |name: &str| Key { name: name.to_owned(), place: value.place.clone() };
        Self::implied(key("sql"), vec![(key(option), value.clone())])
    }

    /// A stage that the file implies, such as the JSON encoder of `stdout`.
    pub(super) fn implied(connector: Key, options: Vec<(Key, Node)>) -> Self {
        let options = Node { place: connector.place.clone(), value: Value::Map(options) };
        Self {
            connector,
            options,
            limits: Limits::default(),
            allow: Allow::default(),
            exactly_once: false,
            misplaced_key: None,
        }
    }
}

/// `true` and `1` are expressions too.
fn keep_as_text(node: &mut Node) {
    match &mut node.value {
        Value::Scalar(scalar) => scalar.loose = false,
        Value::List(items) => items.iter_mut().for_each(keep_as_text),
        _ => {}
    }
}

pub(super) struct Parts<'a> {
    pub connector: Key,
    pub options: Node,
    pub beside: Table<'a>,
}

impl<'a> Parts<'a> {
    pub fn split(node: &'a Node, host_keys: &[&str]) -> Read<Self> {
        let place = &node.place;
        if let Value::Scalar(_) = node.value {
            let connector = Key { name: node.name()?, place: place.clone() };
            connector.refuse_invisible()?;
            let options = Node { place: place.clone(), value: Value::Null };
            return Ok(Self { connector, options, beside: Table { place, entries: &[] } });
        }
        let entries = node.entries()?;
        let others: Vec<_> =
            entries.iter().filter(|(key, _)| !host_keys.contains(&key.name.as_str())).collect();
        others.iter().try_for_each(|(key, _)| key.refuse_invisible())?;
        match others.as_slice() {
            [] => Err(node.error("name a connector here; `cofferdam connector list` shows them")),
            [(connector, options)] => Ok(Self {
                connector: connector.clone(),
                options: options.clone(),
                beside: Table { place, entries },
            }),
            [(first, _), (second, _), ..] => {
                Err(match others.iter().find(|(key, _)| nearest(&key.name, host_keys).is_some()) {
                    Some((misspelt, _)) => misspelt.unknown(host_keys.iter().copied()),
                    None => second.place.error(format!(
                        "unknown key `{}`: a stage has one connector, here `{}`; check the indentation",
                        second.name, first.name
                    )),
                })
            }
        }
    }
}
