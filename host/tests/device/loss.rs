//! Every frame is delivered or counted, with its cause, up to the very end of a run.

use std::time::{Duration, Instant};

use kdi::acquire::{Loss, Totals};
use kdi::frame::{Flags, seal};
use kdi::{Device, Reader, Settings, Stream};

use crate::rig::{PATIENCE, Rig, Via, digital, read_to_end, samples, settings, wait_until};
use crate::spy::{FRAME_BYTES, PERIOD, Spy, frame, frame_with, frames};

const fn loss(device: u64, damage: u64, host: u64) -> Loss {
    Loss {
        device,
        damage,
        host,
    }
}

/// Plays `bytes` as a live stream in reads of `size`, to their end or to the `limit` of a capture.
/// Gives what `read_bytes` wrote.
fn play(bytes: &[u8], size: usize, limit: Option<u64>) -> (Vec<u8>, Totals) {
    let mut spy = Spy::playing(bytes.chunks(size).map(<[u8]>::to_vec));
    spy.ends_with_script = limit.is_none();
    let (device, _) = spy.open();
    let mut reader = samples(&device, 1, limit);
    let mut written = Vec::new();
    while reader
        .read_bytes(&mut written, 7, PATIENCE)
        .unwrap()
        .is_some()
    {}
    (written, reader.totals())
}

fn flipped(mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
    bytes[at] ^= 0x10;
    bytes
}

#[test]
fn one_flipped_length_bit_costs_one_frame_wherever_it_is() {
    for victim in [0, 11, 98, 99] {
        let bytes = flipped(frames(0..100), victim * FRAME_BYTES + 17);
        for limit in [None, Some(100)] {
            let (written, totals) = play(&bytes, 1000, limit);
            assert_eq!(
                (totals.frames, totals.lost),
                (99, loss(0, 1, 0)),
                "{victim} {limit:?}"
            );
            assert_eq!(totals.damaged_bytes, FRAME_BYTES as u64);
            assert!(written == bytes);
        }
    }
}

#[test]
fn a_damaged_format_and_length_cost_one_frame() {
    let at = 40 * FRAME_BYTES;
    let (_, totals) = play(
        &flipped(flipped(frames(0..100), at + 4), at + 17),
        512,
        None,
    );
    assert_eq!((totals.frames, totals.lost), (99, loss(0, 1, 0)));
}

#[test]
fn a_read_that_ends_inside_the_magic_after_garbage_loses_nothing() {
    let bytes = [frames(0..2), vec![0xaa; 30], frames(2..4)].concat();
    let (written, totals) = play(&bytes, 2 * FRAME_BYTES + 32, None);
    assert_eq!(
        (totals.frames, totals.lost.total(), totals.damaged_bytes),
        (4, 0, 30)
    );
    assert!(written == bytes && !totals.is_clean());
}

#[test]
fn a_cut_that_the_next_magic_mends_loses_nothing() {
    let last = (1..).find(|&number| frame(number).ends_with(b"K")).unwrap();
    let (whole, rest) = (frames(0..last + 1), frames(last + 1..last + 4));
    let cut = [&whole[..whole.len() - 1], &rest].concat();
    for (bytes, count) in [(&cut, last + 4), (&whole, last + 1)] {
        for (size, limit) in [(FRAME_BYTES, None), (99, Some(count))] {
            let (written, totals) = play(bytes, size, limit);
            assert!(written == *bytes && totals.frames == count && totals.is_clean());
        }
    }
}

#[test]
fn a_frame_of_another_format_may_mend_a_cut_too() {
    let last = (1..).find(|&number| frame(number).ends_with(b"K")).unwrap();
    let (whole, mut future) = (frames(0..last + 1), frame(last + 1));
    future[4] = 3;
    seal(&mut future);
    let bytes = [&whole[..whole.len() - 1], &future, &frame(last + 2)[..64]].concat();
    let (_, totals) = play(&bytes, 1000, None);
    assert!(totals.frames == last + 1 && totals.is_clean());
}

#[test]
fn a_repeated_announcement_on_a_live_stream_is_rejected() {
    let bytes = [frames(0..5), frame(0), frames(5..9)].concat();
    let (_, totals) = play(&bytes, 272, None);
    assert_eq!(
        (totals.frames, totals.damaged_bytes),
        (9, FRAME_BYTES as u64)
    );
}

#[test]
fn half_a_frame_at_a_stop_is_neither_written_nor_loss() {
    let (written, totals) = play(&frames(0..10)[..9 * FRAME_BYTES + 64], 100, None);
    assert!(written == frames(0..9) && totals.is_clean());
}

#[test]
fn frames_missing_at_either_end_of_a_capture_are_counted() {
    let (_, totals) = play(&frames(0..90), 999, Some(100));
    assert_eq!((totals.frames, totals.lost), (90, loss(10, 0, 0)));
    let (written, totals) = play(
        &[frames(0..90), frames(5000..5010)].concat(),
        999,
        Some(100),
    );
    assert_eq!((totals.frames, totals.lost), (90, loss(10, 0, 0)));
    assert!(written == frames(0..90));

    assert_eq!(play(&frames(1..10), 999, None).1.lost, loss(1, 0, 0));
    let announced = frame_with(3, Flags::FIRST_OF_RUN | Flags::WORDS_DROPPED, &[&[0]]);
    assert_eq!(
        play(&[announced, frames(4..10)].concat(), 999, None).1.lost,
        loss(1, 0, 0)
    );
}

#[test]
fn any_damage_in_any_reads_is_passed_on_as_it_came_and_accounted_for() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut bytes, mut intact, mut junk) = (frame(0), 2, 0);
        for number in 1..200 {
            let piece = match rng.u8(..24) {
                0 => vec![],
                1 => flipped(frame(number), rng.usize(..FRAME_BYTES)),
                2 => frame(number)[..rng.usize(..FRAME_BYTES - 8)].to_vec(),
                3 => (0..rng.usize(..1024)).map(|_| rng.u8(..)).collect(),
                _ => {
                    intact += 1;
                    bytes.extend(frame(number));
                    continue;
                }
            };
            junk += piece.len() as u64;
            bytes.extend(piece);
        }
        bytes.extend(frame(200));
        let (written, totals) = play(&bytes, rng.usize(16..3000), None);
        assert!(written == bytes, "seed {seed}");
        assert_eq!(
            (totals.frames, totals.lost.total(), totals.damaged_bytes),
            (intact, 201 - intact, junk),
            "seed {seed}"
        );
    }
}

#[test]
fn a_long_stretch_of_garbage_is_passed_on_whole() {
    let bytes = [frames(0..3), vec![0; 700_000], frames(3..6)].concat();
    let (written, totals) = play(&bytes, 50_000, None);
    assert!(written == bytes && totals.frames == 6 && totals.damaged_bytes == 700_000);
}

#[test]
fn a_caller_may_pause_for_four_seconds_even_with_a_shallow_device() {
    let rig = Rig::new(Via::Sim, "buffer=shallow");
    let device = rig.open();
    let mut reader = samples(&device, 3, None);
    device.wait(Duration::from_secs(4)).unwrap();
    let handle = reader.handle();
    assert!(
        (0.7..1.0).contains(&handle.buffer_fill()),
        "{}",
        handle.buffer_fill()
    );
    handle.stop();
    read_to_end(&mut reader).unwrap();
    assert!(reader.totals().frames > 118_000 && reader.totals().is_clean());
    assert_eq!(handle.buffer_fill(), 0.0);
}

/// Reads to the end, and gives the frames that the board made and the host cannot account for.
fn unaccounted(rig: &Rig, reader: &mut Reader, mask: u32) -> u64 {
    reader.handle().stop();
    rig.verify(reader, mask).unwrap();
    let totals = reader.totals();
    rig.simulator.runs(Stream::Samples).pop().unwrap().made - totals.frames - totals.lost.total()
}

#[test]
fn a_full_host_buffer_is_counted_as_such_even_at_the_very_end() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let settings = Settings {
        buffer: Duration::ZERO,
        ..settings(u32::MAX, None)
    };
    let mut reader = device.start(Stream::Samples, &settings).unwrap();
    device.wait(Duration::from_millis(100)).unwrap();
    assert_eq!(unaccounted(&rig, &mut reader, u32::MAX), 0);
    let totals = reader.totals();
    assert!(
        totals.lost.host > 1000
            && totals.lost.total() == totals.lost.host
            && totals.damaged_bytes == 0
    );
}

#[test]
fn a_cut_that_the_host_made_in_mid_frame_is_not_damage() {
    let bytes = frames(0..40_000);
    let (device, _) = Spy::playing(bytes.chunks(100_000).map(<[u8]>::to_vec)).open();
    let settings = Settings {
        buffer: Duration::ZERO,
        ..settings(1, 40_000)
    };
    let mut reader = device.start(Stream::Samples, &settings).unwrap();
    wait_until(|| {
        device.wait(Duration::from_nanos(1)).unwrap();
        reader.totals().received_bytes >= 4_000_000
    });
    let (mut codes, mut next) = ([0; 32 * 100], 0);
    while let Some(chunk) = reader.read_i16(&mut codes, PATIENCE).unwrap() {
        next += chunk.lost.total();
        assert!(chunk.frames == 0 || codes[0] == next as i16);
        next += chunk.frames as u64;
    }
    let totals = reader.totals();
    assert!(totals.lost.host > 0);
    assert_eq!(
        (totals.lost, totals.damaged_bytes),
        (loss(0, 0, 40_000 - totals.frames), 0)
    );
}

#[test]
fn a_device_overrun_is_counted_even_just_before_a_stop() {
    let rig = Rig::new(Via::Sim, "buffer=shallow");
    let device = rig.open();
    let mut reader = samples(&device, 1, None);
    rig.simulator.advance(Duration::from_millis(50));
    assert_eq!(unaccounted(&rig, &mut reader, 1), 0);
    let totals = reader.totals();
    assert!(
        totals.overrun && totals.lost.device > 1000 && totals.lost.total() == totals.lost.device
    );
}

#[test]
fn a_stop_first_takes_what_the_device_holds() {
    let rig = Rig::new(Via::Sim, "buffer=deep");
    let device = rig.open();
    let mut reader = samples(&device, 0xf, None);
    rig.simulator.advance(Duration::from_millis(200));
    assert_eq!(unaccounted(&rig, &mut reader, 0xf), 0);
    assert!(reader.totals().frames > 5900 && reader.totals().is_clean());
}

/// Stops a stream of every lane after 300 ms, and checks that it accounts for all that time.
fn loss_after_early_stop(device: &Device, buffer: Duration, just_before: impl FnOnce()) -> Loss {
    let settings = Settings {
        buffer,
        ..settings(u32::MAX, None)
    };
    let before = Instant::now();
    let mut reader = device.start(Stream::Samples, &settings).unwrap();
    device.wait(Duration::from_millis(300)).unwrap();
    just_before();
    reader.handle().stop();
    let most = (before.elapsed().as_secs_f64() * 1e8) as u64 / PERIOD;
    read_to_end(&mut reader).unwrap();
    let Totals { frames, lost, .. } = reader.totals();
    assert!((8888..=most).contains(&(frames + lost.total())), "{lost:?}");
    lost
}

#[test]
fn a_stop_counts_what_waited_on_the_simulator_for_a_full_host_buffer() {
    let lost = loss_after_early_stop(&Device::open("sim").unwrap(), Duration::ZERO, || {});
    assert_eq!(lost, loss(0, 0, lost.total().max(1)));
}

#[test]
#[ignore = "waits out a real deadline"]
fn a_stop_counts_the_backlog_that_a_slow_link_cannot_fetch_in_time() {
    for stall in [0, 500, 600_000].map(Duration::from_millis) {
        let mut spy = Spy::new("speed=1,buffer=endless");
        spy.read_time = Some(Duration::from_millis(100));
        let (simulator, (device, _)) = (spy.simulator.clone(), spy.open());
        let lost =
            loss_after_early_stop(&device, Duration::from_secs(4), || simulator.stall(stall));
        assert_eq!(lost, loss(lost.total().max(1), 0, 0));
    }
}

#[test]
fn an_overrun_after_a_complete_capture_is_no_loss() {
    let rig = Rig::new(Via::Sim, "buffer=shallow");
    let device = rig.open();
    let mut reader = digital(&device, None);
    reader.limit(20);
    rig.simulator.advance(Duration::from_millis(50));
    device.wait(Duration::from_millis(1)).unwrap();
    assert!(reader.totals().overrun);
    assert_eq!(
        reader
            .read_digital(&mut [0; 99], PATIENCE)
            .unwrap()
            .unwrap()
            .frames,
        20
    );
    assert!(reader.totals().is_clean());
}

#[test]
fn the_timestamp_wrap_is_told_and_is_no_loss() {
    let rig = Rig::new(Via::Sim, &format!("start={}", (1u64 << 48) - 1_000_000));
    let device = rig.open();
    let mut reader = samples(&device, 1, 1000);
    let chunks = rig.verify(&mut reader, 1).unwrap();
    assert_eq!(
        chunks
            .iter()
            .filter(|chunk| chunk.continuity.wrapped)
            .count(),
        1
    );
    assert!(reader.totals().is_clean());
}

#[test]
fn a_stop_waits_out_a_short_stall() {
    for (before, after) in [(0, 20), (300, 300), (1500, 1500)] {
        let rig = Rig::new(Via::Sim, "");
        let device = rig.open();
        let mut reader = samples(&device, 1, None);
        rig.simulator.advance(Duration::from_millis(200));
        rig.simulator.stall(Duration::from_millis(before + after));
        device.wait(Duration::from_millis(before)).unwrap();
        assert_eq!(unaccounted(&rig, &mut reader, 1), 0);
        assert!(reader.totals().is_clean());
    }
}

#[test]
fn a_stop_during_a_stall_counts_the_frames_that_never_came() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let mut reader = samples(&device, 1, None);
    rig.simulator.stall(Duration::from_secs(600));
    device.wait(Duration::from_secs(2)).unwrap();
    let made = rig.simulator.runs(Stream::Samples).pop().unwrap().made;
    reader.handle().stop();
    rig.verify(&mut reader, 1).unwrap();
    let totals = reader.totals();
    assert!(
        made > 59_000 && made.abs_diff(totals.frames + totals.lost.device) < 600,
        "{totals:?}"
    );
}
