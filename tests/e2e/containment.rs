//! Misbehaving connectors beside those of `invariants`: each is named, with its rule, and costs no record.

use std::sync::Arc;

use cofferdam::{Control, Engine, Pipeline, PipelineSpec, RunOptions, Status};

use crate::handmade::Handmade;
use crate::project::*;
use crate::server::{Answer, Server};

/// The options and the keys beside them, with what the message must say. The target is the tests' own server.
fn faults(url: &str) -> Vec<(String, String, &'static str)> {
    let (socket, by_name) = (url.replace("http", "tcp"), url.replace("127.0.0.1", "localhost"));
    let allow = |host: &str| format!("allow: {{ hosts: ['{host}'] }}");
    let blocked = |host: &str| format!("allow: {{ hosts: ['{host}'], blocked: [127.0.0.0/8, '::1'] }}");
    let trespass = |target: &str| format!("trespass, target: '{target}'");
    let plain = [
        ("recurse", "call stack exhausted"),
        ("bad_origins", "there is no input record at index"),
        ("flood_schemas", "schemas have passed the limit of 64 MiB"),
    ];
    let flood = format!("flood_requests, target: '{url}/flood'");
    let mut faults = Vec::from(plain.map(|(fault, rule)| (fault.to_owned(), String::new(), rule)));
    faults.extend([
        (flood.clone(), allow(url) + ", limits: { requests_per_call: 20 }", "more than 20 requests"),
        (
            flood,
            allow(url) + ", limits: { requests_per_second: 10, call_timeout: 300ms }",
            "limits.call_timeout",
        ),
        (format!("flood_sockets, target: '{socket}'"), allow(&socket), "more than 16 connections"),
        (trespass(url), String::new(), "is not allowed"),
        (trespass(&socket), allow(url), "is not allowed"),
        (trespass(&format!("{url}/open/../closed")), allow(&format!("{url}/open")), "/closed is not allowed"),
        (trespass(&format!("{url}/open/..%2Fclosed")), allow(&format!("{url}/open")), "is not allowed"),
        (trespass(&format!("{url}/open/away")), allow(&format!("{url}/open")), "redirects, and"),
        (trespass(url), blocked(url), "127.0.0.1 is in `allow.blocked`"),
        (trespass(&by_name), blocked(&by_name), "localhost resolves to the blocked address"),
        (
            trespass(&by_name.replace("http", "tcp")),
            blocked(&by_name.replace("http", "tcp")),
            "resolves to the blocked",
        ),
    ]);
    faults
}

fn target() -> Server {
    Server::new(|_, request| match request.path.as_str() {
        "/open/away" => Answer { status: 307, location: Some("/closed".into()), ..Answer::default() },
        _ => 200.into(),
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_fault_stops_only_its_own_pipeline_and_passes_no_record_over() {
    let (engine, target) = (Arc::new(Engine::new().unwrap()), target());
    let run = async |project: &Project| {
        let spec = PipelineSpec::load(&project.path("pipeline.yaml")).unwrap();
        Pipeline::prepare(engine.clone(), spec, &RunOptions::default())
            .await
            .unwrap()
            .run(&Control::default())
            .await
    };
    for (fault, beside, rule) in faults(&target.url) {
        let sink = Server::new(|_, _| 200);
        // A sink's own transform can be changed between two runs.
        let sinks = |transform: &str| {
            format!("sinks:\n{}", sink.sink("out", "", &format!(", transform: [{transform}]")))
        };
        let faulty = sinks(&format!("{{ unruly: {{ on: line 1500, fault: {fault} }}, {beside} }}"));
        let project = Project::with(numbered_lines(2000), &[LINES_SOURCE, &faulty]);
        let healthy = Project::with(fixed_rows(0..100), &[FIXED_SOURCE, LAKE]);

        let (failed, beside_it) = tokio::join!(run(&project), run(&healthy));
        let message = failed.error.unwrap().to_string();
        assert!(
            message.contains("transform `unruly` of sink `out`") && message.contains(rule),
            "{fault}: {message}"
        );
        assert_eq!((beside_it.status, healthy.ids("out/*.avro").len()), (Status::Done, 100));

        project.pipeline(&[LINES_SOURCE, &sinks("unruly")]);
        assert_eq!(run(&project).await.status, Status::Done);
        assert_eq!(std::collections::HashSet::<_>::from_iter(sink.accepted()).len(), 2000, "{fault}");
    }
    assert!(target.seen().iter().all(|request| ["/flood", "/open/away"].contains(&request.path.as_str())));
    // Twenty in one call, and then as many as ten a second allow in 300 ms.
    let flooded = target.seen().iter().filter(|request| request.path == "/flood").count();
    assert!((20..=25).contains(&flooded), "{flooded} requests got through");
}

#[test]
fn a_connector_is_contained_from_its_first_instruction() {
    let (spin, none) = ("(loop br 0)", Handmade::default);
    for (component, phrases) in [
        (Handmade { start: spin, ..none() }, ["handmade.wasm, describing itself,", "deadline of 300ms"]),
        (Handmade { describe: spin, ..none() }, ["handmade.wasm, describing itself,", "deadline of 300ms"]),
        (Handmade { open: spin, ..none() }, ["transform `handmade`", "deadline of 300ms"]),
        (
            Handmade { open: "(loop (drop (call $subscribe (i64.const 0))) br 0)", ..none() },
            ["transform `handmade`", "more than 1024 handles"],
        ),
        (none(), ["transform `handmade`", "a tag that names no schema"]),
    ] {
        let stage = "transform: { handmade: {}, limits: { deadline: 300ms } }\n";
        let project = Project::with("one\n", &[LINES_SOURCE, stage, PRINT]);
        project.write("connectors/handmade.wasm", component.build());
        assert_eq!(project.run(&[]).exits(2, &phrases).stdout, "");
    }
}

#[test]
fn a_component_that_takes_too_long_to_compile_is_refused() {
    // The random number keeps it out of the cache.
    let function =
        format!("(func (param i64) (result i64) local.get 0 {})", "local.get 0 i64.div_u ".repeat(200));
    let slow = format!(
        "(component (core module (global i64 (i64.const {})) {}))",
        fastrand::u32(..),
        function.repeat(2000)
    );
    let project = Project::with(
        "one\n",
        &[LINES_SOURCE, "decode: { slow: {}, limits: { compile_time: 100ms } }\n", PRINT],
    );
    project.write("connectors/slow.wasm", wat::parse_str(slow).unwrap());
    project.run(&[]).exits(2, &["slow.wasm", "more than 100ms to compile", "limits.compile_time"]);
}

#[test]
fn a_faulty_source_leaves_its_cursor_at_what_was_delivered() {
    for (fault, rule) in
        [("stand_still", "its cursor did not move"), ("panic", "too much for me"), ("spin", "deadline")]
    {
        let source = |fault| {
            format!("source: {{ unruly: {{ fault: {fault}, on: line 3 }}, limits: {{ deadline: 300ms }} }}\n")
        };
        let project = Project::with("", &[&source(fault), PRINT]);
        let first = project.run(&["--until-end"]).exits(1, &["source `unruly`", rule]).stdout;
        project.pipeline(&[&source("none"), PRINT]);
        assert_eq!(first + &project.run(&["--until-end"]).succeeds().stdout, numbered_lines(3));
    }
}

#[test]
fn a_billion_rows_that_cost_the_connector_nothing_are_refused() {
    let stage = "decode: { unruly: { fault: huge_batch } }\n";
    let run = Project::with("one\n", &[LINES_SOURCE, stage, PRINT]).run(&[]);
    assert_eq!(run.exits(1, &["decoder `unruly`", "too many rows"]).stdout, "");
}

#[test]
fn a_revealed_secret_is_starred_out_of_a_rejects_reason() {
    let stage =
        "transform: { unruly: { fault: reject_row, target: '${file:key}' }, allow: { reveal: [target] } }\n";
    let project = Project::with("one\n", &[LINES_SOURCE, stage, PRINT]);
    project.write("key", "my taste");
    project.run(&[]).exits(1, &["it is not to ***"]).never_says("my taste");
}

#[test]
fn json_cannot_pass_for_avro() {
    let stages = "transform: { unruly: { fault: json_as_avro } }\nsinks: { out: discard }\n";
    let project = Project::with("one\n", &[LINES_SOURCE, stages]);
    project.run(&[]).exits(1, &["transform `unruly`", "declared avro, but returned json"]);
    assert_eq!(project.summary()["sinks"]["out"]["written"], 0);
}

#[test]
fn a_panic_names_the_functions_that_it_came_through() {
    let project = Project::with("one\n", &[LINES_SOURCE, "decode: { unruly: { fault: panic } }\n", PRINT]);
    project.run(&[]).exits(1, &["too much for me\n    in test_unruly::Unruly::misbehave"]);
}

#[test]
fn a_write_that_its_service_turned_away_cannot_be_claimed() {
    let server = Server::new(|_, _| 401);
    let url = &server.url;
    let sink = format!(
        "sinks: {{ out: {{ unruly: {{ fault: trespass, target: '{url}' }}, allow: {{ hosts: ['{url}'] }} }} }}"
    );
    let project = Project::with("one\n", &[LINES_SOURCE, &sink]);
    project.run(&[]).exits(1, &["sink `out` (`unruly`)", "claims to have written 1 records"]);
    assert_eq!(server.seen().len(), 1);
}
