//! Strings. Each function starts on the opening quote.

use wide::u8x16;

use super::{Fault, Parsed, Problem, Text, expected};

/// How many bytes come before a quote, a backslash or a control character; 16 if all do.
#[inline(always)]
fn ordinary_bytes(block: u8x16) -> usize {
    let special = block.simd_eq(u8x16::splat(b'"'))
        | block.simd_eq(u8x16::splat(b'\\'))
        | block.simd_lt(u8x16::splat(b' '));
    (special.to_bitmask() | 1 << 16).trailing_zeros() as usize
}

/// Copies whole blocks and takes back the excess, since a copy of any other length is a call out of
/// WebAssembly.
#[inline(always)]
fn copy_block(text: Text, at: usize, out: &mut Vec<u8>) -> usize {
    let (block, length) = (text.block(at), out.len());
    let count = ordinary_bytes(block);
    out.extend_from_slice(block.as_array());
    out.truncate(length + count);
    count
}

/// Appends the string's content.
#[inline(always)]
pub fn read(text: Text, at: usize, out: &mut Vec<u8>) -> Parsed {
    let at = at + 1 + copy_block(text, at + 1, out);
    if text.byte(at) == b'"' { Ok(at + 1) } else { read_rest(text, at, out) }
}

#[inline(never)]
fn read_rest(text: Text, mut at: usize, out: &mut Vec<u8>) -> Parsed {
    loop {
        let count = copy_block(text, at, out);
        if count == 16 {
            at += 16;
            continue;
        }
        at += count;
        match text.byte(at) {
            b'"' => return Ok(at + 1),
            b'\\' => {
                let (code, end) = escape(text, at)?;
                let character = char::from_u32(code).ok_or_else(|| Problem::LoneSurrogate.at(at))?;
                let (mut encoded, length) = ([0; 4], out.len());
                let size = character.encode_utf8(&mut encoded).len();
                out.extend_from_slice(&encoded);
                out.truncate(length + size);
                at = end;
            }
            _ => return Err(unfinished(text, at)),
        }
    }
}

/// The string's content, which is copied only if it has escapes.
#[inline]
pub fn content<'a>(text: Text<'a>, at: usize, scratch: &'a mut Vec<u8>) -> Parsed<(&'a [u8], usize)> {
    let end = ordinary_end(text, at + 1);
    if text.byte(end) == b'"' {
        return Ok((&text.bytes()[at + 1..end], end + 1));
    }
    scratch.clear();
    let end = read_rest(text, at + 1, scratch)?;
    Ok((scratch, end))
}

/// As [`content`], where a key must stand.
#[inline]
pub fn key<'a>(text: Text<'a>, at: usize, scratch: &'a mut Vec<u8>) -> Parsed<(&'a [u8], usize)> {
    require_key(text, at)?;
    content(text, at, scratch)
}

#[inline(always)]
pub fn require_key(text: Text, at: usize) -> Parsed<()> {
    if text.byte(at) == b'"' { Ok(()) } else { Err(expected("a key in double quotes", at)) }
}

#[inline(always)]
fn ordinary_end(text: Text, mut at: usize) -> usize {
    loop {
        match ordinary_bytes(text.block(at)) {
            16 => at += 16,
            count => return at + count,
        }
    }
}

/// The grammar itself allows half a surrogate pair.
#[inline(always)]
pub fn skip(text: Text, at: usize, allows_lone_surrogates: bool) -> Parsed {
    let at = at + 1 + ordinary_bytes(text.block(at + 1));
    if text.byte(at) == b'"' { Ok(at + 1) } else { skip_rest(text, at, allows_lone_surrogates) }
}

#[inline(never)]
fn skip_rest(text: Text, mut at: usize, allows_lone_surrogates: bool) -> Parsed {
    loop {
        at = ordinary_end(text, at);
        match text.byte(at) {
            b'"' => return Ok(at + 1),
            b'\\' => match escape(text, at)? {
                (0xd800..0xe000, _) if !allows_lone_surrogates => return Err(Problem::LoneSurrogate.at(at)),
                (_, end) => at = end,
            },
            _ => return Err(unfinished(text, at)),
        }
    }
}

/// The code that the escape at `at` stands for, which is a surrogate only if that lacks its other half.
#[inline(always)]
fn escape(text: Text, at: usize) -> Parsed<(u32, usize)> {
    let byte = match text.byte(at + 1) {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        _ => {
            let unit = code_unit(text, at).ok_or_else(|| Problem::Escape.at(at))?;
            if (0xd800..0xdc00).contains(&unit)
                && let Some(low @ 0xdc00..0xe000) = code_unit(text, at + 6)
            {
                return Ok((0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00), at + 12));
            }
            return Ok((unit, at + 6));
        }
    };
    Ok((byte.into(), at + 2))
}

#[inline(always)]
fn code_unit(text: Text, at: usize) -> Option<u32> {
    let [b'\\', b'u', a, b, c, d, ..] = text.word(at).to_le_bytes() else { return None };
    let hex = |digit: u8| char::from(digit).to_digit(16);
    Some(hex(a)? << 12 | hex(b)? << 8 | hex(c)? << 4 | hex(d)?)
}

#[cold]
fn unfinished(text: Text, at: usize) -> Box<Fault> {
    if text.ends_at(at) { expected("a closing quote", at) } else { Problem::Control.at(at) }
}
