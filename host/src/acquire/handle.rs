//! What other threads may do with a reader.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Totals;
use super::queue::Queue;

/// Watches and controls one [`Reader`](super::Reader) from any thread, even during a read.
///
/// ```
/// # #[cfg(feature = "sim")] {
/// use std::{thread, time::Duration};
/// use kdi::{Device, Settings, Stream};
///
/// let device = Device::open("sim")?;
/// let mut reader = device.start(Stream::Digital, &Settings::default())?;
/// let handle = reader.handle();
/// thread::spawn(move || {
///     thread::sleep(Duration::from_millis(50));
///     handle.stop();
/// });
/// while reader.read_digital(&mut [0; 300], Duration::MAX)?.is_some() {}
/// # }
/// # Ok::<(), kdi::device::Error>(())
/// ```
#[derive(Clone)]
pub struct StreamHandle(pub(super) Arc<Queue>);

impl StreamHandle {
    /// The counts so far.
    pub fn totals(&self) -> Totals {
        self.0.totals()
    }

    /// How full the reader's buffer is, from 0 to 1.
    pub fn buffer_fill(&self) -> f64 {
        self.0.fill()
    }

    /// The frames that have arrived and are not yet read. They are counted by their bytes, so the
    /// number includes damaged frames.
    pub fn waiting_frames(&self) -> u64 {
        self.0.waiting_frames()
    }

    /// How long ago the reader started, by the link's clock.
    pub(crate) fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    /// Ends the stream for this reader, and stops it if no other is left. The reader still gets all
    /// that the device made until now, or the count of what could not be fetched in two seconds.
    pub fn stop(&self) {
        self.0.stop();
    }

    /// Makes the read under way, or else the next one, fail with
    /// [`Error::Cancelled`](crate::device::Error::Cancelled). A read that already holds frames
    /// returns them, and the next one fails. The stream runs on.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Makes each read that waits call `check` on its own thread, at least every 50 ms, and
    /// [`cancel`](Self::cancel) if that says so. It is for a caller that can learn of a signal only
    /// on the thread that reads, as Python does.
    pub fn cancel_when(&self, check: fn() -> bool) {
        self.0.cancel_when(check);
    }
}

impl fmt::Debug for StreamHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamHandle").field(&self.totals()).finish()
    }
}
