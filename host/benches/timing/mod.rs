//! Times in CPU seconds, on Linux.

use std::{fs, thread};

const RUNS: usize = 5;

/// The time that this thread has run, in the kernel too.
fn cpu_seconds() -> f64 {
    // This brings the scheduler's count up to date.
    thread::yield_now();
    let counts = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    counts.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

pub fn best_of<T>(mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let start = cpu_seconds();
        let _result = std::hint::black_box(work());
        cpu_seconds() - start
    };
    (0..RUNS).map(time).fold(f64::MAX, f64::min)
}
