//! The requests that concern one topic.

use std::collections::BTreeMap;
use std::fmt;

use bytes::{Bytes, BytesMut};
use iggy::prelude::{IggyError, RESYNC_REQUIRED_PARTITION_SENTINEL};
use iggy_binary_protocol::requests::consumer_groups::{
    CreateConsumerGroupRequest, GetConsumerGroupRequest, JoinConsumerGroupRequest, SyncConsumerGroupRequest,
};
use iggy_binary_protocol::requests::consumer_offsets::{
    DeleteConsumerOffsetRequest, GetConsumerOffsetRequest, StoreConsumerOffsetRequest,
};
use iggy_binary_protocol::requests::messages::{PollMessagesRequest, RawMessage, SendMessagesEncoder};
use iggy_binary_protocol::requests::topics::GetTopicRequest;
use iggy_binary_protocol::responses::consumer_groups::{ConsumerGroupResponse, SyncConsumerGroupResponse};
use iggy_binary_protocol::responses::consumer_offsets::get_consumer_offset::ConsumerOffsetResponse;
use iggy_binary_protocol::responses::messages::poll_messages::{PollMessagesResponse, PolledMessageView};
use iggy_binary_protocol::responses::topics::GetTopicResponse;
use iggy_binary_protocol::{
    AckLevel, WireConsumer, WireDecode, WireEncode, WireError, WireIdentifier, WireName, WirePartitioning,
    WirePollingStrategy, codes,
};

use super::pool::{Answer, Pool};
use crate::flow::Partition;
use crate::terminal::one_line;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub stream: WireName,
    pub name: WireName,
}

/// What a topic holds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout {
    pub id: u32,
    /// In microseconds. Unlike its number, which is used again, it tells a topic from its successor.
    pub created: u64,
    pub partitions: BTreeMap<u32, Extent>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    pub created: u64,
    /// The offset that the next message will get.
    pub end: u64,
    pub messages: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn identity(&self) -> Option<String> {
        Some(self.created.to_string())
    }
}

/// A poll's reply. The server also leaves it empty when it fails to read.
#[derive(Default)]
pub struct Polled(Bytes);

impl Polled {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn messages(&self) -> impl Iterator<Item = Result<PolledMessageView<'_>>> {
        let messages = PollMessagesResponse::decode(&self.0).into_iter().flat_map(|reply| reply.messages);
        messages.map(|message| message.map_err(unreadable))
    }

    pub fn first(&self) -> Result<Option<PolledMessageView<'_>>> {
        self.messages().next().transpose()
    }
}

impl Topic {
    pub fn new(stream: &str, name: &str) -> Result<Self> {
        Ok(Self { stream: wire_name(stream)?, name: wire_name(name)? })
    }

    pub fn partition(&self, index: u32) -> Partition {
        Partition::Iggy {
            stream: self.stream.as_str().into(),
            topic: self.name.as_str().into(),
            index: index as i32,
        }
    }

    pub fn ids(&self) -> (WireIdentifier, WireIdentifier) {
        (identifier(&self.stream), identifier(&self.name))
    }

    /// `None` if the topic, its stream or the partition is gone. `action` completes "refuses to ... TOPIC".
    pub fn found(&self, action: &str, answer: Answer) -> Result<Option<Bytes>> {
        match answer {
            Ok(reply) => Ok(Some(reply)),
            Err(
                IggyError::StreamIdNotFound(_)
                | IggyError::TopicIdNotFound(..)
                | IggyError::PartitionNotFound(..)
                | IggyError::ConsumerGroupIdNotFound(..)
                | IggyError::ConsumerGroupNameNotFound(..)
                | IggyError::ResourceNotFound(_),
            ) => Ok(None),
            Err(error) => Err(Error::Iggy(format!("Iggy refuses to {action} {self}: {error}"))),
        }
    }

    /// For a request that has an empty reply when there is nothing to tell.
    async fn ask<T: WireDecode>(
        &self,
        pool: &Pool,
        action: &str,
        code: u32,
        body: Bytes,
    ) -> Result<Option<T>> {
        let reply = self.found(action, pool.request(code, body).await?)?.filter(|reply| !reply.is_empty());
        reply.map(|reply| T::decode(&reply).map(|(value, _)| value).map_err(unreadable)).transpose()
    }

    pub async fn layout(&self, pool: &Pool) -> Result<Option<Layout>> {
        let (stream_id, topic_id) = self.ids();
        let request = GetTopicRequest { stream_id, topic_id }.to_bytes();
        let reply: Option<GetTopicResponse> =
            self.ask(pool, "describe", codes::GET_TOPIC_CODE, request).await?;
        Ok(reply.map(|GetTopicResponse { topic, partitions }| {
            let extents = partitions.iter().map(|partition| {
                // The server gives the last offset, which is 0 both for one message and for none.
                let (last, messages) = (partition.current_offset, partition.messages_count);
                let end = last.saturating_add(u64::from(last > 0 || messages > 0));
                (
                    partition.id,
                    Extent { created: partition.created_at, end, messages, bytes: partition.size_bytes },
                )
            });
            Layout { id: topic.id, created: topic.created_at, partitions: extents.collect() }
        }))
    }

    pub async fn required_layout(&self, pool: &Pool) -> Result<Layout> {
        self.layout(pool).await?.ok_or_else(|| {
            Error::Iggy(format!("Iggy at {} has no {self}; create it, or correct the name", pool.address()))
        })
    }

    /// The offset of the oldest message that is left.
    pub async fn oldest(&self, pool: &Pool, index: u32, extent: &Extent) -> Result<u64> {
        if extent.messages == 0 {
            return Ok(extent.end);
        }
        let first =
            self.poll(pool, index, WirePollingStrategy::offset(0), 1).await?.first()?.map(|m| m.offset);
        first.ok_or_else(|| {
            Error::Outage(format!("Iggy does not give the messages of {}", self.partition(index)))
        })
    }

    /// Stores nothing. From an offset that was deleted, the server goes on at the oldest in silence.
    pub async fn poll(
        &self,
        pool: &Pool,
        index: u32,
        from: WirePollingStrategy,
        count: u32,
    ) -> Result<Polled> {
        let nobody = WireConsumer::consumer(WireIdentifier::Numeric(0));
        Ok(self.poll_as(pool, nobody, index, from, count).await?.unwrap_or_default())
    }

    /// Polls one message in the group's name. `None` if this connection may not poll the partition.
    pub async fn poll_as_member(
        &self,
        pool: &Pool,
        group: &WireName,
        index: u32,
        offset: u64,
    ) -> Result<Option<Polled>> {
        self.poll_as(pool, consumer(group), index, WirePollingStrategy::offset(offset), 1).await
    }

    async fn poll_as(
        &self,
        pool: &Pool,
        consumer: WireConsumer,
        index: u32,
        strategy: WirePollingStrategy,
        count: u32,
    ) -> Result<Option<Polled>> {
        let ((stream_id, topic_id), partition_id) = (self.ids(), Some(index));
        let request = PollMessagesRequest {
            consumer,
            stream_id,
            topic_id,
            partition_id,
            strategy,
            count,
            auto_commit: false,
        };
        let reply = match pool.request(codes::POLL_MESSAGES_CODE, request.to_bytes()).await? {
            Err(IggyError::ConsumerGroupPartitionNotOwned(..)) => None,
            answer => self.found("read", answer)?,
        };
        let Some(reply) = reply else { return Ok(None) };
        let partition = PollMessagesResponse::decode(&reply).map_err(unreadable)?.header.partition_id;
        Ok((partition != RESYNC_REQUIRED_PARTITION_SENTINEL).then_some(Polled(reply)))
    }

    /// Returns once the server has confirmed them all.
    pub async fn send(&self, pool: &Pool, index: u32, messages: &[RawMessage<'_>]) -> Result<()> {
        let ((stream, topic), to) = (self.ids(), WirePartitioning::PartitionId(index));
        let mut request =
            BytesMut::with_capacity(SendMessagesEncoder::encoded_size(&stream, &topic, &to, messages));
        SendMessagesEncoder::encode(&mut request, &stream, &topic, &to, messages)
            .map_err(|error| Error::Internal(format!("cannot encode messages for Iggy: {error}")))?;
        let reply =
            self.found("write to", pool.request(codes::SEND_MESSAGES_CODE, request.freeze()).await?)?;
        reply.map(drop).ok_or_else(|| Error::Iggy(format!("Iggy no longer has {}", self.partition(index))))
    }

    pub async fn group(&self, pool: &Pool, group: &WireName) -> Result<Option<ConsumerGroupResponse>> {
        let (stream_id, topic_id) = self.ids();
        let request = GetConsumerGroupRequest { stream_id, topic_id, group_id: identifier(group) }.to_bytes();
        self.ask(pool, "describe the group of", codes::GET_CONSUMER_GROUP_CODE, request).await
    }

    /// It may exist already.
    pub async fn create_group(&self, pool: &Pool, group: &WireName) -> Result<()> {
        let (stream_id, topic_id) = self.ids();
        let request = CreateConsumerGroupRequest { stream_id, topic_id, name: group.clone() };
        match pool.request(codes::CREATE_CONSUMER_GROUP_CODE, request.to_bytes()).await? {
            Err(IggyError::ConsumerGroupNameAlreadyExists(..)) => Ok(()),
            answer => self.found("create a group for", answer).map(drop),
        }
    }

    /// Creates the group if need be. The membership lasts as long as the connection.
    pub async fn join(&self, pool: &Pool, group: &WireName) -> Result<()> {
        self.create_group(pool, group).await?;
        let (stream_id, topic_id) = self.ids();
        let request = JoinConsumerGroupRequest { stream_id, topic_id, group_id: identifier(group) };
        self.found(
            "add a reader to",
            pool.request(codes::JOIN_CONSUMER_GROUP_CODE, request.to_bytes()).await?,
        )?;
        Ok(())
    }

    /// The partitions that this connection may poll; `None` if it is no member.
    pub async fn share(&self, pool: &Pool, group: &WireName) -> Result<Option<Vec<u32>>> {
        let (stream_id, topic_id) = self.ids();
        let request =
            SyncConsumerGroupRequest { stream_id, topic_id, group_id: identifier(group) }.to_bytes();
        let reply: Option<SyncConsumerGroupResponse> =
            self.ask(pool, "share out", codes::SYNC_CONSUMER_GROUP_CODE, request).await?;
        Ok(reply.map(|share| share.partitions))
    }

    /// The next offset for the group to read. Iggy itself stores the last that was read.
    pub async fn stored(&self, pool: &Pool, group: &WireName, index: u32) -> Result<Option<u64>> {
        let ((stream_id, topic_id), partition_id) = (self.ids(), Some(index));
        let request =
            GetConsumerOffsetRequest { consumer: consumer(group), stream_id, topic_id, partition_id };
        let reply: Option<ConsumerOffsetResponse> = self
            .ask(pool, "give the offsets of", codes::GET_CONSUMER_OFFSET_CODE, request.to_bytes())
            .await?;
        Ok(reply.map(|offset| offset.stored_offset.saturating_add(1)))
    }

    /// False if this connection does not hold the partition, or the partition no longer reaches so far.
    pub async fn store(&self, pool: &Pool, group: &WireName, index: u32, next: u64) -> Result<bool> {
        let ((stream_id, topic_id), partition_id) = (self.ids(), Some(index));
        let (consumer, ack) = (consumer(group), AckLevel::Quorum);
        let (code, request) = match next.checked_sub(1) {
            Some(offset) => (
                codes::STORE_CONSUMER_OFFSET_CODE,
                StoreConsumerOffsetRequest { consumer, stream_id, topic_id, partition_id, offset, ack }
                    .to_bytes(),
            ),
            None => (
                codes::DELETE_CONSUMER_OFFSET_CODE,
                DeleteConsumerOffsetRequest { consumer, stream_id, topic_id, partition_id, ack }.to_bytes(),
            ),
        };
        match pool.request(code, request).await? {
            Err(IggyError::ConsumerOffsetNotFound(_)) => Ok(true),
            Err(IggyError::ConsumerGroupPartitionNotOwned(..) | IggyError::InvalidOffset(_)) => Ok(false),
            answer => Ok(self.found("store an offset of", answer)?.is_some()),
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [stream, name] = [&self.stream, &self.name].map(|name| one_line(name.as_str(), 255));
        write!(f, "topic `{name}` in stream `{stream}`")
    }
}

pub fn wire_name(name: &str) -> Result<WireName> {
    WireName::new(name).map_err(|_| {
        Error::Iggy(format!("a name in Iggy has 1 to 255 bytes, unlike `{}`", one_line(name, 80)))
    })
}

pub fn unreadable(error: WireError) -> Error {
    Error::Iggy(format!("Iggy's reply cannot be read: {error}"))
}

fn identifier(name: &WireName) -> WireIdentifier {
    WireIdentifier::String(name.clone())
}

fn consumer(group: &WireName) -> WireConsumer {
    WireConsumer::consumer_group(identifier(group))
}
