//! Bad records, outages, signals and crashes.

use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;

use crate::project::*;
use crate::server::{Answer, Server};

const STDIN_SOURCE: &str =
    "source: { file: { path: '-' } }\ndecode: { fixed_width: { layout: layout.avsc } }\n";

fn with_bad_lines(rows: i64, bad: &[i64]) -> String {
    bad.iter().fold(fixed_rows(0..rows), |text, id| text.replace(&format!("{id:08}"), "mistyped"))
}

#[test]
fn the_first_bad_record_is_the_one_reported_and_nothing_is_published() {
    let project = Project::with(with_bad_lines(30_000, &[9000, 11_000, 29_000]), &[FIXED_SOURCE, LAKE]);
    project
        .run(&["--threads", "4"])
        .exits(1, &["in.txt, line 9001, column `id`", "mistyped", "on_error: skip"]);
    assert_eq!(project.summary()["status"], "failed");
    assert_eq!(project.files("out/**/*.avro").len() + project.files("out/**/*.part").len(), 0);
}

#[test]
fn skipped_records_are_listed_and_counted_for_each_sink() {
    let picky = Server::new(|_, _| Answer { status: 200, body: "1".into(), ..Answer::default() });
    let sinks = format!(
        "sinks:\n  lake: {{ object_store: {{ url: out, format: avro }} }}\n{}",
        picky.sink("picky", "", "")
    );
    let project = Project::with(with_bad_lines(5, &[1]), &[FIXED_SOURCE, "on_error: skip\n", &sinks]);
    project
        .run(&[])
        .exits(0, &["skipped in.txt, line 2, column `id`", "skipped in.txt, line 3: the server refused it"]);
    assert_eq!(project.ids("out/*.avro"), [0, 2, 3, 4]);
    let summary = project.summary();
    assert_eq!((&summary["read"], &summary["rejected"]), (&5.into(), &1.into()));
    assert_eq!(
        summary["sinks"]["lake"],
        serde_json::json!({ "written": 4, "filtered": 0, "rejected": 0, "caught_up": 0 })
    );
    assert_eq!(
        summary["sinks"]["picky"],
        serde_json::json!({ "written": 3, "filtered": 0, "rejected": 1, "caught_up": 0 })
    );
}

#[test]
fn a_sink_has_its_own_transforms_and_error_policy() {
    let sink = |policy| {
        format!(
            "sinks: {{ out: {{ stdout: {{}}, transform: {{ unruly: {{ fault: reject_row, on: line 2 }} }}{policy} }} }}"
        )
    };
    let project = Project::with(numbered_lines(3), &[LINES_SOURCE, &sink("")]);
    project.run(&[]).exits(1, &["in.txt, line 2, column `line`: it is not to my taste"]);
    project.pipeline(&[LINES_SOURCE, &sink(", on_error: skip")]);
    assert_eq!(project.run(&[]).succeeds().stdout, "{\"line\":\"line 1\"}\n{\"line\":\"line 3\"}\n");
}

#[test]
fn an_outage_is_never_a_bad_record() {
    let server = Server::new(|_, _| 503);
    let settings = "on_error: skip\nretry: { give_up_after: 500ms }\nsinks:\n";
    let project = Project::with(numbered_lines(3), &[LINES_SOURCE, settings, &server.sink("out", "", "")]);
    project.run(&[]).exits(1, &["answers 503", "gave up after 500ms"]);
    assert_eq!(project.summary()["sinks"]["out"]["rejected"], 0);
    assert!(server.seen().len() > 1);
}

#[test]
fn a_trickle_becomes_visible_without_more_input() {
    let project = Project::new();
    project.pipeline(&[
        STDIN_SOURCE,
        "sinks: { lake: { object_store: { url: out, format: avro }, batch: { max_wait: 50ms } } }",
    ]);
    let mut running = project.start(&[]);
    running.feed(fixed_rows(0..3));
    wait_until("the rows are visible", || project.ids("out/*.avro") == [0, 1, 2]);
    running.finish().succeeds();
    assert_eq!(project.files("out/*.avro").len(), 1);
}

#[test]
fn a_signal_drains_what_was_read() {
    for signal in [Signal::INT, Signal::TERM] {
        let project = Project::new();
        project.pipeline(&[STDIN_SOURCE, LAKE]);
        let mut running = project.start(&[]);
        running.feed(fixed_rows(0..3));
        let _open_stdin = running.child().stdin.take();
        wait_until("a file is staged", || !project.files("out/**/*.part").is_empty());
        assert!(project.files("out/*.avro").is_empty());
        running.signal(signal);
        running.finish().succeeds();
        assert_eq!(project.ids("out/*.avro"), [0, 1, 2]);
        assert_eq!(project.summary()["status"], "stopped");
    }
}

#[test]
fn a_second_signal_does_not_wait_for_a_stuck_sink_and_commits_nothing() {
    let server = Server::new(|number, _| {
        std::thread::sleep(Duration::from_secs(if number == 0 { 600 } else { 0 }));
        200
    });
    let project = Project::with(numbered_lines(3), &[LINES_SOURCE, "sinks:\n", &server.sink("out", "", "")]);
    let mut running = project.start(&[]);
    wait_until("the sink is stuck", || !server.seen().is_empty());
    running.signal(Signal::INT);
    running.signal(Signal::TERM);
    running.finish().exits(1, &["before the sinks had finished"]);
    project.run(&[]).succeeds();
    assert_eq!(server.accepted().len(), 3);
}

#[test]
fn killed_runs_leave_each_row_once_in_every_store() {
    const ROWS: i64 = 400_000;
    let sinks = "sinks:
  often: { object_store: { url: out, format: avro }, batch: { max_rows: 1 } }
  seldom: { object_store: { url: other, format: avro }, batch: { max_rows: 50000 } }";
    let project = Project::with(fixed_rows(0..ROWS), &[FIXED_SOURCE, sinks]);
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..6 {
        let (before, mut running) = (project.files("out/*.avro").len(), project.start(&[]));
        wait_until("it has committed more", || {
            project.files("out/*.avro").len() > before || project.ids("out/*.avro").len() == ROWS as usize
        });
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        running.signal(Signal::KILL);
        running.finish();
    }
    project.run(&[]).succeeds();
    assert!(
        project.summary()["sinks"]["often"]["written"].as_i64().unwrap() < ROWS,
        "no kill came after a commit"
    );
    assert!(project.ids("out/*.avro") == Vec::from_iter(0..ROWS));
    assert!(project.ids("other/*.avro") == Vec::from_iter(0..ROWS));
    assert_eq!(project.files("**/*.part"), Vec::<std::path::PathBuf>::new());
}

#[test]
fn packed_input_is_read_and_its_damage_reported() {
    let rows = fixed_rows(0..20_000);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(rows.as_bytes()).unwrap();
    for packed in [gzip.finish().unwrap(), zstd::encode_all(rows.as_bytes(), 1).unwrap()] {
        let project = Project::with(&packed[..packed.len() - 10], &[FIXED_SOURCE, LAKE]);
        project.run(&[]).exits(1, &["cannot unpack in.txt"]);
        project.write("in.txt", &packed);
        project.run(&[]).succeeds();
        assert!(project.ids("out/*.avro") == Vec::from_iter(0..20_000));
    }
}

#[test]
fn length_prefixed_messages_must_be_whole() {
    let source = "source: { file: { path: in.txt, framing: length_prefixed } }\n";
    let project = Project::with(b"\0\0\0\x03one\0\0\0\0\0\0\0\x03two", &[source, PRINT]);
    assert_eq!(project.run(&[]).succeeds().stdout, "one\n\ntwo\n");
    project.write("in.txt", b"\0\0\0\x03one\0\0\0\x03tw");
    project.run(&[]).exits(1, &["in.txt", "middle of record 2"]);
    project.write("in.txt", "plain text");
    project.run(&[]).exits(1, &["in.txt", "really `length_prefixed`"]);
}

#[test]
fn a_signal_loses_no_line_that_was_taken_from_a_pipe() {
    let server = Server::new(|_, _| {
        std::thread::sleep(Duration::from_millis(20));
        200
    });
    let project = Project::new();
    let sink = server.sink("out", "", ", batch: { max_bytes: 1KiB }, limits: { max_in_flight: 1 }");
    project.pipeline(&["source: { file: { path: '-' } }\nsinks:\n", &sink]);
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let mut running =
        Running::start(project.command(&["run", "pipeline.yaml"]).stdin(reader.try_clone().unwrap()));
    let feeding = std::thread::spawn(move || writer.write_all(numbered_lines(1_000_000).as_bytes()).unwrap());
    wait_until("the sink holds up the source", || server.seen().len() > 3);
    running.signal(Signal::TERM);
    running.finish().succeeds();
    let left = std::io::read_to_string(&mut reader).unwrap().lines().count();
    feeding.join().unwrap();
    assert!(left > 0);
    assert_eq!(server.accepted().len() + left, 1_000_000);
}
