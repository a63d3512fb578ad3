//! Reading a reply's JSON, in place

use core::ffi::c_char;
use core::mem::MaybeUninit;

use kdi_core::command::Json;

use crate::boundary::{fill_string, input, output, string};
use crate::failure::{Failure, Result, call};
use crate::status::*;

/// A view of some text. It has no NUL: print it with "%.*s".
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kdi_text {
    pub data: *const c_char,
    pub size: usize,
}

/// The JSON text of an object's value for a key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_json_member(
    object: kdi_text,
    key: *const c_char,
    value: Option<&mut MaybeUninit<kdi_text>>,
) -> kdi_status {
    call(|| {
        require!(value);
        // SAFETY: text comes with its size, and a string ends in a NUL.
        let (object, key) = unsafe { (object.json()?, string(key, "key")?) };
        let found = object.get(key).map(Json::as_raw);
        value.write(found.ok_or_else(|| Failure::not_found("key", key))?.into());
        Ok(())
    })
}

/// The JSON text of an array's element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_json_element(
    array: kdi_text,
    index: usize,
    value: Option<&mut MaybeUninit<kdi_text>>,
) -> kdi_status {
    call(|| {
        require!(value);
        // SAFETY: text comes with its size.
        let found = unsafe { array.json() }?.elements().nth(index);
        let found = found.ok_or_else(|| Failure::not_found("element", index))?;
        value.write(found.as_raw().into());
        Ok(())
    })
}

/// An unsigned integer with all its 64 bits, or 1 for true and 0 for false.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_json_integer(
    value: kdi_text,
    integer: Option<&mut MaybeUninit<u64>>,
) -> kdi_status {
    call(|| {
        require!(integer);
        // SAFETY: text comes with its size.
        let value = unsafe { value.json() }?;
        let read = value.as_u64().or(value.as_bool().map(u64::from));
        integer.write(read.ok_or_else(|| Failure::argument("value", "is no unsigned integer"))?);
        Ok(())
    })
}

/// A string with its escapes resolved and a NUL. A capacity of value.size is always enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_json_string(
    value: kdi_text,
    out: *mut c_char,
    capacity: usize,
) -> kdi_status {
    call(|| {
        // SAFETY: each buffer comes with its size.
        let (value, out) = unsafe { (value.json()?, output(out, capacity, "out")?) };
        let text = value.as_text();
        let text = text.ok_or_else(|| Failure::argument("value", "is no string"))?;
        fill_string(text.chars(), out)
    })
}

impl kdi_text {
    /// # Safety
    /// As for [`input`].
    pub(crate) unsafe fn get<'a>(self, name: &str) -> Result<&'a str> {
        // SAFETY: the caller vouches for the text.
        let bytes = unsafe { input(self.data.cast(), self.size, name) }?;
        str::from_utf8(bytes).map_err(|_| Failure::argument(name, "is not UTF-8"))
    }

    /// # Safety
    /// As for [`input`].
    unsafe fn json<'a>(self) -> Result<Json<'a>> {
        // SAFETY: the caller vouches for the text.
        let bytes = unsafe { input(self.data.cast(), self.size, "data") }?;
        Ok(Json::parse(bytes)?)
    }
}

impl From<&str> for kdi_text {
    fn from(text: &str) -> Self {
        // An empty `&str` may point anywhere, and C's functions want a real address.
        let data = match text.is_empty() {
            true => c"".as_ptr(),
            false => text.as_ptr().cast(),
        };
        Self {
            data,
            size: text.len(),
        }
    }
}
