//! Drives a decoder natively as the host would, and panics where the host would find a breach.

use cofferdam_data::text::write_json_row;

use crate::{Chunk, Decoder, Foresight, Messages, Outcome, Reject, Result, Rows, parse_options};

/// All that a decoder made of some input.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Decoded {
    pub batches: Vec<Rows>,
    /// Each with its line where the file has lines, else with its record's number from 1. `index` is 0.
    pub rejects: Vec<(u64, Reject)>,
    pub skipped: usize,
    pub records: u64,
}

impl Decoded {
    /// Each row as a JSON object.
    pub fn json_rows(&self) -> Vec<String> {
        let print = |rows: &Rows, row| {
            let mut line = Vec::new();
            write_json_row(&mut line, rows, row);
            String::from_utf8(line).expect("JSON is UTF-8")
        };
        self.batches.iter().flat_map(|rows| (0..rows.len).map(move |row| print(rows, row))).collect()
    }

    fn add(&mut self, decoder: &impl Decoder, outcome: Outcome, chunk: &Chunk) {
        fn filters<D: Decoder>(_: &D) -> bool {
            D::describe().filters
        }
        outcome.check(chunk.records as usize).expect("the outcome must be sound");
        assert!(outcome.skipped.is_empty() || filters(decoder), "only a decoder that filters may skip");
        for batch in outcome.batches {
            let rows = batch.payload.rows().expect("a decoder gives rows");
            rows.schema.check().expect("the schema must be sound");
            assert!(
                decoder.schema().is_none_or(|declared| declared == rows.schema),
                "the schema was declared"
            );
            self.batches.push(rows.clone());
        }
        for reject in outcome.rejects {
            let place = chunk.line(reject.index).unwrap_or(self.records + u64::from(reject.index) + 1);
            self.rejects.push((place, Reject { index: 0, ..reject }));
        }
        self.skipped += outcome.skipped.len();
        self.records += u64::from(chunk.records);
    }
}

/// How a file's bytes arrive. The rows must not depend on the sizes.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub read_bytes: usize,
    pub chunk_bytes: usize,
    /// A pipe gets only the foresight that is needed.
    pub is_pipe: bool,
}

impl Default for Arrival {
    fn default() -> Self {
        Self { read_bytes: 256 << 10, chunk_bytes: 256 << 10, is_pipe: false }
    }
}

/// Opens a decoder with options as the host hands them over; see [`OptionFile::to_value`](crate::OptionFile::to_value).
pub fn open<D: Decoder>(options: &serde_json::Value) -> Result<D> {
    D::open(parse_options(&options.to_string())?)
}

pub fn decode_messages(decoder: &mut impl Decoder, messages: &[impl AsRef<[u8]>]) -> Result<Decoded> {
    let (mut decoded, input) = (Decoded::default(), messages.iter().map(AsRef::as_ref).collect::<Messages>());
    let outcome = decoder.decode(&input)?;
    decoded.add(decoder, outcome, &Chunk { records: input.len() as u32, ..Chunk::default() });
    Ok(decoded)
}

/// The chunks of a file, each with its bytes.
pub fn split_file<'a>(
    decoder: &impl Decoder,
    file: &'a [u8],
    arrival: Arrival,
) -> Result<Vec<(Chunk, &'a [u8])>> {
    let reads = || file.chunks(arrival.read_bytes).map(|bytes| (bytes, false)).chain([(&[][..], true)]);
    let mut splitter = decoder.splitter(arrival.chunk_bytes)?;
    if matches!((splitter.foresight(), arrival.is_pipe), (Foresight::Needed, _) | (Foresight::Wanted, false))
    {
        for (bytes, last) in reads() {
            if !splitter.look_ahead(bytes, last)? {
                break;
            }
        }
    }
    let (mut chunks, mut covered, mut seen) = (Vec::new(), 0, 0);
    for (bytes, last) in reads() {
        seen += bytes.len();
        for chunk in splitter.split(bytes, last)? {
            let start = covered;
            covered += chunk.bytes as usize;
            assert!(covered <= seen, "a chunk lies within the bytes that were given");
            assert!(chunk.bytes > 0 || chunk.records == 0, "a chunk of records has bytes");
            assert!(chunk.lines.is_empty() || chunk.lines.len() == chunk.records as usize, "a line a record");
            chunks.push((chunk, &file[start..covered]));
        }
    }
    assert_eq!(covered, file.len(), "the chunks cover the file");
    Ok(chunks)
}

pub fn decode_file(decoder: &mut impl Decoder, file: &[u8], arrival: Arrival) -> Result<Decoded> {
    let mut decoded = Decoded::default();
    for (chunk, bytes) in split_file(decoder, file, arrival)?.iter().filter(|(chunk, _)| chunk.records > 0) {
        let outcome = decoder.decode_chunk(chunk, bytes)?;
        let mut rejected: Vec<u32> = outcome.rejects.iter().map(|reject| reject.index).collect();
        rejected.sort_unstable();
        decoded.add(decoder, outcome, chunk);
        if !rejected.is_empty() {
            assert_eq!(
                decoder.originals(chunk, bytes, &rejected)?.len(),
                rejected.len(),
                "an original a reject"
            );
        }
    }
    Ok(decoded)
}
