//! Opening, acquiring and closing again and again leaks no thread, descriptor or lease.
//!
//! A thousand times on each link: `cargo test --release --test sim leaks -- --ignored --nocapture`.

use std::process::Command;
use std::time::{Duration, Instant};

use kdi::contract::Register;
use kdi::device::Options;
use kdi::sim::{Server, Simulator};
use kdi::{Device, Lanes, Settings, Stream};

const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn five_reopenings() {
    alone("leaks::five_reopenings", || reopen_each_link(5));
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_reopenings() {
    alone("leaks::a_thousand_reopenings", || reopen_each_link(1000));
}

/// Runs a test in a process of its own, where no other test's threads and files are counted.
fn alone(name: &str, test: fn()) {
    if std::env::var_os("KDI_TEST_ALONE").is_some() {
        return test();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([name, "--exact", "--include-ignored", "--nocapture"])
        .env("KDI_TEST_ALONE", "1")
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    println!("{stdout}{stderr}");
    assert!(output.status.success() && stdout.contains(" 1 passed"));
}

fn reopen_each_link(times: u32) {
    let simulator = Simulator::new("".parse().unwrap());
    let any_port = ([127, 0, 0, 1], 0).into();
    let servers = [
        Server::udp(&simulator, any_port),
        Server::tcp(&simulator, any_port),
    ]
    .map(Result::unwrap);
    let driver = crate::standin::install("libkdi_standin.so");
    let options = Options::default().with_driver_dir(driver.path());
    let replay = concat!(
        "replay:",
        env!("CARGO_MANIFEST_DIR"),
        "/../vectors/capture.kdi"
    );
    let owner = Device::open("sim").unwrap();
    let _running = owner.start(Stream::Samples, &four_lanes()).unwrap();
    let offer = kdi::attach::Server::start(&owner, None).unwrap();

    for link in [
        "sim",
        &servers[0].link_name(),
        &servers[1].link_name(),
        "usb3",
        replay,
        &offer.link(),
    ] {
        let (before, started) = (threads_and_descriptors(), Instant::now());
        for _ in 0..times {
            let device = match link {
                "sim" => Device::from_link(Box::new(simulator.link()), &options),
                _ => Device::open_with(link, &options),
            };
            acquire(device.unwrap());
            assert!(!simulator.is_claimed(), "{link}");
            assert_eq!(simulator.register(Register::RunSamples), Some(0), "{link}");
        }
        // A server takes a moment to notice the last hang-up.
        let closed = Instant::now();
        while threads_and_descriptors() != before && closed.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(threads_and_descriptors(), before, "{link}");
        println!("{link}: {times} times in {:.1?}", started.elapsed());
    }
}

fn four_lanes() -> Settings {
    Settings {
        lanes: Lanes::Mask(0xf),
        ..Settings::default()
    }
}

/// The device is dropped first, in mid-stream.
fn acquire(device: Device) {
    let mut reader = device.start(Stream::Samples, &four_lanes()).unwrap();
    let chunk = reader
        .read_i16(&mut [0; 10 * 128], PATIENCE)
        .unwrap()
        .unwrap();
    assert_eq!((chunk.frames, chunk.lost.total()), (10, 0));
    drop(device);
}

fn threads_and_descriptors() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|folder| std::fs::read_dir(folder).unwrap().count())
}
