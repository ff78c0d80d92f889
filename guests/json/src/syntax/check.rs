//! Passes over a value of any shape, and finds its faults.

use std::collections::HashSet;
use std::hash::BuildHasher;

use cofferdam_spelling::quote::quote;
use foldhash::fast::FixedState;

use super::{Next, Parsed, Plain, Problem, Text, expected, is_space, not_finite, skip_number, string};

pub const MAX_NESTING: usize = 1000;

/// What a value may hold that a record may not.
#[derive(Clone, Copy)]
pub struct Rigour {
    pub allows_duplicates: bool,
    pub allows_lone_surrogates: bool,
    pub allows_not_finite: bool,
    pub max_nesting: usize,
}

impl Rigour {
    pub const STRICT: Self = Self {
        allows_duplicates: false,
        allows_lone_surrogates: false,
        allows_not_finite: false,
        max_nesting: MAX_NESTING,
    };
    /// Enough to find where the value ends.
    pub const LAX: Self = Self {
        allows_duplicates: true,
        allows_lone_surrogates: true,
        allows_not_finite: true,
        max_nesting: usize::MAX,
    };
}

/// Keeps its stacks from one value to the next, for their memory.
#[derive(Default)]
pub struct Checker {
    /// The closing bracket of each open array or object.
    open: Vec<u8>,
    /// For each open object, where its keys start in `keys`.
    marks: Vec<usize>,
    /// The hash and the position of each key of the open objects.
    keys: Vec<(u64, usize)>,
    scratch: Vec<u8>,
}

impl Checker {
    #[inline]
    pub fn skip(&mut self, text: Text, at: usize, rigour: Rigour) -> Parsed {
        match text.byte(at) {
            b'[' | b'{' => self.skip_nested(text, at, rigour),
            _ => skip_scalar(text, at, rigour),
        }
    }

    /// Checks that the text is one value and no more.
    pub fn check_record(&mut self, text: Text, rigour: Rigour) -> Parsed<()> {
        self.forget_keys();
        let end = self.skip(text, text.value_start(), rigour)?;
        if text.ends_at(end) { Ok(()) } else { Err(Problem::Trailing.at(text.skip_space(end))) }
    }

    /// Without recursion, so that no depth can overflow the stack.
    #[inline(never)]
    fn skip_nested(&mut self, text: Text, mut at: usize, rigour: Rigour) -> Parsed {
        self.open.clear();
        self.marks.clear();
        loop {
            let mut next = match text.byte(at) {
                _ if self.open.len() > rigour.max_nesting => return Err(Problem::TooDeep.at(at)),
                bracket @ (b'[' | b'{') => {
                    // In ASCII, each closing bracket is two after its opening one.
                    self.open.push(bracket + 2);
                    if bracket == b'{' && !rigour.allows_duplicates {
                        self.marks.push(self.mark());
                    }
                    text.first_item(at, bracket + 2)
                }
                _ => text.next_item(skip_scalar(text, at, rigour)?, self.open[self.open.len() - 1])?,
            };
            at = loop {
                let end = match next {
                    Next::Item(at) => break at,
                    Next::End(end) => end,
                };
                if self.open.pop() == Some(b'}')
                    && let Some(mark) = self.marks.pop()
                {
                    self.compare_keys(text, mark)?;
                }
                let Some(&close) = self.open.last() else { return Ok(end) };
                next = text.next_item(end, close)?;
            };
            if self.open.last() == Some(&b'}') {
                string::require_key(text, at)?;
                at = text.skip_colon(match rigour.allows_duplicates {
                    true => string::skip(text, at, rigour.allows_lone_surrogates)?,
                    false => self.note_key(text, at)?,
                })?;
            }
        }
    }

    /// Drops the keys that a record with a fault left behind.
    #[inline]
    pub fn forget_keys(&mut self) {
        self.keys.clear();
    }

    /// Starts an object, for [`Self::compare_keys`].
    #[inline]
    pub fn mark(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn note_key(&mut self, text: Text, at: usize) -> Parsed {
        let (key, end) = string::key(text, at, &mut self.scratch)?;
        self.keys.push((FixedState::default().hash_one(key), at));
        Ok(end)
    }

    /// Checks that the keys noted since `mark` differ, and forgets them.
    pub fn compare_keys(&mut self, text: Text, mark: usize) -> Parsed<()> {
        let keys = &mut self.keys[mark..];
        // In a small object, a few bits of each hash mostly settle it.
        let bits = keys.iter().fold(0_u64, |bits, (hash, _)| bits | 1 << (hash % 64));
        if bits.count_ones() as usize != keys.len() {
            keys.sort_unstable();
            if keys.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                let mut seen = HashSet::new();
                for &(_, at) in &*keys {
                    let (key, _) = string::content(text, at, &mut self.scratch)?;
                    if !seen.insert(key.to_vec()) {
                        return Err(Problem::Duplicate(quote(key)).at(at));
                    }
                }
            }
        }
        self.keys.truncate(mark);
        Ok(())
    }
}

#[inline]
fn skip_scalar(text: Text, at: usize, rigour: Rigour) -> Parsed {
    let end = match text.byte(at) {
        b'"' => return string::skip(text, at, rigour.allows_lone_surrogates),
        b't' => text.after(at, b"true"),
        b'f' => text.after(at, b"false"),
        b'n' => text.after(at, b"null"),
        _ => Plain::read(text, at).map(|plain| plain.end),
    };
    end.map_or_else(|| skip_rare_scalar(text, at, rigour), Ok)
}

#[inline(never)]
fn skip_rare_scalar(text: Text, at: usize, rigour: Rigour) -> Parsed {
    match (not_finite(text, at), text.byte(at)) {
        (Some((_, end)), _) if rigour.allows_not_finite => Ok(end),
        (Some(_), _) => Err(expected("a finite number, since only a float column holds others,", at)),
        (None, b'-' | b'0'..=b'9') => skip_number(text, at),
        (None, _) => Err(expected("a value", at)),
    }
}

/// Appends a value that was checked, without the white space between its tokens.
pub fn compact(text: Text, mut at: usize, end: usize, out: &mut Vec<u8>) -> Parsed<()> {
    let bytes = text.bytes();
    // Unlike a search, this compiles to SIMD.
    if bytes[at..end].iter().fold(u8::MAX, |least, &byte| least.min(byte)) <= b' ' {
        let mut kept = at;
        while at < end {
            match bytes[at] {
                b'"' => at = string::skip(text, at, true)?,
                byte if is_space(byte) => {
                    out.extend_from_slice(&bytes[kept..at]);
                    at = text.skip_space(at);
                    kept = at;
                }
                _ => at += 1,
            }
        }
        at = kept;
    }
    out.extend_from_slice(&bytes[at..end]);
    Ok(())
}
