//! The command line.

mod cat;
mod connector;
mod console;
mod convert;
mod help;
mod import;
mod init;
mod input;
mod positions;
mod remote;
mod replay;
mod run;
mod schema;
mod shred;
mod test;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, FromArgMatches, Parser, Subcommand};
use tracing::Level;

use self::console::LogFormat;
use self::run::Report;
use crate::pipeline::Origin;
pub use crate::tenancy::Metered;
#[cfg(target_os = "linux")]
pub use crate::tenancy::guarded_connect;
use crate::{Control, EarlierOutput, Engine, Error, Pipeline, PipelineSpec, Result, RunOptions};

const FAILED: u8 = 1;
const REFUSED: u8 = 2;
const GLOBAL: &str = "For every command";
const MAX_THREADS: i64 = 512;

/// Moves records between logs, files and stores through sandboxed WebAssembly connectors.
#[derive(Parser)]
#[command(name = "cofferdam", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Also look for NAME.wasm in this folder
    #[arg(long, global = true, value_name = "DIR", help_heading = GLOBAL)]
    connector_dir: Vec<PathBuf>,
    /// Load only components that are built in, or signed by a public key in this file; may be repeated
    #[arg(long, global = true, value_name = "PEM", help_heading = GLOBAL, env = "COFFERDAM_TRUSTED_KEYS", value_delimiter = ':')]
    trust: Vec<PathBuf>,
    /// Log more, such as every skipped record
    #[arg(long, short, global = true, help_heading = GLOBAL)]
    verbose: bool,
    /// How to write the log and the summary on standard error
    #[arg(long, global = true, value_name = "FORMAT", help_heading = GLOBAL, default_value = "text", env = "COFFERDAM_LOG_FORMAT")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Write a working pipeline and its sample data into a folder
    Init {
        /// It is made if need be; no file is replaced
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Run a pipeline
    Run(RunArgs),
    /// Check a pipeline file without the network, and print each stage's payload type
    Check {
        /// The pipeline file
        file: PathBuf,
        /// Also reach its files, brokers and registries, changing nothing
        #[arg(long)]
        connect: bool,
    },
    /// Run the tests written beside a pipeline, in NAME.test.yaml, without the network
    Test {
        /// Pipeline files, or their test files
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Show or move a pipeline's positions, wherever they are stored
    #[command(subcommand)]
    Positions(positions::Command),
    /// Feed a pipeline's sinks from its raw lane or its dead letters, without moving its positions
    Replay(replay::ReplayArgs),
    /// Print files of any format, or an Iceberg table, as JSON Lines
    Cat {
        /// Files, globs, folders, object-store URLs, a table's folder, a REST catalog's URL, or - for standard input
        #[arg(required = true)]
        paths: Vec<String>,
        #[command(flatten)]
        reading: input::InputArgs,
    },
    /// Turn one file into another, with formats by their endings
    Convert(convert::ConvertArgs),
    /// Load a fixed-width file into Avro files, Parquet files or Kafka, with shredder's arguments
    Shred(shred::ShredArgs),
    /// Turn another product's configuration into pipeline files
    #[command(subcommand)]
    Import(import::Command),
    /// Show, write, test and share connectors
    Connector(connector::ConnectorArgs),
    /// Print the JSON Schema of pipeline files, for editors
    Schema,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Host many tenants' pipelines, with a REST API and a web console
    Serve(Box<crate::serve::Options>),
    #[command(flatten)]
    Remote(Box<remote::Command>),
}

#[derive(Args)]
struct RunArgs {
    /// The pipeline file
    file: PathBuf,
    /// Stop at the end of the source as it stood at the start; a file source ends by itself
    #[arg(long)]
    until_end: bool,
    /// How many threads run connectors [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
    /// Print N rows instead of using the sinks, and store nothing
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "earlier")]
    preview: Option<u32>,
    /// Read everything again; needs --append or --overwrite
    #[arg(long)]
    from_start: bool,
    /// With --from-start: keep what this pipeline wrote earlier
    #[arg(long, requires = "from_start", group = "earlier")]
    append: bool,
    /// With --from-start: replace the files that this pipeline wrote earlier
    #[arg(long, requires = "from_start", group = "earlier")]
    overwrite: bool,
    /// Also write the closing summary to this file, as JSON
    #[arg(long, value_name = "PATH")]
    summary_json: Option<PathBuf>,
    /// Serve /metrics, /healthz and /readyz at this HOST:PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    if let Command::Serve(_) = cli.command {
        // SAFETY: the program has started no thread yet.
        unsafe { crate::serve::forget_proxies() };
    }
    let level = match cli.command {
        _ if cli.verbose => Level::DEBUG,
        // The rejects that a test expects are no cause for a warning, and it reports the others itself.
        Command::Test { .. } => Level::ERROR,
        _ => Level::INFO,
    };
    console::start_logging(level, cli.log_format);
    let mut options = RunOptions { connector_dirs: cli.connector_dir, ..RunOptions::default() };
    let threads = match &cli.command {
        Command::Run(args) => args.threads,
        Command::Shred(args) => Some(args.cores),
        // These threads only answer the API. Each pipeline has its own.
        Command::Serve(_) => Some(2),
        _ => None,
    };
    options.threads = threads.map_or(options.threads, usize::from);
    match block_on(options.threads, execute(cli.command, options, cli.trust)) {
        Ok(code) => ExitCode::from(code),
        Err(Error::OutputClosed) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(REFUSED)
        }
    }
}

/// Runs it on the workers, so that all the work is on the threads that were asked for.
fn block_on(threads: usize, work: impl Future<Output = Result<u8>> + Send + 'static) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("worker")
        .enable_all()
        .build();
    let runtime =
        runtime.map_err(|source| Error::Io { action: format!("start {threads} threads"), source })?;
    let outcome = runtime.block_on(runtime.spawn(work));
    // A thread may still be waiting for standard input.
    runtime.shutdown_background();
    outcome?
}

async fn execute(command: Command, mut options: RunOptions, trusted_keys: Vec<PathBuf>) -> Result<u8> {
    let engine = || {
        let mut engine = Engine::new()?.trusting(&trusted_keys)?;
        engine.compiler = std::env::current_exe().ok();
        Ok::<_, Error>(Arc::new(engine))
    };
    match command {
        Command::Init { dir } => init::init(&dir).map(|()| 0),
        Command::Schema => schema::print(engine()?, &options.connector_dirs).await.map(|()| 0),
        Command::Completions { shell } => help::print_completions(shell).map(|()| 0),
        Command::Run(args) => {
            options.until_end = args.until_end;
            options.preview = args.preview.map(|rows| rows as usize);
            options.from_start = earlier_output(&args)?;
            let report = Report {
                summary: options.preview.is_none(),
                json: args.summary_json,
                listen: args.listen,
                advice: None,
            };
            run::run(engine()?, PipelineSpec::load(&args.file), &options, &report).await
        }
        Command::Check { file, connect } => {
            let types = Pipeline::check(engine()?, &PipelineSpec::load(&file)?, &options, connect).await?;
            let rows = types.into_iter().map(|line| vec![line.stage, line.payload]);
            console::print(&console::table(rows.collect())).map(|()| 0)
        }
        Command::Test { files } => test::test(engine()?, &files, &options).await,
        Command::Positions(command) => {
            positions::execute(engine()?, command, &options.connector_dirs).await.map(|()| 0)
        }
        Command::Replay(args) => {
            (options.origin, options.until_end) = (Some(Origin::Replay(args.replay()?)), true);
            let report = Report { summary: true, json: args.summary_json, listen: None, advice: None };
            run::run(engine()?, PipelineSpec::load(&args.file), &options, &report).await
        }
        Command::Cat { paths, reading } => cat::cat(engine()?, &paths, &reading, &options).await,
        Command::Convert(args) => convert::convert(engine()?, args, &options).await,
        Command::Shred(args) if args.print_pipeline => console::print(&args.pipeline(true)?).map(|()| 0),
        Command::Shred(args) => {
            let spec = args.pipeline(false).and_then(|text| PipelineSpec::from_text("shred", text));
            let advice = Some(
                "To set options, add `--print-pipeline`, save what it prints, and use `cofferdam run`."
                    .into(),
            );
            run::run(engine()?, spec, &options, &Report { summary: true, json: None, listen: None, advice })
                .await
        }
        Command::Import(command) => import::execute(&command),
        Command::Connector(args) => connector::execute(engine()?, args, &options.connector_dirs).await,
        Command::Serve(_) if !options.connector_dirs.is_empty() => Err(Error::Refused(
            "`serve` takes no `--connector-dir`; each tenant uploads its own connectors".into(),
        )),
        Command::Serve(args) => {
            let control = Control::default();
            let _signals = run::listen_for_signals(control.clone())?;
            crate::serve::serve(engine()?, *args, &control).await.map(|()| 0)
        }
        Command::Remote(command) => match remote::execute(*command).await {
            Err(Error::Unfinished(error)) => {
                tracing::error!("{error}");
                Ok(FAILED)
            }
            outcome => outcome.map(|()| 0),
        },
    }
}

fn earlier_output(args: &RunArgs) -> Result<Option<EarlierOutput>> {
    match args {
        RunArgs { from_start: false, .. } => Ok(None),
        RunArgs { overwrite: true, .. } => Ok(Some(EarlierOutput::Replace)),
        RunArgs { append: true, .. } | RunArgs { preview: Some(_), .. } => Ok(Some(EarlierOutput::Keep)),
        _ => Err(Error::Refused(
            "`--from-start` needs `--append`, to keep what this pipeline wrote earlier, or `--overwrite`, to replace it".into(),
        )),
    }
}

/// Text as a value in a pipeline file, in which it can neither end the value nor name a variable.
fn quote(text: &str) -> String {
    serde_json::Value::from(text.replace("${", "$${")).to_string()
}
