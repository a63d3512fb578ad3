//! The job through the C ABI: `c_api.c`, compiled against the release build of `libkdi.so`.

use std::process::Command;
use std::ptr::null_mut;

use kdi_core::extract::Order;
use libloading::Library;

use crate::rust_api::{Arrays, Output};

type Decode =
    unsafe extern "C" fn(*const u8, usize, usize, usize, usize, *mut i16, *mut f32, usize) -> usize;

pub struct CProgram {
    decode: Decode,
    _library: Library,
}

impl CProgram {
    pub fn build() -> Self {
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
        let folder = tempfile::tempdir().expect("a temporary folder");
        let program = folder.path().join("c_api.so");
        let compiled = Command::new("cc")
            .current_dir(root)
            .args([
                "-O2",
                "-shared",
                "-fPIC",
                "-Iinclude",
                "tests/peer/src/bin/decode/c_api.c",
            ])
            .args([
                "-Ltarget/release",
                "-lkdi",
                &format!("-Wl,-rpath,{root}/target/release"),
                "-o",
            ])
            .arg(&program)
            .status();
        assert!(
            compiled.is_ok_and(|status| status.success()),
            "run `cargo build --release` first"
        );
        // SAFETY: the file was just built from `c_api.c`, whose function has this signature.
        unsafe {
            let library = Library::new(program).expect("it was just built");
            Self {
                decode: *library.get("decode").expect("it has the function"),
                _library: library,
            }
        }
    }

    /// Like `Arrays::decode`.
    pub fn decode(
        &self,
        arrays: &mut Arrays,
        bytes: &[u8],
        read_bytes: usize,
        max_frames: usize,
        output: Output,
    ) -> usize {
        let (order, codes, volts) = match output {
            Output::I16(order) => (order, arrays.codes.as_mut_ptr(), null_mut()),
            Output::F32(order) => (order, null_mut(), arrays.volts.as_mut_ptr()),
            Output::Digital => (Order::Interleaved, null_mut(), null_mut()),
        };
        let stride = match order {
            Order::Interleaved => 0,
            Order::ChannelMajor { stride } => stride,
        };
        let capacity = arrays.codes.len().min(arrays.volts.len());
        // SAFETY: each buffer goes with its size.
        unsafe {
            (self.decode)(
                bytes.as_ptr(),
                bytes.len(),
                read_bytes,
                max_frames,
                stride,
                codes,
                volts,
                capacity,
            )
        }
    }
}
