//! The contract's generated bindings. Arguments borrow, so a batch is copied only into the guest.

pub use imports::cofferdam::connector::{
    clock, compress, http, input, log, registry, schemas, socket, sql, types,
};

pub mod imports {
    wasmtime::component::bindgen!({
        path: "wit/0.1.0",
        inline: "
            package cofferdam:host;
            world everything {
                include cofferdam:connector/capabilities@0.1.0;
                export cofferdam:connector/decoder@0.1.0;
                export cofferdam:connector/transform@0.1.0;
                export cofferdam:connector/encoder@0.1.0;
                export cofferdam:connector/sink@0.1.0;
                export cofferdam:connector/transactions@0.1.0;
                export cofferdam:connector/source@0.1.0;
            }
        ",
        imports: {
            "cofferdam:connector/registry": async | trappable,
            "cofferdam:connector/http": async | trappable,
            "cofferdam:connector/socket": async | trappable,
            "cofferdam:connector/sql": async | trappable,
            "cofferdam:connector/clock.pause": async | trappable,
            "cofferdam:connector/schemas.intern": trappable,
            "cofferdam:connector/log": trappable,
        },
        exports: { default: async },
        ownership: Borrowing { duplicate_if_necessary: true },
    });
}

pub use imports::exports::cofferdam::connector::{decoder, encoder, sink, source, transactions, transform};
