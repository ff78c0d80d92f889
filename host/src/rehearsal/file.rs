//! A test file: inputs, and what each sink should get of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_data::text::decode_with_bom;

use super::value::Value;
use crate::Result;
use crate::capability::registry::{GivenSchemas, Registered};
use crate::flow::{Partition, letter_schema};
use crate::positions::parse_time;
use crate::spec::{self, Framing, IggyTopics, Key, Node, PipelineSpec, Read, SourceSpec, Table, suggest};
use crate::transport::memory::Message;

/// Inputs and expected rows are held in memory.
const MAX_DATA_BYTES: u64 = 64 << 20;
const CONTENT_KEYS: [&str; 3] = ["text", "base64", "file"];
const PLACE_KEYS: [&str; 3] = ["stream", "topic", "partition"];

pub struct TestFile {
    pub pipeline: PipelineSpec,
    pub schemas: Arc<GivenSchemas>,
    pub cases: Vec<Case>,
}

pub struct Case {
    pub name: String,
    pub input: Input,
    /// By the sink's name. Sinks that are not named are not checked.
    pub expected: Vec<(String, Vec<Value>)>,
    /// For each, some fields of its dead letter.
    pub rejects: Vec<Vec<(String, Value)>>,
}

pub enum Input {
    Messages(Vec<Message>),
    File(PathBuf),
}

impl TestFile {
    pub fn load(tests: &Path, pipeline: &Path) -> Result<Self> {
        let root = spec::load_yaml(tests, "`tests`")?;
        let table = root.table(&["tests", "schemas", "environment"])?;
        let variable = |(name, value): &(Key, Node)| Ok((name.name.clone(), value.text()?));
        let variables = entries(table, "environment")?.iter().map(variable).collect::<Read<_>>()?;
        let pipeline = PipelineSpec::load_with(pipeline, variables)?;
        let schemas = entries(table, "schemas")?.iter().map(schema).collect::<Read<_>>()?;
        let tests = table.require("tests")?;
        let cases = tests.items().iter().enumerate().map(|(index, node)| Case::read(node, index, &pipeline));
        let cases: Vec<Case> = cases.collect::<Read<_>>()?;
        if cases.is_empty() {
            return Err(tests.error("give at least one test").into());
        }
        Ok(Self { pipeline, schemas: Arc::new(schemas), cases })
    }
}

fn entries<'a>(table: Table<'a>, key: &str) -> Read<&'a [(Key, Node)]> {
    Ok(table.optional(key, Node::entries)?.unwrap_or_default())
}

fn schema((id, file): &(Key, Node)) -> Read<(u32, Registered)> {
    let id =
        id.name.parse().map_err(|_| id.place.error("expected a schema's id, such as `1: order.avsc`"))?;
    let format = match file.path()?.extension().and_then(|extension| extension.to_str()) {
        Some("proto") => "PROTOBUF",
        _ => "AVRO",
    };
    Ok((id, Registered { id, format: format.to_owned(), text: text_in(file)?, references: Vec::new() }))
}

impl Case {
    fn read(node: &Node, index: usize, pipeline: &PipelineSpec) -> Read<Self> {
        let table =
            node.table(&[&["name", "input", "framing", "expect", "rejects"], &PLACE_KEYS[..]].concat())?;
        let of_sink = |(sink, rows): &(Key, Node)| Ok((sink_name(sink, pipeline)?, expected_rows(rows)?));
        let expected: Vec<_> = entries(table, "expect")?.iter().map(of_sink).collect::<Read<_>>()?;
        if expected.is_empty() && table.get("rejects").is_none() {
            return Err(
                node.error("this test checks nothing; give `expect: { SINK: [ROW, ...] }`, or `rejects`")
            );
        }
        Ok(Self {
            name: table.optional("name", Node::name)?.unwrap_or_else(|| format!("test {}", index + 1)),
            input: input(table, &pipeline.source)?,
            expected,
            rejects: table
                .get("rejects")
                .map_or(&[][..], Node::items)
                .iter()
                .map(reject)
                .collect::<Read<_>>()?,
        })
    }
}

fn sink_name(Key { name, place }: &Key, pipeline: &PipelineSpec) -> Read<String> {
    let sinks = || pipeline.sinks.iter().map(|sink| sink.name.as_str());
    if sinks().any(|sink| sink == name) {
        Ok(name.clone())
    } else if pipeline.dead_letters.iter().any(|sink| sink.name == *name) {
        Err(place.error(format!("`{name}` takes dead letters; list those under `rejects`")))
    } else {
        Err(place.error(format!("the pipeline has no sink `{name}`; {}", suggest(name, sinks()))))
    }
}

fn input(case: Table, source: &SourceSpec) -> Read<Input> {
    let (input, home) = (case.require("input")?, place(case, &first_partition(source))?);
    let framings = [("lines", Framing::Lines), ("length_prefixed", Framing::LengthPrefixed)];
    let framing = case.optional("framing", |node| node.choice(&framings))?;
    let values = match (&input.value, framing, source) {
        (spec::Value::List(messages), None, _) => {
            return messages
                .iter()
                .map(|node| message(node, &home))
                .collect::<Read<_>>()
                .map(Input::Messages);
        }
        (spec::Value::Scalar(_), None, SourceSpec::File(_)) => {
            return bytes_in(input).and(input.path()).map(Input::File);
        }
        (spec::Value::Scalar(_), None, _) => {
            return Err(
                input.error("say how this file holds its messages: `framing: lines` or `length_prefixed`")
            );
        }
        (spec::Value::Scalar(_), Some(framing), _) => split(&bytes_in(input)?, framing).ok_or_else(|| {
            input.error("the file ends within a message; is each one behind its length, a big-endian u32?")
        })?,
        (spec::Value::List(_), ..) => {
            return Err(case.require("framing")?.error("`framing` is for an input file"));
        }
        _ => return Err(input.expected("a list of messages, or the path of a file")),
    };
    Ok(Input::Messages(values.into_iter().map(|value| bare(&home, Some(value))).collect()))
}

/// Where messages come from unless the test says otherwise.
fn first_partition(source: &SourceSpec) -> Partition {
    let first = |topics: &[String]| topics.first().map_or("test", String::as_str).to_owned();
    match source {
        SourceSpec::File(_) => Partition::File("input".to_owned()),
        SourceSpec::Guest(_) => Partition::Service(source.name().to_owned()),
        SourceSpec::Kafka(source) => Partition::Topic(first(&source.topics), 0),
        SourceSpec::Iggy(source) => {
            let (stream, topics) = &source.streams[0];
            let topic = first(if let IggyTopics::Named(names) = topics { names } else { &[] });
            Partition::Iggy { stream: stream.clone(), topic, index: 0 }
        }
    }
}

fn split(mut bytes: &[u8], framing: Framing) -> Option<Vec<Vec<u8>>> {
    if framing == Framing::Lines {
        let lines =
            bytes.split_inclusive(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        return Some(lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line).to_vec()).collect());
    }
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (length, rest) = bytes.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        values.push(value.to_vec());
        bytes = rest;
    }
    Some(values)
}

fn bare(partition: &Partition, value: Option<Vec<u8>>) -> Message {
    Message { partition: partition.clone(), value, key: None, timestamp: None, headers: Vec::new() }
}

fn message(node: &Node, home: &Partition) -> Read<Message> {
    let spec::Value::Map(_) = node.value else { return Ok(bare(home, content(node)?)) };
    let table = node
        .table(&[&CONTENT_KEYS[..], &PLACE_KEYS, &["tombstone", "key", "headers", "timestamp"]].concat())?;
    let value = match table.optional("tombstone", Node::boolean)? {
        Some(true) if CONTENT_KEYS.iter().any(|key| table.get(key).is_some()) => {
            return Err(node.error("a tombstone has no value"));
        }
        Some(true) => None,
        _ => Some(content_in(table)?),
    };
    let header = |(name, value): &(Key, Node)| Ok((name.name.clone(), content(value)?));
    Ok(Message {
        key: table.optional("key", content)?.flatten(),
        timestamp: table.optional("timestamp", timestamp)?,
        headers: entries(table, "headers")?.iter().map(header).collect::<Read<_>>()?,
        ..bare(&place(table, home)?, value)
    })
}

/// `home`, with whatever the table says instead.
fn place(table: Table, home: &Partition) -> Read<Partition> {
    let misplaced = match home {
        Partition::Iggy { .. } => None,
        Partition::Topic(..) => table.get("stream"),
        _ => PLACE_KEYS.iter().find_map(|key| table.get(key)),
    };
    if let Some(node) = misplaced {
        return Err(node.error("the records of this pipeline's source have no such thing"));
    }
    let name =
        |key, default: &String| Ok(table.optional(key, Node::name)?.unwrap_or_else(|| default.clone()));
    let index = table.optional("partition", |node| {
        node.text()?
            .parse()
            .ok()
            .filter(|index| *index >= 0)
            .ok_or_else(|| node.expected("a partition's number"))
    })?;
    let index = index.unwrap_or(home.index());
    Ok(match home {
        Partition::Topic(topic, _) => Partition::Topic(name("topic", topic)?, index),
        Partition::Iggy { stream, topic, .. } => {
            Partition::Iggy { stream: name("stream", stream)?, topic: name("topic", topic)?, index }
        }
        other => other.clone(),
    })
}

fn timestamp(node: &Node) -> Read<i64> {
    let text = node.text()?;
    let of_time =
        || parse_time(&text)?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis().try_into().ok();
    text.parse()
        .ok()
        .or_else(of_time)
        .ok_or_else(|| node.expected("a time such as 2026-03-01T09:30:00Z, or milliseconds"))
}

/// Null, text, or a table with one of the [`CONTENT_KEYS`].
fn content(node: &Node) -> Read<Option<Vec<u8>>> {
    match node.value {
        spec::Value::Null => Ok(None),
        spec::Value::Scalar(_) => Ok(Some(node.text()?.into_bytes())),
        _ => content_in(node.table(&CONTENT_KEYS)?).map(Some),
    }
}

fn content_in(table: Table) -> Read<Vec<u8>> {
    match CONTENT_KEYS.map(|key| table.get(key)) {
        [Some(text), None, None] => Ok(text.text()?.into_bytes()),
        [None, Some(encoded), None] => BASE64
            .decode(encoded.text()?.split_whitespace().collect::<String>())
            .map_err(|why| encoded.error(format!("this is not base64: {why}"))),
        [None, None, Some(file)] => bytes_in(file),
        _ => Err(table.place.error("give one of `text`, `base64` and `file`")),
    }
}

fn bytes_in(file: &Node) -> Read<Vec<u8>> {
    spec::read_at_most(&file.path()?, MAX_DATA_BYTES).map_err(|error| file.error(error))
}

fn text_in(file: &Node) -> Read<String> {
    let text = decode_with_bom(&bytes_in(file)?).map(|text| text.to_string());
    text.ok_or_else(|| file.error("this file is not UTF-8 text; save it as UTF-8"))
}

fn expected_rows(node: &Node) -> Read<Vec<Value>> {
    match &node.value {
        spec::Value::List(rows) => rows.iter().map(value).collect(),
        spec::Value::Scalar(_) => {
            let text = text_in(node)?.replace("\r\n", "\n");
            let lines = text.split(['\n', '\r']).zip(1..).filter(|(line, _)| !line.trim().is_empty());
            let row = |(line, number): (&str, usize)| {
                Value::from_json(line)
                    .ok_or_else(|| node.error(format!("line {number} of this file is not JSON")))
            };
            lines.map(row).collect()
        }
        _ => Err(node.expected("a list of rows (`[]` for none), or the path of a JSON Lines file")),
    }
}

fn reject(node: &Node) -> Read<Vec<(String, Value)>> {
    let schema = letter_schema();
    let fields: Vec<&str> = schema.fields.iter().map(|field| field.name.as_str()).collect();
    node.table(&fields).and_then(|table| fields_of(table.entries))
}

fn fields_of(entries: &[(Key, Node)]) -> Read<Vec<(String, Value)>> {
    entries.iter().map(|(key, node)| Ok((key.name.clone(), value(node)?))).collect()
}

fn value(node: &Node) -> Read<Value> {
    Ok(match &node.value {
        spec::Value::Null => Value::Null,
        spec::Value::Scalar(scalar) if scalar.loose => Value::from_unquoted(node.text()?),
        spec::Value::Scalar(_) => Value::Text(node.text()?),
        spec::Value::List(items) => Value::List(items.iter().map(value).collect::<Read<_>>()?),
        spec::Value::Map(entries) => Value::Map(fields_of(entries)?),
    })
}
