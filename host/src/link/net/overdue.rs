//! A stream read on udp whose reply has not come in time.
//!
//! Such a read cannot simply be repeated: the device has let go of those bytes, and if they are only
//! late, later bytes must not overtake them. So that one stream is not asked again for a while,
//! and waits in the device's buffer. The other stream, registers and commands go on.

use std::time::{Duration, Instant};

/// How long a reply is awaited once the device has answered a later request. It is a quarter of what
/// a deep buffer holds of 1,024 channels.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

pub(super) struct Overdue<C> {
    pub(super) carrier: C,
    /// The most bytes that it asked for.
    pub(super) most: usize,
    overtaken: Option<Instant>,
    /// The device's buffer has overrun, so waiting costs more than the reply holds.
    is_costly: bool,
}

impl<C> Overdue<C> {
    pub(super) fn new(carrier: C, most: usize) -> Self {
        Self {
            carrier,
            most,
            overtaken: None,
            is_costly: false,
        }
    }

    /// The device has answered a later read of this stream's status.
    pub(super) fn note_status(&mut self, overrun: bool) {
        self.overtaken.get_or_insert_with(Instant::now);
        self.is_costly = overrun;
    }

    pub(super) fn is_lost(&mut self) -> bool {
        self.is_costly || self.overtaken.get_or_insert_with(Instant::now).elapsed() > LONGEST_WAIT
    }
}
