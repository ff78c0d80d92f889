//! What an instance keeps. This is a program of its own, because it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use cofferdam_sdk::{DataType, Field, Schema, Shape, Transform, parse_options};
use cofferdam_sql::Sql;
use serde_json::json;

thread_local! {
    /// Bytes that this thread has allocated, less those it has freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: the caller's promises about `layout` are the same for `System`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: `alloc` got the block from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn planning_from_json_again_keeps_no_more_memory() {
    for (structure, is_valid) in
        [(r#"{"a": "INTEGER", "b": ["STRUCT(c DATE)"]}"#, true), (r#"{"a": "NO_SUCH_TYPE"}"#, false)]
    {
        let query = json!(format!("SELECT from_json(doc, '{structure}') AS parsed FROM input"));
        let mut sql = Sql::open(parse_options(&query.to_string()).unwrap()).unwrap();
        let mut held_after_plan = |version: u32| {
            {
                let added = Field::new(format!("added_{version}"), DataType::Int32);
                let schema = Schema::new(vec![Field::new("doc", DataType::Json), added]);
                assert_eq!(sql.plan(&Shape::Rows(Arc::new(schema))).is_ok(), is_valid, "{structure}");
            }
            HELD.get()
        };
        let first = held_after_plan(0);
        for version in 1..10 {
            assert_eq!(held_after_plan(version), first, "{structure}");
        }
    }
}
