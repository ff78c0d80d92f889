//! Where a stranger's component comes from, and why it may be loaded: registries, digests and signatures.

mod artifact;
mod remote;
mod signature;
mod store;

use std::path::PathBuf;

use sha2::{Digest, Sha256};

pub use self::artifact::{Listing, push};
pub use self::signature::{Signer, Trust};
pub use self::store::Store;

pub const MAX_COMPONENT_BYTES: u64 = 128 << 20;

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("COFFERDAM_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("cofferdam")))
        .or_else(|| Some(variable("HOME")?.join(".cache/cofferdam")))
}
