//! The settings and credentials that a REST catalog gives with a table, for the store that holds its files.

use std::collections::BTreeMap;

use serde_json::Value;

use super::rest::RENEWED_AT;
use crate::flow::now_millis;
use crate::spec::{Remote, Service};

/// A clock that is ahead of the catalog's must not make every request load the table.
const MIN_LIFE_MILLIS: i64 = 1000;

type Config = BTreeMap<String, String>;

pub struct Vended {
    /// By the prefix that each is for, the shortest first.
    configs: Vec<(String, Config)>,
    renew_at: Option<i64>,
}

impl Vended {
    pub fn read(table: &Value) -> Self {
        let config = |of: &Value| -> Config {
            let entries = of["config"].as_object().into_iter().flatten();
            entries.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
        };
        let credentials = table["storage-credentials"].as_array().into_iter().flatten();
        let credentials =
            credentials.map(|entry| (entry["prefix"].as_str().unwrap_or_default().to_owned(), config(entry)));
        let mut configs: Vec<_> = [(String::new(), config(table))].into_iter().chain(credentials).collect();
        configs.sort_by_key(|(prefix, _)| prefix.len());
        let expiries = configs
            .iter()
            .flat_map(|(_, config)| config)
            .filter(|(name, _)| name.contains("token-expires-at"));
        let (now, expiry) =
            (now_millis(), expiries.filter_map(|(_, millis)| millis.parse::<i64>().ok()).min());
        let renew_at = expiry.map(|expiry| {
            now.saturating_add(((expiry.saturating_sub(now) as f64 * RENEWED_AT) as i64).max(MIN_LIFE_MILLIS))
        });
        Self { configs, renew_at }
    }

    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| now_millis() >= at)
    }

    /// By the names of the `object_store` crate.
    pub fn settings(&self, remote: &Remote) -> Vec<(String, String)> {
        let location = format!("{remote}/");
        let fitting = self
            .configs
            .iter()
            .filter(|(prefix, _)| location.starts_with(prefix) || prefix.starts_with(&location));
        let translate = |(name, value): (&String, &String)| {
            let name = match (remote.service, name.as_str()) {
                (Service::S3, "s3.access-key-id") => "access_key_id",
                (Service::S3, "s3.secret-access-key") => "secret_access_key",
                (Service::S3, "s3.session-token") => "session_token",
                (Service::S3, "s3.endpoint") => "endpoint",
                (Service::S3, "s3.region" | "client.region") => "region",
                (Service::Google, "gcs.oauth2.token") => "bearer_token",
                (Service::Google, "gcs.service.host") => "base_url",
                (Service::Azure, name)
                    if name
                        .strip_prefix("adls.sas-token.")
                        .is_some_and(|host| remote.bucket.contains(&format!("@{host}"))) =>
                {
                    "sas_token"
                }
                _ => return None,
            };
            Some((name.to_owned(), value.clone()))
        };
        fitting.flat_map(|(_, config)| config).filter_map(translate).collect::<Config>().into_iter().collect()
    }
}
