//! Lines, headers, footers and widths.

use cofferdam_sdk::Error;

use super::*;

const FIELDS: &[(&str, &str, usize)] = &[("id", "int", 3), ("a", "string", 4), ("b", "string", 7)];
const ONE: &str = r#"{"id":1,"a":"ab","b":"cd"}"#;
const TWO: &str = r#"{"id":2,"a":"åäö","b":""}"#;

fn lines() -> FixedWidth {
    open(FIELDS, json!({}))
}

fn fixed() -> FixedWidth {
    open(FIELDS, json!({"records": "fixed"}))
}

#[test]
fn line_endings_may_be_mixed_doubled_or_absent_at_the_end() {
    for (first, second) in [("\n", "\n"), ("\r\n", "\n"), ("\n", ""), ("\r\r\n", "\r"), ("\r\n", "\x1a")] {
        let file = format!("001ab  cd     {first}002åäö        {second}");
        assert_eq!(read(&mut lines(), file).good_rows(), [ONE, TWO]);
    }
}

#[test]
fn an_empty_file_has_no_rows() {
    for file in ["", "\u{feff}", "\x1a", "************\n"] {
        assert_eq!(read(&mut lines(), file), Read::default());
    }
}

#[test]
fn blank_lines_are_skipped_and_keep_their_numbers() {
    let read = read(&mut lines(), "\n001ab  cd     \r\n\r\n \t \n002åäö\n\n\x1a\r\n");
    assert_eq!((read.row_numbers(), &read.skipped), (vec![2, 5], &vec![1, 3, 4, 6]));
    assert_eq!(read.good_rows(), [ONE, TWO]);
}

#[test]
fn a_line_of_spaces_as_wide_as_the_layout_is_a_row() {
    assert_eq!(read(&mut open(&[("a", "string", 3)], json!({})), "   \n").good_rows(), [r#"{"a":""}"#]);
    read(&mut lines(), format!("{:14}\n", "")).assert_one_reject(1, &["id: ", "is blank"]);
}

#[test]
fn a_short_line_is_padded_only_where_text_is_missing() {
    assert_eq!(read(&mut lines(), "001ab  cd\n002åäö\n").good_rows(), [ONE, TWO]);
    read(&mut lines(), "00\n").assert_one_reject(1, &["id: ", "has 2 characters", "has 14", "\"00\""]);
    let mut number_last = open(&[("a", "string", 4), ("n", "int", 3)], json!({}));
    read(&mut number_last, "ab\n").assert_one_reject(1, &["n: ", "characters 5-7"]);
    read(&mut number_last, "abcd12\n").assert_one_reject(1, &["n: "]);
}

#[test]
fn a_short_line_does_not_borrow_from_the_next() {
    // Together the first two lines are exactly as wide as the layout.
    let read = read(&mut lines(), "001ab\n002efghi\n".repeat(10));
    assert_eq!(read.good_rows()[..2], [r#"{"id":1,"a":"ab","b":""}"#, r#"{"id":2,"a":"efgh","b":"i"}"#]);
}

#[test]
fn a_short_last_line_without_a_line_break_is_cut() {
    for last in ["002ab  c", "002ab  cdefgh\x1a", "  "] {
        let read = read(&mut lines(), format!("001ab  cd     \n{last}"));
        read.assert_one_reject(2, &["cut short"]);
        assert_eq!(read.row_numbers(), [1]);
    }
}

#[test]
fn a_cut_within_a_character_is_called_a_cut() {
    read(&mut lines(), b"001a\xc3").assert_one_reject(1, &["a: ", "cut short"]);
}

#[test]
fn a_long_line_is_rejected_with_its_surplus() {
    let read_long = |surplus: &str| read(&mut lines(), format!("001ab  cd     \n002åäö        {surplus}\n"));
    read_long("extra").assert_one_reject(2, &["has 19 characters", "has 14", "\"extra\""]);
    read_long(" ").assert_one_reject(2, &["has 15 characters", "type null"]);
    assert!(read_long(&"x".repeat(5000)).rejects[0].1.len() < 300);
}

#[test]
fn a_row_with_two_bad_fields_is_rejected_once() {
    let mut decoder = open(&[("a", "int", 2), ("b", "int", 2)], json!({}));
    let read = read(&mut decoder, "0102\nxxyy\n0304\n");
    read.assert_one_reject(2, &["a: \"xx\" (characters 1-2)"]);
    assert_eq!(read.rows[1], (3, r#"{"a":3,"b":4}"#.to_owned()));
}

#[test]
fn the_footer_ends_the_rows() {
    for footer in ["************", "******************************\r\n", "************  \n\n  \n\x1a"] {
        let read = read(&mut lines(), format!("001ab  cd     \n{footer}"));
        assert_eq!((read.good_rows(), read.skipped.len()), (vec![ONE], 0));
    }
}

#[test]
fn what_only_resembles_a_footer_is_a_row() {
    let mut decoder = open(&[("a", "string", 14)], json!({}));
    let file = "***********\n************ x\n ************\n************ *\nlast\n";
    assert_eq!(read(&mut decoder, file).good_rows().len(), 5);
}

#[test]
fn a_row_after_the_end_fails_the_file() {
    for (end, name) in [("************", "footer on line 2"), ("\x1a", "(^Z) on line 2")] {
        let error = try_read(&mut lines(), format!("001\n{end}\n\n  2åäö\r\n")).unwrap_err();
        assert!(matches!(error, Error::BadRecord(_)));
        assert_says(error, &["line 4", name, "\"  2åäö\""]);
    }
}

#[test]
fn header_lines_are_left_out_whatever_they_hold() {
    let mut decoder = open(FIELDS, json!({"header_lines": 3}));
    let read = read(&mut decoder, b"****************\nT\xeftle, longer than any row\r\n\n001ab  cd\n");
    assert_eq!(read, Read { rows: vec![(4, ONE.to_owned())], ..Read::default() });
    assert_says(try_read(&mut decoder, "title\n").unwrap_err(), &["after line 1", "header_lines: 3"]);
}

#[test]
fn an_undeclared_header_is_suspected_only_on_the_first_line() {
    read(&mut lines(), "id a   b\n001\n").assert_one_reject(1, &["header_lines: 1"]);
    assert!(!read(&mut lines(), "001\nid a   b\n").rejects[0].1.contains("header"));
}

#[test]
fn filler_takes_up_any_padding_that_fits() {
    let mut decoder = open(&[("n", "int", 1), ("rest", "null", 4)], json!({}));
    assert_eq!(read(&mut decoder, "1\n1  \n1    \n").good_rows(), [r#"{"n":1,"rest":null}"#; 3]);
}

#[test]
fn a_header_cannot_swallow_a_file_without_line_feeds() {
    let mut decoder = open(FIELDS, json!({"header_lines": 1}));
    assert_eq!(read(&mut decoder, "id a   b"), Read::default());
    for file in ["id\r001ab\r", "id a   b      001ab  cd     "] {
        assert_says(try_read(&mut decoder, file).unwrap_err(), &["line 1", "records: fixed"]);
    }
}

#[test]
fn a_file_without_line_feeds_is_explained() {
    read(&mut lines(), "001a\r002b\r").assert_one_reject(1, &["CR alone"]);
    read(&mut lines(), "001ab  cd     ".repeat(3)).assert_one_reject(1, &["records: fixed"]);
    let mut splitter = lines().splitter(1 << 18).unwrap();
    let error = (0..20).find_map(|_| splitter.split(&[b'x'; 1 << 16], false).err()).unwrap();
    assert_says(error, &["line 1", "records: fixed"]);
}

#[test]
fn fixed_records_need_no_line_breaks() {
    for end in ["", "\n", "\r\n\x1a", "************", "**************\n"] {
        assert_eq!(read(&mut fixed(), format!("001ab  cd     002åäö        {end}")).good_rows(), [ONE, TWO]);
    }
    assert_eq!(read(&mut fixed(), "001a\nb cd    é").good_rows(), [r#"{"id":1,"a":"a\nb","b":"cd    é"}"#]);
    read(&mut fixed(), "001ab  cd     002ab").assert_one_reject(2, &["record has 5 characters", "cut short"]);
    assert_says(try_read(&mut fixed(), "001ab  cd     \n002ab  cd     \n").unwrap_err(), &["records: lines"]);
}

#[test]
fn chunks_stay_near_the_size_asked_for() {
    let chunks = split(&lines(), "001ab  cd     \n".repeat(1000).as_bytes(), 1500, &[1 << 20]).unwrap();
    assert_eq!(chunks.len(), 10);
    assert_eq!((chunks[3].first_line, chunks[3].records), (Some(301), 100));

    let wide = open(&[("a", "string", 1000)], json!({}));
    let chunks = split(&wide, "x\n".repeat(1000).as_bytes(), 10_000, &[4096]).unwrap();
    assert!(chunks.iter().all(|chunk| chunk.records <= 50), "padding must not multiply a chunk's size");
}

#[test]
fn whole_lines_do_not_wait_for_more_bytes() {
    let chunks = lines().splitter(1 << 20).unwrap().split(b"001ab  cd     \n002ab", false).unwrap();
    assert_eq!(chunks.iter().map(|chunk| (chunk.bytes, chunk.records)).collect::<Vec<_>>(), [(15, 1)]);
}

#[test]
fn each_message_is_one_record() {
    let messages =
        ["001ab  cd     ", "002åäö\r\n", "", "\u{feff}001ab  cd", "001a\n002b\n", "001ab  cd     "];
    let read = read_messages(&mut lines(), messages);
    assert_eq!(read.rows, [(1, ONE), (2, TWO), (4, ONE), (6, ONE)].map(|(at, row)| (at, row.to_owned())));
    assert_eq!(read.skipped, [3]);
    read.assert_one_reject(5, &["line break"]);
    read_messages(&mut fixed(), ["001ab  cd     ", "001ab"]).assert_one_reject(2, &["cut short"]);
}

#[test]
fn trim_chooses_the_sides() {
    for (trim, expected) in [("right", " a b"), ("left", "a b  "), ("both", "a b"), ("none", " a b  ")] {
        let read = read(&mut open(&[("a", "string", 6)], json!({"trim": trim})), " a b  \n a b\n");
        assert_eq!(read.good_rows(), [json!({"a": expected}).to_string().as_str(); 2]);
    }
}
