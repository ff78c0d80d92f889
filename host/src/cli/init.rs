//! `cofferdam init`: writes the quickstart into a folder.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use super::console::print;
use crate::{Error, Result};

const FILES: [(&str, &[u8]); 3] = [
    ("pipeline.yaml", include_bytes!("../../quickstart/pipeline.yaml")),
    ("data/orders.txt", include_bytes!("../../quickstart/data/orders.txt")),
    ("data/orders.avsc", include_bytes!("../../quickstart/data/orders.avsc")),
];

pub fn init(folder: &Path) -> Result<()> {
    let files = FILES.map(|(name, content)| (folder.join(name), content));
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(Error::Refused(format!(
            "{taken} exists; name another folder, as in `cofferdam init demo`"
        )));
    }
    fs::create_dir_all(folder.join("data")).map_err(Error::io("create", &folder.join("data")))?;
    for (path, content) in &files {
        File::create_new(path)
            .and_then(|mut file| file.write_all(content))
            .map_err(Error::io("write", path))?;
    }
    let place = if folder == Path::new(".") { "here".into() } else { format!("in {}", folder.display()) };
    print(&format!(
        "Wrote pipeline.yaml and its sample data {place}. In that folder, run:\n\n  \
         cofferdam run pipeline.yaml\n  cofferdam cat out/lake\n"
    ))
}
