//! Makes one write through a sink that is a component, and checks its receipt.

use std::sync::Arc;

use cofferdam_data::{Payload, Receipt, Reject, Shape, SourceRange};

use super::Stage;
use super::bindings::sink::{Guest, Range};
use super::instance::{Instance, call};
use super::pool::{Plans, Pool};
use crate::{Error, Result};

pub struct GuestSink {
    pub stage: Arc<Stage>,
    pub max_in_flight: usize,
    pool: Pool<Guest>,
    plans: Plans<()>,
}

impl GuestSink {
    pub async fn open(stage: Arc<Stage>) -> Result<Self> {
        let max_in_flight = if stage.manifest.ordered { 1 } else { stage.grants.limits.max_in_flight };
        // One more, so that planning never waits for a write.
        let sink = Self { stage, max_in_flight, pool: Pool::new(max_in_flight + 1), plans: Plans::new() };
        sink.pool.add(sink.new_instance().await?);
        Ok(sink)
    }

    async fn new_instance(&self) -> Result<Instance<Guest>> {
        let mut instance = self.stage.instantiate::<Guest>().await?;
        let options = self.stage.options.to_string();
        self.stage.settle(call!(instance, call_open(&options)))?;
        Ok(instance)
    }

    pub async fn connect(&self) -> Result<()> {
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        self.stage.settle(call!(guest, call_connect()))
    }

    pub async fn plan(&self, input: &Shape) -> Result<()> {
        let ask = || async {
            self.stage.check_accepts(input.kind())?;
            let mut guest = self.pool.borrow(|| self.new_instance()).await?;
            self.stage.settle(call!(guest, call_plan(self.stage.lower_shape(input)?)))
        };
        self.plans.get(input, ask).await
    }

    pub async fn write(&self, ranges: &[SourceRange], token: &str, payloads: &[&Payload]) -> Result<Receipt> {
        let stage = &self.stage;
        let ranges: Vec<Range> = ranges
            .iter()
            .map(|range| Range {
                source: &range.source,
                partition: range.partition,
                start: range.start,
                end: range.end,
            })
            .collect();
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let calls_before = guest.store.data().completed_calls;
        stage.settle(call!(guest, call_begin(&ranges, token)))?;
        for payload in payloads {
            let mut columns = Vec::new();
            stage.settle(call!(guest, call_push(stage.lower_payload(payload, &mut columns)?)))?;
        }
        let receipt = stage.settle(call!(guest, call_finish())).map_err(|error| {
            if error.is_refused_write() { Error::Unfinished(Box::new(error)) } else { error }
        })?;
        let (written, rejects) = (receipt.written, stage.lift_rejects(receipt.rejects));
        let pushed = payloads.iter().map(|payload| payload.len()).sum();
        Reject::check_account(&rejects, written, pushed).map_err(|fault| stage.breach(fault))?;
        if written > 0 && guest.store.data().completed_calls == calls_before {
            return Err(stage.breach(format!(
                "it claims to have written {written} records, but completed no call to a service, or was turned away each time"
            )));
        }
        Ok(Receipt { written, rejects })
    }
}
