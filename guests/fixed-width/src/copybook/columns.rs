//! Gives a record's items their columns.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{DataType, Field, Schema};

use super::elementary::Form;
use super::record::{Body, Fields, Item, Pick, Place, Record};
use crate::encode::OPTIONAL;

pub fn record(name: String, root: Item, fields: Rc<Fields>) -> Result<Record, String> {
    let record = with_columns(name, root, fields, Wanted::All);
    if !(1..=Schema::MAX_FIELDS).contains(&record.schema.flatten().len()) {
        return Err(format!("a record needs 1 to {} columns, and FILLER gives none", Schema::MAX_FIELDS));
    }
    record.schema.check().map_err(|fault| fault.to_string())?;
    Ok(record)
}

impl Record {
    /// The same record with a column for one field at most, so that the others may hold anything.
    pub fn only(&self, field: Option<usize>) -> Self {
        with_columns(self.name.clone(), self.root.clone(), self.fields.clone(), Wanted::Only(field))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    All,
    Only(Option<usize>),
}

fn with_columns(name: String, mut root: Item, fields: Rc<Fields>, wanted: Wanted) -> Record {
    let columns = distinct(assign(&mut root, &fields.places, wanted));
    let schema = Schema { fields: columns, metadata: vec![(Schema::RECORD_TYPE.to_owned(), name.clone())] };
    Record { name, schema: Arc::new(schema), root, fields }
}

fn assign(item: &mut Item, places: &[Place], wanted: Wanted) -> Vec<Field> {
    let name = item.name.as_deref().unwrap_or("FILLER");
    let nested = |name: &str, data_type, children: Vec<Field>| {
        Vec::from_iter(
            (!children.is_empty()).then(|| Field::new(name, data_type).with_children(distinct(children))),
        )
    };
    let columns = match &mut item.body {
        Body::Slack => Vec::new(),
        Body::Field(field) => {
            let place = &places[*field];
            let is_wanted = [Wanted::All, Wanted::Only(Some(*field))].contains(&wanted);
            Vec::from_iter((is_wanted && !place.is_filler && !place.is_hidden).then(|| column(name, place)))
        }
        Body::Group { items, is_struct } => {
            let columns: Vec<Field> =
                items.iter_mut().flat_map(|item| assign(item, places, wanted)).collect();
            *is_struct = item.name.is_some() && !columns.is_empty();
            if *is_struct { nested(name, DataType::Struct, columns) } else { columns }
        }
        Body::Table(table) => {
            table.entry.name = Some("item".into());
            nested(name, DataType::List, assign(&mut table.entry, places, wanted))
        }
        Body::Views { views, pick } => {
            if let (Pick::Any, Wanted::Only(_)) | (Pick::Chosen(_), Wanted::Only(None)) = (*pick, wanted) {
                *pick = Pick::AnyOrNone;
            }
            let columns = views.iter_mut().flat_map(|view| assign(view, places, wanted));
            let is_alone = matches!(pick, Pick::Only { .. });
            columns
                .map(|column| if is_alone { column } else { optional(column.nullable(), "redefines") })
                .collect()
        }
    };
    item.columns = columns.len();
    columns
}

fn column(name: &str, place: &Place) -> Field {
    let field = match &place.form {
        Form::Text { .. } => Field::new(name, DataType::Text),
        Form::Number(number) => {
            Field { nullable: !place.form.is_word(), ..Field::new(name, number.data_type) }
        }
        Form::Float(float) => Field::new(name, float.data_type(place.size)),
    };
    match place.value {
        _ if place.is_counter => optional(field, "counter"),
        Some(_) => optional(field, "value"),
        None => field,
    }
}

fn optional(field: Field, reason: &str) -> Field {
    if field.metadata(OPTIONAL).is_some() { field } else { field.with_metadata(OPTIONAL, reason) }
}

/// COBOL lets neighbours share a name. The second gets `_2` after it, and so on.
fn distinct(mut fields: Vec<Field>) -> Vec<Field> {
    let mut taken: HashSet<String> = fields.iter().map(|field| field.name.clone()).collect();
    let mut uses = HashMap::<String, usize>::new();
    for field in &mut fields {
        let number = uses.entry(field.name.clone()).or_insert(0);
        *number += 1;
        if *number > 1 {
            while !taken.insert(format!("{}_{number}", field.name)) {
                *number += 1;
            }
            field.name = format!("{}_{number}", field.name);
        }
    }
    fields
}
