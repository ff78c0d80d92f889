//! The eight invariants of `docs/architecture.md`, each against a connector that tries to break it.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use cofferdam::{Control, Engine, Pipeline, PipelineSpec, RunOptions, Status};

use crate::project::*;
use crate::server::Server;

fn unruly(fault: &str) -> String {
    format!("{{ unruly: {{ fault: {fault} }} }}")
}

#[test]
fn invariant_1_a_batch_must_be_what_its_connector_declared() {
    for (fault, complaint) in [
        ("wrong_kind", "declared rows(line: text), but returned text"),
        ("wrong_schema", "but returned rows(other: text)"),
        ("bad_utf8", "not UTF-8"),
        ("bad_offsets", "offsets"),
    ] {
        for role in ["decode", "transform"] {
            let project = Project::with(
                numbered_lines(3),
                &[LINES_SOURCE, &format!("{role}: {}\n", unruly(fault)), PRINT],
            );
            let run =
                project.run(&[]).exits(1, &["`unruly` broke the connector contract", complaint, "in.txt"]);
            assert_eq!(run.stdout, "");
        }
    }
}

#[test]
fn invariant_1_an_encoder_is_read_back() {
    let pipeline = |options: &str, verify: &str| {
        format!(
            "decode: unruly\nsinks: {{ out: {{ stdout: {{}}, encode: {{ unruly: {{ {options} }} }}, verify: {verify} }} }}"
        )
    };
    let project = Project::with(numbered_lines(2), &[LINES_SOURCE, &pipeline("", "first")]);
    assert_eq!(project.run(&[]).succeeds().stdout, "\"line 1\"\n\"line 2\"\n");
    for (fault, complaint) in
        [("alter_values", "the values of column `line` changed"), ("drop_row", "2 records became 1")]
    {
        project.pipeline(&[LINES_SOURCE, &pipeline(&format!("fault: {fault}"), "first")]);
        assert_eq!(project.run(&[]).exits(1, &["does not read back", complaint]).stdout, "");
    }
    project.write("in.txt", numbered_lines(20_000));
    project.pipeline(&[LINES_SOURCE, &pipeline("fault: alter_values, on: line 20000", "all")]);
    project.run(&[]).exits(1, &["does not read back"]).never_says("altered");
}

#[test]
fn invariant_1_an_encoders_messages_must_be_what_their_label_says() {
    // Printed rows go through whatever is named `json`.
    let project = Project::with(
        "a \"quoted\" word\n",
        &[LINES_SOURCE, "transform: unruly\nconnectors: { json: { path: connectors/unruly.wasm } }\n", PRINT],
    );
    assert_eq!(project.run(&[]).exits(1, &["a batch labelled json holds text that is not JSON"]).stdout, "");
}

#[test]
fn invariant_2_kinds_and_known_schemas_are_checked_before_data_moves() {
    let server = Server::new(|_, _| 200);
    let first = format!("sinks:\n{}", server.sink("first", "", ""));
    let project = Project::with(
        fixed_rows(0..3),
        &[LINES_SOURCE, &first, "  lake: { object_store: { url: out, format: avro } }\n"],
    );
    project.run(&[]).exits(2, &["line 4", "takes rows, but would get raw", "add `decode`"]);
    project.pipeline(&[FIXED_SOURCE, &first, "  second: { stdout: {}, transform: [unruly] }\n"]);
    project.run(&[]).exits(2, &["the first column must be text"]);
    assert!(server.seen().is_empty());
}

#[test]
fn invariant_2_a_schema_that_comes_with_the_data_is_checked_before_its_first_row() {
    let project = Project::with(fixed_rows(0..3), &[FIXED_SOURCE, LAKE]);
    project.run(&[]).succeeds();
    let source = "name: reader\nsource: { file: { path: 'out/*.avro' } }\ndecode: avro\n";
    project
        .pipeline(&[source, "sinks: { first: { stdout: {} }, second: { stdout: {}, transform: [unruly] } }"]);
    assert_eq!(project.run(&[]).exits(1, &["the first column must be text"]).stdout, "");
}

#[test]
fn invariant_3_every_record_is_accounted_for() {
    for (stage, complaint) in [
        (format!("decode: {}\n{PRINT}", unruly("drop_row")), "1 of 3 records are not accounted for"),
        (format!("transform: {}\n{PRINT}", unruly("drop_row")), "1 of 3 records are not accounted for"),
        (format!("transform: {}\n{PRINT}", unruly("skip_row")), "does not say that it filters"),
        (format!("sinks: {{ out: {} }}", unruly("drop_row")), "3 records are not accounted for by 2 written"),
        (
            format!("sinks: {{ out: {} }}", unruly("none")),
            "claims to have written 3 records, but completed no call",
        ),
    ] {
        // Skipping bad records must not excuse any of this.
        let project = Project::with(numbered_lines(3), &[LINES_SOURCE, "on_error: skip\n", &stage]);
        project.run(&[]).exits(1, &[complaint]);
        project.run(&[]).exits(1, &[complaint]);
        assert_eq!(project.summary()["sinks"]["out"]["written"], 0);
    }
    let project =
        Project::with("one\ntwo", &[LINES_SOURCE, &format!("decode: {}\n", unruly("lose_tail")), PRINT]);
    project.run(&[]).exits(1, &["last 3 bytes are not accounted for"]);
}

#[test]
fn invariant_4_a_position_never_passes_a_write_that_failed() {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let flaky = Server::new(move |_, request| {
        if is_mended.load(Ordering::SeqCst) || !request.body.contains("line 9000\n") {
            return 200;
        }
        // Long enough for later writes, the other sink and the commit timer to get ahead.
        std::thread::sleep(Duration::from_secs(1));
        400
    });
    let steady = Server::new(|_, _| 200);
    let batch = ", batch: { max_rows: 1000 }";
    let project = Project::with(
        numbered_lines(20_000),
        &[LINES_SOURCE, "sinks:\n", &steady.sink("steady", "", batch), &flaky.sink("flaky", "", batch)],
    );
    project.run(&[]).exits(1, &["answers 400", "in.txt, lines 8001"]);
    assert!(flaky.accepted().contains(&"line 12000".to_owned()), "a later write should have succeeded");
    mended.store(true, Ordering::SeqCst);
    project.run(&[]).exits(0, &["going on after"]);
    assert!(project.summary()["read"].as_u64().unwrap() < 20_000);
    for server in [steady, flaky] {
        let distinct: std::collections::HashSet<String> = server.accepted().into_iter().collect();
        assert_eq!(distinct.len(), 20_000);
    }
}

#[test]
fn invariant_5_a_connector_reaches_only_what_it_was_granted() {
    let server = Server::new(|_, _| 200);
    let sink = format!("sinks: {{ out: {{ http_probe: {{ url: '{}' }} }} }}", server.url);
    let project = Project::with("one\n", &[LINES_SOURCE, &sink]);
    project.run(&[]).exits(1, &["is not allowed", "allow.hosts"]);
    assert!(server.seen().is_empty());

    project.pipeline(&[LINES_SOURCE, "decode: greedy\n", PRINT]);
    for import in ["wasi:http/outgoing-handler@0.2.0", "wasi:sockets/types@0.3.0", "acme:system/shell@1.0.0"]
    {
        let component = format!(r#"(component (import "{import}" (instance (export "get" (func)))))"#);
        project.write("connectors/greedy.wasm", wat::parse_str(component).unwrap());
        project.run(&[]).exits(2, &[import, "no connector is granted"]);
    }
    let handles = "(component (type $r (resource (rep i32))) (core func (canon resource.new $r)))";
    project.write("connectors/greedy.wasm", wat::parse_str(handles).unwrap());
    project.run(&[]).exits(2, &["resource handles"]);
}

#[test]
fn invariant_5_a_secret_reaches_a_connector_only_if_it_is_revealed() {
    let server = Server::new(|_, _| 200);
    let sink = |reveal: &str| {
        let url = &server.url;
        let options = format!("url: '{url}', headers: {{ x-key: '${{file:key}}' }}");
        format!(
            "sinks: {{ out: {{ http_probe: {{ {options} }}, allow: {{ hosts: ['{url}'], reveal: [{reveal}] }} }} }}"
        )
    };
    let project = Project::with("one\n", &[LINES_SOURCE, &sink("")]);
    project.write("key", "s3cr3t\n");
    project.run(&[]).exits(2, &["would hand a secret to the connector"]).never_says("s3cr3t");
    project.pipeline(&[LINES_SOURCE, &sink("x-key")]);
    project.run(&[]).succeeds();
    assert_eq!(server.seen()[0].headers["x-key"], "s3cr3t");
}

#[test]
fn invariant_6_a_fault_names_its_cause_and_costs_no_data() {
    let transform = |fault| {
        format!(
            "transform: {{ unruly: {{ fault: {fault}, on: line 7 }}, limits: {{ deadline: 200ms, memory: 16MiB }} }}\n"
        )
    };
    for (fault, phrases) in [
        ("spin", ["deadline of 200ms", "limits.deadline"]),
        ("leak", ["memory limit of 16.0 MiB", "limits.memory"]),
        ("panic", ["in.txt, line 7: transform `unruly` panicked", "this line is too much for me"]),
    ] {
        let server = Server::new(|_, _| 200);
        let sinks = format!("sinks:\n{}", server.sink("out", "", ""));
        let project = Project::with(numbered_lines(20), &[LINES_SOURCE, &transform(fault), &sinks]);
        project.run(&[]).exits(1, &phrases).never_says("unreachable");
        project.pipeline(&[LINES_SOURCE, &transform("none"), &sinks]);
        project.run(&[]).succeeds();
        assert_eq!(server.accepted().len(), 20);
    }
}

#[test]
fn invariant_6_work_is_redone_on_a_new_instance() {
    let project = Project::with(
        numbered_lines(20_000),
        &[LINES_SOURCE, &format!("transform: {}\n", unruly("wear_out")), PRINT],
    );
    let run = project.run(&["--threads", "1"]).exits(0, &["worn out", "new instance"]);
    let expected: String = (1..=20_000).map(|number| format!("{{\"line\":\"line {number}\"}}\n")).collect();
    assert!(run.stdout == expected);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn invariant_6_a_spinning_connector_does_not_hold_up_another_pipeline_on_its_thread() {
    let engine = Arc::new(Engine::new().unwrap());
    let spin = "transform: { unruly: { fault: spin }, limits: { deadline: 1h } }\n";
    let (stuck, healthy) = (
        Project::with("one\n", &[LINES_SOURCE, spin, PRINT]),
        Project::with(fixed_rows(0..5000), &[FIXED_SOURCE, LAKE]),
    );
    let (control, mut runs) = (Control::default(), Vec::new());
    for project in [&stuck, &healthy] {
        let spec = PipelineSpec::load(&project.path("pipeline.yaml")).unwrap();
        let (pipeline, control) =
            (Pipeline::prepare(engine.clone(), spec, &RunOptions::default()).await.unwrap(), control.clone());
        runs.push(tokio::spawn(async move { pipeline.run(&control).await.status }));
    }
    assert_eq!(runs.pop().unwrap().await.unwrap(), Status::Done);
    assert_eq!(healthy.ids("out/*.avro"), Vec::from_iter(0..5000));
    assert!(!runs[0].is_finished());
    control.abandon.cancel();
    assert_eq!(runs.pop().unwrap().await.unwrap(), Status::Failed);
}

#[test]
fn invariant_6_a_connector_cannot_flood_or_forge_the_log() {
    let project =
        Project::with("one\n", &[LINES_SOURCE, &format!("transform: {}\n", unruly("shout")), PRINT]);
    let run = project
        .run(&[])
        .exits(0, &["loud", "further lines are left out"])
        .never_says("\x1b")
        .never_says("\nerror");
    assert_eq!(run.stderr.matches("loud").count(), 20);
}

#[test]
fn invariant_7_a_slow_sink_pauses_its_source() {
    const BLOCKS: usize = 1024;
    let released = Arc::new(AtomicBool::new(false));
    let is_released = released.clone();
    let server = Server::new(move |_, _| {
        wait_until("the sink is released", || is_released.load(Ordering::SeqCst));
        200
    });
    let project = Project::new();
    project.pipeline(&[
        "source: { file: { path: '-' } }\nsinks:\n",
        &server.sink("out", "", ", batch: { max_bytes: 64KiB }"),
    ]);
    let mut running = project.start(&["--threads", "2"]);
    let (mut stdin, taken) = (running.child().stdin.take().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = taken.clone();
    let writer = std::thread::spawn(move || {
        let block = ("x".repeat(1023) + "\n").repeat(32);
        for _ in 0..BLOCKS {
            stdin.write_all(block.as_bytes()).unwrap();
            counter.fetch_add(1, Ordering::SeqCst);
        }
    });
    wait_until("the sink is busy", || server.seen().len() == 4);
    let mut last = usize::MAX;
    wait_until("the source stands still", || {
        std::thread::sleep(Duration::from_millis(500));
        std::mem::replace(&mut last, taken.load(Ordering::SeqCst)) == last
    });
    assert!(last < BLOCKS / 8, "it took {last} blocks of {BLOCKS} while its sink took none");
    released.store(true, Ordering::SeqCst);
    writer.join().unwrap();
    running.finish().succeeds();
    assert_eq!(project.summary()["sinks"]["out"]["written"], BLOCKS * 32);
}

#[test]
fn invariant_8_a_built_in_is_an_ordinary_connector() {
    let project = Project::with(fixed_rows(0..3), &[FIXED_SOURCE, PRINT]);
    let built_in = project.run(&[]).succeeds().stdout;
    project.write(
        "connectors/mine.wasm",
        std::fs::read(repository().join("host/builtin/fixed_width.wasm")).unwrap(),
    );
    project.pipeline(&[&FIXED_SOURCE.replace("fixed_width", "mine"), PRINT]);
    assert_eq!(project.run(&[]).succeeds().stdout, built_in);
    assert_eq!(built_in.lines().count(), 3);

    project.pipeline(&[
        LINES_SOURCE,
        "decode: { fixed_width: { layout: layout.avsc }, limits: { memory: 128KiB } }\n",
        PRINT,
    ]);
    project.run(&[]).exits(2, &["`fixed_width` needs more than its memory limit"]);
}
