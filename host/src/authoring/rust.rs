//! Builds a connector that is written in Rust.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use wit_component::ComponentEncoder;

use super::{Project, tools};
use crate::{Error, Result};

const TARGET: &str = "wasm32-unknown-unknown";
/// The one that is installed where none is found.
const VERSION: &str = "1.96.0";
const ADVICE: &str = "a connector in Rust needs cargo, Rust 1.95 or later, and the target wasm32-unknown-unknown. Install \
                      rustup, and run `rustup target add wasm32-unknown-unknown`; or install micromamba, and this \
                      command fetches them from conda-forge";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let bin = toolchain(&project.folder)?.join("bin");
    let mut cargo = Command::new(bin.join("cargo"));
    // Cargo skips link-time optimisation for a crate that is also built as an rlib.
    cargo.args(["rustc", "--release", "--lib", "--crate-type", "cdylib", "--target", TARGET]);
    cargo
        .arg("--message-format=json-render-diagnostics")
        .current_dir(&project.folder)
        .env("RUSTC", bin.join("rustc"));
    let output = cargo.stderr(Stdio::inherit()).output().map_err(Error::io("start", &bin.join("cargo")))?;
    if !output.status.success() {
        return Err(Error::Refused("cargo cannot build the connector; its messages are above".into()));
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let module = messages
        .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default())
        .filter_map(|name| name.as_str().filter(|name| name.ends_with(".wasm")).map(PathBuf::from))
        .last()
        .ok_or_else(|| Error::Refused("cargo built no WebAssembly module".into()))?;
    let module = fs::read(&module).map_err(Error::io("read", &module))?;
    ComponentEncoder::default().validate(true).module(&module).and_then(|encoder| encoder.encode()).map_err(
        |why| {
            Error::Refused(format!(
                "cannot make a component; does a dependency need JavaScript or an operating system? {why:#}"
            ))
        },
    )
}

/// The sysroot of the project's usual Rust if it has the target, or else of one in the cache.
fn toolchain(folder: &Path) -> Result<PathBuf> {
    let is_complete = |sysroot: &PathBuf| {
        sysroot.join("bin/cargo").is_file() && sysroot.join("lib/rustlib").join(TARGET).join("lib").is_dir()
    };
    let usual = Command::new("rustc").args(["--print", "sysroot"]).current_dir(folder).output().ok();
    let usual = usual.map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()));
    let tool = format!("rust-{VERSION}");
    if let Some(found) = usual.into_iter().chain(tools::home(&tool).ok()).find(is_complete) {
        return Ok(found);
    }
    let micromamba = tools::on_path("micromamba").ok_or_else(|| Error::Refused(ADVICE.into()))?;
    let native = match env::consts::OS {
        "macos" => format!("{}-apple-darwin", env::consts::ARCH),
        _ => format!("{}-unknown-linux-gnu", env::consts::ARCH),
    };
    let packages = ["rust".to_owned(), format!("rust-std-{native}"), format!("rust-std-{TARGET}")];
    tools::installed(&tool, |prefix| {
        let mut install = Command::new(micromamba);
        install.args([
            "create",
            "--yes",
            "--quiet",
            "--no-deps",
            "--override-channels",
            "--channel",
            "conda-forge",
        ]);
        tools::run(
            install.arg("--prefix").arg(prefix).args(packages.map(|package| format!("{package}={VERSION}"))),
            ADVICE,
        )
    })
}
