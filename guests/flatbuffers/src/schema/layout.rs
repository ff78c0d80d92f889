//! Sizes, alignments and the offsets in structs.

use std::cmp::Reverse;

use super::syntax::Place;
use super::{Item, Member, Repeat, SchemaError, Types};
use crate::WORD;

const MAX_STRUCT_DEPTH: usize = 16;
const MAX_STRUCT_BYTES: usize = 1 << 20;

impl Types {
    /// The bytes that one item takes in a table, a struct or a vector.
    #[inline]
    pub fn size_of(&self, item: Item) -> usize {
        match item {
            Item::Scalar(scalar) => scalar.size(),
            Item::Enum(index) => self.enums[index].base.size(),
            Item::Struct(index) => self.objects[index].size,
            Item::String | Item::Table(_) | Item::Union(_) => WORD,
        }
    }

    #[inline]
    pub fn align_of(&self, item: Item) -> usize {
        match item {
            Item::Struct(index) => self.objects[index].align,
            _ => self.size_of(item),
        }
    }

    /// Of what the member's table or struct holds of it.
    pub fn inline_align_of(&self, member: &Member) -> usize {
        if member.repeat == Repeat::Vector { WORD } else { self.align_of(member.item) }
    }
}

/// `places` has one for each object.
pub fn lay_out(types: &mut Types, places: &[&Place]) -> Result<(), SchemaError> {
    let mut heights = vec![0; places.len()];
    for (index, place) in places.iter().enumerate() {
        if types.objects[index].is_struct {
            lay_out_struct(types, index, &mut heights, 1).map_err(|fault| {
                place.error(format!("the struct `{}` {fault}", types.objects[index].name))
            })?;
        }
    }
    for index in 0..places.len() {
        let members = &types.objects[index].members;
        let mut order = Vec::from_iter(0..members.len());
        order.sort_by_key(|&member| Reverse(types.inline_align_of(&members[member])));
        types.objects[index].widest_first = order;
    }
    Ok(())
}

/// Returns how many levels of structs it has, which `heights` remembers.
fn lay_out_struct(
    types: &mut Types,
    index: usize,
    heights: &mut [usize],
    depth: usize,
) -> Result<usize, String> {
    if depth + heights[index].saturating_sub(1) > MAX_STRUCT_DEPTH {
        return Err(format!("holds itself, or structs nested over {MAX_STRUCT_DEPTH} deep"));
    } else if heights[index] > 0 {
        return Ok(heights[index]);
    }
    let (mut size, mut align, mut height) = (0_usize, types.objects[index].align, 1);
    for position in 0..types.objects[index].members.len() {
        let Member { item, repeat, .. } = types.objects[index].members[position];
        if let Item::Struct(inner) = item {
            height = height.max(1 + lay_out_struct(types, inner, heights, depth + 1)?);
        }
        let start = size.next_multiple_of(types.align_of(item));
        let count = if let Repeat::Array(length) = repeat { length } else { 1 };
        size = start.saturating_add(types.size_of(item).saturating_mul(count));
        if size > MAX_STRUCT_BYTES {
            return Err(format!("is over the limit of {} MiB", MAX_STRUCT_BYTES >> 20));
        }
        align = align.max(types.align_of(item));
        types.objects[index].members[position].place = start;
    }
    let object = &mut types.objects[index];
    (object.size, object.align, heights[index]) = (size.next_multiple_of(align), align, height);
    Ok(height)
}
