//! The options, input and replies that a connector is tried with.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_data::{Messages, Payload};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ensure;
use crate::capability::Access;
use crate::capability::stand_in::Canned;
use crate::sandbox::{Connector, Decoder, Engine, Entry, Role, Stage};
use crate::spec::Limits;
use crate::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    options: Option<Value>,
    columns: Option<Map<String, Value>>,
    rows: Vec<Value>,
    messages: Vec<Value>,
    file: Option<Value>,
    replies: Vec<Reply>,
    /// Whether equal input may give other output, as when it adds the time.
    pub varies: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    when: Option<String>,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<Value>,
}

impl Example {
    pub fn read(given: &Value) -> Result<Self> {
        // The SDK passes on as text what it could not parse.
        let example = match given {
            Value::Null => Ok(Self::default()),
            Value::String(text) => serde_json::from_str(text),
            other => Self::deserialize(other),
        };
        example.map_err(|why| Error::Refused(format!("its example is not valid: {why}")))
    }

    /// As the connector receives them.
    pub fn options(&self) -> Value {
        self.options.clone().map_or(json!({}), with_files)
    }

    pub fn messages(&self) -> Option<Messages> {
        (!self.messages.is_empty()).then(|| self.messages.iter().map(bytes).collect())
    }

    pub fn file(&self) -> Option<Vec<u8>> {
        self.file.as_ref().map(bytes)
    }

    pub fn canned(&self) -> Vec<Canned> {
        let canned = |reply: &Reply| Canned {
            when: reply.when.clone().filter(|text| !text.is_empty()),
            status: reply.status.unwrap_or(200),
            headers: reply.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect(),
            body: reply.body.as_ref().map(bytes).unwrap_or_default(),
        };
        self.replies.iter().map(canned).collect()
    }

    /// As the built-in `json` decodes them.
    pub async fn rows(&self, engine: &Arc<Engine>) -> Result<Payload> {
        let usual = [
            json!({ "id": 1, "name": "Ada" }),
            json!({ "id": 2, "name": "Åsa" }),
            json!({ "id": 3, "name": "Lin" }),
        ];
        let rows = if self.rows.is_empty() { &usual[..] } else { &self.rows };
        let options = self.columns.as_ref().map_or(json!({}), |columns| json!({ "columns": columns }));
        let (limits, missing) = (Limits::default(), || Error::Internal("there is no `json`".into()));
        let json = Entry::built_in("json").ok_or_else(missing)?;
        let json = Arc::new(Connector::load(engine, &json, Access::Offline, limits.compile_time).await?);
        let decoder =
            Decoder::open(Stage::on_trial(json, Role::Decoder, options, limits, Arc::default()).await?, 1)
                .await?;
        let mut outcome = decoder.decode(&rows.iter().map(bytes).collect()).await?;
        ensure(outcome.rejects.is_empty() && outcome.batches.len() == 1, || {
            let why = outcome.rejects.first().map_or("they differ in type", |reject| &reject.reason);
            format!("its example's `rows` do not fit its `columns`: {why}")
        })?;
        Ok(outcome.batches.remove(0).payload)
    }
}

/// Text stands for itself, `{"base64": ...}` for any bytes, and any other value for its JSON.
fn bytes(value: &Value) -> Vec<u8> {
    let decoded = value["base64"].as_str().and_then(|text| BASE64.decode(text).ok());
    decoded.unwrap_or_else(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned).into())
}

/// An example may give a file's content as `text`.
fn with_files(options: Value) -> Value {
    match options {
        Value::Object(file) if file.len() == 2 && file.contains_key("path") && file.contains_key("text") => {
            json!({ "path": file["path"], "base64": BASE64.encode(bytes(&file["text"])) })
        }
        Value::Object(entries) => {
            entries.into_iter().map(|(name, value)| (name, with_files(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(with_files).collect(),
        plain => plain,
    }
}
