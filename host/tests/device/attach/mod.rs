//! The link `attach`. What it must do over every link is in `suite`.

mod processes;

use std::thread;
use std::time::{Duration, SystemTime};

use kdi::attach::{MAX_READERS, Server};
use kdi::contract::Register;
use kdi::device::{ChannelMode, Error, MisoDelay, Tier};
use kdi::signal::MAX_MARK_BYTES;
use kdi::sim::sign_grant;
use kdi::{Device, ErrorKind, Settings, Stream};

use crate::rig::{
    Follower, PATIENCE, Rig, Via, digital, made, message, read_to_end, samples, settings,
    wait_until,
};

fn attach(device: &Device) -> (Server, Device) {
    let server = Server::start(device, None).unwrap();
    let attached = Device::open(&server.link()).unwrap();
    (server, attached)
}

#[test]
fn an_attached_program_cannot_change_or_start_anything() {
    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    device.set_rate(10000).unwrap();
    let (_server, attached) = attach(&device);
    assert!(attached.is_attached() && !device.is_attached());
    let error = attached
        .start(Stream::Samples, &Settings::default())
        .unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && message(&error).contains("not running"));

    let _running = samples(&device, 3, None);
    assert_eq!(attached.running_lanes(), Some(3));
    assert_eq!(attached.nominal_rate(), Some(10000));
    attached.set_rate(10000).unwrap();
    let taps = rig.register(Register::MisoDelay);
    for refused in [
        attached.set_rate(30000),
        attached.set_miso_delay(MisoDelay::Taps([9; 8])),
        attached.release(),
        attached.claim(),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Argument);
    }
    let other = attached.start(Stream::Samples, &settings(1, None));
    assert!(matches!(
        other,
        Err(Error::OtherLanes {
            running: 3,
            asked: 1
        })
    ));
    assert_eq!(attached.miso_delay(), device.miso_delay());
    drop(attached);
    assert!(rig.simulator.is_claimed() && rig.register(Register::RunSamples) == Some(1));
    assert_eq!(rig.register(Register::MisoDelay), taps);
}

#[test]
fn an_attached_reader_ends_with_the_stream_and_has_its_last_frame_and_mark() {
    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    let mut own = Follower::new(&device, settings(0xf, None));
    let (server, attached) = attach(&device);
    let mut guest = Follower::new(&attached, Settings::default());
    guest.read_until(&rig, 500);
    device.mark("the end").unwrap();
    let last = own.finish(&rig);
    assert_eq!(rig.register(Register::RunSamples), Some(0));
    while guest.read(&rig, 200) {}
    drop((server, device));
    assert!(guest.finish(&rig) == last && guest.reader.totals().is_clean());
    assert_eq!(attached.marks_since(&mut 0)[0].text, "the end");
    assert_eq!(
        attached.hello().unwrap_err().kind(),
        ErrorKind::Disconnected
    );
}

#[test]
fn a_server_does_not_keep_its_device_open() {
    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    let _lines = digital(&device, None);
    let (_server, attached) = attach(&device);
    let mut guest = digital(&attached, None);
    drop(device);
    assert!(!rig.simulator.is_claimed());
    read_to_end(&mut guest).unwrap();
    assert_eq!(
        attached.hello().unwrap_err().kind(),
        ErrorKind::Disconnected
    );
}

#[test]
fn dropping_the_attached_device_ends_only_its_own_readers() {
    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    let _lines = digital(&device, None);
    let (_server, attached) = attach(&device);
    let mut guest = digital(&attached, None);
    drop(attached);
    assert!(matches!(read_to_end(&mut guest), Err(Error::Closed)));
    assert_eq!(rig.register(Register::RunDigital), Some(1));
}

#[test]
fn an_unplug_and_the_devices_losses_reach_an_attached_reader() {
    let rig = Rig::new(Via::Sim, "drop=20000+5,unplug=1s");
    let device = rig.open();
    let _own = samples(&device, 1, None);
    let (_server, attached) = attach(&device);
    let mut guest = samples(&attached, 1, None);
    assert_eq!(
        read_to_end(&mut guest).unwrap_err().kind(),
        ErrorKind::Disconnected
    );
    let totals = guest.totals();
    assert!(totals.overrun && totals.lost.device == 5 && totals.lost.total() == 5);
}

#[test]
fn an_attached_reader_can_start_in_the_past() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let history = Duration::from_secs(1);
    let _own = Follower::new(
        &device,
        Settings {
            history,
            ..settings(0xff, None)
        },
    );
    device.wait(2 * history).unwrap();
    let (now, (_server, attached)) = (made(&rig), attach(&device));
    let mut late = Follower::new(
        &attached,
        Settings {
            rewind: history,
            ..settings(0xff, 30_000)
        },
    );
    while late.read(&rig, 1000) {}
    assert!((29_630..29_634).contains(&(now - late.numbers.unwrap().0)));
    assert!(late.reader.totals().frames == 30_000 && late.reader.totals().is_clean());
}

#[test]
fn an_attached_reader_cannot_have_more_than_ten_seconds_of_history_kept() {
    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    let _lines = digital(&device, None);
    let (_server, attached) = attach(&device);
    let keeping = |seconds| {
        let history = Duration::from_secs(seconds);
        attached.start(
            Stream::Digital,
            &Settings {
                history,
                ..Settings::default()
            },
        )
    };
    keeping(10).unwrap();
    assert!(message(&keeping(11).unwrap_err()).contains("at most 10 s of history"));
}

#[test]
fn marks_and_the_clock_are_the_owners() {
    // The timebase starts at 1 s, so that a margin below the first tick does not wrap.
    let rig = Rig::new(Via::Sim, "speed=1,start=100000000");
    let device = rig.open();
    let (_server, attached) = attach(&device);
    assert!(attached.clock().is_none() && attached.mark("too soon").is_err());
    device
        .adio_mode(0, ChannelMode::Out, ChannelMode::Out)
        .unwrap();
    let _lines = digital(&device, None);

    // The estimate may move between two looks, so the attached one must lie between them.
    wait_until(|| {
        let time = SystemTime::now();
        let before = device.clock().unwrap().tick_at_time(time);
        let seen = [
            attached.clock().unwrap().tick_at_time(time),
            attached.mark_at("", time).unwrap().tick,
        ];
        let after = device.clock().unwrap().tick_at_time(time);
        let near = before.min(after) - 10_000..before.max(after) + 10_000;
        before.abs_diff(after) < 1000 && {
            assert!(seen.iter().all(|tick| near.contains(tick)));
            true
        }
    });

    let (mut own_cursor, mut cursor) = (0, 0);
    assert_eq!(
        device.marks_since(&mut own_cursor).len(),
        attached.marks_since(&mut cursor).len()
    );
    let longest = "\0".repeat(MAX_MARK_BYTES);
    let texts = ["5 µl \"NMDA\"\n", &longest, &longest, "last"];
    for (text, by) in texts.iter().zip([&attached, &device, &attached, &device]) {
        by.mark(text).unwrap();
    }
    attached.adio_dout(0, 1).unwrap();
    let (own, seen) = (
        device.marks_since(&mut own_cursor),
        attached.marks_since(&mut cursor),
    );
    assert!(
        own.iter()
            .map(|mark| (mark.tick, &mark.text))
            .eq(seen.iter().map(|mark| (mark.tick, &mark.text)))
    );
    assert!(
        seen[..4].iter().map(|mark| &mark.text).eq(&texts) && seen[4].text.contains("line 1 high")
    );
    assert!(attached.marks_since(&mut cursor).is_empty());

    let far = SystemTime::now() + Duration::from_secs(400_000_000_000);
    let huge = "x".repeat(2 << 20);
    for error in [
        attached.mark(&huge).unwrap_err(),
        attached.mark_at("", far).unwrap_err(),
        attached.call("sys.hello", &[&huge]).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Argument);
    }
}

#[test]
fn a_mark_does_not_wait_for_a_slow_command() {
    let rig = Rig::new(Via::Sim, "speed=1,unlock=1s");
    let device = rig.open();
    let _lines = digital(&device, None);
    let (_server, attached) = attach(&device);
    thread::scope(|scope| {
        let unlocking = scope.spawn(|| {
            attached
                .unlock(Tier::Service, |grant| Ok(sign_grant(grant)))
                .unwrap()
        });
        while !unlocking.is_finished() {
            attached.mark("").unwrap();
            thread::sleep(Duration::from_millis(1));
        }
    });
    // With one connection, marks would fit only before, between and after the two commands.
    assert!(device.marks_since(&mut 0).len() > 20);
}

#[test]
fn readers_past_the_limit_are_refused_until_one_leaves() {
    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    let _lines = digital(&device, None);
    let (_server, attached) = attach(&device);
    let mut readers = Vec::from_iter((0..MAX_READERS).map(|_| {
        let mut reader = digital(&attached, None);
        reader.relax();
        reader.read_digital(&mut [0], PATIENCE).unwrap();
        reader
    }));
    let another = || attached.start(Stream::Digital, &Settings::default());
    assert_eq!(another().unwrap_err().kind(), ErrorKind::Busy);
    attached.mark("still possible").unwrap();
    readers.pop();
    wait_until(|| another().is_ok());
}
