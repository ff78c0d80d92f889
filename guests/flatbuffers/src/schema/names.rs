//! Finds the type that a name stands for.

use std::collections::HashMap;

use super::syntax::{Body, Declaration, Place};
use super::{Item, Scalar, SchemaError};

/// For each full name, its declaration's index and its type.
pub struct Names<'a>(HashMap<&'a str, (usize, Item)>);

impl<'a> Names<'a> {
    /// Enums, unions and objects are each numbered in the order of their declarations.
    pub fn new(declarations: &'a [Declaration]) -> Result<Self, SchemaError> {
        let (mut names, mut counts) = (HashMap::new(), [0; 3]);
        for (order, declaration) in declarations.iter().enumerate() {
            let (count, item): (_, fn(usize) -> Item) = match declaration.body {
                Body::Table(_) => (&mut counts[0], Item::Table),
                Body::Struct { .. } => (&mut counts[0], Item::Struct),
                Body::Enum { .. } => (&mut counts[1], Item::Enum),
                Body::Union { .. } => (&mut counts[2], Item::Union),
            };
            if names.insert(declaration.name.as_str(), (order, item(*count))).is_some() {
                return Err(declaration.place.error(format!("`{}` is declared twice", declaration.name)));
            }
            *count += 1;
        }
        Ok(Self(names))
    }

    /// Looks from the place's namespace outwards, for the declaration with the index `user`. flatc reads in one
    /// pass, so there an enum or a type that it has already seen hides a nearer one that comes later.
    pub fn find(&self, name: &str, place: &Place, user: usize) -> Result<Item, SchemaError> {
        if let Some(scalar) = Scalar::named(name) {
            return Ok(Item::Scalar(scalar));
        } else if name == "string" {
            return Ok(Item::String);
        }
        let namespace = &*place.namespace;
        let ends = [namespace.len()].into_iter().chain(namespace.rmatch_indices('.').map(|(end, _)| end));
        let full_names = ends.map(|end| format!("{}.{name}", &namespace[..end])).chain([name.to_owned()]);
        full_names
            .filter_map(|full_name| self.0.get(full_name.as_str()).copied())
            .min_by_key(|&(order, item)| (order > user, matches!(item, Item::Table(_) | Item::Struct(_))))
            .map(|(_, item)| item)
            .ok_or_else(|| place.error(format!("the type `{name}` is not declared; check its namespace")))
    }
}
