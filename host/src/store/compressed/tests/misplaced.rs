//! Stretches in the wrong place, damage near a join, and a ruined start.

use std::io::{self, Cursor};

use super::*;
use crate::store::Packing;

/// A stream, its file of about 12 blocks, and those blocks.
type Sample = (Vec<u8>, Vec<u8>, Vec<(Range<usize>, Range<usize>)>);

fn sample(seed: u64) -> Sample {
    let mut plain = Vec::new();
    Maker::plain(seed, 1).add(1200, &mut plain);
    let mut packed = Vec::new();
    let mut writer = BlockWriter::new(&mut packed);
    for piece in plain.chunks(plain.len() / 12) {
        writer.write(piece, &mut |_| {}).unwrap();
        writer.flush(&mut |_| {}).unwrap();
    }
    writer.finish(&mut |_| {}).unwrap();
    let blocks = blocks(&packed);
    (plain, packed, blocks)
}

#[test]
fn an_overwritten_stretch_costs_its_blocks_whatever_it_holds_and_in_any_joined_file() {
    let (rng, files) = (&mut Rng::with_seed(11), [sample(1), sample(2)]);
    for round in 0..200 {
        let joined = &files[..1 + round % 2];
        let victim = rng.usize(..joined.len());
        let ((_, source, theirs), (_, packed, own)) = (&files[rng.usize(..2)], &files[victim]);
        let from = theirs[rng.usize(..13)].0.start;
        let from = from.saturating_sub([0, 100][rng.usize(..2)]);
        let to = own[rng.usize(..12)].0.start + [0, 20, 2000][rng.usize(..3)];
        let len = [1, 512, rng.usize(1..packed.len() / 2)][rng.usize(..3)];
        let len = len
            .min(source.len() - from)
            .min(packed.len() - HEADER_BYTES - to);
        let mut damaged = packed.clone();
        match rng.u8(..4) {
            0 => rng.fill(&mut damaged[to..to + len]),
            // The start of another file on the start of this one is that file, cut short.
            _ if from == to => continue,
            _ => damaged[to..to + len].copy_from_slice(&source[from..from + len]),
        }

        let (mut whole, mut expected, mut lost) = (Vec::new(), Vec::new(), 0);
        for (number, (plain, packed, blocks)) in joined.iter().enumerate() {
            let now = if number == victim { &damaged } else { packed };
            whole.extend(now);
            for (place, own) in blocks {
                if now[place.clone()] == packed[place.clone()] {
                    expected.extend(&plain[own.clone()]);
                } else {
                    expected.resize(expected.len() + own.len(), 0);
                    lost += own.len() as u64;
                }
            }
        }
        let tail = [Tail::Marked, Tail::Open][rng.usize(..2)];
        let found = read_every_way(&whole, tail, rng);
        assert!(
            found == (expected, lost),
            "round {round}: {len} from {from} to {to}"
        );
    }
}

#[test]
fn a_cut_over_a_join_keeps_every_whole_block_and_is_never_clean() {
    let rng = &mut Rng::with_seed(12);
    let [(a, first, early), (b, second, late)] = [sample(1), sample(2)];
    for round in 0..100 {
        let (kept, resumed) = (rng.usize(1..13), rng.usize(..12));
        let end = (early[kept].0.start + [0, 50, 2000][rng.usize(..3)]).min(first.len());
        let start = late[resumed].0.start + [0, 20, 99][rng.usize(..3)];
        if (end, start) == (first.len(), 0) {
            continue;
        }
        let before = &a[..early[kept].1.start];
        let whole = late.iter().find(|block| block.0.start >= start).unwrap();
        let after = &b[whole.1.start..];
        let tail = [Tail::Marked, Tail::Open][round % 2];
        let (found, lost) = read_every_way(&[&first[..end], &second[start..]].concat(), tail, rng);
        let between = found[before.len()..].iter().take_while(|&&byte| byte == 0);
        let zeros = vec![0; lost as usize];
        let (between, at_end) = zeros.split_at(between.count());
        let expected = [before, between, after, at_end].concat();
        assert!(lost > 0 && found == expected, "round {round}");
    }
}

#[test]
fn bytes_that_are_in_no_block_show_as_zeros() {
    let (rng, (plain, packed, blocks)) = (&mut Rng::with_seed(13), sample(1));
    let (p, z, zeros) = (&plain[..], &packed[..], &vec![0; plain.len()][..]);
    let (front, back) = z.split_at(blocks[5].0.start);
    let cases = [
        (vec![z, p, z], vec![p, zeros, p]),
        (vec![p, z], vec![zeros, p]),
        (vec![z, p], vec![p, zeros]),
        (vec![z, &p[..9]], vec![p, &zeros[..9]]),
        (vec![front, p, back, z], vec![p, zeros, p]),
        (vec![front, p], vec![&p[..blocks[5].1.start], zeros]),
    ];
    for (number, (parts, expected)) in cases.iter().enumerate() {
        for tail in [Tail::Marked, Tail::Open] {
            let (found, lost) = read_every_way(&parts.concat(), tail, rng);
            assert!(found == expected.concat() && lost > 0, "case {number}");
        }
    }
}

#[test]
fn a_capture_with_a_ruined_start_and_no_end_is_still_known() {
    let (rng, (plain, packed, blocks)) = (&mut Rng::with_seed(14), sample(1));
    for start in [vec![0; 512], noise(rng, 20_000), plain[9..512].to_vec()] {
        let damaged = [&start, &packed[start.len()..packed.len() - HEADER_BYTES]].concat();
        assert!(sniff_file(&file_of(&damaged)).unwrap() == Packing::Compressed);
        let whole = blocks.iter().find(|block| block.0.start >= start.len());
        let (lost, mut piped) = (whole.unwrap().1.start, Vec::new());
        (Unpacking::new(Cursor::new(damaged)).read_to_end(&mut piped)).unwrap();
        assert!(piped == [&vec![0; lost], &plain[lost..], &[0; HEADER_BYTES]].concat());
    }
}

#[test]
fn plain_frames_are_known_without_waiting_and_the_search_has_an_end() {
    struct Stalled;
    impl Read for Stalled {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::WouldBlock.into())
        }
    }
    let plain = sample(1).0;
    let size = plain.len() / 1200;
    for sent in [&plain[..size], &plain[9..17 * size]] {
        assert!(sniff(&mut sent.chain(Stalled), &mut Vec::new()).unwrap() == Packing::Plain);
    }
    assert!(sniff(&mut io::repeat(0), &mut Vec::new()).unwrap() == Packing::Plain);
}
