//! Reads the small files that a user names, whole and within a limit.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::diagnostic::Document;
use super::node::Node;
use super::yaml;
use crate::{Error, Result};

pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// A file in the language of pipeline files. `needs` names its required keys.
pub fn load_yaml(path: &Path, needs: &str) -> Result<Node> {
    Ok(yaml::parse(&Arc::new(read_document(path)?), needs)?)
}

pub fn read_text(path: &Path) -> Result<String> {
    decode_text(read_at_most(path, MAX_FILE_BYTES)?)
        .ok_or_else(|| Error::Refused(format!("{} is not UTF-8 text; save it as UTF-8", path.display())))
}

pub(super) fn read_document(path: &Path) -> Result<Document> {
    let text = read_text(path)?;
    let folder = path.parent().unwrap_or(Path::new("")).to_owned();
    Ok(Document { name: path.display().to_string(), text, folder, ..Document::default() })
}

/// Reads a file whole, unless it is larger than any file of its kind should be.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(Error::io("read", path))?;
    file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    if bytes.len() as u64 > limit {
        let (path, limit) = (path.display(), bytesize::ByteSize(limit));
        return Err(Error::Refused(format!("{path} is over the limit of {limit}; is it the right file?")));
    }
    Ok(bytes)
}

pub fn decode_text(bytes: Vec<u8>) -> Option<String> {
    let text = cofferdam_data::text::decode_with_bom(&bytes)?;
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}
