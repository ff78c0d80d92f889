//! Checks that a page holds what its header counts. The `parquet` crate's decoders panic where it does not.

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

/// With runs, a few bytes can count any number of values, and one row may hold them all.
const MAX_PAGE_VALUES: u32 = 1 << 28;
/// The crate unpacks all the lengths of a delta-encoded page at once.
const MAX_DELTA_LENGTHS: usize = 1 << 24;

pub fn is_sound(page: &Page, column: &ColumnDescriptor, has_dictionary: bool) -> bool {
    let count = page.num_values() as usize;
    let check = || {
        let (mut rest, values) = match *page {
            _ if page.num_values() > MAX_PAGE_VALUES => return None,
            Page::DictionaryPage { ref buf, .. } => return Rest(buf).plain(column, count),
            Page::DataPage { ref buf, rep_level_encoding, def_level_encoding, .. } => {
                let mut rest = Rest(buf);
                rest.first_levels(rep_level_encoding, column.max_rep_level(), count)?;
                let values = rest.first_levels(def_level_encoding, column.max_def_level(), count)?;
                (rest, values)
            }
            Page::DataPageV2 { ref buf, rep_levels_byte_len, def_levels_byte_len, num_nulls, .. } => {
                let mut rest = Rest(buf);
                Rest(rest.take(rep_levels_byte_len as usize)?).levels(column.max_rep_level(), count)?;
                let values =
                    Rest(rest.take(def_levels_byte_len as usize)?).levels(column.max_def_level(), count)?;
                (rest, (values <= count.checked_sub(num_nulls as usize)?).then_some(values)?)
            }
        };
        match (page.encoding(), column.physical_type()) {
            (Encoding::PLAIN, _) => rest.plain(column, values),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, _) if has_dictionary => {
                match rest.take(1) {
                    Some(&[width @ ..=32]) => rest.runs(width.into(), values, |_| ()),
                    _ => (values == 0).then_some(()),
                }
            }
            (Encoding::RLE, Physical::BOOLEAN) => Rest(rest.prefixed()?).runs(1, values, |_| ()),
            (Encoding::BYTE_STREAM_SPLIT, _) => rest.take(values.checked_mul(width(column)?)?).map(drop),
            (Encoding::DELTA_BINARY_PACKED, _) => rest.deltas(values, count, None),
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, _) => rest.delta_strings(values, count).map(drop),
            (Encoding::DELTA_BYTE_ARRAY, _) => rest.shared_prefixes(column, values, count),
            _ => None,
        }
    };
    check().is_some()
}

fn width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            usize::try_from(column.type_length()).ok().filter(|&width| width > 0)
        }
        Physical::BOOLEAN | Physical::BYTE_ARRAY => None,
    }
}

fn level_bits(highest: i16) -> usize {
    (i16::BITS - highest.leading_zeros()) as usize
}

/// The number at this index, of numbers that are packed from the lowest bit up.
fn unpacked(packed: &[u8], width: usize, index: usize) -> u64 {
    let (first, shift) = (index as u64 * width as u64 / 8, index as u64 * width as u64 % 8);
    let bytes = packed[first as usize..].iter().take((shift as usize + width).div_ceil(8)).rev();
    bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)) >> shift & ((1 << width) - 1)
}

enum Run<'a> {
    Equal { value: u64, count: usize },
    Packed { bytes: &'a [u8], count: usize },
}

/// The bytes that are left. Each method gives `None` where they are not what it reads.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        self.0.split_off(..bytes)
    }

    fn prefixed(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(*self.take(4)?.first_chunk()?);
        self.take(length as usize)
    }

    fn varint(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|&byte| byte < 0x80)? + 1;
        Some(self.take(length)?.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn count(&mut self) -> Option<usize> {
        self.varint().filter(|&count| count <= u64::from(2 * MAX_PAGE_VALUES + 1)).map(|count| count as usize)
    }

    fn signed(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn plain(&mut self, column: &ColumnDescriptor, count: usize) -> Option<()> {
        match column.physical_type() {
            Physical::BYTE_ARRAY => (0..count).try_for_each(|_| self.prefixed().map(drop)),
            Physical::BOOLEAN => self.take(count.div_ceil(8)).map(drop),
            _ => self.take(count.checked_mul(width(column)?)?).map(drop),
        }
    }

    /// Runs of equal and of packed numbers, of which there must be `left`.
    fn runs(&mut self, width: usize, mut left: usize, mut visit: impl FnMut(Run<'a>)) -> Option<()> {
        // The crate reads the first run's head even where it wants no value.
        let mut is_first = !self.0.is_empty();
        while left > 0 || std::mem::take(&mut is_first) {
            let head = self.count().filter(|&head| head > 0 || left == 0)?;
            let count = left.min(if head % 2 == 1 { head / 2 * 8 } else { head / 2 });
            if head % 2 == 1 {
                // Some writers cut the last run short after its last value.
                let bytes = self.take(usize::try_from((count as u64 * width as u64).div_ceil(8)).ok()?)?;
                visit(Run::Packed { bytes, count });
            } else if head > 0 {
                visit(Run::Equal {
                    value: unpacked(self.take(width.div_ceil(8))?, width.next_multiple_of(8), 0),
                    count,
                });
            }
            (left, is_first) = (left - count, false);
        }
        Some(())
    }

    /// Gives how many of the `count` levels are the highest.
    fn levels(&mut self, highest: i16, count: usize) -> Option<usize> {
        let (width, mut found) = (level_bits(highest), 0);
        if highest == 0 {
            return Some(count);
        }
        self.runs(width, count, |run| found += run.count_of(highest as u64, width))?;
        Some(found)
    }

    /// As `levels`, in a page of the format's first version.
    fn first_levels(&mut self, encoding: Encoding, highest: i16, count: usize) -> Option<usize> {
        #[allow(deprecated, reason = "old files have it")]
        match encoding {
            _ if highest == 0 => Some(count),
            Encoding::RLE => Rest(self.prefixed()?).levels(highest, count),
            Encoding::BIT_PACKED => {
                let bytes = self.take(count.checked_mul(level_bits(highest))?.div_ceil(8))?;
                Some(Run::Packed { bytes, count }.count_of(highest as u64, level_bits(highest)))
            }
            _ => None,
        }
    }

    /// There must be from `least` to `most` numbers. They are unpacked only if they are wanted as lengths.
    fn deltas(&mut self, least: usize, most: usize, mut lengths: Option<&mut Vec<usize>>) -> Option<()> {
        let (block, parts) = (self.count()?, self.count()?);
        let (count, mut last) =
            (self.count().filter(|count| (least..=most).contains(count))?, self.signed()?);
        let per_part = block
            .checked_div(parts)
            .filter(|&per_part| per_part % 32 == 0 && per_part > 0 && block <= 1 << 20)?;
        let keep = |lengths: &mut Vec<usize>, number: i64| {
            usize::try_from(number as i32).ok().map(|length| lengths.push(length))
        };
        if let Some(lengths) = lengths.as_mut().filter(|_| count > 0) {
            keep(lengths, (count <= MAX_DELTA_LENGTHS).then_some(last)?)?;
        }
        let mut left = count.saturating_sub(1);
        while left > 0 {
            let least_delta = self.signed()?;
            for width in
                self.take(parts)?.iter().take(left.div_ceil(per_part)).map(|&width| usize::from(width))
            {
                let wanted = left.min(per_part);
                left -= wanted;
                let Some(lengths) = &mut lengths else {
                    // The page's last part need not be padded.
                    self.take((if left > 0 { per_part } else { wanted } * width).div_ceil(8))?;
                    continue;
                };
                let packed = self.take(per_part * width / 8).filter(|_| width <= 32)?;
                for index in 0..wanted {
                    last = last.wrapping_add(least_delta).wrapping_add(unpacked(packed, width, index) as i64);
                    keep(lengths, last)?;
                }
            }
        }
        Some(())
    }

    /// Gives their lengths.
    fn delta_strings(&mut self, least: usize, most: usize) -> Option<Vec<usize>> {
        let mut lengths = Vec::new();
        self.deltas(least, most, Some(&mut lengths))?;
        lengths.iter().try_for_each(|&length| self.take(length).map(drop)).map(|()| lengths)
    }

    fn shared_prefixes(&mut self, column: &ColumnDescriptor, least: usize, most: usize) -> Option<()> {
        let mut prefixes = Vec::new();
        self.deltas(least, most, Some(&mut prefixes))?;
        let (suffixes, width) = (self.delta_strings(prefixes.len(), prefixes.len())?, width(column));
        let has_width =
            |(prefix, suffix): (&usize, &usize)| width.is_none_or(|width| prefix + suffix == width);
        prefixes.iter().zip(&suffixes).all(has_width).then_some(())
    }
}

impl Run<'_> {
    fn count_of(&self, wanted: u64, width: usize) -> usize {
        match *self {
            Self::Equal { value, count } => usize::from(value == wanted) * count,
            Self::Packed { bytes, count } => {
                let whole = if width == 1 { count / 8 } else { 0 };
                let ones: u32 = bytes[..whole].iter().map(|byte| byte.count_ones()).sum();
                ones as usize
                    + (whole * 8..count).filter(|&index| unpacked(bytes, width, index) == wanted).count()
            }
        }
    }
}
