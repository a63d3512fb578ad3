//! The stand-in as a FrontPanel 5.x library, whose data calls take the device handle itself.
#![allow(unsafe_code, non_snake_case)]

mod abi;
mod driver;
mod settings;
mod timing;

const API_MAJOR: std::ffi::c_int = 5;

abi::export_data_calls!("okFrontPanel_", driver::Via::Handle);
