//! Recordings: reading, inspecting, writing and replaying them.

mod channels;
mod compress;
mod compressed_reading;
#[cfg(feature = "sim")]
mod compressed_recorder;
#[cfg(feature = "sim")]
mod experiment;
#[cfg(all(unix, feature = "sim"))]
mod folder;
mod input;
mod inspect;
#[cfg(feature = "cli")]
mod inspect_command;
mod long;
mod notes;
#[cfg(all(feature = "cli", feature = "sim"))]
mod record_command;
#[cfg(all(unix, feature = "cli", feature = "sim"))]
mod record_process;
#[cfg(feature = "sim")]
mod recorder;
#[cfg(feature = "sim")]
mod replay;
mod support;
#[cfg(feature = "sim")]
mod triggers;
