//! One pipeline's schemas, by tag. A tag lasts as long as the pipeline, so a schema that is out of use is kept packed.

use std::collections::HashMap;
use std::sync::Arc;

use cofferdam_data::{Error, Recent, Schema};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Reply;
use crate::tenancy::Reservation;

const MAX_BYTES: usize = 64 << 20;
/// Roughly what a field, or an entry of the table, takes beside its text.
const OVERHEAD: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interned {
    Rows(Arc<Schema>),
    Encoded(Arc<[u8]>),
}

#[derive(Default)]
pub struct Schemas(Mutex<Table>);

type Packed = Arc<[u8]>;

#[derive(Default)]
struct Table {
    in_use: Recent<u32, Interned>,
    by_tag: Vec<Packed>,
    tags: HashMap<Packed, u32>,
    /// As if all were in use.
    bytes: usize,
    /// Most of it is in blocks too small for the allocator to count.
    reserved: Reservation,
}

impl Schemas {
    pub fn intern(&self, schema: Interned) -> Reply<u32> {
        let mut table = self.0.lock();
        if let Some((&tag, _)) = table.in_use.find(|_, known| *known == schema) {
            return Ok(tag);
        }
        let packed = schema.pack()?;
        let tag = match table.tags.get(&packed) {
            Some(&tag) => tag,
            None => table.add(packed, schema.size())?,
        };
        table.in_use.insert(tag, schema);
        Ok(tag)
    }

    pub fn resolve(&self, tag: u32) -> Option<Interned> {
        let Table { in_use, by_tag, .. } = &mut *self.0.lock();
        let packed = by_tag.get(tag as usize)?;
        in_use.get_or_make(tag, |_| Interned::unpack(packed).ok_or(())).ok().cloned()
    }
}

impl Table {
    fn add(&mut self, packed: Packed, size: usize) -> Reply<u32> {
        let growth = OVERHEAD + size;
        if self.bytes + growth > MAX_BYTES {
            return Err(Error::fatal("the pipeline's schemas have passed the limit of 64 MiB"));
        }
        self.reserved.grow(growth).map_err(Error::fatal)?;
        self.bytes += growth;
        let tag = self.by_tag.len() as u32;
        self.by_tag.push(packed.clone());
        self.tags.insert(packed, tag);
        Ok(tag)
    }
}

impl Interned {
    /// Equal schemas give equal bytes.
    fn pack(&self) -> Reply<Packed> {
        let plain = postcard::to_stdvec(self).map_err(Error::fatal)?;
        Ok(lz4_flex::compress_prepend_size(&plain).into())
    }

    fn unpack(packed: &[u8]) -> Option<Self> {
        postcard::from_bytes(&lz4_flex::decompress_size_prepended(packed).ok()?).ok()
    }

    fn size(&self) -> usize {
        let pairs = |metadata: &[(String, String)]| -> usize {
            metadata.iter().map(|(key, value)| OVERHEAD + key.len() + value.len()).sum()
        };
        match self {
            Self::Encoded(bytes) => bytes.len(),
            Self::Rows(schema) => {
                let fields = schema.flatten().into_iter();
                let fields = fields.map(|(_, field)| OVERHEAD + field.name.len() + pairs(&field.metadata));
                fields.sum::<usize>() + pairs(&schema.metadata)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_data::{DataType, Field};

    use super::*;

    fn version(number: u32) -> Interned {
        if number.is_multiple_of(2) {
            return Interned::Encoded(number.to_le_bytes().into());
        }
        let field = Field::new(format!("c{number}"), DataType::Decimal { precision: 9, scale: 2 });
        Interned::Rows(Arc::new(Schema { fields: vec![field], metadata: Vec::new() }))
    }

    #[test]
    fn a_schema_out_of_use_is_let_go_and_keeps_its_tag() {
        let (schemas, Interned::Rows(first)) = (Schemas::default(), version(1)) else { unreachable!() };
        schemas.intern(version(0)).unwrap();
        schemas.intern(Interned::Rows(first.clone())).unwrap();
        for number in (200..2000).map(|call| call / 100) {
            assert_eq!(schemas.intern(version(number)).unwrap(), number);
        }
        assert_eq!(Arc::strong_count(&first), 1);
        assert_eq!([0, 1, 20].map(|tag| schemas.resolve(tag)), [Some(version(0)), Some(version(1)), None]);
        assert_eq!(schemas.intern(version(3)).unwrap(), 3);
    }
}
