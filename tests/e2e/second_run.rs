//! What a file pipeline does when it is run again.

use crate::project::*;
use crate::server::Server;

const GLOB_SOURCE: &str =
    "source: { file: { path: 'in/*' } }\ndecode: { fixed_width: { layout: layout.avsc } }\n";

#[test]
fn a_file_is_known_by_its_path_and_content() {
    let project = Project::new();
    project.pipeline(&[GLOB_SOURCE, LAKE]);
    project.write("in/a", fixed_rows(0..2));
    project.write("in/.partial", "being copied");
    project.run(&[]).succeeds();
    let records = project.files("out/**/*.json");
    project.write("in/a", fixed_rows(0..2));
    project.run(&[]).exits(0, &["nothing new"]);
    assert_eq!(project.files("out/**/*.json"), records, "nothing should be committed");

    project.write("in/b", fixed_rows(0..2));
    project.run(&[]).succeeds();
    assert_eq!(project.ids("out/*.avro"), [0, 1, 0, 1]);
    project.write("in/a", fixed_rows(0..1) + &fixed_rows(7..8));
    project.run(&[]).exits(0, &["in/a has changed"]);
    project.write("in/b", fixed_rows(0..3));
    project.run(&[]).exits(0, &["in/b has changed"]);
    assert_eq!(project.ids("out/*.avro"), [0, 1, 0, 1, 0, 7, 0, 1, 2]);
}

#[test]
fn a_change_is_seen_even_if_size_and_time_are_put_back() {
    let project =
        Project::with(fixed_rows(0..2), &[&FIXED_SOURCE.replace("in.txt", "in.txt, on_changed: fail"), LAKE]);
    std::thread::sleep(std::time::Duration::from_millis(100));
    project.run(&[]).succeeds();
    let modified = project.path("in.txt").metadata().unwrap().modified().unwrap();
    project.write("in.txt", fixed_rows(5..7));
    std::fs::File::open(project.path("in.txt")).unwrap().set_modified(modified).unwrap();
    project.run(&[]).exits(2, &["in.txt has changed", "on_changed"]);
    assert_eq!(project.ids("out/*.avro"), [0, 1]);
}

#[test]
fn a_file_that_was_mended_after_a_failure_goes_on_where_it_stopped() {
    let rows = fixed_rows(0..20_000);
    let sink = "sinks: { lake: { object_store: { url: out, format: avro }, batch: { max_rows: 1 } } }";
    let project = Project::with(rows.replace("00015000", "mistyped"), &[FIXED_SOURCE, sink]);
    project.run(&[]).exits(1, &["line 15001"]);
    project.write("in.txt", rows);
    project.run(&[]).exits(0, &["going on after"]);
    assert!(project.ids("out/*.avro") == Vec::from_iter(0..20_000));
}

#[test]
fn many_finished_files_keep_the_commit_record_small() {
    let project = Project::new();
    project.pipeline(&[GLOB_SOURCE, LAKE]);
    (0..300).for_each(|id| project.write(&format!("in/{id:03}"), fixed_rows(id..id + 1)));
    project.run(&[]).succeeds();
    project.write("in/300", fixed_rows(300..301));
    project.run(&[]).succeeds();
    assert_eq!(project.summary()["files_skipped"], 300);
    assert_eq!(project.ids("out/*.avro"), Vec::from_iter(0..301));
    assert!(project.files("out/**/commits/*").iter().all(|record| record.metadata().unwrap().len() < 2000));

    // These ranges did not fit the room that the header had kept for them.
    let reader =
        apache_avro::Reader::new(std::fs::File::open(&project.files("out/*.avro")[0]).unwrap()).unwrap();
    let named: serde_json::Value =
        serde_json::from_slice(&reader.user_metadata()["cofferdam.ranges"]).unwrap();
    assert_eq!(
        named["ranges"][299],
        serde_json::json!({ "source": "in/299", "partition": 0, "start": 0, "end": 1 })
    );
}

#[test]
fn a_changed_decoder_needs_from_start() {
    let project = Project::with(fixed_rows(0..2), &[FIXED_SOURCE, LAKE]);
    project.run(&[]).succeeds();
    project.write("layout.avsc", LAYOUT.replace("\"text\"", "\"note\""));
    project.run(&[]).exits(2, &["--from-start"]);
    project.run(&["--from-start"]).exits(2, &["--append", "--overwrite"]);
    project.run(&["--from-start", "--append"]).succeeds();
    project.run(&[]).exits(0, &["nothing new"]);
    assert_eq!(project.ids("out/*.avro"), [0, 1, 0, 1]);
}

#[test]
fn overwrite_replaces_only_this_pipelines_files_and_only_with_something() {
    let project = Project::with(fixed_rows(8..9), &["name: pipeline.lake\n", FIXED_SOURCE, LAKE]);
    project.run(&[]).succeeds();
    project.pipeline(&[FIXED_SOURCE, LAKE]);
    project.write("in.txt", fixed_rows(0..2));
    project.run(&[]).succeeds();
    project.write("in.txt", "mistyped\n");
    project.run(&["--from-start", "--overwrite"]).exits(1, &["line 1"]);
    assert_eq!(project.ids("out/*.avro"), [8, 0, 1]);
    project.write("in.txt", fixed_rows(3..5));
    project.run(&["--from-start", "--overwrite"]).succeeds();
    assert_eq!(project.ids("out/*.avro"), [8, 3, 4]);
}

#[test]
fn a_sink_without_positions_of_its_own_uses_the_state_dir() {
    let server = Server::new(|_, _| 200);
    let project = Project::with(
        numbered_lines(2),
        &[LINES_SOURCE, "state_dir: state\nsinks:\n", &server.sink("out", "", "")],
    );
    project.run(&[]).succeeds();
    project.run(&[]).exits(0, &["nothing new"]);
    project.run(&["--from-start", "--overwrite"]).exits(2, &["cannot take back", "--append"]);
    assert_eq!(server.accepted().len(), 2);
    project.run(&["--from-start", "--append"]).succeeds();
    assert_eq!(server.accepted().len(), 4);

    let record = &project.files("state/**/commits/*.json")[0];
    std::fs::write(record, r#"{"version": 2}"#).unwrap();
    project.run(&[]).exits(2, &["format version 2"]);
    std::fs::write(record, "{").unwrap();
    project.run(&[]).exits(2, &["is damaged"]);
}

#[test]
fn printing_and_previewing_store_nothing() {
    let project = Project::with(fixed_rows(0..5000), &[FIXED_SOURCE, PRINT]);
    for _ in 0..2 {
        assert_eq!(project.run(&[]).succeeds().stdout.lines().count(), 5000);
    }
    project.pipeline(&[FIXED_SOURCE, LAKE]);
    let preview = project.run(&["--preview", "2"]).succeeds().stdout;
    assert_eq!(preview, "{\"id\":0,\"text\":\"row 0\"}\n{\"id\":1,\"text\":\"row 1\"}\n");
    assert!(!project.path("out").exists() && !project.path(".cofferdam").exists());
}

#[test]
fn a_second_run_at_the_same_time_is_refused() {
    let server = Server::new(|_, _| 503);
    let project = Project::with("one\n", &[LINES_SOURCE, "sinks:\n", &server.sink("out", "", "")]);
    let _first = project.start(&[]);
    wait_until("the first is running", || !server.seen().is_empty());
    project.run(&[]).exits(2, &["already running"]);
}

#[test]
fn positions_do_not_depend_on_the_current_folder() {
    let project = Project::with(fixed_rows(0..2), &[FIXED_SOURCE, LAKE]);
    project.run(&[]).succeeds();
    let absolute = project.path("pipeline.yaml");
    for path in ["../pipeline.yaml", absolute.to_str().unwrap()] {
        let mut command = project.command(&["run", path]);
        Running::start(command.current_dir(project.path("connectors"))).finish().exits(0, &["nothing new"]);
    }
}

#[test]
fn an_overwrite_that_fails_part_of_the_way_deletes_nothing() {
    let sink = "sinks: { renamed: { object_store: { url: out, format: avro }, batch: { max_rows: 1 } } }";
    let project = Project::with(fixed_rows(90_000..90_001), &[FIXED_SOURCE, LAKE]);
    project.run(&[]).succeeds();
    project.pipeline(&[FIXED_SOURCE, sink]);
    project.write("in.txt", fixed_rows(0..20_000) + "mistyped\n");
    project.run(&["--from-start", "--overwrite"]).exits(1, &["line 20001"]);
    assert!(project.ids("out/*.avro").contains(&90_000));
    project.write("in.txt", fixed_rows(0..20_001));
    project.run(&[]).succeeds();
    assert!(project.ids("out/*.avro") == Vec::from_iter(0..20_001));
}

#[test]
fn an_inbox_may_be_empty_once_it_has_had_files() {
    let project = Project::new();
    project.pipeline(&[GLOB_SOURCE, LAKE]);
    project.run(&[]).exits(2, &["no file matches"]);
    project.write("in/a", fixed_rows(0..1));
    project.run(&[]).succeeds();
    std::fs::remove_file(project.path("in/a")).unwrap();
    project.run(&[]).exits(0, &["nothing new"]);
    project.run(&["--from-start", "--overwrite"]).exits(2, &["no file matches"]);
    assert_eq!(project.ids("out/*.avro"), [0]);
}

#[test]
fn a_glob_gives_each_file_once_and_passes_over_none() {
    use std::os::unix::ffi::OsStrExt;
    let project = Project::new();
    project.pipeline(&[&GLOB_SOURCE.replace("in/*", "**/in/**/*.txt"), LAKE]);
    project.write("in/in/a.txt", fixed_rows(0..1));
    project.run(&[]).succeeds();
    assert_eq!(project.ids("out/*.avro"), [0]);
    std::fs::write(project.path("in").join(std::ffi::OsStr::from_bytes(b"\xc5.txt")), fixed_rows(1..2))
        .unwrap();
    for glob in ["in/*.txt", "in/**/*.txt"] {
        project.pipeline(&[&GLOB_SOURCE.replace("in/*", glob), LAKE]);
        project.run(&[]).exits(2, &["is not UTF-8"]);
    }
}

#[test]
fn a_file_that_is_replaced_before_its_turn_is_not_resumed_at_the_old_position() {
    let blocked = std::sync::Arc::new(parking_lot::Mutex::new(()));
    let gate = blocked.clone();
    let server = Server::new(move |_, _| {
        drop(gate.lock());
        200
    });
    let project = Project::new();
    project.pipeline(&[
        GLOB_SOURCE,
        "sinks:\n",
        &server.sink("out", "", ", batch: { max_rows: 100 }, limits: { max_in_flight: 1 }"),
    ]);
    project.write("in/b", fixed_rows(0..2000) + "mistyped\n");
    project.run(&[]).exits(1, &["line 2001"]);
    project.write("in/a", fixed_rows(10_000..15_000));
    let (before, closed) = (server.seen().len(), blocked.lock());
    let running = project.start(&["--threads", "1"]);
    wait_until("the first file is being read", || server.seen().len() > before);
    project.write("in/b", fixed_rows(20_000..23_000));
    drop(closed);
    running.finish().exits(1, &["in/b", "run again"]);
    project.run(&[]).succeeds();
    assert!(server.accepted().iter().any(|row| row.contains(":20000,")));
}
