//! Avro's binary primitives, in their plain form. The hot loops have their own.

/// The most bytes that one [`copy_short`] moves, and so the slack that its buffers need.
pub const SLACK: usize = 32;

pub const MAX_VARINT_BYTES: usize = 10;

#[inline(always)]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn write_long(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Copies [`SLACK`] bytes with vector moves. A copy of variable length would be a call out of
/// WebAssembly, which costs more than a short value does.
///
/// # Safety
/// `from` must be readable and `to` writable for `SLACK` bytes.
#[inline(always)]
pub unsafe fn copy_short(from: *const u8, to: *mut u8) {
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    type Lane = std::arch::wasm32::v128;
    #[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
    type Lane = u128;

    let (from, to) = (from.cast::<Lane>(), to.cast::<Lane>());
    // SAFETY: two lanes are `SLACK` bytes, which the caller vouches for.
    unsafe {
        let (first, second) = (from.read_unaligned(), from.add(1).read_unaligned());
        to.write_unaligned(first);
        to.add(1).write_unaligned(second);
    }
}
