//! What these jobs ask of a host.

use std::cell::RefCell;
use std::time::SystemTime;

use cofferdam_sdk::host::{self, Codec, Host, Registered, Request, Response};
use cofferdam_sdk::{Error, Result};
use serde_json::{Value, json};
use ureq::Agent;

struct Native {
    agent: Agent,
    registry: String,
    snappy: RefCell<(snap::raw::Encoder, Vec<u8>)>,
}

pub fn install(registry: &str) {
    let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let snappy = RefCell::new((snap::raw::Encoder::new(), Vec::new()));
    host::install(Native { agent, registry: registry.to_owned(), snappy });
}

impl Native {
    fn ask_registry(&self, request: Request) -> Result<Value> {
        serde_json::from_slice(&self.http(request)?.require_success()?.body).map_err(Error::fatal)
    }
}

impl Host for Native {
    fn compress(&self, codec: Codec, data: &[u8]) -> Result<Vec<u8>> {
        match codec {
            Codec::Lz4 => Ok(lz4_flex::block::compress(data)),
            Codec::Snappy => {
                let (encoder, scratch) = &mut *self.snappy.borrow_mut();
                scratch.resize(snap::raw::max_compress_len(data.len()).max(scratch.len()), 0);
                let length = encoder.compress(data, scratch).map_err(Error::fatal)?;
                Ok(scratch[..length].to_vec())
            }
            _ => Err(Error::fatal(format!("no job uses {codec:?}"))),
        }
    }

    fn crc32(&self, data: &[u8]) -> Result<u32> {
        Ok(crc32fast::hash(data))
    }

    fn now(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
    }

    fn http(&self, Request { method, url, headers, body }: Request) -> Result<Response> {
        let request = ureq::http::Request::builder().method(method.as_str()).uri(url);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut reply = self.agent.run(request.body(body).map_err(Error::fatal)?).map_err(Error::fatal)?;
        let headers = reply.headers().iter();
        let headers =
            headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        Ok(Response {
            status: reply.status().as_u16(),
            headers: headers.collect(),
            body: reply.body_mut().read_to_vec().map_err(Error::fatal)?,
        })
    }

    fn schema_by_id(&self, id: u32) -> Result<Option<Registered>> {
        let answer = self.ask_registry(Request::get(format!("{}/schemas/ids/{id}", self.registry)))?;
        let registered =
            |text: &str| Registered { id, format: "AVRO".into(), text: text.into(), references: Vec::new() };
        Ok(answer["schema"].as_str().map(registered))
    }

    fn register_schema(&self, subject: &str, _format: &str, text: &str) -> Result<u32> {
        let (url, body) =
            (format!("{}/subjects/{subject}/versions", self.registry), json!({ "schema": text }));
        let answer = self.ask_registry(Request::post(url, "application/json", body.to_string()))?;
        answer["id"].as_u64().map(|id| id as u32).ok_or_else(|| Error::fatal("the registry gave no id"))
    }
}
