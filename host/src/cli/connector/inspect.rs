//! `cofferdam connector list` and `inspect`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Shelf;
use crate::Result;
use crate::cli::console::table;
use crate::distribution::sha256;
use crate::sandbox::{CONTRACT_VERSION, Connector, Entry, Manifest, Requests, Role};
use crate::spec::Options;
use crate::terminal::one_line;

/// What the host itself implements: the name, the roles and a summary.
pub const NATIVE: [[&str; 3]; 7] = [
    ["file", "source", "Reads files, globs or standard input, plain or in gzip or zstd"],
    ["iggy", "source, sink", "Reads topics of Apache Iggy as a consumer group, or writes to one"],
    ["kafka", "source, sink", "Reads topics as a consumer group, or writes to one"],
    [
        "object_store",
        "sink",
        "Writes files or an Iceberg table to a folder or a store, each row exactly once",
    ],
    ["files", "sink", "Writes one run to a fixed number of files"],
    ["stdout", "sink", "Prints JSON Lines, or what `encode` says"],
    ["discard", "sink", "Counts what it gets, and keeps nothing"],
];

async fn describe(connector: Connector) -> Result<(Connector, Vec<(Role, Manifest)>)> {
    connector.manifests().await.map(|manifests| (connector, manifests))
}

pub async fn list(shelf: &Shelf) -> String {
    let mut rows = vec![["NAME", "ROLES", "FROM", "SUMMARY"].map(String::from).to_vec()];
    for (name, entry) in shelf.catalog.entries() {
        let from = if let Entry::BuiltIn(..) = entry { "built-in".to_owned() } else { entry.origin() };
        let (roles, summary) = match async { describe(shelf.load(entry).await?.0).await }.await {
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

pub async fn inspect(shelf: &Shelf, name: &str) -> Result<String> {
    if let Some([_, roles, summary]) = NATIVE.iter().find(|[native, ..]| *native == name) {
        return Ok(format!(
            "{name} ({roles}): {summary}\nIt is part of the host; docs/pipelines.md, docs/kafka.md and docs/iggy.md have the options.\n"
        ));
    }
    let (connector, bytes) = shelf.load(&shelf.find(name).await?).await?;
    let (connector, manifests) = describe(connector).await?;
    let mut text = format!("{}\n", connector.origin);
    text += &table(vec![
        vec!["  sha256".into(), sha256(&bytes)],
        vec!["  contract".into(), CONTRACT_VERSION.into()],
        vec!["  capabilities".into(), join(&connector.capabilities)],
    ]);
    for (role, manifest) in &manifests {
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
    if !connector.is_built_in {
        text += &allow_block(&connector, &manifests);
    }
    Ok(text)
}

/// The connector's own words grant nothing, and cannot add keys to what the user pastes.
fn allow_block(connector: &Connector, manifests: &[(Role, Manifest)]) -> String {
    let Requests { hosts, reveal, addresses, files } = Requests::of(manifests);
    let [hosts, reveal] = [hosts, reveal]
        .map(|texts| texts.iter().map(|text| crate::cli::quote(text)).collect::<BTreeSet<_>>());
    let [addresses, files] =
        [addresses, files].map(|names| names.iter().map(|name| format!("`{name}`")).collect::<BTreeSet<_>>());
    let uses = |capability: &str| connector.capabilities.iter().any(|own| own == capability);
    let (list, mut lines) = (|items: BTreeSet<String>| Vec::from_iter(items).join(", "), Vec::new());
    if ["http", "socket", "sql"].into_iter().any(uses) || !addresses.is_empty() {
        let note = match (addresses.is_empty(), hosts.is_empty()) {
            (false, _) => format!("   # add the address that you give in {}", list(addresses)),
            (true, true) => "   # it names none; add those that it should reach".to_owned(),
            (true, false) => String::new(),
        };
        lines.push(format!("  hosts: [{}]{note}\n", list(hosts)));
    }
    if uses("http") {
        lines.push(
            "  # auth: { header: { name: Authorization, value: \"Bearer ${file:KEY}\" } }\n".to_owned(),
        );
    }
    if uses("sql") {
        lines.push("  # auth: { basic: { username: NAME, password: \"${file:KEY}\" } }\n".to_owned());
    }
    if !reveal.is_empty() {
        lines.push(format!(
            "  reveal: [{}]   # the connector itself will see these secrets or folders\n",
            list(reveal)
        ));
    }
    let files = if files.is_empty() {
        String::new()
    } else {
        format!("\nIt gets the content of the files that you name in {}.\n", list(files))
    };
    files
        + &match lines.concat() {
            lines if lines.is_empty() => {
                "\nIt asks for no host and no secret, so it needs no `allow`.\n".to_owned()
            }
            lines => format!(
                "\nTo grant what it asks for, put this in the pipeline file, indented as deep as its name:\n\nallow:\n{lines}"
            ),
        }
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
