//! Lists a table's data files, to read them back.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::{DataContentType, DataFileFormat, Datum, ManifestEntry, PrimitiveLiteral};
use tokio::sync::Mutex;

use super::Table;
use super::catalog::Loaded;
use super::types::row_schema;
use crate::lake::raw::READ_AT;
use crate::lake::{ReplayableSink, StoredFile, Wanted};
use crate::{Error, Result};

/// The live files of the current manifests, by the manifest's URL. A manifest never changes.
pub type Listings = Mutex<HashMap<String, Vec<Entry>>>;

pub struct Entry {
    url: String,
    sequence_number: i64,
    content: DataContentType,
    format: DataFileFormat,
    /// In a raw lane.
    read_at: Option<(i64, i64)>,
}

impl Table {
    async fn scan(&self, loaded: &Loaded, wanted: Wanted<'_>) -> Result<Vec<StoredFile>> {
        let (metadata, mut listings) = (&loaded.metadata, self.listings.lock().await);
        let (manifests, mut current) =
            (self.manifests(loaded, metadata.current_snapshot()).await?, HashMap::new());
        let column = metadata.current_schema().field_id_by_name(READ_AT);
        let bound = |bounds: &HashMap<i32, Datum>| match bounds.get(&column?)?.literal() {
            PrimitiveLiteral::Long(micros) => Some(*micros),
            _ => None,
        };
        let describe = |entry: ManifestEntry| Entry {
            url: entry.file_path().to_owned(),
            sequence_number: entry.sequence_number.unwrap_or(0),
            content: entry.content_type(),
            format: entry.file_format(),
            read_at: bound(entry.data_file.lower_bounds()).zip(bound(entry.data_file.upper_bounds())),
        };
        for manifest in &manifests {
            let entries = match listings.remove(&manifest.manifest_path) {
                Some(entries) => entries,
                None => self.manifest(loaded, manifest).await?.0.into_iter().map(describe).collect(),
            };
            current.insert(manifest.manifest_path.clone(), entries);
        }
        *listings = current;
        let is_wanted = |entry: &&Entry| match (wanted, entry.read_at) {
            (Wanted::All, _) => true,
            // A segment says by itself whether it is whole.
            (Wanted::Of(_), _) if entry.content != DataContentType::Data => false,
            (Wanted::Of(_), None) => true,
            // Delta keeps bounds to the millisecond.
            (Wanted::Of(segment), Some((lower, upper))) => segment
                .read_at()
                .is_some_and(|(first, last)| lower <= last && first <= upper.saturating_add(1000)),
        };
        let mut entries: Vec<&Entry> = manifests
            .iter()
            .flat_map(|manifest| &listings[&manifest.manifest_path])
            .filter(is_wanted)
            .collect();
        entries.sort_by_key(|entry| entry.sequence_number);
        let unreadable = |why: &str| Error::Refused(format!("{} cannot be read here: {why}", self.spec));
        let table = Some(Arc::new(row_schema(metadata).map_err(|why| unreadable(&why))?));
        if metadata
            .current_schema()
            .field_id_to_fields()
            .values()
            .any(|field| field.initial_default.is_some())
        {
            return Err(unreadable("it has columns with defaults"));
        }
        let stored = |entry: &Entry| match (entry.content, entry.format) {
            (DataContentType::Data, DataFileFormat::Parquet) => self
                .resolve(loaded, &entry.url)
                .map(|(store, path)| StoredFile { store, path, table: table.clone() }),
            (DataContentType::Data, _) => Err(unreadable("it has data files that are not Parquet")),
            _ => Err(unreadable("it has delete files; compact it first")),
        };
        entries.into_iter().map(stored).collect()
    }
}

#[async_trait]
impl ReplayableSink for Table {
    /// A table that does not exist has none.
    async fn files(&self, wanted: Wanted<'_>) -> Result<Vec<StoredFile>> {
        let scan = || async {
            match self.load(false).await? {
                Some(loaded) => self.scan(&loaded, wanted).await,
                None => Ok(Vec::new()),
            }
        };
        self.contact.retry.run(scan).await
    }
}
