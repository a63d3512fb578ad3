//! The contract's facts, descriptors and the command codec.

mod codec;
mod descriptors;
mod device;
mod facts;
mod json;
mod published;
