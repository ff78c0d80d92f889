//! Where rows and cells begin and end, whatever they mean.

mod cut;
mod dialect;
pub mod guard;
mod scan;
mod text;
mod tile;

pub use cut::Cutter;
pub use dialect::{Dialect, SEPARATORS, Stray, character, is_usable, separator};
pub use text::{Text, not_utf8, require_utf8};
pub use tile::{Row, Tile};

pub const MAX_ROW_BYTES: usize = 16 << 20;
/// What DOS programs end a file with.
pub const CONTROL_Z: u8 = 0x1a;
