//! The names that a pipeline and its sinks go by in a store.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A file name that stands for these names alone, and that readers do not take for a hidden file's.
pub fn escape(names: &[&str]) -> String {
    let names: Vec<String> =
        names.iter().map(|name| utf8_percent_encode(name, ESCAPED).to_string()).collect();
    let joined = names.join(".");
    joined.strip_prefix('_').map(|rest| format!("%5F{rest}")).unwrap_or(joined)
}

/// Whether a reader's glob for data files would match a folder of this name.
pub fn looks_like_data(name: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["avro", "csv", "fixed_width", "flatbuffers", "jsonl", "parquet", "protobuf", "raw", "txt"];
    name.rsplit_once('.').is_some_and(|(_, ending)| ENDINGS.contains(&ending))
}

pub const OWN_FOLDERS: &str = "_cofferdam";

/// Where an owner keeps all that is no data file.
pub fn own_folder(owner: &str) -> String {
    format!("{OWN_FOLDERS}/{owner}{}", if looks_like_data(owner) { ".sink" } else { "" })
}
