//! Finds a schema's imports, and resolves the names in it.

use std::collections::{BTreeSet, HashMap, HashSet};

use cofferdam_sdk::OptionFile;
use cofferdam_sdk::host::Registered;
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{FileDescriptorProto, SourceCodeInfo};
use protox::file::{FileResolver, GoogleFileResolver};

use super::{ImportPaths, Model, SchemaError, built_in, lower, source};
use crate::REGISTRY_FORMAT;

const MAX_IMPORT_DEPTH: usize = 100;
const MAX_FILES: usize = 1000;
/// The number of `dependency` in a file's descriptor.
const IMPORT_PATH: i32 = 3;

/// A schema with all that it imports.
pub struct Linked {
    pub model: Model,
    pool: DescriptorPool,
    /// The files that no other imports. Only a descriptor set can have several.
    pub roots: Vec<String>,
}

impl Linked {
    /// From `.proto` source or a descriptor set.
    pub fn from_file(file: &OptionFile, folders: &ImportPaths) -> Result<Self, SchemaError> {
        let mut linker = Linker::new(folders, &[]);
        let Some(set) = source::descriptor_set(file)? else {
            return linker.finish(vec![source::parse(&file.path, &source::text_of(file)?)?], true);
        };
        let imported: HashSet<String> = set.iter().flat_map(|file| file.dependency.clone()).collect();
        let (imports, roots): (Vec<_>, _) = set.into_iter().partition(|file| imported.contains(file.name()));
        linker.in_set = imports.into_iter().map(|file| (file.name().to_owned(), file)).collect();
        linker.advice = "make the descriptor set with `--include_imports`, or set `import_paths`";
        linker.finish(roots, false)
    }

    pub fn from_registry(registered: &Registered, folders: &ImportPaths) -> Result<Self, SchemaError> {
        let name = format!("schema {}", registered.id);
        if registered.format != REGISTRY_FORMAT {
            return Err(SchemaError(format!("{name} is {}, not Protobuf", registered.format)));
        }
        let mut linker = Linker::new(folders, &registered.references);
        linker.advice = "the schema has no reference of that name; add its folder to `import_paths`";
        match source::serialized(&name, &registered.text)? {
            Some(file) => linker.finish(vec![file], false),
            None => linker.finish(vec![source::parse(&name, &registered.text)?], true),
        }
    }

    pub fn descriptor_set(&self) -> Vec<u8> {
        self.pool.encode_to_vec()
    }

    /// The text under which to register the schema that was read from this file.
    pub fn registry_text(&self, file: &OptionFile) -> Result<String, SchemaError> {
        let is_built_in = |name: &str| name.starts_with("google/protobuf/") || built_in::text(name).is_some();
        if let Some(other) =
            self.pool.files().find(|file| file.name() != self.roots[0] && !is_built_in(file.name()))
        {
            return Err(SchemaError(format!(
                "{} needs {}, and a schema with references cannot be registered from here; register it with \
                 the registry's own tools, and set `use` in place of `schema`",
                file.path,
                other.name()
            )));
        }
        let root =
            source::descriptor_set(file)?.into_iter().flatten().find(|file| file.name() == self.roots[0]);
        root.map_or_else(|| source::text_of(file), |root| Ok(source::serialize(&root)))
    }
}

struct Linker<'a> {
    in_set: HashMap<String, FileDescriptorProto>,
    references: &'a [(String, String)],
    folders: &'a ImportPaths,
    advice: &'static str,
    pool: DescriptorPool,
    /// For each file in the pool, those that importing it makes visible.
    exports: HashMap<String, BTreeSet<String>>,
    importers: Vec<String>,
}

impl<'a> Linker<'a> {
    fn new(folders: &'a ImportPaths, references: &'a [(String, String)]) -> Self {
        Self {
            in_set: HashMap::new(),
            references,
            folders,
            advice: "add the folder in which that path starts to `import_paths`",
            pool: DescriptorPool::new(),
            exports: HashMap::new(),
            importers: Vec::new(),
        }
    }

    fn finish(mut self, files: Vec<FileDescriptorProto>, is_from_text: bool) -> Result<Linked, SchemaError> {
        if files.is_empty() {
            return Err(SchemaError("the files of the descriptor set import each other in a circle".into()));
        }
        let roots: Vec<String> = files.iter().map(|file| file.name().to_owned()).collect();
        files.into_iter().try_for_each(|file| self.add(file))?;
        Ok(Linked { model: lower::lower(&self.pool, &roots, is_from_text)?, pool: self.pool, roots })
    }

    fn find(&mut self, name: &str) -> Result<Option<FileDescriptorProto>, SchemaError> {
        // These come first, because newer copies of `descriptor.proto` use syntax that the parser lacks.
        if name.starts_with("google/protobuf/")
            && let Ok(file) = GoogleFileResolver::new().open_file(name)
        {
            return Ok(Some(file.into()));
        }
        if let Some(file) = self.in_set.remove(name) {
            return Ok(Some(file));
        }
        if let Some((_, text)) = self.references.iter().find(|(reference, _)| reference == name) {
            return source::serialized(name, text)?.map_or_else(|| source::parse(name, text), Ok).map(Some);
        }
        let in_folder = self.folders.iter().flat_map(|folder| &folder.files).find(|file| file.path == name);
        let text = in_folder.map(source::text_of).transpose()?.or_else(|| built_in::text(name));
        text.map(|text| source::parse(name, &text)).transpose()
    }

    fn add(&mut self, mut file: FileDescriptorProto) -> Result<(), SchemaError> {
        let (name, lines) = (file.name().to_owned(), file.source_code_info.take().unwrap_or_default());
        if file.syntax() == "editions" {
            return Err(source::editions_refused(&name));
        }
        if self.importers.len() >= MAX_IMPORT_DEPTH || self.exports.len() >= MAX_FILES {
            return Err(SchemaError(format!(
                "{name}: a schema may have {MAX_FILES} files, imported at most {MAX_IMPORT_DEPTH} deep"
            )));
        }
        self.importers.push(name.clone());
        let public: HashSet<i32> = file.public_dependency.drain(..).collect();
        let (mut visible, mut exported) = (BTreeSet::new(), BTreeSet::from([name.clone()]));
        for (import, index) in file.dependency.iter().zip(0..) {
            let refuse = |fault: String| {
                SchemaError(format!("{}: {fault}", place(&name, &lines, &[IMPORT_PATH, index])))
            };
            if self.importers.contains(import) {
                return Err(refuse(format!("importing {import} goes in a circle")));
            }
            if !self.exports.contains_key(import) {
                let found = self.find(import)?;
                self.add(
                    found.ok_or_else(|| {
                        refuse(format!("the import {import} was not found; {}", self.advice))
                    })?,
                )?;
            }
            if !visible.contains(import) {
                visible.extend(self.exports[import].iter().cloned());
            }
            if public.contains(&index) && !exported.contains(import) {
                exported.extend(self.exports[import].iter().cloned());
            }
        }
        self.importers.pop();
        // The pool follows public imports only one step, so it is told of all as plain ones.
        file.dependency = visible.into_iter().collect();
        source::strip(&mut file);
        self.pool.add_file_descriptor_proto(file).map_err(|error| {
            SchemaError(format!("{}: {error}", place(&name, &lines, error.path().unwrap_or_default())))
        })?;
        self.exports.insert(name, exported);
        Ok(())
    }
}

/// The file, and the line of the innermost declaration on this path through its descriptor.
fn place(file: &str, lines: &SourceCodeInfo, path: &[i32]) -> String {
    let around =
        lines.location.iter().filter(|found| !found.path.is_empty() && path.starts_with(&found.path));
    match around.max_by_key(|found| found.path.len()).and_then(|found| found.span.first()) {
        Some(&line) => format!("{file}:{}", i64::from(line) + 1),
        None => file.to_owned(),
    }
}
