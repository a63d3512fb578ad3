//! Acquire, record and export from Keyvast's neural acquisition instrument.
//!
//! The package is `kdi-host`, and it is imported as `kdi`. This reads a tenth of a second from the
//! simulator. For a board, open `usb3` instead.
//!
//! ```
//! # #[cfg(feature = "sim")] {
//! use std::time::Duration;
//! use kdi::{Device, Settings, Stream};
//!
//! let device = Device::open("sim")?;
//! let settings = Settings { frames: Some(3000), ..Settings::default() };
//! let mut reader = device.start(Stream::Samples, &settings)?;
//!
//! let channels = reader.layout().channels;
//! let mut microvolts = vec![0.0; 300 * channels];
//! while let Some(chunk) = reader.read_f32(&mut microvolts, Duration::from_secs(1))? {
//!     println!("{} frames, and {} lost before them", chunk.frames, chunk.lost.total());
//!     for frame in microvolts.chunks(channels).take(chunk.frames) {
//!         // frame[n] is channel n at one moment.
//!     }
//! }
//! assert!(reader.totals().is_clean());
//! # }
//! # Ok::<(), kdi::Error>(())
//! ```
//!
//! A *frame* is one sample of every channel, and a *lane* is the 32 channels of one amplifier chip.
//! A read gives a *chunk* of frames with no gap inside. It has 0 frames if the time ran out, and it
//! is `None` only at the end of the stream. Keep the [`Device`] for as long as you read.
//!
//! | to | start at |
//! |---|---|
//! | find, open and command an instrument | [`Device`], [`device::discover`] |
//! | read live samples and digital lines | [`Reader`], [`Settings`] |
//! | record | [`recording::Recorder`] |
//! | let other processes read, command and mark | [`attach::Server`] |
//! | read a recording | [`recording::Recording`] at random, [`recording::Input`] in order |
//! | write code that runs live and on files | [`signal::Source`] |
//! | filter, and detect spikes | [`dsp`], [`spikes`] |
//! | write files for other tools | [`export`] |
//! | decode bytes that you have | [`stream::Decoder`] |
//! | reach a device in a way of your own | [`link::Link`] |
//!
//! The `examples` folder has whole programs. Without its default features the crate compiles no C,
//! and still opens a board.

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
mod pages;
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
mod threads;
pub mod timeline;
pub mod vectors;
#[cfg(feature = "view")]
pub mod view;

pub use acquire::{Lanes, Reader, Settings};
pub use device::Device;
pub use error::{Error, ErrorKind, Explained, explain};
pub use kdi_core::contract::Stream;
pub use kdi_core::{command, contract, extract, frame, stream};
pub use manifest::ReleaseManifest;
pub use progress::{Progress, unwatched};
