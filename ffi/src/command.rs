//! The command codec
//!
//! For firmware and rigs that drive the console themselves. A host writes a request, packs it as rx
//! words, unpacks the tx words that it reads and finds its reply. A device does the reverse.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use kdi_core::command::{self, Reply, Request, Text, Transfer, Value, WriteError};

use crate::boundary::{fill, input, output, string, strings};
use crate::failure::{Failure, Result, call};
use crate::json::kdi_text;
use crate::status::*;

/// The longest request line, and the longest reply with its framing.
pub const KDI_MAX_LINE_BYTES: usize = 256;
pub const KDI_MAX_REPLY_BYTES: usize = 4099;

same! {
    KDI_MAX_LINE_BYTES == command::MAX_LINE_BYTES,
    KDI_MAX_REPLY_BYTES == command::MAX_REPLY_BYTES,
}

/// One push to the device: the values of rx_data, which is little-endian text, and of rx_count.
#[repr(C)]
pub struct kdi_rx_word {
    pub data: u32,
    pub count: u32,
}

#[repr(C)]
pub struct kdi_reply {
    /// The whole JSON object.
    pub body: kdi_text,
    /// The token of a refusal, else empty.
    pub err: kdi_text,
    /// 0 if the device did as it was asked.
    pub rc: i32,
    pub reserved: [u32; 3],
}

/// Writes a request line, without a NUL. Integer arguments are given in decimal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_request_write(
    id: *const c_char,
    name: *const c_char,
    args: *const *const c_char,
    arg_count: usize,
    out: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(size);
        // SAFETY: each string ends in a NUL, and each buffer comes with its size.
        let (id, name, args, out) = unsafe {
            (
                string(id, "id")?,
                string(name, "name")?,
                strings(args, arg_count, "args")?,
                output(out, capacity, "out")?,
            )
        };
        let written = command::write_request(id, name, args.map(Value::Text), out);
        report(written, size)
    })
}

/// Divides a request line into the words to push to the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_rx_pack(
    line: *const u8,
    size: usize,
    out: *mut kdi_rx_word,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(count);
        // SAFETY: each buffer comes with its size.
        let (line, out) = unsafe { (input(line, size, "line")?, output(out, capacity, "out")?) };
        let words = command::rx_words(line).map(|word| kdi_rx_word {
            data: word.data,
            count: word.count,
        });
        fill(words, out, count)
    })
}

/// Turns whole tx_pipe words into console text, as far as out has room, and says how far it got.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_tx_unpack(
    words: *const u8,
    size: usize,
    out: *mut u8,
    capacity: usize,
    consumed: Option<&mut MaybeUninit<usize>>,
    written: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        // SAFETY: each buffer comes with its size.
        let (words, out) = unsafe { (input(words, size, "words")?, output(out, capacity, "out")?) };
        transfer(|| command::unpack_tx(words, out), consumed, written)
    })
}

/// Finds the reply to request id in console text, or gives KDI_END if it has not come. Either way,
/// drop the first `consumed` bytes, keep the rest and append the next read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_find(
    console: *const u8,
    size: usize,
    id: *const c_char,
    reply: Option<&mut MaybeUninit<kdi_reply>>,
    consumed: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(reply, consumed);
        // SAFETY: a buffer comes with its size, and a string ends in a NUL.
        let (console, id) = unsafe { (input(console, size, "console")?, string(id, "id")?) };
        let scan = command::find_reply(console, id);
        consumed.write(scan.consumed);
        reply.write(describe(scan.reply.ok_or(Failure::END)?)?);
        Ok(())
    })
}

/// A device's side: the words of a request line, which are its id, its name and its arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_request_parse(
    line: *const u8,
    size: usize,
    out: *mut kdi_text,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(count);
        // SAFETY: each buffer comes with its size.
        let (line, out) = unsafe { (input(line, size, "line")?, output(out, capacity, "out")?) };
        let request = Request::parse(line)
            .ok_or_else(|| Failure::new(KDI_ERR_MALFORMED, "the line is not a request"))?;
        let words = [request.id, request.name].into_iter().chain(request.args());
        fill(words.map(kdi_text::from), out, count)
    })
}

/// A device's side: adds a reply's framing to a JSON object. One that is too long is replaced by
/// the refusal response_too_large. kdi_reply_begin is safer, because it also builds the JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_write(
    body: *const c_char,
    out: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(size);
        // SAFETY: a string ends in a NUL, and a buffer comes with its size.
        let (body, out) = unsafe { (string(body, "body")?, output(out, capacity, "out")?) };
        report(command::write_reply(body.as_bytes(), out), size)
    })
}

/// A device's side: the reverse of kdi_tx_unpack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_tx_pack(
    text: *const u8,
    size: usize,
    out: *mut u8,
    capacity: usize,
    consumed: Option<&mut MaybeUninit<usize>>,
    written: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        // SAFETY: each buffer comes with its size.
        let (text, out) = unsafe { (input(text, size, "text")?, output(out, capacity, "out")?) };
        transfer(|| command::pack_tx(text, out), consumed, written)
    })
}

pub(crate) fn report(
    written: core::result::Result<usize, WriteError>,
    size: &mut MaybeUninit<usize>,
) -> Result {
    if let Ok(needed) | Err(WriteError::BufferTooSmall { needed }) = written {
        size.write(needed);
    }
    Ok(written.map(drop)?)
}

fn transfer(
    convert: impl FnOnce() -> Transfer,
    consumed: Option<&mut MaybeUninit<usize>>,
    written: Option<&mut MaybeUninit<usize>>,
) -> Result {
    require!(consumed, written);
    let transfer = convert();
    consumed.write(transfer.consumed);
    written.write(transfer.written);
    Ok(())
}

fn describe(reply: Reply) -> Result<kdi_reply> {
    let no_code = || Failure::new(KDI_ERR_MALFORMED, "the reply has no `rc`");
    Ok(kdi_reply {
        body: reply.body().into(),
        err: reply.err().map_or("", Text::as_raw).into(),
        rc: reply.rc().ok_or_else(no_code)?,
        reserved: [0; _],
    })
}
