//! Matches columns to the fields of a message, once for each row schema.

use std::collections::{BTreeSet, HashMap};

use cofferdam_sdk::{DataType, Field as ColumnField, TimeUnit};

use super::leaf::Leaf;
use crate::schema::{Field, Id, Kind, Label, Model, UNKNOWN_COLUMN, WellKnown};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(String);

/// Writes a message from the columns of a row, a struct or a map.
pub struct MessagePlan {
    pub message: Id,
    /// In the order of their numbers.
    pub fields: Vec<FieldPlan>,
    /// For each oneof that has several columns, those.
    pub oneofs: Vec<Vec<usize>>,
    /// The column of bytes that holds unknown fields.
    pub unknown: Option<usize>,
}

pub struct FieldPlan {
    pub column: usize,
    pub number: u32,
    pub wire: u8,
    pub form: Form,
    pub on_null: OnNull,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Zero is left out.
    Implicit,
    Explicit,
    List {
        is_packed: bool,
    },
    Entries {
        has_distinct_keys: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnNull {
    Omit,
    /// It would read back as zero or empty.
    RejectUnlessAllowed,
    Reject,
}

pub enum Value {
    /// For a column in which every row is null.
    Nothing,
    Leaf(Leaf),
    /// A string with the value as it is printed.
    Spelled,
    Dictionary(Box<Value>),
    Message(MessagePlan),
    /// A message whose only field takes the column.
    Wrapped(Box<FieldPlan>),
    /// A message from the value as JSON.
    Json {
        message: Id,
        omits_nulls: bool,
    },
}

pub struct Planner<'a> {
    model: &'a Model,
    /// A derived schema has the columns' order, but not always their names.
    by_position: bool,
    omits_nulls: bool,
    /// Whether some column is meant to read back spelled otherwise, or with zero for null.
    pub respells: bool,
    pub timestamp_units: BTreeSet<TimeUnit>,
    /// Whether a struct gives the fields of a well-known type, which may then be out of its range.
    pub has_plain_well_known: bool,
}

impl<'a> Planner<'a> {
    pub fn new(model: &'a Model, by_position: bool, omits_nulls: bool) -> Self {
        Self {
            model,
            by_position,
            omits_nulls,
            respells: false,
            timestamp_units: BTreeSet::new(),
            has_plain_well_known: false,
        }
    }

    /// A key of one column goes into a message of one field, whatever their names.
    pub fn row(&mut self, id: Id, columns: &[ColumnField], is_key: bool) -> Result<MessagePlan, Misfit> {
        let is_alone = is_key && columns.len() == 1 && self.model[id].fields.len() == 1;
        self.message(id, columns, "", self.by_position || is_alone)
    }

    fn message(
        &mut self,
        id: Id,
        columns: &[ColumnField],
        path: &str,
        by_position: bool,
    ) -> Result<MessagePlan, Misfit> {
        let message = &self.model[id];
        let mut unmatched: HashMap<&str, &Field> =
            message.fields.iter().map(|field| (&*field.name, field)).collect();
        let (mut fields, mut unknown, mut oneofs) = (Vec::new(), None, HashMap::<_, Vec<_>>::new());
        for (index, column) in columns.iter().enumerate() {
            let path = if path.is_empty() { column.name.clone() } else { format!("{path}.{}", column.name) };
            let name =
                message.fields.get(index).filter(|_| by_position).map_or(&column.name, |field| &field.name);
            match unmatched.remove(name.as_str()) {
                Some(field) => {
                    field.oneof.into_iter().for_each(|oneof| oneofs.entry(oneof).or_default().push(index));
                    let mut plan = FieldPlan {
                        column: index,
                        ..self.field(field, column, &path, message.is_map_entry)?
                    };
                    if message.is_map_entry && plan.form == Form::Implicit {
                        plan.form = Form::Explicit;
                    }
                    fields.push(plan);
                }
                None if column.name == UNKNOWN_COLUMN && column.data_type == DataType::Bytes => {
                    unknown = Some(index)
                }
                None => {
                    return Err(Misfit(format!(
                        "`{}` has no field for the column `{path}`; add one, or leave the column out with SQL",
                        message.name
                    )));
                }
            }
        }
        let is_lacking =
            |field: &&Field| field.label == Label::Required && unmatched.contains_key(&*field.name);
        if let Some(field) = message.fields.iter().find(is_lacking) {
            return Err(Misfit(format!(
                "no column gives the required field `{}` of `{}`",
                field.name, message.name
            )));
        }
        fields.sort_by_key(|field| field.number);
        let mut oneofs: Vec<_> = oneofs.into_values().filter(|members| members.len() > 1).collect();
        oneofs.sort();
        Ok(MessagePlan { message: id, fields, oneofs, unknown })
    }

    fn field(
        &mut self,
        field: &Field,
        column: &ColumnField,
        path: &str,
        in_map: bool,
    ) -> Result<FieldPlan, Misfit> {
        let on_null = match field.label {
            _ if in_map => OnNull::Reject,
            Label::Required => OnNull::Reject,
            Label::Optional => OnNull::Omit,
            Label::Implicit | Label::Repeated if self.omits_nulls => OnNull::Omit,
            Label::Implicit | Label::Repeated => OnNull::RejectUnlessAllowed,
        };
        self.respells |= column.nullable && on_null == OnNull::Omit && field.label != Label::Optional;
        let (form, value) = match (field.label, column.data_type, &field.kind) {
            (_, DataType::Null, _) => (Form::Explicit, Value::Nothing),
            (Label::Repeated, DataType::List, _) => {
                (Form::List { is_packed: field.is_packed }, self.value(field, &column.children[0], path)?)
            }
            (Label::Repeated, DataType::Map, &Kind::Message(entry)) if self.is_key_and_value(entry) => {
                let form = Form::Entries { has_distinct_keys: self.model[entry].is_map_entry };
                (form, Value::Message(self.message(entry, &column.children, path, true)?))
            }
            (Label::Repeated, ..) => return Err(self.misfit(field, column, path, "repeated ")),
            (Label::Implicit, ..) => (Form::Implicit, self.value(field, column, path)?),
            _ => (Form::Explicit, self.value(field, column, path)?),
        };
        Ok(FieldPlan { column: 0, number: field.number, wire: field.wire, form, on_null, value })
    }

    fn is_key_and_value(&self, id: Id) -> bool {
        let entry = &self.model[id];
        entry.is_map_entry || entry.fields.iter().map(|field| field.name.as_str()).eq(["key", "value"])
    }

    /// One value of the field, whether or not it repeats.
    fn value(&mut self, field: &Field, column: &ColumnField, path: &str) -> Result<Value, Misfit> {
        use DataType::*;
        let leaf = Leaf::of(self.model, &field.kind).filter(|_| field.wire != crate::wire::GROUP);
        match (column.data_type, leaf, &field.kind) {
            (Null, ..) => Ok(Value::Nothing),
            (Dictionary, ..) => Ok(Value::Dictionary(self.value(field, &column.children[0], path)?.into())),
            (data_type, Some(leaf), _) if leaf.takes(data_type) => {
                if let Timestamp(unit) = data_type {
                    self.timestamp_units.insert(unit);
                }
                Ok(Value::Leaf(leaf))
            }
            (Uuid | Decimal { .. } | Date | Time(_) | Timestamp(_) | LocalTimestamp(_), _, Kind::String) => {
                Ok(Value::Spelled)
            }
            (.., &Kind::Message(id)) => {
                self.nested(id, column, path).unwrap_or_else(|| Err(self.misfit(field, column, path, "")))
            }
            _ => Err(self.misfit(field, column, path, "")),
        }
    }

    fn nested(&mut self, id: Id, column: &ColumnField, path: &str) -> Option<Result<Value, Misfit>> {
        let message = &self.model[id];
        let is_json = matches!(message.well_known, Some(WellKnown::Collection | WellKnown::Value));
        let wrapped = |planner: &mut Self, only: &Field| {
            planner.field(only, &ColumnField { nullable: false, ..column.clone() }, path, false).map(Box::new)
        };
        let has_own_columns = || {
            let is_own =
                |name: &str| name == UNKNOWN_COLUMN || message.fields.iter().any(|field| field.name == name);
            column.children.iter().all(|child| is_own(&child.name))
        };
        Some(match (column.data_type, message.fields.as_slice()) {
            (DataType::Struct, _) if !is_json || has_own_columns() => {
                self.has_plain_well_known |= message.well_known.is_some();
                self.message(id, &column.children, path, self.by_position).map(Value::Message)
            }
            (_, [only]) if message.well_known == Some(WellKnown::Wrapper) => {
                wrapped(self, only).map(Value::Wrapped)
            }
            (data_type, _) if is_json || data_type == DataType::Json => {
                self.respells |= data_type == DataType::Json;
                Ok(Value::Json { message: id, omits_nulls: self.omits_nulls })
            }
            (DataType::List | DataType::Map, [only]) if only.label == Label::Repeated => {
                wrapped(self, only).map(Value::Wrapped)
            }
            _ => return None,
        })
    }

    fn misfit(&self, field: &Field, column: &ColumnField, path: &str, label: &str) -> Misfit {
        Misfit(format!(
            "the column `{path}` is {}, which does not convert to {label}{}; change the field, or cast the column \
             with SQL",
            column.type_name(),
            self.model.type_name(&field.kind)
        ))
    }
}
