//! The columns that records are read into, and what reading each one needs.

use std::sync::Arc;

use cofferdam_sdk::{DataType, Field, Layout, Schema};
use cofferdam_spelling::{Declared, Scalar};

use super::options::UnknownFields;
use crate::syntax::Keys;

/// The column of records that are not objects.
const VALUE_COLUMN: &str = "value";
/// The column that `unknown_fields: keep` adds.
pub const UNKNOWN_COLUMN: &str = "_unknown";

/// What a schema or inference says of records.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RowType {
    pub fields: Vec<Field>,
    /// Whether even an object is the value of the only column.
    pub is_single_value: bool,
}

impl RowType {
    /// The row of a record of this type.
    pub fn of(record: Field) -> Self {
        match record.data_type {
            DataType::Struct => Self { fields: record.children, is_single_value: false },
            _ => Self { fields: vec![Field { name: VALUE_COLUMN.into(), ..record }], is_single_value: true },
        }
    }
}

pub struct Table {
    pub schema: Arc<Schema>,
    /// Has a child for each column but the one of unknown fields.
    pub root: Node,
    pub is_single_value: bool,
    pub unknown_fields: UnknownFields,
    pub is_inferred: bool,
}

#[derive(Default)]
pub struct Node {
    pub children: Vec<Node>,
    /// A struct's fields, and after them the undeclared keys that it has met.
    pub keys: Keys,
    /// For each of those undeclared keys, the number of the last object that had it.
    pub met_in: Vec<u64>,
    /// For a struct: its own name and those above it, each with a dot after it.
    pub prefix: String,
    pub scalar: Option<Scalar>,
    pub has_pattern: bool,
    /// Whether the user asked for a float, and so for rounding.
    pub may_round: bool,
    pub null_bytes: usize,
}

impl Table {
    /// Each of `declared` replaces the row's column of its name, or is added.
    pub fn new(row: &RowType, declared: &[Declared], unknown_fields: UnknownFields) -> Result<Self, String> {
        let mut root = Node::default();
        let mut fields = row.fields.clone();
        for field in &fields {
            root.keys.add(&field.name);
            root.children.push(Node::new(field, None, false, "")?);
        }
        for Declared { field, pattern } in declared {
            let node = Node::new(field, pattern.as_deref(), true, "")?;
            match root.keys.index_of(field.name.as_bytes()) {
                Some(index) => (fields[index], root.children[index]) = (field.clone(), node),
                None => {
                    root.keys.add(&field.name);
                    root.children.push(node);
                    fields.push(field.clone());
                }
            }
        }
        if row.is_single_value && fields.len() != 1 {
            return Err("each record is one value, so there must be exactly one column".into());
        }
        root.null_bytes = root.children.iter().map(|child| child.null_bytes).sum();
        if unknown_fields == UnknownFields::Keep {
            let mut name = UNKNOWN_COLUMN.to_owned();
            while root.keys.index_of(name.as_bytes()).is_some() {
                name.push('_');
            }
            fields.push(Field::new(name, DataType::Json).nullable());
        }
        let schema = Schema::new(fields);
        if schema.flatten().len() > Schema::MAX_FIELDS {
            return Err(format!("there are more than {} fields", Schema::MAX_FIELDS));
        }
        let is_single_value = row.is_single_value;
        Ok(Self { schema: schema.into(), root, is_single_value, unknown_fields, is_inferred: false })
    }
}

impl Node {
    fn new(field: &Field, pattern: Option<&str>, may_round: bool, prefix: &str) -> Result<Self, String> {
        let mut node = Self { has_pattern: pattern.is_some(), may_round, ..Self::default() };
        if field.data_type.is_nested() && pattern.is_none() {
            // Only messages show it, and whole names at every level would multiply a schema's size.
            node.prefix = prefix.chars().chain(field.name.chars()).take(200).chain(['.']).collect();
        } else {
            let scalar = Scalar::new(field.data_type, b'.', pattern);
            node.scalar = Some(scalar.map_err(|fault| format!("column `{}`: {fault}", field.name))?);
        }
        for child in &field.children {
            node.children.push(Self::new(child, None, may_round, &node.prefix)?);
            if field.data_type == DataType::Struct {
                node.keys.add(&child.name);
            }
        }
        node.null_bytes = null_bytes(field);
        Ok(node)
    }
}

/// What a null takes as columns. Every field counts for something, since it takes time too.
pub fn null_bytes(field: &Field) -> usize {
    match field.data_type.layout() {
        Layout::Fixed(width) => width.max(4),
        Layout::Fields => field.children.iter().map(null_bytes).fold(4, usize::saturating_add),
        _ => 4,
    }
}
