//! The sink's options.

use std::collections::BTreeMap;
use std::fmt;

use cofferdam_sdk::bulk::ColumnNames;
use cofferdam_sdk::{Endpoints, Error, ExactlyOnce, Password, Result, Tls, Username};
use schemars::JsonSchema;
use serde::Deserialize;

/// Parameters of the HTTP interface, and settings with which rows could be lost or changed unnoticed.
const RESERVED: [&str; 21] = [
    "compress",
    "database",
    "decompress",
    "default_format",
    "password",
    "query",
    "query_id",
    "session_id",
    "user",
    "wait_end_of_query",
    "distributed_foreground_insert",
    "flatten_nested",
    "input_format_defaults_for_omitted_fields",
    "input_format_native_allow_types_conversion",
    "input_format_native_decode_types_in_binary_format",
    "input_format_null_as_default",
    "input_format_skip_unknown_fields",
    "insert_deduplication_token",
    "insert_distributed_sync",
    "timeout_overflow_mode",
    "wait_for_async_insert",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the host keeps the credentials and the TLS settings")]
pub struct Options {
    /// The HTTP interface: one endpoint, or a list of replicas to fail over between.
    pub url: Endpoints,
    /// The user for basic authentication. The host keeps it from the connector.
    username: Option<Username>,
    /// That user's password. The host keeps it from the connector.
    password: Option<Password>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    tls: Option<Tls>,
    /// A database that exists. Default: the user's default database.
    pub database: Option<String>,
    /// One name, which may hold `{_topic}` or a group of `topic_pattern`. A dot is part of the name: `a.b` is
    /// never the table `b` in the database `a`.
    pub table: String,
    /// `append` adds each row. `upsert` keeps the latest row of each key, in a ReplacingMergeTree.
    /// Default: `append`.
    #[serde(default)]
    pub mode: Mode,
    /// For `upsert`: the column, or list of columns, that identifies a row. Default: the columns that the
    /// rows mark as their key, else `create_table.order_by`, else the table's sorting key.
    key: Option<ColumnNames>,
    /// `lz4` or `zstd` in ClickHouse's own frames, `gzip` as a content encoding, or `none`. Default: `lz4`.
    #[serde(default)]
    pub compression: Compression,
    /// Creates a missing table in the first write, from the schema of its rows: `true`, or the table's
    /// `engine`, `order_by`, `partition_by` and `settings`. Default: `false`.
    create_table: Option<CreateTable>,
    /// For a column that the table lacks: `fail` stops the run, `add_columns` adds it as nullable, and
    /// `ignore` leaves its values out, with a warning. Default: `fail`.
    #[serde(default)]
    pub schema_changes: SchemaChanges,
    /// Stores a null list, map or struct as an empty one where the column cannot hold null. Otherwise its row
    /// is a bad record.
    #[serde(default)]
    pub null_as_empty: bool,
    /// ClickHouse's settings for each INSERT, CREATE and ALTER. Those with which rows could be lost or
    /// changed unnoticed, such as `wait_for_async_insert`, are refused.
    #[serde(default)]
    pub settings: Settings,
    /// The host sets it under `delivery: exactly_once`.
    #[serde(default)]
    pub exactly_once: ExactlyOnce,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Append,
    Upsert,
}

pub type Settings = BTreeMap<String, Setting>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    #[default]
    Lz4,
    Zstd,
    Gzip,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaChanges {
    #[default]
    Fail,
    AddColumns,
    Ignore,
}

// The host reports the first branch's error, and a mistake is likelier among the keys.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum CreateTable {
    Like(Creation),
    Plain(bool),
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Creation {
    /// An engine with its arguments, in SQL. Default: `MergeTree`, or for `upsert`
    /// `ReplacingMergeTree(_version, _deleted)`.
    pub engine: Option<String>,
    /// The sorting key: a list of column names, or one expression in SQL. Default: none, or for `upsert` the
    /// key.
    pub order_by: Option<Key>,
    /// The partition key: a list of column names, or one expression in SQL. Default: none.
    pub partition_by: Option<Key>,
    /// The table's settings. A MergeTree that is not replicated gets
    /// `non_replicated_deduplication_window: 1000` unless it is set here.
    #[serde(default)]
    pub settings: Settings,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Key {
    Expression(String),
    Columns(Vec<String>),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Setting {
    Switch(bool),
    Number(serde_json::Number),
    Text(String),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Switch(on) => u8::from(*on).fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Options {
    pub fn creation(&self) -> Option<Creation> {
        match self.create_table.as_ref()? {
            CreateTable::Like(creation) => Some(creation.clone()),
            CreateTable::Plain(creates) => creates.then(Creation::default),
        }
    }

    pub fn key(&self) -> Option<Vec<String>> {
        self.key.as_ref().map(|names| names.as_slice().to_vec())
    }

    pub fn check(&self) -> Result<()> {
        let names = [("table", Some(&self.table)), ("database", self.database.as_ref())];
        if let Some((option, _)) = names.iter().find(|(_, name)| name.is_some_and(String::is_empty)) {
            return Err(Error::bad_option(option, format!("the {option}'s name is empty")));
        }
        if self.url.0.is_empty() {
            return Err(Error::bad_option("url", "give at least one URL"));
        }
        if self.key.is_some() && self.mode != Mode::Upsert {
            return Err(Error::bad_option("key", "`key` needs `mode: upsert`"));
        }
        let refusal = |path: &[&str], message: String| {
            Err(Error::BadOption { path: path.iter().map(ToString::to_string).collect(), message })
        };
        if let Some(name) = self.settings.keys().find(|name| RESERVED.contains(&name.as_str())) {
            return refusal(&["settings", name], format!("the sink decides `{name}` itself; leave it out"));
        }
        let of_table = self.creation().unwrap_or_default().settings;
        for (path, settings) in
            [(&["settings"][..], &self.settings), (&["create_table", "settings"], &of_table)]
        {
            let is_word = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if let Some(name) = settings.keys().find(|name| name.is_empty() || !is_word(name)) {
                return refusal(&[path, &[name]].concat(), format!("`{name}` is not the name of a setting"));
            }
        }
        Ok(())
    }
}
