//! Reads a `.fbs` file with all that it includes.

use std::collections::{HashMap, HashSet};

use cofferdam_sdk::text::decode_with_bom;
use cofferdam_sdk::{FileKind, OptionFile, OptionFolder};

use super::parse::parse;
use super::syntax::Document;
use super::{MAX_SCHEMA_BYTES, SchemaError};

const MAX_INCLUDE_DEPTH: usize = 100;

pub struct Fbs;

impl FileKind for Fbs {
    const EXTENSION: &'static str = "fbs";
}

/// A folder's index in `import_paths`, and a path in it.
type Location<'a> = (usize, &'a str);

pub fn read(main: &OptionFile, folders: &[OptionFolder<Fbs>]) -> Result<Document, SchemaError> {
    let files = folders
        .iter()
        .enumerate()
        .flat_map(|(index, folder)| folder.files.iter().map(move |file| ((index, file.path.as_str()), file)));
    // The main file's path starts somewhere else, so only its content can tell which neighbours it has.
    let location = files.clone().find(|(_, file)| file.content == main.content).map(|(location, _)| location);
    let mut library = Library {
        files: files.collect(),
        folders: folders.len(),
        visited: HashSet::new(),
        contents: HashSet::from([main.content.as_slice()]),
        bytes: 0,
    };
    library.read(main, location, 0)
}

struct Library<'a> {
    files: HashMap<Location<'a>, &'a OptionFile>,
    folders: usize,
    visited: HashSet<Location<'a>>,
    /// Folders may overlap, and then one file has two locations.
    contents: HashSet<&'a [u8]>,
    bytes: usize,
}

impl<'a> Library<'a> {
    fn read(
        &mut self,
        file: &OptionFile,
        at: Option<Location>,
        depth: usize,
    ) -> Result<Document, SchemaError> {
        self.bytes += file.content.len();
        if self.bytes > MAX_SCHEMA_BYTES {
            return Err(SchemaError::too_large(file));
        }
        let text = decode_with_bom(&file.content).ok_or_else(|| {
            SchemaError::in_file(file, "it is neither a .bfbs file nor UTF-8 text; save a .fbs file as UTF-8")
        })?;
        let (mut own, includes) = parse(&file.path, &text)?;
        let mut declarations = Vec::new();
        for (place, name) in includes {
            let (location, included) = self.find(&name, at).ok_or_else(|| {
                place.error(format!(
                    "the included file {name:?} is not found; list its folder in `import_paths`"
                ))
            })?;
            if self.visited.insert(location) && self.contents.insert(&included.content) {
                if depth == MAX_INCLUDE_DEPTH {
                    return Err(place.error(format!("includes are nested over {MAX_INCLUDE_DEPTH} deep")));
                }
                declarations.append(&mut self.read(included, Some(location), depth + 1)?.declarations);
            }
        }
        declarations.append(&mut own.declarations);
        Ok(Document { declarations, ..own })
    }

    /// Beside the including file first, as flatc looks.
    fn find(&self, name: &str, from: Option<Location>) -> Option<(Location<'a>, &'a OptionFile)> {
        let beside = from.map(|(folder, path)| (folder, format!("{path}/../{name}")));
        beside.into_iter().chain((0..self.folders).map(|folder| (folder, name.to_owned()))).find_map(
            |(folder, path)| {
                let file: &'a OptionFile = self.files.get(&(folder, normalise(&path)?.as_str()))?;
                Some(((folder, file.path.as_str()), file))
            },
        )
    }
}

/// `None` for a path that leaves its folder.
fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
