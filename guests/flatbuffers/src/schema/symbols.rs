//! An enum's values as text, spelt as `flatc --json` spells them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Scalar;

#[derive(Debug)]
pub struct Enum {
    pub name: String,
    pub base: Scalar,
    pub is_flags: bool,
    names: BTreeMap<u64, String>,
    values: BTreeMap<String, u64>,
}

impl Enum {
    pub fn new(name: String, base: Scalar, is_flags: bool) -> Self {
        Self { name, base, is_flags, names: BTreeMap::new(), values: BTreeMap::new() }
    }

    /// False if the name or the value is taken.
    pub fn add(&mut self, name: &str, bits: u64) -> bool {
        self.names.insert(bits, name.to_owned()).is_none()
            && self.values.insert(name.to_owned(), bits).is_none()
    }

    /// The value's name, or the names of its flags with spaces between. Its number where those would not
    /// say all of it.
    pub fn spell(&self, bits: u64) -> Cow<'_, str> {
        if let Some(name) = self.names.get(&bits) {
            return name.into();
        }
        let flags = (0..u64::BITS).map(|bit| 1 << bit).filter(|flag| bits & flag != 0);
        let names =
            || flags.map(|flag| self.names.get(&flag).map(String::as_str)).collect::<Option<Vec<_>>>();
        match (self.is_flags && bits != 0).then(names).flatten() {
            Some(names) => names.join(" ").into(),
            None => self.base.integer(bits).to_string().into(),
        }
    }

    /// The value of a name, of flags in any order, or of a decimal number.
    pub fn parse(&self, text: &str) -> Option<u64> {
        match text.parse() {
            Ok(number) => self.base.bits_of_integer(number),
            Err(_) if self.is_flags => {
                text.split(' ').try_fold(0, |all, name| Some(all | self.values.get(name)?))
            }
            Err(_) => self.values.get(text).copied(),
        }
    }
}
