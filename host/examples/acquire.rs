//! Acquires for a second, and prints what it got.
//!
//! `cargo run --release --example acquire sim`

use std::error::Error;
use std::time::Duration;

use kdi::{Device, Settings, Stream};

fn main() -> Result<(), Box<dyn Error>> {
    let link = std::env::args().nth(1).unwrap_or("usb3".into());
    let device = Device::open(&link)?;
    let mut reader = device.start(Stream::Samples, &Settings::default())?;
    let (channels, rate_hz) = (reader.layout().channels, reader.layout().cadence.rate_hz());
    reader.limit(rate_hz as u64);

    let mut microvolts = vec![0.0; 300 * channels];
    let mut lowest = 0_f32;
    while let Some(chunk) = reader.read_f32(&mut microvolts, Duration::from_secs(1))? {
        if chunk.lost.total() > 0 {
            eprintln!("{:?} lost before tick {}", chunk.lost, chunk.timestamp);
        }
        for frame in microvolts.chunks(channels).take(chunk.frames) {
            lowest = lowest.min(frame[0]);
        }
    }
    let totals = reader.totals();
    let (frames, lost) = (totals.frames, totals.lost.total());
    println!("{frames} frames of {channels} channels at {rate_hz:.2} Hz, {lost} lost");
    println!("channel 0 reached {lowest:.1} µV");
    Ok(())
}
