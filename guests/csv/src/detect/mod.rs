//! Reads the start of a file for its encoding, dialect, titles and header.

mod dialect;
mod header;
mod names;
mod sample;

use cofferdam_sdk::{DataType, Error, Result, Schema};
use cofferdam_spelling::charset::{Bom, Charset, Units};
use cofferdam_spelling::quote::quote;

use self::names::Matcher;
pub use self::names::Slot;
use self::sample::{SampleRow, usual_count};
use crate::decode::Settings;
use crate::decode::layout::{Frame, Unicode};
use crate::decode::options::OtherColumns;
use crate::syntax::{Cutter, Text, require_utf8};

/// How much of a file's start is examined, and how much of a pipe its types are inferred from.
pub const STRETCH_BYTES: usize = 1 << 20;

const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a zip archive or an Excel workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"PAR1\x15", "a Parquet file"),
    (b"Obj\x01", "an Avro file"),
];

pub struct Opening {
    pub frame: Frame,
    bom_bytes: usize,
    /// How many rows come before the data.
    skip_rows: u64,
    pub slots: Vec<Slot>,
    /// See [`Layout::unnamed`](crate::decode::layout::Layout::unnamed).
    pub unnamed: Vec<u32>,
    pub warnings: Vec<String>,
    /// Whether it stands on declared columns and a row that fits them, so that there is no need to wait for more.
    pub is_certain: bool,
}

impl Opening {
    pub fn read(start: &[u8], is_whole: bool, settings: &Settings) -> Result<Self> {
        let (unicode, bom_bytes) = unicode(start, settings)?;
        let mut frame = Frame { unicode, ..Frame::plain(settings) };
        let (charset, mut text) = (frame.charset(settings)?, Text::default());
        if is_whole {
            text.append(&start[bom_bytes..], charset);
        } else {
            text.append_whole_lines(&start[bom_bytes..], charset);
        }
        if frame.assumes_utf8(settings) {
            require_utf8(&text, 1)?;
        }

        let (options, matcher) = (&settings.options, Matcher::new(settings));
        let announced = dialect::announced(text.bytes());
        let mut skip_rows = u64::from(options.skip_rows.unwrap_or(0)) + u64::from(announced.is_some());
        let rows;
        (frame.dialect, rows) = dialect::choose(&text, skip_rows, announced, &matcher, settings)?;
        if rows.is_empty() && (options.header != Some(false) || settings.infers()) {
            require_nothing(&text, skip_rows, is_whole, frame)?;
        }

        let mut warnings = Vec::new();
        let header = header::find(&rows, &text, u64::from(announced.is_some()), &matcher, settings)?;
        let data = &rows[header.map_or(0, |index| index + 1)..];
        if let Some(index) = header {
            skip_rows = rows[index].index + 1;
            frame.trim = options.trim.unwrap_or(rows[index].is_spaced);
            let is_quoted = |row: &SampleRow| row.is_quoted && row.count > 1;
            let quotes_all = is_quoted(&rows[index]) && data.first().is_some_and(is_quoted);
            frame.quoted_nulls = options.quoted_nulls.unwrap_or(quotes_all);
            warnings.extend((index > 0).then(|| {
                let (line, title) = (text.line_at(rows[index].start), quote(rows[0].first_filled()));
                format!("the header is on line {line}, so {title} and all else above it is left out; set `skip_rows` to confirm")
            }));
        }
        let header = header.map(|index| &rows[index]);
        let named_cells = match header {
            Some(header) => header.count,
            None if !settings.infers() && options.other_columns == OtherColumns::Fail => {
                settings.declared.len()
            }
            None => usual_count(data.iter()).unwrap_or(0).max(settings.declared.len()),
        };
        let width = width(header, named_cells, data);
        if width.max(named_cells) > Schema::MAX_FIELDS {
            return Err(Error::bad_record(format!(
                "the file has more than the limit of {} columns",
                Schema::MAX_FIELDS
            )));
        }
        frame.width = width as u32;
        let (slots, unnamed) = match header {
            Some(header) => matcher
                .by_name(header, width)
                .map_err(|why| Error::bad_record(format!("line {}: {why}", text.line_at(header.start))))?,
            None => matcher.by_place(named_cells, width),
        };
        let is_certain = charset.units() == Units::Bytes
            && data.first().is_some_and(|row| row.count == named_cells)
            && slots.iter().all(|slot| slot.cell.is_some())
            && !awaits_decimal_mark(settings, frame);
        Ok(Self { frame, bom_bytes, skip_rows, slots, unnamed, warnings, is_certain })
    }

    /// For the file from its first byte.
    pub fn cutter(&self, settings: &Settings, chunk_bytes: usize) -> Result<Cutter> {
        let cutter = Cutter::new(self.frame.charset(settings)?, self.frame.dialect, chunk_bytes);
        Ok(cutter.skipping(self.bom_bytes, self.skip_rows))
    }
}

/// What the first bytes say of the encoding, and how many of them are a byte-order mark.
fn unicode(start: &[u8], settings: &Settings) -> Result<(Option<Unicode>, usize)> {
    let Some(bom) = Bom::at_start_of(start) else {
        if settings.options.encoding.is_some() {
            return Ok((None, 0));
        }
        if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Error::bad_record(format!("the file is {format}, not CSV")));
        }
        // The ASCII of a header has a zero in every unit of UTF-16, and always on the same side.
        let (units, _) = start[..start.len().min(256)].as_chunks::<2>();
        let [low, high] = [0, 1].map(|side| units.iter().filter(|unit| unit[side] == 0).count());
        let sides = [(high, low, Unicode::Utf16Le), (low, high, Unicode::Utf16Be)];
        let shown =
            sides.into_iter().find(|&(zeros, others, _)| zeros * 2 > units.len() && others * 8 < zeros);
        return Ok((shown.map(|(.., unicode)| unicode), 0));
    };
    let unicode = match settings.charsets.choose(Some(bom)).map_err(Error::bad_record)? {
        Charset::Utf16 { big_endian: false } => Unicode::Utf16Le,
        Charset::Utf16 { big_endian: true } => Unicode::Utf16Be,
        _ => Unicode::Utf8,
    };
    Ok((Some(unicode), bom.bytes()))
}

/// Without a row to learn from, the file must have none.
fn require_nothing(text: &Text, skip_rows: u64, is_whole: bool, frame: Frame) -> Result<()> {
    if is_whole {
        let mut cutter = Cutter::new(&Charset::Utf8, frame.dialect, usize::MAX).skipping(0, skip_rows);
        return cutter.cut(text.bytes(), true, 0).map(drop);
    }
    Err(Error::bad_record(format!(
        "no row ends in the file's first {} MiB; is a quote not closed? If rows are that long, set `header: false`, \
         `separator` and `columns`",
        STRETCH_BYTES >> 20
    )))
}

/// Rows may differ from the header by empty cells at the end, but only if most of them do: in a single row
/// that is the sign of a separator that should have been quoted.
fn width(header: Option<&SampleRow>, named_cells: usize, data: &[SampleRow]) -> usize {
    let needed = header.map_or(named_cells, SampleRow::extent);
    let Some(usual) = usual_count(data.iter()).filter(|&usual| usual >= needed) else { return named_cells };
    let agreeing = data.iter().filter(|row| row.count == usual && row.extent() <= named_cells).count();
    if agreeing * 2 > data.len() { usual } else { named_cells }
}

fn awaits_decimal_mark(settings: &Settings, frame: Frame) -> bool {
    let mut types = settings.declared.iter().map(|declared| declared.field.data_type);
    settings.mark.is_none()
        && frame.dialect.separator != b','
        && types.any(|it| matches!(it, DataType::Float32 | DataType::Float64 | DataType::Decimal { .. }))
}
