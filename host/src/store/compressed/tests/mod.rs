mod misplaced;
pub(super) mod streams;

use std::fs::File;
use std::io::{Read, Write};
use std::ops::{ControlFlow, Range};

use fastrand::Rng;
use streams::{Maker, noise, unruly};

use super::header::{HEADER_BYTES, Header, MAX_EXPANSION, headers_in};
use super::*;
use crate::error::{Error, ErrorKind};
use crate::extract::Order;
use crate::frame::Frame;
use crate::progress::unwatched;

/// Compresses as a recorder does, with a flush after each piece of about this size.
fn in_blocks(plain: &[u8], piece: usize, rng: &mut Rng) -> Vec<u8> {
    let (mut packed, mut seen, mut rest) = (Vec::new(), Vec::new(), plain);
    let mut writer = BlockWriter::new(&mut packed);
    let written = &mut |bytes: &[u8]| seen.extend_from_slice(bytes);
    while let Some(now) = rest.split_off(..rng.usize(1..=piece).min(rest.len().max(1))) {
        writer.write(now, written).unwrap();
        writer.flush(written).unwrap();
    }
    writer.finish(written).unwrap();
    assert_eq!(writer.compressed_bytes(), packed.len() as u64);
    assert!(seen == plain);
    packed
}

fn compressed(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let sizes = compress(
        (plain, &Error::from),
        (&mut packed, &Error::from),
        &mut unwatched,
    )
    .unwrap();
    assert_eq!(
        [sizes.plain_bytes, sizes.compressed_bytes],
        [plain.len(), packed.len()].map(|len| len as u64)
    );
    packed
}

fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// The plain bytes and the count of lost ones, on which all three readers must agree.
fn read_every_way(packed: &[u8], tail: Tail, rng: &mut Rng) -> (Vec<u8>, u64) {
    let (mut plain, mut piped) = (Vec::new(), Vec::new());
    let sizes = decompress(
        (packed, &Error::from),
        tail,
        (&mut plain, &Error::from),
        &mut unwatched,
    )
    .unwrap();
    let mut sequential = SequentialReader::new(packed, tail).unwrap();
    sequential.read_to_end(&mut piped).unwrap();
    assert!(piped == plain && sequential.lost_bytes() == sizes.lost_bytes);

    let random = RandomReader::open(file_of(packed), tail).unwrap();
    assert_eq!(random.size().unwrap(), plain.len() as u64);
    let some = (0..6).map(|_| (rng.usize(..plain.len() + 9), rng.usize(..20_000)));
    for (at, len) in some.chain([(0, plain.len() + 1)]) {
        let mut buffer = vec![0xee; len];
        let count = random.read_at(at as u64, &mut buffer).unwrap();
        assert!(buffer[..count] == plain[at.min(plain.len())..(at + len).min(plain.len())]);
    }
    (plain, sizes.lost_bytes)
}

/// Each block's bytes in the file, and its plain bytes.
fn blocks(packed: &[u8]) -> Vec<(Range<usize>, Range<usize>)> {
    let place = |(at, header): (usize, Header)| {
        let offset = header.offset as usize;
        (
            at..at + header.block_bytes() as usize,
            offset..offset + header.plain_bytes as usize,
        )
    };
    headers_in(packed).map(place).collect()
}

#[test]
fn streams_come_back_whole_however_they_were_written() {
    for seed in 0..9 {
        let rng = &mut Rng::with_seed(seed);
        let plain = unruly(seed, (seed * seed) as usize);
        let packed = compressed(&plain);
        let mut streamed = Vec::new();
        let mut writer = BlockWriter::new(&mut streamed);
        for piece in plain.chunks(1 + (rng.usize(..1 << 21) >> rng.u32(..20))) {
            writer.write(piece, &mut |_| {}).unwrap();
        }
        writer.finish(&mut |_| {}).unwrap();
        assert!(streamed == packed, "seed {seed}");
        for packed in [packed, in_blocks(&plain, 50_000, rng)] {
            assert!(
                read_every_way(&packed, Tail::Marked, rng) == (plain.clone(), 0),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn damage_costs_only_the_blocks_that_it_touches() {
    let rng = &mut Rng::with_seed(3);
    let plain = unruly(3, 12);
    let packed = in_blocks(&plain, plain.len() / 15, rng);
    let blocks = blocks(&packed);
    for round in 0..60 {
        let some_block = &blocks[rng.usize(..blocks.len() - 1)].0;
        let start = some_block.start + rng.usize(..[1, HEADER_BYTES, some_block.len()][round % 3]);
        let len = [1, some_block.len(), rng.usize(1..packed.len() / 4)][rng.usize(..3)];
        let hit = start..(start + len).min(packed.len() - HEADER_BYTES);
        let mut damaged = packed.clone();
        match rng.u8(..4) {
            0 => damaged[hit.clone()]
                .iter_mut()
                .for_each(|byte| *byte ^= 1 << rng.u8(..8)),
            1 | 2 => drop(damaged.drain(hit.clone())),
            _ => drop(damaged.splice(start..start, noise(rng, len))),
        }
        let (mut expected, mut lost) = (plain.clone(), 0);
        for (place, own) in &blocks {
            if memchr::memmem::find(&damaged, &packed[place.clone()]).is_none() {
                expected[own.clone()].fill(0);
                lost += own.len() as u64;
            }
        }
        // Inserted bytes show as zeros before or after their file.
        let (found, found_lost) = read_every_way(&damaged, Tail::Marked, rng);
        let extra = found.len() - plain.len();
        assert!(extra == 0 || damaged.len() > packed.len() && extra <= len.max(HEADER_BYTES));
        let at = if start == 0 { 0 } else { plain.len() };
        expected.splice(at..at, vec![0; extra]);
        assert!(found == expected, "round {round}: {hit:?}");
        assert!(found_lost > 0 && found_lost == lost + extra as u64);
    }
}

#[test]
fn a_growing_file_shows_whole_blocks_and_a_cut_capture_shows_its_loss() {
    let rng = &mut Rng::with_seed(4);
    let plain = unruly(4, 6);
    let packed = in_blocks(&plain, plain.len() / 6, rng);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let follower = RandomReader::open(file.reopen().unwrap(), Tail::Open).unwrap();
    let ends = blocks(&packed).into_iter().map(|block| block.0.end);
    let mut cuts = Vec::from_iter(ends.flat_map(|end| [end - 1, end, end + 9, end + HEADER_BYTES]));
    cuts.retain(|&cut| cut < packed.len());
    cuts.sort_unstable();
    let mut written = 0;
    for cut in cuts {
        file.write_all(&packed[written..cut]).unwrap();
        written = cut;
        let whole = blocks(&packed)
            .into_iter()
            .rfind(|block| block.0.end <= cut);
        let whole = &plain[..whole.map_or(0, |block| block.1.end)];
        let mut buffer = vec![0; plain.len()];
        let count = follower.read_at(0, &mut buffer).unwrap();
        assert!(buffer[..count] == *whole);
        assert!(read_every_way(&packed[..cut], Tail::Open, rng) == (whole.to_vec(), 0));
        let (marked, lost) = read_every_way(&packed[..cut], Tail::Marked, rng);
        assert!(lost > 0 && marked == [whole, &vec![0; lost as usize]].concat());
    }
}

#[test]
fn joined_files_read_as_their_streams_joined() {
    let rng = &mut Rng::with_seed(5);
    let [a, b] = [unruly(5, 3), unruly(6, 5)];
    let joined = [&a, &a, &b]
        .map(|plain| in_blocks(plain, 30_000, rng))
        .concat();
    assert!(read_every_way(&joined, Tail::Marked, rng) == ([&a[..], &a, &b].concat(), 0));
}

#[test]
fn a_compressed_file_among_the_plain_bytes_is_only_bytes() {
    let rng = &mut Rng::with_seed(6);
    let plain = [noise(rng, 99), in_blocks(&unruly(6, 4), 9000, rng)].concat();
    assert!(read_every_way(&compressed(&plain), Tail::Marked, rng) == (plain, 0));
}

#[test]
fn forged_offsets_cannot_make_a_stream_endless() {
    let mut forged = Vec::new();
    for number in 1..50 {
        let (offset, position) = (number << 55, forged.len() as u64);
        let header = Header {
            offset,
            position,
            plain_bytes: 200_000,
            ..Header::default()
        };
        forged.extend(header.to_bytes());
    }
    let size = RandomReader::open(file_of(&forged), Tail::Marked)
        .unwrap()
        .size()
        .unwrap();
    assert!(
        size <= (257 << 20) + forged.len() as u64 * MAX_EXPANSION,
        "{size}"
    );
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let mut packed = compressed(b"");
    packed[7] = 3;
    crate::frame::seal(&mut packed);
    let error = RandomReader::open(file_of(&packed), Tail::Marked).unwrap_err();
    assert!(error.to_string().contains("version 3"));
    assert!(SequentialReader::new(&packed[..], Tail::Marked).is_err());
}

#[test]
fn a_read_far_into_a_file_looks_at_few_headers() {
    let plain = noise(&mut Rng::with_seed(7), 100_000);
    let packed = in_blocks(&plain, 40, &mut Rng::with_seed(7));
    let file = file_of(&packed);
    for offset in [0, 33_333, 99_999] {
        let mut table = table::Table::new(&file, Tail::Marked).unwrap();
        let found = table.find(&file, offset).unwrap();
        assert!(
            matches!(found, table::Found::Block(block) if (block.offset..block.end()).contains(&offset))
        );
        assert!(table.blocks_met() < 40, "{} of 5,000", table.blocks_met());
    }
}

#[test]
fn samples_come_straight_from_blocks_in_either_order() {
    let (rng, mut plain) = (&mut Rng::with_seed(8), vec![1, 2, 3]);
    Maker::plain(8, 9).add(9000, &mut plain);
    let size = (plain.len() - 3) / 9000;
    let frames = Vec::from_iter(
        plain[3..]
            .chunks(size)
            .map(|frame| Frame::parse(frame).unwrap()),
    );
    let packed = compressed(&plain);
    for round in 0..30 {
        let (count, width) = (rng.usize(1..5000), [1, 7, 16, 64, 288][round % 5]);
        let first = rng.usize(..=9000 - count);
        let channels = &Vec::from_iter((0..width).map(|_| rng.usize(..288)));
        let stride = count + 3;
        let (order, steps) = [
            (Order::Interleaved, (width, 1)),
            (Order::ChannelMajor { stride }, (1, stride)),
        ][round % 2];
        let request = SampleRequest {
            offset: (3 + first * size) as u64,
            frame_bytes: size,
            frames: count,
            channels,
            order,
        };
        let (mut out, mut expected) = (vec![0; stride * width], vec![0; stride * width]);
        let reader = RandomReader::open(file_of(&packed), Tail::Marked).unwrap();
        let take = &mut |at: usize, codes: &[i16]| out[at..at + codes.len()].copy_from_slice(codes);
        let is_on_time =
            &|frame: usize, timestamp| frames[first + frame].header().timestamp == timestamp;
        assert!(reader.read_samples(request, is_on_time, take).unwrap());
        assert!(!reader.read_samples(request, &|_, _| false, take).unwrap());
        for (row, frame) in frames[first..first + count].iter().enumerate() {
            let matrix = frame.rhd_matrix().unwrap();
            for (column, &channel) in channels.iter().enumerate() {
                expected[row * steps.0 + column * steps.1] = matrix.sample(channel).unwrap();
            }
        }
        assert!(out == expected, "round {round}");
    }
}

#[test]
fn a_digital_stream_with_ten_edges_a_second_shrinks_300_times() {
    let (mut maker, mut plain) = (Maker::plain(9, 0), Vec::new());
    for edge in 0..20 {
        maker.add(3000, &mut plain);
        maker.toggle(15 - edge % 16);
    }
    assert!(compressed(&plain).len() * 300 < plain.len());
}

#[test]
fn a_failure_or_a_cancel_stops_every_thread() {
    let plain = noise(&mut Rng::with_seed(10), 5 << 20);
    let mut room = vec![0; 3 << 20];
    let full = compress(
        (&plain[..], &Error::from),
        (&mut room[..], &Error::from),
        &mut unwatched,
    );
    assert_eq!(full.unwrap_err().kind(), ErrorKind::Io);
    let cancel = &mut |_| ControlFlow::Break(());
    let cancelled = compress(
        (&plain[..], &Error::from),
        (Vec::new(), &Error::from),
        cancel,
    );
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
}
