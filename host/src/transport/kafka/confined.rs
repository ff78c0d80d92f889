//! Creates clients. A tenant's client runs on threads of librdkafka's own, which must join the tenant's compartment
//! before they connect, or the network policy would not bind them.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;

use rdkafka::bindings::{rd_kafka_brokers_add, rd_kafka_conf, rd_kafka_conf_set_connect_cb};
use rdkafka::client::Client;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use super::client::creation_failed;
use super::complaints::Complaints;
use crate::spec::Cluster;
use crate::tenancy::{self, Reservation};
use crate::{Error, Result};

const BROKERS: &str = "bootstrap.servers";
const QUEUE_KBYTES: &str = "queued.max.messages.kbytes";
const REPLY_BYTES: &str = "receive.message.max.bytes";
const USUAL_REPLY_BYTES: usize = 8 << 20;

/// In place of the usual defaults, for a client that is one of hundreds.
pub const TENANTS_DEFAULTS: [(&str, &str); 3] = [
    (QUEUE_KBYTES, "4096"),
    ("fetch.wait.max.ms", "1000"),
    // librdkafka's own default runs a command.
    ("sasl.mechanism", "PLAIN"),
];

pub trait Context: ClientContext + Default {
    fn complaints(&self) -> &Complaints;
}

pub fn create<C: Context, T: FromClientConfigAndContext<C>>(
    cluster: &Cluster,
    config: &ClientConfig,
    client_of: impl Fn(&T) -> &Client<C>,
) -> Result<T> {
    let refused = |error| creation_failed(cluster, error);
    if tenancy::current().is_none() {
        return config.create_with_context(C::default()).map_err(refused);
    }
    let (mut config, context) = (config.clone(), C::default());
    *context.complaints().buffers.lock() = Some(reserve_buffers(&mut config)?);
    let brokers =
        CString::new(config.get(BROKERS).unwrap_or_default()).map_err(KafkaError::from).map_err(refused)?;
    let made: T = config.remove(BROKERS).create_with_context(context).map_err(refused)?;
    let client = client_of(&made).native_ptr();
    // SAFETY: the crate has no way to set this callback, so it is set on the live client's own copy of the settings,
    // which is not constant. Only brokers' threads read it, and the client has no broker until the second call.
    unsafe {
        rd_kafka_conf_set_connect_cb(rd_kafka_conf(client).cast_mut(), Some(connect::<C>));
        rd_kafka_brokers_add(client, brokers.as_ptr());
    }
    Ok(made)
}

/// The allocator does not see librdkafka's memory, so the most that it may hold of what it receives is set aside.
fn reserve_buffers(config: &mut ClientConfig) -> Result<Reservation> {
    let size = |name| {
        // librdkafka would also read hexadecimal, and digits with anything behind them.
        let refused = |_| Error::Refused(format!("`{name}` takes a whole number"));
        config
            .get(name)
            .map(|text| text.parse::<u32>().map(|size| size as usize).map_err(refused))
            .transpose()
    };
    let queue =
        size(QUEUE_KBYTES)?.filter(|_| config.get("group.id").is_some()).map_or(0, |kbytes| kbytes << 10);
    let largest_asked =
        [size("fetch.max.bytes")?, size("message.max.bytes")?, Some(queue)].into_iter().flatten().max();
    let reply = size(REPLY_BYTES)?.unwrap_or(USUAL_REPLY_BYTES.max(largest_asked.unwrap_or(0) + 512));
    config.set(REPLY_BYTES, reply.to_string());
    let mut reservation = Reservation::default();
    Ok(reservation.grow(queue + reply.max(USUAL_REPLY_BYTES)).map(|()| reservation)?)
}

/// Gives 0, or an `errno`.
unsafe extern "C" fn connect<C: Context>(
    socket: c_int,
    address: *const libc::sockaddr,
    length: c_int,
    _broker: *const c_char,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the crate makes the client's context its opaque pointer, and keeps it until the client's threads have
    // ended. librdkafka vouches for the socket and the address.
    let outcome = unsafe {
        (*context.cast::<C>()).complaints().adopt_this_thread();
        libc::connect(socket, address, length as libc::socklen_t)
    };
    match io::Error::last_os_error().raw_os_error() {
        Some(number) if outcome != 0 && number != libc::EINPROGRESS => number,
        _ => 0,
    }
}
