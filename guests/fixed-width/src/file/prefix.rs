//! The lengths that stand before records and blocks.

use crate::Records;
use crate::code::hexadecimal;

const DESCRIPTOR_BYTES: usize = 4;
/// With this bit, a block's descriptor is a length of 31 bits.
const EXTENDED: u32 = 1 << 31;

/// The length of the record after this prefix, which has the framing's size.
pub fn read_prefix(records: Records, prefix: &[u8]) -> Result<usize, String> {
    let length = match (records, prefix) {
        (Records::Rdw | Records::RdwBlocks, &[high, low, 0, 0]) => {
            u32::from(u16::from_be_bytes([high, low])).checked_sub(DESCRIPTOR_BYTES as u32)
        }
        (Records::Rdw | Records::RdwBlocks, &[_, _, 1..=3, 0]) => {
            return Err(
                "is a segment of a spanned record, which is not supported; copy the data set to RECFM=VB"
                    .into(),
            );
        }
        (Records::RdwExclusive, &[high, low, 0, 0]) | (Records::U16Be, &[high, low]) => {
            Some(u16::from_be_bytes([high, low]).into())
        }
        (Records::U32Be, &[a, b, c, d]) => Some(u32::from_be_bytes([a, b, c, d])),
        (Records::U32Le, &[a, b, c, d]) => Some(u32::from_le_bytes([a, b, c, d])),
        _ => None,
    };
    length.map(|length| length as usize).ok_or_else(|| {
        let advice =
            "check `records`, and that the transfer kept the RDWs; rdw_exclusive is for lengths without them";
        format!("starts with {}, which is no length; {advice}", hexadecimal(prefix))
    })
}

/// Whether the length fits.
pub fn write_prefix(records: Records, length: usize, out: &mut Vec<u8>) -> bool {
    let counted =
        length + if matches!(records, Records::Rdw | Records::RdwBlocks) { DESCRIPTOR_BYTES } else { 0 };
    match (records, u16::try_from(counted)) {
        (Records::Lines | Records::Fixed | Records::Unpadded, _) => {}
        (Records::U32Be, _) => out.extend((counted as u32).to_be_bytes()),
        (Records::U32Le, _) => out.extend((counted as u32).to_le_bytes()),
        (_, Err(_)) => return false,
        (Records::U16Be, Ok(short)) => out.extend(short.to_be_bytes()),
        (_, Ok(short)) => out.extend((u32::from(short) << 16).to_be_bytes()),
    }
    true
}

/// How many bytes of records follow a block's descriptor.
pub fn read_block_descriptor(descriptor: [u8; DESCRIPTOR_BYTES]) -> Result<usize, String> {
    let length = match u32::from_be_bytes(descriptor) {
        word @ EXTENDED.. => Some(word - EXTENDED),
        word => (word as u16 == 0).then_some(word >> 16),
    };
    length.and_then(|length| (length as usize).checked_sub(DESCRIPTOR_BYTES)).ok_or_else(|| {
        format!("follows {}, which is no block descriptor; check `records`", hexadecimal(&descriptor))
    })
}

/// For a block with this many bytes of records.
pub fn block_descriptor(content: usize) -> [u8; DESCRIPTOR_BYTES] {
    let length = (content + DESCRIPTOR_BYTES) as u32;
    (if length < 1 << 15 { length << 16 } else { length | EXTENDED }).to_be_bytes()
}
