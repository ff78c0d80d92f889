//! A decoder's input, and the checks on how it reads files.

use std::sync::Arc;

use cofferdam_data::{Foresight, Messages, Payload, Target};
use serde_json::Value;

use super::example::Example;
use super::records::{Case, huge, show};
use super::subject::{self, Fate, fates};
use super::{Trial, Verdict, description, ensure, unless_refused};
use crate::capability::input::InputFile;
use crate::sandbox::{Decoder, Encoder, FileReader, IndexedReader, Role, Stage};
use crate::spec::Limits;
use crate::{Error, Result};

const WHOLE: usize = 256 << 10;
/// The sizes of reads and of chunks.
const ARRIVALS: [(usize, usize); 6] = [(1, 1), (1, WHOLE), (2, 16), (3, WHOLE), (7, 40), (WHOLE, 1)];

/// Each with the options that decode it.
#[derive(Default)]
struct Samples {
    messages: Option<(Value, Messages)>,
    /// A small file, and perhaps a huge one.
    files: Option<(Value, Vec<u8>, Option<Vec<u8>>)>,
}

pub async fn run_decoder(trial: &Trial<'_>) -> Result<()> {
    let Samples { messages, files } = samples(trial).await?;
    ensure(messages.is_some() || files.is_some(), || {
        "it has no example with `messages` or a `file` to try it on".into()
    })?;
    if let Some((options, messages)) = messages {
        Case::open(trial, "messages", options, Payload::Raw(messages)).await?.check().await;
    }
    match files {
        Some((options, small, huge)) => check_files(trial, &options, &small, huge).await,
        None => {
            trial.say("files", "example", Verdict::Skipped("its example has no `file` that it reads".into()));
            Ok(())
        }
    }
}

async fn samples(trial: &Trial<'_>) -> Result<Samples> {
    let (options, messages, file) = (trial.example.options(), trial.example.messages(), trial.example.file());
    if messages.is_none() && file.is_none() && trial.connector.roles.contains(&Role::Encoder) {
        return encoded_samples(trial).await;
    }
    let mut files = file.map(|file| (options.clone(), file, None));
    if let (None, Some(messages)) = (&files, &messages) {
        // Many a format's file is its messages, one to a line.
        let lines =
            |messages: &Messages| messages.iter().flatten().flat_map(|line| [line, b"\n"].concat()).collect();
        let (small, many): (Vec<u8>, _) =
            (lines(messages), messages.take(&huge(&Payload::Raw(messages.clone()))));
        let decoded = unless_refused(read(&open(trial, &options).await?, &small, (WHOLE, WHOLE)).await)?;
        files = decoded
            .filter(|fates| fates.len() == messages.len())
            .map(|_| (options.clone(), small, Some(lines(&many))));
    }
    Ok(Samples { messages: messages.map(|messages| (options, messages)), files })
}

/// What the component's own encoder makes of its example.
async fn encoded_samples(trial: &Trial<'_>) -> Result<Samples> {
    let example =
        Example::read(&trial.connector.describe(Role::Encoder).await?.options_schema["x-cofferdam-example"])?;
    let rows = &example.rows(trial.engine).await?;
    let encoder = async |target| {
        let (connector, services) = (trial.connector.clone(), trial.services.clone());
        let stage =
            Stage::on_trial(connector, Role::Encoder, example.options(), Limits::default(), services).await?;
        let encoder = Encoder::open(stage, target, 1, false).await?;
        let options =
            encoder.reader_options(&rows.shape()).await?.and_then(|text| serde_json::from_str(&text).ok());
        Ok::<_, Error>(options.map(|options: Value| (options, encoder)))
    };
    let mut samples = Samples::default();
    if let Some((options, encoder)) =
        unless_refused(encoder(Target::Values { topic: "test".into() }).await)?.flatten()
    {
        samples.messages =
            unless_refused(encoder.messages(rows).await)?.map(|encoded| (options, encoded.messages));
    }
    if let Some((options, encoder)) = unless_refused(encoder(Target::File).await)?.flatten()
        && let Some((small, _)) = unless_refused(subject::file(&encoder, rows).await)?
    {
        samples.files =
            Some((options, small, Some(subject::file(&encoder, &rows.take(&huge(rows))).await?.0)));
    }
    Ok(samples)
}

async fn open(trial: &Trial<'_>, options: &Value) -> Result<Arc<Decoder>> {
    Decoder::open(trial.stage(options).await?, 1).await.map(Arc::new)
}

async fn check_files(trial: &Trial<'_>, options: &Value, file: &[u8], huge: Option<Vec<u8>>) -> Result<()> {
    let decoder = &open(trial, options).await?;
    let expected = &read(decoder, file, (WHOLE, WHOLE)).await?;
    ensure(expected.iter().any(|fate| matches!(fate, Fate::Kept(_))), || {
        "its example's file gives no row".into()
    })?;
    let same = async |decoder: &Arc<Decoder>, arrival: (usize, usize)| {
        let fates = read(decoder, file, arrival).await?;
        let how = format!("in reads of {} bytes and chunks of {}", arrival.0, arrival.1);
        ensure(fates.len() == expected.len(), || {
            format!("{how}, {} records become {}", expected.len(), fates.len())
        })?;
        match expected.iter().zip(&fates).find(|(expected, fate)| expected != fate && !trial.example.varies) {
            Some((expected, fate)) => {
                Err(Error::Refused(format!("{how}, {} becomes {}", show(expected), show(fate))))
            }
            None => Ok(()),
        }
    };
    let splits = async {
        for arrival in ARRIVALS {
            same(decoder, arrival).await?;
        }
        Ok(())
    };
    let cut_short = async {
        for length in (1..file.len()).step_by(file.len().div_ceil(20)) {
            let outcome = unless_refused(read(decoder, &file[..length], (WHOLE, WHOLE)).await);
            outcome.map_err(|error| error.at(format!("with the file cut to {length} bytes")))?;
        }
        Ok(())
    };
    let reopen = |options: Value| async move { open(trial, &options).await };
    trial.note("files", "example", Ok(()));
    trial.note("files", "bad options", description::bad_options(options, reopen).await);
    trial.note("files", "empty file", unless_refused(read(decoder, &[], (WHOLE, WHOLE)).await).map(drop));
    trial.note("files", "any split of the input", splits.await);
    trial.note("files", "accounting", cut_short.await);
    trial.note("files", "restart mid-stream", same(&open(trial, options).await?, (WHOLE, 1)).await);
    let large = InputFile::Memory(huge.clone().unwrap_or_else(|| file.to_vec()).into());
    let count = || async {
        let (mut pieces, mut records) = (FileReader::open(decoder.clone(), large.clone()).await?, 0);
        while let Some(piece) = pieces.next().await? {
            records += piece.records as usize;
        }
        Ok((records, large.size() as usize))
    };
    if huge.is_none() || trial.note("files", "huge file", count().await.map(drop)) {
        trial.measure("files", count).await;
    }
    Ok(())
}

/// Splits on one instance and decodes on another, as a pipeline does.
async fn read(
    decoder: &Arc<Decoder>,
    file: &[u8],
    (read_bytes, chunk_bytes): (usize, usize),
) -> Result<Vec<Fate>> {
    if decoder.indexed {
        return read_indexed(decoder, file, chunk_bytes).await;
    }
    let reads = || file.chunks(read_bytes).chain([&[][..]]);
    let mut splitter = decoder.splitter().await?;
    if splitter.begin_file(chunk_bytes).await? != Foresight::None {
        for bytes in reads() {
            if !splitter.look_ahead(bytes).await? {
                break;
            }
        }
    }
    let (mut rest, mut all) = (file, Vec::new());
    for bytes in reads() {
        for chunk in splitter.split(bytes, bytes.is_empty()).await? {
            let content;
            (content, rest) = rest.split_at(chunk.bytes as usize);
            if chunk.records > 0 {
                all.extend(fates(&decoder.decode_chunk(&chunk, content).await?, chunk.records as usize));
            }
        }
    }
    Ok(all)
}

/// Each piece comes from a new instance, as after a restart.
async fn read_indexed(decoder: &Arc<Decoder>, file: &[u8], piece_bytes: usize) -> Result<Vec<Fate>> {
    let (file, mut all) = (InputFile::Memory(file.to_vec().into()), Vec::new());
    loop {
        let mut reader = IndexedReader::new(decoder.clone()).await?;
        reader.open(file.clone(), all.len() as u64, piece_bytes).await?;
        let Some(piece) = reader.next().await? else { return Ok(all) };
        all.extend(fates(&piece.outcome, piece.records as usize));
    }
}
