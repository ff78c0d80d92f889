//! Refuses a pipeline whose output would become, or replace, its own input.

use std::collections::HashSet;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::spec::{Backend, CatalogSpec, FileSpec, LakeSpec, Location, PipelineSpec, SinkKind, direct_path};
use crate::transport::file::Listed;
use crate::{Error, Result};

/// The sink `files` replaces whatever has its names.
pub fn check_inputs_are_kept(spec: &PipelineSpec, files: &[Listed]) -> Result<()> {
    let inputs: HashSet<_> = files.iter().filter_map(|file| file.path.canonicalize().ok()).collect();
    for sink in &spec.sinks {
        let SinkKind::Files { paths, .. } = &sink.kind else { continue };
        if let Some(output) =
            paths.iter().find(|output| output.canonicalize().is_ok_and(|path| inputs.contains(&path)))
        {
            let output = output.display();
            return Err(sink
                .place
                .error(format!(
                    "{output} is an input, and would be replaced by the output; choose another name for that"
                ))
                .into());
        }
    }
    Ok(())
}

/// A glob that covers a sink's files would have each run, or each look, write their rows once more.
pub fn check_outputs_are_not_read(spec: &PipelineSpec, source: &FileSpec) -> Result<()> {
    let here = std::env::current_dir().map_err(Error::io("find", Path::new(".")))?;
    let pattern = match &source.remote {
        Some(remote) => remote.to_string(),
        None => {
            let folder = Pattern::escape(&here.join(&source.folder).to_string_lossy());
            without_detours(&Path::new(&folder).join(&source.path))
        }
    };
    // The listing reports a glob that is not valid.
    let Ok(pattern) = Pattern::new(&pattern) else { return Ok(()) };
    let options = MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        case_sensitive: true,
    };
    for sink in spec.sinks.iter().chain(&spec.dead_letters) {
        if let SinkKind::ObjectStore(lake) = &sink.kind
            && typical_file(lake, &here).is_some_and(|file| pattern.matches_with(&file, options))
        {
            let message = format!(
                "this would also read what the sink `{}` writes; narrow it, or move that sink's `url`",
                sink.name
            );
            return Err(source.place.error(message).into());
        }
    }
    Ok(())
}

/// `None` where a catalog decides the place.
fn typical_file(lake: &LakeSpec, here: &Path) -> Option<String> {
    let (root, folder, partitions) = match &lake.backend {
        Backend::Files { location, partition_by } => {
            let options = partition_by.as_ref().and_then(|stage| stage.options.entries().ok()?.first());
            (location.clone(), String::new(), options.map_or(0, |(_, list)| list.items().len()))
        }
        Backend::Iceberg(spec) => {
            let root = match &spec.table.catalog {
                CatalogSpec::Embedded(folder) => Location::Local(folder.clone()),
                CatalogSpec::Rest(rest) => rest.root.clone()?,
            };
            let folder = format!("{}/{}/data/", spec.table.namespace.join("."), spec.table.name);
            (root, folder, spec.partition_by.len())
        }
    };
    let root = match root {
        Location::Local(folder) => without_detours(&here.join(folder)),
        Location::Remote(remote) => remote.to_string(),
    };
    Some(format!("{root}/{folder}{}file.{}", "key=value/".repeat(partitions), lake.extension()))
}

fn without_detours(path: &Path) -> String {
    direct_path(path).to_string_lossy().into_owned()
}
