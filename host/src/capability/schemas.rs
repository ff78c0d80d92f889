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
    /// Also those that only batches or plans still hold. Without it a guest could have one unpacked for each batch.
    unpacked: HashMap<u32, Interned>,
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
        let known = table.unpacked.get(&tag).cloned();
        table.take_into_use(tag, known.unwrap_or(schema));
        Ok(tag)
    }

    pub fn resolve(&self, tag: u32) -> Option<Interned> {
        let mut table = self.0.lock();
        if let Some(schema) = table.in_use.get(&tag) {
            return Some(schema.clone());
        }
        let known = table.unpacked.get(&tag).cloned();
        let schema = known.or_else(|| Interned::unpack(table.by_tag.get(tag as usize)?))?;
        table.take_into_use(tag, schema.clone());
        Some(schema)
    }
}

impl Table {
    fn take_into_use(&mut self, tag: u32, schema: Interned) {
        self.in_use.insert(tag, schema.clone());
        self.unpacked.insert(tag, schema);
        self.unpacked.retain(|_, schema| schema.holders() > 1);
    }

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

    fn holders(&self) -> usize {
        match self {
            Self::Rows(schema) => Arc::strong_count(schema),
            Self::Encoded(bytes) => Arc::strong_count(bytes),
        }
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

    fn pass_through_later_versions(schemas: &Schemas) {
        for number in (200..2000).map(|call| call / 100) {
            assert_eq!(schemas.intern(version(number)).unwrap(), number);
        }
    }

    #[test]
    fn a_schema_out_of_use_is_let_go_and_keeps_its_tag() {
        let schemas = Schemas::default();
        assert_eq!([0, 1].map(|number| schemas.intern(version(number)).unwrap()), [0, 1]);
        pass_through_later_versions(&schemas);
        assert_eq!(schemas.0.lock().unpacked.len(), 2);
        assert_eq!([0, 1, 20].map(|tag| schemas.resolve(tag)), [Some(version(0)), Some(version(1)), None]);
        assert_eq!(schemas.intern(version(3)).unwrap(), 3);
    }

    #[test]
    fn a_schema_that_is_still_held_is_never_unpacked_again() {
        let schemas = Schemas::default();
        assert_eq!([0, 1].map(|number| schemas.intern(version(number)).unwrap()), [0, 1]);
        let Some(Interned::Rows(held)) = schemas.resolve(1) else { unreachable!() };
        pass_through_later_versions(&schemas);
        assert!(matches!(schemas.resolve(1), Some(Interned::Rows(again)) if Arc::ptr_eq(&held, &again)));
    }
}
