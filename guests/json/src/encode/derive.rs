//! The JSON Schema that the encoder's output follows.

use cofferdam_sdk::{DataType, Field};
use cofferdam_spelling::spell_type;
use serde_json::{Map, Value};

use crate::schema::TYPE_KEYWORD;

type Keywords = Vec<(&'static str, Value)>;

pub fn json_schema(title: &str, fields: &[Field], is_single_value: bool) -> Value {
    let mut keywords =
        vec![("$schema", "http://json-schema.org/draft-07/schema#".into()), ("title", title.into())];
    keywords.extend(match is_single_value {
        true => describe(&fields[0]),
        false => describe(&Field::new("", DataType::Struct).with_children(fields.to_vec())),
    });
    object(keywords)
}

fn object(keywords: Keywords) -> Value {
    Value::Object(keywords.into_iter().map(|(keyword, value)| (keyword.to_owned(), value)).collect())
}

fn describe(field: &Field) -> Keywords {
    use DataType::*;
    let inner = |index: usize| object(describe(&field.children[index]));
    let (mut types, mut keywords): (Vec<&str>, Keywords) = match field.data_type {
        Json => return Vec::new(),
        Dictionary => return describe(&Field { nullable: field.nullable, ..field.children[0].clone() }),
        Null => (Vec::new(), Vec::new()),
        Boolean => (vec!["boolean"], Vec::new()),
        Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64 => (vec!["integer"], Vec::new()),
        Float32 | Float64 => (vec!["number", "string"], vec![("pattern", "^(NaN|-?Infinity)$".into())]),
        Decimal { .. } => (vec!["number"], Vec::new()),
        Text | Time(_) | LocalTimestamp(_) => (vec!["string"], Vec::new()),
        Bytes | FixedBytes(_) => (vec!["string"], vec![("contentEncoding", "base64".into())]),
        Uuid => (vec!["string"], vec![("format", "uuid".into())]),
        Date => (vec!["string"], vec![("format", "date".into())]),
        Timestamp(_) => (vec!["string"], vec![("format", "date-time".into())]),
        List => (vec!["array"], vec![("items", inner(0))]),
        Map => {
            let keys = exact_type(&field.children[0]).filter(|_| field.children[0].data_type != Text);
            let keys = keys.map(|keyword| ("propertyNames", object(vec![keyword])));
            (vec!["object"], [("additionalProperties", inner(1))].into_iter().chain(keys).collect())
        }
        Struct => (vec!["object"], properties(&field.children)),
    };
    if !field.data_type.is_nested() && !matches!(field.data_type, Null | Boolean | Int64 | Text) {
        keywords.extend(exact_type(field));
    }
    types.extend(field.nullable.then_some("null"));
    keywords.insert(0, ("type", if let [only] = types[..] { only.into() } else { types.into() }));
    keywords
}

/// The object is closed, since only then does a registry count a new optional property as compatible.
fn properties(fields: &[Field]) -> Keywords {
    let described: Map<_, _> =
        fields.iter().map(|field| (field.name.clone(), object(describe(field)))).collect();
    let required = fields.iter().filter(|field| !field.nullable).map(|field| field.name.as_str());
    vec![
        ("properties", described.into()),
        ("required", required.collect()),
        ("additionalProperties", false.into()),
    ]
}

fn exact_type(field: &Field) -> Option<(&'static str, Value)> {
    super::read_back::is_spelt(field).then(|| (TYPE_KEYWORD, spell_type(field).into()))
}
