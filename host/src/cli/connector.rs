//! `cofferdam connector list` and `inspect`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Subcommand;
use serde_json::Value;

use super::console::{print, table};
use crate::sandbox::{Catalog, Connector, Entry, Manifest, Role};
use crate::spec::{Options, suggest};
use crate::terminal::one_line;
use crate::{Engine, Error, Result};

/// What the host itself implements: the name, the roles and a summary.
const NATIVE: [[&str; 3]; 6] = [
    ["file", "source", "Reads files, globs or standard input, plain or in gzip or zstd"],
    ["iggy", "source, sink", "Reads topics of Apache Iggy as a consumer group, or writes to one"],
    ["kafka", "source, sink", "Reads topics as a consumer group, or writes to one"],
    ["object_store", "sink", "Writes Avro files to a folder, each row exactly once"],
    ["files", "sink", "Writes one run to a fixed number of files"],
    ["stdout", "sink", "Prints JSON Lines, or what `encode` says"],
];

#[derive(Subcommand)]
pub enum Command {
    /// List the built-in connectors, and those in ./connectors and --connector-dir
    List,
    /// Show a connector's roles, capabilities and options
    Inspect {
        /// A connector's name, or a .wasm file
        name: String,
    },
}

pub async fn show(engine: Arc<Engine>, command: Command, folders: &[PathBuf]) -> Result<()> {
    let catalog = Catalog::new(Path::new(""), folders, &[])?;
    if let Err(shadowed) = catalog.check_shadows() {
        tracing::warn!("{shadowed}");
    }
    match command {
        Command::List => print(&list(&engine, &catalog).await),
        Command::Inspect { name } => print(&inspect(&engine, &catalog, &name).await?),
    }
}

async fn load(engine: &Engine, entry: &Entry) -> Result<(Connector, Vec<(Role, Manifest)>)> {
    let connector = Connector::compile(engine, entry.origin(), &entry.bytes()?)?;
    let mut manifests = Vec::new();
    for &role in &connector.roles {
        manifests.push((role, connector.describe(role).await?));
    }
    Ok((connector, manifests))
}

async fn list(engine: &Engine, catalog: &Catalog) -> String {
    let mut rows = vec![["NAME", "ROLES", "FROM", "SUMMARY"].map(String::from).to_vec()];
    for (name, entry) in catalog.entries() {
        let from = if let Entry::BuiltIn(..) = entry { "built-in".to_owned() } else { entry.origin() };
        let (roles, summary) = match load(engine, entry).await {
            Ok((connector, manifests)) => (
                join(&connector.roles),
                join_distinct(manifests.into_iter().map(|(_, manifest)| manifest.summary)),
            ),
            Err(error) => ("unusable".to_owned(), error.to_string()),
        };
        rows.push([name.clone(), roles, from, summary].map(|cell| one_line(&cell, 300)).to_vec());
    }
    rows.extend(
        NATIVE.map(|[name, roles, summary]| [name, roles, "host", summary].map(String::from).to_vec()),
    );
    table(rows)
}

async fn inspect(engine: &Engine, catalog: &Catalog, name: &str) -> Result<String> {
    if let Some([_, roles, summary]) = NATIVE.iter().find(|[native, ..]| *native == name) {
        return Ok(format!(
            "{name} ({roles}): {summary}\nIt is part of the host; docs/pipelines.md, docs/kafka.md and docs/iggy.md have the options.\n"
        ));
    }
    let file = name.ends_with(".wasm").then(|| Entry::File { path: name.into(), sha256: None });
    let entry = file.as_ref().or(catalog.entries().get(name)).ok_or_else(|| {
        let known = catalog.entries().keys().map(String::as_str).chain(NATIVE.map(|[native, ..]| native));
        Error::Refused(format!("no connector is named `{name}`; {}", suggest(name, known)))
    })?;
    let (connector, manifests) = load(engine, entry).await?;
    let mut text = format!("{}\n", connector.origin);
    text += &table(vec![
        vec!["  sha256".into(), entry.digest()?],
        vec!["  capabilities".into(), join(&connector.capabilities)],
    ]);
    for (role, manifest) in manifests {
        text += &format!("\n{role} {} {}: {}\n", manifest.name, manifest.version, manifest.summary);
        let traits = [
            (manifest.filters, "may leave out records"),
            (manifest.reads_metadata, "reads keys and headers"),
            (manifest.ordered, "writes in order"),
            (manifest.indexed, "reads files by their index"),
        ];
        let traits: Vec<&str> = traits.into_iter().filter(|(has, _)| *has).map(|(_, words)| words).collect();
        let lines = [
            ("takes", join(&manifest.accepts)),
            ("gives", join(&manifest.produces)),
            ("also", join(&traits)),
        ];
        let lines = lines.into_iter().filter(|(_, value)| !value.is_empty());
        text += &table(lines.map(|(label, value)| vec![format!("  {label}"), value]).collect());
        text += &describe_options(&manifest.options_schema);
    }
    Ok(text)
}

fn describe_options(schema: &Value) -> String {
    let mut text = String::new();
    for (name, option) in schema["properties"].as_object().into_iter().flatten() {
        let required =
            schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into()));
        let note = match &option["default"] {
            _ if required => ", required".to_owned(),
            Value::Null => String::new(),
            default => format!(", default {default}"),
        };
        text += &format!("    {}\n", one_line(&format!("{name}: {}{note}", Options::summarise(option)), 200));
        for line in option["description"].as_str().unwrap_or_default().lines() {
            text += &format!("        {}\n", one_line(line, 200));
        }
    }
    if text.is_empty() { "  no options\n".to_owned() } else { format!("  options\n{text}") }
}

fn join(items: &[impl ToString]) -> String {
    join_distinct(items.iter().map(ToString::to_string))
}

fn join_distinct(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<String> = items.collect();
    items.dedup();
    items.join(", ")
}
