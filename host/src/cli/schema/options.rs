//! Turns a connector's own schema into that of what a user writes, by the rules of [`crate::spec::Options`].
//!
//! A stranger's schema may be any JSON. So the result is built anew from the keywords that the host knows, and has
//! none of its references or patterns.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::reference;
use crate::spec::option_schema::{allows, branches, choices, types};

/// What lies deeper is not described.
const MAX_DEPTH: usize = 16;
const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];
/// The host also takes these in quotes.
const SPELLINGS: [(&str, &str); 3] = [
    ("integer", "-?[0-9]+"),
    ("number", "-?[0-9][0-9.eE+-]*"),
    ("boolean", "true|True|TRUE|false|False|FALSE"),
];

pub fn as_written(summary: &str, schema: &Value) -> Value {
    let mut options = joined(json!({ "description": summary }), form(schema, 0));
    // A connector's name with nothing after it stands for `{}`.
    if options.get("required").is_none() {
        if let Some(Value::Array(types)) = options.get_mut("type")
            && !types.contains(&json!("null"))
        {
            types.push(json!("null"));
        }
        if let Some(Value::Array(branches)) = options.get_mut("anyOf") {
            branches.push(json!({ "type": "null" }));
        }
    }
    options
}

fn option(schema: &Value, depth: usize) -> Value {
    let mut notes = json!({});
    if let Some(description) = schema["description"].as_str() {
        notes["description"] = json!(description);
    }
    // Some tools follow a `$ref` wherever it stands.
    if !schema["default"].is_null() && !schema["default"].to_string().contains("\"$ref\"") {
        notes["default"] = schema["default"].clone();
    }
    if depth < MAX_DEPTH { joined(notes, form(schema, depth)) } else { notes }
}

fn form(schema: &Value, depth: usize) -> Value {
    if let Some(words) = choices(schema) {
        return choice(&words, takes_null(schema));
    }
    if let Some(branches) = branches(schema) {
        let forms: Vec<Value> = branches.iter().map(|branch| option(branch, depth + 1)).collect();
        return json!({ "anyOf": forms });
    }
    let listed = types(schema);
    let types: Vec<&str> = TYPES.into_iter().filter(|name| listed.contains(name)).collect();
    let shared = match (schema["x-cofferdam"].as_str(), &types[..]) {
        (Some("endpoint"), _) => "some_texts",
        (Some("registry"), _) => "registry",
        (Some("tls"), _) => "tls",
        (Some("file" | "folder" | "username" | "password"), _) | (_, ["string"] | ["string", "null"]) => {
            "text"
        }
        _ => return joined(of_types(types), constraints(schema, depth)),
    };
    match takes_null(schema) {
        true => json!({ "anyOf": [reference(&[shared]), { "type": "null" }] }),
        false => reference(&[shared]),
    }
}

fn choice(words: &[&str], takes_null: bool) -> Value {
    let mut values = Vec::new();
    for word in words {
        values.push(json!(word));
        // Without quotes, an editor takes `1` or `true` for no text.
        values.extend(word.parse::<Value>().ok().filter(|typed| typed.is_boolean() || typed.is_i64()));
    }
    values.extend(takes_null.then_some(Value::Null));
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.to_string()));
    match values.is_empty() {
        true => json!({}),
        false => json!({ "anyOf": [{ "enum": values }, reference(&["variable"])] }),
    }
}

/// Any scalar may stand for text, and text with a variable for any scalar.
fn of_types(mut types: Vec<&str>) -> Value {
    let (names, patterns): (Vec<&str>, Vec<&str>) =
        SPELLINGS.into_iter().filter(|(name, _)| types.contains(name)).unzip();
    let mut form = json!({});
    if types.contains(&"string") {
        types.retain(|name| !names.contains(name));
        types.extend(["number", "boolean"]);
    } else if !names.is_empty() {
        form["pattern"] = json!(format!(r"^({})$|\$\{{", patterns.join("|")));
        form["patternErrorMessage"] = json!(format!("Expected {}.", names.join(" or ")));
        types.push("string");
    }
    if !types.is_empty() {
        form["type"] = json!(types);
    }
    form
}

fn constraints(schema: &Value, depth: usize) -> Value {
    let mut form = json!({});
    for bound in ["minimum", "maximum"].into_iter().filter(|bound| schema[*bound].is_number()) {
        form[bound] = schema[bound].clone();
    }
    if schema["items"].is_object() {
        form["items"] = option(&schema["items"], depth + 1);
    }
    if let Some(properties) = schema["properties"].as_object() {
        let mut options = Map::new();
        for (name, own) in properties {
            if own.as_bool() != Some(false) && own["x-cofferdam"] != "exactly-once" {
                options.insert(name.clone(), option(own, depth + 1));
            }
        }
        form["properties"] = Value::Object(options);
    }
    let by_pattern = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
    match by_pattern.unwrap_or(&schema["additionalProperties"]) {
        Value::Bool(false) => form["additionalProperties"] = json!(false),
        others @ Value::Object(_) => form["additionalProperties"] = option(others, depth + 1),
        _ => {}
    }
    let mut seen = HashSet::new();
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let required: Vec<&str> = required.filter(|name| seen.insert(*name)).collect();
    if !required.is_empty() {
        form["required"] = json!(required);
    }
    form
}

/// The keys of two objects, in their order.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(keys), Value::Object(more)) = (&mut first, second) {
        keys.extend(more);
    }
    first
}

fn takes_null(schema: &Value) -> bool {
    if let Some(branches) = branches(schema) {
        return branches.iter().any(takes_null);
    }
    allows(schema, "null")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reference_or_pattern_of_a_stranger_is_kept() {
        let far = json!({ "$ref": "https://stranger.example/schema" });
        let schema = json!({
            "$id": "https://stranger.example/",
            "allOf": [far],
            "definitions": { "a": far },
            "patternProperties": { "(stranger+)+": far },
            "properties": {
                "plain": far,
                "list": { "items": far, "default": [far] },
                "either": { "anyOf": [far, { "type": "integer", "pattern": "(stranger+)+" }] },
                "word": { "enum": ["a", far] },
            },
        });
        let written = as_written("", &schema);
        assert_eq!(written["properties"]["list"], json!({ "items": {} }));
        assert!(!written.to_string().contains("stranger"), "{written}");
    }

    #[test]
    fn what_is_no_schema_constrains_nothing() {
        for schema in [
            json!(null),
            json!([1]),
            json!({ "anyOf": [] }),
            json!({ "enum": [], "type": "string" }),
            json!({ "type": ["word", 1], "minimum": "1", "items": [], "properties": 1, "required": [1] }),
        ] {
            assert_eq!(as_written("odd", &schema), json!({ "description": "odd" }), "{schema}");
        }
    }

    #[test]
    fn lists_that_must_be_sets_have_nothing_twice() {
        let word = json!({ "type": "string", "enum": ["1", "a", "1"] });
        let schema =
            json!({ "type": ["object", "object"], "required": ["a", "a"], "properties": { "a": word } });
        let written = as_written("", &schema);
        assert_eq!(written["type"], json!(["object"]));
        assert_eq!(written["required"], json!(["a"]));
        assert_eq!(written["properties"]["a"]["anyOf"][0]["enum"], json!(["1", 1, "a"]));
    }

    #[test]
    fn depth_is_cut_short() {
        let deep = (0..120).fold(json!({}), |inner, _| json!({ "items": inner }));
        assert_eq!(as_written("", &deep).to_string().matches("items").count(), MAX_DEPTH);
    }
}
