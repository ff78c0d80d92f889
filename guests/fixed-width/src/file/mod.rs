//! Files of any framing, with their headers and trailers.
//!
//! `stream` finds the records as the bytes arrive, by the rules in `cut` and `prefix`. Where totals are to be
//! checked, `survey` sees them all first. `chunks` then gathers them for the decoder.

mod chunks;
mod cut;
mod prefix;
mod stream;
mod survey;
mod suspect;

pub use chunks::{Chunker, records_of};
pub use cut::{is_blank, is_end_mark, line_break, may_be_mark, unwrap_message};
pub use prefix::{block_descriptor, write_prefix};
