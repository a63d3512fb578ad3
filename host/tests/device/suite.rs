//! The tests that every link must pass.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kdi::acquire::{Buffers, Loss};
use kdi::contract::{Capability, Rate, Register};
use kdi::device::{ChannelMode, Error, ErrorKind, I2cSegment, MisoDelay, Tier};
use kdi::sim::sign_grant;
use kdi::{Device, Settings, Stream};

use crate::rig::{PATIENCE, Rig, Via, digital, read_to_end, samples, settings, wait_until};

macro_rules! on_every_link {
    ($($test:ident,)*) => {
        $(mod $test {
            use super::Via;
            #[test] fn sim() { super::$test(Via::Sim) }
            #[test] fn udp() { super::$test(Via::Udp) }
            #[test] fn tcp() { super::$test(Via::Tcp) }
            #[test] fn usb3_abi5() { super::$test(Via::Usb5) }
            #[test] fn usb3_abi6() { super::$test(Via::Usb6) }
        })*
    };
}

on_every_link! {
    every_published_command_has_a_typed_call,
    a_refusal_keeps_its_token,
    a_second_host_is_refused_until_the_first_has_gone,
    captures_are_exact_to_the_frame_and_the_bit,
    the_rate_is_set_and_the_miso_delay_follows_it,
    auto_takes_the_lanes_with_a_chip,
    ttl_levels_are_located_by_their_own_timestamps,
    either_stream_restarts_without_disturbing_the_other,
    a_slow_unlock_does_not_starve_a_stream,
    drops_and_damage_are_counted_and_located,
    a_stall_loses_nothing,
    an_unplugged_device_gives_its_data_and_then_an_error,
    a_slow_boot_and_a_failed_first_rate_apply_are_waited_out,
    an_inherited_engine_is_cleared,
    dropping_the_handle_stops_the_engine,
    older_and_newer_minors_work,
    foreign_devices_are_refused,
    an_attached_program_reads_both_streams_and_commands,
}

/// An attached handle starts no stream, so of the tests above only those of commands apply to it.
#[test]
fn commands_work_through_attach() {
    every_published_command_has_a_typed_call(Via::Attach);
    a_refusal_keeps_its_token(Via::Attach);
}

fn an_attached_program_reads_both_streams_and_commands(via: Via) {
    let rig = Rig::new(via, "speed=1");
    let device = rig.open();
    let history = Duration::from_secs(100);
    let keeping = Settings {
        history,
        ..settings(0b101, None)
    };
    let _own = Stream::ALL.map(|stream| device.start(stream, &keeping).unwrap());
    let server = kdi::attach::Server::start(&device, None).unwrap();
    let attached = Device::open(&server.link()).unwrap();
    assert_eq!(attached.identity().serial, device.identity().serial);
    assert_eq!(
        attached.identity().capabilities,
        device.identity().capabilities
    );

    let from_the_start = Settings {
        rewind: history,
        frames: Some(4000),
        ..Settings::default()
    };
    let mut amplifier = attached.start(Stream::Samples, &from_the_start).unwrap();
    attached
        .adio_mode(0, ChannelMode::In, ChannelMode::In)
        .unwrap();
    rig.verify(&mut amplifier, 0b101).unwrap();
    assert!(amplifier.totals().frames == 4000 && amplifier.totals().is_clean());
    let mut lines = digital(&attached, None);
    wait_until(|| {
        let mut words = [0; 1000];
        lines.read_digital(&mut words, PATIENCE).unwrap();
        words.contains(&3)
    });
    lines.handle().stop();
    read_to_end(&mut lines).unwrap();
    assert!(lines.totals().is_clean() && rig.register(Register::RunDigital) == Some(1));
}

fn every_published_command_has_a_typed_call(via: Via) {
    let rig = Rig::new(via, "slots=0x05,sha=0badcafe,dna=0xfedcba9876543211");
    let device = rig.open();
    assert_eq!(device.gateware_sha(), 0x0bad_cafe);
    assert_eq!(device.identity().serial.as_deref(), Some("SIM0000001"));
    let hello = device.hello().unwrap();
    assert_eq!((hello.gw.as_str(), hello.board_id), ("0badcafe", 0xa75));
    assert_eq!(device.challenge().unwrap().dna, 0xfedc_ba98_7654_3211);
    assert_eq!(
        device.boards(I2cSegment::Slot(2)).unwrap()[0].serial,
        "SIM0000001-2"
    );
    assert_eq!(device.boards(I2cSegment::Slot(1)).unwrap(), []);
    assert_eq!(device.power_status().unwrap().present, 5);
    assert!(device.power_up().unwrap().ok);
    assert_ne!(
        device
            .adio_mode(2, ChannelMode::Out, ChannelMode::Adc)
            .unwrap(),
        0
    );
    assert!(device.adio_fb(2, true).unwrap());
    assert_eq!(device.adio_dout(2, 1).unwrap().dout, 1);
    let adc = device.adio_adc(2, 1, 16).unwrap();
    assert_eq!((adc.codes[15], adc.valid), (1515, vec![true; 16]));

    assert_eq!(
        device.call("sim.tier", &[]).unwrap_err().token(),
        Some("tier_locked")
    );
    device
        .unlock(Tier::Factory, |grant| Ok(sign_grant(grant)))
        .unwrap();
    assert_eq!(device.call("sim.tier", &[]).unwrap()["tier"], "factory");

    match via {
        Via::Usb5 | Via::Usb6 => {
            assert_eq!(device.claim().unwrap_err().token(), Some("unknown_cmd"))
        }
        Via::Attach => assert_eq!(device.release().unwrap_err().kind(), ErrorKind::Argument),
        _ => {
            device.release().unwrap();
            assert_eq!(device.power_up().unwrap_err().token(), Some("not_claimed"));
            device.claim().unwrap();
            assert!(rig.simulator.is_claimed());
        }
    }
}

fn a_refusal_keeps_its_token(via: Via) {
    let rig = Rig::new(via, "slots=1");
    let device = rig.open();
    let error = device.adio_fb(3, true).unwrap_err();
    assert_eq!(
        (error.kind(), error.token(), error.is_retryable()),
        (ErrorKind::Refused, Some("not_present"), false)
    );
    let Err(Error::Refused(refusal)) = device.unlock(Tier::Service, |_| Ok([7; 64])) else {
        panic!("a bad signature was accepted");
    };
    assert_eq!(
        (refusal.token.as_str(), &refusal.reply["why"]),
        ("tier_locked", &"bad_sig".into())
    );
}

fn a_second_host_is_refused_until_the_first_has_gone(via: Via) {
    let rig = Rig::new(via, "");
    let first = rig.open();
    let mut reader = samples(&first, 1, 2000);
    assert_eq!(rig.try_open().unwrap_err().kind(), ErrorKind::Busy);
    rig.verify(&mut reader, 1).unwrap();
    assert!(reader.totals().is_clean());
    drop(first);
    assert!(!rig.simulator.is_claimed());
    rig.open();
}

fn captures_are_exact_to_the_frame_and_the_bit(via: Via) {
    let rig = Rig::new(via, "");
    let device = rig.open();
    for (mask, frames) in [(1, 1), (0b10110, 777), (u32::MAX, 301)] {
        let mut reader = samples(&device, mask, frames);
        assert_eq!(reader.layout().channels, 32 * mask.count_ones() as usize);
        rig.verify(&mut reader, mask).unwrap();
        assert_eq!(reader.totals().frames, frames);
        assert!(reader.totals().is_clean());
        assert_eq!(rig.register(Register::RunSamples), Some(0));
    }
    let chunk = digital(&device, 33).read_digital(&mut [0; 100], PATIENCE);
    assert_eq!(chunk.unwrap().unwrap().frames, 33);
}

fn the_rate_is_set_and_the_miso_delay_follows_it(via: Via) {
    let rig = Rig::new(via, "");
    let device = rig.open();
    let cadence = || samples(&device, 1, None).layout().cadence;
    assert_eq!(cadence().tick_num(), 3375);
    assert_eq!(rig.register(Register::MisoDelay), Some(0x5555_5555));
    assert_eq!(device.miso_delay(), Some([5; 8]));

    device.set_rate(1000).unwrap();
    assert_eq!(
        (cadence().tick_num(), device.nominal_rate()),
        (101_250, Some(1000))
    );
    assert_eq!(rig.register(Register::MisoDelay), Some(0x2222_2222));

    device.set_miso_delay(MisoDelay::Cable(3.0)).unwrap();
    device.set_rate(30000).unwrap();
    assert_eq!(
        device.miso_delay(),
        Some([Rate::DEFAULT.miso_delay(3.0) + 1; 8])
    );
    assert_eq!(rig.register(Register::MisoDelay), Some(0x7777_7777));
    device
        .set_miso_delay(MisoDelay::Taps([1, 2, 3, 4, 5, 6, 7, 15]))
        .unwrap();
    device.set_rate(20000).unwrap();
    assert_eq!(rig.register(Register::MisoDelay), Some(0xf765_4321));
}

fn auto_takes_the_lanes_with_a_chip(via: Via) {
    let rig = Rig::new(via, "dead=0xfffeff0d");
    let device = rig.open();
    let settings = Settings {
        frames: Some(50),
        ..Settings::default()
    };
    let mut reader = device.start(Stream::Samples, &settings).unwrap();
    let ids: Vec<_> = reader.layout().lane_ids.iter().map(|id| id.0).collect();
    assert_eq!(ids, [0x01, 0x10, 0x11, 0x12, 0x13, 0x40]);
    rig.verify(&mut reader, 0x0001_00f2).unwrap();
}

fn ttl_levels_are_located_by_their_own_timestamps(via: Via) {
    let rig = Rig::new(via, "");
    let device = rig.open();
    device
        .adio_mode(0, ChannelMode::In, ChannelMode::In)
        .unwrap();
    let mut lines = digital(&device, 4000);
    let mut amplifier = samples(&device, 1, 10);
    let (mut words, mut timestamps) = ([0; 4000], [0; 4000]);
    let buffers = Buffers {
        digital: Some(&mut words),
        timestamps: Some(&mut timestamps),
        ..Buffers::default()
    };
    // The first frame announces the run, and the rest follow it in the same chunk.
    assert_eq!(lines.read(buffers, PATIENCE).unwrap().unwrap().frames, 4000);
    assert_eq!(
        words,
        timestamps.map(|tick| rig.simulator.truth().ttl_levels(tick) & 3)
    );
    assert!(words.contains(&3) && words.contains(&0));
    let chunk = amplifier
        .read_i16(&mut [0; 320], PATIENCE)
        .unwrap()
        .unwrap();
    assert!(chunk.timestamp > timestamps[0]);
    assert_ne!(chunk.cadence, lines.layout().cadence);
}

fn either_stream_restarts_without_disturbing_the_other(via: Via) {
    let rig = Rig::new(via, "");
    let device = rig.open();
    for (steady, restarted) in [
        (Stream::Samples, Stream::Digital),
        (Stream::Digital, Stream::Samples),
    ] {
        let mut reader = device.start(steady, &settings(1, None)).unwrap();
        for frames in [Some(5), None, Some(6)] {
            let mut other = device.start(restarted, &settings(3, frames)).unwrap();
            let chunk = other.read_frames(5, PATIENCE, |_| {}).unwrap().unwrap();
            assert!(chunk.continuity.new_run && chunk.frames == 5);
        }
        reader.handle().stop();
        let whole = reader.read(Buffers::default(), PATIENCE).unwrap().unwrap();
        assert!(whole.frames > 800, "{whole:?}");
        assert_eq!(reader.read(Buffers::default(), PATIENCE).unwrap(), None);
        assert!(reader.totals().is_clean());
    }
}

fn a_slow_unlock_does_not_starve_a_stream(via: Via) {
    let rig = Rig::new(via, "speed=1,unlock=2s");
    let device = rig.open();
    let mut reader = samples(&device, 1, None);
    let (handle, (signed, signature)) = (reader.handle(), mpsc::channel());
    thread::scope(|scope| {
        let unlocking = scope.spawn(|| {
            let sign = |grant: &[u8]| {
                signed.send(()).unwrap();
                Ok(sign_grant(grant))
            };
            device.unlock(Tier::Service, sign).unwrap();
        });
        signature.recv_timeout(PATIENCE).unwrap();
        // A starved stream would get its bytes in one rush at the end.
        for _ in 0..3 {
            let enough = handle.totals().received_bytes + 1000 * 136;
            wait_until(|| handle.totals().received_bytes > enough);
        }
        assert!(!unlocking.is_finished());
    });
    handle.stop();
    rig.verify(&mut reader, 1).unwrap();
    assert!(reader.totals().frames > 59_000 && reader.totals().is_clean());
}

fn drops_and_damage_are_counted_and_located(via: Via) {
    let rig = Rig::new(
        via,
        "drop=100+5,corrupt=300+1,corrupt=600+2,drop_digital=7+3,corrupt_digital=20+1",
    );
    let device = rig.open();
    let mut reader = samples(&device, 0xf, 4000);
    let chunks = rig.verify(&mut reader, 0xf).unwrap();
    let losses = chunks
        .iter()
        .map(|chunk| chunk.lost)
        .filter(|lost| lost.total() > 0);
    let expected = [(5, 0), (0, 1), (0, 2)].map(|(device, damage)| Loss {
        device,
        damage,
        host: 0,
    });
    assert_eq!(Vec::from_iter(losses), expected);
    let totals = reader.totals();
    assert_eq!((totals.frames, totals.damaged_bytes), (3992, 3 * 344));
    assert!(totals.overrun && !totals.is_clean());

    let mut lines = digital(&device, 4000);
    read_to_end(&mut lines).unwrap();
    assert_eq!(
        lines.totals().lost,
        Loss {
            device: 3,
            damage: 1,
            host: 0
        }
    );
}

fn a_stall_loses_nothing(via: Via) {
    let rig = Rig::new(via, "stall=20ms+150ms");
    let device = rig.open();
    let mut reader = samples(&device, 3, 3000);
    rig.verify(&mut reader, 3).unwrap();
    let totals = reader.totals();
    assert!(totals.frames == 3000 && totals.is_clean(), "{totals:?}");
}

fn an_unplugged_device_gives_its_data_and_then_an_error(via: Via) {
    let mut rig = Rig::new(via, "speed=max,unplug=500ms");
    let device = rig.open();
    let mut reader = samples(&device, 1, None);
    // The wait itself fails on a link that polls.
    let _ = device.wait(Duration::from_millis(500));
    // A udp device cannot hang up, only fall silent.
    let kind = if via == Via::Udp {
        ErrorKind::Timeout
    } else {
        ErrorKind::Disconnected
    };
    assert_eq!(rig.verify(&mut reader, 1).unwrap_err().kind(), kind);
    let totals = reader.totals();
    assert!(totals.frames > 0 && totals.frames == totals.received_bytes / 136 && totals.is_clean());
    assert_eq!(
        reader.read_i16(&mut [0; 32], PATIENCE).unwrap_err().kind(),
        kind
    );
    if via != Via::Udp {
        assert_eq!(device.hello().unwrap_err().kind(), kind);
    }
    rig.hang_up();
}

fn a_slow_boot_and_a_failed_first_rate_apply_are_waited_out(via: Via) {
    let rig = Rig::new(via, "ready=200ms,rate_fail=1");
    let device = rig.open();
    device.set_rate(10000).unwrap();
    assert_eq!(samples(&device, 1, None).layout().cadence.tick_num(), 10125);
}

fn an_inherited_engine_is_cleared(via: Via) {
    let rig = Rig::new(via, "inherited");
    let device = rig.open();
    let mut reader = samples(&device, 1, 500);
    rig.verify(&mut reader, 1).unwrap();
    assert!(reader.totals().frames == 500 && reader.totals().is_clean());
    assert_eq!(rig.register(Register::RunDigital), Some(0));
}

fn dropping_the_handle_stops_the_engine(via: Via) {
    let rig = Rig::new(via, "");
    let device = rig.open();
    let (mut reader, _lines) = (samples(&device, 1, None), digital(&device, None));
    assert_eq!(rig.register(Register::RunSamples), Some(1));
    drop(device);
    for register in [
        Register::RunSamples,
        Register::RunDigital,
        Register::Quiesce,
        Register::RateReady,
    ] {
        assert_eq!(rig.register(register), Some(0), "{register}");
    }
    assert!(!rig.simulator.is_claimed());
    assert!(matches!(rig.verify(&mut reader, 1), Err(Error::Closed)));
    assert!(reader.totals().frames > 250 && reader.totals().is_clean());
}

fn older_and_newer_minors_work(via: Via) {
    for (version, has_rate_control) in [("0.4", false), ("0.9", true)] {
        let rig = Rig::new(via, &format!("gateware={version}"));
        let device = rig.open();
        assert_eq!(device.identity().contract.to_string(), version);
        assert_eq!(device.has(Capability::RateControl), has_rate_control);
        assert_eq!(device.hello().unwrap().tiers.is_some(), has_rate_control);
        let mut reader = samples(&device, 3, 100);
        rig.verify(&mut reader, 3).unwrap();
        assert_eq!(reader.totals().frames, 100);

        device.set_rate(1000).unwrap();
        let slow = device.start(Stream::Samples, &settings(1, 1));
        assert_eq!(
            matches!(slow, Err(Error::WrongRate { is_fixed: true, .. })),
            !has_rate_control
        );
    }
}

fn foreign_devices_are_refused(via: Via) {
    assert!(matches!(
        Rig::new(via, "gateware=0.0").try_open(),
        Err(Error::NotKdi)
    ));
    assert!(matches!(
        Rig::new(via, "gateware=1.7").try_open(),
        Err(Error::WrongMajor(_))
    ));
    let rig = Rig::new(via, "without=clean_frame");
    let device = rig.open();
    device.hello().unwrap();
    let refused = device.start(Stream::Digital, &Settings::default());
    assert!(matches!(
        refused,
        Err(Error::Unsupported(Capability::CleanFrame))
    ));
}
