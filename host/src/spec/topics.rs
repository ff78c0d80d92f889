//! `topic_pattern`, and the sink options that it fills in.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex_lite::Regex;

use super::diagnostic::suggest;
use super::node::{Node, Read, Value};

/// More is surely a pattern that matches too much, and each topic costs connector instances.
pub const MAX_TOPICS: usize = 1000;
/// The options of a sink that may hold `{NAME}`.
const TEMPLATED_OPTIONS: [&str; 7] = ["table", "topic", "url", "database", "schema", "index", "measurement"];
const WHOLE_TOPIC: &str = "_topic";
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A regular expression for a topic's whole name.
#[derive(Debug, Clone)]
pub struct TopicPattern(Regex);

impl TopicPattern {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let text = node.name()?;
        // Alone first, so that a stray `)` cannot undo the anchors.
        let regex = Regex::new(&text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
        regex.map(Self).map_err(|why| node.error(format!("this is not a regular expression: {why}")))
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.0.is_match(topic)
    }
}

/// What a source offers to templates.
#[derive(Debug, Clone)]
pub enum Placeholders {
    /// It has no topics.
    None,
    Topic(Option<TopicPattern>),
}

impl Placeholders {
    fn names(&self) -> Vec<&str> {
        match self {
            Self::None => Vec::new(),
            Self::Topic(pattern) => {
                let groups = pattern.iter().flat_map(|pattern| pattern.0.capture_names().flatten());
                groups.chain([WHOLE_TOPIC]).collect()
            }
        }
    }

    fn value<'a>(&self, name: &str, topic: &'a str) -> Option<&'a str> {
        match self {
            _ if name == WHOLE_TOPIC => Some(topic),
            Self::Topic(Some(pattern)) => {
                Some(pattern.0.captures(topic)?.name(name).map_or("", |group| group.as_str()))
            }
            _ => None,
        }
    }
}

/// A sink as it is written, with `{NAME}` in some of its options.
#[derive(Debug, Clone)]
pub struct Template {
    sink: Node,
    connector: String,
    placeholders: Placeholders,
    /// Those that it uses.
    names: Vec<String>,
}

impl Template {
    /// `None` if no option has a placeholder.
    pub(super) fn find(sink: &Node, connector: &str, placeholders: &Placeholders) -> Read<Option<Self>> {
        let mut template = Self {
            sink: sink.clone(),
            connector: connector.to_owned(),
            placeholders: placeholders.clone(),
            names: Vec::new(),
        };
        let (valid, mut used) = (placeholders.names(), Vec::new());
        template.fill(|_, node, name| match valid.contains(&name) {
            true => {
                used.push(name.to_owned());
                Ok(String::new())
            }
            // The name is not repeated, since it may be part of a password.
            false if valid.is_empty() => {
                Err(node.error("`{...}` stands for a topic's name, and this source has no topics"))
            }
            false => Err(node.error(format!(
                "`{{...}}` names no group of `topic_pattern`; {}",
                suggest(name, valid.clone())
            ))),
        })?;
        template.names = used;
        Ok(Some(template).filter(|template| !template.names.is_empty()))
    }

    /// Each placeholder replaced by its own name: enough to check the other options.
    pub(super) fn sample(&self) -> Read<Node> {
        self.fill(|_, _, name| Ok(name.to_uppercase().trim_start_matches('_').to_owned()))
    }

    /// Equal for topics that go to the same place.
    pub fn values(&self, topic: &str) -> Vec<String> {
        self.names
            .iter()
            .map(|name| self.placeholders.value(name, topic).unwrap_or_default().to_owned())
            .collect()
    }

    pub(super) fn expand(&self, topic: &str) -> Read<Node> {
        self.fill(|option, node, name| match self.placeholders.value(name, topic).unwrap_or_default() {
            value if option != "url" => Ok(value.to_owned()),
            value if value.chars().all(|letter| letter == '.') || value.contains('/') => {
                Err(node.error(format!("the topic `{topic}` gives `{{{name}}}` the value `{value}`, which cannot be part of a path")))
            }
            value => Ok(utf8_percent_encode(value, ESCAPED_IN_URL).to_string()),
        })
    }

    /// `value` is given the option's name, its node and the placeholder's name.
    fn fill(&self, mut value: impl FnMut(&str, &Node, &str) -> Read<String>) -> Read<Node> {
        let mut sink = self.sink.clone();
        let options = sink.entries_mut().filter(|(key, _)| *key == self.connector.as_str());
        let options = options.flat_map(|(_, options)| options.entries_mut());
        for (key, node) in options.filter(|(key, _)| TEMPLATED_OPTIONS.contains(key)) {
            let written = node.clone();
            let items = match &mut node.value {
                Value::List(items) => items.iter_mut().map(|item| &mut item.value).collect(),
                single => vec![single],
            };
            for item in items {
                if let Value::Scalar(scalar) = item {
                    scalar.content.rewrite(|text| replace(text, |name| value(key, &written, name)))?;
                }
            }
        }
        Ok(sink)
    }
}

/// Braces around anything but a name stay as they are.
fn replace(mut text: &str, mut value: impl FnMut(&str) -> Read<String>) -> Read<String> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once('{') {
        filled += before;
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        };
        text = match after.split_once('}').filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => {
                filled += &value(name)?;
                rest
            }
            None => {
                filled.push('{');
                after
            }
        };
    }
    Ok(filled + text)
}
