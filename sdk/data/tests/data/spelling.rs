//! Values as JSON, against jiff, serde_json and the standard library.

use DataType::*;
use cofferdam_data::text::{decode_with_bom, write_json_row};
use cofferdam_data::{I256, TimeUnit};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

fn json<T: Native>(data_type: DataType, value: T) -> String {
    printed(&field(data_type), &numbers([value])).remove(0)
}

fn quoted<T: Native>(data_type: DataType, value: T) -> String {
    serde_json::from_str(&json(data_type, value)).unwrap()
}

/// 0000-01-01 to 9999-12-30, where RFC 3339 and jiff both reach.
const DAYS: std::ops::Range<i32> = -719_528..2_932_895;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn timestamps_agree_with_jiff(
        day in DAYS,
        fraction_of_day in any::<u64>(),
        unit in prop::sample::select(&[TimeUnit::Second, TimeUnit::Milli, TimeUnit::Micro, TimeUnit::Nano][..]),
    ) {
        let ticks_in_day = 86_400 * unit.per_second();
        let time = (fraction_of_day % ticks_in_day as u64) as i64;
        let day = if unit == TimeUnit::Nano { day % 100_000 } else { day };
        let ticks = i64::from(day) * ticks_in_day + time;
        let instant = jiff::Timestamp::from_nanosecond(i128::from(ticks) * i128::from(1_000_000_000 / unit.per_second()));
        let expected = format!("{:.*}", unit.digits() as usize, instant.unwrap());
        prop_assert_eq!(&quoted(Timestamp(unit), ticks), &expected);
        prop_assert_eq!(quoted(LocalTimestamp(unit), ticks) + "Z", &*expected);
        prop_assert_eq!(format!("{}T{}Z", quoted(Date, day), quoted(Time(unit), time)), expected);
    }

    #[test]
    fn strings_read_back_and_hold_no_control_character(characters in vec(prop_oneof![any::<char>(), prop::char::range('\0', 'ÿ')], 0..12)) {
        let text = String::from_iter(characters);
        let json = printed(&field(Text), &texts([&text])).remove(0);
        prop_assert!(!json.contains(char::is_control));
        prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn floats_read_back_at_their_own_width(narrow in any::<f32>(), wide in any::<f64>()) {
        prop_assert_eq!(json(Float32, narrow).parse::<f32>().unwrap().to_bits(), narrow.to_bits());
        prop_assert_eq!(json(Float64, wide).parse::<f64>().unwrap().to_bits(), wide.to_bits());
    }

    #[test]
    fn decimals_keep_every_digit(text in "-?(0|[1-9][0-9]{0,37})(\\.[0-9]{0,37}[1-9])?") {
        prop_assume!(text != "-0");
        let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u8);
        let unscaled: I256 = text.replace('.', "").parse().unwrap();
        prop_assert_eq!(&json(Decimal { precision: 76, scale }, unscaled), &text);
        if text.len() <= 38 {
            prop_assert_eq!(json(Decimal { precision: 38, scale }, unscaled.as_i128()), text);
        }
    }
}

#[test]
fn each_day_of_a_400_year_cycle_agrees_with_jiff() {
    let days = printed(&field(Date), &numbers(0..146_097_i32));
    for (text, date) in days.iter().zip(jiff::civil::date(1970, 1, 1).series(jiff::Span::new().days(1))) {
        assert_eq!(*text, format!("\"{date}\""));
    }
}

#[test]
fn years_beyond_four_digits_have_a_sign() {
    assert_eq!(quoted(Date, DAYS.start - 1), "-0001-12-31");
    assert_eq!(quoted(Date, 2_932_897_i32), "+10000-01-01");
    assert_eq!(quoted(Timestamp(TimeUnit::Second), i64::MAX), "+292277026596-12-04T15:30:07Z");
    assert_eq!(quoted(Timestamp(TimeUnit::Nano), i64::MIN), "1677-09-21T00:12:43.145224192Z");
}

#[test]
fn numbers_at_their_limits() {
    assert_eq!([json(Int8, i8::MIN), json(Uint8, u8::MAX)], ["-128", "255"]);
    assert_eq!([json(Int16, i16::MIN), json(Uint16, u16::MAX)], ["-32768", "65535"]);
    assert_eq!([json(Int32, i32::MIN), json(Uint32, u32::MAX)], ["-2147483648", "4294967295"]);
    assert_eq!([json(Int64, i64::MIN), json(Uint64, u64::MAX)], [i64::MIN.to_string(), u64::MAX.to_string()]);
    assert_eq!(json(Decimal { precision: 5, scale: 2 }, 0_i128), "0.00");
    assert_eq!(json(Float32, 0.1_f32), "0.1");
    assert_eq!(quoted(Float32, f32::NAN), "NaN");
    assert_eq!(
        [quoted(Float64, f64::INFINITY), quoted(Float64, f64::NEG_INFINITY)],
        ["Infinity", "-Infinity"]
    );
}

#[test]
fn bytes_and_uuids() {
    assert_eq!(printed(&field(Bytes), &texts([&b"\xfb\xff"[..], b""])), ["\"+/8=\"", "\"\""]);
    assert_eq!(quoted(FixedBytes(2), u16::from_le_bytes([0xfb, 0xff])), "+/8=");
    let uuid = i128::from_le_bytes(0x123e4567_e89b_12d3_a456_426614174000_u128.to_be_bytes());
    assert_eq!(quoted(Uuid, uuid), "123e4567-e89b-12d3-a456-426614174000");
}

#[test]
fn a_nested_row_is_one_line() {
    let entries = |children| Column { len: 1, offsets: vec![0, 2], children, ..Column::default() };
    let symbols = Column { children: vec![texts(["a", "b"])], ..numbers([1_u32, 0]) };
    let items = Column { validity: Some(vec![0b01]), ..texts(["{\r\n\"k\": 1}", ""]) };
    let children = vec![entries(vec![numbers([0_i32, 1]), symbols]), entries(vec![items])];
    let map = nested(Map, [field(Date), nested(Dictionary, [field(Text)])]);
    let field = nested(Struct, [map, nested(List, [field(Json).nullable()])]);
    let mut out = Vec::new();
    write_json_row(&mut out, &rows_of(&field, &Column { len: 1, children, ..Column::default() }), 0);
    assert_eq!(
        String::from_utf8(out).unwrap(),
        r#"{"f":{"c0":{"1970-01-01":"b","1970-01-02":"a"},"c1":[{"k": 1},null]}}"#
    );
}

#[test]
fn a_byte_order_mark_chooses_how_a_file_is_read() {
    for file in [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"] {
        assert_eq!(decode_with_bom(file).as_deref(), Some("é"));
    }
    for file in [&b"\xe9"[..], b"\xff\xfe\xe9", b"\xfe\xff\xd8\0"] {
        assert_eq!(decode_with_bom(file), None);
    }
}
