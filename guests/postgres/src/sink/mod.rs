//! The sink: each write is one transaction, in which the host may also store its positions.

mod ddl;
mod encode;
mod merge;
mod numeric;
mod plan;
mod positions;
mod segment;
mod staging;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::bulk::ColumnNames;
use cofferdam_sdk::changes::{ONLY_DELETES, check_key_is_whole, key_of};
use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::sql::{Connection, Failure};
use cofferdam_sdk::{
    Description, Endpoints, Error, Password, Payload, Receipt, Recent, Reject, Result, Schema, Shape, Sink,
    SourceRange, State, Tls, TransactionalSink, Username,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::plan::{Plan, Rules};
use self::segment::Segment;
use crate::table::{self, Table, distinct};

const EXAMPLE: &str = r#"{
    "options": { "url": ["postgres://db.example:5432/shop"], "table": "people" },
    "replies": [{ "when": "WITH RECURSIVE", "body": [
        ["id", "bigint", "bigint", "20", "-1", "0", "true", "false", "false", "r", "false"],
        ["name", "text", "text", "25", "-1", "0", "false", "false", "false", "r", "false"]
    ] }]
}"#;

/// A frozen writer must not keep its locks, nor a writer that has given up go on waiting for one. A commit must
/// mean that the rows are on disk.
const SETTINGS: &str = "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), \
    set_config('lock_timeout', '25s', true), \
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)";
const UNDEFINED_TABLE: &str = "42P01";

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
    /// The table's schema, which may hold `{_topic}`. Default: the user's search path.
    schema: Option<String>,
    /// One name, which may hold `{_topic}`. Letter case counts, and a dot is part of the name.
    table: String,
    /// `append` adds rows with binary COPY. `upsert` replaces the row that has the same key, or deletes it
    /// where `_deleted` is true. Default: `append`.
    #[serde(default)]
    mode: Mode,
    /// For `upsert`, the columns of a unique index; for a table that is created, its primary key.
    /// Default: the table's primary key.
    key: Option<ColumnNames>,
    /// Creates a missing table in the first write, from the schema of its rows. Only its key is NOT NULL.
    #[serde(default)]
    create_table: bool,
    /// For a column that the table lacks: `fail` stops the run, `add_columns` adds it as nullable, and
    /// `ignore` leaves its values out, with a warning. Default: `fail`.
    #[serde(default)]
    schema_changes: SchemaChanges,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Append,
    Upsert,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SchemaChanges {
    #[default]
    Fail,
    AddColumns,
    Ignore,
}

pub struct PostgresSink {
    table: Table,
    rules: Rules,
    key: Option<Vec<String>>,
    creates_table: bool,
    /// As last read. `None` while the table does not exist.
    known: Option<Known>,
    /// For that table.
    plans: Recent<Arc<Schema>, Rc<Plan>>,
}

#[derive(Clone, PartialEq, Eq)]
struct Known {
    description: table::Description,
    /// Empty unless it upserts.
    key: Vec<String>,
}

pub struct Write {
    connection: Connection,
    segment: Option<Segment>,
    pushed: u32,
    rejects: Vec<Reject>,
}

impl PostgresSink {
    fn read_table(&mut self, connection: &mut Connection) -> Result<()> {
        let known = match self.table.describe(connection)? {
            Some(description) if self.rules.upserts => {
                Some(Known { description, key: self.table.unique_key(connection, self.key.as_deref())? })
            }
            description => description.map(|description| Known { description, key: Vec::new() }),
        };
        if known != self.known {
            self.plans.clear();
            self.known = known;
        }
        Ok(())
    }

    /// The binary format says nothing of types, so they must not change between reading them and writing.
    fn lock_table(&mut self, connection: &mut Connection) -> Result<()> {
        if self.known.is_none() {
            self.read_table(connection)?;
        }
        if self.known.is_none() {
            return Ok(());
        }
        match connection.execute(&format!("LOCK TABLE ONLY {} IN ROW EXCLUSIVE MODE", self.table), &[]) {
            // A table may be away for a moment, while it is replaced.
            Err(Failure::Refused(refusal)) if refusal.code == UNDEFINED_TABLE => {
                self.known = None;
                Err(Error::retry(self.table.absence()))
            }
            locked => locked.map_err(Error::from).and_then(|_| self.read_table(connection)),
        }
    }

    fn absence(&self) -> String {
        format!("{}; create it, or set `create_table: true`", self.table.absence())
    }

    /// The table as it will be once it has been created or extended for these rows.
    fn wanted(&self, schema: &Schema) -> Result<Known> {
        let mut wanted = match &self.known {
            Some(known) => known.clone(),
            None if !self.creates_table => return Err(Error::bad_option("table", self.absence())),
            None => {
                let marked = if self.rules.upserts && self.key.is_none() {
                    check_key_is_whole(schema).map_err(|why| self.misfit(&format!("{why}; set `key`")))?;
                    key_of(schema)
                } else {
                    Vec::new()
                };
                Known { description: table::Description::default(), key: self.key.clone().unwrap_or(marked) }
            }
        };
        if self.rules.upserts && wanted.key.is_empty() {
            return Err(Error::bad_option(
                "mode",
                format!("to create the table {}, name its key's columns in `key`", self.table),
            ));
        }
        if self.known.is_none() || self.rules.changes == SchemaChanges::AddColumns {
            let added =
                ddl::additions(schema, &wanted.description, self.rules).map_err(|why| self.misfit(&why))?;
            wanted.description.columns.extend(added);
        }
        Ok(wanted)
    }

    fn misfit(&self, why: &str) -> Error {
        Error::fatal(format!("the rows do not fit the table {}: {why}", self.table))
    }

    fn bind(&self, schema: &Schema, Known { description, key }: &Known) -> Result<Plan> {
        Plan::new(schema, &self.table, description, key, self.rules).map_err(|why| self.misfit(&why))
    }

    /// Creates or extends the table, in the write's transaction. Other instances may be doing the same.
    fn adapt(&mut self, write: &mut Write, schema: &Arc<Schema>) -> Result<Rc<Plan>> {
        if let Some(plan) = self.plans.get(schema).filter(|_| self.known.is_some()) {
            return Ok(plan.clone());
        }
        if self.known.is_none() && !self.creates_table {
            return Err(Error::retry(self.absence()));
        }
        if self.known.is_none() {
            ddl::queue_to_create(&mut write.connection, &self.table.to_string())?;
            self.lock_table(&mut write.connection)?;
        }
        let wanted = self.wanted(schema)?;
        let present = self.known.as_ref().map(|known| known.description.columns.len());
        if present != Some(wanted.description.columns.len()) {
            self.bind(schema, &wanted)?;
            write.flush()?;
            let statement = match present {
                None => ddl::create(&self.table, &wanted.description.columns, &wanted.key),
                Some(present) => ddl::add_columns(&self.table, &wanted.description.columns[present..]),
            };
            write.connection.execute(&statement, &[])?;
            host::log(Level::Info, &statement);
            self.read_table(&mut write.connection)?;
        }
        let plan =
            Rc::new(self.bind(schema, self.known.as_ref().ok_or_else(|| Error::retry(self.absence()))?)?);
        self.plans.insert(schema.clone(), plan.clone());
        Ok(plan)
    }

    fn lacks_table_for_deletes(&self, schema: &Schema) -> bool {
        self.known.is_none() && self.creates_table && schema.metadata(ONLY_DELETES).is_some()
    }
}

impl Write {
    fn flush(&mut self) -> Result<()> {
        self.segment.take().map_or(Ok(()), |segment| segment.finish(&mut self.connection, &mut self.rejects))
    }
}

fn begin_transaction(table: &Table) -> Result<Connection> {
    let mut connection = table.connect()?;
    connection.begin()?;
    connection.execute(SETTINGS, &[])?;
    Ok(connection)
}

impl Sink for PostgresSink {
    type Options = Options;
    type Write = Write;

    fn describe() -> Description {
        Description::new(
            "postgres",
            env!("CARGO_PKG_VERSION"),
            "Appends or upserts rows in a Postgres table, each once",
        )
        .ordered()
        .example(EXAMPLE)
    }

    fn open(options: Options) -> Result<Self> {
        let rules = Rules { upserts: options.mode == Mode::Upsert, changes: options.schema_changes };
        if options.key.is_some() && !rules.upserts && !options.create_table {
            return Err(Error::bad_option("key", "a key is for `mode: upsert`, or for `create_table`"));
        }
        Ok(Self {
            table: Table::new(&options.url, options.schema, options.table)?,
            rules,
            key: options.key.map(|names| distinct("key", &names)).transpose()?,
            creates_table: options.create_table,
            known: None,
            plans: Recent::default(),
        })
    }

    fn connect(&mut self) -> Result<()> {
        let mut connection = self.table.connect()?;
        self.read_table(&mut connection)?;
        match (&self.known, self.creates_table) {
            (Some(_), _) => Ok(()),
            (None, true) => ddl::check_may_create(&mut connection, &self.table).map_err(|lack| match lack {
                Error::Fatal(why) => Error::bad_option("create_table", why),
                other => other,
            }),
            (None, false) => Err(Error::bad_option("table", self.absence())),
        }
    }

    fn plan(&mut self, input: &Shape) -> Result<()> {
        let Shape::Rows(schema) = input else { return Err(only_rows()) };
        self.read_table(&mut self.table.connect()?)?;
        if !self.lacks_table_for_deletes(schema) {
            for remark in self.bind(schema, &self.wanted(schema)?)?.remarks {
                host::log(Level::Warn, &format!("table {}: {remark}", self.table));
            }
        }
        Ok(())
    }

    fn begin(&mut self, _: Vec<SourceRange>, _: String) -> Result<Write> {
        let mut connection = begin_transaction(&self.table)?;
        // Otherwise a deferred constraint would fail the commit, and no row could be blamed.
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE", &[])?;
        self.lock_table(&mut connection)?;
        Ok(Write { connection, segment: None, pushed: 0, rejects: Vec::new() })
    }

    fn push(&mut self, write: &mut Write, input: Payload) -> Result<()> {
        let Payload::Rows(rows) = input else { return Err(only_rows()) };
        let first = write.pushed;
        write.pushed += rows.len as u32;
        if self.lacks_table_for_deletes(&rows.schema) {
            return Ok(());
        }
        if self.plans.get(&rows.schema).is_none() && write.segment.as_ref().is_some_and(Segment::is_copying) {
            write.flush()?;
        }
        let plan = self.adapt(write, &rows.schema)?;
        if write.segment.as_ref().is_some_and(|segment| !segment.takes(&plan)) {
            write.flush()?;
        }
        let segment = write.segment.get_or_insert_with(|| Segment::new(plan.clone()));
        segment.push(&mut write.connection, &plan, &rows, first, &mut write.rejects)
    }

    fn finish(&mut self, write: Write) -> Result<Receipt> {
        let (mut connection, receipt) = self.prepare(write)?;
        connection.commit()?;
        Ok(receipt)
    }
}

impl TransactionalSink for PostgresSink {
    type Prepared = Connection;

    fn load(&mut self, owner: &str, prepared: Option<&mut Connection>) -> Result<Option<State>> {
        match prepared {
            Some(connection) => positions::load(connection, &self.table, owner),
            None => positions::load(&mut self.table.connect()?, &self.table, owner),
        }
    }

    fn prepare(&mut self, mut write: Write) -> Result<(Connection, Receipt)> {
        write.flush()?;
        let Write { connection, pushed, mut rejects, .. } = write;
        rejects.sort_by_key(|reject| reject.index);
        Ok((connection, Receipt { written: pushed - rejects.len() as u32, rejects }))
    }

    fn commit(&mut self, owner: &str, state: &State, prepared: Option<&mut Connection>) -> Result<bool> {
        match prepared {
            Some(connection) => positions::commit(connection, &self.table, owner, state),
            None => positions::commit(&mut begin_transaction(&self.table)?, &self.table, owner, state),
        }
    }
}

fn only_rows() -> Error {
    Error::fatal("Postgres takes rows; give the pipeline a `decode`")
}
