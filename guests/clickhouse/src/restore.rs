//! After a server's restart its word on a repeated insert is not enough (see `restart`), so under `delivery: exactly_once`
//! the rows are looked for in the table, and those that it lacks are inserted under another token.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{Error, Result};

use crate::plan::Plan;
use crate::reply::Failure;
use crate::server::Server;
use crate::sql::identifier;
use crate::table::Table;

/// The second is for a server that has died at the same point of the first.
const ROUNDS: u32 = 2;
/// As text, this still fits the default `limits.max_request`.
const MAX_BYTES: usize = 40 << 20;
/// Parts from before the write are not searched. This much is allowed for the clocks of two instances.
const CLOCK_SLACK_SECONDS: i64 = 3600;

/// What must be known of a table to find rows in it.
pub struct Search {
    /// Of the write, in seconds.
    age: i64,
    columns: Vec<Stored>,
    partition_key: String,
    /// Whether a merge may change or combine rows, so that an absence proves nothing.
    rewrites_rows: bool,
    /// Whether rows may have gone from a part that was stored.
    expires_rows: bool,
}

struct Stored {
    name: String,
    is_sorted_by: bool,
    is_partitioned_by: bool,
}

/// Whole blocks, all of one INSERT that the server has answered for.
pub struct Sent<'a> {
    pub plan: &'a Plan,
    pub blocks: &'a [u8],
    pub token: &'a str,
}

/// Whether the user may do all that a search does.
pub fn try_rights(server: &mut Server, table: &Table) -> Result<(), Failure> {
    let query = format!(
        "SELECT toString(ignore(*)) FROM {table} WHERE _part IN (SELECT name FROM {}) AND \
         1 IN (SELECT 1 FROM format(CSV, '1')) LIMIT 0",
        table.in_system_parts()
    );
    server.select(&query).map(drop)
}

fn failed(table: &Table) -> impl Fn(Failure) -> Error {
    move |failure| {
        failure.into_error(&format!("cannot look in {table} for rows that its restart may have cost"))
    }
}

impl Stored {
    /// `None` unless it holds just what was sent. The server rewrites JSON, and a null that stands for a default.
    fn compared_type<'a>(&self, sent: &Sent<'a>) -> Option<&'a str> {
        let binding = sent.plan.bindings.iter().find(|binding| binding.column.name == self.name)?;
        Some(binding.column.type_name.as_str())
            .filter(|&name| name == binding.sent_as.name && !name.contains("JSON"))
    }
}

impl Search {
    pub fn new(server: &mut Server, table: &Table, age: i64) -> Result<Self> {
        let query = format!(
            "SELECT engine, partition_key, engine_full, create_table_query FROM {}",
            table.in_system_tables()
        );
        let about = server.select(&query).map_err(failed(table))?.concat();
        let [engine, partition_key, clauses, statement] =
            <[String; 4]>::try_from(about).map_err(|_| Error::retry(table.absence()))?;
        let query = format!(
            "SELECT name, toString(is_in_sorting_key), toString(is_in_partition_key) FROM {} AND default_kind != 'EPHEMERAL'",
            table.in_system_columns()
        );
        let columns = server.select(&query).map_err(failed(table))?.into_iter().filter_map(|row| {
            let [name, sorted, partitioned] = <[String; 3]>::try_from(row).ok()?;
            Some(Stored { name, is_sorted_by: sorted == "1", is_partitioned_by: partitioned == "1" })
        });
        let expiry = clauses.split_once(" TTL ").map(|(_, rules)| rules);
        let expires_values = statement.matches(" TTL ").count() > usize::from(expiry.is_some());
        let rewrites_rows =
            engine != "MergeTree" || expires_values || expiry.is_some_and(|rules| rules.contains("GROUP BY"));
        Ok(Self {
            age,
            columns: columns.collect(),
            partition_key,
            rewrites_rows,
            expires_rows: expiry.is_some(),
        })
    }

    /// Whether the table is known to hold all these rows afterwards.
    pub fn restore(&self, server: &mut Server, table: &Table, sent: &Sent) -> Result<bool> {
        let Some(lacking) = self.lacking(table, sent).filter(|_| sent.blocks.len() <= MAX_BYTES) else {
            return Ok(false);
        };
        let compared = self.columns.iter().filter(|stored| stored.compared_type(sent).is_some()).count();
        let (names, rows) = (sent.plan.column_list(), STANDARD.encode(sent.blocks));
        let with = format!("WITH _sent AS (SELECT * FROM format(Native, base64Decode('{rows}')))");
        let mut round = 0;
        loop {
            round += 1;
            let counted =
                server.select_long(&format!("{with} SELECT toString(count()) FROM _sent WHERE {lacking}"));
            let count = counted.map_err(failed(table))?.concat().concat();
            if count == "0" || self.rewrites_rows || round > ROUNDS {
                return Ok(count == "0" && compared == sent.plan.bindings.len());
            }
            let warning = format!(
                "ClickHouse dropped {count} rows for {table} when it restarted; inserting them again"
            );
            host::log(Level::Warn, &warning);
            // Two instances that do this at once use the same token.
            let statement =
                format!("INSERT INTO {table} ({names}) {with} SELECT {names} FROM _sent WHERE {lacking}");
            server
                .insert_selected(&statement, &format!("{}-restored-{round}", sent.token))
                .map_err(failed(table))?;
        }
    }

    /// The condition for a row of `_sent` that the table lacks. `None` if no column can be compared.
    fn lacking(&self, table: &Table, sent: &Sent) -> Option<String> {
        let listed = |wanted: &dyn Fn(&Stored, &str) -> bool| {
            let picked = self
                .columns
                .iter()
                .filter(|&stored| stored.compared_type(sent).is_some_and(|name| wanted(stored, name)));
            let names = Vec::from_iter(picked.map(|stored| identifier(&stored.name)));
            (!names.is_empty()).then(|| names.join(", "))
        };
        let digest = format!("sipHash128(formatRowNoNewline('RowBinary', {}))", listed(&|_, _| true)?);
        // This lets the server use its index. Nulls and NaNs equal nothing.
        let narrowed = listed(&|stored, name| {
            stored.is_sorted_by && !name.contains("Nullable") && !name.contains("Float")
        })
        .map_or(String::new(), |key| format!("tuple({key}) IN (SELECT tuple({key}) FROM _sent) AND "));
        let absent = format!(
            "{digest} NOT IN (SELECT {digest} FROM {table} WHERE {narrowed}{digest} IN (SELECT {digest} FROM _sent) AND \
             _part NOT IN (SELECT name FROM {} AND modification_time < now() - {}))",
            table.in_system_parts(),
            self.age + CLOCK_SLACK_SECONDS
        );
        // A part is stored whole or not at all, so one absent row speaks for those of its partition, though other writes
        // may have stored their equals.
        let knows_partitions = self
            .columns
            .iter()
            .all(|stored| !stored.is_partitioned_by || stored.compared_type(sent).is_some());
        if self.expires_rows || !knows_partitions {
            return Some(absent);
        }
        let key = if self.partition_key.is_empty() { "0" } else { &self.partition_key };
        Some(format!("toString(tuple({key})) IN (SELECT toString(tuple({key})) FROM _sent WHERE {absent})"))
    }
}
