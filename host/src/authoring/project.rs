//! A connector's folder, and its `connector.yaml`.

use std::path::{Path, PathBuf};

use super::kit;
use crate::sandbox::{Catalog, Role};
use crate::spec::{Node, Read, load_yaml};
use crate::{Error, Result};

const SETTINGS: &str = "connector.yaml";
/// What the templates call themselves.
const PLACEHOLDER: &str = "my_connector";
const CAPABILITIES: [&str; 2] = ["http", "socket"];
const MAX_NAME_BYTES: usize = 64;
/// A stage's own keys, and the crates that a Rust project uses.
const RESERVED: [&str; 22] = [
    "allow",
    "batch",
    "encode",
    "limits",
    "on_error",
    "poll_interval",
    "role",
    "store_positions",
    "transform",
    "verify",
    "verify_via",
    "when",
    "cofferdam_data",
    "cofferdam_sdk",
    "cofferdam_spelling",
    "core",
    "schemars",
    "serde",
    "serde_json",
    "std",
    "test",
    "null",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    const ALL: [Self; 3] = [Self::Rust, Self::Python, Self::Js];

    fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => "python3 -m unittest",
            Self::Js => "node --test",
        }
    }
}

pub struct Project {
    pub folder: PathBuf,
    pub name: String,
    pub language: Language,
    /// These two are for scripts. A Rust connector exports and imports what its code uses.
    pub roles: Vec<Role>,
    pub capabilities: Vec<&'static str>,
}

impl Project {
    /// The folder's name is the connector's.
    pub fn create(folder: &Path, role: Role, language: Language) -> Result<Self> {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        check_name(&name).map_err(Error::Refused)?;
        if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(Error::Refused(format!("{} exists already; choose another name", folder.display())));
        }
        let capabilities = Vec::from_iter(matches!(role, Role::Source | Role::Sink).then_some("http"));
        let project = Self { folder: folder.to_owned(), name, language, roles: vec![role], capabilities };
        for (path, text) in project.first_files(role)? {
            let text =
                text.replace(PLACEHOLDER, &project.name).replace("{test_command}", language.test_command());
            kit::write(&folder.join(path), &text)?;
        }
        project.write_sdk().map(|()| project)
    }

    fn first_files(&self, role: Role) -> Result<Vec<(String, String)>> {
        let language = self.language.name();
        let mut settings = format!("version: 1\nname: {PLACEHOLDER}\nlanguage: {language}\n");
        if self.language != Language::Rust {
            let capabilities = self.capabilities.join(", ");
            settings += &format!(
                "roles: [{role}]\n# `http` and `socket`, if it uses them.\ncapabilities: [{capabilities}]\n"
            );
        }
        let template = |name: String| kit::file(&format!("templates/{language}/{name}"));
        let own = match self.language {
            Language::Rust => vec![("src/lib.rs", template(format!("src/{role}.rs"))?)],
            Language::Python => vec![
                ("connector.py", template(format!("{role}.py"))?),
                (
                    "test_connector.py",
                    template(format!("test_{role}.py"))?.replace(&format!("from {role} "), "from connector "),
                ),
            ],
            Language::Js => vec![
                ("connector.js", template(format!("{role}.js"))?),
                (
                    "connector.test.js",
                    template(format!("{role}.test.js"))?.replace(&format!("./{role}.js"), "./connector.js"),
                ),
            ],
        };
        let mut files = vec![(SETTINGS.to_owned(), settings)];
        files.extend(own.into_iter().map(|(path, text)| (path.to_owned(), text)));
        for part in ["all", language, &role.to_string()] {
            // In the kit's source, a name that tools would act on ends in `.in`.
            let common = kit::files(&format!("templates/project/{part}"))?.into_iter();
            files
                .extend(common.map(|(path, text)| {
                    (path.replace(".in/", "/").trim_end_matches(".in").to_owned(), text)
                }));
        }
        let needs = [
            ("input.jsonl", role != Role::Decoder),
            ("server.py", matches!(role, Role::Source | Role::Sink)),
        ];
        for (name, _) in needs.into_iter().filter(|(_, is_needed)| *is_needed) {
            files.push((name.to_owned(), kit::file(&format!("templates/project/{name}"))?));
        }
        Ok(files)
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(SETTINGS);
        if !path.is_file() {
            return Err(Error::Refused(format!(
                "there is no {}; `cofferdam connector new` makes a project",
                path.display()
            )));
        }
        let root = load_yaml(&path, "`version`, `name` and `language`")?;
        let table = root.table(&["version", "name", "language", "roles", "capabilities"])?;
        table.require("version")?.choice(&[("1", ())])?;
        let name_node = table.require("name")?;
        let languages = Language::ALL.map(|language| (language.name(), language));
        let language = table.require("language")?.choice(&languages)?;
        let name = name_node.name()?;
        check_name(&name).map_err(|why| name_node.error(why))?;
        let role_names = Role::ALL.map(|role| role.to_string());
        let known_roles: Vec<_> = role_names.iter().map(String::as_str).zip(Role::ALL).collect();
        let roles = choices(table.get("roles"), &known_roles)?;
        if roles.is_empty() && language != Language::Rust {
            return Err(root.error("list the connector's `roles`, such as `[decoder]`").into());
        }
        let capabilities = choices(table.get("capabilities"), &CAPABILITIES.map(|name| (name, name)))?;
        Ok(Self {
            folder: folder.canonicalize().map_err(Error::io("open", folder))?,
            name,
            language,
            roles,
            capabilities,
        })
    }

    pub fn component(&self) -> String {
        format!("{}.wasm", self.name)
    }

    pub(super) fn sdk_folder(&self) -> PathBuf {
        self.folder.join(if self.language == Language::Python { "cofferdam_sdk" } else { "cofferdam-sdk" })
    }

    pub(super) fn write_sdk(&self) -> Result<()> {
        kit::unpack(&format!("sdk/{}", self.language.name()), &self.sdk_folder())
    }
}

fn choices<T: Copy + Ord>(node: Option<&Node>, known: &[(&str, T)]) -> Read<Vec<T>> {
    let chosen = node.map_or(&[][..], Node::items).iter().map(|item| item.choice(known));
    Ok(chosen.collect::<Read<std::collections::BTreeSet<_>>>()?.into_iter().collect())
}

/// It names a file, a crate and a key of pipeline files.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
        && name.len() <= MAX_NAME_BYTES;
    if !is_plain {
        return Err(format!(
            "a connector's name has up to {MAX_NAME_BYTES} lower-case letters, digits, `_` and `-`, and starts with a letter"
        ));
    }
    if Catalog::is_taken(name) || RESERVED.contains(&name.replace('-', "_").as_str()) {
        return Err(format!("the name `{name}` is taken; choose another, such as `my_{name}`"));
    }
    Ok(())
}
