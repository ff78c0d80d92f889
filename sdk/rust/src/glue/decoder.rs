use std::marker::PhantomData;

use bindings::exports::cofferdam::connector::decoder as export;

use super::{convert, wit, with_opened};
use crate::{Chunk, Decoder, Error, Foresight, IndexedFile, Kind, Piece, Splitter, parse_options};

super::role_bindings!("decoder-connector", "cofferdam_sdk::glue::decoder::bindings");

pub struct Exported<D>(PhantomData<D>);

struct Opened<D> {
    decoder: D,
    splitter: Option<Box<dyn Splitter>>,
    file: Option<Box<dyn IndexedFile>>,
}

impl<D> Opened<D> {
    fn splitter(&mut self) -> Result<&mut Box<dyn Splitter>, Error> {
        self.splitter.as_mut().ok_or_else(|| Error::fatal("no file was begun"))
    }
}

impl<D: Decoder> export::Guest for Exported<D> {
    fn describe() -> wit::Manifest {
        super::manifest::<D::Options>(D::describe().accepts(&[Kind::Raw]).produces(&[Kind::Rows]))
    }

    fn open(options: String) -> Result<Option<u32>, wit::Error> {
        super::open(|| {
            Ok(Opened { decoder: D::open(parse_options(&options)?)?, splitter: None, file: None })
        })?;
        with_opened(|opened: &mut Opened<D>| opened.decoder.schema().map(convert::intern_rows).transpose())
    }

    fn decode(input: wit::Messages) -> Result<wit::Outcome, wit::Error> {
        with_opened(|opened: &mut Opened<D>| {
            convert::outcome_out(opened.decoder.decode(&convert::messages_in(input))?)
        })
    }

    fn begin_file(chunk_bytes: u32) -> Result<export::Foresight, wit::Error> {
        with_opened(|opened: &mut Opened<D>| {
            Ok(match opened.splitter.insert(opened.decoder.splitter(chunk_bytes as usize)?).foresight() {
                Foresight::None => export::Foresight::None,
                Foresight::Wanted => export::Foresight::Wanted,
                Foresight::Needed => export::Foresight::Needed,
            })
        })
    }

    fn look_ahead(bytes: Vec<u8>, last: bool) -> Result<bool, wit::Error> {
        with_opened(|opened: &mut Opened<D>| opened.splitter()?.look_ahead(&bytes, last))
    }

    fn split(bytes: Vec<u8>, last: bool) -> Result<Vec<export::Chunk>, wit::Error> {
        with_opened(|opened: &mut Opened<D>| {
            let flat = |Chunk { bytes, records, first_line, lines, context }| export::Chunk {
                bytes,
                records,
                first_line,
                lines,
                context,
            };
            Ok(opened.splitter()?.split(&bytes, last)?.into_iter().map(flat).collect())
        })
    }

    fn decode_chunk(chunk: export::Chunk, content: Vec<u8>) -> Result<wit::Outcome, wit::Error> {
        let export::Chunk { bytes, records, first_line, lines, context } = chunk;
        let chunk = Chunk { bytes, records, first_line, lines, context };
        with_opened(|opened: &mut Opened<D>| {
            convert::outcome_out(opened.decoder.decode_chunk(&chunk, &content)?)
        })
    }

    fn originals(
        chunk: export::Chunk,
        content: Vec<u8>,
        wanted: Vec<u32>,
    ) -> Result<Vec<Option<Vec<u8>>>, wit::Error> {
        let export::Chunk { bytes, records, first_line, lines, context } = chunk;
        let chunk = Chunk { bytes, records, first_line, lines, context };
        with_opened(|opened: &mut Opened<D>| opened.decoder.originals(&chunk, &content, &wanted))
    }

    fn open_file(size: u64, first: u64, piece_bytes: u32) -> Result<u64, wit::Error> {
        with_opened(|opened: &mut Opened<D>| {
            opened.file = None;
            Ok(opened.file.insert(opened.decoder.open_file(size, first, piece_bytes as usize)?).records())
        })
    }

    fn read_piece() -> Result<export::Piece, wit::Error> {
        with_opened(|opened: &mut Opened<D>| {
            let file = opened.file.as_mut().ok_or_else(|| Error::fatal("no file was opened"))?;
            let Piece { records, outcome } = file.read_piece()?;
            Ok(export::Piece { records, outcome: convert::outcome_out(outcome)? })
        })
    }
}
