//! Whether a table keeps one copy of a repeated insert, as `delivery: exactly_once` needs.

use cofferdam_sdk::changes::VERSION;
use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{Error, Result, Schema};

use crate::ddl::{WINDOW, is_merge_tree, needs_window};
use crate::options::{Mode, Options};
use crate::reply::ACCESS_DENIED;
use crate::restore;
use crate::server::{ONCE_SETTINGS, Server};
use crate::table::Table;

const REPLICATED_WINDOW: &str = "replicated_deduplication_window";
const IN_VIEWS: &str = "deduplicate_blocks_in_dependent_materialized_views";
/// Each of a pipeline's instances has some inserts in flight, and each of those may make many parts.
const MIN_WINDOW: u64 = 100;
/// One write may take this part of the window. Past its end, a repeat would push each of its own inserts out in turn.
const SHARES: u64 = 4;
const REPLICATED_SECONDS: &str = "replicated_deduplication_window_seconds";
/// An instance may be down for this long with a write unfinished.
const ADVISED_SECONDS: u64 = 7 * 24 * 3600;
/// With it, a token is kept in another window, or in none.
const ASYNC_INSERT: &str = "async_insert";
/// Finds the functions whose value differs when an insert is repeated.
const CHANGING: &str = "(?i)(^|[^a-z0-9_])(now(64|InBlock)?|today|yesterday|current_?(date|timestamp)|rand[a-z0-9]*|generate[a-z0-9]+)[(]";

pub fn check_options(options: &Options) -> Result<()> {
    if let Some(name) = ONCE_SETTINGS
        .iter()
        .map(|(name, _)| *name)
        .chain([ASYNC_INSERT])
        .find(|&name| options.settings.contains_key(name))
    {
        let message = format!("`delivery: exactly_once` decides `{name}`; leave it out");
        return Err(Error::BadOption { path: vec!["settings".into(), name.into()], message });
    }
    match options.creation().and_then(|creation| creation.engine).filter(|engine| !is_merge_tree(engine)) {
        Some(_) => Err(Error::bad_option(
            "create_table",
            "`delivery: exactly_once` needs an engine of the MergeTree family",
        )),
        None => Ok(()),
    }
}

/// With versions from the clock, a write that is repeated late would replace newer rows.
pub fn check_rows(schema: &Schema, options: &Options) -> Result<()> {
    match options.exactly_once.0 && options.mode == Mode::Upsert && schema.index_of(VERSION).is_none() {
        true => Err(Error::fatal(format!(
            "under `delivery: exactly_once`, upserts need a `{VERSION}`; add one in a transform, as with `SELECT *, _offset AS \
             {VERSION} FROM input`"
        ))),
        false => Ok(()),
    }
}

pub fn check_server(server: &mut Server) -> Result<()> {
    match server.features()?.tokens() {
        true => Ok(()),
        false => Err(Error::bad_option(
            "url",
            "`delivery: exactly_once` needs `insert_deduplication_token`, which this server predates",
        )),
    }
}

/// Gives how many inserts one write may store.
pub fn check_table(server: &mut Server, table: &Table, options: &Options) -> Result<u64> {
    let by_default =
        |name| format!("(SELECT any(value) FROM system.merge_tree_settings WHERE name = '{name}')");
    let query = format!(
        "SELECT engine_full, {}, {}, {}, arrayStringConcat(dependencies_table, ', '), \
         (SELECT any(value) FROM system.settings WHERE name = '{IN_VIEWS}'), \
         (SELECT any(name) FROM {} AND is_in_partition_key AND match(default_expression, '{CHANGING}')) FROM {}",
        by_default(WINDOW),
        by_default(REPLICATED_WINDOW),
        by_default(REPLICATED_SECONDS),
        table.in_system_columns(),
        table.in_system_tables()
    );
    let rows = server
        .select(&query)
        .map_err(|failure| failure.into_error(&format!("cannot read the engine of {table}")))?;
    let Some([engine, plain, replicated, seconds, views, in_views, changing]) =
        rows.first().map(Vec::as_slice)
    else {
        return Err(Error::retry(table.absence()));
    };
    let refuse = |why: String| {
        Err(Error::bad_option("table", format!("`delivery: exactly_once` cannot hold for {table}: {why}")))
    };
    if !is_merge_tree(engine) {
        let family = engine.split(['(', ' ']).next().unwrap_or_default();
        return refuse(format!(
            "its engine, {family}, has no `{WINDOW}`. Write to a table of the MergeTree family"
        ));
    }
    let (name, by_default) =
        if needs_window(engine) { (WINDOW, plain) } else { (REPLICATED_WINDOW, replicated) };
    let setting = |name: &str, by_default: &str| {
        let value = engine.split_once(&format!(" {name} = ")).map_or(by_default, |(_, value)| value);
        let value = value.split([',', ' ']).next().unwrap_or_default().trim_matches('\'');
        value.parse().unwrap_or(u64::from(value == "true"))
    };
    let window = setting(name, by_default);
    if window < MIN_WINDOW {
        return refuse(format!(
            "its `{name}` is {window}, and must be at least {MIN_WINDOW}. Run `ALTER TABLE {table} MODIFY SETTING {name} = 1000`"
        ));
    }
    if setting(ASYNC_INSERT, "0") != 0 {
        return refuse(format!(
            "its own `{ASYNC_INSERT}` is on. Run `ALTER TABLE {table} RESET SETTING {ASYNC_INSERT}`"
        ));
    }
    if needs_window(engine) && options.url.0.len() > 1 {
        return refuse("it is not replicated, and `url` lists several servers. Name one".into());
    }
    if needs_window(engine) && options.mode == Mode::Append {
        match restore::try_rights(server, table) {
            Err(failure) if failure.code == Some(ACCESS_DENIED) => {
                return refuse(format!(
                    "after the server's crash, rows must be looked for. Grant SELECT on it and on system.parts, and CREATE \
                     TEMPORARY TABLE. {failure}"
                ));
            }
            tried => tried.map_err(|failure| failure.into_error(&format!("cannot read {table}")))?,
        }
    }
    if !changing.is_empty() {
        let warning = format!(
            "the table {table} is partitioned by `{changing}`, whose default changes with time. Unless the rows have that column, \
             a repeated insert may land in another partition, and be stored twice"
        );
        host::log(Level::Warn, &warning);
    }
    let seconds = setting(REPLICATED_SECONDS, seconds);
    if !needs_window(engine) && seconds < ADVISED_SECONDS {
        let warning = format!(
            "the table {table} forgets an insert after {seconds} s, so one that is repeated later is stored twice. Run `ALTER \
             TABLE {table} MODIFY SETTING {REPLICATED_SECONDS} = {ADVISED_SECONDS}`"
        );
        host::log(Level::Warn, &warning);
    }
    if !views.is_empty() {
        let is_on = options.settings.get(IN_VIEWS).map_or(in_views.clone(), ToString::to_string) == "1";
        let need = if is_on { String::new() } else { format!("`settings: {{ {IN_VIEWS}: 1 }}`, and ") };
        let warning = format!(
            "the table {table} feeds the materialized views {views}. They get each row once only with {need}a `{WINDOW}` on their own tables"
        );
        host::log(Level::Warn, &warning);
    }
    Ok(window / SHARES)
}
