//! `role: primary_raw` and `verify_via`.

use super::diagnostic::Place;
use super::iceberg::{SchemaChanges, VerifySpec};
use super::lake::Backend;
use super::node::{Read, Table};
use super::sink::{SinkKind, SinkSpec};
use super::source::SourceSpec;

/// Of the sink that holds the raw lane.
#[derive(Debug, Clone)]
pub struct LaneSpec {
    pub place: Place,
    pub verify_via: Option<Box<VerifySpec>>,
}

impl LaneSpec {
    pub(super) fn read(beside: Table, kind: &SinkKind, connector: &str) -> Read<Option<Self>> {
        let verify_via = beside.get("verify_via");
        let Some(role) = beside.get("role") else {
            return verify_via.map_or(Ok(None), |node| {
                Err(node.error("`verify_via` is for a sink with `role: primary_raw`"))
            });
        };
        role.choice(&[("primary_raw", ())])?;
        match (kind, verify_via) {
            (SinkKind::ObjectStore(lake), None) if !lake.describes_itself() => {
                return Err(
                    role.error("the raw lane is read back, so its `format` must be avro, parquet or iceberg")
                );
            }
            (SinkKind::ObjectStore(_), None) | (SinkKind::Guest(_), Some(_)) => {}
            (_, None) => {
                let advice = if let SinkKind::Guest(_) = kind {
                    ", or name its Iceberg catalog in `verify_via`"
                } else {
                    ""
                };
                return Err(role.error(format!(
                    "`{connector}` cannot be `primary_raw`: it is no replayable sink, since what it has acknowledged cannot be \
                     read back. Use `object_store`{advice}"
                )));
            }
            (_, Some(node)) => {
                return Err(node.error(format!("`verify_via` does not apply to the sink `{connector}`")));
            }
        }
        if let SinkKind::ObjectStore(lake) = kind
            && matches!(&lake.backend, Backend::Iceberg(spec) if spec.schema_changes == SchemaChanges::Ignore)
        {
            return Err(role
                .error("the raw lane stores all of a message, so it cannot have `schema_changes: ignore`"));
        }
        if let Some((key, _)) = beside
            .entries
            .iter()
            .find(|(key, _)| ["when", "transform", "on_error"].contains(&key.name.as_str()))
        {
            return Err(key.place.error(format!(
                "the raw lane stores every message unchanged, so it cannot have `{}`",
                key.name
            )));
        }
        Ok(Some(Self {
            place: role.place.clone(),
            verify_via: verify_via.map(VerifySpec::read).transpose()?.map(Box::new),
        }))
    }
}

/// Makes the raw lane, if there is one, the first of the sinks.
pub(super) fn put_first(sinks: &mut [SinkSpec], dead_letters: &[SinkSpec], source: &SourceSpec) -> Read<()> {
    if let Some(lane) = dead_letters.iter().find_map(|sink| sink.lane.as_ref()) {
        return Err(lane.place.error("a sink of dead letters cannot be the raw lane"));
    }
    sinks.sort_by_key(|sink| sink.lane.is_none());
    let mut lanes = sinks.iter().filter_map(|sink| sink.lane.as_ref());
    let Some(lane) = lanes.next() else { return Ok(()) };
    match (lanes.next(), source) {
        (Some(second), _) => Err(second.place.error("only one sink can be `primary_raw`")),
        (_, SourceSpec::File(_)) => Err(lane
            .place
            .error("a raw lane is for Kafka or Iggy; files can be read again with `--from-start`")),
        (_, SourceSpec::Guest(_)) => Err(lane.place.error("a raw lane is for Kafka or Iggy")),
        _ if sinks[0].is_templated() => Err(lane.place.error(
            "one raw lane holds all topics, so its options cannot have `{...}`; use `partition_by: [topic]`",
        )),
        _ => Ok(()),
    }
}
