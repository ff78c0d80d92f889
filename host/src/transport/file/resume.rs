//! Compares files with their stored positions, to find what each sink still lacks.

use std::sync::Arc;

use bytes::BytesMut;
use twox_hash::XxHash3_128;

use super::Listed;
use super::input::Input;
use crate::flow::{FileMark, Lease, Partition, Position};
use crate::lake::CommitLog;
use crate::spec::FileSpec;
use crate::{Error, Result};

/// The offset of a sink that holds the whole file.
const ALL: u64 = u64::MAX;

/// A file that some sink lacks a part of.
pub struct Due {
    pub file: Listed,
    /// For each sink, the records that it holds.
    pub held: Vec<u64>,
    pub held_by_source: u64,
}

impl Due {
    pub fn lease(&self) -> Arc<Lease> {
        Lease::new(Partition::File(self.file.name.clone()), self.held.clone(), None)
    }
}

pub fn digest(hasher: &XxHash3_128) -> String {
    format!("{:032x}", hasher.finish_128())
}

/// The files that are due, and those that every sink holds.
pub async fn survey(
    spec: &FileSpec,
    files: Vec<Listed>,
    sink_logs: &[Option<Arc<CommitLog>>],
    own_log: Option<&CommitLog>,
) -> Result<(Vec<Due>, Vec<Listed>)> {
    let keys: Vec<String> = files.iter().map(|file| Partition::File(file.name.clone()).key()).collect();
    let own = claim(own_log, &keys).await?;
    let mut by_sink = Vec::new();
    for log in sink_logs {
        by_sink.push(claim(log.as_deref(), &keys).await?);
    }
    for (log, stored) in sink_logs.iter().zip(&by_sink) {
        let passed_over =
            stored.iter().zip(&own).filter(|(stored, own)| stored.is_none() && own.is_some()).count();
        if let Some(log) = log.as_ref().filter(|_| passed_over > 0) {
            let address = log.address();
            tracing::warn!(
                "{address} has no record of {passed_over} of the files that were read before; it gets them only with `--from-start`"
            );
        }
    }
    let (mut due, mut delivered) = (Vec::new(), Vec::new());
    for (index, file) in files.into_iter().enumerate() {
        let mut comparison = Comparison { spec, file: &file, known: Vec::new() };
        let held_by_source = comparison.held(own[index].as_ref()).await?;
        let mut held = Vec::new();
        for stored in &by_sink {
            held.push(comparison.held(stored[index].as_ref().or(own[index].as_ref())).await?);
        }
        if let Some(&least) = held.iter().min().filter(|&&least| least != ALL) {
            if least > 0 {
                let name = Partition::File(file.name.clone());
                tracing::info!("{name}: going on after the {least} records that an earlier run delivered");
            }
            due.push(Due { file, held, held_by_source });
        } else {
            delivered.push(file);
        }
    }
    Ok((due, delivered))
}

async fn claim(log: Option<&CommitLog>, keys: &[String]) -> Result<Vec<Option<Position>>> {
    match log {
        Some(log) => log.claim(keys).await,
        None => Ok(vec![None; keys.len()]),
    }
}

struct Comparison<'a> {
    spec: &'a FileSpec,
    file: &'a Listed,
    /// Sinks mostly agree, and the file need not be read for each.
    known: Vec<(&'a Position, u64)>,
}

impl<'a> Comparison<'a> {
    async fn held(&mut self, stored: Option<&'a Position>) -> Result<u64> {
        let remembered = stored.filter(|_| self.spec.remember && self.file.stamp.is_some());
        let Some((position, mark)) =
            remembered.and_then(|position| Some((position, position.file.as_ref()?)))
        else {
            return Ok(0);
        };
        if let Some((_, held)) = self.known.iter().find(|(known, _)| *known == position) {
            return Ok(*held);
        }
        let (name, offset) = (Partition::File(self.file.name.clone()), position.offset);
        let held = match (still_holds(self.file, mark).await?, mark.finished) {
            (true, true) => ALL,
            (true, false) => offset,
            (false, _) if self.spec.refuse_changed => {
                return Err(Error::Refused(format!(
                    "{name} has changed since it was read, and `on_changed` is `fail`; restore it, or give it a new name"
                )));
            }
            // Its forerunner was moved aside, so this is a new delivery under the usual name.
            (false, true) if self.spec.drops.finished.is_some() => 0,
            (false, _) => {
                tracing::warn!(
                    "{name} has changed, so it is read again; what it gave before stays where it went, so rows may be repeated"
                );
                0
            }
        };
        self.known.push((position, held));
        Ok(held)
    }
}

/// Whether the file starts with the bytes that were read, and if it was finished, has no more.
pub async fn still_holds(file: &Listed, mark: &FileMark) -> Result<bool> {
    if mark.stamp.is_some() && mark.stamp == file.stamp {
        return Ok(true);
    }
    let mut input = Input::open(file, Arc::default()).await?;
    let (mut hasher, mut buffer, mut left) = (XxHash3_128::new(), BytesMut::new(), mark.bytes);
    while left > 0 {
        buffer.clear();
        match input.fill(&mut buffer, left.min(super::MAX_CHUNK_BYTES as u64) as usize).await? {
            0 => return Ok(false),
            read => left -= read as u64,
        }
        hasher.write(&buffer);
    }
    Ok(digest(&hasher) == mark.digest && !(mark.finished && input.fill(&mut buffer, 1).await? > 0))
}

/// A mark that covers all that the file holds now.
pub async fn mark(file: &Listed, finished: bool) -> Result<FileMark> {
    let mut input = Input::open(file, Arc::default()).await?;
    let (mut hasher, mut buffer, mut bytes) = (XxHash3_128::new(), BytesMut::new(), 0);
    while let read @ 1.. = input.fill(&mut buffer, super::MAX_CHUNK_BYTES).await? {
        hasher.write(&buffer);
        bytes += read as u64;
        buffer.clear();
    }
    Ok(FileMark { bytes, digest: digest(&hasher), finished, stamp: input.check_unchanged()? })
}
