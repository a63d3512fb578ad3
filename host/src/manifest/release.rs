//! The manifest of a gateware release.

use std::io::Read;
use std::path::Path;

use kdi_core::contract::Version;
use serde::Deserialize;

use super::{Artifact, Manifest, ManifestError, hex_bytes, version};
use crate::output::read_small;

/// The largest gateware image that is read into memory.
pub const MAX_IMAGE_BYTES: u64 = 256 << 20;

/// Reads a gateware image that has no manifest.
pub fn read_image(path: impl AsRef<Path>) -> Result<Vec<u8>, ManifestError> {
    let path = path.as_ref();
    let size = path.metadata().map_err(ManifestError::reading(path))?.len();
    if size > MAX_IMAGE_BYTES {
        return Err(ManifestError::ImageTooLarge { size });
    }
    let image = read_small(path, MAX_IMAGE_BYTES as usize).map_err(ManifestError::reading(path))?;
    // A pipe does not tell its size in advance.
    match image.len() as u64 {
        size if size > MAX_IMAGE_BYTES => Err(ManifestError::ImageTooLarge { size }),
        _ => Ok(image),
    }
}

/// What a gateware release says about its image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReleaseManifest {
    /// The image's file name.
    pub file: String,
    /// Where the image is published. This library never fetches it.
    pub url: Option<String>,
    /// The image's length in bytes.
    pub size: u64,
    /// The image's SHA-256.
    pub sha256: [u8; 32],
    /// The contract that the gateware implements.
    pub contract: Version,
    /// What the `gateware_sha` register reads once the image is running.
    pub gateware_sha: u32,
}

impl ReleaseManifest {
    /// Reads the text of a gateware release's `manifest.json`.
    pub fn parse(text: &str) -> Result<Self, ManifestError> {
        Self::from_either(Manifest::parse(text)?)
    }

    /// Reads a manifest and the image beside it, and checks the image. `path` is the manifest or
    /// its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<(Self, Vec<u8>), ManifestError> {
        let (manifest, folder) = Manifest::open(path.as_ref())?;
        let release = Self::from_either(manifest)?;
        if release.size > MAX_IMAGE_BYTES {
            return Err(ManifestError::ImageTooLarge { size: release.size });
        }
        let mut image = Vec::new();
        (release.artifact().open_in(&folder)?)
            .read_to_end(&mut image)
            .map_err(ManifestError::reading(&folder.join(&release.file)))?;
        release.judge(&image)?;
        Ok((release, image))
    }

    /// Refuses an image of the wrong size or hash, or for a contract that this library cannot bind.
    pub fn judge(&self, image: &[u8]) -> Result<(), ManifestError> {
        self.check_contract()?;
        self.artifact().check_bytes(image)
    }

    pub(super) fn check_contract(&self) -> Result<(), ManifestError> {
        if self.contract.is_supported() {
            Ok(())
        } else {
            Err(ManifestError::WrongMajor {
                contract: self.contract,
            })
        }
    }

    pub(super) fn artifact(&self) -> Artifact {
        Artifact {
            name: self.file.clone(),
            size: self.size,
            sha256: self.sha256,
        }
    }

    fn from_either(manifest: Manifest) -> Result<Self, ManifestError> {
        match manifest {
            Manifest::Release(release) => Ok(release),
            Manifest::Bundle(_) => Err(ManifestError::NotARelease),
        }
    }

    pub(super) fn from_json(text: &str) -> Result<Self, ManifestError> {
        #[derive(Deserialize)]
        struct Fields {
            file: String,
            url: Option<String>,
            size: u64,
            sha256: String,
            contract: String,
            gateware_sha: String,
        }
        let Fields {
            file,
            url,
            size,
            sha256,
            contract,
            gateware_sha,
        } = serde_json::from_str(text)?;
        Ok(Self {
            file,
            url,
            size,
            sha256: hex_bytes(&sha256)
                .ok_or_else(|| ManifestError::field("sha256", &sha256, "64 hex digits"))?,
            contract: version("contract", &contract)?,
            gateware_sha: hex_bytes(&gateware_sha)
                .map(u32::from_be_bytes)
                .ok_or_else(|| {
                    ManifestError::field("gateware_sha", &gateware_sha, "8 hex digits")
                })?,
        })
    }
}
