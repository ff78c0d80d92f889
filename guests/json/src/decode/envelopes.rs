//! Kafka Connect's `{"schema": ..., "payload": ...}`, in which each record brings its own types.

use std::ops::Range;
use std::sync::Arc;

use cofferdam_sdk::Schema;
use cofferdam_spelling::Declared;

use super::options::UnknownFields;
use super::table::{RowType, Table};
use crate::schema::connect;
use crate::syntax::{Checker, Next, Padded, Rigour, Text};

const SCHEMA_KEY: &[u8] = br#""schema""#;
const PAYLOAD_KEY: &[u8] = br#""payload""#;
const MAX_KNOWN_SCHEMAS: usize = 64;

#[derive(Default)]
pub struct Envelopes {
    /// Each schema as it was written, the last used first. One that is not Connect's has no table.
    known: Vec<(Vec<u8>, Option<Table>)>,
    checker: Checker,
    payload: Padded,
}

impl Envelopes {
    /// The payload and its table, if the record is an envelope.
    #[inline]
    pub fn open(&mut self, record: Text) -> Option<(&mut Table, Text<'_>)> {
        let start = record.value_start();
        if record.byte(start) != b'{' {
            return None;
        }
        let first = record.skip_space(start + 1);
        // `after` compares at most eight bytes, so `parts` checks the rest.
        record.after(first, br#""schema""#).or(record.after(first, br#""payload"#))?;
        let [schema, payload] = self.parts(record, first)?.map(|range| &record.bytes()[range]);
        match self.known.iter().position(|(known, _)| known == schema) {
            Some(at) => self.known[..=at].rotate_right(1),
            None => {
                self.known.truncate(MAX_KNOWN_SCHEMAS - 1);
                self.known.insert(0, (schema.to_vec(), table(schema)));
            }
        }
        let table = self.known[0].1.as_mut()?;
        self.payload.set(payload);
        Some((table, self.payload.whole()))
    }

    /// Where the schema and the payload lie, if the record has these and nothing else.
    #[inline(never)]
    fn parts(&mut self, record: Text, first_key: usize) -> Option<[Range<usize>; 2]> {
        let (mut parts, mut next) = ([None, None], Next::Item(first_key));
        loop {
            let key = match next {
                Next::Item(key) => key,
                Next::End(end) => {
                    let [schema, payload] = parts;
                    return record.ends_at(end).then_some([schema?, payload?]);
                }
            };
            let mut keys = [SCHEMA_KEY, PAYLOAD_KEY].into_iter().enumerate();
            let (part, name) = keys.find(|(_, name)| record.bytes()[key..].starts_with(name))?;
            let start = record.skip_colon(key + name.len()).ok().filter(|_| parts[part].is_none())?;
            if name == SCHEMA_KEY && record.byte(start) != b'{' {
                return None;
            }
            // The schema is most of a record, and mostly the same as the last.
            let last = self.known.first().filter(|(known, _)| record.bytes()[start..].starts_with(known));
            let end = match last {
                Some((known, _)) => start + known.len(),
                None => self.checker.skip(record, start, Rigour::LAX).ok()?,
            };
            parts[part] = Some(start..end);
            next = record.next_item(end, b'}').ok()?;
        }
    }
}

fn table(schema: &[u8]) -> Option<Table> {
    let record = connect::record(schema)?;
    let name = record.metadata(connect::NAME).map(str::to_owned);
    let RowType { fields, is_single_value } = RowType::of(record);
    let mut schema = Schema::new(fields);
    schema.check().ok()?;
    // As declared columns, so that a `float` is the nearest one to its digits.
    let declared = schema.fields.iter().map(|field| Declared { field: field.clone(), pattern: None });
    let row = RowType { fields: Vec::new(), is_single_value };
    let table = Table::new(&row, &Vec::from_iter(declared), UnknownFields::Warn).ok()?;
    schema.metadata.extend(name.filter(|_| !is_single_value).map(|name| (Schema::RECORD_TYPE.into(), name)));
    Some(Table { schema: Arc::new(schema), ..table })
}
