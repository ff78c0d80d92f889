//! One pass over a file: finds its encoding and layout, and then its records.

use cofferdam_sdk::{Error, Result};

use super::detect::Detector;
use super::encoding::Encoding;
use super::framer::{Boundary, Frame, Framer, Layout, Passed};
use super::{MAX_RECORD_BYTES, too_long};

pub struct Pass {
    declared: Option<Layout>,
    /// With the length of the byte-order mark.
    encoding: Option<(Encoding, usize)>,
    /// The file's first bytes until they tell the encoding, and later half a UTF-16 unit.
    carried: Vec<u8>,
    detector: Detector,
    /// What the detector has seen, until the framer can.
    undecided: Vec<u8>,
    framer: Option<Framer>,
    scratch: Vec<u8>,
}

/// What some more bytes have completed. Offsets count the file's bytes.
pub struct Progress {
    pub encoding: Encoding,
    pub layout: Layout,
    /// Where the text starts, behind any byte-order mark.
    pub text_start: u64,
    pub frames: Vec<Frame>,
    /// No record that is not complete starts before this.
    pub boundary: Boundary,
}

impl Pass {
    pub fn new(declared: Option<Layout>) -> Self {
        let (carried, detector, undecided, scratch) = Default::default();
        Self { declared, encoding: None, carried, detector, undecided, framer: None, scratch }
    }

    /// `None` until the layout is known.
    pub fn feed(&mut self, bytes: &[u8], last: bool) -> Result<Option<Progress>> {
        let mut joined = std::mem::take(&mut self.carried);
        let mut bytes = match joined.is_empty() {
            true => bytes,
            false => {
                joined.extend_from_slice(bytes);
                &joined
            }
        };
        if self.encoding.is_none() {
            self.encoding = Encoding::of_file(bytes, last)?;
            bytes = &bytes[self.encoding.map_or(0, |(_, mark)| mark)..];
        }
        let Some((encoding, mark)) = self.encoding else {
            self.carried = bytes.to_vec();
            return Ok(None);
        };
        let unit = encoding.units().size();
        self.carried = bytes[bytes.len() - bytes.len() % unit..].to_vec();
        if last && !self.carried.is_empty() {
            return Err(Error::bad_record(
                "the file is UTF-16 and ends in half a character, so it is cut short",
            ));
        }
        let (units, mut frames) = (encoding.narrow(bytes, &mut self.scratch), Vec::new());
        let framer = match &mut self.framer {
            Some(framer) => framer,
            None => {
                let Some(layout) = self.declared.or_else(|| self.detector.feed(units, last)) else {
                    self.undecided.extend_from_slice(units);
                    return if self.undecided.len() > MAX_RECORD_BYTES { Err(too_long()) } else { Ok(None) };
                };
                let framer =
                    self.framer.insert(Framer::new(layout, Passed::Nothing, self.declared.is_some()));
                framer.feed(&std::mem::take(&mut self.undecided), &mut frames)?;
                framer
            }
        };
        framer.feed(units, &mut frames)?;
        if last {
            framer.finish(&mut frames)?;
        }
        let (text_start, mut boundary) = (mark as u64, framer.boundary());
        let in_bytes = |offset: &mut u64| *offset = text_start + *offset * unit as u64;
        in_bytes(&mut boundary.offset);
        for frame in &mut frames {
            in_bytes(&mut frame.start.offset);
            in_bytes(&mut frame.end);
        }
        Ok(Some(Progress { encoding, layout: framer.layout, text_start, frames, boundary }))
    }
}
