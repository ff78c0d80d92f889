//! Finds the component that a connector's name stands for. Built-ins differ only in where their bytes lie.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::connector::sha256;
use crate::spec::{Key, PinnedConnector, SinkSpec, nearest, read_at_most};
use crate::{Error, Result};

const MAX_COMPONENT_BYTES: u64 = 128 << 20;

const BUILT_IN: [(&str, &[u8]); 11] = [
    ("avro", include_bytes!("../../builtin/avro.wasm")),
    ("clickhouse", include_bytes!("../../builtin/clickhouse.wasm")),
    ("csv", include_bytes!("../../builtin/csv.wasm")),
    ("fixed_width", include_bytes!("../../builtin/fixed_width.wasm")),
    ("flatbuffers", include_bytes!("../../builtin/flatbuffers.wasm")),
    ("json", include_bytes!("../../builtin/json.wasm")),
    ("parquet", include_bytes!("../../builtin/parquet.wasm")),
    ("protobuf", include_bytes!("../../builtin/protobuf.wasm")),
    ("raw", include_bytes!("../../builtin/raw.wasm")),
    ("sql", include_bytes!("../../builtin/sql.wasm")),
    ("text", include_bytes!("../../builtin/text.wasm")),
];

#[derive(Debug, Clone)]
pub enum Entry {
    BuiltIn(&'static str, &'static [u8]),
    File { path: PathBuf, sha256: Option<String> },
}

impl Entry {
    pub fn origin(&self) -> String {
        match self {
            Self::BuiltIn(name, _) => format!("built-in {name}"),
            Self::File { path, .. } => path.display().to_string(),
        }
    }

    pub fn bytes(&self) -> Result<Cow<'static, [u8]>> {
        let (path, pinned) = match self {
            Self::BuiltIn(_, bytes) => return Ok(Cow::Borrowed(bytes)),
            Self::File { path, sha256 } => (path, sha256),
        };
        let bytes = read_at_most(path, MAX_COMPONENT_BYTES)?;
        match pinned.as_ref().map(|pinned| (pinned, sha256(&bytes))) {
            Some((pinned, actual)) if !pinned.eq_ignore_ascii_case(&actual) => Err(Error::Refused(format!(
                "{} has the sha256 {actual}, not the pinned {pinned}",
                path.display()
            ))),
            _ => Ok(Cow::Owned(bytes)),
        }
    }

    pub fn digest(&self) -> Result<String> {
        Ok(sha256(&self.bytes()?))
    }
}

pub struct Catalog {
    entries: BTreeMap<String, Entry>,
    /// Files that have a built-in's name, and that the pipeline file does not name.
    shadows: BTreeMap<String, PathBuf>,
}

impl Catalog {
    /// Looks in `connectors/` under `folder`, then in `more_folders`. The first file of a name counts.
    pub fn new(folder: &Path, more_folders: &[PathBuf], pinned: &[PinnedConnector]) -> Result<Self> {
        let mut files = BTreeMap::new();
        let beside = Some(folder.join("connectors")).filter(|beside| beside.is_dir());
        for folder in beside.iter().chain(more_folders) {
            for entry in folder.read_dir().map_err(Error::io("list", folder))? {
                let path = entry.map_err(Error::io("list", folder))?.path();
                if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".wasm")) {
                    files.entry(name.to_owned()).or_insert(path.clone());
                }
            }
        }
        let mut entries: BTreeMap<_, _> =
            BUILT_IN.map(|(name, bytes)| (name.to_owned(), Entry::BuiltIn(name, bytes))).into();
        let mut shadows = BTreeMap::new();
        for (name, path) in files {
            if entries.contains_key(&name) || SinkSpec::NATIVE.contains(&name.as_str()) {
                shadows.insert(name, path);
            } else {
                entries.insert(name, Entry::File { path, sha256: None });
            }
        }
        for PinnedConnector { name, path, sha256 } in pinned {
            if SinkSpec::NATIVE.contains(&name.name.as_str()) {
                return Err(name
                    .place
                    .error("the host's own sinks cannot be replaced; choose another name")
                    .into());
            }
            shadows.remove(&name.name);
            entries.insert(name.name.clone(), Entry::File { path: path.clone(), sha256: sha256.clone() });
        }
        Ok(Self { entries, shadows })
    }

    /// A dropped-in file must not silently replace a built-in, nor be silently ignored.
    pub fn check_shadows(&self) -> Result<()> {
        match self.shadows.first_key_value() {
            None => Ok(()),
            Some((name, path)) => Err(Error::Refused(format!(
                "{} shadows the built-in `{name}`; rename it, or name it under `connectors` in the pipeline file",
                path.display()
            ))),
        }
    }

    pub fn entries(&self) -> &BTreeMap<String, Entry> {
        &self.entries
    }

    /// `also_valid` are names that could have been meant, though they are not components.
    pub fn find(&self, name: &Key, also_valid: &[&str]) -> Result<&Entry> {
        self.entries.get(&name.name).ok_or_else(|| {
            let known = self.entries.keys().map(String::as_str).chain(also_valid.iter().copied());
            let (place, name) = (&name.place, &name.name);
            place
                .error(format!(
                    "no connector is named `{name}`, and there is no connectors/{name}.wasm; {}",
                    nearest(name, &known.collect::<Vec<_>>())
                        .map_or("`cofferdam connector list` shows them".to_owned(), |near| format!(
                            "did you mean `{near}`?"
                        ))
                ))
                .into()
        })
    }
}
