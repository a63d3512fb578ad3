//! Reading: the shapes of the caller's arrays, timeouts and cancelling.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use kdi::acquire::Buffers;
use kdi::device::{Error, ErrorKind};
use kdi::extract::{ExtractError, Order};
use kdi::frame::{Aux, Flags, ShapeError};
use kdi::{Device, Reader};

use crate::rig::{PATIENCE, Rig, Via, digital, samples};
use crate::spy::{PERIOD, Spy, frame_with, frames};

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Device, Reader, kdi::acquire::StreamHandle, Error)>();
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    thread::scope(|scope| {
        for slot in 0..8 {
            let device = &device;
            scope.spawn(move || {
                for _ in 0..20 {
                    assert_eq!(
                        device.adio_adc(slot, 0, 1).unwrap().codes,
                        [1000 + 200 * u16::from(slot)]
                    );
                }
            });
        }
    });
}

#[test]
fn one_read_fills_every_kind_of_array_in_channel_major_order() {
    const FRAMES: usize = 300;
    let rig = Rig::new(Via::Sim, "");
    let (device, truth) = (rig.open(), rig.simulator.truth());
    let mut reader = samples(&device, 0b101, None);
    let (mut codes, mut microvolts) = (vec![0; 64 * FRAMES], vec![0.0; 64 * FRAMES]);
    let (mut aux, mut timestamps) = (vec![Aux::default(); 2 * FRAMES], [0; FRAMES + 9]);
    let buffers = Buffers {
        codes: Some(&mut codes),
        microvolts: Some(&mut microvolts),
        order: Order::ChannelMajor { stride: FRAMES },
        aux: Some(&mut aux),
        timestamps: Some(&mut timestamps),
        digital: None,
    };
    let chunk = reader.read(buffers, PATIENCE).unwrap().unwrap();
    assert_eq!((chunk.frames, chunk.channels), (FRAMES, 64));
    for frame in 0..FRAMES {
        assert_eq!(timestamps[frame], chunk.timestamp + frame as u64 * PERIOD);
        assert_eq!(aux[2 * frame + 1].supply, truth.matrix(frame as u64)[34][2]);
        for channel in 0..64 {
            let code = truth.amplifier(channel / 32 * 2, channel % 32, frame as u64);
            assert_eq!(codes[channel * FRAMES + frame], code);
            assert_eq!(
                microvolts[channel * FRAMES + frame],
                f32::from(code) * 0.195
            );
        }
    }
}

#[test]
fn arrays_that_do_not_suit_are_refused_and_cost_no_frame() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let (mut reader, mut lines) = (samples(&device, 3, 40), digital(&device, None));
    let mut codes = [0; 640];
    let mut by_channel = |stride| {
        let order = Order::ChannelMajor { stride };
        reader.read(
            Buffers {
                codes: Some(&mut codes),
                order,
                ..Buffers::default()
            },
            PATIENCE,
        )
    };
    for refused in [
        by_channel(11),
        by_channel(0),
        reader.read_i16(&mut [0; 63], PATIENCE),
        reader.read_f32(&mut [], PATIENCE),
        reader.read_digital(&mut [0; 9], PATIENCE),
        reader.read_frames(0, PATIENCE, |_| {}),
        lines.read_i16(&mut [0; 999], PATIENCE),
        lines.read_digital(&mut [], PATIENCE),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Argument);
    }
    rig.verify(&mut reader, 3).unwrap();
    assert_eq!(reader.totals().frames, 40);
}

#[test]
fn two_sections_of_one_kind_are_never_guessed_between_but_can_be_borrowed() {
    let lanes = Vec::from_iter(0..32);
    let (device, _) = Spy::playing([frame_with(0, Flags::FIRST_OF_RUN, &[&lanes, &lanes])]).open();
    let mut reader = samples(&device, 1, 1);
    let refused = reader.read_i16(&mut [0; 4096], PATIENCE);
    assert!(matches!(
        refused,
        Err(Error::Extract(ExtractError::Shape(
            ShapeError::AmbiguousKind
        )))
    ));
    let mut sections = 0;
    reader
        .read_frames(9, PATIENCE, |block| {
            sections += block.first().sections().count()
        })
        .unwrap();
    assert_eq!(sections, 2);
}

#[test]
fn a_change_of_lanes_begins_a_chunk_that_says_so() {
    let wider = frame_with(3, Flags::NONE, &[&[0, 1, 2, 3]]);
    let (device, _) = Spy::playing([frames(0..3), frame_with(3, Flags::NONE, &[]), wider]).open();
    let mut reader = samples(&device, 1, 4);
    let mut read = |length| reader.read_i16(&mut vec![0; length], PATIENCE);
    let first = read(999).unwrap().unwrap();
    assert_eq!(
        (first.frames, first.channels, first.layout_changed),
        (3, 32, false)
    );
    assert!(matches!(
        read(100),
        Err(Error::Extract(ExtractError::BufferTooSmall { needed: 128 }))
    ));
    let second = read(999).unwrap().unwrap();
    assert_eq!(
        (second.frames, second.channels, second.layout_changed),
        (1, 128, true)
    );
    assert!(reader.totals().is_clean());
}

#[test]
fn a_timeout_gives_what_has_come_and_the_stream_goes_on() {
    let rig = Rig::new(Via::Sim, "speed=0");
    let (device, simulator) = (rig.open(), rig.simulator.clone());
    let mut reader = thread::scope(|scope| {
        let starting = scope.spawn(|| samples(&device, 1, None));
        while !starting.is_finished() {
            simulator.advance(Duration::from_micros(100));
            thread::sleep(Duration::from_millis(1));
        }
        starting.join().unwrap()
    });
    let mut codes = vec![0; 32 * 100_000];
    device.wait(Duration::from_millis(1)).unwrap();
    let mut read = |timeout| {
        reader
            .read_i16(&mut codes, timeout)
            .unwrap()
            .unwrap()
            .frames
    };
    assert!(read(Duration::from_millis(20)) > 0);
    assert_eq!(
        [Duration::ZERO, Duration::from_millis(5)].map(&mut read),
        [0, 0]
    );
    simulator.advance(Duration::from_nanos(PERIOD * 10 * 100));
    device.wait(Duration::from_millis(1)).unwrap();
    assert_eq!(read(Duration::ZERO), 100);
}

#[test]
fn a_read_that_waits_asks_whether_to_cancel() {
    let (device, _) = Spy::playing([frames(0..5)]).open();
    let mut reader = samples(&device, 1, None);
    reader.handle().cancel_when(|| true);
    let mut read = || reader.read_frames(99, Duration::MAX, |_| {});
    let error = std::iter::repeat_with(&mut read).find_map(Result::err);
    assert!(matches!(error, Some(Error::Cancelled)));
}

#[test]
fn another_thread_cancels_a_read_and_nothing_is_lost() {
    let (device, _) = Spy::playing([frames(0..5)]).open();
    let mut reader = samples(&device, 1, None);
    let handle = reader.handle();
    handle.cancel();
    assert!(matches!(
        reader.read_i16(&mut [0; 64], Duration::MAX),
        Err(Error::Cancelled)
    ));

    // The read holds five frames when it is cancelled, so it is the next that fails.
    let chunk = reader.read_frames(99, Duration::MAX, |_| handle.cancel());
    assert_eq!(chunk.unwrap().unwrap().frames, 5);
    assert!(matches!(
        reader.read_i16(&mut [0; 64], Duration::MAX),
        Err(Error::Cancelled)
    ));

    thread::scope(|scope| {
        let blocked = scope.spawn(|| reader.read_i16(&mut [0; 64], Duration::MAX));
        thread::sleep(Duration::from_millis(20));
        handle.cancel();
        assert!(matches!(blocked.join().unwrap(), Err(Error::Cancelled)));
    });
    assert_eq!(
        reader
            .read_i16(&mut [0; 64], Duration::ZERO)
            .unwrap()
            .unwrap()
            .frames,
        0
    );
}

#[test]
fn a_writer_that_fails_gives_its_own_error() {
    struct Full;
    impl Write for Full {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let failed = samples(&device, 1, None).read_bytes(&mut Full, 100, PATIENCE);
    assert!(
        matches!(failed, Err(Error::Write(error)) if error.kind() == io::ErrorKind::StorageFull)
    );
}

#[test]
#[ignore = "waits out a real deadline"]
fn a_stream_without_a_valid_frame_fails_to_start_and_is_left_stopped() {
    let spy = Spy::playing([vec![0; 4096]]);
    let simulator = spy.simulator.clone();
    let (device, _) = spy.open();
    let failed = device.start(kdi::Stream::Samples, &crate::rig::settings(1, None));
    assert!(matches!(failed, Err(Error::NoFrames(_))));
    assert_eq!(
        simulator.register(kdi::contract::Register::RunSamples),
        Some(0)
    );
}
