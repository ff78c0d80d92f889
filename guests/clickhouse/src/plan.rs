//! Matches the rows' columns with the table's, by name, and makes a block of rows.

use std::collections::{HashMap, HashSet};

use cityhash_rs::cityhash_102_128;
use cofferdam_sdk::{DataType, Field, Reject, Rows, Schema, changes};

use crate::native::{self, Misfit, Writer};
use crate::sql::identifier;
use crate::table::{Filling, TableColumn};
use crate::types::{ColumnType, Form};

#[derive(Debug, Clone, Copy, Default)]
pub struct Rules {
    pub ignores_unknown: bool,
    pub null_as_empty: bool,
    /// Whether the server can put a column's default in place of a null.
    pub null_as_default: bool,
    /// Whether a delete is stored with no more than its key, which is marked.
    pub blanks_deletes: bool,
}

pub struct Plan {
    /// In the table's order.
    pub bindings: Vec<Binding>,
    /// Equal for plans whose blocks can share an INSERT.
    pub digest: u64,
    /// What the user should know, though it stops nothing.
    pub remarks: Vec<String>,
    /// The index of the rows' column that marks the deletes to blank.
    deletes: Option<usize>,
}

pub struct Binding {
    pub column: TableColumn,
    /// The column's type, or that with room for the nulls that stand for its default.
    pub sent_as: ColumnType,
    /// The index among the rows' columns.
    source: usize,
    writer: Writer,
    /// Whether a delete has a value for it.
    counts_in_deletes: bool,
}

/// Where a table's column finds its values: a column of the rows, and perhaps a field of its items.
type Source = (usize, Option<usize>);

/// The server stores `Nested(a, b)` named `n` as the arrays `n.a` and `n.b`, which a list of structs fills.
fn sources(schema: &Schema, columns: &[TableColumn]) -> HashMap<String, Source> {
    let names: HashSet<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let mut sources = HashMap::new();
    for (index, field) in schema.fields.iter().enumerate() {
        if names.contains(field.name.as_str()) {
            sources.insert(field.name.clone(), (index, None));
            continue;
        }
        for (member, inner) in members(field).iter().enumerate() {
            let name = format!("{}.{}", field.name, inner.name);
            if names.contains(name.as_str()) {
                sources.entry(name).or_insert((index, Some(member)));
            }
        }
    }
    sources
}

fn members(field: &Field) -> &[Field] {
    match (field.data_type, field.children.as_slice()) {
        (DataType::List, [item]) if item.data_type == DataType::Struct => &item.children,
        _ => &[],
    }
}

/// The rows' columns that no column of the table takes anything from.
pub fn unmatched<'a>(schema: &'a Schema, columns: &[TableColumn]) -> Vec<&'a Field> {
    let used: HashSet<usize> = sources(schema, columns).values().map(|source| source.0).collect();
    schema
        .fields
        .iter()
        .enumerate()
        .filter(|(index, _)| !used.contains(index))
        .map(|(_, field)| field)
        .collect()
}

/// The names of all that would be left out, parts of `Nested` columns included.
fn homeless(schema: &Schema, sources: &HashMap<String, Source>) -> Vec<String> {
    let used: HashSet<&Source> = sources.values().collect();
    let mut names = Vec::new();
    for (index, field) in
        schema.fields.iter().enumerate().filter(|(index, _)| !used.contains(&(*index, None)))
    {
        let all = members(field).iter().enumerate();
        let left: Vec<_> = all.filter(|(member, _)| !used.contains(&(index, Some(*member)))).collect();
        if left.len() == members(field).len() {
            names.push(field.name.clone());
        } else {
            names.extend(left.iter().map(|(_, member)| format!("{}.{}", field.name, member.name)));
        }
    }
    names
}

impl Plan {
    /// As it stands in an INSERT.
    pub fn column_list(&self) -> String {
        Vec::from_iter(self.bindings.iter().map(|binding| identifier(&binding.column.name))).join(", ")
    }

    pub fn new(schema: &Schema, columns: &[TableColumn], rules: Rules) -> Result<Self, Misfit> {
        let sources = sources(schema, columns);
        let homeless = homeless(schema, &sources);
        if !homeless.is_empty() && !rules.ignores_unknown {
            let alike = columns.iter().find(|column| column.name.eq_ignore_ascii_case(&homeless[0]));
            let hint = alike.map(|alike| format!(" (it has `{}`, and letter case counts)", alike.name));
            return Err(Misfit(format!(
                "it has no column {}{}; add it there, or set `schema_changes` to `add_columns` or `ignore`",
                some_of(&homeless),
                hint.unwrap_or_default()
            )));
        }
        let (mut bindings, mut computed, mut zeroed) = (Vec::new(), Vec::new(), Vec::new());
        for column in columns {
            match (sources.get(&column.name), &column.filling) {
                (Some(_), Filling::Computed) => computed.push(column.name.clone()),
                (Some(&source), _) => bindings.push(
                    Binding::new(schema, source, column, rules)
                        .map_err(|misfit| Misfit(format!("column `{}`: {misfit}", column.name)))?,
                ),
                (None, Filling::Blank) if !ColumnType::parse(&column.type_name).is_nullable() => {
                    zeroed.push(column.name.clone());
                }
                (None, _) => {}
            }
        }
        if bindings.is_empty() {
            return Err(Misfit("none of the rows' columns can be written there".into()));
        }
        let remarks = [
            (homeless, "the rows' values are left out, as `schema_changes: ignore` asks, for"),
            (computed, "the rows' values are left out, since the server computes its own, for"),
            (
                zeroed,
                "the server stores zeros or empty values, since neither the rows nor a default have any, in",
            ),
        ];
        let remarks = remarks.iter().filter(|(names, _)| !names.is_empty());
        let remarks = remarks.map(|(names, remark)| format!("{remark} {}", some_of(names))).collect();
        let mut identity = Vec::new();
        for Binding { column, sent_as, .. } in &bindings {
            let default = if let Filling::Default(expression) = &column.filling { expression } else { "" };
            for text in [&column.name, &column.type_name, &sent_as.name, default] {
                native::write_string(&mut identity, text.as_bytes());
            }
        }
        let deletes = schema.index_of(changes::DELETED).filter(|_| rules.blanks_deletes);
        Ok(Self { bindings, digest: cityhash_102_128(&identity) as u64, remarks, deletes })
    }

    pub fn nulls_are_defaults(&self) -> bool {
        self.bindings.iter().any(|binding| binding.sent_as.name != binding.column.type_name)
    }

    /// Appends one block, of all the rows that fit. The rejects ascend.
    pub fn write_block(&self, rows: &Rows, out: &mut Vec<u8>) -> Vec<Reject> {
        if rows.len == 0 {
            return Vec::new();
        }
        let (start, mut rejects) = (out.len(), Vec::new());
        let mut rejected = vec![false; rows.len];
        native::write_length(out, self.bindings.len());
        native::write_length(out, rows.len);
        let living =
            self.deletes.map(|index| Vec::from_iter(rows.columns[index].values.iter().map(|bits| !bits)));
        for Binding { column, sent_as, source, writer, counts_in_deletes } in &self.bindings {
            let wanted = living.as_deref().filter(|_| !counts_in_deletes);
            native::write_string(out, column.name.as_bytes());
            native::write_string(out, sent_as.name.as_bytes());
            native::write_prefix(sent_as, out);
            for fault in writer.write(&rows.columns[*source], wanted, out) {
                if !std::mem::replace(&mut rejected[fault.row], true) {
                    rejects.push(Reject::new(fault.row, fault.reason).in_column(&column.name));
                }
            }
        }
        if !rejects.is_empty() {
            // Starting over keeps the loops above free of any thought for rows to skip.
            out.truncate(start);
            let more = self.write_block(&rows.take(&Reject::survivors(&rejects, rows.len)), out);
            assert!(more.is_empty(), "whether a row fits does not depend on the other rows");
            rejects.sort_by_key(|reject| reject.index);
        }
        rejects
    }
}

impl Binding {
    fn new(
        schema: &Schema,
        (source, member): Source,
        column: &TableColumn,
        rules: Rules,
    ) -> Result<Self, Misfit> {
        let (field, mut sent_as) = (&schema.fields[source], ColumnType::parse(&column.type_name));
        let mut null_is_empty = false;
        if let (Filling::Default(expression), true) = (&column.filling, field.nullable) {
            null_is_empty =
                matches!(sent_as.form, Form::Array(_)) && matches!(expression.as_str(), "[]" | "map()");
            sent_as = sent_as.or_null().filter(|_| rules.null_as_default).unwrap_or(sent_as);
        }
        let mut writer = match member {
            None => Writer::new(field, &sent_as, rules)?,
            Some(member) => Writer::for_member(field, member, &sent_as, rules)?,
        };
        if null_is_empty {
            writer.take_null_as_empty();
        }
        let counts_in_deletes =
            field.metadata(changes::KEY_MARK).is_some() || changes::is_about_change(&field.name);
        Ok(Self { column: column.clone(), sent_as, source, writer, counts_in_deletes })
    }
}

fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 8;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    format!("`{}`{more}", names[..names.len().min(SHOWN)].join("`, `"))
}
