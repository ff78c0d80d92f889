//! Fits rows to a table, which it creates or extends as the sink's options allow.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Payload, Reject, Schema as RowSchema, Shape};
use iceberg::spec::{
    FormatVersion, PartitionSpec, Schema, SortOrder, TableMetadata, TableMetadataBuilder,
    UnboundPartitionSpec,
};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use tokio::sync::Mutex;

use super::IcebergCommitter;
use super::partitions::Partitioner;
use super::table::invalid;
use super::types::{Builder, row_schema};
use crate::capability::Access;
use crate::flow::Provenance;
use crate::lake::conform::{Conformer, Matching};
use crate::lake::routing::{Routed, Router};
use crate::spec::SchemaChanges;
use crate::{Error, Result};

const EDITION_KEY: &str = "iceberg.edition";

/// The table, schema and partition spec that files are written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Edition {
    pub table: u128,
    pub schema: i32,
    pub spec: i32,
}

impl Edition {
    fn current(metadata: &TableMetadata) -> Self {
        Self {
            table: metadata.uuid().as_u128(),
            schema: metadata.current_schema_id(),
            spec: metadata.default_partition_spec_id(),
        }
    }

    /// Of rows that a [`TableRouter`] gave.
    pub fn of(shape: &Shape) -> Option<Self> {
        if let Shape::Rows(schema) = shape {
            serde_json::from_str(schema.metadata(EDITION_KEY)?).ok()
        } else {
            None
        }
    }
}

struct Layout {
    edition: Edition,
    schema: Arc<RowSchema>,
    conformer: Conformer,
    partitioner: Partitioner,
}

pub struct TableRouter {
    sink: Arc<IcebergCommitter>,
    access: Access,
    /// By the schema of the input.
    layouts: Mutex<Vec<(Arc<RowSchema>, Arc<Layout>)>>,
}

impl TableRouter {
    pub fn new(sink: Arc<IcebergCommitter>, access: Access) -> Self {
        Self { sink, access, layouts: Mutex::default() }
    }

    fn misfit(&self, why: impl std::fmt::Display) -> Error {
        self.sink
            .table
            .spec
            .place
            .error(format!("the rows do not fit {}: {why}", self.sink.table.spec))
            .into()
    }

    /// The table that it would create for these rows.
    fn design(&self, input: &RowSchema) -> Result<TableMetadata> {
        let fields = Builder { last_id: 0 }.fields(&input.fields).map_err(|why| self.misfit(why))?;
        let schema =
            Schema::builder().with_fields(fields).build().map_err(|why| self.misfit(why.message()))?;
        let mut spec = PartitionSpec::builder(schema.clone());
        for field in &self.sink.spec.partition_by {
            let unusable =
                |why: &str| field.place.error(format!("the table cannot be partitioned by this: {why}"));
            if schema.field_by_name(&field.column).is_none() {
                let advice =
                    crate::spec::suggest(&field.column, input.fields.iter().map(|field| field.name.as_str()));
                return Err(unusable(&format!("the rows have no column `{}`; {advice}", field.column)).into());
            }
            spec = spec
                .add_partition_field(&field.column, &field.name, field.transform)
                .map_err(|why| unusable(why.message()))?;
        }
        let spec: UnboundPartitionSpec = spec.build().map_err(invalid)?.into();
        let builder = TableMetadataBuilder::new(
            schema,
            spec,
            SortOrder::unsorted_order(),
            "/".into(),
            FormatVersion::V2,
            Default::default(),
        );
        Ok(builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata)
    }

    /// The schema that the table must be given for these rows, if it may be and has another.
    fn evolution(&self, table: &TableMetadata, input: &RowSchema) -> Result<Option<Schema>> {
        if self.sink.spec.schema_changes != SchemaChanges::AddColumns {
            return Ok(None);
        }
        let (current, known) = (table.current_schema(), row_schema(table).map_err(|why| self.misfit(why))?);
        let fields = Builder { last_id: table.last_column_id() }.evolve(
            current.as_struct().fields(),
            &known.fields,
            &input.fields,
        );
        let fields = fields.map_err(|why| self.misfit(why))?;
        if fields == current.as_struct().fields() {
            return Ok(None);
        }
        let id = table.schemas_iter().map(|schema| schema.schema_id() + 1).max().unwrap_or(0);
        let schema = Schema::builder()
            .with_schema_id(id)
            .with_fields(fields)
            .with_identifier_field_ids(current.identifier_field_ids());
        schema.build().map(Some).map_err(|why| self.misfit(why.message()))
    }

    /// As if the table had been given that schema.
    fn layout_after(
        &self,
        table: &TableMetadata,
        evolution: Option<Schema>,
        input: &RowSchema,
    ) -> Result<Layout> {
        let evolved = evolution
            .map(|schema| table.clone().into_builder(None).add_current_schema(schema)?.build())
            .transpose();
        let evolved = evolved.map_err(|why| self.misfit(why.message()))?;
        let table = evolved.as_ref().map_or(table, |built| &built.metadata);
        let (edition, mut schema) =
            (Edition::current(table), row_schema(table).map_err(|why| self.misfit(why))?);
        schema.metadata.push((EDITION_KEY.to_owned(), serde_json::to_string(&edition).unwrap_or_default()));
        let schema = Arc::new(schema);
        let conformer =
            Conformer::new(input, schema.clone(), Matching::Incoming).map_err(|why| self.misfit(why))?;
        if let (Some(column), SchemaChanges::Fail | SchemaChanges::AddColumns) =
            (conformer.unused.first(), self.sink.spec.schema_changes)
        {
            return Err(self.misfit(format!("it has no column `{column}`; add it there, or set `schema_changes` to `add_columns` or `ignore`")));
        }
        if input.fields.iter().all(|field| conformer.unused.contains(&field.name)) {
            return Err(self.misfit("it has none of their columns"));
        }
        let partitioner = Partitioner::new(table, &schema).map_err(|why| self.misfit(why))?;
        Ok(Layout { edition, schema, conformer, partitioner })
    }

    /// Changes the table if need be.
    async fn layout(&self, input: &Arc<RowSchema>) -> Result<Arc<Layout>> {
        let (table, mut layouts) = (&self.sink.table, self.layouts.lock().await);
        let edition = table.newest().map(|loaded| Edition::current(&loaded.metadata));
        layouts.retain(|(_, layout)| Some(layout.edition) == edition);
        if let Some((_, layout)) = layouts.iter().find(|(known, _)| known == input) {
            return Ok(layout.clone());
        }
        let mut backoff = table.contact.retry.backoff();
        for attempt in 1.. {
            let Some(loaded) = self.sink.load().await? else {
                self.create(input).await?;
                if attempt > 2 {
                    backoff
                        .wait(Error::Outage(format!("{} was created, but does not appear", table.spec)))
                        .await?;
                }
                continue;
            };
            let (metadata, evolution) = (&loaded.metadata, self.evolution(&loaded.metadata, input)?);
            let layout = self.layout_after(metadata, evolution.clone(), input)?;
            let Some(schema) = evolution else {
                self.remark(metadata, &layout);
                layouts.push((input.clone(), Arc::new(layout)));
                break;
            };
            let requirements = [
                TableRequirement::UuidMatch { uuid: metadata.uuid() },
                TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
                TableRequirement::LastAssignedFieldIdMatch {
                    last_assigned_field_id: metadata.last_column_id(),
                },
            ];
            // -1 stands for the schema that was just added.
            let updates =
                [TableUpdate::AddSchema { schema }, TableUpdate::SetCurrentSchema { schema_id: -1 }];
            match table.contact.run(|| table.catalog.commit(&requirements, &updates)).await? {
                true => tracing::info!("added or widened columns of {}", table.spec),
                false => {
                    backoff
                        .wait(Error::Outage(format!("another writer changed {} first", table.spec)))
                        .await?
                }
            }
        }
        layouts
            .last()
            .map(|(_, layout)| layout.clone())
            .ok_or_else(|| Error::Internal("a table has no layout".into()))
    }

    async fn create(&self, input: &RowSchema) -> Result<()> {
        let (table, design) = (&self.sink.table, self.design(input)?);
        self.layout_after(&design, None, input)?;
        let creation = || {
            let creation = TableCreation::builder()
                .name(table.spec.name.clone())
                .schema(design.current_schema().as_ref().clone());
            creation.partition_spec(design.default_partition_spec().as_ref().clone()).build()
        };
        table.contact.run(|| table.catalog.create(creation())).await?;
        tracing::info!("created {}", table.spec);
        Ok(())
    }

    fn remark(&self, table: &TableMetadata, layout: &Layout) {
        let (name, wanted) = (&self.sink.table.spec, &self.sink.spec.partition_by);
        if !layout.conformer.unused.is_empty() {
            tracing::warn!(
                "{name}: as `schema_changes: ignore` asks, these are left out: `{}`",
                layout.conformer.unused.join("`, `")
            );
        }
        let has = table
            .default_partition_spec()
            .fields()
            .iter()
            .map(|field| (table.current_schema().name_by_field_id(field.source_id), field.transform));
        if !wanted.is_empty()
            && !has.eq(wanted.iter().map(|field| (Some(field.column.as_str()), field.transform)))
        {
            tracing::warn!(
                "{name} is partitioned otherwise than `partition_by` says, and its own partitioning counts"
            );
        }
    }
}

fn rows_schema(shape: &Shape) -> Result<&Arc<RowSchema>> {
    if let Shape::Rows(schema) = shape {
        Ok(schema)
    } else {
        Err(Error::Internal("a table was given no rows".into()))
    }
}

#[async_trait]
impl Router for TableRouter {
    async fn plan(&self, input: &Shape) -> Result<Shape> {
        let input = rows_schema(input)?;
        let layout = match if self.access == Access::Offline { None } else { self.sink.load().await? } {
            Some(loaded) => {
                self.layout_after(&loaded.metadata, self.evolution(&loaded.metadata, input)?, input)?
            }
            None => self.layout_after(&self.design(input)?, None, input)?,
        };
        Ok(Shape::Rows(layout.schema))
    }

    async fn prepare(&self, input: &Shape) -> Result<()> {
        self.layout(rows_schema(input)?).await.map(drop)
    }

    async fn route(&self, batch: &Arc<Batch>, _: Provenance<'_>) -> Result<Routed> {
        let layout = self.layout(rows_schema(&batch.payload.shape())?).await?;
        let input =
            batch.payload.rows().ok_or_else(|| Error::Internal("a table was given no rows".into()))?;
        let (rows, mut rejects) = layout.conformer.apply(input);
        let groups = layout.partitioner.group(&rows, Reject::survivors(&rejects, rows.len), &mut rejects);
        Ok(Routed {
            batch: Arc::new(Batch { payload: Payload::Rows(rows), origins: batch.origins.clone() }),
            groups,
            rejects,
        })
    }
}
