//! The transform's options.

use std::collections::BTreeMap;

use cofferdam_sdk::{DataType, Error, Field, Result, SourceColumn, changes};
use cofferdam_spelling::parse_type;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::placeholder::Placeholder;
use crate::types;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// `COLUMN: TYPE`, for events without types, or to get another type. A type is named as in a decoder's
    /// `columns`, or as Debezium names it: `born: date`, or `born: io.debezium.time.Date`.
    #[serde(default)]
    types: BTreeMap<String, String>,
    /// How a string spells a decimal of `types`: `precise` in base64, or `string` in digits. By default it is
    /// base64, and a string that could be either, such as `"1234"`, is rejected.
    decimal_handling: Option<DecimalHandling>,
    /// The type for `VariableScaleDecimal`: a decimal, or `text`. The default is `decimal(38,18)`.
    variable_decimal: Option<String>,
    /// What becomes of an infinite date or timestamp: `reject` (the default) or `as_null`.
    #[serde(default)]
    infinity: Infinity,
    /// The Debezium connector's `unavailable.value.placeholder`, as text or `hex:...`. The default is
    /// `__debezium_unavailable_value`.
    placeholder: Option<String>,
    /// The field of the event that becomes `_version`, such as `source.lsn`. The default is the message's
    /// offset + 1.
    version: Option<String>,
    /// `COLUMN: FIELD`, for more columns from the event, such as `changed_at: source.ts_ms`. Each is null
    /// where the event lacks its field.
    #[serde(default)]
    extra_columns: BTreeMap<String, String>,
    /// The `column` of `key_decode`. The default is `key`.
    key_column: Option<String>,
    /// What becomes of a truncate event, since no row can empty a table: `reject` (the default) or `skip`.
    truncates: Option<Policy>,
    /// What becomes of heartbeats, logical messages, schema changes and transaction marks: `skip` (the
    /// default), which counts them as filtered, or `reject`.
    other_events: Option<Policy>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalHandling {
    Precise,
    String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Infinity {
    #[default]
    Reject,
    AsNull,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Reject,
    Skip,
}

/// The options, checked and with their defaults.
pub struct Settings {
    pub types: BTreeMap<String, Field>,
    pub decimal_handling: Option<DecimalHandling>,
    pub variable_decimal: DataType,
    pub infinity: Infinity,
    pub placeholder: Placeholder,
    pub version: Option<String>,
    pub extra_columns: BTreeMap<String, String>,
    pub key_column: String,
    pub truncates: Policy,
    pub other_events: Policy,
}

impl Options {
    pub fn resolve(self) -> Result<Settings> {
        let blame = |option: &str, name: &str, message| Error::BadOption {
            path: vec![option.to_owned(), name.to_owned()],
            message,
        };
        let variable_decimal = parse_type("", self.variable_decimal.as_deref().unwrap_or("decimal(38,18)"))
            .map_err(|fault| Error::bad_option("variable_decimal", fault))?
            .data_type;
        if !matches!(variable_decimal, DataType::Decimal { .. } | DataType::Text) {
            return Err(Error::bad_option("variable_decimal", "give `decimal(P,S)` or `text`"));
        }
        let declare = |(name, spelt): (&String, &String)| {
            let field = types::declared(name, spelt, variable_decimal);
            Ok((name.clone(), field.map_err(|fault| blame("types", name, fault))?))
        };
        let is_taken = |name: &&String| changes::is_about_change(name) || SourceColumn::named(name).is_some();
        if let Some(name) = self.extra_columns.keys().find(is_taken) {
            return Err(blame("extra_columns", name, format!("the name `{name}` is taken; choose another")));
        }
        Ok(Settings {
            types: self.types.iter().map(declare).collect::<Result<_>>()?,
            decimal_handling: self.decimal_handling,
            variable_decimal,
            infinity: self.infinity,
            placeholder: Placeholder::new(self.placeholder.as_deref().unwrap_or(changes::UNCHANGED))
                .map_err(|fault| Error::bad_option("placeholder", fault))?,
            version: self.version,
            extra_columns: self.extra_columns,
            key_column: self.key_column.unwrap_or_else(|| "key".to_owned()),
            truncates: self.truncates.unwrap_or(Policy::Reject),
            other_events: self.other_events.unwrap_or(Policy::Skip),
        })
    }
}
