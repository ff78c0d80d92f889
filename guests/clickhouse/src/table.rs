//! The table's name, and what the server says about it.

use std::fmt;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{Error, Result};

use crate::ddl::{WINDOW, needs_window};
use crate::options::{Mode, Options};
use crate::reply::{Failure, UNKNOWN_DATABASE, UNKNOWN_TABLE};
use crate::server::Server;
use crate::sql::{identifier, literal};

pub struct Table {
    database: Option<String>,
    name: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableColumn {
    pub name: String,
    pub type_name: String,
    pub filling: Filling,
}

/// How the server fills a column that an INSERT leaves out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Filling {
    /// With null, or the type's zero.
    Blank,
    Default(String),
    /// MATERIALIZED or ALIAS, which an INSERT must leave out.
    Computed,
}

impl Table {
    pub fn new(options: &Options) -> Self {
        Self { database: options.database.clone(), name: options.table.clone() }
    }

    /// `None` if the table does not exist.
    pub fn columns(&self, server: &mut Server) -> Result<Option<Vec<TableColumn>>> {
        self.describe(server).map_err(|failure| failure.into_error(&format!("cannot read the table {self}")))
    }

    /// As [`Self::columns`], at the first contact.
    pub fn inspect(&self, server: &mut Server, mode: Mode) -> Result<Option<Vec<TableColumn>>> {
        let columns = self.describe(server).map_err(|failure| match failure.code {
            Some(UNKNOWN_DATABASE) => Error::bad_option("database", failure),
            _ => failure.into_first_error(&format!("cannot read the table {self}")),
        })?;
        if columns.is_some()
            && mode == Mode::Append
            && server.features()?.tokens()
            && self.lacks_window(server)
        {
            let risk = "an insert that is repeated after a lost reply is stored twice";
            host::log(Level::Warn, &format!("the table {self} has no `{WINDOW}`, so {risk}"));
        }
        Ok(columns)
    }

    pub fn absence(&self) -> String {
        let dotted = self.database.is_none() && self.name.contains('.');
        let hint =
            if dotted { ". A dot is part of the table's name: name a database with `database`" } else { "" };
        format!("the table {self} does not exist; create it, or set `create_table: true`{hint}")
    }

    fn describe(&self, server: &mut Server) -> Result<Option<Vec<TableColumn>>, Failure> {
        let rows = match server.select(&format!("DESCRIBE TABLE {self}")) {
            Err(Failure { code: Some(UNKNOWN_TABLE), .. }) => return Ok(None),
            rows => rows?,
        };
        let column = |row: Vec<String>| {
            let mut cells = row.into_iter();
            let [name, type_name, kind, expression] =
                std::array::from_fn(|_| cells.next().unwrap_or_default());
            let filling = match kind.as_str() {
                "" => Filling::Blank,
                "MATERIALIZED" | "ALIAS" => Filling::Computed,
                _ => Filling::Default(expression),
            };
            // The server breaks a tuple into lines. A line break within a name or a symbol is escaped.
            let lines: Vec<&str> = type_name.lines().map(str::trim_start).collect();
            let type_name = lines.iter().flat_map(|line| [*line, if line.ends_with(',') { " " } else { "" }]);
            TableColumn { name, type_name: type_name.collect(), filling }
        };
        Ok(Some(rows.into_iter().map(column).collect()))
    }

    /// What follows `FROM` in a query of the table's entry.
    pub fn in_system_tables(&self) -> String {
        format!("system.tables WHERE {} AND name = {}", self.in_database(), literal(&self.name))
    }

    /// The same, for the entries of its columns.
    pub fn in_system_columns(&self) -> String {
        format!("system.columns WHERE {} AND table = {}", self.in_database(), literal(&self.name))
    }

    /// The same, for the entries of its parts.
    pub fn in_system_parts(&self) -> String {
        format!("system.parts WHERE {} AND table = {}", self.in_database(), literal(&self.name))
    }

    fn in_database(&self) -> String {
        format!("database = {}", self.database.as_deref().map_or("currentDatabase()".into(), literal))
    }

    /// Only for a warning, so a user who may not read the system's tables gets none.
    fn lacks_window(&self, server: &mut Server) -> bool {
        let query = format!(
            "SELECT engine_full, (SELECT any(value) FROM system.merge_tree_settings WHERE name = '{WINDOW}') \
             FROM {}",
            self.in_system_tables()
        );
        let rows = server.select(&query).unwrap_or_default();
        let Some([engine, by_default]) = rows.first().map(Vec::as_slice) else { return false };
        let own = engine.split_once(&format!("{WINDOW} = ")).map(|(_, value)| value);
        needs_window(engine) && own.unwrap_or(by_default).starts_with('0')
    }
}

/// As it stands in a statement.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(database) = &self.database {
            write!(f, "{}.", identifier(database))?;
        }
        f.write_str(&identifier(&self.name))
    }
}
