//! Checks a schema's declarations, and works out where each field lies.

use std::collections::HashSet;

use super::names::Names;
use super::syntax::{Body, Case, Count, Declaration, Document, FieldSyntax, Literal, Place};
use super::{
    Absent, Enum, Item, Member, Object, Repeat, Scalar, SchemaError, Types, Union, Variant, layout, literal,
};
use crate::VTABLE_HEADER;

type Result<T> = std::result::Result<T, SchemaError>;

const MAX_SLOTS: usize = (u16::MAX as usize - VTABLE_HEADER) / 2;
const MAX_ALIGNMENT: i128 = 256;

/// The types, and the index of the table that is the `root_type`.
pub fn resolve(document: &Document) -> Result<(Types, Option<usize>)> {
    let declarations = &document.declarations;
    let mut resolver = Resolver { names: Names::new(declarations)?, types: Types::default(), current: 0 };
    // Defaults name the values of enums, so those come first.
    for declaration in declarations {
        if let Body::Enum { base, is_flags, cases } = &declaration.body {
            resolver.types.enums.push(enumeration(declaration, base, *is_flags, cases)?);
        }
    }
    let mut places = Vec::new();
    for (index, declaration) in declarations.iter().enumerate() {
        resolver.current = index;
        let object = match &declaration.body {
            Body::Table(fields) => resolver.table(declaration, fields)?,
            Body::Struct { fields, force_align } => resolver.structure(declaration, fields, *force_align)?,
            Body::Union { base, cases } => {
                resolver.types.unions.push(resolver.union(declaration, base, cases)?);
                continue;
            }
            Body::Enum { .. } => continue,
        };
        resolver.types.objects.push(object);
        places.push(&declaration.place);
    }
    layout::lay_out(&mut resolver.types, &places)?;
    let root = document.root.as_ref().map(|(place, name)| match resolver.find(name, place)? {
        Item::Table(index) => Ok(index),
        _ => Err(place.error(format!("the root_type `{name}` is not a table"))),
    });
    let root = root.transpose()?;
    Ok((resolver.types, root))
}

struct Resolver<'a> {
    names: Names<'a>,
    types: Types,
    /// The index of the declaration in hand.
    current: usize,
}

impl Resolver<'_> {
    fn find(&self, name: &str, place: &Place) -> Result<Item> {
        self.names.find(name, place, self.current)
    }

    fn union(&self, declaration: &Declaration, base: &str, cases: &[Case]) -> Result<Union> {
        let mut tags = Enum::new(declaration.name.clone(), integer_type(declaration, base)?, false);
        tags.add("NONE", 0);
        let mut variants = Vec::new();
        for (case, tag) in cases.iter().zip(number(&mut tags, cases, 1)?) {
            let item = self.find(&case.type_name, &case.place)?;
            if !matches!(item, Item::Table(_) | Item::Struct(_) | Item::String) {
                return Err(case
                    .place
                    .error(format!("`{}` is not a table, struct or string", case.type_name)));
            }
            variants.push(Variant { name: case.name.clone(), tag, item });
        }
        variants.sort_by_key(|variant| variant.tag);
        Ok(Union { name: tags.name, tag: tags.base, variants })
    }

    fn structure(
        &self,
        declaration: &Declaration,
        fields: &[FieldSyntax],
        align: Option<i128>,
    ) -> Result<Object> {
        if fields.is_empty() {
            return Err(declaration.place.error(format!("the struct `{}` has no fields", declaration.name)));
        }
        let mut members = self.members(fields)?;
        for (field, member) in fields.iter().zip(&mut members) {
            let is_inline = matches!(member.item, Item::Scalar(_) | Item::Enum(_) | Item::Struct(_));
            if !is_inline || member.repeat == Repeat::Vector {
                return Err(refusal(field, "is in a struct, which holds only scalars, structs and arrays"));
            }
            if !matches!(member.absent, Absent::Bits(0) | Absent::Null) || member.deprecated {
                return Err(refusal(field, "is in a struct, so it cannot have a default or be deprecated"));
            }
            member.absent = Absent::Required;
        }
        let align = alignment(align, &declaration.place)?;
        Ok(Object { name: declaration.name.clone(), is_struct: true, members, align, ..Object::default() })
    }

    fn table(&self, declaration: &Declaration, fields: &[FieldSyntax]) -> Result<Object> {
        let mut members: Vec<_> = fields.iter().zip(self.members(fields)?).collect();
        let has_ids = fields.iter().any(|field| field.attributes.id.is_some());
        members.sort_by_key(|(field, _)| field.attributes.id);
        let mut slots = 0;
        for (field, member) in &mut members {
            // A union's type has the slot before its value's.
            member.place = slots + usize::from(matches!(member.item, Item::Union(_)));
            slots = member.place + 1;
            if matches!(member.repeat, Repeat::Array(_)) {
                return Err(refusal(field, "is an array, which only a struct can hold"));
            } else if slots > MAX_SLOTS {
                return Err(refusal(field, &format!("is past the {MAX_SLOTS} fields that a table can have")));
            }
            match field.attributes.id {
                None if has_ids => return Err(refusal(field, "has no id, though others in its table have")),
                Some(id) if id != member.place as i128 => {
                    let rule = "ids count up from 0, and a union takes its own and the one before";
                    return Err(refusal(
                        field,
                        &format!("has the id {id} where {} is next; {rule}", member.place),
                    ));
                }
                _ => {}
            }
        }
        let (retired, members) =
            members.into_iter().map(|(_, member)| member).partition(|each| each.deprecated);
        Ok(Object { name: declaration.name.clone(), members, retired, slots, ..Object::default() })
    }

    fn members(&self, fields: &[FieldSyntax]) -> Result<Vec<Member>> {
        let mut names = HashSet::new();
        match fields.iter().find(|field| !names.insert(&field.name)) {
            Some(field) => Err(refusal(field, "is declared twice")),
            None => fields.iter().map(|field| self.member(field)).collect(),
        }
    }

    fn member(&self, field: &FieldSyntax) -> Result<Member> {
        if field.attributes.offset64 {
            return Err(refusal(field, "has 64-bit offsets, which are for buffers far over the size limit"));
        }
        let item = self.find(&field.type_name, &field.place)?;
        let repeat = match field.count {
            Count::One => Repeat::One,
            Count::Vector => Repeat::Vector,
            Count::Array(length @ 1..=0xffff) => Repeat::Array(length as usize),
            Count::Array(_) => return Err(refusal(field, "must have a length from 1 to 65535")),
        };
        Ok(Member {
            name: field.name.clone(),
            item,
            repeat,
            place: 0,
            absent: self.absent(field, item)?,
            deprecated: field.attributes.deprecated,
            force_align: alignment(field.attributes.force_align, &field.place)?,
        })
    }

    fn absent(&self, field: &FieldSyntax, item: Item) -> Result<Absent> {
        let single = Some(item).filter(|_| field.count == Count::One);
        let is_scalar = matches!(single, Some(Item::Scalar(_) | Item::Enum(_)));
        let is_required = field.attributes.required || (field.attributes.key && single == Some(Item::String));
        let absent = match (&field.default, single) {
            _ if is_required && is_scalar => {
                return Err(refusal(field, "is a scalar, so it cannot be required"));
            }
            _ if is_required => Some(Absent::Required),
            (None, _) if is_scalar => Some(Absent::Bits(0)),
            (None, _) => Some(Absent::Null),
            (Some(Literal::Word(word)), _) if word == "null" => Some(Absent::Null),
            (Some(Literal::Word(word)), _) if word == "0" && !is_scalar => Some(Absent::Null),
            (Some(Literal::Word(text) | Literal::Text(text)), Some(Item::Scalar(scalar))) => {
                literal::scalar(scalar, text).map(Absent::Bits)
            }
            (Some(Literal::Word(text) | Literal::Text(text)), Some(Item::Enum(index))) => {
                literal::symbol(&self.types.enums[index], text).map(Absent::Bits)
            }
            (Some(Literal::Text(text)), Some(Item::String)) => Some(Absent::Text(text.clone())),
            (Some(Literal::Unrecorded), _) => Some(Absent::Unrecorded),
            (Some(Literal::EmptyVector), None) => Some(Absent::EmptyVector),
            _ => None,
        };
        absent.ok_or_else(|| refusal(field, "has a default that is not a value of its type"))
    }
}

fn enumeration(declaration: &Declaration, base: &str, is_flags: bool, cases: &[Case]) -> Result<Enum> {
    let mut symbols = Enum::new(declaration.name.clone(), integer_type(declaration, base)?, is_flags);
    if number(&mut symbols, cases, 0)?.is_empty() {
        symbols.add("NONE", is_flags.into());
    }
    Ok(symbols)
}

/// Adds the cases to the enum, and returns the bits of each.
fn number(symbols: &mut Enum, cases: &[Case], mut next: i128) -> Result<Vec<u64>> {
    let add = |case: &Case| {
        let number = case.value.unwrap_or(next);
        next = number + 1;
        let value =
            if symbols.is_flags { (0..64).contains(&number).then(|| 1 << number) } else { Some(number) };
        match value.and_then(|value| symbols.base.bits_of_integer(value)) {
            Some(bits) if symbols.add(&case.name, bits) => Ok(bits),
            Some(_) => Err(case.place.error(format!("`{}` repeats an earlier name or value", case.name))),
            None => Err(case.place.error(format!("`{}` does not fit a {}", case.name, symbols.base.name()))),
        }
    };
    cases.iter().map(add).collect()
}

fn integer_type(declaration: &Declaration, name: &str) -> Result<Scalar> {
    let error =
        || declaration.place.error(format!("`{}` needs an integer type, not `{name}`", declaration.name));
    Scalar::named(name).filter(|scalar| scalar.is_integer()).ok_or_else(error)
}

fn alignment(force_align: Option<i128>, place: &Place) -> Result<usize> {
    match force_align.unwrap_or(1) {
        bytes @ 1..=MAX_ALIGNMENT if bytes.count_ones() == 1 => Ok(bytes as usize),
        _ => Err(place.error(format!("force_align must be a power of two up to {MAX_ALIGNMENT}"))),
    }
}

fn refusal(field: &FieldSyntax, fault: &str) -> SchemaError {
    field.place.error(format!("the field `{}` {fault}", field.name))
}
