//! The pinned Rust toolchain that builds the components.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::project::{Project, variable};
use crate::{conda, process};

pub const TARGET: &str = "wasm32-unknown-unknown";
const VERSION: &str = "1.96.0";
/// Behind some mirrors an install hangs instead of failing.
const INSTALL_LIMIT: Duration = Duration::from_secs(300);

pub struct Toolchain {
    sysroot: PathBuf,
}

impl Toolchain {
    pub fn find_or_install(project: &Project) -> Result<Self> {
        let _lock = project.lock("toolchain")?;
        let prefix = project.cache.join(format!("rust-{VERSION}"));
        let find = || Self::at(&prefix).or_else(Self::of_rustup);
        if let Some(found) = find() {
            return Ok(found);
        }
        let advice = format!(
            "components are built with Rust {VERSION} for {TARGET}: install micromamba, or run \
             `rustup toolchain install {VERSION} --component clippy --target {TARGET}`"
        );
        let mut install = if process::installed("micromamba") {
            micromamba_install(&prefix)?
        } else if process::installed("rustup") {
            rustup_install()
        } else {
            bail!(advice)
        };
        eprintln!("installing Rust {VERSION} for {TARGET}");
        process::run_within(&mut install, INSTALL_LIMIT).context(advice.clone())?;
        find().context(advice)
    }

    fn at(sysroot: &Path) -> Option<Self> {
        let complete = sysroot.join("bin/cargo-clippy").is_file()
            && sysroot.join("lib/rustlib").join(TARGET).join("lib").is_dir();
        complete.then(|| Self { sysroot: sysroot.to_owned() })
    }

    fn of_rustup() -> Option<Self> {
        let output = Command::new("rustup")
            .args(["run", VERSION, "rustc", "--print", "sysroot"])
            .env("RUSTUP_AUTO_INSTALL", "0")
            .stderr(Stdio::null())
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        Self::at(Path::new(String::from_utf8(output.stdout).ok()?.trim()))
    }

    /// A cargo call for [`TARGET`] whose output depends on neither paths nor the caller's settings.
    pub fn cargo(&self, project: &Project, subcommand: &str) -> Result<Command> {
        let bin = self.sysroot.join("bin");
        let inherited = env::var_os("PATH").unwrap_or_default();
        // Cargo would prefer rustup's `cargo-clippy` in its home folder to the one beside it.
        let program = if subcommand == "clippy" { "cargo-clippy" } else { "cargo" };
        let mut command = process::command(bin.join(program));
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("CARGO_PROFILE_") {
                command.env_remove(name);
            }
        }
        command
            .current_dir(&project.root)
            .env("PATH", env::join_paths([bin.clone()].into_iter().chain(env::split_paths(&inherited)))?)
            .env("CARGO", bin.join("cargo"))
            .env("RUSTC", bin.join("rustc"))
            .env("CARGO_TARGET_DIR", project.cache.join("guest-target"))
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_ENCODED_RUSTFLAGS", self.flags(project)?.join("\x1f"))
            .env("CONST_RANDOM_SEED", "cofferdam")
            .args([subcommand, "--target", TARGET]);
        Ok(command)
    }

    fn flags(&self, project: &Project) -> Result<Vec<String>> {
        let cargo_home = variable("CARGO_HOME")
            .or_else(|| Some(env::home_dir()?.join(".cargo")))
            .context("there is no home folder: set CARGO_HOME")?;
        let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
        let mut flags = vec![
            "-Ctarget-feature=+simd128".to_owned(),
            "--cfg=getrandom_backend=\"unsupported\"".to_owned(),
            remap(&project.root, "/cofferdam"),
            remap(&project.cache, "/cache"),
            remap(&cargo_home, "/cargo"),
            remap(&self.sysroot, "/rust"),
        ];
        // The last match wins. These folders are named after the registry, which a mirror changes.
        let registries = fs::read_dir(cargo_home.join("registry/src")).into_iter().flatten().flatten();
        let mut registries: Vec<_> = registries.map(|entry| remap(&entry.path(), "/crates")).collect();
        registries.sort();
        flags.extend(registries);
        Ok(flags)
    }
}

fn micromamba_install(prefix: &Path) -> Result<Command> {
    let host = match (env::consts::ARCH, env::consts::OS) {
        (arch, "linux") => format!("{arch}-unknown-linux-gnu"),
        (arch, "macos") => format!("{arch}-apple-darwin"),
        (arch, os) => bail!("conda-forge has no Rust for {arch} {os}"),
    };
    let packages = ["rust".to_owned(), format!("rust-std-{host}"), format!("rust-std-{TARGET}")];
    let mut command = conda::create(prefix);
    command.arg("--no-deps").args(packages.map(|package| format!("{package}={VERSION}")));
    Ok(command)
}

fn rustup_install() -> Command {
    let mut command = Command::new("rustup");
    command.args(["toolchain", "install", VERSION, "--no-self-update", "--profile", "minimal"]);
    command.args(["--component", "clippy", "--target", TARGET]);
    command
}
