//! The order of the host's register writes, as the contract rules it.

use std::time::Duration;

use kdi::acquire::MAX_BUFFER;
use kdi::contract::Register::{self, *};
use kdi::contract::{Rate, Stream};
use kdi::device::{Error, ErrorKind, MisoDelay, Options};
use kdi::doctor::{Grade, measure};
use kdi::{Device, Lanes, Settings};

use crate::rig::{PATIENCE, Rig, Via, digital, read_to_end, samples, settings, verify};
use crate::spy::{Spy, Step, frame, frames};

fn time_in(steps: &[Step]) -> Duration {
    let time = |step: &Step| match step {
        Step::Advance(time) => *time,
        _ => Duration::ZERO,
    };
    steps.iter().map(time).sum()
}

#[test]
fn binding_checks_the_version_then_readiness_then_claims_and_writes_nothing() {
    let (_device, log) = Spy::new("ready=2900ms").open();
    let mut steps = log.take();
    steps.retain(|step| !matches!(step, Step::Poll | Step::Advance(_)));
    steps.dedup();
    let [reads @ .., Step::Send(claim)] = &steps[..] else {
        panic!("{steps:?}")
    };
    assert_eq!(
        reads,
        [ContractVersion, ContractReady, Caps, GatewareSha].map(Step::Read)
    );
    assert!(claim.name == "sys.claim" && claim.token.is_some());
}

#[test]
fn a_device_that_is_never_ready_is_polled_for_the_whole_timeout_and_refused() {
    let spy = Spy::new("ready=never");
    let log = spy.log.clone();
    assert!(matches!(spy.try_open(), Err(Error::NotReady(_))));
    let steps = log.take();
    assert!(time_in(&steps) >= Duration::from_secs(3));
    assert!(
        !steps
            .iter()
            .any(|step| matches!(step, Step::Send(_) | Step::Write(..)))
    );
}

#[test]
fn a_device_without_a_lease_or_without_commands_binds_unclaimed() {
    for options in ["lease=off", "without=command_protocol"] {
        let (device, log) = Spy::new(options).open();
        samples(&device, 1, 2);
        drop(device);
        assert!(log.take_requests().len() <= 1);
    }
}

#[test]
fn a_start_clears_the_run_bits_then_quiesces_then_sets_rate_lanes_and_burst_while_stopped() {
    let (device, log) = Spy::new("inherited").open();
    let _reader = samples(&device, 6, 7);
    let expected = [
        (RunSamples, 0),
        (RunDigital, 0),
        (Quiesce, 1),
        (Quiesce, 0),
        (RateMd, 42 << 8 | 25),
        (RateApply, 0),
        (RateApply, 1),
        (MisoDelay, 0x5555_5555),
        (RunSamples, 0),
        (LanesSamples, 6),
        (BurstSamples, 0),
        (RunSamples, 1),
    ];
    assert_eq!(log.take_writes(), expected);
}

#[test]
fn a_restart_writes_zero_waits_for_the_flush_and_touches_only_its_own_stream() {
    let (device, log) = Spy::new("").open();
    let _samples = samples(&device, 1, None);
    log.take();
    let _lines = digital(&device, None);
    let steps = log.take();
    let at = |value| {
        steps
            .iter()
            .position(|step| *step == Step::Write(RunDigital, value))
            .unwrap()
    };
    assert!(time_in(&steps[at(0)..at(1)]) >= Duration::from_millis(10));
    let is_other = |step: &Step| matches!(step, Step::Write(register, _) if ![RunDigital, BurstDigital].contains(register));
    assert!(!steps.iter().any(is_other));
}

#[test]
fn half_a_frame_from_the_last_run_does_not_head_the_next() {
    let first_run = [frames(0..3), frame(3)[..80].to_vec()].concat();
    let (device, _) = Spy::playing([first_run, vec![], frames(0..4)]).open();
    drop(samples(&device, 1, None));
    let mut reader = samples(&device, 1, 4);
    assert_eq!(
        reader
            .read_i16(&mut [0; 320], PATIENCE)
            .unwrap()
            .unwrap()
            .frames,
        4
    );
    assert!(reader.totals().is_clean());
}

#[test]
fn a_capture_runs_free_and_ends_on_the_frame_asked_for() {
    let spy = Spy::new("");
    let simulator = spy.simulator.clone();
    let (device, log) = spy.open();
    for frames in [1, 2, 70_001] {
        let mut reader = samples(&device, 1, frames);
        assert!(log.take_writes().contains(&(BurstSamples, 0)));
        if frames < 100 {
            verify(&simulator, &mut reader, 1).unwrap();
        }
        read_to_end(&mut reader).unwrap();
        assert_eq!(reader.totals().frames, frames);
    }
}

#[test]
fn one_poll_serves_both_streams_and_the_overrun_flag_is_polled_after_every_read() {
    let (device, log) = Spy::new("").open();
    let (reader, _lines) = (samples(&device, 1, None), digital(&device, None));
    log.take();
    device.wait(Duration::from_millis(5)).unwrap();
    reader.handle().stop();
    let steps = log.take();
    let cycle = [
        Step::Poll,
        Step::Read(StreamStatusDigital),
        Step::Data(Stream::Digital),
        Step::Read(StreamStatusSamples),
        Step::Data(Stream::Samples),
    ];
    assert!(steps.windows(5).filter(|steps| *steps == cycle).count() > 10);
    let last_read = steps
        .iter()
        .rposition(|step| *step == Step::Data(Stream::Samples))
        .unwrap();
    let ending = [
        Step::Poll,
        Step::Read(StreamStatusDigital),
        Step::Data(Stream::Digital),
        Step::Read(StreamStatusSamples),
        Step::Write(RunSamples, 0),
    ];
    assert!(steps[last_read..].windows(5).any(|steps| steps == ending));
}

/// Makes the first `failures` writes of `rate_md` name a pair that the device does not know.
fn misprogrammed(mut failures: u32) -> Device {
    let mut spy = Spy::new("");
    spy.on_write = Box::new(move |register: Register, value| {
        let fails = register == RateMd && failures > 0;
        failures -= u32::from(fails);
        Some(if fails { 0x0101 } else { value })
    });
    spy.open().0
}

#[test]
fn a_rate_that_is_ready_but_wrong_is_applied_again_or_refused() {
    let device = misprogrammed(1);
    device.set_rate(5000).unwrap();
    let hertz = samples(&device, 1, None).layout().cadence.rate_hz();
    assert!(Rate::from_nominal(5000).unwrap().matches(hertz));

    let device = misprogrammed(99);
    device.set_rate(5000).unwrap();
    let refused = device.start(Stream::Samples, &settings(1, None));
    assert!(matches!(refused, Err(Error::WrongRate { asked: 5000, .. })));

    let (device, _) = Spy::new("rate_fail=99").open();
    assert!(matches!(device.set_rate(5000), Err(Error::RateNotReady)));
}

#[test]
fn bad_settings_are_refused_before_anything_is_written() {
    let (device, log) = Spy::new("").open();
    let start = |settings| device.start(Stream::Samples, &settings).map(drop);
    let too_deep = Settings {
        buffer: MAX_BUFFER + Duration::from_secs(1),
        ..Settings::default()
    };
    for refused in [
        device.set_rate(44100),
        device.set_miso_delay(MisoDelay::Cable(f64::NAN)),
        device.set_miso_delay(MisoDelay::Cable(90.0)),
        device.set_miso_delay(MisoDelay::Taps([16; 8])),
        start(settings(0, None)),
        start(settings(1, 0)),
        start(too_deep),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Argument);
    }
    assert!(
        device
            .set_rate(44100)
            .unwrap_err()
            .to_string()
            .contains("25000, 30000")
    );
    assert_eq!(
        (log.take_writes(), device.miso_delay()),
        (vec![], Some([5; 8]))
    );

    let _reader = samples(&device, 1, None);
    assert!(matches!(
        device.set_rate(1000),
        Err(Error::Running(Stream::Samples))
    ));
}

#[test]
fn lanes_and_links_are_parsed_or_explained() {
    let lanes = |text: &str| text.parse::<Lanes>().ok();
    assert_eq!(
        ["AUTO", "all"].map(lanes),
        [Some(Lanes::Auto), Some(Lanes::All)]
    );
    assert_eq!(
        ["0xF0", "240", "0b11110000"].map(lanes),
        [Some(Lanes::Mask(240)); 3]
    );
    assert_eq!(["0", "0x100000000", "", "é", "1,2"].map(lanes), [None; 5]);
    for link in [
        "usb",
        "udp:1",
        "tcp://127.0.0.1",
        "replay:",
        "sim:nonsense",
        "SIM0000001",
    ] {
        assert_eq!(
            Device::open(link).unwrap_err().kind(),
            ErrorKind::Argument,
            "{link}"
        );
    }
}

#[test]
fn no_live_lane_is_an_error_that_names_the_causes() {
    let (device, _) = Spy::new("dead=0xffffffff").open();
    let error = device
        .start(Stream::Samples, &Settings::default())
        .unwrap_err();
    assert!(matches!(error, Error::NoLanes) && error.to_string().contains("power.up"));
}

#[test]
fn auto_does_not_assume_which_lane_a_bit_yields() {
    let mut spy = Spy::new("dead=0xfffffffc");
    spy.on_write = Box::new(|register, value| {
        Some(if register == LanesSamples {
            value.reverse_bits()
        } else {
            value
        })
    });
    assert_eq!(spy.open().0.live_lanes().unwrap(), 0xc000_0000);
}

#[test]
fn auto_works_through_a_buffer_too_shallow_for_all_lanes() {
    let (device, _) = Spy::new("buffer=shallow,dead=0xfffffff0").open();
    assert_eq!(device.live_lanes().unwrap(), 0xf);
}

#[test]
fn a_lapsed_lease_is_taken_again_but_never_from_under_another_host() {
    let rig = Rig::new(Via::Sim, "");
    let sleeper = rig.open();
    drop(samples(&sleeper, 1, None));
    let lapse = || rig.simulator.advance(Duration::from_secs(60));
    lapse();
    drop(rig.open());
    sleeper.power_up().unwrap();

    lapse();
    let other = rig.open();
    let _recording = samples(&other, 1, None);
    let refused = sleeper.start(Stream::Samples, &settings(1, None));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Busy);
    drop(sleeper);
    assert_eq!(rig.register(RunSamples), Some(1));
    assert!(rig.simulator.is_claimed());
}

#[test]
fn a_released_handle_stops_its_own_streams_and_then_writes_nothing() {
    let spy = Spy::new("");
    let simulator = spy.simulator.clone();
    let (device, log) = spy.open();
    let _reader = samples(&device, 1, None);
    device.release().unwrap();
    assert_eq!(simulator.register(RunSamples), Some(0));
    log.take();

    let other = Device::from_link(Box::new(simulator.link()), &Options::default()).unwrap();
    let _recording = samples(&other, 1, None);
    for refused in [
        device
            .start(Stream::Digital, &Settings::default())
            .map(drop),
        device.set_rate(1000),
        device.set_miso_delay(MisoDelay::Cable(2.0)),
    ] {
        assert_eq!(refused.unwrap_err().token(), Some("not_claimed"));
    }
    drop(device);
    assert_eq!(log.take_writes(), []);
    assert_eq!(simulator.register(RunSamples), Some(1));
}

#[test]
fn a_handle_that_claims_again_sets_the_device_up_afresh() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    device.set_rate(10_000).unwrap();
    device.release().unwrap();
    rig.open().set_rate(1000).unwrap();
    device.claim().unwrap();
    let mut reader = samples(&device, 1, 10);
    assert_eq!(reader.layout().cadence.tick_num(), 10_125);
    rig.verify(&mut reader, 1).unwrap();
}

#[test]
fn a_stale_lease_says_how_long_to_wait() {
    let rig = Rig::new(Via::Sim, "stale_lease");
    rig.simulator.advance(Duration::from_millis(12_500));
    let message = rig.try_open().unwrap_err().to_string();
    assert!(
        message.contains("wait 18 s") && message.contains("`attach`"),
        "{message}"
    );
    rig.simulator.advance(Duration::from_secs(18));
    rig.open();
}

#[test]
fn the_default_tap_is_inside_the_window_and_a_wrong_one_is_found() {
    let (device, _) = Spy::new("taps=5-5,dead=0xfffffe0c,hum=50+3000uV").open();
    assert_eq!(device.half_scale().unwrap(), None);
    device.set_miso_delay(MisoDelay::Cable(0.8)).unwrap();
    assert_eq!(device.miso_delay(), Some([4; 8]));

    device
        .set_miso_delay(MisoDelay::Taps([3, 5, 3, 3, 5, 5, 5, 5]))
        .unwrap();
    let warning = device.half_scale().unwrap().unwrap().to_string();
    assert!(
        warning.contains("of s0u0-s0u1, s2u0 are at half scale"),
        "{warning}"
    );
}

#[test]
fn the_board_checks_find_a_shallow_buffer_and_drive_no_pin() {
    let check = |options| {
        let (device, log) = Spy::new(options).open();
        let mut findings = Vec::new();
        measure(&device, Duration::from_millis(30), |finding| {
            findings.push(finding)
        });
        let is_harmless = |name: &str| matches!(name, "sys.claim" | "sys.hello");
        assert!(
            log.take_requests()
                .iter()
                .all(|request| is_harmless(&request.name))
        );
        findings.retain(|finding| finding.grade != Grade::Ok);
        findings
    };
    assert_eq!(check("buffer=deep"), []);
    let shallow = check("buffer=shallow");
    assert_eq!(
        Vec::from_iter(shallow.iter().map(|finding| finding.check)),
        ["buffer", "throughput", "most lanes"]
    );
    assert_eq!(check("half_scale=4")[0].check, "scale");
    assert!(shallow[0].detail.contains("4096 bytes"));
    assert!(
        check("corrupt=5+1")
            .iter()
            .any(|finding| finding.grade == Grade::Failed)
    );
}

#[test]
fn the_board_checks_name_the_lanes_that_have_chips_and_the_others() {
    let (device, _) = Spy::new("dead=0xffffffe0").open();
    let mut details = String::new();
    measure(&device, Duration::from_millis(1), |finding| {
        details += &finding.detail
    });
    assert!(
        details.contains("s0u0-s0u3, s1u0; missing: s1u1-s1u3, s2u0-s7u3"),
        "{details}"
    );
}

#[test]
fn a_descriptor_file_that_is_missing_or_is_not_one_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("descriptor.json");
    let load = || {
        Options::default()
            .with_descriptor(&path)
            .unwrap_err()
            .kind()
    };
    assert_eq!(load(), ErrorKind::Io);
    std::fs::write(&path, "{}").unwrap();
    assert_eq!(load(), ErrorKind::Argument);
}

#[test]
fn a_lost_reply_about_the_lease_neither_stops_a_start_nor_leaves_the_lease_held() {
    let mut spy = Spy::new("");
    spy.has_flaky_lease = true;
    let simulator = spy.simulator.clone();
    let (device, _) = spy.open();
    samples(&device, 1, 2);
    drop(device);
    assert!(!simulator.is_claimed());
}
