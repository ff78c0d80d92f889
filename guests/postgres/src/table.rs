//! The table's name, and what the server says about it.

use std::fmt;

use cofferdam_sdk::bulk::ColumnNames;
use cofferdam_sdk::sql::{Connection, identifier};
use cofferdam_sdk::{Endpoints, Error, Result};

/// The server cuts a longer name short, with no more than a notice.
const MAX_NAME_BYTES: usize = 63;

/// Follows each column's type through domains and one array, down to the type whose binary form it has.
const COLUMNS: &str = "
WITH RECURSIVE steps(number, type, modifier, element, depth) AS (
  SELECT attnum, atttypid, atttypmod, 0::oid, 0 FROM pg_attribute
  WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT s.number, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
    CASE WHEN s.modifier = -1 THEN t.typtypmod ELSE s.modifier END,
    CASE t.typtype WHEN 'd' THEN s.element ELSE t.typelem END, s.depth + 1
  FROM steps s JOIN pg_type t ON t.oid = s.type
  WHERE t.typtype = 'd' OR (s.element = 0 AND t.typinput = 'array_in'::regproc)
)
SELECT DISTINCT ON (a.attnum) a.attname::text, format_type(a.atttypid, a.atttypmod),
  CASE s.element WHEN 0 THEN format_type(s.type, -1) ELSE format_type(s.element, -1) || '[]' END,
  CASE t.typtype WHEN 'e' THEN 25 ELSE s.type END::text, s.modifier::text, s.element::text, a.attnotnull::text,
  (a.atthasdef OR a.attidentity <> '' OR d.typdefault IS NOT NULL)::text, (a.attgenerated <> '')::text,
  c.relkind::text, row_security_active(c.oid)::text, EXISTS (
    SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 8 <> 0 AND (NOT tgisinternal OR tgconstrrelid = c.oid)
  )::text, a.attnum
FROM steps s JOIN pg_type t ON t.oid = s.type
  JOIN pg_attribute a ON a.attrelid = to_regclass($1) AND a.attnum = s.number
  JOIN pg_type d ON d.oid = a.atttypid JOIN pg_class c ON c.oid = a.attrelid
ORDER BY a.attnum, s.depth DESC";

const UNIQUE_KEYS: &str = "
SELECT indisprimary::text, (
  SELECT json_agg(a.attname ORDER BY k.place) FROM unnest(indkey::int2[]) WITH ORDINALITY k(number, place)
  JOIN pg_attribute a ON a.attrelid = indrelid AND a.attnum = k.number WHERE k.place <= indnkeyatts
)::text
FROM pg_index WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indimmediate
  AND indpred IS NULL AND indexprs IS NULL";

pub struct Table {
    url: String,
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Description {
    pub columns: Vec<TableColumn>,
    /// COPY cannot write under row-level security.
    pub has_policies: bool,
    /// Whether a delete may touch other rows of it: by a trigger, or by a foreign key to the table itself.
    pub deletes_spread: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableColumn {
    pub name: String,
    /// As it is declared.
    pub type_name: String,
    /// Without domain, length or precision, so that a cast to it cuts nothing.
    pub plain_type: String,
    pub base: Base,
    /// For an array, the id of its items' type.
    pub element: Option<u32>,
    pub is_required: bool,
    pub has_default: bool,
    pub is_generated: bool,
}

/// The type of a value, or of an array's items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Boolean,
    Integer {
        bytes: usize,
    },
    Real,
    Double,
    /// With its precision and scale.
    Numeric(Option<(i32, i32)>),
    /// Also an enum.
    Text {
        max_chars: Option<usize>,
    },
    Bytes,
    Uuid,
    Json,
    Jsonb,
    Date,
    /// `tick` is in microseconds.
    Time {
        tick: i64,
    },
    Timestamp {
        tick: i64,
    },
    /// The server reads it from text.
    Other,
}

impl Base {
    /// The ids of the built-in types never change.
    pub fn of(id: u32, modifier: i32) -> Self {
        let (length, tick) = (
            (modifier >= 4).then(|| modifier - 4),
            10_i64.pow(6 - u32::try_from(modifier).unwrap_or(6).min(6)),
        );
        match id {
            16 => Self::Boolean,
            17 => Self::Bytes,
            20 => Self::Integer { bytes: 8 },
            21 => Self::Integer { bytes: 2 },
            23 => Self::Integer { bytes: 4 },
            25 | 1042 | 1043 => Self::Text { max_chars: length.map(|length| length as usize) },
            114 => Self::Json,
            700 => Self::Real,
            701 => Self::Double,
            1082 => Self::Date,
            1083 => Self::Time { tick },
            1114 | 1184 => Self::Timestamp { tick },
            // The scale is a signed number of 11 bits.
            1700 => Self::Numeric(length.map(|both| (both >> 16, both << 21 >> 21))),
            2950 => Self::Uuid,
            3802 => Self::Jsonb,
            _ => Self::Other,
        }
    }
}

/// The columns that this option names.
pub fn distinct(option: &str, names: &ColumnNames) -> Result<Vec<String>> {
    let names = names.as_slice();
    let repeats = names.iter().enumerate().any(|(index, name)| names[..index].contains(name));
    match names.is_empty() || repeats {
        true => Err(Error::bad_option(option, "name at least one column, and each only once")),
        false => Ok(names.to_vec()),
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    match name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        true => Err(format!(
            "`{name}` cannot be a name in Postgres, which takes 1 to {MAX_NAME_BYTES} bytes, without NUL"
        )),
        false => Ok(()),
    }
}

impl Table {
    pub fn new(url: &Endpoints, schema: Option<String>, name: String) -> Result<Self> {
        check_name(&name).map_err(|why| Error::bad_option("table", why))?;
        schema.as_deref().map_or(Ok(()), check_name).map_err(|why| Error::bad_option("schema", why))?;
        match &url.0[..] {
            [url] if url.starts_with("postgres://") => Ok(Self { url: url.clone(), schema, name }),
            _ => Err(Error::bad_option("url", "give one address, as `postgres://HOST:PORT/DATABASE`")),
        }
    }

    pub fn connect(&self) -> Result<Connection> {
        Connection::connect(&self.url)
    }

    /// A table of this name in the same schema, as it stands in a statement.
    pub fn beside(&self, name: &str) -> String {
        self.schema.iter().map(String::as_str).chain([name]).map(identifier).collect::<Vec<_>>().join(".")
    }

    /// `None` if it does not exist.
    pub fn describe(&self, connection: &mut Connection) -> Result<Option<Description>> {
        let reply = connection.execute(COLUMNS, &[Some(&self.to_string())])?;
        let mut description = Description::default();
        for row in reply.texts() {
            let text = |index: usize| row.get(index).copied().flatten().unwrap_or_default();
            if !matches!(text(9), "r" | "p") {
                return Err(Error::bad_option(
                    "table",
                    format!("{self} is a view or the like; name a table"),
                ));
            }
            description.has_policies = text(10) == "true";
            description.deletes_spread = text(11) == "true";
            description.columns.push(TableColumn {
                name: text(0).to_owned(),
                type_name: text(1).to_owned(),
                plain_type: text(2).to_owned(),
                base: Base::of(text(3).parse().unwrap_or(0), text(4).parse().unwrap_or(-1)),
                element: text(5).parse().ok().filter(|&id| id != 0),
                is_required: text(6) == "true",
                has_default: text(7) == "true",
                is_generated: text(8) == "true",
            });
        }
        Ok(Some(description).filter(|description| !description.columns.is_empty()))
    }

    /// `wanted` if those columns are unique together, and without it the primary key.
    pub fn unique_key(&self, connection: &mut Connection, wanted: Option<&[String]>) -> Result<Vec<String>> {
        for row in connection.execute(UNIQUE_KEYS, &[Some(&self.to_string())])?.texts() {
            let [Some(is_primary), Some(names)] = row[..] else { continue };
            let names: Vec<String> = serde_json::from_str(names).map_err(Error::fatal)?;
            let is_same = |wanted: &[String]| {
                wanted.len() == names.len() && wanted.iter().all(|name| names.contains(name))
            };
            if wanted.map_or(is_primary == "true", is_same) {
                return Ok(names);
            }
        }
        Err(match wanted {
            Some(names) => Error::bad_option(
                "key",
                format!(
                    "the table {self} has no primary key or unique index on exactly ({}); add one",
                    names.join(", ")
                ),
            ),
            None => Error::bad_option(
                "table",
                format!(
                    "the table {self} has no primary key; add one, or name the columns of a unique index in `key`"
                ),
            ),
        })
    }

    pub fn absence(&self) -> String {
        let hint = match &self.schema {
            None if self.name.contains('.') => " (a dot is part of the name; give a schema as `schema`)",
            _ if self.name.contains(char::is_uppercase) => " (letter case counts)",
            _ => "",
        };
        format!("the table {self} does not exist{hint}")
    }
}

impl Description {
    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }
}

/// As it stands in a statement.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.beside(&self.name))
    }
}
