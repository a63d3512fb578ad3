//! Acquire, record and export from Keyvast's neural acquisition instrument.

pub mod acquire;
pub mod attach;
pub mod device;
#[cfg(all(doctest, feature = "sim", feature = "hdf5"))]
mod docs;
pub mod doctor;
pub mod dsp;
mod error;
pub mod export;
#[cfg(feature = "hdf5")]
mod hdf5;
pub mod inspect;
pub mod link;
mod loader;
#[cfg(feature = "lsl")]
pub mod lsl;
pub mod manifest;
#[cfg(any(feature = "lsl", feature = "view"))]
mod monitor;
mod open;
mod output;
#[cfg(feature = "plot")]
pub mod plot;
mod progress;
pub mod recording;
pub mod signal;
#[cfg(feature = "sim")]
pub mod sim;
mod simd;
pub mod spikes;
mod store;
pub mod timeline;
pub mod vectors;
#[cfg(feature = "view")]
pub mod view;

pub use acquire::{Lanes, Reader, Settings};
pub use device::Device;
pub use error::{Error, ErrorKind, explain};
pub use kdi_core::contract::Stream;
pub use kdi_core::{command, contract, extract, frame, stream};
pub use manifest::ReleaseManifest;
pub use progress::{Progress, unwatched};
