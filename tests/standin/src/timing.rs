//! The timing model of the USB3 link, and the counters that benchmarks read.

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

pub const UPDATE_WIRE_OUTS: Duration = Duration::from_micros(250);
pub const UPDATE_WIRE_INS: Duration = Duration::from_micros(200);
pub const ACTIVATE_TRIGGER: Duration = Duration::from_micros(200);

pub static ROUND_TRIPS: AtomicU64 = AtomicU64::new(0);
pub static OWN_CPU_NANOS: AtomicU64 = AtomicU64::new(0);
pub static BITSTREAM_BYTES: AtomicU64 = AtomicU64::new(0);

/// 125 µs, and then 340 MB/s.
pub fn pipe_read(bytes: usize) -> Duration {
    Duration::from_nanos(125_000 + bytes as u64 * 1000 / 340)
}

/// A sleep overshoots by a good part of a round trip, so the end of the wait is a spin.
pub fn wait_until(deadline: Instant) {
    const OVERSHOOT: Duration = Duration::from_micros(90);
    if let Some(time) = deadline.checked_duration_since(Instant::now() + OVERSHOOT) {
        std::thread::sleep(time);
    }
    while Instant::now() < deadline {
        std::hint::spin_loop();
    }
}

#[cfg(unix)]
pub fn thread_cpu_nanos() -> u64 {
    let mut time = libc::timespec::default();
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(not(unix))]
pub fn thread_cpu_nanos() -> u64 {
    0
}
