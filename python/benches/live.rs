//! The Rust side of the live rows of `speed.py`: reads a link to its end in chunks of 10 ms, and
//! prints the seconds that took.

use std::time::{Duration, Instant};

use kdi::acquire::Buffers;
use kdi::{Device, Settings, Stream};

fn main() -> Result<(), kdi::device::Error> {
    let Some(link) = std::env::args().nth(1).filter(|link| link != "--bench") else {
        println!("python/benches/speed.py runs this");
        return Ok(());
    };
    let device = Device::open(&link)?;
    let mut reader = device.start(Stream::Samples, &Settings::default())?;
    let frames = (reader.layout().cadence.rate_hz() / 100.0).round() as usize;
    let mut codes = vec![0; frames * reader.layout().channels];
    let mut timestamps = vec![0; frames];
    let began = Instant::now();
    loop {
        let buffers = Buffers {
            codes: Some(&mut codes),
            timestamps: Some(&mut timestamps),
            ..Buffers::default()
        };
        if reader.read(buffers, Duration::MAX)?.is_none() {
            println!("{}", began.elapsed().as_secs_f64());
            return Ok(());
        }
    }
}
