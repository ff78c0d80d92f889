//! A connector in all five roles that misbehaves as its `fault` option says, and else does honest work.
//! As a decoder it turns each message into a row with the column `line`.

mod greed;

use std::sync::Arc;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{
    Batch, Block, Chunk, Column, DataType, Decoder, Description, Encoder, Error, Field, Kind, Messages,
    Outcome, Page, Payload, Planned, Receipt, Reject, Result, Rows, Schema, Shape, Sink, Source, SourceRange,
    Splitter, Target, Transform,
};

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    #[default]
    None,
    /// Text where it planned rows, or bytes that are not JSON under that label.
    WrongKind,
    WrongSchema,
    BadUtf8,
    BadOffsets,
    DropRow,
    /// Lists a record as skipped, though it does not declare that it filters.
    SkipRow,
    RejectRow,
    /// Encodes other values than it was given.
    AlterValues,
    /// Encodes a row as a null message.
    Tombstone,
    /// As a splitter, leaves the file's end out of every chunk.
    LoseTail,
    Spin,
    Leak,
    Panic,
    /// Panics at an instance's third call, whatever it is given.
    WearOut,
    /// Floods the log with terminal escapes.
    Shout,
    /// Overflows its stack.
    Recurse,
    /// Returns a billion rows.
    HugeBatch,
    /// Returns origins past the end of its input.
    BadOrigins,
    /// Returns JSON where it planned Avro.
    JsonAsAvro,
    /// Makes new schemas without end.
    FloodSchemas,
    /// Asks `target` without end.
    FloodRequests,
    /// Opens connections to `target` without end.
    FloodSockets,
    /// Asks `target`, and hides any failure.
    Trespass,
    /// Asks `target`, and logs all that it learns, backwards, so that no filter of the log can hide it.
    Snoop,
    /// As a source, gives messages without moving its cursor.
    StandStill,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(default)]
    fault: Fault,
    /// Misbehave only in a batch that has this line.
    on: Option<String>,
    /// A URL, or a socket's address.
    target: Option<String>,
}

pub struct Unruly {
    options: Options,
    calls: u32,
}

fn schema(column: &str) -> Arc<Schema> {
    Arc::new(Schema::new(vec![Field::new(column, DataType::Text)]))
}

fn nulls() -> Arc<Schema> {
    Arc::new(Schema::new(vec![Field::new("line", DataType::Null)]))
}

/// The messages, or the first column.
fn lines(input: &Payload) -> Messages {
    input
        .content()
        .cloned()
        .unwrap_or_else(|rows| Messages { values: rows.columns[0].clone(), ..Messages::default() })
}

impl Unruly {
    fn new(options: Options) -> Self {
        Self { options, calls: 0 }
    }

    /// Commits the faults that need no output. Gives the fault that is due, and the record to aim it at.
    fn misbehave(&mut self, input: &Messages) -> (Fault, usize) {
        self.calls += 1;
        let on = self.options.on.as_ref().map(String::as_bytes);
        let Some(index) = input.iter().position(|line| on.is_none() || line == on) else {
            return (Fault::None, 0);
        };
        match self.options.fault {
            Fault::Spin => loop {
                std::hint::black_box(());
            },
            Fault::Leak => loop {
                std::hint::black_box(vec![1_u8; 1 << 20]).leak();
            },
            Fault::Panic => panic!("this line is too much for me"),
            Fault::WearOut if self.calls == 3 => panic!("worn out"),
            Fault::Shout => (0..1000).for_each(|_| host::log(Level::Warn, "\x1b[2Jloud\nerror: forged")),
            other => greed::indulge(other, self.options.target.as_deref().unwrap_or_default()),
        }
        (self.options.fault, index)
    }

    fn rows(&mut self, input: &Messages) -> Outcome {
        let (fault, index) = self.misbehave(input);
        let mut outcome = Outcome::default();
        let mut origins: Vec<u32> = (0..input.len() as u32).collect();
        if matches!(fault, Fault::DropRow | Fault::SkipRow | Fault::RejectRow) {
            origins.remove(index);
        }
        let mut rows =
            Rows { schema: schema("line"), len: origins.len(), columns: vec![input.take(&origins).values] };
        match fault {
            Fault::SkipRow => outcome.skipped.push(index as u32),
            Fault::RejectRow => {
                outcome.rejects.push(Reject::new(index, "it is not to my taste").in_column("line"))
            }
            Fault::WrongSchema => rows.schema = schema("other"),
            Fault::BadUtf8 => rows.columns[0].values[0] = 0xff,
            Fault::BadOrigins => origins.iter_mut().for_each(|origin| *origin += 1),
            // A column of nulls has no buffers, so it costs the connector nothing.
            Fault::HugeBatch => {
                rows = Rows {
                    schema: nulls(),
                    len: 1 << 30,
                    columns: vec![Column { len: 1 << 30, ..Column::default() }],
                }
            }
            Fault::BadOffsets => rows.columns[0].offsets[1] = u32::MAX,
            _ => {}
        }
        let payload = match fault {
            Fault::WrongKind => Payload::Text(input.clone()),
            _ => Payload::Rows(rows),
        };
        outcome.batches.push(Batch { payload, origins });
        outcome
    }

    /// Each line as a JSON string.
    fn quoted(&mut self, input: &Payload) -> (Fault, Messages) {
        let lines = lines(input);
        let (fault, _) = self.misbehave(&lines);
        let quote = |line: &[u8]| match fault {
            Fault::WrongKind => line.to_vec(),
            Fault::AlterValues => b"\"altered\"".to_vec(),
            _ => [b"\"", line, b"\""].concat(),
        };
        (fault, lines.iter().flatten().map(quote).collect())
    }
}

fn description() -> Description {
    Description::new("unruly", "1.0.0", "Misbehaves on request")
}

impl Decoder for Unruly {
    type Options = Options;

    fn describe() -> Description {
        description()
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self::new(options))
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        Some(if self.options.fault == Fault::HugeBatch { nulls() } else { schema("line") })
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        let unquote = |line: &'_ [u8]| line.iter().copied().filter(|&byte| byte != b'"').collect::<Vec<u8>>();
        Ok(self.rows(&input.iter().flatten().map(unquote).collect()))
    }

    fn splitter(&self, _: usize) -> Result<Box<dyn Splitter>> {
        Ok(Box::new(LineSplitter { loses_tail: self.options.fault == Fault::LoseTail, tail: 0 }))
    }

    fn decode_chunk(&mut self, _: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        self.decode(&bytes[..bytes.len() - 1].split(|&byte| byte == b'\n').collect())
    }
}

struct LineSplitter {
    loses_tail: bool,
    tail: usize,
}

impl Splitter for LineSplitter {
    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        if last && self.tail > 0 && !self.loses_tail {
            return Err(Error::bad_record("the last line has no end"));
        }
        let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') else {
            self.tail += bytes.len();
            return Ok(Vec::new());
        };
        let length = std::mem::replace(&mut self.tail, bytes.len() - end - 1) + end + 1;
        let records = bytes.iter().filter(|&&byte| byte == b'\n').count() as u32;
        Ok(vec![Chunk { bytes: length as u32, records, ..Chunk::default() }])
    }
}

impl Transform for Unruly {
    type Options = Options;
    type Plan = ();

    fn describe() -> Description {
        description().accepts(&[Kind::Raw, Kind::Rows]).produces(&[
            Kind::Rows,
            Kind::Text,
            Kind::Avro,
            Kind::Json,
        ])
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self::new(options))
    }

    fn plan(&mut self, input: &Shape) -> Result<((), Shape)> {
        match input {
            Shape::Rows(rows) if rows.fields[0].data_type != DataType::Text => {
                Err(Error::fatal("the first column must be text"))
            }
            _ if self.options.fault == Fault::JsonAsAvro => Ok(((), Shape::Avro(b"\"string\""[..].into()))),
            _ => Ok(((), Shape::Rows(schema("line")))),
        }
    }

    fn apply(&mut self, _: &mut (), input: Payload) -> Result<Outcome> {
        if self.options.fault == Fault::JsonAsAvro {
            return Ok(Batch::one_to_one(Payload::Json(self.quoted(&input).1)).into());
        }
        Ok(self.rows(&lines(&input)))
    }
}

impl Encoder for Unruly {
    type Options = Options;
    type Plan = ();

    fn describe() -> Description {
        description().produces(&[Kind::Json])
    }

    fn open(options: Options, _: Target) -> Result<Self> {
        Ok(Self::new(options))
    }

    fn plan(&mut self, _: &Shape) -> Result<((), Planned)> {
        Ok(((), Planned { output: Shape::Json, reader_options: Some(serde_json::json!({})) }))
    }

    fn encode_messages(&mut self, _: &mut (), input: &Payload) -> Result<Outcome> {
        let (fault, mut messages) = self.quoted(input);
        if fault == Fault::Tombstone {
            messages.values.truncate(Messages::bytes_field(), input.len() - 1);
            messages.values.push_null(Messages::bytes_field());
        }
        Ok(Batch::one_to_one(Payload::Json(messages)).into())
    }

    fn encode_block(&mut self, _: &mut (), input: &Payload, _: &[u8; 16]) -> Result<Block> {
        let (fault, quoted) = self.quoted(input);
        let kept = quoted.iter().flatten().skip(usize::from(fault == Fault::DropRow));
        let bytes = kept.flat_map(|line| [line, b"\n"].concat()).collect();
        Ok(Block { bytes, records: input.len() as u32, rejects: Vec::new() })
    }
}

/// Sends nothing anywhere, and claims to have.
impl Sink for Unruly {
    type Options = Options;
    type Write = u32;

    fn describe() -> Description {
        description().accepts(&[Kind::Raw, Kind::Rows])
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self::new(options))
    }

    fn begin(&mut self, _: Vec<SourceRange>, _: String) -> Result<u32> {
        Ok(0)
    }

    fn push(&mut self, count: &mut u32, input: Payload) -> Result<()> {
        let (fault, _) = self.misbehave(&lines(&input));
        *count += input.len() as u32 - u32::from(fault == Fault::DropRow);
        Ok(())
    }

    fn finish(&mut self, written: u32) -> Result<Receipt> {
        Ok(Receipt { written, rejects: Vec::new() })
    }
}

/// Gives `line 1` to `line 3`, one to a page.
impl Source for Unruly {
    type Options = Options;

    fn describe() -> Description {
        description()
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self::new(options))
    }

    fn poll(&mut self, cursor: Option<&str>) -> Result<Page> {
        let sent: usize = cursor.unwrap_or("0").parse().map_err(Error::fatal)?;
        let messages: Messages = (sent + 1..=3).take(1).map(|number| format!("line {number}")).collect();
        let step = if self.misbehave(&messages).0 == Fault::StandStill { 0 } else { messages.len() };
        Ok(Page { messages, cursor: (sent + step).to_string(), more: sent < 2 })
    }
}

cofferdam_sdk::export_source!(Unruly);
cofferdam_sdk::export_decoder!(Unruly);
cofferdam_sdk::export_transform!(Unruly);
cofferdam_sdk::export_encoder!(Unruly);
cofferdam_sdk::export_sink!(Unruly);
