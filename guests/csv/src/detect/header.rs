//! Decides which row, if any, names the columns. A row is never dropped, nor taken for names, on a mere guess.

use cofferdam_sdk::{DataType, Error, Result};
use cofferdam_spelling::quote::quote;

use super::names::Matcher;
use super::sample::SampleRow;
use crate::decode::Settings;
use crate::syntax::Text;
use crate::value::looks_typed;

/// The header's index in `rows`. `uncounted` rows at the start are not among those that `skip_rows` counts.
pub fn find(
    rows: &[SampleRow],
    text: &Text,
    uncounted: u64,
    matcher: &Matcher,
    settings: &Settings,
) -> Result<Option<usize>> {
    let options = &settings.options;
    let stop =
        |row: &SampleRow, why: String| Error::bad_record(format!("line {}: {why}", text.line_at(row.start)));
    let Some(first) = rows.first().filter(|_| options.header != Some(false)) else { return Ok(None) };
    if let Some((index, _)) = matcher.find_header(rows) {
        return Ok(Some(index));
    }
    if !settings.infers() && options.header.is_none() {
        if is_data(first, settings) {
            return Ok(None);
        }
        let why = format!(
            "the row that starts with {} has none of the names in `columns`; to take cells by position set \
             `header: false`, with `skip_rows: {}` if this row is not data",
            quote(first.first_filled()),
            first.index + 1 - uncounted
        );
        return Err(stop(first, why));
    }

    let index = if options.skip_rows.is_some() { Ok(0) } else { below_titles(rows) }.map_err(|other| {
        let why = format!(
            "the row that starts with {} could be a title or the header; set `skip_rows: {}` if the header is on \
             line {}, or `skip_rows: 0` if it is this row, and check `separator`",
            quote(first.first_filled()),
            other.index - uncounted,
            text.line_at(other.start)
        );
        stop(first, why)
    })?;
    if let Some(value) = rows[index].first_typed().filter(|_| options.header.is_none()) {
        let why = format!(
            "{} looks like a value, not a column's name; set `header: false` if this row is data, `header: true` \
             if it has the names, or `skip_rows` if it is a title",
            quote(value)
        );
        return Err(stop(&rows[index], why));
    }
    Ok(Some(index))
}

/// Whether it has values, and no words, where the declared columns have numbers and dates.
fn is_data(row: &SampleRow, settings: &Settings) -> bool {
    use DataType::*;
    let is_typed = |it| !matches!(it, Text | Json | Bytes | FixedBytes(_) | Uuid | Boolean | Null);
    let is_null = |cell: &[u8]| settings.options.null_values.iter().any(|value| value.as_bytes() == cell);
    let cells = row.cells.iter().zip(&settings.declared);
    let mut telling = cells
        .filter(|(cell, declared)| is_typed(declared.field.data_type) && !cell.is_empty() && !is_null(cell))
        .peekable();
    telling.peek().is_some() && telling.all(|(cell, _)| looks_typed(cell))
}

/// The index of the header, or else a row that could be it as well as the first.
fn below_titles(rows: &[SampleRow]) -> Result<usize, &SampleRow> {
    let is_comment = |row: &SampleRow| row.cells[0].starts_with(b"#");
    let is_lone = |row: &SampleRow| row.filled == 1 && !row.cells[0].is_empty();
    for (index, header) in rows.iter().enumerate().skip(1).rev() {
        let (above, below) = (&rows[..index], &rows[index + 1..]);
        let is_candidate = above.iter().all(|row| row.filled < header.filled)
            && below.first().is_none_or(|next| next.count == header.count)
            && header.first_typed().is_none();
        if !is_candidate {
            continue;
        }
        let has_values_below = below.iter().any(|row| row.first_typed().is_some());
        // A last row on its own may as well be a note below the data, with separators in its prose.
        let is_set_off = header.follows_blank && (index == 1 || !below.is_empty());
        if above.iter().all(|row| is_lone(row) || is_comment(row) && row.count < header.count) {
            let is_padded = header.count > 2 && above.iter().all(|row| row.count == header.count);
            let is_clear = is_set_off || has_values_below || is_padded || above.iter().all(is_comment);
            return if is_clear { Ok(index) } else { Err(header) };
        }
        let is_narrow =
            |row: &SampleRow| row.filled * 2 <= header.filled || row.count < header.count && has_values_below;
        if header.follows_blank && above.iter().all(is_narrow) {
            return if is_set_off { Ok(index) } else { Err(header) };
        }
        // Names of groups of columns, or a header with gaps.
        if has_values_below && above[index - 1].count == header.count {
            return Err(header);
        }
    }
    match rows {
        [first, second, ..] if is_lone(first) && first.count == second.count && second.filled > 1 => {
            Err(second)
        }
        _ => Ok(0),
    }
}
