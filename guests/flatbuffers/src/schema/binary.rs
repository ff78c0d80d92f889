//! Reads a `.bfbs` file into the declarations that it was compiled from, so that both forms of a schema go
//! through the same checks.

use cofferdam_sdk::OptionFile;
use flatbuffers::{ForwardsUOffset, Vector, VerifierOptions};
use flatbuffers_reflection::reflection::{self, AdvancedFeatures, BaseType, KeyValue};

use super::syntax::{Attributes, Body, Case, Count, Declaration, Document, FieldSyntax, Literal, Place};
use super::{MAX_NAME_BYTES, MAX_SCHEMA_BYTES, Scalar, SchemaError, literal};
use crate::WORD;

/// Where the identifier stands in a binary schema, without and with a size prefix.
pub fn identifier_position(content: &[u8]) -> Option<usize> {
    // The first word is below 16 MiB, so it ends in a NUL, which text does not have.
    let is_marked = |&at: &usize| content.get(at..at + WORD) == Some(b"BFBS") && content[WORD - 1] == 0;
    [WORD, 2 * WORD].into_iter().find(is_marked)
}

pub fn read(file: &OptionFile) -> Result<Document, SchemaError> {
    if file.content.len() > MAX_SCHEMA_BYTES {
        return Err(SchemaError::too_large(file));
    }
    let options = VerifierOptions { max_apparent_size: 4 * MAX_SCHEMA_BYTES, ..VerifierOptions::default() };
    let schema = match identifier_position(&file.content) {
        Some(WORD) => reflection::root_as_schema_with_opts(&options, &file.content),
        _ => reflection::size_prefixed_root_as_schema_with_opts(&options, &file.content),
    };
    let place = Place { file: file.path.as_str().into(), line: None, namespace: "".into() };
    let document = schema.ok().and_then(|schema| Reflection { schema, place }.document());
    document.ok_or_else(|| {
        SchemaError::in_file(
            file,
            "the binary schema is damaged; make it again with `flatc --binary --schema`",
        )
    })
}

struct Reflection<'a> {
    schema: reflection::Schema<'a>,
    place: Place,
}

impl Reflection<'_> {
    fn document(&self) -> Option<Document> {
        let enums =
            self.schema.enums().iter().map(|each| self.declaration(each.name(), self.enumeration(each)?));
        let objects =
            self.schema.objects().iter().map(|each| self.declaration(each.name(), self.object(each)?));
        Some(Document {
            declarations: enums.chain(objects).collect::<Option<_>>()?,
            root: self.schema.root_table().map(|table| (self.place.clone(), table.name().to_owned())),
            identifier: self.schema.file_ident().and_then(|text| text.as_bytes().try_into().ok()),
        })
    }

    fn declaration(&self, full_name: &str, body: Body) -> Option<Declaration> {
        Some(Declaration { place: self.place.clone(), name: name(full_name)?, body })
    }

    fn enumeration(&self, source: reflection::Enum) -> Option<Body> {
        let scalar = scalar(source.underlying_type().base_type())?;
        let is_flags = attribute(source.attributes(), "bit_flags").is_some();
        let mut cases = Vec::new();
        for case in source.values().iter().filter(|case| !source.is_union() || case.value() != 0) {
            let value = match is_flags {
                true => case.value().trailing_zeros().into(),
                false => scalar.integer(case.value() as u64),
            };
            let type_name = match case.union_type().filter(|_| source.is_union()) {
                Some(member) => self.type_name(member.base_type(), member.index())?,
                None => String::new(),
            };
            cases.push(Case {
                place: self.place.clone(),
                name: name(case.name())?,
                value: Some(value),
                type_name,
            });
        }
        let base = scalar.name().to_owned();
        Some(if source.is_union() {
            Body::Union { base, cases }
        } else {
            Body::Enum { base, is_flags, cases }
        })
    }

    fn object(&self, source: reflection::Object) -> Option<Body> {
        // A union's field implies the one for its type.
        let is_implied = |field: &reflection::Field| {
            [field.type_().base_type(), field.type_().element()].contains(&BaseType::UType)
        };
        let mut fields: Vec<_> = source.fields().iter().filter(|field| !is_implied(field)).collect();
        fields.sort_by_key(reflection::Field::id);
        let fields =
            fields.into_iter().map(|field| self.field(field, source.is_struct())).collect::<Option<_>>()?;
        Some(match source.is_struct() {
            true => Body::Struct { fields, force_align: Some(source.minalign().into()) },
            false => Body::Table(fields),
        })
    }

    fn field(&self, source: reflection::Field, in_struct: bool) -> Option<FieldSyntax> {
        let declared = source.type_();
        let (base, count) = match declared.base_type() {
            BaseType::Vector | BaseType::Vector64 => (declared.element(), Count::Vector),
            BaseType::Array => (declared.element(), Count::Array(declared.fixed_length().into())),
            base => (base, Count::One),
        };
        let attributes = Attributes {
            id: Some(source.id().into()),
            force_align: attribute(source.attributes(), "force_align").and_then(literal::integer),
            required: source.required(),
            deprecated: source.deprecated(),
            offset64: source.offset64(),
            ..Attributes::default()
        };
        Some(FieldSyntax {
            place: self.place.clone(),
            name: name(source.name())?,
            type_name: self.type_name(base, declared.index())?,
            count,
            default: if in_struct { None } else { self.default(source) },
            attributes,
        })
    }

    fn default(&self, field: reflection::Field) -> Option<Literal> {
        let base = field.type_().base_type();
        // Old compilers mark no field as optional, and know none of these defaults.
        let has_default = !field.optional()
            && !field.required()
            && self.schema.advanced_features().contains(AdvancedFeatures::DefaultVectorsAndStrings);
        match (scalar(base), base) {
            (Some(_), _) if field.optional() => Some(Literal::Word("null".into())),
            (Some(Scalar::Float | Scalar::Double), _) => {
                Some(Literal::Word(format!("{:e}", field.default_real())))
            }
            (Some(scalar), _) => {
                Some(Literal::Word(scalar.integer(field.default_integer() as u64).to_string()))
            }
            (None, BaseType::String) if has_default => Some(Literal::Unrecorded),
            (None, BaseType::Vector) if has_default => Some(Literal::EmptyVector),
            _ => None,
        }
    }

    fn type_name(&self, base: BaseType, index: i32) -> Option<String> {
        let (objects, enums) = (self.schema.objects(), self.schema.enums());
        name(match (base, usize::try_from(index)) {
            (BaseType::String, _) => "string",
            (BaseType::Obj, index) => objects.get(index.ok().filter(|&index| index < objects.len())?).name(),
            (_, Ok(index)) => (index < enums.len()).then(|| enums.get(index).name())?,
            (_, Err(_)) => scalar(base)?.name(),
        })
    }
}

/// A name with its namespace, each of which may be as long as the limit.
fn name(text: &str) -> Option<String> {
    (text.len() <= 2 * MAX_NAME_BYTES + 1).then(|| text.to_owned())
}

fn scalar(base: BaseType) -> Option<Scalar> {
    match base {
        BaseType::UType => Some(Scalar::Ubyte),
        _ => Scalar::named(&base.variant_name()?.to_ascii_lowercase()),
    }
}

fn attribute<'a>(all: Option<Vector<'a, ForwardsUOffset<KeyValue<'a>>>>, key: &str) -> Option<&'a str> {
    all?.iter().find(|entry| entry.key() == key).map(|entry| entry.value().unwrap_or_default())
}
