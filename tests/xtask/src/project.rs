//! Where the checkout and the cache are.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};

pub struct Project {
    pub root: PathBuf,
    /// Toolchains, services and generated data; never inside the checkout.
    pub cache: PathBuf,
}

impl Project {
    /// Starts from the working folder, not the build's, because checkouts may share a target folder.
    pub fn locate() -> Result<Self> {
        let here = env::current_dir()?;
        let root = here
            .ancestors()
            .find(|folder| folder.join("tests/xtask/Cargo.toml").is_file())
            .context("run this inside a checkout of Cofferdam")?;
        let cache = variable("COFFERDAM_CACHE_DIR")
            .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("cofferdam")))
            .or_else(|| Some(env::home_dir()?.join(".cache/cofferdam")))
            .context("there is no home folder: set COFFERDAM_CACHE_DIR")?;
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        Ok(Self { root: root.to_owned(), cache: cache.canonicalize()? })
    }

    /// Keeps other runs out of one part of the cache until the result is dropped.
    pub fn lock(&self, part: &str) -> Result<File> {
        let file = File::create(self.cache.join(format!("{part}.lock")))?;
        if file.try_lock().is_err() {
            eprintln!("waiting for another run that uses the cache's {part}");
            file.lock()?;
        }
        Ok(file)
    }
}

/// A path from the environment, where empty counts as unset.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
