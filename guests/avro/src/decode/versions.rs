//! The writers' schemas that messages name by id, and the table that each is read into.

use std::collections::btree_map::{BTreeMap, Entry};
use std::rc::Rc;

use super::compile::compile;
use super::program::Program;
use super::table::Table;
use super::widen::widen;
use crate::schema::{AvroSchema, SchemaError};

/// The schema that rows are read with, and its columns.
pub struct Reader {
    schema: AvroSchema,
    pub table: Rc<Table>,
}

impl Reader {
    pub fn new(schema: AvroSchema) -> Result<Self, SchemaError> {
        Ok(Self { table: Table::for_root(&schema)?, schema })
    }

    pub fn program(&self, writer: &Rc<AvroSchema>) -> Result<Program, SchemaError> {
        compile(writer, &self.schema, &self.table)
    }
}

pub struct Versions {
    /// The user's. Without one, each writer joins a family.
    reader: Option<Reader>,
    families: Vec<Family>,
    /// A family's are dropped when it widens, and made again only for the writers that are still in use.
    programs: BTreeMap<u32, Result<Program, String>>,
}

/// Writers that one reader serves without loss.
struct Family {
    reader: Reader,
    members: Members,
}

/// In the order of their ids.
type Members = Vec<(u32, Rc<AvroSchema>)>;

impl Versions {
    pub fn new(reader: Option<Reader>) -> Self {
        Self { reader, families: Vec::new(), programs: BTreeMap::new() }
    }

    /// The program for an id that is prepared, or why its messages cannot be read.
    pub fn get(&self, id: u32) -> Option<Result<&Program, &str>> {
        self.programs.get(&id).map(|program| program.as_ref().map_err(String::as_str))
    }

    /// Makes `get` answer for this id until the next is added. False if it has not been added.
    pub fn prepare(&mut self, id: u32) -> bool {
        let Entry::Vacant(vacant) = self.programs.entry(id) else { return true };
        let program = self.families.iter().find_map(|Family { reader, members }| {
            let at = members.binary_search_by_key(&id, |(member, _)| *member).ok()?;
            Some(reader.program(&members[at].1).map_err(|error| error.to_string()))
        });
        program.map(|program| vacant.insert(program)).is_some()
    }

    /// The table of every writer so far, if they share one.
    pub fn only_table(&self) -> Option<&Rc<Table>> {
        match (&self.reader, self.families.as_slice()) {
            (Some(reader), _) | (None, [Family { reader, .. }]) => Some(&reader.table),
            _ => None,
        }
    }

    pub fn add(&mut self, id: u32, writer: Result<AvroSchema, SchemaError>) {
        let program = match (writer, &self.reader) {
            (Err(error), _) => Err(error.to_string()),
            (Ok(writer), Some(reader)) => reader
                .program(&writer.into())
                .map_err(|error| format!("schema {id} cannot be read with `reader_schema`: {error}")),
            (Ok(writer), None) => match self.join(id, writer.into()) {
                Ok(()) => return,
                Err(error) => Err(format!("schema {id} cannot be read: {error}")),
            },
        };
        self.programs.insert(id, program);
    }

    fn join(&mut self, id: u32, writer: Rc<AvroSchema>) -> Result<(), SchemaError> {
        for family in &mut self.families {
            let mut members = family.members.clone();
            members.insert(members.partition_point(|(other, _)| *other < id), (id, writer.clone()));
            if let Some(wider) = Family::merge(members) {
                wider.members.iter().for_each(|(id, _)| drop(self.programs.remove(id)));
                *family = wider;
                return Ok(());
            }
        }
        self.families.push(Family::serve((*writer).clone(), vec![(id, writer)])?);
        Ok(())
    }
}

impl Family {
    /// Merging in the order of the ids gives every instance the same columns, whichever it met first.
    fn merge(members: Members) -> Option<Self> {
        let mut schemas = members.iter().map(|(_, writer)| writer);
        let first = AvroSchema::clone(schemas.next()?);
        let merged = schemas.try_fold(first, |older, newer| widen(&older, newer))?;
        Self::serve(merged, members).ok()
    }

    fn serve(schema: AvroSchema, members: Members) -> Result<Self, SchemaError> {
        let reader = Reader::new(schema)?;
        members.iter().try_for_each(|(_, writer)| reader.program(writer).map(drop))?;
        Ok(Self { reader, members })
    }
}
