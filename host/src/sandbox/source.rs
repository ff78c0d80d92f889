//! Polls a source that is a component, and checks its pages.

use std::sync::Arc;

use cofferdam_data::Messages;

use super::bindings::source::Guest;
use super::instance::{Instance, call};
use super::pool::Pool;
use super::{Stage, convert};
use crate::Result;

const MAX_CURSOR_BYTES: usize = 64 << 10;

pub struct GuestSource {
    pub stage: Arc<Stage>,
    pool: Pool<Guest>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub messages: Messages,
    pub cursor: String,
    pub more: bool,
}

impl GuestSource {
    pub async fn open(stage: Arc<Stage>) -> Result<Self> {
        let source = Self { stage, pool: Pool::new(1) };
        source.pool.add(source.new_instance().await?);
        Ok(source)
    }

    async fn new_instance(&self) -> Result<Instance<Guest>> {
        let mut instance = self.stage.instantiate::<Guest>().await?;
        let options = self.stage.options.to_string();
        self.stage.settle(call!(instance, call_open(&options)))?;
        Ok(instance)
    }

    pub async fn poll(&self, cursor: Option<&str>) -> Result<Page> {
        let (stage, mut guest) = (&self.stage, self.pool.borrow(|| self.new_instance()).await?);
        let page = stage.settle(call!(guest, call_poll(cursor)))?;
        let page =
            Page { messages: convert::lift_messages(page.messages), cursor: page.cursor, more: page.more };
        page.messages.check().map_err(|fault| stage.breach(fault))?;
        if page.cursor.len() > MAX_CURSOR_BYTES {
            return Err(stage.breach("its cursor is over 64 KiB"));
        }
        if cursor == Some(&page.cursor) && (page.more || !page.messages.is_empty()) {
            return Err(stage.breach("its cursor did not move, so the same page would come for ever"));
        }
        Ok(page)
    }
}
