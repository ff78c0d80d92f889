//! The schemas that messages name by id, and the table that each message type is read into.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use cofferdam_sdk::Schema;

use super::options::Mapping;
use super::program::Program;
use super::shape::Shape;
use super::table::Table;
use crate::schema::{Id, Model, SchemaError};

pub struct Versions {
    mapping: Mapping,
    /// Whether all schemas are known from the start, so that a type's columns can be too.
    is_complete: bool,
    models: BTreeMap<u32, Result<Rc<Model>, SchemaError>>,
    /// By the type's full name.
    families: HashMap<String, Vec<Family>>,
}

/// Versions of one type that one table serves without loss.
struct Family {
    /// By schema id.
    members: BTreeMap<u32, Shape>,
    table: Rc<Table>,
    programs: BTreeMap<u32, Rc<Program>>,
}

impl Versions {
    pub fn new(mapping: Mapping, is_complete: bool) -> Self {
        Self { mapping, is_complete, models: BTreeMap::new(), families: HashMap::new() }
    }

    pub fn add(&mut self, id: u32, model: Result<Model, SchemaError>) {
        self.models.insert(id, model.map(Rc::new));
    }

    pub fn model(&self, id: u32) -> Option<Result<Rc<Model>, SchemaError>> {
        self.models.get(&id).cloned()
    }

    /// The table of every message that can come, if that is known and they share one.
    pub fn only_table(&mut self) -> Option<Rc<Table>> {
        let mut tables = Vec::new();
        for (id, model) in self.models.clone() {
            let model = model.ok()?;
            let [only] = *model.own_messages() else { return None };
            tables.push(self.family(id, &model, only).ok()?.table.clone());
        }
        tables.pop().filter(|last| tables.iter().all(|table| Rc::ptr_eq(table, last)))
    }

    /// Makes room for a type in its family's table, which replaces the programs of the others.
    pub fn admit(&mut self, id: u32, model: &Model, message: Id) -> Result<(), SchemaError> {
        self.family(id, model, message).map(drop)
    }

    pub fn program(&mut self, id: u32, model: Rc<Model>, message: Id) -> Result<Rc<Program>, SchemaError> {
        let mapping = self.mapping;
        let Family { table, programs, .. } = self.family(id, &model, message)?;
        Ok(programs
            .entry(id)
            .or_insert_with(|| Program::new(model, message, table.clone(), mapping).into())
            .clone())
    }

    fn family(&mut self, id: u32, model: &Model, message: Id) -> Result<&mut Family, SchemaError> {
        let name = &model[message].name;
        let families = self.families.entry(name.clone()).or_default();
        if families.is_empty() && self.is_complete {
            for (&id, model) in &self.models {
                let shape = |model: &Rc<Model>| Shape::of_row(model, model.find(name)?, self.mapping).ok();
                if let Some(shape) = model.as_ref().ok().and_then(shape) {
                    join(families, id, shape);
                }
            }
        }
        let index = match families.iter().position(|family| family.members.contains_key(&id)) {
            Some(index) => index,
            None => join(families, id, Shape::of_row(model, message, self.mapping)?),
        };
        Ok(&mut families[index])
    }
}

impl Family {
    /// Merging in the order of the ids gives every instance the same columns, whichever it met first.
    fn merged_with(&self, id: u32, shape: &Shape) -> Option<Shape> {
        let (older, newer) = (self.members.range(..id), self.members.range(id..));
        let mut all = older.chain([(&id, shape)]).chain(newer).map(|(_, shape)| shape);
        let first = all.next()?.clone();
        let merged = all.try_fold(first, |merged, next| merged.widen(next))?;
        (merged.descendants() <= Schema::MAX_FIELDS).then_some(merged)
    }
}

/// Returns the index of the family that takes the version.
fn join(families: &mut Vec<Family>, id: u32, shape: Shape) -> usize {
    for (index, family) in families.iter_mut().enumerate() {
        if let Some(merged) = family.merged_with(id, &shape) {
            family.members.insert(id, shape);
            family.table = Table::new(&merged);
            family.programs.clear();
            return index;
        }
    }
    families.push(Family {
        table: Table::new(&shape),
        members: [(id, shape)].into(),
        programs: BTreeMap::new(),
    });
    families.len() - 1
}
