//! A proto3 schema for rows that were given none. Its fields are in the order of the columns.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use cofferdam_sdk::{DataType, Field, Schema};

/// The numbers that Protobuf keeps for itself.
const RESERVED_NUMBERS: std::ops::Range<u32> = 19_000..20_000;

/// The row's message is the first. All others stand beside it, since declarations may nest only 31 deep.
pub fn derive(rows: &Schema) -> String {
    let mut parts: Vec<String> =
        rows.metadata(Schema::RECORD_TYPE).unwrap_or("Row").split('.').map(identifier).collect();
    let name = parts.pop().unwrap_or_default();
    let mut deriver = Deriver { package: parts.join("."), ..Deriver::default() };
    deriver.message(&name, &rows.fields);

    let mut text = String::from("syntax = \"proto3\";\n");
    if !deriver.package.is_empty() {
        _ = writeln!(text, "package {};", deriver.package);
    }
    deriver.imports.iter().for_each(|import| _ = writeln!(text, "import \"{import}.proto\";"));
    text + &deriver.messages.concat()
}

#[derive(Default)]
struct Deriver {
    package: String,
    imports: BTreeSet<&'static str>,
    messages: Vec<String>,
    message_names: Names,
}

impl Deriver {
    /// Declares a message, and returns its absolute name.
    fn message(&mut self, wanted: &str, columns: &[Field]) -> String {
        let (name, place) = (self.message_names.claim(wanted, false), self.messages.len());
        self.messages.push(String::new());
        let mut text = format!("\nmessage {name} {{\n");
        let numbers = (1..).filter(|number| !RESERVED_NUMBERS.contains(number));
        for ((column, field), number) in columns.iter().zip(field_names(columns)).zip(numbers) {
            _ = writeln!(text, "  {} {field} = {number};", self.declaration(column, &field));
        }
        self.messages[place] = text + "}\n";
        [&self.package, &name].iter().filter(|part| !part.is_empty()).map(|part| format!(".{part}")).collect()
    }

    /// A field's label and type.
    fn declaration(&mut self, column: &Field, name: &str) -> String {
        match (column.data_type, column.children.as_slice()) {
            (DataType::List, [item]) => format!("repeated {}", self.value(item, name)),
            (DataType::Map, [key, value]) if is_map_key(key) => {
                format!("map<{}, {}>", self.value(key, name), self.value(value, name))
            }
            (DataType::Map, [key, value]) => {
                let entry = [renamed(key, "key"), renamed(value, "value")];
                format!("repeated {}", self.message(&format!("{}Pair", capitalised(name)), &entry))
            }
            _ => match self.value(column, name) {
                scalar if column.nullable && !scalar.starts_with('.') => format!("optional {scalar}"),
                other => other,
            },
        }
    }

    fn value(&mut self, column: &Field, name: &str) -> String {
        use DataType::*;
        let (import, type_name) = match column.data_type {
            Null | Boolean => (None, "bool"),
            Int8 | Int16 | Int32 => (None, "int32"),
            Int64 => (None, "int64"),
            Uint8 | Uint16 | Uint32 => (None, "uint32"),
            Uint64 => (None, "uint64"),
            Float32 => (None, "float"),
            Float64 => (None, "double"),
            Text | Json | Uuid | LocalTimestamp(_) => (None, "string"),
            Bytes | FixedBytes(_) => (None, "bytes"),
            Decimal { .. } => (Some("confluent/type/decimal"), ".confluent.type.Decimal"),
            Date => (Some("google/type/date"), ".google.type.Date"),
            Time(_) => (Some("google/type/timeofday"), ".google.type.TimeOfDay"),
            Timestamp(_) => (Some("google/protobuf/timestamp"), ".google.protobuf.Timestamp"),
            Dictionary => return self.value(&column.children[0], name),
            Struct => return self.message(&capitalised(name), &column.children),
            List | Map => {
                return self.message(&format!("{}Values", capitalised(name)), &[renamed(column, "values")]);
            }
        };
        self.imports.extend(import);
        type_name.to_owned()
    }
}

fn is_map_key(column: &Field) -> bool {
    use DataType::*;
    match column.data_type {
        Dictionary => is_map_key(&column.children[0]),
        Boolean | Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64 | Text | Uuid => true,
        _ => false,
    }
}

fn renamed(column: &Field, name: &str) -> Field {
    Field { name: name.into(), ..column.clone() }
}

fn identifier(name: &str) -> String {
    let plain: String =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    // A map's entry is named after its field without the underscores, and so needs a letter first.
    let starts_with_letter =
        plain.trim_start_matches('_').starts_with(|first: char| first.is_ascii_alphabetic());
    if starts_with_letter { plain } else { format!("f_{plain}") }
}

fn capitalised(name: &str) -> String {
    let words = name.split('_').filter_map(|word| word.split_at_checked(1));
    words.map(|(first, rest)| first.to_ascii_uppercase() + rest).collect()
}

/// Columns whose names Protobuf allows choose first, so that no other takes the name of one.
fn field_names(columns: &[Field]) -> Vec<String> {
    let (mut names, mut chosen) = (Names::default(), vec![String::new(); columns.len()]);
    for is_first_round in [true, false] {
        for (column, name) in columns.iter().zip(&mut chosen).filter(|(_, name)| name.is_empty()) {
            let (wanted, is_map) = (identifier(&column.name), column.data_type == DataType::Map);
            if !is_first_round || wanted == column.name && names.is_free(&wanted, is_map) {
                *name = names.claim(&wanted, is_map);
            }
        }
    }
    chosen
}

/// In proto3, names must differ in more than case and underscores.
#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    /// How many names have been given a number.
    numbered: usize,
}

impl Names {
    /// A map also takes the name of its entry.
    fn keys(name: &str, is_map: bool) -> impl Iterator<Item = String> {
        let key = name.replace('_', "").to_ascii_lowercase();
        is_map.then(|| format!("{key}entry")).into_iter().chain([key])
    }

    fn is_free(&self, name: &str, is_map: bool) -> bool {
        !Self::keys(name, is_map).any(|key| self.taken.contains(&key))
    }

    fn claim(&mut self, wanted: &str, is_map: bool) -> String {
        let mut name = wanted.to_owned();
        while !self.is_free(&name, is_map) {
            self.numbered += 1;
            name = format!("{wanted}_{}", self.numbered + 1);
        }
        self.taken.extend(Self::keys(&name, is_map));
        name
    }
}
