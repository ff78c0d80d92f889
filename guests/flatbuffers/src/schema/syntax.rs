//! What a schema declares, before its names are resolved. Both forms of schema are read into this.

use std::rc::Rc;

use super::SchemaError;

#[derive(Debug, Default)]
pub struct Document {
    /// Those of included files come first.
    pub declarations: Vec<Declaration>,
    pub root: Option<(Place, String)>,
    pub identifier: Option<[u8; 4]>,
}

/// Where something is written.
#[derive(Debug, Clone)]
pub struct Place {
    pub file: Rc<str>,
    /// A binary schema has no lines.
    pub line: Option<u32>,
    pub namespace: Rc<str>,
}

impl Place {
    pub fn error(&self, reason: impl ToString) -> SchemaError {
        let place =
            self.line.map_or_else(|| self.file.to_string(), |line| format!("{}, line {line}", self.file));
        SchemaError { place, reason: reason.to_string() }
    }
}

#[derive(Debug)]
pub struct Declaration {
    pub place: Place,
    /// With its namespace.
    pub name: String,
    pub body: Body,
}

#[derive(Debug)]
pub enum Body {
    Table(Vec<FieldSyntax>),
    Struct {
        fields: Vec<FieldSyntax>,
        force_align: Option<i128>,
    },
    /// With `is_flags`, each value is a bit's number.
    Enum {
        base: String,
        is_flags: bool,
        cases: Vec<Case>,
    },
    Union {
        base: String,
        cases: Vec<Case>,
    },
}

/// An enum's value or a union's member.
#[derive(Debug)]
pub struct Case {
    pub place: Place,
    pub name: String,
    pub value: Option<i128>,
    /// Empty in an enum.
    pub type_name: String,
}

#[derive(Debug)]
pub struct FieldSyntax {
    pub place: Place,
    pub name: String,
    /// Of the items, if it has any.
    pub type_name: String,
    pub count: Count,
    pub default: Option<Literal>,
    pub attributes: Attributes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Count {
    One,
    Vector,
    Array(i128),
}

#[derive(Debug)]
pub enum Literal {
    Word(String),
    Text(String),
    EmptyVector,
    /// A binary schema says that a string has a default, but not which.
    Unrecorded,
}

/// Those that bear on the bytes. Any other is for a code generator.
#[derive(Debug, Default)]
pub struct Attributes {
    pub id: Option<i128>,
    pub force_align: Option<i128>,
    pub required: bool,
    pub deprecated: bool,
    pub key: bool,
    pub bit_flags: bool,
    pub offset64: bool,
}
