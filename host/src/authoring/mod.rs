//! Makes a connector's project, and builds it.

mod kit;
mod project;
mod rust;
mod script;
mod tools;

pub use self::project::{Language, Project};
use crate::Result;

/// Blocks. Brings the project's copy of the SDK up to date first.
pub fn build(project: &Project) -> Result<Vec<u8>> {
    project.write_sdk()?;
    match project.language {
        Language::Rust => rust::build(project),
        Language::Python => script::build_python(project),
        Language::Js => script::build_js(project),
    }
}
