//! Programs from conda-forge, kept in the cache as `tests/harness/conda.py` keeps them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process;
use crate::project::Project;

const INSTALL_LIMIT: Duration = Duration::from_secs(900);

/// The program that has its package's name. It is installed on first use.
pub fn program(project: &Project, package: &str, version: &str) -> Result<PathBuf> {
    let _lock = project.lock(package)?;
    let prefix = project.cache.join(format!("{package}-{version}"));
    let complete = prefix.join(".complete");
    if !complete.exists() {
        eprintln!("installing {package} {version}");
        process::run_within(create(&prefix).arg(format!("{package}={version}")), INSTALL_LIMIT)
            .with_context(|| format!("the tests need micromamba, to get {package} from conda-forge"))?;
        File::create(complete)?;
    }
    Ok(prefix.join("bin").join(package))
}

/// Installs the packages that the caller adds as arguments.
pub fn create(prefix: &Path) -> Command {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(prefix);
    command
}
