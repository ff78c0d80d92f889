//! Finds, installs and runs the programs that a build needs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use crate::distribution::cache_folder;
use crate::{Error, Result};

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// What it prints, if it succeeds.
pub fn answer(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Option<String> {
    let output = Command::new(program).args(arguments).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// All of its output goes to standard error. `failure` says what a failure means.
pub fn run(command: &mut Command, failure: &str) -> Result<()> {
    let status = command.env("RUST_BACKTRACE", "0").stdin(Stdio::null()).stdout(io::stderr()).status();
    match status.map_err(Error::io("start", command.get_program().as_ref()))?.success() {
        true => Ok(()),
        false => Err(Error::Refused(failure.to_owned())),
    }
}

pub fn home(tool: &str) -> Result<PathBuf> {
    let cache = cache_folder()
        .ok_or_else(|| Error::Refused("there is no home folder; set COFFERDAM_CACHE_DIR".into()))?;
    std::path::absolute(cache.join(tool)).map_err(Error::io("find", &cache))
}

/// Installs into Cofferdam's cache, once, and changes nothing else on the machine.
pub fn installed(tool: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let (folder, lock_path) = (home(tool)?, home(&format!("{tool}.lock"))?);
    let complete = folder.join(".complete");
    let lock = fs::create_dir_all(home("")?).and_then(|()| File::create(&lock_path));
    let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(Error::io("lock", &lock_path))?;
    if !complete.exists() {
        tracing::info!("installing {tool} into {}", folder.display());
        install(&folder)?;
        fs::write(&complete, "").map_err(Error::io("write", &complete))?;
    }
    Ok(folder)
}
