//! Finds the files that a source's `path` names.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use glob::Pattern;
use parking_lot::Mutex;

use super::objects::{self, Object};
use crate::flow::Stamp;
use crate::lake::RemoteStore;
use crate::retry::Retry;
use crate::spec::{FileSpec, Remote};
use crate::{Error, Result};

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone)]
pub struct Listed {
    /// What it is known by: its path from the pipeline file's folder, or `-` for standard input.
    pub name: String,
    pub path: PathBuf,
    /// As it was when it was listed. `None` for a pipe, which can be read only once.
    pub stamp: Option<Stamp>,
    /// For one in an object store, whose `name` and `path` are its URL.
    pub object: Option<Object>,
}

/// Looks for a source's files, as often as it is asked.
pub struct Lister {
    pub spec: FileSpec,
    pub(super) bucket: Option<RemoteStore>,
    /// How many files each marker stands for.
    pub(super) marked: Mutex<HashMap<PathBuf, usize>>,
}

impl Lister {
    pub fn new(spec: &FileSpec, retry: &Retry) -> Self {
        let bucket = spec
            .remote
            .clone()
            .map(|remote| RemoteStore::new(Remote { key: String::new(), ..remote }, "", retry.clone(), None));
        Self { spec: spec.clone(), bucket, marked: Mutex::default() }
    }

    /// In the order of their names. Only a glob, or a source that watches or moves files, can give none.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let mut files = match self.bucket.as_ref().zip(self.spec.remote.as_ref()) {
            Some((bucket, remote)) => objects::list(bucket, remote, &self.spec).await?,
            None => list_local(&self.spec)?,
        };
        files.retain(|file| self.is_input(file));
        self.count_marked(&files);
        Ok(files)
    }
}

fn list_local(spec: &FileSpec) -> Result<Vec<Listed>> {
    if spec.path == "-" {
        return Ok(vec![Listed {
            name: "-".into(),
            path: "standard input".into(),
            stamp: None,
            object: None,
        }]);
    }
    let literal = spec.folder.join(&spec.path);
    let paths = match literal.metadata() {
        Ok(found) if found.is_dir() => {
            let folder = spec.path.trim_end_matches('/');
            return Err(spec
                .place
                .error(format!("{folder} is a folder; to read its files, write `{folder}/*`"))
                .into());
        }
        Ok(_) => vec![literal],
        Err(_) if spec.path.contains(WILDCARDS) => expand(spec)?,
        Err(error) if spec.may_be_absent() && error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(spec.place.error(Error::io("read", &literal)(error)).into()),
    };
    let describe = |path: PathBuf| {
        let found = path.metadata().map_err(Error::io("read", &path))?;
        let (inside, folder) = (without_dots(&path), without_dots(&spec.folder));
        let is_relative = Path::new(&spec.path).is_relative();
        let name = inside.strip_prefix(folder).ok().filter(|_| is_relative).unwrap_or(&inside);
        Ok(Listed {
            name: name.to_string_lossy().into_owned(),
            stamp: found.is_file().then(|| Stamp::from(&found)),
            path,
            object: None,
        })
    };
    // A folder that is watched changes while it is listed.
    paths
        .into_iter()
        .map(describe)
        .filter(|listed| !(spec.watch.is_some() && listed.as_ref().is_err_and(is_gone)))
        .collect()
}

pub fn is_gone(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.kind() == ErrorKind::NotFound)
}

fn expand(spec: &FileSpec) -> Result<Vec<PathBuf>> {
    let pattern = Path::new(&Pattern::escape(&spec.folder.to_string_lossy())).join(&spec.path);
    for part in pattern.ancestors() {
        check_names(part, spec)?;
    }
    let mut paths = matches(&pattern, spec)?;
    paths.retain(|path| !path.is_dir() && !is_hidden(path, spec));
    // With two `**`, a file can match in two ways.
    paths.sort();
    paths.dedup();
    Ok(paths)
}

fn matches(pattern: &Path, spec: &FileSpec) -> Result<Vec<PathBuf>> {
    let found = glob::glob(&pattern.to_string_lossy());
    let found =
        found.map_err(|error| spec.place.error(format!("this is not a valid glob: {}", error.msg)))?;
    let unlisted = |error: glob::GlobError| Error::Io {
        action: format!("list {}", error.path().display()),
        source: error.into(),
    };
    found.map(|path| path.map_err(unlisted)).collect()
}

/// The `glob` crate passes over names that are not UTF-8, so this refuses any that the pattern's last part fits.
fn check_names(pattern: &Path, spec: &FileSpec) -> Result<()> {
    let last = pattern.file_name().and_then(|name| name.to_str()).filter(|name| name.contains(WILDCARDS));
    let Some(last) = last.filter(|last| *last != "**").and_then(|last| Pattern::new(last).ok()) else {
        return Ok(());
    };
    let parent = pattern.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // A closing `**` gives the folders under one, without that one itself.
    let own = if parent.ends_with("**") { matches(&parent.with_file_name("."), spec)? } else { Vec::new() };
    for folder in matches(parent, spec)?.into_iter().chain(own).filter(|folder| folder.is_dir()) {
        for entry in folder.read_dir().map_err(Error::io("list", &folder))?.flatten() {
            let name = entry.file_name();
            if name.to_str().is_none()
                && last.matches(&name.to_string_lossy())
                && !is_hidden(&entry.path(), spec)
            {
                return Err(spec
                    .place
                    .error(format!("the name of {:?} is not UTF-8; rename it", entry.path()))
                    .into());
            }
        }
    }
    Ok(())
}

/// As in a shell, a wildcard does not match a leading dot: such a file is often still being copied.
/// Nor does it match the folder in which an object-store sink keeps its records.
pub(super) fn is_hidden(path: &Path, spec: &FileSpec) -> bool {
    let written = spec.folder.join(&spec.path);
    let is_spelt_out = |name: &str| {
        let mut parts =
            written.iter().filter_map(|part| part.to_str()).filter(|part| part.starts_with(&name[..1]));
        parts.any(|part| part == name || Pattern::new(part).is_ok_and(|part| part.matches(name)))
    };
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.any(|name| (name.starts_with('.') || name == "_cofferdam") && !is_spelt_out(&name))
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}
