//! Wires, triggers and pipes of an open board, as safe calls.
#![allow(unsafe_code)]
#![allow(
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    reason = "a long has 32 bits only on Windows"
)]

use libc::{c_int, c_long};

use super::driver::{DataCalls, Handle, OpenBoard};
use crate::contract::{Endpoint, EndpointKind, ErrorToken};
use crate::link::LinkError;

/// The largest block that the driver takes on any link.
const MAX_BLOCK_BYTES: c_int = 1024;

pub(super) struct DataPort {
    calls: DataCalls,
    /// Valid for as long as the board is open.
    handle: Handle,
    /// Every pipe read is a multiple of this.
    pub(super) alignment: usize,
    _board: OpenBoard,
}

// SAFETY: the handle belongs to the board, which is `Send` and moves with it.
unsafe impl Send for DataPort {}

impl DataPort {
    /// `None` means that the FPGA holds no FrontPanel bitstream.
    pub(super) fn new(board: OpenBoard, alignment: usize) -> Option<Self> {
        let (calls, handle) = board.data_port()?;
        Some(Self {
            calls,
            handle,
            alignment: alignment.max(1),
            _board: board,
        })
    }

    /// Changes one field in the host's copy of the wires, and no other bit.
    pub(super) fn set_wire_in(&self, field: Endpoint, value: u32) -> Result<(), LinkError> {
        let too_wide = || LinkError::Refused(ErrorToken::BadArgs.name().into());
        let word = field.insert(0, value).ok_or_else(too_wide)?;
        let (address, mask) = (field.address.into(), field.mask().into());
        // SAFETY: the handle is valid.
        let code = unsafe { (self.calls.set_wire_in)(self.handle, address, word.into(), mask) };
        check("SetWireInValue", code)
    }

    pub(super) fn update_wire_ins(&self) -> Result<(), LinkError> {
        // SAFETY: the handle is valid.
        let code = unsafe { (self.calls.update_wire_ins)(self.handle) };
        check("UpdateWireIns", code)
    }

    pub(super) fn update_wire_outs(&self) -> Result<(), LinkError> {
        // SAFETY: the handle is valid.
        let code = unsafe { (self.calls.update_wire_outs)(self.handle) };
        check("UpdateWireOuts", code)
    }

    /// One field of the host's copy of the wires.
    pub(super) fn wire_out(&self, field: Endpoint) -> u32 {
        // SAFETY: the handle is valid.
        let word = unsafe { (self.calls.get_wire_out)(self.handle, field.address.into()) };
        field.extract(word as u32)
    }

    pub(super) fn trigger(&self, bit: Endpoint) -> Result<(), LinkError> {
        // SAFETY: the handle is valid.
        let code =
            unsafe { (self.calls.trigger)(self.handle, bit.address.into(), bit.shift.into()) };
        check("ActivateTriggerIn", code)
    }

    /// Gives the bytes read. If they are too few, the frames' own checks find and count the loss.
    pub(super) fn read_pipe(&self, pipe: Endpoint, buffer: &mut [u8]) -> Result<usize, LinkError> {
        let length = c_long::try_from(buffer.len()).unwrap_or(c_long::MAX);
        let (address, data) = (pipe.address.into(), buffer.as_mut_ptr());
        // The length must be a whole number of blocks, and a block a power of two.
        let block = 1 << length.trailing_zeros().min(MAX_BLOCK_BYTES.ilog2());
        // SAFETY: the handle is valid, and `data` has room for `length` bytes.
        let (call, read) = unsafe {
            match pipe.kind {
                EndpointKind::BlockPipeOut => (
                    "ReadFromBlockPipeOut",
                    (self.calls.read_block_pipe)(self.handle, address, block, length, data),
                ),
                _ => (
                    "ReadFromPipeOut",
                    (self.calls.read_pipe)(self.handle, address, length, data),
                ),
            }
        };
        check(call, read.clamp(c_int::MIN.into(), 0) as c_int)?;
        Ok(read.min(length) as usize)
    }
}

fn check(call: &'static str, code: c_int) -> Result<(), LinkError> {
    let error = LinkError::Driver { call, code };
    match code {
        0 => Ok(()),
        -1 | -2 | -4 | -5 | -8 => Err(LinkError::Disconnected(error.to_string())),
        _ => Err(error),
    }
}

/// A FrontPanel error code, with its name if that is known.
pub(in crate::link) fn describe_code(code: c_int) -> String {
    let name = match code {
        -1 => "Failed",
        -2 => "Timeout",
        -3 => "DoneNotHigh",
        -4 => "TransferError",
        -5 => "CommunicationError",
        -6 => "InvalidBitstream",
        -7 => "FileError",
        -8 => "DeviceNotOpen",
        -9 => "InvalidEndpoint",
        -10 => "InvalidBlockSize",
        -15 => "UnsupportedFeature",
        -16 => "FIFOUnderflow",
        -17 => "FIFOOverflow",
        -18 => "DataAlignmentError",
        -20 => "InvalidParameter",
        -26 => "FrontPanelNotEnabled",
        _ => return format!("code {code}"),
    };
    format!("code {code}, {name}")
}
