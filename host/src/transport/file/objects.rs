//! Files in an object store.

use std::io::{self, Read};
use std::path::Path;

use bytes::{Buf, Bytes};
use glob::{MatchOptions, Pattern};
use object_store::ObjectMeta;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::listing::{Listed, WILDCARDS, is_hidden};
use crate::flow::Stamp;
use crate::lake::RemoteStore;
use crate::spec::{FileSpec, Remote};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Object {
    bucket: RemoteStore,
    meta: ObjectMeta,
}

impl Object {
    pub fn key(&self) -> &str {
        self.meta.location.as_ref()
    }
}

/// `remote` has a key or a pattern of keys.
pub async fn list(bucket: &RemoteStore, remote: &Remote, spec: &FileSpec) -> Result<Vec<Listed>> {
    let mut found = match remote.key.find(WILDCARDS) {
        None => Vec::from_iter(bucket.describe(&remote.key).await?),
        Some(wildcard) => {
            let pattern = Pattern::new(&remote.key)
                .map_err(|error| spec.place.error(format!("this is not a valid glob: {}", error.msg)))?;
            let (folder, rest) =
                remote.key.split_at(remote.key[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
            let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
            let mut objects = bucket.objects(folder, rest.contains('/') || rest.contains("**")).await?;
            objects.retain(|object| {
                pattern.matches_with(object.location.as_ref(), options)
                    && !is_hidden(Path::new(object.location.as_ref()), spec)
            });
            objects
        }
    };
    if found.is_empty() && !spec.may_be_absent() && !remote.key.contains(WILDCARDS) {
        return Err(spec
            .place
            .error(format!("there is no object {remote}; to read the objects under it, write `{remote}/*`"))
            .into());
    }
    found.sort_by(|one, other| one.location.cmp(&other.location));
    let describe = |meta: ObjectMeta| {
        let name = format!("{}/{}", remote.bucket, meta.location);
        Listed {
            path: name.clone().into(),
            name,
            stamp: Some(Stamp::from(&meta)),
            object: Some(Object { bucket: bucket.clone(), meta }),
        }
    };
    Ok(found.into_iter().map(describe).collect())
}

/// Blocks. Each range is fetched while the one before it is used.
pub struct Download {
    object: Object,
    runtime: Handle,
    current: Bytes,
    next: Option<AbortOnDropHandle<Result<Bytes>>>,
    /// Where `next` ends.
    offset: u64,
}

impl Download {
    pub fn new(object: Object, runtime: Handle) -> Self {
        let mut download = Self { object, runtime, current: Bytes::new(), next: None, offset: 0 };
        download.fetch_ahead();
        download
    }

    fn fetch_ahead(&mut self) {
        let Object { bucket, meta } = self.object.clone();
        let range = self.offset..meta.size.min(self.offset + RemoteStore::READ_BYTES);
        self.offset = range.end;
        self.next = (!range.is_empty()).then(|| {
            AbortOnDropHandle::new(self.runtime.spawn(async move { bucket.read_range(&meta, range).await }))
        });
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty()
            && let Some(next) = self.next.take()
        {
            let is_first = self.offset <= RemoteStore::READ_BYTES;
            self.current = self.runtime.block_on(next)?.map_err(|error| match error {
                // None of it has been used, so it counts as a file that was removed after it was listed.
                Error::Damaged(_) if is_first => io::Error::new(io::ErrorKind::NotFound, error),
                _ => io::Error::other(error),
            })?;
            self.fetch_ahead();
        }
        (&mut self.current).reader().read(buffer)
    }
}
