//! The sink's options.

use cofferdam_sdk::bulk::{ColumnNames, InexactNumbers, Mode};
use cofferdam_sdk::{Endpoints, Error, Password, Result, Secret, Tls, Username};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// One node, or a list of nodes to fail over between.
    pub url: Endpoints,
    /// The user for basic authentication. The host keeps it from the connector.
    username: Option<Username>,
    /// That user's password. The host keeps it from the connector.
    password: Option<Password>,
    /// The encoded key, sent as `ApiKey`. It is read at the start. For AWS, use `allow.auth`.
    pub api_key: Option<Secret>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
    /// One index, alias or data stream. It may hold `{_topic}`.
    pub index: String,
    /// The column, or list of columns, that gives a document's id. Default: with `mode: upsert` the columns
    /// that the rows mark as their key, and otherwise an id that is made up.
    pub id: Option<ColumnNames>,
    /// `append` stores each row as a document. `upsert` applies change rows in order, and deletes where
    /// `_deleted` is true. Default: `append`.
    #[serde(default)]
    pub mode: Mode,
    /// Creates a missing index: `true`, or its `mappings`, `settings` and `aliases`. Otherwise the index must
    /// exist, even where the server would create it. Default: `false`.
    create_index: Option<CreateIndex>,
    /// `index` is a data stream, so documents are only created. `create_index: true` creates it from its
    /// index template. The rows need the template's time field, usually `@timestamp`.
    #[serde(default)]
    pub data_stream: bool,
    /// An ingest pipeline. A document that it drops counts as written.
    pub pipeline: Option<String>,
    /// For a number that an ingest pipeline, or the update of a partial change, would round: `reject` its
    /// row, or `allow` it. Default: `reject`.
    #[serde(default)]
    pub inexact_numbers: InexactNumbers,
}

// The host reports the first branch's error, and a mistake is likelier among the keys.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum CreateIndex {
    Like(Box<Creation>),
    Plain(bool),
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Creation {
    /// The new index's mappings, as the server takes them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    mappings: Map<String, Value>,
    /// The new index's settings, as the server takes them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    settings: Map<String, Value>,
    /// The new index's aliases, as the server takes them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    aliases: Map<String, Value>,
}

impl Options {
    pub fn creation(&self) -> Option<Creation> {
        match self.create_index.as_ref()? {
            CreateIndex::Like(creation) => Some(*creation.clone()),
            CreateIndex::Plain(creates) => creates.then(Creation::default),
        }
    }

    pub fn absence(&self) -> String {
        format!("there is no index `{}`; create it, or set `create_index`", self.index)
    }

    pub fn check(&self) -> Result<()> {
        // In a path these would name several indices, or another API.
        let is_no_name = |name: &str| matches!(name, "" | "." | "..") || name.contains(['*', ',', '/']);
        let has_login = self.username.is_some() || self.password.is_some();
        let has_mappings = matches!(self.create_index, Some(CreateIndex::Like(_)));
        let (option, message) = if is_no_name(&self.index) || self.index.starts_with(['_', '-', '+', '<']) {
            ("index", "give one name, without `*`, `,` or `/`, and not starting with `_`, `-`, `+` or `<`")
        } else if self.pipeline.as_deref().is_some_and(is_no_name) {
            ("pipeline", "give one name, without `*`, `,` or `/`")
        } else if self.api_key.is_some() && has_login {
            ("api_key", "give either `api_key`, or `username` and `password`")
        } else if self.id.as_ref().is_some_and(|id| id.as_slice().is_empty()) {
            ("id", "name at least one column")
        } else if self.data_stream && self.mode == Mode::Upsert {
            ("mode", "a data stream's documents cannot be changed; use an index, or `mode: append`")
        } else if self.data_stream && has_mappings {
            ("create_index", "a data stream is made from its index template; give `true`")
        } else {
            return Ok(());
        };
        Err(Error::bad_option(option, message))
    }
}
