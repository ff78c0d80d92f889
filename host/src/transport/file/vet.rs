//! `move_failed`: a file is decoded once without effect, so that one which is moved aside has delivered nothing.

use std::sync::Arc;

use bytes::BytesMut;
use cofferdam_data::Outcome;

use super::framer::{Framer, Reader};
use super::indexed::load;
use super::input::Input;
use super::resume::Due;
use super::{CHANGED, FileSource, MAX_CHUNK_BYTES, report_waiting};
use crate::error::Fault;
use crate::flow::{Blamed, Content, Locator, Partition, Position, Span};
use crate::retry::Retry;
use crate::sandbox::Decoder;
use crate::{Error, Result};

/// How the pipeline will decode a file.
pub struct Vetting {
    pub decoder: Arc<Decoder>,
    pub retry: Retry,
    /// Whether one rejected record would stop the run.
    pub is_strict: bool,
}

impl FileSource {
    /// False if the file is not to be read: it has been moved aside, or is being written.
    pub(super) async fn passes_vetting(&self, due: &Due, reader: &mut Reader<'_>) -> Result<bool> {
        let Some(folder) = self.lister.spec.drops.failed.as_ref().filter(|_| due.file.stamp.is_some()) else {
            return Ok(true);
        };
        let Err(error) = self.vet(due, reader).await else { return Ok(true) };
        let is_files_fault = match &error {
            Error::Damaged(_) | Error::Rejected(_) => true,
            Error::Guest { fault, .. } => {
                matches!(fault, Fault::Reported(cofferdam_data::Error::BadRecord(_)))
            }
            Error::Io { action, source } => action.starts_with("unpack") && source.raw_os_error().is_none(),
            _ => false,
        };
        let name = Partition::File(due.file.name.clone());
        let reason = match &error {
            Error::Rejected(reason) => reason.clone(),
            _ => format!("{name}: {error}"),
        };
        if !is_files_fault {
            return Err(if let Error::Io { .. } = error { error } else { error.at(name) });
        }
        if !self.lister.move_aside(&due.file, folder, Some(&reason)).await? {
            report_waiting(&due.file, CHANGED);
            return Ok(false);
        }
        tracing::error!("{reason}");
        self.tally.files_failed.add(1);
        Ok(false)
    }

    async fn vet(&self, due: &Due, reader: &mut Reader<'_>) -> Result<()> {
        let mut input = Input::open(&due.file, Arc::default()).await?;
        match reader {
            Reader::InOrder(framer) => self.vet_in_order(due, input, framer).await,
            Reader::Indexed(reader) => {
                reader.open(load(&mut input, false).await?.0, 0, MAX_CHUNK_BYTES).await?;
                let mut offset = 0;
                while let Some(piece) = reader.next().await? {
                    self.refuse_rejects(due, offset, Locator::Records, piece.outcome)?;
                    offset += u64::from(piece.records);
                }
                Ok(())
            }
        }
    }

    async fn vet_in_order(&self, due: &Due, mut input: Input, framer: &mut Framer<'_>) -> Result<()> {
        framer.begin_file(MAX_CHUNK_BYTES, &due.file, &mut input).await?;
        let (mut pending, mut offset) = (BytesMut::new(), 0);
        loop {
            let fresh = input.fill(&mut pending, MAX_CHUNK_BYTES).await?;
            for piece in framer.cut(&mut pending, fresh, offset).await? {
                if let Some(Vetting { decoder, retry, .. }) = &self.vetting {
                    let outcome = match &piece.content {
                        Content::Chunk(chunk, bytes) => {
                            retry.run(|| decoder.decode_chunk(chunk, bytes)).await?
                        }
                        Content::Messages(messages) => retry.run(|| decoder.decode(messages)).await?,
                        Content::Nothing | Content::Decoded(_) => Outcome::default(),
                    };
                    self.refuse_rejects(due, offset, piece.locator, outcome)?;
                }
                offset += piece.records;
            }
            if fresh == 0 {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }

    fn refuse_rejects(&self, due: &Due, start: u64, locator: Locator, outcome: Outcome) -> Result<()> {
        let first = outcome.rejects.iter().min_by_key(|reject| reject.index);
        let Some((reject, vetting)) = first.zip(self.vetting.as_ref().filter(|vetting| vetting.is_strict))
        else {
            return Ok(());
        };
        let place =
            Span::new(due.lease(), start, Position::default(), locator).place(reject.index, reject.index);
        Err(Error::Rejected(Blamed::sentence(&place, reject, &vetting.decoder.stage.label)))
    }
}
