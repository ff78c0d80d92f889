//! Messages and lines to a column of text.

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{
    Batch, Chunk, Column, DataType, Decoder, Description, Error, Field, Messages, Outcome, Payload, Reject,
    Result, Rows, Schema, Splitter,
};
use cofferdam_spelling::charset::{Bom, Charset, Charsets, Invalid, Units};

use crate::MARK;
use crate::split::{LineSplitter, line_ends};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The name of the one column, which holds each message or line as text. The default is `text`.
    column: Option<String>,
    /// The text's encoding, such as `windows-1252`, `utf-16le` or `shift_jis`. The default is what a
    /// byte-order mark says, else UTF-8.
    encoding: Option<String>,
}

pub struct TextDecoder {
    schema: Arc<Schema>,
    charsets: Rc<Charsets>,
}

impl TextDecoder {
    fn charset_of(&self, chunk: &Chunk) -> Result<&Charset> {
        self.charsets.choose(Bom::at_start_of(&chunk.context)).map_err(Error::bad_record)
    }

    fn gather<'a>(
        &self,
        records: impl Iterator<Item = Result<(&'a Charset, &'a [u8]), String>>,
        bytes: usize,
    ) -> Outcome {
        let mut rows = Rows::with_capacity(self.schema.clone(), 0);
        rows.columns[0].values.reserve(bytes);
        let (mut origins, mut rejects) = (Vec::new(), Vec::new());
        for (index, record) in records.enumerate() {
            match record.and_then(|(charset, bytes)| self.push(charset, bytes, &mut rows.columns[0])) {
                Ok(()) => {
                    rows.len += 1;
                    origins.push(index as u32);
                }
                Err(reason) => {
                    rows.abandon_row();
                    rejects.push(Reject::new(index, reason).in_column(&self.schema.fields[0].name));
                }
            }
        }
        Outcome { rejects, ..Batch { payload: Payload::Rows(rows), origins }.into() }
    }

    fn push(&self, charset: &Charset, bytes: &[u8], column: &mut Column) -> Result<(), String> {
        let start = column.values.len();
        charset.decode(bytes, &mut column.values).map_err(|Invalid { at }| {
            format!(
                "{} is not {} at byte {}; set `encoding` to what it is written in, such as windows-1252",
                charset.quote(bytes),
                charset.name(),
                at + 1
            )
        })?;
        // UTF-16 without a mark is often valid UTF-8 too.
        let is_assumed = matches!((&*self.charsets, charset), (Charsets::Undeclared, Charset::Utf8));
        if is_assumed && memchr::memchr(0, bytes).is_some() {
            return Err(format!(
                "{} holds a NUL, as UTF-16 does; set `encoding` to utf-16le or utf-16be, or to utf-8 to keep \
                 the NUL",
                charset.quote(bytes)
            ));
        }
        // Files that were joined have a mark on a later line too.
        if column.values[start..].starts_with(MARK) {
            column.values.drain(start..start + MARK.len());
        }
        column.end_bytes();
        Ok(())
    }
}

impl Decoder for TextDecoder {
    type Options = Options;

    fn describe() -> Description {
        Description::new("text", env!("CARGO_PKG_VERSION"), "Reads a message or a line of a file as text")
    }

    fn open(options: Options) -> Result<Self> {
        let charsets = Charsets::new(options.encoding.as_deref());
        let charsets = charsets.map_err(|reason| Error::bad_option("encoding", reason))?.into();
        match options.column.as_deref().unwrap_or("text") {
            "" => Err(Error::bad_option("column", "a column needs a name")),
            name => Ok(Self { schema: Schema::new(vec![Field::new(name, DataType::Text)]).into(), charsets }),
        }
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        Some(self.schema.clone())
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        let records = input.iter().map(Option::unwrap_or_default).map(|bytes| match bytes {
            [] => Ok((&Charset::Utf8, bytes)),
            _ => Ok((self.charsets.choose(Bom::at_start_of(bytes))?, bytes)),
        });
        Ok(self.gather(records, input.values.values.len()))
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(Box::new(LineSplitter::new(self.charsets.clone(), chunk_bytes)))
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        let charset = self.charset_of(chunk)?;
        let units = charset.units();
        let has_no_line_feed = chunk.first_line == Some(1) && line_ends(units, bytes).next().is_none();
        if has_no_line_feed && units.holds_any(bytes, [b'\r'; 2]) {
            return Err(Error::bad_record(
                "the lines end in CR alone; save the file with LF or CRLF, or read it whole with `raw`",
            ));
        }
        Ok(self.gather(lines(units, bytes).map(|line| Ok((charset, line))), bytes.len()))
    }

    fn originals(&mut self, chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        let lines: Vec<&[u8]> = lines(self.charset_of(chunk)?.units(), bytes).collect();
        Ok(records.iter().map(|&record| lines.get(record as usize).map(|line| line.to_vec())).collect())
    }
}

/// Without their endings.
fn lines(units: Units, bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    line_ends(units, bytes).chain([bytes.len()]).filter_map(move |end| {
        let line = &bytes[std::mem::replace(&mut start, end)..end];
        match units.strip_suffix(line, b'\n') {
            Some(line) => Some(units.strip_suffix(line, b'\r').unwrap_or(line)),
            None => (!line.is_empty()).then_some(line),
        }
    })
}
