//! The SDKs, the templates and the contract, which the program carries so that authors need no registry for them.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use crate::{Error, Result};

const ARCHIVE: &[u8] = include_bytes!("../../builtin/kit.tar");

/// The files under a folder of the kit, with their paths from there.
pub fn files(folder: &str) -> Result<Vec<(String, String)>> {
    let read = || {
        let mut found = Vec::new();
        for entry in tar::Archive::new(ARCHIVE).entries()? {
            let (mut entry, mut text) = (entry?, String::new());
            if let Ok(path) = entry.path()?.into_owned().strip_prefix(folder) {
                entry.read_to_string(&mut text)?;
                found.push((path.display().to_string(), text));
            }
        }
        Ok(found)
    };
    read().map_err(|error: io::Error| Error::Internal(format!("the kit is damaged: {error}")))
}

pub fn file(path: &str) -> Result<String> {
    files(path)?.pop().map(|(_, text)| text).ok_or_else(|| Error::Internal(format!("the kit lacks {path}")))
}

pub fn unpack(folder: &str, into: &Path) -> Result<()> {
    files(folder)?.iter().try_for_each(|(path, text)| write(&into.join(path), text))
}

/// Leaves an equal file alone, or it would be compiled again.
pub fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text))
        .map_err(Error::io("write", path))
}
