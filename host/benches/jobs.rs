//! The Rust side of `tests/interfaces/bench.py`: `jobs JOB INPUT OUTPUT` does one job on a
//! recording, and prints its seconds and a count that the other languages must reach too.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use kdi::dsp::{Filters, Reference};
use kdi::recording::{self, Input, Part, Recording, Slice};
use kdi::signal::{Samples, Source};
use kdi::spikes::{Detection, Settings};
use kdi::{Error, export, unwatched};

/// Counts the rows.
fn read_in_order(input: &Input, filters: Filters) -> Result<u64, Error> {
    let part = Part {
        filters,
        ..Part::default()
    };
    let mut source = input.read(&part, unwatched)?;
    let (mut samples, mut rows) = (Samples::default(), 0);
    while source.read(&mut samples, Duration::MAX)? {
        rows += samples.rows() as u64;
    }
    Ok(rows)
}

/// Reads microvolts at scattered places, and counts the rows. Without `rows` it reads them all.
fn read_slices(
    path: &Path,
    reads: u64,
    rows: Option<u64>,
    channels: Option<&[usize]>,
) -> Result<u64, Error> {
    let recording = Recording::open(path)?;
    let samples = recording.segments()[0].samples;
    let rows = rows.unwrap_or(samples);
    let width = channels.map_or(recording.channels(0)?.len(), <[_]>::len);
    let mut microvolts = vec![0_f32; rows as usize * width];
    for turn in 0..reads {
        let first = turn * 104_729 % (samples - rows + 1);
        let slice = Slice {
            channels,
            ..Slice::of(first..first + rows)
        };
        recording.read(&slice, &mut microvolts)?;
    }
    Ok(reads * rows)
}

/// The machine's floor: reads so many bytes of a file, and writes so many to another.
fn move_bytes(input: &Path, output: &Path, [read, written]: [usize; 2]) -> Result<u64, Error> {
    let (mut buffer, mut left) = (vec![0; 128 << 10], read);
    while left > 0 {
        let mut file = File::open(input)?;
        while let count @ 1.. = file.read(&mut buffer[..left.min(128 << 10)])? {
            left -= count;
        }
    }
    let mut file = File::create(output)?;
    for done in (0..written).step_by(buffer.len()) {
        file.write_all(&buffer[..buffer.len().min(written - done)])?;
    }
    Ok(0)
}

fn run(job: &str, path: &Path, output: &Path) -> Result<u64, Error> {
    let (input, progress) = (|| Input::open(path), &mut unwatched);
    let spike_band = Filters {
        band: Some("300-6000".parse()?),
        reference: Some(Reference::Median),
        ..Filters::default()
    };
    let lfp = Filters {
        decimate: Some(30),
        notch_hz: Some(50.0),
        band: Some("1-300".parse()?),
        ..Filters::default()
    };
    match job {
        "read" => read_in_order(&input()?, Filters::default()),
        "spike-band" => read_in_order(&input()?, spike_band),
        "lfp" => read_in_order(&input()?, lfp),
        "slices" => read_slices(path, 40, Some(3000), None),
        "snippets" => read_slices(path, 1000, Some(60), None),
        "channel" => read_slices(path, 1, None, Some(&[37])),
        "detect" => {
            let found = Detection::run(&input()?, &Settings::default(), false, progress)?;
            Ok(found.runs.iter().map(|run| run.spikes.len() as u64).sum())
        }
        "openephys" | "nwb" | "csv" => {
            let mut options = export::Options::default();
            options.part.duration = (job == "csv").then_some(Duration::from_secs(2));
            export::to_path(&input()?, output, &options, progress).map(|_| 0)
        }
        "compress" => recording::compress(&input()?, output, progress).map(|_| 0),
        "decompress" => recording::decompress(&input()?, output, progress).map(|_| 0),
        "plot" => kdi::plot::to_path(&input()?, output, &Part::default(), progress).map(|_| 0),
        "inspect" | "health" => {
            kdi::inspect::inspect(&input()?, job == "health", progress).map(|_| 0)
        }
        floor => {
            let (read, written) = floor.split_once('+').expect("a job, or READ+WRITTEN");
            move_bytes(path, output, [read, written].map(|n| n.parse().unwrap()))
        }
    }
}

fn main() -> Result<(), Error> {
    // `cargo bench` starts it with no job.
    if let [_, job, input, output] = &Vec::from_iter(std::env::args())[..] {
        let began = Instant::now();
        let count = run(job, input.as_ref(), output.as_ref())?;
        println!("{} {count}", began.elapsed().as_secs_f64());
    }
    Ok(())
}
