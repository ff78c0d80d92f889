//! Generated fields and values, held as trees so that a column has something to be compared with.

use cofferdam_data::{I256, Layout, TimeUnit};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bit(bool),
    Bytes(Vec<u8>),
    /// One value for each child: a struct has one such entry, a list or a map any number.
    Entries(Vec<Vec<Value>>),
}

const SYMBOLS: [&str; 3] = ["a", "", "ö\""];

fn any_field() -> impl Strategy<Value = Field> {
    use DataType::*;
    let plain = select(vec![
        Null,
        Boolean,
        Int8,
        Int16,
        Int32,
        Int64,
        Uint8,
        Uint16,
        Uint32,
        Uint64,
        Float32,
        Float64,
        Decimal { precision: 19, scale: 19 },
        Decimal { precision: 76, scale: 2 },
        Text,
        Json,
        Bytes,
        FixedBytes(0),
        FixedBytes(3),
        Uuid,
        Date,
        Time(TimeUnit::Milli),
        Timestamp(TimeUnit::Second),
        LocalTimestamp(TimeUnit::Nano),
    ]);
    let maybe_nullable = |(field, nullable): (Field, bool)| if nullable { field.nullable() } else { field };
    let leaf = prop_oneof![9 => plain.prop_map(field), 1 => Just(nested(Dictionary, [field(Text)]))];
    (leaf, any::<bool>()).prop_map(maybe_nullable).prop_recursive(3, 12, 3, move |inner| {
        let map = |(keys, values): (Field, Field)| {
            nested(Map, [if keys.nullable { field(Text) } else { keys }, values])
        };
        let outer = prop_oneof![
            inner.clone().prop_map(|items| nested(List, [items])),
            (inner.clone(), inner.clone()).prop_map(map),
            vec(inner, 0..3).prop_map(|fields| nested(Struct, fields)),
        ];
        (outer, any::<bool>()).prop_map(maybe_nullable)
    })
}

fn any_value(field: &Field) -> BoxedStrategy<Value> {
    let entry = || field.children.iter().map(any_value).collect::<Vec<_>>();
    let value = match (field.data_type, field.data_type.layout()) {
        (_, Layout::Nothing) => Just(Value::Null).boxed(),
        (_, Layout::Bits) => any::<bool>().prop_map(Value::Bit).boxed(),
        (_, Layout::Fields) => vec(entry(), 1).prop_map(Value::Entries).boxed(),
        (_, Layout::Repeated) => vec(entry(), 0..3).prop_map(Value::Entries).boxed(),
        (DataType::Json, _) => {
            select(&["1", "[\r\n]", "\"é\""][..]).prop_map(|json| Value::Bytes(json.into())).boxed()
        }
        (_, Layout::Variable) => {
            vec(any::<char>(), 0..4).prop_map(|text| Value::Bytes(String::from_iter(text).into())).boxed()
        }
        (DataType::Dictionary, _) => {
            (0..3_u32).prop_map(|index| Value::Bytes(index.to_le_bytes().into())).boxed()
        }
        (DataType::Time(_), _) => {
            (0..86_400_000_i64).prop_map(|time| Value::Bytes(time.to_le_bytes().into())).boxed()
        }
        (DataType::Decimal { .. }, Layout::Fixed(width)) => any::<i64>()
            .prop_map(move |number| Value::Bytes(I256::from(number).to_le_bytes()[..width].into()))
            .boxed(),
        (_, Layout::Fixed(width)) => vec(any::<u8>(), width).prop_map(Value::Bytes).boxed(),
    };
    if field.nullable { prop_oneof![Just(Value::Null), value].boxed() } else { value }
}

pub fn any_field_and_values() -> impl Strategy<Value = (Field, Vec<Value>)> {
    any_field().prop_flat_map(|field| (Just(field.clone()), vec(any_value(&field), 1..20)))
}

pub fn column_of(field: &Field, values: &[Value]) -> Column {
    fn fill_dictionaries(field: &Field, column: &mut Column) {
        if field.data_type == DataType::Dictionary {
            column.children[0] = texts(SYMBOLS);
        }
        field
            .children
            .iter()
            .zip(&mut column.children)
            .for_each(|(field, child)| fill_dictionaries(field, child));
    }
    let mut column = Column::new(field);
    fill_dictionaries(field, &mut column);
    values.iter().for_each(|value| push(field, &mut column, value));
    column
}

pub fn push(field: &Field, column: &mut Column, value: &Value) {
    match (value, field.data_type.layout()) {
        (Value::Null, _) => column.push_null(field),
        (Value::Bit(bit), _) => column.push_bool(*bit),
        (Value::Bytes(bytes), Layout::Variable) => column.push_bytes(bytes),
        (Value::Bytes(bytes), _) => column.push_fixed(bytes),
        (Value::Entries(entries), layout) => {
            for entry in entries {
                for ((field, child), value) in field.children.iter().zip(&mut column.children).zip(entry) {
                    push(field, child, value);
                }
            }
            if layout == Layout::Fields { column.end_row() } else { column.end_list() }
        }
    }
}

pub fn values_of(field: &Field, column: &Column) -> Vec<Value> {
    (0..column.len).map(|row| value_at(field, column, row)).collect()
}

fn value_at(field: &Field, column: &Column, row: usize) -> Value {
    let entry = |at| {
        field.children.iter().zip(&column.children).map(|(field, child)| value_at(field, child, at)).collect()
    };
    match field.data_type.layout() {
        _ if column.is_null(row) => Value::Null,
        Layout::Nothing => Value::Null,
        Layout::Bits => Value::Bit(column.bool(row)),
        Layout::Fixed(width) => Value::Bytes(column.fixed(row, width).into()),
        Layout::Variable => Value::Bytes(column.bytes(row).into()),
        Layout::Repeated => Value::Entries(column.range(row).map(entry).collect()),
        Layout::Fields => Value::Entries(vec![entry(row)]),
    }
}
