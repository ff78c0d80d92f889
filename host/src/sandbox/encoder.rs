//! Calls an encoder, holds it to its plan, and has its output read back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cofferdam_data::{
    Batch, Block, Footer, Group, Kind, Messages, Outcome, Payload, Reject, Shape, Statistics, Target,
};
use tokio::sync::OnceCell;

use super::bindings::encoder::{Block as BlockResult, Guest, Target as TargetParam};
use super::instance::{Instance, call};
use super::pool::{Plans, Pool};
use super::{Decoder, Role, Stage, read_back};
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
    group_bytes: Option<usize>,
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

    /// For a format whose blocks are made of many batches: how many bytes of them make a good one.
    pub async fn group_bytes(&self, input: &Shape) -> Result<Option<usize>> {
        Ok(self.full_plan(input).await?.group_bytes)
    }

    /// The options with which its own decoder reads it back, if it has one.
    pub async fn reader_options(&self, input: &Shape) -> Result<Option<String>> {
        Ok(self.full_plan(input).await?.reader_options.clone())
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
                group_bytes: planned.group_bytes.map(|bytes| bytes as usize),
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
        let block = self.check_block(self.stage.settle(reply)?, input.len())?;
        if let Some(reader) = self.reader(&plan, block.records as usize).await? {
            let file = [self.header(&input.shape(), &[]).await?.as_slice(), &block.bytes].concat();
            read_back::file(&reader, file, &[input], &block.rejects).await?;
            plan.verified.store(true, Ordering::Relaxed);
        }
        Ok(block)
    }

    /// One block of all the inputs, which have this shape. What is read back is the first input, as a group of
    /// its own; with `verify: all`, it is the group itself.
    pub async fn group(&self, shape: &Shape, inputs: &[&Payload]) -> Result<Group> {
        let (plan, group) = (self.full_plan(shape).await?, self.unverified_group(inputs).await?);
        let Some(reader) = self.reader(&plan, group.block.records as usize).await? else { return Ok(group) };
        let (sample, checked) = match inputs {
            [first, _, ..] if !self.verify_all => (&inputs[..1], &self.unverified_group(&[first]).await?),
            _ => (inputs, &group),
        };
        let footer = self.footer(shape, std::slice::from_ref(&checked.summary), &[]).await?;
        let file = [self.header(shape, &[]).await?.as_slice(), &checked.block.bytes, &footer.bytes].concat();
        read_back::file(&reader, file, sample, &checked.block.rejects).await?;
        plan.verified.store(true, Ordering::Relaxed);
        Ok(group)
    }

    async fn unverified_group(&self, inputs: &[&Payload]) -> Result<Group> {
        let mut columns = vec![Vec::new(); inputs.len()];
        let lowered =
            inputs.iter().zip(&mut columns).map(|(input, columns)| self.stage.lower_payload(input, columns));
        let lowered = lowered.collect::<Result<Vec<_>>>()?;
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let group = self.stage.settle(call!(guest, call_encode_group(&lowered)))?;
        let block = self.check_block(group.block, inputs.iter().map(|input| input.len()).sum())?;
        Ok(Group { block, summary: group.summary })
    }

    pub async fn footer(
        &self,
        input: &Shape,
        summaries: &[Vec<u8>],
        metadata: &[(&str, &str)],
    ) -> Result<Footer> {
        let summaries: Vec<&[u8]> = summaries.iter().map(Vec::as_slice).collect();
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let reply = call!(guest, call_file_footer(self.stage.lower_shape(input)?, &summaries, metadata));
        let footer = self.stage.settle(reply)?;
        let columns = footer.columns.into_iter();
        let columns =
            columns.map(|of| Statistics { id: of.id, bytes: of.bytes, nulls: of.nulls, bounds: of.bounds });
        Ok(Footer { bytes: footer.bytes, columns: columns.collect() })
    }

    fn check_block(&self, block: BlockResult, inputs: usize) -> Result<Block> {
        let block = Block {
            bytes: block.bytes,
            records: block.records,
            rejects: self.stage.lift_rejects(block.rejects),
        };
        Reject::check_account(&block.rejects, block.records, inputs)
            .map_err(|fault| self.stage.breach(fault))?;
        if block.records > 0 && block.bytes.is_empty() {
            return Err(self
                .stage
                .breach(format!("it claims {} records in a block of no bytes", block.records)));
        }
        Ok(block)
    }

    /// The decoder to read this output back with, if that is due.
    async fn reader(&self, plan: &Plan, records: usize) -> Result<Option<Arc<Decoder>>> {
        let due = records > 0 && (self.verify_all || !plan.verified.load(Ordering::Relaxed));
        let Some(options) = plan.reader_options.as_ref().filter(|_| due) else { return Ok(None) };
        let open = || {
            Box::pin(async {
                Decoder::of_encoder(self.stage.clone(), options.clone(), self.threads).await.map(Arc::new)
            })
        };
        Ok(Some(if self.verify_all {
            plan.reader.get_or_try_init(open).await?.clone()
        } else {
            open().await?
        }))
    }
}
