//! What a connector says of itself, and how it takes options that are wrong.

use serde_json::{Value, json};

use super::{ensure, unless_refused};
use crate::Result;
use crate::sandbox::{Connector, Manifest, Role};

pub async fn check(connector: &Connector, role: Role) -> Result<Manifest> {
    let manifest = connector.describe(role).await?;
    let Manifest { name, version, summary, options_schema, accepts, produces, .. } = &manifest;
    for (what, text) in [("name", name), ("version", version), ("summary", summary)] {
        ensure(!text.trim().is_empty(), || format!("it gives no {what}"))?;
    }
    ensure(role == Role::Source || !accepts.is_empty(), || "it accepts no kind of payload".into())?;
    ensure(role == Role::Sink || !produces.is_empty(), || "it produces no kind of payload".into())?;
    ensure(options_schema.is_object(), || "its options schema is not an object".into())?;
    ensure(!options_schema.to_string().contains("\"$ref\":"), || "its options schema has a `$ref`".into())?;
    ensure(connector.describe(role).await? == manifest, || {
        "it describes itself differently each time".into()
    })?;
    Ok(manifest)
}

/// No options may crash it, and a misspelt one must not pass unnoticed.
pub async fn bad_options<T, F: Future<Output = Result<T>>>(
    good: &Value,
    open: impl Fn(Value) -> F,
) -> Result<()> {
    let with = |name: &str, value: Value| {
        let mut options = good.as_object().cloned().unwrap_or_default();
        options.insert(name.to_owned(), value);
        Value::Object(options)
    };
    let accepted = unless_refused(open(with("no_such_option", json!(1))).await)?.is_some();
    ensure(!accepted, || {
        "it takes an option that it does not have, so a misspelt one would be ignored".into()
    })?;
    let mut odd = vec![json!({}), json!(17), json!([])];
    for name in good.as_object().into_iter().flat_map(|options| options.keys()) {
        odd.extend([json!([[-1]]), json!(""), json!(null)].map(|value| with(name, value)));
    }
    for options in odd {
        unless_refused(open(options.clone()).await).map_err(|error| error.at(format!("with {options}")))?;
    }
    Ok(())
}
