//! Write a Cofferdam connector: implement one of [`Source`], [`Decoder`], [`Transform`], [`Encoder`] and
//! [`Sink`], name it in that role's `export_*!` macro, and run `cofferdam connector build`. Work on rows as
//! [`structs`], or as [`Column`]s.
//!
//! ```
//! use cofferdam_sdk::{Batch, Description, Kind, Outcome, Payload, Result, Shape, Transform};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Options {
//!     /// Messages longer than this are left out.
//!     max_bytes: usize,
//! }
//!
//! struct DropLong(Options);
//!
//! impl Transform for DropLong {
//!     type Options = Options;
//!     type Plan = ();
//!
//!     fn describe() -> Description {
//!         Description::new("drop_long", "1.0.0", "Leaves out long messages")
//!             .accepts(&[Kind::Raw])
//!             .produces(&[Kind::Raw])
//!             .filters()
//!     }
//!
//!     fn open(options: Options) -> Result<Self> {
//!         Ok(Self(options))
//!     }
//!
//!     fn plan(&mut self, input: &Shape) -> Result<((), Shape)> {
//!         Ok(((), input.clone()))
//!     }
//!
//!     fn apply(&mut self, _: &mut (), input: Payload) -> Result<Outcome> {
//!         let messages = input.messages().expect("the host sends only what `describe` accepts");
//!         let fits = |&index: &u32| messages.values.bytes(index as usize).len() <= self.0.max_bytes;
//!         let (origins, skipped): (Vec<u32>, Vec<u32>) = (0..input.len() as u32).partition(fits);
//!         let batch = Batch { payload: input.take(&origins), origins };
//!         Ok(Outcome { skipped, ..batch.into() })
//!     }
//! }
//!
//! cofferdam_sdk::export_transform!(DropLong);
//! ```
//!
//! Outside WebAssembly the macros export nothing and [`host`] talks to a [`host::Host`] that the
//! test installs, so the same code runs in ordinary unit tests. `testing` has a fake host, and drives
//! each role.

pub mod bulk;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod glue;
pub mod host;
pub mod lines;
mod options;
mod roles;
mod socket;
pub mod sql;
pub mod structs;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use cofferdam_data::*;
pub use options::{
    Endpoints, ExactlyOnce, FileKind, OptionFile, OptionFolder, Password, Secret, Tls, Username,
    options_schema, parse_options,
};
pub use roles::{
    Decoder, Description, Encoder, IndexedFile, Page, Planned, Sink, Source, Splitter, State,
    TransactionalSink, Transform,
};
pub use socket::Socket;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[doc(hidden)]
#[macro_export]
macro_rules! export_role {
    ($role:ident, $connector:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::$role::Exported<$connector>;
    $crate::glue::$role::bindings::export!(Exported with_types_in $crate::glue::$role::bindings);
        };
        // Keeps the connector from counting as dead code in a native build.
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<fn($connector)> = None;
    };
}

/// Exports a [`Decoder`] from this component.
#[macro_export]
macro_rules! export_decoder {
    ($connector:ty) => {
        $crate::export_role!(decoder, $connector);
    };
}

/// Exports a [`Transform`] from this component.
#[macro_export]
macro_rules! export_transform {
    ($connector:ty) => {
        $crate::export_role!(transform, $connector);
    };
}

/// Exports an [`Encoder`] from this component.
#[macro_export]
macro_rules! export_encoder {
    ($connector:ty) => {
        $crate::export_role!(encoder, $connector);
    };
}

/// Exports a [`Sink`] from this component.
#[macro_export]
macro_rules! export_sink {
    ($connector:ty) => {
        $crate::export_role!(sink, $connector);
    };
}

/// Exports a [`TransactionalSink`] from this component, in the place of [`export_sink!`].
#[macro_export]
macro_rules! export_transactional_sink {
    ($connector:ty) => {
        $crate::export_role!(sink, $connector);
        $crate::export_role!(transactions, $connector);
    };
}

/// Exports a [`Source`] from this component.
#[macro_export]
macro_rules! export_source {
    ($connector:ty) => {
        $crate::export_role!(source, $connector);
    };
}
