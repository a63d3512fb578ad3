//! Links, the device handle, acquisition and their subcommands.
#![cfg(feature = "sim")]

mod attach;
mod binding;
#[cfg(all(feature = "cli", unix))]
mod cli;
mod commands;
mod conformance;
mod loss;
mod network;
mod polling;
mod reading;
mod replay;
#[cfg(target_os = "linux")]
mod resources;
mod rig;
mod sharing;
mod spy;
mod suite;
mod timing;
mod usb;
