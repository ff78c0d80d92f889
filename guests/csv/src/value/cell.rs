//! From a cell as it stands in the file to its text, or to null.

use crate::syntax::{Dialect, Stray, guard};

#[derive(Debug, Clone)]
pub struct CellRules {
    pub dialect: Dialect,
    pub trim: bool,
    /// Whether quotes leave an empty cell, or one of `null_values`, null.
    pub quoted_nulls: bool,
    pub null_values: Vec<String>,
    pub formula_guard: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content<'a> {
    Empty,
    NullValue,
    Text(&'a [u8]),
}

impl CellRules {
    pub fn content<'a>(&self, raw: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Content<'a>, Stray> {
        let (text, is_quoted) = self.dialect.unquote(raw, scratch)?;
        let text = if self.trim && !is_quoted { text.trim_ascii() } else { text };
        let may_be_null = !is_quoted || self.quoted_nulls;
        Ok(match text {
            [] if may_be_null => Content::Empty,
            _ if may_be_null && self.is_null_value(text.trim_ascii()) => Content::NullValue,
            _ if self.formula_guard => Content::Text(guard::remove(text)),
            _ => Content::Text(text),
        })
    }

    #[inline]
    pub fn is_null_value(&self, text: &[u8]) -> bool {
        self.null_values.iter().any(|value| value.as_bytes() == text)
    }
}
