//! Finds and loads the FrontPanel library, 5.2.3 or newer, and opens boards with it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Mutex;

use libc::{c_char, c_int, c_long, c_ulong, c_void};

use crate::link::LinkError;
use crate::loader::{loader_message, open_library};

/// Opal Kelly's names, then the one under which Keyvast passes the same library on.
const LIBRARY_NAMES: &[&str] = if cfg!(windows) {
    &["okFrontPanel.dll", "kdi_driver.dll"]
} else if cfg!(target_os = "macos") {
    &["libokFrontPanel.dylib", "libkdi_driver.dylib"]
} else {
    &[
        "libokFrontPanel.so",
        "libokFrontPanel.so.2",
        "libokFrontPanel.so.1",
        "libkdi_driver.so",
    ]
};

/// How long one transfer may take.
const TRANSFER_TIMEOUT_MS: c_int = 2000;

/// The library does not say that listing or opening boards is safe from two threads at once.
static LISTING: Mutex<()> = Mutex::new(());

pub(super) type Handle = *mut c_void;

/// The calls that move data. 5.x makes them on the board's handle and 6.x on its data port.
#[derive(Clone, Copy)]
pub(super) struct DataCalls {
    pub(super) set_wire_in: unsafe extern "system" fn(Handle, c_int, c_ulong, c_ulong) -> c_int,
    pub(super) update_wire_ins: unsafe extern "system" fn(Handle) -> c_int,
    pub(super) update_wire_outs: unsafe extern "system" fn(Handle) -> c_int,
    pub(super) get_wire_out: unsafe extern "system" fn(Handle, c_int) -> c_ulong,
    pub(super) trigger: unsafe extern "system" fn(Handle, c_int, c_int) -> c_int,
    pub(super) read_pipe: unsafe extern "system" fn(Handle, c_int, c_long, *mut u8) -> c_long,
    pub(super) read_block_pipe:
        unsafe extern "system" fn(Handle, c_int, c_int, c_long, *mut u8) -> c_long,
}

/// A loaded library. It is never unloaded, because it may run threads of its own.
#[derive(Clone)]
pub(crate) struct Driver {
    pub(crate) path: PathBuf,
    pub(crate) major: i32,
    construct_list: unsafe extern "system" fn(*const c_char, *mut Handle) -> Handle,
    destruct_list: unsafe extern "system" fn(Handle),
    count: unsafe extern "system" fn(Handle) -> c_int,
    serial: unsafe extern "system" fn(Handle, c_int, *mut c_char),
    open: unsafe extern "system" fn(Handle, *const c_char) -> Handle,
    close: unsafe extern "system" fn(Handle),
    destruct: unsafe extern "system" fn(Handle),
    set_timeout: unsafe extern "system" fn(Handle, c_int),
    is_enabled: unsafe extern "system" fn(Handle) -> c_int,
    configure: unsafe extern "system" fn(Handle, *const u8, c_ulong) -> c_int,
    /// Only 6.x has this.
    data_port: Option<unsafe extern "system" fn(Handle, *mut Handle) -> c_int>,
    data: DataCalls,
}

impl Driver {
    /// The first usable library in `dirs`. Only if they hold none is the system asked.
    pub(crate) fn load(dirs: &[PathBuf]) -> Result<Self, LinkError> {
        let in_dir = |dir: &PathBuf| {
            let dir = std::path::absolute(dir).unwrap_or(dir.clone());
            LIBRARY_NAMES.iter().map(move |name| dir.join(name))
        };
        let mut paths: Vec<_> = dirs
            .iter()
            .flat_map(in_dir)
            .filter(|path| path.exists())
            .collect();
        if paths.is_empty() {
            paths.extend(LIBRARY_NAMES.iter().map(PathBuf::from));
        }
        let mut failures = Vec::new();
        for path in paths {
            match Self::load_file(&path) {
                Ok(driver) => {
                    log::debug!("loaded FrontPanel {} from {}", driver.major, path.display());
                    return Ok(driver);
                }
                Err(failure) => failures.push(failure),
            }
        }
        let is_present = |failure: &LinkError| !matches!(failure, LinkError::DriverMissing(_));
        Err(failures.swap_remove(failures.iter().position(is_present).unwrap_or(0)))
    }

    fn load_file(path: &Path) -> Result<Self, LinkError> {
        let broken = |error: libloading::Error| LinkError::DriverBroken {
            path: path.into(),
            why: loader_message(&error),
        };
        let library = ManuallyDrop::new(open_library(path).map_err(|error| {
            // Linux names the file that it did not find, which may be one that the driver needs.
            let why = loader_message(&error);
            let is_itself = !cfg!(target_os = "linux") || why.starts_with(&*path.to_string_lossy());
            match path.is_relative() && is_itself {
                true => LinkError::DriverMissing(why),
                false => broken(error),
            }
        })?);

        macro_rules! find {
            ($($name:expr),+) => {{
                let name = [$($name),+].concat();
                // SAFETY: each field's type is that function's signature in FrontPanel's header,
                // and the library stays loaded for good.
                unsafe { library.get(name.as_str()).map(|symbol| *symbol) }
            }};
        }
        let close = find!("okFrontPanel_Close").map_err(broken)?;
        // 5.0 and older lack this call. They return nothing from the updates, so errors would be missed.
        let version: Option<unsafe extern "system" fn() -> c_int> =
            find!("okFrontPanel_GetAPIVersionMajor").ok();
        // SAFETY: it takes no arguments and only returns a number.
        let major = version
            .map(|version| unsafe { version() })
            .filter(|&major| major >= 5);
        let major = major.ok_or_else(|| LinkError::DriverTooOld(path.into()))?;
        let data_port = find!("okFrontPanel_GetFPGADataPortClassic").ok();
        let prefix = match data_port {
            Some(_) => "okFPGADataPortClassic_",
            None => "okFrontPanel_",
        };
        let resolve = || {
            Ok(Self {
                path: path.into(),
                major,
                construct_list: find!("okFrontPanelDevices_Construct")?,
                destruct_list: find!("okFrontPanelDevices_Destruct")?,
                count: find!("okFrontPanelDevices_GetCount")?,
                serial: find!("okFrontPanelDevices_GetSerial")?,
                open: find!("okFrontPanelDevices_Open")?,
                close,
                destruct: find!("okFrontPanel_Destruct")?,
                set_timeout: find!("okFrontPanel_SetTimeout")?,
                is_enabled: find!("okFrontPanel_IsFrontPanelEnabled")?,
                configure: find!("okFrontPanel_ConfigureFPGAFromMemory")?,
                data_port,
                data: DataCalls {
                    set_wire_in: find!(prefix, "SetWireInValue")?,
                    update_wire_ins: find!(prefix, "UpdateWireIns")?,
                    update_wire_outs: find!(prefix, "UpdateWireOuts")?,
                    get_wire_out: find!(prefix, "GetWireOutValue")?,
                    trigger: find!(prefix, "ActivateTriggerIn")?,
                    read_pipe: find!(prefix, "ReadFromPipeOut")?,
                    read_block_pipe: find!(prefix, "ReadFromBlockPipeOut")?,
                },
            })
        };
        resolve().map_err(broken)
    }

    /// The serials of the boards. One that is in use may be missing, or have none.
    pub(crate) fn serials(&self) -> Vec<String> {
        let serials = self.with_list(|list| {
            let serial = |index| {
                // The library writes 11 bytes.
                let mut text = [0u8; 64];
                // SAFETY: the list is live, the index is below its count, and the buffer has room.
                unsafe { (self.serial)(list, index, text.as_mut_ptr().cast()) };
                let text = CStr::from_bytes_until_nul(&text).ok()?;
                (!text.is_empty()).then(|| text.to_string_lossy().into_owned())
            };
            // SAFETY: the list is live.
            let count = unsafe { (self.count)(list) };
            (0..count).filter_map(serial).collect()
        });
        serials.unwrap_or_default()
    }

    pub(super) fn open(&self, serial: &str) -> Option<OpenBoard> {
        let serial = CString::new(serial).ok()?;
        // SAFETY: the list is live and the serial is a C string. The handle outlives the list.
        let handle = self.with_list(|list| unsafe { (self.open)(list, serial.as_ptr()) })?;
        (!handle.is_null()).then(|| {
            // SAFETY: the handle has just been opened.
            unsafe { (self.set_timeout)(handle, TRANSFER_TIMEOUT_MS) };
            OpenBoard {
                driver: self.clone(),
                handle,
            }
        })
    }

    fn with_list<T>(&self, visit: impl FnOnce(Handle) -> T) -> Option<T> {
        let _alone = LISTING.lock();
        // SAFETY: the realm is an empty C string, and the error pointer may be null.
        let list = unsafe { (self.construct_list)(c"".as_ptr(), ptr::null_mut()) };
        (!list.is_null()).then(|| {
            let result = visit(list);
            // SAFETY: the list is live, and not used again.
            unsafe { (self.destruct_list)(list) };
            result
        })
    }
}

/// An open board.
pub(super) struct OpenBoard {
    driver: Driver,
    handle: Handle,
}

// SAFETY: the library lets any thread use a handle as long as calls on it do not overlap, and a
// `OpenBoard` is not `Sync`.
unsafe impl Send for OpenBoard {}

impl OpenBoard {
    pub(super) fn configure(&self, image: &[u8]) -> Result<(), LinkError> {
        let length = c_ulong::try_from(image.len()).unwrap_or(c_ulong::MAX);
        // SAFETY: the handle is open, and the image holds at least `length` bytes.
        match unsafe { (self.driver.configure)(self.handle, image.as_ptr(), length) } {
            0 => Ok(()),
            code => Err(LinkError::Driver {
                call: "ConfigureFPGAFromMemory",
                code,
            }),
        }
    }

    /// The data calls and what to make them on, which lasts as long as the board. `None` means that
    /// the FPGA holds no FrontPanel bitstream.
    pub(super) fn data_port(&self) -> Option<(DataCalls, Handle)> {
        // SAFETY: the handle is open.
        if unsafe { (self.driver.is_enabled)(self.handle) } == 0 {
            return None;
        }
        let mut port = self.handle;
        if let Some(data_port) = self.driver.data_port {
            // SAFETY: the handle is open, and `port` takes one pointer.
            if unsafe { data_port(self.handle, &mut port) } != 0 || port.is_null() {
                return None;
            }
        }
        Some((self.driver.data, port))
    }
}

impl Drop for OpenBoard {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and not used again.
        unsafe {
            (self.driver.close)(self.handle);
            (self.driver.destruct)(self.handle);
        }
    }
}
