//! One trait for each world of the contract.
//!
//! The host runs several instances of a connector and may drop one between any two calls, so a
//! connector keeps nothing that it cannot make again.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    Block, Chunk, Error, Footer, Foresight, Group, Kind, Messages, Outcome, Payload, Piece, Receipt, Result,
    Schema, Shape, SourceColumn, SourceRange, Target,
};

/// How a connector describes itself. The host holds it to this.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    pub name: &'static str,
    pub version: &'static str,
    pub summary: &'static str,
    pub accepts: &'static [Kind],
    pub produces: &'static [Kind],
    pub filters: bool,
    pub reads_metadata: bool,
    pub ordered: bool,
    pub ordered_when: &'static [(&'static str, &'static str)],
    pub usual_rows: Option<u32>,
    pub indexed: bool,
    pub hosts: &'static [&'static str],
    pub example: Option<&'static str>,
}

impl Description {
    /// A connector that takes rows and gives rows, as far as its role has either.
    pub fn new(name: &'static str, version: &'static str, summary: &'static str) -> Self {
        let (accepts, produces) = (&[Kind::Rows], &[Kind::Rows]);
        Self {
            name,
            version,
            summary,
            accepts,
            produces,
            filters: false,
            reads_metadata: false,
            ordered: false,
            ordered_when: &[],
            usual_rows: None,
            indexed: false,
            hosts: &[],
            example: None,
        }
    }

    pub fn accepts(self, accepts: &'static [Kind]) -> Self {
        Self { accepts, ..self }
    }

    pub fn produces(self, produces: &'static [Kind]) -> Self {
        Self { produces, ..self }
    }

    /// It may list records in [`Outcome::skipped`].
    pub fn filters(self) -> Self {
        Self { filters: true, ..self }
    }

    /// It wants the keys, timestamps and headers of messages.
    pub fn reads_metadata(self) -> Self {
        Self { reads_metadata: true, ..self }
    }

    /// Each of this sink's writes must finish before the next begins.
    pub fn ordered(self) -> Self {
        Self { ordered: true, ..self }
    }

    /// As [`Self::ordered`], where any of these options has its value, as a pipeline file spells it. The value
    /// `*` stands for any.
    pub fn ordered_when(self, ordered_when: &'static [(&'static str, &'static str)]) -> Self {
        Self { ordered_when, ..self }
    }

    /// The most records that this sink's writes hold, unless the stage's `batch.max_rows` says otherwise.
    pub fn usual_rows(self, rows: u32) -> Self {
        Self { usual_rows: Some(rows), ..self }
    }

    /// This decoder's files have an index: it implements [`Decoder::open_file`], and needs no splitter.
    pub fn indexed(self) -> Self {
        Self { indexed: true, ..self }
    }

    /// The addresses that it always needs. `connector inspect` shows them, and they grant nothing.
    pub fn hosts(self, hosts: &'static [&'static str]) -> Self {
        Self { hosts, ..self }
    }

    /// JSON with the `options`, input and service `replies` that `connector test` tries it with.
    pub fn example(self, json: &'static str) -> Self {
        Self { example: Some(json), ..self }
    }
}

/// What a source found after a cursor.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Page {
    pub messages: Messages,
    /// Stands for the place after these messages. At most 64 KiB, and new if there are any messages.
    pub cursor: String,
    /// Whether to poll again at once.
    pub more: bool,
}

/// Polls a service. The host stores a cursor once every sink holds all the messages before it.
pub trait Source: Sized + 'static {
    type Options: DeserializeOwned + JsonSchema;

    fn describe() -> Description;

    /// Must not use the network: `cofferdam check` has none.
    fn open(options: Self::Options) -> Result<Self>;

    /// The messages after the cursor; without one, the first. A cursor may come again, in any instance or
    /// run, so polling must not consume anything in the service.
    fn poll(&mut self, cursor: Option<&str>) -> Result<Page>;
}

/// Turns undecoded messages, or the bytes of a file, into rows.
pub trait Decoder: Sized + 'static {
    type Options: DeserializeOwned + JsonSchema;

    fn describe() -> Description;

    fn open(options: Self::Options) -> Result<Self>;

    /// The schema of all its rows, where the options settle that.
    fn schema(&self) -> Option<Arc<Schema>> {
        None
    }

    /// Tombstones never arrive here.
    fn decode(&mut self, input: &Messages) -> Result<Outcome>;

    /// Starts to split a file into chunks of about `chunk_bytes`.
    fn splitter(&self, _chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Err(no_files())
    }

    /// Decodes a chunk that a splitter found, perhaps in another instance.
    fn decode_chunk(&mut self, _chunk: &Chunk, _bytes: &[u8]) -> Result<Outcome> {
        Err(no_files())
    }

    /// For dead letters: the bytes of these records of a chunk, which ascend. Unless overridden, it knows
    /// only chunks that have one record a line.
    fn originals(&mut self, chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        let lines: Vec<&[u8]> = match chunk.first_line.filter(|_| chunk.lines.is_empty()) {
            Some(_) => bytes.split(|&byte| byte == b'\n').collect(),
            None => Vec::new(),
        };
        let without_ending = |line: &&[u8]| line.strip_suffix(b"\r").unwrap_or(line).to_vec();
        Ok(records.iter().map(|&record| lines.get(record as usize).map(without_ending)).collect())
    }

    /// Starts to read an indexed file through [`host::read_input`](crate::host::read_input), passing over the
    /// records before `first`.
    fn open_file(&self, _size: u64, _first: u64, _piece_bytes: usize) -> Result<Box<dyn IndexedFile>> {
        Err(no_files())
    }
}

/// A file that is read by its index, on one instance.
pub trait IndexedFile {
    /// How many the whole file has.
    fn records(&self) -> u64;

    /// At least one record. Called only while some are left.
    fn read_piece(&mut self) -> Result<Piece>;
}

/// Finds the chunks of one file. It is the one serial step in reading a file, so keep it near the
/// speed of `memchr`.
pub trait Splitter {
    fn foresight(&self) -> Foresight {
        Foresight::None
    }

    /// Takes the file's next bytes, in a pass before the one that [`Self::split`] gets, and says whether it
    /// wants more. An error is the verdict on the file.
    fn look_ahead(&mut self, _bytes: &[u8], _last: bool) -> Result<bool> {
        Ok(false)
    }

    /// Takes the file's next bytes, and returns chunks for all the records that they complete, since
    /// more bytes may be long in coming. With `last` the file ends here: the chunks must reach its end,
    /// and an error is the verdict on the whole file.
    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>>;
}

/// Changes, multiplies or drops records.
pub trait Transform: Sized + 'static {
    type Options: DeserializeOwned + JsonSchema;
    /// What it works out for each shape of input. One that goes unused is dropped, so `plan` may be asked again.
    type Plan: 'static;

    fn describe() -> Description;

    fn open(options: Self::Options) -> Result<Self>;

    /// The source's metadata that the host should add to its input rows.
    fn source_columns(&self) -> Vec<SourceColumn> {
        Vec::new()
    }

    /// Declares the output for inputs of this shape, or refuses them.
    fn plan(&mut self, input: &Shape) -> Result<(Self::Plan, Shape)>;

    fn apply(&mut self, plan: &mut Self::Plan, input: Payload) -> Result<Outcome>;
}

/// What an encoder declares for one shape of input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Planned {
    pub output: Shape,
    /// Options with which this component's decoder reads the output back, if it has one. They reach
    /// it unchanged, so build them with [`OptionFile::to_value`](crate::OptionFile::to_value), and
    /// `{}` for the encoder's own registry.
    pub reader_options: Option<serde_json::Value>,
}

/// Makes the bytes that the host sends to a log, a file or standard output.
pub trait Encoder: Sized + 'static {
    type Options: DeserializeOwned + JsonSchema;
    /// What it works out for each shape of input. One that goes unused is dropped, so `plan` may be asked again.
    type Plan: 'static;

    fn describe() -> Description;

    /// Must not use the network: `cofferdam check` has none.
    fn open(options: Self::Options, target: Target) -> Result<Self>;

    fn plan(&mut self, input: &Shape) -> Result<(Self::Plan, Planned)>;

    /// One message for each record that is not rejected.
    fn encode_messages(&mut self, plan: &mut Self::Plan, input: &Payload) -> Result<Outcome>;

    /// `marker` is random, and the same for a header and all its blocks.
    fn file_header(
        &mut self,
        _plan: &mut Self::Plan,
        _marker: &[u8; 16],
        _metadata: &[(String, String)],
    ) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// For a format whose blocks are large: how many bytes of input make a good one. The host then calls
    /// [`Self::encode_group`] and [`Self::file_footer`], and not [`Self::encode_block`].
    fn group_bytes(&self) -> Option<u32> {
        None
    }

    /// One block of all the inputs.
    fn encode_group(&mut self, _plan: &mut Self::Plan, _inputs: Vec<Payload>) -> Result<Group> {
        Err(Error::fatal("this encoder makes no groups"))
    }

    /// Ends a file that holds the groups with these summaries, in this order.
    fn file_footer(
        &mut self,
        _plan: &mut Self::Plan,
        _summaries: &[Vec<u8>],
        _metadata: &[(String, String)],
    ) -> Result<Footer> {
        Ok(Footer::default())
    }

    /// Blocks are encoded on any instance, and follow the header in the order of their records.
    fn encode_block(
        &mut self,
        _plan: &mut Self::Plan,
        _input: &Payload,
        _marker: &[u8; 16],
    ) -> Result<Block> {
        Err(Error::fatal("this encoder makes messages, not files"))
    }
}

/// Writes records to a service. After a trap or [`Error::Retry`], the host repeats the whole write
/// under the same token.
pub trait Sink: Sized + 'static {
    type Options: DeserializeOwned + JsonSchema;
    /// One write in progress.
    type Write: 'static;

    fn describe() -> Description;

    /// Must not use the network: `cofferdam check` has none.
    fn open(options: Self::Options) -> Result<Self>;

    /// Reaches the service, and checks what can be checked without a schema. Must change nothing there.
    fn connect(&mut self) -> Result<()> {
        Ok(())
    }

    /// Accepts or refuses inputs of this shape, before any arrives. Must change nothing in the service, and
    /// is asked of one instance only.
    fn plan(&mut self, _input: &Shape) -> Result<()> {
        Ok(())
    }

    fn begin(&mut self, ranges: Vec<SourceRange>, token: String) -> Result<Self::Write>;

    fn push(&mut self, write: &mut Self::Write, input: Payload) -> Result<()>;

    /// Returns only once the records are durable: this is what lets the source's position advance.
    fn finish(&mut self, write: Self::Write) -> Result<Receipt>;
}

/// The positions of a pipeline, in the host's own words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct State {
    /// Counted from 1.
    pub version: u64,
    pub content: String,
}

/// A sink that can store the pipeline's positions with the records, and so gets each record once.
pub trait TransactionalSink: Sink {
    /// A write that lacks only its commit. Dropping it must take the records back.
    type Prepared: 'static;

    /// What was last committed under `owner`, which names a pipeline and its sink. Must change nothing. While a write
    /// is prepared, use its connection: the pool may have no other.
    fn load(&mut self, owner: &str, prepared: Option<&mut Self::Prepared>) -> Result<Option<State>>;

    /// Takes the place of [`Sink::finish`]. No record may be visible yet.
    fn prepare(&mut self, write: Self::Write) -> Result<(Self::Prepared, Receipt)>;

    /// Makes the state and the write durable, both or neither. Gives false, and keeps the write prepared, unless the
    /// stored version is the one before.
    fn commit(&mut self, owner: &str, state: &State, prepared: Option<&mut Self::Prepared>) -> Result<bool>;
}

fn no_files() -> Error {
    Error::fatal("this decoder reads messages, not files; set the source's `framing`")
}
