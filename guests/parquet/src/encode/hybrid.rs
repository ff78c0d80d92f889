//! Parquet's hybrid of run lengths and packed bits, for levels and dictionary indexes.

/// Values are packed this many at a time.
const GROUP: usize = 8;
/// As many as a header of one byte can count, which is all that some readers expect.
const MAX_PACKED: usize = 63 * GROUP;

/// The bits that it takes to write `highest`.
pub fn width_of(highest: u32) -> u32 {
    u32::BITS - highest.leading_zeros()
}

pub fn encode(mut values: &[u32], width: u32, out: &mut Vec<u8>) {
    let is_run = |group: &[u32]| group.iter().all(|&value| value == group[0]);
    while let Some(&first) = values.first() {
        let groups = values[..values.len().min(MAX_PACKED)].chunks(GROUP);
        let mixed = groups.take_while(|group| !is_run(group)).count();
        let taken;
        if mixed == 0 {
            taken = values.iter().take_while(|&&value| value == first).count();
            put_varint(taken << 1, out);
            out.extend_from_slice(&first.to_le_bytes()[..width.div_ceil(8) as usize]);
        } else {
            taken = values.len().min(mixed * GROUP);
            put_varint(mixed << 1 | 1, out);
            let end = out.len() + mixed * width as usize;
            pack(&values[..taken], width, out);
            out.resize(end, 0);
        }
        values = &values[taken..];
    }
}

/// May write up to four bytes of zeros too many.
fn pack(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let (mut bits, mut count) = (0_u64, 0);
    for &value in values {
        bits |= u64::from(value) << count;
        count += width;
        if count >= u32::BITS {
            out.extend_from_slice(&(bits as u32).to_le_bytes());
            (bits, count) = (bits >> u32::BITS, count - u32::BITS);
        }
    }
    out.extend_from_slice(&(bits as u32).to_le_bytes());
}

fn put_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
