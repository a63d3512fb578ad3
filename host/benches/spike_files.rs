//! Our side of `tests/readers/spike_files_bench.py`, which makes a spike file and runs this on it.

mod timing;

use std::path::Path;
use std::{env, fs};

use kdi::spikes::{Format, Sorting, SpikeFile};
use serde::Deserialize;
use serde_json::{Value, json};
use timing::best_of;

/// The least that `serde_json` must do, in its quickest way: the file in memory, and no checks.
fn read_with_serde(path: &Path) -> usize {
    #[derive(Deserialize)]
    struct Dataset<T> {
        value: Vec<T>,
    }
    #[derive(Deserialize)]
    struct Spikes {
        node_ids: Dataset<u64>,
        timestamps: Dataset<f64>,
    }
    #[derive(Deserialize)]
    struct Root {
        spikes: Spikes,
    }
    let Root { spikes } = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    spikes.node_ids.value.len() + spikes.timestamps.value.len()
}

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
    let serde = best_of(|| read_with_serde(path));
    json!({"read": read, "serde_json": serde, "write": write, "peak_bytes": peak_bytes})
}

fn main() {
    match env::args().skip(1).find(|word| word != "--bench") {
        Some(path) => println!("{}", read_and_write(path.as_ref())),
        None => eprintln!("Run this through tests/readers/spike_files_bench.py."),
    }
}
