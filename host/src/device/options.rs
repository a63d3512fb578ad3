//! How to open a device, beyond its link string.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use super::Error;
use crate::contract::{BUILT_IN, Descriptor, MAX_DESCRIPTOR_BYTES};
use crate::link::LinkError;
use crate::output::read_small;

/// The descriptor and the driver to open a device with. The default is the built-in table, and the
/// driver in `$KDI_DRIVER_DIR` or on the system's library path.
#[derive(Clone)]
pub struct Options {
    descriptor: Option<Arc<[u8]>>,
    driver_dirs: Vec<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        let dirs = env::var_os("KDI_DRIVER_DIR").unwrap_or_default();
        // An empty entry would mean the current folder, which anyone may have put a library in.
        let named = env::split_paths(&dirs).filter(|dir| !dir.as_os_str().is_empty());
        Self {
            descriptor: None,
            driver_dirs: named.collect(),
        }
    }
}

impl Options {
    /// Takes endpoints, capabilities, commands and error tokens from a `descriptor.json`.
    pub fn with_descriptor(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = read_small(path, MAX_DESCRIPTOR_BYTES).map_err(|source| LinkError::Io {
            action: format!("cannot read the descriptor {}", path.display()),
            source,
        })?;
        self.descriptor = Some(bytes.into());
        let version = self.descriptor()?.version;
        match version {
            version if version.is_supported() => Ok(self),
            version => Err(Error::Argument(format!(
                "{} describes contract {version}, whose major this library cannot bind to",
                path.display()
            ))),
        }
    }

    /// Looks for the FrontPanel library in this folder, and not in `$KDI_DRIVER_DIR`.
    pub fn with_driver_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.driver_dirs = vec![dir.into()];
        self
    }

    pub(crate) fn descriptor(&self) -> Result<Cow<'_, Descriptor<'_>>, Error> {
        Ok(match &self.descriptor {
            Some(bytes) => Cow::Owned(Descriptor::parse(bytes)?),
            None => Cow::Borrowed(&BUILT_IN),
        })
    }

    pub(crate) fn driver_dirs(&self) -> &[PathBuf] {
        &self.driver_dirs
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("has_descriptor", &self.descriptor.is_some())
            .field("driver_dirs", &self.driver_dirs)
            .finish()
    }
}
