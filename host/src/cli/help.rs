//! The examples in `--help`, and completions for shells.

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::console::print;
use crate::Result;

const FIRST_STEPS: &str = "To begin:
  cofferdam init demo && cd demo
  cofferdam run pipeline.yaml
  cofferdam cat out/lake

`cofferdam COMMAND --help` has examples of each command.
Exit status: 0 done, 1 failed while running, 2 refused before any data moved.";

/// Each is shown by the command that it begins with, and by that one's subcommand.
const EXAMPLES: &[&str] = &[
    "init demo",
    "run pipeline.yaml",
    "run pipeline.yaml --preview 10",
    "run pipeline.yaml --until-end --summary-json summary.json",
    "run pipeline.yaml --from-start --overwrite",
    "check pipeline.yaml",
    "check pipeline.yaml --connect",
    "test pipeline.yaml",
    "positions show pipeline.yaml",
    "positions set pipeline.yaml --to earliest --dry-run",
    "positions set pipeline.yaml --to 2026-03-01T09:30:00Z --partition 0",
    "replay pipeline.yaml --dead-letters",
    "replay pipeline.yaml --sink warehouse --from '2h ago'",
    "cat out/lake",
    "cat data/orders.txt --layout data/orders.avsc",
    "cat old.csv --decode 'csv: { encoding: windows-1252 }'",
    "convert data/orders.txt orders.parquet --layout data/orders.avsc",
    "convert orders.parquet large.csv --sql 'SELECT * FROM input WHERE quantity > 2'",
    "shred out/part - data/orders.avsc 0 - 2 data/orders.txt",
    "shred localhost:9092 localhost:8081 data/orders.avsc 2 orders 2 data/orders.txt",
    "import iggy /etc/iggy-connectors --out pipelines",
    "connector list",
    "connector inspect clickhouse",
    "connector new people --kind decoder --lang python",
    "connector build people",
    "connector test people/people.wasm",
    "connector push people/people.wasm registry.example/acme/people:1.0",
    "connector pull pipeline.yaml",
    "schema > pipeline.schema.json",
    "completions bash > ~/.local/share/bash-completion/completions/cofferdam",
    "completions fish > ~/.config/fish/completions/cofferdam.fish",
    "serve --data-dir data",
    "tenant create acme --memory 2GiB --allow-network kafka.internal:9092",
    "tenant secret set clickhouse < password.txt",
    "apply pipeline.yaml --dry-run",
    "apply pipelines --prune",
    "status",
    "status acme/orders",
    "logs orders --follow",
    "tap orders --count 10",
    "top --once",
    "pipeline pause orders",
    "pipeline dead-letters orders",
];

/// The command line, with its examples.
pub fn command() -> Command {
    let root = Cli::command().after_help(FIRST_STEPS);
    root.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        with_examples(command, &name).mut_subcommands(|inner| {
            let path = format!("{name} {}", inner.get_name());
            with_examples(inner, &path)
        })
    })
}

fn with_examples(command: Command, path: &str) -> Command {
    let is_own = |example: &&&str| format!("{example} ").starts_with(&format!("{path} "));
    let lines: String = EXAMPLES.iter().filter(is_own).copied().map(example_lines).collect();
    if lines.is_empty() { command } else { command.after_help(format!("Examples:{lines}")) }
}

/// A new account lacks the folders that shells read completions from.
fn example_lines(example: &str) -> String {
    match example.split_once("> ").and_then(|(_, file)| file.rsplit_once('/')) {
        Some((folder, _)) if folder.starts_with('~') => {
            format!("\n  mkdir -p {folder}\n  cofferdam {example}")
        }
        _ => format!("\n  cofferdam {example}"),
    }
}

/// The generator offers hidden subcommands too, and clap cannot remove one.
fn without_hidden(connector: Command) -> Command {
    Command::new("connector")
        .about(connector.get_about().cloned().unwrap_or_default())
        .args(connector.get_arguments().cloned())
        .subcommands(connector.get_subcommands().filter(|inner| !inner.is_hide_set()).cloned())
}

pub fn print_completions(shell: Shell) -> Result<()> {
    let mut command = Cli::command().mut_subcommand("connector", without_hidden);
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cofferdam", &mut script);
    print(&String::from_utf8_lossy(&script))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        let command = command();
        let bare = command.get_subcommands().filter(|command| command.get_after_help().is_none());
        assert_eq!(Vec::from_iter(bare.map(Command::get_name)), [""; 0]);
    }

    #[test]
    fn every_example_parses() {
        for example in EXAMPLES {
            let words = shlex::split(&format!("cofferdam {example}")).unwrap();
            let arguments = words.into_iter().take_while(|word| word != "<" && word != ">");
            command().try_get_matches_from(arguments).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
