//! Whether a table keeps the latest row of each key, and which key that is.

use cofferdam_sdk::changes::{DELETED, VERSION, is_about_change};
use cofferdam_sdk::{Error, Result};

use crate::ddl::family;
use crate::options::{Creation, Key};
use crate::server::Server;
use crate::sql::{excerpt, unquote};
use crate::table::{Filling, Table, TableColumn};
use crate::types::split_list;

pub const ENGINE: &str = "ReplacingMergeTree(_version, _deleted)";

/// Refuses a table that `SELECT ... FINAL` would not show equal to its source.
pub fn sorting_key(server: &mut Server, table: &Table, columns: &[TableColumn]) -> Result<Vec<String>> {
    let query = format!("SELECT engine, engine_full, sorting_key FROM {}", table.in_system_tables());
    let rows = server
        .select(&query)
        .map_err(|failure| failure.into_error(&format!("cannot read the table {table}")))?;
    let Some([name, engine, key]) = rows.first().map(Vec::as_slice) else {
        return Err(Error::retry(table.absence()));
    };
    let refuse = |fault: String| {
        Error::fatal(format!(
            "the table {table} cannot take `mode: upsert`: {fault}. It needs the columns `{VERSION} UInt64` and \
             `{DELETED} Bool`, `ENGINE = {ENGINE}`, and an `ORDER BY` of just the key's columns; `create_table: true` \
             makes a missing table so"
        ))
    };
    if !replaces(engine) {
        // The arguments of other engines may hold credentials.
        let shown = match arguments(engine).filter(|_| name.ends_with("MergeTree")) {
            Some(arguments) => format!("{name}({})", arguments.join(", ")),
            None => name.clone(),
        };
        return Err(refuse(format!("its engine is {shown}")));
    }
    let is_writable =
        |name: &str| columns.iter().any(|column| column.name == name && column.filling != Filling::Computed);
    let names = column_names(key).filter(|names| is_key(names));
    let names =
        names.ok_or_else(|| refuse(format!("it is ordered by ({})", excerpt(key.as_bytes(), 200))))?;
    let unwritable =
        names.iter().map(String::as_str).chain([VERSION, DELETED]).find(|name| !is_writable(name));
    match unwritable {
        Some(name) => Err(refuse(format!("`{name}` is no column that an INSERT can fill"))),
        None => Ok(names),
    }
}

/// Gives the columns of its `order_by`.
pub fn check_creation(creation: &Creation, key: Option<&[String]>) -> Result<Option<Vec<String>>> {
    let refuse =
        |name: &str, message| Error::BadOption { path: vec!["create_table".into(), name.into()], message };
    if creation.engine.as_deref().is_some_and(|engine| !replaces(&with_arguments(engine))) {
        return Err(refuse("engine", format!("`mode: upsert` needs {ENGINE}, or its replicated form")));
    }
    let names = match &creation.order_by {
        None => return Ok(None),
        Some(Key::Columns(names)) => Some(names.clone()),
        Some(Key::Expression(expression)) => column_names(expression),
    };
    match (names.filter(|names| is_key(names)), key) {
        (None, _) => {
            Err(refuse("order_by", "with `mode: upsert`, this must list just the key's columns".into()))
        }
        (Some(names), Some(key)) if !is_same_key(key, &names) => {
            Err(refuse("order_by", other_key(key, &names)))
        }
        (names, _) => Ok(names),
    }
}

pub fn is_same_key(one: &[String], other: &[String]) -> bool {
    one.iter().all(|name| other.contains(name)) && other.iter().all(|name| one.contains(name))
}

pub fn other_key(key: &[String], sorted: &[String]) -> String {
    format!(
        "the key is (`{}`), but the table is ordered by (`{}`), and keeps one row for each value of that; order it by \
         the key's columns, or correct `key`",
        key.join("`, `"),
        sorted.join("`, `")
    )
}

pub fn with_arguments(engine: &str) -> String {
    match arguments(engine) {
        Some(arguments) if !arguments.is_empty() => engine.to_owned(),
        _ => format!("{}({VERSION}, {DELETED})", family(engine)),
    }
}

fn is_key(names: &[String]) -> bool {
    !names.is_empty() && !names.iter().any(|name| is_about_change(name))
}

fn replaces(engine: &str) -> bool {
    let names: Vec<_> = arguments(engine).unwrap_or_default().into_iter().map(column_name).collect();
    family(engine).ends_with("ReplacingMergeTree")
        && names.ends_with(&[Some(VERSION.into()), Some(DELETED.into())])
}

fn arguments(engine: &str) -> Option<Vec<&str>> {
    let list = engine.trim()[family(engine).len()..].trim_start().strip_prefix('(')?;
    Some(split_list(list)?.0)
}

/// `None` unless it is a list of plain columns.
fn column_names(expression: &str) -> Option<Vec<String>> {
    let expression = expression.trim();
    let bracketed = expression.strip_prefix("tuple(").or(expression.strip_prefix('('));
    let list = bracketed.and_then(|inner| inner.strip_suffix(')')).unwrap_or(expression);
    let undirected = |item| column_name(str::strip_suffix(item, " DESC").unwrap_or(item));
    split_list(list)?.0.into_iter().map(undirected).collect()
}

fn column_name(item: &str) -> Option<String> {
    match unquote(item) {
        Some((name, "")) if !item.starts_with('\'') => String::from_utf8(name).ok(),
        _ => item
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            .then(|| item.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_engine_with_both_columns_replaces() {
        for (engine, expected) in [
            ("ReplacingMergeTree(_version, _deleted) ORDER BY id", true),
            (
                "ReplicatedReplacingMergeTree('/a/{shard}), (', '{replica}', _version, `_deleted`) ORDER BY id",
                true,
            ),
            ("SharedReplacingMergeTree('/a', '{replica}', _version, _deleted)", true),
            ("ReplacingMergeTree ORDER BY (_version, _deleted)", false),
            ("ReplacingMergeTree(_version) ORDER BY id", false),
            ("ReplicatedReplacingMergeTree('_version', '_deleted')", false),
            ("VersionedCollapsingMergeTree(_version, _deleted)", false),
            ("", false),
        ] {
            assert_eq!(replaces(engine), expected, "{engine}");
        }
    }

    #[test]
    fn a_key_is_plain_columns() {
        assert_eq!(column_names("`a, b`, c DESC").unwrap(), ["a, b", "c"]);
        assert_eq!(column_names("(a, b)").unwrap(), ["a", "b"]);
        assert_eq!(column_names("toDate(at), id"), None);
        assert_eq!(column_names("`open"), None);
    }
}
