//! Values in the one spelling in which a record's field and an option are compared: text without its padding,
//! and a number without a plus or needless zeros.

use std::collections::BTreeMap;

use cofferdam_sdk::{DataType, I256};
use cofferdam_spelling::DecimalFormat;

use crate::options::Discriminator;

/// What each value of a discriminator chooses.
pub struct Keys {
    known: BTreeMap<Vec<u8>, usize>,
    otherwise: Option<usize>,
}

impl Keys {
    /// `index_of` finds what a name stands for.
    pub fn new(
        discriminator: &Discriminator,
        is_number: bool,
        index_of: impl Fn(&str) -> Result<usize, String>,
    ) -> Result<Self, String> {
        let mut known = BTreeMap::new();
        for (value, name) in &discriminator.values {
            if known.insert(spell(value, is_number)?.into_bytes(), index_of(name)?).is_some() {
                return Err(format!("the value {value:?} is listed twice"));
            }
        }
        Ok(Self { known, otherwise: discriminator.otherwise.as_deref().map(index_of).transpose()? })
    }

    /// `None` stands for a field that does not parse.
    pub fn get(&self, key: Option<&Vec<u8>>) -> Option<usize> {
        key.and_then(|key| self.known.get(key)).copied().or(self.otherwise)
    }
}

/// A value as the user wrote it. Blank stays blank.
pub fn spell(value: &str, is_number: bool) -> Result<String, String> {
    let value = value.trim_matches(' ');
    if !is_number || value.is_empty() {
        return Ok(value.to_owned());
    }
    let precision = DataType::MAX_DECIMAL_PRECISION;
    let scale = value.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(precision.into()) as u8);
    let parsed = DecimalFormat { precision, scale, implied_point: false, mark: b'.' }.parse(value.as_bytes());
    let unscaled = parsed.map_err(|_| format!("the field is a number, and {value:?} is not"))?;
    Ok(spell_number(unscaled, scale.into()))
}

pub fn spell_number(unscaled: impl Into<I256>, scale: u32) -> String {
    let mut text = with_point(unscaled.into(), scale);
    if scale > 0 {
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
    text
}

/// With all the digits of its scale.
pub fn with_point(unscaled: I256, scale: u32) -> String {
    let (scale, magnitude) = (scale as usize, unscaled.unsigned_abs());
    let mut text = u64::try_from(magnitude).map_or_else(|_| magnitude.to_string(), |short| short.to_string());
    if scale > 0 {
        text.insert_str(0, &"0".repeat((scale + 1).saturating_sub(text.len())));
        text.insert(text.len() - scale, '.');
    }
    if unscaled < 0 {
        text.insert(0, '-');
    }
    text
}
