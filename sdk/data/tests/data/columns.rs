//! Pushing, taking and truncating, for every type, nested and with nulls.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::model::{any_field_and_values, column_of, push, values_of};
use super::*;

fn flatten(column: &Column, flat: &mut Vec<Column>) {
    flat.push(Column { children: Vec::new(), ..column.clone() });
    column.children.iter().for_each(|child| flatten(child, flat));
}

fn damage(column: &mut Column, how: u8, at: Index, byte: u8) {
    match how {
        0 => column.len = at.index(column.len + 2),
        1 => column.validity = Some(vec![byte; column.len.div_ceil(8)]),
        2 => column.validity = None,
        3 => column.values.truncate(at.index(column.values.len() + 1)),
        4 => column.offsets.truncate(at.index(column.offsets.len() + 1)),
        5 if !column.offsets.is_empty() => *at.get_mut(&mut column.offsets) = u32::from(byte % 16),
        _ if !column.values.is_empty() => *at.get_mut(&mut column.values) = byte,
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn what_is_pushed_is_read_back((field, values) in any_field_and_values()) {
        let column = column_of(&field, &values);
        prop_assert_eq!(rows_of(&field, &column).check(), Ok(()));
        prop_assert_eq!(values_of(&field, &column), values);
    }

    #[test]
    fn take_gives_the_rows_asked_for((field, values) in any_field_and_values(), picks in vec(any::<Index>(), 0..20)) {
        let rows: Vec<u32> = picks.iter().map(|pick| pick.index(values.len()) as u32).collect();
        let taken = column_of(&field, &values).take(&field, &rows);
        prop_assert_eq!(rows_of(&field, &taken).check(), Ok(()));
        let expected: Vec<_> = picks.iter().map(|pick| pick.get(&values).clone()).collect();
        prop_assert_eq!(values_of(&field, &taken), expected);
    }

    #[test]
    fn appended_rows_follow_those_before((field, values) in any_field_and_values(), kept in any::<Index>(), picks in vec(any::<Index>(), 0..20)) {
        let (before, rows) = (&values[..kept.index(values.len())], Vec::from_iter(picks.iter().map(|pick| pick.index(values.len()) as u32)));
        let mut column = column_of(&field, before);
        column.append(&field, &column_of(&field, &values), &rows);
        prop_assert_eq!(rows_of(&field, &column).check(), Ok(()));
        let expected: Vec<_> = before.iter().chain(picks.iter().map(|pick| pick.get(&values))).cloned().collect();
        prop_assert_eq!(values_of(&field, &column), expected);
    }

    #[test]
    fn truncated_rows_leave_no_trace((field, mut values) in any_field_and_values(), kept in any::<Index>()) {
        let (mut column, kept) = (column_of(&field, &values), kept.index(values.len()));
        column.truncate(&field, kept);
        prop_assert_eq!(rows_of(&field, &column).check(), Ok(()));
        values[kept..].reverse();
        values[kept..].iter().for_each(|value| push(&field, &mut column, value));
        prop_assert_eq!(rows_of(&field, &column).check(), Ok(()));
        prop_assert_eq!(values_of(&field, &column), values);
    }

    #[test]
    fn a_schema_survives_flattening((field, _) in any_field_and_values()) {
        let schema = Schema { fields: vec![field], metadata: vec![("k".into(), "v".into())] };
        let childless = |(parent, field): (_, &Field)| (parent, field.clone().with_children(Vec::new()));
        let flat = schema.flatten().into_iter().map(childless).collect();
        prop_assert_eq!(Schema::from_flat(flat, schema.metadata.clone()), Ok(schema));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5000))]

    #[test]
    fn whatever_passes_the_check_can_be_taken_and_printed(
        (field, values) in any_field_and_values(),
        damages in vec((any::<Index>(), 0..9_u8, any::<Index>(), any::<u8>()), 0..4),
    ) {
        let mut flat = Vec::new();
        flatten(&column_of(&field, &values), &mut flat);
        damages.into_iter().for_each(|(which, how, at, byte)| damage(which.get_mut(&mut flat), how, at, byte));
        let schema = Arc::new(Schema::new(vec![field.clone()]));
        let rows = Rows::from_flat(schema, flat[0].len, flat.into_iter()).unwrap();
        if rows.check().is_ok() {
            let backwards = rows.take(&(0..rows.len as u32).rev().collect::<Vec<_>>());
            prop_assert_eq!(backwards.check(), Ok(()));
            let mut lines = printed(&field, &rows.columns[0]);
            for line in &lines {
                let is_json = serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
                prop_assert!(is_json && !line.contains(['\n', '\r']), "{}", line);
            }
            lines.reverse();
            prop_assert_eq!(printed(&field, &backwards.columns[0]), lines);
        }
    }
}

#[test]
fn an_abandoned_row_takes_its_unfinished_parts_with_it() {
    let list =
        nested(DataType::List, [nested(DataType::Struct, [field(DataType::Text), field(DataType::Int8)])]);
    let mut rows = Rows::with_capacity(Arc::new(Schema::new(vec![list])), 1);
    rows.columns[0].end_list();
    rows.len = 1;
    let before = rows.clone();

    let item = &mut rows.columns[0].children[0];
    item.children[0].push_bytes(b"whole");
    item.children[1].push(1_i8);
    item.end_row();
    item.children[0].values.extend_from_slice(b"hal");
    rows.abandon_row();
    assert_eq!(rows, before);
}

#[test]
fn appending_merges_dictionaries() {
    let field = nested(DataType::Dictionary, [field(DataType::Text)]);
    let mut column = Column { children: vec![texts(["a", "b"])], ..numbers([1_u32, 0]) };
    column.append(&field, &Column { children: vec![texts(["c", "a"])], ..numbers([0_u32, 1]) }, &[0, 1]);
    assert_eq!(printed(&field, &column), ["\"b\"", "\"a\"", "\"c\"", "\"a\""]);
    assert_eq!(column.children[0].len, 3);
}
