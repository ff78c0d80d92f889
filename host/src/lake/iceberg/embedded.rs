//! A catalog in a local folder: an SQLite file in the layout of Iceberg's JDBC catalog and pyiceberg's `SqlCatalog`.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};
use tokio::task::spawn_blocking;

use super::catalog::{Catalog, Loaded};
use super::table::{invalid, local_path};
use crate::lake::{LocalStore, Store};
use crate::spec::TableSpec;
use crate::{Error, Result};

const FILE: &str = "catalog.db";
/// The name that pyiceberg gives a catalog unless it is told another.
const CATALOG: &str = "default";
const DELETES_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5) DEFAULT 'TABLE',
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000) NOT NULL, PRIMARY KEY (catalog_name, namespace, property_key));";
const IS_THE_TABLE: &str = "catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";

pub struct Embedded {
    folder: PathBuf,
    namespace: String,
    name: String,
    /// A metadata file never changes, so the last one is parsed only once.
    newest: Mutex<Option<(String, Arc<Loaded>)>>,
}

impl Embedded {
    pub fn new(folder: PathBuf, table: &TableSpec) -> Self {
        Self {
            folder,
            namespace: table.namespace.join("."),
            name: table.name.clone(),
            newest: Mutex::default(),
        }
    }

    /// The folder as a new table's URLs will have it: absolute, and without links. It need not exist yet.
    fn folder_for_urls(&self) -> Result<String> {
        let absolute = std::path::absolute(&self.folder).map_err(Error::io("find", &self.folder))?;
        let mut folder = PathBuf::new();
        for part in absolute.components() {
            if part == Component::ParentDir {
                folder.pop();
            } else {
                folder.push(part);
                folder = folder.canonicalize().unwrap_or(folder);
            }
        }
        folder.to_str().filter(|folder| !folder.contains(['?', '#'])).map(str::to_owned).ok_or_else(|| {
            Error::Refused(format!(
                "readers cannot open a table under {}; choose a path of UTF-8 without `?` or `#`",
                folder.display()
            ))
        })
    }

    /// `query` is also given the names of the namespace and the table.
    async fn ask<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection, &str, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (file, namespace, name) = (self.folder.join(FILE), self.namespace.clone(), self.name.clone());
        spawn_blocking(move || with_database(&file, |database| query(database, &namespace, &name))).await?
    }

    async fn current(&self) -> Result<Option<(String, Arc<Loaded>)>> {
        if !self.folder.join(FILE).exists() {
            return Ok(None);
        }
        let find = |database: &mut Connection, namespace: &str, name: &str| {
            // A writer may have been killed between making the file and its tables.
            if !database.table_exists(None, "iceberg_tables")? {
                return Ok(None);
            }
            let query = format!("SELECT metadata_location FROM iceberg_tables WHERE {IS_THE_TABLE}");
            database.query_row(&query, [CATALOG, namespace, name], |row| row.get::<_, String>(0)).optional()
        };
        let Some(location) = self.ask(find).await? else { return Ok(None) };
        if let Some(newest) = self.newest.lock().clone().filter(|(known, _)| *known == location) {
            return Ok(Some(newest));
        }
        let (store, name) = split(&location)?;
        // The copy of a folder still names the original's files, and a commit to it would change those.
        let own = self.folder.join(&self.namespace).join(&self.name).join("metadata").join(&name);
        if own
            .canonicalize()
            .is_ok_and(|own| Path::new(&store.address()).join(&name).canonicalize().ok() != Some(own))
        {
            let (folder, home) = (self.folder.display(), store.address());
            return Err(Error::Refused(if Path::new(&home).exists() {
                format!(
                    "{folder} was copied or moved, and its table still lies at {home}; a table holds absolute paths, so use it there"
                )
            } else {
                format!(
                    "{folder} was moved, but its table holds absolute paths, such as {home}; move it back, or to start \
                     again without its rows, delete {folder}"
                )
            }));
        }
        let missing = || {
            Error::Damaged(format!(
                "{location} is missing; put the table's folder back, or to start anew drop the table from {}",
                self.folder.join(FILE).display()
            ))
        };
        let json = serde_json::from_slice(&store.read(&name).await?.ok_or_else(missing)?);
        let loaded = json
            .and_then(|json| Loaded::parse(&json))
            .map_err(|why| Error::Damaged(format!("{location} is damaged: {why}")))?;
        Ok(Some(self.newest.lock().insert((location, Arc::new(loaded))).clone()))
    }

    /// Writes the metadata's file, and makes it the current one unless `previous` no longer is.
    async fn swap(&self, previous: Option<String>, loaded: Loaded) -> Result<bool> {
        let version = previous
            .as_ref()
            .and_then(|location| location.rsplit('/').next()?.split('-').next()?.parse::<u64>().ok());
        let stem = format!("{:05}-{}", version.map_or(0, |version| version + 1), uuid::Uuid::new_v4());
        let location = format!("{}/metadata/{stem}.metadata.json", loaded.metadata.location());
        let (store, file) = split(&location)?;
        store
            .put_if_absent(
                &file,
                serde_json::to_vec(&loaded.metadata).map_err(|why| Error::Internal(why.to_string()))?,
            )
            .await?;
        let next = location.clone();
        let swap = move |database: &mut Connection, namespace: &str, name: &str| {
            match previous {
            Some(previous) => database.execute(
                &format!("UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5 WHERE {IS_THE_TABLE} AND metadata_location = ?5"),
                params![CATALOG, namespace, name, next, previous],
            ),
            None => {
                database.execute_batch(TABLES)?;
                database.execute("INSERT OR IGNORE INTO iceberg_namespace_properties VALUES (?1, ?2, 'exists', 'true')", [CATALOG, namespace])?;
                database.execute(
                    "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES (?1, ?2, ?3, ?4)",
                    params![CATALOG, namespace, name, next],
                )
            }
        }
        };
        if self.ask(swap).await? == 0 {
            return store.delete_all(vec![file]).await.map(|()| false);
        }
        *self.newest.lock() = Some((location, Arc::new(loaded)));
        // For readers that open a table by its folder. It is only a hint, so it need not be durable.
        let (hint, draft) = (
            PathBuf::from(store.address()).join("version-hint.text"),
            PathBuf::from(store.address()).join(format!(".{stem}.hint")),
        );
        std::fs::write(&draft, stem)
            .and_then(|()| std::fs::rename(&draft, &hint))
            .map_err(Error::io("write", &hint))?;
        Ok(true)
    }
}

#[async_trait]
impl Catalog for Embedded {
    async fn load(&self, _: bool) -> Result<Option<Arc<Loaded>>> {
        match self.current().await? {
            Some((_, loaded)) => Ok(Some(loaded)),
            // A table that cannot be created is refused now, before any record is read.
            None => self.folder_for_urls().map(|_| None),
        }
    }

    async fn create(&self, mut creation: TableCreation) -> Result<()> {
        let folder = self.folder_for_urls()?;
        std::fs::create_dir_all(&self.folder).map_err(Error::io("create", &self.folder))?;
        creation.location = Some(format!("file://{folder}/{}/{}", self.namespace, self.name));
        creation.properties.insert(DELETES_OLD_METADATA.into(), "true".into());
        let metadata = TableMetadataBuilder::from_table_creation(creation)
            .and_then(TableMetadataBuilder::build)
            .map_err(invalid)?
            .metadata;
        self.swap(None, Loaded { metadata, refs: Default::default() }).await.map(drop)
    }

    async fn commit(&self, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<bool> {
        let Some((location, base)) = self.current().await? else { return Ok(false) };
        if requirements.iter().any(|requirement| requirement.check(Some(&base.metadata)).is_err()) {
            return Ok(false);
        }
        let builder = TableMetadata::clone(&base.metadata).into_builder(Some(location.clone()));
        let built = updates.iter().try_fold(builder, |builder, update| update.clone().apply(builder));
        let (built, mut refs) =
            (built.and_then(TableMetadataBuilder::build).map_err(invalid)?, base.refs.clone());
        for update in updates {
            if let TableUpdate::SetSnapshotRef { ref_name, reference } = update {
                refs.insert(ref_name.clone(), reference.clone());
            }
        }
        let tidies =
            built.metadata.properties().get(DELETES_OLD_METADATA).is_some_and(|value| value == "true");
        let is_taken = self.swap(Some(location), Loaded { metadata: built.metadata, refs }).await?;
        for expired in built.expired_metadata_logs.iter().filter(|_| is_taken && tidies) {
            let (store, name) = split(&expired.metadata_file)?;
            store.delete_all(vec![name]).await?;
        }
        Ok(is_taken)
    }
}

/// A local file's folder, and its name.
fn split(location: &str) -> Result<(LocalStore, String)> {
    let (folder, name) = local_path(location).and_then(|path| path.rsplit_once('/')).ok_or_else(|| {
        Error::Refused(format!("the embedded catalog holds only local tables, and this one is at {location}"))
    })?;
    Ok((LocalStore::new(folder.into()), name.to_owned()))
}

fn with_database<T>(file: &Path, query: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
    let run = || {
        let mut database =
            Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        database.busy_timeout(Duration::from_secs(2))?;
        // Below this, a commit can be undone by a power cut that follows it.
        database.pragma_update(None, "synchronous", "EXTRA")?;
        query(&mut database)
    };
    run().map_err(|why| match why.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::Outage(format!("{} is locked by another writer", file.display()))
        }
        _ => Error::Damaged(format!("cannot use the catalog {}: {why}", file.display())),
    })
}

/// For an embedded catalog, its folder, or one of its tables' folders: the catalog's folder, and the names of the
/// tables that the path may mean.
pub fn find_table(path: &Path) -> Result<Option<(PathBuf, Vec<String>)>> {
    let Ok(mut path) = path.canonicalize() else { return Ok(None) };
    if path.ends_with(FILE) {
        path.pop();
    }
    if !path.is_dir() {
        return Ok(None);
    }
    let Some(folder) = path.ancestors().find(|folder| folder.join(FILE).is_file()) else { return Ok(None) };
    let list = |database: &mut Connection| {
        if !database.table_exists(None, "iceberg_tables")? {
            return Ok(Vec::new());
        }
        let mut query = database.prepare("SELECT table_namespace || '.' || table_name, metadata_location FROM iceberg_tables WHERE catalog_name = ?1 ORDER BY 1")?;
        query
            .query_map([CATALOG], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<rusqlite::Result<Vec<(String, String)>>>()
    };
    let is_meant = |location: &str| {
        folder == path
            || local_path(location)
                .and_then(|file| Path::new(file).parent()?.parent())
                .is_some_and(|table| table.starts_with(&path))
    };
    let tables =
        with_database(&folder.join(FILE), list)?.into_iter().filter(|(_, location)| is_meant(location));
    Ok(Some((folder.to_owned(), tables.map(|(name, _)| name).collect::<Vec<_>>()))
        .filter(|(_, names)| !names.is_empty()))
}
