//! Installs the stand-in driver where a host will find it, and reads its counters.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::time::Duration;

use libloading::Library;
use tempfile::TempDir;

/// A private copy of the stand-in, under the driver's name. Each copy has boards of its own.
pub struct StandIn {
    library: Library,
    folder: TempDir,
}

impl StandIn {
    /// Installs a copy whose board has these options.
    pub fn new(options: &str) -> Self {
        let exe = std::env::current_exe().unwrap();
        let name = format!("{DLL_PREFIX}kdi_standin{DLL_SUFFIX}");
        // A test runs from `deps`, and a benchmark from the folder above it.
        let places = [
            exe.with_file_name("deps").join(&name),
            exe.with_file_name(&name),
        ];
        let built = places
            .iter()
            .find(|path| path.exists())
            .expect("cargo builds the stand-in");
        let folder = tempfile::tempdir().unwrap();
        let copy = folder
            .path()
            .join(format!("{DLL_PREFIX}okFrontPanel{DLL_SUFFIX}"));
        std::fs::copy(built, &copy).unwrap();
        // SAFETY: the stand-in runs no code when it is loaded.
        let library = unsafe { Library::new(&copy) }.unwrap();
        let standin = Self { library, folder };
        let setup: extern "C" fn(*const c_char) -> c_int = standin.function("kdi_standin_setup");
        assert_eq!(setup(CString::new(options).unwrap().as_ptr()), 0);
        standin
    }

    fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: each caller names the type that the stand-in exports, and keeps it no longer.
        *unsafe { self.library.get(name) }.unwrap()
    }

    /// The folder to give a host as its driver folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The USB round trips so far, and the CPU time that the stand-in spent in them.
    pub fn counters(&self) -> (u64, Duration) {
        let mut counters = [0; 3];
        self.function::<extern "C" fn(&mut [u64; 3])>("kdi_standin_counters")(&mut counters);
        (counters[0], Duration::from_nanos(counters[1]))
    }

    /// A register of the board, or its `timebase`.
    pub fn peek(&self, name: &std::ffi::CStr) -> i64 {
        self.function::<extern "C" fn(*const c_char) -> i64>("kdi_standin_peek")(name.as_ptr())
    }
}
