//! Finds a file's records as its bytes arrive. Nothing that it decides depends on how they do.

use std::ops::Range;

use cofferdam_spelling::charset::Bom;

use super::cut::{is_blank, is_end_mark, last_line, line_break, may_be_mark, without_returns};
use super::prefix::{read_block_descriptor, read_prefix};
use super::suspect::{check_record, check_start, endless, start_bytes};
use crate::code::Code;
use crate::copybook::{Reader, Record};
use crate::framing::MAX_SURPLUS_BYTES;
use crate::record_type::{Ending, Located, RecordType};
use crate::spec::Spec;
use crate::{Records, Trim, decode};

/// The next bytes of the file.
pub struct Piece<'a> {
    pub length: usize,
    /// The record in them, with its number from 1 and where in them it starts.
    pub record: Option<(u64, usize, Located<'a>)>,
    pub is_header: bool,
}

struct Cut {
    length: usize,
    record: Range<usize>,
    ending: Ending,
}

pub struct Stream {
    pending: Vec<u8>,
    is_started: bool,
    pub bom: Option<Bom>,
    /// That of the next record.
    number: u64,
    awaits_header: bool,
    /// The number of the record that closed the file.
    end_mark: Option<u64>,
    left_in_block: usize,
    /// For each of the spec's types, if records are framed by type: its binary end, and what measures it.
    shapes: Vec<(usize, Option<Record>)>,
    key: Vec<u8>,
}

impl Stream {
    pub fn new(spec: &Spec) -> Self {
        let shape = |record: &RecordType| match record {
            RecordType::Cobol(cobol) if spec.options.records == Records::Unpadded => {
                (0, Some(cobol.only(None)))
            }
            _ => (record.binary_end(), None),
        };
        Self {
            pending: Vec::new(),
            is_started: false,
            bom: None,
            number: 1,
            awaits_header: spec.header.is_some(),
            end_mark: None,
            left_in_block: 0,
            shapes: if spec.frames_by_type() { spec.all_types().map(shape).collect() } else { Vec::new() },
            key: Vec::new(),
        }
    }

    /// An error is the verdict on the file.
    pub fn feed(
        &mut self,
        spec: &Spec,
        bytes: &[u8],
        last: bool,
        mut take: impl FnMut(Piece) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut pending, mut at) = (std::mem::take(&mut self.pending), 0);
        pending.extend_from_slice(bytes);
        if !self.is_started && !pending.is_empty() && (last || pending.len() >= start_bytes(spec, &pending)) {
            (self.is_started, self.bom) = (true, spec.bom(&pending));
            check_start(spec, &pending, spec.code(self.bom)?)?;
            at = self.bom.map_or(0, Bom::bytes);
            take(Piece { length: at, record: None, is_header: false })?;
        }
        if self.is_started {
            let (code, noun) = (spec.code(self.bom)?, spec.options.records.noun());
            while at < pending.len() {
                let (rest, number) = (&pending[at..], self.number);
                let piece =
                    self.next(spec, rest, code, last).map_err(|fault| format!("{noun} {number} {fault}"))?;
                let Some(piece) = piece else { break };
                at += piece.length;
                take(piece)?;
            }
        }
        pending.drain(..at);
        self.pending = pending;
        match spec.options.header_lines {
            _ if !last => Ok(()),
            _ if self.left_in_block > 0 => Err("the file ends within a block, so it is cut short".into()),
            _ if self.awaits_header => Err("the file ends before its header".into()),
            lines if (2..=lines.into()).contains(&self.number) => {
                Err(format!("the file ends within its header (`header_lines: {lines}`)"))
            }
            _ => Ok(()),
        }
    }

    /// `None` if more bytes are needed. A fault reads on from the record's number.
    fn next<'a>(
        &mut self,
        spec: &Spec,
        rest: &'a [u8],
        code: Code<'a>,
        last: bool,
    ) -> Result<Option<Piece<'a>>, String> {
        let (records, number) = (spec.options.records, self.number);
        let passed_over = |length| Ok(Some(Piece { length, record: None, is_header: false }));
        if let (Records::RdwBlocks, 0, Some(descriptor)) = (records, self.left_in_block, rest.first_chunk()) {
            self.left_in_block = read_block_descriptor(*descriptor)?;
            return passed_over(descriptor.len());
        }
        let cut = match records {
            Records::Lines => self.line(spec, rest, code, last)?,
            Records::Fixed => code.bytes_in(spec.longest, spec.unit(code), rest).map(Cut::whole),
            Records::Unpadded => self.unpadded(spec, rest, code, last)?,
            _ => self.prefixed(spec, rest)?,
        };
        let cut_short = last.then_some(Cut { ending: Ending::Cut, ..Cut::whole(rest.len()) });
        let Some(Cut { length, record, ending }) = cut.or(cut_short) else { return Ok(None) };
        let (start, bytes) = (record.start, &rest[record]);
        self.number += 1;
        let is_blank = is_blank(spec, bytes, code);

        if (ending == Ending::Cut || may_be_mark(spec, bytes)) && is_end_mark(spec, bytes, code) {
            self.end_mark.get_or_insert(number);
            return passed_over(length);
        }
        if let (Some(mark), false) = (self.end_mark, is_blank) {
            return Err(format!(
                "follows the mark that ends the file, at {mark}; if files were joined, read them one by one"
            ));
        }
        // A file whose line breaks go unrecognised must not pass as one long header.
        let is_endless = || {
            code.charset.units().holds_any(bytes, [b'\r'; 2])
                || (ending == Ending::Exact && bytes.len() > 2 * spec.longest)
        };
        if number <= spec.options.header_lines.into() && records == Records::Lines && is_endless() {
            return Err(endless(spec, bytes));
        }
        if number <= spec.options.header_lines.into()
            || (is_blank && (self.awaits_header || self.end_mark.is_some()))
        {
            return passed_over(length);
        }
        let record = Located { index: 0, bytes, code, ending: if is_blank { Ending::Blank } else { ending } };
        check_record(spec, number, record)?;
        let is_header = std::mem::take(&mut self.awaits_header);
        if let (true, Some(header)) = (is_header, &spec.header) {
            header.check(spec, record)?;
        }
        Ok(Some(Piece { length, record: Some((number, start, record)), is_header }))
    }

    /// The index among all the spec's types of the record that starts `rest`, or why it has none. `None` if more
    /// bytes are needed.
    fn type_at(&mut self, spec: &Spec, rest: &[u8], code: Code, last: bool) -> Option<Result<usize, String>> {
        if self.awaits_header {
            return Some(Ok(spec.types.len()));
        }
        let values = spec.trailer.iter().flat_map(|trailer| &trailer.values).map(|(probe, _)| probe);
        let needed =
            values.chain(spec.chooser.iter().map(|(probe, _)| probe)).map(|probe| probe.span.end).max();
        if !last && code.bytes_in(needed.unwrap_or(0), spec.unit(code), rest).is_none() {
            return None;
        }
        if spec
            .trailer
            .as_ref()
            .is_some_and(|trailer| trailer.is_at_start_of(spec, rest, code, &mut self.key))
        {
            return Some(Ok(self.shapes.len() - 1));
        }
        Some(spec.type_of(rest, code, &mut self.key).map_err(|reject| decode::describe(&reject)))
    }

    fn line(&mut self, spec: &Spec, rest: &[u8], code: Code, last: bool) -> Result<Option<Cut>, String> {
        let mut kept = 0;
        if !self.shapes.is_empty() && self.number > spec.options.header_lines.into() {
            let Some(of_type) = self.type_at(spec, rest, code, last) else { return Ok(None) };
            match of_type.map_or(0, |of_type| self.shapes[of_type].0) {
                binary_end if binary_end <= rest.len() => kept = binary_end,
                _ if last => {}
                _ => return Ok(None),
            }
        }
        let end = line_break(&rest[kept..], code).map(|at| kept + at);
        if end.unwrap_or(rest.len()) > 4 * spec.longest + MAX_SURPLUS_BYTES {
            return Err(endless(spec, rest));
        }
        let (length, (line, ending)) = match end {
            Some(end) => {
                (end + code.charset.units().size(), (without_returns(&rest[..end], kept, code), Ending::Line))
            }
            None if last => (rest.len(), last_line(rest, kept, code)),
            None => return Ok(None),
        };
        // Only a full length shows that a line break among the binary fields is data, so such a line is not padded.
        let ending = if line_break(&rest[..kept], code).is_some() { Ending::Exact } else { ending };
        Ok(Some(Cut { length, record: 0..line.len(), ending }))
    }

    fn unpadded(&mut self, spec: &Spec, rest: &[u8], code: Code, last: bool) -> Result<Option<Cut>, String> {
        let length = match self.type_at(spec, rest, code, last) {
            None => return Ok(None),
            Some(of_type) => of_type.and_then(|of_type| match &self.shapes[of_type].1 {
                Some(record) => Reader::new(record, Trim::None)
                    .measure(rest, code)
                    .map_err(|reject| decode::describe(&reject)),
                None => Ok(spec
                    .all_types()
                    .nth(of_type)
                    .and_then(|record| code.bytes_in(record.width(), spec.unit(code), rest))),
            }),
        };
        match length {
            Ok(Some(0)) => Err("has no bytes, so the file cannot be read past it".into()),
            Ok(length) => Ok(length.map(Cut::whole)),
            // A closing line break or ^Z has no type.
            Err(_) if rest.len() <= 3 && is_end_mark(spec, rest, code) => Ok(None),
            Err(fault) => {
                Err(format!("has no known length, so the records after it cannot be found: {fault}"))
            }
        }
    }

    fn prefixed(&mut self, spec: &Spec, rest: &[u8]) -> Result<Option<Cut>, String> {
        let (records, start) = (spec.options.records, spec.options.records.prefix_bytes());
        let Some(prefix) = rest.get(..start) else { return Ok(None) };
        let length = start.saturating_add(read_prefix(records, prefix)?);
        if length > 4 * spec.longest + MAX_SURPLUS_BYTES {
            return Err(format!(
                "has the length {length}, where the longest record has {}; check `records`",
                spec.longest
            ));
        }
        if length > rest.len() {
            return Ok(None);
        }
        if records == Records::RdwBlocks {
            let left = self.left_in_block.checked_sub(length);
            self.left_in_block =
                left.ok_or("runs past its block; for a file without blocks, set `records: rdw`")?;
        }
        Ok(Some(Cut { length, record: start..length, ending: Ending::Exact }))
    }
}

impl Cut {
    fn whole(length: usize) -> Self {
        Self { length, record: 0..length, ending: Ending::Exact }
    }
}
