//! Random access beside a bare `pread`, and exports beside `cat` and `cp`.
//!
//! `cargo bench -p kdi-host --bench reading`. Each time is the median of several turns, in which
//! both sides alternate.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use kdi::extract::Order;
use kdi::recording::{RecordOptions, Recorder, Recording, Slice};
use kdi::{Device, Lanes};

const KDI: &str = env!("CARGO_BIN_EXE_kdi");

/// Records about this many megabytes of samples.
fn record(folder: &Path, lanes: u16, megabytes: f64, faults: &str) {
    let frame_bytes = kdi::frame::RhdMatrix::frame_bytes(lanes) as f64;
    let options = RecordOptions {
        seconds: Some(megabytes * 1e6 / frame_bytes / 29_630.0),
        lanes: Lanes::Mask(u32::MAX >> (32 - lanes)),
        ttl_slots: vec![0],
        ..RecordOptions::default()
    };
    let device = Device::open(&format!("sim:speed=max{faults}")).unwrap();
    let recorder = Recorder::start(&device, folder, &options).unwrap();
    recorder.wait(Duration::MAX);
    recorder.finish().unwrap();
    // The recorder has handed its pages back.
    run(Command::new("cat").arg(folder.join("samples.kdi")));
}

fn run(command: &mut Command) {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    assert!(status.unwrap().success(), "{command:?}");
}

/// The median time of each job in ms. Each gets the number of the turn.
fn race<const N: usize>(turns: u64, mut jobs: [&mut dyn FnMut(u64); N]) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for turn in 0..turns {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            let began = Instant::now();
            job(turn);
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
    }
    times.map(|mut times| {
        *times
            .select_nth_unstable_by(turns as usize / 2, f64::total_cmp)
            .1
    })
}

fn opening(root: &Path) {
    for (name, megabytes, faults) in [
        ("short", 4.0, ""),
        ("long", 400.0, ""),
        ("lossy", 400.0, ",drop=0.003"),
    ] {
        let folder = root.join(name);
        record(&folder, 1, megabytes, faults);
        let [ms] = race(21, [&mut |_| drop(Recording::open(&folder).unwrap())]);
        let recording = Recording::open(&folder).unwrap();
        let (seconds, gaps) = (
            recording.segments()[0].duration_seconds(),
            recording.summary().unwrap().gaps.len(),
        );
        println!("open {seconds:.0} s with {gaps} gaps: {ms:.3} ms (target 5)");
        fs::remove_dir_all(folder).unwrap();
    }
}

fn random_reads(folder: &Path) {
    let recording = Recording::open(folder).unwrap();
    let mut file = File::open(folder.join("samples.kdi")).unwrap();
    let lane = Vec::from_iter(64..96);
    for (name, rows, channels, order) in [
        ("100 ms, codes", 2963, None, Order::Interleaved),
        (
            "100 ms, codes by channel",
            2963,
            None,
            Order::ChannelMajor { stride: 2963 },
        ),
        (
            "100 ms, one lane",
            2963,
            Some(&lane[..]),
            Order::Interleaved,
        ),
        ("2 ms, codes", 60, None, Order::Interleaved),
    ] {
        // Each side has places of its own, so that neither warms the processor's cache for the other.
        let start =
            |seed| fastrand::Rng::with_seed(seed).u64(..recording.segments()[0].samples - rows);
        let slice = |seed| Slice {
            channels,
            order,
            ..Slice::of(start(seed)..start(seed) + rows)
        };
        let mut bytes = vec![0; rows as usize * 2360];
        let (mut codes, mut microvolts) = (
            vec![0_i16; rows as usize * 1024],
            vec![0_f32; rows as usize * 1024],
        );
        let [bare, as_codes, as_microvolts] = race(
            201,
            [
                &mut |turn| {
                    file.seek(SeekFrom::Start(start(3 * turn) * 2360)).unwrap();
                    file.read_exact(&mut bytes).unwrap();
                },
                &mut |turn| drop(recording.read(&slice(3 * turn + 1), &mut codes).unwrap()),
                &mut |turn| {
                    drop(
                        recording
                            .read(&slice(3 * turn + 2), &mut microvolts)
                            .unwrap(),
                    )
                },
            ],
        );
        println!(
            "{name}: {as_codes:.3} ms, {:.2}x a bare read; in µV {as_microvolts:.3} ms, {:.2}x (target 2x)",
            as_codes / bare,
            as_microvolts / bare
        );
    }
}

fn exports(folder: &Path, lanes: u16) {
    let (samples, out) = (folder.join("samples.kdi"), folder.with_extension("out"));
    let [cat, export] = race(
        15,
        [&mut |_| run(Command::new("cat").arg(&samples)), &mut |_| {
            run(Command::new(KDI)
                .args(["export", "--format", "raw"])
                .arg(&samples)
                .arg("-"))
        }],
    );
    println!(
        "{lanes} lanes, raw to /dev/null: {export:.1} ms, {:.2}x cat (target 1.6x)",
        export / cat
    );
    if lanes == 32 {
        fs::create_dir(&out).unwrap();
        let named = |name: &str, turn| out.join(format!("{name}{turn}"));
        let export = |format: &str, turn| {
            run(Command::new(KDI)
                .args(["export", "--format", format])
                .arg(folder)
                .arg(named(format, turn)));
        };
        let [copy, open_ephys, raw] = race(
            5,
            [
                &mut |turn| {
                    run(Command::new("cp")
                        .args(["-r", "--reflink=never"])
                        .arg(folder)
                        .arg(named("copy", turn)));
                    run(Command::new("sync").arg(named("copy", turn).join("samples.kdi")));
                },
                &mut |turn| export("openephys", turn),
                &mut |turn| export("raw", turn),
            ],
        );
        println!(
            "to disk: Open Ephys {open_ephys:.0} ms, {:.2}x cp and sync; raw {:.2}x (target 1.3x)",
            open_ephys / copy,
            raw / copy
        );
    }
}

fn main() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    opening(root.path());
    for lanes in [3, 11, 32] {
        let folder = root.path().join(lanes.to_string());
        record(&folder, lanes, 300.0, "");
        if lanes == 32 {
            random_reads(&folder);
        }
        exports(&folder, lanes);
        fs::remove_dir_all(folder).unwrap();
    }
}
