//! Recordings: reading, inspecting, writing and replaying them.

mod channels;
#[cfg(feature = "cli")]
mod command;
mod input;
mod inspect;
mod support;
