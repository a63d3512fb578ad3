//! A link of your own
//!
//! One thread of the library calls a link's functions, in cycles, and never two at once. None may
//! wait for the device to produce anything, or call a function that takes this device. Each returns
//! KDI_OK, or an error such as KDI_ERR_DISCONNECTED, which is passed on to whoever needed the call.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kdi::Device;
use kdi::command::MAX_LINE_BYTES;
use kdi::contract::{Register, Stream};
use kdi::link::{Link, LinkError, Pace, Reply, Request};

use super::device::{device_options, kdi_device, kdi_options};
use super::stream::{KDI_DIGITAL, KDI_SAMPLES};
use super::{c_string, open};
use crate::boundary::{string, unused};
use crate::failure::Failure;
use crate::status::*;

/// Starts a cycle. A link that fetches all its status in one round trip does so here.
pub type kdi_link_poll = Option<unsafe extern "C" fn(context: *mut c_void) -> kdi_status>;

/// name is the contract's, such as "caps", and the value is shifted to bit 0. Return
/// KDI_ERR_NOT_FOUND for a register that the device lacks, from a write too.
pub type kdi_link_read_register = Option<
    unsafe extern "C" fn(context: *mut c_void, name: *const c_char, value: *mut u32) -> kdi_status,
>;

pub type kdi_link_write_register = Option<
    unsafe extern "C" fn(context: *mut c_void, name: *const c_char, value: u32) -> kdi_status,
>;

/// Moves the bytes that are waiting on KDI_SAMPLES or KDI_DIGITAL to out, and sets size, which may
/// be 0. They need not be whole frames. KDI_END means that no more will come after these
/// until the stream is started again. With an error, the bytes are ignored.
pub type kdi_link_read_stream = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        which: u32,
        out: *mut u8,
        capacity: usize,
        size: *mut usize,
    ) -> kdi_status,
>;

/// Sends a command. Use either of its two forms: the console's line, or the JSON of udp and tcp.
pub type kdi_link_send = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        line: *const c_char,
        envelope: *const c_char,
    ) -> kdi_status,
>;

/// Writes the JSON object of the next reply that has arrived, and sets size: 0 if there is none yet.
pub type kdi_link_receive = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        out: *mut c_char,
        capacity: usize,
        size: *mut usize,
    ) -> kdi_status,
>;

/// The last call. It is not made if kdi_device_open_link fails.
pub type kdi_link_close = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// The library copies this struct. serial, poll and close may be NULL, and so may send and receive
/// if the device lacks KDI_CAP_COMMAND_PROTOCOL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kdi_link {
    pub context: *mut c_void,
    /// What messages and recordings call the link.
    pub name: *const c_char,
    pub serial: *const c_char,
    pub poll: kdi_link_poll,
    pub read_register: kdi_link_read_register,
    pub write_register: kdi_link_write_register,
    pub read_stream: kdi_link_read_stream,
    pub send: kdi_link_send,
    pub receive: kdi_link_receive,
    pub close: kdi_link_close,
    /// 1 if the device keeps its data until it is read. The library then waits for a slow reader.
    pub is_patient: u64,
    pub reserved: [u64; 5],
}

/// As kdi_device_open, over a link of your own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_open_link(
    callbacks: Option<&kdi_link>,
    options: Option<&kdi_options>,
    device: Option<&mut MaybeUninit<*mut kdi_device>>,
) -> kdi_status {
    open(device, "device", || {
        require!(callbacks);
        unused(&callbacks.reserved)?;
        for (name, is_given) in [
            ("read_register", callbacks.read_register.is_some()),
            ("write_register", callbacks.write_register.is_some()),
            ("read_stream", callbacks.read_stream.is_some()),
        ] {
            if !is_given {
                return Err(Failure::null(name));
            }
        }
        // SAFETY: each string ends in a NUL.
        let (name, serial, options) = unsafe {
            let serial = (!callbacks.serial.is_null()).then(|| string(callbacks.serial, "serial"));
            (
                string(callbacks.name, "name")?,
                serial.transpose()?,
                device_options(options)?,
            )
        };
        let is_bound = Arc::new(AtomicBool::new(false));
        let link = SuppliedLink {
            calls: *callbacks,
            name: name.into(),
            serial: serial.map(Into::into),
            registers: Register::ALL.map(|register| c_string(register.name())),
            reply: vec![0; MAX_REPLY_BYTES].into(),
            has_ended: [false; _],
            is_bound: is_bound.clone(),
        };
        let device = Device::from_link(Box::new(link), &options)?;
        is_bound.store(true, Ordering::SeqCst);
        Ok(device.into())
    })
}

/// As on udp and tcp.
const MAX_REPLY_BYTES: usize = 65_535;

struct SuppliedLink {
    calls: kdi_link,
    name: String,
    serial: Option<String>,
    registers: [CString; Register::COUNT],
    reply: Box<[u8]>,
    /// For each stream, whether this run has had its KDI_END.
    has_ended: [bool; Stream::COUNT],
    is_bound: Arc<AtomicBool>,
}

// SAFETY: the header tells the caller that a thread of the library makes the calls.
unsafe impl Send for SuppliedLink {}

impl SuppliedLink {
    /// `status` is `None` if the link has no such function.
    fn check(&self, function: &str, status: Option<kdi_status>) -> Result<(), LinkError> {
        let name = &self.name;
        Err(match status {
            Some(KDI_OK) => return Ok(()),
            Some(KDI_ERR_NOT_FOUND) if function.ends_with("register") => {
                LinkError::no_such_register()
            }
            Some(KDI_ERR_DISCONNECTED) => LinkError::Disconnected(name.clone()),
            Some(KDI_ERR_SILENT) => LinkError::Silent(name.clone()),
            Some(status) => LinkError::Io {
                action: format!("the link {name} failed"),
                source: std::io::Error::other(format!("its {function} returned {status}")),
            },
            None => LinkError::BadName(format!(
                "the device takes commands, so the link {name} needs a {function} function"
            )),
        })
    }

    fn check_size(&self, size: usize, capacity: usize) -> Result<usize, LinkError> {
        let why = || {
            format!(
                "the link {} gave {size} bytes, with room for {capacity}",
                self.name
            )
        };
        (size <= capacity)
            .then_some(size)
            .ok_or_else(|| LinkError::Protocol(why()))
    }
}

impl Link for SuppliedLink {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn serial(&self) -> Option<String> {
        self.serial.clone()
    }

    fn pace(&self) -> Pace {
        match self.calls.is_patient {
            0 => Pace::Live,
            _ => Pace::Patient,
        }
    }

    fn poll(&mut self) -> Result<(), LinkError> {
        // SAFETY: the caller vouched for the function and its context.
        let status = self
            .calls
            .poll
            .map(|poll| unsafe { poll(self.calls.context) });
        self.check("poll", status.or(Some(KDI_OK)))
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        let (context, name) = (
            self.calls.context,
            self.registers[register as usize].as_ptr(),
        );
        let (read, mut value) = (self.calls.read_register, 0);
        // SAFETY: as above, and both pointers are valid for the call.
        let status = read.map(|read| unsafe { read(context, name, &mut value) });
        self.check("read_register", status).map(|()| value)
    }

    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError> {
        for stream in Stream::ALL {
            self.has_ended[stream as usize] &= register != stream.run();
        }
        let (context, name) = (
            self.calls.context,
            self.registers[register as usize].as_ptr(),
        );
        let write = self.calls.write_register;
        // SAFETY: likewise.
        let status = write.map(|write| unsafe { write(context, name, value) });
        self.check("write_register", status)
    }

    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        if self.has_ended[stream as usize] {
            return Ok(None);
        }
        let which = match stream {
            Stream::Samples => KDI_SAMPLES,
            Stream::Digital => KDI_DIGITAL,
        };
        let (read, context, mut size) = (self.calls.read_stream, self.calls.context, 0);
        let (out, capacity) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: likewise, and the buffer comes with its size.
        let status = read.map(|read| unsafe { read(context, which, out, capacity, &mut size) });
        match status {
            Some(KDI_END) => self.has_ended[stream as usize] = true,
            _ => self.check("read_stream", status)?,
        }
        let size = self.check_size(size, capacity)?;
        Ok((size > 0 || status == Some(KDI_OK)).then_some(size))
    }

    fn send(&mut self, request: &Request) -> Result<(), LinkError> {
        let mut line = [0; MAX_LINE_BYTES + 1];
        request.write_line(&mut line[..MAX_LINE_BYTES])?;
        let envelope = c_string(&serde_json::json!(request).to_string());
        let (send, context) = (self.calls.send, self.calls.context);
        // SAFETY: likewise, and both strings end in a NUL.
        let status =
            send.map(|send| unsafe { send(context, line.as_ptr().cast(), envelope.as_ptr()) });
        self.check("send", status)
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        let (receive, context, mut size) = (self.calls.receive, self.calls.context, 0);
        let (out, capacity) = (self.reply.as_mut_ptr().cast(), self.reply.len());
        // SAFETY: likewise, and the buffer comes with its size.
        let status = receive.map(|receive| unsafe { receive(context, out, capacity, &mut size) });
        self.check("receive", status)?;
        let reply = &self.reply[..self.check_size(size, capacity)?];
        // The contract takes a reply that does not parse as absent.
        Ok(serde_json::from_slice(reply).ok())
    }
}

impl Drop for SuppliedLink {
    fn drop(&mut self) {
        if let Some(close) = self
            .calls
            .close
            .filter(|_| self.is_bound.load(Ordering::SeqCst))
        {
            // SAFETY: the caller vouched for the function, and its context is not used again.
            unsafe { close(self.calls.context) };
        }
    }
}
