//! Brings rows to a table's schema. A value that would change is a reject, never an approximation.

use std::sync::Arc;

use cofferdam_data::{Column, DataType, Field, Layout, Reject, Rows, Schema};

/// Field metadata, perhaps repeated: a name that the field had in an earlier schema of its table.
pub const FORMER_NAME: &str = "cofferdam.former_name";
/// Field metadata: a file that lacks this field has its value in the table's metadata, and not a null.
pub const PARTITIONS_BY: &str = "cofferdam.partitions_by";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    /// For rows on their way into a table: by name.
    Incoming,
    /// For rows that were read from a file: by id, where both sides have ids.
    Stored,
}

/// A row, and what is wrong with it.
type Fault = (usize, &'static str);

pub struct Conformer {
    target: Arc<Schema>,
    columns: Vec<Source>,
    /// The paths of the source's fields that have no place in the target.
    pub unused: Vec<String>,
}

/// The index of a field among its siblings, and how it is converted; `None` fills in nulls.
type Source = Option<(usize, Step)>;

enum Step {
    Same,
    /// Looks a dictionary's values up, before the next step.
    Unpack(Box<Step>),
    /// For whatever is counted in integers: multiplies by the first, and divides by the second.
    Scale(i128, i128),
    WidenFloat,
    ToVariable,
    Nested(Vec<Source>),
}

/// The index of the field among `sources` that gives `target` its values.
pub fn counterpart(sources: &[Field], target: &Field, siblings: &[Field]) -> Option<usize> {
    let named = |name: &str| sources.iter().position(|source| source.name == name);
    let former = target
        .metadata
        .iter()
        .filter(|(key, name)| key == FORMER_NAME && siblings.iter().all(|other| other.name != *name));
    named(&target.name).or_else(|| former.rev().find_map(|(_, name)| named(name)))
}

impl Conformer {
    /// The error says which field does not fit.
    pub fn new(source: &Schema, target: Arc<Schema>, matching: Matching) -> Result<Self, String> {
        let mut planner = Planner { matching, unused: Vec::new() };
        let columns = planner.fields(&source.fields, &target.fields, "")?;
        Ok(Self { target, columns, unused: planner.unused })
    }

    /// A rejected row keeps its place, with values that mean nothing.
    pub fn apply(&self, rows: &Rows) -> (Rows, Vec<Reject>) {
        let (mut columns, mut rejects) = (Vec::new(), Vec::new());
        for (source, target) in self.columns.iter().zip(&self.target.fields) {
            let mut faults = Vec::new();
            columns.push(convert(
                source,
                (&rows.schema.fields, &rows.columns),
                rows.len,
                target,
                &mut faults,
            ));
            rejects.extend(faults.into_iter().map(|(row, why)| {
                Reject::new(row, format!("{why} ({})", target.type_name())).in_column(&target.name)
            }));
        }
        rejects.sort_by_key(|reject| reject.index);
        rejects.dedup_by_key(|reject| reject.index);
        (Rows { schema: self.target.clone(), len: rows.len, columns }, rejects)
    }
}

struct Planner {
    matching: Matching,
    unused: Vec<String>,
}

impl Planner {
    fn fields(&mut self, sources: &[Field], targets: &[Field], path: &str) -> Result<Vec<Source>, String> {
        let has_ids = |fields: &[Field]| fields.iter().any(|field| field.id.is_some());
        let by_id = self.matching == Matching::Stored && has_ids(sources) && has_ids(targets);
        let (mut planned, mut is_used) = (Vec::new(), vec![false; sources.len()]);
        for target in targets {
            let found = if by_id {
                sources.iter().position(|source| source.id == target.id)
            } else {
                counterpart(sources, target, targets)
            };
            let path = format!("{path}{}", target.name);
            planned.push(match found {
                Some(index) => {
                    is_used[index] = true;
                    self.source(index, &sources[index], target, &path)?
                }
                None if !target.nullable => {
                    return Err(format!("the rows have no `{path}`, which is required"));
                }
                None if self.matching == Matching::Stored
                    && !by_id
                    && target.metadata(PARTITIONS_BY).is_some() =>
                {
                    return Err(format!(
                        "the file has its `{path}` only in the table's metadata, which is not supported"
                    ));
                }
                None => None,
            });
        }
        let unused = sources.iter().zip(is_used).filter(|(_, is_used)| !is_used);
        self.unused.extend(unused.map(|(source, _)| format!("{path}{}", source.name)));
        Ok(planned)
    }

    fn source(&mut self, index: usize, source: &Field, target: &Field, path: &str) -> Result<Source, String> {
        if source.data_type == DataType::Null && target.nullable {
            return Ok(None);
        }
        self.step(source, target, path).map(|step| Some((index, step)))
    }

    fn step(&mut self, source: &Field, target: &Field, path: &str) -> Result<Step, String> {
        use DataType as T;
        let scale = |from: u32, to: u32| {
            Step::Scale(10_i128.pow(to.saturating_sub(from)), 10_i128.pow(from.saturating_sub(to)))
        };
        Ok(match (source.data_type, target.data_type) {
            (T::Dictionary, _) => Step::Unpack(Box::new(self.step(&source.children[0], target, path)?)),
            (T::Struct, T::Struct) => {
                Step::Nested(self.fields(&source.children, &target.children, &format!("{path}."))?)
            }
            (T::List, T::List) | (T::Map, T::Map) => {
                let pairs = source.children.iter().zip(&target.children).enumerate();
                let children = pairs
                    .map(|(index, (from, to))| self.source(index, from, to, &format!("{path}.{}", to.name)));
                Step::Nested(children.collect::<Result<_, _>>()?)
            }
            (from, to) if from == to => Step::Same,
            (T::Json, T::Text) | (T::Uuid, T::FixedBytes(16)) | (T::FixedBytes(16), T::Uuid) => Step::Same,
            (T::Float32, T::Float64) => Step::WidenFloat,
            (T::FixedBytes(_), T::Bytes) => Step::ToVariable,
            (T::Time(from), T::Time(to))
            | (T::Timestamp(from), T::Timestamp(to))
            | (T::LocalTimestamp(from), T::LocalTimestamp(to)) => scale(from.digits(), to.digits()),
            // Writers differ in how they mark a zone, and a table's own word counts.
            (T::Timestamp(from), T::LocalTimestamp(to)) | (T::LocalTimestamp(from), T::Timestamp(to))
                if self.matching == Matching::Stored =>
            {
                scale(from.digits(), to.digits())
            }
            (from, to @ (T::Int32 | T::Int64 | T::Decimal { .. }))
                if let Some((from, to)) = digits_after_point(from).zip(digits_after_point(to)) =>
            {
                scale(from, to)
            }
            _ => {
                let (from, to) = (source.type_name(), target.type_name());
                return Err(format!(
                    "`{path}` is {from} in the rows, and {to} in the table; cast it with SQL"
                ));
            }
        })
    }
}

/// `None` for what is no exact number of at most 38 digits.
fn digits_after_point(data_type: DataType) -> Option<u32> {
    use DataType as T;
    match data_type {
        T::Int8 | T::Int16 | T::Int32 | T::Int64 | T::Uint8 | T::Uint16 | T::Uint32 | T::Uint64 => Some(0),
        T::Decimal { precision: ..=38, scale } => Some(scale.into()),
        _ => None,
    }
}

fn convert(
    source: &Source,
    (fields, columns): (&[Field], &[Column]),
    len: usize,
    target: &Field,
    faults: &mut Vec<Fault>,
) -> Column {
    let Some((index, step)) = source else {
        let mut nulls = Column::with_capacity(target, len);
        (0..len).for_each(|_| nulls.push_null(target));
        return nulls;
    };
    let mut column = apply(step, &fields[*index], &columns[*index], target, faults);
    if !target.nullable && column.validity.is_some() {
        faults.extend(
            (0..len)
                .filter(|&row| column.is_null(row))
                .map(|row| (row, "a null does not fit the table's column")),
        );
        column.validity = None;
    }
    column
}

fn apply(step: &Step, field: &Field, source: &Column, target: &Field, faults: &mut Vec<Fault>) -> Column {
    let (len, rows) = (source.len, 0..source.len);
    let like_source = |values, offsets, children| Column {
        len,
        validity: source.validity.clone(),
        offsets,
        values,
        children,
    };
    match step {
        Step::Same => source.clone(),
        Step::Unpack(next) => {
            let (values_field, mut dictionary) = (&field.children[0], source.children[0].clone());
            // A null's index may point anywhere, so nulls get an entry of their own.
            let spare = dictionary.len as u32;
            dictionary.push_null(values_field);
            let indexes: Vec<u32> = rows
                .map(|row| if source.is_null(row) { spare } else { source.get::<u32>(row).min(spare) })
                .collect();
            let values =
                Column { validity: source.validity.clone(), ..dictionary.take(values_field, &indexes) };
            apply(next, values_field, &values, target, faults)
        }
        Step::Scale(up, down) => like_source(
            scale(source, field.data_type, target.data_type, (*up, *down), faults),
            Vec::new(),
            Vec::new(),
        ),
        Step::WidenFloat => like_source(
            rows.flat_map(|row| f64::from(source.get::<f32>(row)).to_le_bytes()).collect(),
            Vec::new(),
            Vec::new(),
        ),
        Step::ToVariable => {
            let width = source.values.len().checked_div(len).unwrap_or(0);
            like_source(
                source.values.clone(),
                (0..=len).map(|row| (row * width) as u32).collect(),
                Vec::new(),
            )
        }
        Step::Nested(sources) => {
            let (mut inner, is_struct) = (Vec::new(), field.data_type == DataType::Struct);
            let entries = if is_struct { len } else { source.offsets[len] as usize };
            let convert = |(child, target)| {
                convert(child, (&field.children, &source.children), entries, target, &mut inner)
            };
            let children = sources.iter().zip(&target.children).map(convert).collect();
            let row_of = |entry: usize| {
                if is_struct {
                    entry
                } else {
                    source.offsets.partition_point(|&offset| offset as usize <= entry) - 1
                }
            };
            faults.extend(
                inner
                    .into_iter()
                    .map(|(entry, why)| (row_of(entry), why))
                    .filter(|&(row, _)| !source.is_null(row)),
            );
            like_source(Vec::new(), source.offsets.clone(), children)
        }
    }
}

fn scale(
    source: &Column,
    from: DataType,
    to: DataType,
    (up, down): (i128, i128),
    faults: &mut Vec<Fault>,
) -> Vec<u8> {
    let width = |data_type: DataType| if let Layout::Fixed(width) = data_type.layout() { width } else { 0 };
    let is_unsigned =
        matches!(from, DataType::Uint8 | DataType::Uint16 | DataType::Uint32 | DataType::Uint64);
    let range = match (to, width(to)) {
        (DataType::Decimal { precision, .. }, _) => {
            1 - 10_i128.pow(precision.into())..=10_i128.pow(precision.into()) - 1
        }
        (_, 4) => i32::MIN.into()..=i32::MAX.into(),
        _ => i64::MIN.into()..=i64::MAX.into(),
    };
    let mut values = Vec::with_capacity(source.len * width(to));
    for row in 0..source.len {
        let value = integer(source.fixed(row, width(from)), is_unsigned);
        let scaled = match down {
            1 => Ok(value.saturating_mul(up)),
            _ if value % down == 0 => Ok(value / down),
            _ => Err("the value has more digits after the point than the table's column"),
        };
        let fitting = scaled.and_then(|value| {
            range.contains(&value).then_some(value).ok_or("the value is too large for the table's column")
        });
        faults.extend(fitting.err().filter(|_| !source.is_null(row)).map(|why| (row, why)));
        values.extend_from_slice(&fitting.unwrap_or(0).to_le_bytes()[..width(to)]);
    }
    values
}

/// Of up to 16 little-endian bytes.
pub fn integer(bytes: &[u8], is_unsigned: bool) -> i128 {
    let is_negative = !is_unsigned && bytes.last().is_some_and(|&last| last >= 0x80);
    let (mut extended, width) = ([if is_negative { 0xff } else { 0 }; 16], bytes.len().min(16));
    extended[..width].copy_from_slice(&bytes[..width]);
    i128::from_le_bytes(extended)
}
