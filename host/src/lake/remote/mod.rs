//! A store in S3, Google Cloud Storage or Azure. Every call waits out an outage.

mod client;
mod multipart;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error as Failure, GetOptions, ObjectMeta, ObjectStoreExt, PutMode};
use tokio::task::spawn_blocking;

use self::client::Bucket;
pub use self::client::Vendor;
use self::multipart::MultipartUpload;
use super::store::{Store, Upload};
use crate::capability::input::InputFile;
use crate::lake::names::own_folder;
use crate::retry::Retry;
use crate::spec::Remote;
use crate::tenancy::{spend_disk, temporary_file};
use crate::{Error, Result};

/// How many requests one call may have in flight.
const CONCURRENCY: usize = 8;

#[derive(Clone)]
pub struct RemoteStore {
    bucket: Arc<Bucket>,
    /// The folder of the notes by which unfinished uploads are found again.
    uploads: String,
}

impl RemoteStore {
    /// How much of an object one request fetches.
    pub const READ_BYTES: u64 = 8 << 20;

    pub fn new(remote: Remote, owner: &str, retry: Retry, vendor: Option<Arc<dyn Vendor>>) -> Self {
        Self {
            bucket: Arc::new(Bucket::new(remote, retry, vendor)),
            uploads: format!("{}/uploads", own_folder(owner)),
        }
    }

    /// Letter for letter, so that a partition's escapes are not escaped again.
    fn key(&self, path: &str) -> Result<Path> {
        let joined = format!("{}/{path}", self.bucket.remote.key);
        Path::parse(joined.trim_matches('/'))
            .map_err(|why| Error::Refused(format!("{}: {why}", self.address())))
    }

    /// The objects in a folder, or with `deep`, anywhere under it.
    pub async fn objects(&self, folder: &str, deep: bool) -> Result<Vec<ObjectMeta>> {
        self.bucket
            .call("list", self.key(folder)?, move |client, key| async move {
                match deep {
                    true => client.list(Some(&key)).try_collect().await,
                    false => Ok(client.list_with_delimiter(Some(&key)).await?.objects),
                }
            })
            .await
    }

    pub async fn describe(&self, path: &str) -> Result<Option<ObjectMeta>> {
        self.bucket
            .call(
                "find",
                self.key(path)?,
                |client, key| async move { unless_missing(client.head(&key).await) },
            )
            .await
    }

    /// Refuses an object that is no longer the one that was described.
    pub async fn read_range(&self, object: &ObjectMeta, range: Range<u64>) -> Result<Bytes> {
        let options =
            GetOptions { if_match: object.e_tag.clone(), range: Some(range.into()), ..GetOptions::default() };
        let get = move |client: client::Client, key: Path| {
            let options = options.clone();
            async move {
                match client.get_opts(&key, options).await {
                    Err(Failure::NotFound { .. } | Failure::Precondition { .. }) => Ok(None),
                    reply => reply?.bytes().await.map(Some),
                }
            }
        };
        self.bucket.call("read", object.location.clone(), get).await?.ok_or_else(|| {
            let (bucket, key) = (&self.bucket.remote.bucket, &object.location);
            Error::Damaged(format!("{bucket}/{key} changed while it was read; run again once it is complete"))
        })
    }

    async fn put(&self, path: &str, content: Bytes, mode: PutMode) -> Result<()> {
        let put = move |client: client::Client, key: Path| {
            let (content, mode) = (content.clone(), mode.clone());
            async move {
                let is_create = mode == PutMode::Create;
                match client.put_opts(&key, content.into(), mode.into()).await {
                    Err(Failure::Precondition { .. }) if is_create => Ok(()),
                    // The crate wraps a 412 in a second failure.
                    Err(Failure::AlreadyExists { source, .. }) if is_create && source.is::<Failure>() => {
                        Ok(())
                    }
                    // A 409 may only mean that it met another request, which may yet fail.
                    Err(taken @ Failure::AlreadyExists { .. }) if is_create => {
                        client.head(&key).await.map(drop).map_err(|_| taken)
                    }
                    reply => reply.map(drop),
                }
            }
        };
        self.bucket.call("write", self.key(path)?, put).await
    }

    async fn delete(&self, path: String) -> Result<()> {
        let delete = |client: client::Client, key: Path| async move {
            unless_missing(client.delete(&key).await).map(drop)
        };
        self.bucket.call("delete", self.key(&path)?, delete).await
    }

    async fn rename(&self, (from, to): (String, String)) -> Result<()> {
        let target = self.key(&to)?;
        let copy = move |client: client::Client, key: Path| {
            let target = target.clone();
            async move {
                let Some(source) = unless_missing(client.head(&key).await)? else { return Ok(None) };
                let has_arrived = async || {
                    Ok::<_, Failure>(
                        unless_missing(client.head(&target).await)?
                            .is_some_and(|copy| copy.size == source.size),
                    )
                };
                if !has_arrived().await? && unless_missing(client.copy(&key, &target).await)?.is_none() {
                    return Ok(None);
                }
                // Azure copies in the background, and S3 can fail after it has answered 200.
                let unfinished =
                    Failure::Generic { store: "", source: "the copy is not complete yet".into() };
                if has_arrived().await? { Ok(Some(())) } else { Err(unfinished) }
            }
        };
        match self.bucket.call("copy", self.key(&from)?, copy).await? {
            Some(()) => self.delete(from).await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Store for RemoteStore {
    fn address(&self) -> String {
        self.bucket.remote.to_string()
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let list =
            |client: client::Client, key: Path| async move { client.list_with_delimiter(Some(&key)).await };
        let found = self.bucket.call("list", self.key(folder)?, list).await?;
        let paths = found.objects.iter().map(|object| &object.location).chain(&found.common_prefixes);
        Ok(paths.filter_map(Path::filename).map(str::to_owned).collect())
    }

    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let get = |client: client::Client, key: Path| async move {
            unless_missing(async { client.get(&key).await?.bytes().await }.await)
        };
        Ok(self.bucket.call("read", self.key(path)?, get).await?.map(Vec::from))
    }

    async fn fetch(&self, path: &str) -> Result<Option<InputFile>> {
        let Some(object) = self.describe(path).await? else { return Ok(None) };
        if (1..=Self::READ_BYTES).contains(&object.size) {
            return Ok(Some(InputFile::Memory(self.read_range(&object, 0..object.size).await?)));
        }
        let failed = |source| Error::Io { action: format!("copy {path} to the temporary folder"), source };
        spend_disk(object.size as usize)?;
        let file = Arc::new(temporary_file().map_err(failed)?);
        for start in (0..object.size).step_by(Self::READ_BYTES as usize) {
            let (bytes, mut file) = (
                self.read_range(&object, start..object.size.min(start + Self::READ_BYTES)).await?,
                file.clone(),
            );
            spawn_blocking(move || file.write_all(&bytes)).await?.map_err(failed)?;
        }
        Ok(Some(InputFile::Disk { file, size: object.size }))
    }

    async fn put_if_absent(&self, path: &str, content: Vec<u8>) -> Result<()> {
        self.put(path, content.into(), PutMode::Create).await
    }

    async fn make_durable(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn move_all(&self, moves: Vec<(String, String)>) -> Result<()> {
        stream::iter(moves).map(|entry| self.rename(entry)).buffer_unordered(CONCURRENCY).try_collect().await
    }

    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        stream::iter(paths).map(|path| self.delete(path)).buffer_unordered(CONCURRENCY).try_collect().await
    }

    async fn upload(&self, path: &str, header: Vec<u8>) -> Result<Box<dyn Upload>> {
        Ok(Box::new(MultipartUpload::new(self.clone(), path, header.len())))
    }

    async fn abort_uploads(&self, min_age: Duration) -> Result<()> {
        multipart::abort_abandoned(self, min_age).await
    }
}

fn unless_missing<T>(reply: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match reply {
        Err(Failure::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
