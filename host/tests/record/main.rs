//! Recordings: reading, inspecting, writing and replaying them.

#[cfg(feature = "cli")]
mod command;
mod channels;
mod input;
mod inspect;
mod support;
