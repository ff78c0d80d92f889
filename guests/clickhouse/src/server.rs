//! Requests to the HTTP interface, failing over between its endpoints.

use std::collections::HashMap;
use std::rc::Rc;

use cofferdam_sdk::host::{self, Level, Request};
use cofferdam_sdk::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::options::{Compression, Options};
use crate::reply::{Cause, Failure, claims_success};
use crate::sql::literal;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
/// Proxies limit a URL to about 8 KiB, so a longer statement goes into the body.
const MAX_STATEMENT_IN_URL: usize = 2000;

const TOKEN: &str = "insert_deduplication_token";
const CONVERSION: &str = "input_format_native_allow_types_conversion";
const NULL_AS_DEFAULT: &str = "input_format_null_as_default";
const TIME_TYPES: &str = "enable_time_time64_type";
const NULLABLE_TUPLES: &str = "allow_experimental_nullable_tuple_type";

/// Each is sent only to a server that knows it, and only if the user has not set it.
const INSERT_SETTINGS: [(&str, &str); 8] = [
    // The reply must mean that the rows are stored.
    ("async_insert", "0"),
    ("wait_for_async_insert", "1"),
    ("insert_distributed_sync", "1"),
    // A block that no longer matches the table must fail.
    (CONVERSION, "0"),
    ("input_format_skip_unknown_fields", "0"),
    ("input_format_defaults_for_omitted_fields", "1"),
    // In a JSON column, text that looks like a date must stay as it is.
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
];
/// The same, for `delivery: exactly_once`.
pub const ONCE_SETTINGS: [(&str, &str); 5] = [
    // A user's profile may have turned these off.
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    // An insert that is refused goes again in halves, so none of its blocks or partitions may have been stored.
    ("min_insert_block_size_rows", "1000000000"),
    ("min_insert_block_size_bytes", "4000000000"),
    ("max_insert_delayed_streams_for_parallel_write", "1000"),
];
const DDL_SETTINGS: [(&str, &str); 1] = [("flatten_nested", "0")];

/// The settings that a server knows, among those that matter here, with their values.
pub struct Features(HashMap<String, String>);

impl Features {
    pub fn tokens(&self) -> bool {
        self.0.contains_key(TOKEN)
    }

    /// Whether a null in a Native block can stand for the column's default. It came with that other setting.
    pub fn null_as_default(&self) -> bool {
        self.0.contains_key(CONVERSION)
    }

    pub fn time_types(&self) -> bool {
        self.is_on(TIME_TYPES)
    }

    pub fn nullable_tuples(&self) -> bool {
        self.is_on(NULLABLE_TUPLES)
    }

    fn is_on(&self, setting: &str) -> bool {
        self.0.get(setting).is_some_and(|value| value == "1")
    }
}

pub struct Insertion<'a> {
    pub statement: &'a str,
    pub token: &'a str,
    pub nulls_are_defaults: bool,
    pub compression: Compression,
    pub body: &'a [&'a [u8]],
}

pub struct Server {
    endpoints: Vec<Endpoint>,
    /// The one that answered last.
    current: usize,
    once_settings: &'static [(&'static str, &'static str)],
}

struct Endpoint {
    url: String,
    /// The user's.
    settings: Vec<(String, String)>,
    features: Option<Rc<Features>>,
}

type Answer<T> = Result<T, Failure>;

fn room_for(query: &str) -> (String, String) {
    ("max_query_size".into(), (query.len() + 1024).to_string())
}

fn is_empty(reply: &[u8]) -> Option<()> {
    reply.trim_ascii().is_empty().then_some(())
}

impl Server {
    pub fn new(options: &Options) -> Self {
        let settings: Vec<_> =
            options.settings.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
        let endpoint =
            |url: &String| Endpoint { url: url.clone(), settings: settings.clone(), features: None };
        let once_settings: &[_] = if options.exactly_once.0 { &ONCE_SETTINGS } else { &[] };
        Self { endpoints: options.url.0.iter().map(endpoint).collect(), current: 0, once_settings }
    }

    /// Checks the credentials and the user's settings.
    pub fn greet(&mut self) -> Result<()> {
        let refused = |failure: Failure| failure.into_first_error("cannot connect to ClickHouse");
        if !self.on_any(Endpoint::features).map_err(refused)?.tokens() {
            let warning =
                "this server predates deduplication tokens, so a repeated insert may be stored twice";
            host::log(Level::Warn, warning);
        }
        let tried = self.on_any(|endpoint| endpoint.select("SELECT 'ok'", &endpoint.settings));
        tried.map(drop).map_err(|failure| match failure.cause {
            Cause::Outage => refused(failure),
            _ => Error::bad_option("settings", failure),
        })
    }

    pub fn features(&mut self) -> Result<Rc<Features>> {
        self.on_any(Endpoint::features).map_err(|failure| failure.into_error("cannot query ClickHouse"))
    }

    /// For a query whose columns are all text.
    pub fn select(&mut self, query: &str) -> Answer<Vec<Vec<String>>> {
        self.on_any(|endpoint| endpoint.select(query, &[]))
    }

    /// As [`Self::select`], for a query that holds rows.
    pub fn select_long(&mut self, query: &str) -> Answer<Vec<Vec<String>>> {
        self.on_any(|endpoint| endpoint.select(query, &[&endpoint.settings[..], &[room_for(query)]].concat()))
    }

    /// For an `INSERT ... SELECT` that holds its rows.
    pub fn insert_selected(&mut self, statement: &str, token: &str) -> Answer<()> {
        let settings = [&INSERT_SETTINGS[..], self.once_settings, &[(TOKEN, token)]].concat();
        self.on_any(|endpoint| {
            let mut parameters = endpoint.settings_with(&settings)?;
            parameters.push(room_for(statement));
            endpoint.post(&parameters, Vec::new(), statement.into(), is_empty)
        })
    }

    /// For a query that names its format. `read` gives `None` for a reply that is not in it.
    pub fn fetch<T>(&mut self, query: &str, read: impl Fn(&[u8]) -> Option<T>) -> Answer<T> {
        self.on_any(|endpoint| endpoint.post(&[], Vec::new(), query.into(), &read))
    }

    pub fn execute(&mut self, statement: &str) -> Answer<()> {
        self.on_any(|endpoint| {
            let parameters = endpoint.settings_with(&DDL_SETTINGS)?;
            // A Replicated database answers with a row for each replica.
            let done = |body: &[u8]| (!String::from_utf8_lossy(body).contains("Exception")).then_some(());
            endpoint.post(&parameters, Vec::new(), statement.into(), done)
        })
    }

    pub fn insert(&mut self, insertion: &Insertion) -> Answer<()> {
        let Insertion { statement, token, nulls_are_defaults, compression, body } = *insertion;
        let own = [(TOKEN, token), (NULL_AS_DEFAULT, if nulls_are_defaults { "1" } else { "0" })];
        let settings = [&INSERT_SETTINGS[..], self.once_settings, &own].concat();
        self.on_any(|endpoint| {
            let mut parameters = endpoint.settings_with(&settings)?;
            let (mut headers, mut head) = (Vec::new(), Vec::new());
            match compression {
                Compression::Lz4 | Compression::Zstd => parameters.push(("decompress".into(), "1".into())),
                Compression::Gzip => headers.push(("content-encoding".into(), "gzip".into())),
                Compression::None => {}
            }
            if statement.len() <= MAX_STATEMENT_IN_URL {
                parameters.push(("query".into(), statement.into()));
            } else {
                head = compression.pack(format!("{statement}\n").as_bytes())?;
            }
            let body = [&[head.as_slice()], body].concat().concat();
            endpoint.post(&parameters, headers, body, is_empty)
        })
    }

    /// Tries each endpoint once, and stays with the first that is in service.
    fn on_any<T>(&mut self, mut ask: impl FnMut(&mut Endpoint) -> Answer<T>) -> Answer<T> {
        let mut outages: Vec<Failure> = Vec::new();
        loop {
            let endpoint = &mut self.endpoints[self.current];
            match ask(endpoint) {
                Err(failure) if matches!(failure.cause, Cause::Outage | Cause::Denied) => {
                    outages.push(failure)
                }
                answer => {
                    for outage in outages {
                        host::log(Level::Warn, &format!("{outage}; using {} instead", endpoint.url));
                    }
                    return answer;
                }
            }
            self.current = (self.current + 1) % self.endpoints.len();
            if outages.len() == self.endpoints.len() {
                let message = outages.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
                // A server's own answer says more than another's silence.
                let telling = outages.iter().position(|outage| outage.code.is_some()).unwrap_or(0);
                return Err(Failure { message, ..outages.swap_remove(telling) });
            }
        }
    }
}

impl Endpoint {
    fn features(&mut self) -> Answer<Rc<Features>> {
        if let Some(features) = &self.features {
            return Ok(features.clone());
        }
        let sent = INSERT_SETTINGS.iter().chain(&ONCE_SETTINGS).chain(&DDL_SETTINGS).map(|(name, _)| *name);
        let names: Vec<_> =
            sent.chain([TOKEN, NULL_AS_DEFAULT, TIME_TYPES, NULLABLE_TUPLES]).map(literal).collect();
        let query = format!("SELECT name, value FROM system.settings WHERE name IN ({})", names.join(", "));
        let rows = self.select(&query, &[])?.into_iter().filter_map(|row| <[String; 2]>::try_from(row).ok());
        let mut known: HashMap<_, _> = rows.map(Into::into).collect();
        for (name, value) in &self.settings {
            known.entry(name.clone()).and_modify(|known| known.clone_from(value));
        }
        Ok(self.features.insert(Features(known).into()).clone())
    }

    fn settings_with(&mut self, own: &[(&str, &str)]) -> Answer<Vec<(String, String)>> {
        let features = self.features()?;
        let applies =
            |name: &str| features.0.contains_key(name) && self.settings.iter().all(|set| set.0 != name);
        let own =
            own.iter().filter(|(name, _)| applies(name)).map(|&(name, value)| (name.into(), value.into()));
        Ok(own.chain(self.settings.clone()).collect())
    }

    /// The answer is JSON, in which a reply that was cut short cannot pass for a shorter one.
    fn select(&self, query: &str, settings: &[(String, String)]) -> Answer<Vec<Vec<String>>> {
        #[derive(Deserialize)]
        struct Rows {
            data: Vec<Vec<String>>,
            exception: Option<String>,
        }
        self.post(settings, Vec::new(), format!("{query} FORMAT JSONCompact").into(), |body| {
            let rows: Rows = serde_json::from_slice(body).ok()?;
            rows.exception.is_none().then_some(rows.data)
        })
    }

    fn post<T>(
        &self,
        parameters: &[(String, String)],
        headers: Vec<(String, String)>,
        body: Vec<u8>,
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> Answer<T> {
        let mut url = format!("{}?wait_end_of_query=1", self.url);
        for (name, value) in parameters {
            url += &format!("&{name}={}", utf8_percent_encode(value, ESCAPED));
        }
        let response = host::http(Request { method: "POST".into(), url, headers, body })?;
        let answer = if claims_success(&response) { read(&response.body) } else { None };
        answer.ok_or_else(|| Failure::of(&self.url, &response))
    }
}
