//! Loads a library that the user installed, at run time.
#![allow(unsafe_code)]

use std::error::Error;
use std::path::Path;

use libloading::Library;

pub(crate) fn open_library(path: &Path) -> Result<Library, libloading::Error> {
    #[cfg(windows)]
    if path.is_absolute() {
        use libloading::os::windows;
        // The flag makes Windows look beside the library for those that it needs.
        let flags = windows::LOAD_WITH_ALTERED_SEARCH_PATH;
        // SAFETY: as below.
        return unsafe { windows::Library::load_with_flags(path, flags) }.map(Library::from);
    }
    // SAFETY: loading runs the library's initialisers, and the user installed it for this use.
    unsafe { Library::new(path) }
}

/// The system's own words, which libloading keeps in the error's source.
pub(crate) fn loader_message(error: &libloading::Error) -> String {
    error.source().unwrap_or(error).to_string()
}
