//! Connections on Unix: sockets in a folder that only this user can enter.
#![allow(unsafe_code)]

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

fn user() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// Not in `$TMPDIR` or `$XDG_RUNTIME_DIR`, which differ between a desktop, ssh and a service. The
/// second is even removed at logout, while a recording under `nohup` goes on.
pub(super) fn registry(chosen: Option<PathBuf>) -> PathBuf {
    chosen
        .unwrap_or_else(|| "/tmp".into())
        .join(format!("kdi-attach-{}", user()))
}

pub(super) fn make_private(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    match found.is_dir() && found.uid() == user() && found.mode() & 0o077 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(
            "it is not a folder that only this user can enter",
        )),
    }
}

/// A socket's path can have only about 100 bytes. Linux has a short name for any open folder.
fn with_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let is_too_long = cfg!(target_os = "linux") && SocketAddr::from_pathname(path).is_err();
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if is_too_long => {
            let folder = File::open(parent)?;
            act(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => act(path),
    }
}

/// Ends the waits of a listener or a connection, from another thread.
pub(super) struct Closer(Weak<UnixStream>);

impl Closer {
    pub(super) fn close(&self) {
        // It fails only if the other end has closed first.
        let _ = self
            .0
            .upgrade()
            .map(|socket| socket.shutdown(Shutdown::Both));
    }
}

pub(super) struct Listener {
    socket: UnixListener,
    /// The first becomes readable when the second is shut down.
    alarm: (UnixStream, Arc<UnixStream>),
}

impl Listener {
    pub(super) fn bind(path: &Path) -> io::Result<(Self, Closer)> {
        // A socket that is bound but does not listen yet looks like a leftover, so it is hidden.
        let name = path.file_name().unwrap_or_default();
        let hidden = path.with_file_name(format!(".{}", name.display()));
        let socket = with_short_path(&hidden, |path| UnixListener::bind(path))?;
        fs::rename(&hidden, path)?;
        socket.set_nonblocking(true)?;
        let (watched, other) = UnixStream::pair()?;
        let alarm = (watched, Arc::new(other));
        let closer = Closer(Arc::downgrade(&alarm.1));
        Ok((Self { socket, alarm }, closer))
    }

    /// `None` once it is closed.
    pub(super) fn accept(&mut self) -> io::Result<Option<Connection>> {
        loop {
            let mut watched =
                [self.alarm.0.as_raw_fd(), self.socket.as_raw_fd()].map(|fd| libc::pollfd {
                    fd,
                    events: libc::POLLIN,
                    revents: 0,
                });
            // SAFETY: the array has two entries. If a signal ends the wait, the loop waits again.
            unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) };
            if watched[0].revents != 0 {
                return Ok(None);
            }
            match self.socket.accept() {
                Ok((socket, _)) => {
                    socket.set_nonblocking(false)?;
                    return Ok(Some(Connection(Arc::new(socket))));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
    }
}

pub(super) struct Connection(Arc<UnixStream>);

impl Connection {
    pub(super) fn open(path: &Path, timeout: Duration) -> io::Result<Self> {
        let socket = with_short_path(path, |path| UnixStream::connect(path))?;
        let mut connection = Self(Arc::new(socket));
        connection.set_timeout(timeout).map(|()| connection)
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.0.set_read_timeout(Some(timeout))?;
        self.0.set_write_timeout(Some(timeout))
    }

    pub(super) fn closer(&self) -> Closer {
        Closer(Arc::downgrade(&self.0))
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    /// The standard library's would raise SIGPIPE in a C program, if the other end has gone.
    #[cfg(target_os = "linux")]
    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        // SAFETY: a header of zeros is valid, an `IoSlice` has the layout of an `iovec`, and the
        // call only reads the parts.
        let sent = unsafe {
            let mut header: libc::msghdr = std::mem::zeroed();
            header.msg_iov = parts.as_ptr().cast_mut().cast();
            header.msg_iovlen = parts.len() as _;
            libc::sendmsg(self.0.as_raw_fd(), &header, libc::MSG_NOSIGNAL)
        };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
