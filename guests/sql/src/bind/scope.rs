//! What the names in an expression can mean.

use cofferdam_sdk::{Schema, SourceColumn};

use crate::error::{Result, refuse, unknown};
use crate::expr::Expr;
use crate::functions::{list, map};
use crate::plan::Unnest;
use crate::types::{Kind, TEXT};

/// The pseudo-column for the name of the records' type.
pub const RECORD_TYPE: &str = "_type";

#[derive(Clone)]
pub struct Binding {
    pub table: String,
    pub name: String,
    pub expr: Expr,
    /// `*` leaves it out.
    pub hidden: bool,
}

pub struct Scope {
    pub columns: Vec<Binding>,
    /// The select list's so far, which count where no column has the name.
    pub aliases: Vec<(String, Expr)>,
    /// Those of enclosing lambdas, the innermost last.
    pub parameters: Vec<(String, Expr)>,
    /// The rounds of `unnest` that the select list needs. None wherever `unnest` is not allowed.
    pub unnests: Option<Vec<Unnest>>,
    /// Lists that advance together may end early, and so give nulls.
    pub pads_elements: bool,
    record_type: Expr,
    slots: usize,
}

impl Scope {
    pub fn new(input: &Schema, columns: Vec<Binding>, slots: usize) -> Self {
        let record_type = Expr::constant(&input.metadata(Schema::RECORD_TYPE).into(), TEXT);
        Self {
            columns,
            aliases: Vec::new(),
            parameters: Vec::new(),
            unnests: None,
            pads_elements: false,
            record_type,
            slots,
        }
    }

    /// Returns the first.
    pub fn new_slots(&mut self, count: usize) -> usize {
        self.slots += count;
        self.slots - count
    }

    pub fn resolve(&self, parts: &[String]) -> Result<Expr> {
        self.resolve_with_name(parts).map(|(expr, _)| expr)
    }

    /// The last part of a name, in the letter case that the schema gives it.
    pub fn spelling(&self, parts: &[String]) -> Result<String> {
        self.resolve_with_name(parts).map(|(_, name)| name)
    }

    fn resolve_with_name(&self, parts: &[String]) -> Result<(Expr, String)> {
        let (mut expr, mut name, fields) = self.resolve_start(parts)?;
        for field in fields {
            let known = expr.ty.position(field).filter(|_| expr.kind() == Kind::Struct);
            name = known.map_or(field, |at| &expr.ty.children[at].name).clone();
            expr = map::field(&expr, field)?;
        }
        Ok((expr, name))
    }

    /// What the name begins with, what that is called, and the fields that follow it.
    fn resolve_start<'a>(&self, parts: &'a [String]) -> Result<(Expr, String, &'a [String])> {
        let (first, rest) = (&parts[0], &parts[1..]);
        let among = |named: &[(String, Expr)]| {
            named.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(first)).cloned()
        };
        let column =
            |at: usize, fields| (self.columns[at].expr.clone(), self.columns[at].name.clone(), fields);
        if let Some((name, parameter)) = among(&self.parameters) {
            return Ok((parameter, name, rest));
        }
        if let Some(second) = rest.first()
            && let Some(at) = find(&self.columns, Some(first), second)?
        {
            return Ok(column(at, &rest[1..]));
        }
        if let Some(at) = find(&self.columns, None, first)? {
            return Ok(column(at, rest));
        }
        if let Some((name, aliased)) = among(&self.aliases) {
            return Ok((aliased, name, rest));
        }
        if first.eq_ignore_ascii_case(RECORD_TYPE) {
            return Ok((self.record_type.clone(), RECORD_TYPE.to_owned(), rest));
        }
        if SourceColumn::named(first).is_some() {
            refuse!("`{first}` is not known here; if there is an inner query, select it there");
        }
        let is_table = self.columns.iter().any(|column| column.table.eq_ignore_ascii_case(first));
        let names = self
            .columns
            .iter()
            .map(|column| &column.name)
            .chain(self.parameters.iter().map(|(name, _)| name));
        let names: Vec<&str> = names.map(String::as_str).collect();
        Err(unknown("column", rest.first().filter(|_| is_table).unwrap_or(first), &names))
    }

    /// The elements of a list in the select list. With `recursive`, those of lists within it.
    pub fn unnest(&mut self, list: &Expr, recursive: bool) -> Result<Expr> {
        let (list, _) = list::as_list("unnest", list)?;
        let (slot, level, item) = (self.new_slots(1), list.level, list.ty.children[0].clone());
        let Some(rounds) = &mut self.unnests else {
            refuse!("`unnest` belongs in FROM or in the select list, outside CASE and lambdas");
        };
        rounds.resize_with(rounds.len().max(level + 1), Unnest::default);
        rounds[level].lists.push((list, slot));
        let nullable = item.nullable || self.pads_elements;
        let element = Expr::slot(slot, item.with_nulls(nullable), level + 1);
        if recursive && element.kind() == Kind::List { self.unnest(&element, true) } else { Ok(element) }
    }
}

/// Case counts only between columns that differ in nothing else.
pub fn find(columns: &[Binding], table: Option<&String>, name: &str) -> Result<Option<usize>> {
    for same in [str::eq, str::eq_ignore_ascii_case] {
        let is_it = |column: &Binding| {
            same(&column.name, name) && table.is_none_or(|table| column.table.eq_ignore_ascii_case(table))
        };
        let mut found = (0..columns.len()).filter(|&at| is_it(&columns[at]));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => {
                refuse!("`{name}` could be either of two columns; put its table's name before it")
            }
            (Some(at), None) => return Ok(Some(at)),
            _ => {}
        }
    }
    Ok(None)
}
