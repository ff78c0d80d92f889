//! Where a line ends, and what a record may be other than a row.

use cofferdam_spelling::charset::{Bom, Units};

use super::prefix::read_prefix;
use crate::code::Code;
use crate::ebcdic::{LINE_FEED, NEW_LINE};
use crate::framing::{END_OF_FILE, FOOTER_ASTERISKS};
use crate::record_type::{Ending, Located};
use crate::spec::Spec;
use crate::{Records, WidthUnit};

/// Where the first line feed starts. EBCDIC has two, and transfers add ASCII's.
pub fn line_break(bytes: &[u8], code: Code) -> Option<usize> {
    match (code.page, code.charset.units()) {
        (Some(_), _) => memchr::memchr3(NEW_LINE, LINE_FEED, b'\n', bytes),
        (None, Units::Bytes) => memchr::memchr(b'\n', bytes),
        (None, units) => units.of(bytes).position(|unit| unit == u16::from(b'\n')).map(|at| 2 * at),
    }
}

/// The line without carriage returns at its end. The first `kept` bytes are data whatever they hold.
pub fn without_returns<'a>(mut line: &'a [u8], kept: usize, code: Code) -> &'a [u8] {
    while let Some(shorter) =
        code.charset.units().strip_suffix(line, b'\r').filter(|shorter| shorter.len() >= kept)
    {
        line = shorter;
    }
    line
}

/// Whether the line is skipped. One of spaces that is as wide as the layout is a row, where it can be nothing else.
pub fn is_blank(spec: &Spec, line: &[u8], code: Code) -> bool {
    let unit_bytes = if spec.unit(code) == WidthUnit::Chars { code.charset.units().size() } else { 1 };
    let may_be_row =
        spec.chooser.is_none() && spec.trailer.is_none() && line.len() == spec.types[0].width() * unit_bytes;
    spec.options.records == Records::Lines && !may_be_row && code.is_all(line, b" \t")
}

/// Whether a whole record that looks like the end of the file is taken for it. Binary fields can look like anything.
pub fn may_be_mark(spec: &Spec, record: &[u8]) -> bool {
    match spec.options.records {
        Records::Lines if spec.options.copybook.is_none() => true,
        Records::Lines | Records::Fixed if !spec.has_binary => true,
        Records::Lines => record == [END_OF_FILE] && spec.all_types().all(|record| record.binary_end() != 1),
        _ => false,
    }
}

/// Whether these bytes only close the file: ^Z, a line break after fixed records, or a layout's asterisks.
pub fn is_end_mark(spec: &Spec, bytes: &[u8], code: Code) -> bool {
    let is_break = |byte: &u8| {
        b"\r\n\x1a".contains(byte) || (code.page.is_some() && [NEW_LINE, LINE_FEED].contains(byte))
    };
    let asterisks = match spec.options.copybook {
        Some(_) => 0,
        None => {
            code.charset.units().of(bytes).take_while(|&unit| unit == u16::from(code.native(b'*'))).count()
        }
    };
    let is_footer = asterisks >= usize::from(FOOTER_ASTERISKS);
    let rest = &bytes[if is_footer { asterisks * code.charset.units().size() } else { 0 }..];
    let is_closing = |rest: &[u8]| rest.iter().all(is_break) || code.is_all(rest, b"\r\n\x1a");
    !bytes.is_empty() && (is_closing(rest) || (rest.len() < bytes.len() && code.is_all(rest, b" \t\r\n\x1a")))
}

/// A last line, which has no line feed.
pub fn last_line<'a>(bytes: &'a [u8], kept: usize, code: Code) -> (&'a [u8], Ending) {
    let marked =
        code.charset.units().strip_suffix(bytes, END_OF_FILE).filter(|line| line.len() >= kept.max(1));
    let line = without_returns(marked.unwrap_or(bytes), kept, code);
    (line, if line.len() < marked.unwrap_or(bytes).len() { Ending::Line } else { Ending::Exact })
}

/// A message is one record, framed as in a file but for blocks, and for a line's break, which is optional.
pub fn unwrap_message<'a>(
    spec: &'a Spec,
    message: &'a [u8],
    key: &mut Vec<u8>,
) -> Result<Located<'a>, String> {
    let (bom, records) = (spec.bom(message), spec.options.records);
    let (code, mut bytes) = (spec.code(bom)?, &message[bom.map_or(0, Bom::bytes)..]);
    let mut ending = Ending::Exact;
    if records == Records::Lines {
        let kept = spec.type_of(bytes, code, key).map_or(0, |of_type| spec.types[of_type].binary_end());
        let last_unit = bytes.len().saturating_sub(code.charset.units().size());
        if last_unit >= kept && line_break(&bytes[last_unit..], code).is_some() {
            bytes = &bytes[..last_unit];
        }
        bytes = without_returns(bytes, kept, code);
        ending = if is_blank(spec, bytes, code) { Ending::Blank } else { Ending::Line };
    } else if records.prefix_bytes() > 0 {
        let (prefix, record) =
            bytes.split_at_checked(records.prefix_bytes()).ok_or("the message is too short for a length")?;
        let length = read_prefix(records, prefix).map_err(|fault| format!("the message {fault}"))?;
        if length != record.len() {
            return Err(format!(
                "the message's length says {length} bytes, but {} follow; check `records`",
                record.len()
            ));
        }
        bytes = record;
    }
    Ok(Located { index: 0, bytes, code, ending })
}
