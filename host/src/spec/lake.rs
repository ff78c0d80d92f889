//! The options of the sink `object_store`.

use super::iceberg::{CatalogSpec, IcebergSpec, TABLE_KEYS};
use super::limits::Limits;
use super::location::Location;
use super::node::{Key, Node, Read, Table};
use super::stage::StageSpec;

const KEYS: [&str; 8] = [
    "url",
    "format",
    "compression",
    "partition_by",
    "properties",
    "memory",
    "max_file_rows",
    "max_file_size",
];
/// S3 copies no more than 5 GB at once, and a commit moves a file by copying it.
const MAX_FILE_BYTES: usize = 4 << 30;

#[derive(Debug, Clone)]
pub struct LakeSpec {
    pub backend: Backend,
    pub encode: StageSpec,
    pub memory: Option<usize>,
    pub max_file_rows: Option<usize>,
    pub max_file_bytes: usize,
}

#[derive(Debug, Clone)]
pub enum Backend {
    Files {
        location: Location,
        /// The stage that gives the values of `partition_by`.
        partition_by: Option<Box<StageSpec>>,
    },
    Iceberg(Box<IcebergSpec>),
}

impl LakeSpec {
    pub const MIN_MEMORY: usize = 64 << 20;

    pub(super) fn read(options: &Node, beside: Table) -> Read<Self> {
        refuse_mode(options)?;
        let table = options.table(&[&KEYS[..], &TABLE_KEYS].concat())?;
        let (encode, is_table) = read_encoder(table, beside)?;
        let backend =
            if is_table { Backend::Iceberg(Box::new(IcebergSpec::read(table)?)) } else { read_files(table)? };
        let size_within = |name, range: std::ops::RangeInclusive<usize>, what| {
            table.optional(name, |node| {
                Some(node.size()?).filter(|size| range.contains(size)).ok_or_else(|| node.expected(what))
            })
        };
        Ok(Self {
            backend,
            encode,
            memory: size_within("memory", Self::MIN_MEMORY..=usize::MAX, "at least 64MiB")?,
            max_file_rows: table.optional("max_file_rows", Node::count)?,
            max_file_bytes: size_within("max_file_size", 1..=MAX_FILE_BYTES, "at most 4GiB")?
                .unwrap_or(MAX_FILE_BYTES),
        })
    }

    /// What the names of its data files end in.
    pub fn extension(&self) -> String {
        match self.encode.connector.name.as_str() {
            // Its commit records end in `.json`.
            "json" => "jsonl".to_owned(),
            "text" => "txt".to_owned(),
            name => name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"),
        }
    }

    /// Whether its files give back the same rows with no options, so that they can be replayed.
    pub fn describes_itself(&self) -> bool {
        matches!(self.encode.connector.name.as_str(), "avro" | "parquet")
    }

    /// The stage that reads its files.
    pub fn decode(&self) -> StageSpec {
        StageSpec {
            limits: self.encode.limits,
            ..StageSpec::implied(self.encode.connector.clone(), Vec::new())
        }
    }

    pub(super) fn is_local(&self) -> bool {
        match &self.backend {
            Backend::Files { location, .. } => matches!(location, Location::Local(_)),
            Backend::Iceberg(spec) => match &spec.table.catalog {
                CatalogSpec::Embedded(_) => true,
                CatalogSpec::Rest(rest) => matches!(rest.root, Some(Location::Local(_))),
            },
        }
    }

    /// Differs for sinks that write to different places.
    pub fn destination(&self) -> String {
        match &self.backend {
            Backend::Files { location, .. } => location.to_string(),
            Backend::Iceberg(spec) => spec.table.to_string(),
        }
    }
}

/// Databases take `mode`, so it deserves more than "unknown key".
fn refuse_mode(options: &Node) -> Read<()> {
    let is = |name, word| options.get(name).filter(|node| node.text().is_ok_and(|text| text == word));
    let Some(mode) = is("mode", "upsert") else { return Ok(()) };
    let what = if is("format", "iceberg").is_some() { "Iceberg tables" } else { "files" };
    Err(mode.error(format!(
        "`mode: upsert` is not supported for {what}, which this sink only appends to. Remove `mode` to store the \
         change log, and take each key's row with the highest `_version` when you read it"
    )))
}

/// Also whether the files make an Iceberg table.
fn read_encoder(table: Table, beside: Table) -> Read<(StageSpec, bool)> {
    if let Some(encode) = beside.get("encode") {
        return match table.get("format").or(table.get("compression")) {
            Some(node) => {
                Err(node.error("`encode` takes the place of `format` and `compression`; keep only one"))
            }
            None => Ok((StageSpec::read(encode)?, false)),
        };
    }
    let format = table.require("format")?;
    let (encoder, is_table) = format.choice(&[
        ("avro", ("avro", false)),
        ("parquet", ("parquet", false)),
        ("iceberg", ("parquet", true)),
        ("csv", ("csv", false)),
        ("json", ("json", false)),
        ("jsonl", ("json", false)),
    ])?;
    if let Some(node) = table.get("compression").filter(|_| matches!(encoder, "csv" | "json")) {
        return Err(node.error(
            "CSV and JSON Lines files are not compressed; remove `compression`, or use `avro` or `parquet`",
        ));
    }
    let compression = table.entries.iter().filter(|(key, _)| key.name == "compression").cloned().collect();
    let encode =
        StageSpec::implied(Key { name: encoder.to_owned(), place: format.place.clone() }, compression);
    Ok((
        StageSpec { limits: beside.optional("limits", Limits::read)?.unwrap_or_default(), ..encode },
        is_table,
    ))
}

fn read_files(table: Table) -> Read<Backend> {
    if let Some((key, _)) = table.entries.iter().find(|(key, _)| TABLE_KEYS.contains(&key.name.as_str())) {
        return Err(key.place.error(format!("`{}` applies only to `format: iceberg`", key.name)));
    }
    let expressions = table.items("partition_by").to_vec();
    Ok(Backend::Files {
        location: Location::read(table.require("url")?, table.get("properties"))?,
        partition_by: StageSpec::expressions(expressions).map(Box::new),
    })
}
