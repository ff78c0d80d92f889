//! Commits to a table. The commit record is one of the table's properties, which outlive its snapshots. A catalog can
//! assert only where a branch stands, so every record comes with a snapshot, even one of positions alone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use iceberg::spec::{FormatVersion, MAIN_BRANCH, SnapshotReference, SnapshotRetention};
use iceberg::{TableRequirement, TableUpdate};
use parking_lot::Mutex;

use super::catalog::Loaded;
use super::layout::TableRouter;
use super::snapshot::Draft;
use super::{Table, expiry};
use crate::capability::Access;
use crate::lake::committer::{Committer, Proposal, Verdict};
use crate::lake::names::own_folder;
use crate::lake::record::{self, FinishedList, Record};
use crate::lake::{ReplayableSink, Router, Store, StoredFile, Wanted};
use crate::retry::Retry;
use crate::spec::IcebergSpec;
use crate::{Error, Result};

/// In a snapshot's summary.
pub const WRITER_KEY: &str = "cofferdam.writer";
const POSITIONS_KEY: &str = "cofferdam.positions";
const COMPLETE_KEY: &str = "cofferdam.complete-through";

pub struct IcebergCommitter {
    pub(super) spec: IcebergSpec,
    pub(super) table: Table,
    /// The escaped names of a pipeline and a sink.
    owner: String,
    /// As of the last sync.
    base: Mutex<Option<Arc<Loaded>>>,
    /// Stands in for the record until there is a table to hold it, which takes a first row if the schema is not known.
    unborn: Mutex<Record>,
}

impl IcebergCommitter {
    pub fn new(spec: IcebergSpec, owner: &str, retry: Retry) -> Self {
        let table = Table::new(spec.table.clone(), owner, retry);
        Self { spec, table, owner: owner.to_owned(), base: Mutex::default(), unborn: Mutex::default() }
    }

    /// Refuses a table that it cannot write to.
    pub(super) async fn load(&self) -> Result<Option<Arc<Loaded>>> {
        let loaded = self.table.load(self.spec.expire_after.is_some()).await?;
        match loaded.as_ref().map(|loaded| loaded.metadata.format_version()) {
            None | Some(FormatVersion::V2) => Ok(loaded),
            Some(version) => {
                let message = format!(
                    "{} has format version {}, and Cofferdam writes only to version 2",
                    self.table.spec, version as u8
                );
                Err(self.table.spec.place.error(message).into())
            }
        }
    }

    fn record_key(&self) -> String {
        format!("cofferdam.record.{}", self.owner)
    }

    /// For a file that this sink wrote.
    fn epoch_of(&self, url: &str) -> Option<u64> {
        url.rsplit('/').next()?.strip_prefix(&self.owner)?.strip_prefix('.')?.split('-').next()?.parse().ok()
    }

    /// A snapshot's id, the updates that commit it, and the URLs of the files that were written for it.
    async fn prepare(
        &self,
        base: &Loaded,
        Proposal { record, moved, files, .. }: &Proposal<'_>,
    ) -> Result<(i64, Vec<TableUpdate>, Vec<String>)> {
        let mut draft = Draft::new(&self.table, base).await?;
        match record.deletes.first().and_then(|epoch| epoch.parse::<u64>().ok()) {
            Some(first_kept) => {
                draft.remove(&|url| self.epoch_of(url).is_some_and(|epoch| epoch < first_kept)).await?
            }
            None => draft.merge().await?,
        }
        draft.add(files).await?;
        let text = |bytes| String::from_utf8(bytes).map_err(|why| Error::Internal(why.to_string()));
        let positions = text(record::encode(&FinishedList { positions: (*moved).clone() })?)?;
        let mut summary = HashMap::from([
            (WRITER_KEY.to_owned(), self.owner.clone()),
            (POSITIONS_KEY.to_owned(), positions),
        ]);
        let mut properties = HashMap::from([(self.record_key(), text(record::encode(record)?)?)]);
        let (complete_key, complete) =
            (format!("{COMPLETE_KEY}.{}", self.owner), record.complete_through().and_then(rfc3339));
        summary.extend(complete.clone().map(|time| (COMPLETE_KEY.to_owned(), time)));
        properties.extend(complete.clone().map(|time| (complete_key.clone(), time)));
        let snapshot = draft.finish(summary).await?;
        let (id, unlimited) = (snapshot.snapshot_id(), SnapshotRetention::branch(None, None, None));
        let reference = SnapshotReference::new(
            id,
            base.refs.get(MAIN_BRANCH).map_or(unlimited, |main| main.retention.clone()),
        );
        let mut updates = vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
            TableUpdate::SetProperties { updates: properties },
        ];
        if complete.is_none() && base.metadata.properties().contains_key(&complete_key) {
            updates.push(TableUpdate::RemoveProperties { removals: vec![complete_key] });
        }
        Ok((id, updates, draft.written))
    }

    /// Repeats the very same commit until the catalog gives a clear answer, after which no late copy of it can land.
    async fn submit(&self, base: &Loaded, snapshot: i64, updates: &[TableUpdate]) -> Result<Verdict> {
        let parent = base.metadata.current_snapshot_id();
        let requirements = [
            TableRequirement::UuidMatch { uuid: base.metadata.uuid() },
            TableRequirement::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.to_owned(), snapshot_id: parent },
        ];
        let commit = || self.table.catalog.commit(&requirements, updates);
        if self.table.contact.run(commit).await? {
            return Ok(Verdict::Taken);
        }
        // What came first may have been this very commit: an attempt whose reply was lost, or a gateway's repeat.
        let Some(now) = self.table.load(true).await? else { return Ok(Verdict::Unknown) };
        let rival = now.metadata.snapshots().find(|other| other.parent_snapshot_id() == parent);
        Ok(match (now.metadata.snapshot_by_id(snapshot), rival) {
            (Some(_), _) => Verdict::Taken,
            (None, Some(_)) if parent.is_some() => Verdict::Overtaken,
            (None, _) => Verdict::Unknown,
        })
    }
}

fn rfc3339(millis: i64) -> Option<String> {
    // The formatter fails from the year 10000 on.
    let millis = u64::try_from(millis).ok().filter(|&millis| millis < 253_402_300_800_000)?;
    Some(humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_millis(millis)).to_string())
}

#[async_trait]
impl Committer for IcebergCommitter {
    fn address(&self) -> String {
        self.table.spec.to_string()
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        self.table.store(self.table.newest()?.metadata.location()).ok()
    }

    async fn probe(&self) -> Result<()> {
        match self.load().await?.and(self.store()) {
            Some(store) => store.list(&format!("{}/uploads", own_folder(&self.owner))).await.map(drop),
            None => Ok(()),
        }
    }

    fn router(self: Arc<Self>, access: Access) -> Option<Box<dyn Router>> {
        Some(Box::new(TableRouter::new(self, access)))
    }

    async fn sync(&self) -> Result<Record> {
        let (loaded, key) = (self.load().await?, self.record_key());
        self.base.lock().clone_from(&loaded);
        let Some(stored) = loaded.as_ref().and_then(|loaded| loaded.metadata.properties().get(&key)) else {
            return Ok(self.unborn.lock().clone());
        };
        *self.unborn.lock() = Record::default();
        record::decode(stored.as_bytes(), &format!("the property {key} of {}", self.table.spec))
    }

    fn stage(&self, epoch: u64, folder: &str) -> String {
        format!("data/{folder}{}.{epoch}-{:032x}.parquet", self.owner, fastrand::u128(..))
    }

    async fn propose(&self, proposal: Proposal<'_>) -> Result<Verdict> {
        let Some(base) = self.base.lock().clone() else {
            if !proposal.files.is_empty() {
                return Err(Error::Superseded(format!(
                    "{} was dropped while files were written for it",
                    self.table.spec
                )));
            }
            *self.unborn.lock() = proposal.record.clone();
            return Ok(Verdict::Taken);
        };
        let (snapshot, mut updates, written) = match self.prepare(&base, &proposal).await {
            Err(outage) if outage.is_outage() => return Ok(Verdict::Overtaken),
            prepared => prepared?,
        };
        let expired =
            self.spec.expire_after.map(|age| expiry::due(&base, &self.owner, age)).unwrap_or_default();
        // Some catalogs take only one snapshot in an update.
        updates.extend(
            expired
                .iter()
                .map(|snapshot| TableUpdate::RemoveSnapshots { snapshot_ids: vec![snapshot.snapshot_id()] }),
        );
        let verdict = self.submit(&base, snapshot, &updates).await?;
        let tidied = match verdict {
            Verdict::Taken => expiry::delete_metadata(&self.table, &base, &expired).await,
            Verdict::Overtaken => self.table.delete(&base, written).await,
            Verdict::Unknown => Ok(()),
        };
        if let Err(error) = tidied {
            tracing::warn!("{} keeps some metadata that it no longer needs: {error}", self.table.spec);
        }
        Ok(verdict)
    }

    /// Rows are taken back by their files, so it refuses a table in which they may have been moved to others.
    async fn earlier_output(&self, epoch: u64) -> Result<Vec<String>> {
        let files =
            if self.table.newest().is_some() { self.table.files(Wanted::All).await? } else { Vec::new() };
        match files.iter().find(|file| self.epoch_of(&file.path).is_none()) {
            Some(foreign) => Err(Error::Refused(format!(
                "`--overwrite` cannot tell this sink's rows in {} from others, since it did not write {}; delete them there, \
                 and use `--append`",
                self.table.spec,
                foreign.address()
            ))),
            None => Ok(Vec::from_iter((!files.is_empty()).then(|| epoch.to_string()))),
        }
    }
}

#[async_trait]
impl ReplayableSink for IcebergCommitter {
    async fn files(&self, wanted: Wanted<'_>) -> Result<Vec<StoredFile>> {
        self.table.files(wanted).await
    }
}
