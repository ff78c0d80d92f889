//! `cargo xtask test`: every check, cheapest first.

use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::process::cargo;
use crate::project::{Project, variable};
use crate::toolchain::Toolchain;
use crate::{conda, guests, node, process, python};

const CARGO_DENY: &str = "0.19.0";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Step {
    /// rustfmt
    Format,
    /// The dependencies' licences, sources and duplicate versions
    Deny,
    /// ruff and mypy
    PythonLint,
    /// eslint and tsc
    JsLint,
    /// The committed components match their source
    Guests,
    /// clippy, natively and for WebAssembly
    Clippy,
    /// The Rust tests of the whole workspace
    Rust,
    /// The black-box tests, against Kafka and a schema registry
    Pytest,
}

/// A failed step does not stop the later ones, so that one long run shows every fault.
pub fn run(project: &Project, steps: &[Step], pytest_arguments: &[String]) -> Result<()> {
    let steps = if steps.is_empty() { Step::value_variants() } else { steps };
    let mut report = Vec::new();
    let mut failures = 0;
    for step in steps {
        let name = step.to_possible_value().context("every step has a name")?.get_name().to_owned();
        eprintln!("\n== {name}");
        let started = Instant::now();
        let result = match step {
            Step::Format => process::run(cargo(&project.root).args(["fmt", "--all", "--check"])),
            Step::Deny => deny(project),
            Step::PythonLint => python_lint(project),
            Step::JsLint => node::lint(project),
            Step::Guests => guests::check(project, &[]),
            Step::Clippy => clippy(project),
            Step::Rust => process::run(cargo_test(project).arg("--no-fail-fast")),
            Step::Pytest => pytest(project, pytest_arguments),
        };
        if let Err(error) = &result {
            eprintln!("error: {error:#}");
            failures += 1;
        }
        let verdict = if result.is_ok() { "ok" } else { "FAILED" };
        report.push(format!("{name:<12} {verdict:<7} {:>5} s", started.elapsed().as_secs()));
    }
    eprintln!("\n{}", report.join("\n"));
    ensure!(failures == 0, "{failures} of {} steps failed", steps.len());
    Ok(())
}

fn cargo_test(project: &Project) -> Command {
    let mut command = cargo(&project.root);
    command.args(["test", "--workspace", "--locked"]);
    command
}

fn clippy(project: &Project) -> Result<()> {
    let deny = ["--locked", "--", "-D", "warnings"];
    let toolchain = Toolchain::find_or_install(project)?;
    // The SDK's glue exists only on WebAssembly, where the native pass cannot see it.
    let guests = guests::all(project)?.into_iter().map(|guest| guest.manifest);
    for manifest in [PathBuf::from("sdk/rust/Cargo.toml")].into_iter().chain(guests) {
        process::run(toolchain.cargo(project, "clippy")?.arg("--manifest-path").arg(manifest).args(deny))?;
    }
    process::run(cargo(&project.root).args(["clippy", "--workspace", "--all-targets"]).args(deny))
}

/// Leaves out the advisories, which need the internet and change without a commit.
fn deny(project: &Project) -> Result<()> {
    let mut command = process::command(conda::program(project, "cargo-deny", CARGO_DENY)?);
    command.current_dir(&project.root).args(["--locked", "check", "--deny", "warnings"]);
    process::run(command.args(["licenses", "bans", "sources"]))
}

fn python_lint(project: &Project) -> Result<()> {
    for folder in ["tests", "sdk"] {
        for (tool, arguments) in [("ruff", &["format", "--check"][..]), ("ruff", &["check"]), ("mypy", &[])] {
            process::run(
                python::module(project, tool)?.current_dir(project.root.join(folder)).args(arguments),
            )?;
        }
    }
    Ok(())
}

fn pytest(project: &Project, arguments: &[String]) -> Result<()> {
    let binary = match variable("COFFERDAM_BIN") {
        Some(given) => path::absolute(given)?,
        None => test_binary(project)?,
    };
    let pytest = || {
        let mut command = python::module(project, "pytest")?;
        command.current_dir(project.root.join("tests")).env("COFFERDAM_BIN", &binary);
        anyhow::Ok(command)
    };
    if !arguments.is_empty() {
        return process::run(pytest()?.args(arguments));
    }
    // The tests mostly wait for servers, so two halves run side by side. The second's output follows the first's.
    let mut files = Vec::new();
    for entry in fs::read_dir(project.root.join("tests/blackbox"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        files.extend(name.starts_with("test_").then(|| format!("blackbox/{name}")));
    }
    files.sort();
    let (mut first, mut second) = (pytest()?, pytest()?);
    first.args(files.iter().step_by(2));
    second.args(files.iter().skip(1).step_by(2));
    let (first, second) = thread::scope(|scope| {
        let second = scope.spawn(|| second.output());
        (process::run(&mut first), second.join())
    });
    let second = second.ok().context("the second half of the tests was lost")??;
    io::stdout().write_all(&[second.stdout, second.stderr].concat())?;
    ensure!(second.status.success(), "the second half of the tests failed ({})", second.status);
    first
}

/// The binary that `cargo test` builds for the host's integration tests. `cargo build` would choose
/// other features for the dependencies, and so compile them all again.
fn test_binary(project: &Project) -> Result<PathBuf> {
    process::artifacts(cargo_test(project).arg("--no-run"))?
        .into_iter()
        .find(|file| file.file_name().is_some_and(|name| name == "cofferdam"))
        .context("`cargo test` did not build the cofferdam binary: name one in COFFERDAM_BIN")
}
