use fastrand::Rng;

use super::super::tests::streams::{Maker, noise, unruly};
use super::*;

fn encoded(vectors: Vectors, plain: &[u8]) -> (Header, Vec<u8>) {
    let mut encoder = BlockEncoder {
        vectors,
        ..BlockEncoder::default()
    };
    (
        encoder.encode_unchecked(plain),
        encoder.block.split_off(HEADER_BYTES),
    )
}

fn decoded(vectors: Vectors, header: Header, body: &[u8]) -> Option<Vec<u8>> {
    let mut plain = vec![0xee; header.plain_bytes as usize];
    let mut decoder = BlockDecoder {
        vectors,
        ..BlockDecoder::default()
    };
    decoder.decode(header, body, &mut plain).map(|()| plain)
}

fn steady(lanes: u16, frames: usize) -> Vec<u8> {
    let mut plain = Vec::new();
    Maker::plain(1, lanes).add(frames, &mut plain);
    plain
}

/// Without the encoder's own check, which would hide a fault by storing the bytes as they are.
#[test]
fn every_byte_comes_back_and_simd_equals_portable() {
    let (mut plain_bytes, mut body_bytes) = (0, 0);
    for seed in 0..30 {
        let plain = unruly(seed, 1 + seed as usize % 20);
        let (header, body) = encoded(Vectors::Fastest, &plain);
        assert!(body == encoded(Vectors::Portable, &plain).1, "seed {seed}");
        for vectors in [Vectors::Fastest, Vectors::Portable] {
            assert!(
                decoded(vectors, header, &body).as_ref() == Some(&plain),
                "seed {seed}"
            );
        }
        (plain_bytes, body_bytes) = (plain_bytes + plain.len(), body_bytes + body.len());
    }
    assert!(
        body_bytes * 2 < plain_bytes,
        "{body_bytes} of {plain_bytes}"
    );
}

#[test]
fn any_number_of_frames_comes_back_from_one_encoder() {
    let all = steady(1, 2 * MAX_FRAMES + 20);
    let mut encoder = BlockEncoder::default();
    for frames in (0..70).chain([4096, 255, 256, 257, 4095, 4097, 8212, 17]) {
        let plain = &all[..frames * 136];
        let header = encoder.encode_unchecked(plain);
        let body = &encoder.block[HEADER_BYTES..];
        assert!(
            decoded(Vectors::Fastest, header, body).as_deref() == Some(plain),
            "{frames}"
        );
        assert!(
            body == encoded(Vectors::Fastest, plain).1,
            "{frames} depend on the block before"
        );
    }
}

/// As when two contacts are shorted. The weight that they need is more than a byte holds.
#[test]
fn channels_that_repeat_their_neighbours_come_back() {
    for (seed, gain) in [1.0, -1.0, 1.4, 3.0].into_iter().enumerate() {
        let mut plain = steady(1, 40 + 100 * seed);
        for frame in plain.chunks_mut(136) {
            let codes = frame[58..].as_chunks_mut().0;
            let first = (u16::from_le_bytes(codes[0]) ^ 0x8000).cast_signed();
            let twin = ((f32::from(first) * gain) as i16).cast_unsigned() ^ 0x8000;
            codes[1..32].fill(twin.to_le_bytes());
            crate::frame::seal(frame);
        }
        let (header, body) = encoded(Vectors::Fastest, &plain);
        assert!(
            decoded(Vectors::Fastest, header, &body) == Some(plain),
            "{gain}"
        );
    }
}

#[test]
fn a_block_that_decodes_to_other_bytes_is_stored_as_it_is() {
    let (plain, mut encoder) = (steady(2, 300), BlockEncoder::default());
    assert!((encoder.encode(&plain).body_bytes as usize) < plain.len() / 2);
    let mut other = plain.clone();
    other[5000] ^= 1;
    let header = encoder.encode_unchecked(&plain);
    let header = encoder.keep_if_right(header, &other);
    assert_eq!(encoder.block[HEADER_BYTES + 1..], other);
    assert_eq!(
        decoded(Vectors::Fastest, header, &encoder.block[HEADER_BYTES..]),
        Some(other)
    );
}

#[test]
fn a_panic_in_the_codec_or_its_check_stores_the_block_as_it_is() {
    let (plain, mut encoder) = (steady(2, 300), BlockEncoder::default());
    let faults: [fn(&mut BlockEncoder, &[u8]) -> Header; 2] = [
        |_, _| panic!("a fault in the codec"),
        |encoder, plain| {
            let header = encoder.encode_unchecked(plain);
            encoder.block.clear();
            header
        },
    ];
    for fault in faults {
        let header = encoder.encode_by(fault, &plain);
        let body = &encoder.block[HEADER_BYTES..];
        assert!(body[1..] == plain);
        assert!(decoded(Vectors::Fastest, header, body).unwrap() == plain);
        assert!((encoder.encode(&plain).body_bytes as usize) < plain.len() / 2);
    }
}

#[test]
fn noise_is_stored_as_it_is() {
    let plain = noise(&mut Rng::with_seed(1), 100_000);
    assert_eq!(BlockEncoder::default().encode(&plain).body_bytes, 100_001);
}

#[test]
fn every_flipped_bit_is_noticed() {
    let (header, mut body) = encoded(Vectors::Fastest, &steady(1, 20));
    for bit in (0..body.len() * 8).step_by(3) {
        body[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(decoded(Vectors::Fastest, header, &body), None, "bit {bit}");
        body[bit / 8] ^= 1 << (bit % 8);
    }
}

/// Checksums stop damage but not forgery, so here they are made to hold.
#[test]
fn forged_bodies_give_the_original_or_nothing_on_every_cpu() {
    let mut rng = Rng::with_seed(2);
    for seed in 0..16 {
        let plain = if seed % 2 == 0 {
            steady(1, 40 + seed * 7)
        } else {
            unruly(seed as u64, 1)
        };
        let (header, body) = encoded(Vectors::Fastest, &plain);
        let head_bytes = header.head_bytes as usize;
        let head = Head::parse(header, &body[..head_bytes]).unwrap();
        let lanes = Vec::from_iter(head.sets.iter().flat_map(|set| set.lanes.clone()));
        for _ in 0..40 {
            let mut forged = body.clone();
            let reach = [head_bytes.min(120), head_bytes + 480, body.len()][rng.usize(..3)];
            let at = rng.usize(..reach.min(body.len() - head.rest.0.len()));
            forged[at] = [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)];
            for lane in &lanes {
                let crc = |body: &[u8]| {
                    crc32fast::hash(&body[head_bytes..][lane.bytes.clone()]).to_le_bytes()
                };
                let (place, new) = (
                    memchr::memmem::find(&body, &crc(&body)).unwrap(),
                    crc(&forged),
                );
                forged[place..place + 4].copy_from_slice(&new);
            }
            let header = Header {
                head_crc: crc32fast::hash(&forged[..head_bytes]),
                ..header
            };
            let result = decoded(Vectors::Fastest, header, &forged);
            assert!(result == decoded(Vectors::Portable, header, &forged));
            assert!(result.is_none_or(|result| result == plain || !head.rest.0.is_empty()));
        }
    }
}

#[cfg(target_arch = "aarch64")]
#[test]
fn aarch64_compresses_with_neon() {
    struct Name;
    impl vector::Job for Name {
        type Output = &'static str;

        fn run<V: vector::Vector>(self) -> &'static str {
            std::any::type_name::<V>()
        }
    }
    assert!(Vectors::Fastest.run(Name).ends_with("Neon"));
}
