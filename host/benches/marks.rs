//! How far a mark lies from the simulator's own time at the call: `cargo bench --bench marks`.

use std::process::Command;
use std::thread;
use std::time::Duration;

use kdi::Device;
use kdi::attach::Server;
use kdi::recording::{RecordOptions, Recorder};
use kdi::sim::Simulator;

const TRIES: usize = 300;
const TICKS_PER_MS: f64 = 1e5;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let simulator = Simulator::new(Default::default());
    let device = Device::from_link(Box::new(simulator.link()), &Default::default())?;
    let folder = tempfile::tempdir()?;
    let recorder = Recorder::start(&device, &folder, &RecordOptions::default())?;
    let server = Server::start(&device, None)?;
    let attached = Device::open(&server.link())?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
    command.args(["mark", "now", "--device", &server.link()]);

    let ways: [(&str, &mut dyn FnMut() -> bool); 3] = [
        ("in the recorder's process", &mut || {
            device.mark("now").is_ok()
        }),
        ("attached", &mut || attached.mark("now").is_ok()),
        (
            "`kdi mark`, from before its process is started",
            &mut || command.status().is_ok_and(|exit| exit.success()),
        ),
    ];
    println!("| mark | error in ms: p1, p50, p99 |");
    let mut cursor = 0;
    for (name, mark) in ways {
        let mut errors = Vec::new();
        for _ in 0..TRIES {
            thread::sleep(Duration::from_millis(7));
            let truth = simulator.timebase().ok_or("no stream")?;
            assert!(mark());

            errors.push(
                (device.marks_since(&mut cursor)[0].tick as f64 - truth as f64) / TICKS_PER_MS,
            );
        }
        errors.sort_by(f64::total_cmp);

        let [low, middle, high] = [1, 50, 99].map(|percent| errors[TRIES * percent / 100]);
        println!("| {name} | {low:+.3}, {middle:+.3}, {high:+.3} |");
    }
    assert_eq!(recorder.finish()?.marks.len(), 3 * TRIES);
    Ok(())
}
