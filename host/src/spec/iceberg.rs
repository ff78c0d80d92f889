//! An Iceberg table: its catalog, its name, and how the sink may change it.

use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use iceberg::spec::Transform;
use regex_lite::Regex;
use url::Url;

use super::access::{Tls, read_url};
use super::diagnostic::Place;
use super::location::{Location, Properties, Service, read_properties};
use super::node::{Key, Node, Read, Table};
use super::scalar::Secret;
use super::stage::StageSpec;

/// The options that only a table has.
pub(super) const TABLE_KEYS: [&str; 4] = ["table", "catalog", "schema_changes", "expire_snapshots_after"];
const REST_KEYS: [&str; 5] = ["rest", "warehouse", "token", "oauth2", "tls"];
const ANY_SERVICE: [Service; 3] = [Service::S3, Service::Google, Service::Azure];

#[derive(Debug, Clone)]
pub struct IcebergSpec {
    pub table: TableSpec,
    /// For a table that is created.
    pub partition_by: Vec<PartitionSpec>,
    pub schema_changes: SchemaChanges,
    pub expire_after: Option<Duration>,
}

#[derive(Debug, Clone)]
pub struct TableSpec {
    pub catalog: CatalogSpec,
    pub namespace: Vec<String>,
    pub name: String,
    /// For the store that holds its files.
    pub properties: Properties,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub enum CatalogSpec {
    /// In this folder.
    Embedded(PathBuf),
    Rest(Box<RestSpec>),
}

#[derive(Debug, Clone)]
pub struct RestSpec {
    pub url: Url,
    pub warehouse: Option<String>,
    pub login: Option<Login>,
    pub tls: Tls,
    /// Where a new table goes, unless that is left to the catalog.
    pub root: Option<Location>,
}

#[derive(Debug, Clone)]
pub enum Login {
    Token(Secret),
    Oauth2 { token_url: Option<Url>, client_id: Secret, client_secret: Secret, scope: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchemaChanges {
    Fail,
    AddColumns,
    Ignore,
}

#[derive(Debug, Clone)]
pub struct PartitionSpec {
    pub column: String,
    pub transform: Transform,
    pub name: String,
    pub place: Place,
}

/// `verify_via`: the table in which a service shows what a sink has sent it.
#[derive(Debug, Clone)]
pub struct VerifySpec {
    pub table: TableSpec,
    /// How long a write may take to appear.
    pub timeout: Duration,
}

impl IcebergSpec {
    pub(super) fn read(options: Table) -> Read<Self> {
        let (url, properties) = (options.get("url"), options.get("properties"));
        let table = match options.get("catalog") {
            Some(catalog) => {
                let root = url.map(|url| Location::read(url, None)).transpose()?;
                let rest = RestSpec { root, ..RestSpec::read(catalog.table(&REST_KEYS)?)? };
                TableSpec::read(options, CatalogSpec::Rest(Box::new(rest)))?
            }
            None => match Location::read(options.require("url")?, properties)? {
                Location::Local(folder) => TableSpec::read(options, CatalogSpec::Embedded(folder))?,
                Location::Remote(_) => {
                    let message = "the embedded catalog needs a local `url`; for an object store, add `catalog: { rest: URL }`";
                    return Err(options.require("url")?.error(message));
                }
            },
        };
        let changes = [
            ("fail", SchemaChanges::Fail),
            ("add_columns", SchemaChanges::AddColumns),
            ("ignore", SchemaChanges::Ignore),
        ];
        Ok(Self {
            table,
            partition_by: options
                .items("partition_by")
                .iter()
                .map(PartitionSpec::read)
                .collect::<Read<_>>()?,
            schema_changes: options
                .optional("schema_changes", |node| node.choice(&changes))?
                .unwrap_or(SchemaChanges::Fail),
            expire_after: options.optional("expire_snapshots_after", Node::duration)?,
        })
    }
}

impl TableSpec {
    fn read(options: Table, catalog: CatalogSpec) -> Read<Self> {
        let node = options.require("table")?;
        let mut namespace: Vec<String> = node.name()?.split('.').map(str::to_owned).collect();
        // The parts name folders, and stand in URLs.
        let is_plain = |part: &String| {
            (1..=200).contains(&part.len())
                && part.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
        };
        let name = namespace.pop().filter(|name| is_plain(name) && namespace.iter().all(is_plain));
        let name = name
            .ok_or_else(|| node.expected("`NAMESPACE.TABLE` or `TABLE`, of letters, digits, `_` and `-`"))?;
        if namespace.is_empty() {
            namespace.push("default".to_owned());
        }
        let properties = read_properties(options.get("properties"), &ANY_SERVICE)?;
        Ok(Self { catalog, namespace, name, properties, place: node.place.clone() })
    }

    /// The stage that reads its data files.
    pub fn decode(&self) -> StageSpec {
        StageSpec::implied(Key { name: "parquet".to_owned(), place: self.place.clone() }, Vec::new())
    }
}

impl fmt::Display for TableSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {}.{} ", self.namespace.join("."), self.name)?;
        match &self.catalog {
            CatalogSpec::Embedded(folder) => write!(f, "in {}", folder.display()),
            CatalogSpec::Rest(rest) => write!(f, "at {}", rest.url.as_str().trim_end_matches('/')),
        }
    }
}

impl RestSpec {
    fn read(table: Table) -> Read<Self> {
        let login = match (table.get("token"), table.get("oauth2")) {
            (Some(_), Some(second)) => return Err(second.error("give either `token` or `oauth2`")),
            (Some(token), None) => Some(Login::Token(token.secret()?)),
            (None, Some(oauth2)) => {
                let oauth2 = oauth2.table(&["token_url", "client_id", "client_secret", "scope"])?;
                Some(Login::Oauth2 {
                    token_url: oauth2.optional("token_url", bare_url)?,
                    client_id: oauth2.require("client_id")?.secret()?,
                    client_secret: oauth2.require("client_secret")?.secret()?,
                    scope: oauth2.optional("scope", Node::name)?.unwrap_or_else(|| "catalog".to_owned()),
                })
            }
            (None, None) => None,
        };
        Ok(Self {
            url: bare_url(table.require("rest")?)?,
            warehouse: table.optional("warehouse", Node::name)?,
            login,
            tls: table.optional("tls", Tls::read)?.unwrap_or_default(),
            root: None,
        })
    }
}

fn bare_url(node: &Node) -> Read<Url> {
    match read_url(node)? {
        (url, None) => Ok(url),
        (_, Some(_)) => Err(node.error("put the credentials under `oauth2` or `token`")),
    }
}

impl PartitionSpec {
    fn read(node: &Node) -> Read<Self> {
        static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let call = r"(?<transform>\w+)\s*\(\s*(?:(?<first>\d+)\s*,\s*)?(?<argument>[^(),]+?)\s*(?:,\s*(?<last>\d+)\s*)?\)";
            Regex::new(&format!(r"^(?:{call}|(?<column>[^(),]+?))(?:\s+(?i:as)\s+(?<name>\w+))?$")).ok()
        });
        let expected = || {
            node.expected(
                "a column, or one of `year(COLUMN)`, `month(COLUMN)`, `day(COLUMN)`, `hour(COLUMN)`, `bucket(16, COLUMN)` \
                 and `truncate(4, COLUMN)`; within [ ], put those with a comma in quotes",
            )
        };
        let text = node.name()?;
        let parts = FORM.as_ref().and_then(|form| form.captures(text.trim())).ok_or_else(expected)?;
        let part = |name| parts.name(name).map(|part| part.as_str());
        let number = part("first")
            .or(part("last"))
            .map(|digits| digits.parse::<i32>().ok().and_then(|number| u32::try_from(number).ok()));
        let function = part("transform").unwrap_or("identity").to_ascii_lowercase();
        let (transform, suffix) = match (function.trim_end_matches('s'), number) {
            ("identity", None) => (Transform::Identity, ""),
            ("year", None) => (Transform::Year, "_year"),
            ("month", None) => (Transform::Month, "_month"),
            ("day", None) => (Transform::Day, "_day"),
            ("hour", None) => (Transform::Hour, "_hour"),
            ("bucket", Some(Some(count @ 1..))) => (Transform::Bucket(count), "_bucket"),
            ("truncate", Some(Some(width @ 1..))) => (Transform::Truncate(width), "_trunc"),
            _ => return Err(expected()),
        };
        let column = part("argument").or(part("column")).unwrap_or_default().trim_matches('"').to_owned();
        let name = part("name").map_or_else(
            || format!("{}{suffix}", column.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")),
            str::to_owned,
        );
        Ok(Self { column, transform, name, place: node.place.clone() })
    }
}

impl VerifySpec {
    pub(super) fn read(node: &Node) -> Read<Self> {
        let options = node.table(&[&REST_KEYS[..], &["table", "properties", "timeout"]].concat())?;
        Ok(Self {
            table: TableSpec::read(options, CatalogSpec::Rest(Box::new(RestSpec::read(options)?)))?,
            timeout: options.optional("timeout", Node::duration)?.unwrap_or(Duration::from_secs(600)),
        })
    }
}
