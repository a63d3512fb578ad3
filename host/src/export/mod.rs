//! Exports for other tools: Open Ephys Binary, raw samples and CSV.

pub use crate::output::OutputError;
