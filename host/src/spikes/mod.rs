//! The spikes module.
