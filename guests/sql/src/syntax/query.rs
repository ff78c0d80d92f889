//! Lowers sqlparser's queries, and refuses those that need more than one record at a time.

use sqlparser::ast::{
    self, ExcludeSelectItem, Expr, FunctionArg, FunctionArgExpr, GroupByExpr, JoinConstraint, JoinOperator,
    RenameSelectItem, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias,
    TableFactor, Value, WildcardAdditionalOptions,
};

use super::term::{self, name_parts};
use super::{Alias, Form, FromUnnest, Item, Query, Star, Term};
use crate::error::{Result, refuse};

const MAX_QUERIES: usize = 64;

/// `named` are the queries of enclosing `WITH` clauses.
pub fn lower(query: &ast::Query, named: &[(Alias, Query)]) -> Result<Query> {
    refuse_any(&[
        (query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
        (query.order_by.is_some(), "ORDER BY"),
        (query.limit_clause.is_some() || query.fetch.is_some(), "LIMIT or OFFSET"),
        (!query.locks.is_empty() || query.for_clause.is_some() || !query.pipe_operators.is_empty(), "FOR"),
    ])?;
    let mut named = named.to_vec();
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        if named.len() >= MAX_QUERIES {
            refuse!("WITH may name at most {MAX_QUERIES} queries");
        }
        named.push((alias(Some(&table.alias), ""), lower(&table.query, &named)?));
    }
    match &*query.body {
        SetExpr::Select(body) => select(body, &named),
        SetExpr::Query(inner) => lower(inner, &named),
        SetExpr::SetOperation { op, .. } => {
            refuse!("{op} is not supported, because a transform sees one record at a time")
        }
        _ => refuse!("a transform is a SELECT from `input`"),
    }
}

fn refuse_any(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => refuse!(
            "{clause} is not supported, because a transform sees one record at a time; \
             do that in the destination"
        ),
        None => Ok(()),
    }
}

fn select(select: &ast::Select, named: &[(Alias, Query)]) -> Result<Query> {
    let grouped = !matches!(&select.group_by, GroupByExpr::Expressions(by, _) if by.is_empty());
    let sorted =
        !(select.sort_by.is_empty() && select.cluster_by.is_empty() && select.distribute_by.is_empty());
    refuse_any(&[
        (
            select.distinct.as_ref().is_some_and(|distinct| !matches!(distinct, ast::Distinct::All)),
            "DISTINCT",
        ),
        (grouped, "an aggregate with GROUP BY"),
        (select.having.is_some(), "an aggregate with HAVING"),
        (select.qualify.is_some() || !select.named_window.is_empty(), "a window"),
        (select.top.is_some(), "TOP"),
        (sorted, "sorting"),
    ])?;
    let foreign = select.into.is_some() || select.prewhere.is_some() || select.exclude.is_some();
    if foreign || !select.lateral_views.is_empty() || !select.connect_by.is_empty() {
        refuse!("a SELECT may have only FROM and WHERE");
    }
    let mut relations = Vec::new();
    for table in &select.from {
        relations.push((&table.relation, false));
        for join in &table.joins {
            relations.push((&join.relation, keeps_empty(&join.join_operator)?));
        }
    }
    let Some(((first, _), rest)) = relations.split_first() else { refuse!("the query needs `FROM input`") };
    let (inner, table) = source(first, named)?;
    if std::iter::successors(inner.as_deref(), |query| query.inner.as_deref()).count() > MAX_QUERIES {
        refuse!("queries may be nested at most {MAX_QUERIES} deep");
    }
    let unnests =
        rest.iter().map(|(relation, keep_empty)| unnest(relation, *keep_empty)).collect::<Result<_>>()?;
    let items = match select.flavor {
        SelectFlavor::FromFirstNoSelect => vec![Item::Star(Star::default())],
        _ => select.projection.iter().map(item).collect::<Result<_>>()?,
    };
    Ok(Query {
        inner,
        table,
        unnests,
        filter: select.selection.as_ref().map(term::lower).transpose()?,
        items,
    })
}

fn no_joins<T>() -> Result<T> {
    refuse!(
        "joins are not supported, because a transform sees one record at a time; only UNNEST may \
         follow `input`, after a comma, CROSS JOIN, or LEFT JOIN with ON true"
    )
}

fn keeps_empty(join: &JoinOperator) -> Result<bool> {
    let always = |constraint: &JoinConstraint| {
        let JoinConstraint::On(Expr::Value(condition)) = constraint else { return false };
        condition.value == Value::Boolean(true)
    };
    match join {
        JoinOperator::CrossJoin(JoinConstraint::None) => Ok(false),
        JoinOperator::Join(on) | JoinOperator::Inner(on) if always(on) => Ok(false),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) if always(on) => Ok(true),
        _ => no_joins(),
    }
}

fn alias(written: Option<&TableAlias>, default: &str) -> Alias {
    let columns =
        written.iter().flat_map(|alias| &alias.columns).map(|column| column.name.value.clone()).collect();
    Alias { name: written.map_or(default, |alias| &alias.name.value).to_owned(), columns }
}

fn source(relation: &TableFactor, named: &[(Alias, Query)]) -> Result<(Option<Box<Query>>, Alias)> {
    match relation {
        TableFactor::Table {
            name, alias: written, args: None, sample: None, with_ordinality: false, ..
        } => {
            let name = name_parts(name).join(".");
            let mut table = alias(written.as_ref(), &name);
            match named.iter().rfind(|(known, _)| known.name.eq_ignore_ascii_case(&name)) {
                Some((known, query)) => {
                    table.columns.extend(known.columns.iter().skip(table.columns.len()).cloned());
                    Ok((Some(Box::new(query.clone())), table))
                }
                None if name.eq_ignore_ascii_case(Query::INPUT) => Ok((None, table)),
                None => refuse!("there is no table `{name}`; a transform reads only `input`"),
            }
        }
        TableFactor::Derived { subquery, alias: written, sample: None, .. } => {
            Ok((Some(Box::new(lower(subquery, named)?)), alias(written.as_ref(), "")))
        }
        _ => refuse!("FROM must begin with `input`, or with a query of it"),
    }
}

fn unnest(relation: &TableFactor, keep_empty: bool) -> Result<FromUnnest> {
    let (name, args, written, ordinality) = match relation {
        TableFactor::Table { name, args: Some(args), alias, with_ordinality, sample: None, .. } => {
            (name, &args.args, alias, with_ordinality)
        }
        TableFactor::Function { name, args, alias, with_ordinality, .. } => {
            (name, args, alias, with_ordinality)
        }
        _ => return no_joins(),
    };
    if !name_parts(name).join(".").eq_ignore_ascii_case("unnest") {
        return no_joins();
    }
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))] = args.as_slice() else {
        refuse!("UNNEST in FROM takes one list");
    };
    Ok(FromUnnest {
        list: term::lower(list)?,
        alias: alias(written.as_ref(), "unnest"),
        ordinality: *ordinality,
        keep_empty,
    })
}

pub fn item(item: &SelectItem) -> Result<Item> {
    match item {
        SelectItem::UnnamedExpr(expr) => Ok(Item::Column { term: term::lower(expr)?, alias: None }),
        SelectItem::ExprWithAlias { expr, alias } => {
            Ok(Item::Column { term: term::lower(expr)?, alias: Some(alias.value.clone()) })
        }
        SelectItem::ExprWithAliases { .. } => refuse!("a column has one name"),
        SelectItem::Wildcard(options) => star(None, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            star(Some(Term::leaf(Form::Name(name_parts(name)))), options)
        }
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), options) => {
            star(Some(term::lower(expr)?), options)
        }
    }
}

fn star(of: Option<Term>, options: &WildcardAdditionalOptions) -> Result<Item> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let renamed = match &options.opt_rename {
        Some(RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
        Some(RenameSelectItem::Multiple(pairs)) => pairs,
        None => &[],
    };
    let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items);
    Ok(Item::Star(Star {
        of,
        exclude: excluded.iter().map(name_parts).collect(),
        replace: replaced
            .map(|item| Ok((item.column_name.value.clone(), term::lower(&item.expr)?)))
            .collect::<Result<_>>()?,
        rename: renamed.iter().map(|pair| (pair.ident.value.clone(), pair.alias.value.clone())).collect(),
    }))
}
