//! Commands and their replies, over a pooled socket.

use cofferdam_sdk::{Error, Result, Socket};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

/// The refusals that pass by themselves, or once an operator has made room.
const OUTAGES: [&str; 8] =
    ["LOADING", "BUSY", "READONLY", "OOM", "MASTERDOWN", "MISCONF", "NOREPLICAS", "TRYAGAIN"];

/// Commands that go out together.
#[derive(Default)]
pub struct Commands {
    bytes: Vec<u8>,
    count: usize,
}

impl Commands {
    /// Each word stands behind its length, so that no value can end it.
    pub fn push(&mut self, words: &[impl AsRef<[u8]>]) {
        self.bytes.extend(format!("*{}\r\n", words.len()).as_bytes());
        for word in words.iter().map(AsRef::as_ref) {
            self.bytes.extend(format!("${}\r\n", word.len()).as_bytes());
            self.bytes.extend(word);
            self.bytes.extend(b"\r\n");
        }
        self.count += 1;
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Gives a reply for each. After an error, the socket must not be used again.
    pub fn exchange(&self, socket: &mut Socket) -> Result<Vec<OwnedFrame>> {
        if self.count > 0 {
            socket.write(&self.bytes)?;
        }
        let (mut replies, mut received, mut used) = (Vec::with_capacity(self.count), Vec::new(), 0);
        let not_redis = |_| Error::fatal("the server does not speak Redis's protocol; check `address`");
        while replies.len() < self.count {
            match decode(&received[used..]).map_err(not_redis)? {
                Some((OwnedFrame::Error(words), _)) => return Err(refusal(&words)),
                Some((reply, length)) => {
                    used += length;
                    replies.push(reply);
                }
                None => match socket.read()? {
                    more if more.is_empty() => return Err(Error::retry("Redis has closed the connection")),
                    more => received.extend(more),
                },
            }
        }
        Ok(replies)
    }
}

fn refusal(words: &str) -> Error {
    let message = format!("Redis answers: {words}");
    match words.split(' ').next().unwrap_or_default() {
        code if OUTAGES.contains(&code) || words.contains("max number of clients") => Error::Retry(message),
        "MOVED" | "ASK" => {
            Error::Fatal(message + "; in a cluster, `address` must be the node that has the stream")
        }
        "NOAUTH" | "WRONGPASS" => Error::Fatal(message + " Check `username` and `password`."),
        _ => Error::Fatal(message),
    }
}
