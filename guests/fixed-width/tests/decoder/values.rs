//! Each type's spellings.

use super::*;

/// Reads the text as a field that it fills, and as one with padding on either side. `Ok` holds the
/// value as JSON, without quotes, and `Err` a phrase of the reject.
#[track_caller]
fn assert_reads(kind: Value, cases: &[(&str, Result<&str, &str>)]) {
    for &(text, expected) in cases {
        for field in [text.to_owned(), format!("  {text}"), format!("{text}{:40}", "")] {
            let fields = json!([{"name": "v", "type": kind, "len": field.chars().count()}]);
            let read = read(&mut open_fields(fields, json!({})).unwrap(), format!("{field}\n"));
            match expected {
                Ok(value) => {
                    assert_eq!(read.good_rows()[0].replace('"', ""), format!("{{v:{value}}}"), "{field:?}")
                }
                Err(phrase) => read.assert_one_reject(1, &["v: ", text, phrase]),
            }
        }
    }
}

fn logical(name: &str) -> Value {
    json!({"type": "long", "logicalType": name})
}

fn patterned(name: &str, pattern: &str) -> Value {
    json!({"type": "long", "logicalType": name, "pattern": pattern})
}

#[test]
fn integers() {
    assert_reads(
        json!("int"),
        &[
            ("000042", Ok("42")),
            ("-00007", Ok("-7")),
            ("+7", Ok("7")),
            ("7-", Ok("-7")),
            ("2147483647", Ok("2147483647")),
            ("-2147483648", Ok("-2147483648")),
            ("2147483648", Err("make the field a long")),
            ("-2147483649", Err("make the field a long")),
            (" ", Err("is blank")),
        ],
    );
    for bad in ["12x456", "1 2", "-", "--1", "-1-", "1.0", "1e3", "0x1", "1,000", "１"] {
        assert_reads(json!("long"), &[(bad, Err("not a whole number"))]);
    }
    assert_reads(
        json!("long"),
        &[
            ("9223372036854775807", Ok("9223372036854775807")),
            ("-9223372036854775808", Ok("-9223372036854775808")),
            ("0000000000000000000000000000000000000001", Ok("1")),
            ("9223372036854775808", Err("does not fit int64")),
            ("18446744073709551617", Err("does not fit int64")),
        ],
    );
}

#[test]
fn booleans() {
    for (words, value) in [("J j Y y T t 1 true YES", "true"), ("N n F f 0 False no", "false")] {
        words.split(' ').for_each(|word| assert_reads(json!("boolean"), &[(word, Ok(value))]));
    }
    let refused = Err("not a boolean");
    assert_reads(
        json!("boolean"),
        &[("X", refused), ("Tuesday", refused), ("10", refused), (" ", Err("blank"))],
    );
}

#[test]
fn floats() {
    assert_reads(
        json!("double"),
        &[
            ("-001.50", Ok("-1.5")),
            ("1.5-", Ok("-1.5")),
            ("25E-2", Ok("0.25")),
            ("0e9", Ok("0.0")),
            ("NaN", Ok("NaN")),
            ("-Infinity", Ok("-Infinity")),
            ("1e999", Err("too large")),
            ("1e-999", Err("too small")),
            ("1,5", Err("decimal_mark")),
            ("--1", Err("not a number")),
        ],
    );
    assert_reads(json!("float"), &[("0.1", Ok("0.1")), ("1e39", Err("too large"))]);
    assert_reads(
        json!({"type": "double", "decimal_mark": ","}),
        &[("1,5", Ok("1.5")), ("1.500", Err("not a number"))],
    );
}

#[test]
fn decimals() {
    let decimal = |precision, scale| json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
    assert_reads(
        decimal(5, 2),
        &[
            ("000123.45", Ok("123.45")),
            ("-.5", Ok("-0.50")),
            ("12", Ok("12.00")),
            ("1.2300-", Ok("-1.23")),
            ("1.234", Err("decimal's scale")),
            ("1234", Err("decimal's precision")),
            (".", Err("not a number")),
            ("1.2.3", Err("not a number")),
        ],
    );
    for digits in [19, 20, 38, 39, 76] {
        let nines = format!("-{}.99", "9".repeat(digits - 2));
        assert_reads(decimal(digits, 2), &[(&nines, Ok(&nines))]);
    }
    let mut implied = decimal(5, 2);
    implied["implied_point"] = json!(true);
    assert_reads(
        implied,
        &[
            ("0012345", Ok("123.45")),
            ("-5", Ok("-0.05")),
            ("123456", Err("decimal's precision")),
            ("1.23", Err("implied_point")),
        ],
    );
}

#[test]
fn uuids_and_enums() {
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    assert_reads(
        json!({"type": "string", "logicalType": "uuid"}),
        &[(uuid, Ok(uuid)), ("123E4567E89B12D3A456426614174000", Ok(uuid)), ("123e4567", Err("not a UUID"))],
    );
    assert_reads(
        json!({"type": "enum", "symbols": ["A", "BB"]}),
        &[("BB", Ok("BB")), ("B", Err("`symbols`"))],
    );
}

#[test]
fn fixed_bytes() {
    let fields = json!([{"name": "v", "type": ["null", {"type": "fixed", "size": 2, "len": 2}]}]);
    let read = read(&mut open_fields(fields, json!({})).unwrap(), "a \nåb\n  \n");
    assert_eq!(read.rows, [(1, r#"{"v":"YSA="}"#.to_owned()), (3, r#"{"v":null}"#.to_owned())]);
    read.assert_one_reject(2, &["`size`"]);
}

#[test]
fn blank_is_null_where_the_type_allows() {
    for kind in [json!("int"), json!("boolean"), json!("string"), json!("bytes"), logical("timestamp-micros")]
    {
        assert_reads(json!(["null", kind]), &[(" ", Ok("null"))]);
    }
    assert_reads(json!(["null", "int"]), &[("0", Ok("0")), ("x", Err("not a whole number"))]);
}

#[test]
fn dates_and_times() {
    assert_reads(
        logical("date"),
        &[
            ("2024-02-29", Ok("2024-02-29")),
            ("00010101", Ok("0001-01-01")),
            ("9999-12-31", Ok("9999-12-31")),
            ("2023-02-29", Err("does not exist")),
            ("1900-02-29", Err("does not exist")),
            ("00000000", Err("does not exist")),
            ("01/02/2024", Err("`pattern`")),
            ("2024-0229", Err("`pattern`")),
            ("18452", Err("`pattern`")),
        ],
    );
    assert_reads(
        logical("time-millis"),
        &[
            ("09:59:59.9", Ok("09:59:59.900")),
            ("09.59.59.993000", Ok("09:59:59.993")),
            ("235959", Ok("23:59:59.000")),
            ("09:59", Ok("09:59:00.000")),
            ("0959", Err("`pattern`")),
            ("09:59:59.9937", Err("more than 3 digits")),
            ("24:00:00", Err("does not exist")),
            ("23:59:60", Err("does not exist")),
        ],
    );
}

#[test]
fn timestamps() {
    let instant = Ok("2020-07-09T09:59:59.993750Z");
    assert_reads(
        logical("timestamp-micros"),
        &[
            ("2020-07-09-09.59.59.993750", instant),
            ("2020-07-09 09:59:59.99375", instant),
            ("2020-07-09T09:59:59,993750000Z", instant),
            ("2020-07-09T11:59:59.993750+02:00", instant),
            ("2020-07-08 23:29:59.993750 -1030", instant),
            ("20200709T105959.99375+01", instant),
            ("1969-12-31-23.59.59.000001", Ok("1969-12-31T23:59:59.000001Z")),
            ("2020-07-09-09.59.59.9937501", Err("more than 6 digits")),
            ("2020-02-30-09.59.59.993750", Err("does not exist")),
            ("2016-12-31T23:59:60", Err("does not exist")),
            ("2020-07-09T09:59:59+25:00", Err("`pattern`")),
            ("2020-07-09T09:59:59.", Err("`pattern`")),
            ("2020-07-09", Err("`pattern`")),
        ],
    );
    assert_reads(
        logical("timestamp-nanos"),
        &[
            ("1677-09-21T00:12:43.145224192", Ok("1677-09-21T00:12:43.145224192Z")),
            ("2262-04-11T23:47:16.854775808", Err("1677 to 2262")),
            ("2020-07-09T09:59:59.0000000001", Err("more than 9 digits")),
        ],
    );
    assert_reads(
        logical("local-timestamp-millis"),
        &[("2020-07-09T09:59:59", Ok("2020-07-09T09:59:59.000")), ("2020-07-09T09:59:59Z", Err("offset"))],
    );
}

#[test]
fn patterns() {
    assert_reads(
        patterned("date", "%d/%m/%Y"),
        &[
            ("01/02/2024", Ok("2024-02-01")),
            ("31/12/1969", Ok("1969-12-31")),
            ("30/02/2024", Err("%d/%m/%Y")),
            ("01/02/2024x", Err("%d/%m/%Y")),
            ("01/02/24", Err("four digits")),
        ],
    );
    assert_reads(patterned("date", "%y%j"), &[("24060", Ok("2024-02-29")), ("69001", Ok("1969-01-01"))]);
    assert_reads(
        patterned("date", "%F %R"),
        &[("2024-02-01 00:00", Ok("2024-02-01")), ("2024-02-01 00:01", Err("time of day"))],
    );
    assert_reads(patterned("time-micros", "%I:%M %p"), &[("12:30 AM", Ok("00:30:00.000000"))]);
    assert_reads(
        patterned("timestamp-millis", "%Y%m%d%H%M%S%.f%z"),
        &[
            ("19600709115959.5+0200", Ok("1960-07-09T09:59:59.500Z")),
            ("20161231235960+0000", Err("does not exist")),
            ("20200709115959.0001+0200", Err("more than 3 digits")),
        ],
    );
    assert_reads(
        patterned("timestamp-millis", "%d.%m.%Y"),
        &[("09.07.2020", Ok("2020-07-09T00:00:00.000Z"))],
    );
    assert_reads(patterned("timestamp-millis", "%s"), &[("1594288799", Ok("2020-07-09T09:59:59.000Z"))]);
}

#[test]
fn a_column_may_mix_its_forms() {
    let forms = [
        ("2020-07-09T11:59:59+02:00", Some(r#""2020-07-09T09:59:59.000Z""#)),
        ("2024-02-29T01:00:00+02:00", Some(r#""2024-02-28T23:00:00.000Z""#)),
        ("2020-01-09T11:59:59+01:00", Some(r#""2020-01-09T10:59:59.000Z""#)),
        ("2023-02-29T11:59:59+02:00", None),
        ("2020-07-09-09.59.59.99300", Some(r#""2020-07-09T09:59:59.993Z""#)),
        ("2020-07-09-09.59.59.99301", None),
        ("                         ", Some("null")),
    ];
    let fields = json!([{"name": "v", "type": ["null", logical("timestamp-millis")], "len": 25}]);
    for first in 0..forms.len() {
        let lines = forms.iter().cycle().skip(first).take(100);
        let file: String = lines.clone().map(|(text, _)| format!("{text}\n")).collect();
        let rows =
            lines.zip(1..).filter_map(|((_, value), line)| Some((line, format!("{{\"v\":{}}}", (*value)?))));
        assert_eq!(
            read(&mut open_fields(fields.clone(), json!({})).unwrap(), file).rows,
            rows.collect::<Vec<_>>()
        );
    }
}
