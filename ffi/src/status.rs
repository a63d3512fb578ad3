//! Statuses and versions

use core::ffi::c_char;

use kdi_core::contract::HostErrorToken;
use kdi_core::frame::{RejectReason, ShapeError};

use crate::boundary::Name;
use crate::failure::reject_status;

/// 0 is success, a positive status means that there is no result, and a negative one is an error.
pub type kdi_status = i32;

/// Changes only when a program built with an older header would break. It ends the SONAME.
pub const KDI_ABI: u32 = 1;

pub const KDI_OK: kdi_status = 0;
/// There is no more.
pub const KDI_END: kdi_status = 1;
/// The timeout, or the limit set by kdi_decoder_allow, ran out first.
pub const KDI_TIMEOUT: kdi_status = 2;

/// A pointer that is needed is NULL.
pub const KDI_ERR_NULL: kdi_status = -1;
/// A value is out of its range.
pub const KDI_ERR_ARGUMENT: kdi_status = -2;
/// A buffer is too short.
pub const KDI_ERR_CAPACITY: kdi_status = -3;
/// Another call must come first.
pub const KDI_ERR_ORDER: kdi_status = -4;
/// Nothing has that name or index, or no device or headstage is there.
pub const KDI_ERR_NOT_FOUND: kdi_status = -5;
/// JSON, a descriptor, a request or a reply breaks the contract.
pub const KDI_ERR_MALFORMED: kdi_status = -6;
/// A word of a command is empty or outside [A-Za-z0-9_.-].
pub const KDI_ERR_UNSAFE_ARG: kdi_status = -7;
/// A bug in this library.
pub const KDI_ERR_INTERNAL: kdi_status = -8;
/// The bytes do not begin with a whole frame of format 2.
pub const KDI_ERR_NO_ANCHOR: kdi_status = -10;
pub const KDI_ERR_INCOMPLETE: kdi_status = -11;
pub const KDI_ERR_UNKNOWN_FORMAT: kdi_status = -12;
/// A valid frame has no section of the wanted kind, has several, or has one of the wrong shape.
pub const KDI_ERR_MISSING_KIND: kdi_status = -13;
pub const KDI_ERR_AMBIGUOUS_KIND: kdi_status = -14;
pub const KDI_ERR_BODY_SHAPE: kdi_status = -15;
/// The contract's reasons to reject a frame. kdi_status_name gives the contract's word for each.
pub const KDI_REJECT_CRC_ERR: kdi_status = -20;
pub const KDI_REJECT_BAD_LENGTH: kdi_status = -21;
pub const KDI_REJECT_SECTION_WORDS: kdi_status = -22;
pub const KDI_REJECT_LANE_IDS: kdi_status = -23;
pub const KDI_REJECT_RESERVED_BITS: kdi_status = -24;
pub const KDI_REJECT_TICK_SANE: kdi_status = -25;
pub const KDI_REJECT_TIMESTAMP_TOP16: kdi_status = -26;
pub const KDI_REJECT_FIRST_OF_RUN_DUP: kdi_status = -27;
pub const KDI_REJECT_DESC_WORDS: kdi_status = -28;
pub const KDI_REJECT_HDR_WORDS_FITS: kdi_status = -29;
pub const KDI_REJECT_BODY_FITS_FRAME: kdi_status = -30;
/// The USB driver is missing, broken or too old, or may not use the board.
pub const KDI_ERR_DRIVER: kdi_status = -40;
/// Another program has the device.
pub const KDI_ERR_BUSY: kdi_status = -41;
/// The device is not KDI, has another major version, or lacks a capability.
pub const KDI_ERR_UNSUPPORTED: kdi_status = -42;
/// A manifest is bad, or an image or a flashed board does not match it.
pub const KDI_ERR_MANIFEST: kdi_status = -43;
/// The device refused a command: see kdi_last_token.
pub const KDI_ERR_REFUSED: kdi_status = -44;
/// The device did not answer, or did not become ready, in the time that the contract allows.
pub const KDI_ERR_SILENT: kdi_status = -45;
/// The device has gone.
pub const KDI_ERR_DISCONNECTED: kdi_status = -46;
/// A file or a socket failed.
pub const KDI_ERR_IO: kdi_status = -47;
/// kdi_stream_cancel was called, or a kdi_watcher cancelled the work.
pub const KDI_ERR_CANCELLED: kdi_status = -48;

const fn named(status: kdi_status, name: &str) -> (kdi_status, Name) {
    (status, Name::new(name))
}

const fn reject(status: kdi_status, reason: RejectReason) -> (kdi_status, Name) {
    assert!(status == reject_status(reason));
    named(status, reason.token())
}

static NAMES: &[(kdi_status, Name)] = &[
    named(KDI_OK, "ok"),
    named(KDI_END, "end"),
    named(KDI_TIMEOUT, "timeout"),
    named(KDI_ERR_NULL, "null"),
    named(KDI_ERR_ARGUMENT, "argument"),
    named(KDI_ERR_CAPACITY, "capacity"),
    named(KDI_ERR_ORDER, "order"),
    named(KDI_ERR_NOT_FOUND, "not_found"),
    named(KDI_ERR_MALFORMED, "malformed"),
    named(KDI_ERR_UNSAFE_ARG, HostErrorToken::UnsafeArg.name()),
    named(KDI_ERR_INTERNAL, "internal"),
    named(KDI_ERR_NO_ANCHOR, "no_anchor"),
    named(KDI_ERR_INCOMPLETE, "incomplete"),
    named(KDI_ERR_UNKNOWN_FORMAT, "unknown_format"),
    named(KDI_ERR_MISSING_KIND, ShapeError::Missing.token()),
    named(KDI_ERR_AMBIGUOUS_KIND, ShapeError::AmbiguousKind.token()),
    named(KDI_ERR_BODY_SHAPE, ShapeError::BodyShape.token()),
    reject(KDI_REJECT_CRC_ERR, RejectReason::CrcErr),
    reject(KDI_REJECT_BAD_LENGTH, RejectReason::BadLength),
    reject(KDI_REJECT_SECTION_WORDS, RejectReason::SectionWords),
    reject(KDI_REJECT_LANE_IDS, RejectReason::LaneIds),
    reject(KDI_REJECT_RESERVED_BITS, RejectReason::ReservedBits),
    reject(KDI_REJECT_TICK_SANE, RejectReason::TickSane),
    reject(KDI_REJECT_TIMESTAMP_TOP16, RejectReason::TimestampTop16),
    reject(KDI_REJECT_FIRST_OF_RUN_DUP, RejectReason::FirstOfRunDup),
    reject(KDI_REJECT_DESC_WORDS, RejectReason::DescWords),
    reject(KDI_REJECT_HDR_WORDS_FITS, RejectReason::HdrWordsFits),
    reject(KDI_REJECT_BODY_FITS_FRAME, RejectReason::BodyFitsFrame),
    named(KDI_ERR_DRIVER, "driver"),
    named(KDI_ERR_BUSY, "busy"),
    named(KDI_ERR_UNSUPPORTED, "unsupported"),
    named(KDI_ERR_MANIFEST, "manifest"),
    named(KDI_ERR_REFUSED, "refused"),
    named(KDI_ERR_SILENT, "silent"),
    named(KDI_ERR_DISCONNECTED, "disconnected"),
    named(KDI_ERR_IO, "io"),
    named(KDI_ERR_CANCELLED, "cancelled"),
];

/// The status as one word, such as "crc_err". Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_status_name(status: kdi_status) -> *const c_char {
    Name::find(NAMES, status)
}

/// The KDI_ABI of the library that is running.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_abi() -> u32 {
    KDI_ABI
}

/// The library's release, such as "0.2.0".
#[unsafe(no_mangle)]
pub extern "C" fn kdi_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
