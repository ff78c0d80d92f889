//! Tests of the real binary with real components. They need no server but their own.

mod commands;
mod containment;
mod delivery;
mod handmade;
mod http;
mod invariants;
mod library;
mod pipeline_files;
mod project;
mod second_run;
mod server;
mod versions;
