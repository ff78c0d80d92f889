//! The sink's options.

use cofferdam_sdk::bulk::{ColumnNames, InexactNumbers, Mode};
use cofferdam_sdk::{Endpoints, Error, Result, Secret, Tls};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The server.
    pub url: Endpoints,
    /// A key, which is read at the start. It needs `documents.add`, `indexes.get` and `tasks.get`; for
    /// deletes `documents.delete`; for `create_index`, `indexes.create`.
    pub api_key: Option<Secret>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
    /// The index's uid. It may hold `{_topic}`.
    pub index: String,
    /// The field that holds a document's id, which is the column of that name. Default: with `mode: upsert`
    /// the column that the rows mark as their key, and otherwise `id`.
    pub primary_key: Option<String>,
    /// A column, or list of columns, from which the sink makes the `primary_key` field instead.
    pub primary_key_from: Option<ColumnNames>,
    /// Makes up the `primary_key` field where the rows have no such column. Not with `mode: upsert`.
    #[serde(default)]
    pub generate_ids: bool,
    /// With `replace`, a row replaces the document with its id. `merge` keeps the fields that are not columns
    /// of the row. Default: `replace`.
    #[serde(default)]
    pub documents: Existing,
    /// `append` stores each row as a document. `upsert` applies change rows, and deletes where `_deleted` is
    /// true. Default: `append`.
    #[serde(default)]
    pub mode: Mode,
    /// Creates a missing index, with the server's default settings.
    #[serde(default)]
    pub create_index: bool,
    /// For a number that the server would round or misread: `reject` its row, or `allow` it.
    /// Default: `reject`.
    #[serde(default)]
    pub inexact_numbers: InexactNumbers,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Existing {
    #[default]
    Replace,
    Merge,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        let (option, message) = if self.url.0.len() > 1 {
            ("url", "give one URL")
        } else if matches!(self.index.as_str(), "" | "." | "..") {
            ("index", "give the index's uid")
        } else if self.primary_key.as_deref() == Some("") {
            ("primary_key", "give a field's name")
        } else if self.primary_key_from.as_ref().is_some_and(|names| names.as_slice().is_empty()) {
            ("primary_key_from", "name at least one column")
        } else if self.generate_ids && (self.mode == Mode::Upsert || self.primary_key_from.is_some()) {
            ("generate_ids", "it cannot go with `mode: upsert` or `primary_key_from`")
        } else {
            return Ok(());
        };
        Err(Error::bad_option(option, message))
    }
}
