//! Walks a footer or a page's header before the `parquet` crate does, which believes every length in them.

use std::io::{self, Read};

use parquet::errors::{ParquetError, Result};

const MAX_DEPTH: u32 = 16;
const STRUCT: u8 = 12;

/// A struct in Thrift's compact protocol must end within `input`.
pub fn check(mut input: impl Read) -> Result<()> {
    value(&mut input, STRUCT, 0).map_err(|error| match error.kind() {
        io::ErrorKind::Other => error.into(),
        _ => ParquetError::General("a footer or a page's header is malformed".into()),
    })
}

fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map(|()| byte[0])
}

fn varint(input: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

fn skip(input: &mut impl Read, bytes: u64) -> io::Result<()> {
    let skipped = io::copy(&mut input.take(bytes), &mut io::sink())?;
    if skipped == bytes { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Each takes at least one byte.
fn value(input: &mut impl Read, kind: u8, depth: u32) -> io::Result<()> {
    match kind {
        1..=3 => byte(input).map(drop),
        4..=6 => varint(input).map(drop),
        7 => skip(input, 8),
        8 => varint(input).and_then(|length| skip(input, length)),
        9 | 10 if depth < MAX_DEPTH => {
            let head = byte(input)?;
            let count = if head >> 4 == 15 { varint(input)? } else { (head >> 4).into() };
            (0..count).try_for_each(|_| value(input, head & 15, depth + 1))
        }
        STRUCT if depth < MAX_DEPTH => loop {
            let head = byte(input)?;
            if head & 15 == 0 {
                return Ok(());
            }
            if head >> 4 == 0 {
                varint(input)?;
            }
            // A field's head holds its value if that is a boolean.
            if head & 15 > 2 {
                value(input, head & 15, depth + 1)?;
            }
        },
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
