//! Manifests and vector bundles, through the library and the command.

#[cfg(feature = "cli")]
mod commands;
mod manifests;
mod vectors;

use std::path::{Path, PathBuf};

fn vectors_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../vectors")
}
