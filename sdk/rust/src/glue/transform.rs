use std::marker::PhantomData;

use bindings::exports::cofferdam::connector::transform as export;

use super::{convert, wit, with_opened};
use crate::{Recent, Shape, Transform, parse_options};

super::role_bindings!("transform-connector", "cofferdam_sdk::glue::transform::bindings");

pub struct Exported<T>(PhantomData<T>);

struct Opened<T: Transform> {
    transform: T,
    /// Each instance makes its own.
    plans: Recent<Shape, (T::Plan, Shape)>,
}

impl<T: Transform> export::Guest for Exported<T> {
    fn describe() -> wit::Manifest {
        super::manifest::<T::Options>(T::describe())
    }

    fn open(options: String) -> Result<Vec<String>, wit::Error> {
        super::open(|| {
            Ok(Opened { transform: T::open(parse_options(&options)?)?, plans: Recent::default() })
        })?;
        with_opened(|opened: &mut Opened<T>| {
            Ok(opened.transform.source_columns().into_iter().map(|column| column.name().to_owned()).collect())
        })
    }

    fn plan(input: wit::Shape) -> Result<wit::Shape, wit::Error> {
        with_opened(|Opened::<T> { transform, plans }| {
            let (_, output) = plans.get_or_make(convert::shape_in(input)?, |shape| transform.plan(shape))?;
            convert::shape_out(output.clone())
        })
    }

    fn apply(input: wit::Payload) -> Result<wit::Outcome, wit::Error> {
        with_opened(|Opened::<T> { transform, plans }| {
            let input = convert::payload_in(input)?;
            let (plan, _) = plans.get_or_make(input.shape(), |shape| transform.plan(shape))?;
            convert::outcome_out(transform.apply(plan, input)?)
        })
    }
}
