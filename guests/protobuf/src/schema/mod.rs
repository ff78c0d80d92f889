//! A compiled schema, reduced to what reading and writing need.

mod built_in;
mod link;
mod lower;
mod number;
mod source;
mod well_known;

use std::collections::{BTreeMap, HashMap};
use std::ops::Index;
use std::rc::Rc;

use cofferdam_sdk::{Error, FileKind, OptionFolder};

pub use self::link::Linked;
pub use self::number::Number;
pub use self::well_known::{NANOS_IN_SECOND, WellKnown};
use crate::wire::{DELIMITED, VARINT};

/// The column in which `unknown_fields: keep` leaves what a schema does not declare.
pub const UNKNOWN_COLUMN: &str = "_unknown_fields";

pub struct ProtoFiles;

impl FileKind for ProtoFiles {
    const EXTENSION: &'static str = "proto";
}

pub type ImportPaths = Vec<OptionFolder<ProtoFiles>>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(pub String);

/// A message's place in its [`Model`].
pub type Id = usize;

pub struct Model {
    messages: Vec<Message>,
    by_name: HashMap<String, Id>,
    /// The outermost messages of the schema's own file, in the order of their declaration.
    pub top_level: Vec<Id>,
    pub is_from_text: bool,
}

pub struct Message {
    /// With its package.
    pub name: String,
    /// In the order of their declaration, and then the extensions.
    pub fields: Vec<Field>,
    by_number: BTreeMap<u32, usize>,
    pub nested: Vec<Id>,
    /// Then its fields are the key and the value.
    pub is_map_entry: bool,
    pub well_known: Option<WellKnown>,
}

pub struct Field {
    pub name: String,
    pub number: u32,
    pub kind: Kind,
    pub label: Label,
    /// Of one value, not of a packed run.
    pub wire: u8,
    pub is_packed: bool,
    pub oneof: Option<usize>,
    /// A declared default: text or bytes, or a number's 8 bytes as [`Number::value`] gives them.
    pub default: Option<Rc<[u8]>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// Absence means zero.
    Implicit,
    Optional,
    Required,
    Repeated,
}

#[derive(Clone)]
pub enum Kind {
    Number(Number),
    Enum(Rc<Enum>),
    String,
    Bytes,
    Message(Id),
}

/// Of several names for one number, the first that was declared.
pub type Symbols = BTreeMap<i32, String>;

pub struct Enum {
    pub name: String,
    pub symbols: Rc<Symbols>,
    pub numbers: HashMap<String, i32>,
}

impl Kind {
    pub fn number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Enum(_) => Some(Number::Int32),
            _ => None,
        }
    }

    fn wire(&self) -> u8 {
        match self {
            Self::Number(number) => number.wire(),
            Self::Enum(_) => VARINT,
            _ => DELIMITED,
        }
    }
}

impl Field {
    /// Repeated numbers may come packed or not, whichever the schema says.
    pub fn accepts(&self, wire: u8) -> bool {
        wire == self.wire
            || wire == DELIMITED && self.label == Label::Repeated && self.kind.number().is_some()
    }
}

impl Message {
    pub fn index_of(&self, number: u32) -> Option<usize> {
        self.by_number.get(&number).copied()
    }
}

impl Index<Id> for Model {
    type Output = Message;

    fn index(&self, id: Id) -> &Message {
        &self.messages[id]
    }
}

impl Model {
    pub fn find(&self, full_name: &str) -> Option<Id> {
        self.by_name.get(full_name).copied()
    }

    /// The entry of a map field.
    pub fn entry_of(&self, field: &Field) -> Option<Id> {
        match field.kind {
            Kind::Message(id) if field.label == Label::Repeated && self[id].is_map_entry => Some(id),
            _ => None,
        }
    }

    pub fn type_name(&self, kind: &Kind) -> String {
        match kind {
            Kind::Number(number) => number.to_string(),
            Kind::Enum(symbols) => symbols.name.clone(),
            Kind::String => "string".into(),
            Kind::Bytes => "bytes".into(),
            Kind::Message(id) => self[*id].name.clone(),
        }
    }

    /// The messages of the schema's own file, the nested ones too.
    pub fn own_messages(&self) -> Vec<Id> {
        let (mut all, mut next) = (self.top_level.clone(), 0);
        while let Some(&id) = all.get(next) {
            all.extend(self[id].nested.iter().filter(|&&inner| !self[inner].is_map_entry));
            next += 1;
        }
        all
    }

    /// The message that the option `message` names, by its full name or by an end of it that only one has.
    pub fn choose(&self, name: Option<&str>) -> Result<Id, Error> {
        let refuse = |fault: String, choices: &[Id]| {
            let mut names: Vec<&str> = choices.iter().take(20).map(|&id| self[id].name.as_str()).collect();
            names.extend((choices.len() > names.len()).then_some("..."));
            let names = if names.is_empty() { "it has none".into() } else { names.join(", ") };
            Err(Error::bad_option("message", format!("{fault}: {names}")))
        };
        let Some(name) = name.map(|name| name.trim_start_matches('.')) else {
            return match *self.top_level {
                [only] => Ok(only),
                _ => refuse("set `message` to one of the schema's messages".into(), &self.own_messages()),
            };
        };
        let (own, ending) = (self.own_messages(), format!(".{name}"));
        let alike: Vec<Id> = own.iter().copied().filter(|&id| self[id].name.ends_with(&ending)).collect();
        match (self.find(name), alike.as_slice()) {
            (Some(id), _) | (None, &[id]) => Ok(id),
            (None, []) => refuse(format!("`{name}` is not among the schema's messages"), &own),
            (None, _) => refuse(format!("`{name}` could be several messages"), &alike),
        }
    }
}
