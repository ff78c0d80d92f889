//! Transforms in WebAssembly's text form, for the faults that the SDK cannot commit.

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::project::repository;

const WORLD: &str = "
    package tests:handmade;
    world handmade { import wasi:clocks/monotonic-clock@0.2.0; export cofferdam:connector/transform@0.1.0; }
    package wasi:io@0.2.0 { interface poll { resource pollable; } }
    package wasi:clocks@0.2.0 {
        interface monotonic-clock { use wasi:io/poll@0.2.0.{pollable}; subscribe-duration: func(when: u64) -> pollable; }
    }";

/// Instructions for each step. Unless they stop it, it takes raw messages and plans rows under the tag 999.
#[derive(Default)]
pub struct Handmade {
    pub start: &'static str,
    pub describe: &'static str,
    pub open: &'static str,
}

impl Handmade {
    pub fn build(&self) -> Vec<u8> {
        let (Self { start, describe, open }, role) = (self, "cofferdam:connector/transform@0.1.0");
        // The manifest lies at 0, with its schema and kinds at 64. The plan lies at 128, and zeros at 256.
        let module = format!(
            r#"(module
            (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $subscribe (param i64) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 24) "\40\00\00\00\02\00\00\00\42\00\00\00\01\00\00\00\43\00\00\00\01\00\00\00")
            (data (i32.const 64) "{{}}\00\06")
            (data (i32.const 128) "\00\00\00\00\06\00\00\00\01\00\00\00\e7\03\00\00")
            (func $start {start}) (start $start)
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
            (func (export "{role}#describe") (result i32) {describe} i32.const 0)
            (func (export "{role}#open") (param i32 i32) (result i32) {open} i32.const 256)
            (func (export "{role}#plan") (param i32 i32 i32) (result i32) i32.const 128)
            (func (export "{role}#apply") (param i32) (result i32) unreachable))"#
        );
        let (mut module, mut resolve) = (wat::parse_str(module).unwrap(), Resolve::default());
        resolve.push_dir(repository().join("wit/0.1.0")).unwrap();
        let package = resolve.push_str("world.wit", WORLD).unwrap();
        let world = resolve.select_world(&[package], None).unwrap();
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, false).unwrap();
        ComponentEncoder::default().validate(true).module(&module).unwrap().encode().unwrap()
    }
}
