//! Commits plain files, by numbered records that are created with put-if-absent. `docs/delivery.md` tabulates the
//! crash points.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::committer::{Committer, DataFile, Proposal, Verdict};
use super::names::own_folder;
use super::record::{self, Move, Record};
use super::{ReplayableSink, Store, StoredFile, Wanted};
use crate::{Error, Result};

pub struct PlainFiles {
    store: Arc<dyn Store>,
    /// The escaped names of a pipeline and perhaps a sink. Data files start with it too.
    owner: String,
    extension: String,
    /// As of the last sync. Number 0 stands for no record.
    newest: Mutex<(u64, Record)>,
}

impl PlainFiles {
    pub fn new(store: Arc<dyn Store>, owner: &str, extension: &str) -> Self {
        Self { store, owner: owner.to_owned(), extension: extension.to_owned(), newest: Mutex::default() }
    }

    fn own_path(&self, rest: &str) -> String {
        format!("{}/{rest}", own_folder(&self.owner))
    }

    fn record_path(&self, number: u64) -> String {
        self.own_path(&format!("commits/{number:020}.json"))
    }

    /// The data files whose names begin with this, in the store's folder and in those of partitions.
    async fn data_files(&self, prefix: &str) -> Result<Vec<String>> {
        // PIPELINE.SINK.COMMIT-N-RANDOM.FORMAT
        let is_data_file = |name: &str| {
            let [_, _, serial, _] = name.split('.').collect::<Vec<_>>()[..] else { return false };
            name.starts_with(prefix)
                && matches!(serial.split('-').map(str::len).collect::<Vec<_>>()[..], [10, 2..=9, 8])
        };
        let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for name in self.store.list(&folder).await? {
                if name.contains('=') && !name.starts_with('.') {
                    folders.push(format!("{folder}{name}/"));
                } else if is_data_file(&name) {
                    files.push(format!("{folder}{name}"));
                }
            }
        }
        files.sort_by(|one, other| one.rsplit('/').next().cmp(&other.rsplit('/').next()));
        Ok(files)
    }

    /// The highest record and its number, unless that is `known`; and the names beside it.
    async fn read_highest(&self, known: u64) -> Result<Option<(u64, Record, Vec<String>)>> {
        let folder = self.own_path("commits");
        let highest =
            |names: &[String]| names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).max();
        let mut names = self.store.list(&folder).await?;
        let (number, content) = loop {
            let number: u64 = highest(&names).unwrap_or(0);
            if number == known {
                return Ok(None);
            }
            let content = self.store.read(&self.record_path(number)).await?;
            names = self.store.list(&folder).await?;
            if highest(&names).unwrap_or(0) == number {
                break (number, content);
            }
        };
        let address = format!("{}/{}", self.store.address(), self.record_path(number.max(known)));
        let content = content.filter(|_| number > known);
        let record: Record = record::decode(
            &content.ok_or_else(|| Error::Damaged(format!("{address} has disappeared")))?,
            &address,
        )?;
        if !record.has_plain_names() {
            return Err(Error::Damaged(format!("{address} names a file outside its folder")));
        }
        Ok(Some((number, record, names)))
    }
}

#[async_trait]
impl Committer for PlainFiles {
    fn address(&self) -> String {
        self.store.address()
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        Some(self.store.clone())
    }

    async fn probe(&self) -> Result<()> {
        self.store.list(&self.own_path("commits")).await.map(drop)
    }

    async fn sync(&self) -> Result<Record> {
        let known = self.newest.lock().0;
        let Some((number, record, names)) = self.read_highest(known).await? else {
            return Ok(self.newest.lock().1.clone());
        };
        // Its writer may have stopped before the record was durable, and no move may outlast it.
        self.store.make_durable(&self.record_path(number)).await?;
        let moves = record
            .moves
            .iter()
            .map(|entry| (self.own_path(&format!("staged/{}", entry.staged)), entry.name.clone()));
        self.store.move_all(moves.collect()).await?;
        let superseded = |name: &&String| {
            name.split('.')
                .next()
                .and_then(|digits| digits.parse().ok())
                .is_some_and(|older: u64| older < number)
        };
        let pruned = names.iter().filter(superseded).map(|name| self.own_path(&format!("commits/{name}")));
        self.store.delete_all(record.deletes.iter().cloned().chain(pruned).collect()).await?;
        *self.newest.lock() = (number, record.clone());
        Ok(record)
    }

    /// Under a name that readers' globs miss, and that carries the epoch and the time.
    fn stage(&self, epoch: u64, _: &str) -> String {
        self.own_path(&format!("staged/{epoch}-{}-{:016x}.part", unix_time().as_secs(), fastrand::u64(..)))
    }

    fn moves(&self, files: &[DataFile]) -> Vec<Move> {
        let (Self { owner, extension, .. }, number) = (self, self.newest.lock().0 + 1);
        let digits = files.len().to_string().len().max(2);
        let entry = |(index, file): (usize, &DataFile)| Move {
            staged: file.path.rsplit('/').next().unwrap_or_default().to_owned(),
            name: format!(
                "{}{owner}.{number:010}-{index:0digits$}-{:08x}.{extension}",
                file.slot.folder,
                fastrand::u32(..)
            ),
        };
        files.iter().enumerate().map(entry).collect()
    }

    /// Only the sync that follows says whether the record stands: the reply can be lost, and the number can be one
    /// that was taken and pruned while this writer was frozen.
    async fn propose(&self, Proposal { record, .. }: Proposal<'_>) -> Result<Verdict> {
        let before = self.newest.lock().0;
        let reply = self.store.put_if_absent(&self.record_path(before + 1), record::encode(record)?).await;
        let newest = self.sync().await?;
        if self.newest.lock().0 == before {
            return reply.map(|()| Verdict::Overtaken);
        }
        Ok(if newest == *record { Verdict::Taken } else { Verdict::Overtaken })
    }

    /// Whichever of the pipeline's sinks wrote them.
    async fn earlier_output(&self, _: u64) -> Result<Vec<String>> {
        let files = self.data_files(self.owner.split_inclusive('.').next().unwrap_or_default()).await?;
        tracing::info!(
            "earlier files in {} that this run replaces, whatever they hold: {}",
            self.address(),
            files.len()
        );
        Ok(files)
    }

    async fn staged(&self) -> Result<Vec<(String, u64, Duration)>> {
        let describe = |name: String| {
            let mut numbers = name.split('-').map(|number| number.parse::<u64>().ok());
            let (epoch, began) = (numbers.next()??, Duration::from_secs(numbers.next()??));
            Some((self.own_path(&format!("staged/{name}")), epoch, unix_time().saturating_sub(began)))
        };
        Ok(self.store.list(&self.own_path("staged")).await?.into_iter().filter_map(describe).collect())
    }
}

#[async_trait]
impl ReplayableSink for PlainFiles {
    async fn files(&self, wanted: Wanted<'_>) -> Result<Vec<StoredFile>> {
        let paths = match wanted {
            Wanted::All => self.data_files(&format!("{}.", self.owner)).await?,
            Wanted::Of(segment) => {
                segment.files.iter().filter(|path| record::is_data_file(path)).cloned().collect()
            }
        };
        Ok(paths
            .into_iter()
            .map(|path| StoredFile { store: self.store.clone(), path, table: None })
            .collect())
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
