//! Schema files, and what `$ref` finds in them.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use crate::syntax::{Checker, Padded, Rigour};

const MAX_SCHEMA_BYTES: usize = 16 << 20;

pub struct Document {
    name: String,
    text: String,
    /// A folder may hold other JSON too, so a fault counts only once something refers to the file.
    root: Result<Value, String>,
}

impl Document {
    pub fn new(name: &str, text: Result<Cow<str>, String>) -> Self {
        let root = text.as_deref().map_err(String::clone).and_then(|text| parse(name, text));
        Self { name: name.to_owned(), text: text.unwrap_or_default().into_owned(), root }
    }

    /// A message about the first place where `value` is written.
    pub fn blame(&self, value: &Value, fault: &str) -> String {
        let spelt = value.to_string();
        let line = self.text.find(&spelt).map(|at| 1 + self.text[..at].matches('\n').count());
        let place = line.map(|line| format!(", line {line}")).unwrap_or_default();
        format!("{}{place}: {} {fault}", self.name, spelt.chars().take(200).collect::<String>())
    }
}

fn parse(name: &str, text: &str) -> Result<Value, String> {
    if text.len() > MAX_SCHEMA_BYTES {
        return Err(format!("{name} is larger than {} MiB", MAX_SCHEMA_BYTES >> 20));
    }
    let (json, mut padded) = (without_comments(text.as_bytes()), Padded::default());
    padded.set(&json);
    // Unlike serde_json, it finds a property that is defined twice.
    Checker::default().check_record(padded.whole(), Rigour::STRICT).map_err(|fault| {
        let reason = fault.describe(&json, Some(1));
        let place = if json[..fault.at].contains(&b'\n') { "" } else { "on line 1, " };
        format!("{name}: {place}{reason}")
    })?;
    serde_json::from_slice(&json).map_err(|error| format!("{name}: {error}"))
}

/// Puts spaces for comments and trailing commas, which editors allow, so that lines keep their numbers.
fn without_comments(text: &[u8]) -> Vec<u8> {
    let (mut json, mut at, mut comma) = (text.to_vec(), 0, None);
    while at < text.len() {
        let through = |from: usize, end: &[u8]| {
            memchr::memmem::find(&text[from..], end).map(|found| from + found + end.len())
        };
        let comment_end = match text[at..] {
            [b'/', b'/', ..] | [b'#', ..] => Some(through(at + 1, b"\n").unwrap_or(text.len())),
            [b'/', b'*', ..] => match through(at + 2, b"*/") {
                Some(end) => Some(end),
                None => break,
            },
            _ => None,
        };
        if let Some(end) = comment_end {
            json[at..end].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            at = end;
            continue;
        }
        match (text[at], comma) {
            (b']' | b'}', Some(comma)) => json[comma] = b' ',
            (b'"', _) => {
                at += 1;
                while at < text.len() && text[at] != b'"' {
                    at += 1 + usize::from(text[at] == b'\\');
                }
            }
            _ => {}
        }
        if text.get(at).is_some_and(|byte| !byte.is_ascii_whitespace()) {
            comma = (text[at] == b',').then_some(at);
        }
        at += 1;
    }
    json
}

/// A schema, and what the references in it start from.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub schema: &'a Value,
    pub document: &'a Document,
    /// The nearest schema around it that has an `$id`, else the document's root.
    resource: &'a Value,
}

impl<'a> Place<'a> {
    pub fn inner(self, schema: &'a Value) -> Self {
        Self { schema, resource: if id_of(schema).is_some() { schema } else { self.resource }, ..self }
    }
}

fn id_of(schema: &Value) -> Option<&str> {
    schema["$id"].as_str().filter(|id| !id.starts_with('#')).map(|id| id.trim_end_matches('#'))
}

type Found<'a> = Result<Place<'a>, &'a String>;

pub struct Library<'a> {
    pub main: Place<'a>,
    /// By path, by name in the registry, and by `$id`.
    by_name: HashMap<&'a str, Found<'a>>,
    /// By the last part of those names. `None` where different schemas share it.
    by_file_name: HashMap<&'a str, Option<Found<'a>>>,
    anchors: HashMap<(*const Value, String), Place<'a>>,
}

impl<'a> Library<'a> {
    /// The first document is the records' schema.
    pub fn new(documents: &'a [Document]) -> Result<Self, String> {
        let root_of = |document: &'a Document| {
            document.root.as_ref().map(|root| Place { schema: root, document, resource: root })
        };
        let (by_name, by_file_name, anchors) = Default::default();
        let mut library = Self { main: root_of(&documents[0])?, by_name, by_file_name, anchors };
        for (index, document) in documents.iter().enumerate() {
            // The folder of imports often holds the records' schema too.
            let is_main = index > 0 && document.text == documents[0].text;
            let root = if is_main { Ok(library.main) } else { root_of(document) };
            library.name(&document.name, root);
            root.into_iter().filter(|_| !is_main).for_each(|root| library.index(root));
        }
        Ok(library)
    }

    fn name(&mut self, name: &'a str, found: Found<'a>) {
        self.by_name.entry(name).or_insert(found);
        let address = |found: Found| found.ok().map(|place| std::ptr::from_ref(place.schema));
        let known = self.by_file_name.entry(file_name(name)).or_insert(Some(found));
        known.take_if(|known| address(*known) != address(found));
    }

    /// serde_json has bounded the depth.
    fn index(&mut self, place: Place<'a>) {
        let schema = place.schema;
        if let Some(id) = id_of(schema) {
            self.name(id, Ok(place));
        }
        if let Some(anchor) = schema["$anchor"].as_str().or_else(|| schema["$id"].as_str()?.strip_prefix('#'))
        {
            self.anchors.insert((place.resource, anchor.to_owned()), place);
        }
        let (entries, items) = (schema.as_object().into_iter(), schema.as_array().into_iter());
        for inner in entries.flat_map(|entries| entries.values()).chain(items.flatten()) {
            self.index(place.inner(inner));
        }
    }

    pub fn resolve(&self, from: Place<'a>, reference: &Value) -> Result<Place<'a>, String> {
        let blame = |fault| from.document.blame(reference, fault);
        let text = reference.as_str().ok_or_else(|| blame("is no `$ref`, which is a string"))?;
        let (name, fragment) = text.split_once('#').unwrap_or((text, ""));
        let root = match name {
            "" => Place { schema: from.resource, ..from },
            _ => self.find(from, name).ok_or_else(|| {
                blame("names no schema that is known; add its folder to `import_paths`, or register it as a reference")
            })??,
        };
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let found = match fragment.starts_with('/') || fragment.is_empty() {
            true => root.schema.pointer(&fragment).map(|schema| root.inner(schema)),
            false => self.anchors.get(&(std::ptr::from_ref(root.schema), fragment.into_owned())).copied(),
        };
        found.ok_or_else(|| blame("refers to nothing in its schema"))
    }

    fn find(&self, from: Place<'a>, name: &str) -> Option<Found<'a>> {
        let beside = |base: &str| {
            let mut parts: Vec<&str> = base.split('/').collect();
            parts.pop();
            for part in name.split('/').filter(|&part| part != ".") {
                if part == ".." { _ = parts.pop() } else { parts.push(part) }
            }
            self.by_name.get(parts.join("/").as_str()).copied()
        };
        (id_of(from.resource).and_then(beside).or_else(|| beside(&from.document.name)))
            .or_else(|| self.by_name.get(name).copied())
            .or_else(|| *self.by_file_name.get(file_name(name))?)
    }
}

fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}
