//! The decoder's inner loop: the common ops, in their common cases.
//!
//! It makes no call and no error, and so keeps its few variables in registers. At anything else (a
//! fault, a full buffer, a long value, a rare op) it stops, and leaves that one step to the machine.

use super::cursor::Cursor;
use super::program::{Filler, Op, Step};
use super::table::Buffers;
use crate::wire::{SLACK, copy_short, unzigzag};

/// Runs from step `next`, and returns the first step that it did not take.
#[inline(never)]
pub fn sprint(steps: &[Step], mut next: usize, input: &mut Cursor, buffers: &mut [Buffers]) -> usize {
    let mut at = *input;
    // Each turn of a loop checks the deadline, and each copy of the dispatch is predicted by itself.
    macro_rules! step {
        () => {
            let Some(after) = take_step(steps, next, at, buffers) else { break };
            (next, at) = after;
        };
    }
    while let Some(after) = take_step(steps, next, at, buffers) {
        (next, at) = after;
        step!();
        step!();
        step!();
    }
    *input = at;
    next
}

/// Returns the next step and the cursor, or `None` with nothing changed.
#[inline(always)]
fn take_step<'a>(
    steps: &[Step],
    index: usize,
    input: Cursor<'a>,
    buffers: &mut [Buffers],
) -> Option<(usize, Cursor<'a>)> {
    let Step { op, slot } = steps.get(index)?;
    let own = buffers.get_mut(*slot)?;
    let [first] = *input.peek();
    let mut next = index + 1;
    let after = match *op {
        Op::Boolean if first <= 1 => {
            let after = input.advanced(1)?;
            push(&mut own.values, first)?;
            after
        }
        Op::Int => {
            let (bits, after) = input.short_varint().filter(|(bits, _)| bits >> 32 == 0)?;
            put(&mut own.values, (unzigzag(bits) as i32).to_le_bytes(), 4)?;
            after
        }
        Op::Long => {
            let (bits, after) = input.short_varint()?;
            put(&mut own.values, unzigzag(bits).to_le_bytes(), 8)?;
            after
        }
        Op::Float => {
            let after = input.advanced(4)?;
            put::<4>(&mut own.values, *input.peek(), 4)?;
            after
        }
        Op::Double => {
            let after = input.advanced(8)?;
            put::<8>(&mut own.values, *input.peek(), 8)?;
            after
        }
        Op::Text | Op::Bytes => {
            let (length, content) = (small_count(first)?, input.advanced(1)?);
            let after = content.advanced(length)?;
            let values = &mut own.values;
            if room(values) < 2 * SLACK {
                return None;
            }
            push(&mut own.offsets, (values.len() + length) as u32)?;
            // SAFETY: `peek` gives `SLACK` bytes, and `values` has room for twice that, which covers
            // a small count.
            unsafe {
                let to = values.as_mut_ptr().add(values.len());
                copy_short(content.peek::<SLACK>().as_ptr(), to);
                if length > SLACK
                    && let Some(rest) = content.advanced(SLACK)
                {
                    copy_short(rest.peek::<SLACK>().as_ptr(), to.add(SLACK));
                }
                values.set_len(values.len() + length);
            }
            after
        }
        Op::Symbol(ref indexes) => {
            let (index, after) = (indexes.get(small_count(first)?)?.as_ref().ok()?, input.advanced(1)?);
            put(&mut own.values, index.to_le_bytes(), 4)?;
            after
        }
        Op::Present => {
            push(&mut own.present, 1)?;
            input
        }
        Op::Optional { null, filler, end } if first & !2 == 0 && room(&own.present) > 0 => {
            let (is_null, after) = (first == null * 2, input.advanced(1)?);
            if is_null {
                match filler {
                    Filler::Zeros(width) => put(&mut own.values, [0; 16], width.into())?,
                    Filler::Offset => {
                        own.offsets.last().copied().and_then(|last| push(&mut own.offsets, last))?
                    }
                    Filler::Large => return None,
                }
                next = end;
            }
            push(&mut own.present, u8::from(!is_null))?;
            after
        }
        Op::Jump { to } => {
            next = to;
            input
        }
        Op::BeginEntries { end, weightless: false } => {
            let (bits, after) = input.short_varint()?;
            let count = bits.rotate_right(1);
            if count > after.remaining() as u64 {
                return None;
            }
            let last = *own.offsets.last()?;
            push(&mut own.offsets, last + count as u32)?;
            own.entries_left = count as u32;
            if count == 0 {
                next = end;
            }
            after
        }
        Op::NextEntry { body, .. } if own.entries_left > 1 => {
            own.entries_left -= 1;
            next = body;
            input
        }
        Op::NextEntry { .. } if first == 0 => input.advanced(1)?,
        _ => return None,
    };
    Some((next, after))
}

/// A number from 0 to 63, which is all that one byte holds.
#[inline(always)]
fn small_count(byte: u8) -> Option<usize> {
    (byte & 0x81 == 0).then_some(usize::from(byte >> 1))
}

#[inline(always)]
fn room<T>(buffer: &Vec<T>) -> usize {
    buffer.capacity() - buffer.len()
}

#[inline(always)]
fn push<T>(buffer: &mut Vec<T>, value: T) -> Option<()> {
    buffer.spare_capacity_mut().first_mut()?.write(value);
    // SAFETY: that element was just written.
    unsafe { buffer.set_len(buffer.len() + 1) };
    Some(())
}

/// Appends the first `length` of `bytes`, with one store.
#[inline(always)]
fn put<const N: usize>(buffer: &mut Vec<u8>, bytes: [u8; N], length: usize) -> Option<()> {
    if room(buffer) < N || length > N {
        return None;
    }
    // SAFETY: there is room for `N` bytes, and no more than those become part of the buffer.
    unsafe {
        buffer.as_mut_ptr().add(buffer.len()).cast::<[u8; N]>().write(bytes);
        buffer.set_len(buffer.len() + length);
    }
    Some(())
}
