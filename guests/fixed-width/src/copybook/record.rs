//! A copybook's record, with every field placed.

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::Schema;

use super::column_name;
use super::elementary::Form;
use super::entry::Literal;
use super::number::{Number, Storage};
use crate::keys::Keys;

#[derive(Clone)]
pub struct Record {
    pub name: String,
    pub schema: Arc<Schema>,
    pub(super) root: Item,
    pub(super) fields: Rc<Fields>,
}

/// What stays the same whichever of the fields are read.
#[derive(Default)]
pub(super) struct Fields {
    pub places: Vec<Place>,
    /// For each of the `redefines` option's rules that applies: its index, its field, and the views it chooses.
    pub choices: Vec<Choice>,
    /// The length without the alternatives of a view that stands for the record.
    pub own_size: usize,
    /// About how many bytes a row may take in columns.
    pub weight: usize,
    pub has_counters: bool,
    pub has_open_views: bool,
}

pub(super) struct Choice {
    pub rule: usize,
    pub field: usize,
    pub keys: Keys,
}

/// An elementary field.
#[derive(Debug, Clone)]
pub struct Place {
    /// The names of its groups, the record's first, and its own.
    pub(super) path: Vec<Rc<str>>,
    pub(super) is_filler: bool,
    pub(super) form: Form,
    pub(super) value: Option<Literal>,
    /// Where its first occurrence starts if all tables are full.
    pub offset: usize,
    pub size: usize,
    /// Where its last occurrence ends if all tables are full.
    pub(super) end: usize,
    /// Whether it occurs once, and always at `offset`.
    pub is_static: bool,
    /// The tables and views that it lies in, each by a number of its own.
    pub(super) scopes: Vec<usize>,
    /// Whether it lies in an alternative of the view that stands for the record.
    pub(super) is_hidden: bool,
    pub(super) is_counter: bool,
}

impl Place {
    /// Without the record's name.
    pub fn column(&self) -> String {
        self.path[usize::from(self.path.len() > 1)..].join(".")
    }

    /// For an integer or a decimal.
    pub fn scale(&self) -> Option<u32> {
        if let Form::Number(number) = &self.form { Some(number.digits.scale) } else { None }
    }

    /// Whether it is the last of these names, and lies in groups of the others.
    pub(super) fn answers_to(&self, names: &[String]) -> bool {
        let (mut path, mut names) = (self.path.iter().rev(), names.iter().rev());
        !self.is_filler
            && path.next().map(|own| &**own) == names.next().map(String::as_str)
            && names.all(|name| path.any(|group| **group == **name))
    }
}

#[derive(Debug, Clone)]
pub(super) struct Item {
    /// `None` for FILLER, and for what has no entry of its own.
    pub name: Option<Rc<str>>,
    /// With every table full.
    pub size: usize,
    /// How many columns it fills in the struct, list or row around it.
    pub columns: usize,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub(super) enum Body {
    /// Bytes that SYNC leaves unused.
    Slack,
    /// An index in `places`.
    Field(usize),
    /// The items of a group that is not a struct fill its neighbours' columns.
    Group {
        items: Vec<Item>,
        is_struct: bool,
    },
    Table(Box<Table>),
    Views {
        views: Vec<Item>,
        pick: Pick,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Table {
    pub entry: Item,
    pub least: usize,
    pub most: usize,
    pub counter: Option<usize>,
    /// Whether what follows starts after the last entry that is in use.
    pub slides: bool,
}

/// Which of the views of a REDEFINES are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pick {
    /// Those that parse, of which there must be one.
    Any,
    /// Those that parse, if any does.
    AnyOrNone,
    /// An index in `choices`.
    Chosen(usize),
    /// This one stands for the record. If nothing follows, the record ends with it.
    Only { view: usize, is_last: bool },
}

impl Record {
    /// With every table full.
    pub fn size(&self) -> usize {
        self.root.size
    }

    pub fn own_size(&self) -> usize {
        self.fields.own_size
    }

    pub fn weight(&self) -> usize {
        self.fields.weight
    }

    pub fn has_counters(&self) -> bool {
        self.fields.has_counters
    }

    /// Whether it has a REDEFINES for which nothing chooses a view.
    pub fn has_open_views(&self) -> bool {
        self.fields.has_open_views
    }

    /// Whether a digit of one of its fields carries the sign too.
    pub fn has_embedded_signs(&self) -> bool {
        self.fields.places.iter().any(|place| match &place.form {
            Form::Number(Number { storage: Storage::Zoned(sign, _), digits, .. }) => {
                digits.is_signed && !sign.is_separate
            }
            _ => false,
        })
    }

    pub fn follows_rule(&self, rule: usize) -> bool {
        self.fields.choices.iter().any(|choice| choice.rule == rule)
    }

    /// Where the last field that is not characters ends, and 0 without one.
    pub fn binary_end(&self) -> usize {
        self.binary_places().map(|place| place.end).max().unwrap_or(0)
    }

    /// Whether one of its first bytes may be anything.
    pub fn starts_with_binary(&self) -> bool {
        self.binary_places().any(|place| place.offset < 4)
    }

    fn binary_places(&self) -> impl Iterator<Item = &Place> {
        self.fields.places.iter().filter(|place| place.form.is_binary() && !place.is_hidden)
    }

    pub fn place(&self, field: usize) -> &Place {
        &self.fields.places[field]
    }

    /// The field that `NAME` or `GROUP.NAME` means.
    pub fn find(&self, name: &str) -> Result<Option<usize>, String> {
        find(&self.fields.places, name, |_| true)
    }
}

pub(super) fn find(
    places: &[Place],
    name: &str,
    is_usable: impl Fn(&Place) -> bool,
) -> Result<Option<usize>, String> {
    let names: Vec<String> = name.split('.').map(column_name).collect();
    let mut found: Vec<usize> = (0..places.len())
        .filter(|&field| places[field].answers_to(&names) && is_usable(&places[field]))
        .collect();
    if found.iter().any(|&field| !places[field].is_hidden) {
        found.retain(|&field| !places[field].is_hidden);
    }
    match found[..] {
        [first, second, ..] => {
            let (first, second) = (places[first].column(), places[second].column());
            Err(format!("`{name}` may mean {first} or {second}; name its group too"))
        }
        _ => Ok(found.pop()),
    }
}
