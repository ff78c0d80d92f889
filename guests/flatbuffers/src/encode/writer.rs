//! Writes a value as the schema's type.

use super::convert;
use super::fault::{Fault, Result};
use super::json::Json;
use super::output::Output;
use super::source::Source;
use crate::schema::{Absent, Item, Member, Object, Repeat, Scalar, Types, Union};
use crate::trail::Trail;
use crate::{MAX_TABLE_DEPTH, WORD};

pub struct Writer<'a> {
    types: &'a Types,
    out: &'a mut Output,
    /// For the tables in hand: each member that lies behind an offset, where that offset stands, and for a
    /// union where its type does.
    deferred: Vec<(usize, usize, usize)>,
    depth: usize,
}

impl<'a> Writer<'a> {
    pub fn new(types: &'a Types, out: &'a mut Output) -> Self {
        Self { types, out, deferred: Vec::new(), depth: 0 }
    }

    /// Appends a table, and then all that it points to.
    pub fn table(&mut self, object: &Object, source: Source, pointer: usize) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_TABLE_DEPTH {
            return Err(Fault::TooDeep.into());
        }
        let widest =
            object.widest_first.first().map(|&index| self.types.inline_align_of(&object.members[index]));
        let (table, first) = (self.out.begin_table(pointer, widest.unwrap_or(WORD))?, self.deferred.len());
        for &index in &object.widest_first {
            let member = &object.members[index];
            parsed(source.member(index, &member.name), member.item, member.repeat, |value| {
                self.field(table, index, member, value)
            })
            .map_err(|trail| trail.within(&member.name))?;
        }
        self.out.end_table(table)?;
        for position in first..self.deferred.len() {
            let (index, pointer, tag_at) = self.deferred[position];
            let member = &object.members[index];
            parsed(source.member(index, &member.name), member.item, member.repeat, |value| {
                match member.repeat {
                    Repeat::One => self.item(member.item, value, pointer, tag_at),
                    _ => self.vector(member, value, pointer, tag_at),
                }
            })
            .map_err(|trail| trail.within(&member.name))?;
        }
        self.deferred.truncate(first);
        self.depth -= 1;
        Ok(())
    }

    /// Appends what the table itself holds of a member.
    #[inline]
    fn field(&mut self, table: usize, index: usize, member: &Member, value: Source) -> Result<()> {
        let at = match (value, member.repeat, member.item) {
            (Source::Unnamed | Source::Null, ..) if member.absent == Absent::Required => {
                return Err(Fault::Missing.into());
            }
            (Source::Null, ..) if member.absent != Absent::Null => return Err(Fault::NullWithDefault.into()),
            (Source::Unnamed | Source::Null, ..) => return Ok(()),
            (_, Repeat::One, Item::Scalar(_) | Item::Enum(_)) => match self.number(member.item, value)? {
                (_, bits) if member.absent == Absent::Bits(bits) => return Ok(()),
                (scalar, bits) => self.out.append(scalar, bits),
            },
            (_, Repeat::One, item @ Item::Struct(_)) => {
                let at = self.out.reserve(self.types.size_of(item), self.types.align_of(item))?;
                self.item(item, value, at, 0)?;
                at
            }
            (_, repeat, item) => {
                let (pointer, mut tag_at) = (self.out.append(Scalar::Uint, 0), 0);
                if let Item::Union(union) = item {
                    let tag = if repeat == Repeat::One { self.types.unions[union].tag } else { Scalar::Uint };
                    tag_at = self.out.append(tag, 0);
                    self.out.enter_field(table, member.place - 1, tag_at);
                }
                self.deferred.push((index, pointer, tag_at));
                pointer
            }
        };
        self.out.enter_field(table, member.place, at);
        Ok(())
    }

    #[inline]
    fn number(&self, item: Item, value: Source) -> Result<(Scalar, u64)> {
        let converted = match item {
            Item::Scalar(scalar) => convert::scalar(scalar, value).map(|bits| (scalar, bits)),
            Item::Enum(index) => {
                let symbols = &self.types.enums[index];
                convert::symbol(symbols, value)?.map(|bits| (symbols.base, bits))
            }
            _ => None,
        };
        converted.ok_or_else(|| self.misfit(value, item, Repeat::One))
    }

    /// Fills the place that was reserved for one item at `at`, and for a union the one for its type.
    fn item(&mut self, item: Item, value: Source, at: usize, tag_at: usize) -> Result<()> {
        let types = self.types;
        match item {
            Item::Scalar(_) | Item::Enum(_) => {
                let (scalar, bits) = self.number(item, value)?;
                self.out.set(at, scalar, bits);
                Ok(())
            }
            Item::String => match convert::string(value)? {
                Some(text) => self.out.string(at, &text),
                None => Err(self.misfit(value, item, Repeat::One)),
            },
            Item::Struct(index) | Item::Table(index) => {
                let object = &types.objects[index];
                if !value.is_record(object.members.iter().map(|member| &member.name))? {
                    return Err(self.misfit(value, item, Repeat::One));
                }
                if object.is_struct {
                    self.structure(object, value, at)
                } else {
                    self.table(object, value, at)
                }
            }
            // NONE, in a vector.
            Item::Union(_) if matches!(value, Source::Null) => Ok(()),
            Item::Union(index) => {
                let union = &types.unions[index];
                if !value.is_record(union.variants.iter().map(|variant| &variant.name))? {
                    return Err(self.misfit(value, item, Repeat::One));
                }
                self.union(union, value, at, tag_at)
            }
        }
    }

    fn structure(&mut self, object: &Object, source: Source, start: usize) -> Result<()> {
        for (index, member) in object.members.iter().enumerate() {
            let at = start + member.place;
            parsed(source.member(index, &member.name), member.item, member.repeat, |value| {
                match member.repeat {
                    Repeat::Array(wanted) => self.sequence(member, value, |_, found| match found == wanted {
                        true => Ok((at, 0)),
                        false => Err(Fault::ArrayLength { found, wanted }.into()),
                    }),
                    _ => self.item(member.item, value, at, 0),
                }
            })
            .map_err(|trail| trail.within(&member.name))?;
        }
        Ok(())
    }

    fn union(&mut self, union: &Union, source: Source, pointer: usize, tag_at: usize) -> Result<()> {
        let values =
            union.variants.iter().enumerate().map(|(index, each)| (each, source.member(index, &each.name)));
        let mut set = values.filter(|(_, value)| !matches!(value, Source::Unnamed | Source::Null));
        let (Some((variant, value)), None) = (set.next(), set.next()) else {
            return Err(Fault::NotOneVariant.into());
        };
        self.out.set(tag_at, union.tag, variant.tag);
        let mut at = pointer;
        if let Item::Struct(_) = variant.item {
            at = self.out.reserve(self.types.size_of(variant.item), self.types.align_of(variant.item))?;
            self.out.link(pointer, at);
        }
        parsed(value, variant.item, Repeat::One, |value| self.item(variant.item, value, at, 0))
            .map_err(|trail| trail.within(&variant.name))
    }

    fn vector(&mut self, member: &Member, value: Source, pointer: usize, tags_pointer: usize) -> Result<()> {
        let (types, item) = (self.types, member.item);
        self.sequence(member, value, |out, length| {
            let tags = match tag_size(types, item) {
                0 => 0,
                size => out.vector(tags_pointer, length, size, size)?,
            };
            let alignment = types.align_of(item).max(member.force_align);
            Ok((out.vector(pointer, length, types.size_of(item), alignment)?, tags))
        })
    }

    /// Writes the items of a vector or an array. Given their number, `place` says where they and their types go.
    fn sequence(
        &mut self,
        member: &Member,
        source: Source,
        place: impl FnOnce(&mut Output, usize) -> Result<(usize, usize)>,
    ) -> Result<()> {
        let item = member.item;
        if let Some(bytes) = (item == Item::BYTE).then(|| convert::bytes(source)).flatten() {
            let (start, _) = place(self.out, bytes.len())?;
            self.out.set_bytes(start, &bytes);
            return Ok(());
        }
        let length = source.length().ok_or_else(|| self.misfit(source, item, member.repeat))?;
        let (start, tags) = place(self.out, length)?;
        let (size, tag_size) = (self.types.size_of(item), tag_size(self.types, item));
        (0..length).try_for_each(|index| {
            parsed(source.element(index), item, Repeat::One, |value| {
                self.item(item, value, start + index * size, tags + index * tag_size)
            })
        })
    }

    #[cold]
    fn misfit(&self, value: Source, item: Item, repeat: Repeat) -> Trail<Fault> {
        Fault::DoesNotFit { value: value.describe(), type_name: self.types.type_name(item, repeat) }.into()
    }
}

fn tag_size(types: &Types, item: Item) -> usize {
    if let Item::Union(index) = item { types.unions[index].tag.size() } else { 0 }
}

/// Hands on the value, or for a JSON column what its document holds. A string takes the document itself.
#[inline(always)]
fn parsed(value: Source, item: Item, repeat: Repeat, write: impl FnOnce(Source) -> Result<()>) -> Result<()> {
    match value.document().filter(|_| (item, repeat) != (Item::String, Repeat::One)) {
        Some(document) => write(Source::of_json(&Json::parse(document)?)),
        None => write(value),
    }
}
