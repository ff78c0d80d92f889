//! The source: polls a table, and sends each new or changed row as JSON.

mod condition;
mod cursor;
mod page;
mod round;

use cofferdam_sdk::bulk::ColumnNames;
use cofferdam_sdk::sql::{Connection, identifier};
use cofferdam_sdk::{Description, Endpoints, Error, Messages, Page, Password, Result, Source, Tls, Username};
use schemars::JsonSchema;
use serde::Deserialize;

use self::cursor::{Cursor, Round};
use crate::list;
use crate::table::{Base, Table, TableColumn, distinct};

const USUAL_PAGE_ROWS: u32 = 5000;
const MAX_PAGE_ROWS: u32 = 100_000;

const EXAMPLE: &str = r#"{
    "options": { "url": ["postgres://db.example:5432/shop"], "table": "people" },
    "varies": true,
    "replies": [
        { "when": "row_security_active", "body": [["id", "bigint", "bigint", "20", "-1", "0", "true", "false", "false", "r", "false"]] },
        { "when": "pg_index", "body": [["true", "[\"id\"]"]] },
        { "when": "pg_control_system", "body": [["16384", "16384"]] },
        { "when": "pg_is_in_recovery", "body": [["false", "900", "2", null, "false"]] },
        { "when": "pg_xact_status", "body": [["900", "[]"]] },
        { "when": "IS NOT TRUE", "body": [] },
        { "when": "row_to_json", "body": [["{\"id\":1}", "{\"id\":1}", "1"], ["{\"id\":2}", "{\"id\":2}", "2"]] }
    ]
}"#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// `postgres://HOST:PORT/DATABASE`, perhaps with `USER:PASSWORD@` and `?sslmode=`. One host, over TCP.
    url: Endpoints,
    /// The user as whom the host logs in. It keeps the credentials from the connector.
    #[serde(rename = "username")]
    _username: Option<Username>,
    /// That user's password. A `${file:...}` is read again for each new connection.
    #[serde(rename = "password")]
    _password: Option<Password>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. With it, `sslmode` is
    /// `verify-full` by default.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
    /// The table's schema. Default: the user's search path.
    schema: Option<String>,
    /// One name. Letter case counts, and a dot is part of the name.
    table: String,
    /// An integer, numeric, date or timestamp column that grows with each new row, or each change. Index it.
    /// Without one, each poll scans the table, and finds every new or changed row.
    cursor: Option<String>,
    /// The NOT NULL columns, with a unique index, that tell rows apart. Default: the primary key.
    key: Option<ColumnNames>,
    /// The columns to read. Default: all.
    columns: Option<ColumnNames>,
    /// Only rows that meet this condition, in Postgres's SQL, are read. A row is judged once for each change,
    /// so `now()` and its like, and subqueries, are refused.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// Only rows whose `cursor` is above this value are read.
    start: Option<String>,
    /// How far below the highest `cursor` a later transaction may still write. Default: `5m` for a time, and
    /// `1000` for a number.
    lookback: Option<String>,
    /// The most rows in a page, up to 100,000. A page also ends at 2 MiB, and a row must fit
    /// `limits.max_response`. Default: `5000`.
    page_rows: Option<u32>,
}

pub struct PostgresSource {
    table: Table,
    cursor: Option<String>,
    key: Option<Vec<String>>,
    columns: Option<Vec<String>>,
    condition: Option<String>,
    start: Option<String>,
    lookback: Option<String>,
    page_rows: u32,
    has_begun_round: bool,
}

/// The options, matched with the table as it is now.
struct Reading<'a> {
    source: &'a PostgresSource,
    /// The cursor's column, if there is one, and then the rest of the key.
    order: Vec<TableColumn>,
    key: Vec<TableColumn>,
    columns: Vec<TableColumn>,
}

impl PostgresSource {
    fn reading(&self, connection: &mut Connection) -> Result<Reading<'_>> {
        let table = self
            .table
            .describe(connection)?
            .ok_or_else(|| Error::bad_option("table", self.table.absence()))?;
        let find = |option: &str, names: &[String]| -> Result<Vec<TableColumn>> {
            let lacks = |name: &String| {
                Error::bad_option(option, format!("the table {} has no column `{name}`", self.table))
            };
            names.iter().map(|name| table.column(name).cloned().ok_or_else(|| lacks(name))).collect()
        };
        let key = find("key", &self.table.unique_key(connection, self.key.as_deref())?)?;
        if let Some(column) = key.iter().find(|column| !column.is_required) {
            return Err(Error::bad_option(
                "key",
                format!("`{}` must be NOT NULL to tell rows apart", column.name),
            ));
        }
        let mut order = find("cursor", self.cursor.as_slice())?;
        order.extend(key.iter().filter(|column| self.cursor.as_ref() != Some(&column.name)).cloned());
        let columns =
            self.columns.as_ref().map_or(Ok(table.columns.clone()), |names| find("columns", names))?;
        Ok(Reading { source: self, order, key, columns })
    }
}

impl Reading<'_> {
    /// The user's own condition. A comment at its end must not swallow what follows.
    fn condition(&self) -> String {
        format!("({}\n)", self.source.condition.as_deref().unwrap_or("true"))
    }
}

/// A column of the table, which every statement calls `t`.
fn of_row(column: &TableColumn) -> String {
    format!("t.{}", identifier(&column.name))
}

/// The text of a value of this column's type, in a form that no session setting changes.
fn as_text(value: &str, column: &TableColumn) -> String {
    match (column.base, column.element) {
        (Base::Date | Base::Timestamp { .. }, None) => format!("(to_json({value}) #>> '{{}}')"),
        _ => format!("({value})::text"),
    }
}

impl Source for PostgresSource {
    type Options = Options;

    fn describe() -> Description {
        Description::new(
            "postgres",
            env!("CARGO_PKG_VERSION"),
            "Polls a Postgres table for new and changed rows",
        )
        .example(EXAMPLE)
    }

    fn open(options: Options) -> Result<Self> {
        let needs_cursor = [("start", &options.start), ("lookback", &options.lookback)];
        if let Some((name, _)) =
            needs_cursor.iter().find(|(_, value)| value.is_some() && options.cursor.is_none())
        {
            return Err(Error::bad_option(name, "this needs a `cursor`"));
        }
        options.condition.as_deref().map_or(Ok(()), condition::check)?;
        let page_rows = Some(options.page_rows.unwrap_or(USUAL_PAGE_ROWS))
            .filter(|rows| (1..=MAX_PAGE_ROWS).contains(rows));
        Ok(Self {
            table: Table::new(&options.url, options.schema, options.table)?,
            cursor: options.cursor,
            key: options.key.map(|names| distinct("key", &names)).transpose()?,
            columns: options.columns.map(|names| distinct("columns", &names)).transpose()?,
            condition: options.condition,
            start: options.start,
            lookback: options.lookback,
            has_begun_round: false,
            page_rows: page_rows
                .ok_or_else(|| Error::bad_option("page_rows", format!("give 1 to {MAX_PAGE_ROWS}")))?,
        })
    }

    fn poll(&mut self, stored: Option<&str>) -> Result<Page> {
        let connection = &mut self.table.connect()?;
        connection.begin()?;
        connection.execute("SET TRANSACTION READ ONLY", &[])?;
        let reading = self.reading(connection)?;
        let subject =
            format!("{} by {}", self.table, list(&reading.order, |column| identifier(&column.name)));
        let before = Cursor::read(stored, subject)?;
        let mut cursor = before.clone();
        let round = match cursor.round.take() {
            Some(round) => round,
            None => Round {
                goal: reading.next_round(connection, &mut cursor.done)?,
                after: Vec::new(),
                rows: self.page_rows,
            },
        };
        let (messages, rest): (Messages, _) = reading.page(connection, &cursor.done, &round)?;
        // Transactions go on all the time, and a cursor that followed them would be stored at each poll.
        let is_idle = messages.is_empty()
            && before.round.is_none()
            && round.goal.differs_only_in_frontier(&before.done);
        let more = rest.is_some();
        match rest {
            Some(rest) => cursor.round = Some(rest),
            None => cursor.done = round.goal,
        }
        // A round that an earlier run began does not reach what has come since.
        self.has_begun_round |= before.round.is_none();
        let more = more || !self.has_begun_round;
        Ok(Page { messages, cursor: if is_idle { before.text()? } else { cursor.text()? }, more })
    }
}
