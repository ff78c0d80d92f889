//! Streams a file to an object store in parts. The first part holds the header, which is known last, so it goes last.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{Error as Failure, ObjectStoreExt, PutMode, PutPayload};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use super::{RemoteStore, unless_missing};
use crate::capability::http::network;
use crate::flow::now_millis;
use crate::lake::record;
use crate::lake::store::{Store, Upload};
use crate::{Error, Result};

/// The least that S3 allows.
const PART_BYTES: usize = 5 << 20;

/// Stored for as long as an upload is open, since a killed writer cannot abort it and `object_store` cannot list it.
#[derive(Clone, Serialize, Deserialize)]
struct Note {
    path: String,
    id: String,
}

#[derive(Clone)]
struct Begun {
    store: RemoteStore,
    note: Note,
    note_path: String,
}

pub struct MultipartUpload {
    store: RemoteStore,
    path: String,
    /// What follows the header in the first part.
    first: Vec<u8>,
    first_room: usize,
    filling: Vec<u8>,
    begun: Option<Begun>,
    /// From the second on.
    parts: Vec<PartId>,
    sending: Option<AbortOnDropHandle<Result<PartId>>>,
    bytes: u64,
}

impl MultipartUpload {
    pub fn new(store: RemoteStore, path: &str, header_bytes: usize) -> Self {
        let (first, filling, parts) = Default::default();
        let first_room = PART_BYTES.saturating_sub(header_bytes);
        Self {
            store,
            path: path.to_owned(),
            first,
            first_room,
            filling,
            begun: None,
            parts,
            sending: None,
            bytes: 0,
        }
    }

    async fn begin(&mut self) -> Result<Begun> {
        if let Some(begun) = &self.begun {
            return Ok(begun.clone());
        }
        let create = |client: Client, key: Path| async move { client.create_multipart(&key).await };
        let id = self.store.bucket.call("begin to upload", self.store.key(&self.path)?, create).await?;
        let note_path = format!("{}/{}-{:016x}.json", self.store.uploads, now_millis(), fastrand::u64(..));
        let begun = self.begun.insert(Begun {
            store: self.store.clone(),
            note: Note { path: self.path.clone(), id },
            note_path,
        });
        self.store.put(&begun.note_path, record::encode(&begun.note)?.into(), PutMode::Overwrite).await?;
        Ok(begun.clone())
    }

    async fn wait_for_part(&mut self) -> Result<()> {
        if let Some(sending) = self.sending.take() {
            self.parts.push(sending.await??);
        }
        Ok(())
    }

    /// One part travels while the next is filled.
    async fn send_filled(&mut self) -> Result<()> {
        let begun = self.begin().await?;
        self.wait_for_part().await?;
        let (index, part) = (self.parts.len() + 1, Bytes::from(std::mem::take(&mut self.filling)));
        self.sending =
            Some(AbortOnDropHandle::new(tokio::spawn(
                async move { begun.put_part(index, part.into()).await },
            )));
        Ok(())
    }
}

#[async_trait]
impl Upload for MultipartUpload {
    async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        let (head, mut rest) = bytes.split_at(bytes.len().min(self.first_room - self.first.len()));
        self.first.extend_from_slice(head);
        while !rest.is_empty() {
            let taken;
            (taken, rest) = rest.split_at(rest.len().min(PART_BYTES - self.filling.len()));
            self.filling.reserve_exact(PART_BYTES - self.filling.len());
            self.filling.extend_from_slice(taken);
            if self.filling.len() == PART_BYTES {
                self.send_filled().await?;
            }
        }
        Ok(())
    }

    async fn finish(mut self: Box<Self>, header: Vec<u8>) -> Result<()> {
        let size = self.bytes + header.len() as u64;
        let mut first = vec![header, std::mem::take(&mut self.first)];
        let Some(begun) = self.begun.clone() else {
            first.push(std::mem::take(&mut self.filling));
            return self.store.put(&self.path, first.concat().into(), PutMode::Overwrite).await;
        };
        if !self.filling.is_empty() {
            self.send_filled().await?;
        }
        let first = begun.put_part(0, first.into_iter().map(Bytes::from).collect()).await?;
        self.wait_for_part().await?;
        begun.complete([first].into_iter().chain(self.parts.drain(..)).collect(), size).await?;
        self.begun = None;
        self.store.delete(begun.note_path).await
    }
}

impl Drop for MultipartUpload {
    /// If the process ends first, or this fails, the note remains for a later run.
    fn drop(&mut self) {
        if let (Some(begun), Ok(network)) = (self.begun.take(), network()) {
            network.spawn(async move { begun.abort().await });
        }
    }
}

impl Begun {
    async fn put_part(&self, index: usize, part: PutPayload) -> Result<PartId> {
        let put = |client: Client, key: Path| {
            let (id, part) = (self.note.id.clone(), part.clone());
            async move { unless_missing(client.put_part(&key, &id, index, part).await) }
        };
        self.store
            .bucket
            .call("upload", self.store.key(&self.note.path)?, put)
            .await?
            .ok_or_else(|| self.aborted())
    }

    async fn complete(&self, parts: Vec<PartId>, size: u64) -> Result<()> {
        let complete = |client: Client, key: Path| {
            let (id, parts) = (self.note.id.clone(), parts.clone());
            async move {
                let Err(failure) = client.complete_multipart(&key, &id, parts).await else { return Ok(true) };
                // An earlier attempt may have completed it, and lost its reply.
                let exists =
                    unless_missing(client.head(&key).await)?.is_some_and(|object| object.size == size);
                let is_gone = matches!(failure, Failure::NotFound { .. })
                    || failure.to_string().contains("NoSuchUpload");
                if exists || is_gone { Ok(exists) } else { Err(failure) }
            }
        };
        let stands = self
            .store
            .bucket
            .call("complete the upload of", self.store.key(&self.note.path)?, complete)
            .await?;
        if stands { Ok(()) } else { Err(self.aborted()) }
    }

    async fn abort(self) -> Result<()> {
        let abort = |client: Client, key: Path| {
            let id = self.note.id.clone();
            async move {
                match client.abort_multipart(&key, &id).await {
                    Err(failure) if failure.to_string().contains("NoSuchUpload") => Ok(None),
                    reply => unless_missing(reply),
                }
            }
        };
        self.store.bucket.call("abort the upload of", self.store.key(&self.note.path)?, abort).await?;
        self.store.delete(self.note_path).await
    }

    fn aborted(&self) -> Error {
        Error::Superseded(format!(
            "someone else aborted the upload of {}/{}",
            self.store.address(),
            self.note.path
        ))
    }
}

/// A writer that was only frozen then fails to complete its file, and so commits nothing.
pub async fn abort_abandoned(store: &RemoteStore, min_age: Duration) -> Result<()> {
    for name in store.list(&store.uploads).await? {
        let began = name.split('-').next().and_then(|millis| millis.parse::<i64>().ok());
        let note_path = format!("{}/{name}", store.uploads);
        if began.is_some_and(|began| now_millis().saturating_sub(began).max(0) as u128 >= min_age.as_millis())
            && let Some(note) = store.read(&note_path).await?
        {
            let note = record::decode(&note, &format!("{}/{note_path}", store.address()))?;
            Begun { store: store.clone(), note, note_path }.abort().await?;
        }
    }
    Ok(())
}
