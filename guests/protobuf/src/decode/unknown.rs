//! Fields that the schema does not declare.

use std::collections::BTreeSet;

use cofferdam_sdk::host::{self, Level};

use super::fault::Fault;
use super::options::UnknownFields;
use crate::schema::Message;

const MAX_WARNINGS: usize = 1000;

pub struct Unknowns {
    policy: UnknownFields,
    /// Each by the address of its message type, which lives as long as the decoder, and its number.
    warned: BTreeSet<(usize, u32)>,
    /// Those that the current record is the first to have, with their warnings.
    fresh: Vec<((usize, u32), String)>,
}

impl Unknowns {
    pub fn new(policy: UnknownFields) -> Self {
        Self { policy, warned: BTreeSet::new(), fresh: Vec::new() }
    }

    /// For a field that no column keeps.
    pub fn pass_over(&mut self, message: &Message, number: u32) -> Result<(), Fault> {
        let (name, key) = (&message.name, (std::ptr::from_ref(message).addr(), number));
        match self.policy {
            UnknownFields::Ignore => {}
            UnknownFields::Warn if self.warned.len() < MAX_WARNINGS && self.warned.insert(key) => {
                let warning = format!(
                    "field {number} of `{name}` is not in the schema, and is left out of the rows; use a newer \
                     schema, or set `unknown_fields` to `keep`, `reject` or `ignore`"
                );
                self.fresh.push((key, warning));
            }
            UnknownFields::Warn => {}
            UnknownFields::Reject => {
                return Err(Fault::value(format_args!(
                    "field {number} of `{name}` is not in the schema, and `unknown_fields` is `reject`"
                )));
            }
            UnknownFields::Keep => {
                return Err(Fault::value(format_args!(
                    "field {number} of `{name}` is not in the schema, and that type has no place to keep it"
                )));
            }
        }
        Ok(())
    }

    /// Only a record that became a row has lost anything. Noise in a damaged one must not use up the warnings.
    #[inline]
    pub fn end_record(&mut self, is_row: bool) {
        while let Some((key, warning)) = self.fresh.pop() {
            if is_row {
                host::log(Level::Warn, &warning);
            } else {
                self.warned.remove(&key);
            }
        }
    }
}
