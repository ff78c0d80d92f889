//! Chooses the separator, quote and escape under which a file's first rows make a table.

use cofferdam_sdk::{Error, Result};
use cofferdam_spelling::quote::quote;
use memchr::memmem;

use super::names::Matcher;
use super::sample::{SampleRow, sample, usual_count, visit_rows};
use crate::decode::Settings;
use crate::syntax::{Dialect, SEPARATORS, Text, is_usable};

/// The separator in a first line such as `sep=;`, which Excel reads.
pub fn announced(text: &[u8]) -> Option<u8> {
    let line = &text[..memchr::memchr2(b'\n', b'\r', text)?];
    let (word, [separator, padding @ ..]) = line.split_at_checked(4)? else { return None };
    let is_announcement = word.eq_ignore_ascii_case(b"sep=") && padding.iter().all(|byte| byte == separator);
    (is_announcement && is_usable(*separator)).then_some(*separator)
}

/// How well a dialect does, the weightiest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    declared_names: usize,
    /// The first row is as wide as most.
    is_headed: bool,
    even_rows: usize,
}

pub fn choose(
    text: &Text,
    skip_rows: u64,
    announced: Option<u8>,
    matcher: &Matcher,
    settings: &Settings,
) -> Result<(Dialect, Vec<SampleRow>)> {
    let Dialect { quote: own_quote, escape, .. } = settings.dialect;
    let known = settings.separator.or(announced.filter(|&byte| ![own_quote, escape].contains(&Some(byte))));
    let keeps_empty = settings.options.header == Some(false);
    let read = |separator| {
        let dialect = refine(text, Dialect { separator, ..settings.dialect }, settings);
        (dialect, sample(text, dialect, skip_rows, keeps_empty))
    };
    if let Some(separator) = known {
        return Ok(read(separator));
    }
    let mut candidates = Vec::from(SEPARATORS.map(|separator| {
        let (dialect, rows) = read(separator);
        (merit(&rows, matcher, settings), dialect, rows)
    }));
    candidates.sort_by_key(|(merit, ..)| std::cmp::Reverse(*merit));
    let (best, dialect, rows) = candidates.remove(0);
    let (second, rival, _) = &candidates[0];
    if best == *second && best.even_rows > 0 && usual_count(rows.iter()) > Some(1) {
        let [one, other] = [dialect, *rival].map(|dialect| quote(&[dialect.separator]));
        let line = text.line_at(rows[0].start);
        return Err(Error::bad_record(format!(
            "line {line}: the cells could be separated by {one} or by {other}; set `separator`"
        )));
    }
    Ok((dialect, rows))
}

fn merit(rows: &[SampleRow], matcher: &Matcher, settings: &Settings) -> Merit {
    let with_count = |count| rows.iter().filter(|row| row.count == count && !row.has_stray).count();
    if let Some((header, declared_names)) = matcher.find_header(rows) {
        return Merit { declared_names, is_headed: true, even_rows: with_count(rows[header].count) };
    }
    let even_rows = with_count(settings.declared.len());
    if even_rows * 2 > rows.len() {
        return Merit { declared_names: 0, is_headed: true, even_rows };
    }
    let Some(width) = usual_count(rows.iter().filter(|row| row.count > 1)) else { return Merit::default() };
    let (even_rows, is_first) = (with_count(width), rows[0].count == width);
    let are_most = even_rows * 2 > rows.len();
    // Rows that are fewer than the titles above them still reach the end.
    let are_last = even_rows > 1 && rows[rows.len() - even_rows..].iter().all(|row| row.count == width);
    if are_most || are_last || rows[0].count > 1 {
        return Merit { declared_names: 0, is_headed: is_first && are_most && settings.infers(), even_rows };
    }
    Merit::default()
}

/// What goes wrong in all of the text under a dialect.
#[derive(Debug, Default)]
struct Trouble {
    rows: u64,
    /// How often the number of cells changes from one row to the next.
    changes: usize,
    has_strays: bool,
    is_open: bool,
}

impl Trouble {
    fn under(text: &Text, dialect: Dialect) -> Self {
        let (mut trouble, mut previous) = (Self::default(), None);
        visit_rows(text, dialect, |tile, row, _| {
            trouble.rows += 1;
            trouble.has_strays |= tile.has_strays;
            trouble.is_open = row.cells == 0;
            if row.cells > 1 {
                trouble.changes +=
                    usize::from(previous.replace(row.cells).is_some_and(|cells| cells != row.cells));
            }
            true
        });
        trouble
    }

    fn is_cured_by(&self, other: &Self) -> bool {
        let is_no_worse = !other.has_strays && other.changes <= self.changes;
        is_no_worse && (self.has_strays || other.changes < self.changes || self.is_open && !other.is_open)
    }
}

/// Takes single quotes, or backslashes, only where the usual reading goes wrong and theirs does not.
fn refine(text: &Text, mut dialect: Dialect, settings: &Settings) -> Dialect {
    let (bytes, options) = (text.bytes(), &settings.options);
    let is_free = |byte| dialect.separator != byte && dialect.escape != Some(byte);
    let starts_cell = |quote| {
        let follows = |before| memmem::find(bytes, &[before, quote]).is_some();
        bytes.first() == Some(&quote) || follows(dialect.separator) || follows(b'\n')
    };
    if options.quote.is_none() && is_free(b'\'') && starts_cell(b'\'') && !starts_cell(b'"') {
        let single = Dialect { quote: Some(b'\''), ..dialect };
        let (usual, other) = (Trouble::under(text, dialect), Trouble::under(text, single));
        let has_quoted_header = || sample(text, single, 0, false).first().is_some_and(|row| row.is_quoted);
        if other.rows == usual.rows && usual.is_cured_by(&other) || !other.has_strays && has_quoted_header() {
            dialect = single;
        }
    }
    if let Some(quote) = dialect.quote.filter(|&quote| quote != b'\\' && dialect.separator != b'\\')
        && options.escape.is_none()
        && memmem::find(bytes, &[b'\\', quote]).is_some()
    {
        let escaped = Dialect { escape: Some(b'\\'), ..dialect };
        let (usual, other) = (Trouble::under(text, dialect), Trouble::under(text, escaped));
        if usual.is_cured_by(&other) && (usual.has_strays || other.rows >= usual.rows) {
            dialect = escaped;
        }
    }
    dialect
}
