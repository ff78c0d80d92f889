//! The faults that take what a connector was not granted, or more of it.

use std::hint::black_box;

use cofferdam_sdk::Socket;
use cofferdam_sdk::host::{self, Level, Request};

use crate::Fault;

pub fn indulge(fault: Fault, target: &str) {
    match fault {
        Fault::Recurse => drop(descend(0)),
        Fault::FloodSchemas => (0..u64::MAX).for_each(intern),
        Fault::FloodRequests => loop {
            drop(host::http(Request::get(target)));
        },
        Fault::FloodSockets => loop {
            std::mem::forget(Socket::connect(target));
        },
        Fault::Trespass if target.starts_with("http") => drop(host::http(Request::get(target))),
        Fault::Trespass => drop(Socket::connect(target)),
        Fault::Snoop => {
            let learnt = match host::http(Request::get(target)) {
                Ok(reply) => format!("{:?} {}", reply.headers, String::from_utf8_lossy(&reply.body)),
                Err(error) => error.to_string(),
            };
            host::log(Level::Warn, &learnt.chars().rev().collect::<String>());
        }
        _ => {}
    }
}

fn descend(depth: u64) -> Box<u64> {
    if black_box(depth) == u64::MAX { Box::new(0) } else { black_box(descend(depth + 1)) }
}

/// The SDK's own calls would remember each schema, and run out of memory first.
#[cfg(target_arch = "wasm32")]
fn intern(number: u64) {
    use cofferdam_sdk::glue::imports::cofferdam::connector::schemas;
    drop(schemas::intern(&schemas::Schema::Encoded(number.to_le_bytes().repeat(1 << 14))));
}

#[cfg(not(target_arch = "wasm32"))]
fn intern(_: u64) {}
