//! The options of the `csv` encoder.

use cofferdam_sdk::{Error, Result, Target};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::decode::options::decimal_mark;
use crate::syntax::{self, guard};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Whether a file starts with a row of the columns' names. The default is `true`. A message has none.
    pub header: Option<bool>,
    /// One ASCII character, or `tab`. The default is a comma.
    pub separator: Option<String>,
    /// The mark before a number's fraction: `"."` or `","`. The default is `"."`.
    pub decimal_mark: Option<String>,
    /// How each row of a file ends. The default is `lf`. A message has no ending.
    #[serde(default)]
    pub line_ending: LineEnding,
    /// Starts a file with a byte-order mark, by which Excel knows that it is UTF-8.
    #[serde(default)]
    pub bom: bool,
    /// A word for null, such as `"NULL"`, in place of an empty cell. A text that equals it is quoted.
    #[serde(default)]
    pub null_value: String,
    /// Puts `'` before a text, name or base64 value that starts with `=`, `+`, `-`, `@`, a tab or CR, so that
    /// a spreadsheet does not run it. The default is `true`, except for keys.
    pub formula_guard: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineEnding {
    #[default]
    Lf,
    Crlf,
}

/// The options, checked and with their defaults.
#[derive(Debug)]
pub struct Style {
    pub is_file: bool,
    pub header: bool,
    pub bom: bool,
    pub separator: u8,
    pub decimal_mark: u8,
    /// Empty for messages.
    pub line_ending: &'static [u8],
    pub null_value: String,
    pub formula_guard: bool,
}

impl Style {
    pub fn new(options: Options, target: &Target) -> Result<Self> {
        let is_file = *target == Target::File;
        for (option, is_set) in [("header", options.header == Some(true)), ("bom", options.bom)] {
            if is_set && !is_file {
                return Err(Error::bad_option(option, "is for files; a message is one row and nothing else"));
            }
        }
        let separator = syntax::separator(options.separator.as_deref().unwrap_or(","))?;
        let null = options.null_value.as_bytes();
        let is_plain = null.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'"' && byte != separator);
        if !is_plain || null.starts_with(&[guard::GUARD]) || null.contains(&b'=') {
            return Err(Error::bad_option(
                "null_value",
                "must be a word that needs no quotes, such as NULL or \\N",
            ));
        }
        Ok(Self {
            is_file,
            header: options.header.unwrap_or(is_file),
            bom: options.bom,
            separator,
            decimal_mark: decimal_mark(options.decimal_mark.as_deref().unwrap_or("."))?.likeliest(),
            line_ending: match options.line_ending {
                _ if !is_file => b"",
                LineEnding::Lf => b"\n",
                LineEnding::Crlf => b"\r\n",
            },
            null_value: options.null_value,
            // A guarded key would go to another partition.
            formula_guard: options.formula_guard.unwrap_or(!matches!(target, Target::Keys { .. })),
        })
    }
}
