//! Compressed streams: a series of independent blocks, each a [`header`] and a [body](codec).
//! `docs/compression.md` has the format.
//!
//! Offsets and sizes count the stream's plain bytes. Those of a block that is damaged or missing
//! read as zeros, which hold no frame, so the timeline counts and locates them like any other loss.

mod codec;
mod header;
mod parallel;
mod random;
mod scan;
mod sequential;
mod sniff;
mod table;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use codec::SampleRequest;
pub use parallel::Sizes;
pub(crate) use parallel::{compress, decompress};
pub(crate) use random::RandomReader;
pub(crate) use scan::Tail;
pub(crate) use sequential::{SequentialReader, Unpacking};
pub(crate) use sniff::{sniff, sniff_file};
pub(crate) use writer::BlockWriter;
