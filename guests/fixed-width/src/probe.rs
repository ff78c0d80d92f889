//! Reads one field of a record by its position, before or without reading the rest.

use std::ops::Range;

use cofferdam_spelling::charset::{Charset, Units};

use crate::WidthUnit;
use crate::code::Code;
use crate::copybook::Place;
use crate::keys::spell_number;
use crate::layout::Kind;
use crate::record_type::RecordType;

#[derive(Clone)]
pub struct Probe {
    pub name: String,
    /// Its index among its record's fields.
    pub field: usize,
    pub span: Range<usize>,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Avro(Kind),
    Cobol(Place),
}

impl Probe {
    pub fn new(record: &RecordType, name: &str) -> Result<Option<Self>, String> {
        let Some(field) = record.find(name)? else { return Ok(None) };
        let (span, form) = match record {
            RecordType::Avro(format) => {
                (format.layout.span(field), Form::Avro(format.layout.slots()[field].kind.clone()))
            }
            RecordType::Cobol(record) => match record.place(field) {
                place if place.is_static => {
                    (place.offset..place.offset + place.size, Form::Cobol(place.clone()))
                }
                _ => {
                    return Err(format!(
                        "`{name}` has no one position: it is in a table, or after one that varies"
                    ));
                }
            },
        };
        Ok(Some(Self { name: name.to_owned(), field, span, form }))
    }

    pub fn is_number(&self) -> bool {
        match &self.form {
            Form::Avro(kind) => kind.scale().is_some(),
            Form::Cobol(place) => place.scale().is_some(),
        }
    }

    /// As much of the field as the record has.
    pub fn bytes<'a>(&self, record: &'a [u8], code: Code, unit: WidthUnit) -> &'a [u8] {
        let onwards = &record[code.bytes_in(self.span.start, unit, record).unwrap_or(record.len())..];
        &onwards[..code.bytes_in(self.span.len(), unit, onwards).unwrap_or(onwards.len())]
    }

    /// Leaves the value in `key`, as [`crate::keys`] spells it, and says whether the field has one.
    pub fn read(&self, record: &[u8], code: Code, unit: WidthUnit, key: &mut Vec<u8>) -> bool {
        let bytes = self.bytes(record, code, unit);
        key.clear();
        match &self.form {
            Form::Cobol(place) if code.charset.units() == Units::Bytes => place.key(bytes, code, key),
            _ if code.decode(bytes, key).is_err() => false,
            Form::Cobol(place) => {
                place.key(&std::mem::take(key), Code { charset: &Charset::Utf8, page: None }, key)
            }
            Form::Avro(kind) => {
                while key.pop_if(|last| *last == b' ').is_some() {}
                key.drain(..key.iter().take_while(|&&byte| byte == b' ').count());
                let number = match kind {
                    _ if key.is_empty() => return true,
                    Kind::Int | Kind::Long => {
                        cofferdam_spelling::long(key).map(|value| spell_number(value, 0))
                    }
                    Kind::Decimal(format) => {
                        format.parse(key).map(|value| spell_number(value, format.scale.into()))
                    }
                    _ => return true,
                };
                number.map(|number| *key = number.into_bytes()).is_ok()
            }
        }
    }
}
