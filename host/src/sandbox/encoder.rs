//! Calls an encoder, holds it to its plan, and has its output read back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cofferdam_data::{Batch, Block, Kind, Messages, Outcome, Payload, Reject, Shape, Target};
use tokio::sync::OnceCell;

use super::bindings::encoder::{Guest, Target as TargetParam};
use super::instance::{Instance, call};
use super::stage::{Plans, Pool};
use super::{Decoder, Role, Stage, convert, read_back};
use crate::Result;

pub struct Encoder {
    pub stage: Arc<Stage>,
    target: Target,
    /// The same for all the files of a run, since a block is encoded before its file is chosen.
    marker: [u8; 16],
    threads: usize,
    verify_all: bool,
    pool: Pool<Guest>,
    plans: Plans<Arc<Plan>>,
}

struct Plan {
    output: Shape,
    reader_options: Option<String>,
    /// Kept only if everything is read back.
    reader: OnceCell<Arc<Decoder>>,
    verified: AtomicBool,
}

/// One message for each input record that was not rejected.
pub struct Encoded {
    pub messages: Messages,
    pub origins: Vec<u32>,
    pub rejects: Vec<Reject>,
}

impl Encoder {
    /// The first output of each shape is read back; with `verify_all`, all of it is.
    pub async fn open(stage: Arc<Stage>, target: Target, threads: usize, verify_all: bool) -> Result<Self> {
        let (marker, pool, plans) = (fastrand::u128(..).to_le_bytes(), Pool::new(threads), Plans::new());
        let encoder = Self { stage, target, marker, threads, verify_all, pool, plans };
        encoder.pool.add(encoder.new_instance().await?);
        Ok(encoder)
    }

    async fn new_instance(&self) -> Result<Instance<Guest>> {
        let target = match &self.target {
            Target::File => TargetParam::File,
            Target::Values { topic } => TargetParam::Values(topic),
            Target::Keys { topic } => TargetParam::Keys(topic),
        };
        let mut instance = self.stage.instantiate::<Guest>().await?;
        let options = self.stage.options.to_string();
        self.stage.settle(call!(instance, call_open(&options, target)))?;
        Ok(instance)
    }

    pub async fn plan(&self, input: &Shape) -> Result<Shape> {
        Ok(self.full_plan(input).await?.output.clone())
    }

    async fn full_plan(&self, input: &Shape) -> Result<Arc<Plan>> {
        let ask = || async {
            self.stage.check_accepts(input.kind())?;
            let mut guest = self.pool.borrow(|| self.new_instance()).await?;
            let planned = self.stage.settle(call!(guest, call_plan(self.stage.lower_shape(input)?)))?;
            let output = self.stage.declared(planned.output)?;
            if output.kind() == Kind::Rows {
                return Err(self.stage.breach("an encoder must make bytes, not rows"));
            }
            let has_decoder = self.stage.connector.roles.contains(&Role::Decoder);
            let reader_options = planned.reader_options.filter(|_| has_decoder);
            Ok(Arc::new(Plan {
                output,
                reader_options,
                reader: OnceCell::new(),
                verified: AtomicBool::new(false),
            }))
        };
        self.plans.get(input, ask).await
    }

    pub async fn messages(&self, input: &Payload) -> Result<Encoded> {
        let plan = self.full_plan(&input.shape()).await?;
        let mut columns = Vec::new();
        let lowered = self.stage.lower_payload(input, &mut columns)?;
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let reply = call!(guest, call_encode_messages(lowered));
        drop(guest);
        let Outcome { mut batches, rejects, skipped } =
            self.stage.verify(self.stage.settle(reply)?, input.len(), Some(&plan.output))?;
        let Batch { payload, origins } =
            batches.pop().unwrap_or(Batch::one_to_one(Payload::Raw(Messages::default())));
        let one_each =
            batches.is_empty() && skipped.is_empty() && origins.len() + rejects.len() == input.len();
        let messages = payload.into_messages().filter(|_| one_each);
        let messages = messages
            .ok_or_else(|| self.stage.breach("it must return one batch, with one message a record"))?;
        if input.rows().is_some() && messages.iter().any(|value| value.is_none()) {
            return Err(self.stage.breach("it made a tombstone of a row"));
        }
        if let Some(reader) = self.reader(&plan, origins.len()).await? {
            read_back::messages(&reader, &messages, &input.take(&origins)).await?;
            plan.verified.store(true, Ordering::Relaxed);
        }
        Ok(Encoded { messages, origins, rejects })
    }

    pub async fn header(&self, input: &Shape, metadata: &[(&str, &str)]) -> Result<Vec<u8>> {
        self.full_plan(input).await?;
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        self.stage
            .settle(call!(guest, call_file_header(self.stage.lower_shape(input)?, &self.marker, metadata)))
    }

    pub async fn block(&self, input: &Payload) -> Result<Block> {
        let plan = self.full_plan(&input.shape()).await?;
        let mut columns = Vec::new();
        let lowered = self.stage.lower_payload(input, &mut columns)?;
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let reply = call!(guest, call_encode_block(lowered, &self.marker));
        // Reading back needs an instance too, for the header.
        drop(guest);
        let block = self.stage.settle(reply)?;
        let block = Block {
            bytes: block.bytes,
            records: block.records,
            rejects: convert::lift_rejects(block.rejects),
        };
        Reject::check_account(&block.rejects, block.records, input.len())
            .map_err(|fault| self.stage.breach(fault))?;
        if block.records > 0 && block.bytes.is_empty() {
            return Err(self
                .stage
                .breach(format!("it claims {} records in a block of no bytes", block.records)));
        }
        if let Some(reader) = self.reader(&plan, block.records as usize).await? {
            let file = [self.header(&input.shape(), &[]).await?.as_slice(), &block.bytes].concat();
            let accepted = Reject::survivors(&block.rejects, input.len());
            read_back::file(&reader, &file, &input.take(&accepted)).await?;
            plan.verified.store(true, Ordering::Relaxed);
        }
        Ok(block)
    }

    /// The decoder to read this output back with, if that is due.
    async fn reader(&self, plan: &Plan, records: usize) -> Result<Option<Arc<Decoder>>> {
        let due = records > 0 && (self.verify_all || !plan.verified.load(Ordering::Relaxed));
        let Some(options) = plan.reader_options.as_ref().filter(|_| due) else { return Ok(None) };
        let open = || {
            Box::pin(async {
                Decoder::open_with(self.stage.clone(), options.clone(), self.threads).await.map(Arc::new)
            })
        };
        Ok(Some(if self.verify_all {
            plan.reader.get_or_try_init(open).await?.clone()
        } else {
            open().await?
        }))
    }
}
