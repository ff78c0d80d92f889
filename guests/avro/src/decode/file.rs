//! Decodes the blocks of a container file.

use std::ops::Range;
use std::rc::Rc;

use cofferdam_sdk::{Chunk, Error, Outcome, Result};

use super::batches::Batches;
use super::cursor::{Cursor, Padded};
use super::fault::Fault;
use super::program::Program;
use super::skip::skip;
use super::split::{BlockHead, Context, MARKER_BYTES, parse_schema};
use super::versions::Reader;

/// Each reject carries its own reason, and a damaged count could claim millions of them.
const MAX_BLOCK_REJECTS: usize = 100_000;

pub struct Files {
    /// The user's. Without one, each file is read with its own schema.
    reader: Option<Reader>,
    /// The latest file's schema, and its program.
    latest: Option<(Vec<u8>, Program)>,
}

impl Files {
    pub fn new(reader: Option<Reader>) -> Self {
        Self { reader, latest: None }
    }

    pub fn decode(&mut self, chunk: &Chunk, bytes: &[u8], padded: &mut Padded) -> Result<Outcome> {
        let context = Context::from_bytes(&chunk.context).ok_or_else(stray)?;
        let program = self.program(context.schema)?;
        Batches::gather(|batches| {
            let (mut rest, mut first) = (bytes, 0);
            while !rest.is_empty() {
                let start = context.offset + (bytes.len() - rest.len()) as u64;
                let (count, content) = take_block(&mut rest)?;
                let records = first..first + count as usize;
                first = records.end;
                let damage = match context.compression.unpack(content) {
                    Ok(datums) => {
                        padded.set(&datums);
                        let input = padded.cursor(0..datums.len());
                        let Err(fault) = read_block(batches, program, records.clone(), input) else {
                            continue;
                        };
                        fault.to_string()
                    }
                    Err(Error::BadRecord(reason)) => reason,
                    Err(other) => return Err(other),
                };
                let reason = format!("the block at byte {start} cannot be read: {damage}");
                if !(1..=MAX_BLOCK_REJECTS).contains(&records.len()) {
                    return Err(Error::BadRecord(reason));
                }
                batches.forget_from(records.start);
                records.for_each(|index| batches.reject(index, &reason, None));
            }
            Ok(())
        })
    }

    /// The datums of these records. A damaged block has none that can be trusted.
    pub fn originals(
        &mut self,
        chunk: &Chunk,
        mut bytes: &[u8],
        wanted: &[u32],
        padded: &mut Padded,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let context = Context::from_bytes(&chunk.context).ok_or_else(stray)?;
        let writer = &self.program(context.schema)?.writer;
        let (mut originals, mut first) = (vec![None; wanted.len()], 0);
        while !bytes.is_empty() {
            let (count, content) = take_block(&mut bytes)?;
            let records = first..first + count;
            first = records.end;
            let slots = wanted.partition_point(|&record| record < records.start)
                ..wanted.partition_point(|&record| record < records.end);
            let unpacked = (!slots.is_empty()).then(|| context.compression.unpack(content));
            let Some(Ok(datums)) = unpacked else { continue };
            padded.set(&datums);
            let walked = records.into_iter().try_fold(padded.cursor(0..datums.len()), |input, record| {
                let start = datums.len() - input.remaining();
                let after = skip(writer, writer.root, input, 0)?;
                if let Ok(slot) = wanted.binary_search(&record) {
                    originals[slot] = Some(datums[start..datums.len() - after.remaining()].to_vec());
                }
                Ok::<_, Fault>(after)
            });
            if !walked.is_ok_and(|end| end.remaining() == 0) {
                originals[slots].fill(None);
            }
        }
        Ok(originals)
    }

    fn program(&mut self, schema: &[u8]) -> Result<&Program> {
        let latest = match self.latest.take() {
            Some(latest) if latest.0 == schema => latest,
            _ => {
                let writer = Rc::new(parse_schema(schema).map_err(Error::BadRecord)?);
                let program = match &self.reader {
                    Some(reader) => (reader.program(&writer))
                        .map_err(|error| format!("the file cannot be read with `reader_schema`: {error}")),
                    None => (Reader::new((*writer).clone()).and_then(|own| own.program(&writer)))
                        .map_err(|error| format!("the file's schema cannot be read: {error}")),
                };
                (schema.to_vec(), program.map_err(Error::Fatal)?)
            }
        };
        Ok(&self.latest.insert(latest).1)
    }
}

/// The next block's count of records, and its content.
fn take_block<'a>(bytes: &mut &'a [u8]) -> Result<(u32, &'a [u8])> {
    let head = BlockHead::read(bytes).map_err(|_| stray())?;
    let block = bytes.split_off(..head.content_bytes + MARKER_BYTES).ok_or_else(stray)?;
    Ok((head.records, &block[..head.content_bytes]))
}

fn stray() -> Error {
    Error::bad_record("the chunk is not one that the splitter found")
}

/// A record with a bad value is rejected alone. Once the bytes stray from the schema, nothing in
/// the block can be trusted, not even the records before.
fn read_block(
    batches: &mut Batches,
    program: &Program,
    records: Range<usize>,
    mut input: Cursor,
) -> Result<(), Fault> {
    let mut rejected = 0;
    for index in records {
        input = match batches.read(program, index, input) {
            Ok(after) => after,
            Err(failure) if failure.fault.is_malformed() || rejected == MAX_BLOCK_REJECTS => {
                return Err(failure.fault);
            }
            Err(failure) => {
                rejected += 1;
                batches.forget_from(index);
                batches.reject(index, &failure.fault, failure.column(program));
                skip(&program.writer, program.writer.root, input, 0)?
            }
        };
    }
    match input.remaining() {
        0 => Ok(()),
        left => Err(Fault::Trailing(left)),
    }
}
