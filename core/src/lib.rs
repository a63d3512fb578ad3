//! The Keyvast Device Interface without an operating system.
#![no_std]

pub mod command;
pub mod contract;
