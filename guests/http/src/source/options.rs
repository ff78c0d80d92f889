//! Where the pages are, and how each leads to the next.

use std::collections::BTreeMap;

use cofferdam_sdk::{Endpoints, Error, Password, Result, Tls, Username};
use url::Url;

use crate::address;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The first page. Later ones must lie under it, or in `allow.hosts`.
    url: Endpoints,
    /// The first page's query parameters.
    #[serde(default)]
    query: BTreeMap<String, String>,
    /// Sent with each request. Put credentials under `allow.auth`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// A JSON pointer to the list of records, such as `/data/items`. Without it, the reply is that list.
    #[serde(default)]
    pub records: String,
    /// How a page leads to the next: by the `link` header, by a `url` or a `token` in the reply, or by
    /// counting each `page` or an `offset`.
    #[serde(default)]
    pub paginate: Paginate,
    /// For `url` and `token`: a JSON pointer to that value in the reply.
    pub next: Option<String>,
    /// For `token`, `page` and `offset`: the query parameter that takes that value. Pages count from 1 and
    /// offsets from 0, unless `query` has the parameter.
    pub parameter: Option<String>,
    /// A JSON pointer to a boolean that is false on the last page, for an API that always names a next one.
    pub more: Option<String>,
    /// The user for basic authentication. The host keeps it from the connector.
    #[serde(rename = "username")]
    _username: Option<Username>,
    /// That user's password. The host keeps it from the connector.
    #[serde(rename = "password")]
    _password: Option<Password>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Paginate {
    /// The `Link` header's `rel="next"`.
    #[default]
    Link,
    /// A URL in the reply.
    Url,
    /// A value in the reply.
    Token,
    /// Pages are numbered, from 1 unless `query` says otherwise.
    Page,
    /// Records are numbered, from 0 unless `query` says otherwise.
    Offset,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        for (name, pointer) in
            [("records", Some(&self.records)), ("next", self.next.as_ref()), ("more", self.more.as_ref())]
        {
            if pointer.is_some_and(|pointer| !pointer.is_empty() && !pointer.starts_with('/')) {
                return Err(Error::bad_option(name, "a JSON pointer starts with `/`, as in `/data/items`"));
            }
        }
        let needs_next = matches!(self.paginate, Paginate::Url | Paginate::Token);
        let needs_parameter = matches!(self.paginate, Paginate::Token | Paginate::Page | Paginate::Offset);
        for (name, is_needed, given) in
            [("next", needs_next, &self.next), ("parameter", needs_parameter, &self.parameter)]
        {
            match (is_needed, given) {
                (true, None) => {
                    return Err(Error::bad_option("paginate", format!("this way also needs `{name}`")));
                }
                (false, Some(_)) => return Err(Error::bad_option(name, "this `paginate` has no use for it")),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn first_page(&self) -> Result<Url> {
        let mut query = self.query.clone();
        if let (Paginate::Page | Paginate::Offset, Some(parameter)) = (self.paginate, &self.parameter) {
            let usual = if self.paginate == Paginate::Page { "1" } else { "0" };
            let first = query.entry(parameter.clone()).or_insert(usual.into());
            first
                .parse::<u64>()
                .map_err(|_| Error::bad_option("query", format!("`{parameter}` must be a number")))?;
        }
        address(&self.url, &query)
    }
}
