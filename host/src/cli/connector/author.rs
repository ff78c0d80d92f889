//! `cofferdam connector new`, `build` and `test`.

use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::Shelf;
use crate::authoring::{self, Language, Project};
use crate::cli::FAILED;
use crate::cli::console::{print, table};
use crate::conformance::{self, Finding, Verdict};
use crate::sandbox::Role;
use crate::spec::read_at_most;
use crate::{Error, Result};

const MAX_EXAMPLE_BYTES: u64 = 16 << 20;

pub fn new(folder: &Path, role: Role, language: Language) -> Result<String> {
    let project = Project::create(folder, role, language)?;
    let server = match role {
        Role::Source | Role::Sink => "  python3 server.py &\n",
        _ => "",
    };
    Ok(format!(
        "Made the {role} `{}` in {}. There, run:\n\n  {}\n  cofferdam connector build\n  cofferdam connector test {}\n\
         {server}  cofferdam run pipeline.yaml --until-end\n",
        project.name,
        folder.display(),
        language.test_command(),
        project.component()
    ))
}

pub async fn build(shelf: &Shelf, folder: &Path) -> Result<String> {
    let project = Project::load(folder)?;
    let path = folder.join(project.component());
    let bytes = tokio::task::spawn_blocking(move || authoring::build(&project)).await??;
    // An earlier component stays until there is a usable one.
    shelf.vet(&path, &bytes).await?;
    std::fs::write(&path, &bytes).map_err(Error::io("write", &path))?;
    Ok(format!("wrote {} ({})\n", path.display(), ByteSize(bytes.len() as u64)))
}

pub async fn test(shelf: &Shelf, name: &str, example: Option<&Path>) -> Result<u8> {
    let read = |path: &Path| {
        let bytes = read_at_most(path, MAX_EXAMPLE_BYTES)?;
        let text = cofferdam_data::text::decode_with_bom(&bytes).ok_or("it is not UTF-8".to_owned());
        text.and_then(|text| serde_json::from_str(&text).map_err(|why| why.to_string()))
            .map_err(|why| Error::Refused(format!("{} is not JSON: {why}", path.display())))
    };
    let example = example.map(read).transpose()?;
    let connector = Arc::new(shelf.load(&shelf.find(name).await?).await?.0);
    let (speeds, counts) = (Mutex::new(Vec::new()), Mutex::new([0; 3]));
    let report = |Finding { subject, check, verdict }| {
        let (index, word, detail) = match verdict {
            Verdict::Measured(speed) => return speeds.lock().push(vec![format!("  {subject}"), speed]),
            Verdict::Passed => (0, "ok", String::new()),
            Verdict::Skipped(why) => (1, "skipped", format!(": {why}")),
            Verdict::Failed(why) => (2, "FAILED", format!(": {why}")),
        };
        counts.lock()[index] += 1;
        // The status still tells how it went.
        drop(print(&format!("{word:8} {subject}: {check}{detail}\n")));
    };
    conformance::run(&shelf.engine, &connector, example.as_ref(), &report).await;
    let ([passed, skipped, failed], speeds) = (counts.into_inner(), speeds.into_inner());
    let mut text = format!("\n{passed} passed, {skipped} skipped, {failed} failed\n");
    if !speeds.is_empty() {
        text += &format!("\nthroughput on one thread, with services that answer at once:\n{}", table(speeds));
    }
    drop(print(&text));
    Ok(if failed > 0 { FAILED } else { 0 })
}
