//! `key_decode`: the decoder of messages' keys.

use super::diagnostic::Place;
use super::node::{Node, Read};
use super::source::SourceSpec;
use super::stage::{Parts, StageSpec};

#[derive(Debug, Clone)]
pub struct KeySpec {
    pub stage: StageSpec,
    /// The column that the rows gain.
    pub column: String,
    pub place: Place,
}

impl KeySpec {
    pub(super) fn read(node: &Node, source: &SourceSpec, decodes_values: bool) -> Read<Self> {
        if let SourceSpec::File(_) = source {
            return Err(node.error("a file's records have no keys; remove `key_decode`"));
        }
        if !decodes_values {
            return Err(
                node.error("`key_decode` adds a column to rows, so it needs `decode`, be it only `raw`")
            );
        }
        let parts = Parts::split(node, &[&StageSpec::HOST_KEYS[..], &["column"]].concat())?;
        let column = parts.beside.optional("column", Node::name)?.unwrap_or_else(|| "key".to_owned());
        Ok(Self { column, place: parts.connector.place.clone(), stage: StageSpec::from_parts(parts)? })
    }
}
