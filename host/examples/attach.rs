//! Joins a recording that is running in another process, and marks the next rises of line 1.
//!
//! `cargo run --release --example attach`, beside `kdi record session --device sim --ttl 0`

use std::error::Error;
use std::time::Duration;

use kdi::acquire::Buffers;
use kdi::{Device, Settings, Stream};

const TRIALS: u32 = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open("attach")?;
    let mut lines = device.start(Stream::Digital, &Settings::default())?;
    let (mut levels, mut ticks) = ([0; 100], [0; 100]);
    let (mut was_high, mut trial) = (true, 0);
    while trial < TRIALS {
        let buffers = Buffers {
            digital: Some(&mut levels),
            timestamps: Some(&mut ticks),
            ..Buffers::default()
        };
        let chunk = lines.read(buffers, Duration::from_secs(1))?;
        let frames = chunk.ok_or("the recording has ended")?.frames;
        for (word, tick) in levels.iter().zip(ticks).take(frames) {
            let is_high = word & 1 == 1;
            if is_high && !was_high {
                trial += 1;
                // The mark gets the time of the edge, however late this program is.
                let clock = device.clock().ok_or("the device has no time")?;
                device.mark_at(&format!("trial {trial}"), clock.time_of(tick))?;
            }
            was_high = is_high;
        }
    }
    println!("marked {trial} trials");
    Ok(())
}
