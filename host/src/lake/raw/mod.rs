//! The raw lane: the source's messages, unchanged, in a sink that can be read back. `docs/raw-lane.md` gives the
//! format.

mod archive;
mod rows;
mod segment;
mod verified;

pub use archive::{Archive, Found, Run};
pub use rows::{READ_AT, lane_rows, lane_schema};
pub use segment::{Contents, Extent, Segment};
pub use verified::VerifiedSink;
