//! Types as users write them in `columns`: `int64`, `decimal(38,8)`, `list<struct<a: text not null>>`.

use cofferdam_data::{DataType, Field, Schema, TimeUnit};

use crate::quote::quote;

const TYPES: &str = "boolean, int8 to int64, uint8 to uint64, float32, float64, decimal(P,S), text, json, bytes, \
    fixed_bytes(N), uuid, date, time, timestamp, local_timestamp, list<T>, map<K, V> and struct<NAME: T, ...>";
const UNITS: [(&str, TimeUnit); 4] =
    [("s", TimeUnit::Second), ("ms", TimeUnit::Milli), ("us", TimeUnit::Micro), ("ns", TimeUnit::Nano)];

/// Every type is nullable unless `not null` follows it, or it is a map's key.
pub fn parse_type(name: &str, text: &str) -> Result<Field, String> {
    let mut parser = Parser(text);
    let field = parser.field(name, 0)?;
    if !parser.0.trim().is_empty() {
        return Err(parser.expected("the end of the type"));
    }
    let schema = Schema::new(vec![field.clone()]);
    schema.check().map(|()| field).map_err(|fault| fault.to_string())
}

/// What [`parse_type`] reads as the same type. A dictionary is spelt as its values.
pub fn spell_type(field: &Field) -> String {
    let inner = |spell: &dyn Fn(&Field) -> String| {
        format!("{}<{}>", field.data_type, field.children.iter().map(spell).collect::<Vec<_>>().join(", "))
    };
    let spelt = match field.data_type {
        DataType::Dictionary => field.children[0].data_type.to_string(),
        DataType::Struct => {
            inner(&|child| format!("\"{}\": {}", child.name.replace('"', "\"\""), spell_type(child)))
        }
        DataType::List | DataType::Map => inner(&spell_type),
        plain => plain.to_string(),
    };
    if field.nullable { spelt } else { spelt + " not null" }
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        match self.0.trim() {
            "" => {
                format!("the type ends where {what} should follow; inside {{ }}, YAML needs quotes around it")
            }
            rest => format!("expected {what} at {}", quote(rest.as_bytes())),
        }
    }

    fn take(&mut self, token: &str) -> bool {
        let rest = self.0.trim_start();
        let found = rest.get(..token.len()).is_some_and(|start| start.eq_ignore_ascii_case(token));
        if found {
            self.0 = &rest[token.len()..];
        }
        found
    }

    fn require(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.0.trim_start();
        let word;
        (word, self.0) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        word
    }

    fn number<N: std::str::FromStr>(&mut self) -> Result<N, String> {
        let fault = self.expected("a small whole number");
        self.word().parse().map_err(|_| fault)
    }

    fn name(&mut self) -> Result<String, String> {
        if !self.take("\"") {
            let word = self.word();
            return if word.is_empty() { Err(self.expected("a field's name")) } else { Ok(word.to_owned()) };
        }
        let mut name = String::new();
        loop {
            let (part, rest) = self.0.split_once('"').ok_or("a field's name has no closing quote")?;
            name += part;
            self.0 = rest;
            let Some(rest) = rest.strip_prefix('"') else { return Ok(name) };
            name.push('"');
            self.0 = rest;
        }
    }

    fn unit(&mut self) -> Result<TimeUnit, String> {
        if !self.take("(") {
            return Ok(TimeUnit::Micro);
        }
        let (fault, word) = (self.expected("a unit: s, ms, us or ns"), self.word());
        let (_, unit) = UNITS.into_iter().find(|(symbol, _)| *symbol == word).ok_or(fault)?;
        self.require(")").map(|()| unit)
    }

    fn field(&mut self, name: &str, depth: usize) -> Result<Field, String> {
        if depth >= Schema::MAX_DEPTH {
            return Err(format!("the type is nested more than {} deep", Schema::MAX_DEPTH));
        }
        let data_type = self.data_type()?;
        let mut field = Field::new(name, data_type);
        if data_type.is_nested() {
            field.children = self.children(data_type, depth + 1)?;
        }
        field.nullable = self.take("?") || !self.take("not") || self.require("null").map(|()| false)?;
        Ok(field)
    }

    fn children(&mut self, parent: DataType, depth: usize) -> Result<Vec<Field>, String> {
        self.require("<")?;
        let mut children = Vec::new();
        match parent {
            DataType::List => children.push(self.field("item", depth)?),
            DataType::Map => {
                children.push(Field { nullable: false, ..self.field("key", depth)? });
                self.require(",")?;
                children.push(self.field("value", depth)?);
            }
            _ => {
                while !self.0.trim_start().starts_with('>') && (children.is_empty() || self.take(",")) {
                    let name = self.name()?;
                    self.take(":");
                    children.push(self.field(&name, depth)?);
                }
            }
        }
        self.require(">").map(|()| children)
    }

    fn data_type(&mut self) -> Result<DataType, String> {
        let word = self.word();
        Ok(match word.to_ascii_lowercase().as_str() {
            "null" => DataType::Null,
            "boolean" | "bool" => DataType::Boolean,
            "int8" => DataType::Int8,
            "int16" => DataType::Int16,
            "int32" | "int" | "integer" => DataType::Int32,
            "int64" | "long" | "bigint" => DataType::Int64,
            "uint8" => DataType::Uint8,
            "uint16" => DataType::Uint16,
            "uint32" => DataType::Uint32,
            "uint64" => DataType::Uint64,
            "float32" => DataType::Float32,
            "float64" | "double" => DataType::Float64,
            "decimal" | "numeric" => {
                self.require("(")?;
                let (precision, scale) = (self.number()?, if self.take(",") { self.number()? } else { 0 });
                self.require(")").map(|()| DataType::Decimal { precision, scale })?
            }
            "text" | "string" | "varchar" | "utf8" => DataType::Text,
            "json" => DataType::Json,
            "bytes" | "binary" => DataType::Bytes,
            "fixed_bytes" => {
                self.require("(")?;
                let size = self.number::<u16>()?;
                self.require(")").map(|()| DataType::FixedBytes(size.into()))?
            }
            "uuid" => DataType::Uuid,
            "date" => DataType::Date,
            "time" => DataType::Time(self.unit()?),
            "timestamp" => DataType::Timestamp(self.unit()?),
            "local_timestamp" => DataType::LocalTimestamp(self.unit()?),
            "list" | "array" => DataType::List,
            "map" => DataType::Map,
            "struct" => DataType::Struct,
            "" => return Err(self.expected("a type")),
            _ => return Err(format!("{} is not a type; the types are {TYPES}", quote(word.as_bytes()))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spelt_type_reads_back() {
        let text = r#"Struct<id: int64 NOT NULL, "a ""b"">" map<text, list<decimal(38, 8)>>, at: timestamp, e: struct<>>"#;
        let field = parse_type("c", text).unwrap();
        assert_eq!(
            field.type_name(),
            r#"struct<id: int64, a "b">: map<text, list<decimal(38,8)?>?>?, at: timestamp(us)?, e: struct?>?"#
        );
        assert_eq!(parse_type("c", &spell_type(&field)).unwrap(), field);
    }

    #[test]
    fn faults_say_what_is_wrong() {
        for (text, said) in [
            ("decimal(38", "YAML needs quotes"),
            ("decimal(5,9)", "impossible precision"),
            ("float", "float32, float64"),
            ("int64 please", "the end of the type"),
            ("time(days)", "s, ms, us or ns"),
            (&"list<".repeat(100_000), "nested more than"),
        ] {
            let fault = parse_type("c", text).unwrap_err();
            assert!(fault.contains(said), "{fault}");
        }
    }
}
