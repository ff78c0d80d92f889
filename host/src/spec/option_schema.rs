//! What the host reads in the JSON Schema of a connector's options, which may be any JSON.

use serde_json::Value as Json;

pub fn branches(schema: &Json) -> Option<&Vec<Json>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array())
}

/// The words that a schema allows, if it allows nothing else but null. The JSON parser has bounded the depth.
pub fn choices(schema: &Json) -> Option<Vec<&str>> {
    if let Some(branches) = branches(schema) {
        let words = branches.iter().filter(|branch| branch["type"] != "null").map(choices);
        return Some(words.collect::<Option<Vec<_>>>()?.concat());
    }
    let listed =
        schema["enum"].as_array().map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref))?;
    listed.iter().filter(|word| !word.is_null()).map(Json::as_str).collect()
}

pub fn types(schema: &Json) -> Vec<&str> {
    let listed = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    listed.iter().filter_map(Json::as_str).collect()
}

pub fn allows(schema: &Json, wanted: &str) -> bool {
    let types = types(schema);
    types.is_empty() || types.contains(&wanted)
}
