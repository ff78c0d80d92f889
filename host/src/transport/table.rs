//! A source that reads the data files of a table, for `cat` and `convert`.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Payload, Piece};

use crate::flow::{Content, Feed, Lease, Locator, Partition, Position, Source, Span, Unit};
use crate::lake::StoredFile;
use crate::sandbox::Decoder;
use crate::{Error, Result};

/// For a pipeline of one sink, which stores no positions.
pub struct TableSource {
    pub files: Vec<StoredFile>,
    pub decoder: Arc<Decoder>,
}

#[async_trait]
impl Source for TableSource {
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        for file in &self.files {
            let missing = || Error::Damaged(format!("the table lists {}, which is missing", file.address()));
            let mut reader = file.open(&self.decoder, None).await?.ok_or_else(missing)?;
            let (lease, mut start) = (Lease::replayed(Partition::File(file.address()), vec![0], None), 0);
            while let Some(rows) = reader.next().await? {
                let end = Position { offset: start + rows.len as u64, ..Position::default() };
                let span = Span::new(
                    lease.clone(),
                    std::mem::replace(&mut start, end.offset),
                    end,
                    Locator::Records,
                );
                let piece = Piece {
                    records: rows.len as u32,
                    outcome: Batch::one_to_one(Payload::Rows(rows)).into(),
                };
                let Some(room) = feed.room().await else { return Ok(false) };
                room.send(Unit { span, content: Content::Decoded(piece) }.into());
            }
        }
        Ok(true)
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        Ok(())
    }
}
