use std::marker::PhantomData;

use bindings::exports::cofferdam::connector::encoder as export;

use super::{Plans, convert, wit, with_opened};
use crate::{Encoder, Error, Planned, Result, Shape, Target, parse_options};

super::role_bindings!("encoder-connector", "cofferdam_sdk::glue::encoder::bindings");

pub struct Exported<E>(PhantomData<E>);

struct Opened<E: Encoder> {
    encoder: E,
    plans: Plans<(E::Plan, Planned)>,
}

impl<E: Encoder> Opened<E> {
    fn planned(&mut self, shape: Shape) -> Result<(&mut E, &mut E::Plan, &Planned)> {
        let (plan, planned) = self.plans.get(shape, |shape| self.encoder.plan(shape))?;
        Ok((&mut self.encoder, plan, planned))
    }
}

fn marker_in(marker: Vec<u8>) -> Result<[u8; 16]> {
    marker.try_into().map_err(|_| Error::fatal("the host sent a marker that is not 16 bytes"))
}

impl<E: Encoder> export::Guest for Exported<E> {
    fn describe() -> wit::Manifest {
        super::manifest::<E::Options>(E::describe())
    }

    fn open(options: String, target: export::Target) -> Result<(), wit::Error> {
        let target = match target {
            export::Target::File => Target::File,
            export::Target::Values(topic) => Target::Values { topic },
            export::Target::Keys(topic) => Target::Keys { topic },
        };
        super::open(|| {
            Ok(Opened { encoder: E::open(parse_options(&options)?, target)?, plans: Plans(Vec::new()) })
        })
    }

    fn plan(input: wit::Shape) -> Result<export::Planned, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let (_, _, planned) = opened.planned(convert::shape_in(input)?)?;
            Ok(export::Planned {
                output: convert::shape_out(planned.output.clone())?,
                reader_options: planned.reader_options.as_ref().map(ToString::to_string),
            })
        })
    }

    fn encode_messages(input: wit::Payload) -> Result<wit::Outcome, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let input = convert::payload_in(input)?;
            let (encoder, plan, _) = opened.planned(input.shape())?;
            convert::outcome_out(encoder.encode_messages(plan, &input)?)
        })
    }

    fn file_header(
        input: wit::Shape,
        marker: Vec<u8>,
        metadata: Vec<(String, String)>,
    ) -> Result<Vec<u8>, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let (encoder, plan, _) = opened.planned(convert::shape_in(input)?)?;
            encoder.file_header(plan, &marker_in(marker)?, &metadata)
        })
    }

    fn encode_block(input: wit::Payload, marker: Vec<u8>) -> Result<export::Block, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let input = convert::payload_in(input)?;
            let (encoder, plan, _) = opened.planned(input.shape())?;
            let block = encoder.encode_block(plan, &input, &marker_in(marker)?)?;
            let rejects = convert::rejects_out(block.rejects);
            Ok(export::Block { bytes: block.bytes, records: block.records, rejects })
        })
    }
}
