//! Turns a stage's options into JSON, as its connector's JSON Schema directs.
//!
//! A general validator would not do: this walk also decides whether `${VAR}` is a number, reads files
//! for the connector, keeps secrets from it, and knows each value's line. The connector has the last
//! word on constraints that the walk leaves out.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value as Json, json};

use super::access::{Allow, Service};
use super::node::{Key, Node, Read, Value};
use super::option_schema::{allows, branches, choices, types};
use super::read_at_most;
use super::scalar::Scalar;
use super::stage::StageSpec;

/// For a file, and for all the files of a folder.
const MAX_OPTION_FILE_BYTES: u64 = 16 << 20;
const EXACTLY_ONCE: &str = "exactly-once";
const MAX_FOLDER_ENTRIES: usize = 100_000;

/// What a connector's options grant it.
#[derive(Debug)]
pub struct Options {
    pub json: Json,
    pub registry: Option<Allow>,
    /// The stage's `allow`, with the endpoints and credentials in its options.
    pub http: Allow,
}

impl Options {
    pub fn resolve(stage: &StageSpec, schema: &Json, is_stranger: bool) -> Read<Self> {
        if let Some(error) = stage.misplaced_key.as_deref() {
            return Err(error.clone());
        }
        let mut walk = Walk {
            allow: Allow { is_stranger, ..stage.allow.clone() },
            registry: None,
            service: Service::default(),
        };
        let empty = Node { place: stage.options.place.clone(), value: Value::Map(Vec::new()) };
        let options = if let Value::Null = stage.options.value { &empty } else { &stage.options };
        let mut json = walk.node(options, schema, &stage.connector.name)?;
        if let Some((name, options)) =
            Self::for_exactly_once(schema).filter(|_| stage.exactly_once).zip(json.as_object_mut())
        {
            options.insert(name.to_owned(), true.into());
        }
        Ok(Self { json, registry: walk.registry, http: walk.service.grant(&walk.allow)? })
    }

    /// The option by which a sink is told of `delivery: exactly_once`, if it can give that.
    pub fn for_exactly_once(schema: &Json) -> Option<&str> {
        let mut options = schema["properties"].as_object()?.iter();
        options.find(|(_, option)| option["x-cofferdam"] == EXACTLY_ONCE).map(|(name, _)| name.as_str())
    }

    /// A few words on what an option takes, for help text.
    pub fn summarise(schema: &Json) -> String {
        match (choices(schema), branches(schema), schema["x-cofferdam"].as_str()) {
            (Some(words), ..) => words.join(" | "),
            (_, Some(branches), _) => {
                let kinds = branches.iter().filter(|branch| branch["type"] != "null").map(Self::summarise);
                kinds.collect::<Vec<_>>().join(" | ")
            }
            (.., Some(special)) => special.to_owned(),
            _ => types(schema).into_iter().filter(|name| *name != "null").collect::<Vec<_>>().join(" | "),
        }
    }
}

#[derive(Clone)]
struct Walk {
    allow: Allow,
    registry: Option<Allow>,
    service: Service,
}

impl Walk {
    /// `name` is the nearest key above the node.
    fn node(&mut self, node: &Node, schema: &Json, name: &str) -> Read<Json> {
        if self.allow.is_stranger && node.place.document.is_granted {
            return Err(node.error("only the host's own and built-in connectors can use a `connection`"));
        }
        let may_be_null = matches!(node.value, Value::Null) && schema["default"].is_null();
        if let Some(choices) = choices(schema).filter(|_| !may_be_null) {
            self.disclose(node, None, name)?;
            let text =
                node.text().map_err(|_| node.expected(&format!("one of `{}`", choices.join("`, `"))))?;
            return choices
                .contains(&text.as_str())
                .then(|| json!(text))
                .ok_or_else(|| node.not_among(&text, choices));
        }
        if let Some(branches) = branches(schema) {
            let mut first_error = None;
            for branch in branches {
                // A branch that fails must grant nothing.
                let mut trial = self.clone();
                match trial.node(node, branch, name) {
                    Ok(json) => {
                        *self = trial;
                        return Ok(json);
                    }
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            return Err(first_error.unwrap_or_else(|| node.error("this option cannot be set")));
        }
        let annotation = schema["x-cofferdam"].as_str();
        self.disclose(node, annotation, name)?;
        match (&node.value, annotation) {
            (Value::Null, _) if allows(schema, "null") => Ok(Json::Null),
            (_, Some(EXACTLY_ONCE)) => Err(node.error("the host sets this; write `delivery: exactly_once` at the top of the file")),
            (_, Some("file")) => read_file(node),
            (_, Some("folder")) if self.allow.is_stranger && !self.is_revealed(name) => Err(node.error(format!(
                "this would hand the connector the files of a folder; if it should see them, add `allow: {{ reveal: [{name}] }}`"
            ))),
            (_, Some("folder")) => {
                read_folder(node, schema["x-cofferdam-extension"].as_str().unwrap_or_default())
            }
            (_, Some("registry")) => {
                let (blocked, is_stranger) = (self.allow.blocked.clone(), self.allow.is_stranger);
                let registry = Allow { blocked, is_stranger, ..Allow::read_registry(node)? };
                self.allow.check_consent(&registry.hosts[0], node)?;
                match self.registry.replace(registry) {
                    None => Ok(json!({})),
                    Some(_) => Err(node.error("a stage can have only one registry")),
                }
            }
            (_, Some("endpoint")) => Ok(json!(self.service.add_endpoints(node, &self.allow)?)),
            (_, Some(kept @ ("username" | "password" | "tls"))) => {
                self.service.keep(kept, node).map(|()| json!({}))
            }
            (Value::Scalar(scalar), _) => Self::scalar(node, scalar, schema),
            (Value::List(items), _) if allows(schema, "array") => {
                items.iter().map(|item| self.node(item, &schema["items"], name)).collect()
            }
            (Value::Map(entries), _) if allows(schema, "object") => self.object(node, entries, schema),
            _ => Err(mismatch(node, schema)),
        }
    }

    fn is_revealed(&self, name: &str) -> bool {
        self.allow.reveal.iter().any(|revealed| revealed == name)
    }

    /// Refuses to show the connector a secret without the user's consent.
    fn disclose(&mut self, node: &Node, annotation: Option<&str>, name: &str) -> Read<()> {
        let is_granted = match annotation {
            Some("registry" | "username" | "password" | "tls") => return Ok(()),
            Some("endpoint" | "secret") => !self.allow.is_stranger,
            _ => false,
        };
        let values = if annotation == Some("endpoint") { node.items() } else { std::slice::from_ref(node) };
        for value in values {
            let Value::Scalar(Scalar { content, .. }) = &value.value else { continue };
            if !content.is_marked() && annotation != Some("secret") {
                continue;
            }
            if !is_granted && !self.is_revealed(name) {
                return Err(value.error(format!(
                    "this would hand a secret to the connector; put credentials under `allow.auth`, \
                     or if it must see them, add `allow: {{ reveal: [{name}] }}`"
                )));
            }
            self.allow.revealed.push(content.clone());
        }
        Ok(())
    }

    fn scalar(node: &Node, scalar: &Scalar, schema: &Json) -> Read<Json> {
        let text = node.text()?;
        let typed = serde_json::from_str(&text.to_ascii_lowercase()).ok().filter(|typed| match typed {
            Json::Bool(_) => allows(schema, "boolean"),
            Json::Number(number) => {
                allows(schema, "number") || (!number.is_f64() && allows(schema, "integer"))
            }
            _ => false,
        });
        match typed {
            Some(typed) if scalar.loose || !allows(schema, "string") => Ok(typed),
            _ if allows(schema, "string") => Ok(Json::String(text)),
            _ => Err(mismatch(node, schema)),
        }
    }

    fn object(&mut self, node: &Node, entries: &[(Key, Node)], schema: &Json) -> Read<Json> {
        let known = schema["properties"].as_object();
        // A map with integer keys is described by a pattern, which the connector itself enforces.
        let other = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
        let mut object = Map::new();
        for (key, value) in entries {
            let named = known.and_then(|known| known.get(&key.name));
            let value_schema = named.or(other).unwrap_or(&schema["additionalProperties"]);
            if *value_schema == Json::Bool(false) {
                return Err(key.unknown(known.into_iter().flat_map(Map::keys).map(String::as_str)));
            }
            object.insert(key.name.clone(), self.node(value, value_schema, &key.name)?);
        }
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
        match required.find(|name| !object.contains_key(*name)) {
            Some(name) => Err(node.error(format!("`{name}` is missing"))),
            None => Ok(Json::Object(object)),
        }
    }
}

fn read_file(node: &Node) -> Read<Json> {
    let content = read_at_most(&node.path()?, MAX_OPTION_FILE_BYTES).map_err(|error| node.error(error))?;
    Ok(json!({ "path": node.text()?, "base64": BASE64.encode(content) }))
}

/// Hidden files, and what lies behind a link to a folder, are not given to a connector.
fn read_folder(node: &Node, extension: &str) -> Read<Json> {
    let (root, mut folders, mut found) = (node.path()?, vec![String::new()], Vec::new());
    let failed = |path: &Path, error| node.error(crate::Error::io("list", path)(error));
    let (mut entries, mut bytes) = (0, 0);
    while let Some(folder) = folders.pop() {
        let path = Path::new(".").join(&root).join(&folder);
        for entry in path.read_dir().map_err(|error| failed(&path, error))? {
            let entry = entry.map_err(|error| failed(&path, error))?;
            match entry.file_name().to_str().filter(|name| !name.starts_with('.')) {
                Some(name) if entry.file_type().is_ok_and(|kind| kind.is_dir()) => {
                    folders.push(format!("{folder}{name}/"));
                }
                Some(name)
                    if entry.path().extension().is_some_and(|own| own == extension)
                        && entry.path().is_file() =>
                {
                    let content = read_at_most(&entry.path(), MAX_OPTION_FILE_BYTES)
                        .map_err(|error| node.error(error))?;
                    bytes += content.len() as u64;
                    found.push((format!("{folder}{name}"), content));
                }
                _ => {}
            }
            entries += 1;
            if entries > MAX_FOLDER_ENTRIES || bytes > MAX_OPTION_FILE_BYTES {
                return Err(node.error(format!(
                    "this folder has over {MAX_FOLDER_ENTRIES} entries, or over 16 MiB of .{extension} files; name a smaller one"
                )));
            }
        }
    }
    found.sort();
    Ok(found
        .into_iter()
        .map(|(path, content)| json!({ "path": path, "base64": BASE64.encode(content) }))
        .collect())
}

fn mismatch(node: &Node, schema: &Json) -> super::Diagnostic {
    let words = types(schema).into_iter().filter_map(|name| match name {
        "string" => Some("text"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "boolean" => Some("`true` or `false`"),
        "array" => Some("a list"),
        "object" => Some("keys and values"),
        _ => None,
    });
    node.expected(&words.collect::<Vec<_>>().join(" or "))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::spec::diagnostic::Document;
    use crate::spec::yaml;

    /// Resolves `{ a: VALUE, b: 1 }` by two branches, of which the first takes `a` and then fails at `b`.
    fn by_second_branch(value: &str, first: &Json, second: &Json) -> Options {
        let text = format!("own: {{ a: '{value}', b: 1 }}");
        let root = yaml::parse(&Arc::new(Document { text, ..Document::default() }), "").unwrap();
        let schema = json!({ "anyOf": [
            { "properties": { "a": first, "b": { "type": "boolean" } } },
            { "properties": { "a": second, "b": { "type": "integer" } } },
        ] });
        Options::resolve(&StageSpec::read(&root).unwrap(), &schema, false).unwrap()
    }

    #[test]
    fn a_branch_that_fails_grants_nothing() {
        for annotation in ["endpoint", "registry", "username", "password", "secret"] {
            let (url, first) = ("https://api.example", json!({ "x-cofferdam": annotation }));
            let Options { json, registry, http } = by_second_branch(url, &first, &json!({}));
            assert_eq!(json, json!({ "a": url, "b": 1 }));
            assert!(registry.is_none() && http.auth.is_none(), "{annotation}");
            assert!(http.hosts.is_empty() && http.revealed.is_empty(), "{annotation}");
        }
    }

    #[test]
    fn two_branches_may_each_have_the_registry() {
        let registry = json!({ "x-cofferdam": "registry" });
        let options = by_second_branch("https://registry.example", &registry, &registry);
        assert_eq!(options.registry.unwrap().hosts[0].as_str(), "https://registry.example/");
    }
}
