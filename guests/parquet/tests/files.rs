//! What no writer in the black-box tests makes: older forms of lists, times in seconds, and damage.

use std::sync::Arc;

use cofferdam_parquet::{ParquetDecoder, ParquetEncoder};
use cofferdam_sdk::text::write_json_row;
use cofferdam_sdk::{
    DataType, Decoder, Encoder, Error, Field, Payload, Result, Rows, Schema, Target, TimeUnit, host,
    parse_options,
};
use parquet::data_type::Int32Type;
use parquet::file::metadata::ParquetMetaDataWriter;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

struct Holding(Vec<u8>);

impl host::Host for Holding {
    fn read_input(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        let bytes = self.0.get(offset as usize..).and_then(|rest| rest.get(..length as usize));
        bytes.map(<[u8]>::to_vec).ok_or_else(|| Error::bad_record("past the end"))
    }
}

fn printed(file: Vec<u8>) -> String {
    let size = file.len() as u64;
    host::install(Holding(file));
    let decoder = ParquetDecoder::open(parse_options("{}").unwrap()).unwrap();
    let piece = decoder.open_file(size, 0, 1 << 20).unwrap().read_piece().unwrap();
    let (rows, mut text) = (piece.outcome.batches[0].payload.rows().unwrap(), Vec::new());
    (0..rows.len).for_each(|row| write_json_row(&mut text, rows, row));
    String::from_utf8(text).unwrap()
}

#[test]
fn the_older_forms_of_a_list_are_read_as_the_format_says() {
    for (column, first_row) in [
        ("repeated int32 l;", "[1,2]"),
        ("required group l (LIST) { repeated int32 element; }", "[1,2]"),
        ("required group l (LIST) { repeated group bag { required int32 item; } }", "[1,2]"),
        ("required group l (LIST) { repeated group array { required int32 n; } }", r#"[{"n":1},{"n":2}]"#),
        ("required group l (LIST) { repeated group l_tuple { required int32 n; } }", r#"[{"n":1},{"n":2}]"#),
        ("required group l (MAP) { repeated group key_value { required int32 key; } }", "[1,2]"),
    ] {
        let schema = Arc::new(parse_message_type(&format!("message m {{ {column} }}")).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut leaf = group.next_column().unwrap().unwrap();
        leaf.typed::<Int32Type>().write_batch(&[1, 2], Some(&[1, 1, 0]), Some(&[0, 1, 0])).unwrap();
        leaf.close().unwrap();
        group.close().unwrap();
        assert_eq!(
            printed(writer.into_inner().unwrap()),
            format!(r#"{{"l":{first_row}}}{{"l":[]}}"#),
            "{column}"
        );
    }
}

#[test]
fn a_dictionary_offset_of_zero_means_that_there_is_none() {
    let schema = Arc::new(parse_message_type("message m { required int32 n; }").unwrap());
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut file = Vec::new();
    let mut writer = SerializedFileWriter::new(&mut file, schema, properties.into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut leaf = group.next_column().unwrap().unwrap();
    leaf.typed::<Int32Type>().write_batch(&[1, 2], None, None).unwrap();
    leaf.close().unwrap();
    group.close().unwrap();

    let mut footer = writer.close().unwrap().into_builder();
    let mut groups = footer.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    *chunk = chunk.clone().into_builder().set_dictionary_page_offset(Some(0)).build().unwrap();
    ParquetMetaDataWriter::new(&mut file, &footer.set_row_groups(groups).build()).finish().unwrap();
    assert_eq!(printed(file), r#"{"n":1}{"n":2}"#);
}

#[test]
fn seconds_become_milliseconds_or_a_reject() {
    let fields = [("at", DataType::Timestamp(TimeUnit::Second)), ("time", DataType::Time(TimeUnit::Second))];
    let schema = Arc::new(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type)).into()));
    let batch = |seconds: i64| {
        let mut rows = Rows { len: 1, ..Rows::with_capacity(schema.clone(), 1) };
        rows.columns[0].push(seconds);
        rows.columns[1].push(86_399_i64);
        Payload::Rows(rows)
    };
    let mut encoder =
        ParquetEncoder::open(parse_options(r#"{"compression":"none"}"#).unwrap(), Target::File).unwrap();
    let (mut plan, _) = encoder.plan(&batch(0).shape()).unwrap();
    let group = encoder.encode_group(&mut plan, vec![batch(61), batch(i64::MAX / 999)]).unwrap();
    assert_eq!(Vec::from_iter(group.block.rejects.iter().map(|reject| reject.index)), [1]);

    let header = encoder.file_header(&mut plan, &[0; 16], &[]).unwrap();
    let footer = encoder.file_footer(&mut plan, &[group.summary], &[]).unwrap();
    let file = [header, group.block.bytes, footer.bytes].concat();
    assert_eq!(printed(file), r#"{"at":"1970-01-01T00:01:01.000Z","time":"23:59:59.000"}"#);
}

#[test]
fn a_damaged_byte_anywhere_gives_rows_or_an_error() {
    let read = |file: Vec<u8>| -> Result<u64> {
        let size = file.len() as u64;
        host::install(Holding(file));
        let mut reader = ParquetDecoder::open(parse_options("{}")?)?.open_file(size, 1, 1 << 20)?;
        let mut records = 1;
        while records < reader.records() {
            let piece = reader.read_piece()?;
            piece.outcome.check(piece.records as usize).unwrap();
            records += u64::from(piece.records);
        }
        Ok(records)
    };
    for (name, records) in [("dictionaries", 5), ("deltas", 5), ("nested", 4)] {
        let file = std::fs::read(format!("../../tests/fuzz/samples/{name}.parquet")).unwrap();
        assert_eq!(read(file.clone()).unwrap(), records);
        for (at, change) in
            (0..file.len()).flat_map(|at| [1, 2, 6, 0x10, 0x7f, 0x80].map(|change| (at, change)))
        {
            let mut damaged = file.clone();
            damaged[at] ^= change;
            let refusal = read(damaged).err();
            assert!(matches!(refusal, None | Some(Error::BadRecord(_) | Error::Fatal(_))), "{refusal:?}");
        }
    }
}
