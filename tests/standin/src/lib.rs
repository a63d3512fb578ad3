//! A stand-in for Opal Kelly's FrontPanel 6.x library, with simulated boards behind it.
//!
//! It is never built under the driver's own name, so nobody records from it by accident.
//! `docs/simulator.md` says how to use it.
#![allow(unsafe_code, non_snake_case)]

mod abi;
mod driver;
mod settings;
mod timing;

use std::ffi::c_int;

use driver::Token;

const API_MAJOR: c_int = 6;

abi::export_data_calls!("okFPGADataPortClassic_", driver::Via::Port);

/// Lends the data port, which lasts until the board is configured again or closed.
#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_GetFPGADataPortClassic(
    handle: Token,
    port: Option<&mut Token>,
) -> c_int {
    abi::code(driver::with_board(driver::Via::Handle, handle, |board| {
        *port.ok_or(driver::Failure::InvalidParameter)? = board.data_port()?;
        Ok(())
    }))
}
