//! The schemas that messages name by id, and the table that each is read into.

use std::collections::BTreeMap;

use cofferdam_spelling::Declared;

use super::options::UnknownFields;
use super::table::{RowType, Table};
use crate::schema::widen_row;

pub struct Versions {
    declared: Vec<Declared>,
    unknown_fields: UnknownFields,
    families: Vec<Family>,
    /// Each id's family, or why its messages cannot be read.
    by_id: BTreeMap<u32, Result<usize, String>>,
}

/// Versions that one table serves.
struct Family {
    members: BTreeMap<u32, RowType>,
    merged: RowType,
    table: Table,
}

impl Versions {
    pub fn new(declared: Vec<Declared>, unknown_fields: UnknownFields) -> Self {
        Self { declared, unknown_fields, families: Vec::new(), by_id: BTreeMap::new() }
    }

    /// `None` for an id that was not added.
    pub fn get(&mut self, id: u32) -> Option<Result<&mut Table, &str>> {
        Some(match self.by_id.get(&id)? {
            Ok(family) => Ok(&mut self.families[*family].table),
            Err(reason) => Err(reason),
        })
    }

    /// The table of every version so far, if they share one.
    pub fn only_table(&self) -> Option<&Table> {
        if let [only] = self.families.as_slice() { Some(&only.table) } else { None }
    }

    pub fn add(&mut self, id: u32, row: Result<RowType, String>) {
        let family = row.and_then(|row| self.join(id, row));
        self.by_id.insert(id, family.map_err(|fault| format!("schema {id} cannot be read: {fault}")));
    }

    fn join(&mut self, id: u32, row: RowType) -> Result<usize, String> {
        let table_of = |row: &RowType| Table::new(row, &self.declared, self.unknown_fields);
        for (index, family) in self.families.iter_mut().enumerate() {
            let Some(merged) = family.merged_with(id, &row) else { continue };
            if merged != family.merged {
                let Ok(table) = table_of(&merged) else { continue };
                (family.merged, family.table) = (merged, table);
            }
            family.members.insert(id, row);
            return Ok(index);
        }
        let table = table_of(&row)?;
        self.families.push(Family { members: [(id, row.clone())].into(), merged: row, table });
        Ok(self.families.len() - 1)
    }
}

impl Family {
    /// Merging in the order of the ids gives every instance the same columns, whichever it met first.
    fn merged_with(&self, id: u32, row: &RowType) -> Option<RowType> {
        let appended = widen_row(self.merged.clone(), row)?;
        if self.members.range(id..).next().is_none() {
            return Some(appended);
        }
        let (older, newer) = (self.members.range(..id), self.members.range(id..));
        let mut rows = older.map(|(_, row)| row).chain([row]).chain(newer.map(|(_, row)| row));
        let first = rows.next()?.clone();
        rows.try_fold(first, widen_row)
    }
}
