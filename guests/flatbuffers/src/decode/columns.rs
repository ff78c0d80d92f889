//! The columns of a root table.

use cofferdam_sdk::{DataType, Field, Schema};

use crate::schema::{Absent, Definition, Item, Member, Repeat, Types};

/// How many levels of a recursive table become columns.
const UNROLLED_LEVELS: usize = 3;
/// A table or struct that lies deeper among the columns is JSON.
const MAX_RECORD_DEPTH: usize = 32;

/// `None` if the root alone has too many fields.
pub fn row_schema(definition: &Definition) -> Option<Schema> {
    // With no levels at all, every table and struct below the root is JSON.
    let fields = (0..=UNROLLED_LEVELS).rev().find_map(|levels| {
        let types = &definition.types;
        Unroller { types, levels, open: Vec::new(), room: Schema::MAX_FIELDS }.members(definition.root, 0)
    })?;
    let metadata = vec![(Schema::RECORD_TYPE.to_owned(), definition.root_table().name.clone())];
    Some(Schema { fields, metadata })
}

struct Unroller<'a> {
    types: &'a Types,
    levels: usize,
    /// The objects around the field in hand.
    open: Vec<usize>,
    /// How many more fields there may be.
    room: usize,
}

impl Unroller<'_> {
    fn members(&mut self, object: usize, depth: usize) -> Option<Vec<Field>> {
        self.open.push(object);
        let fields =
            self.types.objects[object].members.iter().map(|member| self.member(member, depth)).collect();
        self.open.pop();
        fields
    }

    fn member(&mut self, member: &Member, depth: usize) -> Option<Field> {
        let name = &member.name;
        let field = match (member.repeat, member.item) {
            (Repeat::One, item) => self.item(name, item, depth)?,
            (Repeat::Vector, Item::BYTE) => self.field(name, DataType::Bytes)?,
            (Repeat::Array(length), Item::BYTE) => self.field(name, DataType::FixedBytes(length as u32))?,
            (_, item) => {
                let nullable = matches!(item, Item::Union(_));
                let items = Field { nullable, ..self.item("item", item, depth + 1)? };
                self.field(name, DataType::List)?.with_children(vec![items])
            }
        };
        Some(Field { nullable: member.absent == Absent::Null, ..field })
    }

    fn item(&mut self, name: &str, item: Item, depth: usize) -> Option<Field> {
        let (data_type, children) = match item {
            Item::Scalar(scalar) => (scalar.data_type(), Vec::new()),
            Item::String => (DataType::Text, Vec::new()),
            Item::Enum(_) => (DataType::Dictionary, vec![self.field("value", DataType::Text)?]),
            Item::Struct(index) | Item::Table(index) if self.unrolls(index, depth) => {
                (DataType::Struct, self.members(index, depth + 1)?)
            }
            Item::Union(index) if self.levels > 0 && !self.types.unions[index].variants.is_empty() => {
                let variants = self.types.unions[index].variants.iter();
                let fields =
                    variants.map(|each| self.item(&each.name, each.item, depth + 1).map(Field::nullable));
                (DataType::Struct, fields.collect::<Option<_>>()?)
            }
            Item::Struct(_) | Item::Table(_) | Item::Union(_) => (DataType::Json, Vec::new()),
        };
        Some(self.field(name, data_type)?.with_children(children))
    }

    /// A table without fields is JSON too, because Parquet and most databases have no empty struct.
    fn unrolls(&self, object: usize, depth: usize) -> bool {
        depth < MAX_RECORD_DEPTH
            && self.open.iter().filter(|&&open| open == object).count() < self.levels
            && !self.types.objects[object].members.is_empty()
    }

    fn field(&mut self, name: &str, data_type: DataType) -> Option<Field> {
        self.room = self.room.checked_sub(1)?;
        Some(Field::new(name, data_type))
    }
}
