//! The partition of each row, by a table's partition spec.

use std::collections::BTreeMap;

use cofferdam_data::{Column, DataType, Field, Layout, Reject, Rows, Schema};
use iceberg::spec::{Datum, PartitionField, PrimitiveLiteral, PrimitiveType, TableMetadata, Transform, Type};
use iceberg::transform::{BoxedTransformFunction, create_transform_function};

use crate::lake::Slot;
use crate::lake::conform::integer;
use crate::lake::routing::{escape_in_folder, folder_key};

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// From 0001-01-01 to 9999-12-31, which is what every reader's dates hold.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
/// A folder's name only helps people; readers take the values from the manifests.
const MAX_SHOWN_BYTES: usize = 48;

/// A value in a column's layout, or a bound in a footer's, as one of a table's type.
pub fn datum(bytes: &[u8], of: &PrimitiveType) -> Option<Datum> {
    let number = || integer(bytes, false);
    let stored: Vec<u8> = match of {
        PrimitiveType::Int | PrimitiveType::Date => i32::try_from(number()).ok()?.to_le_bytes().into(),
        PrimitiveType::Long | PrimitiveType::Time | PrimitiveType::Timestamp | PrimitiveType::Timestamptz => {
            i64::try_from(number()).ok()?.to_le_bytes().into()
        }
        PrimitiveType::Decimal { .. } => number().to_be_bytes().into(),
        PrimitiveType::Fixed(width) if bytes.len() as u64 != *width => return None,
        _ => bytes.into(),
    };
    Datum::try_from_bytes(&stored, of.clone()).ok()
}

pub struct Partitioner(Vec<Part>);

struct Part {
    spec: PartitionField,
    /// The index of a column, and then of a field in each struct.
    path: Vec<usize>,
    source: PrimitiveType,
    layout: Layout,
    function: BoxedTransformFunction,
}

impl Partitioner {
    /// `schema` is the table's own. The error says which field cannot be computed.
    pub fn new(metadata: &TableMetadata, schema: &Schema) -> Result<Self, String> {
        let part = |spec: &PartitionField| {
            let unusable = |why: &str| format!("its partition field `{}` {why}", spec.name);
            // It becomes the name of a field in each manifest, which the `iceberg` crate does not escape.
            if spec.name.starts_with(|first: char| first.is_ascii_digit())
                || !spec.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            {
                return Err(unusable("needs a name of ASCII letters, digits and `_`; give it one with `AS`"));
            }
            if let Transform::Bucket(count) | Transform::Truncate(count) = spec.transform
                && !(1..=i32::MAX as u32).contains(&count)
            {
                return Err(unusable("has a count or a width that is not valid"));
            }
            let function = create_transform_function(&spec.transform)
                .map_err(|_| unusable("has a transform that is not known"))?;
            let stored = metadata
                .current_schema()
                .field_by_id(spec.source_id)
                .and_then(|field| field.field_type.as_primitive_type());
            let (source, (path, data_type)) =
                match (stored, find(&schema.fields, spec.source_id), spec.transform) {
                    (_, _, Transform::Void) => (PrimitiveType::Int, (Vec::new(), DataType::Null)),
                    // The `iceberg` crate would store it as text, which other readers refuse.
                    (Some(PrimitiveType::Uuid), _, Transform::Identity) => {
                        return Err(unusable("is a UUID, which only `bucket` can partition by"));
                    }
                    (Some(source), Some(found), _) => (source.clone(), found),
                    _ => return Err(unusable("has no column to come from")),
                };
            Ok(Part { spec: spec.clone(), path, source, layout: data_type.layout(), function })
        };
        metadata.default_partition_spec().fields().iter().map(part).collect::<Result<_, _>>().map(Self)
    }

    /// Of these rows, which are in the table's schema.
    pub fn group(&self, rows: &Rows, records: Vec<u32>, rejects: &mut Vec<Reject>) -> Vec<(Slot, Vec<u32>)> {
        if self.0.is_empty() {
            return vec![(Slot::default(), records)];
        }
        let mut groups = BTreeMap::<Vec<Option<Vec<u8>>>, (String, Vec<u32>)>::new();
        for record in records {
            let of_part = |part: &Part| {
                part.value(rows, record as usize)
                    .map_err(|why| Reject::new(record as usize, why).in_column(&part.spec.name))
            };
            match self.0.iter().map(of_part).collect::<Result<Vec<_>, _>>() {
                Ok(values) => {
                    let stored = values
                        .iter()
                        .map(|value| Some(value.as_ref()?.to_bytes().ok()?.into_vec()))
                        .collect();
                    groups.entry(stored).or_insert_with(|| (self.folder(values), Vec::new())).1.push(record);
                }
                Err(reject) => rejects.push(reject),
            }
        }
        groups.into_iter().map(|(values, (folder, records))| (Slot { folder, values }, records)).collect()
    }

    fn folder(&self, values: Vec<Option<Datum>>) -> String {
        let level = |(part, value): (&Part, Option<Datum>)| {
            let of = Type::Primitive(part.source.clone());
            let text = match (part.spec.transform, value.as_ref().map(Datum::literal)) {
                (Transform::Bucket(_), Some(PrimitiveLiteral::Int(bucket))) => bucket.to_string(),
                // The crate panics when it shows a fraction of a second from before 1970.
                (_, Some(PrimitiveLiteral::Long(number @ ..0))) => number.to_string(),
                (transform, _) => transform.to_human_string(&of, value.map(Into::into).as_ref()),
            };
            folder_key(&part.spec.name)
                + &escape_in_folder(&text.as_bytes()[..text.floor_char_boundary(MAX_SHOWN_BYTES)])
                + "/"
        };
        self.0.iter().zip(values).map(level).collect()
    }
}

fn find(fields: &[Field], id: i32) -> Option<(Vec<usize>, DataType)> {
    fields.iter().enumerate().find_map(|(index, field)| match field.data_type {
        data_type if field.id == Some(id) => Some((vec![index], data_type)),
        DataType::Struct => {
            find(&field.children, id).map(|(path, data_type)| ([vec![index], path].concat(), data_type))
        }
        _ => None,
    })
}

impl Part {
    fn value(&self, rows: &Rows, row: usize) -> Result<Option<Datum>, &'static str> {
        const UNFIT: &str = "the table's partition cannot be computed from this value";
        let (mut columns, mut found): (&[Column], _) = (&rows.columns, None);
        for &index in &self.path {
            if columns[index].is_null(row) {
                return Ok(None);
            }
            (found, columns) = (Some(&columns[index]), &columns[index].children);
        }
        let Some(column) = found else { return Ok(None) };
        let value = match self.layout {
            Layout::Bits => Some(Datum::bool(column.bool(row))),
            Layout::Fixed(width) => datum(column.fixed(row, width), &self.source),
            _ => datum(column.bytes(row), &self.source),
        };
        let mut value = value.ok_or(UNFIT)?;
        let day = match (&self.source, value.literal()) {
            (PrimitiveType::Date, &PrimitiveLiteral::Int(day)) => Some(day.into()),
            (PrimitiveType::Timestamp | PrimitiveType::Timestamptz, PrimitiveLiteral::Long(micros)) => {
                Some(micros.div_euclid(MICROS_PER_DAY))
            }
            _ => None,
        };
        match (self.spec.transform, day, value.literal()) {
            (Transform::Bucket(_), ..) => {}
            (_, Some(day), _) if !DAYS.contains(&day) => {
                return Err("a date outside the years 1 to 9999 cannot name a partition");
            }
            // Before 1970, the crate's own day of a timestamp is one too high in each day's last second.
            (Transform::Year | Transform::Month | Transform::Day, Some(day), _) => {
                value = Datum::date(day as i32)
            }
            (Transform::Truncate(width), _, PrimitiveLiteral::Binary(bytes)) => {
                return Ok(Some(Datum::binary(bytes.iter().copied().take(width as usize))));
            }
            _ => {}
        }
        let result = self.function.transform_literal(&value).map_err(|_| UNFIT)?;
        match (&self.source, result.as_ref().map(Datum::literal)) {
            // Truncating a negative decimal can give it another digit.
            (&PrimitiveType::Decimal { precision, .. }, Some(PrimitiveLiteral::Int128(digits)))
                if digits.unsigned_abs() >= 10_u128.saturating_pow(precision) =>
            {
                Err(UNFIT)
            }
            _ => Ok(result),
        }
    }
}
