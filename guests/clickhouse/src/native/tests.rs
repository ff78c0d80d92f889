//! The encoder against a model. The black-box tests have a real server read its blocks; these reach the inputs
//! that no built-in decoder makes.

use std::sync::Arc;

use cofferdam_sdk::{Column, DataType, Field, I256, Rows, Schema, TimeUnit};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::cut::Input;
use super::{cut, write_prefix};
use crate::plan::{Plan, Rules};
use crate::table::{Filling, TableColumn};
use crate::types::{ColumnType, Form, Scalar};

#[derive(Debug, Clone, PartialEq)]
enum Value {
    Null,
    Bytes(Vec<u8>),
    List(Vec<Value>),
}

fn read_column(input: &mut Input, of: &ColumnType, rows: usize) -> Vec<Value> {
    let scalars = |input: &mut Input, scalar: &Scalar, count: usize| -> Vec<Value> {
        let mut one = || match scalar.width() {
            Some(width) => input.take(width),
            None => input.string(),
        };
        (0..count).map(|_| Value::Bytes(one().to_vec())).collect()
    };
    match &of.form {
        Form::Scalar(scalar) => scalars(input, scalar, rows),
        Form::Nullable(inner) => {
            let nulls = input.take(rows);
            let values = read_column(input, inner, rows).into_iter().zip(nulls);
            values.map(|(value, null)| if *null == 1 { Value::Null } else { value }).collect()
        }
        Form::LowCardinality(_) if rows == 0 => Vec::new(),
        Form::LowCardinality(inner) => {
            let (width, key_count) = (1 << (input.u64() & 0xff), input.u64());
            let mut keys = scalars(input, inner.scalar().unwrap(), key_count);
            if inner.is_nullable() {
                keys[0] = Value::Null;
            }
            assert_eq!(input.u64(), rows);
            let index = |bytes: &[u8]| bytes.iter().rfold(0, |index, &byte| index << 8 | usize::from(byte));
            input.take(rows * width).chunks(width).map(|bytes| keys[index(bytes)].clone()).collect()
        }
        Form::Array(item) => {
            let offsets: Vec<usize> = [0].into_iter().chain((0..rows).map(|_| input.u64())).collect();
            let items = read_column(input, item, offsets[rows]);
            offsets.windows(2).map(|ends| Value::List(items[ends[0]..ends[1]].to_vec())).collect()
        }
        Form::Tuple(elements) => {
            let columns: Vec<_> = elements.iter().map(|each| read_column(input, &each.of, rows)).collect();
            (0..rows).map(|row| Value::List(columns.iter().map(|each| each[row].clone()).collect())).collect()
        }
        Form::Unsupported => unreachable!(),
    }
}

/// Reads blocks of one column.
fn read(blocks: &[u8]) -> Vec<Value> {
    let (mut input, mut values) = (Input(blocks), Vec::new());
    while !input.0.is_empty() {
        let (columns, rows, name) = (input.length(), input.length(), input.string());
        assert_eq!((columns, name), (1, &b"v"[..]));
        let (of, mut prefix) = (ColumnType::parse(str::from_utf8(input.string()).unwrap()), Vec::new());
        write_prefix(&of, &mut prefix);
        assert_eq!(input.take(prefix.len()), prefix);
        values.extend(read_column(&mut input, &of, rows));
    }
    values
}

/// The block, and the rejected rows.
fn encode(field: &Field, column: Column, type_name: &str) -> (Vec<u8>, Vec<usize>) {
    let schema = Arc::new(Schema::new(vec![field.clone()]));
    let rows = Rows { schema, len: column.len, columns: vec![column] };
    rows.check().unwrap();
    let table = [TableColumn { name: "v".into(), type_name: type_name.into(), filling: Filling::Blank }];
    let plan = Plan::new(&rows.schema, &table, Rules { null_as_empty: true, ..Rules::default() }).unwrap();
    let mut block = Vec::new();
    let rejects = plan.write_block(&rows, &mut block);
    (block, rejects.iter().map(|reject| reject.index as usize).collect())
}

/// Marks rows null, and leaves their values in place.
fn hide(column: &mut Column, is_null: impl Iterator<Item = bool>) {
    let mut bits = vec![u8::MAX; column.len.div_ceil(8)];
    is_null.enumerate().for_each(|(row, null)| bits[row / 8] &= !(u8::from(null) << (row % 8)));
    column.validity = Some(bits);
}

/// Near a power of two or of ten, where the limits of types are.
fn near_a_limit() -> impl Strategy<Value = I256> {
    let power = prop_oneof![
        (0..130_u32).prop_map(|bits| I256::ONE << bits),
        (0..40_u32).prop_map(|digits| I256::new(10).pow(digits))
    ];
    (power, any::<bool>(), -1..=1_i128)
        .prop_map(|(power, minus, step)| if minus { -power } else { power } + step)
}

/// A type's name, its scale, and its least and greatest unscaled values.
fn numeric_type() -> impl Strategy<Value = (String, u32, I256, I256)> {
    let integer = (3..8_u32, any::<bool>()).prop_map(|(log, signed)| {
        let (bits, half) = (1 << log, I256::ONE << ((1_u32 << log) - 1));
        match signed {
            true => (format!("Int{bits}"), 0, -half, half - 1),
            false => (format!("UInt{bits}"), 0, I256::ZERO, half * 2 - 1),
        }
    });
    let decimal = (1..=76_u32, 0..12_u32).prop_map(|(precision, scale)| {
        let (scale, most) = (scale.min(precision), I256::new(10).pow(precision) - 1);
        (format!("Decimal({precision}, {scale})"), scale, -most, most)
    });
    prop_oneof![integer, decimal]
}

fn numeric_source() -> impl Strategy<Value = DataType> {
    use DataType::*;
    let decimal = (prop_oneof![Just(38), Just(50)], 0..4_u8)
        .prop_map(|(precision, scale)| Decimal { precision, scale });
    prop_oneof![
        proptest::sample::select(&[Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64][..]),
        decimal
    ]
}

proptest! {
    #[test]
    fn a_number_is_stored_exactly_or_rejected(
        source in numeric_source(),
        (type_name, scale, least, most) in numeric_type(),
        numbers in vec(near_a_limit(), 1..80),
    ) {
        let cofferdam_sdk::Layout::Fixed(width) = source.layout() else { unreachable!() };
        let (own_scale, own) = match source {
            DataType::Decimal { precision, scale } => {
                let bound = I256::new(10).pow(precision.into());
                (scale, 1 - bound..bound)
            }
            _ if source.to_string().starts_with('u') => (0, I256::ZERO..I256::ONE << (8 * width)),
            _ => (0, -(I256::ONE << (8 * width - 1))..I256::ONE << (8 * width - 1)),
        };
        let target_width = ColumnType::parse(&type_name).scalar().unwrap().width().unwrap();
        let model = |number: &I256| {
            let (raised, unit) = (number * I256::new(10).pow(scale), I256::new(10).pow(own_scale.into()));
            let fits = raised % unit == 0 && (least..=most).contains(&(raised / unit));
            fits.then(|| Value::Bytes((raised / unit).to_le_bytes()[..target_width].to_vec()))
        };
        let numbers: Vec<I256> = numbers.into_iter().filter(|number| own.contains(number)).collect();
        let mut column = Column::default();
        numbers.iter().for_each(|number| column.push_fixed(&number.to_le_bytes()[..width]));
        let (block, rejected) = encode(&Field::new("v", source), column, &type_name);
        prop_assert_eq!(read(&block), numbers.iter().filter_map(model).collect::<Vec<_>>());
        let misfits: Vec<usize> = (0..numbers.len()).filter(|&row| model(&numbers[row]).is_none()).collect();
        prop_assert_eq!(rejected, misfits);
    }

    #[test]
    fn a_time_goes_into_a_coarser_unit_only_if_it_is_whole(
        digits in 0..9_u32,
        ticks in vec(-2_000_000_000..2_000_000_000_i64, 1..20),
        excess in prop_oneof![Just(0), (0..30_u32).prop_map(|bits| 1 << bits), 0..1_000_000_000_i64],
    ) {
        let unit = 10_i64.pow(9 - digits);
        let mut nanos: Vec<i64> = ticks.iter().map(|tick| tick * unit).collect();
        nanos[0] += excess;
        let mut column = Column::default();
        nanos.iter().for_each(|&value| column.push(value));
        let field = Field::new("v", DataType::Timestamp(TimeUnit::Nano));
        let (block, rejected) = encode(&field, column, &format!("DateTime64({digits})"));
        let whole = nanos.iter().filter(|&value| value % unit == 0);
        let wanted: Vec<_> = whole.map(|value| Value::Bytes((value / unit).to_le_bytes().into())).collect();
        prop_assert_eq!((read(&block), rejected.len()), (wanted, usize::from(excess % unit != 0)));
    }

    /// The words share beginnings and zeros, and have lengths on both sides of the encoder's windows.
    #[test]
    fn strings_survive_and_any_rows_can_be_cut_out(
        blocks in vec(vec((any::<bool>(), vec(option::of("(a{15}|a{31})?[a\\x00b]{0,3}"), 0..4)), 1..20), 1..4),
        type_name in proptest::sample::select(&["LowCardinality(Nullable(String))", "Nullable(String)"][..]),
        ends in (any::<prop::sample::Index>(), any::<prop::sample::Index>()),
    ) {
        let item = Field::new("item", DataType::Text).nullable();
        let field = Field::new("v", DataType::List).nullable().with_children(vec![item]);
        let (type_name, mut encoded, mut wanted) = (format!("Array({type_name})"), Vec::new(), Vec::new());
        for rows in &blocks {
            let mut column = Column::new(&field);
            for (is_null, words) in rows {
                words.iter().for_each(|word| column.children[0].push_bytes(word.as_deref().unwrap_or("hidden").as_bytes()));
                column.end_list();
                let words = words.iter().filter(|_| !is_null);
                wanted.push(Value::List(words.map(|word| word.clone().map_or(Value::Null, |word| Value::Bytes(word.into()))).collect()));
            }
            hide(&mut column.children[0], rows.iter().flat_map(|row| &row.1).map(Option::is_none));
            hide(&mut column, rows.iter().map(|row| row.0));
            encoded.extend(encode(&field, column, &type_name).0);
        }
        prop_assert_eq!(&read(&encoded), &wanted);
        let [one, other] = [ends.0, ends.1].map(|end| end.index(wanted.len()));
        let kept = one.min(other)..one.max(other) + 1;
        prop_assert_eq!(read(&cut(&encoded, &[&ColumnType::parse(&type_name)], kept.clone())), &wanted[kept]);
    }
}

#[test]
fn what_lies_under_a_null_is_neither_stored_nor_rejected() {
    let words = Field::new("d", DataType::Dictionary).with_children(vec![Field::new("word", DataType::Text)]);
    let members = vec![Field::new("n", DataType::Int64), words.clone(), Field { name: "e".into(), ..words }];
    let field = Field::new("v", DataType::Struct).nullable().with_children(members);
    let mut column = Column::new(&field);
    for (number, index) in [(1_i64, 0), (300, u32::MAX), (300, 0)] {
        column.children[0].push(number);
        column.children[1..].iter_mut().for_each(|words| words.push(index));
        column.end_row();
    }
    column.children[1..].iter_mut().for_each(|words| words.children[0].push_bytes(b"x"));
    hide(&mut column, [false, true, false].into_iter());

    let (block, rejected) =
        encode(&field, column, "Tuple(n Int8, d LowCardinality(String), e Enum8('x' = 5, 'y' = 4))");
    let row = |values: [&[u8]; 3]| Value::List(values.map(|bytes| Value::Bytes(bytes.to_vec())).into());
    assert_eq!((read(&block), rejected), (vec![row([&[1], b"x", &[5]]), row([&[0], b"", &[4]])], vec![2]));
}

#[test]
fn an_empty_dictionary_gives_nulls() {
    let field = Field::new("v", DataType::Dictionary)
        .nullable()
        .with_children(vec![Field::new("word", DataType::Text)]);
    for type_name in ["Nullable(String)", "LowCardinality(Nullable(String))", "Nullable(UUID)"] {
        let mut column = Column::new(&field);
        column.push_null(&field);
        assert_eq!(read(&encode(&field, column, type_name).0), [Value::Null], "{type_name}");
    }
}
