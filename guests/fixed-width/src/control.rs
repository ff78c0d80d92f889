//! A header or a trailer: what it must hold, given the rows.

use std::ops::Range;

use cofferdam_sdk::I256;

use crate::Options;
use crate::book::Book;
use crate::code::{Code, Codes};
use crate::keys::{spell, spell_number};
use crate::options::Edge;
use crate::probe::Probe;
use crate::record_type::{Located, RecordType};
use crate::spec::Spec;
use crate::totals::{Term, Totals};

const MAX_TERMS: usize = 256;

pub struct Control {
    pub edge: Edge,
    pub record: RecordType,
    /// Each with its value as [`crate::keys`] spells it.
    pub values: Vec<(Probe, String)>,
    pub totals: Vec<(Probe, Total)>,
}

pub enum Total {
    /// The rows, and this many records more.
    Count(u64),
    /// The records of the type with this index.
    CountOf(usize),
    /// The sum of these of the spec's terms.
    Sum { field: String, terms: Range<usize> },
}

impl Control {
    /// Adds to `terms` what its sums need.
    pub fn new(
        edge: Edge,
        options: &Options,
        codes: &Codes,
        rows_book: &Book,
        types: &[RecordType],
        terms: &mut Vec<Term>,
    ) -> Result<Option<Self>, String> {
        let given = |edge| if edge == Edge::Header { &options.header } else { &options.trailer };
        let Some(own) = given(edge) else { return Ok(None) };
        let book = Book::read(own.layout.as_ref(), own.copybook.as_ref())?;
        if book.is_some() && own.copybook.is_some() != options.copybook.is_some() {
            return Err("it must have a copybook if the rows have one, and else a layout".into());
        }
        let record = match (&own.record, book.as_ref().map(Book::names).as_deref()) {
            (Some(name), _) | (None, Some([name])) => {
                book.as_ref().unwrap_or(rows_book).record(name, options, codes, &[])?
            }
            _ => {
                return Err("name its `record`, or give it a `layout` or `copybook` that has only one".into());
            }
        };
        let probe = |name: &String| {
            Probe::new(&record, name)?.ok_or_else(|| format!("{} has no field `{name}`", record.name()))
        };
        let number = |name: &String| {
            Some(probe(name)?)
                .filter(Probe::is_number)
                .ok_or_else(|| format!("`{name}` is no integer or decimal"))
        };
        let (mut values, mut totals) = (Vec::new(), Vec::new());
        for (name, value) in &own.values {
            let probe = probe(name)?;
            let value = spell(value, probe.is_number()).map_err(|fault| format!("`{name}`: {fault}"))?;
            values.push((probe, value));
        }
        if let Some(name) = &own.count {
            let is_counted = |edge: &Edge| own.count_includes.contains(edge) && given(*edge).is_some();
            let header_lines =
                if own.count_includes.contains(&Edge::Header) { options.header_lines } else { 0 };
            let others = [Edge::Header, Edge::Trailer].into_iter().filter(is_counted).count();
            totals.push((number(name)?, Total::Count(others as u64 + u64::from(header_lines))));
        }
        for (name, counted) in &own.counts {
            let index = types.iter().position(|record| rows_book.means(counted, record.name()));
            totals.push((
                number(name)?,
                Total::CountOf(index.ok_or_else(|| format!("`{counted}` is no type of the rows"))?),
            ));
        }
        for (name, field) in &own.sums {
            totals.push((
                number(name)?,
                Total::Sum { field: field.clone(), terms: add_terms(field, types, terms)? },
            ));
        }
        if edge == Edge::Trailer && values.is_empty() && totals.is_empty() {
            return Err(
                "give it `values`, a `count` or `sums`, or a file without it would lose its last row".into(),
            );
        }
        Ok(Some(Self { edge, record, values, totals }))
    }

    /// Whether the record that starts these bytes has its `values`.
    pub fn is_at_start_of(&self, spec: &Spec, bytes: &[u8], code: Code, key: &mut Vec<u8>) -> bool {
        self.values
            .iter()
            .all(|(probe, value)| probe.read(bytes, code, spec.unit(code), key) && key == value.as_bytes())
    }

    /// Checks all but its totals. The fault reads on from the record's number.
    pub fn check(&self, spec: &Spec, record: Located) -> Result<(), String> {
        let (Located { bytes, code, .. }, mut key) = (record, Vec::new());
        let mut refuse = |fault: String| {
            let hint = crate::decode::hint(spec, record).map(|hint| format!("; {hint}")).unwrap_or_default();
            Err(format!("is not the {}: {fault}{hint}", self.edge.option()))
        };
        for (probe, value) in &self.values {
            if !probe.read(bytes, code, spec.unit(code), &mut key) || key != value.as_bytes() {
                let found = code.quote(probe.bytes(bytes, code, spec.unit(code)));
                return refuse(format!("`{}` is {found}, not {value:?}", probe.name));
            }
        }
        let reject = crate::decode::check_whole(spec, record)
            .err()
            .or_else(|| self.record.read(spec, &[record]).rejects.pop());
        reject.map(|reject| crate::decode::describe(&reject)).map_or(Ok(()), &mut refuse)
    }

    pub fn check_totals(
        &self,
        spec: &Spec,
        Located { bytes, code, .. }: Located,
        totals: &Totals,
    ) -> Result<(), String> {
        let (edge, mut key) = (self.edge.option(), Vec::new());
        for (probe, total) in &self.totals {
            let (actual, name) = (total.value(spec, totals)?, &probe.name);
            if probe.read(bytes, code, spec.unit(code), &mut key) && key == actual.as_bytes() {
                continue;
            }
            let stated = if key.is_empty() { "blank".into() } else { String::from_utf8_lossy(&key) };
            let found = match total {
                Total::Count(0)
                    if [1, 2]
                        .map(|more| (totals.records() + more).to_string())
                        .contains(&stated.to_string()) =>
                {
                    format!(
                        "the file has {actual} rows; if it counts the header or the trailer too, set `count_includes`"
                    )
                }
                Total::Count(0) => format!("the file has {actual} rows"),
                Total::Count(_) => format!("the file has {actual} records"),
                Total::CountOf(index) => {
                    format!("the file has {actual} records of {}", spec.types[*index].name())
                }
                Total::Sum { field, .. } => format!("the sum of `{field}` is {actual}"),
            };
            return Err(format!("the {edge}'s `{name}` is {stated}, but {found}"));
        }
        Ok(())
    }
}

impl Total {
    /// As [`crate::keys`] spells it.
    pub fn value(&self, spec: &Spec, totals: &Totals) -> Result<String, String> {
        Ok(match self {
            Self::Count(others) => spell_number(totals.records() + I256::from(*others), 0),
            Self::CountOf(index) => spell_number(totals.count_of(*index), 0),
            Self::Sum { field, terms } => {
                let scale = spec.terms[terms.clone()].iter().map(|term| term.scale).max().unwrap_or(0);
                let sum = terms.clone().try_fold(I256::ZERO, |sum, term| {
                    sum.checked_add(
                        totals.sum(term).checked_mul(I256::new(10).pow(scale - spec.terms[term].scale))?,
                    )
                });
                spell_number(sum.ok_or_else(|| format!("the sum of `{field}` has too many digits"))?, scale)
            }
        })
    }
}

/// One for each type that has the field.
fn add_terms(name: &str, types: &[RecordType], terms: &mut Vec<Term>) -> Result<Range<usize>, String> {
    let first = terms.len();
    for (of_type, record) in types.iter().enumerate() {
        let Some(field) = record.find(name)? else { continue };
        let (record, scale) =
            record.only_number(field).ok_or_else(|| format!("`{name}` is no integer or decimal"))?;
        terms.push(Term { of_type, record, scale });
        if terms.len() > MAX_TERMS {
            return Err(format!("at most {MAX_TERMS} fields can be summed"));
        }
    }
    if terms.len() == first {
        Err(format!("the rows have no field `{name}`"))
    } else {
        Ok(first..terms.len())
    }
}
