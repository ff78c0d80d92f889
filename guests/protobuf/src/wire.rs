//! The wire format: varints, tags and the values behind them.

/// Protobuf's own libraries stop at 100.
pub const MAX_DEPTH: usize = 200;
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub const VARINT: u8 = 0;
pub const FIXED64: u8 = 1;
pub const DELIMITED: u8 = 2;
pub const GROUP: u8 = 3;
pub const END_GROUP: u8 = 4;
pub const FIXED32: u8 = 5;

/// Why bytes are not a message of any type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the data ends in the middle of a value")]
    Truncated,
    #[error("a number runs over 64 bits")]
    LongVarint,
    #[error("a tag has an impossible field number or wire type")]
    Tag,
    #[error("a group ends that was not begun")]
    StrayEnd,
    #[error("the message is nested over {MAX_DEPTH} deep")]
    TooDeep,
}

pub fn wire_name(wire: u8) -> &'static str {
    match wire {
        VARINT => "a varint",
        FIXED64 => "8 fixed bytes",
        DELIMITED => "length-delimited",
        FIXED32 => "4 fixed bytes",
        _ => "a group",
    }
}

#[inline(always)]
pub fn varint(input: &mut &[u8]) -> Result<u64, Damage> {
    if let [byte @ ..0x80, rest @ ..] = *input {
        *input = rest;
        return Ok((*byte).into());
    }
    // Without a loop or a call, each of which costs a check of the deadline in WebAssembly.
    if let Some(word) = input.first_chunk().copied().map(u64::from_le_bytes)
        && let ends @ 1.. = !word & 0x8080_8080_8080_8080
    {
        *input = &input[ends.trailing_zeros() as usize / 8 + 1..];
        let sevens = word & (ends ^ (ends - 1)) & 0x7f7f_7f7f_7f7f_7f7f;
        let pairs = sevens & 0x007f_007f_007f_007f | (sevens & 0x7f00_7f00_7f00_7f00) >> 1;
        let quads = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
        return Ok(quads & 0x0fff_ffff | (quads >> 32) << 28);
    }
    let (value, length) = varint_by_bytes(input)?;
    *input = &input[length..];
    Ok(value)
}

#[inline(never)]
fn varint_by_bytes(input: &[u8]) -> Result<(u64, usize), Damage> {
    let mut value = 0;
    for (index, &byte) in input.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(Damage::LongVarint);
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(Damage::Truncated)
}

/// A field's number and wire type.
#[inline(always)]
pub fn tag(input: &mut &[u8]) -> Result<(u32, u8), Damage> {
    match u32::try_from(varint(input)?) {
        Ok(tag @ 8..) if tag & 7 <= FIXED32.into() => Ok((tag >> 3, tag as u8 & 7)),
        _ => Err(Damage::Tag),
    }
}

#[inline(always)]
fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Damage> {
    input.split_off(..length).ok_or(Damage::Truncated)
}

#[inline(always)]
pub fn delimited<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Damage> {
    let length = usize::try_from(varint(input)?).map_err(|_| Damage::Truncated)?;
    take(input, length)
}

/// The bits of a varint or of fixed bytes.
#[inline(always)]
pub fn bits(input: &mut &[u8], wire: u8) -> Result<u64, Damage> {
    use cofferdam_sdk::Native;
    Ok(match wire {
        VARINT => varint(input)?,
        FIXED64 => u64::read(take(input, 8)?),
        _ => u32::read(take(input, 4)?).into(),
    })
}

/// The value behind a tag, without its length or the end of its group.
#[inline(always)]
pub fn content<'a>(input: &mut &'a [u8], number: u32, wire: u8) -> Result<&'a [u8], Damage> {
    if wire == DELIMITED {
        return delimited(input);
    }
    let (length, taken) = measure(input, number, wire)?;
    Ok(&take(input, taken)?[..length])
}

/// The length of a value that does not state it, without and with the end of a group.
#[inline(never)]
fn measure(start: &[u8], number: u32, wire: u8) -> Result<(usize, usize), Damage> {
    let (mut input, mut open, mut field) = (start, Vec::new(), (number, wire));
    let mut before_tag = 0;
    loop {
        match field {
            (_, GROUP) if open.len() == MAX_DEPTH => return Err(Damage::TooDeep),
            (number, GROUP) => open.push(number),
            (number, END_GROUP) => _ = open.pop_if(|begun| *begun == number).ok_or(Damage::StrayEnd)?,
            (_, DELIMITED) => _ = delimited(&mut input)?,
            (_, wire) => _ = bits(&mut input, wire)?,
        }
        let taken = start.len() - input.len();
        if open.is_empty() {
            return Ok((if wire == GROUP { before_tag } else { taken }, taken));
        }
        before_tag = taken;
        field = tag(&mut input)?;
    }
}

/// One field as it stands in a message.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub number: u32,
    pub wire: u8,
    pub content: &'a [u8],
    /// From its tag to its end.
    pub whole: &'a [u8],
}

pub fn field<'a>(input: &mut &'a [u8]) -> Result<Raw<'a>, Damage> {
    let start = *input;
    let (number, wire) = tag(input)?;
    let content = content(input, number, wire)?;
    Ok(Raw { number, wire, content, whole: &start[..start.len() - input.len()] })
}

#[inline(always)]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub fn write_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn write_tag(out: &mut Vec<u8>, number: u32, wire: u8) {
    write_varint(out, u64::from(number) << 3 | u64::from(wire));
}

#[inline]
pub fn write_delimited(out: &mut Vec<u8>, bytes: &[u8]) {
    write_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Puts the length before whatever `write` appends.
#[inline]
pub fn with_length<E>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
    out.push(0);
    let start = out.len();
    write(out)?;
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        _ => make_room_for_length(out, start),
    }
    Ok(())
}

fn make_room_for_length(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    write_varint(out, (end - start) as u64);
    let (mut length, width) = ([0; 10], out.len() - end);
    length[..width].copy_from_slice(&out[end..]);
    out.copy_within(start..end, start - 1 + width);
    out[start - 1..][..width].copy_from_slice(&length[..width]);
    out.pop();
}

/// Writes a field that holds a message, whose own fields `write` appends.
#[inline]
pub fn write_nested<E>(
    out: &mut Vec<u8>,
    number: u32,
    wire: u8,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    write_tag(out, number, wire);
    if wire != GROUP {
        return with_length(out, write);
    }
    write(out)?;
    write_tag(out, number, END_GROUP);
    Ok(())
}
