//! A field's content without its padding.

use std::ops::Range;

use super::elementary::Form;
use super::record::Place;
use crate::Trim;
use crate::code::Code;
use crate::keys::spell_number;

impl Trim {
    /// A JUSTIFIED field has its padding on the other side.
    pub(super) fn of_field(self, is_justified: bool) -> Self {
        if is_justified && self == Self::Right { Self::Left } else { self }
    }

    /// The span without its padding, which is spaces and low-values.
    #[inline(always)]
    pub(super) fn within(
        self,
        bytes: &[u8],
        Range { mut start, mut end }: Range<usize>,
        space: u8,
    ) -> Range<usize> {
        let ((trims_start, trims_end), is_padding) = (self.ends(), |byte: u8| byte == space || byte == 0);
        while trims_end && bytes[start..end].last_chunk() == Some(&[space; 8]) {
            end -= 8;
        }
        while trims_end && end > start && is_padding(bytes[end - 1]) {
            end -= 1;
        }
        while trims_start && start < end && is_padding(bytes[start]) {
            start += 1;
        }
        start..end
    }
}

impl Place {
    /// Appends the value of the field's bytes as [`crate::keys::Keys`] spell it, if it has one.
    pub fn key(&self, bytes: &[u8], code: Code, out: &mut Vec<u8>) -> bool {
        match &self.form {
            Form::Text { .. } => {
                code.decode(&bytes[Trim::Both.within(bytes, 0..bytes.len(), code.space())], out).is_ok()
            }
            Form::Number(number) if bytes.len() == self.size => {
                let Ok(value) = number.read(bytes, code) else { return false };
                out.extend(
                    value.map(|value| spell_number(value, number.digits.scale)).unwrap_or_default().bytes(),
                );
                true
            }
            _ => false,
        }
    }
}
