//! Gives the shared library its SONAME.

use std::env;
use std::path::PathBuf;

/// Ends in `KDI_ABI`, as the ABI check proves.
const SONAME: &str = "libkdi.so.1";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{SONAME}");
            link_soname();
        }
        Ok("macos") => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libkdi.dylib")
        }
        _ => {}
    }
}

/// A program asks the loader for the SONAME, so without this link it could be built against
/// `target/release` but not run from there. An installed library does not need it.
fn link_soname() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let build = out.ancestors().find(|folder| folder.ends_with("build"));
    #[cfg(unix)]
    if let Some(build) = build {
        // It is already there after the first build.
        let _ = std::os::unix::fs::symlink("libkdi.so", build.with_file_name(SONAME));
    }
    #[cfg(not(unix))]
    let _ = build;
}
