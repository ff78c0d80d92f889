//! The options of the `csv` decoder, and what they settle before any file is seen.

use std::sync::Arc;

use cofferdam_sdk::{Error, Result, Schema};
use cofferdam_spelling::charset::{Charset, Charsets};
use cofferdam_spelling::{Columns, Declared, Scalar};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::syntax::{self, Dialect};
use crate::value::moment::DatePattern;
use crate::value::number::{Mark, Thousands};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-cofferdam-from-file" = {
    "columns": "all of the file's, in its order",
    "header": false,
    "separator": "the file's",
    "decimal_mark": "the file's",
    "encoding": "the file's, such as utf-8",
}))]
pub struct Options {
    /// Names and types, such as `id: int64`, in the order of the output. Lists, maps and structs are refused;
    /// use `json`. By default they are inferred, but messages need them.
    pub columns: Option<Columns>,
    /// What to do with a column of the file that `columns` lacks. The default is `fail`.
    #[serde(default)]
    pub other_columns: OtherColumns,
    /// What to do when the header lacks one of `columns`: `allow` makes it null. The default is `fail`.
    #[serde(default)]
    pub missing_columns: MissingColumns,
    /// One ASCII character, or `tab`. By default, what a first line such as `sep=;` says, else the comma,
    /// semicolon, tab or pipe that the file uses. In messages, a comma.
    pub separator: Option<String>,
    /// The character that encloses cells, or `""` for none. The default is `"`; or `'` if that encloses every
    /// name, or makes ragged rows even.
    pub quote: Option<String>,
    /// The character that makes the next quote, separator, line break or escape text, or `""` for none.
    /// Before anything else it is text itself. By default there is none; or `\` if `\"` breaks the rows
    /// otherwise.
    pub escape: Option<String>,
    /// The text's encoding, such as `windows-1252` or `shift_jis`. The default is UTF-8 or UTF-16, with or
    /// without a byte-order mark.
    pub encoding: Option<String>,
    /// Whether a row of each file has the columns' names. By default it is detected.
    pub header: Option<bool>,
    /// How many rows, empty ones included, lie above the header, or above the data if there is none. By
    /// default, titles are detected.
    pub skip_rows: Option<u32>,
    /// How many rows at the end of each file, empty ones aside, are not data; up to 255. A pipe is then first
    /// copied to a file. By default there are none, and a last row labelled `Total` or the like stops the
    /// file.
    pub footer_rows: Option<u8>,
    /// What to do with a row of only separators: `keep` reads it as nulls. The default is `skip`.
    #[serde(default)]
    pub empty_rows: EmptyRows,
    /// The mark before a number's fraction: `"."` or `","`. By default it is detected.
    pub decimal_mark: Option<String>,
    /// What stands between groups of digits: `","`, `"."`, `" "`, `"'"`, or `""` for none. By default, any of
    /// them that is not the decimal mark.
    pub thousands: Option<String>,
    /// How dates are written, as for `strftime`, such as `"%d/%m/%Y"`. It also gives the order of day and
    /// month in the file's other dates and timestamps. `%s` applies only to declared columns. By default it
    /// is detected.
    pub date_pattern: Option<String>,
    /// Texts that mean null, as an empty cell does, such as `["NULL", "n/a"]`.
    #[serde(default)]
    pub null_values: Vec<String>,
    /// Whether `""` and quoted `null_values` are null. By default, only if the header and the first row have
    /// every cell quoted.
    pub quoted_nulls: Option<bool>,
    /// Whether spaces around unquoted text are dropped. Other types are always trimmed. By default, only if a
    /// space follows each separator in the header.
    pub trim: Option<bool>,
    /// Removes the apostrophe that the encoder puts before a text that looks like a formula.
    #[serde(default)]
    pub formula_guard: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OtherColumns {
    #[default]
    Fail,
    Ignore,
    Infer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingColumns {
    #[default]
    Fail,
    Allow,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EmptyRows {
    #[default]
    Skip,
    Keep,
}

pub struct Settings {
    pub options: Options,
    pub declared: Vec<Declared>,
    /// Of all rows, unless something is inferred.
    pub schema: Option<Arc<Schema>>,
    pub separator: Option<u8>,
    /// With the usual choice for whatever is not declared.
    pub dialect: Dialect,
    pub charsets: Charsets,
    pub mark: Option<Mark>,
    pub thousands: Thousands,
    pub date_pattern: Option<DatePattern>,
}

impl Settings {
    pub fn new(options: Options) -> Result<Self> {
        let declared = options.columns.as_ref().map(declare).transpose()?.unwrap_or_default();
        let is_whole = !declared.is_empty() && options.other_columns != OtherColumns::Infer;
        let fields = declared.iter().map(|declared| declared.field.clone());
        let separator = options.separator.as_deref().map(syntax::separator).transpose()?;
        let (mark, thousands) = number_marks(&options)?;
        let date_pattern = options.date_pattern.as_deref().map(DatePattern::new).transpose();
        Ok(Self {
            schema: is_whole.then(|| Schema::new(fields.collect()).into()),
            separator,
            dialect: dialect(&options, separator)?,
            charsets: charsets(options.encoding.as_deref())
                .map_err(|why| Error::bad_option("encoding", why))?,
            mark,
            thousands,
            date_pattern: date_pattern.map_err(|why| Error::bad_option("date_pattern", why))?,
            declared,
            options,
        })
    }

    pub fn infers(&self) -> bool {
        self.schema.is_none()
    }

    pub fn footer_rows(&self) -> usize {
        self.options.footer_rows.unwrap_or(0).into()
    }

    /// The decimal mark where no value shows it.
    pub fn assumed_mark(&self, dialect: Dialect) -> Mark {
        self.mark.unwrap_or(if dialect.separator == b',' { Mark::LikelyPoint } else { Mark::Unknown })
    }
}

fn declare(columns: &Columns) -> Result<Vec<Declared>> {
    let declared = columns.resolve("columns")?;
    if declared.is_empty() || declared.len() > Schema::MAX_FIELDS {
        let message = format!("must have 1 to {} columns; leave it out to infer them", Schema::MAX_FIELDS);
        return Err(Error::bad_option("columns", message));
    }
    for Declared { field, pattern } in &declared {
        let path = || vec!["columns".into(), field.name.clone()];
        Scalar::new(field.data_type, b'.', pattern.as_deref())
            .map_err(|message| Error::BadOption { path: path(), message })?;
    }
    Ok(declared)
}

fn dialect(options: &Options, separator: Option<u8>) -> Result<Dialect> {
    let quote = syntax::character("quote", options.quote.as_deref().unwrap_or("\""))?;
    // A quote that escapes itself is the usual doubling.
    let escape = syntax::character("escape", options.escape.as_deref().unwrap_or_default())?;
    let escape = escape.filter(|_| escape != quote);
    for (option, character) in [("quote", quote), ("escape", escape)] {
        let is_taken = |byte| separator.map_or(syntax::SEPARATORS.contains(&byte), |own| own == byte);
        if character.is_some_and(is_taken) {
            return Err(Error::bad_option(option, "must differ from the separator"));
        }
    }
    Ok(Dialect { separator: separator.unwrap_or(b','), quote, escape })
}

fn charsets(label: Option<&str>) -> Result<Charsets, String> {
    match Charsets::new(label)? {
        Charsets::Declared(Charset::MultiByte(encoding)) if !encoding.is_ascii_compatible() => Err(format!(
            "in {} any character may hide a separator; convert the file to UTF-8",
            encoding.name()
        )),
        charsets => Ok(charsets),
    }
}

fn number_marks(options: &Options) -> Result<(Option<Mark>, Thousands)> {
    let mark = options.decimal_mark.as_deref().map(decimal_mark).transpose()?;
    let (thousands, implied) = match options.thousands.as_deref() {
        None => (Thousands::Any, None),
        Some("") => (Thousands::None, None),
        Some(",") => (Thousands::Only(b','), Some(Mark::Point)),
        Some(".") => (Thousands::Only(b'.'), Some(Mark::Comma)),
        Some(" " | "\u{a0}" | "\u{202f}") => (Thousands::Only(b' '), None),
        Some("'" | "’") => (Thousands::Only(b'\''), None),
        Some(_) => {
            return Err(Error::bad_option("thousands", r#"must be ",", ".", " " or "'", or "" for none"#));
        }
    };
    if mark.is_some() && implied.is_some() && mark != implied {
        return Err(Error::bad_option("thousands", "must differ from `decimal_mark`"));
    }
    Ok((mark.or(implied), thousands))
}

pub fn decimal_mark(text: &str) -> Result<Mark> {
    match text {
        "." => Ok(Mark::Point),
        "," => Ok(Mark::Comma),
        _ => Err(Error::bad_option("decimal_mark", r#"must be "." or ",""#)),
    }
}
