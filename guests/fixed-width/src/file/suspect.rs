//! Signs that a whole file is not what the options say.

use cofferdam_spelling::charset::Units;

use super::cut::line_break;
use crate::code::Code;
use crate::record_type::{Ending, Located};
use crate::spec::Spec;
use crate::{Records, WidthUnit, hints};

pub fn endless(spec: &Spec, line: &[u8]) -> String {
    let advice = match !spec.codes.is_ebcdic() && hints::looks_like_ebcdic(line) {
        true => hints::EBCDIC,
        false => "lines must not end in CR alone; for records without line breaks, set `records: fixed`",
    };
    format!("does not end, though the longest record has {}; {advice}", spec.longest)
}

/// How many bytes [`check_start`] needs.
pub fn start_bytes(spec: &Spec, start: &[u8]) -> usize {
    match start {
        [_, _, 0, 0, ..] if spec.starts_with_binary && spec.options.records.prefix_bytes() == 0 => {
            spec.longest + 8
        }
        _ if hints::is_enough(start) => 0,
        _ => usize::MAX,
    }
}

/// Refuses a file whose records have lengths that the options do not mention.
pub fn check_start(spec: &Spec, start: &[u8], code: Code) -> Result<(), String> {
    let (records, longest) = (spec.options.records, spec.longest);

    let advice = match records {
        _ if code.charset.units() != Units::Bytes => None,
        Records::Rdw if !spec.starts_with_binary => {
            let advice = hints::length_prefix(start, |width| (1..=longest).contains(&width));
            advice.filter(|advice| advice.contains("rdw_blocks"))
        }
        _ if records.prefix_bytes() > 0 => None,
        _ if !spec.starts_with_binary => hints::length_before_text(start, longest),
        // A number can look like one length, but hardly like two in a row.
        _ if start.get(2..4) != Some(&[0, 0]) => None,
        _ => hints::length_prefix(start, |width| width == longest).filter(|advice| {
            let second = start.get(longest + 4..longest + 8);
            advice.contains("rdw_blocks") || start.len() == longest + 4 || second == Some(&start[..4])
        }),
    };
    advice.map_or(Ok(()), Err)
}

/// Refuses a file that would give rows of nonsense, and no rejects.
pub fn check_record(
    spec: &Spec,
    number: u64,
    Located { bytes, code, ending, .. }: Located,
) -> Result<(), String> {
    let records = spec.options.records;
    let is_counted = matches!(records, Records::Fixed | Records::Unpadded);
    let start = &bytes[..bytes.len().min(2)];
    if ending == Ending::Cut && records.prefix_bytes() > 0 {
        Err("is longer than what is left of the file; it is cut short, or `records` is wrong".into())
    } else if number == 1 && code.page.is_some() && !spec.has_binary && hints::looks_like_ascii(bytes) {
        Err(format!("cannot be read: {}", hints::NOT_EBCDIC))
    } else if number == 2 && is_counted && !spec.starts_with_binary && line_break(start, code).is_some() {
        Err("starts with a line break; if each record has a line to itself, set `records: lines`".into())
    } else if is_counted
        && spec.unit(code) == WidthUnit::Chars
        && !code.is_single_byte()
        && !bytes.is_ascii()
        && ending != Ending::Cut
        && code.decode(bytes, &mut Vec::new()).is_err()
    {
        let advice =
            if hints::looks_like_ebcdic(bytes) { hints::EBCDIC } else { "set `encoding` to the input's own" };
        Err(format!(
            "is not valid {}, so the records after it cannot be found; {advice}",
            code.charset.name()
        ))
    } else {
        Ok(())
    }
}
