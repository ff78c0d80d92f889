//! Binds a query to a schema: resolves its names, checks its types, and lays out its steps.

mod output;
mod scope;
mod term;

use std::collections::HashSet;
use std::sync::Arc;

use cofferdam_sdk::{Schema, SourceColumn};

use self::scope::{Binding, RECORD_TYPE, Scope, find};
use crate::coerce::condition;
use crate::error::{Result, refuse, unknown};
use crate::expr::{Expr, Op};
use crate::functions::{list, map};
use crate::plan::{Plan, Step, Unnest};
use crate::syntax::{Alias, Form, FromUnnest, Item, Query, Star, Term};
use crate::types::{BIGINT, BOOLEAN, Kind, Type};

type Columns = Vec<(String, Expr)>;

pub fn bind(query: &Query, input: &Schema) -> Result<Plan> {
    let mut steps = Vec::new();
    let (columns, fields) = match select(query, input, &mut steps) {
        Ok(columns) => output::storable(columns)?,
        // The query is for records of another type, and need not fit these.
        Err(_) if excludes_type(query, input) => {
            steps = vec![Step::Filter(Expr::constant(&false.into(), BOOLEAN))];
            Default::default()
        }
        Err(refusal) => return Err(refusal),
    };
    steps.push(Step::Project(columns));
    Ok(Plan { steps, output: Arc::new(Schema { fields, metadata: input.metadata.clone() }) })
}

/// Whether a WHERE lets no row through on account of `_type` alone.
fn excludes_type(query: &Query, input: &Schema) -> bool {
    let excludes = |filter: &Term| {
        let verdict = Scope::new(input, Vec::new(), 0).bind(filter).and_then(|verdict| condition(&verdict));
        filter.mentions(RECORD_TYPE)
            && verdict.is_ok_and(|verdict| verdict.as_constant().is_some_and(|value| !value.is_true()))
    };
    input.index_of(RECORD_TYPE).is_none()
        && (query.filter.as_ref().is_some_and(excludes)
            || query.inner.as_ref().is_some_and(|inner| excludes_type(inner, input)))
}

/// Adds all steps but the last, and returns the columns for that one.
fn select(query: &Query, input: &Schema, steps: &mut Vec<Step>) -> Result<Columns> {
    let types: Vec<Type> = match &query.inner {
        None => input.fields.iter().map(Type::from).collect(),
        Some(inner) => {
            let columns = select(inner, input, steps)?;
            let types = columns.iter().map(|(name, expr)| output::column_type(name, expr)).collect();
            steps.push(Step::Project(columns));
            types
        }
    };
    let slots = types.len();
    let columns = types.into_iter().enumerate().map(|(slot, ty)| source_binding(slot, ty)).collect();
    let mut scope = Scope::new(input, under_alias(columns, &query.table)?, slots);
    for from in &query.unnests {
        steps.push(Step::Unnest(unnest(&mut scope, from)?));
    }

    let (mut columns, mut unnests) = select_list(&mut scope, &query.items)?;
    if unnests.iter().any(|round| round.lists.len() > 1) {
        scope.pads_elements = true;
        (columns, unnests) = select_list(&mut scope, &query.items)?;
    }
    if let Some(filter) = &query.filter {
        add_filter(steps, &condition(&scope.bind(filter)?)?)?;
    }
    steps.extend(unnests.into_iter().map(Step::Unnest));
    Ok(with_unique_names(columns))
}

fn select_list(scope: &mut Scope, items: &[Item]) -> Result<(Columns, Vec<Unnest>)> {
    (scope.unnests, scope.aliases) = (Some(Vec::new()), Vec::new());
    let mut columns = Vec::new();
    for item in items {
        match item {
            Item::Star(star) => columns.extend(expand(scope, star)?),
            Item::Column { term, alias } => columns.extend(column(scope, term, alias.as_ref())?),
        }
        if columns.len() > Schema::MAX_FIELDS {
            refuse!("a query may have at most {} columns", Schema::MAX_FIELDS);
        }
    }
    Ok((columns, scope.unnests.take().unwrap_or_default()))
}

fn source_binding(slot: usize, mut ty: Type) -> Binding {
    let hidden = ty.metadata.iter().any(|(key, _)| key == SourceColumn::MARK);
    ty.metadata.retain(|(key, _)| key != SourceColumn::MARK);
    Binding { table: String::new(), name: ty.name.clone(), expr: Expr::slot(slot, ty, 0), hidden }
}

fn under_alias(mut columns: Vec<Binding>, alias: &Alias) -> Result<Vec<Binding>> {
    if alias.columns.len() > columns.iter().filter(|column| !column.hidden).count() {
        refuse!("`{}` names more columns than it has", alias.name);
    }
    columns.iter_mut().for_each(|column| column.table.clone_from(&alias.name));
    columns.iter_mut().zip(&alias.columns).for_each(|(column, name)| column.name.clone_from(name));
    Ok(columns)
}

fn unnest(scope: &mut Scope, from: &FromUnnest) -> Result<Unnest> {
    let (list, _) = list::as_list("UNNEST", &scope.bind(&from.list)?)?;
    let (slot, item) = (scope.new_slots(2), list.ty.children[0].clone());
    let binding = |name: &str, slot, mut ty: Type| {
        ty.nullable |= from.keep_empty;
        Binding { table: String::new(), name: name.to_owned(), expr: Expr::slot(slot, ty, 0), hidden: false }
    };
    let mut columns = vec![binding(&from.alias.name, slot, item)];
    columns.extend(from.ordinality.then(|| binding("ordinality", slot + 1, BIGINT.into())));
    scope.columns.extend(under_alias(columns, &from.alias)?);
    Ok(Unnest {
        lists: vec![(list, slot)],
        ordinality: from.ordinality.then_some(slot + 1),
        keep_empty: from.keep_empty,
    })
}

/// A condition that is not light gets a step of its own, so that it sees only the rows that are left.
fn add_filter(steps: &mut Vec<Step>, condition: &Expr) -> Result<()> {
    if condition.level > 0 {
        refuse!("WHERE cannot use the select list's `unnest`; move the UNNEST to FROM");
    }
    match condition.op {
        Op::And if !condition.light => condition.args.iter().try_for_each(|part| add_filter(steps, part))?,
        _ => steps.push(Step::Filter(condition.clone())),
    }
    Ok(())
}

fn column(scope: &mut Scope, term: &Term, alias: Option<&String>) -> Result<Columns> {
    let expr = match term.form {
        Form::Unnest { recursive } => {
            let mut expr = scope.bind(&term.args[0])?;
            let spreads = recursive || expr.kind() == Kind::Struct;
            if expr.kind() != Kind::Struct {
                expr = scope.unnest(&expr, recursive)?;
            }
            if spreads && expr.kind() == Kind::Struct {
                return Ok(spread(&expr, recursive));
            }
            expr
        }
        _ => scope.bind(term)?,
    };
    let name = match (alias, &term.form) {
        (Some(alias), _) => {
            scope.aliases.push((alias.clone(), expr.clone()));
            alias.clone()
        }
        (None, Form::Name(parts)) => scope.spelling(parts)?,
        _ => term.to_string(),
    };
    Ok(vec![(name, expr)])
}

fn spread(expr: &Expr, recursive: bool) -> Columns {
    let each = |(name, field): (String, Expr)| {
        if recursive && field.kind() == Kind::Struct { spread(&field, true) } else { vec![(name, field)] }
    };
    map::fields(expr).into_iter().flat_map(each).collect()
}

fn expand(scope: &mut Scope, star: &Star) -> Result<Columns> {
    let of_table = |table: &str| scope.columns.iter().any(|column| column.table.eq_ignore_ascii_case(table));
    let visible = scope.columns.iter().filter(|column| !column.hidden).cloned();
    let mut columns: Vec<Binding> = match &star.of {
        None => visible.collect(),
        Some(Term { form: Form::Name(parts), .. }) if parts.len() == 1 && of_table(&parts[0]) => {
            let columns: Vec<_> =
                visible.filter(|column| column.table.eq_ignore_ascii_case(&parts[0])).collect();
            match columns.as_slice() {
                // In `UNNEST(events) AS e`, `e.*` means the fields.
                [only] if only.name == only.table && only.expr.kind() == Kind::Struct => {
                    fields_of(&only.expr)?
                }
                _ => columns,
            }
        }
        Some(term) => fields_of(&scope.bind(term)?)?,
    };
    let place = |columns: &[Binding], table: Option<&String>, name: &str| {
        let names = || columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>();
        find(columns, table, name)?.ok_or_else(|| unknown("column", name, &names()))
    };
    for parts in &star.exclude {
        let Some((name, table)) = parts.split_last() else { continue };
        columns.remove(place(&columns, table.last(), name)?);
    }
    for (name, term) in &star.replace {
        let at = place(&columns, None, name)?;
        columns[at].expr = scope.bind(term)?;
    }
    let places: Vec<usize> =
        star.rename.iter().map(|(old, _)| place(&columns, None, old)).collect::<Result<_>>()?;
    places.into_iter().zip(&star.rename).for_each(|(at, (_, new))| columns[at].name.clone_from(new));
    if columns.is_empty() && !star.exclude.is_empty() {
        refuse!("EXCLUDE leaves no column");
    }
    Ok(columns.into_iter().map(|column| (column.name, column.expr)).collect())
}

fn fields_of(expr: &Expr) -> Result<Vec<Binding>> {
    if expr.kind() != Kind::Struct {
        refuse!("`.*` takes a table or a struct, not {}", expr.ty);
    }
    let binding = |(name, expr)| Binding { table: String::new(), name, expr, hidden: false };
    Ok(map::fields(expr).into_iter().map(binding).collect())
}

/// A name that is taken gets `_1`, or the first higher number that is free.
fn with_unique_names(mut columns: Columns) -> Columns {
    let written: HashSet<String> = columns.iter().map(|(name, _)| name.clone()).collect();
    let mut taken = HashSet::new();
    for (name, _) in &mut columns {
        if taken.contains(name) {
            let mut numbered = (1..).map(|number| format!("{name}_{number}"));
            *name = numbered.find(|new| !taken.contains(new) && !written.contains(new)).unwrap_or_default();
        }
        taken.insert(name.clone());
    }
    columns
}
