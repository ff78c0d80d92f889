//! What a chunk's decoder must know from earlier in the file.

use std::ops::Range;

use cofferdam_sdk::{Error, Result};

use super::encoding::Encoding;
use super::framer::{Framer, Layout, Passed};

pub struct Context<'a> {
    pub encoding: Encoding,
    pub layout: Layout,
    pub passed: Passed,
    pub records_before: u64,
    /// The inferred columns, if they are inferred.
    pub columns: &'a [u8],
}

impl<'a> Context<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let choices = [self.encoding as u8, self.layout as u8, self.passed as u8];
        [&choices[..], &self.records_before.to_le_bytes(), self.columns].concat()
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let read = || {
            let (&[encoding, layout, passed], rest) = bytes.split_first_chunk()?;
            let (records_before, columns) = rest.split_first_chunk()?;
            Some(Self {
                encoding: *Encoding::ALL.get(usize::from(encoding))?,
                layout: *Layout::ALL.get(usize::from(layout))?,
                passed: *Passed::ALL.get(usize::from(passed))?,
                records_before: u64::from_le_bytes(*records_before),
                columns,
            })
        };
        read().ok_or_else(|| Error::fatal("the chunk was not made by the json splitter"))
    }

    /// Where each of the chunk's records lies.
    pub fn records(&self, chunk: &[u8]) -> Result<Vec<Range<usize>>> {
        let (mut framer, mut frames) = (Framer::new(self.layout, self.passed, true), Vec::new());
        framer.feed(self.encoding.narrow(chunk, &mut Vec::new()), &mut frames)?;
        framer.flush(&mut frames);
        let unit = self.encoding.units().size();
        Ok(frames.iter().map(|frame| frame.start.offset as usize * unit..frame.end as usize * unit).collect())
    }
}
