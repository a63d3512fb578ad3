//! The exported functions that both versions share, and the stand-in's own.
//!
//! Every `unsigned long` is cut to 32 bits, because some callers pass only those.

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use kdi::contract::{BUILT_IN, Register};

use crate::driver::{self, Failure, Token, Via, transfer, with_board, with_driver};
use crate::timing;

const WIRE_INS: Range<c_int> = 0x00..0x20;
const WIRE_OUTS: Range<c_int> = 0x20..0x40;
const TRIGGER_INS: Range<c_int> = 0x40..0x60;
const PIPE_OUTS: Range<c_int> = 0xa0..0xc0;
const SERIAL_BYTES: usize = 11;
/// There is one list of devices, so it needs no token of its own.
const DEVICE_LIST: Token = 0x10;

pub fn code(result: Result<(), Failure>) -> c_int {
    result.map_or_else(|failure| failure as c_int, |()| 0)
}

fn index_in(range: Range<c_int>, endpoint: c_int) -> Result<usize, Failure> {
    let index = range
        .contains(&endpoint)
        .then(|| (endpoint - range.start) as usize);
    index.ok_or(Failure::InvalidEndpoint)
}

/// # Safety
/// `text` is null or a C string.
unsafe fn bytes<'a>(text: *const c_char) -> Result<&'a [u8], Failure> {
    if text.is_null() {
        return Err(Failure::InvalidParameter);
    }
    // SAFETY: the caller's promise, and it is not null.
    Ok(unsafe { CStr::from_ptr(text) }.to_bytes())
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_GetAPIVersionMajor() -> c_int {
    crate::API_MAJOR
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanelDevices_Construct(
    realm: *const c_char,
    error: Option<&mut Token>,
) -> Token {
    if let Some(error) = error {
        *error = 0;
    }
    let is_usable = !realm.is_null() && with_driver(|_| Ok(())).is_ok();
    if is_usable { DEVICE_LIST } else { 0 }
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanelDevices_Destruct(_list: Token) {}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanelDevices_GetCount(_list: Token) -> c_int {
    with_driver(|driver| Ok(driver.boards.len() as c_int)).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanelDevices_GetSerial(
    _list: Token,
    index: c_int,
    out: Option<&mut [u8; SERIAL_BYTES]>,
) {
    let Some(out) = out else { return };
    out.fill(0);
    let _ = with_driver(|driver| {
        let board = driver.boards.get(index as usize).ok_or(Failure::Failed)?;
        out[..board.serial.len()].copy_from_slice(board.serial.as_bytes());
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "system" fn okFrontPanelDevices_Open(_list: Token, serial: *const c_char) -> Token {
    // SAFETY: the driver's header asks for a C string.
    let serial = unsafe { bytes(serial) };
    with_driver(|driver| driver.open(serial?)).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_Close(handle: Token) {
    let _ = with_driver(|driver| driver.close(handle));
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_Destruct(handle: Token) {
    okFrontPanel_Close(handle);
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_SetTimeout(_handle: Token, _milliseconds: c_int) {}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_IsFrontPanelEnabled(handle: Token) -> c_int {
    with_board(Via::Handle, handle, |board| board.data_port())
        .is_ok()
        .into()
}

#[unsafe(no_mangle)]
extern "system" fn okFrontPanel_ConfigureFPGAFromMemory(
    handle: Token,
    image: *const u8,
    length: c_ulong,
) -> c_int {
    let length = if image.is_null() { 0 } else { length as u32 };
    code(with_driver(|driver| {
        driver.configure(handle, length as usize)
    }))
}

pub fn set_wire_in(via: Via, token: Token, endpoint: c_int, value: u32, mask: u32) -> c_int {
    code(with_board(via, token, |board| {
        let word = &mut board.wire_ins[index_in(WIRE_INS, endpoint)?];
        *word = *word & !mask | value & mask;
        Ok(())
    }))
}

pub fn update_wire_ins(via: Via, token: Token) -> c_int {
    code(transfer(
        via,
        token,
        timing::UPDATE_WIRE_INS,
        |usb, ins, _| usb.set_wire_ins(ins),
    ))
}

pub fn update_wire_outs(via: Via, token: Token) -> c_int {
    code(transfer(
        via,
        token,
        timing::UPDATE_WIRE_OUTS,
        |usb, _, outs| usb.wire_outs().map(|words| *outs = words),
    ))
}

pub fn wire_out(via: Via, token: Token, endpoint: c_int) -> u32 {
    with_board(via, token, |board| {
        Ok(board.wire_outs[index_in(WIRE_OUTS, endpoint)?])
    })
    .unwrap_or(0)
}

pub fn activate_trigger(via: Via, token: Token, endpoint: c_int, bit: c_int) -> c_int {
    code(
        index_in(TRIGGER_INS, endpoint)
            .and(index_in(0..32, bit))
            .and_then(|bit| {
                transfer(via, token, timing::ACTIVATE_TRIGGER, |usb, _, _| {
                    usb.trigger(endpoint as u8, bit as u8)
                })
            }),
    )
}

/// # Safety
/// `out` is null or has room for `length` bytes.
pub unsafe fn read_pipe(
    via: Via,
    token: Token,
    endpoint: c_int,
    length: c_long,
    out: *mut u8,
) -> c_long {
    let read = || {
        index_in(PIPE_OUTS, endpoint)?;
        let length = usize::try_from(length as i32)
            .ok()
            .filter(|_| !out.is_null());
        let length = length.ok_or(Failure::InvalidParameter)?;
        if !length.is_multiple_of(BUILT_IN.read_alignment as usize) {
            return Err(Failure::UnsupportedFeature);
        }
        // SAFETY: the caller's promise, and it is not null.
        let out = unsafe { std::slice::from_raw_parts_mut(out, length) };
        transfer(via, token, timing::pipe_read(length), |usb, _, _| {
            usb.read_pipe(endpoint as u8, out)
        })?;
        Ok(length as c_long)
    };
    read().unwrap_or_else(|failure| failure as c_long)
}

/// Exports the data calls, which the two versions name differently and give different tokens.
macro_rules! export_data_calls {
    ($prefix:literal, $via:expr) => {
        const _: () = {
            use std::ffi::{c_int, c_long, c_ulong};

            use $crate::abi;
            use $crate::driver::{Failure, Token};

            #[unsafe(export_name = concat!($prefix, "SetWireInValue"))]
            extern "system" fn set_wire_in(
                token: Token,
                endpoint: c_int,
                value: c_ulong,
                mask: c_ulong,
            ) -> c_int {
                abi::set_wire_in($via, token, endpoint, value as u32, mask as u32)
            }

            #[unsafe(export_name = concat!($prefix, "UpdateWireIns"))]
            extern "system" fn update_wire_ins(token: Token) -> c_int {
                abi::update_wire_ins($via, token)
            }

            #[unsafe(export_name = concat!($prefix, "UpdateWireOuts"))]
            extern "system" fn update_wire_outs(token: Token) -> c_int {
                abi::update_wire_outs($via, token)
            }

            #[unsafe(export_name = concat!($prefix, "GetWireOutValue"))]
            extern "system" fn wire_out(token: Token, endpoint: c_int) -> c_ulong {
                abi::wire_out($via, token, endpoint).into()
            }

            #[unsafe(export_name = concat!($prefix, "ActivateTriggerIn"))]
            extern "system" fn activate_trigger(
                token: Token,
                endpoint: c_int,
                bit: c_int,
            ) -> c_int {
                abi::activate_trigger($via, token, endpoint, bit)
            }

            #[unsafe(export_name = concat!($prefix, "ReadFromPipeOut"))]
            unsafe extern "system" fn read_pipe(
                token: Token,
                endpoint: c_int,
                length: c_long,
                out: *mut u8,
            ) -> c_long {
                // SAFETY: the driver's header asks for room for `length` bytes.
                unsafe { abi::read_pipe($via, token, endpoint, length, out) }
            }

            /// The contract has no block pipe, and forbids a block read of any other.
            #[unsafe(export_name = concat!($prefix, "ReadFromBlockPipeOut"))]
            extern "system" fn read_block_pipe(
                _: Token,
                _: c_int,
                _: c_int,
                _: c_long,
                _: *mut u8,
            ) -> c_long {
                Failure::InvalidEndpoint as c_long
            }
        };
    };
}
pub(crate) use export_data_calls;

/// Replaces the boards with ones made from `options`, as `$KDI_STANDIN` does. Returns 0, or an error.
#[unsafe(no_mangle)]
unsafe extern "C" fn kdi_standin_setup(options: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    let options = unsafe { bytes(options) };
    code(options.and_then(|options| driver::set_up(&String::from_utf8_lossy(options))))
}

/// Gives the USB round trips, the nanoseconds of CPU spent in them, and the bitstream bytes taken.
#[unsafe(no_mangle)]
extern "C" fn kdi_standin_counters(out: Option<&mut [u64; 3]>) {
    if let Some(out) = out {
        let counters = [
            &timing::ROUND_TRIPS,
            &timing::OWN_CPU_NANOS,
            &timing::BITSTREAM_BYTES,
        ];
        *out = counters.map(|counter| counter.load(Relaxed));
    }
}

/// The first board's register of this name, even a WireIn, or its `timebase`. -1 if there is none.
#[unsafe(no_mangle)]
unsafe extern "C" fn kdi_standin_peek(name: *const c_char) -> i64 {
    // SAFETY: the caller passes a C string.
    let name = String::from_utf8_lossy(unsafe { bytes(name) }.unwrap_or_default());
    let value = with_driver(|driver| {
        let simulator = &driver.boards.first().ok_or(Failure::Failed)?.simulator;
        Ok(match Register::from_name(&name) {
            Some(register) => simulator.register(register).map(u64::from),
            None if name == "driven_at" => simulator.driven_at(),
            None => simulator.timebase().filter(|_| name == "timebase"),
        })
    });
    value.ok().flatten().map_or(-1, |value| value as i64)
}
