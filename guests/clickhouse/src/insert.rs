//! The rows of a write that share their columns: kept compressed, sent, and halved if the server refuses them.

use std::ops::Range;
use std::rc::Rc;

use cityhash_rs::cityhash_102_128;
use cofferdam_sdk::{Error, Reject, Result, Rows};

use crate::native::cut;
use crate::options::Compression;
use crate::plan::Plan;
use crate::reply::{Cause, Failure};
use crate::restore::{Search, Sent};
use crate::server::{Insertion, Server};
use crate::sql::identifier;
use crate::table::Table;

/// Smaller blocks wait for each other, so that compression removes their repeated headers.
const MIN_PIECE_BYTES: usize = 64 << 10;
/// Half of the default `limits.max_request`.
const MAX_REQUEST_BYTES: usize = 32 << 20;
/// Rows are looked for in runs of about this size, since a query holds them as text.
const SEARCH_BYTES: usize = 4 << 20;
/// Each row that the server refuses costs up to two requests for each halving.
const MAX_REFUSED_ROWS: usize = 1000;

pub struct Insert {
    plan: Rc<Plan>,
    compression: Compression,
    /// For each row, its index in the write.
    indexes: Vec<u32>,
    pieces: Vec<Piece>,
    /// The blocks after the last piece.
    plain: Vec<u8>,
    /// The rows of each INSERT that the server has taken.
    taken: Vec<Range<usize>>,
}

/// Whole blocks, compressed.
struct Piece {
    rows: Range<usize>,
    packed: Vec<u8>,
}

impl Insert {
    /// The one among `inserts` that takes the blocks of this plan, which is added if need be.
    pub fn among<'a>(inserts: &'a mut Vec<Self>, plan: &Rc<Plan>, compression: Compression) -> &'a mut Self {
        let at = inserts.iter().position(|insert| insert.plan.digest == plan.digest).unwrap_or_else(|| {
            let (indexes, pieces, plain, taken) = Default::default();
            inserts.push(Self { plan: plan.clone(), compression, indexes, pieces, plain, taken });
            inserts.len() - 1
        });
        &mut inserts[at]
    }

    /// `first` is the index of the first of these rows in the write.
    pub fn push(&mut self, plan: &Plan, rows: &Rows, first: u32) -> Result<Vec<Reject>> {
        let mut rejects = plan.write_block(rows, &mut self.plain);
        let mut next = first;
        for reject in &mut rejects {
            reject.index += first;
            self.indexes.extend(next..reject.index);
            next = reject.index + 1;
        }
        self.indexes.extend(next..first + rows.len as u32);
        if self.plain.len() >= MIN_PIECE_BYTES {
            self.seal()?;
        }
        Ok(rejects)
    }

    /// As [`Self::push`], for rows that each have their own index in the write.
    pub fn push_picked(&mut self, plan: &Plan, rows: &Rows, indexes: &[u32]) -> Result<Vec<Reject>> {
        let start = self.indexes.len();
        let mut rejects = self.push(plan, rows, 0)?;
        let renumbered = rejects.iter_mut().map(|reject| &mut reject.index);
        renumbered.chain(&mut self.indexes[start..]).for_each(|index| *index = indexes[*index as usize]);
        Ok(rejects)
    }

    pub fn size(&self) -> usize {
        self.plain.len() + self.pieces.iter().map(|piece| piece.packed.len()).sum::<usize>()
    }

    /// Equal for inserts of the same bytes.
    pub fn fingerprint(&self) -> u64 {
        let parts = self.pieces.iter().map(|piece| &piece.packed).chain([&self.plain]);
        cityhash_102_128(&Vec::from_iter(parts.flat_map(|part| cityhash_102_128(part).to_le_bytes()))) as u64
    }

    fn seal(&mut self) -> Result<()> {
        if !self.plain.is_empty() {
            let rows = self.pieces.last().map_or(0, |piece| piece.rows.end)..self.indexes.len();
            self.pieces.push(Piece { rows, packed: self.compression.pack(&self.plain)? });
            self.plain.clear();
        }
        Ok(())
    }

    /// Gives the rows that the server refused. All others are stored. `room` counts down the inserts that may be
    /// stored, if there is a limit to them.
    pub fn send(
        &mut self,
        server: &mut Server,
        table: &Table,
        token: &str,
        room: &mut Option<u64>,
    ) -> Result<Vec<Reject>> {
        self.seal()?;
        let statement = format!("INSERT INTO {table} ({}) FORMAT Native", self.plan.column_list());
        let (rejects, taken) = Default::default();
        let mut sender = Sender { insert: self, server, table, token, room, statement, rejects, taken };
        if !self.pieces.is_empty() {
            sender.send(&self.pieces)?;
        }
        let Sender { rejects, taken, .. } = sender;
        self.taken = taken;
        Ok(rejects)
    }

    /// After [`Self::send`]: whether the table is known to hold all the rows that it took.
    pub fn restore(&self, server: &mut Server, table: &Table, search: &Search, token: &str) -> Result<bool> {
        let mut is_whole = true;
        for taken in &self.taken {
            let (mut blocks, mut first) = (Vec::new(), taken.start);
            for piece in self
                .pieces
                .iter()
                .filter(|piece| piece.rows.start < taken.end && taken.start < piece.rows.end)
            {
                let plain = self.compression.unpack(&piece.packed)?;
                let (start, end) = (piece.rows.start.max(taken.start), piece.rows.end.min(taken.end));
                let step = piece.rows.len().div_ceil(plain.len().div_ceil(SEARCH_BYTES));
                for rows in (start..end).step_by(step).map(|start| start..end.min(start + step)) {
                    blocks.extend(self.slice(piece, &plain, &rows));
                    if blocks.len() >= SEARCH_BYTES || rows.end == taken.end {
                        let token = &format!("{token}-{}", self.indexes[first]);
                        is_whole &= search.restore(
                            server,
                            table,
                            &Sent { plan: &self.plan, blocks: &blocks, token },
                        )?;
                        (blocks, first) = (Vec::new(), rows.end);
                    }
                }
            }
        }
        Ok(is_whole)
    }

    /// Blocks of these rows, which lie within the piece that unpacks to `plain`.
    fn slice(&self, piece: &Piece, plain: &[u8], rows: &Range<usize>) -> Vec<u8> {
        let types: Vec<_> = self.plan.bindings.iter().map(|binding| &binding.sent_as).collect();
        cut(plain, &types, rows.start - piece.rows.start..rows.end - piece.rows.start)
    }

    fn halves(&self, piece: &Piece) -> Result<[Piece; 2]> {
        let plain = self.compression.unpack(&piece.packed)?;
        let (Range { start, end }, middle) = (piece.rows.clone(), piece.rows.start + piece.rows.len() / 2);
        let part = |rows: Range<usize>| -> Result<Piece> {
            let packed = self.compression.pack(&self.slice(piece, &plain, &rows))?;
            Ok(Piece { rows, packed })
        };
        Ok([part(start..middle)?, part(middle..end)?])
    }
}

struct Sender<'a> {
    insert: &'a Insert,
    server: &'a mut Server,
    table: &'a Table,
    token: &'a str,
    room: &'a mut Option<u64>,
    statement: String,
    rejects: Vec<Reject>,
    taken: Vec<Range<usize>>,
}

impl Sender<'_> {
    fn send(&mut self, pieces: &[Piece]) -> Result<()> {
        let rows = pieces[0].rows.start..pieces[pieces.len() - 1].rows.end;
        let body: Vec<&[u8]> = pieces.iter().map(|piece| piece.packed.as_slice()).collect();
        if rows.len() == 1 || body.iter().map(|packed| packed.len()).sum::<usize>() <= MAX_REQUEST_BYTES {
            if *self.room == Some(0) {
                return Err(Error::fatal(format!(
                    "cannot insert into {}: finding the rows that it refuses takes more inserts than its deduplication \
                     window has room for; raise the window, leave its constraints as they are, and run again",
                    self.table
                )));
            }
            let Err(failure) = self.post(&rows, &body) else {
                *self.room = self.room.map(|room| room - 1);
                self.taken.push(rows);
                return Ok(());
            };
            // Each row is blamed only after a look at the table, but the halvings on the way need none.
            if failure.cause != Cause::Content || rows.len() == 1 {
                return self.blame(rows.start, failure);
            }
        }
        if let [piece] = pieces {
            return self.insert.halves(piece)?.chunks(1).try_for_each(|half| self.send(half));
        }
        let (first, second) = pieces.split_at(pieces.len() / 2);
        self.send(first)?;
        self.send(second)
    }

    fn post(&mut self, rows: &Range<usize>, body: &[&[u8]]) -> Result<(), Failure> {
        let Insert { plan, compression, indexes, .. } = self.insert;
        // With other column types, other rows may fit. Under the same token those would be dropped unseen.
        let picked: Vec<_> = indexes[rows.clone()].iter().map(|index| index.to_le_bytes()).collect();
        let digest = cityhash_102_128(picked.as_flattened()) as u64;
        let token = format!("{}-{}-{}-{digest:016x}", self.token, indexes[rows.start], rows.len());
        self.server.insert(&Insertion {
            statement: &self.statement,
            token: &token,
            nulls_are_defaults: plan.nulls_are_defaults(),
            compression: *compression,
            body,
        })
    }

    /// Rejects the row if the failure is its fault, and otherwise fails the write.
    fn blame(&mut self, row: usize, failure: Failure) -> Result<()> {
        let doing = format!("cannot insert into {}", self.table);
        if matches!(failure.cause, Cause::Content | Cause::Statement) && self.table_changed()? {
            return Err(Error::retry(format!("{doing}, whose columns changed during the write")));
        }
        if failure.cause != Cause::Content {
            return Err(failure.into_error(&doing));
        }
        // A write that is committed already cannot be made smaller.
        if self.rejects.len() == MAX_REFUSED_ROWS && self.room.is_none() {
            return Err(Error::fatal(format!(
                "{doing}: the server refuses more than {MAX_REFUSED_ROWS} rows of one write; filter them out \
                 in a transform, or lower `batch.max_rows`. {failure}"
            )));
        }
        let column = self.column_named_in(&failure.message);
        self.rejects.push(Reject { index: self.insert.indexes[row], column, reason: failure.message });
        Ok(())
    }

    fn table_changed(&mut self) -> Result<bool> {
        let columns = self.table.columns(self.server)?.unwrap_or_default();
        Ok(self.insert.plan.bindings.iter().any(|binding| !columns.contains(&binding.column)))
    }

    /// The first column whose value the message of a violated constraint shows.
    fn column_named_in(&self, message: &str) -> Option<String> {
        let (_, values) = message.split_once("Column values: ")?;
        let shown = values.split_once(" = ")?.0;
        let mut names = self.insert.plan.bindings.iter().map(|binding| &binding.column.name);
        names.find(|name| shown == *name || shown == identifier(name)).cloned()
    }
}
