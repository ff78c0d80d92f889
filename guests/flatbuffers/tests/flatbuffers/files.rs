use cofferdam_sdk::testing::{self, Arrival, Decoded};
use cofferdam_sdk::{Decoder, Result};
use serde_json::{Value, json};

use crate::support::*;

fn read_file(more: Value, file: &[u8]) -> Result<Decoded> {
    testing::decode_file(
        &mut open(NOTE, more)?,
        file,
        Arrival { read_bytes: 5, chunk_bytes: 70, is_pipe: false },
    )
}

fn notes() -> Vec<Vec<u8>> {
    (0..4).map(|id| build_framed(true, None, |builder| note(builder, id, "abc"))).collect()
}

#[test]
fn a_file_is_one_buffer_or_many_behind_their_sizes() {
    let plain = build(|builder| note(builder, 9, "abc"));
    assert_eq!(values(&read_file(json!({}), &plain).unwrap()), [json!({ "id": 9, "text": "abc" })]);
    assert_eq!(
        values(&read_file(json!({}), &notes().concat()).unwrap())[3],
        json!({ "id": 3, "text": "abc" })
    );
    assert_eq!(read_file(json!({}), b"").unwrap().records, 0);

    assert_fails(read_file(json!({ "size_prefixed": true }), &plain), "`size_prefixed` is true");
    assert_fails(read_file(json!({ "size_prefixed": false }), &notes().concat()), "`size_prefixed` is false");
    assert_fails(read_file(json!({}), b"id,text\n1,abc\n"), "set `size_prefixed`");
    assert!(read_file(json!({}), &plain.repeat(3)).unwrap().rejects[0].1.reason.contains("another buffer"));
}

#[test]
fn a_file_that_is_cut_or_loses_its_sizes_fails() {
    let (file, size) = (notes().concat(), notes()[0].len());
    for length in size + 1..2 * size {
        assert_fails(read_file(json!({}), &file[..length]), &format!("cut short: the buffer at byte {size}"));
    }
    for filler in [0, 0xff] {
        assert_fails(
            read_file(json!({}), &[&file[..size], &[filler; 8]].concat()),
            &format!("at byte {size}"),
        );
    }
}

#[test]
fn a_bad_buffer_costs_only_itself_and_has_an_original() {
    let mut buffers = notes();
    buffers[2][4] = 0xf0;
    let file = buffers.concat();
    let decoded = read_file(json!({}), &file).unwrap();
    assert_eq!((values(&decoded).len(), decoded.rejects[0].0), (3, 3));

    let mut decoder = open(NOTE, json!({})).unwrap();
    let (chunk, bytes) = testing::split_file(&decoder, &file, Arrival::default()).unwrap().remove(0);
    assert_eq!(decoder.originals(&chunk, bytes, &[2]), Ok(vec![Some(buffers.remove(2))]));
}

#[test]
fn a_whole_file_has_a_limit() {
    let mut splitter = open(NOTE, json!({})).unwrap().splitter(1 << 18).unwrap();
    assert_eq!(splitter.split(&vec![0; 64 << 20], false), Ok(Vec::new()));
    assert_fails(splitter.split(&[0], false), "64 MiB");
}
