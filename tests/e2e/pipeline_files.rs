//! Mistakes in a pipeline file, variables, and how a connector's name is resolved.

use crate::project::*;

#[test]
fn a_mistake_is_refused_with_its_line_and_what_to_do() {
    let fixed = |options: &str| {
        format!("{LINES_SOURCE}decode:\n  fixed_width:\n    layout: layout.avsc\n    {options}\n{PRINT}")
    };
    let sink = |sink: &str| format!("{FIXED_SOURCE}sinks:\n  out:\n    {sink}\n");
    let project = Project::with(fixed_rows(0..1), &[]);
    for (pipeline, phrases) in [
        (
            format!("{LINES_SOURCE}{PRINT}on_eror: skip"),
            &["line 3", "did you mean `on_error`?", "3 | on_eror: skip"][..],
        ),
        (format!("source:\n  file:\n    pth: a\n{PRINT}"), &["line 3", "did you mean `path`?"]),
        (format!("source: {{ file: {{ path: absent.txt }} }}\n{PRINT}"), &["line 1", "absent.txt"]),
        (format!("source: {{ file: {{ path: '*.none' }} }}\n{PRINT}"), &["no file matches"]),
        (format!("{LINES_SOURCE}{PRINT}{PRINT}"), &["line 3", "`sinks` is given twice"]),
        (format!("{LINES_SOURCE}sinks:\n\tout: {{}}"), &["line 3", "indent with spaces"]),
        (format!("{LINES_SOURCE}sinks:\n  stdout: {{}}"), &["line 3", "a name of its own"]),
        (format!("{LINES_SOURCE}decode: fixed_widht\n{PRINT}"), &["line 2", "did you mean `fixed_width`?"]),
        (format!("{LINES_SOURCE}decode: http_probe\n{PRINT}"), &["line 2", "has no decoder"]),
        (
            format!("{LINES_SOURCE}decode: {{ fixed_width: {{}} }}\n{PRINT}"),
            &["line 2", "set `layout`", "or `copybook`"],
        ),
        (format!("{LINES_SOURCE}sinks: {{ out: {{ http_probe: {{}} }} }}"), &["line 2", "`url` is missing"]),
        (LINES_SOURCE.to_owned(), &["`sinks` is missing"]),
        (String::new(), &["empty"]),
        (sink("object_store: { url: ~/out, format: avro }"), &["line 5", "${HOME}"]),
        (fixed("encodng: utf-8"), &["line 5", "did you mean `encoding`?"]),
        (fixed("trim: rigth"), &["line 5", "did you mean `right`?"]),
        (fixed("encoding: klingon"), &["line 5", "klingon"]),
        (fixed("header_lines: some"), &["line 5", "a whole number"]),
        (fixed("encoding: ${NO_SUCH_VARIABLE}"), &["line 5", "NO_SUCH_VARIABLE is not set"]),
        (sink("stdot: {}"), &["line 5", "did you mean `stdout`?"]),
        (sink("stdot: {}\n    encode: json"), &["line 5", "did you mean `stdout`?"]),
        (sink("stdout: {}\n    bacth: {}"), &["line 6", "did you mean `batch`?"]),
        (
            sink("object_store: { url: out, format: avro }\n    batch: { max_wait: 5 }"),
            &["line 6", "such as `500ms`"],
        ),
        (
            sink("object_store: { url: out, format: avro, compression: snapy }"),
            &["line 5", "did you mean `snappy`?"],
        ),
        (sink("kafka: { brokers: b, topic: t }"), &["line 5", "put `encode:"]),
        (sink("files: { prefix: part }\n    encode: avro"), &["line 5", "remember: false"]),
    ] {
        project.pipeline(&[&pipeline]);
        assert_eq!(project.run(&[]).exits(2, phrases).stdout, "");
        assert_eq!(project.summary()["status"], "refused");
    }
}

#[test]
fn a_line_that_is_shown_hides_its_password() {
    for source in [
        "source: { kafka: { brokers: b, topics: t, sasl: { username: u, pasword: hunter2 } } }\n",
        "source: { kafka: { brokers: b, topics: t, sasl: { username: u, password:hunter2 } } }\n",
        "source: { kafka: { brokers: b, topics: t, properties: { sasl.passwrd: hunter2 } } }\n",
        "source: { file: { path: in.txt } }\ndecode: { avro: { registry: 'http://u:hunter2@r', shema: s } }\n",
    ] {
        Project::with("", &[source, PRINT])
            .cofferdam(&["check", "pipeline.yaml"])
            .exits(2, &["***"])
            .never_says("hunter2");
    }
}

#[test]
fn a_variable_is_one_value_of_the_type_that_is_wanted() {
    let pipeline = "source:\n  file:\n    path: ${INPUT}\ndecode:\n  fixed_width:\n    layout: ${LAYOUT:-layout.avsc}\n    header_lines: \"${HEADERS}\"\n";
    let project = Project::with("", &[pipeline, PRINT]);
    let odd_name = "a }, framing: lines # ${HOME}";
    project.write(odd_name, fixed_rows(0..2));
    let mut command = project.command(&["run", "pipeline.yaml"]);
    let run = Running::start(command.env("INPUT", odd_name).env("HEADERS", "1")).finish();
    assert_eq!(run.succeeds().stdout, "{\"id\":1,\"text\":\"row 1\"}\n");
}

#[test]
fn files_saved_on_windows_are_read() {
    let text = format!("\u{feff}{FIXED_SOURCE}{PRINT}").replace('\n', "\r\n");
    let project = Project::with(fixed_rows(0..1), &[]);
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        project.write("pipeline.yaml", bytes);
        assert_eq!(project.run(&[]).succeeds().stdout.lines().count(), 1);
    }
}

#[test]
fn a_file_that_expands_without_bound_is_refused() {
    let laughs: String =
        (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    let project = Project::with("", &["a0: &a0 ha\n", &laughs]);
    project.run(&[]).exits(2, &["aliases expand"]);
    project.pipeline(&["a: &a\n  ? ", &"k".repeat(100_000), "\n  : v\nb: [", &"*a, ".repeat(100), "]"]);
    project.run(&[]).exits(2, &["aliases expand"]);
    project.pipeline(&["source: ", &"[".repeat(100), &"]".repeat(100)]);
    project.run(&[]).exits(2, &["nested too deeply"]);
}

#[test]
fn an_allow_block_at_the_wrong_depth_is_pointed_out() {
    let sinks = "sinks:\n  out:\n    unruly: {}\n  allow:\n    hosts: []\n";
    Project::with("one\n", &[LINES_SOURCE, sinks]).run(&[]).exits(2, &["line 5", "indent `allow`"]);
}

#[test]
fn a_file_replaces_a_built_in_only_when_it_is_named_and_matches_its_pin() {
    let project = Project::with("one\n", &[LINES_SOURCE, "decode: avro\n", PRINT]);
    std::fs::rename(project.path("connectors/unruly.wasm"), project.path("connectors/avro.wasm")).unwrap();
    project.run(&[]).exits(2, &["shadows the built-in `avro`"]);
    let named = |pin: &str| {
        format!("connectors: {{ avro: {{ path: connectors/avro.wasm, sha256: '{pin}' }} }}\ndecode: avro\n")
    };
    project.pipeline(&[LINES_SOURCE, &named(&"00".repeat(32)), PRINT]);
    project.run(&[]).exits(2, &["not the pinned 00"]);
    let digest =
        <sha2::Sha256 as sha2::Digest>::digest(std::fs::read(project.path("connectors/avro.wasm")).unwrap());
    project.pipeline(&[LINES_SOURCE, &named(&format!("{digest:x}")), PRINT]);
    assert_eq!(project.run(&[]).succeeds().stdout, "{\"line\":\"one\"}\n");
}

#[test]
fn a_connector_dir_is_searched_and_what_is_no_connector_is_refused() {
    let project = Project::with("one\n", &[LINES_SOURCE, "decode: unruly\n", PRINT]);
    std::fs::rename(project.path("connectors"), project.path("elsewhere")).unwrap();
    project.run(&[]).exits(2, &["no connector is named `unruly`"]);
    project.run(&["--connector-dir", "elsewhere"]).succeeds();
    let future = r#"(component (import "cofferdam:connector/log@9.0.0" (instance (export "log" (func)))))"#;
    for (content, complaint) in [
        (b"text".to_vec(), "not WebAssembly"),
        (wat::parse_str("(module)").unwrap(), "core module"),
        (wat::parse_str("(component)").unwrap(), "exports no source, decoder"),
        (wat::parse_str(future).unwrap(), "contract 9.0.0"),
    ] {
        project.write("connectors/unruly.wasm", content);
        project.run(&[]).exits(2, &["line 2", complaint]);
    }
}
