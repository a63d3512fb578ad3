use fastrand::Rng;
use kdi_core::frame::{Frame, Kind, Reject, RejectReason, SectionSpec, seal};
use kdi_core::stream::{Decoder, Event, HOST_CARRY_BYTES};

use crate::support::*;

fn damage(rng: &mut Rng, frame: &mut Vec<u8>) {
    let at = rng.usize(..frame.len());
    match rng.u8(..7) {
        0 => frame[rng.usize(16..20)] ^= 1 << rng.u8(..8),
        1 => frame[4] ^= 1 << rng.u8(..8),
        2 => (frame[4], frame[17]) = (rng.u8(3..), rng.u8(..)),
        3 => frame.truncate(at.min(frame.len() - 4)),
        4 => drop(frame.drain(..=at)),
        5 => drop(frame.splice(at.., (0..1024).map(|_| rng.u8(..)))),
        _ => frame[at] ^= 1 << rng.u8(..8),
    }
}

#[test]
fn no_intact_frame_is_lost_and_reads_make_no_difference() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..1500 {
        let mut frames = steady_frames(rng.u64(1..40), rng.u16(1..6));
        let mut intact = Vec::new();
        for frame in &mut frames {
            let before = frame.clone();
            if rng.u8(..5) == 0 {
                damage(&mut rng, frame);
            }
            if frame.starts_with(&before) {
                intact.push(before);
            }
        }
        let bytes = frames.concat();
        let carry = [424, 1000, 8192][rng.usize(..3)];
        let whole = decode_reads(&bytes, carry, || usize::MAX);
        assert_eq!(whole.frames, intact);
        let index = |frame: &Vec<u8>| Frame::parse(frame).unwrap().timestamp() / PERIOD;
        if let (Some(first), Some(last)) = (intact.first(), intact.last()) {
            let counted = whole.counters.frames + whole.counters.lost_frames;
            assert_eq!(counted, index(last) - index(first) + 1);
        }
        assert_eq!(
            whole.skipped.iter().map(|(_, bytes)| bytes).sum::<u64>(),
            whole.counters.resync_bytes
        );
        for longest in [2, 17, 700] {
            assert_eq!(decode_reads(&bytes, carry, || rng.usize(..longest)), whole);
        }
    }
}

#[test]
fn any_flipped_header_bit_costs_one_frame_even_near_the_end() {
    for victim in [1, 4] {
        for bit in 0..56 * 8 {
            let mut frames = steady_frames(6, 1);
            frames[victim][bit / 8] ^= 1 << (bit % 8);
            let report = decode(&frames.concat());
            frames.remove(victim);
            assert_eq!(report.frames, frames);
            assert_eq!(report.continuity[victim].lost, 1);
            assert_eq!(report.skipped, [(victim as u64 * 136, 136)]);
            assert_eq!(
                report.rejects.len(),
                usize::from(bit >= 32),
                "only the magic hides a frame"
            );
        }
    }
}

#[test]
fn a_damaged_format_and_length_cost_one_frame_and_are_a_reject() {
    let mut frames = steady_frames(100, 1);
    frames[10][4] = 9;
    frames[10][16..18].copy_from_slice(&(17u16 * 68).to_le_bytes());
    let report = decode(&frames.concat());
    assert_eq!(
        (report.counters.frames, report.counters.lost_frames),
        (99, 1)
    );
    assert_eq!(
        (report.rejects.len(), report.counters.format_skipped),
        (1, 0)
    );
}

/// Changes the frame's last samples until its CRC ends in `end`.
fn make_it_end_in(end: &[u8], frame: &mut [u8]) {
    let crc_with = |frame: &mut [u8], samples: u32| {
        frame[120..124].copy_from_slice(&samples.to_le_bytes());
        seal(frame);
        u32::from_le_bytes(*frame.last_chunk().unwrap())
    };
    // The CRC is linear, so elimination finds the bits to flip.
    let plain = crc_with(frame, 0);
    let mut basis: Vec<(u32, u32)> = Vec::new();
    let reduce = |basis: &[(u32, u32)], start: (u32, u32)| {
        let step = |(crc, bits): (u32, u32), row: &(u32, u32)| match crc ^ row.0 < crc {
            true => (crc ^ row.0, bits ^ row.1),
            false => (crc, bits),
        };
        basis.iter().fold(start, step)
    };
    for bit in 0..32 {
        basis.push(reduce(
            &basis,
            (crc_with(frame, 1 << bit) ^ plain, 1 << bit),
        ));
    }
    let mut wanted = [0; 4];
    wanted[4 - end.len()..].copy_from_slice(end);
    let (_, samples) = reduce(&basis, (u32::from_le_bytes(wanted) ^ plain, 0));
    crc_with(frame, samples);
    assert!(frame.ends_with(end));
}

#[test]
fn a_cut_that_the_next_magic_mends_costs_no_frame() {
    for (end, victim) in [(&b"K"[..], 0), (b"K", 3), (b"KV", 3), (b"KVD", 4)] {
        let mut frames = steady_frames(6, 1);
        make_it_end_in(end, &mut frames[victim]);
        let mut cut = frames.clone();
        cut[victim].truncate(136 - end.len());
        for (sent, count) in [(&cut, 6), (&frames, 6), (&frames, victim + 1)] {
            for read in [1, 2, 135, 136, 137, usize::MAX] {
                let report = decode_reads(&sent[..count].concat(), 136, || read);
                assert_eq!(report.frames, frames[..count]);
                assert!(report.skipped.is_empty() && !report.counters.any_damage());
            }
        }
    }
}

#[test]
fn a_read_of_one_frame_is_used_up_however_it_ends() {
    let mut decoder = Decoder::new([0; 136]).unwrap();
    for (mut frame, end) in steady_frames(4, 1).into_iter().zip(["K", "KV", "KVD", "x"]) {
        make_it_end_in(end.as_bytes(), &mut frame);
        let mut input = &frame[..];
        let event = decoder.decode(&mut input, 1);
        assert!(matches!(event, Some(Event::Frames(block)) if block.bytes() == frame));
        assert!(input.is_empty());
    }
}

#[test]
fn a_frames_end_is_never_counted_with_the_damage_after_it() {
    let mut frames = steady_frames(2, 1);
    make_it_end_in(b"KV", &mut frames[0]);
    for noise in [
        &b"x"[..],
        b"D",
        b"DF",
        b"KV",
        b"DF and a header that is none",
    ] {
        for read in [1, usize::MAX] {
            let bytes = [&frames[0], noise, &frames[1]].concat();
            let report = decode_reads(&bytes, 136, || read);
            assert_eq!(report.frames, frames);
            assert_eq!(report.skipped, [(136, noise.len() as u64)]);
            let counters = decode_reads(&bytes[..136 + noise.len()], 136, || read).counters;
            assert_eq!(
                counters.resync_bytes + counters.tail_bytes,
                noise.len() as u64
            );
        }
    }
}

#[test]
fn a_read_may_end_inside_the_magic_that_follows_garbage() {
    let frames = steady_frames(2, 1);
    let bytes = [b"noise KVK".to_vec(), frames.concat()].concat();
    for cut in 1..16 {
        let mut sizes = [cut, usize::MAX].into_iter();
        let report = decode_reads(&bytes, 136, || sizes.next().unwrap());
        assert_eq!(
            (&report.frames, &report.skipped[..]),
            (&frames, &[(0, 9)][..])
        );
    }
}

#[test]
fn a_frame_with_a_good_crc_is_stepped_over_whatever_its_samples_hold() {
    let mut frames = steady_frames(3, 4);
    frames[1][100..236].copy_from_slice(&rhd_frame(at(5), 1));
    frames[1][6] = 0x10;
    seal(&mut frames[1]);
    let report = decode(&frames.concat());
    let reject = Reject {
        reason: RejectReason::ReservedBits,
        frame_offset: 344,
        offset: 350,
    };
    assert_eq!(report.rejects, [reject]);
    assert_eq!(
        (report.counters.frames, report.counters.resync_bytes),
        (2, 0)
    );
}

#[test]
fn a_frame_longer_than_the_carry_is_refused_at_once() {
    let (long, short) = (rhd_frame(at(0), 4), rhd_frame(at(PERIOD), 1));
    let bytes = [long.clone(), short.clone()].concat();
    for read in [1, 16, usize::MAX] {
        let report = decode_reads(&bytes, long.len() - 1, || read);
        assert_eq!(
            (report.frames, report.counters.oversized),
            (vec![short.clone()], 1)
        );
    }
    let mut report = Report::default();
    report.note(
        Decoder::new([0; 200])
            .unwrap()
            .decode(&mut &long[..20], 1)
            .unwrap(),
    );
    assert_eq!(report.rejects[0].reason, RejectReason::BadLength);
    assert!(Decoder::new([0; 39]).is_err());
}

#[test]
fn max_frame_bytes_is_no_validity_test() {
    let (lane_ids, codes): (Vec<u16>, _) = ((0..32).collect(), [7; 32 * 35]);
    let frame = encoded(at(0), &[rhd_section(&lane_ids, &codes); 3]);
    assert!(frame.len() > 2408);
    assert_eq!(
        decode_reads(&frame, HOST_CARRY_BYTES, || 1000).frames,
        [frame]
    );
}

#[test]
fn unknown_formats_and_kinds_are_skipped_and_counted() {
    let private = SectionSpec {
        kind: Kind(0x99),
        ..digital_section(&[1], &[1])
    };
    let sections = [private, digital_section(&[0x1000], &[1])];
    let mut frames: Vec<_> = (0..6)
        .map(|index| encoded(at(index * PERIOD), &sections))
        .collect();
    frames[1][4] = 3;
    seal(&mut frames[1]);
    frames[2][4] = 4;
    frames[2][76..].copy_from_slice(b"sum!");
    let report = decode(&frames.concat());
    assert_eq!(report.unknown_formats, [(80, 3), (160, 4)]);
    let counters = report.counters;
    assert_eq!(
        (
            counters.frames,
            counters.unknown_kind,
            counters.format_skipped
        ),
        (4, 4, 2)
    );
    assert_eq!((report.skipped, report.rejects), (vec![(160, 80)], vec![]));
    assert_eq!(
        Frame::parse(&report.frames[0])
            .unwrap()
            .adio_dig()
            .unwrap()
            .word(),
        1
    );
}

#[test]
fn a_damaged_last_frame_cannot_pass_for_a_future_one() {
    let mut frames = steady_frames(2, 1);
    (frames[1][4], frames[1][70]) = (9, 0x55);
    assert!(decode(&frames.concat()).counters.any_damage());
}

#[test]
fn a_cut_last_frame_is_a_tail_and_no_reject() {
    let mut frames = steady_frames(2, 1);
    frames[1][60..64].copy_from_slice(b"KVDF");
    let bytes = frames.concat();
    for tail in 1..136 {
        let report = decode(&bytes[..136 + tail]);
        let counters = report.counters;
        assert_eq!(
            (counters.frames, counters.tail_bytes, counters.resync_bytes),
            (1, tail as u64, 0)
        );
        assert!(report.rejects.is_empty() && counters.any_damage());
    }
}

#[test]
fn a_declined_frame_comes_again() {
    let mut frames = steady_frames(30, 1);
    frames[27][17] = 4;
    frames.remove(9);
    let bytes = frames.concat();
    let mut decoder = Decoder::new([0; 8192]).unwrap();
    let mut rng = Rng::with_seed(5);
    let mut report = Report::default();
    for mut read in bytes.chunks(300) {
        for _ in 0..100 {
            if let Some(event) = decoder.decode_with(&mut read, |_, _| rng.usize(..3)) {
                report.note(event);
            }
        }
    }
    for _ in 0..100 {
        if let Some(event) = decoder.finish_with(|_, _| rng.usize(..3)) {
            report.note(event);
        }
    }
    assert_eq!(
        Report {
            counters: *decoder.counters(),
            ..report
        },
        decode(&bytes)
    );
}

#[test]
fn a_short_read_makes_one_block_and_is_used_only_as_far_as_that_block() {
    let bytes = steady_frames(8, 1).concat();
    for (carry, max_frames, expected) in [(8192, 64, 7), (8192, 3, 3), (300, 64, 2), (136, 64, 1)] {
        let mut decoder = Decoder::new(vec![0; carry]).unwrap();
        assert!(decoder.decode(&mut &bytes[..100], 64).is_none());
        let mut read = &bytes[100..1000];
        let Some(Event::Frames(block)) = decoder.decode(&mut read, max_frames) else {
            panic!("no frames");
        };
        let (taken, left) = bytes[..1000].split_at(expected * 136);
        assert_eq!((block.bytes(), read), (taken, left));
    }
}
