//! One table: its catalog, and the stores that hold its files.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::catalog::{Catalog, Loaded};
use super::embedded::Embedded;
use super::rest::Rest;
use super::scan::Listings;
use crate::lake::{LocalStore, RemoteStore, Store};
use crate::retry::{Contact, Retry};
use crate::spec::{CatalogSpec, Remote, TableSpec};
use crate::terminal::one_line;
use crate::{Error, Result};

pub struct Table {
    pub spec: TableSpec,
    pub(super) catalog: Arc<dyn Catalog>,
    pub(super) contact: Arc<Contact>,
    pub(super) listings: Listings,
    owner: String,
    /// As of the last load.
    newest: Mutex<Option<Arc<Loaded>>>,
    /// By the URL that each starts at.
    stores: Mutex<HashMap<String, Arc<dyn Store>>>,
}

impl Table {
    /// Touches nothing yet. `owner` is the escaped name of whoever writes to it.
    pub fn new(spec: TableSpec, owner: &str, retry: Retry) -> Self {
        let contact = Arc::new(Contact::new(retry));
        let catalog: Arc<dyn Catalog> = match &spec.catalog {
            CatalogSpec::Embedded(folder) => Arc::new(Embedded::new(folder.clone(), &spec)),
            CatalogSpec::Rest(rest) => Arc::new(Rest::new(rest.as_ref().clone(), &spec, contact.clone())),
        };
        let (listings, newest, stores) = Default::default();
        Self { spec, catalog, contact, listings, owner: owner.to_owned(), newest, stores }
    }

    /// Waits out an outage. `None` if the table does not exist.
    pub async fn load(&self, history: bool) -> Result<Option<Arc<Loaded>>> {
        let loaded = self.contact.run(|| self.catalog.load(history)).await?;
        // Refuses a kind of store that the host does not have.
        loaded.as_ref().map(|loaded| self.store(loaded.metadata.location())).transpose()?;
        self.newest.lock().clone_from(&loaded);
        Ok(loaded)
    }

    pub(super) fn newest(&self) -> Option<Arc<Loaded>> {
        self.newest.lock().clone()
    }

    /// The one that starts at this URL.
    pub(super) fn store(&self, url: &str) -> Result<Arc<dyn Store>> {
        let (url, mut stores) = (url.trim_end_matches('/'), self.stores.lock());
        if let Some(store) = stores.get(url) {
            return Ok(store.clone());
        }
        let store: Arc<dyn Store> = match (local_path(url), Remote::parse(url)) {
            (Some(folder), _) => Arc::new(LocalStore::new(folder.into())),
            (_, Some(remote)) => {
                let remote = Remote { properties: self.spec.properties.clone(), ..remote };
                Arc::new(RemoteStore::new(
                    remote,
                    &self.owner,
                    self.contact.retry.clone(),
                    self.catalog.clone().vendor(),
                ))
            }
            _ => {
                return Err(Error::Refused(format!(
                    "{} has files at {}, which is no store that Cofferdam can use",
                    self.spec,
                    one_line(url, 300)
                )));
            }
        };
        Ok(stores.entry(url.to_owned()).or_insert(store).clone())
    }

    /// A file's store, and its path there.
    pub(super) fn resolve(&self, loaded: &Loaded, url: &str) -> Result<(Arc<dyn Store>, String)> {
        let home = loaded.metadata.location().trim_end_matches('/');
        let root = match (url.strip_prefix(home).filter(|rest| rest.starts_with('/')), Remote::parse(url)) {
            (Some(_), _) => home,
            (None, Some(remote)) => &url[..remote.bucket.len()],
            (None, None) => url.rsplit_once('/').map_or(url, |(folder, _)| folder),
        };
        Ok((self.store(root)?, url[root.len()..].trim_start_matches('/').to_owned()))
    }

    /// For a file that the table's metadata names.
    pub(super) async fn read(&self, loaded: &Loaded, url: &str) -> Result<Vec<u8>> {
        let (store, path) = self.resolve(loaded, url)?;
        match store.read(&path).await? {
            Some(content) => Ok(content),
            None => {
                let current = self.load(false).await?.and_then(|now| now.metadata.current_snapshot_id());
                let why = format!("{}: {} is missing", self.spec, one_line(url, 300));
                // Its snapshot may have been expired since it was loaded.
                Err(if current == loaded.metadata.current_snapshot_id() {
                    Error::Damaged(why)
                } else {
                    Error::Outage(why)
                })
            }
        }
    }

    pub(super) async fn write(&self, loaded: &Loaded, url: &str, content: Vec<u8>) -> Result<()> {
        let (store, path) = self.resolve(loaded, url)?;
        store.put_if_absent(&path, content).await
    }

    pub(super) async fn delete(&self, loaded: &Loaded, urls: impl IntoIterator<Item = String>) -> Result<()> {
        for url in urls.into_iter().collect::<Vec<_>>() {
            let (store, path) = self.resolve(loaded, &url)?;
            store.delete_all(vec![path]).await?;
        }
        Ok(())
    }
}

/// Iceberg's locations are not escaped, and Java writes `file:` with one slash.
pub(super) fn local_path(url: &str) -> Option<&str> {
    Some(url.strip_prefix("file://").or(url.strip_prefix("file:")).unwrap_or(url))
        .filter(|path| path.starts_with('/'))
}

pub(super) fn invalid(error: iceberg::Error) -> Error {
    Error::Damaged(format!("Iceberg: {}", one_line(&error.to_string(), 600)))
}
