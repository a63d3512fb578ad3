//! One stream's bytes in a file, which any number of threads can read at any offset.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::Error;

#[derive(Debug)]
pub(crate) struct StreamFile {
    path: PathBuf,
    file: File,
}

impl StreamFile {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            file: File::open(path).map_err(Error::reading(path))?,
            path: path.to_owned(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes in the stream now. It grows while it is being recorded.
    pub(crate) fn size(&self) -> Result<u64, Error> {
        let found = self.file.metadata().map_err(Error::reading(&self.path))?;
        Ok(found.len())
    }

    /// When it was last written to.
    pub(crate) fn modified(&self) -> Option<SystemTime> {
        self.file.metadata().and_then(|found| found.modified()).ok()
    }

    /// Fills `buffer` from `offset` on, and counts the bytes. They are fewer only at the end.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        let mut filled = 0;
        while filled < buffer.len() {
            match read_some(&self.file, &mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::reading(&self.path)(error)),
            }
        }
        Ok(filled)
    }
}

fn read_some(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}
