//! What the commit protocol needs of a store. Paths are relative, with `/` between their parts.

use async_trait::async_trait;

use crate::Result;

#[async_trait]
pub trait Store: Send + Sync {
    /// For messages.
    fn address(&self) -> String;

    /// The names directly in a folder. One that does not exist is empty.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>>;

    /// Atomic and durable. Where the path is taken it does nothing, and that is no error.
    async fn put_if_absent(&self, path: &str, content: Vec<u8>) -> Result<()>;

    /// For a file that was put, perhaps by a writer that did not live to see the reply.
    async fn make_durable(&self, path: &str) -> Result<()>;

    /// Durable. A source that is missing has been moved already.
    async fn move_all(&self, moves: Vec<(String, String)>) -> Result<()>;

    /// Durable. A file that is missing has been deleted already.
    async fn delete_all(&self, paths: Vec<String>) -> Result<()>;

    /// Begins a file with a header that [`Upload::finish`] replaces.
    async fn upload(&self, path: &str, header: Vec<u8>) -> Result<Box<dyn Upload>>;
}

/// A file being written. Dropping it unfinished deletes it.
#[async_trait]
pub trait Upload: Send + Sync {
    async fn append(&mut self, bytes: &[u8]) -> Result<()>;

    /// Makes the file durable. It is cheapest when the header has the length of the first.
    async fn finish(self: Box<Self>, header: Vec<u8>) -> Result<()>;
}
