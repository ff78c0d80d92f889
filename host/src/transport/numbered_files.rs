//! Writes one run's records to a fixed list of files, which appear only when the run is complete.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use cofferdam_data::{Batch, Kind, Shape};

use crate::flow::{Ending, Inbox, Mail, Packed, Provenance, Sink, Ticket};
use crate::lake::{FileFormat, FileSet, LocalStore, Parcel, Shelf, Slot, Store, Upload};
use crate::{Error, Result};

/// A killed run leaves its drafts behind, and the next one knows them by this.
const DRAFT_ENDING: &str = ".cofferdam-part";

pub struct NumberedFiles {
    folder: Arc<Folder>,
    /// All in that folder.
    paths: Vec<PathBuf>,
    format: Arc<FileFormat>,
    /// The one shape that the files can hold. Knowing it early lets an empty input give valid files.
    shape: OnceLock<Shape>,
}

/// A slot stands for the file that it names.
struct Folder(LocalStore);

#[async_trait]
impl Shelf for Folder {
    async fn create(&self, slot: &Slot, header: Vec<u8>) -> Result<(String, Box<dyn Upload>)> {
        let draft = format!(".{}.{:016x}{DRAFT_ENDING}", slot.folder, fastrand::u64(..));
        self.0.upload(&draft, header).await.map(|upload| (draft, upload))
    }
}

impl NumberedFiles {
    pub fn new(paths: Vec<PathBuf>, mut format: FileFormat) -> Self {
        let folder =
            paths[0].parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        (format.max_open_files, format.names_ranges) = (usize::MAX, false);
        Self {
            folder: Arc::new(Folder(LocalStore::new(folder.to_owned()))),
            paths,
            format: Arc::new(format),
            shape: OnceLock::new(),
        }
    }

    fn slot(&self, number: usize) -> Slot {
        Slot {
            folder: self.paths[number].file_name().unwrap_or_default().to_string_lossy().into_owned(),
            values: Vec::new(),
        }
    }

    async fn begin(&self, files: &mut FileSet, shape: &Shape) -> Result<()> {
        let (store, first) = (&self.folder.0, self.slot(0).folder);
        let unnumbered =
            |name: &str| name.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned();
        let is_draft = |name: &String| {
            let of =
                name.strip_prefix('.').and_then(|rest| rest.strip_suffix(DRAFT_ENDING)?.rsplit_once('.'));
            of.is_some_and(|(file, _)| unnumbered(file) == unnumbered(&first))
        };
        store.delete_all(store.list("").await?.into_iter().filter(is_draft).collect()).await?;
        for number in 0..self.paths.len() {
            files.open_file(shape.clone(), self.slot(number)).await?;
        }
        Ok(())
    }

    fn warn_of_leftovers(&self) {
        let Some(prefix) = self.paths[0].to_str().and_then(|first| first.strip_suffix('0')) else { return };
        let next = format!("{prefix}{}", self.paths.len());
        if Path::new(&next).exists() {
            tracing::warn!("{next} is not from this run; it may be left from one with more files");
        }
    }
}

#[async_trait]
impl Sink for NumberedFiles {
    type Parcel = Parcel;

    fn check_kind(&self, kind: Kind) -> Result<()> {
        self.format.encoder.stage.check_accepts(kind)
    }

    async fn plan(&self, input: &Shape) -> Result<Option<Shape>> {
        if self.shape.get_or_init(|| input.clone()) != input {
            return Err(Error::Refused(
                "the schema changed, and the sink `files` can hold only one; use `object_store`".into(),
            ));
        }
        self.format.encoder.plan(input).await.map(Some)
    }

    async fn pack(&self, batch: &Arc<Batch>, _: Provenance<'_>) -> Result<Packed<Parcel>> {
        self.plan(&batch.payload.shape()).await?;
        self.format.pack(batch).await
    }

    async fn deliver(self: Arc<Self>, mut inbox: Inbox<Parcel>) -> Result<()> {
        let mut files = FileSet::new(
            self.format.clone(),
            self.folder.clone(),
            &inbox.tally.name,
            inbox.rejections.clone(),
        );
        let (count, mut current, mut has_begun) = (self.paths.len(), 0, false);
        loop {
            let mail = inbox.next().await;
            if let Some(shape) = self.shape.get().filter(|_| !has_begun) {
                self.begin(&mut files, shape).await?;
                has_begun = true;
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
                Some(progress) => ((progress * count as f64) as usize).clamp(current, count - 1),
                None => files.deliveries() % count,
            };
            files.add(delivery, &self.slot(current)).await?;
        }
        if !has_begun {
            let why = "no row reached the output to give it a schema";
            if let Some(stale) = self.paths.iter().find(|path| path.exists()) {
                return Err(Error::Refused(format!(
                    "{why}, so {} still has its earlier content",
                    stale.display()
                )));
            }
            tracing::warn!("{why}, so no file was written");
        }
        let (drafts, tickets) = files.drain().await?.close().await?;
        let rows: u64 = drafts.iter().map(|draft| draft.rows).sum();
        self.folder
            .0
            .rename_all(drafts.into_iter().map(|draft| (draft.path, draft.slot.folder)).collect())
            .await?;
        self.warn_of_leftovers();
        inbox.tally.written.add(rows as usize);
        tickets.into_iter().for_each(Ticket::acknowledge);
        Ok(())
    }
}
