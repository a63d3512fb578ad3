//! Other processes
//!
//! While a server is open, the same user's other processes can open the link "attach". They join
//! the streams that are running, send commands and add marks. They cannot start a stream or change
//! its rate or lanes. If one is slow, only it loses frames.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::path::Path;

use kdi::attach::Server;

use super::device::kdi_device;
use super::{c_string, close, open};
use crate::boundary::string;
use crate::failure::call;
use crate::status::*;

pub struct kdi_attach_server {
    _server: Server,
    link: CString,
}

/// Starts a server. If recording_folder is not NULL, the link "attach:FOLDER" chooses this server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_attach_serve(
    device: Option<&kdi_device>,
    recording_folder: *const c_char,
    server: Option<&mut MaybeUninit<*mut kdi_attach_server>>,
) -> kdi_status {
    open(server, "server", || {
        require!(device);
        let folder = match recording_folder.is_null() {
            true => None,
            // SAFETY: a string ends in a NUL.
            false => Some(unsafe { string(recording_folder, "recording_folder") }?),
        };
        let server = Server::start(&device.device, folder.map(Path::new))?;
        Ok(kdi_attach_server {
            link: c_string(&server.link()),
            _server: server,
        })
    })
}

/// A link that reaches this server even if others are running. It lasts until the server is closed.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_attach_link(
    server: Option<&kdi_attach_server>,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> kdi_status {
    call(|| {
        require!(server, text);
        text.write(server.link.as_ptr());
        Ok(())
    })
}

/// Ends the attached streams, and waits up to 2 s for their last frames to be taken.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_attach_close(server: Option<Box<kdi_attach_server>>) {
    close(server);
}

/// 1 if the device was opened by the link "attach", else 0.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_is_attached(
    device: Option<&kdi_device>,
    attached: Option<&mut MaybeUninit<u8>>,
) -> kdi_status {
    call(|| {
        require!(device, attached);
        attached.write(device.device.is_attached().into());
        Ok(())
    })
}
