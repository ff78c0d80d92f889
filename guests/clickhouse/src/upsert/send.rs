//! Inserts the rows of a write, each placeholder replaced by the value that it stands for.

use std::collections::HashMap;

use cofferdam_sdk::changes::is_unchanged;
use cofferdam_sdk::{Column, DataType, Field, Reject, Result, Rows};

use super::Held;
use super::history::{self, Donor, Fate, Keys, Spot};
use super::stored::Stored;
use crate::insert::Insert;
use crate::options::Compression;
use crate::server::Server;
use crate::table::Table;

/// A short placeholder may stand for megabytes, so the size of the write is no bound on what is made of it.
const MAX_BLOCK_BYTES: usize = 4 << 20;
const MAX_WAITING_BYTES: usize = 32 << 20;

/// Gives the rejects. All other rows are stored, or a later change to their key is.
pub fn send(
    batches: &[Held],
    server: &mut Server,
    table: &Table,
    compression: Compression,
    token: &str,
) -> Result<Vec<Reject>> {
    let mut sender = Sender { server, table, compression, token, inserts: Vec::new(), rejects: Vec::new() };
    let gaps: Vec<Vec<&Field>> = batches.iter().map(fields_with_gaps).collect();
    let mut start = 0;
    while start < batches.len() {
        let end = start + count_alike(&batches[start..], &gaps[start..]);
        let mut fields: Vec<Field> = Vec::new();
        for &field in gaps[start..end].iter().flatten() {
            if fields.iter().all(|known| known.name != field.name) {
                fields.push(field.clone());
            }
        }
        sender.fill(&batches[start..end], &fields)?;
        sender.flush()?;
        start = end;
    }
    Ok(sender.rejects)
}

/// Those that go into the table, and hold a placeholder.
fn fields_with_gaps(held: &Held) -> Vec<&Field> {
    let has_gap = |(field, column): &(&Field, &Column)| {
        (0..held.rows.len).any(|row| is_unchanged(field, column, row) && !held.is_delete(row))
            && held.plan.bindings.iter().any(|binding| binding.column.name == field.name)
    };
    held.rows.fields().filter(has_gap).map(|(field, _)| field).collect()
}

/// How many batches can lend each other values and share a query. After a change of type, the table converts.
fn count_alike<'a>(batches: &'a [Held], gaps: &[Vec<&'a Field>]) -> usize {
    let mut types: HashMap<&str, Option<&Field>> =
        gaps.iter().flatten().map(|field| (&*field.name, None)).collect();
    let mut key_types: Vec<&Field> = Vec::new();
    let differs = |(Held { rows, key, .. }, gaps): (&'a Held, &Vec<&Field>)| {
        let mut typed = rows.schema.fields.iter().filter(|field| field.data_type != DataType::Null);
        if key_types.is_empty() && !gaps.is_empty() {
            key_types.extend(key.iter().map(|&column| &rows.schema.fields[column]));
        }
        let mut keys = key.iter().zip(&key_types).filter(|_| !gaps.is_empty());
        keys.any(|(&column, first)| !is_same_type(first, &rows.schema.fields[column]))
            || typed.any(|field| {
                types
                    .get_mut(&*field.name)
                    .is_some_and(|first| !is_same_type(first.get_or_insert(field), field))
            })
    };
    batches.iter().zip(gaps).position(differs).unwrap_or(batches.len())
}

fn is_same_type(one: &Field, other: &Field) -> bool {
    (one.data_type, one.children.len()) == (other.data_type, other.children.len())
        && one.children.iter().zip(&other.children).all(|(one, other)| is_same_type(one, other))
}

struct Sender<'a> {
    server: &'a mut Server,
    table: &'a Table,
    compression: Compression,
    token: &'a str,
    inserts: Vec<Insert>,
    rejects: Vec<Reject>,
}

/// Some rows of a batch, and new columns for them.
struct Block {
    rows: Vec<u32>,
    /// Each with its index among the fields with gaps, and among the batch's.
    columns: Vec<(usize, usize, Column)>,
}

impl Block {
    fn new(rows: &Rows, fields: &[Field]) -> Self {
        let column = |(at, field): (usize, &Field)| {
            let index = rows.schema.index_of(&field.name)?;
            Some((at, index, Column::new(&rows.schema.fields[index])))
        };
        Self { rows: Vec::new(), columns: fields.iter().enumerate().filter_map(column).collect() }
    }
}

impl Sender<'_> {
    fn fill(&mut self, batches: &[Held], fields: &[Field]) -> Result<()> {
        if fields.is_empty() {
            return batches.iter().try_for_each(|held| self.push(held, &held.rows, &held.indexes));
        }
        let mut keys = Keys::default();
        for (batch, held) in batches.iter().enumerate() {
            for (field, column) in fields.iter().filter_map(|field| held.rows.column(&field.name)) {
                let gaps = (0..held.rows.len)
                    .filter(|&row| is_unchanged(field, column, row) && !held.is_delete(row));
                gaps.for_each(|row| keys.add(batches, (batch, row)));
            }
        }
        let mut stored = Stored::look_up(self.server, self.table, batches, &keys.spots, fields)?;
        let fates = history::follow(batches, fields, &mut keys, &stored.latest);
        let mut borrowers: Vec<(Spot, usize)> =
            fates.iter().filter_map(|(spot, fate)| Some((*spot, key_to_read(fate)?))).collect();
        borrowers.sort_unstable();
        stored.expect(borrowers.into_iter().map(|(_, key)| key));

        for (batch, held) in batches.iter().enumerate() {
            let mut block = Block::new(&held.rows, fields);
            for row in 0..held.rows.len {
                let fate = fates.get(&(batch, row));
                let from_table =
                    fate.and_then(key_to_read).map(|_| stored.next(self.server, self.table)).transpose()?;
                let donors = match (fate, from_table) {
                    (None, _) => &[][..],
                    (Some(Fate::Superseded), _) => continue,
                    (Some(Fate::Lacks(at)), _) => {
                        self.rejects.push(no_earlier_value(held.indexes[row], &fields[*at]));
                        continue;
                    }
                    (Some(Fate::Filled { donors, .. }), Some(None)) => {
                        self.rejects.push(no_earlier_value(held.indexes[row], &fields[donors[0].0]));
                        continue;
                    }
                    (Some(Fate::Filled { donors, .. }), _) => donors,
                };
                for (at, index, column) in &mut block.columns {
                    let (rows, row) = match donors.iter().find(|(field, _)| field == at) {
                        Some((_, Donor::Row((batch, row)))) => (&batches[*batch].rows, *row),
                        Some((_, Donor::Table)) => {
                            from_table.flatten().expect("the table was asked for the key")
                        }
                        None => (&held.rows, row),
                    };
                    let field = &held.rows.schema.fields[*index];
                    match rows.column(&field.name).filter(|(source, _)| source.data_type != DataType::Null) {
                        Some((_, source)) => column.append(field, source, &[row as u32]),
                        None => column.push_null(field),
                    }
                }
                block.rows.push(row as u32);
                if block.columns.iter().map(|(.., column)| column.size()).sum::<usize>() >= MAX_BLOCK_BYTES {
                    self.push_block(held, std::mem::replace(&mut block, Block::new(&held.rows, fields)))?;
                }
            }
            self.push_block(held, block)?;
        }
        Ok(())
    }

    fn push_block(&mut self, held: &Held, block: Block) -> Result<()> {
        let mut rows = held.rows.take(&block.rows);
        block.columns.into_iter().for_each(|(_, index, column)| rows.columns[index] = column);
        self.push(held, &rows, &Vec::from_iter(block.rows.iter().map(|&row| held.indexes[row as usize])))?;
        if self.inserts.iter().map(Insert::size).sum::<usize>() >= MAX_WAITING_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn push(&mut self, held: &Held, rows: &Rows, indexes: &[u32]) -> Result<()> {
        let insert = Insert::among(&mut self.inserts, &held.plan, self.compression);
        self.rejects.extend(insert.push_picked(&held.plan, rows, indexes)?);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        for mut insert in std::mem::take(&mut self.inserts) {
            // A repeated write finds another table, and so may send other rows, which must not pass for these.
            let token = format!("{}-{:016x}", self.token, insert.fingerprint());
            self.rejects.extend(insert.send(self.server, self.table, &token, &mut None)?);
        }
        Ok(())
    }
}

fn key_to_read(fate: &Fate) -> Option<usize> {
    let Fate::Filled { key, donors } = fate else { return None };
    donors.iter().any(|(_, donor)| matches!(donor, Donor::Table)).then_some(*key)
}

fn no_earlier_value(index: u32, field: &Field) -> Reject {
    let reason = "the change leaves this value as it was, and the table has no earlier row of its key; take a snapshot \
                  of the row, or give the source table `REPLICA IDENTITY FULL`";
    Reject::new(index as usize, reason).in_column(&field.name)
}
