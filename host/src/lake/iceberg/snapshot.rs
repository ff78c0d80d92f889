//! Writes one snapshot. Its cost must not grow with the table, so small manifests are merged in tiers: each entry is
//! written a few times in all, and the list stays short.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{
    ManifestContentType, ManifestEntry, ManifestFile, ManifestWriter, Operation, PartitionSpec, SchemaRef,
    Snapshot, Summary,
};

use super::Table;
use super::catalog::Loaded;
use super::layout::Edition;
use super::manifests::{listed, own_schema_id};
use crate::flow::now_millis;
use crate::lake::committer::DataFile;
use crate::{Error, Result};

/// This many manifests of one tier become one of the next.
const FAN_IN: usize = 16;
/// A manifest of this tier, which lists at least 256 files, stays as it is.
const LAST_TIER: u32 = 2;
/// A manifest is encoded in memory, at several kilobytes an entry, so a commit of more files writes several.
const NEW_FILES_A_MANIFEST: usize = 1024;

/// A snapshot in the making.
pub struct Draft<'a> {
    table: &'a Table,
    base: &'a Loaded,
    id: i64,
    manifests: Vec<ManifestFile>,
    /// Of files, records and bytes.
    added: [u64; 3],
    removed: [u64; 3],
    /// The URLs of all that it has written.
    pub written: Vec<String>,
}

impl<'a> Draft<'a> {
    pub async fn new(table: &'a Table, base: &'a Loaded) -> Result<Self> {
        let mut manifests = table.manifests(base, base.metadata.current_snapshot()).await?;
        manifests.retain(|manifest| manifest.has_added_files() || manifest.has_existing_files());
        Ok(Self {
            table,
            base,
            id: fastrand::i64(1..),
            manifests,
            added: [0; 3],
            removed: [0; 3],
            written: Vec::new(),
        })
    }

    pub async fn add(&mut self, files: &[DataFile]) -> Result<()> {
        let (metadata, mut by_edition) = (&self.base.metadata, BTreeMap::<_, Vec<_>>::new());
        files.iter().for_each(|file| by_edition.entry(Edition::of(&file.shape)).or_default().push(file));
        for (edition, files) in by_edition {
            let current = edition.filter(|edition| edition.table == metadata.uuid().as_u128());
            let parts = current.and_then(|edition| {
                metadata.schema_by_id(edition.schema).zip(metadata.partition_spec_by_id(edition.spec))
            });
            let (schema, spec) = parts.ok_or_else(|| {
                Error::Superseded(format!("{} was replaced while files were written for it", self.table.spec))
            })?;
            for files in files.chunks(NEW_FILES_A_MANIFEST) {
                self.add_manifest(files, schema, spec).await?;
            }
        }
        Ok(())
    }

    async fn add_manifest(
        &mut self,
        files: &[&DataFile],
        schema: &SchemaRef,
        spec: &PartitionSpec,
    ) -> Result<()> {
        let entries =
            files.iter().map(|file| listed(file, self.base, schema, spec)).collect::<Result<Vec<_>>>()?;
        files.iter().for_each(|file| count(&mut self.added, file.rows, file.bytes));
        // Without a sequence number, an entry takes its snapshot's.
        let fill = |writer: &mut ManifestWriter| {
            entries.into_iter().try_for_each(|entry| writer.add_file(entry, -1))
        };
        let manifest =
            self.table.write_manifest(self.base, self.id, (schema.clone(), spec.clone()), fill).await?;
        self.written.push(manifest.manifest_path.clone());
        self.manifests.insert(0, manifest);
        Ok(())
    }

    /// Removes the data files whose URLs are `doomed`. Comes before `add`.
    pub async fn remove(&mut self, doomed: &(dyn Fn(&str) -> bool + Sync)) -> Result<()> {
        for index in 0..self.manifests.len() {
            if self.manifests[index].content == ManifestContentType::Data {
                self.manifests[index] = self.rewrite(&[self.manifests[index].clone()], doomed).await?;
            }
        }
        Ok(())
    }

    /// Only Cofferdam's own manifests, since another writer's may hold fields that would be lost. Comes before `add`.
    pub async fn merge(&mut self) -> Result<()> {
        let tier_of = |manifest: &ManifestFile| {
            let files = manifest.added_files_count?.saturating_add(manifest.existing_files_count?);
            let tier = Some(files.max(1).ilog(FAN_IN as u32)).filter(|&tier| tier < LAST_TIER)?;
            Some((tier, own_schema_id(manifest)?, manifest.partition_spec_id))
        };
        let mut tiers = BTreeMap::<_, usize>::new();
        self.manifests.iter().filter_map(tier_of).for_each(|tier| *tiers.entry(tier).or_default() += 1);
        let Some((full, _)) = tiers.into_iter().find(|&(_, count)| count >= FAN_IN) else { return Ok(()) };
        let place = self.manifests.iter().position(|manifest| tier_of(manifest) == Some(full)).unwrap_or(0);
        let small: Vec<_> =
            self.manifests.extract_if(.., |manifest| tier_of(manifest) == Some(full)).collect();
        let merged = self.rewrite(&small, &|_| false).await?;
        self.manifests.insert(place, merged);
        Ok(())
    }

    /// One manifest for these, which have one schema and one partition spec.
    async fn rewrite(
        &mut self,
        manifests: &[ManifestFile],
        doomed: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<ManifestFile> {
        let (mut entries, schema, spec) = self.table.manifest(self.base, &manifests[0]).await?;
        for manifest in &manifests[1..] {
            entries.extend(self.table.manifest(self.base, manifest).await?.0);
        }
        if manifests.len() == 1 && !entries.iter().any(|entry| doomed(entry.file_path())) {
            return Ok(manifests[0].clone());
        }
        let removed = &mut self.removed;
        let mut carry = |writer: &mut ManifestWriter, entry: ManifestEntry| {
            let (sequence, of_file) = (entry.sequence_number.unwrap_or(0), entry.file_sequence_number);
            if doomed(entry.file_path()) {
                count(removed, entry.record_count(), entry.file_size_in_bytes());
                return writer.add_delete_file(entry.data_file, sequence, of_file);
            }
            writer.add_existing_file(entry.data_file, entry.snapshot_id.unwrap_or(0), sequence, of_file)
        };
        let fill =
            |writer: &mut ManifestWriter| entries.into_iter().try_for_each(|entry| carry(writer, entry));
        let manifest = self.table.write_manifest(self.base, self.id, (schema, spec), fill).await?;
        self.written.push(manifest.manifest_path.clone());
        Ok(manifest)
    }

    pub async fn finish(&mut self, mut summary: HashMap<String, String>) -> Result<Snapshot> {
        let (metadata, parent) = (&self.base.metadata, self.base.metadata.current_snapshot());
        let list =
            self.table.write_manifest_list(self.base, self.id, std::mem::take(&mut self.manifests)).await?;
        self.written.push(list.clone());
        let inherited = |key: &str| {
            parent.map_or(Some(0), |parent| {
                parent.summary().additional_properties.get(key)?.parse::<u64>().ok()
            })
        };
        let counted = [("data-files", "deleted"), ("records", "deleted"), ("files-size", "removed")]
            .into_iter()
            .zip(self.added)
            .zip(self.removed);
        let unchanged =
            ["delete-files", "position-deletes", "equality-deletes"].map(|name| (((name, ""), 0), 0));
        for (((name, removal), added), removed) in counted.chain(unchanged) {
            let total = inherited(&format!("total-{name}"))
                .map(|total| total.saturating_add(added).saturating_sub(removed));
            let figures = [
                ("added", Some(added).filter(|&count| count > 0)),
                (removal, Some(removed).filter(|&count| count > 0)),
                ("total", total),
            ];
            summary.extend(
                figures
                    .into_iter()
                    .filter_map(|(kind, figure)| Some((format!("{kind}-{name}"), figure?.to_string()))),
            );
        }
        let operation = if self.removed[0] > 0 { Operation::Overwrite } else { Operation::Append };
        Ok(Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(parent.map(|parent| parent.snapshot_id()))
            .with_sequence_number(metadata.next_sequence_number())
            // A catalog refuses a snapshot from before the table's last change, as a slow clock would make it.
            .with_timestamp_ms(now_millis().max(metadata.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(Summary { operation, additional_properties: summary })
            .with_schema_id(metadata.current_schema_id())
            .build())
    }
}

fn count(figures: &mut [u64; 3], records: u64, bytes: u64) {
    figures.iter_mut().zip([1, records, bytes]).for_each(|(figure, more)| *figure += more);
}
