//! The options of `fixed_width` in a pipeline file.

use cofferdam_sdk::OptionFile;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// An Avro record schema with `len`, the field's width, in each field's type.
    pub layout: OptionFile,
    /// Such as iso-8859-1, windows-1252 or shift_jis. Without it: UTF-8, or what a byte-order mark says.
    pub encoding: Option<String>,
    /// What `len` counts: `chars` or `bytes`.
    #[serde(default)]
    pub width_unit: WidthUnit,
    /// Where spaces are removed from strings: `right`, `left`, `both` or `none`.
    #[serde(default)]
    pub trim: Trim,
    /// `lines` for one record a line, `fixed` for records with nothing between them.
    #[serde(default)]
    pub records: Records,
    /// How many lines at the start of each file are not rows.
    #[serde(default)]
    pub header_lines: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WidthUnit {
    #[default]
    Chars,
    Bytes,
}

impl WidthUnit {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Chars => "character",
            Self::Bytes => "byte",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trim {
    #[default]
    Right,
    Left,
    Both,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Records {
    #[default]
    Lines,
    Fixed,
}

impl Records {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Lines => "line",
            Self::Fixed => "record",
        }
    }
}
