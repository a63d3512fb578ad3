//! Vector bundles in Keyvast's published layout, and frames in the JSON form that they use.

mod cases;
mod json_lines;

use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;

use crate::manifest::{FileError, open_beside};
use cases::{FrameCase, NegativeCase, StreamCase};
pub use json_lines::JsonLines;

/// The largest index or vector file that is read.
pub const MAX_VECTOR_BYTES: u64 = 16 << 20;

const INDEX: &str = "golden_frame.json";

/// Why a bundle could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// The path is not a folder with an index.
    #[error("it is not a folder with a {INDEX}; name the folder that holds that file")]
    NoIndex,
    /// A file is missing, or is not inside the bundle's folder.
    #[error(transparent)]
    File(#[from] FileError),
    /// A file could not be read.
    #[error("cannot read {0:?}")]
    Read(String, #[source] io::Error),
    /// A file is larger than [`MAX_VECTOR_BYTES`].
    #[error("{0:?} is over the {MAX_VECTOR_BYTES} bytes that a bundle's file may have")]
    TooLarge(String),
    /// The index is not JSON of the published layout.
    #[error("{INDEX} is not the UTF-8 index of a vector bundle")]
    Index(#[from] serde_json::Error),
}

/// What a case tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseKind {
    /// One valid frame, value by value.
    Frame,
    /// A read of several frames and what lies between them.
    Stream,
    /// Bytes that must be rejected for a given reason.
    Negative,
}

/// The verdict on one case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// What it tests.
    pub kind: CaseKind,
    /// Its name in the index, or a stream's file.
    pub name: String,
    /// How this library differs from the index, if it does.
    pub failure: Option<String>,
}

/// Runs this library's decoder on every case of the bundle in `folder`.
pub fn conform(folder: impl AsRef<Path>) -> Result<Vec<Case>, BundleError> {
    #[derive(Deserialize)]
    #[serde(expecting = "a JSON object")]
    struct Index {
        vectors: Vec<FrameCase>,
        stream: StreamCase,
        #[serde(default)]
        more_streams: Vec<StreamCase>,
        negative: Vec<NegativeCase>,
    }
    let folder = folder.as_ref();
    if matches!(folder.join(INDEX).try_exists(), Ok(false)) || folder.is_file() {
        return Err(BundleError::NoIndex);
    }
    let text = read(folder, INDEX)?;
    let index: Index =
        serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))?;

    let mut cases = Vec::new();
    let mut add = |kind, name, result: Result<(), String>| {
        cases.push(Case {
            kind,
            name,
            failure: result.err(),
        });
    };
    let bytes = |file: &str| read(folder, file).map_err(|error| error.to_string());
    for case in index.vectors {
        let result = bytes(&case.file).and_then(|bytes| case.run(&bytes));
        add(CaseKind::Frame, case.name, result);
    }
    for case in [index.stream].into_iter().chain(index.more_streams) {
        let result = bytes(&case.file).and_then(|bytes| case.run(&bytes));
        add(CaseKind::Stream, case.file, result);
    }
    for case in index.negative {
        let result = case.run();
        add(CaseKind::Negative, case.name, result);
    }
    Ok(cases)
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>, BundleError> {
    let (file, size) = open_beside(folder, name)?;
    if size > MAX_VECTOR_BYTES {
        return Err(BundleError::TooLarge(name.into()));
    }
    let mut bytes = Vec::new();
    let result = file.take(size).read_to_end(&mut bytes);
    result.map_err(|error| BundleError::Read(name.into(), error))?;
    Ok(bytes)
}
