//! Finds the files that a source's `path` names.

use std::path::{Component, Path, PathBuf};

use glob::Pattern;

use crate::spec::FileSpec;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Listed {
    /// What it is known by: its path from the pipeline file's folder, or `-` for standard input.
    pub name: String,
    pub path: PathBuf,
    /// `None` for a pipe, which can be read only once.
    pub size: Option<u64>,
}

/// In the order of their names.
pub fn list(spec: &FileSpec) -> Result<Vec<Listed>> {
    if spec.path == "-" {
        return Ok(vec![Listed { name: "-".into(), path: "standard input".into(), size: None }]);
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
        Err(_) if spec.path.contains(['*', '?', '[']) => expand(spec)?,
        Err(error) => return Err(spec.place.error(Error::io("read", &literal)(error)).into()),
    };
    let describe = |path: PathBuf| {
        let found = path.metadata().map_err(Error::io("read", &path))?;
        let (inside, folder) = (without_dots(&path), without_dots(&spec.folder));
        let is_relative = Path::new(&spec.path).is_relative();
        let name = inside.strip_prefix(folder).ok().filter(|_| is_relative).unwrap_or(&inside);
        Ok(Listed {
            name: name.to_string_lossy().into_owned(),
            size: found.is_file().then_some(found.len()),
            path,
        })
    };
    paths.into_iter().map(describe).collect()
}

fn expand(spec: &FileSpec) -> Result<Vec<PathBuf>> {
    let pattern = Path::new(&Pattern::escape(&spec.folder.to_string_lossy())).join(&spec.path);
    let matches = glob::glob(&pattern.to_string_lossy());
    let mut paths = Vec::new();
    for path in
        matches.map_err(|error| spec.place.error(format!("this is not a valid glob: {}", error.msg)))?
    {
        let path = path.map_err(|error| Error::Io {
            action: format!("list {}", error.path().display()),
            source: error.into(),
        })?;
        if !path.is_dir() && !is_hidden(&path, spec) {
            paths.push(path);
        }
    }
    if paths.is_empty() {
        return Err(spec
            .place
            .error(format!("no file matches {}", spec.folder.join(&spec.path).display()))
            .into());
    }
    Ok(paths)
}

/// As in a shell, a wildcard does not match a leading dot: such a file is often still being copied.
/// Nor does it match the folder in which an object-store sink keeps its records.
fn is_hidden(path: &Path, spec: &FileSpec) -> bool {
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
