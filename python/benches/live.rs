//! The Rust side of the live rows of `speed.py`: reads each link to its end in chunks of 10 ms.

use std::time::Duration;

use kdi::acquire::Buffers;
use kdi::device::Error;
use kdi::{Device, Settings, Stream};

fn read(link: &str) -> Result<(), Error> {
    let device = Device::open(link)?;
    let mut reader = device.start(Stream::Samples, &Settings::default())?;
    let frames = (reader.layout().cadence.rate_hz() / 100.0).round() as usize;
    let mut codes = vec![0; frames * reader.layout().channels];
    let mut timestamps = vec![0; frames];
    loop {
        let buffers = Buffers {
            codes: Some(&mut codes),
            timestamps: Some(&mut timestamps),
            ..Buffers::default()
        };
        if reader.read(buffers, Duration::MAX)?.is_none() {
            return Ok(());
        }
    }
}

fn main() -> Result<(), Error> {
    let mut links = std::env::args().skip(1).filter(|word| word != "--bench");
    links.try_for_each(|link| read(&link))
}
