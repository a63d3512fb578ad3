//! Connections on Windows: named pipes that only this user can open, and only on this machine.
//!
//! An empty file in the user's own folder gives each pipe's name.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{
    AsRawHandle, FromRawHandle, HandleOrInvalid, HandleOrNull, OwnedHandle,
};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, GENERIC_ALL, HANDLE,
    WAIT_OBJECT_0, WAIT_TIMEOUT,
};
use windows_sys::Win32::Security::{
    ACL, ACL_REVISION, AddAccessAllowedAce, GetTokenInformation, InitializeAcl,
    InitializeSecurityDescriptor, SECURITY_ATTRIBUTES, SECURITY_DESCRIPTOR,
    SetSecurityDescriptorDacl, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile,
    SECURITY_IDENTIFICATION, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
};
use windows_sys::Win32::System::Threading::{
    CreateEventW, GetCurrentProcess, INFINITE, OpenProcessToken, SetEvent, WaitForMultipleObjects,
};

use crate::link::MAX_READ_BYTES;

pub(super) fn registry(chosen: Option<PathBuf>) -> PathBuf {
    let own = || env::var_os("LOCALAPPDATA").map_or_else(env::temp_dir, PathBuf::from);
    chosen.unwrap_or_else(own).join("kdi-attach")
}

/// Here it is the pipes that keep other users out.
pub(super) fn make_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

fn pipe_name(path: &Path) -> String {
    format!(
        r"\\.\pipe\kdi-attach-{}",
        path.file_name().unwrap_or_default().display()
    )
}

fn check(succeeded: i32) -> io::Result<()> {
    match succeeded {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn is(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

fn event() -> io::Result<OwnedHandle> {
    // SAFETY: both pointers may be null, and the handle that comes back is ours alone.
    let made = unsafe { HandleOrNull::from_raw_handle(CreateEventW(null(), 1, 0, null())) };
    made.try_into().map_err(|_| io::Error::last_os_error())
}

/// Makes an instance of a pipe, with an access list that has this user and nobody else.
fn create_pipe(name: &str, flags: u32) -> io::Result<OwnedHandle> {
    const DESCRIPTOR_REVISION: u32 = 1;
    const ROOM: u32 = 256;
    let name = Vec::from_iter(name.encode_utf16().chain([0]));
    let (mut user, mut list) = ([0_u64; ROOM as usize / 8], [0_u64; ROOM as usize / 8]);
    let mut descriptor = SECURITY_DESCRIPTOR::default();
    let (user, list) = (
        user.as_mut_ptr().cast::<TOKEN_USER>(),
        list.as_mut_ptr().cast::<ACL>(),
    );
    let descriptor = (&raw mut descriptor).cast::<c_void>();
    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    };
    let buffer = MAX_READ_BYTES as u32;
    // SAFETY: each buffer is aligned, has the size that is passed and outlives the calls. `user` is
    // read only after it was filled, and both handles that come back are ours alone.
    let made = unsafe {
        let mut token = null_mut();
        check(OpenProcessToken(
            GetCurrentProcess(),
            TOKEN_QUERY,
            &mut token,
        ))?;
        let token = OwnedHandle::from_raw_handle(token);
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            user.cast(),
            ROOM,
            &mut 0,
        ))?;
        drop(token);
        check(InitializeAcl(list, ROOM, ACL_REVISION))?;
        check(AddAccessAllowedAce(
            list,
            ACL_REVISION,
            GENERIC_ALL,
            (*user).User.Sid,
        ))?;
        check(InitializeSecurityDescriptor(
            descriptor,
            DESCRIPTOR_REVISION,
        ))?;
        check(SetSecurityDescriptorDacl(descriptor, 1, list, 0))?;
        HandleOrInvalid::from_raw_handle(CreateNamedPipeW(
            name.as_ptr(),
            PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags,
            PIPE_REJECT_REMOTE_CLIENTS,
            PIPE_UNLIMITED_INSTANCES,
            buffer,
            buffer,
            0,
            &attributes,
        ))
    };
    made.try_into().map_err(|_| io::Error::last_os_error())
}

/// Ends the waits of a listener or a connection, from another thread.
#[derive(Clone)]
pub(super) struct Closer(Arc<OwnedHandle>);

impl Closer {
    pub(super) fn close(&self) {
        // SAFETY: the handle is an open event.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }
}

pub(super) struct Listener {
    name: String,
    /// There is always one, or the pipe would look like a leftover.
    waiting: Connection,
}

impl Listener {
    pub(super) fn bind(path: &Path) -> io::Result<(Self, Closer)> {
        let name = pipe_name(path);
        let waiting = Connection::new(create_pipe(&name, FILE_FLAG_FIRST_PIPE_INSTANCE)?)?;
        File::create(path)?;
        let closer = waiting.closer();
        Ok((Self { name, waiting }, closer))
    }

    /// `None` once it is closed.
    pub(super) fn accept(&mut self) -> io::Result<Option<Connection>> {
        // SAFETY: the call borrows nothing else.
        let connect = |pipe, overlapped| unsafe { ConnectNamedPipe(pipe, overlapped) };
        match self.waiting.complete(connect) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => return Ok(None),
            // These two say that a process came before the wait, and perhaps has left again.
            Err(error) if !is(&error, ERROR_PIPE_CONNECTED) && !is(&error, ERROR_NO_DATA) => {
                return Err(error);
            }
            _ => {}
        }
        let next = create_pipe(&self.name, 0)?;
        Connection::new(std::mem::replace(&mut self.waiting.pipe, next)).map(Some)
    }
}

pub(super) struct Connection {
    pipe: OwnedHandle,
    done: OwnedHandle,
    closer: Closer,
    timeout_ms: u32,
}

impl Connection {
    fn new(pipe: OwnedHandle) -> io::Result<Self> {
        Ok(Self {
            pipe,
            done: event()?,
            closer: Closer(Arc::new(event()?)),
            timeout_ms: INFINITE,
        })
    }

    pub(super) fn open(path: &Path, timeout: Duration) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .custom_flags(FILE_FLAG_OVERLAPPED)
            .security_qos_flags(SECURITY_IDENTIFICATION);
        let began = Instant::now();
        let pipe = loop {
            match options.open(pipe_name(path)) {
                Err(error) if is(&error, ERROR_PIPE_BUSY) => match began.elapsed() < timeout {
                    true => thread::sleep(Duration::from_millis(1)),
                    false => return Err(io::ErrorKind::TimedOut.into()),
                },
                opened => break opened?,
            }
        };
        let mut connection = Self::new(pipe.into())?;
        connection.set_timeout(timeout).map(|()| connection)
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.timeout_ms = timeout.as_millis().try_into().map_err(io::Error::other)?;
        Ok(())
    }

    pub(super) fn closer(&self) -> Closer {
        self.closer.clone()
    }

    /// Runs the operation that `start` begins, and counts its bytes. When this returns, the system
    /// has finished with all that the operation borrowed.
    fn complete(
        &mut self,
        start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> i32,
    ) -> io::Result<usize> {
        let (pipe, done) = (self.pipe.as_raw_handle(), self.done.as_raw_handle());
        let mut overlapped = OVERLAPPED {
            hEvent: done,
            ..OVERLAPPED::default()
        };
        let overlapped = &raw mut overlapped;
        let mut bytes = 0;
        let woken = match check(start(pipe, overlapped)) {
            Ok(()) => WAIT_OBJECT_0,
            Err(error) if !is(&error, ERROR_IO_PENDING) => return Err(error),
            // SAFETY: both handles are open events.
            Err(_) => unsafe {
                WaitForMultipleObjects(
                    2,
                    [done, self.closer.0.as_raw_handle()].as_ptr(),
                    0,
                    self.timeout_ms,
                )
            },
        };
        // SAFETY: the operation was begun with this pipe and structure, and the last call waits
        // for its end, even if it was cancelled.
        let finished = check(unsafe {
            if woken != WAIT_OBJECT_0 {
                CancelIoEx(pipe, overlapped);
            }
            GetOverlappedResult(pipe, overlapped, &mut bytes, 1)
        });
        finished
            .map(|()| bytes as usize)
            .map_err(|error| match woken {
                WAIT_OBJECT_0 => error,
                WAIT_TIMEOUT => io::ErrorKind::TimedOut.into(),
                _ => io::ErrorKind::ConnectionAborted.into(),
            })
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(MAX_READ_BYTES) as u32;
        // SAFETY: the buffer has that length, and is borrowed until the read is complete.
        self.complete(|pipe, overlapped| unsafe {
            ReadFile(pipe, buffer.as_mut_ptr(), length, null_mut(), overlapped)
        })
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(MAX_READ_BYTES) as u32;
        // SAFETY: the bytes have that length, and are borrowed until the write is complete.
        self.complete(|pipe, overlapped| unsafe {
            WriteFile(pipe, bytes.as_ptr(), length, null_mut(), overlapped)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
