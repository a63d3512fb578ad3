//! The simulator, checked below the device layer, and the soak that runs through it.
#![cfg(feature = "sim")]

#[cfg(feature = "cli")]
mod cli;
mod commands;
#[cfg(target_os = "linux")]
mod leaks;
mod servers;
mod signals;
mod soak;
#[cfg(target_os = "linux")]
mod standin;
mod streams;
mod usb;

use kdi::sim::Simulator;

/// A board whose clock moves only when the test says so.
fn board(options: &str) -> Simulator {
    Simulator::new(format!("speed=0,{options}").parse().unwrap())
}
