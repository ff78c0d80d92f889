//! The ClickHouse sink: rows become Native blocks, and go to the HTTP interface. See `docs/clickhouse.md`.

mod ddl;
mod frame;
mod insert;
mod native;
mod once;
mod options;
mod plan;
mod reply;
mod restart;
mod restore;
mod server;
mod sql;
mod table;
mod types;
mod upsert;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{
    Description, Error, Payload, Receipt, Recent, Reject, Result, Schema, Shape, Sink, SourceRange,
};

use crate::insert::Insert;
use crate::options::{Mode, Options, SchemaChanges};
use crate::plan::{Plan, Rules};
use crate::restore::Search;
use crate::server::Server;
use crate::table::{Table, TableColumn};
use crate::upsert::{Held, Upsert};

const EXAMPLE: &str = r#"{
    "options": { "url": ["http://clickhouse.example:8123/"], "table": "people" },
    "replies": [
        { "when": "DESCRIBE", "body": { "data": [["id", "Int64"], ["name", "String"]] } },
        { "when": "SELECT", "body": { "data": [] } }
    ]
}"#;

pub struct ClickHouse {
    options: Options,
    server: Server,
    table: Table,
    /// As last read. `None` while the table does not exist.
    columns: Option<Vec<TableColumn>>,
    /// Whether this instance has seen them change, so that what `plan` said of them is out of date.
    have_changed: bool,
    /// For those columns.
    plans: Recent<Arc<Schema>, Rc<Plan>>,
    upsert: Option<Upsert>,
    /// Under `delivery: exactly_once`, once the table has been checked: how many inserts one write may store.
    room: Option<u64>,
}

pub struct Write {
    token: String,
    ranges: Vec<SourceRange>,
    pushed: u32,
    /// One for each list of columns among the rows' schemas.
    inserts: Vec<Insert>,
    /// With `mode: upsert` the rows wait here, since a later one may need their values.
    held: Vec<Held>,
    rejects: Vec<Reject>,
}

impl ClickHouse {
    fn read_columns(&mut self) -> Result<()> {
        let columns = self.table.columns(&mut self.server)?;
        if columns != self.columns {
            self.plans.clear();
            self.have_changed |= self.columns.is_some();
            self.columns = columns;
        }
        self.check_engine()?;
        self.vet()
    }

    fn vet(&mut self) -> Result<()> {
        if self.options.exactly_once.0 && self.room.is_none() && self.columns.is_some() {
            self.room = Some(once::check_table(&mut self.server, &self.table, &self.options)?);
        }
        Ok(())
    }

    /// Otherwise a write takes a new one once the server has restarted. An upsert that is stored twice shows once.
    fn keeps_tokens(&self) -> bool {
        self.options.exactly_once.0 && self.upsert.is_none()
    }

    fn rules(&mut self) -> Result<Rules> {
        Ok(Rules {
            ignores_unknown: self.options.schema_changes == SchemaChanges::Ignore,
            null_as_empty: self.options.null_as_empty,
            null_as_default: self.server.features()?.null_as_default(),
            blanks_deletes: self.upsert.is_some(),
        })
    }

    /// The columns that the table must gain for these rows.
    fn additions(&mut self, schema: &Schema) -> Result<Vec<TableColumn>> {
        let features = self.server.features()?;
        Ok(match &self.columns {
            None => schema.fields.iter().map(|field| ddl::column_for(field, &features)).collect(),
            Some(columns) if self.options.schema_changes == SchemaChanges::AddColumns => {
                // The rows that the table has already must read as null, not as zero.
                let added = plan::unmatched(schema, columns).into_iter();
                added.map(|field| ddl::column_for(&field.clone().nullable(), &features)).collect()
            }
            Some(_) => Vec::new(),
        })
    }

    fn bind(&mut self, schema: &Schema, columns: &[TableColumn]) -> Result<Plan> {
        Plan::new(schema, columns, self.rules()?)
            .map_err(|misfit| Error::fatal(format!("the rows do not fit the table {}: {misfit}", self.table)))
    }

    /// Creates or alters the table as the options allow. Other instances may be doing the same.
    fn prepare(&mut self, schema: &Arc<Schema>) -> Result<Rc<Plan>> {
        if let Some(plan) = self.plans.get(schema) {
            return Ok(plan.clone());
        }
        if self.columns.is_none() {
            // A table may be away for a moment, while it is replaced.
            let mut create = self.options.creation().ok_or_else(|| Error::retry(self.table.absence()))?;
            if let Some(upsert) = &self.upsert {
                upsert.complete(&mut create, schema);
            }
            let columns = self.additions(schema)?;
            self.bind(schema, &columns)?;
            let statement = ddl::create(&self.table, &columns, &create, &*self.server.features()?);
            self.change(&statement)?;
        }
        let additions = self.additions(schema)?;
        if !additions.is_empty() {
            self.bind(schema, &[self.columns.as_deref().unwrap_or_default(), &additions].concat())?;
            self.change(&ddl::add_columns(&self.table, &additions))?;
            if !self.additions(schema)?.is_empty() {
                return Err(Error::retry(format!("the table {} lacks its new columns still", self.table)));
            }
        }
        let plan = Rc::new(self.bind(schema, &self.columns.clone().unwrap_or_default())?);
        if self.have_changed && !upsert::only_deletes(schema) {
            self.warn(&plan);
        }
        self.plans.insert(schema.clone(), plan.clone());
        Ok(plan)
    }

    fn warn(&self, plan: &Plan) {
        for remark in &plan.remarks {
            host::log(Level::Warn, &format!("table {}: {remark}", self.table));
        }
    }

    fn change(&mut self, statement: &str) -> Result<()> {
        self.server.execute(statement).map_err(|failure| {
            failure.into_error(&format!("cannot create or alter the table {}", self.table))
        })?;
        host::log(Level::Info, statement);
        self.have_changed = true;
        self.read_columns()?;
        self.columns.as_ref().map(drop).ok_or_else(|| Error::retry(self.table.absence()))
    }

    fn require_table(&self) -> Result<()> {
        match (&self.columns, self.options.creation()) {
            (None, None) => Err(Error::bad_option("table", self.table.absence())),
            _ => Ok(()),
        }
    }
}

impl Sink for ClickHouse {
    type Options = Options;
    type Write = Write;

    fn describe() -> Description {
        Description::new("clickhouse", env!("CARGO_PKG_VERSION"), "Inserts rows into a ClickHouse table")
            .ordered_when(&[("mode", "upsert")])
            .example(EXAMPLE)
    }

    fn open(options: Options) -> Result<Self> {
        options.check()?;
        if options.exactly_once.0 {
            once::check_options(&options)?;
        }
        let (server, table) = (Server::new(&options), Table::new(&options));
        let upsert = (options.mode == Mode::Upsert).then(|| Upsert::new(&options)).transpose()?;
        Ok(Self {
            options,
            server,
            table,
            columns: None,
            have_changed: false,
            plans: Recent::default(),
            upsert,
            room: None,
        })
    }

    fn connect(&mut self) -> Result<()> {
        self.server.greet()?;
        if self.options.exactly_once.0 {
            once::check_server(&mut self.server)?;
        }
        self.columns = self.table.inspect(&mut self.server, self.options.mode)?;
        self.plans.clear();
        self.check_engine()?;
        self.vet()?;
        self.require_table()
    }

    fn plan(&mut self, input: &Shape) -> Result<()> {
        let Shape::Rows(schema) = input else { return Err(only_rows()) };
        once::check_rows(schema, &self.options)?;
        self.read_columns()?;
        self.require_table()?;
        let Some(schema) = &self.as_stored(schema)? else { return Ok(()) };
        let columns = [self.additions(schema)?, self.columns.clone().unwrap_or_default()].concat();
        let plan = self.bind(schema, &columns)?;
        if !upsert::only_deletes(schema) {
            self.warn(&plan);
        }
        Ok(())
    }

    /// Reads the columns for every write. The server takes some changed types for equal, such as decimals of
    /// two precisions, so waiting for it to refuse a block would not do.
    fn begin(&mut self, ranges: Vec<SourceRange>, mut token: String) -> Result<Write> {
        self.read_columns()?;
        if !self.keeps_tokens()
            && let Some(restart) = restart::since_first_attempt(&mut self.server, &self.table, &token)?
        {
            token = format!("{token}.{}", restart.at);
        }
        Ok(Write { token, ranges, pushed: 0, inserts: Vec::new(), held: Vec::new(), rejects: Vec::new() })
    }

    fn push(&mut self, write: &mut Write, input: Payload) -> Result<()> {
        let Payload::Rows(rows) = input else { return Err(only_rows()) };
        let count = rows.len as u32;
        if self.upsert.is_some() {
            self.hold(write, rows)?;
        } else {
            let plan = self.prepare(&rows.schema)?;
            let insert = Insert::among(&mut write.inserts, &plan, self.options.compression);
            write.rejects.extend(insert.push(&plan, &rows, write.pushed)?);
        }
        write.pushed += count;
        Ok(())
    }

    fn finish(&mut self, write: Write) -> Result<Receipt> {
        let Write { token, ranges, pushed, mut inserts, held, mut rejects } = write;
        rejects.extend(upsert::send(&held, &mut self.server, &self.table, self.options.compression, &token)?);
        let mut room = self.room;
        for insert in &mut inserts {
            rejects.extend(insert.send(&mut self.server, &self.table, &token, &mut room)?);
        }
        rejects.sort_by_key(|reject| reject.index);
        if self.keeps_tokens()
            && let Some(restart) = restart::since_first_attempt(&mut self.server, &self.table, &token)?
        {
            let (search, mut is_whole) = (Search::new(&mut self.server, &self.table, restart.age)?, true);
            for insert in &inserts {
                is_whole &= insert.restore(&mut self.server, &self.table, &search, &token)?;
            }
            if !is_whole {
                restart::warn(&self.table, &ranges);
            }
        }
        Ok(Receipt { written: pushed - rejects.len() as u32, rejects })
    }
}

fn only_rows() -> Error {
    Error::fatal("ClickHouse takes rows; give the pipeline a `decode`")
}

cofferdam_sdk::export_sink!(ClickHouse);
