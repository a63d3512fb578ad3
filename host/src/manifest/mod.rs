//! The two files that Keyvast calls `manifest.json`: a gateware release's and a contract bundle's.
//!
//! [`ReleaseManifest`] judges a gateware image before it is flashed. [`verify`] checks the files
//! that lie beside a manifest of either kind.

mod artifact;
mod beside;
mod error;
mod release;

use std::path::{Path, PathBuf};

use kdi_core::contract::Version;
use serde::Deserialize;

use crate::output::read_small;
pub use artifact::Artifact;
pub use beside::FileError;
pub(crate) use beside::open_beside;
pub use error::ManifestError;
pub use release::{MAX_IMAGE_BYTES, ReleaseManifest, read_image};

/// The largest manifest that is read.
pub const MAX_MANIFEST_BYTES: usize = 1 << 20;

const BUNDLE_SCHEMA: &str = "keyvast.instrument/1";

/// A manifest of either kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Manifest {
    /// Describes one gateware image.
    Release(ReleaseManifest),
    /// Lists the files of a contract release.
    Bundle(BundleManifest),
}

/// The manifest of a contract bundle: the descriptor, its schema and their companions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BundleManifest {
    /// The contract that the bundle publishes.
    pub contract: Version,
    /// Its files. There is at least one.
    pub artifacts: Vec<Artifact>,
}

impl Manifest {
    /// Reads a manifest's text, and tells its kind by the `schema` key.
    pub fn parse(text: &str) -> Result<Self, ManifestError> {
        #[derive(Deserialize)]
        #[serde(expecting = "a JSON object")]
        struct Kind {
            schema: Option<String>,
            artifacts: Option<serde::de::IgnoredAny>,
        }
        if text.len() > MAX_MANIFEST_BYTES {
            return Err(ManifestError::TooLarge);
        }
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let Kind { schema, artifacts } = serde_json::from_str(text)?;
        match (schema.as_deref(), artifacts) {
            (Some(BUNDLE_SCHEMA), _) => BundleManifest::from_json(text).map(Self::Bundle),
            (Some(other), Some(_)) => Err(ManifestError::field("schema", other, BUNDLE_SCHEMA)),
            _ => ReleaseManifest::from_json(text).map(Self::Release),
        }
    }

    /// Reads the manifest at `path`, or in the folder `path`, and gives its folder too.
    fn open(path: &Path) -> Result<(Self, PathBuf), ManifestError> {
        let path = if path.is_dir() {
            &path.join("manifest.json")
        } else {
            path
        };
        let bytes = read_small(path, MAX_MANIFEST_BYTES).map_err(ManifestError::reading(path))?;
        if bytes.len() > MAX_MANIFEST_BYTES {
            return Err(ManifestError::TooLarge);
        }
        let manifest = Self::parse(str::from_utf8(&bytes).map_err(ManifestError::NotText)?)?;
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        Ok((manifest, folder.unwrap_or(Path::new(".")).into()))
    }
}

impl BundleManifest {
    fn from_json(text: &str) -> Result<Self, ManifestError> {
        #[derive(Deserialize)]
        struct Fields {
            kdi: String,
            artifacts: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            name: String,
            size: u64,
            checksum: String,
        }
        let artifact = |Entry {
                            name,
                            size,
                            checksum,
                        }| {
            let sha256 = checksum
                .to_ascii_lowercase()
                .strip_prefix("sha256:")
                .and_then(hex_bytes)
                .ok_or_else(|| {
                    ManifestError::field("checksum", &checksum, "sha256: and 64 hex digits")
                })?;
            Ok(Artifact { name, size, sha256 })
        };
        let Fields { kdi, artifacts } = serde_json::from_str(text)?;
        if artifacts.is_empty() {
            return Err(ManifestError::field(
                "artifacts",
                "[]",
                "a list of at least one file",
            ));
        }
        Ok(Self {
            contract: version("kdi", &kdi)?,
            artifacts: artifacts
                .into_iter()
                .map(artifact)
                .collect::<Result<_, ManifestError>>()?,
        })
    }
}

/// The verdict on one file of a manifest.
#[derive(Debug)]
pub struct Check {
    /// What the manifest says of the file.
    pub artifact: Artifact,
    /// Whether the file is there and is what the manifest says.
    pub result: Result<(), ManifestError>,
}

/// Checks every file that a manifest lists. `path` is the manifest or its folder.
///
/// A gateware image also fails if this library cannot bind to its contract.
pub fn verify(path: impl AsRef<Path>) -> Result<Vec<Check>, ManifestError> {
    let (manifest, folder) = Manifest::open(path.as_ref())?;
    Ok(match manifest {
        Manifest::Release(release) => {
            let artifact = release.artifact();
            let result = artifact
                .check_in(&folder)
                .and_then(|()| release.check_contract());
            vec![Check { artifact, result }]
        }
        Manifest::Bundle(bundle) => {
            let check = |artifact: Artifact| Check {
                result: artifact.check_in(&folder),
                artifact,
            };
            bundle.artifacts.into_iter().map(check).collect()
        }
    })
}

fn hex_bytes<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}

fn version(key: &'static str, text: &str) -> Result<Version, ManifestError> {
    Version::parse(text).ok_or_else(|| ManifestError::field(key, text, "major.minor, such as 0.7"))
}
