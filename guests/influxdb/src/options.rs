//! The sink's options.

use cofferdam_sdk::bulk::InexactNumbers;
use cofferdam_sdk::{Endpoints, Error, Password, Result, Secret, Tls, Username};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The server.
    pub url: Endpoints,
    /// The write API: `v1` is `/write`, `v2` is `/api/v2/write`, and `v3` is `/api/v3/write_lp`.
    /// Default: `v2` with `bucket`, else `v1`.
    api: Option<Api>,
    /// The user for basic authentication. The host keeps it from the connector.
    username: Option<Username>,
    /// That user's password. The host keeps it from the connector.
    password: Option<Password>,
    /// An API token, in place of `username` and `password`. It is read at the start.
    pub token: Option<Secret>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
    /// For `v1`, where it must exist, and `v3`. It may hold `{_topic}`.
    pub database: Option<String>,
    /// For `v1`: the retention policy. Default: the database's default.
    pub retention_policy: Option<String>,
    /// For `v2`: the organisation.
    pub org: Option<String>,
    /// For `v2`: the bucket.
    pub bucket: Option<String>,
    /// The measurement of every point. It may hold `{_topic}`.
    pub measurement: Option<String>,
    /// The column that names each point's measurement, in place of `measurement`.
    pub measurement_column: Option<String>,
    /// The columns that are tags.
    #[serde(default)]
    pub tags: Vec<String>,
    /// The columns that are fields. With it, a column that no option names is left out. Default: all the
    /// other columns.
    pub fields: Option<Vec<String>>,
    /// The column with the point's time. For the message's time, add `_timestamp AS at` in a transform.
    pub time: String,
    /// For a `time` column of integers: `s`, `ms`, `us` or `ns` since 1970.
    pub time_unit: Option<Unit>,
    /// For a row with the series and time of an earlier one: `reject` it, which the sink can do only within
    /// one write, or let it `overwrite` that one. Default: `reject`.
    #[serde(default)]
    pub duplicates: Duplicates,
    /// For a field that is NaN or infinite: `reject` its row, or `omit` the field. Default: `reject`.
    #[serde(default)]
    pub non_finite: NonFinite,
    /// For a decimal that a float would round: `reject` its row, or `allow` the nearest float.
    /// Default: `reject`.
    #[serde(default)]
    pub inexact_numbers: InexactNumbers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    V1,
    V2,
    V3,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duplicates {
    #[default]
    Reject,
    Overwrite,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NonFinite {
    #[default]
    Reject,
    Omit,
}

impl Options {
    pub fn api(&self) -> Api {
        self.api.unwrap_or(if self.bucket.is_some() { Api::V2 } else { Api::V1 })
    }

    pub fn check(&self) -> Result<()> {
        self.check_destination()?;
        let (option, message) = if self.url.0.len() > 1 {
            ("url", "give one URL")
        } else if self.token.is_some() && (self.username.is_some() || self.password.is_some()) {
            ("token", "give either `token`, or `username` and `password`")
        } else if self.measurement.is_some() == self.measurement_column.is_some() {
            ("measurement", "give either `measurement` or `measurement_column`")
        } else if self.fields.as_ref().is_some_and(Vec::is_empty) {
            ("fields", "a point needs at least one field")
        } else {
            return self.check_columns();
        };
        Err(Error::bad_option(option, message))
    }

    fn check_destination(&self) -> Result<()> {
        let (api, needed, optional): (_, &[&str], _) = match self.api() {
            Api::V1 => ("v1", &["database"], Some("retention_policy")),
            Api::V2 => ("v2", &["org", "bucket"], None),
            Api::V3 => ("v3", &["database"], None),
        };
        let given = [
            ("database", &self.database),
            ("retention_policy", &self.retention_policy),
            ("org", &self.org),
            ("bucket", &self.bucket),
        ];
        for (option, value) in given {
            let fault = match (value.as_deref(), needed.contains(&option)) {
                (None | Some(""), true) => "needs",
                (Some(_), false) if optional != Some(option) => "takes no",
                _ => continue,
            };
            return Err(Error::bad_option(option, format!("the {api} API {fault} `{option}`")));
        }
        Ok(())
    }

    fn check_columns(&self) -> Result<()> {
        let tags = self.tags.iter().map(|name| ("tags", name));
        let named = Vec::from_iter(tags.chain(self.fields.iter().flatten().map(|name| ("fields", name))));
        for (at, (option, name)) in named.iter().enumerate() {
            if named[..at].iter().any(|(_, earlier)| earlier == name) {
                return Err(Error::bad_option(
                    option,
                    format!("`{name}` is named twice in `tags` and `fields`"),
                ));
            }
        }
        Ok(())
    }
}
