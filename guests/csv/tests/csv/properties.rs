//! Random tables against the `csv` crate, and random values through the encoder and back.

use cofferdam_sdk::testing::{Arrival, decode_messages};
use cofferdam_sdk::text::write_json;
use cofferdam_sdk::{Column, DataType, Encoder, Field, I256, Payload, Rows, Schema, Target, TimeUnit};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use crate::support::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(4180),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let pieces =
        ["a", "é", "漢", "1", " ", ",", ";", "\t", "\"", "'", "\\", "\n", "\r", "=", "-", "\x1a", "\u{feff}"];
    let more = ["sep=", "NULL", "\0", "a stretch of ordinary text that fills a block"];
    vec(select([&pieces[..], &more].concat()), 0..6).prop_map(|pieces| pieces.concat())
}

fn arrival() -> impl Strategy<Value = Arrival> {
    (1..300_usize, 1..500_usize, any::<bool>()).prop_map(|(read_bytes, chunk_bytes, is_pipe)| Arrival {
        read_bytes,
        chunk_bytes,
        is_pipe,
    })
}

fn types() -> Vec<DataType> {
    use DataType::*;
    let units = [TimeUnit::Second, TimeUnit::Milli, TimeUnit::Micro, TimeUnit::Nano];
    let mut types =
        vec![Null, Boolean, Int8, Int64, Uint64, Float32, Float64, Text, Text, Text, Json, Bytes, Uuid];
    types.extend([Date, FixedBytes(0), FixedBytes(3), List, Dictionary]);
    types.extend([(2, 2), (38, 9), (76, 40)].map(|(precision, scale)| Decimal { precision, scale }));
    types.extend(units.into_iter().flat_map(|unit| [Time(unit), Timestamp(unit), LocalTimestamp(unit)]));
    types
}

/// Any value of the field's type, made from these two.
fn push(column: &mut Column, field: &Field, number: i64, text: &str) {
    let bytes = [number.to_le_bytes(), number.to_be_bytes()].concat();
    match field.data_type {
        DataType::Null => column.push_null(field),
        DataType::Boolean => column.push_bool(number & 1 == 1),
        DataType::Text => column.push_bytes(text.as_bytes()),
        DataType::Json => column.push_bytes(format!(" [{number},\n{}]", json!(text)).as_bytes()),
        DataType::Bytes => column.push_bytes(&bytes[..text.len() % 16]),
        DataType::Time(unit) => column.push(number.rem_euclid(86_400 * unit.per_second())),
        DataType::Decimal { precision: 76, .. } => column.push(I256::from(number).pow(3) * 1_000_000_007),
        DataType::Decimal { precision, .. } => {
            column.push(i128::from(number) % 10_i128.pow(precision.into()))
        }
        DataType::List => {
            column.children[0].push_bytes(text.as_bytes());
            column.end_list();
        }
        DataType::Dictionary => {
            column.push(column.children[0].len as u32);
            column.children[0].push_bytes(text.as_bytes());
        }
        other => {
            let cofferdam_sdk::Layout::Fixed(width) = other.layout() else { unreachable!() };
            column.push_fixed(&bytes[..width]);
        }
    }
}

fn table() -> impl Strategy<Value = Rows> {
    let number = (any::<i64>(), 0..64_u32).prop_map(|(number, shift)| number >> shift);
    let row = vec(proptest::option::weighted(0.7, (number, awkward_text())), 4);
    (vec((awkward_text(), select(types())), 1..5), vec(row, 1..6)).prop_map(|(columns, cells)| {
        let field = |(index, (name, data_type)): (usize, (String, DataType))| {
            let has_child = matches!(data_type, DataType::List | DataType::Dictionary);
            let children = Vec::from_iter(has_child.then(|| Field::new("item", DataType::Text)));
            let name = if index == 0 { name } else { format!("{name}x{index}") };
            Field::new(name, data_type).nullable().with_children(children)
        };
        let schema = Schema::new(columns.into_iter().enumerate().map(field).collect());
        let mut rows = Rows { len: cells.len(), ..Rows::with_capacity(schema.into(), 0) };
        for row in &cells {
            for ((column, field), cell) in rows.columns.iter_mut().zip(&rows.schema.fields).zip(row) {
                match cell {
                    Some((number, text)) => push(column, field, *number, text),
                    None => column.push_null(field),
                }
            }
        }
        rows
    })
}

/// Each cell as JSON, whatever its column is called.
fn cells(batches: &[Rows]) -> Vec<String> {
    let mut cells = Vec::new();
    for (rows, row) in batches.iter().flat_map(|rows| (0..rows.len).map(move |row| (rows, row))) {
        for (field, column) in rows.fields() {
            let mut cell = Vec::new();
            write_json(&mut cell, field, column, row);
            cells.push(String::from_utf8(cell).unwrap());
        }
    }
    cells
}

fn encoder_options() -> impl Strategy<Value = Value> {
    let marks = (select(vec![",", ";", "tab", " ", "-", "=", "'"]), select(vec![".", ","]));
    (marks, select(vec!["", "NULL", "1"]), any::<bool>()).prop_map(|((separator, mark), word, guard)| {
        json!({ "separator": separator, "decimal_mark": mark, "null_value": word, "formula_guard": guard })
    })
}

/// What becomes of a cell of this type as it stands, and with a space that sends it to the careful parser.
fn quickly_and_carefully(data_type: &str, cell: &str) -> [Vec<String>; 2] {
    let options = json!({ "columns": { "v": data_type }, "separator": "|", "decimal_mark": "." });
    let mut decoder = decoder(&options).unwrap();
    [cell.to_owned(), format!(" {cell}")]
        .map(|cell| decode_messages(&mut decoder, &[cell]).unwrap().json_rows())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn what_the_csv_crate_writes_is_read(
        table in vec(vec(awkward_text(), 3), 1..12),
        separator in select(b",;\t|".to_vec()),
        ending in select(vec![csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')]),
        always_quotes: bool,
        arrival in arrival(),
    ) {
        let style = if always_quotes { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).terminator(ending).quote_style(style).from_writer(vec![]);
        writer.write_record(["a", "b", "c"]).unwrap();
        table.iter().for_each(|row| writer.write_record(row).unwrap());
        let columns: Map<_, _> = ["a", "b", "c"].map(|name| (name.into(), json!("text not null"))).into_iter().collect();
        let options = json!({ "columns": columns, "empty_rows": "keep" });
        let decoded = read_as(&options, writer.into_inner().unwrap(), arrival).unwrap();
        let expected: Value = table.iter().map(|row| json!({ "a": row[0], "b": row[1], "c": row[2] })).collect();
        prop_assert_eq!(values(&decoded), expected);
    }

    #[test]
    fn a_file_reads_back(rows in table(), mut options in encoder_options(), header: bool, bom: bool, arrival in arrival()) {
        (options["header"], options["bom"]) = (header.into(), bom.into());
        let (file, reader_options) = write(&options, &rows);
        let is_blurred = logged().contains("null_value");
        let decoded = read_as(&reader_options, &file, arrival).unwrap();
        prop_assert_eq!(&decoded.rejects, &[]);
        let blur = |cell: String| if is_blurred && cell == "null" { "\"\"".into() } else { cell };
        let [read, written] = [&decoded.batches[..], std::slice::from_ref(&rows)].map(|batches| Vec::from_iter(cells(batches).into_iter().map(blur)));
        prop_assert_eq!(read, written);

        let separator = reader_options["separator"].as_str().unwrap().as_bytes()[0];
        let mut oracle = csv::ReaderBuilder::new().delimiter(separator).has_headers(header).from_reader(&file[..]);
        let widths: Vec<usize> = oracle.records().map(|record| record.unwrap().len()).collect();
        prop_assert_eq!(widths, vec![rows.columns.len(); rows.len]);
    }

    #[test]
    fn messages_read_back(rows in table(), options in encoder_options()) {
        let mut encoder = encoder(&options, Target::Values { topic: "topic".into() }).unwrap();
        let payload = Payload::Rows(rows.clone());
        let (mut plan, planned) = encoder.plan(&payload.shape()).unwrap();
        let outcome = encoder.encode_messages(&mut plan, &payload).unwrap();
        outcome.check(rows.len).unwrap();
        let messages: Vec<&[u8]> = outcome.batches[0].payload.messages().unwrap().iter().flatten().collect();
        let decoded = decode_messages(&mut decoder(&planned.reader_options.unwrap()).unwrap(), &messages).unwrap();
        prop_assert_eq!(cells(&decoded.batches), cells(&[rows]));
    }

    #[test]
    fn damage_reads_the_same_at_any_size(pieces in vec(awkward_text(), 0..30), escape in select(vec!["", "\\"])) {
        _ = read(json!({ "escape": escape }), format!("a,b\n{}", pieces.join(",x\n")));
    }

    #[test]
    fn an_inferred_type_holds_every_value(
        cells in vec("-?[0-9]{1,3}([.,][0-9]{3}){0,2}([.,][0-9]{1,18})?|[0-3][0-9]/[01][0-9]/2024|[1-9][0-9]{14,20}|", 1..4),
    ) {
        if let Ok(decoded) = read(json!({}), column_file(&Vec::from_iter(cells.iter().map(String::as_str)))) {
            prop_assert_eq!(decoded.rejects, []);
        }
    }

    #[test]
    fn floats_are_rounded_as_rust_rounds_them(texts in vec("-?(0|[1-9][0-9]{0,9})\\.[0-9]{7,18}|[1-9][0-9]{15,18}", 40)) {
        let mut decoder = decoder(&json!({ "columns": { "wide": "float64", "narrow": "float32" } })).unwrap();
        let texts = [texts, vec!["9007199254740993".into(), "16777217.000000001".into()]].concat();
        let messages: Vec<String> = texts.iter().map(|text| format!("{text},{text}")).collect();
        let columns = decode_messages(&mut decoder, &messages).unwrap().batches.remove(0).columns;
        for (row, text) in texts.iter().enumerate() {
            prop_assert_eq!((columns[0].get(row), columns[1].get(row)), (text.parse::<f64>()?, text.parse::<f32>()?));
        }
    }

    #[test]
    fn quick_numbers_agree_with_careful_ones(cell in "-?[0-9]{0,20}(\\.[0-9]{0,4})?[:/e]?") {
        for data_type in ["int32", "int64", "uint64", "float64", "decimal(12,3)", "decimal(38,2)"] {
            let [quick, careful] = quickly_and_carefully(data_type, &cell);
            prop_assert_eq!(quick, careful);
        }
    }

    #[test]
    fn quick_times_agree_with_careful_ones(
        cell in "[12][0-9]{3}-(0[1-9]|1[23])-[0-3][0-9]([T ][0-2][0-9]:[0-6][0-9]:[0-5][0-9](\\.[0-9]{0,4}0{0,7})?(Z|[-+][0-2][0-9]:[036]0)?)?",
    ) {
        for data_type in ["date", "timestamp(ms)", "timestamp(ns)", "local_timestamp"] {
            let [quick, careful] = quickly_and_carefully(data_type, &cell);
            prop_assert_eq!(quick, careful);
        }
    }
}
