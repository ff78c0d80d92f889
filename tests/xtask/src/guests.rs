//! Builds the committed components from their source.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use wit_component::ComponentEncoder;

use crate::project::Project;
use crate::toolchain::Toolchain;
use crate::{kit, process};

/// Each folder of guest crates, and the folder that holds their components.
const HOMES: [(&str, &str); 2] = [("guests", "host/builtin"), ("tests/guests", "tests/components")];

/// Paths are relative to the checkout.
pub struct Guest {
    name: String,
    pub manifest: PathBuf,
    component: PathBuf,
}

pub fn all(project: &Project) -> Result<Vec<Guest>> {
    let mut guests = Vec::new();
    for (sources, components) in HOMES {
        for entry in fs::read_dir(project.root.join(sources))? {
            let folder = entry?.file_name().to_string_lossy().into_owned();
            let manifest = [sources, &folder, "Cargo.toml"].iter().collect();
            if project.root.join(&manifest).is_file() {
                let name = folder.replace('-', "_");
                let component = PathBuf::from(components).join(format!("{name}.wasm"));
                guests.push(Guest { name, manifest, component });
            }
        }
    }
    guests.sort_by(|a, b| a.manifest.cmp(&b.manifest));
    Ok(guests)
}

fn select(project: &Project, names: &[String]) -> Result<Vec<Guest>> {
    let mut guests = all(project)?;
    let known: Vec<_> = guests.iter().map(|guest| guest.name.clone()).collect();
    let wanted: Vec<_> =
        names.iter().filter(|name| *name != "kit").map(|name| name.replace('-', "_")).collect();
    for name in &wanted {
        ensure!(known.contains(name), "there is no guest `{name}`; the guests are {}", known.join(", "));
    }
    guests.retain(|guest| names.is_empty() || wanted.contains(&guest.name));
    Ok(guests)
}

/// The path and content of each committed file that is asked for. The kit is quick, so it always is.
fn made(project: &Project, names: &[String], flags: &[&str]) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = vec![(kit::ARCHIVE.into(), kit::pack(project)?)];
    for guest in select(project, names)? {
        let built = build(project, &Toolchain::find_or_install(project)?, &guest, flags)?;
        files.push((guest.component, built));
    }
    Ok(files)
}

pub fn write(project: &Project, names: &[String]) -> Result<()> {
    for (file, built) in made(project, names, &[])? {
        let path = project.root.join(&file);
        // The host embeds these files, so touching an equal one would rebuild it for nothing.
        let changed = fs::read(&path).ok().as_ref() != Some(&built);
        if changed {
            fs::create_dir_all(path.parent().context("a component has a folder")?)?;
            fs::write(&path, &built).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let verdict = if changed { "written" } else { "unchanged" };
        println!("{}: {verdict}, {} bytes", file.display(), built.len());
    }
    Ok(())
}

pub fn check(project: &Project, names: &[String]) -> Result<()> {
    let mut faults = sourceless_components(project)?;
    for (file, built) in made(project, names, &["--locked"])? {
        let shown = file.display();
        match fs::read(project.root.join(&file)) {
            Ok(committed) if committed == built => println!("{shown}: matches its source"),
            Ok(_) => faults.push(format!("{shown} differs from its source: run `cargo xtask guests`")),
            Err(error) => faults.push(format!("{shown}: {error}: run `cargo xtask guests`")),
        }
    }
    ensure!(faults.is_empty(), "the committed components are out of date\n  {}", faults.join("\n  "));
    Ok(())
}

fn sourceless_components(project: &Project) -> Result<Vec<String>> {
    let guests = all(project)?;
    let mut faults = Vec::new();
    for (_, components) in HOMES {
        for entry in fs::read_dir(project.root.join(components)).into_iter().flatten() {
            let path = PathBuf::from(components).join(entry?.file_name());
            let is_component = path.extension().is_some_and(|extension| extension == "wasm");
            if is_component && !guests.iter().any(|guest| guest.component == path) {
                faults.push(format!("{} has no source: delete it", path.display()));
            }
        }
    }
    Ok(faults)
}

/// One cargo call a guest, so that one guest's features never reach another.
fn build(project: &Project, toolchain: &Toolchain, guest: &Guest, flags: &[&str]) -> Result<Vec<u8>> {
    let _lock = project.lock("guest-target")?;
    let mut cargo = toolchain.cargo(project, "rustc")?;
    // Cargo skips link-time optimisation for a crate that is also built as an rlib.
    cargo.args(["--quiet", "--profile", "guest", "--lib", "--crate-type", "cdylib"]).args(flags);
    let module = process::artifacts(cargo.arg("--manifest-path").arg(&guest.manifest))?
        .into_iter()
        .rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .with_context(|| format!("{} built no WebAssembly module", guest.name))?;
    ComponentEncoder::default()
        .validate(true)
        .module(&fs::read(module)?)
        .and_then(|encoder| encoder.encode())
        .with_context(|| format!("cannot make a component of {}", guest.name))
}
