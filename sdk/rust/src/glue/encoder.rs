use std::marker::PhantomData;

use bindings::exports::cofferdam::connector::encoder as export;

use super::{convert, wit, with_opened};
use crate::{
    Block, Encoder, Error, Footer, Group, Planned, Recent, Result, Shape, Statistics, Target, parse_options,
};

super::role_bindings!("encoder-connector", "cofferdam_sdk::glue::encoder::bindings");

pub struct Exported<E>(PhantomData<E>);

struct Opened<E: Encoder> {
    encoder: E,
    /// Each instance makes its own.
    plans: Recent<Shape, (E::Plan, Planned)>,
}

impl<E: Encoder> Opened<E> {
    fn planned(&mut self, shape: Shape) -> Result<(&mut E, &mut E::Plan, &Planned)> {
        let (plan, planned) = self.plans.get_or_make(shape, |shape| self.encoder.plan(shape))?;
        Ok((&mut self.encoder, plan, planned))
    }
}

fn marker_in(marker: Vec<u8>) -> Result<[u8; 16]> {
    marker.try_into().map_err(|_| Error::fatal("the host sent a marker that is not 16 bytes"))
}

fn block_out(Block { bytes, records, rejects }: Block) -> export::Block {
    export::Block { bytes, records, rejects: convert::rejects_out(rejects) }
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
            Ok(Opened { encoder: E::open(parse_options(&options)?, target)?, plans: Recent::default() })
        })
    }

    fn plan(input: wit::Shape) -> Result<export::Planned, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let (encoder, _, planned) = opened.planned(convert::shape_in(input)?)?;
            Ok(export::Planned {
                output: convert::shape_out(planned.output.clone())?,
                reader_options: planned.reader_options.as_ref().map(ToString::to_string),
                group_bytes: encoder.group_bytes(),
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
            encoder.encode_block(plan, &input, &marker_in(marker)?).map(block_out)
        })
    }

    fn encode_group(inputs: Vec<wit::Payload>) -> Result<export::Group, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let inputs = inputs.into_iter().map(convert::payload_in).collect::<Result<Vec<_>>>()?;
            let first = inputs.first().ok_or_else(|| Error::fatal("the host sent an empty group"))?;
            let (encoder, plan, _) = opened.planned(first.shape())?;
            let Group { block, summary } = encoder.encode_group(plan, inputs)?;
            Ok(export::Group { block: block_out(block), summary })
        })
    }

    fn file_footer(
        input: wit::Shape,
        summaries: Vec<Vec<u8>>,
        metadata: Vec<(String, String)>,
    ) -> Result<export::Footer, wit::Error> {
        with_opened(|opened: &mut Opened<E>| {
            let (encoder, plan, _) = opened.planned(convert::shape_in(input)?)?;
            let Footer { bytes, columns } = encoder.file_footer(plan, &summaries, &metadata)?;
            let flat =
                |Statistics { id, bytes, nulls, bounds }| export::Statistics { id, bytes, nulls, bounds };
            Ok(export::Footer { bytes, columns: columns.into_iter().map(flat).collect() })
        })
    }
}
