//! Works out where each of a record's fields lies.

use std::rc::Rc;

use cofferdam_sdk::Schema;

use super::dialect::Dialect;
use super::elementary::Form;
use super::entry::{Occurs, Sign, Usage};
use super::record::{Body, Choice, Fields, Item, Pick, Place, Record, Table, find};
use super::{Flaw, Node, column_name, columns};
use crate::keys::Keys;
use crate::layout::MAX_WIDTH;
use crate::options::{Compiler, Discriminator};

const MAX_WEIGHT: usize = 32 << 20;
/// What a value takes in a column beside its characters, at most.
const VALUE_WEIGHT: usize = 20;
const MAX_REFERENCES: usize = 1000;
/// The encoder's work doubles with each.
const MAX_NESTED_VIEWS: usize = 8;

/// `view` names a view of a REDEFINES that stands for the record.
pub fn record(
    node: &Node,
    view: Option<&str>,
    dialect: &Dialect,
    rules: &[Discriminator],
) -> Result<Record, Flaw> {
    let mut builder = Builder {
        dialect,
        view,
        rules,
        fields: Fields::default(),
        path: Vec::new(),
        scopes: Vec::new(),
        scopes_made: 0,
        references: 0,
        has_slid: false,
        alignment: 1,
        pending: Vec::new(),
    };
    let mut root = builder.item(node, 0, Around { is_last: true, repeats: 1, ..Around::default() })?;
    for pending in std::mem::take(&mut builder.pending) {
        builder.resolve(pending)?;
    }
    let name = view.or(node.entry.name.as_deref()).unwrap_or_default().to_owned();
    if let Body::Group { .. } = root.body {
        root.name = None;
    }
    let mut fields = builder.fields;
    if fields.own_size == 0 {
        fields.own_size = root.size;
    }
    columns::record(name, root, Rc::new(fields)).map_err(|message| Flaw::new(node.entry.line, message))
}

/// What an entry takes from the groups around it.
#[derive(Clone, Copy, Default)]
struct Around {
    usage: Option<Usage>,
    sign: Option<Sign>,
    is_synchronized: bool,
    /// Whether nothing in the record follows it.
    is_last: bool,
    is_hidden: bool,
    in_table: bool,
    views: usize,
    repeats: usize,
}

/// A rule whose field may come later in the record than the views it chooses among.
struct Pending {
    rule: usize,
    line: u32,
    names: Vec<Option<Rc<str>>>,
    scopes: Vec<usize>,
    fields_before: usize,
}

struct Builder<'a> {
    dialect: &'a Dialect,
    view: Option<&'a str>,
    rules: &'a [Discriminator],
    fields: Fields,
    path: Vec<Rc<str>>,
    scopes: Vec<usize>,
    scopes_made: usize,
    references: usize,
    /// Whether a table of varying length lies before the field in hand.
    has_slid: bool,
    /// The greatest that SYNC has asked for within the table in hand.
    alignment: usize,
    pending: Vec<Pending>,
}

fn unnamed(size: usize, body: Body) -> Item {
    Item { name: None, size, columns: 0, body }
}

fn check_size(size: usize, line: u32) -> Result<usize, Flaw> {
    let message = || format!("this takes the record past the greatest size, {MAX_WIDTH} bytes");
    if size > MAX_WIDTH { Err(Flaw::new(line, message())) } else { Ok(size) }
}

impl Builder<'_> {
    fn item(&mut self, node: &Node, offset: usize, around: Around) -> Result<Item, Flaw> {
        let entry = &node.entry;
        let around = Around {
            usage: entry.usage.or(around.usage),
            sign: entry.sign.or(around.sign),
            is_synchronized: entry.is_synchronized || around.is_synchronized,
            ..around
        };
        let name = entry.name.as_deref().map(Rc::<str>::from);
        self.path.push(name.clone().unwrap_or_else(|| "FILLER".into()));
        let item = match &entry.occurs {
            Some(occurs) => self.table(node, occurs, offset, around),
            None => self.once(node, offset, around),
        };
        self.path.pop();
        Ok(Item { name, ..item? })
    }

    /// One occurrence.
    fn once(&mut self, node: &Node, offset: usize, around: Around) -> Result<Item, Flaw> {
        if node.children.is_empty() {
            return self.field(node, offset, around);
        }
        if node.entry.is_synchronized && self.dialect.compiler != Some(Compiler::Ibm) {
            return Err(Flaw::new(node.entry.line, "SYNC on a group needs `compiler: ibm`"));
        }
        let (mut items, mut size) = (Vec::new(), 0);
        let mut areas = node.children.chunk_by(|_, next| next.entry.redefines.is_some()).peekable();
        while let Some(area) = areas.next() {
            let (first, around) =
                (&area[0], Around { is_last: around.is_last && areas.peek().is_none(), ..around });
            let slack = self.slack(first, offset + size, around)?;
            items.extend((slack > 0).then(|| unnamed(slack, Body::Slack)));
            let item = match (area, &first.entry.redefines) {
                ([_], None) => self.item(first, offset + size + slack, around)?,
                _ => self.views(area, offset + size + slack, around)?,
            };
            size = check_size(size + slack + item.size, first.entry.line)?;
            items.push(item);
        }
        Ok(unnamed(size, Body::Group { items, is_struct: false }))
    }

    /// How many bytes SYNC leaves before this entry.
    fn slack(
        &mut self,
        Node { entry, children }: &Node,
        offset: usize,
        around: Around,
    ) -> Result<usize, Flaw> {
        if !children.is_empty() || !(entry.is_synchronized || around.is_synchronized) {
            return Ok(0);
        }
        let refuse = |message: String| Flaw::new(entry.line, message);
        let usage = entry.usage.or(around.usage).unwrap_or(Usage::Display);
        let (form, size) = Form::new(entry, usage, around.sign, self.dialect).map_err(refuse)?;
        let alignment = match (self.dialect.compiler, size) {
            _ if !form.is_word() || !size.is_power_of_two() => return Ok(0),
            (Some(Compiler::MicroFocus), _) => {
                return Err(refuse(
                    "SYNC is not supported for Micro Focus; write its slack bytes as FILLER".into(),
                ));
            }
            (_, 8) if matches!(form, Form::Float(_)) => 8,
            (Some(Compiler::Ibm), 8) => 4,
            (None, 8) => {
                return Err(refuse("compilers differ on where SYNC puts 8 bytes; set `compiler`".into()));
            }
            _ => size,
        };
        if self.has_slid {
            return Err(refuse("SYNC is not supported after a table of varying length".into()));
        }
        self.alignment = self.alignment.max(alignment);
        Ok(offset.next_multiple_of(alignment) - offset)
    }

    fn field(&mut self, Node { entry, .. }: &Node, offset: usize, around: Around) -> Result<Item, Flaw> {
        let refuse = |message: String| Flaw::new(entry.line, message);
        let usage = around.usage.unwrap_or(Usage::Display);
        let (form, size) = Form::new(entry, usage, around.sign, self.dialect).map_err(refuse)?;
        let Fields { places, weight, .. } = &mut self.fields;
        *weight = weight.saturating_add(around.repeats.saturating_mul(size + VALUE_WEIGHT));
        if *weight > MAX_WEIGHT || places.len() >= Schema::MAX_FIELDS {
            let (fields, mebibytes) = (Schema::MAX_FIELDS, MAX_WEIGHT >> 20);
            return Err(refuse(format!("a record may have {fields} fields, and {mebibytes} MiB of values")));
        }
        places.push(Place {
            path: self.path.clone(),
            is_filler: entry.name.is_none(),
            form,
            value: entry.value.clone(),
            offset,
            size,
            end: offset + size,
            is_static: !around.in_table && !self.has_slid,
            scopes: self.scopes.clone(),
            is_hidden: around.is_hidden,
            is_counter: false,
        });
        Ok(unnamed(size, Body::Field(places.len() - 1)))
    }

    fn scoped<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes_made += 1;
        self.scopes.push(self.scopes_made);
        let built = build(self);
        self.scopes.pop();
        built
    }

    fn table(&mut self, node: &Node, occurs: &Occurs, offset: usize, around: Around) -> Result<Item, Flaw> {
        let (&Occurs { least, most, ref depending_on }, line) = (occurs, node.entry.line);
        let refuse = |message: String| Flaw::new(line, message);
        let counter = depending_on.as_ref().map(|name| self.counter(name)).transpose().map_err(refuse)?;
        let slides = counter.is_some() && (around.is_last || self.dialect.odo_slide().map_err(refuse)?);
        let (first_field, outer_alignment) =
            (self.fields.places.len(), std::mem::replace(&mut self.alignment, 1));
        let inside =
            Around { is_last: false, in_table: true, repeats: around.repeats.saturating_mul(most), ..around };
        let mut entry = self.scoped(|builder| builder.once(node, offset, inside))?;
        // Every entry must have its fields aligned as the first has.
        let slack = entry.size.next_multiple_of(self.alignment) - entry.size;
        if let (1.., 2.., Body::Group { items, .. }) = (slack, most, &mut entry.body) {
            if self.dialect.compiler != Some(Compiler::Ibm) {
                let message =
                    "compilers differ on the slack that SYNC puts between these entries; write it as FILLER";
                return Err(refuse(format!("{message}, or set `compiler: ibm`")));
            }
            items.push(unnamed(slack, Body::Slack));
            entry.size += slack;
        }
        let size = check_size(entry.size.saturating_mul(most), line)?;
        self.fields.places[first_field..].iter_mut().for_each(|place| place.end += size - entry.size);
        self.alignment = self.alignment.max(outer_alignment);
        self.has_slid |= slides;
        Ok(unnamed(size, Body::Table(Box::new(Table { entry, least, most, counter, slides }))))
    }

    fn counter(&mut self, name: &str) -> Result<usize, String> {
        let field = self.refer(name, &self.scopes.clone(), self.fields.places.len())?;
        let place = &mut self.fields.places[field];
        (place.is_counter, self.fields.has_counters) = (true, true);
        if place.scale() == Some(0) { Ok(field) } else { Err(format!("`{name}` is not a whole number")) }
    }

    /// A field whose position is known to whatever lies in these scopes, after this many fields.
    fn refer(&mut self, name: &str, scopes: &[usize], fields_before: usize) -> Result<usize, String> {
        self.references += 1;
        if self.references > MAX_REFERENCES {
            return Err(format!("a record may depend on its own fields in at most {MAX_REFERENCES} places"));
        }
        let places = &self.fields.places;
        let found = find(places, name, |place| place.is_static || scopes.starts_with(&place.scopes))?;
        found.filter(|&field| field < fields_before || places[field].is_static).ok_or_else(|| {
            format!("no field `{name}` comes before this in the record, outside other tables and views")
        })
    }

    fn views(&mut self, area: &[Node], offset: usize, around: Around) -> Result<Item, Flaw> {
        let line = area[0].entry.line;
        if around.views == MAX_NESTED_VIEWS || area.len() > MAX_REFERENCES {
            let limits = format!("{MAX_NESTED_VIEWS} deep, and give an area {MAX_REFERENCES} views");
            return Err(Flaw::new(line, format!("REDEFINES may nest {limits}")));
        }
        for (at, Node { entry, .. }) in area.iter().enumerate() {
            let is_earlier = |name: &str| {
                area[..at].iter().any(|node| node.entry.name.as_deref().unwrap_or("FILLER") == name)
            };
            if let Some(name) = entry.redefines.as_ref().filter(|name| !is_earlier(name)) {
                return Err(Flaw::new(
                    entry.line,
                    format!("`{name}` is not the entry before this at its level"),
                ));
            }
        }
        let holds =
            |node: &Node, view| node.entry.name.as_deref() == Some(view) || node.views_named(view) > 0;
        let only = self.view.and_then(|view| area.iter().position(|node| holds(node, view)));
        let (mut views, fields_before, had_slid) = (Vec::new(), self.fields.places.len(), self.has_slid);
        for (at, node) in area.iter().enumerate() {
            let is_hidden = around.is_hidden || only.is_some_and(|only| only != at);
            let around = Around { is_hidden, views: around.views + 1, ..around };
            views.push(self.scoped(|builder| builder.item(node, offset, around))?);
            self.has_slid = had_slid;
        }
        let names: Vec<_> = views.iter().map(|view| view.name.clone()).collect();
        let names_one =
            |rule: &Discriminator| rule.targets().any(|name| names.contains(&Some(column_name(name).into())));
        let pick = match (only, self.rules.iter().position(names_one)) {
            (Some(view), _) => {
                if around.is_last && self.fields.own_size == 0 {
                    self.fields.own_size = offset + views[view].size;
                }
                Pick::Only { view, is_last: around.is_last }
            }
            (None, Some(rule)) if !around.is_hidden => {
                self.pending.push(Pending { rule, line, names, scopes: self.scopes.clone(), fields_before });
                Pick::Chosen(self.pending.len() - 1)
            }
            _ => {
                self.fields.has_open_views |= !around.is_hidden;
                Pick::Any
            }
        };
        Ok(unnamed(views.iter().map(|view| view.size).max().unwrap_or(0), Body::Views { views, pick }))
    }

    fn resolve(&mut self, Pending { rule, line, names, scopes, fields_before }: Pending) -> Result<(), Flaw> {
        let (discriminator, refuse) =
            (&self.rules[rule], |message| Flaw::new(line, format!("`redefines`: {message}")));
        let field = self.refer(&discriminator.field, &scopes, fields_before).map_err(refuse)?;
        let view = |name: &str| {
            let position = names.iter().position(|own| own.as_deref() == Some(&column_name(name)));
            position.ok_or_else(|| {
                format!("`{name}` is not a view of this area; give each area a rule of its own")
            })
        };
        let keys =
            Keys::new(discriminator, self.fields.places[field].scale().is_some(), view).map_err(refuse)?;
        self.fields.choices.push(Choice { rule, field, keys });
        Ok(())
    }
}
