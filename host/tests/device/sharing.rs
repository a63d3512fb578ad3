//! Several readers of one stream.

use std::thread;
use std::time::Duration;

use kdi::acquire::Loss;
use kdi::contract::Register;
use kdi::device::{Error, ErrorKind};
use kdi::{Lanes, Settings, Stream};

use crate::rig::{Follower, PATIENCE, Rig, Via, made, read_to_end, samples, settings};
use crate::spy::{FRAME_BYTES, PERIOD, Spy, frames};

#[test]
fn readers_come_and_go_in_any_order_within_one_run() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new(Via::Sim, "");
        let device = rig.open();
        let mut followers = vec![Follower::new(&device, settings(0b101, None))];
        for _ in 0..60 {
            let (index, has_others) = (random.usize(..followers.len()), followers.len() > 1);
            match random.u8(..6) {
                0 | 1 => followers.push(Follower::new(&device, Settings::default())),
                2 if has_others => drop(followers.remove(index)),
                3 if has_others => {
                    let (mut leaver, due) = (followers.remove(index), made(&rig));
                    assert!(leaver.finish(&rig) >= due && leaver.reader.totals().is_clean());
                }
                4 => {
                    let mut capture = Follower::new(&device, settings(0b101, 77));
                    while capture.read(&rig, 50) {}
                    let totals = capture.reader.totals();
                    assert!(totals.frames == 77 && totals.is_clean());
                }
                _ => assert!(followers[index].read(&rig, random.usize(1..900))),
            }
        }
        for mut follower in followers {
            assert_eq!(rig.register(Register::RunSamples), Some(1));
            follower.finish(&rig);
            assert!(follower.reader.totals().is_clean(), "seed {seed}");
        }
        assert_eq!(rig.register(Register::RunSamples), Some(0));
        assert_eq!(rig.simulator.runs(Stream::Samples).len(), 1);
    }
}

#[test]
fn the_first_readers_frame_limit_does_not_end_a_later_one() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let mut capture = samples(&device, 1, 100);
    let mut later = Follower::new(&device, Settings::default());
    rig.verify(&mut capture, 1).unwrap();
    later.read_until(&rig, 5000);
    assert!(capture.totals().frames == 100 && later.reader.totals().is_clean());
}

#[test]
fn a_frozen_reader_loses_only_its_own_frames_and_counts_them() {
    // On virtual time, and on a device that would wait for the frozen one.
    for options in ["", "speed=1"] {
        let rig = Rig::new(Via::Sim, options);
        let device = rig.open();
        let shallow = Settings {
            buffer: Duration::ZERO,
            ..settings(0xffff, None)
        };
        let mut frozen = Follower::new(&device, shallow);
        let ample = Settings {
            buffer: PATIENCE,
            ..Settings::default()
        };
        let mut awake = Follower::new(&device, ample);
        awake.read_until(&rig, 8000);
        assert_eq!(frozen.reader.handle().buffer_fill(), 1.0);
        assert!(awake.reader.totals().is_clean());
        drop(awake);

        frozen.read_until(&rig, 6000);
        frozen.finish(&rig);
        let totals = frozen.reader.totals();
        assert!(totals.lost.host > 1000 && totals.lost.total() == totals.lost.host);
        assert_eq!(totals.damaged_bytes, 0);
    }
}

#[test]
fn readers_on_threads_of_their_own_each_get_every_frame() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let ample = Settings {
        buffer: Duration::from_secs(120),
        ..settings(3, None)
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let _keeps_the_run = device.start(Stream::Samples, &ample).unwrap();
                for _ in 0..10 {
                    let mut follower = Follower::new(&device, ample);
                    follower.read_until(&rig, 3000);
                    assert!(follower.reader.totals().is_clean());
                }
            });
        }
    });
    assert_eq!(rig.register(Register::RunSamples), Some(0));
}

#[test]
fn a_reader_that_joins_in_mid_frame_starts_on_a_whole_one() {
    let bytes = frames(0..4000);
    let (device, _) = Spy::playing(bytes.chunks(FRAME_BYTES + 48).map(<[u8]>::to_vec)).open();
    let _first = samples(&device, 1, None);
    for _ in 0..20 {
        let (mut late, mut written) = (samples(&device, 1, 10), Vec::new());
        let chunk = late
            .read_bytes(&mut written, 99, PATIENCE)
            .unwrap()
            .unwrap();
        let number = (chunk.timestamp - 5000) / PERIOD;
        assert!(number > 0 && written == frames(number..number + 10));
        assert!(!chunk.continuity.new_run && late.totals().is_clean());
    }
}

#[test]
fn a_late_reader_is_not_told_of_an_earlier_overrun() {
    let rig = Rig::new(Via::Sim, "drop=100+5");
    let device = rig.open();
    let mut first = Follower::new(&device, settings(1, None));
    first.read_until(&rig, 1000);
    let mut late = Follower::new(&device, Settings::default());
    late.read_until(&rig, 1000);
    let early = first.reader.totals();
    assert!(early.overrun && early.lost.device == 5 && late.reader.totals().is_clean());
}

#[test]
fn a_late_readers_stop_counts_only_the_backlog_of_its_own_time() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let mut first = Follower::new(&device, settings(1, None));
    first.read_until(&rig, 30_000);
    let mut late = Follower::new(&device, Settings::default());
    rig.simulator.stall(Duration::from_secs(600));
    device.wait(Duration::from_millis(500)).unwrap();
    let due = made(&rig);
    assert!(late.finish(&rig).abs_diff(due) < 600);
}

#[test]
fn other_lanes_than_are_running_are_refused_by_name() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    assert_eq!(device.running_lanes(), None);
    let mut first = Follower::new(&device, settings(0xf, None));
    for lanes in [Lanes::Mask(3), Lanes::All] {
        let settings = Settings {
            lanes,
            ..Settings::default()
        };
        let error = device.start(Stream::Samples, &settings).unwrap_err();
        assert!(matches!(error, Error::OtherLanes { running: 0xf, .. }));
        assert!(error.kind() == ErrorKind::Argument && error.to_string().contains("s0u0-s0u3"));
        assert!(device.lanes_for(lanes).is_err());
    }
    assert_eq!(device.lanes_for(Lanes::Auto).unwrap(), Some(0xf));
    first.finish(&rig);
    assert_eq!(samples(&device, 3, None).layout().channels, 64);
}

#[test]
fn a_reader_can_start_in_the_past_as_far_as_history_is_kept() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let second = Duration::from_secs(1);
    let keeping = Settings {
        history: second,
        ..settings(0xff, None)
    };
    let back = |rewind| {
        let settings = Settings {
            rewind,
            buffer: Duration::ZERO,
            ..Settings::default()
        };
        let (now, mut late) = (made(&rig), Follower::new(&device, settings));
        late.finish(&rig);
        assert!(late.reader.totals().is_clean());
        now.saturating_sub(late.numbers.unwrap().0)
    };
    let keeper = Follower::new(&device, keeping);
    let _other = Follower::new(&device, Settings::default());
    assert_eq!(made(&rig), back(second), "the run is younger than that");
    device.wait(3 * second).unwrap();
    assert!((7408..7412).contains(&back(second / 4)));
    assert!((29_630..29_634).contains(&back(second)));
    assert!((29_630..40_000).contains(&back(2 * second)));
    drop(keeper);
    assert_eq!(back(second), 0);
}

#[test]
fn an_unplug_reaches_every_reader() {
    let rig = Rig::new(Via::Sim, "unplug=500ms");
    let device = rig.open();
    for mut reader in [(); 3].map(|()| samples(&device, 1, None)) {
        let error = read_to_end(&mut reader).unwrap_err();
        let totals = reader.totals();
        assert_eq!(error.kind(), ErrorKind::Disconnected);
        assert!(totals.frames > 10_000 && totals.lost == Loss::default());
    }
}
