//! `cargo xtask`: the project's own chores. `docs/testing.md` describes each.

mod conda;
mod fuzz;
mod guests;
mod install;
mod kit;
mod node;
mod process;
mod project;
mod python;
mod suite;
mod toolchain;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::project::Project;

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Rebuilds the committed WebAssembly components, and the archive of SDKs and templates
    Guests {
        /// Folders under guests/ or tests/guests/, or `kit`; all of them by default
        names: Vec<String>,
        /// Writes nothing, and fails if a committed component differs from its source
        #[arg(long)]
        check: bool,
    },
    /// Rewrites the manual's tables of options, and its JSON Schema; `--help` lists the options
    #[command(disable_help_flag = true)]
    Docs {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Runs every check and test, with real services
    Test {
        /// The steps to run; all of them by default
        steps: Vec<suite::Step>,
        /// Passed to pytest
        #[arg(last = true)]
        pytest_arguments: Vec<String>,
    },
    /// Installs the program as a user would, and tries it outside the checkout; each way is a release build
    InstallCheck {
        /// Where to install from; both by default
        ways: Vec<install::Way>,
        /// Passed to `cargo install`
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Fuzzes a decoder
    Fuzz {
        /// Its folder under guests/
        name: String,
        #[arg(long, default_value_t = 600)]
        seconds: u32,
        /// Passed to libFuzzer: its flags, or the files of findings to run again
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Starts Kafka and a schema registry, prints their addresses, and runs until interrupted
    Services,
    /// Runs the benchmarks; `--help` lists the options
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Strikes real instances and servers with faults, and audits every record; `--help` lists the options
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Checks that memory, file handles and threads stay flat in a long run; `--help` lists the options
    #[command(disable_help_flag = true)]
    Soak {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn run(task: Task) -> Result<()> {
    let project = Project::locate()?;
    match task {
        Task::Guests { names, check: false } => guests::write(&project, &names),
        Task::Guests { names, check: true } => guests::check(&project, &names),
        Task::Docs { arguments } => process::hand_over(python::module(&project, "manual")?.args(arguments)),
        Task::Test { steps, pytest_arguments } => suite::run(&project, &steps, &pytest_arguments),
        Task::InstallCheck { ways, arguments } => install::check(&project, &ways, &arguments),
        Task::Fuzz { name, seconds, arguments } => fuzz::run(&project, &name, seconds, &arguments),
        Task::Services => process::hand_over(&mut python::module(&project, "harness")?),
        Task::Bench { arguments } => process::hand_over(python::module(&project, "bench")?.args(arguments)),
        Task::Chaos { arguments } => process::hand_over(python::module(&project, "chaos")?.args(arguments)),
        Task::Soak { arguments } => {
            process::hand_over(python::module(&project, "chaos.soak")?.args(arguments))
        }
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
