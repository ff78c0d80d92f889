//! What sources, sinks and the pipeline say to each other: positions, spans of records, and the
//! acknowledgements that let a position advance.

mod group;
mod ledger;
mod position;
mod sink;
mod source;
mod span;
mod tally;

pub use group::{Group, Standing};
pub use ledger::{Lease, Ticket, Witness};
pub use position::{FileMark, Partition, Position, Stamp};
pub use sink::{Awaited, Delivery, Ending, Inbox, Mail, Packed, Sink};
pub use source::{Content, Feed, Item, Source, Unit};
pub use span::{Locator, Span};
pub use tally::{Counter, Rejections, SinkTally, Tally};
