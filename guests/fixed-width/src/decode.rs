//! Hands each record to the reader of its type, and puts the rows back in the records' order.

use std::sync::Arc;

use cofferdam_sdk::{Batch, Column, Messages, Outcome, Payload, Reject, Rows, Schema};

use crate::record_type::{Ending, Located};
use crate::spec::Spec;
use crate::{Records, file, hints};

pub fn messages(spec: &Spec, input: &Messages) -> Outcome {
    let (mut located, mut rejects, mut key) = (Vec::with_capacity(input.len()), Vec::new(), Vec::new());
    for index in 0..input.len() {
        match file::unwrap_message(spec, input.values.bytes(index), &mut key) {
            Ok(record) => located.push(Located { index: index as u32, ..record }),
            Err(reason) => rejects.push(Reject::new(index, reason)),
        }
    }
    records(spec, &located, rejects)
}

/// `records` ascend, and `rejects` are those that are missing among them.
pub fn records(spec: &Spec, records: &[Located], mut rejects: Vec<Reject>) -> Outcome {
    let (mut by_type, mut skipped, mut key) = (vec![Vec::new(); spec.types.len()], Vec::new(), Vec::new());
    for &record in records {
        if record.ending == Ending::Blank {
            skipped.push(record.index);
            continue;
        }
        match check_whole(spec, record).and_then(|()| spec.type_of(record.bytes, record.code, &mut key)) {
            Ok(of_type) => by_type[of_type].push(record),
            Err(reject) => rejects.push(Reject { index: record.index, ..reject }),
        }
    }
    let mut parts = Vec::new();
    for (of_type, own) in by_type.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
        let outcome = spec.types[of_type].read(spec, own);
        parts.extend(outcome.batches.into_iter().filter_map(|Batch { payload, origins }| match payload {
            Payload::Rows(rows) => Some(Part { of_type, rows, origins }),
            _ => None,
        }));
        rejects.extend(outcome.rejects);
        skipped.extend(outcome.skipped);
    }
    rejects.sort_by_key(|reject| reject.index);
    skipped.sort_unstable();
    for reject in &mut rejects {
        let record = records.binary_search_by_key(&reject.index, |record| record.index).ok();
        if let Some(hint) =
            record.and_then(|at| hint(spec, records[at])).filter(|hint| !reject.reason.contains(hint))
        {
            reject.reason += &format!("; {hint}");
        }
    }
    let batches = match &spec.schema {
        _ if parts.is_empty() => Vec::new(),
        Some(schema) if spec.chooser.is_some() => vec![as_structs(spec, schema, parts)],
        _ => as_runs(parts),
    };
    Outcome { batches, rejects, skipped }
}

pub fn check_whole(spec: &Spec, record: Located) -> Result<(), Reject> {
    if record.ending != Ending::Cut {
        return Ok(());
    }
    let (length, longest) = (record.bytes.len(), spec.longest);
    let of = if spec.options.records == Records::Fixed { format!(" of {longest}") } else { String::new() };
    let advice = "it is cut short, or the layout or `records` does not fit it";
    Err(Reject::new(0, format!("the file ends {length} bytes into a record{of}; {advice}")))
}

/// What the options may have wrong, to judge by a record that they do not read.
pub fn hint(spec: &Spec, record: Located) -> Option<String> {
    let encoding = match spec.codes.is_ebcdic() {
        true => hints::looks_like_ascii(record.bytes).then_some(hints::NOT_EBCDIC),
        false => hints::looks_like_ebcdic(record.bytes).then_some(hints::EBCDIC),
    };
    let may_have_length = spec.options.records.prefix_bytes() == 0 && record.index == 0;
    let length = || hints::length_prefix(record.bytes, |width| (1..=spec.longest).contains(&width));
    let is_rdw = may_have_length && record.bytes.get(2..4) == Some(&[0, 0]);
    encoding.map(str::to_owned).or_else(|| length().filter(|_| is_rdw))
}

/// A reject as part of a verdict on the file.
pub fn describe(reject: &Reject) -> String {
    reject.column.as_ref().map(|name| format!("in `{name}`, ")).unwrap_or_default() + &reject.reason
}

/// The rows of one type.
struct Part {
    of_type: usize,
    rows: Rows,
    origins: Vec<u32>,
}

/// Each row's origin, part and index in that part, by origin.
fn in_order(parts: &[Part]) -> Vec<(u32, usize, u32)> {
    let rows_of = |(at, part): (usize, &'_ Part)| {
        Vec::from_iter(part.origins.iter().zip(0..).map(|(&origin, row)| (origin, at, row)))
    };
    let mut order: Vec<_> = parts.iter().enumerate().flat_map(rows_of).collect();
    order.sort_by_key(|(origin, ..)| *origin);
    order
}

/// A batch for each run of records of one type.
fn as_runs(mut parts: Vec<Part>) -> Vec<Batch> {
    if parts.len() == 1 {
        let Part { rows, origins, .. } = parts.remove(0);
        return vec![Batch { payload: Payload::Rows(rows), origins }];
    }
    let batch = |run: &[(u32, usize, u32)]| {
        let (origins, rows): (Vec<u32>, Vec<u32>) = run.iter().map(|&(origin, _, row)| (origin, row)).unzip();
        Batch { payload: Payload::Rows(parts[run[0].1].rows.take(&rows)), origins }
    };
    in_order(&parts).chunk_by(|one, next| one.1 == next.1).map(batch).collect()
}

/// One batch, in which each row has its type's name and struct, and null for the others.
fn as_structs(spec: &Spec, schema: &Arc<Schema>, parts: Vec<Part>) -> Batch {
    let order = in_order(&parts);
    let mut rows = Rows { len: order.len(), ..Rows::with_capacity(schema.clone(), 0) };
    order
        .iter()
        .for_each(|&(_, at, _)| rows.columns[0].push_bytes(spec.types[parts[at].of_type].name().as_bytes()));
    let mut parts = parts.into_iter().enumerate().peekable();
    for (of_type, (field, column)) in schema.fields[1..].iter().zip(&mut rows.columns[1..]).enumerate() {
        let part = parts.next_if(|(_, part)| part.of_type == of_type);
        let own = part.as_ref().map(|(at, _)| *at);
        if let Some((_, Part { rows, .. })) = part {
            *column = Column { len: rows.len, children: rows.columns, ..Column::default() };
        }
        let null_row = column.len as u32;
        column.push_null(field);
        *column = column.take(
            field,
            &Vec::from_iter(order.iter().map(|&(_, at, row)| if Some(at) == own { row } else { null_row })),
        );
    }
    Batch { payload: Payload::Rows(rows), origins: order.iter().map(|(origin, ..)| *origin).collect() }
}
