//! Frames, the stream decoder and extraction, through the public API.

mod continuity;
mod damage;
mod extraction;
mod frames;
mod rig;
mod support;
