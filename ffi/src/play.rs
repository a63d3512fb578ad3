//! Playing the device
//!
//! Push each byte of the rx words into a kdi_line. Split each whole line with kdi_request_parse, and
//! check its words. Build the reply, and pack it with kdi_tx_pack.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use kdi_core::command::{self, LineAssembler, ReplyBuilder, ReplyValue};
use kdi_core::contract::{self, ErrorToken};

use crate::boundary::{Hidden, fill, input, output, string};
use crate::command::report;
use crate::failure::{Failure, Result, call};
use crate::json::kdi_text;
use crate::status::*;

/// The most arguments of a published command, and the longest reply that kdi_reply_finish writes.
pub const KDI_MAX_ARGUMENTS: usize = 4;
pub const KDI_MAX_BUILT_REPLY_BYTES: usize = 484;

same! {
    KDI_MAX_ARGUMENTS == contract::MAX_ARGS,
    KDI_MAX_BUILT_REPLY_BYTES == 4 + command::MAX_BODY_BYTES,
}

/// Gathers console input into lines. It lives in your storage, and needs no closing.
#[repr(C)]
pub struct kdi_line {
    pub opaque: MaybeUninit<[u64; 36]>,
}

/// A reply that stays valid whatever you add. One that grows too long becomes response_too_large.
/// After a mistake it becomes the refusal `internal`, whose `why` is bad_key, bad_value,
/// repeated_key, bad_nesting, or missing_key if it lacks a key that its command declares.
#[repr(C)]
pub struct kdi_reply_builder {
    pub opaque: MaybeUninit<[u64; 68]>,
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_line_init(line: Option<&mut kdi_line>) -> kdi_status {
    call(|| {
        require!(line);
        LineAssembler::new().hide_in(&mut line.opaque);
        Ok(())
    })
}

/// Takes one byte. If it ends a line, bytes and size are that line until the next call. Otherwise it
/// gives KDI_END. A line that was too long is dropped whole, and its end gives KDI_ERR_CAPACITY.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_line_push(
    line: Option<&mut kdi_line>,
    byte: u8,
    bytes: Option<&mut MaybeUninit<*const u8>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(line, bytes, size);
        let ended = LineAssembler::reveal_mut(&mut line.opaque)?.push(byte);
        let whole = ended.ok_or(Failure::END)?;
        let whole = whole.map_err(|error| Failure::new(KDI_ERR_CAPACITY, error))?;
        bytes.write(whole.as_ptr());
        size.write(whole.len());
        Ok(())
    })
}

/// Checks the words from kdi_request_parse against contract 0.7. After KDI_ERR_NOT_FOUND, refuse the
/// request with unknown_cmd, and after KDI_ERR_ARGUMENT with bad_args. out gets KDI_MAX_ARGUMENTS
/// numbers, one for each declared argument: an integer's value or its default, the index of an
/// enum's word, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_request_check(
    words: *const kdi_text,
    word_count: usize,
    out: *mut u64,
    capacity: usize,
) -> kdi_status {
    call(|| {
        // SAFETY: each buffer comes with its size.
        let (words, out) = unsafe {
            (
                input(words, word_count, "words")?,
                output(out, capacity, "out")?,
            )
        };
        // SAFETY: and so does each word.
        let words = words
            .iter()
            .skip(1)
            .map(|word| unsafe { word.get("words") });
        words.clone().try_for_each(|word| word.map(drop))?;
        let mut words = words.flatten();
        let name = words.next().unwrap_or_default();
        let checked = contract::check_request(name, words).map_err(|token| match token {
            ErrorToken::UnknownCmd => Failure::not_found("command", name),
            _ => Failure::argument("words", format_args!("do not suit {name}")),
        })?;
        fill(
            checked.numbers.iter().copied(),
            out,
            &mut MaybeUninit::uninit(),
        )
    })
}

/// Begins the reply to a command that succeeded, given the first two words of its request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_begin(
    builder: Option<&mut kdi_reply_builder>,
    id: kdi_text,
    name: kdi_text,
) -> kdi_status {
    call(|| {
        require!(builder);
        let builder = builder.emptied()?;
        // SAFETY: text comes with its size.
        let (id, name) = unsafe { (id.get("id")?, name.get("name")?) };
        Ok(builder.begin(id, name)?)
    })
}

/// Begins a refusal, with one of the contract's error tokens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_begin_refusal(
    builder: Option<&mut kdi_reply_builder>,
    id: kdi_text,
    token: *const c_char,
) -> kdi_status {
    call(|| {
        require!(builder);
        let builder = builder.emptied()?;
        // SAFETY: text comes with its size, and a string ends in a NUL.
        let (id, token) = unsafe { (id.get("id")?, string(token, "token")?) };
        let known = ErrorToken::from_name(token);
        let known =
            known.ok_or_else(|| Failure::not_found("error token", format_args!("{token:?}")))?;
        Ok(builder.begin_refusal(id, known)?)
    })
}

/// In an object, each value needs a key of [A-Za-z0-9_.-]. In an array the key is "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_add_integer(
    builder: Option<&mut kdi_reply_builder>,
    key: *const c_char,
    value: u64,
) -> kdi_status {
    // SAFETY: a string ends in a NUL.
    call(|| unsafe { add(builder, key, ReplyValue::Integer(value)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_add_bool(
    builder: Option<&mut kdi_reply_builder>,
    key: *const c_char,
    value: u32,
) -> kdi_status {
    // SAFETY: a string ends in a NUL.
    call(|| unsafe { add(builder, key, ReplyValue::Bool(value != 0)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_add_string(
    builder: Option<&mut kdi_reply_builder>,
    key: *const c_char,
    value: *const c_char,
) -> kdi_status {
    // SAFETY: each string ends in a NUL.
    call(|| unsafe {
        require!(builder);
        let value = builder.string(value, "value", "bad_value")?;
        add(Some(builder), key, ReplyValue::Text(value))
    })
}

/// An array or an object takes the values up to kdi_reply_leave. They nest at most 3 deep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_enter_array(
    builder: Option<&mut kdi_reply_builder>,
    key: *const c_char,
) -> kdi_status {
    // SAFETY: a string ends in a NUL.
    call(|| unsafe { add(builder, key, ReplyValue::Array) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_enter_object(
    builder: Option<&mut kdi_reply_builder>,
    key: *const c_char,
) -> kdi_status {
    // SAFETY: a string ends in a NUL.
    call(|| unsafe { add(builder, key, ReplyValue::Object) })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_reply_leave(builder: Option<&mut kdi_reply_builder>) -> kdi_status {
    call(|| {
        require!(builder);
        ReplyBuilder::reveal_mut(&mut builder.opaque)?.leave();
        Ok(())
    })
}

/// Closes any open arrays and objects, and writes the reply with its framing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_reply_finish(
    builder: Option<&mut kdi_reply_builder>,
    out: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(builder, size);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        report(
            ReplyBuilder::reveal_mut(&mut builder.opaque)?.finish(out),
            size,
        )
    })
}

/// # Safety
/// As for [`string`].
unsafe fn add(
    builder: Option<&mut kdi_reply_builder>,
    key: *const c_char,
    value: ReplyValue,
) -> Result {
    require!(builder);
    // SAFETY: the caller vouches for the string.
    let key = unsafe { builder.string(key, "key", "bad_key") }?;
    let key = Some(key).filter(|key| !key.is_empty());
    ReplyBuilder::reveal_mut(&mut builder.opaque)?.add(key, value);
    Ok(())
}

impl kdi_reply_builder {
    /// A bad string turns the reply into a refusal. Otherwise it would be sent without that value.
    ///
    /// # Safety
    /// As for [`string`].
    unsafe fn string<'a>(&mut self, text: *const c_char, name: &str, why: &str) -> Result<&'a str> {
        let builder = ReplyBuilder::reveal_mut(&mut self.opaque);
        // SAFETY: the caller vouches for the string.
        let text = unsafe { string(text, name) };
        if let (Ok(builder), Err(_)) = (builder, &text) {
            builder.note_mistake(why);
        }
        text
    }

    /// Comes before any check, so that a failure to begin cannot leave the last reply to be sent.
    fn emptied(&mut self) -> Result<&mut ReplyBuilder> {
        const { ReplyBuilder::new() }.hide_in(&mut self.opaque);
        ReplyBuilder::reveal_mut(&mut self.opaque)
    }
}

impl Hidden for LineAssembler {
    const TAG: u32 = u32::from_le_bytes(*b"klin");
}

impl Hidden for ReplyBuilder {
    const TAG: u32 = u32::from_le_bytes(*b"krep");
}
