//! `cargo xtask fuzz`: runs a decoder natively under libFuzzer. Stable Rust has all that this needs.

use std::fs;

use anyhow::{Context, Result};

use crate::process;
use crate::project::Project;

const FLAGS: [&str; 8] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    "-Cdebug-assertions",
    "-Coverflow-checks",
    "--cfg=fuzzing",
];

/// The corpus, and each input that is a finding, stay in the cache.
pub fn run(project: &Project, name: &str, seconds: u32, arguments: &[String]) -> Result<()> {
    let name = name.replace('_', "-");
    let (target, folder) = (format!("fuzz-{name}"), project.cache.join("fuzz").join(&name));
    let corpus = folder.join("corpus");
    fs::create_dir_all(&corpus)?;
    let mut cargo = process::cargo(&project.root);
    cargo
        .env("CARGO_TARGET_DIR", project.cache.join("fuzz-target"))
        .env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f"))
        // With a target named, the flags do not reach build scripts.
        .args(["build", "--release", "--target", "host-tuple", "--package", "cofferdam-fuzz"])
        .args(["--no-default-features", "--features", &name, "--bin", &target]);
    let program = process::artifacts(&mut cargo)?
        .into_iter()
        .find(|file| file.file_name().is_some_and(|file| *file == *target))
        .with_context(|| format!("cargo built no {target}"))?;
    let mut fuzzer = process::command(program);
    fuzzer
        .env("COFFERDAM_FUZZ_CORPUS", &corpus)
        .args([format!("-max_total_time={seconds}"), format!("-artifact_prefix={}/", folder.display())])
        .args(["-timeout=10", "-malloc_limit_mb=512", "-print_final_stats=1"])
        .args(arguments);
    // Given files, libFuzzer runs those alone.
    if arguments.iter().all(|argument| argument.starts_with('-')) {
        fuzzer.arg(corpus);
    }
    process::hand_over(&mut fuzzer)
}
