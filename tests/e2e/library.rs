//! The program that the library's documentation shows.

use std::process::{Command, Stdio};

use crate::project::*;

const IS_CHILD: &str = "COFFERDAM_TEST_IS_THE_EXAMPLE";

/// Included, because cargo builds no example for a test that is chosen with `--test`.
mod example {
    include!("../../host/examples/embed.rs");

    pub fn run() -> cofferdam::Result<()> {
        main()
    }
}

/// The example reads the current folder, which all tests share, so this one starts itself again in another.
#[test]
fn the_example_runs_the_pipeline_in_its_folder() {
    if std::env::var_os(IS_CHILD).is_some() {
        example::run().unwrap();
        return;
    }
    let project = Project::with(fixed_rows(0..3), &[FIXED_SOURCE, LAKE]);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "library::the_example_runs_the_pipeline_in_its_folder", "--nocapture"])
        .current_dir(project.path(""))
        .env(IS_CHILD, "1")
        .env("COFFERDAM_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let printed = Running::start(&mut command).finish().succeeds().stdout;
    assert!(printed.contains("pipeline: done in"), "{printed}");
    assert_eq!(project.ids("out/*.avro"), [0, 1, 2]);
}
