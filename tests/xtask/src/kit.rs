//! Packs what `cofferdam connector new` unpacks. `cargo package` would leave these folders out of the host.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::project::Project;

pub const ARCHIVE: &str = "host/builtin/kit.tar";

/// Each file or folder of the checkout, and its place in the archive.
const PARTS: [(&str, &str); 14] = [
    ("LICENSE", "sdk/rust/LICENSE"),
    ("sdk/data/Cargo.toml", "sdk/rust/data/Cargo.toml"),
    ("sdk/data/src", "sdk/rust/data/src"),
    ("sdk/rust/Cargo.toml", "sdk/rust/rust/Cargo.toml"),
    ("sdk/rust/src", "sdk/rust/rust/src"),
    ("wit", "sdk/rust/rust/wit"),
    ("sdk/spelling/Cargo.toml", "sdk/rust/spelling/Cargo.toml"),
    ("sdk/spelling/src", "sdk/rust/spelling/src"),
    ("sdk/python/cofferdam_sdk", "sdk/python"),
    ("sdk/js/cofferdam-sdk", "sdk/js"),
    ("sdk/templates/project", "templates/project"),
    ("sdk/templates/rust/src", "templates/rust/src"),
    ("sdk/templates/python", "templates/python"),
    ("sdk/templates/js", "templates/js"),
];

/// Equal sources give equal bytes.
pub fn pack(project: &Project) -> Result<Vec<u8>> {
    let mut files = BTreeMap::from([("sdk/rust/Cargo.toml".to_owned(), workspace(project)?.into_bytes())]);
    for (from, to) in PARTS {
        gather(&project.root.join(from), to, &mut files).with_context(|| format!("cannot read {from}"))?;
    }
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_ustar();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, &content[..])?;
    }
    Ok(archive.into_inner()?)
}

fn gather(from: &Path, to: &str, files: &mut BTreeMap<String, Vec<u8>>) -> Result<()> {
    if from.is_file() {
        files.insert(to.to_owned(), fs::read(from)?);
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name != "__pycache__" && (!name.starts_with('.') || name.ends_with(".in")) {
            gather(&from.join(&name), &format!("{to}/{name}"), files)?;
        }
    }
    Ok(())
}

/// What the SDK's crates inherit from this workspace.
fn workspace(project: &Project) -> Result<String> {
    let manifest = fs::read_to_string(project.root.join("Cargo.toml"))?;
    let shared = manifest.find("[workspace.package]").zip(manifest.find("\n[profile"));
    let (start, end) = shared.context("the workspace's tables must stand before its profiles")?;
    let shared = manifest[start..end].replace("path = \"sdk/", "path = \"");
    Ok(format!("[workspace]\nresolver = \"3\"\nmembers = [\"data\", \"rust\", \"spelling\"]\n\n{shared}"))
}
