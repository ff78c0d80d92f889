//! Builds a connector that is written in Python or JavaScript. The component holds the interpreter too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Project, kit, tools};
use crate::sandbox::CONTRACT_VERSION;
use crate::{Error, Result};

const COMPONENTIZE_PY: &str = "0.25.1";
const COMPONENTIZE_JS: &str = "0.23.0";
/// It takes any later version of these, and cannot read a folder with the latest.
const ITS_NEEDS: [&str; 2] = ["@bytecodealliance/jco@1.15.1", "@bytecodealliance/preview2-shim@0.17.4"];
const FAILED: &str = "cannot build the connector; the toolchain's messages are above";

pub fn build_python(project: &Project) -> Result<Vec<u8>> {
    let program = componentize_py()?;
    in_scratch(project, |scratch, output| {
        let classes = project.roles.iter().map(|role| format!("{role:?} = export(connector, \"{role}\")\n"));
        let entry = format!(
            "import connector\nfrom cofferdam_sdk._exports import export\n{}",
            String::from_iter(classes)
        );
        kit::write(&scratch.join("entry/cofferdam_entry.py"), &entry)?;
        let mut command = Command::new(program);
        command.args(["--quiet", "--world", "connector", "--wit-path"]).arg(scratch.join("wit"));
        command.args(["componentize", "cofferdam_entry", "--python-path"]).arg(&project.folder);
        command.arg("--python-path").arg(scratch.join("entry")).arg("--output").arg(output);
        tools::run(command.current_dir(scratch), FAILED)
    })
}

pub fn build_js(project: &Project) -> Result<Vec<u8>> {
    let advice = "a connector in JavaScript needs Node 20 or later, with npm; this command then fetches componentize-js";
    let find = |program| tools::on_path(program).ok_or_else(|| Error::Refused(advice.into()));
    find("node")?;
    let folder = tools::installed(&format!("componentize-js-{COMPONENTIZE_JS}"), |folder| {
        let mut npm = Command::new(find("npm")?);
        npm.args(["install", "--loglevel=error", "--no-audit", "--no-fund", "--prefix"]).arg(folder);
        tools::run(
            npm.arg(format!("@bytecodealliance/componentize-js@{COMPONENTIZE_JS}")).args(ITS_NEEDS),
            advice,
        )
    })?;
    let program = folder.join("node_modules/.bin/componentize-js");
    let imports = imports(project);
    let mut entry =
        "import * as connector from \"../connector.js\";\nimport { exporter } from \"./exports.js\";\n"
            .to_owned();
    entry.extend(imports.iter().map(|name| format!("import * as {name} from \"{}\";\n", interface(name))));
    entry += &format!("const exported = exporter(connector, {{ {} }});\n", imports.join(", "));
    entry.extend(project.roles.iter().map(|role| format!("export const {role} = exported(\"{role}\");\n")));
    // The toolchain finds modules only under the folder in which it runs.
    let entry_path = project.sdk_folder().join("entry.js");
    kit::write(&entry_path, &entry)?;
    in_scratch(project, |scratch, output| {
        let mut command = Command::new(program);
        command.arg(entry_path).arg("--wit").arg(scratch.join("wit")).arg("--out").arg(output);
        command.args(["--world-name", "connector", "--disable", "http", "fetch-event"]);
        tools::run(command.current_dir(&project.folder), FAILED)
    })
}

/// The one on the `PATH` only if it has this version, since the SDK depends on how it spells the contract.
fn componentize_py() -> Result<PathBuf> {
    let fits = |program: &PathBuf| {
        tools::answer(program, &["--version"]).is_some_and(|said| said.ends_with(COMPONENTIZE_PY))
    };
    if let Some(program) = tools::on_path("componentize-py").filter(fits) {
        return Ok(program);
    }
    let package = format!("componentize-py=={COMPONENTIZE_PY}");
    let advice = format!(
        "a connector in Python needs componentize-py: run `pip install {package}`, or install python3 with its venv \
         module, and this command fetches it"
    );
    let folder = tools::installed(&format!("componentize-py-{COMPONENTIZE_PY}"), |folder| {
        let python = tools::on_path("python3").ok_or_else(|| Error::Refused(advice.clone()))?;
        tools::run(Command::new(python).args(["-m", "venv", "--clear"]).arg(folder), &advice)?;
        tools::run(
            Command::new(folder.join("bin/python")).args(["-m", "pip", "install", "--quiet", &package]),
            &advice,
        )
    })?;
    Ok(folder.join("bin/componentize-py"))
}

fn imports(project: &Project) -> Vec<&'static str> {
    [&["schemas", "log"], &project.capabilities[..]].concat()
}

fn interface(name: impl std::fmt::Display) -> String {
    format!("cofferdam:connector/{name}@{CONTRACT_VERSION}")
}

/// `build` gets a folder that has the project's world in `wit`, and the path of the component to make.
fn in_scratch(project: &Project, build: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir().map_err(Error::io("create a folder in", &std::env::temp_dir()))?;
    let mut world = "package cofferdam:script;\nworld connector {\n".to_owned();
    world.extend(imports(project).iter().map(|name| format!("import {};\n", interface(name))));
    world.extend(project.roles.iter().map(|role| format!("export {};\n", interface(role))));
    kit::write(&scratch.path().join("wit/world.wit"), &(world + "}\n"))?;
    kit::unpack(
        &format!("sdk/rust/rust/wit/{CONTRACT_VERSION}"),
        &scratch.path().join("wit/deps/connector"),
    )?;
    let output = scratch.path().join("connector.wasm");
    build(scratch.path(), &output)?;
    fs::read(&output).map_err(Error::io("read", &output))
}
