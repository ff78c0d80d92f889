//! Gathers records into chunks. A chunk's context says where each lies, because finding them again would need
//! the bytes around the chunk.

use std::rc::Rc;

use cofferdam_sdk::{Chunk, Error, Foresight, Result, Splitter};
use cofferdam_spelling::charset::Bom;

use super::stream::{Piece, Stream};
use super::survey::Survey;
use crate::Records;
use crate::record_type::{Ending, Located};
use crate::spec::Spec;

const BOMS: [Option<Bom>; 4] = [None, Some(Bom::Utf8), Some(Bom::Utf16Le), Some(Bom::Utf16Be)];
const ENDINGS: [Ending; 4] = [Ending::Exact, Ending::Line, Ending::Cut, Ending::Blank];

/// By how much a chunk may grow when it is decoded. Short lines and the nulls of other types do.
const GROWTH: usize = 16;

pub struct Chunker {
    spec: Rc<Spec>,
    survey: Option<Survey>,
    /// Its record's number, once the survey has found it.
    trailer: Option<u64>,
    stream: Stream,
    chunk_bytes: usize,
    chunk_records: usize,
}

impl Chunker {
    pub fn new(spec: Rc<Spec>, chunk_bytes: usize) -> Self {
        let chunk_bytes = chunk_bytes.min(1 << 26);
        let (survey, stream, chunk_records) =
            (Survey::new(&spec), Stream::new(&spec), GROWTH * chunk_bytes / spec.weight());
        Self { spec, survey, trailer: None, stream, chunk_bytes, chunk_records }
    }
}

impl Splitter for Chunker {
    fn foresight(&self) -> Foresight {
        if self.survey.is_some() { Foresight::Needed } else { Foresight::None }
    }

    fn look_ahead(&mut self, bytes: &[u8], last: bool) -> Result<bool> {
        if let Some(survey) = &mut self.survey {
            survey.feed(&self.spec, bytes, last).map_err(Error::bad_record)?;
        }
        if let Some(survey) = self.survey.take_if(|_| last) {
            self.trailer = survey.finish(&self.spec).map_err(Error::bad_record)?;
        }
        Ok(self.survey.is_some())
    }

    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        if self.survey.is_some() {
            return Err(Error::fatal("the file must be checked whole before it is split"));
        }
        let Self { spec, trailer, stream, chunk_bytes, chunk_records, .. } = self;
        let (mut chunks, mut open, mut gap) = (Vec::new(), Chunk::default(), 0);
        let take = |Piece { length, record, is_header }: Piece| {
            let is_after_rows = |number: u64| trailer.is_some_and(|trailer| number >= trailer);
            match record {
                Some((number, _, record))
                    if trailer.is_some_and(|trailer| number > trailer) && record.ending != Ending::Blank =>
                {
                    return Err("the file changed after its trailer was checked".to_owned());
                }
                Some((number, start, record)) if !is_header && !is_after_rows(number) => {
                    if open.records == 0 {
                        open.first_line = (spec.options.records == Records::Lines).then_some(number);
                    }
                    push_number(&mut open.context, (gap + start) * ENDINGS.len() + record.ending as usize);
                    push_number(&mut open.context, record.bytes.len());
                    open.records += 1;
                    gap = length - start - record.bytes.len();
                }
                _ => gap += length,
            }
            open.bytes += length as u32;
            if open.bytes as usize >= *chunk_bytes || open.records as usize > *chunk_records {
                chunks.push(std::mem::take(&mut open));
                gap = 0;
            }
            Ok(())
        };
        stream.feed(spec, bytes, last, take).map_err(Error::bad_record)?;
        chunks.push(open);
        chunks.retain(|chunk| chunk.bytes > 0);
        let bom = BOMS.iter().position(|bom| *bom == stream.bom).unwrap_or(0);
        chunks.iter_mut().for_each(|chunk| chunk.context.push(bom as u8));
        Ok(chunks)
    }
}

pub fn records_of<'a>(spec: &'a Spec, chunk: &Chunk, mut bytes: &'a [u8]) -> Result<Vec<Located<'a>>> {
    let foreign = || Error::fatal("the chunk is not one that this decoder cut");
    let (&bom, mut context) = chunk.context.split_last().ok_or_else(foreign)?;
    let code = spec.code(*BOMS.get(usize::from(bom)).ok_or_else(foreign)?).map_err(Error::bad_record)?;
    let next = |index| {
        let (place, length) = (take_number(&mut context)?, take_number(&mut context)?);
        let (record, rest) = bytes.get(place / ENDINGS.len()..)?.split_at_checked(length)?;
        bytes = rest;
        Some(Located { index, bytes: record, code, ending: ENDINGS[place % ENDINGS.len()] })
    };
    (0..chunk.records).map(next).collect::<Option<_>>().ok_or_else(foreign)
}

/// Seven bits a byte, the lowest first.
fn push_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let (own, rest) = bytes.split_at(bytes.iter().position(|byte| *byte < 0x80)? + 1);
    *bytes = rest;
    Some(own.iter().rfold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
}
