//! The only judge of segments, gaps, damage and false timestamps, for both streams, live and in
//! files. Nothing here does I/O.
//!
//! The timeline takes a decoder's events and gives each frame its place. What it found in a
//! part of a recording is a [`Summary`]: the segments, the gaps, the digital edges and the verdict.

mod edges;
mod filler;
mod index;
mod jump;
mod lines;
mod machine;
mod pairing;
mod place;
mod summary;

pub use edges::{Edge, Pulse};
pub(crate) use filler::Allowance;
pub(crate) use index::{Change, Extent, Index, Indexer};
pub(crate) use jump::MAX_WILD_FRAMES;
pub use lines::LineEvent;
pub(crate) use machine::Timeline;
pub(crate) use pairing::partners;
pub(crate) use place::{Damage, Fault, Place};
pub use summary::{Gap, Summary};
pub(crate) use summary::{Horizon, Window};
