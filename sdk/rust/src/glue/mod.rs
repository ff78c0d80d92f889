//! Connects the SDK's traits to the contract's generated bindings.

mod capabilities;
mod convert;
pub mod decoder;
pub mod encoder;
pub mod sink;
pub mod source;
pub mod transactions;
pub mod transform;

use std::any::Any;
use std::cell::RefCell;

pub(crate) use capabilities::with_host;
use imports::cofferdam::connector::{log, types as wit};
use schemars::JsonSchema;

use crate::{Description, Error, Result};

pub mod imports {
    wit_bindgen::generate!({ path: "wit/0.1.0", world: "capabilities", generate_unused_types: true });
}

/// Generates the bindings of one role's world, on the types that all roles share.
macro_rules! role_bindings {
    ($world:tt, $module:tt) => {
        pub mod bindings {
            wit_bindgen::generate!({
                path: "wit/0.1.0",
                world: $world,
                with: { "cofferdam:connector/types@0.1.0": crate::glue::imports::cofferdam::connector::types },
                pub_export_macro: true,
                default_bindings_module: $module,
            });
        }
    };
}
use role_bindings;

thread_local! {
    /// The opened connector. An instance serves one role, whichever others its component exports.
    static OPENED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Without this a panic would reach the user as "unreachable".
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| log::log(log::Level::Panic, &panic.to_string())));
}

fn open<T: 'static>(make: impl FnOnce() -> Result<T>) -> Result<(), wit::Error> {
    report_panics();
    OPENED.set(Some(Box::new(make()?)));
    Ok(())
}

fn with_opened<T: 'static, R>(call: impl FnOnce(&mut T) -> Result<R>) -> Result<R, wit::Error> {
    OPENED.with_borrow_mut(|opened| {
        let opened = opened.as_mut().and_then(|opened| opened.downcast_mut());
        Ok(call(opened.ok_or_else(|| Error::fatal("the connector was not opened"))?)?)
    })
}

fn manifest<Options: JsonSchema>(description: Description) -> wit::Manifest {
    let kinds = |kinds: &[crate::Kind]| kinds.iter().map(|&kind| kind.into()).collect();
    let mut options_schema = crate::options::schema_of::<Options>();
    if !description.hosts.is_empty() {
        options_schema.insert("x-cofferdam-hosts".into(), description.hosts.into());
    }
    if !description.ordered_when.is_empty() {
        options_schema
            .insert("x-cofferdam-ordered-when".into(), description.ordered_when.iter().copied().collect());
    }
    if let Some(rows) = description.usual_rows {
        options_schema.insert("x-cofferdam-usual-rows".into(), rows.into());
    }
    if let Some(example) = description.example {
        // As text, a faulty one is left for `connector test` to explain.
        options_schema
            .insert("x-cofferdam-example".into(), serde_json::from_str(example).unwrap_or(example.into()));
    }
    wit::Manifest {
        name: description.name.into(),
        version: description.version.into(),
        summary: description.summary.into(),
        options_schema: options_schema.as_value().to_string(),
        accepts: kinds(description.accepts),
        produces: kinds(description.produces),
        filters: description.filters,
        reads_metadata: description.reads_metadata,
        ordered: description.ordered,
        indexed: description.indexed,
    }
}
