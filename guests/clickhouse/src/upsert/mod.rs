//! `mode: upsert`. Every change is inserted, and a ReplacingMergeTree keeps the latest of each key.

mod engine;
mod history;
mod row_binary;
mod send;
mod stored;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::changes::{self, DELETED, KEY_MARK, ONLY_DELETES, OP, VERSION};
use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{Column, DataType, Error, Field, Reject, Result, Rows, Schema, host};

use self::engine::{ENGINE, is_same_key};
pub use self::send::send;
use crate::options::{Creation, Key, Options, SchemaChanges};
use crate::plan::Plan;
use crate::{ClickHouse, Write};

pub struct Upsert {
    /// The option `key`.
    asked: Option<Vec<String>>,
    /// The columns of `create_table.order_by`.
    order_by: Option<Vec<String>>,
    /// As last read. `None` while the table does not exist.
    sorting_key: Option<Vec<String>>,
    /// The last that was made up for a row without one.
    last_version: u64,
}

/// Rows as the table takes them. Their key is marked, and their last columns are the version and whether each
/// is a delete.
pub struct Held {
    plan: Rc<Plan>,
    rows: Rows,
    /// For each row, its index in the write.
    indexes: Vec<u32>,
    /// The indexes of the key's columns, in the table's order.
    key: Vec<usize>,
}

impl Held {
    fn version(&self, row: usize) -> u64 {
        self.rows.columns[self.rows.columns.len() - 2].get(row)
    }

    fn is_delete(&self, row: usize) -> bool {
        self.rows.columns[self.rows.columns.len() - 1].bool(row)
    }
}

pub fn only_deletes(schema: &Schema) -> bool {
    schema.metadata(ONLY_DELETES).is_some()
}

impl Upsert {
    pub fn new(options: &Options) -> Result<Self> {
        let asked = options.key();
        if asked
            .as_ref()
            .is_some_and(|key| key.is_empty() || key.iter().any(|name| changes::is_about_change(name)))
        {
            return Err(Error::bad_option(
                "key",
                "name at least one column, and only those of the source's rows",
            ));
        }
        let order_by = engine::check_creation(&options.creation().unwrap_or_default(), asked.as_deref())?;
        Ok(Self { asked, order_by, sorting_key: None, last_version: 0 })
    }

    /// Fills in what the user has left open. `schema` is as stored.
    pub fn complete(&self, creation: &mut Creation, schema: &Schema) {
        creation.engine = Some(engine::with_arguments(creation.engine.as_deref().unwrap_or(ENGINE)));
        let key = self.order_by.as_ref().or(self.asked.as_ref());
        creation.order_by = Some(Key::Columns(key.cloned().unwrap_or_else(|| changes::key_of(schema))));
    }

    /// In the order of the sorting key, which it must equal.
    fn key(&self, schema: &Schema) -> Result<Vec<String>, String> {
        let marked = Some(changes::key_of(schema)).filter(|key| !key.is_empty() && self.asked.is_none());
        if marked.is_some() {
            changes::check_key_is_whole(schema).map_err(|why| format!("{why}; set `key`"))?;
        }
        let sorted = self.sorting_key.as_ref().or(self.order_by.as_ref());
        let key = self.asked.as_ref().or(marked.as_ref()).or(sorted).ok_or(
            "`mode: upsert` needs a key; set `key`, or give the pipeline a `key_decode`, which `debezium` reads",
        )?;
        match sorted {
            Some(sorted) if !is_same_key(key, sorted) => Err(engine::other_key(key, sorted)),
            _ => Ok(sorted.unwrap_or(key).clone()),
        }
    }

    /// Nanoseconds since 1970, so that they grow from one write, instance and run to the next.
    fn make_version(&mut self, now: u64) -> u64 {
        self.last_version = now.max(self.last_version + 1);
        self.last_version
    }
}

impl ClickHouse {
    pub(crate) fn check_engine(&mut self) -> Result<()> {
        let Some(upsert) = &mut self.upsert else { return Ok(()) };
        let read = |columns| engine::sorting_key(&mut self.server, &self.table, columns);
        upsert.sorting_key = self.columns.as_deref().map(read).transpose()?;
        match (&upsert.asked, &upsert.sorting_key) {
            (Some(key), Some(sorted)) if !is_same_key(key, sorted) => {
                Err(Error::bad_option("key", format!("{}: {}", self.table, engine::other_key(key, sorted))))
            }
            _ => Ok(()),
        }
    }

    fn key(&self, schema: &Schema) -> Result<Vec<String>> {
        let key = self.upsert.as_ref().map_or(Ok(Vec::new()), |upsert| upsert.key(schema));
        key.map_err(|fault| self.misfit(&fault))
    }

    fn misfit(&self, fault: &str) -> Error {
        Error::fatal(format!("the rows do not fit the table {}: {fault}", self.table))
    }

    /// The schema of what is inserted for such rows. `None` for deletes that have no table, or no key.
    pub(crate) fn as_stored(&self, schema: &Arc<Schema>) -> Result<Option<Arc<Schema>>> {
        if self.upsert.is_none() {
            return Ok(Some(schema.clone()));
        }
        if only_deletes(schema) && self.columns.is_none() {
            return Ok(None);
        }
        let (key, type_of) =
            (self.key(schema)?, |name: &str| Some(schema.fields[schema.index_of(name)?].data_type));
        if let Some(name) = key.iter().find(|name| type_of(name).is_none()) {
            let fault = format!("they lack the key's column `{name}`");
            return if only_deletes(schema) { Ok(None) } else { Err(self.misfit(&fault)) };
        }
        if let Some(other) = type_of(DELETED).filter(|of| !matches!(of, DataType::Boolean | DataType::Null)) {
            return Err(self.misfit(&format!("`{DELETED}` is {other}; make it a boolean in a transform")));
        }
        if let Some(other) = type_of(VERSION).filter(|of| !is_whole_number(*of)) {
            return Err(self.misfit(&format!("`{VERSION}` is {other}; make it an integer in a transform")));
        }
        let has = |name: &str| self.columns.iter().flatten().any(|column| column.name == name);
        let adds_columns = self.options.schema_changes == SchemaChanges::AddColumns;
        let stored = |field: &Field| {
            let plain = Field { metadata: Vec::new(), ..field.clone() };
            match field.name.as_str() {
                _ if key.contains(&field.name) => {
                    Some(Field { nullable: false, ..plain }.with_metadata(KEY_MARK, ""))
                }
                OP => has(OP).then_some(plain),
                name if changes::is_about_change(name) || only_deletes(schema) => None,
                // It can wait for a value, which tells its type.
                name if field.data_type == DataType::Null && adds_columns && !has(name) => None,
                _ => Some(plain),
            }
        };
        let own = [Field::new(VERSION, DataType::Uint64), Field::new(DELETED, DataType::Boolean)];
        let mut stored = Schema::new(schema.fields.iter().filter_map(stored).chain(own).collect());
        stored.metadata.extend(only_deletes(schema).then(|| (ONLY_DELETES.into(), String::new())));
        Ok(Some(stored.into()))
    }

    pub(crate) fn hold(&mut self, write: &mut Write, mut rows: Rows) -> Result<()> {
        let first = write.pushed as usize;
        let Some(schema) = self.as_stored(&rows.schema)? else {
            match (&self.columns, self.options.creation()) {
                (None, None) => return Err(Error::retry(self.table.absence())),
                // A table that is yet to be made has nothing to delete.
                (None, Some(_)) => {}
                (Some(_), _) => {
                    let reason = format!(
                        "the delete lacks a column of the key `{}`",
                        self.key(&rows.schema)?.join("`, `")
                    );
                    write.rejects.extend((0..rows.len).map(|row| Reject::new(first + row, &reason)));
                }
            }
            return Ok(());
        };
        let key = self.key(&rows.schema)?;
        let mut faults: Vec<Option<Reject>> = (0..rows.len).map(|row| key_fault(&rows, &key, row)).collect();
        let versions = self.versions(&rows, &mut faults);
        let mut deletes = Column::default();
        changes::deletes(&rows)
            .unwrap_or_default()
            .into_iter()
            .for_each(|is_delete| deletes.push_bool(is_delete));
        let sources = schema.fields[..schema.fields.len() - 2]
            .iter()
            .filter_map(|field| rows.schema.index_of(&field.name));
        let columns =
            sources.map(|index| std::mem::take(&mut rows.columns[index])).chain([versions, deletes]);
        let mut stored = Rows { columns: columns.collect(), schema: schema.clone(), len: rows.len };
        let sound: Vec<u32> = (0..rows.len as u32).filter(|&row| faults[row as usize].is_none()).collect();
        if sound.len() < rows.len {
            stored = stored.take(&sound);
            let numbered = |reject: Reject| Reject { index: reject.index + write.pushed, ..reject };
            write.rejects.extend(faults.into_iter().flatten().map(numbered));
        }
        if !sound.is_empty() {
            let plan = self.prepare(&schema)?;
            // Another instance may have made the table meanwhile.
            let key = self.key(&rows.schema)?.iter().filter_map(|name| schema.index_of(name)).collect();
            let indexes = sound.iter().map(|row| row + write.pushed).collect();
            write.held.push(Held { plan, rows: stored, indexes, key });
        }
        Ok(())
    }

    fn versions(&mut self, rows: &Rows, faults: &mut [Option<Reject>]) -> Column {
        let mut versions = Column::default();
        if let Some((field, column)) = rows.column(VERSION) {
            for (row, fault) in faults.iter_mut().enumerate() {
                let version = whole_number(field, column, row);
                if version.is_none() {
                    let reason = "a version must be a number from 0 to 2^64 - 1";
                    fault.get_or_insert(Reject::new(row, reason).in_column(VERSION));
                }
                versions.push(version.unwrap_or_default());
            }
        } else if let Some(upsert) = &mut self.upsert {
            let now = host::now().unsigned_abs().saturating_mul(1000);
            (0..rows.len).for_each(|_| versions.push(upsert.make_version(now)));
        }
        versions
    }
}

fn key_fault(rows: &Rows, key: &[String], row: usize) -> Option<Reject> {
    key.iter().filter_map(|name| rows.column(name)).find_map(|(field, column)| {
        let reason = if field.data_type == DataType::Null || column.is_null(row) {
            "the key is null"
        } else if changes::is_unchanged(field, column, row) {
            "the key is the placeholder of an unchanged value"
        } else {
            return None;
        };
        Some(Reject::new(row, reason).in_column(&field.name))
    })
}

fn is_whole_number(data_type: DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64 | Decimal { scale: 0, .. }
    )
}

fn whole_number(field: &Field, column: &Column, row: usize) -> Option<u64> {
    match field.data_type {
        _ if column.is_null(row) => None,
        DataType::Uint64 => Some(column.get(row)),
        _ => {
            let mut digits = Vec::new();
            write_value(&mut digits, field, column, row);
            str::from_utf8(&digits).ok()?.parse().ok()
        }
    }
}
