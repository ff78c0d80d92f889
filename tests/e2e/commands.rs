//! The commands around `run`, and the pipelines in `configs/`.

use std::io::{BufRead, BufReader};

use crate::project::*;
use crate::server::Server;

#[test]
fn the_quickstart_writes_a_table_that_cat_prints() {
    let project = Project::new();
    for name in ["quickstart.yaml", "data/orders.txt", "data/orders.avsc"] {
        project.write(name, std::fs::read(repository().join("configs").join(name)).unwrap());
    }
    project.cofferdam(&["run", "quickstart.yaml"]).exits(0, &["written", "200", "shop.orders"]);
    let printed = project.cofferdam(&["cat", "out/lake"]).succeeds().stdout;
    assert_eq!(
        printed,
        project.cofferdam(&["run", "quickstart.yaml", "--preview", "1000"]).succeeds().stdout
    );
    assert_eq!(printed.lines().count(), 200);
    project.cofferdam(&["cat", "data/orders.txt"]).exits(2, &["data/orders.txt", "Avro"]);
}

#[test]
fn every_sample_pipeline_passes_check() {
    let samples: Vec<_> = glob::glob(repository().join("configs/*.yaml").to_str().unwrap())
        .unwrap()
        .map(Result::unwrap)
        .filter(|path| !path.to_string_lossy().ends_with(".test.yaml"))
        .collect();
    assert!(samples.len() >= 3);
    for sample in samples {
        Project::new().cofferdam(&["check", sample.to_str().unwrap()]).succeeds().never_says("warning");
    }
}

#[test]
fn check_prints_each_payload_type_without_the_network() {
    let server = Server::new(|_, _| 500);
    let (url, address) = (&server.url, server.url.trim_start_matches("http://"));
    let sink = |key| {
        format!(
            "sinks: {{ log: {{ kafka: {{ brokers: '{address}', topic: t, key: {key} }}, encode: {{ avro: {{ registry: '{url}' }} }} }} }}"
        )
    };
    let project = Project::with("", &[FIXED_SOURCE, &sink("id")]);
    let printed = project.cofferdam(&["check", "pipeline.yaml"]).succeeds().stdout;
    let lines: Vec<&str> = printed.lines().collect();
    assert!(
        lines[0].ends_with("raw")
            && lines[1].ends_with("rows(id: int64, text: text)")
            && lines[2].contains("--connect"),
        "{printed}"
    );
    project.pipeline(&[FIXED_SOURCE, &sink("txt")]);
    project.cofferdam(&["check", "pipeline.yaml"]).exits(2, &["line 3", "did you mean `text`?"]);
    assert!(server.seen().is_empty() && !project.path(".cofferdam").exists());
}

#[test]
fn connectors_are_listed_and_inspected() {
    let project = Project::new();
    project.write("connectors/broken.wasm", "text");
    let list = project.cofferdam(&["connector", "list"]).succeeds().stdout;
    let line = |name: &str| list.lines().find(|line| line.starts_with(name)).unwrap_or_default();
    assert!(line("avro").contains("decoder, encoder") && line("avro").contains("built-in"), "{list}");
    assert!(
        line("http_probe").contains("connectors/http_probe.wasm") && line("broken").contains("unusable"),
        "{list}"
    );

    let probe = project.cofferdam(&["connector", "inspect", "connectors/http_probe.wasm"]).succeeds().stdout;
    assert!(probe.lines().any(|line| line.contains("capabilities") && line.contains("http")), "{probe}");
    assert!(probe.contains("url: string, required"), "{probe}");
    let fixed = project.cofferdam(&["connector", "inspect", "fixed_width"]).succeeds().stdout;
    assert!(fixed.contains("layout: file") && !fixed.contains("http"), "{fixed}");
    project.cofferdam(&["connector", "inspect", "avor"]).exits(2, &["did you mean `avro`?"]);
}

#[test]
fn only_what_is_used_is_compiled_and_only_once() {
    let project = Project::with("one\n", &[LINES_SOURCE, "sinks: { out: { unruly: {} } }"]);
    let check = || {
        let mut command = project.command(&["check", "pipeline.yaml", "--verbose"]);
        Running::start(command.env("COFFERDAM_CACHE_DIR", project.path("cache"))).finish()
    };
    check().exits(0, &["compiled connectors/unruly.wasm"]).never_says("http_probe").never_says("built-in");
    check().exits(0, &["the cache has connectors/unruly.wasm"]);
    for entry in project.files("cache/**/*").into_iter().filter(|path| path.is_file()) {
        std::fs::write(entry, "damaged").unwrap();
    }
    check().exits(0, &["compiled connectors/unruly.wasm"]);
}

#[test]
fn shred_leaves_its_files_in_order_or_not_at_all() {
    let project = Project::with(fixed_rows(0..9000), &[]);
    let shred = || project.cofferdam(&["shred", "out/part", "", "layout.avsc", "1", "t", "3", "in.txt"]);
    shred().succeeds();
    assert!((0..3).all(|number| project.ids(&format!("out/part{number}")).len() > 2000));
    project.write("in.txt", fixed_rows(0..5000) + "mistyped\n");
    shred().exits(1, &["line 5001"]);
    assert_eq!(project.files("out/*").len(), 3);
    assert!(project.ids("out/part?") == Vec::from_iter(0..9000));
    project.write("in.txt", "");
    shred().succeeds();
    assert!(project.ids("out/part?").is_empty() && !project.path(".cofferdam").exists());
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let project = Project::with(fixed_rows(0..100_000), &[FIXED_SOURCE, PRINT]);
    let mut running = project.start(&[]);
    let first = BufReader::new(running.child().stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), r#"{"id":0,"text":"row 0"}"#);
    running.finish().succeeds().never_says("error");
}

#[test]
fn shred_refuses_to_replace_its_input_or_to_take_an_address_for_a_folder() {
    let project = Project::new();
    project.write("in0", fixed_rows(0..1));
    for (target, complaint) in
        [("./in", "is an input"), ("kafka://k.example:1", "address"), ("k.example:1/", "address")]
    {
        project.cofferdam(&["shred", target, "", "layout.avsc", "1", "t", "1", "in0"]).exits(2, &[complaint]);
    }
    assert_eq!(std::fs::read_to_string(project.path("in0")).unwrap(), fixed_rows(0..1));
}

#[test]
fn a_preview_is_not_held_back_by_a_bad_line_after_it() {
    let project = Project::with(fixed_rows(0..3) + "mistyped\n", &[FIXED_SOURCE, LAKE]);
    assert_eq!(project.run(&["--preview", "3"]).succeeds().stdout.lines().count(), 3);
    assert_eq!(project.run(&["--preview", "4"]).exits(1, &["line 4"]).stdout.lines().count(), 3);
}

#[test]
fn check_knows_whether_a_decoder_is_set_up_for_files_or_for_messages() {
    let project = Project::with("", &["source: { kafka: { brokers: b, topics: t } }\ndecode: avro\n", PRINT]);
    project.cofferdam(&["check", "pipeline.yaml"]).exits(2, &["set `registry`"]);
    project.pipeline(&[LINES_SOURCE, "decode: { avro: { schema: layout.avsc } }\n", PRINT]);
    project.cofferdam(&["check", "pipeline.yaml"]).exits(2, &["length_prefixed"]);
}
