//! The bytes of buffers, written from front to back. An offset leads forwards, so it is reserved first and set
//! when its target is written. Nothing here knows a schema.

use super::fault::{Fault, Result};
use crate::schema::Scalar;
use crate::{MAX_BUFFER_BYTES, VTABLE_HEADER, WORD};

/// How many of a buffer's latest vtables a table may share.
const REMEMBERED_VTABLES: usize = 16;

#[derive(Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    /// Where the buffer in hand starts. Alignment counts from here, as it does for a reader.
    start: usize,
    /// The greatest alignment in that buffer.
    widest: usize,
    /// The vtable of the table in hand.
    vtable: Vec<u8>,
    earlier_vtables: Vec<usize>,
}

impl Output {
    pub fn begin_buffer(&mut self) {
        (self.start, self.widest) = (self.bytes.len(), WORD);
        self.earlier_vtables.clear();
    }

    /// Pads it, so that a reader which counts from its end, or finds another behind it, is aligned too.
    pub fn end_buffer(&mut self, size_prefixed: bool) -> Result<()> {
        self.align(self.widest, 0);
        if size_prefixed {
            self.set(self.start, Scalar::Uint, (self.bytes.len() - self.start - WORD) as u64);
        }
        self.check_room(0)
    }

    pub fn abandon_buffer(&mut self) {
        self.bytes.truncate(self.start);
    }

    #[inline]
    fn check_room(&self, more: usize) -> Result<()> {
        let size = (self.bytes.len() - self.start).saturating_add(more);
        if size <= MAX_BUFFER_BYTES { Ok(()) } else { Err(Fault::BufferTooLarge.into()) }
    }

    /// Pads until what follows `header` more bytes is aligned.
    #[inline]
    pub fn align(&mut self, alignment: usize, header: usize) {
        self.widest = self.widest.max(alignment);
        let padding = (self.bytes.len() - self.start + header).wrapping_neg() & (alignment - 1);
        if padding > 0 {
            self.bytes.resize(self.bytes.len() + padding, 0);
        }
    }

    /// Appends aligned zeros, and says where.
    #[inline]
    pub fn reserve(&mut self, size: usize, alignment: usize) -> Result<usize> {
        self.check_room(size)?;
        self.align(alignment, 0);
        let at = self.bytes.len();
        self.bytes.resize(at + size, 0);
        Ok(at)
    }

    #[inline]
    pub fn append(&mut self, scalar: Scalar, bits: u64) -> usize {
        self.align(scalar.size(), 0);
        scalar.append(bits, &mut self.bytes);
        self.bytes.len() - scalar.size()
    }

    #[inline]
    pub fn set(&mut self, at: usize, scalar: Scalar, bits: u64) {
        self.set_bytes(at, &bits.to_le_bytes()[..scalar.size()]);
    }

    #[inline]
    pub fn set_bytes(&mut self, at: usize, bytes: &[u8]) {
        self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    pub fn link(&mut self, pointer: usize, target: usize) {
        self.set(pointer, Scalar::Uint, (target - pointer) as u64);
    }

    /// Appends a vector of zeros for the offset at `pointer`, and says where its items start.
    pub fn vector(
        &mut self,
        pointer: usize,
        length: usize,
        item_size: usize,
        alignment: usize,
    ) -> Result<usize> {
        self.align(alignment.max(WORD), WORD);
        let start = self.append(Scalar::Uint, length as u64);
        self.link(pointer, start);
        self.reserve(length.saturating_mul(item_size), 1)
    }

    pub fn string(&mut self, pointer: usize, text: &[u8]) -> Result<()> {
        self.check_room(text.len())?;
        let start = self.append(Scalar::Uint, text.len() as u64);
        self.link(pointer, start);
        self.bytes.extend_from_slice(text);
        self.bytes.push(0);
        Ok(())
    }

    /// Says where it starts. Its fields are appended next, each followed by [`Self::enter_field`].
    pub fn begin_table(&mut self, pointer: usize, alignment: usize) -> Result<usize> {
        self.check_room(0)?;
        self.align(alignment.max(WORD), WORD);
        let table = self.append(Scalar::Int, 0);
        self.link(pointer, table);
        self.vtable.clear();
        self.vtable.extend([0; VTABLE_HEADER]);
        Ok(table)
    }

    #[inline]
    pub fn enter_field(&mut self, table: usize, slot: usize, at: usize) {
        let entry = VTABLE_HEADER + 2 * slot;
        if self.vtable.len() <= entry {
            self.vtable.resize(entry + 2, 0);
        }
        // If it does not fit, neither does the table's size, which `end_table` checks.
        self.vtable[entry..][..2].copy_from_slice(&((at - table) as u16).to_le_bytes());
    }

    pub fn end_table(&mut self, table: usize) -> Result<()> {
        let table_size = u16::try_from(self.bytes.len() - table).map_err(|_| Fault::TableTooLarge)?;
        let header = u32::from(table_size) << 16 | self.vtable.len() as u32;
        self.vtable[..VTABLE_HEADER].copy_from_slice(&header.to_le_bytes());
        let mut recent = self.earlier_vtables.iter().rev().take(REMEMBERED_VTABLES);
        let vtable =
            recent.find(|&&at| self.bytes[at..].starts_with(&self.vtable)).copied().unwrap_or_else(|| {
                self.align(2, 0);
                self.earlier_vtables.push(self.bytes.len());
                self.bytes.extend_from_slice(&self.vtable);
                self.bytes.len() - self.vtable.len()
            });
        self.set(table, Scalar::Int, (table as u64).wrapping_sub(vtable as u64));
        Ok(())
    }
}
