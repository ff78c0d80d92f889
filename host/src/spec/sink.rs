//! An entry of `sinks`.

use std::path::PathBuf;
use std::time::Duration;

use super::OnError;
use super::delivery::Safeguard;
use super::diagnostic::{Place, nearest};
use super::iggy::IggySinkSpec;
use super::kafka::KafkaSinkSpec;
use super::lake::LakeSpec;
use super::node::{Key, Node, Read};
use super::raw_lane::LaneSpec;
use super::stage::{Parts, StageSpec};
use super::topics::{Placeholders, Template};

const MAX_NUMBERED_FILES: usize = 512;
const HOST_KEYS: [&str; 11] = [
    "batch",
    "encode",
    "when",
    "transform",
    "on_error",
    "verify",
    "limits",
    "allow",
    "role",
    "verify_via",
    "store_positions",
];

#[derive(Debug, Clone)]
pub struct SinkSpec {
    pub name: String,
    /// Of the key that names its connector.
    pub place: Place,
    pub kind: SinkKind,
    pub batch: BatchSpec,
    /// The stage that tells which records it gets.
    pub when: Option<StageSpec>,
    pub transform: Vec<StageSpec>,
    pub on_error: Option<OnError>,
    /// Whether all that its encoder writes is read back, and not only the first of each schema.
    pub verify_all: bool,
    /// Where its options hold `{NAME}`. `kind` is then only a sample; see [`Self::for_topic`].
    pub template: Option<Template>,
    /// For one of a template's sinks: the values of the placeholders.
    pub filled_in: Vec<String>,
    /// Whether a replay writes to it, and not the pipeline's own source.
    pub is_replayed: bool,
    pub lane: Option<LaneSpec>,
    pub safeguard: Safeguard,
}

#[derive(Debug, Clone)]
pub enum SinkKind {
    /// `encode` is `None` where the file gives none: rows then print as JSON, and messages as they are.
    Stdout {
        encode: Option<StageSpec>,
    },
    Discard,
    Files {
        paths: Vec<PathBuf>,
        encode: StageSpec,
    },
    ObjectStore(Box<LakeSpec>),
    Kafka {
        spec: Box<KafkaSinkSpec>,
        encode: Option<StageSpec>,
    },
    Iggy {
        spec: Box<IggySinkSpec>,
        encode: Option<StageSpec>,
    },
    Guest(StageSpec),
}

/// When a write or a commit is due. Each kind of sink has its own defaults.
#[derive(Debug, Clone, Copy, Default)]
pub struct BatchSpec {
    pub max_rows: Option<usize>,
    pub max_bytes: Option<usize>,
    pub max_wait: Option<Duration>,
}

impl SinkSpec {
    /// The sinks that the host implements.
    pub const NATIVE: [&str; 6] = ["discard", "files", "iggy", "kafka", "object_store", "stdout"];

    pub(super) fn read(name: &Key, node: &Node, placeholders: &Placeholders) -> Read<Self> {
        let Parts { connector, beside, .. } = Parts::split(node, &HOST_KEYS)?;
        let template = Template::find(node, &connector.name, placeholders)?;
        let sample = template.as_ref().map(Template::sample).transpose()?;
        let on_error = |node| OnError::read(node, format!("{}_dead_letters", name.name), placeholders);
        let kind = Self::read_kind(sample.as_ref().unwrap_or(node))?;
        let lane = LaneSpec::read(beside, &kind, &connector.name)?;
        let may_transact = matches!(kind, SinkKind::Guest(_)) && lane.is_none();
        let is_transactional = beside.optional("store_positions", |node| match may_transact {
            true => node.boolean(),
            false => Err(node.error("`store_positions` is for a database's sink that holds no raw lane")),
        })?;
        Ok(Self {
            name: name.name.clone(),
            // Where positions lie must be known without loading a connector, so others have to say it.
            safeguard: match is_transactional.unwrap_or(may_transact && connector.name == "postgres") {
                true => Safeguard::Transactions,
                false => Safeguard::None,
            },
            lane,
            place: connector.place,
            kind,
            batch: beside.optional("batch", BatchSpec::read)?.unwrap_or_default(),
            when: beside.optional("when", StageSpec::filter)?,
            transform: beside.optional("transform", StageSpec::read_list)?.unwrap_or_default(),
            on_error: beside.optional("on_error", on_error)?,
            verify_all: beside
                .optional("verify", |node| node.choice(&[("first", false), ("all", true)]))?
                .unwrap_or(false),
            template,
            filled_in: Vec::new(),
            is_replayed: false,
        })
    }

    pub fn is_templated(&self) -> bool {
        self.template.is_some()
    }

    /// The sink with its placeholders filled in.
    pub fn for_topic(&self, topic: &str) -> Read<Self> {
        let Some(template) = &self.template else { return Ok(self.clone()) };
        Ok(Self {
            kind: Self::read_kind(&template.expand(topic)?)?,
            template: None,
            filled_in: template.values(topic),
            ..self.clone()
        })
    }

    fn read_kind(node: &Node) -> Read<SinkKind> {
        let parts = Parts::split(node, &HOST_KEYS)?;
        let (beside, options) = (parts.beside, &parts.options);
        let connector = parts.connector.name.clone();
        let forbid =
            |keys: &[&str]| match beside.entries.iter().find(|(key, _)| keys.contains(&key.name.as_str())) {
                Some((key, _)) => {
                    Err(key.place.error(format!("`{}` does not apply to the sink `{connector}`", key.name)))
                }
                None => Ok(()),
            };
        let encode = || beside.optional("encode", StageSpec::read);
        Ok(match connector.as_str() {
            "stdout" => {
                forbid(&["batch", "limits", "allow"])?;
                options.table(&[])?;
                SinkKind::Stdout { encode: encode()? }
            }
            "discard" => {
                forbid(&["batch", "encode", "verify", "limits", "allow"])?;
                options.table(&[])?;
                SinkKind::Discard
            }
            "files" => {
                forbid(&["batch", "limits", "allow"])?;
                read_files(options, StageSpec::read(beside.require("encode")?)?)?
            }
            "kafka" => {
                forbid(&["limits", "allow"])?;
                SinkKind::Kafka { spec: Box::new(KafkaSinkSpec::read(options)?), encode: encode()? }
            }
            "iggy" => {
                forbid(&["limits", "allow"])?;
                SinkKind::Iggy { spec: Box::new(IggySinkSpec::read(options)?), encode: encode()? }
            }
            "object_store" => {
                forbid(if beside.get("encode").is_some() { &["limits", "allow"] } else { &["allow"] })?;
                SinkKind::ObjectStore(Box::new(LakeSpec::read(options, beside)?))
            }
            _ => {
                let misplaced_key = match forbid(&["encode", "verify"]) {
                    Err(error) if nearest(&connector, &Self::NATIVE).is_none() => return Err(error),
                    outcome => outcome.err().map(Box::new),
                };
                SinkKind::Guest(StageSpec { misplaced_key, ..StageSpec::from_parts(parts)? })
            }
        })
    }

    /// The connector's name.
    pub fn connector(&self) -> &str {
        match &self.kind {
            SinkKind::Stdout { .. } => "stdout",
            SinkKind::Discard => "discard",
            SinkKind::Files { .. } => "files",
            SinkKind::ObjectStore { .. } => "object_store",
            SinkKind::Kafka { .. } => "kafka",
            SinkKind::Iggy { .. } => "iggy",
            SinkKind::Guest(stage) => &stage.connector.name,
        }
    }

    /// Whether, as a sink of dead letters, it is given the rejected messages themselves.
    pub fn passes_messages(&self) -> bool {
        self.transform.is_empty() && matches!(self.kind, SinkKind::Kafka { encode: None, .. })
    }

    pub fn destination(&self) -> String {
        match &self.kind {
            _ if self.is_templated() => format!("{}, by topic", self.connector()),
            SinkKind::Stdout { .. } => "standard output".to_owned(),
            SinkKind::Discard => "nowhere".to_owned(),
            SinkKind::Files { paths, .. } => {
                let ends = paths.first().into_iter().chain(paths[1..].last());
                ends.map(|path| path.display().to_string()).collect::<Vec<_>>().join(" to ")
            }
            SinkKind::ObjectStore(lake) => lake.destination(),
            SinkKind::Kafka { spec, .. } => format!("topic {}", spec.topic),
            SinkKind::Iggy { spec, .. } => format!("stream {}, topic {}", spec.stream, spec.topic),
            SinkKind::Guest(stage) => stage.connector.name.clone(),
        }
    }

    /// What `--preview` puts in the place of a pipeline's sinks.
    pub fn preview(place: Place) -> Self {
        let (kind, batch) = (SinkKind::Stdout { encode: None }, BatchSpec::default());
        Self {
            name: "preview".to_owned(),
            place,
            kind,
            batch,
            when: None,
            transform: Vec::new(),
            on_error: None,
            verify_all: false,
            template: None,
            filled_in: Vec::new(),
            is_replayed: false,
            lane: None,
            safeguard: Safeguard::None,
        }
    }

    pub fn stores_positions(&self) -> bool {
        matches!(self.kind, SinkKind::ObjectStore(_))
            || self.lane.is_some()
            || self.safeguard != Safeguard::None
    }

    /// Where a component writes, as far as its plain options tell. It holds no password.
    pub fn likely_address(&self) -> Vec<String> {
        let SinkKind::Guest(stage) = &self.kind else { return Vec::new() };
        let tells = |name: &str| match stage.connector.name.as_str() {
            "clickhouse" => ["url", "username", "database", "table"].contains(&name),
            _ => name != "password",
        };
        let options = stage.options.entries().unwrap_or_default().iter().filter(|(key, _)| tells(&key.name));
        let plain = options
            .flat_map(|(_, node)| node.items())
            .filter(|node| node.secret().is_ok_and(|text| !text.is_marked()));
        let without_password = |text: String| {
            let url =
                url::Url::parse(&text).ok().and_then(|mut url| url.set_password(None).ok().map(|()| url));
            url.map_or(text, Into::into)
        };
        plain.filter_map(|node| node.text().ok()).map(without_password).collect()
    }

    pub fn upserts(&self) -> bool {
        let SinkKind::Guest(stage) = &self.kind else { return false };
        stage.options.descend(&["mode".to_owned()]).text().is_ok_and(|mode| mode == "upsert")
    }

    /// The encoder of rows that are printed without an `encode`.
    pub fn json_encoder(&self) -> StageSpec {
        StageSpec::implied(Key { name: "json".to_owned(), place: self.place.clone() }, Vec::new())
    }
}

fn read_files(options: &Node, encode: StageSpec) -> Read<SinkKind> {
    // It could write any bytes under any name, such as a catalog's.
    options.refuse_for_tenants("`files` is for single runs; a tenant writes files with `object_store`")?;
    let table = options.table(&["prefix", "count", "path"])?;
    if let Some(path) = table.get("path") {
        return match table.entries.len() {
            1 => Ok(SinkKind::Files { paths: vec![path.path()?], encode }),
            _ => Err(path.error("give either `path`, or `prefix` and `count`")),
        };
    }
    let count = table.optional("count", |node| match node.count()? {
        count @ ..=MAX_NUMBERED_FILES => Ok(count),
        _ => Err(node.expected(&format!("at most {MAX_NUMBERED_FILES} files"))),
    })?;
    let prefix = table.require("prefix")?.path()?;
    let paths = (0..count.unwrap_or(1)).map(|number| format!("{}{number}", prefix.display()).into());
    Ok(SinkKind::Files { paths: paths.collect(), encode })
}

impl BatchSpec {
    fn read(node: &Node) -> Read<Self> {
        let table = node.table(&["max_rows", "max_bytes", "max_wait"])?;
        Ok(Self {
            max_rows: table.optional("max_rows", Node::count)?,
            max_bytes: table.optional("max_bytes", Node::size)?,
            max_wait: table.optional("max_wait", Node::duration)?,
        })
    }
}
