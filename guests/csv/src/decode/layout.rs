//! What the splitter learns about a file, and hands to the decoder as each chunk's context.

use cofferdam_sdk::{Error, Result};
use cofferdam_spelling::charset::{Bom, Charset};
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::syntax::{CONTROL_Z, Dialect, Row, Text, Tile};
use crate::value::CellRules;
use crate::value::moment::Order;
use crate::value::number::Mark;

/// The encoding that a file shows by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unicode {
    Utf8,
    Utf16Le,
    Utf16Be,
}

/// How rows are written.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Frame {
    pub unicode: Option<Unicode>,
    pub dialect: Dialect,
    /// How many cells a row has.
    pub width: u32,
    pub trim: bool,
    pub quoted_nulls: bool,
}

impl Frame {
    /// As far as the options say.
    pub fn plain(settings: &Settings) -> Self {
        Self {
            unicode: None,
            dialect: settings.dialect,
            width: settings.declared.len() as u32,
            trim: settings.options.trim.unwrap_or(false),
            quoted_nulls: settings.options.quoted_nulls.unwrap_or(false),
        }
    }

    pub fn charset<'a>(&self, settings: &'a Settings) -> Result<&'a Charset> {
        let bom = self.unicode.map(|unicode| match unicode {
            Unicode::Utf8 => Bom::Utf8,
            Unicode::Utf16Le => Bom::Utf16Le,
            Unicode::Utf16Be => Bom::Utf16Be,
        });
        settings.charsets.choose(bom).map_err(Error::bad_record)
    }

    /// Whether it is read as UTF-8 only for want of anything better.
    pub fn assumes_utf8(&self, settings: &Settings) -> bool {
        self.unicode.is_none() && settings.options.encoding.is_none()
    }

    pub fn cell_rules(&self, settings: &Settings) -> CellRules {
        CellRules {
            dialect: self.dialect,
            trim: self.trim,
            quoted_nulls: self.quoted_nulls,
            null_values: settings.options.null_values.clone(),
            formula_guard: settings.options.formula_guard,
        }
    }

    /// Whether it has nothing but separators and white space.
    #[inline(always)]
    pub fn is_blank(&self, tile: &Tile, text: &Text, row: Row) -> bool {
        !text.padded()[tile.start(row)].is_ascii_alphanumeric() && self.has_only_empty_cells(tile, text, row)
    }

    fn has_only_empty_cells(&self, tile: &Tile, text: &Text, row: Row) -> bool {
        let is_empty = |cell: &[u8]| match *cell.trim_ascii() {
            [] => true,
            [CONTROL_Z] => row.cells == 1,
            [open, close] => {
                self.quoted_nulls && row.cells > 1 && [Some(open), Some(close)] == [self.dialect.quote; 2]
            }
            _ => false,
        };
        row.cells > 0 && tile.cells(text, row).all(is_empty)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Source {
    /// An index into the option `columns`.
    Declared(usize),
    /// The name, the type, and whether `date_pattern` reads it.
    Inferred(String, String, bool),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ColumnLayout {
    pub source: Source,
    /// Its place in a row, if the file has it.
    pub cell: Option<u32>,
    pub mark: Mark,
    pub order: Option<Order>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    pub frame: Frame,
    pub columns: Vec<ColumnLayout>,
    /// Places that have no name and no column, so that a value there would be lost.
    pub unnamed: Vec<u32>,
    /// Whether types were inferred from only the start of the file.
    pub is_guessed: bool,
    pub footer_line: Option<u64>,
}

impl Layout {
    /// The declared columns, in their order.
    pub fn of_messages(settings: &Settings) -> Self {
        let column = |index| ColumnLayout {
            source: Source::Declared(index),
            cell: Some(index as u32),
            mark: settings.assumed_mark(settings.dialect),
            order: settings.date_pattern.as_ref().and_then(|pattern| pattern.order),
        };
        let columns = (0..settings.declared.len()).map(column).collect();
        Self {
            frame: Frame::plain(settings),
            columns,
            unnamed: Vec::new(),
            is_guessed: false,
            footer_line: None,
        }
    }

    pub fn to_context(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a layout has only plain fields")
    }

    pub fn from_context(context: &[u8]) -> Result<Self> {
        serde_json::from_slice(context).map_err(|_| Error::fatal("the chunk is not from the csv splitter"))
    }
}
