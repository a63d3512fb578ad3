//! Opens a file that an index names, without letting the name leave the index's folder.

use std::fs::File;
use std::io;
use std::path::Path;

/// Why a file that a manifest or an index names could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The name, or a link that it passes through, leads out of the folder.
    #[error("{0:?} is not a name inside the folder; put the file itself there, under a plain name")]
    Outside(String),
    /// The folder has no such file.
    #[error("{0:?} is missing; download it into the same folder")]
    Missing(String),
    /// The name is that of a folder, a pipe or a device.
    #[error("{0:?} is not a regular file")]
    NotAFile(String),
    /// The system refused.
    #[error("cannot open {0:?}")]
    Io(String, #[source] io::Error),
}

/// Opens the regular file `name` under `folder`, and gives its length.
pub(crate) fn open_beside(folder: &Path, name: &str) -> Result<(File, u64), FileError> {
    // Windows' separators and drive letters are refused everywhere, so the verdict is portable.
    let is_plain = |part: &str| !matches!(part, "" | "..") && !part.contains(['\\', ':', '\0']);
    if !name.split('/').all(is_plain) {
        return Err(FileError::Outside(name.into()));
    }
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => FileError::Missing(name.into()),
        _ => FileError::Io(name.into(), error),
    };
    let path = folder.join(name).canonicalize().map_err(failed)?;
    if !path.starts_with(folder.canonicalize().map_err(failed)?) {
        return Err(FileError::Outside(name.into()));
    }
    // Asked before opening, because opening a pipe waits for a writer.
    let metadata = path.metadata().map_err(failed)?;
    if !metadata.is_file() {
        return Err(FileError::NotAFile(name.into()));
    }
    Ok((File::open(path).map_err(failed)?, metadata.len()))
}
