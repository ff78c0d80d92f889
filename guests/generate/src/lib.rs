//! The `generate` source: made-up JSON messages, each a function of its number. See `docs/generate.md`.

mod dice;
mod fields;
mod pace;
mod record;
mod value;

use cofferdam_sdk::{Description, Error, Messages, Page, Result, Source, host};
use serde::{Deserialize, Serialize};

use crate::fields::Fields;
use crate::pace::Pace;
use crate::record::Record;

const CURSOR_VERSION: u32 = 1;
const PAGE_BYTES: usize = 256 << 10;
const EXAMPLE: &str = r#"{ "options": { "count": 20000 } }"#;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// `NAME: TYPE`, or `NAME: { type: TYPE, ... }` with the type's settings. The types are `sequence`,
    /// `integer`, `float`, `decimal`, `boolean`, `choice`, `text`, `uuid`, `timestamp` and `now`. The default
    /// is a shop's orders: `id`, `placed_at`, `customer`, `region`, `quantity`, `price`, `paid` and `note`.
    fields: Option<Fields>,
    /// How many messages there are, over all runs. Raise it to get more. By default they never end, even with
    /// `--until-end`.
    count: Option<u64>,
    /// Messages a second, such as `5000` or `0.1`. They come in up to ten groups a second, and a source that
    /// was held up makes up for one second at most. By default, as many as the sinks take.
    rate: Option<f64>,
    /// What the random values depend on: another seed gives others.
    #[serde(default)]
    seed: u64,
}

pub struct Generate {
    record: Record,
    count: u64,
    pace: Option<Pace>,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    version: u32,
    /// The number of the next message, from 0.
    next: u64,
}

impl Cursor {
    fn read(text: &str) -> Result<Self> {
        serde_json::from_str(text).ok().filter(|cursor: &Self| cursor.version == CURSOR_VERSION).ok_or_else(|| {
            Error::fatal("this version of `generate` cannot read the stored cursor; begin again with `--from-start`")
        })
    }
}

impl Source for Generate {
    type Options = Options;

    fn describe() -> Description {
        Description::new("generate", env!("CARGO_PKG_VERSION"), "Makes up JSON messages, for demos and load")
            .example(EXAMPLE)
    }

    fn open(Options { fields, count, rate, seed }: Options) -> Result<Self> {
        Ok(Self {
            record: Record::new(fields.map_or_else(Fields::usual, Ok)?, seed)?,
            count: count.unwrap_or(u64::MAX),
            pace: rate.map(Pace::new).transpose()?,
        })
    }

    fn poll(&mut self, cursor: Option<&str>) -> Result<Page> {
        let first = cursor.map(Cursor::read).transpose()?.map_or(0, |cursor| cursor.next);
        let left = self.count.saturating_sub(first);
        let allowed = self.pace.as_mut().filter(|_| left > 0).map_or(left, Pace::wait);
        let (mut messages, mut next, now) = (Messages::default(), first, host::now());
        while next - first < allowed.min(left) && messages.values.values.len() < PAGE_BYTES {
            self.record.write(&mut messages.values.values, next, now)?;
            messages.values.end_bytes();
            next += 1;
        }
        if let Some(pace) = &mut self.pace {
            pace.spend(next - first);
        }
        let cursor =
            serde_json::to_string(&Cursor { version: CURSOR_VERSION, next }).map_err(Error::fatal)?;
        Ok(Page { messages, cursor, more: next < self.count })
    }
}

cofferdam_sdk::export_source!(Generate);
