//! What stands around a buffer's root table: a size prefix, an identifier, and perhaps too much.

use cofferdam_spelling::quote::quote;

use super::buffer::Buffer;
use super::fault::{Fault, Result};
use crate::WORD;

/// Enough of a buffer to tell whether it has a size prefix. None is shorter.
pub type Head = [u8; 2 * WORD];

pub fn words(head: &Head) -> [usize; 2] {
    let words = head.as_chunks().0;
    [0, 1].map(|index| u32::from_le_bytes(words[index]) as usize)
}

/// Whether the second word is the offset of a table that lies within as many bytes as the first word says.
///
/// Without a prefix, the first word is the root's offset, and only vtables lie before a root. The second is then
/// padding, which is 0, or an identifier or a vtable's header, which are far greater than that offset.
pub fn has_size_prefix(head: &Head) -> bool {
    let [size, root] = words(head);
    root >= WORD && root.is_multiple_of(WORD) && root < size
}

/// Where the root's offset stands.
pub fn root_pointer(
    bytes: &[u8],
    size_prefixed: Option<bool>,
    identifier: Option<[u8; WORD]>,
) -> Result<usize> {
    let head = bytes.first_chunk().ok_or_else(|| Fault::TooShort(quote(bytes)))?;
    let ([stated, _], found) = (words(head), bytes.len() - WORD);
    let pointer = match (size_prefixed, has_size_prefix(head)) {
        (None | Some(false), false) => 0,
        (Some(false), true) => return Err(Fault::UnexpectedPrefix.into()),
        _ if stated == found => WORD,
        _ => return Err(Fault::WrongPrefix { stated, found }.into()),
    };
    let found = &bytes[pointer + WORD..bytes.len().min(pointer + 2 * WORD)];
    match identifier {
        Some(wanted) if wanted != found => {
            Err(Fault::Identifier { found: quote(found), wanted: quote(&wanted) }.into())
        }
        _ => Ok(pointer),
    }
}

/// For a buffer that has no size prefix to say where it ends.
///
/// A builder may leave behind data that nothing points to, so bytes after `reach` are no fault. But if they
/// start as a buffer does, they are records that would be lost.
pub fn check_end(bytes: &[u8], reach: usize) -> Result<()> {
    let mut words = (reach.next_multiple_of(WORD)..bytes.len()).step_by(WORD);
    let Some(start) = words.find(|&at| !bytes[at..].starts_with(&[0; WORD])) else { return Ok(()) };
    match Buffer::new(&bytes[start..]).table(0) {
        Ok(_) => Err(Fault::SecondBuffer(start).into()),
        Err(_) => Ok(()),
    }
}
