//! Pipeline files.

mod access;
mod auth;
mod confinement;
mod connections;
mod connectors;
mod database;
mod delivery;
mod diagnostic;
mod drops;
mod iceberg;
mod iggy;
mod kafka;
mod keys;
mod lake;
mod limits;
mod location;
mod masking;
mod mentions;
mod messages;
mod node;
mod on_error;
pub(crate) mod option_schema;
mod options;
mod raw_lane;
mod reading;
mod scalar;
mod sink;
mod source;
mod stage;
mod tombstones;
mod topics;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use access::{Allow, Tls};
pub use auth::{Auth, AwsSigv4, Hmac, Oauth2, Part};
pub use confinement::{Confinement, is_confined_path, is_hosts_own};
pub use connections::Granted;
pub use connectors::{Home, PinnedConnector};
pub use database::{SslMode, database_url};
pub use delivery::Safeguard;
pub use diagnostic::{Diagnostic, nearest, suggest};
pub use drops::{Drops, direct_path};
pub use iggy::{IggyLogin, IggyServer, IggySinkSpec, IggySourceSpec, IggyTopics};
pub use kafka::{Cluster, KafkaSinkSpec, KafkaSourceSpec};
pub use keys::KeySpec;
pub use lake::{Backend, LakeSpec};
pub use limits::Limits;
pub use location::{Location, Remote, Service, StateDir};
pub use masking::mask_secrets;
pub use mentions::Mentions;
pub use messages::{MessageSpec, Operand, OperandKind, Partitioning};
pub use node::{Key, Node, Read, Table, Value};
pub use on_error::OnError;
pub use options::Options;
pub use reading::{MAX_FILE_BYTES, decode_text, load_yaml, read_at_most, read_text};
pub use scalar::Secret;
pub use sink::{BatchSpec, SinkKind, SinkSpec};
pub use source::{FileSpec, Framing, GuestSourceSpec, SourceSpec};
pub use stage::StageSpec;
pub use tombstones::Tombstones;
pub use topics::MAX_TOPICS;

use self::connections::Splicer;
use self::diagnostic::Document;
pub use self::iceberg::{CatalogSpec, IcebergSpec, Login, RestSpec, SchemaChanges, TableSpec, VerifySpec};
use self::reading::read_document;
use self::topics::Placeholders;
use crate::Result;
use crate::retry::Retry;

const NEEDS: &str = "`source` and `sinks`";
const STATE_FOLDER: &str = ".cofferdam";

#[derive(Debug, Clone)]
pub struct PipelineSpec {
    pub name: String,
    /// Where relative paths start.
    pub(crate) folder: PathBuf,
    pub(crate) state_dir: StateDir,
    pub(crate) connectors: Vec<PinnedConnector>,
    pub(crate) source: SourceSpec,
    pub(crate) decode: Option<StageSpec>,
    pub(crate) key_decode: Option<KeySpec>,
    pub(crate) transform: Vec<StageSpec>,
    /// The raw lane, if there is one, comes first.
    pub(crate) sinks: Vec<SinkSpec>,
    /// The sinks that an `on_error` names. They get nothing else.
    pub(crate) dead_letters: Vec<SinkSpec>,
    pub(crate) on_error: OnError,
    pub(crate) max_error_rate: Option<f64>,
    pub(crate) tombstones: Tombstones,
    pub(crate) retry: Retry,
}

impl PipelineSpec {
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_with(path, Vec::new())
    }

    /// `variables` count before the environment's.
    pub(crate) fn load_with(path: &Path, variables: Vec<(String, String)>) -> Result<Self> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(yaml::parse(&Arc::new(Document { variables, ..read_document(path)? }), NEEDS)?, &stem)
    }

    /// A pipeline that a program wrote. Its relative paths start at the current folder.
    pub fn from_text(name: &str, text: String) -> Result<Self> {
        let document = Document { name: name.to_owned(), text, generated: true, ..Document::default() };
        Self::parse(yaml::parse(&Arc::new(document), NEEDS)?, name)
    }

    /// `is_ours` tells whether a connector of some name is the host's, or built in.
    pub(crate) fn of_tenant(
        text: String,
        variables: Vec<(String, String)>,
        confinement: Confinement,
        is_ours: fn(&str) -> bool,
    ) -> Result<Self> {
        let confinement = Arc::new(confinement);
        let document = Document {
            name: format!("{}.yaml", confinement.pipeline),
            text,
            folder: confinement.compartment.folder.clone(),
            generated: false,
            is_granted: false,
            variables,
            confinement: Some(confinement.clone()),
        };
        let mut root = yaml::parse(&Arc::new(document), NEEDS)?;
        let pinned = root.entries()?.iter().filter(|(key, _)| key.name == "connectors");
        let pinned = pinned.flat_map(|(_, node)| node.entries().unwrap_or_default());
        let replaced: Vec<String> = pinned.map(|(key, _)| key.name.clone()).collect();
        let is_ours = &|name: &str| is_ours(name) && replaced.iter().all(|pinned| pinned != name);
        Splicer { confinement: &confinement, is_ours }.pipeline(&mut root)?;
        Self::parse(root, &confinement.pipeline)
    }

    /// Whether instances on several machines can share its work: a log's group deals it out, and nothing is local.
    pub(crate) fn can_be_shared(&self) -> bool {
        matches!(self.source, SourceSpec::Kafka(_) | SourceSpec::Iggy(_)) && !self.writes_locally()
    }

    pub(crate) fn writes_locally(&self) -> bool {
        let is_local = |sink: &SinkSpec| matches!(&sink.kind, SinkKind::ObjectStore(lake) if lake.is_local());
        matches!(self.state_dir, StateDir::At(Location::Local(_)))
            || self.sinks.iter().chain(&self.dead_letters).any(is_local)
    }

    pub(crate) fn raw_lane(&self) -> Option<&SinkSpec> {
        self.sinks.first().filter(|sink| sink.lane.is_some())
    }

    /// An object store has no locks.
    pub(crate) fn lock_folder(&self) -> PathBuf {
        if let StateDir::At(Location::Local(folder)) = &self.state_dir {
            folder.clone()
        } else {
            self.folder.join(STATE_FOLDER)
        }
    }

    fn parse(root: Node, default_name: &str) -> Result<Self> {
        let folder = root.place.document.folder.clone();
        let table = root.table(&[
            "name",
            "source",
            "decode",
            "key_decode",
            "transform",
            "sinks",
            "delivery",
            "on_error",
            "max_error_rate",
            "tombstones",
            "retry",
            "state_dir",
            "connectors",
        ])?;
        let name = table.optional("name", Node::name)?.unwrap_or_else(|| default_name.to_owned());
        let name = match (root.confinement(), table.get("name")) {
            (Some(_), Some(node)) if name != default_name => {
                return Err(node.error(format!("this pipeline is being stored as `{default_name}`")).into());
            }
            (Some(confinement), _) => confinement.full_name(),
            (None, _) => name,
        };
        let state_dir = table.optional("state_dir", Location::read_alone)?;
        let source = SourceSpec::read(table.require("source")?, &name)?;
        let placeholders = source.placeholders();
        let mut sinks = read_sinks(table.require("sinks")?, &placeholders)?;
        let on_error =
            table.optional("on_error", |node| OnError::read(node, "dead_letters".into(), &placeholders))?;
        let mut on_error = on_error.unwrap_or(OnError::Fail);
        let dead_letters = on_error::separate_dead_letters(&mut on_error, &mut sinks)?;
        raw_lane::put_first(&mut sinks, &dead_letters, &source)?;
        table.optional("delivery", |node| delivery::apply(node, &source, &mut sinks))?;
        let is_shared = matches!(source, SourceSpec::Kafka(_) | SourceSpec::Iggy(_));
        if let Some(sink) = sinks.iter().find(|sink| sink.safeguard == Safeguard::Journal)
            && is_shared
            && state_dir.is_none()
            && root.confinement().is_none()
        {
            tracing::warn!(
                "the sink `{}` keeps its positions and unsent rows in `state_dir`; for more than one instance, set that to a \
                 place that all share",
                sink.name
            );
        }
        if let (None, Some(lane)) = (&state_dir, sinks.first().and_then(|sink| sink.lane.as_ref()))
            && lane.verify_via.is_some()
            && root.confinement().is_none()
        {
            return Err(lane.place.error(
                "with `verify_via` the lane's index is kept in `state_dir`; set that to a place that all instances share, \
                 and that outlives them",
            ).into());
        }
        let tombstones = table.optional("tombstones", |node| Tombstones::read(node, table, &sinks))?;
        let read_keys = |node| KeySpec::read(node, &source, table.get("decode").is_some());
        Ok(Self {
            key_decode: table.optional("key_decode", read_keys)?,
            source,
            decode: table.optional("decode", StageSpec::read)?,
            transform: table.optional("transform", StageSpec::read_list)?.unwrap_or_default(),
            dead_letters,
            sinks,
            on_error,
            max_error_rate: table.optional("max_error_rate", on_error::read_rate)?,
            tombstones: tombstones.unwrap_or(Tombstones::Skip),
            retry: table.optional("retry", read_retry)?.unwrap_or_default(),
            connectors: table.optional("connectors", PinnedConnector::read_all)?.unwrap_or_default(),
            state_dir: match (state_dir, root.confinement()) {
                (None, Some(confinement)) => StateDir::Database(confinement.records.clone()),
                (given, _) => {
                    StateDir::At(given.unwrap_or_else(|| Location::Local(folder.join(STATE_FOLDER))))
                }
            },
            name,
            folder,
        })
    }
}

fn read_sinks(node: &Node, placeholders: &Placeholders) -> Read<Vec<SinkSpec>> {
    let Value::Map(entries) = &node.value else {
        return Err(node.expected("sinks by name, such as `out: { stdout: {} }`"));
    };
    if entries.is_empty() {
        return Err(node.error("give at least one sink"));
    }
    let read = |(name, sink): &(Key, Node)| {
        if name.name == "allow" && sink.get("hosts").is_some() {
            return Err(name.place.error("indent `allow` as deep as the connector's name, under its sink"));
        }
        let names_native = |(key, _): &(Key, Node)| SinkSpec::NATIVE.contains(&key.name.as_str());
        let unnamed = SinkSpec::NATIVE.contains(&name.name.as_str())
            && sink.entries().is_ok_and(|keys| keys.len() != 1 && !keys.iter().any(names_native));
        SinkSpec::read(name, sink, placeholders).map_err(|error| match unnamed {
            true => {
                name.place.error(format!("a sink needs a name of its own: `out: {{ {}: ... }}`", name.name))
            }
            false => error,
        })
    };
    entries.iter().map(read).collect()
}

fn read_retry(node: &Node) -> Read<Retry> {
    let (table, default) = (node.table(&["first_wait", "max_wait", "give_up_after"])?, Retry::default());
    Ok(Retry {
        first_wait: table.optional("first_wait", Node::duration)?.unwrap_or(default.first_wait),
        max_wait: table.optional("max_wait", Node::duration)?.unwrap_or(default.max_wait),
        give_up_after: table.optional("give_up_after", Node::duration)?,
        outages: None,
    })
}

/// Stands for options that no file holds.
pub(crate) fn unwritten() -> Node {
    let document = Arc::new(Document { generated: true, ..Document::default() });
    Node { place: diagnostic::Place { document, line: 1, column: 1 }, value: Value::Null }
}
