//! `cofferdam shred`: translates shredder's arguments into a pipeline.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::input::Format;
use super::{MAX_THREADS, quote};
use crate::{Error, Result};

#[derive(Args)]
pub struct ShredArgs {
    /// Kafka, as host:port or http(s)://host:port; anything else is the prefix of files TARGET0, TARGET1, ...
    target: String,
    /// The schema registry, as host:port or a URL; not used for files
    registry: String,
    /// The layout: an Avro schema with `len` in each field's type
    schema: String,
    /// The layout's id in the registry; not used for files
    schema_id: String,
    /// Not used for files
    topic: String,
    /// How many threads, and how many files
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    pub cores: u16,
    /// The fixed-width file, a glob, or - for standard input
    file: String,
    /// The format of the files: avro or parquet
    #[arg(long, value_name = "FORMAT", default_value = "avro", hide_possible_values = true, value_parser = format_parser())]
    format: Format,
    /// Print the pipeline that this stands for, and run nothing
    #[arg(long)]
    pub print_pipeline: bool,
}

/// Shells offer only the formats that `shred` writes. The others parse, so that their refusal can point to `convert`.
fn format_parser() -> impl TypedValueParser<Value = Format> {
    let values = Format::value_variants()
        .iter()
        .map(|format| PossibleValue::new(format.name()).hide(matches!(format, Format::Csv | Format::Json)));
    PossibleValuesParser::new(values).try_map(|name: String| <Format as ValueEnum>::from_str(&name, false))
}

impl ShredArgs {
    /// With `for_printing`, paths are absolute, so that the text can be saved anywhere, and it holds no password.
    pub fn pipeline(&self, for_printing: bool) -> Result<String> {
        let path = |path: &str| match for_printing && path != "-" {
            true => Ok(quote(
                &std::path::absolute(path).map_err(Error::io("find", path.as_ref()))?.to_string_lossy(),
            )),
            false => Ok::<_, Error>(quote(path)),
        };
        if let Format::Csv | Format::Json = self.format {
            return Err(Error::Refused(
                "`shred` writes Avro or Parquet; for other formats, use `convert`".into(),
            ));
        }
        let sink = match brokers(&self.target) {
            Some(_) if matches!(self.format, Format::Parquet) => {
                return Err(Error::Refused("`--format parquet` is for files, and TARGET is Kafka".into()));
            }
            Some(brokers) => self.kafka_sink(brokers, for_printing)?,
            None if self.target.contains("://") || brokers(self.target.trim_end_matches('/')).is_some() => {
                return Err(Error::Refused(
                    "TARGET looks like an address, but Kafka is `host:port` or `http(s)://host:port`; for files, begin it with ./".into(),
                ));
            }
            None => format!(
                "    files: {{ prefix: {}, count: {} }}\n    encode:\n      {}: {{ compression: snappy }}\n",
                path(&self.target)?,
                self.cores,
                self.format.name()
            ),
        };
        let (file, layout, cores) = (path(&self.file)?, path(&self.schema)?, self.cores);
        Ok(format!(
            "# Run with --threads {cores}
name: shred
source:
  file: {{ path: {file}, remember: false }}
decode:
  fixed_width: {{ layout: {layout} }}
sinks:
  out:
{sink}"
        ))
    }

    fn kafka_sink(&self, brokers: &str, for_printing: bool) -> Result<String> {
        let id: u32 =
            self.schema_id.parse().map_err(|_| Error::Refused("SCHEMA_ID must be a whole number".into()))?;
        let url = if self.registry.contains("://") {
            self.registry.clone()
        } else {
            format!("http://{}", self.registry)
        };
        let registry =
            match url::Url::parse(&url).ok().filter(|parsed| for_printing && parsed.password().is_some()) {
                Some(_) => "\"${REGISTRY_URL}\"".to_owned(),
                None => quote(&url),
            };
        let (brokers, topic) = (quote(brokers), quote(&self.topic));
        Ok(format!(
            "    kafka:
      brokers: {brokers}
      topic: {topic}
      key: \"'string'\"
      key_encode:
        avro: {{ registry: {registry} }}
      partition: round_robin
    encode:
      avro: {{ registry: {registry}, use: {id}, exact: true }}
"
        ))
    }
}

/// As in shredder, the scheme only marks the target as Kafka: `https` does not turn on TLS.
fn brokers(target: &str) -> Option<&str> {
    if let Some(rest) = target.strip_prefix("http://").or(target.strip_prefix("https://")) {
        return Some(rest.trim_end_matches('/'));
    }
    let is_address = |address: &str| {
        address.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
        })
    };
    target.split(',').all(is_address).then_some(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_are_kafka() {
        assert_eq!(brokers("kafka.example:9092"), Some("kafka.example:9092"));
        assert_eq!(brokers("https://a.example:1/"), Some("a.example:1"));
        assert_eq!(brokers("a.example:1,[::1]:2"), Some("a.example:1,[::1]:2"));
        for prefix in ["out", "/tmp/out", "./a:1", "out:part", "httpdump"] {
            assert_eq!(brokers(prefix), None, "{prefix}");
        }
    }
}
