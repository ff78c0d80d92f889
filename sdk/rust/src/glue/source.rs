use std::marker::PhantomData;

use bindings::exports::cofferdam::connector::source as export;

use super::{convert, wit, with_opened};
use crate::{Kind, Page, Source, parse_options};

super::role_bindings!("source-connector", "cofferdam_sdk::glue::source::bindings");

pub struct Exported<S>(PhantomData<S>);

impl<S: Source> export::Guest for Exported<S> {
    fn describe() -> wit::Manifest {
        super::manifest::<S::Options>(S::describe().accepts(&[]).produces(&[Kind::Raw]))
    }

    fn open(options: String) -> Result<(), wit::Error> {
        super::open(|| S::open(parse_options(&options)?))
    }

    fn poll(cursor: Option<String>) -> Result<export::Page, wit::Error> {
        with_opened(|source: &mut S| {
            let Page { messages, cursor, more } = source.poll(cursor.as_deref())?;
            Ok(export::Page { messages: convert::messages_out(messages)?, cursor, more })
        })
    }
}
