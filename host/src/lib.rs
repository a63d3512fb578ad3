//! Acquire, record and export from Keyvast's neural acquisition instrument.

pub mod acquire;
pub mod device;
#[cfg(all(doctest, feature = "sim", feature = "hdf5"))]
mod docs;
pub mod export;
pub mod inspect;
pub mod link;
pub mod manifest;
mod output;
#[cfg(feature = "plot")]
pub mod plot;
pub mod recording;
#[cfg(feature = "sim")]
pub mod sim;
mod simd;
pub mod spikes;
pub mod timeline;
pub mod vectors;

pub use acquire::{Lanes, Reader, Settings};
pub use device::Device;
pub use kdi_core::contract::Stream;
pub use kdi_core::{command, contract, extract, frame, stream};
pub use manifest::ReleaseManifest;
