//! Stores of a fixed width through a raw cursor. Each returns the cursor after the value, and may
//! write past it.

use crate::wire::{SLACK, copy_short, zigzag};

/// How far [`copy`] may read and write past the end.
pub const COPY_SLACK: usize = 4 * SLACK;

/// # Safety
/// `to` must have room for `N` bytes.
#[inline(always)]
pub unsafe fn put<const N: usize>(to: *mut u8, bytes: [u8; N]) -> *mut u8 {
    // SAFETY: the caller vouches for the room.
    unsafe {
        to.cast::<[u8; N]>().write(bytes);
        to.add(N)
    }
}

/// # Safety
/// `from` must be readable and `to` writable for `length + COPY_SLACK` bytes, without overlap.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) -> *mut u8 {
    // SAFETY: no step starts past `length`, and none is longer than `COPY_SLACK`.
    unsafe {
        if length <= SLACK {
            copy_short(from, to);
        } else if length > 8 * COPY_SLACK {
            from.copy_to_nonoverlapping(to, length);
        } else {
            let mut done = 0;
            while done < length {
                let (from, to) = (from.add(done), to.add(done));
                copy_short(from, to);
                copy_short(from.add(SLACK), to.add(SLACK));
                copy_short(from.add(2 * SLACK), to.add(2 * SLACK));
                copy_short(from.add(3 * SLACK), to.add(3 * SLACK));
                done += COPY_SLACK;
            }
        }
        to.add(length)
    }
}

/// # Safety
/// `to` must have room for 8 bytes.
#[inline(always)]
pub unsafe fn put_int(to: *mut u8, value: i32) -> *mut u8 {
    // SAFETY: the caller vouches for the room, and 32 bits are under 56.
    unsafe { put_varint(to, u64::from(((value << 1) ^ (value >> 31)) as u32)) }
}

/// # Safety
/// `to` must have room for 16 bytes.
#[inline(always)]
pub unsafe fn put_long(to: *mut u8, value: i64) -> *mut u8 {
    let bits = zigzag(value);
    // SAFETY: the caller vouches for two stores of 8 bytes.
    unsafe {
        if bits < 1 << 56 {
            return put_varint(to, bits);
        }
        put_varint(put(to, (septets(bits) | CONTINUED).to_le_bytes()), bits >> 56)
    }
}

const CONTINUED: u64 = 0x8080_8080_8080_8080;

/// Writes a number under 2^56 without a branch.
///
/// # Safety
/// `to` must have room for 8 bytes.
#[inline(always)]
unsafe fn put_varint(to: *mut u8, bits: u64) -> *mut u8 {
    let spread = septets(bits);
    let unused_bits = (spread | 1).leading_zeros() & !7;
    // SAFETY: the caller vouches for the room, and the cursor moves by 8 at most.
    unsafe {
        put(to, (spread | CONTINUED >> 8 >> unused_bits).to_le_bytes());
        to.add(8 - unused_bits as usize / 8)
    }
}

/// The low 56 bits, seven to a byte.
#[inline(always)]
fn septets(bits: u64) -> u64 {
    let halves = bits & 0x0fff_ffff | (bits & 0x00ff_ffff_f000_0000) << 4;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    quarters + (quarters & 0x3f80_3f80_3f80_3f80)
}
