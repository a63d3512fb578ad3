//! Each kernel against its portable twin, and the portable one against the typed view.

use std::vec;
use std::vec::Vec;

use fastrand::Rng;

use crate::extract::Order;
use crate::extract::samples::{Sample, Samples};
use crate::frame::{Cadence, Header, Kind, RhdMatrix, SectionSpec, Values, encode};
use crate::stream::{Block, Decoder, Event};

/// Random frames, `misalignment` bytes into a buffer that ends with the last of them.
fn capture(rng: &mut Rng, lanes: u16, frames: u64, misalignment: usize) -> Vec<u8> {
    let lane_ids: Vec<u16> = (0..lanes).collect();
    let frame_bytes = RhdMatrix::frame_bytes(lanes);
    let mut bytes = vec![0; misalignment + frames as usize * frame_bytes];
    for (index, frame) in (0..).zip(bytes[misalignment..].chunks_mut(frame_bytes)) {
        let codes: Vec<u16> = (0..lanes * 35).map(|_| rng.u16(..)).collect();
        let section = SectionSpec {
            kind: Kind::RHD_MATRIX,
            lane_ids: &lane_ids,
            rows: 35,
            cadence: Cadence::new(3375, 1).unwrap(),
            values: Values::U16(&codes),
        };
        encode(
            &Header {
                timestamp: index * 3375,
                ..Header::default()
            },
            [section],
            frame,
        )
        .unwrap();
    }
    bytes
}

fn assert_kernels_agree<T>(block: &Block, order: Order, untouched: T, shift: usize)
where
    T: Sample + Copy + PartialEq + core::fmt::Debug,
{
    let channels = block.first().rhd_matrix().unwrap().channels();
    let mut expected = vec![untouched; shift + channels * (block.len() + 3) + 32];
    let (mut portable, mut fast) = (expected.clone(), expected.clone());
    for (index, frame) in block.frames().enumerate() {
        let matrix = frame.rhd_matrix().unwrap();
        for channel in 0..channels {
            let at = match order {
                Order::Interleaved => index * channels + channel,
                Order::ChannelMajor { stride } => channel * stride + index,
            };
            expected[shift + at] = T::from_signed(matrix.sample(channel).unwrap(), 0.195);
        }
    }
    Samples::new(block, order, 0.195, &mut portable[shift..])
        .unwrap()
        .extract_portably();
    Samples::new(block, order, 0.195, &mut fast[shift..])
        .unwrap()
        .extract();
    assert!(
        portable == expected,
        "portable: {channels} channels, {order:?}"
    );
    assert!(fast == portable, "SIMD: {channels} channels, {order:?}");
}

#[test]
fn simd_equals_portable_at_every_lane_count_and_alignment() {
    let mut rng = Rng::with_seed(1);
    for lanes in 0..=41 {
        for misalignment in 0..32 {
            let frames = 1 + (misalignment as u64 + u64::from(lanes)) % 32;
            let bytes = capture(&mut rng, lanes, frames, misalignment);
            let mut decoder = Decoder::new([0; 4096]).unwrap();
            let Some(Event::Frames(block)) = decoder.decode(&mut &bytes[misalignment..], 32) else {
                panic!("no frames");
            };
            assert_eq!(block.len() as u64, frames);
            let stride = block.len() + rng.usize(0..=3);
            for order in [Order::Interleaved, Order::ChannelMajor { stride }] {
                assert_kernels_agree(&block, order, 12345i16, rng.usize(0..16));
                assert_kernels_agree(&block, order, 1e9f32, rng.usize(0..8));
            }
        }
    }
}

#[cfg(all(feature = "std", target_arch = "aarch64"))]
#[test]
fn aarch64_uses_neon() {
    assert_eq!(super::Kernel::in_use(), super::Kernel::Neon);
}

#[cfg(all(feature = "std", target_arch = "x86_64"))]
#[test]
fn the_clmul_kernels_catch_a_flipped_bit_in_any_byte() {
    use super::clmul::count;
    use crate::frame::{Frame, SoftwareCrc};
    use crate::stream::repeat::Repeats;

    let mut rng = Rng::with_seed(2);
    for lanes in 0..=33 {
        let misalignment = rng.usize(0..32);
        let mut bytes = capture(&mut rng, lanes, 4, misalignment);
        let frame_bytes = RhdMatrix::frame_bytes(lanes);
        let (first, following) = bytes[misalignment..].split_at_mut(frame_bytes);
        let first = Frame::parse(first).unwrap();
        let assert_count = |following: &[u8], expected| {
            let one_period = first.cadence().unwrap().one_period();
            let repeats = Repeats {
                first,
                following,
                limit: 9,
                one_period,
            };
            assert_eq!(repeats.count_portably(&mut SoftwareCrc), expected);
            let kernels = [
                count::<true>(&repeats, usize::MAX),
                count::<false>(&repeats, usize::MAX),
            ];
            assert!(
                kernels.into_iter().flatten().all(|count| count == expected),
                "{lanes} lanes"
            );
        };
        assert_count(following, 3);
        for at in frame_bytes..2 * frame_bytes {
            let bit = 1 << rng.u8(0..8);
            following[at] ^= bit;
            assert_count(following, 1);
            following[at] ^= bit;
        }
    }
}
