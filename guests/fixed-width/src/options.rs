//! The options of `fixed_width` in a pipeline file. The decoder and the encoder take the same ones.

use std::collections::BTreeMap;

use cofferdam_sdk::OptionFile;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// An Avro record schema with `len`, the field's width, in each field's type; or a list of them.
    #[serde(default, serialize_with = "as_given")]
    pub layout: Option<OptionFile>,
    /// A COBOL copybook, in place of `layout`.
    #[serde(default, serialize_with = "as_given")]
    pub copybook: Option<OptionFile>,
    /// Which of the layout's or copybook's records the rows are, if it has several.
    pub record: Option<String>,
    /// Such as iso-8859-1, shift_jis, or cp037 for EBCDIC. Without it: UTF-8, or what a byte-order mark says.
    pub encoding: Option<String>,
    /// What widths count: `chars`, the default for a layout, or `bytes`.
    pub width_unit: Option<WidthUnit>,
    /// Where spaces are removed from strings: `right`, `left`, `both` or `none`.
    #[serde(default)]
    pub trim: Trim,
    /// `lines` for one record a line, `fixed` for records with nothing between them, `rdw` for a length before each.
    #[serde(default)]
    pub records: Records,
    /// How many lines at the start of each file are not rows.
    #[serde(default)]
    pub header_lines: u32,
    /// Which record each value of a field stands for, in a file of several types.
    pub record_types: Option<Discriminator>,
    /// For several types: `structs` for one schema with a struct for each, or `schemas` for a schema each.
    #[serde(default)]
    pub types_as: TypesAs,
    /// The first record of each file, which is checked and gives no row.
    pub header: Option<Control>,
    /// The last record of each file, which is checked before any row is sent.
    pub trailer: Option<Control>,
    /// Which view of a REDEFINES each value of a field stands for.
    #[serde(default)]
    pub redefines: Vec<Discriminator>,
    /// Whose defaults apply where COBOL compilers differ. With EBCDIC it is `ibm`.
    pub compiler: Option<Compiler>,
    /// The sizes that binary fields come in.
    pub binary_sizes: Option<BinarySizes>,
    /// The byte order of COMP, COMP-4, COMP-X and BINARY. The default is `big`.
    pub byte_order: Option<ByteOrder>,
    /// The byte order of COMP-5 and of IEEE floats.
    pub native_byte_order: Option<ByteOrder>,
    /// The form of COMP-1 and COMP-2.
    pub floats: Option<Floats>,
    /// Whether the fields after an OCCURS DEPENDING ON follow its last entry, and not its greatest size.
    pub odo_slide: Option<bool>,
    /// The point in edited pictures: `comma` for DECIMAL-POINT IS COMMA.
    pub decimal_point: Option<DecimalPoint>,
    /// How the encoder marks the sign of a DISPLAY number outside EBCDIC. The decoder reads both.
    pub signs: Option<Signs>,
    /// How the encoder ends lines: by default `lf`, or in EBCDIC `nl`. The decoder reads all.
    pub line_ending: Option<LineEnding>,
}

/// A choice that a field's value makes.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Discriminator {
    /// The field's name, as `NAME` or `GROUP.NAME`.
    pub field: String,
    /// For each value, the name of what it chooses.
    pub values: BTreeMap<String, String>,
    /// What any other value chooses. Without it, such a record is rejected.
    pub otherwise: Option<String>,
}

impl Discriminator {
    pub(crate) fn targets(&self) -> impl Iterator<Item = &String> {
        self.values.values().chain(&self.otherwise)
    }
}

/// A header or a trailer.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Control {
    /// Its record's name, in its own file or else in the rows' layout or copybook.
    pub record: Option<String>,
    /// A layout of its own.
    #[serde(default, serialize_with = "as_given")]
    pub layout: Option<OptionFile>,
    /// A copybook of its own.
    #[serde(default, serialize_with = "as_given")]
    pub copybook: Option<OptionFile>,
    /// Fields, and the values that they must have.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
    /// The field that holds the number of rows.
    pub count: Option<String>,
    /// What `count` counts beside the rows.
    #[serde(default)]
    pub count_includes: Vec<Edge>,
    /// Fields that hold the number of records of one type, and that type.
    #[serde(default)]
    pub counts: BTreeMap<String, String>,
    /// Fields that hold a total, and the rows' field that each is the sum of.
    #[serde(default)]
    pub sums: BTreeMap<String, String>,
}

fn as_given<S: Serializer>(file: &Option<OptionFile>, serializer: S) -> Result<S::Ok, S::Error> {
    file.as_ref().map(OptionFile::to_value).serialize(serializer)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trim {
    #[default]
    Right,
    Left,
    Both,
    None,
}

impl Trim {
    /// Whether it takes the start, and whether the end.
    #[inline(always)]
    pub(crate) fn ends(self) -> (bool, bool) {
        (matches!(self, Self::Left | Self::Both), matches!(self, Self::Right | Self::Both))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Records {
    #[default]
    Lines,
    Fixed,
    Unpadded,
    Rdw,
    RdwBlocks,
    RdwExclusive,
    U16Be,
    U32Be,
    U32Le,
}

impl Records {
    pub(crate) fn noun(self) -> &'static str {
        if self == Self::Lines { "line" } else { "record" }
    }

    /// How many bytes before each record give its length.
    pub(crate) fn prefix_bytes(self) -> usize {
        match self {
            Self::Lines | Self::Fixed | Self::Unpadded => 0,
            Self::U16Be => 2,
            _ => 4,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TypesAs {
    #[default]
    Structs,
    Schemas,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    Header,
    Trailer,
}

impl Edge {
    pub(crate) fn option(self) -> &'static str {
        match self {
            Self::Header => "header",
            Self::Trailer => "trailer",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compiler {
    Ibm,
    Gnucobol,
    MicroFocus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BinarySizes {
    #[serde(rename = "2-4-8")]
    FromTwo,
    #[serde(rename = "1-2-4-8")]
    FromOne,
    #[serde(rename = "1--8")]
    Least,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ByteOrder {
    Big,
    Little,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Floats {
    Hex,
    Ieee,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalPoint {
    Period,
    Comma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signs {
    Overpunch,
    Ascii,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineEnding {
    Lf,
    Crlf,
    Nl,
}
