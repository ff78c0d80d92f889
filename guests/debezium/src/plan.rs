//! The columns that events of one schema give.

use std::sync::Arc;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{DataType, Field, Schema, changes};

use crate::events::{self, Envelope};
use crate::lane::Lane;
use crate::options::Settings;
use crate::place::Place;
use crate::types;

pub struct Plan {
    pub envelope: Envelope,
    /// One for each column but the last three.
    pub lanes: Vec<Lane>,
    pub output: Arc<Schema>,
}

impl Plan {
    /// Records that are no change events are not refused here, since a pattern may match a topic of heartbeats.
    pub fn new(input: &Schema, settings: &Settings) -> Result<Self, String> {
        let envelope = Envelope::new(input, settings);
        let [after, before, key] = &envelope.images;
        [after, before].into_iter().flatten().try_for_each(require_struct)?;
        let [new, old, key_fields] =
            [after, before, key].map(|image| image.as_ref().map_or(&[][..], Place::members));
        let mut names: Vec<&str> = new.iter().map(|field| field.name.as_str()).collect();
        let others = if new.is_empty() && old.is_empty() { key_fields } else { old };
        for name in others.iter().map(|field| field.name.as_str()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let key_names = key_names(key_fields, &names);

        let mut lanes = Vec::new();
        for &name in &names {
            if changes::is_about_change(name) || settings.extra_columns.contains_key(name) {
                return Err(format!("the table has a column `{name}`, and so would have two of that name"));
            }
            let sources = envelope.images.each_ref().map(|image| image.as_ref()?.child(name));
            let [in_new, in_old, in_key] = sources.each_ref().map(|place| Some(&place.as_ref()?.field));
            let mut field = types::output(name, [in_new, in_old.or(in_key)], settings);
            field.nullable |= in_new.is_none() && !new.is_empty();
            if key_names.contains(&name) {
                // The count lets a sink see that a projection has dropped a part of the key.
                field = field.with_metadata(changes::KEY_MARK, key_names.len().to_string());
            }
            lanes.push(Lane::new(field, sources, settings));
        }
        for (name, path) in &settings.extra_columns {
            let source = envelope.find(path);
            let mut field = types::output(name, [source.as_ref().map(|place| &place.field), None], settings);
            field.nullable |= source.as_ref().is_none_or(|place| place.is_optional);
            lanes.push(Lane::new(field, [source.clone(), source.clone(), source], settings));
        }

        let fields = lanes.iter().map(|lane| lane.field.clone()).chain(events::descriptive_fields());
        let mut output = Schema::new(fields.collect());
        if let Some(name) = after.as_ref().and_then(|after| after.field.metadata(types::CONNECT_NAME)) {
            output.metadata.push((Schema::RECORD_TYPE.into(), name.into()));
        }
        if new.is_empty() {
            output.metadata.push((changes::ONLY_DELETES.into(), String::new()));
        }
        Ok(Self { envelope, lanes, output: output.into() })
    }
}

fn require_struct(image: &Place) -> Result<(), String> {
    match image.field.data_type {
        DataType::Struct | DataType::Null => Ok(()),
        _ => Err(format!(
            "the events' `{}` is {}, and not a struct of the table's columns; for JSON without schemas, declare it \
             in the decoder's `columns`. MongoDB's documents are not supported",
            image.field.name,
            image.field.type_name()
        )),
    }
}

/// All of the key or none, since a part of it would make different rows look like one.
fn key_names<'a>(key: &'a [Field], columns: &[&str]) -> Vec<&'a str> {
    let names: Vec<&str> = key.iter().map(|field| field.name.as_str()).collect();
    let Some(stray) = names.iter().find(|name| !columns.contains(name)) else { return names };
    host::log(
        Level::Warn,
        &format!("the key's field `{stray}` is no column of the rows, so no key is marked"),
    );
    Vec::new()
}
