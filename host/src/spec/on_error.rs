//! `on_error` and `max_error_rate`.

use std::time::Duration;

use super::delivery::Safeguard;
use super::diagnostic::suggest;
use super::node::{Key, Node, Read, Value};
use super::sink::{SinkKind, SinkSpec};
use super::topics::Placeholders;

/// A source's position waits for its dead letters, so they wait less than other rows do.
const LETTERS_MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub enum OnError {
    Fail,
    Skip,
    /// The sink's name, and the sink itself until it has joined the pipeline's `dead_letters`.
    DeadLetter(Key, Option<Box<SinkSpec>>),
}

impl OnError {
    /// `name` is for a sink that is written in place.
    pub(super) fn read(node: &Node, name: String, placeholders: &Placeholders) -> Read<Self> {
        if node.entries().is_ok_and(|entries| entries.is_empty()) {
            return Err(node.error("expected `fail`, `skip` or `{ dead_letter: SINK }`"));
        }
        if let Value::Scalar(_) = node.value {
            return match node.choice(&[("fail", Some(true)), ("skip", Some(false)), ("dead_letter", None)])? {
                Some(fails) => Ok(if fails { Self::Fail } else { Self::Skip }),
                None => Err(node.error("say where they go: `on_error: { dead_letter: SINK }`")),
            };
        }
        let sink = node.table(&["dead_letter"])?.require("dead_letter")?;
        let place = sink.place.clone();
        if let Value::Scalar(_) = sink.value {
            return Ok(Self::DeadLetter(Key { name: sink.name()?, place }, None));
        }
        let name = Key { name, place };
        let spec = SinkSpec::read(&name, sink, placeholders)?;
        Ok(Self::DeadLetter(name, Some(Box::new(spec))))
    }
}

/// Takes the sinks of dead letters out of `sinks`, and out of the policies that hold them.
pub(super) fn separate_dead_letters(
    pipeline: &mut OnError,
    sinks: &mut Vec<SinkSpec>,
) -> Read<Vec<SinkSpec>> {
    let names: Vec<String> = sinks.iter().map(|sink| sink.name.clone()).collect();
    let (mut letters, mut named) = (Vec::new(), Vec::new());
    for policy in sinks.iter_mut().filter_map(|sink| sink.on_error.as_mut()).chain([pipeline]) {
        let OnError::DeadLetter(Key { name, place }, written) = policy else { continue };
        match (written.take(), names.contains(name)) {
            (Some(sink), false) => letters.push(*sink),
            (None, true) => named.push(name.clone()),
            (Some(_), true) => {
                return Err(
                    place.error(format!("this sink would be named `{name}`, as another is; rename that one"))
                );
            }
            (None, false) => {
                let advice = match name.as_str() {
                    "stdout" => "to print the letters, write `{ stdout: {} }`".to_owned(),
                    _ => suggest(name, names.iter().map(String::as_str)),
                };
                return Err(place.error(format!("there is no sink `{name}`; {advice}")));
            }
        }
    }
    letters.extend(sinks.extract_if(.., |sink| named.contains(&sink.name)));
    for sink in &mut letters {
        // Letters have no positions.
        sink.safeguard = Safeguard::None;
        let json = sink.json_encoder();
        let fault = match sink {
            _ if sinks.is_empty() => "is the only sink; give another for the good records",
            SinkSpec { on_error: Some(_), .. } => {
                "cannot have `on_error`: a letter that it rejects stops the run"
            }
            SinkSpec { when: Some(_), .. } => "cannot have `when`: it must take every letter",
            SinkSpec { kind: SinkKind::Files { .. }, .. } => "cannot be `files`; use `object_store`",
            SinkSpec { kind: SinkKind::ObjectStore { .. }, batch, .. } => {
                batch.max_wait.get_or_insert(LETTERS_MAX_WAIT);
                continue;
            }
            // Iggy takes no empty message, no key and only short headers, so a letter must be the value.
            SinkSpec { kind: SinkKind::Iggy { encode, .. }, .. } => {
                encode.get_or_insert(json);
                continue;
            }
            _ => continue,
        };
        return Err(sink.place.error(format!("the sink of dead letters `{}` {fault}", sink.name)));
    }
    Ok(letters)
}

pub(super) fn read_rate(node: &Node) -> Read<f64> {
    let text = node.text()?;
    let rate = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>().map(|percent| percent / 100.0),
        None => text.trim().parse(),
    };
    let in_range = |rate: &f64| (0.0..=1.0).contains(rate);
    rate.ok().filter(in_range).ok_or_else(|| node.expected("a share from 0 to 1, such as `0.01` or `1%`"))
}
