//! What the sink needs of a catalog, for one table.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::{SnapshotReference, TableMetadata};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use serde::Deserialize;

use crate::Result;
use crate::lake::remote::Vendor;

pub struct Loaded {
    pub metadata: TableMetadata,
    /// Its branches and tags, which `metadata` does not show.
    pub refs: HashMap<String, SnapshotReference>,
}

impl Loaded {
    pub fn parse(json: &serde_json::Value) -> serde_json::Result<Self> {
        let refs = json.get("refs").filter(|refs| !refs.is_null()).map(HashMap::deserialize).transpose()?;
        Ok(Self { metadata: TableMetadata::deserialize(json)?, refs: refs.unwrap_or_default() })
    }
}

/// Each call is one attempt. An outage leaves open whether a change was made.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// `None` if there is no such table. Without `history`, old snapshots may be left out.
    async fn load(&self, history: bool) -> Result<Option<Arc<Loaded>>>;

    /// With its namespace. If another writer came first, that is no error.
    async fn create(&self, creation: TableCreation) -> Result<()>;

    /// False if a requirement does not hold, and so nothing was changed.
    async fn commit(&self, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<bool>;

    /// For a catalog that hands out credentials to its tables' files.
    fn vendor(self: Arc<Self>) -> Option<Arc<dyn Vendor>> {
        None
    }
}
