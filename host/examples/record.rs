//! Records for some seconds while other processes may attach, and then reads the recording back.
//!
//! `cargo run --release --example record session 10 sim`

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use kdi::recording::{RecordOptions, Recorder, Recording, Slice};
use kdi::{Device, attach};

fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [folder, seconds, link] = &args[..] else {
        return Err("usage: record FOLDER SECONDS LINK".into());
    };
    let device = Device::open(link)?;
    let options = RecordOptions {
        seconds: Some(seconds.parse()?),
        ttl_slots: vec![0],
        ..RecordOptions::default()
    };
    let recorder = Recorder::start(&device, folder, &options)?;
    let _server = attach::Server::start(&device, Some(Path::new(folder)))?;
    recorder.mark("baseline")?;
    while !recorder.wait(Duration::from_secs(1)) {
        let status = recorder.status();
        println!(
            "{:.0} s, {} frames lost",
            status.seconds,
            status.lost.total()
        );
    }
    for placed in recorder.finish()?.marks {
        println!("{:.4} s: {}", placed.seconds, placed.mark.text);
    }

    let recording = Recording::open(folder)?;
    let slice = Slice {
        channels: Some(&[0]),
        ..Slice::of(0..5)
    };
    let mut microvolts = [0_f32; 5];
    recording.read(&slice, &mut microvolts)?;
    println!("channel 0 begins with {microvolts:.1?} µV");
    Ok(())
}
