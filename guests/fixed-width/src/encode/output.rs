//! Frames records, in a block of a file or as messages.

use cofferdam_sdk::Reject;

use crate::Records;
use crate::code::Code;
use crate::ebcdic::NEW_LINE;
use crate::file::{block_descriptor, is_blank, is_end_mark, line_break, may_be_mark, write_prefix};
use crate::options::LineEnding;
use crate::spec::Spec;

/// The most that z/OS puts in a block on disk, without its descriptor.
const BLOCK_BYTES: usize = 32_756;

pub struct Output<'a> {
    spec: &'a Spec,
    code: Code<'a>,
    is_file: bool,
    line_ending: Vec<u8>,
    bytes: Vec<u8>,
    /// Where the records of the last block start.
    block: Option<usize>,
}

impl<'a> Output<'a> {
    pub fn new(spec: &'a Spec, code: Code<'a>, is_file: bool) -> Self {
        let mut line_ending = Vec::new();
        match (spec.options.line_ending, code.page) {
            _ if !is_file || spec.options.records != Records::Lines => {}
            (None | Some(LineEnding::Nl), Some(_)) => line_ending.push(NEW_LINE),
            (Some(LineEnding::Crlf), _) => _ = code.encode("\r\n", &mut line_ending),
            _ => _ = code.encode("\n", &mut line_ending),
        }
        Self { spec, code, is_file, line_ending, bytes: Vec::new(), block: None }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// `width` is the record's length in the layout's unit, and `binary_end` its type's.
    pub fn push(&mut self, record: &[u8], width: usize, binary_end: usize) -> Result<(), Reject> {
        let (spec, code, records) = (self.spec, self.code, self.spec.options.records);
        self.check(record, binary_end)
            .map_err(|fault| Reject::new(0, format!("the record {} {fault}", code.quote(record))))?;
        let mut prefix = Vec::new();
        if !write_prefix(records, record.len(), &mut prefix) {
            return Err(Reject::new(
                0,
                format!("the record has {} bytes, too many for its length field", record.len()),
            ));
        }
        let is_blocked = self.is_file && records == Records::RdwBlocks;
        let has_room = |start: &usize| self.bytes.len() - start + prefix.len() + record.len() <= BLOCK_BYTES;
        if is_blocked && self.block.filter(has_room).is_none() {
            self.bytes.extend(block_descriptor(0));
            self.block = Some(self.bytes.len());
        }
        self.bytes.extend_from_slice(&prefix);
        self.bytes.extend_from_slice(record);
        self.bytes.extend_from_slice(&self.line_ending);
        if records == Records::Fixed {
            let space_width =
                if spec.unit(code) == crate::WidthUnit::Bytes { code.charset.units().size() } else { 1 };
            code.push_spaces((spec.longest - width) / space_width, &mut self.bytes);
        }
        if let Some(start) = self.block {
            let descriptor = block_descriptor(self.bytes.len() - start);
            self.bytes[start - descriptor.len()..start].copy_from_slice(&descriptor);
        }
        Ok(())
    }

    /// Refuses what a reader would take for something other than a record.
    fn check(&self, record: &[u8], binary_end: usize) -> Result<(), &'static str> {
        let (spec, code, records) = (self.spec, self.code, self.spec.options.records);
        let text = &record[binary_end.min(record.len())..];
        let ends_in_return = code.charset.units().strip_suffix(text, b'\r').is_some();
        if records == Records::Lines && (line_break(text, code).is_some() || ends_in_return) {
            Err("holds a line break; replace it in a transform, or set `records: fixed`")
        } else if is_blank(spec, record, code) {
            Err("is blank, and would be skipped")
        } else if self.is_file && may_be_mark(spec, record) && is_end_mark(spec, record, code) {
            Err("would be read as the end of the file")
        } else if spec.bom(record).is_some() {
            Err("starts with a byte-order mark")
        } else {
            Ok(())
        }
    }
}
