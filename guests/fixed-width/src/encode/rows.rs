//! Makes a record of each row, and the records of a header and a trailer.

use cofferdam_sdk::{DataType, Field, Reject, Rows, Schema};

use super::output::Output;
use super::{Given, Link, Source, Value, slots};
use crate::Trim;
use crate::code::Code;
use crate::control::Control;
use crate::copybook::{Writer, column_name};
use crate::probe::Probe;
use crate::record_type::RecordType;
use crate::spec::{Spec, TYPE_COLUMN};

/// How the rows of one schema become records.
pub enum Plan {
    /// All are of the type with this index.
    One(usize, Vec<Link>),
    /// Each has one of these columns, which are structs: its index, its type's, and the links of its fields.
    Structs(Vec<(usize, usize, Vec<Link>)>),
}

impl Plan {
    pub fn new(spec: &Spec, input: &Schema, is_key: bool) -> Result<Self, String> {
        let named = |name: &str| {
            let is_it = |own: &str| column_name(own) == column_name(name);
            spec.types.iter().position(|record| is_it(record.name()) || is_it(record.short_name()))
        };
        let links = |of_type: usize, fields: &[Field], path: &str| {
            Link::all(&spec.types[of_type].schema().fields, fields, path)
        };
        if spec.chooser.is_none() {
            return Ok(Self::One(
                0,
                match (&spec.types[0].schema().fields[..], &input.fields[..]) {
                    ([own], [key]) if is_key => {
                        links(0, &[Field { name: own.name.clone(), ..key.clone() }], "")?
                    }
                    (_, fields) => links(0, fields, "")?,
                },
            ));
        }
        if let Some(of_type) = input.metadata(Schema::RECORD_TYPE).and_then(named) {
            return Ok(Self::One(of_type, links(of_type, &input.fields, "")?));
        }
        let structs = input.fields.iter().enumerate().filter(|(_, field)| field.name != TYPE_COLUMN).map(|(index, field)| {
            let of_type = named(&field.name).filter(|_| field.data_type == DataType::Struct).ok_or_else(|| {
                let advice = "give the rows a struct for each type, or set `record` in place of `record_types`";
                format!("the column `{}` is not a struct named after a record type; {advice}", field.name)
            })?;
            Ok((index, of_type, links(of_type, &field.children, &format!("{}.", field.name))?))
        });
        structs.collect::<Result<_, String>>().map(Self::Structs)
    }

    /// The index of the row's type, and its values.
    fn source<'a>(&'a self, rows: &'a Rows, row: usize) -> Result<(usize, Source<'a>), Reject> {
        let structs = match self {
            Self::One(of_type, links) => {
                return Ok((*of_type, Source::new(links, &rows.schema.fields, &rows.columns, row)));
            }
            Self::Structs(structs) => structs,
        };
        let mut given = structs.iter().filter(|(index, ..)| !rows.columns[*index].is_null(row));
        match (given.next(), given.next()) {
            (Some((index, of_type, links)), None) => Ok((
                *of_type,
                Source::new(links, &rows.schema.fields[*index].children, &rows.columns[*index].children, row),
            )),
            _ => {
                Err(Reject::new(0, "a row must have the struct of one record type, and null for the others"))
            }
        }
    }
}

pub struct RecordWriter<'a> {
    spec: &'a Spec,
    code: Code<'a>,
    /// For each type, its binary end, and its writer if it is a copybook's.
    types: Vec<(usize, Option<Writer<'a>>)>,
    bytes: Vec<u8>,
    key: Vec<u8>,
}

impl<'a> RecordWriter<'a> {
    pub fn new(spec: &'a Spec, code: Code<'a>) -> Self {
        let of_type = |record: &'a RecordType| match record {
            RecordType::Cobol(cobol) => {
                (cobol.binary_end(), Some(Writer::new(cobol, code, spec.options.trim)))
            }
            RecordType::Avro(_) => (0, None),
        };
        Self {
            spec,
            code,
            types: spec.types.iter().map(of_type).collect(),
            bytes: Vec::new(),
            key: Vec::new(),
        }
    }

    /// Returns the record without its framing. A reject adds nothing to the output.
    pub fn write(
        &mut self,
        plan: &Plan,
        rows: &Rows,
        row: usize,
        output: &mut Output,
    ) -> Result<&[u8], Reject> {
        let (spec, code, (of_type, source)) = (self.spec, self.code, plan.source(rows, row)?);
        let (binary_end, writer) = &mut self.types[of_type];
        let (record, width) = match (&spec.types[of_type], writer) {
            (_, Some(writer)) => writer.write(source).map(|record| (record, record.len()))?,
            (RecordType::Avro(format), None) => {
                self.bytes.clear();
                slots::write(format, code, |slot| source.part(slot..slot + 1).first(), &mut self.bytes)?;
                (&self.bytes[..], format.layout.width())
            }
            (RecordType::Cobol(_), None) => unreachable!("each copybook's record has a writer"),
        };
        if let (Some((probe, _)), true) =
            (&spec.chooser, spec.type_of(record, code, &mut self.key)? != of_type)
        {
            let reason =
                format!("the value stands for another record type than {}", spec.types[of_type].name());
            return Err(Reject::new(0, reason).in_column(&probe.name));
        }
        if spec.trailer.as_ref().is_some_and(|trailer| {
            spec.frames_by_type() && trailer.is_at_start_of(spec, record, code, &mut self.key)
        }) {
            return Err(Reject::new(
                0,
                "the record has the trailer's `values`, and would be read as the trailer",
            ));
        }
        output.push(record, width, *binary_end)?;
        Ok(record)
    }
}

/// A header or a trailer with its `values` and these totals. Its other fields are blank, or zero.
pub fn write_control(
    spec: &Spec,
    code: Code,
    control: &Control,
    totals: &[(&Probe, String)],
) -> Result<Vec<u8>, Reject> {
    let given = || {
        control
            .values
            .iter()
            .map(|(probe, value)| (probe, value))
            .chain(totals.iter().map(|(probe, total)| (*probe, total)))
    };
    let mut bytes = Vec::new();
    let width = match &control.record {
        RecordType::Avro(format) => {
            let value =
                |slot| given().find(|(probe, _)| probe.field == slot).map(|(_, text)| Value::Text(text));
            let format = crate::Format { trim: Trim::Right, ..format.clone() };
            slots::write(
                &format,
                code,
                |slot| value(slot).map_or(Given::Absent, |value| Given::Present(Some(value))),
                &mut bytes,
            )?;
            format.layout.width()
        }
        RecordType::Cobol(record) => {
            bytes.extend_from_slice(Writer::new(record, code, Trim::Right).write(Source::default())?);
            for (probe, text) in given() {
                bytes.resize(bytes.len().max(probe.span.end), code.space());
                let value = Some(Value::Text(text));
                let stored =
                    record.place(probe.field).store(value, code, Trim::Right, &mut bytes[probe.span.clone()]);
                stored.map_err(|misfit| misfit.reject(value, &probe.name))?;
            }
            bytes.len()
        }
    };
    let mut output = Output::new(spec, code, true);
    output.push(&bytes, width, control.record.binary_end())?;
    Ok(output.into_bytes())
}
