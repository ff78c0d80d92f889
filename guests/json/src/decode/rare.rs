//! Nulls, the rarer types and spellings, and values that do not fit.

use cofferdam_sdk::{Column, DataType, Field};
use cofferdam_spelling::quote::quote;

use super::reader::Reader;
use super::table::Node;
use super::{clock, numbers};
use crate::syntax::{Fault, Padded, Parsed, Plain, Problem, Rigour, Text};
use crate::syntax::{compact, not_finite, skip_number, string};

impl Reader {
    #[inline(never)]
    pub fn rare_value(
        &mut self,
        node: &mut Node,
        field: &Field,
        column: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        use DataType::*;
        let (data_type, first) = (field.data_type, text.byte(at));
        if let Some(end) = text.after(at, b"null").filter(|_| field.nullable || data_type != Json) {
            return self.null(node, field, column, at).map(|()| end);
        }
        let why = match data_type {
            Json => {
                let end = self.checker.skip(text, at, self.rigour)?;
                compact(text, at, end, &mut column.values)?;
                column.end_bytes();
                return Ok(end);
            }
            Map if first == b'{' => return self.map(node, field, column, text, at),
            Int8
            | Int16
            | Int32
            | Int64
            | Uint8
            | Uint16
            | Uint32
            | Uint64
            | Float32
            | Float64
            | Decimal { .. } => return self.number(node, data_type, column, text, at),
            Boolean => {
                let yes = text.after(at, b"\"true\"");
                if let Some(end) = yes.or(text.after(at, b"\"false\"")) {
                    column.push_bool(yes.is_some());
                    return Ok(end);
                }
                "is not true or false; correct it, or check the column's type"
            }
            Text => "is not a string; to keep values of any kind, declare the column as json",
            List => "is not an array; to keep values of any kind, declare the column as json",
            Map | Struct => "is not an object; to keep values of any kind, declare the column as json",
            Null => "is a value, where the column holds only null",
            _ if first == b'"' || (node.has_pattern && matches!(first, b'-' | b'0'..=b'9')) => {
                return self.spelt(node, data_type, column, text, at);
            }
            Timestamp(_) => {
                "is not a string; for seconds since 1970 give the column the `pattern` \"%s\", and for another \
                 unit declare int64"
            }
            _ => "is not a string; correct it, or check the column's type",
        };
        Err(self.misfit(text, at, why))
    }

    /// Many writers quote the numbers that JavaScript would round, and a map's keys are always quoted.
    fn number(
        &mut self,
        node: &Node,
        data_type: DataType,
        column: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        let quotes = usize::from(text.byte(at) == b'"');
        let (start, is_whole) = (at + quotes, |end: &usize| quotes == 0 || text.byte(*end) == b'"');
        if let Some(plain) = Plain::read(text, start).filter(|plain| is_whole(&plain.end))
            && numbers::push_plain(plain, data_type, column).is_some()
        {
            return Ok(plain.end + quotes);
        }
        if let Some((float, end)) = not_finite(text, start).filter(|(_, end)| is_whole(end))
            && numbers::push_not_finite(float, data_type, column).is_some()
        {
            return Ok(end + quotes);
        }
        let Some(end) = skip_number(text, start).ok().filter(is_whole) else {
            return Err(self.misfit(text, at, "is not a number; correct it, or check the column's type"));
        };
        match numbers::push_token(&text.bytes()[start..end], data_type, node.may_round, column) {
            Ok(()) => Ok(end + quotes),
            Err(why) => Err(self.misfit(text, at, &why.to_string())),
        }
    }

    /// Bytes, UUIDs, dates and times.
    fn spelt(
        &mut self,
        node: &Node,
        data_type: DataType,
        column: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        let (content, end) = match text.byte(at) {
            b'"' => string::content(text, at, &mut self.scratch)?,
            _ => skip_number(text, at).map(|end| (&text.bytes()[at..end], end))?,
        };
        let scalar = node.scalar.as_ref().expect("a type without children has a parser");
        let pushed = scalar.push(content, column).or_else(|fault| match node.has_pattern {
            true => Err(fault),
            false => clock::push_far_year(content, data_type, scalar, column).ok_or(fault),
        });
        pushed.map(|()| end).map_err(|why| self.misfit(text, at, &why.to_string()))
    }

    /// A key that is itself JSON stands inside a string.
    pub fn map_key(
        &mut self,
        node: &mut Node,
        field: &Field,
        keys: &mut Column,
        text: Text,
        at: usize,
    ) -> Parsed {
        if !field.data_type.is_nested() && field.data_type != DataType::Json {
            return self.any_value(node, field, keys, text, at);
        }
        let (mut inner, (content, end)) = (Padded::default(), string::content(text, at, &mut self.scratch)?);
        inner.set(content);
        let inner = inner.whole();
        // What is left out of a key could not be kept.
        let outer_policy = self.undeclared.refuse_all();
        let read = self.any_value(node, field, keys, inner, inner.skip_space(0));
        self.undeclared.policy = outer_policy;
        match read {
            Ok(inner_end) if inner.ends_at(inner_end) => Ok(end),
            _ => Err(self.misfit(text, at, &format!("is not a key of the type {}", field.type_name()))),
        }
    }

    /// The fault of the value at `at`, which does not fit its column unless it is not even JSON.
    #[cold]
    pub fn misfit(&mut self, text: Text, at: usize, why: &str) -> Box<Fault> {
        let token = match self.checker.skip(text, at, Rigour::LAX) {
            Ok(end) => &text.bytes()[at..end],
            Err(fault) => return fault,
        };
        let shown = match token {
            [b'"', content @ .., b'"'] => format!("the string {}", quote(content)),
            [b'[' | b'{', ..] => format!("the value {}", quote(token)),
            _ => quote(token).replace('"', ""),
        };
        Problem::Value { shown, why: why.to_owned() }.at(at)
    }
}
