//! Finds the separators and line breaks that lie outside quotes, 64 bytes at a time.
//!
//! A quote opens a cell only at its start, so `5" nail` is ordinary text. A block in which every quote opens or
//! closes a cell needs only arithmetic on bit masks; any other block is walked byte by byte.

use wide::bytemuck::cast;
use wide::u8x16;

use super::{CONTROL_Z, Dialect};

pub const BLOCK: usize = 64;

/// A bit for each byte of a block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks {
    /// Separators, CR and LF, outside quotes.
    pub delimiters: u64,
    /// The first byte of every line break.
    pub breaks: u64,
    /// The breaks that end a row.
    pub ends: u64,
    /// Text after a closing quote.
    pub strays: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Bare,
    /// The cell has nothing but spaces so far.
    Start,
    /// After a quote that closes the cell, unless another follows.
    Closed,
    Quoted,
    /// After a closing quote and spaces.
    Padded,
    EscapedBare,
    EscapedQuoted,
    /// An LF here belongs to the escaped CR before it.
    EscapedReturn,
}

#[derive(Debug, Clone)]
pub struct Scanner {
    dialect: Dialect,
    state: State,
    after_return: bool,
}

impl Scanner {
    /// At the start of a row.
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, state: State::Start, after_return: false }
    }

    pub fn is_in_quotes(&self) -> bool {
        matches!(self.state, State::Quoted | State::EscapedQuoted)
    }

    pub fn is_after_return(&self) -> bool {
        self.after_return
    }

    #[inline(always)]
    pub fn block(&mut self, block: &[u8; BLOCK]) -> Marks {
        let lanes: [u8x16; 4] = cast(*block);
        let (feeds, returns) = (find(&lanes, b'\n'), find(&lanes, b'\r'));
        let quotes = if let Some(quote) = self.dialect.quote { find(&lanes, quote) } else { 0 };
        let escapes = if let Some(escape) = self.dialect.escape { find(&lanes, escape) } else { 0 };
        let was = |state| u64::from(self.state == state);

        let inside = running_parity(quotes) ^ was(State::Quoted).wrapping_neg();
        let delimiters = (find(&lanes, self.dialect.separator) | feeds | returns) & !inside;
        let (openers, closers) = (quotes & inside, quotes & !inside);
        let after_closers = closers << 1 | was(State::Closed);
        let early = after_closers & !(delimiters | quotes);
        let late = openers & !(delimiters << 1 | was(State::Start) | after_closers);
        if early | late | escapes != 0 || self.state > State::Quoted {
            return self.bytes(block);
        }

        let breaks = returns | feeds & !(returns << 1 | u64::from(self.after_return));
        let last = ((delimiters | inside) >> 63) | ((closers | inside) >> 63 << 1);
        let mut state = [State::Bare, State::Start, State::Closed, State::Quoted][last as usize];
        if block[BLOCK - 1] == b' ' && state == State::Bare {
            let spaces = find(&lanes, b' ').leading_ones();
            let starts_cell = delimiters.checked_shl(spaces).map_or(was(State::Start), |rest| rest >> 63);
            state = if starts_cell == 1 { State::Start } else { State::Bare };
        }
        (self.state, self.after_return) = (state, returns >> 63 == 1);
        Marks { delimiters, breaks, ends: breaks & !inside, strays: 0 }
    }

    /// At most a block.
    #[inline(never)]
    pub fn bytes(&mut self, bytes: &[u8]) -> Marks {
        let (mut marks, Dialect { separator, quote, escape }) = (Marks::default(), self.dialect);
        for (at, &byte) in bytes.iter().enumerate() {
            let (bit, is_quote, is_escape) = (1 << at, Some(byte) == quote, Some(byte) == escape);
            if byte == b'\r' || byte == b'\n' && !self.after_return {
                marks.breaks |= bit;
            }
            self.after_return = byte == b'\r';
            self.state = match self.state {
                State::Quoted if is_quote => State::Closed,
                State::Quoted if is_escape => State::EscapedQuoted,
                State::Quoted | State::EscapedQuoted => State::Quoted,
                State::EscapedBare if byte == b'\r' => State::EscapedReturn,
                State::EscapedBare => State::Bare,
                State::EscapedReturn if byte == b'\n' => State::Bare,
                _ if byte == separator || byte == b'\n' || byte == b'\r' => {
                    marks.delimiters |= bit;
                    State::Start
                }
                State::Start | State::Closed if is_quote => State::Quoted,
                State::Start if byte == b' ' => State::Start,
                State::Closed | State::Padded if byte == b' ' || byte == CONTROL_Z => State::Padded,
                State::Closed | State::Padded => {
                    marks.strays |= bit;
                    State::Bare
                }
                _ if is_escape => State::EscapedBare,
                _ => State::Bare,
            };
        }
        Marks { ends: marks.breaks & marks.delimiters, ..marks }
    }
}

#[inline(always)]
fn find(lanes: &[u8x16; 4], byte: u8) -> u64 {
    let wanted = u8x16::splat(byte);
    let bits = |lane: u8x16| u64::from(lane.simd_eq(wanted).to_bitmask());
    bits(lanes[0]) | bits(lanes[1]) << 16 | bits(lanes[2]) << 32 | bits(lanes[3]) << 48
}

/// Each bit is whether an odd number are set up to and including it.
#[inline(always)]
fn running_parity(mut bits: u64) -> u64 {
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    bits ^ bits << 32
}
