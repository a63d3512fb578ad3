//! Why a manifest, or a file that it lists, was refused.

use std::io;
use std::path::{Path, PathBuf};
use std::str::Utf8Error;

use kdi_core::contract::Version;

use super::{FileError, MAX_IMAGE_BYTES, MAX_MANIFEST_BYTES};

/// Why a manifest, or a file that it lists, was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// A file could not be read.
    #[error("cannot read {}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A listed file is missing, or is not inside the manifest's folder.
    #[error(transparent)]
    File(#[from] FileError),
    /// The manifest is larger than [`MAX_MANIFEST_BYTES`].
    #[error(
        "a manifest has at most {MAX_MANIFEST_BYTES} bytes; name the manifest.json, not the image"
    )]
    TooLarge,
    /// The manifest is not UTF-8.
    #[error("the manifest is not UTF-8 text; name the manifest.json, saved as UTF-8")]
    NotText(#[source] Utf8Error),
    /// The manifest is not JSON, or lacks a key.
    #[error("not the JSON of a release or bundle manifest; download it again")]
    Json(#[from] serde_json::Error),
    /// A value has the wrong form.
    #[error("the manifest's `{key}` is {found:?}, but must be {expected}")]
    Field {
        /// Its key.
        key: &'static str,
        /// The start of the value.
        found: String,
        /// The form that it must have.
        expected: &'static str,
    },
    /// A contract bundle's manifest was given where a gateware release's is needed.
    #[error("this is a contract bundle's manifest; use the manifest.json of a gateware release")]
    NotARelease,
    /// The image is larger than [`MAX_IMAGE_BYTES`].
    #[error("an image has at most {MAX_IMAGE_BYTES} bytes, and this one would have {size}")]
    ImageTooLarge {
        /// Its size, or the one that its manifest declares.
        size: u64,
    },
    /// A file's length is not the declared one.
    #[error("{name:?} has size {found}, but the manifest says {expected}; download it again")]
    WrongSize {
        /// The file.
        name: String,
        /// The declared length.
        expected: u64,
        /// The real length.
        found: u64,
    },
    /// A file's contents are not the declared ones.
    #[error(
        "{name:?} has sha256 {}, but the manifest says {}; download it again",
        hex::encode(found),
        hex::encode(expected)
    )]
    WrongHash {
        /// The file.
        name: String,
        /// The declared hash.
        expected: [u8; 32],
        /// The real hash.
        found: [u8; 32],
    },
    /// The gateware implements another major version of the contract.
    #[error(
        "the gateware implements contract {contract}, but this library binds only to major {}; \
         use gateware and a library of the same major version",
        Version::CURRENT.major
    )]
    WrongMajor {
        /// The gateware's contract.
        contract: Version,
    },
}

impl ManifestError {
    pub(super) fn field(key: &'static str, found: &str, expected: &'static str) -> Self {
        Self::Field {
            key,
            found: found.chars().take(80).collect(),
            expected,
        }
    }

    pub(super) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read {
            path: path.into(),
            source,
        }
    }
}
