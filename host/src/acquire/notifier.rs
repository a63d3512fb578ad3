//! A handle of the operating system that an event loop can wait on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

/// Tells an event loop when to read, from [`Reader::notifier`](super::Reader::notifier).
///
/// On Unix it is a file descriptor that polls as readable, and on Windows an event that is
/// signalled. It stays so until a read has taken the frames. Only wait on it: do not read, reset or
/// close it.
#[derive(Clone)]
pub struct Notifier(Arc<Shared>);

struct Shared {
    event: system::Event,
    is_set: AtomicBool,
}

impl Notifier {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Shared {
            event: system::Event::new()?,
            is_set: false.into(),
        })))
    }

    pub(super) fn is_set(&self) -> bool {
        self.0.is_set.load(Relaxed)
    }

    /// The queue's lock keeps two calls from overlapping.
    pub(super) fn set(&self, level: bool) {
        if self.0.is_set.swap(level, Relaxed) != level {
            self.0.event.set(level);
        }
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Notifier").field(&self.is_set()).finish()
    }
}

#[cfg(unix)]
mod system {
    use std::io::{self, Read, Write};
    use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
    use std::os::unix::net::UnixStream;

    /// It is set while one byte lies between the two ends.
    pub(super) struct Event {
        watched: UnixStream,
        other: UnixStream,
    }

    impl Event {
        pub(super) fn new() -> io::Result<Self> {
            let (watched, other) = UnixStream::pair()?;
            watched.set_nonblocking(true)?;
            Ok(Self { watched, other })
        }

        pub(super) fn set(&self, level: bool) {
            // Neither can fail unless the caller has read or closed the descriptor.
            let _ = match level {
                true => (&self.other).write(&[1]),
                false => (&self.watched).read(&mut [0]),
            };
        }
    }

    impl AsFd for super::Notifier {
        fn as_fd(&self) -> BorrowedFd<'_> {
            self.0.event.watched.as_fd()
        }
    }

    impl AsRawFd for super::Notifier {
        fn as_raw_fd(&self) -> RawFd {
            self.as_fd().as_raw_fd()
        }
    }
}

#[cfg(windows)]
#[allow(unsafe_code)]
mod system {
    use std::os::windows::io::{
        AsHandle, AsRawHandle, BorrowedHandle, HandleOrNull, OwnedHandle, RawHandle,
    };
    use std::{io, ptr};

    use windows_sys::Win32::System::Threading::{CreateEventW, ResetEvent, SetEvent};

    pub(super) struct Event(OwnedHandle);

    impl Event {
        pub(super) fn new() -> io::Result<Self> {
            // SAFETY: both pointers may be null, and the handle that comes back is ours alone.
            let made = unsafe {
                HandleOrNull::from_raw_handle(CreateEventW(ptr::null(), 1, 0, ptr::null()))
            };
            let handle = made.try_into().map_err(|_| io::Error::last_os_error())?;
            Ok(Self(handle))
        }

        pub(super) fn set(&self, level: bool) {
            let change = if level { SetEvent } else { ResetEvent };
            // SAFETY: the handle is an open event.
            unsafe { change(self.0.as_raw_handle()) };
        }
    }

    impl AsHandle for super::Notifier {
        fn as_handle(&self) -> BorrowedHandle<'_> {
            self.0.event.0.as_handle()
        }
    }

    impl AsRawHandle for super::Notifier {
        fn as_raw_handle(&self) -> RawHandle {
            self.as_handle().as_raw_handle()
        }
    }
}
