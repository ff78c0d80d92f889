//! Writes one run's records to a fixed number of files, which appear only when the run is complete.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use cofferdam_data::{Batch, Block, Kind, Shape};

use crate::flow::{Ending, Inbox, Mail, Packed, Provenance, Sink};
use crate::lake::{LocalStore, Store, Upload};
use crate::retry::Retry;
use crate::sandbox::Encoder;
use crate::{Error, Result};

/// A killed run leaves its drafts behind, and the next one knows them by this.
const DRAFT_ENDING: &str = ".cofferdam-part";

pub struct NumberedFiles {
    store: LocalStore,
    /// The prefix, as the user wrote it and within its folder.
    prefix: PathBuf,
    stem: String,
    count: usize,
    encoder: Encoder,
    retry: Retry,
    /// The one shape that the files can hold. Knowing it early lets an empty input give valid files.
    shape: OnceLock<Shape>,
}

struct Drafts {
    header: Vec<u8>,
    files: Vec<(String, Box<dyn Upload>)>,
}

impl NumberedFiles {
    pub fn new(prefix: PathBuf, count: usize, encoder: Encoder, retry: Retry) -> Self {
        let text = prefix.to_string_lossy();
        let (folder, stem) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        let store = LocalStore::new(Path::new(if folder.is_empty() { "." } else { folder }).to_owned());
        Self {
            store,
            stem: stem.to_owned(),
            prefix: prefix.clone(),
            count,
            encoder,
            retry,
            shape: OnceLock::new(),
        }
    }

    async fn begin(&self, shape: &Shape) -> Result<Drafts> {
        let header = self.retry.run(|| self.encoder.header(shape, &[])).await?;
        let is_draft = |name: &String| {
            let rest = name
                .strip_prefix(&format!(".{}", self.stem))
                .and_then(|rest| rest.strip_suffix(DRAFT_ENDING));
            rest.and_then(|rest| rest.split_once('.'))
                .is_some_and(|(number, _)| number.parse::<usize>().is_ok())
        };
        self.store.delete_all(self.store.list("").await?.into_iter().filter(is_draft).collect()).await?;
        let mut files = Vec::new();
        for number in 0..self.count {
            let name = format!(".{}{number}.{:016x}{DRAFT_ENDING}", self.stem, fastrand::u64(..));
            let upload = self.store.upload(&name, header.clone()).await?;
            files.push((name, upload));
        }
        Ok(Drafts { header, files })
    }

    async fn publish(&self, Drafts { header, files }: Drafts) -> Result<()> {
        let moves = files
            .iter()
            .enumerate()
            .map(|(number, (draft, _))| (draft.clone(), format!("{}{number}", self.stem)));
        let moves = moves.collect();
        futures::future::try_join_all(files.into_iter().map(|(_, upload)| upload.finish(header.clone())))
            .await?;
        self.store.rename_all(moves).await?;
        let next = format!("{}{}", self.prefix.display(), self.count);
        if Path::new(&next).exists() {
            tracing::warn!("{next} is not from this run; it may be left from one with more files");
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for NumberedFiles {
    type Parcel = (Shape, Block);

    fn check_kind(&self, kind: Kind) -> Result<()> {
        self.encoder.stage.check_accepts(kind)
    }

    async fn plan(&self, input: &Shape) -> Result<Option<Shape>> {
        if self.shape.get_or_init(|| input.clone()) != input {
            return Err(Error::Refused(
                "the schema changed, and the sink `files` can hold only one; use `object_store`".into(),
            ));
        }
        self.encoder.plan(input).await.map(Some)
    }

    async fn pack(&self, batch: &Arc<Batch>, _: Provenance<'_>) -> Result<Packed<Self::Parcel>> {
        self.plan(&batch.payload.shape()).await?;
        Packed::block(&self.encoder, &batch.payload).await
    }

    async fn deliver(self: Arc<Self>, mut inbox: Inbox<Self::Parcel>) -> Result<()> {
        let (mut drafts, mut tickets, mut rows, mut current) = (None, Vec::new(), 0, 0);
        loop {
            let mail = inbox.next().await;
            if let (None, Some(shape)) = (&drafts, self.shape.get()) {
                drafts = Some(self.begin(shape).await?);
            }
            let delivery = match mail {
                Mail::Delivery(delivery) => delivery,
                Mail::Flush => continue,
                Mail::End(Ending::Complete) => break,
                Mail::End(Ending::Failed) => return Ok(()),
                Mail::End(Ending::Stopped) => {
                    return Err(Error::Refused(
                        "stopped before the end of the input, so no files were written".into(),
                    ));
                }
            };
            // Where the input's size is known, each file is one stretch of it, and together they are in order.
            current = match delivery.span.progress {
                Some(progress) => ((progress * self.count as f64) as usize).clamp(current, self.count - 1),
                None => tickets.len() % self.count,
            };
            if let Some(Drafts { files, .. }) = &mut drafts {
                for (_, block) in delivery.parcels {
                    files[current].1.append(&block.bytes).await?;
                    rows += block.records as usize;
                }
            }
            tickets.push(delivery.ticket);
        }
        if let Some(drafts) = drafts {
            self.publish(drafts).await?;
        }
        inbox.tally.written.add(rows);
        tickets.into_iter().for_each(crate::flow::Ticket::acknowledge);
        Ok(())
    }
}
