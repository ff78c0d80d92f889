//! The writers' schemas that messages name by id, and the table that each is read into.

use std::collections::btree_map::{BTreeMap, Entry};
use std::rc::Rc;

use cofferdam_sdk::host::Registered;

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

    fn program_of_registered(&self, writer: &Registered) -> Result<Program, SchemaError> {
        self.program(&AvroSchema::from_registry(writer)?.into())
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

/// In the order of their ids. They pile up for as long as a pipeline runs, and take far less room as text.
type Members = Vec<Rc<Registered>>;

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
            let at = members.binary_search_by_key(&id, |member| member.id).ok()?;
            Some(reader.program_of_registered(&members[at]).map_err(|error| error.to_string()))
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

    pub fn add(&mut self, registered: Registered) {
        let id = registered.id;
        let program = match (AvroSchema::from_registry(&registered), &self.reader) {
            (Err(error), _) => Err(error.to_string()),
            (Ok(writer), Some(reader)) => reader
                .program(&writer.into())
                .map_err(|error| format!("schema {id} cannot be read with `reader_schema`: {error}")),
            (Ok(writer), None) => match self.join(registered.into(), writer) {
                Ok(()) => return,
                Err(error) => Err(format!("schema {id} cannot be read: {error}")),
            },
        };
        self.programs.insert(id, program);
    }

    fn join(&mut self, member: Rc<Registered>, writer: AvroSchema) -> Result<(), SchemaError> {
        for family in &mut self.families {
            if let Some(wider) = family.with(&member, &writer) {
                wider.members.iter().for_each(|member| drop(self.programs.remove(&member.id)));
                *family = wider;
                return Ok(());
            }
        }
        self.families.push(Family::serve(writer, vec![member])?);
        Ok(())
    }
}

impl Family {
    /// Merging in the order of the ids gives every instance the same columns, whichever it met first.
    fn with(&self, member: &Rc<Registered>, writer: &AvroSchema) -> Option<Self> {
        let (at, mut members) =
            (self.members.partition_point(|other| other.id < member.id), self.members.clone());
        members.insert(at, member.clone());
        let merged = if at == self.members.len() {
            widen(&self.reader.schema, writer)?
        } else {
            let mut schemas = members.iter().map(|member| AvroSchema::from_registry(member).ok());
            let first = schemas.next()??;
            schemas.try_fold(first, |older, newer| widen(&older, &newer?))?
        };
        Self::serve(merged, members).ok()
    }

    fn serve(schema: AvroSchema, members: Members) -> Result<Self, SchemaError> {
        let reader = Reader::new(schema)?;
        members.iter().try_for_each(|member| reader.program_of_registered(member).map(drop))?;
        Ok(Self { reader, members })
    }
}
