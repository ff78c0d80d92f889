//! The writers' schemas that messages name by id, and the table that each is read into.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::compile::compile;
use super::program::Program;
use super::table::Table;
use super::widen::widen;
use crate::schema::{AvroSchema, SchemaError};

/// The schema that rows are read with, and its columns.
pub struct Reader {
    pub schema: AvroSchema,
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
    programs: BTreeMap<u32, Result<Program, String>>,
}

/// Writers that one reader serves without loss.
struct Family {
    reader: Reader,
    members: Members,
}

impl Versions {
    pub fn new(reader: Option<Reader>) -> Self {
        Self { reader, families: Vec::new(), programs: BTreeMap::new() }
    }

    /// The program for an id that was added, or why its messages cannot be read.
    pub fn get(&self, id: u32) -> Option<Result<&Program, &str>> {
        self.programs.get(&id).map(|program| program.as_ref().map_err(String::as_str))
    }

    /// The table of every writer so far, if they share one.
    pub fn only_table(&self) -> Option<&Rc<Table>> {
        match (&self.reader, self.families.as_slice()) {
            (Some(reader), _) | (None, [Family { reader, .. }]) => Some(&reader.table),
            _ => None,
        }
    }

    pub fn add(&mut self, id: u32, writer: Result<AvroSchema, SchemaError>) {
        let programs = writer.map_err(|error| error.to_string()).and_then(|writer| match &self.reader {
            Some(reader) => (reader.program(&writer.into()).map(|program| vec![(id, program)]))
                .map_err(|error| format!("schema {id} cannot be read with `reader_schema`: {error}")),
            None => {
                self.join(id, writer.into()).map_err(|error| format!("schema {id} cannot be read: {error}"))
            }
        });
        match programs {
            Ok(programs) => self.programs.extend(programs.into_iter().map(|(id, program)| (id, Ok(program)))),
            Err(reason) => _ = self.programs.insert(id, Err(reason)),
        }
    }

    /// Returns new programs for all of the family that takes the writer.
    fn join(&mut self, id: u32, writer: Rc<AvroSchema>) -> Result<Vec<(u32, Program)>, SchemaError> {
        for family in &mut self.families {
            let mut members = family.members.clone();
            members.insert(members.partition_point(|(other, _)| *other < id), (id, writer.clone()));
            if let Some((wider, programs)) = Family::merge(members).and_then(Result::ok) {
                *family = wider;
                return Ok(programs);
            }
        }
        let (family, programs) = Family::serve((*writer).clone(), vec![(id, writer)])?;
        self.families.push(family);
        Ok(programs)
    }
}

/// In the order of their ids.
type Members = Vec<(u32, Rc<AvroSchema>)>;
type Served = Result<(Family, Vec<(u32, Program)>), SchemaError>;

impl Family {
    /// Merging in the order of the ids gives every instance the same columns, whichever it met first.
    fn merge(members: Members) -> Option<Served> {
        let mut schemas = members.iter().map(|(_, writer)| writer);
        let first = AvroSchema::clone(schemas.next()?);
        let merged = schemas.try_fold(first, |older, newer| widen(&older, newer))?;
        Some(Self::serve(merged, members))
    }

    fn serve(schema: AvroSchema, members: Members) -> Served {
        let reader = Reader::new(schema)?;
        let programs = members.iter().map(|(id, writer)| Ok((*id, reader.program(writer)?)));
        let programs = programs.collect::<Result<_, SchemaError>>()?;
        Ok((Self { reader, members }, programs))
    }
}
