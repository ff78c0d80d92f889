//! Gives each cell of a row its column.

use std::collections::{HashMap, HashSet};

use cofferdam_spelling::quote::quote;

use super::sample::SampleRow;
use crate::decode::Settings;
use crate::decode::options::{MissingColumns, OtherColumns};
use crate::syntax::guard;

const MAX_LISTED: usize = 12;

/// A column, before anything is known of its values.
#[derive(Debug)]
pub struct Slot {
    pub name: String,
    pub cell: Option<u32>,
    /// Its index in the option `columns`.
    pub declared: Option<usize>,
    /// It lies past the last name, and is a column only if it turns out to hold something.
    pub is_spare: bool,
}

/// The columns, and the places that must stay empty.
pub type Slots = (Vec<Slot>, Vec<u32>);

pub struct Matcher<'a> {
    settings: &'a Settings,
    exact: HashMap<&'a str, usize>,
    /// By the name in lower case, where only one column has that.
    folded: HashMap<String, Option<usize>>,
}

impl<'a> Matcher<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let names = || settings.declared.iter().map(|declared| declared.field.name.as_str()).zip(0..);
        let mut folded = HashMap::new();
        for (name, index) in names() {
            folded.entry(name.trim().to_lowercase()).and_modify(|known| *known = None).or_insert(Some(index));
        }
        Self { settings, exact: names().collect(), folded }
    }

    fn loosely(&self, name: &str) -> Option<usize> {
        self.folded.get(&name.to_lowercase()).copied().flatten()
    }

    /// The row with the most declared names, and how many, if every row above it is narrower.
    pub fn find_header(&self, rows: &[SampleRow]) -> Option<(usize, usize)> {
        let options = &self.settings.options;
        if self.exact.is_empty() || options.header == Some(false) {
            return None;
        }
        let is_declared = |name: &&str| self.exact.contains_key(name) || self.loosely(name).is_some();
        let (mut best, mut widest) = (None, 0);
        for (index, row) in rows.iter().enumerate().take(options.skip_rows.map_or(usize::MAX, |_| 1)) {
            if row.filled > widest {
                let count =
                    row.cells.iter().filter_map(|cell| str::from_utf8(cell).ok()).filter(is_declared).count();
                if count > best.map_or(0, |(_, most)| most) {
                    best = Some((index, count));
                }
                widest = row.filled;
            }
        }
        best
    }

    pub fn by_name(&self, header: &SampleRow, width: usize) -> Result<Slots, String> {
        let (declared, options) = (&self.settings.declared, &self.settings.options);
        let names = self.names(header, width)?;
        let mut matches: Vec<Option<usize>> =
            names.iter().map(|name| self.exact.get(&**name).copied()).collect();
        let mut taken: HashSet<usize> = matches.iter().flatten().copied().collect();
        for (name, found) in names.iter().zip(&mut matches).filter(|(_, found)| found.is_none()) {
            *found = self.loosely(name).filter(|&index| taken.insert(index));
        }

        let is_allowed =
            |index: usize| options.missing_columns == MissingColumns::Allow && declared[index].field.nullable;
        let missing: Vec<usize> = (0..declared.len()).filter(|index| !taken.contains(index)).collect();
        if missing.iter().any(|&index| !is_allowed(index)) || taken.is_empty() && !declared.is_empty() {
            return Err(format!(
                "the header lacks {} of `columns`; it has {}. Correct the names, or set `missing_columns: allow` \
                 for nulls, or `header: false` if this row is data",
                list(missing.iter().map(|&index| &declared[index].field.name)),
                list(names.iter())
            ));
        }

        let (mut slots, mut unnamed, mut others, extent) =
            (Vec::new(), Vec::new(), Vec::new(), header.extent());
        for (place, (name, declared)) in names.into_iter().zip(matches).enumerate() {
            if declared.is_some() || self.settings.infers() {
                slots.push(Slot { name, cell: Some(place as u32), declared, is_spare: place >= extent });
            } else if options.other_columns == OtherColumns::Fail {
                match header.cells.get(place).is_none_or(Vec::is_empty) {
                    true => unnamed.push(place as u32),
                    false => others.push(name),
                }
            }
        }
        if !others.is_empty() {
            return Err(format!(
                "the header has {}, which `columns` lacks; declare more, or set `other_columns` to `ignore` or `infer`",
                list(others.iter())
            ));
        }
        slots.extend(missing.into_iter().map(|index| self.declared_slot(index, None)));
        if !self.settings.infers() {
            slots.sort_by_key(|slot| slot.declared);
        }
        Ok((slots, unnamed))
    }

    /// Of a row's `width` cells, those from `usual` on have been empty so far.
    pub fn by_place(&self, usual: usize, width: usize) -> Slots {
        let (declared, settings) = (self.settings.declared.len(), self.settings);
        let mut slots: Vec<Slot> =
            (0..declared).map(|index| self.declared_slot(index, Some(index as u32))).collect();
        if settings.infers() {
            let mut namer = Namer::avoiding(self.exact.keys().copied());
            slots.extend((declared..width).map(|place| Slot {
                name: namer.invent(placeholder(place)),
                cell: Some(place as u32),
                declared: None,
                is_spare: place >= usual,
            }));
        }
        let is_closed = !settings.infers() && settings.options.other_columns == OtherColumns::Fail;
        (slots, (declared as u32..width as u32).filter(|_| is_closed).collect())
    }

    fn declared_slot(&self, index: usize, cell: Option<u32>) -> Slot {
        Slot {
            name: self.settings.declared[index].field.name.clone(),
            cell,
            declared: Some(index),
            is_spare: false,
        }
    }

    /// One for each cell, and all different.
    fn names(&self, header: &SampleRow, width: usize) -> Result<Vec<String>, String> {
        let mut written = Vec::with_capacity(width);
        for place in 0..width {
            let cell = header.cells.get(place).map_or(&[][..], Vec::as_slice);
            let name = str::from_utf8(cell).ok().filter(|name| !name.contains('\0'));
            let name = name.map(|name| {
                if self.settings.options.formula_guard {
                    &name[name.len() - guard::remove(cell).len()..]
                } else {
                    name
                }
            });
            written
                .push(name.ok_or_else(|| format!("the name {} is not text; check `encoding`", quote(cell)))?);
        }
        if header.has_stray {
            return Err("the header has text after a closing quote; check `separator` and `quote`".into());
        }
        let (mut namer, mut seen) = (Namer::avoiding(written.iter().copied()), HashSet::new());
        let name = |(place, &name): (usize, &&str)| match name {
            "" => namer.invent(placeholder(place)),
            _ if seen.insert(name.to_owned()) => name.to_owned(),
            _ => namer.invent(name.to_owned()),
        };
        Ok(written.iter().enumerate().map(name).collect())
    }
}

fn placeholder(place: usize) -> String {
    format!("column_{}", place + 1)
}

struct Namer {
    /// Each name in use, with the last number that was put after it.
    used: HashMap<String, usize>,
}

impl Namer {
    fn avoiding<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self { used: names.map(|name| (name.to_owned(), 1)).collect() }
    }

    /// The stem if it is free, else the first that is of `stem_2`, `stem_3` and so on.
    fn invent(&mut self, stem: String) -> String {
        let (mut name, mut number) = (stem.clone(), self.used.get(&stem).copied().unwrap_or(1));
        while self.used.contains_key(&name) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        self.used.insert(name.clone(), 1);
        self.used.insert(stem, number);
        name
    }
}

fn list<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(MAX_LISTED);
    let listed = names.take(MAX_LISTED).map(|name| quote(name.as_bytes())).collect::<Vec<_>>().join(", ");
    if more == 0 { listed } else { format!("{listed} and {more} more") }
}
