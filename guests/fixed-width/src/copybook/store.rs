//! Puts a value in one field's bytes.

use cofferdam_sdk::DataType;

use super::elementary::Form;
use super::entry::Literal;
use super::record::Place;
use crate::Trim;
use crate::code::Code;
use crate::encode::{Misfit, Value};

impl Place {
    /// `out` has the field's size.
    pub fn store(&self, value: Option<Value>, code: Code, trim: Trim, out: &mut [u8]) -> Result<(), Misfit> {
        match (&self.form, value) {
            (Form::Number(number), None) if !self.form.is_word() && !number.is_blank_when_zero => {
                out.fill(code.space());
                // COMP-6 has no sign, so its spaces are digits.
                if number.read(out, code) != Ok(None) {
                    return Err(Misfit::Null);
                }
            }
            (_, None) => return Err(Misfit::Null),
            (Form::Text { is_justified }, Some(value)) => {
                let trim = trim.of_field(*is_justified);
                let written = store_text(&value.text(), *is_justified || trim == Trim::Left, code, out)?;
                let kept = trim.within(out, 0..out.len(), code.space());
                if kept != written && !(kept.is_empty() && written.is_empty()) {
                    return Err(Misfit::Padding);
                }
            }
            (Form::Number(number), Some(value)) => {
                let unscaled = i128::try_from(value.unscaled(number.digits.scale as u8)?);
                if !unscaled.is_ok_and(|unscaled| number.write(unscaled, code, out)) {
                    return Err(Misfit::Range);
                }
            }
            (Form::Float(float), Some(value)) => {
                if !float.write(value.float(float.data_type(self.size) == DataType::Float32)?, out) {
                    return Err(Misfit::Inexact);
                }
            }
        }
        Ok(())
    }

    /// What a program's record would hold before anything is moved to it: its VALUE, else spaces or zero.
    pub(super) fn initialise(&self, code: Code, out: &mut [u8]) -> Result<(), Misfit> {
        let mut pattern = Vec::new();
        let encode = |text, out| code.encode(text, out).map_err(Misfit::Character);
        match (&self.value, &self.form) {
            (None, Form::Text { .. }) => encode(" ", &mut pattern)?,
            (Some(Literal::Zero), Form::Text { .. }) => encode("0", &mut pattern)?,
            (Some(Literal::Text(text)), Form::Text { .. }) => {
                return store_text(text, false, code, out).map(drop);
            }
            (None | Some(Literal::Zero), _) => {
                return self.store(Some(Value::Text("0")), code, Trim::None, out);
            }
            (Some(Literal::Text(text)), _) => {
                return self.store(Some(Value::Text(text)), code, Trim::None, out);
            }
            (Some(Literal::RepeatedText(text)), _) => encode(text, &mut pattern)?,
            (Some(Literal::RepeatedBytes(bytes)), _) => pattern.clone_from(bytes),
            (Some(Literal::Bytes(bytes)), _) => {
                pattern.clone_from(bytes);
                pattern.resize(out.len(), code.space());
            }
        }
        out.iter_mut().zip(pattern.iter().cycle()).for_each(|(out, byte)| *out = *byte);
        Ok(())
    }
}

/// Returns where in the field the text lies.
fn store_text(
    text: &str,
    at_end: bool,
    code: Code,
    out: &mut [u8],
) -> Result<std::ops::Range<usize>, Misfit> {
    let mut bytes = Vec::with_capacity(text.len());
    code.encode(text, &mut bytes).map_err(Misfit::Character)?;
    let spare = out.len().checked_sub(bytes.len()).ok_or(Misfit::Long(out.len()))?;
    let span = if at_end { spare..out.len() } else { 0..bytes.len() };
    out.fill(code.space());
    out[span.clone()].copy_from_slice(&bytes);
    Ok(span)
}
