//! From text to a small tree that holds only what a transform can run. All else is refused here, before
//! any schema is known.

mod dialect;
mod naming;
mod query;
mod term;
mod type_name;

use std::cell::RefCell;
use std::collections::BTreeMap;

use sqlparser::parser::Parser;

use self::dialect::parse;
use crate::error::Result;
use crate::types::Type;

/// Of expressions. Each pass over one recurses, on a stack that cannot grow.
pub const MAX_DEPTH: usize = 200;

/// An expression whose names mean nothing yet.
#[derive(Debug, Clone)]
pub struct Term {
    pub form: Form,
    pub args: Vec<Term>,
}

#[derive(Debug, Clone)]
pub enum Form {
    /// With any table before it and fields after it.
    Name(Vec<String>),
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    /// A function or an operator.
    Call(String),
    Field(String),
    Cast {
        to: Type,
        lenient: bool,
    },
    And,
    Or,
    /// Any operand, conditions and results in turn, and the result for all other rows.
    Case {
        has_operand: bool,
    },
    Struct(Vec<String>),
    Lambda(Vec<String>),
    Unnest {
        recursive: bool,
    },
}

impl Term {
    pub fn new(form: Form, args: Vec<Self>) -> Self {
        Self { form, args }
    }

    pub fn leaf(form: Form) -> Self {
        Self::new(form, Vec::new())
    }

    pub fn call(name: &str, args: Vec<Self>) -> Self {
        Self::new(Form::Call(name.to_owned()), args)
    }

    pub fn mentions(&self, column: &str) -> bool {
        match &self.form {
            Form::Name(parts) => parts.iter().take(2).any(|part| part.eq_ignore_ascii_case(column)),
            _ => self.args.iter().any(|arg| arg.mentions(column)),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Query {
    /// What `FROM` reads, if that is not the input itself.
    pub inner: Option<Box<Query>>,
    pub table: Alias,
    pub unnests: Vec<FromUnnest>,
    pub filter: Option<Term>,
    pub items: Vec<Item>,
}

#[derive(Debug, Clone)]
pub struct Alias {
    pub name: String,
    /// New names for the first columns.
    pub columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct FromUnnest {
    pub list: Term,
    pub alias: Alias,
    pub ordinality: bool,
    /// It was a `LEFT JOIN`.
    pub keep_empty: bool,
}

#[derive(Debug, Clone)]
pub enum Item {
    Column { term: Term, alias: Option<String> },
    Star(Star),
}

#[derive(Debug, Clone, Default)]
pub struct Star {
    /// A table or a struct.
    pub of: Option<Term>,
    /// Each with any table before it.
    pub exclude: Vec<Vec<String>>,
    pub replace: Vec<(String, Term)>,
    pub rename: Vec<(String, String)>,
}

impl Query {
    pub const INPUT: &str = "input";

    pub fn parse(text: &str) -> Result<Self> {
        query::lower(parse(text, Parser::parse_query)?, &[])
    }

    pub fn over_input(items: Vec<Item>, filter: Option<Term>) -> Self {
        let table = Alias { name: Self::INPUT.to_owned(), columns: Vec::new() };
        Self { inner: None, table, unnests: Vec::new(), filter, items }
    }

    pub fn mentions(&self, column: &str) -> bool {
        self.inner.as_ref().is_some_and(|inner| inner.mentions(column))
            || self
                .unnests
                .iter()
                .map(|unnest| &unnest.list)
                .chain(&self.filter)
                .any(|term| term.mentions(column))
            || self.items.iter().any(|item| item.mentions(column))
    }
}

impl Item {
    pub fn parse(text: &str) -> Result<Self> {
        query::item(parse(text, Parser::parse_select_item)?)
    }

    pub fn mentions(&self, column: &str) -> bool {
        match self {
            Self::Column { term, .. } => term.mentions(column),
            Self::Star(star) => {
                star.replace.iter().map(|(_, term)| term).chain(&star.of).any(|term| term.mentions(column))
            }
        }
    }
}

pub fn parse_term(text: &str) -> Result<Term> {
    term::lower(parse(text, Parser::parse_expr)?)
}

/// Each plan asks again, and `parse` never frees its tree, so each text is parsed only once.
pub fn parse_type(text: &str) -> Result<Type> {
    thread_local! {
        static PARSED: RefCell<BTreeMap<String, Result<Type>>> = const { RefCell::new(BTreeMap::new()) };
    }
    let read = || type_name::lower(parse(text, Parser::parse_data_type)?, 0);
    PARSED.with_borrow_mut(|parsed| parsed.entry(text.to_owned()).or_insert_with(read).clone())
}
