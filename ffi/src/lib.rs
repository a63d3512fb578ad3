//! libkdi: the C interface to `kdi-core` and, with the `host` feature, to `kdi-host`.
//!
//! It converts arguments and holds no logic. The doc comments in these modules become
//! `include/*.h`, so they are written for a C programmer; `ffi/header` generates them.
//!
//! Every exported function relies on the conventions at the top of that header, in
//! `ffi/header/conventions.h`. They are what the `SAFETY` comments appeal to.

// Where panics unwind, the standard library must be linked, even into the core alone.
#![cfg_attr(all(not(feature = "host"), panic = "abort"), no_std)]
#![allow(unsafe_code, non_camel_case_types)]

#[macro_use]
mod boundary;
mod command;
mod crc;
mod descriptor;
mod encode;
mod extract;
mod failure;
mod frame;
#[cfg(feature = "host")]
mod host;
mod json;
mod play;
mod rig;
mod status;
mod stream;

/// Left undefined, so that a firmware links without it only if it can reach no panic.
#[cfg(all(not(feature = "host"), panic = "abort"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn kdi_panic() -> !;
    }
    kdi_panic()
}
