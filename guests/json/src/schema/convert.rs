//! Follows a schema's references and branches to one type.

use std::collections::HashSet;

use cofferdam_sdk::{DataType, Field, Schema};
use cofferdam_spelling::parse_type;
use serde_json::Value;

use super::documents::{Library, Place};
use super::merge::{OnConflict, both, either};
use super::{TYPE_KEYWORD, scalar};

/// How often a recursive schema is unrolled, and how deep columns go. Each is tried if the last made too many.
const EXTENTS: [(usize, usize); 5] = [(3, 32), (1, 32), (1, 6), (1, 3), (1, 1)];
/// References let a small schema stand for one of any size.
const MAX_STEPS: usize = 400_000;
/// Schemas within schemas, whether or not they add a level to the columns.
const MAX_OPEN: usize = 200;

enum Stop {
    TooLarge,
    Fault(String),
}

pub fn record(library: &Library) -> Result<Field, String> {
    for (max_unrolled, max_depth) in EXTENTS {
        let mut converter = Converter { library, max_unrolled, max_depth, open: Vec::new(), steps: 0 };
        match converter.convert(library.main, 0) {
            // The root is not a column, which leaves room for that of unknown fields.
            Ok(record) if count_fields(&record) <= Schema::MAX_FIELDS => {
                let schema = Schema::new(vec![record.clone()]);
                return schema.check().map(|()| record).map_err(|fault| fault.to_string());
            }
            Ok(_) | Err(Stop::TooLarge) => {}
            Err(Stop::Fault(fault)) => return Err(fault),
        }
    }
    Err(format!(
        "the schema has over {} columns, or too many branches; declare `columns` instead",
        Schema::MAX_FIELDS
    ))
}

fn count_fields(field: &Field) -> usize {
    1 + field.children.iter().map(count_fields).sum::<usize>()
}

fn of_type(data_type: DataType) -> Field {
    Field::new("", data_type)
}

fn anything() -> Field {
    of_type(DataType::Json).nullable()
}

struct Converter<'a> {
    library: &'a Library<'a>,
    max_unrolled: usize,
    max_depth: usize,
    /// The schemas that are being converted, outermost first.
    open: Vec<&'a Value>,
    steps: usize,
}

type Converted = Result<Field, Stop>;

impl<'a> Converter<'a> {
    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps += steps;
        if self.steps > MAX_STEPS { Err(Stop::TooLarge) } else { Ok(()) }
    }

    /// The field has no name.
    fn convert(&mut self, place: Place<'a>, depth: usize) -> Converted {
        self.spend(1)?;
        let unrolled = self.open.iter().filter(|open| std::ptr::eq(**open, place.schema)).count();
        match place.schema {
            Value::Object(_) if unrolled < self.max_unrolled && self.open.len() < MAX_OPEN => {}
            Value::Object(_) | Value::Bool(_) => return Ok(anything()),
            other => {
                return Err(fault(
                    place,
                    other,
                    "is no schema, which is an object such as {\"type\": \"string\"}",
                ));
            }
        }
        self.open.push(place.schema);
        let field = self.combine(place, depth)?;
        self.open.pop();
        // OpenAPI's way to say it.
        Ok(if place.schema["nullable"] == true { field.nullable() } else { field })
    }

    fn combine(&mut self, place: Place<'a>, depth: usize) -> Converted {
        let schema = place.schema;
        let branches = |keyword: &str| {
            schema[keyword].as_array().into_iter().flatten().map(move |branch| place.inner(branch))
        };
        let mut parts = Vec::new();
        if let Some(reference) = schema.get("$ref") {
            self.spend(reference.as_str().map_or(0, str::len) / 16)?;
            parts.push(self.convert(self.library.resolve(place, reference).map_err(Stop::Fault)?, depth)?);
        }
        for branch in branches("allOf") {
            parts.push(self.convert(branch, depth)?);
        }
        parts.push(self.own_type(place, depth)?);
        for keyword in ["anyOf", "oneOf"] {
            let options =
                branches(keyword).map(|branch| self.convert(branch, depth)).collect::<Result<_, _>>()?;
            parts.push(self.any_of(options)?);
        }
        let mut combined = anything();
        for part in parts.iter().filter(|part| **part != anything()) {
            self.spend((count_fields(&combined) + count_fields(part)) / 8)?;
            combined = both(combined, part);
        }
        Ok(combined)
    }

    fn any_of(&mut self, options: Vec<Field>) -> Converted {
        let mut options = options.into_iter();
        let mut union = options.next().unwrap_or_else(anything);
        for option in options {
            self.spend(1 + count_fields(&union) / 8)?;
            union = either(union, &option, OnConflict::Json).unwrap_or_else(anything);
        }
        Ok(union)
    }

    /// What the schema says without its references and branches.
    fn own_type(&mut self, place: Place<'a>, depth: usize) -> Converted {
        let schema = place.schema;
        if let Some(exact) = schema[TYPE_KEYWORD].as_str() {
            self.spend(exact.len())?;
            return parse_type("", exact)
                .map_err(|why| fault(place, &schema[TYPE_KEYWORD], &format!("is no type: {why}")));
        }
        let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
        let options = match &schema["type"] {
            Value::Null if has(&["enum", "const"]) => {
                let values = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
                values.map(|value| of_type(scalar::constant(value))).collect()
            }
            Value::Null if has(&["properties", "additionalProperties", "patternProperties"]) => {
                vec![self.object(place, depth)?.nullable()]
            }
            Value::Null if has(&["items"]) => vec![self.array(place, depth)?.nullable()],
            Value::Null => Vec::new(),
            Value::Array(names) => {
                names.iter().map(|name| self.named(name, place, depth)).collect::<Result<_, _>>()?
            }
            name => vec![self.named(name, place, depth)?],
        };
        self.any_of(options)
    }

    fn named(&mut self, name: &Value, place: Place<'a>, depth: usize) -> Converted {
        Ok(of_type(match name.as_str().unwrap_or_default() {
            "null" => DataType::Null,
            "boolean" => DataType::Boolean,
            "integer" => scalar::integer(place.schema),
            "number" => scalar::number(place.schema)
                .map_err(|step| fault(place, step, "is no `multipleOf`, which is a number"))?,
            "string" => scalar::string(place.schema),
            "array" => return self.array(place, depth),
            "object" => return self.object(place, depth),
            _ => {
                let why = "is not a type of JSON Schema, which has object, array, string, integer, number, boolean \
                           and null";
                return Err(fault(place, name, why));
            }
        }))
    }

    fn array(&mut self, place: Place<'a>, depth: usize) -> Converted {
        let is_tuple = place.schema["items"].is_array() || place.schema.get("prefixItems").is_some();
        let items = match place.schema.get("items") {
            _ if is_tuple || depth >= self.max_depth => return Ok(of_type(DataType::Json)),
            Some(items) => self.convert(place.inner(items), depth + 1)?,
            None => anything(),
        };
        Ok(of_type(DataType::List).with_children(vec![Field { name: "item".into(), ..items }]))
    }

    fn object(&mut self, place: Place<'a>, depth: usize) -> Converted {
        let schema = place.schema;
        let properties = match &schema["properties"] {
            _ if depth >= self.max_depth => return Ok(of_type(DataType::Json)),
            Value::Object(properties) if !properties.is_empty() => properties,
            Value::Object(_) | Value::Null => return self.map(place, depth),
            other => return Err(fault(place, other, "is no `properties`, which is an object of schemas")),
        };
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        self.spend(required.len() / 8)?;
        let required: HashSet<&str> = required.iter().filter_map(Value::as_str).collect();
        let mut fields = Vec::new();
        for (name, property) in properties {
            self.spend(name.len() / 16)?;
            let field = self.convert(place.inner(property), depth + 1)?;
            let nullable = field.nullable || !required.contains(name.as_str());
            fields.push(Field { name: name.clone(), nullable, ..field });
        }
        Ok(of_type(DataType::Struct).with_children(fields))
    }

    /// An object without properties.
    fn map(&mut self, place: Place<'a>, depth: usize) -> Converted {
        let patterns =
            place.schema["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.values());
        let others = place.schema.get("additionalProperties").filter(|others| **others != false);
        let values = patterns.chain(others).map(|values| self.convert(place.inner(values), depth + 1));
        let values = values.collect::<Result<_, _>>()?;
        let values = Field { name: "value".into(), ..self.any_of(values)? };
        if values.data_type == DataType::Json {
            return Ok(of_type(DataType::Json));
        }
        let keys = match place.schema["propertyNames"].get(TYPE_KEYWORD) {
            Some(_) => self.own_type(place.inner(&place.schema["propertyNames"]), depth + 1)?,
            None => of_type(DataType::Text),
        };
        Ok(of_type(DataType::Map)
            .with_children(vec![Field { name: "key".into(), nullable: false, ..keys }, values]))
    }
}

fn fault(place: Place, value: &Value, what: &str) -> Stop {
    Stop::Fault(place.document.blame(value, what))
}
