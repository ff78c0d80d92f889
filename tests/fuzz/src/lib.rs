//! What the fuzz targets share. An input is three bytes that choose a sample's options, what to do and the sizes
//! of reads, and then the data. A panic, an unsound outcome, or rows that depend on the sizes are findings.

use std::{env, fs};

use cofferdam_sdk::host::{self, Codec, Host, Level};
use cofferdam_sdk::testing::{self, Arrival};
use cofferdam_sdk::{Decoder, Error, OptionFile, Result};
pub use libfuzzer_sys;
use serde_json::Value;

/// Options that work, and a file or a message that they decode. The fuzzer starts from these.
pub struct Sample {
    pub options: Value,
    pub input: Vec<u8>,
    /// The option that holds a schema or layout, and that file.
    schema: Option<(&'static str, OptionFile)>,
}

impl Sample {
    pub fn new(options: Value, input: impl Into<Vec<u8>>) -> Self {
        Self { options, input: input.into(), schema: None }
    }

    /// Sets an option that names a file, whose content is fuzzed too.
    pub fn with_file(mut self, option: &'static str, name: &str, content: impl Into<Vec<u8>>) -> Self {
        let file = OptionFile::new(name, content);
        self.options[option] = file.to_value();
        Self { schema: Some((option, file)), ..self }
    }
}

#[derive(Clone, Copy)]
enum Use {
    File,
    Pipe,
    Message,
    Schema,
}

const USES: [Use; 4] = [Use::File, Use::Pipe, Use::Message, Use::Schema];

/// Writes the samples into the folder that `cargo xtask fuzz` names.
pub fn write_seeds(samples: &[Sample]) {
    let Some(folder) = env::var_os("COFFERDAM_FUZZ_CORPUS") else { return };
    for (index, sample) in samples.iter().enumerate() {
        for (choice, used) in USES.into_iter().enumerate() {
            let data = match (used, &sample.schema) {
                (Use::Schema, Some((_, file))) => &file.content,
                _ => &sample.input,
            };
            let path = std::path::Path::new(&folder).join(format!("sample-{index}-{choice}"));
            fs::write(path, [&[index as u8, choice as u8, 0x37], &data[..]].concat())
                .expect("a seed is written");
        }
    }
}

/// It is quiet, and its codecs leave data as it is, so that the fuzzer reaches what lies behind them.
struct Plain(Vec<u8>);

impl Host for Plain {
    fn log(&self, _: Level, _: &str) {}

    fn decompress(&self, _: Codec, data: &[u8]) -> Result<Vec<u8>> {
        Ok(data.to_vec())
    }

    fn crc32(&self, _: &[u8]) -> Result<u32> {
        Ok(0)
    }

    fn read_input(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        let bytes = self.0.get(offset as usize..).and_then(|rest| rest.get(..length as usize));
        bytes.map(<[u8]>::to_vec).ok_or_else(|| Error::BadRecord("past the end".into()))
    }
}

/// A few bytes can hold any number of equal rows, so only the first pieces are read.
fn read_indexed(decoder: &impl Decoder, size: usize, first: u64, piece_bytes: usize) -> Result<()> {
    let mut file = decoder.open_file(size as u64, first, piece_bytes)?;
    let mut left = file.records().saturating_sub(first);
    for _ in 0..20 {
        if left > 0 {
            let piece = file.read_piece()?;
            assert!(
                (1..=left).contains(&piece.records.into()),
                "a piece has some of the records that are left"
            );
            piece.outcome.check(piece.records as usize).expect("the outcome must be sound");
            left -= u64::from(piece.records);
        }
    }
    Ok(())
}

pub fn exercise<D: Decoder>(samples: &[Sample], input: &[u8]) {
    let &[sample, used, sizes, ref data @ ..] = input else { return };
    let (sample, used) =
        (&samples[usize::from(sample) % samples.len()], USES[usize::from(used) % USES.len()]);
    let open = || testing::open::<D>(&sample.options).expect("a sample's options work");
    let small = Arrival {
        read_bytes: usize::from(sizes & 15) * 3 + 1,
        chunk_bytes: usize::from(sizes >> 4) * 16 + 1,
        is_pipe: matches!(used, Use::Pipe),
    };
    host::install(Plain(data.to_vec()));
    match (used, &sample.schema) {
        (Use::File | Use::Pipe, _) if D::describe().indexed => {
            _ = read_indexed(&open(), data.len(), (sizes & 3).into(), small.chunk_bytes * 16);
        }
        (Use::Schema, Some((option, file))) => {
            let mut options = sample.options.clone();
            options[option] = OptionFile::new(&file.path, data).to_value();
            if let Ok(mut decoder) = testing::open::<D>(&options) {
                _ = testing::decode_messages(&mut decoder, &[&sample.input]);
                _ = testing::decode_file(&mut decoder, &sample.input, small);
            }
        }
        // A bad message must leave nothing behind in its neighbours' columns.
        (Use::Message | Use::Schema, _) => {
            _ = testing::decode_messages(&mut open(), &[&sample.input, data, &sample.input]);
        }
        (Use::Pipe, _) => _ = testing::decode_file(&mut open(), data, small),
        (Use::File, _) => {
            let read = |arrival| {
                let decoded = testing::decode_file(&mut open(), data, arrival).ok()?;
                let places: Vec<u64> = decoded.rejects.iter().map(|(place, _)| *place).collect();
                Some((decoded.json_rows(), places, decoded.records))
            };
            assert_eq!(read(Arrival::default()), read(small), "the sizes of reads changed the result");
        }
    }
}

/// The whole of a target: a decoder's type, and an expression for its [`Sample`]s.
#[macro_export]
macro_rules! decoder_target {
    ($decoder:ty, $samples:expr) => {
        static SAMPLES: std::sync::LazyLock<Vec<$crate::Sample>> = std::sync::LazyLock::new(|| $samples);
        $crate::libfuzzer_sys::fuzz_target!(init: $crate::write_seeds(&SAMPLES), |input: &[u8]| {
            $crate::exercise::<$decoder>(&SAMPLES, input)
        });
    };
}
