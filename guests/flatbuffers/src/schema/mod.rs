//! A schema with its names resolved and its fields placed.

mod binary;
mod include;
mod layout;
mod literal;
mod names;
mod parse;
mod resolve;
mod scalar;
mod symbols;
mod syntax;

use cofferdam_sdk::{Error, OptionFile, OptionFolder};

pub use self::include::Fbs;
pub use self::scalar::Scalar;
pub use self::symbols::Enum;

/// With all that it includes.
const MAX_SCHEMA_BYTES: usize = 8 << 20;
const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {reason}")]
pub struct SchemaError {
    place: String,
    reason: String,
}

impl SchemaError {
    fn in_file(file: &OptionFile, reason: impl ToString) -> Self {
        Self { place: file.path.clone(), reason: reason.to_string() }
    }

    fn too_large(file: &OptionFile) -> Self {
        Self::in_file(file, format!("the schema is over the limit of {} MiB", MAX_SCHEMA_BYTES >> 20))
    }
}

#[derive(Debug)]
pub struct Definition {
    pub types: Types,
    /// The index of the table that each buffer starts with.
    pub root: usize,
    pub identifier: Option<[u8; 4]>,
}

impl Definition {
    /// From the options that the decoder and the encoder share.
    pub fn load(
        file: &OptionFile,
        import_paths: &[OptionFolder<Fbs>],
        root: Option<&str>,
    ) -> Result<Self, Error> {
        let blame = |error| Error::bad_option("schema", error);
        let document = match binary::identifier_position(&file.content) {
            Some(_) => binary::read(file),
            None => include::read(file, import_paths),
        };
        let document = document.map_err(blame)?;
        let (types, root_type) = resolve::resolve(&document).map_err(blame)?;
        let root = match root {
            Some(name) => types.table_named(name).map_err(|reason| Error::bad_option("root", reason))?,
            None => root_type.ok_or_else(|| {
                let tables = types.list_tables(|_| true);
                blame(SchemaError::in_file(
                    file,
                    format!("it has no root_type; set `root` to one of: {tables}"),
                ))
            })?,
        };
        // Generated code gives the identifier only to buffers of the root_type.
        let identifier = document.identifier.filter(|_| root_type.is_none_or(|index| index == root));
        Ok(Self { types, root, identifier })
    }

    pub fn root_table(&self) -> &Object {
        &self.types.objects[self.root]
    }
}

#[derive(Debug, Default)]
pub struct Types {
    pub objects: Vec<Object>,
    pub enums: Vec<Enum>,
    pub unions: Vec<Union>,
}

impl Types {
    /// By its full name, or by as much of its end as only one table has.
    fn table_named(&self, name: &str) -> Result<usize, String> {
        let ends_so = |full: &str| full.strip_suffix(name).is_some_and(|start| start.ends_with('.'));
        let tables = || self.objects.iter().enumerate().filter(|(_, object)| !object.is_struct);
        let mut partial = tables().filter(|(_, table)| ends_so(&table.name));
        match (tables().find(|(_, table)| table.name == name), partial.next(), partial.next()) {
            (Some((index, _)), ..) | (None, Some((index, _)), None) => Ok(index),
            (None, None, _) => {
                Err(format!("no table is named `{name}`; there are: {}", self.list_tables(|_| true)))
            }
            _ => Err(format!("`{name}` is ambiguous; write one of: {}", self.list_tables(ends_so))),
        }
    }

    fn list_tables(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let tables = self.objects.iter().filter(|object| !object.is_struct).map(|table| table.name.as_str());
        let mut names: Vec<&str> = tables.filter(|name| is_wanted(name)).collect();
        if names.len() > 20 {
            names.splice(20.., ["..."]);
        }
        if names.is_empty() { "(none)".into() } else { names.join(", ") }
    }

    /// As a schema writes it.
    pub fn type_name(&self, item: Item, repeat: Repeat) -> String {
        let name = match item {
            Item::Scalar(scalar) => scalar.name(),
            Item::String => "string",
            Item::Enum(index) => &self.enums[index].name,
            Item::Struct(index) | Item::Table(index) => &self.objects[index].name,
            Item::Union(index) => &self.unions[index].name,
        };
        match repeat {
            Repeat::One => name.to_owned(),
            Repeat::Vector => format!("[{name}]"),
            Repeat::Array(length) => format!("[{name}:{length}]"),
        }
    }
}

/// A type that is not a vector or an array. The numbers index [`Types`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Item {
    Scalar(Scalar),
    Enum(usize),
    String,
    Struct(usize),
    Table(usize),
    Union(usize),
}

impl Item {
    /// Vectors and arrays of this are bytes, not lists.
    pub const BYTE: Self = Self::Scalar(Scalar::Ubyte);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    One,
    Vector,
    Array(usize),
}

/// A table or a struct.
#[derive(Debug, Default)]
pub struct Object {
    pub name: String,
    pub is_struct: bool,
    /// In the order of their places.
    pub members: Vec<Member>,
    /// The deprecated ones, which are not among `members`.
    pub retired: Vec<Member>,
    /// Indexes of `members`, in the order that needs the least padding in a table.
    pub widest_first: Vec<usize>,
    /// Of a table: how many slots of a vtable the schema knows.
    pub slots: usize,
    /// Of a struct.
    pub size: usize,
    /// Of a struct.
    pub align: usize,
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub item: Item,
    pub repeat: Repeat,
    /// Its slot in a table's vtable, or its offset in a struct.
    pub place: usize,
    pub absent: Absent,
    pub deprecated: bool,
    /// For the items of a vector.
    pub force_align: usize,
}

/// What it means that a table lacks a field.
#[derive(Debug, PartialEq, Eq)]
pub enum Absent {
    Null,
    Required,
    Bits(u64),
    Text(String),
    EmptyVector,
    /// A string's default, which a binary schema leaves out.
    Unrecorded,
}

#[derive(Debug)]
pub struct Union {
    pub name: String,
    pub tag: Scalar,
    /// In the order of their tags. NONE, whose tag is 0, is not among them.
    pub variants: Vec<Variant>,
}

#[derive(Debug)]
pub struct Variant {
    pub name: String,
    pub tag: u64,
    pub item: Item,
}
