//! Generated copybooks with generated values, through the encoder and back.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::driver::*;

/// A field's clauses, those of a plain field that holds the same values, and some of those as text.
#[derive(Debug, Clone)]
struct Column {
    clauses: String,
    plain: String,
    texts: Vec<String>,
}

const ROWS: usize = 5;

fn numbers() -> impl Strategy<Value = Column> {
    let usages =
        ["", "LEADING", "TRAILING SEPARATE", "COMP", "COMP-3", "COMP-5", "COMP-X", "edited", "floating"];
    (select(usages.to_vec()), 1..20_usize, 0..19_usize).prop_flat_map(|(usage, whole, scale)| {
        let is_binary = usage.starts_with("COMP") && usage != "COMP-3";
        let (whole, scale) = if is_binary { (1 + whole / 2, scale / 3) } else { (whole, scale) };
        let fraction = "9".repeat(scale);
        let clauses = match usage {
            "edited" => format!("PIC Z({whole}).{fraction}CR"),
            "floating" => format!("PIC -,-({whole})V{fraction}"),
            _ => format!("PIC S9({whole})V{fraction} {usage}"),
        };
        let digits = whole + scale;
        let text = prop_oneof![
            Just(format!("[+-][0-9]{{{digits}}}")),
            Just(format!("[+-]0{{{}}}[0-9]", digits - 1))
        ]
        .prop_flat_map(|pattern| proptest::string::string_regex(&pattern).unwrap());
        let plain = format!("PIC S9({whole})V{fraction} LEADING SEPARATE");
        vec(text, ROWS).prop_map(move |texts| Column {
            clauses: clauses.clone(),
            plain: plain.clone(),
            texts,
        })
    })
}

fn texts() -> impl Strategy<Value = Column> {
    vec("[a-zA-Z0-9 åÉ{|]{6}", ROWS).prop_map(|texts| Column {
        clauses: "PIC X(12)".into(),
        plain: "PIC X(6)".into(),
        texts,
    })
}

fn any_options() -> impl Strategy<Value = Value> {
    let records =
        ["lines", "fixed", "unpadded", "rdw", "rdw_blocks", "rdw_exclusive", "u16_be", "u32_be", "u32_le"];
    let encodings = ["utf-8", "latin1", "cp037", "cp278", "cp1141"];
    (select(records.to_vec()), select(encodings.to_vec()), select(&["ibm", "gnucobol", "micro_focus"][..]))
        .prop_map(|(records, encoding, compiler)| json!({"records": records, "encoding": encoding, "compiler": compiler}))
}

fn copybook(columns: &[Column], clauses: impl Fn(&Column) -> &String) -> String {
    let fields = columns.iter().enumerate().map(|(at, column)| format!("10 F{at} {}.\n", clauses(column)));
    format!("05 ID PIC 9. 05 G.\n{}", String::from_iter(fields))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 80, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_encoded_is_decoded(columns in vec(prop_oneof![3 => numbers(), 1 => texts()], 1..6), options in any_options()) {
        let line = |row: usize| format!("{row}{}\n", String::from_iter(columns.iter().map(|column| column.texts[row].as_str())));
        let plain = cobol(&copybook(&columns, |column| &column.plain), json!({"width_unit": "chars"}));
        let (file, options) = (String::from_iter((0..ROWS).map(line)), cobol(&copybook(&columns, |column| &column.clauses), options));
        let block = encode(&options, &batch(&plain, &file)).unwrap();
        prop_assert_eq!(block.rejects, []);
        prop_assert_eq!(rows(&options, block.bytes), rows(&plain, &file));
    }

    #[test]
    fn any_bytes_are_accounted_for_however_they_arrive(
        file in vec(select(&b"\0\0\0\x04\x07\x0a\x0d\x15\x1a 012ABT\x1c\x40\xc1\xf1\xff"[..]), 0..60),
        options in any_options(),
    ) {
        let copybook = "01 A. 05 K PIC X. 05 P PIC 9 COMP-3. 01 B. 05 K PIC X. 05 X PIC XX. 05 N REDEFINES X PIC 99.";
        let types = json!({"record_types": {"field": "K", "values": {"A": "A"}, "otherwise": "B"}});
        _ = decode(&cobol(copybook, with(&options, types)), file);
    }

    #[test]
    fn a_double_survives_the_hexadecimal_form(value in prop_oneof![-1e75..1e75_f64, -1e-60..1e-60_f64, -9.0..9.0_f64]) {
        let ieee = cobol("05 V COMP-2.", json!({"compiler": "gnucobol", "records": "fixed"}));
        let hexadecimal = with(&ieee, json!({"floats": "hex"}));
        let block = encode(&hexadecimal, &batch(&ieee, value.to_le_bytes())).unwrap();
        prop_assert_eq!(rows(&hexadecimal, block.bytes), rows(&ieee, value.to_le_bytes()));
    }
}
