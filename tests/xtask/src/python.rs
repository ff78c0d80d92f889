//! The Python environment of the black-box tests, services and benchmarks.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;
use crate::project::Project;

/// `python -m NAME`, with the packages under `tests/` importable and nothing written to the checkout.
pub fn module(project: &Project, name: &str) -> Result<Command> {
    let mut command = process::command(interpreter(project)?);
    command
        .args(["-m", name])
        .env("COFFERDAM_CACHE_DIR", &project.cache)
        .env("PYTHONPATH", project.root.join("tests"))
        .env("PYTHONPYCACHEPREFIX", project.cache.join("pycache"))
        .env("MYPY_CACHE_DIR", project.cache.join("mypy"))
        .env("RUFF_NO_CACHE", "true");
    Ok(command)
}

fn interpreter(project: &Project) -> Result<PathBuf> {
    let _lock = project.lock("venv")?;
    let venv = project.cache.join("venv");
    let python = venv.join("bin/python");
    let requirements = project.root.join("tests/requirements.txt");
    let installed = venv.join("requirements.txt");
    if python.exists() && fs::read(&installed).ok() == Some(fs::read(&requirements)?) {
        return Ok(python);
    }
    eprintln!("installing the Python packages of tests/requirements.txt");
    let advice = "the tests need Python 3.11 or later with its venv module (Debian: python3-venv)";
    process::run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv)).context(advice)?;
    process::run(Command::new(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(&requirements))
        .context(advice)?;
    fs::copy(requirements, installed)?;
    Ok(python)
}
