//! The Keyvast Device Interface (KDI) without an operating system: no allocation, no I/O and no
//! clock. Every buffer is the caller's.
//!
//! - [`stream`] turns reads of any size into verified frames, and accounts for every other byte.
//! - [`extract`] copies those frames into arrays of channel-ordered samples.
//! - [`frame`] views and encodes a single frame.
//! - [`contract`] holds the published facts and parses descriptors.
//! - [`command`] builds requests and finds replies.
#![no_std]

#[cfg(any(feature = "std", test))]
extern crate std;

pub mod command;
pub mod contract;
mod crc;
pub mod extract;
pub mod frame;
mod simd;
pub mod stream;
