//! A temporary folder with a pipeline in it, and runs of the binary there.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use apache_avro::types::Value;
use rustix::process::{Pid, Signal, kill_process};

pub const LAYOUT: &str = r#"{"type": "record", "name": "row", "fields": [
    {"name": "id", "type": {"type": "long", "len": 8}}, {"name": "text", "type": {"type": "string", "len": 24}}]}"#;
pub const FIXED_SOURCE: &str =
    "source: { file: { path: in.txt } }\ndecode: { fixed_width: { layout: layout.avsc } }\n";
pub const LINES_SOURCE: &str = "source: { file: { path: in.txt } }\n";
pub const PRINT: &str = "sinks: { out: { stdout: {} } }\n";
pub const LAKE: &str = "sinks: { lake: { object_store: { url: out, format: avro } } }\n";

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Lines that fit `LAYOUT`.
pub fn fixed_rows(ids: std::ops::Range<i64>) -> String {
    ids.map(|id| format!("{id:08}{:24}\n", format!("row {id}"))).collect()
}

/// `line 1`, `line 2`, and so on.
pub fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Project(tempfile::TempDir);

impl Project {
    /// Has `layout.avsc`, and the test components in `connectors/`.
    pub fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("layout.avsc", LAYOUT);
        for name in ["unruly.wasm", "http_probe.wasm"] {
            project.write(
                &format!("connectors/{name}"),
                fs::read(repository().join("tests/components").join(name)).unwrap(),
            );
        }
        project
    }

    pub fn with(input: impl AsRef<[u8]>, pipeline: &[&str]) -> Self {
        let project = Self::new();
        project.write("in.txt", input);
        project.pipeline(pipeline);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn pipeline(&self, parts: &[&str]) {
        self.write("pipeline.yaml", parts.concat());
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cofferdam"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env("COFFERDAM_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn cofferdam(&self, arguments: &[&str]) -> Finished {
        Running::start(&mut self.command(arguments)).finish()
    }

    pub fn start(&self, flags: &[&str]) -> Running {
        Running::start(
            &mut self.command(&[&["run", "pipeline.yaml", "--summary-json", "summary.json"], flags].concat()),
        )
    }

    pub fn run(&self, flags: &[&str]) -> Finished {
        self.start(flags).finish()
    }

    pub fn summary(&self) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path("summary.json")).unwrap()).unwrap()
    }

    pub fn files(&self, pattern: &str) -> Vec<PathBuf> {
        glob::glob(self.path(pattern).to_str().unwrap()).unwrap().map(Result::unwrap).collect()
    }

    /// The first column of the matching files, in order, as apache-avro reads them.
    pub fn ids(&self, pattern: &str) -> Vec<i64> {
        let rows = self
            .files(pattern)
            .into_iter()
            .flat_map(|path| apache_avro::Reader::new(fs::File::open(path).unwrap()).unwrap());
        let id = |row| match row {
            Ok(Value::Record(fields)) if let Value::Long(id) = fields[0].1 => id,
            other => panic!("not a row with an id: {other:?}"),
        };
        rows.map(id).collect()
    }
}

/// Killed if the test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn feed(&mut self, input: impl AsRef<[u8]>) {
        self.child().stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    pub fn finish(mut self) -> Finished {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0, &[])
    }

    #[track_caller]
    pub fn never_says(self, phrase: &str) -> Self {
        assert!(
            !self.stderr.contains(phrase) && !self.stdout.contains(phrase),
            "{phrase:?} in:\n{}",
            self.stderr
        );
        self
    }
}
