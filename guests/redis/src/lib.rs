//! The `redis` sink: each record becomes an entry of a Redis stream. See `docs/redis.md`.

mod connection;

use std::borrow::Cow;

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{
    DataType, Description, Endpoints, Error, Kind, Payload, Receipt, Reject, Result, Secret, Sink, Socket,
    SourceRange, Tls,
};
use redis_protocol::resp2::types::OwnedFrame;

use crate::connection::Commands;

/// How much is sent before the replies are read.
const ROUND_BYTES: usize = 1 << 20;
const EXAMPLE: &str = r#"{
    "options": { "address": ["tcp://redis.example:6379"], "stream": "events" },
    "replies": [{ "when": "TYPE", "body": "+none\r\n" }, { "when": "XADD", "body": "$3\r\n1-1\r\n" }]
}"#;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redis {
    /// `tcp://HOST:PORT` or `tls://HOST:PORT`. In a cluster, the node that has the stream.
    address: Endpoints,
    /// The stream's key.
    stream: String,
    /// The user for `AUTH`. It needs a `password`.
    username: Option<String>,
    /// The password for `AUTH`. It is read at the start, so a new one needs a restart.
    password: Option<Secret>,
    /// The database's number.
    #[serde(default)]
    database: u32,
    /// Counts a write only once `WAITAOF` has it in the append-only file, which needs Redis 7.2 and
    /// `appendonly yes`. Without it, a crash of Redis can lose what it had acknowledged.
    #[serde(default)]
    wait_for_disk: bool,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
}

pub struct Write {
    socket: Socket,
    unsent: Commands,
    pushed: usize,
    rejects: Vec<Reject>,
}

impl Redis {
    fn socket(&self) -> Result<Socket> {
        let (mut socket, mut greeting) = (Socket::connect(&self.address.0[0])?, Commands::default());
        if !socket.is_reused() {
            if let Some(Secret(password)) = &self.password {
                let words = ["AUTH"].into_iter().chain(self.username.as_deref()).chain([password.as_str()]);
                greeting.push(&Vec::from_iter(words));
            }
            if self.database != 0 {
                greeting.push(&["SELECT", &self.database.to_string()]);
            }
            greeting.exchange(&mut socket)?;
        }
        Ok(socket)
    }
}

impl Write {
    fn send(&mut self) -> Result<()> {
        let replies = std::mem::take(&mut self.unsent).exchange(&mut self.socket)?;
        match replies.iter().all(|reply| matches!(reply, OwnedFrame::BulkString(_))) {
            true => Ok(()),
            false => Err(Error::fatal("Redis gave no id for an entry")),
        }
    }
}

/// Names and values in turn. A stream has no null, so such a field is left out.
fn entry(input: &Payload, index: usize) -> Vec<Cow<'_, [u8]>> {
    let rows = match input.content() {
        Err(rows) => rows,
        Ok(messages) => {
            let key = messages.keys.as_ref().and_then(|keys| keys.nullable_bytes(index));
            let fields = [("key", key), ("value", messages.values.nullable_bytes(index))].into_iter();
            return fields
                .filter_map(|(name, value)| Some([name.as_bytes().into(), value?.into()]))
                .flatten()
                .collect();
        }
    };
    let present =
        rows.fields().filter(|(field, column)| field.data_type != DataType::Null && !column.is_null(index));
    present
        .flat_map(|(field, column)| {
            let value = match field.data_type {
                DataType::Text | DataType::Bytes => column.bytes(index).into(),
                DataType::FixedBytes(width) => column.fixed(index, width as usize).into(),
                _ => {
                    let mut text = Vec::new();
                    write_value(&mut text, field, column, index);
                    text.into()
                }
            };
            [field.name.as_bytes().into(), value]
        })
        .collect()
}

impl Sink for Redis {
    type Options = Self;
    type Write = Write;

    fn describe() -> Description {
        use Kind::{Avro, Flatbuffer, Json, Protobuf, Raw, Rows, Text};
        Description::new("redis", env!("CARGO_PKG_VERSION"), "Adds records to a Redis stream")
            .accepts(&[Rows, Raw, Text, Json, Avro, Protobuf, Flatbuffer])
            .reads_metadata()
            .ordered()
            .example(EXAMPLE)
    }

    fn open(options: Self) -> Result<Self> {
        match (&options.address.0[..], &options.username, &options.password) {
            (_, Some(_), None) => Err(Error::bad_option("username", "it needs a `password`")),
            ([address], ..) if !address.starts_with("http") => Ok(options),
            _ => Err(Error::bad_option(
                "address",
                "give one address, as `tcp://HOST:PORT` or `tls://HOST:PORT`",
            )),
        }
    }

    fn connect(&mut self) -> Result<()> {
        let (mut socket, mut question) = (self.socket()?, Commands::default());
        question.push(&["TYPE", &self.stream]);
        match &question.exchange(&mut socket)?[0] {
            OwnedFrame::SimpleString(kind) if kind == b"none" || kind == b"stream" => socket.release(),
            _ => return Err(Error::bad_option("stream", "this key holds something other than a stream")),
        }
        Ok(())
    }

    fn begin(&mut self, _: Vec<SourceRange>, _: String) -> Result<Write> {
        Ok(Write { socket: self.socket()?, unsent: Commands::default(), pushed: 0, rejects: Vec::new() })
    }

    fn push(&mut self, write: &mut Write, input: Payload) -> Result<()> {
        for index in 0..input.len() {
            let mut words = entry(&input, index);
            if words.is_empty() {
                write
                    .rejects
                    .push(Reject::new(write.pushed + index, "all of it is null, and an entry needs a field"));
                continue;
            }
            words.splice(..0, ["XADD", &self.stream, "*"].map(|word| Cow::Borrowed(word.as_bytes())));
            write.unsent.push(&words);
            if write.unsent.size() >= ROUND_BYTES {
                write.send()?;
            }
        }
        write.pushed += input.len();
        Ok(())
    }

    fn finish(&mut self, mut write: Write) -> Result<Receipt> {
        write.send()?;
        if self.wait_for_disk {
            // It waits without end, and the host's timeout bounds that.
            write.unsent.push(&["WAITAOF", "1", "0", "0"]);
            let replies = write.unsent.exchange(&mut write.socket)?;
            if !matches!(&replies[0], OwnedFrame::Array(counts) if counts.first() == Some(&OwnedFrame::Integer(1)))
            {
                return Err(Error::retry("Redis has not written the entries to disk"));
            }
        }
        write.socket.release();
        Ok(Receipt { written: (write.pushed - write.rejects.len()) as u32, rejects: write.rejects })
    }
}

cofferdam_sdk::export_sink!(Redis);
