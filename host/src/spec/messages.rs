//! How a sink that is a log makes its messages' keys, headers and partitions.

use super::diagnostic::Place;
use super::node::{Node, Read, Table, Value};
use super::stage::StageSpec;

#[derive(Debug, Clone)]
pub struct Operand {
    pub text: String,
    pub kind: OperandKind,
    pub place: Place,
}

/// The host looks up the first two by itself, so that a simple pipeline need not load the SQL transform.
#[derive(Debug, Clone, Copy)]
pub enum OperandKind {
    Column,
    /// Text in single quotes.
    Literal,
    /// Its index among [`MessageSpec::expressions`].
    Expression(usize),
}

impl Operand {
    fn read(node: &Node, expressions: &mut Vec<Node>) -> Read<Self> {
        let (text, place) = (node.name()?, node.place.clone());
        let quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        if let Some(inner) = quoted.filter(|inner| !inner.replace("''", "").contains('\'')) {
            return Ok(Self { text: inner.replace("''", "'"), kind: OperandKind::Literal, place });
        }
        // Names that start with `_` may be the source's metadata.
        let is_column = text.starts_with(char::is_alphabetic)
            && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        if is_column {
            return Ok(Self { text, kind: OperandKind::Column, place });
        }
        expressions.push(node.clone());
        Ok(Self { text, kind: OperandKind::Expression(expressions.len() - 1), place })
    }
}

#[derive(Debug, Clone)]
pub enum Partitioning {
    ByKey,
    /// Each batch to the next partition.
    RoundRobin,
    Column(Operand),
}

#[derive(Debug, Clone)]
pub struct MessageSpec {
    /// Of the sink's options.
    pub place: Place,
    pub key: Vec<Operand>,
    pub key_encode: Option<StageSpec>,
    pub headers: Vec<(String, Operand)>,
    pub partitioning: Partitioning,
    /// The stage that works out the operands that are expressions.
    pub expressions: Option<StageSpec>,
}

impl MessageSpec {
    pub(super) const KEYS: [&str; 4] = ["key", "key_encode", "headers", "partition"];

    pub(super) fn read(table: Table) -> Read<Self> {
        let mut expressions = Vec::new();
        let mut operand = |node: &Node| Operand::read(node, &mut expressions);
        let key = table.items("key").iter().map(&mut operand).collect::<Read<Vec<_>>>()?;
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
                .map(|(name, node)| Ok((name.name.clone(), operand(node)?)))
                .collect::<Read<_>>()?,
            Some(columns) => {
                columns.items().iter().map(|node| Ok((node.name()?, operand(node)?))).collect::<Read<_>>()?
            }
        };
        let partitioning = match table.optional("partition", operand)? {
            None => Partitioning::ByKey,
            Some(Operand { text, kind: OperandKind::Column, .. }) if text == "round_robin" => {
                Partitioning::RoundRobin
            }
            Some(operand) => Partitioning::Column(operand),
        };
        let (place, expressions) = (table.place.clone(), StageSpec::expressions(expressions));
        Ok(Self { place, key, key_encode, headers, partitioning, expressions })
    }
}
