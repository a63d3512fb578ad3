//! Live acquisition beside the vendor's crate, on the stand-in driver. Every figure is modelled.
//!
//! `tests/peer/bench acquire` takes about four minutes. `--quick` shortens every run, and
//! any other arguments name the only parts to run: deep, cpu, shallow, commands, pin, latency,
//! record, frozen, further.

mod hosts;
mod pin;
mod sharing;

use std::fmt::Display;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hosts::{Host, Job, Outcome, cpu_time};
use kdi::frame::RhdMatrix;
use kdi_peer::standin::StandIn;
use pin::pin;

/// A name, and what to run with the factor that shortens its runs.
type Part = (&'static str, fn(f64));

const HOSTS: [Host; 2] = [Host::Ours, Host::Vendor];

/// 1,024 channels and the digital lines, read 10 ms at a time.
const FULL: Job = Job {
    board: "buffer=deep",
    lanes: 32,
    digital: true,
    seconds: 0.0,
    pause: Duration::ZERO,
    chunk: 300,
    latencies: false,
};

fn main() {
    if let Ok(link) = std::env::var(sharing::ATTACHED) {
        return sharing::be_attached(&link);
    }
    let (flags, chosen): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg == "--quick");
    let scale = if flags.is_empty() { 1.0 } else { 0.2 };
    let parts: [Part; 9] = [
        ("deep", deep),
        ("cpu", cpu),
        ("shallow", shallow),
        ("commands", commands),
        ("pin", pin),
        ("latency", latency),
        ("record", record),
        ("frozen", sharing::frozen),
        ("further", sharing::further),
    ];
    for name in &chosen {
        assert!(
            parts.iter().any(|part| part.0 == name),
            "there is no part named {name}"
        );
    }
    println!("Modelled: a stand-in driver at 30 kS/s, not a board.\n");
    println!("| measure | libkdi | vendor | target |\n|---|---|---|---|");
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            part(scale);
        }
    }
}

fn row(measure: impl Display, [ours, vendor]: [String; 2], target: &str, is_met: bool) {
    let verdict = if is_met { "" } else { " (missed)" };
    println!("| {measure} | {ours} | {vendor} | {target}{verdict} |");
}

fn loss_row(measure: &str, outcomes: &[Outcome; 2]) {
    let lost = |outcome: &Outcome| outcome.lost + outcome.lost_digital;
    let cell =
        |outcome: &Outcome| format!("{} in {:.0} s", lost(outcome), outcome.wall.as_secs_f64());
    row(
        measure,
        outcomes.each_ref().map(cell),
        "0",
        lost(&outcomes[0]) == 0,
    );
}

fn deep(scale: f64) {
    let pause = Duration::from_secs(2);
    // All that the vendor's crate loses is in the pause, so its run can be shorter.
    let outcomes = [(Host::Ours, 60.0), (Host::Vendor, 20.0)].map(|(host, seconds)| {
        host.acquire(Job {
            seconds: seconds * scale,
            pause,
            ..FULL
        })
    });
    loss_row(
        "frames lost, `deep`, 32 lanes and digital, with a 2 s pause",
        &outcomes,
    );
}

fn cpu(scale: f64) {
    let outcomes = HOSTS.map(|host| {
        host.acquire(Job {
            seconds: 8.0 * scale,
            ..FULL
        })
    });
    loss_row(
        "frames lost, `deep`, 32 lanes and digital, without a pause",
        &outcomes,
    );
    let [ours, vendor] = outcomes.map(|run| run.cpu.as_nanos() as f64 / run.frames as f64);
    let cells = [
        format!("{ours:.0} ns ({:.1}x less)", vendor / ours),
        format!("{vendor:.0} ns"),
    ];
    row(
        "host CPU a frame, as i16 in 10 ms chunks, with digital",
        cells,
        "10x less",
        vendor >= 10.0 * ours,
    );
}

fn shallow(scale: f64) {
    let job = Job {
        board: "buffer=shallow",
        digital: false,
        seconds: 2.0 * scale,
        ..FULL
    };
    // A poll and a read for each full buffer.
    let allowed = 4096.0 / (250e-6 + 125e-6 + 4096.0 / 340e6);
    let rates = HOSTS.map(|host| {
        let run = host.acquire(job);
        (run.frames * RhdMatrix::frame_bytes(32) as u64) as f64 / run.wall.as_secs_f64()
    });
    let cells =
        rates.map(|rate| format!("{:.2} MB/s ({:.1}%)", rate / 1e6, 100.0 * rate / allowed));
    row(
        "`shallow`, 32 lanes: bytes, of those the model allows",
        cells,
        "95%",
        rates[0] >= 0.95 * allowed,
    );

    // Five lanes make more than the model allows. One late wake-up loses a frame at any count, so
    // each gets a few tries.
    let is_sustained = |host: Host, lanes| {
        (0..4).any(|_| {
            host.acquire(Job {
                lanes,
                seconds: 0.5,
                ..job
            })
            .lost
                == 0
        })
    };
    let most = HOSTS.map(|host| {
        (1..=4)
            .rfind(|&lanes| is_sustained(host, lanes))
            .unwrap_or(0)
    });
    row(
        "`shallow`: most lanes with no loss in 0.5 s, best of 4",
        most.map(|lanes| lanes.to_string()),
        "",
        true,
    );
}

fn commands(_scale: f64) {
    for (name, args) in [("sys.hello", &[][..]), ("adio.mode", &["3", "in", "off"])] {
        let [ours, vendor] = HOSTS.map(|host| host.round_trips(name, args));
        let cells = [
            format!("{ours:.1} ({:.0}%)", 100.0 * ours / vendor),
            format!("{vendor:.1}"),
        ];
        row(
            format!("USB round trips, `{name}`"),
            cells,
            "60%",
            ours <= 0.6 * vendor,
        );
    }
}

fn latency(scale: f64) {
    let job = Job {
        lanes: 4,
        digital: false,
        seconds: 4.0 * scale,
        chunk: 1,
        latencies: true,
        ..FULL
    };
    let percentiles = HOSTS.map(|host| {
        let latencies = host.acquire(job).latencies;
        [50, 99].map(|percent| latencies[latencies.len() * percent / 100])
    });
    let cells = percentiles.map(|[p50, p99]| format!("{p50:.0} / {p99:.0} µs"));
    row(
        "from readable to the caller, 4 lanes: p50 / p99",
        cells,
        "p99 under 1 ms",
        percentiles[0][1] < 1000.0,
    );
}

fn record(scale: f64) {
    let beside = std::env::current_exe().unwrap().with_file_name("kdi");
    let kdi = std::env::var_os("KDI").map_or(beside, Into::into);
    let seconds = 12.0 * scale;
    let (standin, folder) = (StandIn::new(""), tempfile::tempdir().unwrap());
    let (started, cpu_before) = (Instant::now(), cpu_time(libc::RUSAGE_CHILDREN));
    let child = Command::new(kdi)
        .args([
            "record",
            "run",
            "--lanes",
            "all",
            "--seconds",
            &seconds.to_string(),
        ])
        .current_dir(&folder)
        .env("KDI_DRIVER_DIR", standin.folder())
        .env("KDI_STANDIN", "report")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .expect("build the command first: cargo build --release");
    let [early, late] = [0.3, 0.6].map(|share| {
        std::thread::sleep(Duration::from_secs_f64(seconds * share));
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        number_after(&status, "VmHWM:") / 1024.0
    });
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    let cpu = (cpu_time(libc::RUSAGE_CHILDREN) - cpu_before).as_secs_f64();
    let own = number_after(&stderr, "own_cpu_ns=") / 1e9;
    let percent = 100.0 * (cpu - own) / started.elapsed().as_secs_f64();
    let only_ours = |cell| [cell, "none".into()];
    row(
        "`kdi record`, 1,024 channels: share of one core",
        only_ours(format!("{percent:.1}%")),
        "10%",
        percent < 10.0,
    );
    let peaks = format!(
        "{early:.1} MiB after {:.1} s, {late:.1} after {:.1} s",
        0.3 * seconds,
        0.9 * seconds
    );
    row(
        "`kdi record`: peak memory",
        only_ours(peaks),
        "flat",
        late < early + 4.0,
    );
}

fn number_after(text: &str, label: &str) -> f64 {
    let (_, rest) = text.rsplit_once(label).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}
