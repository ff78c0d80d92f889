//! Reads records of one type, once they have been found.

use cofferdam_sdk::{Batch, Outcome, Payload, Reject, Rows};
use cofferdam_spelling::charset::{Charset, Units};

use crate::cell::BLOCK;
use crate::code::Code;
use crate::copybook::{self, Input};
use crate::record::RecordReader;
use crate::record_type::{Ending, Located, RecordType};
use crate::spec::Spec;
use crate::{Format, Records, WidthUnit};

impl RecordType {
    /// Gives at most one batch.
    pub fn read(&self, spec: &Spec, records: &[Located]) -> Outcome {
        match self {
            Self::Avro(format) => read_avro(format, spec, records),
            Self::Cobol(record) => read_cobol(record, spec, records),
        }
    }
}

fn is_padding(bytes: &[u8], code: Code) -> bool {
    code.is_all(bytes, b" \0")
}

fn read_avro(format: &Format, spec: &Spec, records: &[Located]) -> Outcome {
    let (layout, unit) = (&format.layout, format.unit);
    let binary_slots =
        Vec::from_iter((0..layout.slots().len()).filter(|&slot| layout.slots()[slot].kind.is_binary()));
    let (mut text, mut ends) = (Vec::new(), Vec::with_capacity(records.len()));
    for &Located { mut bytes, code, .. } in records {
        if layout.width() < spec.longest
            && let Some(own) = code.bytes_in(layout.width(), unit, bytes)
            && code.bytes_in(spec.longest + 1, unit, bytes).is_none()
            && is_padding(&bytes[own..], code)
        {
            bytes = &bytes[..own];
        }
        let start = text.len();
        if let Some(page) = code.page {
            page.extend_inward(bytes, &mut text);
            for span in
                binary_slots.iter().map(|&slot| layout.span(slot)).filter(|span| span.end <= bytes.len())
            {
                text[start..][span.clone()].copy_from_slice(&bytes[span]);
            }
        } else {
            text.extend_from_slice(bytes);
        }
        ends.push(start..text.len());
    }
    text.extend_from_slice(&[0; BLOCK]);
    let mut reader = RecordReader::new(format, &text, records.len());
    for (record, range) in records.iter().zip(ends) {
        reader.read_bare(record.index as usize, range, record.code.charset, record.ending == Ending::Line);
    }
    reader.finish()
}

fn read_cobol(record: &copybook::Record, spec: &Spec, records: &[Located]) -> Outcome {
    let mut reader = copybook::Reader::new(record, spec.options.trim);
    let mut rows = Rows::with_capacity(record.schema.clone(), records.len());
    let (mut origins, mut rejects) = (Vec::with_capacity(records.len()), Vec::new());
    for located in records {
        match read_cobol_record(record, &mut reader, spec, located, &mut rows) {
            Ok(()) => {
                rows.len += 1;
                origins.push(located.index);
            }
            Err(reject) => {
                rows.abandon_row();
                rejects.push(Reject { index: located.index, ..reject });
            }
        }
    }
    let batch = (rows.len > 0).then_some(Batch { payload: Payload::Rows(rows), origins });
    Outcome { batches: batch.into_iter().collect(), rejects, skipped: Vec::new() }
}

fn read_cobol_record(
    record: &copybook::Record,
    reader: &mut copybook::Reader,
    spec: &Spec,
    &Located { bytes, code, ending, .. }: &Located,
    rows: &mut Rows,
) -> Result<(), Reject> {
    let mut input = Input { may_be_short: ending == Ending::Line, ..Input::whole(bytes, code) };
    let is_wide = !code.is_single_byte()
        && !spec.has_binary
        && (code.charset.units() != Units::Bytes || !bytes.is_ascii());
    let is_unit_open = is_wide && spec.options.width_unit.is_none() && spec.options.records == Records::Lines;
    let (mut characters, narrowed) = (Vec::new(), &mut Vec::new());
    if is_wide
        && (is_unit_open || spec.unit(code) == WidthUnit::Chars)
        && code.decode(bytes, narrowed).is_ok()
    {
        characters.extend(String::from_utf8_lossy(narrowed).chars());
        // A line that is too long in bytes and just right in characters has been converted from another encoding.
        if spec.unit(code) == WidthUnit::Chars
            || [record.own_size(), spec.longest].contains(&characters.len())
        {
            *narrowed = characters
                .iter()
                .map(|&character| u8::try_from(character).unwrap_or(0x80).min(0x80))
                .collect();
            input = Input {
                bytes: narrowed,
                characters: &characters,
                code: Code { charset: &Charset::Utf8, page: None },
                ..input
            };
        }
    } else if is_wide && spec.unit(code) == WidthUnit::Chars {
        let (text, name) = (code.quote(bytes), code.charset.name());
        return Err(Reject::new(0, format!("{text} is not valid {name}; set `encoding` to the input's own")));
    }
    let (extent, length) = (reader.read(input, rows)?, input.bytes.len());
    if is_unit_open && input.characters.is_empty() && extent.depends_on_unit && length < extent.end {
        let advice = "so it does not show whether widths count bytes or characters; set `width_unit`";
        return Err(Reject::new(0, format!("the line is not ASCII and has lost its padding, {advice}")));
    }
    // A program leaves anything in the unused part of a record that it writes whole.
    let whole =
        [record.size(), record.own_size()].into_iter().find(|&size| length == size || length == spec.longest);
    let accounted = if length == extent.end { length } else { whole.unwrap_or(extent.reach).min(length) };
    if length > spec.longest || !is_padding(&input.bytes[accounted..], input.code) {
        let advice = match spec.options.records {
            _ if is_padding(&input.bytes[accounted..], input.code) => {
                "end the copybook with FILLER to take up the padding"
            }
            Records::Fixed => "if each record is only as long as its type, set `records: unpadded`",
            Records::Lines
                if length >= 2 * spec.longest && (spec.has_binary || !input.bytes.contains(&b'\r')) =>
            {
                "if the records have no line breaks between them, set `records: fixed`"
            }
            Records::Lines if input.bytes.contains(&b'\r') => "lines must end in LF or CRLF, not in CR alone",
            _ => "check the copybook and `records`",
        };
        let (name, surplus) = (&record.name, input.code.quote(&input.bytes[accounted.max(extent.reach)..]));
        let lengths = format!("the record has {length} bytes, but {name} has {accounted}");
        return Err(Reject::new(0, format!("{lengths}, which leaves {surplus} over; {advice}")));
    }
    Ok(())
}
