//! COBOL copybooks, and the records that they describe.
//!
//! `tokens` and `entry` read the text, `build` places each field as `dialect` says, and `columns` gives the
//! fields their schema. `read` and `write` walk the result for each record.

mod build;
mod columns;
mod dialect;
mod edited;
mod elementary;
mod entry;
mod fault;
mod float;
mod number;
mod padding;
mod picture;
mod read;
mod record;
mod store;
mod tokens;
mod write;

use cofferdam_sdk::OptionFile;

pub use self::dialect::Dialect;
use self::entry::Entry;
pub use self::read::{Input, Reader};
pub use self::record::{Place, Record};
use self::tokens::Columns;
pub use self::write::Writer;
use crate::options::Discriminator;

/// What is wrong with a copybook.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Flaw {
    line: u32,
    message: String,
}

impl Flaw {
    fn new(line: u32, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// An entry with those under it.
#[derive(Debug)]
struct Node {
    entry: Entry,
    children: Vec<Node>,
}

impl Node {
    /// How many of the views of REDEFINES under it have this name.
    fn views_named(&self, name: &str) -> usize {
        let is_view =
            |at: usize| self.children[at..].iter().take(2).any(|node| node.entry.redefines.is_some());
        let own = |at: usize, child: &Self| child.entry.name.as_deref() == Some(name) && is_view(at);
        self.children
            .iter()
            .enumerate()
            .map(|(at, child)| usize::from(own(at, child)) + child.views_named(name))
            .sum()
    }
}

pub struct Copybook {
    path: String,
    records: Vec<Node>,
}

impl Copybook {
    pub fn read(file: &OptionFile) -> Result<Self, String> {
        let path = &file.path;
        if crate::hints::looks_like_ebcdic(&file.content) {
            return Err(format!("{path} looks like EBCDIC; transfer the copybook as text"));
        }
        // Outside comments and literals a copybook is ASCII, so Latin-1 does for any older encoding.
        let text = file.text().unwrap_or_else(|_| file.content.iter().copied().map(char::from).collect());
        let records = read_entries(&text).and_then(|entries| nest(entries, path));
        Ok(Self { path: path.clone(), records: records.map_err(|flaw| format!("{path}, {flaw}"))? })
    }

    /// The records of level 01, or if there are none, of level 77.
    pub fn names(&self) -> Vec<String> {
        let level = self.records.iter().map(|record| record.entry.level).min();
        let main = self.records.iter().filter(|record| Some(record.entry.level) == level);
        main.filter_map(|record| record.entry.name.clone()).collect()
    }

    /// The record of this name; or the one that has a view of this name, without that view's alternatives.
    pub fn record(&self, name: &str, dialect: &Dialect, rules: &[Discriminator]) -> Result<Record, String> {
        let (name, path) = (column_name(name), &self.path);
        let named = self.records.iter().filter(|record| record.entry.name.as_ref() == Some(&name));
        let mut found: Vec<_> = named.map(|record| (record, None)).collect();
        if found.is_empty() {
            let holders =
                |record| std::iter::repeat_n((record, Some(&*name)), Node::views_named(record, &name));
            found.extend(self.records.iter().flat_map(holders));
        }
        match found[..] {
            [(record, view)] => {
                build::record(record, view, dialect, rules).map_err(|flaw| format!("{path}, {flaw}"))
            }
            [] => Err(format!(
                "{path} has no record and no view of a REDEFINES named `{name}`; its records are {}",
                self.names().join(", ")
            )),
            _ => Err(format!("{path} has several records or views named `{name}`; rename all but one")),
        }
    }
}

/// COBOL's names have no case, and SQL's no hyphens. Colons mark a prefix that a program would replace.
pub fn column_name(name: &str) -> String {
    name.trim().replace(':', "").replace('-', "_").to_uppercase()
}

/// Nothing in a copybook says which columns count, so the reading that ignores least and makes sense is taken.
fn read_entries(text: &str) -> Result<Vec<Entry>, Flaw> {
    let mut furthest: Option<Flaw> = None;
    for columns in [Columns::All, Columns::FromSeven, Columns::SevenToSeventyTwo] {
        match tokens::read(text, columns).and_then(|tokens| entry::read_all(&tokens)) {
            Ok(entries) if !entries.is_empty() => {
                if columns == Columns::All {
                    check_comments(text, &entries)?;
                }
                return Ok(entries);
            }
            Ok(_) => {}
            Err(flaw) => furthest = furthest.filter(|known| known.line > flaw.line).or(Some(flaw)),
        }
    }
    Err(furthest.unwrap_or_else(|| Flaw::new(1, "there are no fields, such as `05 NAME PIC X(20).`")))
}

/// An asterisk in the first six columns starts a comment in free format, and means nothing in fixed format.
fn check_comments(text: &str, free: &[Entry]) -> Result<(), Flaw> {
    let fixed = tokens::read(text, Columns::FromSeven)
        .and_then(|tokens| entry::read_all(&tokens))
        .unwrap_or_default();
    let is_lost = |entry: &&Entry| free.binary_search_by_key(&entry.line, |entry| entry.line).is_err();
    match fixed.iter().find(is_lost).filter(|_| fixed.len() > free.len()) {
        Some(entry) => Err(Flaw::new(
            entry.line,
            "this may or may not be a comment; move its `*` to column 7, or remove it",
        )),
        None => Ok(()),
    }
}

/// Entries before any level 01 make a record that has the file's name.
fn nest(entries: Vec<Entry>, path: &str) -> Result<Vec<Node>, Flaw> {
    let stem = path.rsplit(['/', '\\']).next().and_then(|name| name.split('.').next()).unwrap_or(path);
    let mut records: Vec<Node> = Vec::new();
    for mut entry in entries {
        if matches!(entry.level, 1 | 77) {
            entry.name.get_or_insert_with(|| "FILLER".to_owned());
            records.push(Node { entry, children: Vec::new() });
            continue;
        }
        if records.is_empty() {
            let entry =
                Entry { line: entry.line, level: 1, name: Some(column_name(stem)), ..Entry::default() };
            records.push(Node { entry, children: Vec::new() });
        }
        let mut parent = records.last_mut().expect("there is a record");
        while parent.children.last().is_some_and(|last| last.entry.level < entry.level) {
            parent = parent.children.last_mut().expect("there is a last child");
        }
        if parent.entry.picture.is_some() || parent.entry.level == 77 {
            let (level, above) = (entry.level, parent.entry.line);
            let message =
                format!("level {level:02} puts this under the field on line {above}, which is no group");
            return Err(Flaw::new(entry.line, message));
        }
        parent.children.push(Node { entry, children: Vec::new() });
    }
    Ok(records)
}
