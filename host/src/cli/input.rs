//! What `cat` and `convert` are given to read, as the source and the decoder of a pipeline.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use cofferdam_data::text::decode_with_bom;

use super::quote;
use crate::lake::find_table;
use crate::pipeline::Origin;
use crate::retry::Retry;
use crate::spec::{Backend, SinkKind, SourceSpec};
use crate::transport::file::Lister;
use crate::{Error, PipelineSpec, Result, RunOptions};

#[derive(Args)]
pub struct InputArgs {
    /// The input's format, where neither its name nor its first bytes tell it
    #[arg(long, value_name = "FORMAT")]
    pub format: Option<Format>,
    /// The Iceberg table to read, where the path is a catalog's folder or the URL of a REST catalog
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// The layout of a fixed-width input: an Avro schema with lengths, or a COBOL copybook
    #[arg(long, value_name = "FILE", conflicts_with_all = ["format", "table"])]
    layout: Option<String>,
    /// A decoder and its options, as in a pipeline file: 'csv: { encoding: windows-1252 }'
    #[arg(long, value_name = "STAGE", conflicts_with_all = ["format", "table", "layout"])]
    decode: Option<String>,
}

impl InputArgs {
    /// Follows a failure, and leaves out the flags that were given.
    pub fn advice(&self) -> &'static str {
        match self {
            Self { decode: Some(_), .. } => {
                "`cofferdam connector inspect FORMAT` lists the options of `--decode`."
            }
            Self { layout: Some(layout), .. } if is_avro_layout(layout) => {
                "To set options, use `--decode 'fixed_width: { layout: FILE, OPTION: VALUE }'` instead."
            }
            Self { layout: Some(_), .. } => {
                "To set options, use `--decode 'fixed_width: { copybook: FILE, OPTION: VALUE }'` instead."
            }
            Self { format: Some(_), .. } => {
                "To set options, use `--decode 'FORMAT: { OPTION: VALUE }'` instead."
            }
            _ => {
                "`--format` names the input's format, and `--layout` a fixed-width one. \
                 `--decode 'FORMAT: { OPTION: VALUE }'` sets options."
            }
        }
    }

    /// The decoder that the flags spell out.
    fn decoder(&self) -> Option<String> {
        let of_layout = |layout: &String| {
            format!(
                "{{ fixed_width: {{ {}: {} }} }}",
                if is_avro_layout(layout) { "layout" } else { "copybook" },
                quote(layout)
            )
        };
        self.layout.as_ref().map(of_layout).or(self.decode.as_deref().map(stage))
    }
}

/// Otherwise it is a copybook. JSON under a comment or a Markdown fence counts, so that the error is about JSON.
fn is_avro_layout(path: &str) -> bool {
    let name = path.to_ascii_lowercase();
    if name.ends_with(".avsc") || name.ends_with(".json") {
        return true;
    }
    let is_preamble =
        |line: &str| line.is_empty() || ["//", "/*", "#", "```"].iter().any(|mark| line.starts_with(mark));
    let content = crate::spec::read_at_most(Path::new(path), 16 << 20).unwrap_or_default();
    let text = decode_with_bom(&content).unwrap_or_default();
    let first = text.lines().map(str::trim).find(|line| !is_preamble(line));
    content.is_empty() || first.is_some_and(|line| line.starts_with(['{', '[']))
}

/// A stage from the command line, as the value of a key.
pub fn stage(text: &str) -> String {
    if text.contains(':') && !text.starts_with('{') { format!("{{ {text} }}") } else { text.to_owned() }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Avro,
    Parquet,
    Csv,
    Json,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "avro",
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Json => "json",
        }
    }

    /// The first is what the object-store sink writes.
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Avro => &[".avro"],
            Self::Parquet => &[".parquet"],
            Self::Csv => &[".csv", ".tsv"],
            Self::Json => &[".jsonl", ".ndjson", ".json"],
        }
    }

    /// The ending of a packed file does not count.
    fn of_name(path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        let path = path.trim_end_matches(".gz").trim_end_matches(".zst");
        Self::value_variants()
            .iter()
            .copied()
            .find(|format| format.endings().iter().any(|ending| path.ends_with(ending)))
    }

    /// For a glob, its first file decides.
    fn of_content(path: &str) -> Option<Self> {
        let first_match = || glob::glob(path).ok()?.flatten().find(|found| found.is_file());
        let path = &Some(PathBuf::from(path)).filter(|literal| literal.exists()).or_else(first_match)?;
        // Reading a pipe would take bytes from it.
        let (mut file, mut magic) = (path.is_file().then(|| std::fs::File::open(path).ok())??, [0; 4]);
        file.read_exact(&mut magic).ok()?;
        (&magic == b"PAR1").then_some(Self::Parquet)
    }
}

pub struct Input {
    /// The `source` and `decode` of a pipeline file.
    pub stages: String,
    pub options: RunOptions,
}

impl Input {
    pub fn of_files(path: &str, decode: &str, options: &RunOptions) -> Self {
        let stages =
            format!("source: {{ file: {{ path: {}, remember: false }} }}\ndecode: {decode}\n", quote(path));
        Self { stages, options: options.clone() }
    }

    /// Several for a folder that holds several formats.
    pub async fn find(path: &str, args: &InputArgs, options: &RunOptions) -> Result<Vec<Self>> {
        if let Some(decoder) = args.decoder() {
            return Ok(vec![Self::of_files(path, &decoder, options)]);
        }
        if let Some(table) = table_options(path, args)? {
            return Self::of_table(&table, options).map(|input| vec![input]);
        }
        let (told, is_url) = (args.format.or(Format::of_name(path)), path.contains("://"));
        if !(Path::new(path).is_dir()
            || (is_url && (path.ends_with('/') || told.is_none()) && !path.contains('*')))
        {
            let format = told.or(Format::of_content(path)).unwrap_or(Format::Avro);
            return Ok(vec![Self::of_files(path, format.name(), options)]);
        }
        let (folder, mut inputs) = (glob::Pattern::escape(path.trim_end_matches('/')), Vec::new());
        let has_files = async |input: &Self| match PipelineSpec::from_text(
            "input",
            format!("{}sinks: {{ out: stdout }}", input.stages),
        )?
        .source
        {
            SourceSpec::File(source) => {
                Ok::<_, Error>(!Lister::new(&source, &Retry::AT_START).list().await?.is_empty())
            }
            _ => Ok(false),
        };
        // A table's folder also holds files that are no part of it. Some catalogs keep the JSON to themselves.
        for marker in ["*.metadata.json", "metadata/snap-*.avro"] {
            if has_files(&Self::of_files(&format!("{folder}/**/{marker}"), "avro", options)).await? {
                return Err(Error::Refused(format!(
                    "{path} holds an Iceberg table, which is read through its catalog: give that catalog's folder, or \
                     its URL and `--table`"
                )));
            }
        }
        for format in args.format.map_or(Format::value_variants().to_vec(), |format| vec![format]) {
            let input =
                Self::of_files(&format!("{folder}/**/*{}", format.endings()[0]), format.name(), options);
            inputs.extend(has_files(&input).await?.then_some(input));
        }
        if inputs.is_empty() {
            Err(Error::Refused(format!("no file matches {path}/**/*.avro, *.parquet, *.csv or *.jsonl")))
        } else {
            Ok(inputs)
        }
    }

    /// `table` has the options with which a sink would name it.
    fn of_table(table: &str, options: &RunOptions) -> Result<Self> {
        let mut input = Self::of_files("-", "parquet", options);
        let naming =
            format!("{}sinks: {{ table: {{ object_store: {{ format: iceberg, {table} }} }} }}", input.stages);
        if let Some(SinkKind::ObjectStore(lake)) =
            PipelineSpec::from_text("input", naming)?.sinks.pop().map(|sink| sink.kind)
            && let Backend::Iceberg(spec) = lake.backend
        {
            input.options.origin = Some(Origin::Table(Box::new(spec.table)));
        }
        Ok(input)
    }
}

fn table_options(path: &str, args: &InputArgs) -> Result<Option<String>> {
    if path.starts_with("http://") || path.starts_with("https://") {
        let table = args.table.as_ref().ok_or_else(|| {
            Error::Refused("a URL is taken for an Iceberg REST catalog, and needs `--table`".into())
        })?;
        let variables = [("ICEBERG_TOKEN", "token"), ("ICEBERG_WAREHOUSE", "warehouse")].into_iter();
        let set = variables
            .filter(|(name, _)| std::env::var_os(name).is_some())
            .map(|(name, key)| format!(", {key}: \"${{{name}}}\""));
        return Ok(Some(format!(
            "table: {}, catalog: {{ rest: {}{} }}",
            quote(table),
            quote(path),
            set.collect::<String>()
        )));
    }
    let found = find_table(Path::new(path))?;
    let (folder, table) = match (found, &args.table) {
        (None, None) => return Ok(None),
        (None, Some(_)) => {
            return Err(Error::Refused(format!("`--table` is for a catalog, and {path} holds none")));
        }
        (Some((folder, tables)), Some(table)) => {
            let is_named = |known: &String| known == table || known.strip_prefix("default.") == Some(table);
            if !tables.iter().any(is_named) {
                return Err(Error::Refused(format!(
                    "{path} has no table `{table}`; it holds `{}`",
                    tables.join("`, `")
                )));
            }
            (folder, table.clone())
        }
        (Some((folder, mut tables)), None) if tables.len() == 1 => (folder, tables.remove(0)),
        (Some((_, tables)), None) => {
            return Err(Error::Refused(format!(
                "{path} holds the tables `{}`; choose one with `--table`",
                tables.join("`, `")
            )));
        }
    };
    Ok(Some(format!("table: {}, url: {}", quote(&table), quote(&folder.to_string_lossy()))))
}
