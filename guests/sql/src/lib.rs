//! The `sql` transform: a SELECT in DuckDB's dialect, over one batch of records at a time.
//!
//! `open` parses the text ([`syntax`]), `plan` binds it to a schema ([`bind`], [`functions`]), and `apply`
//! runs the steps ([`plan`], [`eval`]).

mod bind;
mod cast;
mod coerce;
mod error;
mod eval;
mod expr;
mod functions;
mod json;
mod options;
mod plan;
mod syntax;
mod time;
mod types;
mod value;
mod vector;

use cofferdam_sdk::{Description, Error, Outcome, Payload, Result, Schema, Shape, SourceColumn, Transform};

use crate::error::Refusal;
pub use crate::functions::names as function_names;
pub use crate::options::Options;
pub use crate::plan::Plan;
use crate::syntax::{Form, Item, Query, Term, parse_term};

const EXAMPLE: &str = r#"{ "options": "SELECT id, upper(name) AS name FROM input WHERE id <> 2" }"#;

pub struct Sql(Task);

enum Task {
    /// `key` is the option that holds it, if any does.
    Query { query: Box<Query>, key: Option<&'static str> },
    /// One that does not parse may yet be a column's name, which only a schema can show.
    Expressions(Vec<(String, Result<Item, Refusal>)>),
}

fn blame(key: Option<&str>, refusal: &Refusal) -> Error {
    Error::BadOption { path: key.map(str::to_owned).into_iter().collect(), message: refusal.to_string() }
}

impl Transform for Sql {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        Description::new(
            "sql",
            env!("CARGO_PKG_VERSION"),
            "Selects, filters and unnests rows with DuckDB's SQL",
        )
        .filters()
        .example(EXAMPLE)
    }

    fn open(options: Options) -> Result<Self> {
        let (query, key) = match options {
            Options::Text(query) => (Query::parse(&query), None),
            Options::Query { query } => (Query::parse(&query), Some("query")),
            Options::Filter { filter } => (
                parse_term(&filter).map(|filter| Query::over_input(Vec::new(), Some(filter))),
                Some("filter"),
            ),
            Options::Expressions { expressions } => {
                let parsed = expressions.into_iter().map(|text| (text.clone(), Item::parse(&text)));
                return Ok(Self(Task::Expressions(parsed.collect())));
            }
        };
        Ok(Self(Task::Query { query: query.map(Box::new).map_err(|refusal| blame(key, &refusal))?, key }))
    }

    fn source_columns(&self) -> Vec<SourceColumn> {
        let is_mentioned = |column: &SourceColumn| match &self.0 {
            Task::Query { query, .. } => query.mentions(column.name()),
            Task::Expressions(items) => {
                items.iter().flat_map(|(_, item)| item).any(|item| item.mentions(column.name()))
            }
        };
        SourceColumn::ALL.into_iter().filter(is_mentioned).collect()
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Shape)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        let plan = match &self.0 {
            Task::Query { query, key } => bind::bind(query, schema).map_err(|refusal| blame(*key, &refusal)),
            Task::Expressions(items) => {
                plan_expressions(items, schema).map_err(|refusal| blame(Some("expressions"), &refusal))
            }
        }?;
        let output = Shape::Rows(plan.output.clone());
        Ok((plan, output))
    }

    fn apply(&mut self, plan: &mut Plan, input: Payload) -> Result<Outcome> {
        let Payload::Rows(rows) = input else { return Err(not_rows()) };
        Ok(plan.run(rows))
    }
}

fn plan_expressions(items: &[(String, Result<Item, Refusal>)], schema: &Schema) -> Result<Plan, Refusal> {
    let item = |(text, parsed): &(String, Result<Item, Refusal>)| match schema.index_of(text) {
        Some(_) => Ok(Item::Column { term: Term::leaf(Form::Name(vec![text.clone()])), alias: None }),
        None => parsed
            .clone()
            .map_err(|refusal| Refusal(format!("`{text}` is not a column or an expression: {refusal}"))),
    };
    let plan =
        bind::bind(&Query::over_input(items.iter().map(item).collect::<Result<_, _>>()?, None), schema)?;
    if plan.steps.len() > 1 || plan.output.fields.len() != items.len() {
        error::refuse!("each expression must give one value a row, which `unnest` and `*` do not");
    }
    Ok(plan)
}

fn not_rows() -> Error {
    Error::fatal("SQL takes rows; add a `decode` stage")
}

cofferdam_sdk::export_transform!(Sql);
