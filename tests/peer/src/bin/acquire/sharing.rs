//! Several readers of 1,024 channels, in this process and attached to it.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use kdi::acquire::Totals;
use kdi::attach::Server;
use kdi::recording::{RecordOptions, Recorder};
use kdi::{Device, Lanes, Reader, Settings, Stream};
use kdi_peer::standin::StandIn;

use crate::hosts::{cpu_time, host_cpu, open_ours};
use crate::row;

/// Makes this program an attached reader of the link that it names.
pub const ATTACHED: &str = "KDI_BENCH_ATTACHED";

fn start(device: &Device) -> Reader {
    let settings = Settings {
        lanes: Lanes::All,
        ..Settings::default()
    };
    device.start(Stream::Samples, &settings).unwrap()
}

/// Takes every channel as `i16`, 10 ms at a time.
fn read_to_end(mut reader: Reader) -> Totals {
    let mut codes = vec![0; 300 * 1024];
    while reader
        .read_i16(&mut codes, Duration::from_secs(5))
        .unwrap()
        .is_some()
    {}
    reader.totals()
}

pub fn be_attached(link: &str) {
    let device = Device::open(link).unwrap();
    let reader = start(&device);
    println!("reading");
    let (started, before) = (Instant::now(), cpu_time(libc::RUSAGE_SELF));
    let totals = read_to_end(reader);
    let share = (cpu_time(libc::RUSAGE_SELF) - before).div_duration_f64(started.elapsed());
    println!(
        "{}\n{}\n{}",
        totals.frames,
        totals.lost.total(),
        100.0 * share
    );
}

struct Attached {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Attached {
    fn start(server: &Server) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut child = command
            .env(ATTACHED, server.link())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        Self { child, lines }
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the id is that of a child which has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Its frames, its lost frames, and its percentage of a core.
    fn finish(mut self) -> [f64; 3] {
        assert!(self.child.wait().unwrap().success());
        [(); 3].map(|()| self.lines.next().unwrap().unwrap().parse().unwrap())
    }
}

/// A recorder, two readers and two attached processes. One of each pair is frozen throughout.
pub fn frozen(scale: f64) {
    let (standin, folder) = (StandIn::new("buffer=deep"), tempfile::tempdir().unwrap());
    let device = open_ours(&standin);
    let options = RecordOptions {
        lanes: Lanes::All,
        ..RecordOptions::default()
    };
    let recorder = Recorder::start(&device, folder.path().join("run"), &options).unwrap();
    let server = Server::start(&device, None).unwrap();
    let [awake, asleep] = [(); 2].map(|()| start(&device));
    let handles = [awake.handle(), asleep.handle()];
    let awake = thread::spawn(|| read_to_end(awake));
    let [attached, suspended] = [(); 2].map(|()| Attached::start(&server));
    suspended.signal(libc::SIGSTOP);
    thread::sleep(Duration::from_secs_f64(60.0 * scale));
    handles.iter().for_each(|handle| handle.stop());
    let verdict = recorder.finish().unwrap().verdict;
    suspended.signal(libc::SIGCONT);

    let (awake, asleep) = (awake.join().unwrap(), read_to_end(asleep));
    let ([_, attached_lost, _], [frames, suspended_lost, _]) =
        (attached.finish(), suspended.finish());
    let lost = verdict.lost_frames
        + verdict.lost_digital_frames
        + awake.lost.total()
        + attached_lost as u64;
    row(
        "frames lost by a recorder, a reader and an attached process, beside two frozen ones",
        [format!("{lost} in {:.0} s", 60.0 * scale), "none".into()],
        "0",
        lost == 0 && verdict.is_clean(),
    );
    let counts = format!(
        "{} + {}, {frames} + {suspended_lost}, beside {}",
        asleep.frames,
        asleep.lost.total(),
        awake.frames
    );
    row(
        "the frozen reader's and process's frames, delivered + lost",
        [counts, "none".into()],
        "",
        true,
    );
}

/// The percentage of a core, in all processes, with so many readers here and attached.
fn cpu_with(local: usize, attached: usize, time: Duration) -> f64 {
    let standin = StandIn::new("buffer=deep");
    let device = open_ours(&standin);
    let server = Server::start(&device, None).unwrap();
    let spawn = |_| {
        let reader = start(&device);
        (reader.handle(), thread::spawn(|| read_to_end(reader)))
    };
    let readers = Vec::from_iter((0..local).map(spawn));
    let processes = Vec::from_iter((0..attached).map(|_| Attached::start(&server)));
    let (started, before) = (Instant::now(), host_cpu(&standin));
    thread::sleep(time);
    let own = 100.0 * (host_cpu(&standin) - before).div_duration_f64(started.elapsed());
    for (handle, thread) in readers {
        handle.stop();
        assert!(thread.join().unwrap().is_clean());
    }
    own + processes
        .into_iter()
        .map(|process| process.finish()[2])
        .sum::<f64>()
}

pub fn further(scale: f64) {
    const FURTHER: usize = 2;
    let time = Duration::from_secs_f64(3.0 * scale);
    let mut rounds = [(); 3].map(|()| {
        let alone = cpu_with(1, 0, time);
        [(1 + FURTHER, 0), (1, FURTHER)]
            .map(|(local, attached)| (cpu_with(local, attached, time) - alone) / FURTHER as f64)
    });
    for (index, place, target) in [(0, "in process", 2.0), (1, "attached, both processes", 5.0)] {
        rounds.sort_by(|a, b| a[index].total_cmp(&b[index]));
        let median = rounds[1][index];
        row(
            format!("share of one core for each further reader, {place}"),
            [format!("{median:.1}%"), "none".into()],
            &format!("{target}%"),
            median <= target,
        );
    }
}
