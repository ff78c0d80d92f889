//! Steps over a value without keeping it.

use super::cursor::Cursor;
use super::fault::Fault;
use crate::schema::{AvroSchema, Id, MAX_VALUE_DEPTH, Type};

/// Returns the cursor after the value.
pub fn skip<'a>(
    schema: &AvroSchema,
    id: Id,
    mut input: Cursor<'a>,
    depth: usize,
) -> Result<Cursor<'a>, Fault> {
    if depth > MAX_VALUE_DEPTH {
        return Err(Fault::TooDeep);
    }
    let node = &schema[id];
    let length = match &node.kind {
        _ if node.weightless => 0,
        Type::Null => 0,
        Type::Boolean => 1,
        Type::Float => 4,
        Type::Double => 8,
        Type::Fixed { size, .. } => *size,
        Type::Bytes | Type::String => input.length()?,
        Type::Int | Type::Long | Type::Enum { .. } => return input.long().map(|_| input),
        Type::Record { fields, .. } => {
            return fields.iter().try_fold(input, |input, field| skip(schema, field.node, input, depth + 1));
        }
        Type::Union(branches) => {
            let branch = branches[input.index(branches.len(), Fault::NoBranch)?];
            return skip(schema, branch, input, depth + 1);
        }
        Type::Array(inner) | Type::Map(inner) => {
            let has_keys = matches!(node.kind, Type::Map(_));
            while let count @ 1.. = input.block_count()? {
                for _ in 0..if has_keys || !schema[*inner].weightless { count } else { 0 } {
                    if has_keys {
                        input.bytes()?;
                    }
                    input = skip(schema, *inner, input, depth + 1)?;
                }
            }
            0
        }
    };
    input.take(length).map(|_| input)
}
