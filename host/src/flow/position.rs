//! How far a partition has been delivered. These types are stored, in commit records.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::terminal::one_line;

/// A file is one partition.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Partition {
    /// The path, from the pipeline file's folder.
    File(String),
    /// Of Kafka.
    Topic(String, i32),
    Iggy {
        stream: String,
        topic: String,
        index: i32,
    },
    /// All that a source's component gives, by the component's name.
    Service(String),
    /// One run's dead letters. They are delivered at least once, so no position is stored for them.
    DeadLetters,
}

impl Partition {
    /// What its position is stored under.
    pub fn key(&self) -> String {
        match self {
            Self::File(path) => format!("file:{path}"),
            Self::Topic(topic, index) => format!("kafka:{topic}:{index}"),
            Self::Iggy { stream, topic, index } => {
                // Iggy's names may hold colons.
                let [stream, topic] =
                    [stream, topic].map(|name| name.replace('%', "%25").replace(':', "%3A"));
                format!("iggy:{stream}:{topic}:{index}")
            }
            Self::Service(name) => format!("source:{name}"),
            Self::DeadLetters => "dead-letters".to_owned(),
        }
    }

    /// Whether a position under this key is a log's own.
    pub fn is_log_key(key: &str) -> bool {
        key.starts_with("kafka:") || key.starts_with("iggy:")
    }

    /// From the columns that name it in the raw lane and in dead letters.
    pub fn of_log(stream: Option<&str>, topic: &str, index: i32) -> Self {
        match stream {
            Some(stream) => Self::Iggy { stream: stream.to_owned(), topic: topic.to_owned(), index },
            None => Self::Topic(topic.to_owned(), index),
        }
    }

    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::Topic(topic, _) | Self::Iggy { topic, .. } => Some(topic),
            Self::File(_) | Self::Service(_) | Self::DeadLetters => None,
        }
    }

    /// By the topic's name, or in Iggy also by `STREAM/TOPIC`.
    pub fn is_of_topic(&self, name: &str) -> bool {
        let in_stream = self.stream().and_then(|stream| name.strip_prefix(stream)?.strip_prefix('/'));
        self.topic().is_some_and(|topic| topic == name || Some(topic) == in_stream)
    }

    pub fn stream(&self) -> Option<&str> {
        if let Self::Iggy { stream, .. } = self { Some(stream) } else { None }
    }

    pub fn index(&self) -> i32 {
        match self {
            Self::Topic(_, index) | Self::Iggy { index, .. } => *index,
            Self::File(_) | Self::Service(_) | Self::DeadLetters => 0,
        }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if path == "-" => f.write_str("standard input"),
            Self::File(path) => f.write_str(&one_line(path, 1000)),
            Self::Topic(topic, index) => write!(f, "topic {topic}, partition {index}"),
            Self::Iggy { stream, topic, index } => {
                write!(
                    f,
                    "stream {}, topic {}, partition {index}",
                    one_line(stream, 255),
                    one_line(topic, 255)
                )
            }
            Self::Service(name) => write!(f, "source `{}`", one_line(name, 255)),
            Self::DeadLetters => f.write_str("dead letters"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The next record: a log's offset, or the count of the records before it.
    pub offset: u64,
    /// Tells apart sources of one name: a topic's id, or for input that is not remembered, the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileMark>,
    /// What a source's component goes on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// What a file held up to a position. A later run goes on from there only if it still does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMark {
    /// Counted after unpacking.
    pub bytes: u64,
    /// The XXH3-128 of those bytes.
    pub digest: String,
    pub finished: bool,
    /// While this stays the same, a finished file need not be read to know that it is unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Stamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub inode: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
    /// Unlike `modified`, no tool can set it back.
    pub changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { size: file.size(), inode: file.ino(), modified, changed }
    }
}

impl From<&ObjectMeta> for Stamp {
    /// An object has no inode, so a digest of its tag stands there.
    fn from(object: &ObjectMeta) -> Self {
        let modified = (object.last_modified.timestamp(), 0);
        let inode = XxHash3_128::oneshot(object.e_tag.as_deref().unwrap_or_default().as_bytes()) as u64;
        Self { size: object.size, inode, modified, changed: modified }
    }
}

impl Position {
    pub fn in_log(offset: u64, identity: Option<String>) -> Self {
        Self { offset, identity, ..Self::default() }
    }

    /// Whether the two may be positions in one and the same log.
    pub fn is_akin(&self, identity: &Option<String>) -> bool {
        self.identity.is_none() || identity.is_none() || self.identity == *identity
    }

    /// Whether it is worth storing even without new records.
    pub fn says_more_than_its_offset(&self) -> bool {
        self.is_finished_file() || self.cursor.is_some()
    }

    pub fn is_finished_file(&self) -> bool {
        self.file.as_ref().is_some_and(|mark| mark.finished)
    }
}
