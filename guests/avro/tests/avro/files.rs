//! Container files.

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Reader, Writer};
use cofferdam_sdk::{DataType, Encoder, Error, Field, Rows, Shape, Target};
use serde_json::{Value, json};

use crate::support::*;

fn schema() -> Value {
    record(&[("n", json!("long")), ("s", json!("string"))])
}

fn value(n: i64) -> Avro {
    Avro::Record(vec![("n".into(), Avro::Long(n)), ("s".into(), Avro::String(format!("row {n}")))])
}

fn sample(numbers: std::ops::Range<i64>) -> Rows {
    let values: Vec<_> = numbers.map(value).collect();
    only_batch(&decode_bare(&schema(), &oracle_write(&schema(), &values))).clone()
}

fn printed(numbers: impl IntoIterator<Item = i64>) -> Vec<String> {
    numbers.into_iter().map(|n| format!(r#"{{"n":{n},"s":"row {n}"}}"#)).collect()
}

/// The header, and blocks of three rows.
fn three_blocks(compression: &str) -> Vec<Vec<u8>> {
    install_host();
    write_file(json!({ "compression": compression }), &[&sample(0..3), &sample(3..6), &sample(6..9)])
}

#[test]
fn the_oracles_files_are_read() {
    install_host();
    let schema = oracle_schema(&schema());
    for codec in [Codec::Null, Codec::Snappy, Codec::Deflate(Default::default())] {
        let mut writer = Writer::builder()
            .schema(&schema)
            .writer(Vec::new())
            .codec(codec)
            .block_size(500)
            .build()
            .unwrap();
        writer.extend((0..1000).map(value)).unwrap();
        assert_eq!(lines(&read_file(json!({}), &writer.into_inner().unwrap()).unwrap()), printed(0..1000));
    }
}

#[test]
fn the_oracle_reads_our_files() {
    for compression in ["none", "snappy", "deflate"] {
        let content = three_blocks(compression).concat();
        let reader = Reader::new(content.as_slice()).unwrap();
        assert_eq!(reader.user_metadata()["origin"], b"test");
        assert_eq!(reader.map(Result::unwrap).collect::<Vec<_>>(), (0..9).map(value).collect::<Vec<_>>());
    }
}

#[test]
fn each_codec_has_its_name_in_the_header() {
    for (option, name, codec) in [
        ("null", "null", "row 0"),
        ("zstd", "zstandard", "Zstd"),
        ("zstandard", "zstandard", "Zstd"),
        ("bzip2", "bzip2", "Bzip2"),
        ("xz", "xz", "Xz"),
    ] {
        let parts = three_blocks(option);
        assert_says(
            parts[0].escape_ascii(),
            &[string("avro.codec"), string(name)].concat().escape_ascii().to_string(),
        );
        assert_says(parts[1].escape_ascii(), codec);
        assert_eq!(lines(&read_file(json!({}), &parts.concat()).unwrap()), printed(0..9));
    }
}

#[test]
fn blocks_are_grouped_but_do_not_wait_for_more_bytes() {
    let parts = three_blocks("none");
    let (content, two_blocks) = (parts.concat(), parts[1].len() + 1);
    let whole = split(&content, two_blocks, content.len()).unwrap();
    assert_eq!(whole.iter().map(|chunk| chunk.records).collect::<Vec<_>>(), [0, 6, 3]);
    let one_by_one = split(&content, 1, content.len()).unwrap();
    assert_eq!(one_by_one.iter().map(|chunk| chunk.records).collect::<Vec<_>>(), [0, 3, 3, 3]);
    for piece in 1..=parts[1].len() {
        assert_eq!(split(&content, 1 << 20, piece).unwrap(), one_by_one);
    }
}

#[test]
fn a_cut_anywhere_but_between_blocks_names_the_byte() {
    let parts = three_blocks("snappy");
    let content = parts.concat();
    let ends: Vec<_> = (1..=parts.len()).map(|count| parts[..count].concat().len()).collect();
    for length in 1..content.len() {
        match split(&content[..length], 1 << 20, 7) {
            Ok(_) => assert!(ends.contains(&length)),
            Err(Error::BadRecord(reason)) => assert_says(reason, &format!("cut short at byte {length},")),
            Err(other) => panic!("{other:?}"),
        }
    }
    assert_says(split(&[], 1, 1).unwrap_err(), "empty");
}

#[test]
fn a_wrong_sync_marker_names_the_byte() {
    let mut parts = three_blocks("none");
    let (start, end) = (parts[..2].concat().len(), parts[..3].concat().len());
    *parts[2].last_mut().unwrap() ^= 1;
    let wanted =
        format!("the block at byte {start} is damaged: the file's sync marker is not at byte {}", end - 16);
    assert_says(split(&parts.concat(), 1 << 20, 5).unwrap_err(), &wanted);
}

#[test]
fn other_files_and_wild_counts_are_refused() {
    assert_says(split(b"PAR1....", 1, 100).unwrap_err(), r#"it starts with "PAR1....""#);
    let header = three_blocks("none").remove(0);
    for (records, bytes, wanted) in
        [(-1, 0, "-1 records"), (1, 1 << 40, "1099511627776 bytes"), (0, 9, "no records")]
    {
        assert_says(
            split(&[header.clone(), long(records), long(bytes)].concat(), 1, 100).unwrap_err(),
            wanted,
        );
    }
}

#[test]
fn a_corrupt_block_rejects_all_its_records_and_no_others() {
    // The checksum's last byte; a count that is too low, and one that is too high.
    for (compression, from_end, change, rejected) in
        [("snappy", Some(17), 1, 3), ("none", None, 2, 2), ("none", None, 14, 4)]
    {
        let mut parts = three_blocks(compression);
        let at = from_end.map_or(0, |back| parts[2].len() - back);
        parts[2][at] ^= change;
        let outcome = read_file(json!({}), &parts.concat()).unwrap();
        assert_eq!((lines(&outcome), outcome.rejects.len()), (printed([0, 1, 2, 6, 7, 8]), rejected));
        assert_says(&outcome.rejects[0].reason, &format!("the block at byte {}", parts[..2].concat().len()));
    }
}

#[test]
fn a_bad_value_rejects_only_its_record() {
    let mut content = three_blocks("none").concat();
    let at = content.windows(5).position(|bytes| bytes == b"row 4").unwrap();
    content[at] = 0xff;
    let outcome = read_file(json!({}), &content).unwrap();
    assert_eq!(lines(&outcome), printed([0, 1, 2, 3, 5, 6, 7, 8]));
    assert_says(&reasons(&outcome.rejects)[0], "4 s: the string is not UTF-8");
}

#[test]
fn a_reader_schema_applies_to_files() {
    let content = three_blocks("snappy").concat();
    let read = |kind| read_file(json!({ "reader_schema": file(&record(&[("n", json!(kind))])) }), &content);
    assert_eq!(lines(&read("double").unwrap())[8], r#"{"n":8.0}"#);
    assert_says(read("int").unwrap_err(), "cannot be read with `reader_schema`: field `n`");
}

#[test]
fn a_batch_without_a_record_makes_no_block() {
    install_host();
    let all_rejected = rows([column(Field::new("n", DataType::Int64), |column, _| column.push(i64::MAX))]);
    let options = json!({ "schema": file(&record(&[("n", json!("int"))])) });
    assert_eq!(write_file(options, &[&all_rejected, &all_rejected.take(&[])])[1..], [b"", b""]);
}

#[test]
fn a_headers_length_depends_only_on_the_lengths_of_its_metadata() {
    let mut encoder = encoder(json!({}), Target::File).unwrap();
    let (mut plan, _) = encoder.plan(&Shape::Rows(sample(0..1).schema)).unwrap();
    let mut header =
        |key: &str, value: &str| encoder.file_header(&mut plan, &MARKER, &[(key.into(), value.into())]);
    let (blank, filled) = (header("k", "    ").unwrap(), header("k", "\"\n\\1").unwrap());
    assert_eq!((blank.len(), blank.ends_with(&MARKER)), (filled.len(), true));
    assert_says(header("avro.codec", "x").unwrap_err(), "reserved");
}
