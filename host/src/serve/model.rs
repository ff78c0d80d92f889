//! What the API takes and gives. The OpenAPI document is made from these types, and the command line reads them.
//! Times are milliseconds since 1970.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::tenancy::{NetworkPolicy, Quotas};

/// The body of every reply that is no success.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub error: String,
    /// In the pipeline file, counted from 1.
    pub line: Option<usize>,
    pub column: Option<usize>,
}

impl From<&str> for Problem {
    fn from(error: &str) -> Self {
        Self { error: error.to_owned(), line: None, column: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// May do everything.
    Operator,
    /// May change one tenant's pipelines, files, secrets and tokens.
    Tenant,
    /// May look at one tenant, or at all if it names none.
    #[value(alias = "read_only")]
    ReadOnly,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub role: Role,
    pub tenant: Option<String>,
    pub label: String,
    pub created_at: i64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub role: Role,
    #[serde(default)]
    pub label: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub about: Token,
    /// Shown this once.
    pub token: String,
}

/// All that the operator sets for a tenant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub quotas: Quotas,
    pub network: NetworkPolicy,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    /// Up to 40 lower-case letters and digits, with single `-` or `_` between them.
    pub name: String,
    #[serde(default)]
    pub quotas: Quotas,
    #[serde(default)]
    pub network: NetworkPolicy,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tenant {
    pub name: String,
    pub created_at: i64,
    pub quotas: Quotas,
    pub network: NetworkPolicy,
    pub pipelines: usize,
    /// Quotas bind on each replica, so each figure is the highest of any replica.
    pub used: Used,
}

/// What a tenant is using now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Used {
    pub cpu_cores: f64,
    pub memory_bytes: u64,
    pub connections: u64,
    pub disk_bytes: u64,
    pub bytes_per_second: f64,
    pub compile_seconds_per_hour: f64,
}

impl Used {
    /// Each quota's name, with how much of it is used and its limit.
    pub fn against(&self, pipelines: usize, quotas: &Quotas) -> [(&'static str, f64, Option<f64>); 7] {
        [
            ("cpu_cores", self.cpu_cores, quotas.cpu_cores),
            ("memory_bytes", self.memory_bytes as f64, Some(quotas.memory_bytes as f64)),
            ("pipelines", pipelines as f64, Some(quotas.pipelines.into())),
            ("connections", self.connections as f64, Some(quotas.connections.into())),
            ("disk_bytes", self.disk_bytes as f64, Some(quotas.disk_bytes as f64)),
            ("bytes_per_second", self.bytes_per_second, quotas.bytes_per_second.map(|rate| rate as f64)),
            (
                "compile_seconds_per_hour",
                self.compile_seconds_per_hour,
                Some(quotas.compile_seconds_per_hour.into()),
            ),
        ]
    }
}

/// What a tenant used in one hour, on all replicas.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// When the hour began.
    pub hour: i64,
    pub cpu_seconds: f64,
    pub compile_seconds: f64,
    pub memory_mib_seconds: u64,
    pub bytes_read: u64,
    pub records_read: u64,
    pub records_written: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub time: i64,
    /// The id of the token that was used.
    pub token: String,
    pub tenant: Option<String>,
    /// The method and the path.
    pub action: String,
    /// Of the reply; none if the daemon stopped before it gave one.
    pub status: Option<i64>,
    /// What was changed, where the path does not say.
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    pub name: String,
    pub updated_at: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

/// A connection as a tenant sees it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    pub name: String,
    pub connector: String,
    pub updated_at: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewConnection {
    /// `kafka`, `iggy`, `object_store`, `registry`, or a built-in source or sink.
    pub connector: String,
    /// Its address and credentials, as the YAML of that connector's options.
    pub options: String,
    /// Network rules for what it needs beyond the addresses in `options`, such as advertised brokers.
    #[serde(default)]
    pub network: Vec<String>,
}

/// A schema, a connector or any other file that pipelines name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct File {
    pub path: String,
    pub sha256: String,
    pub bytes: u64,
}

/// A file that a pipeline has written on this replica's disk.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    pub path: String,
    pub bytes: u64,
}

/// What a component says of itself, and what it asks for.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    pub sha256: String,
    /// What it imports: `http`, `socket`, `registry` and so on.
    pub capabilities: Vec<String>,
    /// The hosts that it would have in `allow.hosts`. Asking grants nothing.
    pub hosts: Vec<String>,
    /// The options whose secrets or folders it would have in `allow.reveal`.
    pub reveal: Vec<String>,
    /// The options that take an address.
    pub addresses: Vec<String>,
    /// The options that hand it a file's content.
    pub files: Vec<String>,
    pub roles: Vec<ComponentRole>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ComponentRole {
    /// `source`, `decoder`, `transform`, `encoder` or `sink`.
    pub role: String,
    pub name: String,
    pub version: String,
    pub summary: String,
    pub accepts: Vec<String>,
    pub produces: Vec<String>,
    pub options: Vec<ComponentOption>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ComponentOption {
    pub name: String,
    pub takes: String,
    pub required: bool,
    pub description: String,
}

/// A pipeline file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub text: String,
    /// For `${NAME}`.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pipeline {
    pub text: String,
    pub variables: BTreeMap<String, String>,
    pub stages: Vec<Stage>,
    pub status: Status,
}

/// In the order of the flow. A sink's own transforms come before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stage {
    pub kind: StageKind,
    pub connector: String,
    /// The sink that it is, or leads to.
    pub sink: Option<String>,
    /// What it gives, or for a sink what it sends, such as `rows(id: int64, name: text?)`.
    pub payload: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageKind {
    Source,
    Decoder,
    Transform,
    Sink,
    /// The sink that gets the source's messages undecoded.
    RawLane,
    DeadLetters,
}

/// Of a pipeline's instances, the one whose state comes last here gives the pipeline's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// No replica has taken it up yet.
    #[default]
    Pending,
    Paused,
    /// Its source has ended.
    Done,
    Running,
    Starting,
    /// It delivers what it has read, to stop or to start again as changed.
    Draining,
    /// A service is away.
    Waiting,
    /// It will be started again.
    Failed,
}

/// Counts are since the pipeline's replicas started, and rates are for a second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Status {
    pub tenant: String,
    pub name: String,
    /// Rises with each change of its file.
    pub revision: u64,
    pub state: State,
    /// Whether it has been told to pause.
    pub paused: bool,
    /// Why it failed, or what it waits for.
    pub error: Option<String>,
    pub restarts: u64,
    pub restart_at: Option<i64>,
    /// Those that have it.
    pub replicas: Vec<String>,
    pub read: Count,
    pub bytes_read: Count,
    /// By the pipeline's stages and by its sinks'.
    pub filtered: Count,
    pub rejected: Count,
    /// By the sink's name, those of dead letters included.
    pub written: BTreeMap<String, Count>,
    /// Records not yet delivered; none unless it is reading a log.
    pub lag: Option<u64>,
    /// By `TOPIC:PARTITION`, or in Iggy `STREAM/TOPIC:PARTITION`.
    pub partition_lag: BTreeMap<String, u64>,
    pub cpu_cores: f64,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    pub total: u64,
    pub rate: f64,
}

/// A pipeline at one time. They are five seconds apart, for the last hour.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    pub time: i64,
    pub read_rate: f32,
    /// To all sinks together.
    pub written_rate: f32,
    pub rejected_rate: f32,
    pub lag: Option<u64>,
    pub cpu_cores: f32,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// Give the last as `after` to get what follows it.
    pub id: i64,
    pub time: i64,
    /// `error`, `warn`, `info` or `debug`.
    pub level: String,
    pub message: String,
}

/// A record that has passed the pipeline's own transforms.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// Give the last as `after` to get what follows it.
    pub id: i64,
    pub time: i64,
    /// A row as JSON, with exact numbers, or a message as text. A long one is cut, and ends in `…`.
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetters {
    /// Whether they were read from their sink, and so can be replayed. Otherwise they are the last few that this
    /// replica has seen.
    pub stored: bool,
    /// The newest first.
    pub letters: Vec<DeadLetter>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub time: i64,
    /// Its topic, partition and offset, or its file and line.
    pub place: String,
    pub stage: String,
    pub column: Option<String>,
    pub reason: String,
    /// The original as text, or else the row. A long one is cut.
    pub value: Option<String>,
}

/// Replays dead letters, or the raw lane.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    pub raw_lane: bool,
    /// Only these. By default, all but the raw lane.
    pub sinks: Vec<String>,
    /// From the raw lane, write it all, even to a sink that remembers an earlier replay of this range.
    pub again: bool,
    /// The first to replay: an offset, a time or an age.
    pub from: Option<String>,
    /// The first to leave out.
    pub to: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    pub read: u64,
    pub rejected: u64,
    pub written: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// `earliest`, `latest`, an offset, a time such as `2026-03-01T09:30:00Z`, or an age such as `2h ago`.
    pub to: String,
    /// Only these. By default, all.
    #[serde(default)]
    pub topics: Vec<String>,
    #[serde(default)]
    pub partitions: Vec<i32>,
    #[serde(default)]
    pub files: Vec<String>,
}

/// Changes that are made together, or not at all.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    /// By name. Null deletes one.
    pub pipelines: BTreeMap<String, Option<Definition>>,
    /// By path: the sha256 of content that was put under `blobs`. Null deletes one.
    pub files: BTreeMap<String, Option<String>>,
    /// Also delete the pipelines that are not named here, and the files that no pipeline then names.
    pub prune: bool,
    pub dry_run: bool,
    /// Lets files that come with pipelines change what other pipelines name.
    pub restart_others: bool,
    /// Whether pipelines are also checked against their services. By default, those that are running are.
    pub connect: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// `pipeline` or `file`.
    pub kind: String,
    pub name: String,
    pub action: Action,
    /// For a pipeline: a unified diff, with passwords masked.
    pub diff: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    /// A file that it names has changed.
    Restart,
    Delete,
    Unchanged,
}

macro_rules! display_as_in_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_in_json!(Role, State, StageKind, Action);
