//! Protobuf's rules for what is given twice: the last scalar, member of a oneof or entry for a key wins,
//! and the parts of a message are merged.

use std::collections::{BTreeMap, BTreeSet};

use super::fault::{Budget, Fault};
use crate::schema::{Field, Id, Kind, Label, Message, Model};
use crate::wire::{self, DELIMITED, Damage, MAX_DEPTH};

/// Stands for the index of an unknown field, and sorts after all others.
pub const UNKNOWN: u32 = u32::MAX;

/// One appearance of a field.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    /// Its index in the message type.
    pub field: u32,
    pub wire: u8,
    /// The value. An unknown field has its tag too.
    pub bytes: &'a [u8],
}

impl<'a> Part<'a> {
    pub fn message(bytes: &'a [u8]) -> Self {
        Self { field: 0, wire: DELIMITED, bytes }
    }
}

/// The appearances that count, in the order of the fields, of a message that came in these parts.
pub fn gather<'a>(
    model: &Model,
    id: Id,
    parts: &[Part<'a>],
    depth: usize,
    budget: &mut Budget,
) -> Result<Vec<Part<'a>>, Fault> {
    if depth > MAX_DEPTH {
        return Err(Damage::TooDeep.into());
    }
    let (message, mut found) = (&model[id], Vec::new());
    for mut input in parts.iter().map(|part| part.bytes) {
        while !input.is_empty() {
            // As `Part` is in WebAssembly, so that the limit is the same everywhere.
            budget.spend(16)?;
            let raw = wire::field(&mut input)?;
            found.push(match message.index_of(raw.number) {
                Some(index) if message.fields[index].accepts(raw.wire) => {
                    Part { field: index as u32, wire: raw.wire, bytes: raw.content }
                }
                Some(index) => return Err(Fault::wrong_wire(&message.fields[index], raw.wire)),
                None => Part { field: UNKNOWN, wire: raw.wire, bytes: raw.whole },
            });
        }
    }
    if found.len() > 1 {
        drop_overwritten(model, message, &mut found)?;
        found.sort_by_key(|part| part.field);
    }
    Ok(found)
}

fn drop_overwritten(model: &Model, message: &Message, parts: &mut Vec<Part>) -> Result<(), Fault> {
    // Going backwards: the member that each oneof ends with, until another member is met.
    let (mut winners, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut first_kept = parts.len();
    for at in (0..parts.len()).rev() {
        let (part, mut counts) = (parts[at], true);
        if let Some(field) = message.fields.get(part.field as usize) {
            if let Some(oneof) = field.oneof {
                let winner = winners.entry(oneof).or_insert(Some(part.field));
                *winner = winner.filter(|&winner| winner == part.field);
                counts = winner.is_some();
            }
            if let Some(entry) = model.entry_of(field) {
                counts = seen.insert((part.field, key_of(&model[entry].fields[0], part.bytes)?));
            } else if field.label != Label::Repeated && !matches!(field.kind, Kind::Message(_)) {
                counts &= seen.insert((part.field, Key::default()));
            }
        }
        if counts {
            first_kept -= 1;
            parts[first_kept] = part;
        }
    }
    parts.drain(..first_kept);
    Ok(())
}

/// A number's bits or a string, with the other left at zero.
type Key<'a> = (u64, &'a [u8]);

fn key_of<'a>(field: &Field, mut entry: &'a [u8]) -> Result<Key<'a>, Fault> {
    let mut key = Key::default();
    while !entry.is_empty() {
        match wire::field(&mut entry)? {
            raw if raw.number != field.number => {}
            raw if raw.wire != field.wire => return Err(Fault::wrong_wire(field, raw.wire)),
            raw if raw.wire == DELIMITED => key.1 = raw.content,
            mut raw => key.0 = wire::bits(&mut raw.content, raw.wire)?,
        }
    }
    Ok(key)
}

/// The same message, with nothing in it given twice.
#[cold]
pub fn settle(model: &Model, id: Id, input: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut out = Vec::with_capacity(input.len());
    write(model, id, &[Part::message(input)], 0, &mut Budget::new(), &mut out)?;
    Ok(out)
}

fn write(
    model: &Model,
    id: Id,
    parts: &[Part],
    depth: usize,
    budget: &mut Budget,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let fields = &model[id].fields;
    let is_singular =
        |part: &Part| fields.get(part.field as usize).is_some_and(|field| field.label != Label::Repeated);
    let gathered = gather(model, id, parts, depth, budget)?;
    for value in gathered.chunk_by(|one, next| one.field == next.field && is_singular(one)) {
        let Part { field, wire, bytes } = value[0];
        match fields.get(field as usize) {
            None => out.extend_from_slice(bytes),
            Some(&Field { kind: Kind::Message(inner), number, .. }) => {
                wire::write_nested(out, number, wire, |out| {
                    write(model, inner, value, depth + 1, budget, out)
                })?;
            }
            Some(field) => {
                wire::write_tag(out, field.number, wire);
                if wire == DELIMITED {
                    wire::write_delimited(out, bytes)
                } else {
                    out.extend_from_slice(bytes)
                }
            }
        }
    }
    Ok(())
}
