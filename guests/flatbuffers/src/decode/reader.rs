//! Reads a buffer by its schema, one level at a time, and keeps the account of how far it has expanded.

use cofferdam_sdk::host::{self, Level};
use cofferdam_spelling::quote::quote;

use super::UnknownFields;
use super::buffer::{Buffer, Table};
use super::fault::{Fault, Result};
use crate::schema::{Absent, Enum, Item, Member, Object, Repeat, Scalar, Types, Union, Variant};
use crate::{MAX_BUFFER_BYTES, MAX_TABLE_DEPTH, WORD};

pub enum Value<'a> {
    Null,
    Scalar(Scalar, u64),
    Symbol(&'a Enum, u64),
    /// UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Record(Record<'a>),
    Items(Items),
    /// A union that is not NONE: the variant's index and where the offset to its value stands. `None` if the
    /// schema does not know the variant.
    Choice(&'a Union, Option<(usize, usize)>),
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub object: &'a Object,
    storage: Storage<'a>,
}

#[derive(Clone, Copy)]
enum Storage<'a> {
    Table(Table<'a>),
    Struct { start: usize },
}

#[derive(Clone, Copy)]
pub struct Items {
    pub item: Item,
    pub start: usize,
    pub length: usize,
    /// Where the types start, in a vector of unions.
    tags: usize,
}

pub struct Reader<'a> {
    pub types: &'a Types,
    pub buffer: Buffer<'a>,
    unknown_fields: &'a mut UnknownFields,
    /// In bytes of columns. Whatever takes time costs some too.
    allowance: usize,
    spent: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        types: &'a Types,
        bytes: &'a [u8],
        unknown_fields: &'a mut UnknownFields,
        allowance: usize,
    ) -> Self {
        let allowance = allowance.min(bytes.len() + MAX_BUFFER_BYTES);
        Self { types, buffer: Buffer::new(bytes), unknown_fields, allowance, spent: 0, depth: 0 }
    }

    #[inline(always)]
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent <= self.allowance { Ok(()) } else { Err(self.overspent().into()) }
    }

    #[cold]
    fn overspent(&self) -> Fault {
        match (self.buffer.size(), self.allowance) {
            (size, limit) if limit < size + MAX_BUFFER_BYTES => Fault::Expansion { size, limit },
            _ => Fault::RowTooLarge,
        }
    }

    /// Hands each of the record's members to `visit`, with its index.
    #[inline(always)]
    pub fn each_member(
        &mut self,
        record: Record<'a>,
        mut visit: impl FnMut(&mut Self, usize, Value<'a>) -> Result<()>,
    ) -> Result<()> {
        let levels = usize::from(!record.object.is_struct);
        self.depth += levels;
        if self.depth > MAX_TABLE_DEPTH {
            return Err(Fault::TooDeep.into());
        }
        self.spend(WORD * record.object.members.len())?;
        for (index, member) in record.object.members.iter().enumerate() {
            let visited = match self.member(record.storage, member) {
                Ok(value) => visit(self, index, value),
                Err(trail) => Err(trail),
            };
            visited.map_err(|trail| trail.within(&member.name))?;
        }
        self.depth -= levels;
        Ok(())
    }

    #[inline(always)]
    fn member(&mut self, storage: Storage<'a>, member: &'a Member) -> Result<Value<'a>> {
        let at = match (storage, member.item) {
            (Storage::Table(table), Item::Union(index)) => {
                return self.union_member(table, member, &self.types.unions[index]);
            }
            (Storage::Table(table), _) => table.field(member.place),
            (Storage::Struct { start }, _) => Some(start + member.place),
        };
        let Some(at) = at else { return self.absent(member) };
        match (member.repeat, member.item) {
            (Repeat::One, Item::Scalar(scalar)) => Ok(Value::Scalar(scalar, self.buffer.scalar(scalar, at)?)),
            (Repeat::One, item) => self.item(item, at),
            (Repeat::Array(length), item) => self.items(item, at, length),
            (Repeat::Vector, item) => {
                let (start, length) = self.buffer.vector(at, self.types.size_of(item))?;
                self.items(item, start, length)
            }
        }
    }

    fn absent(&mut self, member: &'a Member) -> Result<Value<'a>> {
        match (&member.absent, member.item) {
            (&Absent::Bits(bits), Item::Scalar(scalar)) => Ok(Value::Scalar(scalar, bits)),
            (&Absent::Bits(bits), Item::Enum(index)) => Ok(Value::Symbol(&self.types.enums[index], bits)),
            (Absent::Text(text), _) => self.spend(text.len()).map(|()| Value::Text(text.as_bytes())),
            (Absent::EmptyVector, item) => self.items(item, 0, 0),
            (Absent::Null, _) => Ok(Value::Null),
            (Absent::Unrecorded, _) => Err(Fault::UnrecordedDefault.into()),
            (Absent::Required | Absent::Bits(_), _) => Err(Fault::Missing.into()),
        }
    }

    fn items(&mut self, item: Item, start: usize, length: usize) -> Result<Value<'a>> {
        self.spend(length * self.types.size_of(item))?;
        Ok(match item {
            Item::BYTE => Value::Bytes(self.buffer.slice(start, length)?),
            _ => Value::Items(Items { item, start, length, tags: 0 }),
        })
    }

    pub fn element(&mut self, items: Items, index: usize) -> Result<Value<'a>> {
        self.spend(WORD)?;
        let at = items.start + index * self.types.size_of(items.item);
        let Item::Union(union) = items.item else { return self.item(items.item, at) };
        let union = &self.types.unions[union];
        self.choice(union, self.buffer.scalar(union.tag, items.tags + index * union.tag.size())?, at)
    }

    /// The value of a union's variant. Here alone a struct lies behind an offset.
    pub fn variant(&mut self, variant: &Variant, pointer: usize) -> Result<Value<'a>> {
        match variant.item {
            Item::Struct(_) => self.item(variant.item, self.buffer.follow(pointer)?),
            item => self.item(item, pointer),
        }
    }

    fn item(&mut self, item: Item, at: usize) -> Result<Value<'a>> {
        let types = self.types;
        Ok(match item {
            Item::Scalar(scalar) => Value::Scalar(scalar, self.buffer.scalar(scalar, at)?),
            Item::Enum(index) => {
                Value::Symbol(&types.enums[index], self.buffer.scalar(types.enums[index].base, at)?)
            }
            Item::String => {
                let text = self.buffer.string(at)?;
                self.spend(text.len())?;
                if !text.is_ascii() && simdutf8::basic::from_utf8(text).is_err() {
                    return Err(Fault::NotUtf8(quote(text)).into());
                }
                Value::Text(text)
            }
            Item::Struct(index) => {
                let object = &types.objects[index];
                self.buffer.slice(at, object.size)?;
                Value::Record(Record { object, storage: Storage::Struct { start: at } })
            }
            Item::Table(index) => Value::Record(self.table(&types.objects[index], at)?),
            Item::Union(_) => unreachable!("a union is read together with its type"),
        })
    }

    pub fn table(&mut self, object: &'a Object, pointer: usize) -> Result<Record<'a>> {
        let table = self.buffer.table(pointer)?;
        let has_more = table.slots() > object.slots || !object.retired.is_empty();
        if has_more {
            // Paid whatever the policy, since a warning changes it and must not change the verdict.
            self.spend(table.slots().saturating_sub(object.slots) + object.retired.len())?;
        }
        if has_more && *self.unknown_fields != UnknownFields::Ignore {
            let name = &object.name;
            if let Some(id) = (object.slots..table.slots()).find(|&slot| table.field(slot).is_some()) {
                self.report(|| format!("a `{name}` has a field with the id {id}, which the schema lacks"))?;
            } else if let Some(member) = object.retired.iter().find(|each| table.field(each.place).is_some())
            {
                self.report(|| format!("a `{name}` has a value for the deprecated field `{}`", member.name))?;
            }
        }
        Ok(Record { object, storage: Storage::Table(table) })
    }

    fn union_member(&mut self, table: Table, member: &'a Member, union: &'a Union) -> Result<Value<'a>> {
        let (tag_at, value_at) = (table.field(member.place - 1), table.field(member.place));
        if member.repeat == Repeat::One {
            return match (tag_at.map_or(Ok(0), |at| self.buffer.scalar(union.tag, at))?, value_at) {
                (0, None) => self.absent(member),
                (tag @ 1.., Some(pointer)) => self.choice(union, tag, pointer),
                _ => Err(Fault::UnpairedUnion.into()),
            };
        }
        let vector = |at: Option<usize>, size| at.map(|at| self.buffer.vector(at, size)).transpose();
        match (vector(tag_at, union.tag.size())?, vector(value_at, WORD)?) {
            (None, None) => self.absent(member),
            (Some((tags, count)), Some((start, length))) if count == length => {
                Ok(Value::Items(Items { item: member.item, start, length, tags }))
            }
            _ => Err(Fault::UnpairedUnion.into()),
        }
    }

    fn choice(&mut self, union: &'a Union, tag: u64, pointer: usize) -> Result<Value<'a>> {
        if tag == 0 {
            return Ok(Value::Null);
        }
        let index = union.variants.binary_search_by_key(&tag, |variant| variant.tag).ok();
        if index.is_none() {
            let number = union.tag.integer(tag);
            self.report(|| format!("a `{}` has the type {number}, which the schema lacks", union.name))?;
        }
        Ok(Value::Choice(union, index.map(|index| (index, pointer))))
    }

    /// Deals with data that has no column.
    #[cold]
    fn report(&mut self, finding: impl FnOnce() -> String) -> Result<()> {
        match self.unknown_fields {
            UnknownFields::Reject => return Err(Fault::Unknown(finding()).into()),
            UnknownFields::Warn => {
                let advice = "such values are left out; update the schema, or set `unknown_fields`";
                host::log(Level::Warn, &format!("{}: {advice}", finding()));
                *self.unknown_fields = UnknownFields::Ignore;
            }
            UnknownFields::Ignore => {}
        }
        Ok(())
    }
}
