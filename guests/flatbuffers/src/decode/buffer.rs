//! Checked reads of one buffer. Nothing here knows a schema.

use std::cell::Cell;

use super::fault::{Fault, Result};
use crate::schema::Scalar;
use crate::{VTABLE_HEADER, WORD};

pub struct Buffer<'a> {
    /// With the size prefix, if there is one.
    bytes: &'a [u8],
    /// How far the values and tables that were read extend.
    reach: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    start: usize,
    /// Two bytes for each: the field's distance from `start`, or 0.
    slots: &'a [[u8; 2]],
}

impl Table<'_> {
    /// Where the field lies, if the table has it.
    #[inline(always)]
    pub fn field(&self, slot: usize) -> Option<usize> {
        let distance = u16::from_le_bytes(*self.slots.get(slot)?);
        (distance != 0).then_some(self.start + usize::from(distance))
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }
}

impl<'a> Buffer<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, reach: Cell::new(0) }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn reach(&self) -> usize {
        self.reach.get()
    }

    #[inline(always)]
    pub fn slice(&self, at: usize, length: usize) -> Result<&'a [u8]> {
        let slice = self.bytes.get(at..).and_then(|rest| rest.get(..length));
        let Some(slice) = slice else { return Err(Fault::OutOfBounds { at, size: self.size() }.into()) };
        self.reach.set(self.reach.get().max(at + length));
        Ok(slice)
    }

    #[inline(always)]
    fn array<const N: usize>(&self, at: usize) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.slice(at, N)?);
        Ok(array)
    }

    #[inline(always)]
    pub fn word(&self, at: usize) -> Result<usize> {
        Ok(u32::from_le_bytes(self.array(at)?) as usize)
    }

    #[inline(always)]
    pub fn scalar(&self, scalar: Scalar, at: usize) -> Result<u64> {
        Ok(match scalar.size() {
            1 => u8::from_le_bytes(self.array(at)?).into(),
            2 => u16::from_le_bytes(self.array(at)?).into(),
            4 => u32::from_le_bytes(self.array(at)?).into(),
            _ => u64::from_le_bytes(self.array(at)?),
        })
    }

    /// Where the offset at `at` leads. That is always forwards, so there are no cycles.
    #[inline(always)]
    pub fn follow(&self, at: usize) -> Result<usize> {
        match self.word(at)? {
            distance if distance >= WORD && at.is_multiple_of(WORD) => Ok(at.saturating_add(distance)),
            _ => Err(Fault::Invalid { what: "offset", at }.into()),
        }
    }

    /// The table that the offset at `pointer` leads to.
    ///
    /// The size that a vtable gives for its table is no bound on the fields: some builders share a vtable
    /// between tables that differ only in that.
    #[inline]
    pub fn table(&self, pointer: usize) -> Result<Table<'a>> {
        let start = self.follow(pointer)?;
        let back = i32::from_le_bytes(self.array(start)?);
        let invalid = || Fault::Invalid { what: "table", at: start };
        let vtable = usize::try_from(start as i64 - i64::from(back)).map_err(|_| invalid())?;
        let header = self.word(vtable).map_err(|_| invalid())?;
        let (size, table_size) = (header & 0xffff, header >> 16);
        let is_aligned = start.is_multiple_of(WORD) && (vtable | size).is_multiple_of(2);
        if back == 0 || size < VTABLE_HEADER || table_size < WORD || !is_aligned {
            return Err(invalid().into());
        }
        // Fields that the schema lacks are not read, and an offset among them would pass for a root's.
        self.reach.set(self.reach.get().max(start + table_size));
        Ok(Table { start, slots: self.slice(vtable, size)?[VTABLE_HEADER..].as_chunks().0 })
    }

    /// Where the items start and how many there are, for the vector that the offset at `pointer` leads to.
    #[inline]
    pub fn vector(&self, pointer: usize, item_size: usize) -> Result<(usize, usize)> {
        let start = self.follow(pointer)?;
        let length = self.word(start)?;
        if !start.is_multiple_of(WORD) {
            return Err(Fault::Invalid { what: "vector or string", at: start }.into());
        }
        self.slice(start + WORD, length.saturating_mul(item_size))?;
        Ok((start + WORD, length))
    }

    #[inline]
    pub fn string(&self, pointer: usize) -> Result<&'a [u8]> {
        let (start, length) = self.vector(pointer, 1)?;
        match self.slice(start, length + 1)? {
            [text @ .., 0] => Ok(text),
            _ => Err(Fault::Invalid { what: "string", at: start - WORD }.into()),
        }
    }
}
