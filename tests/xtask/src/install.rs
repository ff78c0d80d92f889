//! `cargo xtask install-check`: installs the program as a user would, and tries it outside the checkout.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::process;
use crate::project::Project;

const HOST: &str = "cofferdam";
/// The workspace's crates that the host needs. No registry has them.
const SIBLINGS: [&str; 2] = ["cofferdam-data", "cofferdam-import"];

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Way {
    /// The last commit, by `cargo install --git`
    Git,
    /// The work tree, by way of `cargo package`
    Package,
}

/// A failure leaves its folder in the cache, to be looked at.
pub fn check(project: &Project, ways: &[Way], arguments: &[String]) -> Result<()> {
    let ways = if ways.is_empty() { Way::value_variants() } else { ways };
    let _lock = project.lock("install-check")?;
    let scratch = project.cache.join("install-check");
    for way in ways {
        eprintln!("\n== {way:?}");
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        fs::create_dir(&scratch)?;
        // Paths among the arguments start where the user stands.
        let mut install = process::cargo(&env::current_dir()?);
        install.args(["install", "--locked", "--root"]).arg(&scratch);
        match way {
            Way::Git => install.arg("--git").arg(format!("file://{}", project.root.display())).arg(HOST),
            Way::Package => install.args(unpack_packages(project, &scratch)?),
        };
        process::run(install.args(arguments))?;
        let mut smoke_test = process::command(project.root.join("tests/xtask/smoke-test.sh"));
        process::run(smoke_test.arg(scratch.join("bin").join(HOST)))
            .with_context(|| format!("the program installed in {} does not work", scratch.display()))?;
        fs::remove_dir_all(&scratch)?;
    }
    Ok(())
}

/// Returns the arguments that lead `cargo install` to the unpacked crates.
fn unpack_packages(project: &Project, scratch: &Path) -> Result<Vec<String>> {
    let crates = [&[HOST][..], &SIBLINGS[..]].concat();
    let mut package = process::cargo(&project.root);
    package.args(["package", "--locked", "--no-verify", "--allow-dirty", "--target-dir"]).arg(scratch);
    process::run(package.args(crates.iter().map(|name| format!("--package={name}"))))?;

    let versioned = |name: &str| format!("{name}-{}", env!("CARGO_PKG_VERSION"));
    for name in crates {
        // `-m`: a package's files all have one old date, so a reused target folder would seem fresh.
        let archive = format!("package/{}.crate", versioned(name));
        process::run(Command::new("tar").current_dir(scratch).arg("-xzmf").arg(archive))?;
    }
    let mut arguments = Vec::new();
    for name in SIBLINGS {
        // TOML reads a JSON string.
        let folder = serde_json::to_string(&scratch.join(versioned(name)))?;
        arguments.push(format!("--config=patch.crates-io.{name}.path={folder}"));
    }
    // The packaged lock file expects the siblings in a registry. This changes their entries and no others.
    let host = scratch.join(versioned(HOST));
    process::run(process::cargo(&host).args(["update", "--workspace"]).args(&arguments))?;
    arguments.push(format!("--path={}", host.display()));
    Ok(arguments)
}
