//! Our side of `tests/readers/spike_files_bench.py`, which makes a spike file and runs this on it.

mod timing;

use std::path::Path;
use std::{env, fs};

use kdi::spikes::{Format, Sorting, SpikeFile};
use serde_json::{Value, json};
use timing::best_of;

fn read_and_write(path: &Path) -> Value {
    let read = best_of(|| SpikeFile::open(path, None).unwrap());
    let mut train = SpikeFile::open(path, None).unwrap().train;
    let write = best_of(|| {
        let copy = tempfile::tempfile_in(path.parent().unwrap()).unwrap();
        train
            .write_to(&copy, Format::Json, Sorting::ByTime)
            .unwrap();
        copy
    });
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:")
        .nth(1);
    let peak_bytes = 1024 * peak.unwrap().parse::<u64>().unwrap();
    json!({"read": read, "write": write, "peak_bytes": peak_bytes})
}

fn main() {
    match env::args().skip(1).find(|word| word != "--bench") {
        Some(path) => println!("{}", read_and_write(path.as_ref())),
        None => eprintln!("Run this through tests/readers/spike_files_bench.py."),
    }
}
