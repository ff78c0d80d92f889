//! Frees a group of members that no longer exist.
//!
//! A server that restarts keeps its groups' members, though their connections are gone. Nothing ever
//! removes them, and they go on being dealt partitions that nobody reads. No request removes another
//! client from a group, so the group is deleted, and made again with its offsets.

use std::sync::{Arc, Once};
use std::time::Duration;

use bytes::Bytes;
use iggy::prelude::IggyError;
use iggy_binary_protocol::requests::consumer_groups::DeleteConsumerGroupRequest;
use iggy_binary_protocol::requests::streams::GetStreamRequest;
use iggy_binary_protocol::requests::system::GetClientRequest;
use iggy_binary_protocol::responses::clients::{ClientDetailsResponse, GetClientsResponse};
use iggy_binary_protocol::responses::streams::StreamResponse;
use iggy_binary_protocol::responses::system::ClusterMetadataResponse;
use iggy_binary_protocol::{WireDecode, WireEncode, WireIdentifier, WireName, codes};
use twox_hash::XxHash32;

use super::log::Log;
use super::pool::Pool;
use super::source::Connections;
use super::topic::{Layout, Topic, unreadable, wire_name};
use crate::{Error, Result};

/// Long enough for the server to remove a member that has just left, and for an instance to restore
/// a group's offsets.
pub const GRACE: Duration = Duration::from_secs(1);

/// For a connection that is not a member yet. It may be one afterwards.
pub async fn clear(connections: &Arc<Connections>, log: &Arc<Log>, layout: &Layout) -> Result<()> {
    let Some(haunted) = find(connections, log, layout).await? else { return Ok(()) };
    tokio::time::sleep(GRACE).await;
    if find(connections, log, layout).await? != Some(haunted) {
        return Ok(());
    }
    let indexes = layout.partitions.keys().copied().collect();
    // A task of its own, which a stop does not cut short between the deletion and the offsets.
    tokio::spawn(replace(connections.clone(), log.clone(), haunted, indexes)).await?
}

/// The group's number, if it has more members than the server has clients in it.
async fn find(connections: &Connections, log: &Log, layout: &Layout) -> Result<Option<u32>> {
    let pool = &connections.member;
    let group = log.topic.group(pool, &connections.group).await?;
    let Some(group) = group.filter(|group| group.members_count > 0) else { return Ok(None) };
    // A node of a cluster knows only its own clients.
    let cluster =
        ask::<ClusterMetadataResponse>(pool, codes::GET_CLUSTER_METADATA_CODE, Bytes::new()).await?;
    if cluster.is_none_or(|cluster| cluster.nodes.len() > 1) {
        return Ok(None);
    }
    let request = GetStreamRequest { stream_id: WireIdentifier::String(log.topic.stream.clone()) };
    let stream = ask::<StreamResponse>(pool, codes::GET_STREAM_CODE, request.to_bytes()).await?;
    let clients = ask::<GetClientsResponse>(pool, codes::GET_CLIENTS_CODE, Bytes::new()).await?;
    let Some((stream, GetClientsResponse { clients })) = stream.zip(clients) else { return Ok(None) };
    let mut unseen = group.members_count;
    for client in clients.iter().filter(|client| client.consumer_groups_count > 0) {
        let request = GetClientRequest { client_id: client.client_id }.to_bytes();
        let details = ask::<ClientDetailsResponse>(pool, codes::GET_CLIENT_CODE, request).await?;
        let mut groups = details.iter().flat_map(|details| &details.consumer_groups);
        if groups.any(|of| [of.stream_id, of.topic_id, of.group_id] == [stream.id, layout.id, group.id]) {
            unseen -= 1;
        }
        if unseen == 0 {
            return Ok(None);
        }
    }
    Ok(Some(group.id))
}

async fn ask<T: WireDecode>(pool: &Pool, code: u32, body: Bytes) -> Result<Option<T>> {
    match pool.request(code, body).await? {
        Ok(reply) if reply.is_empty() => Ok(None),
        Ok(reply) => Ok(Some(T::decode(&reply).map_err(unreadable)?.0)),
        Err(IggyError::Unauthorized) => {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "cannot tell whether the group's other members are alive. Those from before a restart of Iggy \
                     keep partitions that nobody reads; to have them removed, let this user read servers and the stream"
                )
            });
            Ok(None)
        }
        Err(error) => Err(Error::Iggy(format!("Iggy refuses to list a group's clients: {error}"))),
    }
}

async fn replace(connections: Arc<Connections>, log: Arc<Log>, number: u32, indexes: Vec<u32>) -> Result<()> {
    let (Connections { member, group, .. }, topic) = (&*connections, &log.topic);
    let mut offsets = Vec::new();
    for index in indexes {
        offsets.extend(topic.stored(member, group, index).await?.map(|next| (index, next)));
    }
    let marker = marker(group)?;
    topic.create_group(member, &marker).await?;
    // A group's number is never used again, so of several instances only one succeeds.
    if delete(member, topic, WireIdentifier::Numeric(number)).await? {
        tracing::warn!("the group of {topic} had members that no longer exist, so it is made again");
    } else {
        // Another instance did it, or this one did and the reply was lost.
        tokio::time::sleep(GRACE).await;
    }
    topic.join(member, group).await?;
    for (index, next) in offsets {
        if topic.stored(member, group, index).await?.is_none()
            && !topic.store(member, group, index, next).await?
        {
            let partition = topic.partition(index);
            tracing::warn!(
                "{partition}: the offset {next} was not restored, so earlier records may be read again"
            );
        }
    }
    delete(member, topic, WireIdentifier::String(marker)).await.map(drop)
}

/// False if there is no such group.
async fn delete(pool: &Pool, topic: &Topic, group_id: WireIdentifier) -> Result<bool> {
    let (stream_id, topic_id) = topic.ids();
    let request = DeleteConsumerGroupRequest { stream_id, topic_id, group_id }.to_bytes();
    let answer = pool.request(codes::DELETE_CONSUMER_GROUP_CODE, request).await?;
    Ok(topic.found("delete a group of", answer)?.is_some())
}

/// An empty group that stands for `group` while that is made again.
fn marker(group: &WireName) -> Result<WireName> {
    wire_name(&format!("cofferdam-remaking-{:08x}", XxHash32::oneshot(0, group.as_str().as_bytes())))
}

/// Also true if an instance was killed while it made the group again: `start: latest` would then skip records.
pub async fn has_group(pool: &Pool, topic: &Topic, group: &WireName) -> Result<bool> {
    // The marker is deleted only once the group is back, so it is looked for first, and again last.
    for name in [&marker(group)?, group, &marker(group)?] {
        if topic.group(pool, name).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
