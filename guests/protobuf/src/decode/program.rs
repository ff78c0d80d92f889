//! For one version of a message type, where each field goes in a table.

use std::collections::HashMap;
use std::rc::Rc;

use cofferdam_sdk::DataType;

use super::options::{Mapping, UnknownFields};
use super::shape::unknown_name;
use super::table::{ROW, Table};
use crate::schema::{Field, Id, Kind, Label, Model, Number, WellKnown};

/// Numbers below this are looked up in an array.
const DIRECT_NUMBERS: u32 = 256;

pub struct Program {
    pub model: Rc<Model>,
    pub table: Rc<Table>,
    pub root: Plan,
    /// How many stamps its steps use.
    pub stamps: usize,
}

/// How to read a message at one place in the row.
pub struct Plan {
    pub message: Id,
    pub slot: usize,
    /// One for each field, in the same order.
    pub steps: Vec<Step>,
    /// The index of each small number's step, or one past the steps.
    pub direct: Vec<u32>,
    /// The slots that are not null once the message is there.
    pub marks: Vec<usize>,
    /// The steps that need a look at the end of the message.
    pub checks: Vec<(usize, Check)>,
    pub unknown: Option<usize>,
}

pub enum Check {
    Required,
    DistinctKeys,
    /// The value of a map, which stands for an empty message if it is left out.
    EmptyIfAbsent,
}

pub struct Step {
    pub wire: u8,
    pub action: Action,
    /// Where one value goes.
    pub slot: usize,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// The members of a oneof share a stamp, which shows that one was already seen in this message.
    Once {
        stamp: usize,
    },
    Entry {
        list: usize,
        entry_bytes: usize,
    },
}

pub enum Action {
    Number(Number),
    Text,
    Bytes,
    Message(Box<Plan>),
    Convert(Id, WellKnown),
    Json { message: Id, depth: usize },
}

impl Program {
    /// The table must have been made for this message, alone or with other versions of it.
    pub fn new(model: Rc<Model>, message: Id, table: Rc<Table>, mapping: Mapping) -> Self {
        let mut compiler = Compiler { model: &model, table: &table, mapping, stamps: 0 };
        let root = compiler.structure(message, ROW, 0);
        Self { stamps: compiler.stamps, model, table, root }
    }
}

struct Compiler<'a> {
    model: &'a Model,
    table: &'a Table,
    mapping: Mapping,
    stamps: usize,
}

impl Compiler<'_> {
    fn structure(&mut self, id: Id, slot: usize, depth: usize) -> Plan {
        let (message, table) = (&self.model[id], self.table);
        let by_name: HashMap<&str, usize> =
            table.children(slot).map(|child| (&*table.slots[child].name, child)).collect();
        let slots: Vec<usize> = message.fields.iter().map(|field| by_name[&*field.name]).collect();
        let keeps = self.mapping.unknown_fields == UnknownFields::Keep;
        Plan {
            unknown: keeps.then(|| by_name[&*unknown_name(message)]),
            ..self.plan(id, slot, &slots, depth)
        }
    }

    /// `slots` has the column of each field.
    fn plan(&mut self, id: Id, slot: usize, slots: &[usize], depth: usize) -> Plan {
        let fields = &self.model[id].fields;
        let (mut steps, mut marks, mut checks) = (Vec::new(), vec![slot], Vec::new());
        let (mut direct, mut oneofs) = (Vec::new(), HashMap::new());
        for (index, (field, &column)) in fields.iter().zip(slots).enumerate() {
            if field.number < DIRECT_NUMBERS {
                direct.resize(direct.len().max(field.number as usize + 1), fields.len() as u32);
                direct[field.number as usize] = index as u32;
            }
            match (field.label, &field.kind) {
                (Label::Required, _) => checks.push((index, Check::Required)),
                (Label::Implicit, Kind::Message(_)) => checks.push((index, Check::EmptyIfAbsent)),
                (Label::Implicit, _) => marks.push(column),
                _ if self.model.entry_of(field).is_some() => checks.push((index, Check::DistinctKeys)),
                _ => {}
            }
            steps.push(if field.label == Label::Repeated {
                self.repeated(field, column, depth)
            } else {
                let stamp =
                    field.oneof.map_or(self.stamps, |oneof| *oneofs.entry(oneof).or_insert(self.stamps));
                self.stamps += 1;
                let action = self.action(&field.kind, column, depth);
                Step { wire: field.wire, action, slot: column, place: Place::Once { stamp } }
            });
        }
        marks.retain(|&slot| self.table.slots[slot].tracks_presence);
        marks.dedup();
        Plan { message: id, slot, steps, direct, marks, checks, unknown: None }
    }

    fn repeated(&mut self, field: &Field, list: usize, depth: usize) -> Step {
        let children: Vec<usize> = self.table.children(list).collect();
        let entry_bytes =
            children.iter().map(|&child| self.table.slots[child].row_bytes).fold(0, usize::saturating_add);
        let action = match self.model.entry_of(field) {
            Some(entry) => Action::Message(self.plan(entry, list, &children, depth + 1).into()),
            None => self.action(&field.kind, children[0], depth),
        };
        Step { wire: field.wire, action, slot: children[0], place: Place::Entry { list, entry_bytes } }
    }

    fn action(&mut self, kind: &Kind, slot: usize, depth: usize) -> Action {
        let id = match kind {
            Kind::Number(number) => return Action::Number(*number),
            Kind::Enum(_) => return Action::Number(Number::Int32),
            Kind::String => return Action::Text,
            Kind::Bytes => return Action::Bytes,
            Kind::Message(id) => *id,
        };
        match (self.table.slots[slot].data_type, self.mapping.well_known(&self.model[id])) {
            (DataType::Json, _) => Action::Json { message: id, depth: depth + 1 },
            (_, Some(WellKnown::Wrapper)) => Action::Message(self.plan(id, slot, &[slot], depth + 1).into()),
            (_, Some(known)) => Action::Convert(id, known),
            (_, None) => Action::Message(self.structure(id, slot, depth + 1).into()),
        }
    }
}
