//! Finds columns that hold every record unchanged.

mod numbers;
mod shape;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{DataType, Field};
use cofferdam_spelling::{parse_type, spell_type};

use self::numbers::Numbers;
use self::shape::{Object, Shape};
use crate::decode::UNKNOWN_COLUMN;
use crate::syntax::{Checker, Keys, MAX_NESTING, Next, Rigour, Text, string};

const MAX_COLUMNS: usize = 1000;
/// An inner object with more keys than this, over all records, is taken to have data for keys.
const MAX_KEYS: usize = 200;
const MAX_KEY_BYTES: usize = 256;
const MAX_FIELDS: usize = 5000;
const MAX_DEPTH: usize = 32;

/// The type of some records.
pub struct Inferred {
    pub record: Field,
    /// Whether they have keys past the last column.
    pub has_more_keys: bool,
}

impl Inferred {
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[self.has_more_keys.into()], spell_type(&self.record).as_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let (&flag, spelt) = bytes.split_first().ok_or("the chunk names no columns")?;
        Ok(Self { record: parse_type("", &String::from_utf8_lossy(spelt))?, has_more_keys: flag != 0 })
    }
}

pub struct Inference {
    /// Of records that are objects, if there were any.
    objects: Option<Object>,
    has_more_keys: bool,
    other_values: Shape,
    fields: usize,
    rigour: Rigour,
    /// Only a record that is known to be sound may change the shapes.
    may_widen: bool,
    has_changed: bool,
    checker: Checker,
    scratch: Vec<u8>,
}

impl Inference {
    /// `rigour` is the decoder's.
    pub fn new(rigour: Rigour) -> Self {
        Self {
            objects: None,
            has_more_keys: false,
            other_values: Shape::Null,
            fields: 0,
            // Every record that the decoder accepts must pass, or it would be read into columns not made for it.
            rigour: Rigour { allows_not_finite: true, max_nesting: MAX_NESTING + MAX_DEPTH + 1, ..rigour },
            may_widen: false,
            has_changed: false,
            checker: Checker::default(),
            scratch: Vec::new(),
        }
    }

    /// Nearly every record fits already, which one quick pass shows. The others are checked, and passed again.
    pub fn observe(&mut self, text: Text) {
        if self.record(text).is_none()
            && simdutf8::basic::from_utf8(text.bytes()).is_ok()
            && self.checker.check_record(text, self.rigour).is_ok()
        {
            (self.may_widen, self.has_changed) = (true, true);
            self.record(text);
            self.may_widen = false;
        }
    }

    /// Whether the types may differ from what they were at the last call.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub fn objects(&self) -> Inferred {
        let fields = self.objects.as_ref().map(Object::fields).unwrap_or_default();
        let record = Field::new("", DataType::Struct).with_children(fields);
        Inferred { record, has_more_keys: self.has_more_keys }
    }

    pub fn other_values(&self) -> Inferred {
        Inferred { record: self.other_values.field(""), has_more_keys: false }
    }

    /// A file has one schema. Among objects, another value is more likely the rest of a broken line than a row.
    pub fn file(&self) -> Inferred {
        if self.objects.is_some() { self.objects() } else { self.other_values() }
    }

    /// Here and below, `None` is a record that is broken, or that needs a widening which is not allowed.
    fn record(&mut self, text: Text) -> Option<usize> {
        let at = text.value_start();
        if text.byte(at) != b'{' {
            let mut shape = std::mem::take(&mut self.other_values);
            let end = self.inner_value(&mut shape, text, at, 1);
            self.other_values = shape;
            return end;
        }
        let mut object = self.objects.take().or_else(|| self.may_widen.then(Object::default))?;
        let end = self.object(&mut object, text, at, 0);
        self.objects = Some(object);
        end.flatten()
    }

    #[inline(always)]
    fn value(&mut self, shape: &mut Shape, text: Text, at: usize, depth: usize) -> Option<usize> {
        match (&mut *shape, text.byte(at)) {
            (Shape::Text, b'"') => string::skip(text, at, true).ok(),
            (Shape::Number(numbers), b'-' | b'0'..=b'9' | b'N' | b'I') => {
                let (wider, end) = numbers.with(text, at)?;
                if wider != *numbers {
                    *numbers = self.may_widen.then_some(wider)?;
                }
                Some(end)
            }
            (Shape::Boolean, b't' | b'f') => text.after(at, b"true").or(text.after(at, b"false")),
            (_, b'n') => text.after(at, b"null"),
            _ => self.nested_or_new(shape, text, at, depth),
        }
    }

    #[inline(never)]
    fn inner_value(&mut self, shape: &mut Shape, text: Text, at: usize, depth: usize) -> Option<usize> {
        self.value(shape, text, at, depth)
    }

    #[inline(never)]
    fn nested_or_new(&mut self, shape: &mut Shape, text: Text, at: usize, depth: usize) -> Option<usize> {
        let has_room = depth < MAX_DEPTH && self.fields < MAX_FIELDS;
        let wider = match (&mut *shape, text.byte(at)) {
            (Shape::Json, _) => return self.skip(text, at),
            (Shape::List(items), b'[') => return self.list(items, text, at, depth),
            (Shape::Object(object), b'{') => match self.object(object, text, at, depth)? {
                Some(end) => return Some(end),
                None => Shape::Json,
            },
            _ if !self.may_widen => return None,
            (Shape::Null, b'"') => Shape::Text,
            (Shape::Null, b't' | b'f') => Shape::Boolean,
            (Shape::Null, b'[') if has_room => Shape::List(Box::default()),
            (Shape::Null, b'{') if has_room => Shape::Object(Box::default()),
            (Shape::Null, b'-' | b'0'..=b'9' | b'N' | b'I') => Shape::Number(Numbers::default()),
            _ => Shape::Json,
        };
        self.fields = self.fields + wider.inner_fields() - shape.inner_fields();
        *shape = wider;
        self.inner_value(shape, text, at, depth)
    }

    fn list(&mut self, items: &mut Shape, text: Text, at: usize, depth: usize) -> Option<usize> {
        let mut next = text.first_item(at, b']');
        loop {
            match next {
                Next::Item(at) => {
                    next = text.next_item(self.value(items, text, at, depth + 1)?, b']').ok()?
                }
                Next::End(end) => return Some(end),
            }
        }
    }

    /// `Some(None)` is an inner object with too many keys for a struct.
    #[inline(never)]
    fn object(&mut self, object: &mut Object, text: Text, at: usize, depth: usize) -> Option<Option<usize>> {
        let (mut next, mut previous) = (text.first_item(at, b'}'), Keys::NONE);
        loop {
            let key = match next {
                Next::Item(key) => key,
                Next::End(end) => return Some(Some(end)),
            };
            let (mut index, at) = object.keys.find(text, key, previous, &mut self.scratch).ok()?;
            if index.is_none() {
                index = self.add_key(object, text, key, depth)?;
            }
            let end = match index {
                Some(index) => {
                    previous = index;
                    self.value(&mut object.shapes[index], text, at, depth + 1)?
                }
                None if depth == 0 => self.skip(text, at)?,
                None => return Some(None),
            };
            next = text.next_item(end, b'}').ok()?;
        }
    }

    /// `Some(None)` if there is no room for it.
    #[cold]
    fn add_key(
        &mut self,
        object: &mut Object,
        text: Text,
        key: usize,
        depth: usize,
    ) -> Option<Option<usize>> {
        // A key that had no room once must never get a column, which would not have been made for its values.
        if depth == 0 && self.has_more_keys {
            return Some(None);
        }
        let (name, _) = string::content(text, key, &mut self.scratch).ok().filter(|_| self.may_widen)?;
        let most = if depth == 0 { MAX_COLUMNS } else { MAX_KEYS };
        if object.shapes.len() < most && self.fields < MAX_FIELDS && name.len() <= MAX_KEY_BYTES {
            self.fields += 1;
            object.shapes.push(Shape::Null);
            return Some(Some(object.keys.add(&String::from_utf8_lossy(name))));
        }
        if depth == 0 {
            self.has_more_keys = true;
            let message = format!(
                "the records have too many keys, or too long a one, for each to be a column; the rest are kept \
                 in the json column `{UNKNOWN_COLUMN}`. Declare `columns` to choose"
            );
            host::log(Level::Warn, &message);
        }
        Some(None)
    }

    fn skip(&mut self, text: Text, at: usize) -> Option<usize> {
        self.checker.skip(text, at, Rigour { max_nesting: self.rigour.max_nesting, ..Rigour::LAX }).ok()
    }
}
