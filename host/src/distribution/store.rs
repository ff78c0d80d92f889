//! Gives a stranger's component once its digest and signature hold. What was pulled is kept, for use offline.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use oci_client::Reference;
use serde::{Deserialize, Serialize};

use super::artifact::{self, Evidence};
use super::{MAX_COMPONENT_BYTES, Trust, sha256};
use crate::spec::{Home, read_at_most};
use crate::{Error, Result};

const VERSION: u32 = 1;
const MAX_SIGNATURE_BYTES: u64 = 4 << 20;

pub struct Store {
    folder: Option<PathBuf>,
    trust: Trust,
}

#[derive(Serialize, Deserialize)]
struct Signatures {
    version: u32,
    evidence: Vec<Evidence>,
}

impl Store {
    pub fn new(cache: Option<PathBuf>, trust: Trust) -> Self {
        Self { folder: cache.map(|cache| cache.join("connectors")), trust }
    }

    pub async fn obtain(&self, home: &Home, may_pull: bool) -> Result<Vec<u8>> {
        let (reference, pinned) = match home {
            Home::File { path, sha256 } => return self.read_file(path, sha256.as_deref()),
            Home::Registry { reference, sha256 } => (reference, sha256),
        };
        let why_not = match self.read(pinned, "wasm", MAX_COMPONENT_BYTES) {
            None => "is not in the cache",
            Some(cached) if sha256(&cached) != *pinned => {
                "has a copy in the cache that differs from its sha256"
            }
            Some(_) if !self.is_vouched_for(pinned, &self.evidence(pinned)) => {
                "has no signature by a trusted key in the cache"
            }
            Some(cached) => return Ok(cached),
        };
        if !may_pull {
            return Err(Error::Refused(format!(
                "{reference} {why_not}; run `cofferdam connector pull`, or add `--connect`"
            )));
        }
        tracing::info!("pulling {reference}, which {why_not}");
        self.pull(reference, Some(pinned)).await
    }

    /// Keeps nothing that fails a check.
    pub async fn pull(&self, reference: &Reference, pinned: Option<&str>) -> Result<Vec<u8>> {
        let (component, mut evidence) = Box::pin(artifact::pull(reference)).await?;
        let digest = sha256(&component);
        check_pin(reference, &digest, pinned)?;
        evidence.extend(
            self.evidence(&digest).into_iter().filter(|known| !evidence.contains(known)).collect::<Vec<_>>(),
        );
        if !self.is_vouched_for(&digest, &evidence) {
            let state =
                if evidence.is_empty() { "is not signed" } else { "has no signature by a trusted key" };
            return Err(Error::Refused(format!("{reference} {state}, and `--trust` asks for one")));
        }
        let signatures = serde_json::json!(Signatures { version: VERSION, evidence }).to_string();
        if let Err(error) = self
            .write(&digest, "json", signatures.as_bytes())
            .and_then(|()| self.write(&digest, "wasm", &component))
        {
            tracing::warn!("cannot keep {reference} for use offline: {error}; set COFFERDAM_CACHE_DIR");
        }
        Ok(component)
    }

    fn read_file(&self, path: &Path, pinned: Option<&str>) -> Result<Vec<u8>> {
        let component = read_at_most(path, MAX_COMPONENT_BYTES).map_err(|error| match path.try_exists() {
            Ok(false) => Error::Refused(format!(
                "{error}; if it is not built yet, run `cofferdam connector build` in its project, or else correct its path"
            )),
            _ => error,
        })?;
        let digest = sha256(&component);
        check_pin(path.display(), &digest, pinned)?;
        let beside = path.with_added_extension("sig");
        let is_signed_beside = || {
            read_at_most(&beside, MAX_SIGNATURE_BYTES)
                .is_ok_and(|signature| self.trust.accepts(&component, &signature))
        };
        if self.is_vouched_for(&digest, &self.evidence(&digest)) || is_signed_beside() {
            return Ok(component);
        }
        Err(Error::Refused(format!(
            "{} has no signature by a trusted key, in {} or from a registry, and `--trust` asks for one",
            path.display(),
            beside.display()
        )))
    }

    fn is_vouched_for(&self, digest: &str, evidence: &[Evidence]) -> bool {
        !self.trust.asks_for_signatures()
            || evidence.iter().any(|evidence| evidence.vouches_for(digest, &self.trust))
    }

    fn evidence(&self, digest: &str) -> Vec<Evidence> {
        let stored = self
            .read(digest, "json", MAX_SIGNATURE_BYTES)
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored
            .filter(|stored: &Signatures| stored.version == VERSION)
            .map_or(Vec::new(), |stored| stored.evidence)
    }

    fn read(&self, digest: &str, extension: &str, limit: u64) -> Option<Vec<u8>> {
        read_at_most(&self.folder.as_ref()?.join(format!("{digest}.{extension}")), limit).ok()
    }

    fn write(&self, digest: &str, extension: &str, bytes: &[u8]) -> std::io::Result<()> {
        let folder = self.folder.as_ref().ok_or_else(|| std::io::Error::other("there is no home folder"))?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.persist(folder.join(format!("{digest}.{extension}"))).map(drop).map_err(|failed| failed.error)
    }
}

fn check_pin(origin: impl std::fmt::Display, actual: &str, pinned: Option<&str>) -> Result<()> {
    match pinned.filter(|pinned| *pinned != actual) {
        Some(pinned) => Err(Error::Refused(format!(
            "{origin} has the sha256 {actual}, not the pinned {pinned}; change the pin only if you trust the new component"
        ))),
        None => Ok(()),
    }
}
