//! Checks a whole file against its header and trailer.

use super::stream::{Piece, Stream};
use crate::code::Code;
use crate::record_type::{Ending, Located};
use crate::spec::Spec;
use crate::totals::Tally;

pub struct Survey {
    stream: Stream,
    tally: Tally,
    header: Option<Held>,
    /// The last record so far, which is the trailer unless another follows.
    latest: Option<Held>,
}

struct Held {
    number: u64,
    bytes: Vec<u8>,
    ending: Ending,
}

impl Held {
    fn located<'a>(&'a self, code: Code<'a>) -> Located<'a> {
        Located { index: 0, bytes: &self.bytes, code, ending: self.ending }
    }
}

fn is_bare_trailer(spec: &Spec, Located { bytes, code, .. }: Located) -> bool {
    spec.trailer.as_ref().is_some_and(|trailer| {
        trailer.totals.is_empty() && trailer.is_at_start_of(spec, bytes, code, &mut Vec::new())
    })
}

impl Survey {
    /// `None` if nothing depends on the whole file.
    pub fn new(spec: &Spec) -> Option<Self> {
        let is_needed = spec.trailer.is_some() || spec.controls().any(|control| !control.totals.is_empty());
        is_needed.then(|| Self {
            stream: Stream::new(spec),
            tally: Tally::new(spec),
            header: None,
            latest: None,
        })
    }

    pub fn feed(&mut self, spec: &Spec, bytes: &[u8], last: bool) -> Result<(), String> {
        let Self { stream, tally, header, latest } = self;
        stream.feed(spec, bytes, last, |Piece { record, is_header, .. }| {
            let Some((number, _, record)) = record.filter(|(.., record)| record.ending != Ending::Blank)
            else {
                return Ok(());
            };
            let slot = if is_header { &mut *header } else { &mut *latest };
            let mut bytes = match slot.take() {
                // Totals would show it; without them, only its values can.
                Some(row) if is_bare_trailer(spec, row.located(record.code)) => {
                    let (noun, number) = (spec.options.records.noun(), row.number);
                    return Err(format!(
                        "{noun} {number} is a trailer, yet records follow; were two files joined?"
                    ));
                }
                Some(row) => tally.add(spec, row.number, row.located(record.code)).map(|()| row.bytes)?,
                None => Vec::new(),
            };
            record.bytes.clone_into(&mut bytes);
            *slot = Some(Held { number, bytes, ending: record.ending });
            Ok(())
        })
    }

    /// The verdict, and the number of the trailer.
    pub fn finish(mut self, spec: &Spec) -> Result<Option<u64>, String> {
        if spec.trailer.is_some() && self.latest.is_none() {
            return Err("the file has no trailer, so it is cut short".into());
        }
        let (code, noun) = (spec.code(self.stream.bom)?, spec.options.records.noun());
        match (&spec.trailer, &self.latest) {
            (Some(trailer), Some(last)) => trailer.check(spec, last.located(code)).map_err(|fault| {
                format!("the file may be cut short: its last {noun}, number {}, {fault}", last.number)
            })?,
            (None, Some(last)) => self.tally.add(spec, last.number, last.located(code))?,
            (_, None) => {}
        }
        let totals = self.tally.settle(spec, code)?;
        for (control, record) in
            spec.header.iter().zip(&self.header).chain(spec.trailer.iter().zip(&self.latest))
        {
            control.check_totals(spec, record.located(code), totals)?;
        }
        Ok(spec.trailer.as_ref().and(self.latest).map(|trailer| trailer.number))
    }
}
