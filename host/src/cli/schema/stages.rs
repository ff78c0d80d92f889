//! Puts each connector among the keys of the stages that can name it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::reference;
use crate::sandbox::{Catalog, Role};

/// Definitions whose `properties` are, at first, the host's own keys.
const STAGES: [(&str, Role); 6] = [
    ("source", Role::Source),
    ("decoder", Role::Decoder),
    ("key_decoder", Role::Decoder),
    ("transform", Role::Transform),
    ("encoder", Role::Encoder),
    ("sink", Role::Sink),
];
/// These stand only beside the host's own sinks, whose `dependencies` are written out.
const ENCODING_KEYS: [&str; 2] = ["encode", "verify"];
/// The options that say where a service is. A tenant's `connection` may stand for them.
const SERVICE_OPTIONS: [&str; 4] = ["address", "brokers", "url", "properties"];

pub fn add_connectors(definitions: &mut Value) {
    for (name, role) in STAGES {
        let stage = with_connectors(definitions, name, role);
        definitions[name] = stage;
    }
}

fn with_connectors(definitions: &Value, stage_name: &str, role: Role) -> Value {
    let mut stage = definitions[stage_name].clone();
    let host_keys = keys(&definitions[stage_name]["properties"]);
    let beside: Vec<&str> = host_keys.iter().copied().filter(|key| !ENCODING_KEYS.contains(key)).collect();
    let connectors: BTreeSet<&str> = keys(definitions)
        .into_iter()
        .filter_map(|id| id.split_once('.').map(|(_, name)| name))
        .filter(|name| !host_keys.contains(name))
        .collect();
    let (mut known, mut bare, mut never_bare) = (Vec::new(), Vec::new(), Vec::new());
    for name in connectors {
        let id = format!("{role}.{name}");
        let Some(options) = definitions.get(&id) else {
            // It has only other roles.
            stage["properties"][name] = json!(false);
            never_bare.push(name);
            continue;
        };
        let takes_connection = matches!(role, Role::Source | Role::Sink)
            && Catalog::is_taken(name)
            && keys(&options["properties"]).iter().any(|option| SERVICE_OPTIONS.contains(option));
        let mut value =
            if takes_connection { or_connection(&id, options) } else { reference(&[id.as_str()]) };
        value["description"] = options["description"].clone();
        stage["properties"][name] = value;
        if stage["dependencies"].get(name).is_none() {
            let neighbours: Vec<&str> = [name].into_iter().chain(beside.iter().copied()).collect();
            stage["dependencies"][name] = json!({ "propertyNames": { "enum": neighbours } });
        }
        known.push(name);
        match options.get("required").is_some() || options["type"] == "object" {
            true => never_bare.push(name),
            false => bare.push(name),
        }
    }
    stage["examples"] = json!(bare);
    stage["not"] = json!({ "enum": never_bare });
    stage["if"] = json!({ "propertyNames": { "not": { "enum": known } } });
    let rule = one_other_key(&mut stage["definitions"], stage_name, &beside);
    stage["then"] = rule;
    stage
}

/// The operator's connection may give any option, so beside one none is required.
fn or_connection(id: &str, options: &Value) -> Value {
    let mut properties = json!({ "connection": reference(&["connection"]) });
    for option in keys(&options["properties"]) {
        properties[option] = reference(&[id, "properties", option]);
    }
    json!({
        "if": { "type": "object", "required": ["connection"] },
        "then": { "additionalProperties": false, "properties": properties },
        "else": reference(&[id]),
    })
}

/// The rule that a stage has exactly one key besides the host's. That allows a connector which is not known here,
/// and still refuses a misspelt key beside it.
///
/// JSON Schema can count only all of an object's keys. So the rule is a chain of `steps`: `KEY.N` looks for the
/// host's `KEY`, having found `N` of those before it, and the last says how many keys there must be.
fn one_other_key(steps: &mut Value, stage_name: &str, host_keys: &[&str]) -> Value {
    let step = |index: usize, found: usize| match host_keys.get(index) {
        Some(key) => reference(&[stage_name, "definitions", format!("{key}.{found}").as_str()]),
        None => json!({ "minProperties": found + 1, "maxProperties": found + 1 }),
    };
    for (index, key) in host_keys.iter().enumerate() {
        for found in 0..=index {
            steps[format!("{key}.{found}")] = json!({
                "if": { "required": [key] },
                "then": step(index + 1, found + 1),
                "else": step(index + 1, found),
            });
        }
    }
    step(0, 0)
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}
