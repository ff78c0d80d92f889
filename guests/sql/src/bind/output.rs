//! The fields of a query's result.

use std::collections::HashSet;

use cofferdam_sdk::Field;

use super::Columns;
use crate::coerce::coerce;
use crate::error::{Result, refuse};
use crate::expr::Expr;
use crate::types::{HUGEINT, Kind, Type};

/// Only a column that is selected as it is keeps its id and its metadata.
pub fn column_type(name: &str, expr: &Expr) -> Type {
    let ty = expr.ty.clone().named(name);
    if expr.is_column() { ty } else { ty.without_identity() }
}

/// Casts the columns to types that rows can hold, and gives their fields.
pub fn storable(mut columns: Columns) -> Result<(Columns, Vec<Field>)> {
    let (mut fields, mut ids) = (Vec::new(), HashSet::new());
    for (name, expr) in &mut columns {
        if contains(&expr.ty, HUGEINT) {
            *expr = coerce(expr, without_hugeint(expr.ty.plain()))?;
        }
        fields.push(field(name, column_type(name, expr), &mut ids)?);
    }
    Ok((columns, fields))
}

fn contains(ty: &Type, kind: Kind) -> bool {
    ty.kind == kind || ty.children.iter().any(|child| contains(child, kind))
}

fn without_hugeint(ty: Type) -> Type {
    let kind = if ty.kind == HUGEINT { Kind::Decimal(38, 0) } else { ty.kind };
    Type { kind, children: ty.children.into_iter().map(without_hugeint).collect(), ..ty }
}

/// A column that is selected twice has its id the first time.
fn field(column: &str, ty: Type, ids: &mut HashSet<i32>) -> Result<Field> {
    let Some(data_type) = ty.kind.data_type() else {
        refuse!("`{column}` holds an INTERVAL, which no column can; take its epoch(), or cast it to VARCHAR");
    };
    if ty.kind == Kind::Map && ty.children[0].nullable {
        refuse!("`{column}` holds a map whose keys have no type; cast it");
    }
    let id = ty.id.filter(|id| ids.insert(*id));
    let children = ty.children.into_iter().map(|child| field(column, child, ids)).collect::<Result<_>>()?;
    Ok(Field { name: ty.name, data_type, nullable: ty.nullable, id, metadata: ty.metadata, children })
}
