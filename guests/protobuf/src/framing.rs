//! Confluent's framing: a zero byte, a schema id, and the indexes that lead to a message type in that schema.

use crate::schema::{Id, Model};
use crate::wire::{unzigzag, varint, write_varint, zigzag};

const MAGIC: u8 = 0;
/// Messages are declared at most 31 deep.
const MAX_INDEXES: i64 = 100;

pub struct Framed<'a> {
    pub id: u32,
    /// The id and the indexes, as they were written.
    pub key: &'a [u8],
    pub body: &'a [u8],
}

pub fn schema_id(message: &[u8]) -> Option<u32> {
    message.strip_prefix(&[MAGIC])?.first_chunk().copied().map(u32::from_be_bytes)
}

pub fn unframe(message: &[u8]) -> Option<Framed<'_>> {
    let (id, mut body) = (schema_id(message)?, &message[5..]);
    read_indexes(&mut body, |_| {})?;
    Some(Framed { id, key: &message[1..message.len() - body.len()], body })
}

fn read_indexes(input: &mut &[u8], mut take: impl FnMut(usize)) -> Option<()> {
    let mut next = || varint(input).ok().map(unzigzag);
    match next()? {
        // The first message has a short form.
        0 => take(0),
        count @ 1..=MAX_INDEXES => {
            for _ in 0..count {
                take(u32::try_from(next()?).ok()? as usize);
            }
        }
        _ => return None,
    }
    Some(())
}

impl Framed<'_> {
    /// The compiler nests a message in its parent for each map field. Python's client counts those among
    /// the nested messages, and Java's, working from text, does not.
    pub fn message(&self, model: &Model, count_map_entries: Option<bool>) -> Result<Id, String> {
        let mut indexes = Vec::new();
        read_indexes(&mut &self.key[4..], |index| indexes.push(index));
        let follow = |with_entries: bool| {
            let (mut choices, mut found) = (&model.top_level, None);
            for &index in &indexes {
                let id = *choices.iter().filter(|&&id| with_entries || !model[id].is_map_entry).nth(index)?;
                (choices, found) = (&model[id].nested, Some(id));
            }
            found.filter(|&id| !model[id].is_map_entry)
        };
        let found = match (count_map_entries, follow(true), follow(false)) {
            (None, Some(with), Some(without)) if with != without && model.is_from_text => {
                return Err(format!(
                    "in schema {}, the message indexes {indexes:?} mean `{}` if the producer counts map fields \
                     as nested messages, as Python's does, and `{}` if not, as Java's; set `count_map_entries`",
                    self.id, model[with].name, model[without].name
                ));
            }
            (None, with, without) => with.or(without),
            (Some(true), found, _) | (Some(false), _, found) => found,
        };
        found.ok_or_else(|| format!("schema {} has no message at the indexes {indexes:?}", self.id))
    }
}

/// `None` for a message of an imported file, which indexes cannot name.
pub fn indexes_of(model: &Model, message: Id) -> Option<Vec<usize>> {
    fn search(model: &Model, choices: &[Id], message: Id) -> Option<Vec<usize>> {
        choices.iter().enumerate().find_map(|(index, &id)| {
            let mut path =
                if id == message { Vec::new() } else { search(model, &model[id].nested, message)? };
            path.insert(0, index);
            Some(path)
        })
    }
    search(model, &model.top_level, message)
}

pub fn prefix(id: u32, indexes: &[usize]) -> Vec<u8> {
    let mut prefix = [&[MAGIC][..], &id.to_be_bytes()].concat();
    let indexes = if indexes == [0] { &[] } else { indexes };
    for &number in [indexes.len()].iter().chain(indexes) {
        write_varint(&mut prefix, zigzag(number as i64));
    }
    prefix
}
