//! liblsl, loaded at run time, and its outlets.
#![allow(unsafe_code)]

use std::env;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use libc::{c_char, c_int, c_ulong, c_void};

use super::config;
use crate::error::{Error, ErrorKind};
use crate::loader::{loader_message, open_library};

const NAMES: &[&str] = if cfg!(windows) {
    &["lsl.dll", "liblsl64.dll"]
} else if cfg!(target_os = "macos") {
    &["liblsl.dylib", "liblsl.2.dylib"]
} else {
    &["liblsl.so", "liblsl.so.2", "liblsl.so.1"]
};
const HOW_TO_GET: &str = "Install it from https://github.com/sccn/liblsl/releases, or with `conda \
    install -c conda-forge liblsl` or `pip install pylsl`. If it is not on the system's library \
    path, set KDI_LSL_DIR to its folder, which for pylsl is pylsl/lib";

type Handle = *mut c_void;
type Text = *const c_char;

/// liblsl. It is never unloaded, because it runs threads of its own.
#[derive(Clone, Copy, Debug)]
pub struct Library {
    create_info: unsafe extern "C" fn(Text, Text, c_int, f64, c_int, Text) -> Handle,
    destroy_info: unsafe extern "C" fn(Handle),
    description: unsafe extern "C" fn(Handle) -> Handle,
    append_child: unsafe extern "C" fn(Handle, Text) -> Handle,
    append_value: unsafe extern "C" fn(Handle, Text, Text) -> Handle,
    create_outlet: unsafe extern "C" fn(Handle, c_int, c_int) -> Handle,
    destroy_outlet: unsafe extern "C" fn(Handle),
    push_floats: unsafe extern "C" fn(Handle, *const f32, c_ulong, *const f64, c_int) -> c_int,
    push_texts: unsafe extern "C" fn(Handle, *const Text, *const u32, f64, c_int) -> c_int,
    have_consumers: unsafe extern "C" fn(Handle) -> c_int,
    clock: unsafe extern "C" fn() -> f64,
}

impl Library {
    /// Loads it from the folder that `KDI_LSL_DIR` names, or else from the system's path.
    pub fn load() -> Result<Self, Error> {
        let folder = env::var_os("KDI_LSL_DIR").filter(|folder| !folder.is_empty());
        let folder = folder.map(std::path::absolute).transpose()?;
        let base = folder.as_deref().unwrap_or(Path::new(""));
        let mut paths: Vec<PathBuf> = NAMES.iter().map(|name| base.join(name)).collect();
        // The error of a file that is there says more than that of one that is not.
        paths.sort_by_key(|path| folder.is_some() && !path.exists());
        let mut first_failure = None;
        for path in paths {
            match Self::load_file(&path) {
                Ok(library) => return Ok(library),
                Err(failure) => first_failure.get_or_insert(loader_message(&failure)),
            };
        }
        let why = first_failure.unwrap_or_default();
        let message = format!("cannot load liblsl ({why}). {HOW_TO_GET}");
        Err(Error::new(ErrorKind::Driver, message))
    }

    fn load_file(path: &Path) -> Result<Self, libloading::Error> {
        let library = ManuallyDrop::new(open_library(path)?);
        macro_rules! find {
            ($name:literal) => {
                // SAFETY: each place has that function's signature in lsl_c.h, and the library
                // stays loaded for good.
                unsafe { library.get($name).map(|symbol| *symbol) }
            };
        }
        let configure: Option<unsafe extern "C" fn(Text)> = find!("lsl_set_config_content").ok();
        if let Some((configure, content)) = configure.zip(config::content()) {
            // SAFETY: it copies the string. Once liblsl is in use it has no effect.
            unsafe { configure(content.as_ptr()) };
        }
        Ok(Self {
            create_info: find!("lsl_create_streaminfo")?,
            destroy_info: find!("lsl_destroy_streaminfo")?,
            description: find!("lsl_get_desc")?,
            append_child: find!("lsl_append_child")?,
            append_value: find!("lsl_append_child_value")?,
            create_outlet: find!("lsl_create_outlet")?,
            destroy_outlet: find!("lsl_destroy_outlet")?,
            push_floats: find!("lsl_push_chunk_ftnp")?,
            push_texts: find!("lsl_push_sample_buftp")?,
            have_consumers: find!("lsl_have_consumers")?,
            clock: find!("lsl_local_clock")?,
        })
    }

    /// LSL's clock, in seconds.
    pub(super) fn now(&self) -> f64 {
        // SAFETY: it takes no arguments and only returns a number.
        unsafe { (self.clock)() }
    }

    pub(super) fn publish(&self, info: &StreamInfo) -> Result<Publisher, Error> {
        let [name, kind, source] = [info.name, info.kind, info.source_id].map(c_text);
        let (format, buffer) = match info.rate_hz {
            Some(rate_hz) => {
                let seconds = SAMPLE_BUFFER_BYTES / (4.0 * rate_hz * info.channels as f64);
                (FLOAT32, seconds.clamp(2.0, 30.0) as c_int)
            }
            None => (STRING, MARKER_BUFFER_HUNDREDS),
        };
        let (width, rate) = (info.channels as c_int, info.rate_hz.unwrap_or(0.0));
        // SAFETY: the strings outlive the calls, which copy them. The description is used only if
        // it was made, and is destroyed once, after the outlet has taken its own copy.
        let outlet = unsafe {
            let (name, kind, source) = (name.as_ptr(), kind.as_ptr(), source.as_ptr());
            let described = (self.create_info)(name, kind, width, rate, format, source);
            if described.is_null() {
                return Err(refused("describe", info.name));
            }
            self.append((self.description)(described), &info.description);
            let outlet = (self.create_outlet)(described, 0, buffer);
            (self.destroy_info)(described);
            outlet
        };
        match outlet.is_null() {
            true => Err(refused("open a port for", info.name)),
            false => Ok(Publisher {
                library: *self,
                outlet,
                channels: info.channels,
            }),
        }
    }

    /// # Safety
    ///
    /// `parent` is an element of a description that has not been destroyed.
    unsafe fn append(&self, parent: Handle, elements: &[Element]) {
        for element in elements {
            // SAFETY: the caller vouches for `parent`, and liblsl copies the strings.
            unsafe {
                match element {
                    Element::Value(name, value) => {
                        (self.append_value)(parent, c_text(name).as_ptr(), c_text(value).as_ptr());
                    }
                    Element::Group(name, children) => {
                        self.append((self.append_child)(parent, c_text(name).as_ptr()), children);
                    }
                }
            }
        }
    }
}

const FLOAT32: c_int = 1;
const STRING: c_int = 3;
/// What liblsl keeps for a consumer that stalls. Its default of 360 s would be 44 GB.
const SAMPLE_BUFFER_BYTES: f64 = 250e6;
const MARKER_BUFFER_HUNDREDS: c_int = 1000;

/// Part of a stream's XML description. liblsl escapes the values.
pub(super) enum Element {
    Value(&'static str, String),
    Group(&'static str, Vec<Element>),
}

pub(super) struct StreamInfo<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub source_id: &'a str,
    pub channels: usize,
    /// A stream with a rate carries `f32`, and one without carries text.
    pub rate_hz: Option<f64>,
    pub description: Vec<Element>,
}

/// One stream on the network.
pub(super) struct Publisher {
    library: Library,
    outlet: Handle,
    channels: usize,
}

// SAFETY: liblsl lets any thread use an outlet, and a `Publisher` is not `Sync`.
unsafe impl Send for Publisher {}

impl Publisher {
    /// Sends an interleaved row for each of `times`.
    pub(super) fn push_rows(&self, values: &[f32], times: &[f64]) -> Result<(), Error> {
        assert_eq!(values.len(), times.len() * self.channels);
        let (push, length) = (self.library.push_floats, values.len() as c_ulong);
        // SAFETY: the outlet is open, and liblsl reads `length` values and a time for each row of them.
        check(unsafe { push(self.outlet, values.as_ptr(), length, times.as_ptr(), 1) })
    }

    /// Sends one sample of a stream that has one channel of text.
    pub(super) fn push_text(&self, text: &str, time: f64) -> Result<(), Error> {
        let (start, length) = (text.as_ptr().cast(), text.len() as u32);
        // SAFETY: the outlet is open and has one channel, so one pointer and one length are read.
        check(unsafe { (self.library.push_texts)(self.outlet, &start, &length, time, 1) })
    }

    pub(super) fn has_consumers(&self) -> bool {
        // SAFETY: the outlet is open.
        unsafe { (self.library.have_consumers)(self.outlet) != 0 }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        // SAFETY: the outlet is open, and is not used again.
        unsafe { (self.library.destroy_outlet)(self.outlet) }
    }
}

/// XML cannot hold control characters.
fn c_text(text: &str) -> CString {
    CString::new(text.replace(char::is_control, " ")).unwrap_or_default()
}

fn check(code: c_int) -> Result<(), Error> {
    match code {
        0.. => Ok(()),
        _ => Err(Error::new(
            ErrorKind::Io,
            format_args!("liblsl refused a sample, with code {code}"),
        )),
    }
}

fn refused(what: &str, name: &str) -> Error {
    let remedy = "check that a network interface is up, and liblsl's configuration";
    Error::new(
        ErrorKind::Io,
        format_args!("liblsl could not {what} the stream {name}: {remedy}"),
    )
}
