//! The Iggy source and sink.
//!
//! They use the `iggy` crate's TCP client alone. Its consumer and producer commit, retry and reconnect
//! by rules of their own, and put all requests on one connection.
//!
//! Iggy lets only the connection that joined a group poll and store in the group's name. So one
//! connection is the member and stores offsets, one watches the topics' ends, and a pool polls
//! explicit offsets in no group's name.

mod assignment;
mod gather;
mod ghosts;
mod group;
mod log;
mod member;
mod outgoing;
mod pool;
mod reader;
mod sink;
mod source;
mod topic;
mod trail;
mod watcher;

pub use group::IggyGroup;
pub use sink::IggySink;
pub use source::IggySource;
