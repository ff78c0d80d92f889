//! Generated files.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

#[derive(Debug, Clone)]
struct Line {
    number: Option<i32>,
    flag: bool,
    texts: [String; 2],
    is_bad: bool,
    is_stripped: bool,
    ending: &'static str,
}

fn lines() -> impl Strategy<Value = Vec<Line>> {
    let text = || prop_oneof![" {0,40}[a-z ]{0,90}", " {0,3}[a-c åĊ€😀\t]{0,90}"];
    let rarely = || prop::bool::weighted(0.1);
    let line = (
        any::<Option<i32>>(),
        any::<bool>(),
        [text(), text()],
        rarely(),
        rarely(),
        select(&["\n", "\r\n"][..]),
    );
    let build = |(number, flag, texts, is_bad, is_stripped, ending)| Line {
        number,
        flag,
        texts,
        is_bad,
        is_stripped,
        ending,
    };
    vec(line.prop_map(build), 0..100)
}

fn any_options() -> impl Strategy<Value = Value> {
    let encodings = &[None, Some("utf-16be"), Some("latin1"), Some("shift_jis"), Some("iso-2022-jp")][..];
    (select(encodings), select(&["chars", "bytes"][..]), select(&["lines", "fixed"][..]), 0..3).prop_map(
        |(encoding, unit, records, header)| json!({"encoding": encoding, "width_unit": unit, "records": records, "header_lines": header}),
    )
}

fn any_file() -> impl Strategy<Value = Vec<u8>> {
    let pieces = &[
        "\n",
        "\r\n",
        "\r",
        " ",
        "12",
        "ab",
        "12ab  ",
        "å",
        "😀",
        "************",
        "\x1a",
        "\x1b$B",
        "\0",
    ][..];
    let text = vec(select(pieces), 0..30).prop_map(|pieces| pieces.concat());
    (text, 0..4, vec(any::<(prop::sample::Index, u8)>(), 0..2)).prop_map(|(text, form, strays)| {
        let mut file = match form {
            0 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
            1 => utf16(&text, u16::to_be_bytes),
            _ => text.into_bytes(),
        };
        strays.into_iter().for_each(|(at, byte)| file.insert(at.index(file.len() + 1), byte));
        file
    })
}

proptest! {
    #[test]
    fn what_is_written_is_read_back(
        lines in lines(),
        widths in [1..150_usize, 1..70_usize],
        trim in select(&["right", "left", "both", "none"][..]),
        (form, is_fixed) in (0..3, prop::bool::weighted(0.3)),
        chunk_bytes in prop_oneof![1..2000_usize, Just(1 << 18)],
        sizes in vec(1..300_usize, 1..5),
    ) {
        let fields = json!([
            {"name": "n", "type": ["null", "int"], "len": 11},
            {"name": "f", "type": "boolean", "len": 1},
            {"name": "a", "type": "string", "len": widths[0]},
            {"name": "b", "type": ["null", "string"], "len": widths[1]},
        ]);
        let (mut text, mut rows, mut bad) = (String::new(), Vec::new(), Vec::new());
        for (line, number) in lines.iter().zip(1..) {
            let [a, b] = [0, 1].map(|at| format!("{:1$.1$}", line.texts[at], widths[at]));
            let digits = line.number.map(|number| number.to_string()).unwrap_or_default();
            let flag = if line.is_bad { '?' } else if line.flag { 'J' } else { 'n' };
            let record = format!("{digits:>11}{flag}{a}{b}");
            text += if line.is_stripped && !is_fixed { record.trim_end_matches(' ') } else { &record };
            text += if is_fixed { "" } else { line.ending };
            let trimmed = |field: &str| match trim {
                "right" => field.trim_end_matches(' '),
                "left" => field.trim_start_matches(' '),
                "both" => field.trim_matches(' '),
                _ => field,
            }.to_owned();
            let b = b.contains(|character| character != ' ').then(|| trimmed(&b));
            if line.is_bad {
                bad.push(number);
            } else {
                rows.push((number, json!({"n": line.number, "f": line.flag, "a": trimmed(&a), "b": b}).to_string()));
            }
        }
        text += "*************\r\n";
        let file = match form {
            0 => text.into_bytes(),
            1 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
            _ => utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        };
        let options = json!({"trim": trim, "records": if is_fixed { "fixed" } else { "lines" }});
        let read = read_in_pieces(&mut open_fields(fields, options).unwrap(), &file, chunk_bytes, &sizes).unwrap();
        prop_assert_eq!(read.rows, rows);
        prop_assert_eq!(read.rejects.iter().map(|(number, _)| *number).collect::<Vec<_>>(), bad);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn any_input_is_accounted_for_however_it_arrives(
        file in any_file(),
        options in any_options(),
        chunk_bytes in 1..64_usize,
        sizes in vec(1..9_usize, 1..5),
    ) {
        let fields = json!([{"name": "n", "type": "int", "len": 2}, {"name": "a", "type": "string", "len": 4}]);
        let Ok(mut decoder) = open_fields(fields, options) else { return Ok(()) };
        let whole = read_in_pieces(&mut decoder, &file, 1 << 18, &[usize::MAX]);
        prop_assert_eq!(whole, read_in_pieces(&mut decoder, &file, chunk_bytes, &sizes));
        let read = read_messages(&mut decoder, file.chunks(6));
        prop_assert_eq!(read.rows.len() + read.rejects.len() + read.skipped.len(), file.len().div_ceil(6));
    }
}
