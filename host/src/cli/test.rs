//! `cofferdam test`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{FAILED, console};
use crate::rehearsal::TestFile;
use crate::terminal::one_line;
use crate::{Engine, Error, Result, RunOptions};

pub async fn test(engine: Arc<Engine>, files: &[PathBuf], options: &RunOptions) -> Result<u8> {
    let mut pairs = Vec::new();
    for pair in files.iter().map(|file| pair(file)) {
        if !pairs.contains(&pair) {
            pairs.push(pair);
        }
    }
    let (mut passed, mut failed) = (0, 0);
    for (pipeline, tests) in &pairs {
        if pipeline.exists() && !tests.exists() {
            let (pipeline, tests) = (pipeline.display(), tests.display());
            return Err(Error::Refused(format!("{pipeline} has no tests; write them in {tests}")));
        }
        let file = TestFile::load(tests, pipeline)?;
        say(&format!("{}\n", tests.display()))?;
        for case in &file.cases {
            let faults = file.run(case, engine.clone(), options).await?;
            let (verdict, count) =
                if faults.is_empty() { ("ok", &mut passed) } else { ("FAILED", &mut failed) };
            *count += 1;
            let details: String = faults
                .iter()
                .flat_map(|fault| fault.lines())
                .map(|line| format!("{:10}{line}\n", ""))
                .collect();
            say(&format!("  {verdict:8}{}\n{details}", one_line(&case.name, 200)))?;
        }
    }
    say(&format!("{passed} passed, {failed} failed\n"))?;
    Ok(if failed == 0 { 0 } else { FAILED })
}

/// A reader that has left must not turn a failed test into exit status 0.
fn say(text: &str) -> Result<()> {
    match console::print(text) {
        Err(Error::OutputClosed) => Ok(()),
        printed => printed,
    }
}

/// NAME.yaml and NAME.test.yaml, from either.
fn pair(file: &Path) -> (PathBuf, PathBuf) {
    let (bare, extension) = (file.with_extension(""), file.extension().unwrap_or("yaml".as_ref()));
    match bare.extension().is_some_and(|inner| inner == "test") {
        true => (bare.with_extension(extension), file.to_owned()),
        false => (file.to_owned(), file.with_extension(format!("test.{}", extension.display()))),
    }
}
