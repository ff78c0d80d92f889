//! A client of Confluent's schema registry API, for one stage.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytesize::ByteSize;
use cofferdam_data::Error;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::http::{Http, Request, Response};
use super::{Access, Reply};
use crate::spec::{Allow, Limits};
use crate::terminal::one_line;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// The registry's own codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];
const MAX_REFERENCES: usize = 1000;
const MAX_CACHE_BYTES: usize = 32 << 20;

#[derive(Debug, Clone)]
pub struct Registered {
    pub id: u32,
    pub format: String,
    pub text: String,
    /// Names and texts, each before whatever needs it.
    pub references: Vec<(String, String)>,
}

/// By id: all that the registry holds, for a run without the network.
pub type GivenSchemas = HashMap<u32, Registered>;

#[derive(Deserialize)]
struct Stored {
    id: Option<u32>,
    schema: String,
    #[serde(rename = "schemaType")]
    format: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

impl Stored {
    /// Roughly, in bytes.
    fn size(&self) -> usize {
        let of_reference =
            |other: &Reference| size_of::<Reference>() + other.name.len() + other.subject.len();
        self.schema.len() + self.references.iter().map(of_reference).sum::<usize>()
    }
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Identified {
    id: u32,
}

#[derive(Deserialize)]
struct Complaint {
    error_code: u32,
    #[serde(default)]
    message: String,
}

pub struct Registry {
    base: Url,
    http: Http,
    access: Access,
    /// Answers by request. `latest` is among them, so that all of a stage's instances agree on it.
    answers: Mutex<Answers>,
    given: Option<Arc<GivenSchemas>>,
}

#[derive(Default)]
struct Answers {
    /// By the URL, and the digest of the body.
    by_request: HashMap<(String, [u8; 32]), Arc<[u8]>>,
    bytes: usize,
}

impl Registry {
    /// The first of `allow.hosts` is the registry.
    pub fn new(
        mut allow: Allow,
        limits: Limits,
        access: Access,
        given: Option<Arc<GivenSchemas>>,
    ) -> Option<Self> {
        let base = allow.hosts.first()?.clone();
        // Subjects are escaped here, so the guard on paths would only refuse odd but honest names.
        allow.hosts[0].set_path("");
        Some(Self { base, http: Http::new(allow, limits, access), access, answers: Mutex::default(), given })
    }

    /// Whether anything answers at the address, and takes the credentials.
    pub async fn probe(&self) -> Reply<()> {
        match self.send(self.url(&["schemas", "types"])?, Vec::new()).await?.status {
            401 => Err(Error::fatal(format!(
                "the schema registry at {} answers 401; check its `auth`",
                self.base
            ))),
            _ => Ok(()),
        }
    }

    pub async fn by_id(&self, id: u32) -> Reply<Option<Registered>> {
        if let Some(given) = &self.given {
            return Ok(given.get(&id).cloned());
        }
        // The registry's ids are signed, and it answers a larger one as it does a wrong path.
        if i32::try_from(id).is_err() {
            return Ok(None);
        }
        match self.ask(self.url(&["schemas", "ids", &id.to_string()])?, Vec::new()).await? {
            Some(stored) => self.with_references(id, stored).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn latest(&self, subject: &str) -> Reply<Option<Registered>> {
        let Some(stored) =
            self.ask::<Stored>(self.url(&["subjects", subject, "versions", "latest"])?, Vec::new()).await?
        else {
            return Ok(None);
        };
        let id = stored.id.ok_or_else(|| Error::fatal(format!("the registry gave no id for `{subject}`")))?;
        self.with_references(id, stored).await.map(Some)
    }

    pub async fn look_up(&self, subject: &str, format: &str, text: &str) -> Reply<Option<u32>> {
        let found =
            self.ask::<Identified>(self.url(&["subjects", subject])?, submission(format, text)).await?;
        Ok(found.map(|found| found.id))
    }

    pub async fn register(&self, subject: &str, format: &str, text: &str) -> Reply<u32> {
        if self.access == Access::ReadOnly {
            return Ok(self.look_up(subject, format, text).await?.unwrap_or(0));
        }
        let added = self
            .ask::<Identified>(self.url(&["subjects", subject, "versions"])?, submission(format, text))
            .await?;
        added
            .map(|added| added.id)
            .ok_or_else(|| Error::fatal(format!("the registry will not add to `{subject}`")))
    }

    /// Walks the references depth first, so that each comes after those that it needs.
    async fn with_references(&self, id: u32, root: Stored) -> Reply<Registered> {
        let (mut references, mut seen) = (Vec::new(), HashSet::new());
        let (mut bytes, limit) = (root.size(), self.http.gate.limits.max_response);
        let mut path = vec![(None, root.references.into_iter())];
        while let Some((_, unvisited)) = path.last_mut() {
            let Some(Reference { name, subject, version }) = unvisited.next() else {
                references.extend(path.pop().and_then(|(finished, _)| finished));
                continue;
            };
            if !seen.insert(name.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Err(Error::fatal(format!("schema {id} refers to more than {MAX_REFERENCES} others")));
            }
            let missing = || {
                Error::fatal(format!(
                    "schema {id} refers to version {version} of `{subject}`, which the registry lacks"
                ))
            };
            // Old messages still need a version that has been deleted softly.
            let url = self.url(&["subjects", &subject, "versions", &version.to_string()])? + "?deleted=true";
            let stored: Stored = self.ask(url, Vec::new()).await?.ok_or_else(missing)?;
            bytes += stored.size();
            if bytes > limit {
                let limit = ByteSize(limit as u64);
                return Err(Error::fatal(format!(
                    "schema {id} and those it refers to are larger than `limits.max_response`, {limit}"
                )));
            }
            path.push((Some((name, stored.schema)), stored.references.into_iter()));
        }
        Ok(Registered {
            id,
            format: root.format.unwrap_or_else(|| "AVRO".into()),
            text: root.schema,
            references,
        })
    }

    /// A POST if there is a body, else a GET.
    async fn ask<T: DeserializeOwned>(&self, url: String, body: Vec<u8>) -> Reply<Option<T>> {
        let request = (url, Sha256::digest(&body).into());
        let cached = self.answers.lock().by_request.get(&request).cloned();
        if let Some(answer) = cached.and_then(|answer| serde_json::from_slice(&answer).ok()) {
            return Ok(Some(answer));
        }
        let Response { status, body, .. } = self.send(request.0.clone(), body).await?;
        if let (200..300, Ok(answer)) = (status, serde_json::from_slice(&body)) {
            self.answers.lock().remember(request, body);
            return Ok(Some(answer));
        }
        let answers = format!("the schema registry at {} answers {status}", self.base);
        let said = |complaint: Complaint| one_line(&self.http.redact(&complaint.message), 500);
        match (status, serde_json::from_slice::<Complaint>(&body)) {
            (404, Ok(complaint)) if NOT_FOUND.contains(&complaint.error_code) => Ok(None),
            (400 | 409 | 422, Ok(complaint)) => Err(Error::fatal(format!("{answers}: {}", said(complaint)))),
            (401 | 403, _) => Err(Error::retry(format!("{answers}; check its `auth`"))),
            (_, Ok(complaint)) => Err(Error::retry(format!("{answers}: {}", said(complaint)))),
            (_, Err(_)) => Err(Error::retry(format!("{answers} with something other than its JSON"))),
        }
    }

    fn url(&self, segments: &[&str]) -> Reply<String> {
        if segments.iter().any(|segment| matches!(*segment, "" | "." | "..")) {
            return Err(Error::fatal("a subject cannot be empty, `.` or `..`"));
        }
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| Error::fatal("the registry's URL has no path"))?
            .pop_if_empty()
            .extend(segments);
        Ok(url.into())
    }

    async fn send(&self, url: String, body: Vec<u8>) -> Reply<Response> {
        let method = if body.is_empty() { "GET" } else { "POST" };
        let headers = vec![
            ("accept".into(), format!("{MEDIA_TYPE}, application/json")),
            ("content-type".into(), MEDIA_TYPE.into()),
        ];
        Ok(self.http.send(Request { method: method.into(), url, headers, body }).await?)
    }
}

impl Answers {
    fn remember(&mut self, request: (String, [u8; 32]), answer: Vec<u8>) {
        let bytes = request.0.len() + request.1.len() + answer.len();
        if self.bytes + bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += bytes;
        self.by_request.insert(request, answer.into());
    }
}

fn submission(format: &str, text: &str) -> Vec<u8> {
    // Registries from before Protobuf refuse the field, and Avro is the default.
    let body = if format == "AVRO" {
        json!({ "schema": text })
    } else {
        json!({ "schema": text, "schemaType": format })
    };
    body.to_string().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One that has been told that schema 1 refers to two others, of 600 bytes each.
    fn registry(max_response: usize) -> Registry {
        let allow = Allow { hosts: vec!["http://registry.example".parse().unwrap()], ..Allow::default() };
        let limits = Limits { max_response, ..Limits::default() };
        let registry = Registry::new(allow, limits, Access::Offline, None).unwrap();
        let references = ["a", "b"].map(|name| json!({ "name": name, "subject": name, "version": 1 }));
        for (path, answer) in [
            ("schemas/ids/1", json!({ "schema": "root", "references": references })),
            ("subjects/a/versions/1?deleted=true", json!({ "schema": "a".repeat(600) })),
            ("subjects/b/versions/1?deleted=true", json!({ "schema": "b".repeat(600) })),
        ] {
            let request = (format!("http://registry.example/{path}"), Sha256::digest([]).into());
            registry.answers.lock().remember(request, answer.to_string().into_bytes());
        }
        registry
    }

    #[tokio::test]
    async fn a_schema_and_its_references_share_one_limit() {
        assert_eq!(registry(2000).by_id(1).await.unwrap().unwrap().references.len(), 2);
        let refusal = registry(1000).by_id(1).await.unwrap_err();
        assert!(refusal.to_string().contains("limits.max_response"), "{refusal}");
    }
}
