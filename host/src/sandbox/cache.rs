//! Compiled components on disk, by digest.
//!
//! wasmtime's own cache unpacks and copies an entry at every start, which took 10 ms a component.
//! These entries are mapped as they are.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::distribution::sha256;

/// An older entry is deleted when another is added. If it is still in use, it is compiled once more.
const MAX_AGE: Duration = Duration::from_secs(30 * 86_400);

pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self { folder: root.map(|root| root.join("compiled")) }
    }

    /// Blocks while it compiles. Without a usable folder everything still works, and only starts more slowly.
    pub fn load(
        &self,
        engine: &Engine,
        origin: &str,
        wasm: &[u8],
        compile: impl FnOnce() -> wasmtime::Result<Component>,
    ) -> wasmtime::Result<Component> {
        let Some(folder) = &self.folder else { return compile() };
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let entry = folder.join(format!("{}-{:016x}.cwasm", sha256(wasm), settings.finish()));
        // SAFETY: the file is run as machine code, so it must be wasmtime's own output, and stay
        // unchanged. Entries are written only by `store`, which renames a complete, synced file into a
        // folder that is the user's alone, and nothing writes to one afterwards. wasmtime refuses an
        // entry of another version or processor.
        if let Ok(component) = unsafe { Component::deserialize_file(engine, &entry) } {
            tracing::debug!("the cache has {origin}");
            return Ok(component);
        }
        let component = compile()?;
        tracing::debug!("compiled {origin}");
        if let Err(error) = store(folder, &entry, &component.serialize()?) {
            tracing::warn!("cannot cache {origin} in {}: {error}; set COFFERDAM_CACHE_DIR", folder.display());
        }
        Ok(component)
    }
}

fn store(folder: &Path, entry: &Path, compiled: &[u8]) -> std::io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for other in folder.read_dir()?.flatten() {
        let modified = other.metadata().and_then(|found| found.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE)) {
            // Another process may be deleting it too.
            let _ = fs::remove_file(other.path());
        }
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(compiled)?;
    draft.as_file().sync_all()?;
    draft.persist(entry).map(drop).map_err(|failed| failed.error)
}
