//! The checks on a source.

use serde_json::Value;

use super::{Trial, description, ensure, unless_refused};
use crate::sandbox::{GuestSource, Page};
use crate::{Error, Result};

const MAX_PAGES: usize = 1000;

pub async fn run(trial: &Trial<'_>) -> Result<()> {
    let options = &trial.example.options();
    let open = |options: Value| async move { GuestSource::open(trial.stage(&options).await?).await };
    let source = &open(options.clone()).await?;
    let pages = &drain(source).await?;
    ensure(pages.iter().any(|page| !page.messages.is_empty()), || {
        "its example's `replies` give no message".into()
    })?;
    let restart = async {
        for (before, page) in [None].into_iter().chain(pages.iter().map(Some)).zip(pages) {
            let cursor = before.map(|before| before.cursor.as_str());
            for source in [&open(options.clone()).await?, source] {
                let again = source.poll(cursor).await?.messages;
                let is_same =
                    again == page.messages || (trial.example.varies && again.len() == page.messages.len());
                ensure(is_same, || format!("the cursor {cursor:?} gives other messages the second time"))?;
            }
        }
        Ok(())
    };
    let at_the_end = async {
        let repeated = source.poll(pages.last().map(|last| last.cursor.as_str())).await?.messages.len();
        ensure(repeated == 0, || format!("its last cursor gives {repeated} messages, though nothing is new"))
    };
    trial.note("", "example", Ok(()));
    trial.note("", "bad options", description::bad_options(options, open).await);
    trial.note("", "nothing new", at_the_end.await);
    trial.note("", "a foreign cursor", unless_refused(source.poll(Some("\u{1}not its own")).await).map(drop));
    trial.note("", "restart mid-stream", restart.await);
    if trial.services.calls() > 0 {
        let outages = trial.outages(|| source.poll(None)).await;
        trial.note("", "failing capabilities", outages.and(drain(source).await.map(drop)));
    }
    let sizes = |page: &Page| (page.messages.len(), page.messages.values.values.len());
    let count =
        || async { Ok(drain(source).await?.iter().map(sizes).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))) };
    trial.measure("", count).await;
    Ok(())
}

async fn drain(source: &GuestSource) -> Result<Vec<Page>> {
    let mut pages: Vec<Page> = Vec::new();
    while pages.last().is_none_or(|last| last.more) {
        if pages.len() == MAX_PAGES {
            return Err(Error::Refused(format!("its example has not ended after {MAX_PAGES} pages")));
        }
        pages.push(source.poll(pages.last().map(|last| last.cursor.as_str())).await?);
    }
    Ok(pages)
}
