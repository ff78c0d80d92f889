//! Replays dead letters: each one's original goes through the pipeline again, once however many letters it gave.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Column, DataType, Field, Messages, Rows, Schema};
use twox_hash::XxHash3_128;

use super::{Window, counted};
use crate::flow::{Feed, Lease, Locator, Partition, Position, Source, Span, Tally, Unit, letter_schema};
use crate::lake::StoredFile;
use crate::sandbox::Decoder;
use crate::{Error, Result};

pub struct LetterReplay {
    /// As they were at the start, so that the letters of this run are not read in turn.
    pub files: Vec<(StoredFile, Arc<Decoder>)>,
    pub window: Window,
    /// The names of the sinks that this run writes to.
    pub sinks: Vec<String>,
    pub tally: Arc<Tally>,
}

/// A record that is due, and for each sink whether it is due there.
struct Letter {
    row: u32,
    partition: Partition,
    offset: u64,
    line: Option<u64>,
    due: Vec<bool>,
}

/// The columns that are read.
fn wanted_schema() -> Arc<Schema> {
    let names = [
        "stage",
        "value",
        "stream",
        "topic",
        "partition",
        "offset",
        "key",
        "timestamp",
        "headers",
        "file",
        "line",
    ];
    let letters = letter_schema();
    let field = |name| {
        letters.index_of(name).map_or(Field::new(name, DataType::Null), |index| letters.fields[index].clone())
    };
    Arc::new(Schema::new(names.map(field).into()))
}

/// The sink whose own stage this is, as in "sink `a` (`clickhouse`)" and "transform `sql` of sink `a`".
fn rejecting_sink(stage: &str) -> Option<&str> {
    let rest = stage.strip_prefix("sink `").or_else(|| Some(stage.split_once(" of sink `")?.1))?;
    Some(rest.split_once('`')?.0)
}

impl LetterReplay {
    /// `seen` has a digest for each record and sink that has been sent.
    fn select(&self, rows: &Rows, seen: &mut HashSet<u128>) -> Result<Vec<Letter>> {
        let [stage, value, stream, topic, index, offset, _, timestamp, _, file, line] =
            std::array::from_fn(|at| &rows.columns[at]);
        let mut letters = Vec::new();
        for row in 0..rows.len {
            let text = |column: &Column| {
                column.nullable_bytes(row).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
            };
            let number = |column: &Column| (!column.is_null(row)).then(|| column.get::<i64>(row));
            let partition = match text(topic) {
                Some(topic) => Partition::of_log(text(stream).as_deref(), &topic, index.get(row)),
                None => Partition::File(text(file).unwrap_or_default()),
            };
            let (offset, stage) = (offset.get::<u64>(row), text(stage).unwrap_or_default());
            if !(self.window.has_partition(&partition)
                && self.window.offsets.contains(&offset)
                && self.window.has_time(number(timestamp)))
            {
                continue;
            }
            if value.is_null(row) && partition.topic().is_none() {
                return Err(Error::Damaged(format!(
                    "the letter of {partition}, record {}, has no original to replay; leave it out with `--from` or `--to`",
                    offset.saturating_add(1)
                )));
            }
            // A file that has changed can give another record at the same place.
            let record = XxHash3_128::oneshot(
                &[format!("{}:{offset}:", partition.key()).as_bytes(), value.bytes(row)].concat(),
            );
            let is_due = |(number, sink): (u128, &String)| {
                rejecting_sink(&stage).is_none_or(|only| only == sink) && seen.insert(record ^ number)
            };
            let due: Vec<bool> = (0..).zip(&self.sinks).map(is_due).collect();
            if due.contains(&true) {
                letters.push(Letter {
                    row: row as u32,
                    partition,
                    offset,
                    line: number(line).map(|line| line as u64),
                    due,
                });
            }
        }
        Ok(letters)
    }
}

fn unit(rows: &Rows, letters: &[Letter], tally: &Tally) -> Unit {
    let (first, last) = (&letters[0], &letters[letters.len() - 1]);
    let taken = rows.take(&Vec::from_iter(letters.iter().map(|letter| letter.row)));
    let part = |name| taken.column(name).map(|(_, column)| column.clone());
    let messages = Messages {
        values: part("value").unwrap_or_default(),
        keys: part("key"),
        timestamps: part("timestamp"),
        headers: part("headers"),
    };
    let lease = Lease::replayed(
        first.partition.clone(),
        first.due.iter().map(|&due| if due { 0 } else { u64::MAX }).collect(),
        None,
    );
    let locator = match first.partition {
        Partition::File(_) => letters
            .iter()
            .map(|letter| letter.line)
            .collect::<Option<_>>()
            .map_or(Locator::Records, Locator::StartLines),
        _ => Locator::Offsets(letters.iter().map(|letter| letter.offset).collect()),
    };
    let end = Position { offset: last.offset + 1, ..Position::default() };
    Unit { span: Span::new(lease, first.offset, end, locator), content: counted(messages, tally) }
}

#[async_trait]
impl Source for LetterReplay {
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        let (schema, mut seen) = (wanted_schema(), HashSet::new());
        // The records of a file's span have no gaps between them.
        let go_together = |one: &Letter, next: &Letter| {
            (&one.partition, &one.due) == (&next.partition, &next.due)
                && (one.offset + 1 == next.offset
                    || (one.offset < next.offset && one.partition.topic().is_some()))
        };
        for (file, decoder) in &self.files {
            let missing = || Error::Damaged(format!("{} was deleted before it was read", file.address()));
            let mut reader = file.open(decoder, Some(&schema)).await?.ok_or_else(missing)?;
            while let Some(rows) = reader.next().await? {
                for letters in self.select(&rows, &mut seen)?.chunk_by(go_together) {
                    let feed = feed.for_topic(letters[0].partition.topic().unwrap_or_default());
                    let Some(room) = feed.room().await else { return Ok(false) };
                    room.send(unit(&rows, letters, &self.tally).into());
                }
            }
        }
        Ok(true)
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        Ok(())
    }
}
