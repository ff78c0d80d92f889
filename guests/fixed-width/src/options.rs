//! The options of `fixed_width` in a pipeline file. The decoder and the encoder take the same ones.

use std::collections::BTreeMap;

use cofferdam_sdk::OptionFile;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A file with an Avro record schema that has `len`, the field's width, in each field's type; or with a
    /// list of such schemas. This or `copybook` is required.
    #[serde(default, serialize_with = "as_given")]
    pub layout: Option<OptionFile>,
    /// A file with a COBOL copybook, in place of `layout`.
    #[serde(default, serialize_with = "as_given")]
    pub copybook: Option<OptionFile>,
    /// Which of the layout's or copybook's records the rows are. By default, the only one that is no header
    /// or trailer.
    pub record: Option<String>,
    /// The text's encoding, such as `iso-8859-1` or `shift_jis`, or an EBCDIC code page such as `cp037`. The
    /// default is what a byte-order mark says, else UTF-8.
    pub encoding: Option<String>,
    /// What widths count: `chars`, which are Unicode code points, or `bytes`. The default is `chars` for a
    /// layout. For a copybook it is `bytes`, unless a line shows that it was converted to UTF-8 or UTF-16.
    pub width_unit: Option<WidthUnit>,
    /// On which side strings lose their spaces.
    #[serde(default)]
    pub trim: Trim,
    /// How records are told apart. `lines` end in a line break, `fixed` ones are as long as the longest type,
    /// and `unpadded` ones as long as their own. The rest have a length before each record: a record
    /// descriptor word (`rdw`), also in blocks (`rdw_blocks`) or not counting itself (`rdw_exclusive`), or a
    /// plain number.
    #[serde(default)]
    pub records: Records,
    /// For the decoder: how many lines, or records, at the start of each file are not rows.
    #[serde(default)]
    pub header_lines: u32,
    /// For several types in one file, in place of `record`: a field, and the record that each of its values
    /// stands for.
    pub record_types: Option<Discriminator>,
    /// The rows of `record_types`: `structs` for one schema with `_type` and a nullable struct for each type,
    /// or `schemas` for a schema each, where each change of type ends a batch.
    #[serde(default)]
    pub types_as: TypesAs,
    /// The first record of each file after `header_lines`, which is checked and gives no row. The encoder
    /// writes it, but not with totals.
    pub header: Option<Control>,
    /// The last record of each file, which is checked before any row is sent, and gives no row. It must check
    /// something. The encoder writes it, with its totals.
    pub trailer: Option<Control>,
    /// For copybooks: rules that each name a field, and the view of a `REDEFINES` that each of its values
    /// stands for. Without a rule, all views are read, and one that does not parse is null.
    #[serde(default)]
    pub redefines: Vec<Discriminator>,
    /// For copybooks: whose defaults apply where COBOL compilers differ. With EBCDIC the default is `ibm`.
    /// Otherwise a copybook that depends on a difference is refused until this or that option is set.
    pub compiler: Option<Compiler>,
    /// For copybooks: the sizes of binary fields in bytes; `1--8` is the fewest that hold the field. The
    /// default is `2-4-8` for `ibm`, `1-2-4-8` for `gnucobol`, and `1--8` for `micro_focus`.
    pub binary_sizes: Option<BinarySizes>,
    /// For copybooks: the byte order of `COMP`, `COMP-4`, `COMP-X` and `BINARY`. The default is `big`.
    pub byte_order: Option<ByteOrder>,
    /// For copybooks: the byte order of `COMP-5`, `BINARY-LONG` and IEEE floats. The default is `big` for
    /// `ibm`, and `little` for the other compilers.
    pub native_byte_order: Option<ByteOrder>,
    /// For copybooks: the form of `COMP-1` and `COMP-2`. The default is `hex` for `ibm`, and `ieee` for the
    /// other compilers.
    pub floats: Option<Floats>,
    /// For copybooks: whether the fields after an `OCCURS DEPENDING ON` follow its last entry in use, and not
    /// its greatest size. The default is `true` for `ibm`, and `false` for the other compilers.
    pub odo_slide: Option<bool>,
    /// For copybooks: the point in edited pictures; `comma` stands for `DECIMAL-POINT IS COMMA`. The default
    /// is `period`, but a picture such as `ZZ9,99` is refused until this is set.
    pub decimal_point: Option<DecimalPoint>,
    /// For the encoder, with a copybook: how a `DISPLAY` number such as -123 is written outside EBCDIC, as
    /// `12L` (`overpunch`) or `12s` (`ascii`). The default is `ascii` for `gnucobol` and `micro_focus`, else
    /// `overpunch`. The decoder reads both.
    pub signs: Option<Signs>,
    /// For the encoder: how lines end. The default is `lf`; in EBCDIC it is `nl`, which no other encoding
    /// has. The decoder reads all.
    pub line_ending: Option<LineEnding>,
}

/// A choice that a field's value makes.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Discriminator {
    /// The field's name, as `NAME` or `GROUP.NAME`.
    pub field: String,
    /// `{ VALUE: NAME }`: the record or view that each value stands for. Text is compared without its
    /// padding, and a number by its value.
    pub values: BTreeMap<String, String>,
    /// The record or view that any other value stands for. Without it, such a record is rejected.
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
    /// Its record's name, in its own layout or copybook, or else in the rows'. By default, the only record of
    /// its own file.
    pub record: Option<String>,
    /// A layout file of its own, if the rows have a layout.
    #[serde(default, serialize_with = "as_given")]
    pub layout: Option<OptionFile>,
    /// A copybook of its own, if the rows have a copybook.
    #[serde(default, serialize_with = "as_given")]
    pub copybook: Option<OptionFile>,
    /// `{ FIELD: VALUE }`: fields, and the values that they must have.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
    /// The field that holds the number of rows, rejected ones included.
    pub count: Option<String>,
    /// `[header]`, `[trailer]` or both, if `count` counts those too.
    #[serde(default)]
    pub count_includes: Vec<Edge>,
    /// `{ FIELD: TYPE }`: fields that hold the number of records of one type.
    #[serde(default)]
    pub counts: BTreeMap<String, String>,
    /// `{ FIELD: SUMMED }`: fields that hold the exact sum of an integer or decimal field, over every type
    /// that has it and every entry of a list. `TYPE.NAME` means one type's. Nulls add nothing.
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
