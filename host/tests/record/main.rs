//! Recordings: reading, inspecting, writing and replaying them.

mod channels;
mod compress;
#[cfg(feature = "sim")]
mod experiment;
#[cfg(all(unix, feature = "sim"))]
mod folder;
mod input;
mod inspect;
#[cfg(feature = "cli")]
mod inspect_command;
mod notes;
#[cfg(all(feature = "cli", feature = "sim"))]
mod record_command;
#[cfg(feature = "sim")]
mod recorder;
mod support;
#[cfg(feature = "sim")]
mod triggers;
