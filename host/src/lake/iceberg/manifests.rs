//! Reads and writes manifests and their lists. The `iceberg` crate encodes them in memory, and a store keeps them.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFile as Listed, DataFileBuilder, DataFileFormat, Datum, Manifest, ManifestEntry,
    ManifestFile, ManifestList, ManifestListWriter, ManifestWriter, ManifestWriterBuilder, PartitionSpec,
    SchemaRef, Snapshot,
};

use super::Table;
use super::catalog::Loaded;
use super::partitions::datum;
use super::table::invalid;
use crate::lake::committer::DataFile;
use crate::{Error, Result};

/// How the manifests that Cofferdam writes begin. The id of their schema follows.
const OWN_PREFIX: &str = "cofferdam-s";

/// For a manifest that Cofferdam wrote.
pub fn own_schema_id(manifest: &ManifestFile) -> Option<i32> {
    manifest.manifest_path.rsplit('/').next()?.strip_prefix(OWN_PREFIX)?.split('-').next()?.parse().ok()
}

impl Table {
    pub(super) async fn manifests(
        &self,
        loaded: &Loaded,
        snapshot: Option<&Arc<Snapshot>>,
    ) -> Result<Vec<ManifestFile>> {
        let Some(snapshot) = snapshot else { return Ok(Vec::new()) };
        let bytes = self.read(loaded, snapshot.manifest_list()).await?;
        let list =
            ManifestList::parse_with_version(&bytes, loaded.metadata.format_version()).map_err(invalid)?;
        Ok(list.consume_entries().into_iter().collect())
    }

    /// Its entries have all that they inherit from the list.
    pub(super) async fn manifest(
        &self,
        loaded: &Loaded,
        manifest: &ManifestFile,
    ) -> Result<(Vec<ManifestEntry>, SchemaRef, PartitionSpec)> {
        let (entries, metadata) = Manifest::parse_avro(&self.read(loaded, &manifest.manifest_path).await?)
            .map_err(invalid)?
            .into_parts();
        let inherit = |mut entry: ManifestEntry| {
            entry.snapshot_id.get_or_insert(manifest.added_snapshot_id);
            entry.sequence_number.get_or_insert(manifest.sequence_number);
            entry.file_sequence_number.get_or_insert(manifest.sequence_number);
            entry
        };
        let live =
            entries.into_iter().filter(|entry| entry.is_alive()).map(Arc::unwrap_or_clone).map(inherit);
        Ok((
            live.collect(),
            metadata.schema().clone(),
            metadata.partition_spec().clone().with_spec_id(manifest.partition_spec_id),
        ))
    }

    pub(super) async fn write_manifest(
        &self,
        loaded: &Loaded,
        snapshot: i64,
        (schema, spec): (SchemaRef, PartitionSpec),
        fill: impl FnOnce(&mut ManifestWriter) -> iceberg::Result<()>,
    ) -> Result<ManifestFile> {
        let url = metadata_url(
            loaded,
            &format!("{OWN_PREFIX}{}-{}.avro", schema.schema_id(), uuid::Uuid::new_v4()),
        );
        let memory = FileIO::new_with_memory();
        let mut writer = ManifestWriterBuilder::new(
            memory.new_output(&url).map_err(invalid)?,
            Some(snapshot),
            schema,
            spec,
        )
        .build_v2_data();
        fill(&mut writer).map_err(invalid)?;
        let manifest = writer.write_manifest_file().await.map_err(invalid)?;
        self.keep(loaded, &memory, &url).await.map(|()| manifest)
    }

    /// Gives its URL.
    pub(super) async fn write_manifest_list(
        &self,
        loaded: &Loaded,
        snapshot: i64,
        manifests: Vec<ManifestFile>,
    ) -> Result<String> {
        let (url, memory) = (
            metadata_url(loaded, &format!("snap-{snapshot}-{}.avro", uuid::Uuid::new_v4())),
            FileIO::new_with_memory(),
        );
        let output = memory.new_output(&url).map_err(invalid)?.writer().await.map_err(invalid)?;
        let mut writer = ManifestListWriter::v2(
            output,
            snapshot,
            loaded.metadata.current_snapshot_id(),
            loaded.metadata.next_sequence_number(),
        );
        writer.add_manifests(manifests.into_iter()).map_err(invalid)?;
        writer.close().await.map_err(invalid)?;
        self.keep(loaded, &memory, &url).await.map(|()| url)
    }

    async fn keep(&self, loaded: &Loaded, memory: &FileIO, url: &str) -> Result<()> {
        let content = memory.new_input(url).map_err(invalid)?.read().await.map_err(invalid)?;
        self.write(loaded, url, content.into()).await
    }
}

fn metadata_url(loaded: &Loaded, name: &str) -> String {
    format!("{}/metadata/{name}", loaded.metadata.location().trim_end_matches('/'))
}

/// A file as its manifest lists it.
pub fn listed(file: &DataFile, loaded: &Loaded, schema: &SchemaRef, spec: &PartitionSpec) -> Result<Listed> {
    let partition_type = spec.partition_type(schema).map_err(invalid)?;
    let value = |(bytes, field): (&Option<Vec<u8>>, &iceberg::spec::NestedFieldRef)| {
        let typed = bytes.as_ref().zip(field.field_type.as_primitive_type());
        typed
            .map(|(bytes, of)| Datum::try_from_bytes(bytes, of.clone()).map(Into::into))
            .transpose()
            .map_err(invalid)
    };
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    for column in &file.columns {
        let of = schema.field_by_id(column.id).and_then(|field| field.field_type.as_primitive_type());
        if let Some(((low, high), of)) = column.bounds.as_ref().zip(of)
            && let Some((low, high)) = datum(low, of).zip(datum(high, of))
        {
            lower.insert(column.id, low);
            upper.insert(column.id, high);
        }
    }
    DataFileBuilder::default()
        .content(DataContentType::Data)
        .file_path(format!("{}/{}", loaded.metadata.location().trim_end_matches('/'), file.path))
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(spec.spec_id())
        .partition(file.slot.values.iter().zip(partition_type.fields()).map(value).collect::<Result<_>>()?)
        .record_count(file.rows)
        .file_size_in_bytes(file.bytes)
        .column_sizes(file.columns.iter().map(|column| (column.id, column.bytes)).collect())
        .value_counts(file.columns.iter().map(|column| (column.id, file.rows)).collect())
        .null_value_counts(
            file.columns.iter().filter_map(|column| Some((column.id, column.nulls?))).collect(),
        )
        .lower_bounds(lower)
        .upper_bounds(upper)
        .build()
        .map_err(|why| Error::Internal(why.to_string()))
}
