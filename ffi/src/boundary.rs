//! Turns C's pointers into Rust's references and back.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::slice;

use crate::failure::{Failure, Result};
use crate::status::*;

/// Rebinds each named `Option` to its contents, or fails with the name of the one that is null.
macro_rules! require {
    ($($name:ident),+) => {
        $(let Some($name) = $name else {
            return Err($crate::failure::Failure::null(stringify!($name)));
        };)+
    };
}

/// Proves that the header's literals, which cbindgen cannot compute, equal the Rust constants.
macro_rules! same {
    ($($literal:ident == $value:expr,)+) => {
        $(const _: () = assert!($literal as u64 == $value as u64);)+
    };
}

/// Checks that a buffer is usable, and says whether it has any elements.
#[inline]
fn is_filled<T>(data: *const T, len: usize, name: &str) -> Result<bool> {
    if len == 0 {
        Ok(false)
    } else if data.is_null() {
        Err(Failure::null(name))
    } else if !data.is_aligned() {
        Err(Failure::argument(name, "is not aligned for its type"))
    } else if len > isize::MAX as usize / size_of::<T>() {
        Err(Failure::argument(name, "has an impossible length"))
    } else {
        Ok(true)
    }
}

/// # Safety
/// `data` is null, or has `len` elements that nothing changes during `'a`.
#[inline]
pub(crate) unsafe fn input<'a, T>(data: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    Ok(match is_filled(data, len, name)? {
        // SAFETY: the caller vouches for the elements, and the rest was just checked.
        true => unsafe { slice::from_raw_parts(data, len) },
        false => &[],
    })
}

/// # Safety
/// `data` is null, or has room for `len` elements that nothing else uses during `'a`.
#[inline]
pub(crate) unsafe fn output<'a, T>(data: *mut T, len: usize, name: &str) -> Result<&'a mut [T]> {
    Ok(match is_filled(data, len, name)? {
        // SAFETY: the caller vouches for the room, and the rest was just checked.
        true => unsafe { slice::from_raw_parts_mut(data, len) },
        false => &mut [],
    })
}

/// # Safety
/// `string` is null, or ends in a NUL and does not change during `'a`.
pub(crate) unsafe fn string<'a>(string: *const c_char, name: &str) -> Result<&'a str> {
    if string.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: it is not null, and the caller vouches for the rest.
    let string = unsafe { CStr::from_ptr(string) };
    string
        .to_str()
        .map_err(|_| Failure::argument(name, "is not UTF-8"))
}

/// # Safety
/// As for [`input`], and for [`string`] with each element.
pub(crate) unsafe fn strings<'a>(
    data: *const *const c_char,
    len: usize,
    name: &'static str,
) -> Result<impl Iterator<Item = &'a str> + Clone> {
    // SAFETY: the caller vouches for the array.
    let pointers = unsafe { input(data, len, name) }?;
    // SAFETY: and for its elements.
    let each = pointers
        .iter()
        .map(move |&text| unsafe { string(text, name) });
    each.clone().try_for_each(|text| text.map(drop))?;
    Ok(each.flatten())
}

/// Refuses a struct that sets a field which this version of the library does not know.
pub(crate) fn unused<T: Default + PartialEq>(reserved: &[T]) -> Result {
    match reserved.iter().all(|word| *word == T::default()) {
        true => Ok(()),
        false => Err(Failure::argument(
            "reserved",
            "is not 0: zero the struct first, or use a library as new as the header",
        )),
    }
}

/// Fills the start of `out` with all of `items`, or with none. `count` is set either way.
pub(crate) fn fill<T>(
    items: impl Iterator<Item = T> + Clone,
    out: &mut [T],
    count: &mut MaybeUninit<usize>,
) -> Result {
    let needed = *count.write(items.clone().count());
    if needed > out.len() {
        return Err(Failure::capacity(needed));
    }
    for (slot, item) in out.iter_mut().zip(items) {
        *slot = item;
    }
    Ok(())
}

/// Writes text and a NUL to `out`, or nothing.
pub(crate) fn fill_string(text: impl Iterator<Item = char> + Clone, out: &mut [c_char]) -> Result {
    if text.clone().any(|character| character == '\0') {
        return Err(Failure::new(
            KDI_ERR_ARGUMENT,
            "a C string cannot hold a NUL",
        ));
    }
    let needed = text.clone().map(char::len_utf8).sum::<usize>() + 1;
    let mut slots = (out
        .get_mut(..needed)
        .ok_or_else(|| Failure::capacity(needed))?)
    .iter_mut();
    for character in text.chain(['\0']) {
        for (byte, slot) in character.encode_utf8(&mut [0; 4]).bytes().zip(&mut slots) {
            *slot = byte as c_char;
        }
    }
    Ok(())
}

/// A name from the core, with the NUL that C needs.
pub(crate) struct Name([u8; 20]);

impl Name {
    pub(crate) const fn new(text: &str) -> Self {
        let mut bytes = [0; 20];
        assert!(text.len() < bytes.len());
        let (start, _) = bytes.split_at_mut(text.len());
        start.copy_from_slice(text.as_bytes());
        Self(bytes)
    }

    /// The name that `table` gives `key`, or `unknown`.
    pub(crate) fn find<K: PartialEq>(table: &'static [(K, Self)], key: K) -> *const c_char {
        let row = table.iter().find(|(known, _)| *known == key);
        row.map_or(c"unknown".as_ptr(), |(_, name)| name.0.as_ptr().cast())
    }
}

/// A Rust value that lives in the `opaque` field of a C struct. Its tag tells it from a struct that
/// the library never filled.
pub(crate) trait Hidden: Sized {
    /// Differs for each type.
    const TAG: u32;

    /// Moves the value to `storage`.
    #[inline]
    fn hide_in<S>(self, storage: &mut MaybeUninit<S>) {
        const { assert!(size_of::<Tagged<Self>>() <= size_of::<S>()) };
        const { assert!(align_of::<Tagged<Self>>() <= align_of::<S>()) };
        let tagged = storage.as_mut_ptr().cast::<Tagged<Self>>();
        // SAFETY: the storage is large and aligned enough. Writing by field spares the stack.
        unsafe {
            (&raw mut (*tagged).tag).write(Self::TAG);
            (&raw mut (*tagged).value).write(self);
        }
    }

    /// Like `hide_in`, for a value too large for firmware's stack.
    ///
    /// # Safety
    /// `build` writes a whole value to its argument, or fails and writes nothing.
    #[inline]
    unsafe fn build_in<S, E>(
        storage: &mut MaybeUninit<S>,
        build: impl FnOnce(&mut MaybeUninit<Self>) -> core::result::Result<(), E>,
    ) -> core::result::Result<(), E> {
        const { assert!(size_of::<Tagged<Self>>() <= size_of::<S>()) };
        const { assert!(align_of::<Tagged<Self>>() <= align_of::<S>()) };
        let tagged = storage.as_mut_ptr().cast::<Tagged<Self>>();
        // SAFETY: the storage is large and aligned enough, and the caller vouches for the value.
        unsafe {
            build(&mut *(&raw mut (*tagged).value).cast())?;
            (&raw mut (*tagged).tag).write(Self::TAG);
        }
        Ok(())
    }

    #[inline]
    fn hidden<S>(self) -> MaybeUninit<S> {
        let mut storage = MaybeUninit::uninit();
        self.hide_in(&mut storage);
        storage
    }

    /// `storage` comes from C, which has zeroed it or left it as the library wrote it.
    #[inline]
    fn reveal<S>(storage: &MaybeUninit<S>) -> Result<&Self> {
        const { assert!(size_of::<Tagged<Self>>() <= size_of::<S>()) };
        let tagged = storage.as_ptr().cast::<Tagged<Self>>();
        // SAFETY: the tag is written only together with a value.
        unsafe { ((*tagged).tag == Self::TAG).then(|| &(*tagged).value) }.ok_or_else(unfilled)
    }

    #[inline]
    fn reveal_mut<S>(storage: &mut MaybeUninit<S>) -> Result<&mut Self> {
        Self::reveal(storage)?;
        // SAFETY: `reveal` found a value.
        Ok(unsafe { &mut (*storage.as_mut_ptr().cast::<Tagged<Self>>()).value })
    }
}

#[repr(C)]
struct Tagged<T> {
    tag: u32,
    value: T,
}

fn unfilled() -> Failure {
    Failure::new(
        KDI_ERR_ORDER,
        "the library has not filled this struct: check the call that should have",
    )
}
