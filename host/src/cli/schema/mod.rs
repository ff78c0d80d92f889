//! `cofferdam schema`: the JSON Schema of pipeline files, in draft 7, which is what editors read.
//!
//! `pipeline.json` has the host's part. A connector's options are the definition `ROLE.NAME`, and no other
//! definition has a dot in its name. What depends on other stages or on files is left to `check`.

mod options;
mod stages;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::console;
use crate::capability::Access;
use crate::sandbox::{Catalog, Connector, Entry, Manifest, Role};
use crate::spec::Limits;
use crate::{Engine, Result};

const HOSTS_PART: &str = include_str!("pipeline.json");
const ESCAPED_IN_REFERENCE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub async fn print(engine: Arc<Engine>, folders: &[PathBuf]) -> Result<()> {
    let catalog = Catalog::new(Path::new(""), folders, &[])?;
    if let Err(shadowed) = catalog.check_shadows() {
        tracing::warn!("{shadowed}");
    }
    let mut schema: Value = serde_json::from_str(HOSTS_PART).expect("pipeline.json is JSON");
    for (name, entry) in catalog.entries() {
        match manifests(&engine, entry).await {
            Ok(manifests) => {
                for (role, Manifest { summary, options_schema, .. }) in manifests {
                    schema["definitions"][format!("{role}.{name}")] =
                        options::as_written(&summary, &options_schema);
                }
            }
            Err(error) if entry.is_built_in() => return Err(error),
            Err(error) => tracing::warn!("{error}; the schema leaves it out"),
        }
    }
    stages::add_connectors(&mut schema["definitions"]);
    console::print(&in_ascii(&format!("{schema:#}\n")))
}

async fn manifests(engine: &Arc<Engine>, entry: &Entry) -> Result<Vec<(Role, Manifest)>> {
    let connector = Connector::load(engine, entry, Access::Offline, Limits::default().compile_time).await?;
    connector.manifests().await
}

/// A `$ref` to what these keys lead to, from `definitions`.
fn reference(keys: &[&str]) -> Value {
    let escape = |key: &&str| {
        let token = key.replace('~', "~0").replace('/', "~1");
        utf8_percent_encode(&token, ESCAPED_IN_REFERENCE).to_string()
    };
    let pointer = keys.iter().map(escape).collect::<Vec<_>>().join("/");
    json!({ "$ref": format!("#/definitions/{pointer}") })
}

/// The console would escape a connector's control characters in a way that is not JSON.
fn in_ascii(json: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spell).collect()
}
