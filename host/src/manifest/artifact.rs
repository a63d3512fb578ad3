//! One file that a manifest lists.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{ManifestError, open_beside};

/// A file's name, size and hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    /// Its path from the manifest's folder, with `/` between the parts.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// Its SHA-256.
    pub sha256: [u8; 32],
}

impl Artifact {
    pub(super) fn check_bytes(&self, bytes: &[u8]) -> Result<(), ManifestError> {
        self.check_size(bytes.len() as u64)?;
        self.check_hash(Sha256::digest(bytes).into())
    }

    pub(super) fn check_in(&self, folder: &Path) -> Result<(), ManifestError> {
        let hash = hash(self.open_in(folder)?);
        self.check_hash(hash.map_err(ManifestError::reading(&folder.join(&self.name)))?)
    }

    /// Opens the file if it has the right size, and reads no more than that even if it grows.
    pub(super) fn open_in(&self, folder: &Path) -> Result<Take<File>, ManifestError> {
        let (file, size) = open_beside(folder, &self.name)?;
        self.check_size(size)?;
        Ok(file.take(size))
    }

    fn check_size(&self, found: u64) -> Result<(), ManifestError> {
        if found == self.size {
            return Ok(());
        }
        Err(ManifestError::WrongSize {
            name: self.name.clone(),
            expected: self.size,
            found,
        })
    }

    fn check_hash(&self, found: [u8; 32]) -> Result<(), ManifestError> {
        if found == self.sha256 {
            return Ok(());
        }
        Err(ManifestError::WrongHash {
            name: self.name.clone(),
            expected: self.sha256,
            found,
        })
    }
}

fn hash(file: impl Read) -> io::Result<[u8; 32]> {
    let mut reader = BufReader::with_capacity(128 << 10, file);
    let mut hasher = Sha256::new();
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.finalize().into());
        }
        hasher.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
}
