use fastrand::Rng;
use kdi_core::frame::*;

use crate::support::*;

#[test]
fn any_frame_survives_encoding_and_decoding() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2000 {
        let header = Header {
            timestamp: rng.u64(..TIMESTAMP_MODULUS),
            flags: Flags(rng.u16(..8)),
            run_id: rng.u16(..),
            layout: rng.u16(..),
            contract_rev: rng.u16(..),
            desc_words: rng.u16(8..14),
        };
        let lane_ids: Vec<u16> = (0..40).map(|lane| lane * 100 + rng.u16(..100)).collect();
        let longs: Vec<u64> = (0..200).map(|_| rng.u64(..)).collect();
        let bits: Vec<u8> = longs.iter().map(|&value| value as u8 & 1).collect();
        let shorts: Vec<u16> = longs.iter().map(|&value| value as u16).collect();
        let words: Vec<u32> = longs.iter().map(|&value| value as u32).collect();
        let (specs, widths): (Vec<_>, Vec<_>) = (0..rng.usize(..4))
            .map(|_| {
                let (lanes, rows) = (rng.usize(..=40), rng.u16(..=5));
                let count = lanes * usize::from(rows);
                let (values, width) = match rng.u8(..4) {
                    0 => (Values::Bits(&bits[..count]), 1),
                    1 => (Values::U16(&shorts[..count]), 16),
                    2 => (Values::U32(&words[..count]), 32),
                    _ => (Values::U64(&longs[..count]), 64),
                };
                let cadence = Cadence::new(rng.u32(1..), rng.u16(1..)).unwrap();
                let kind = Kind(rng.u8(..));
                (
                    SectionSpec {
                        kind,
                        lane_ids: &lane_ids[..lanes],
                        rows,
                        cadence,
                        values,
                    },
                    width,
                )
            })
            .unzip();

        let bytes = encoded(header, &specs);
        let frame = Frame::parse(&bytes).unwrap();
        assert_eq!((frame.header(), frame.bytes()), (header, &bytes[..]));
        assert_eq!(frame.sections().count(), specs.len());
        for ((section, spec), width) in frame.sections().zip(&specs).zip(widths) {
            assert_eq!(
                (section.kind(), section.cadence()),
                (spec.kind, spec.cadence)
            );
            assert_eq!(
                (section.rows(), section.element_bits()),
                (spec.rows.into(), width)
            );
            assert!(
                section
                    .lane_ids()
                    .map(|id| id.0)
                    .eq(spec.lane_ids.iter().copied())
            );
            let lanes = section.lanes();
            for (at, value) in longs[..lanes * section.rows()].iter().enumerate() {
                assert_eq!(
                    section.value(at / lanes, at % lanes),
                    Some(value & u64::MAX >> (64 - width))
                );
            }
            assert_eq!(
                (section.value(section.rows(), 0), section.value(0, lanes)),
                (None, None)
            );
        }
    }
}

#[test]
fn each_broken_rule_is_named_with_its_offset() {
    use RejectReason::*;

    // Three lanes: the descriptor is at 32, the lane ids at 48, and the body at 56.
    let good = rhd_frame(at(0), 3);
    let cases: [(&[(usize, u8)], _, u64); 16] = [
        (&[(16, 137)], BadLength, 16),
        (&[(16, 16)], BadLength, 16),
        (&[(15, 1)], TimestampTop16, 8),
        (&[(6, 8)], ReservedBits, 6),
        (&[(30, 7)], DescWords, 30),
        (&[(22, 30)], HdrWordsFits, 22),
        (&[(22, 136)], HdrWordsFits, 22),
        (&[(22, 24)], HdrWordsFits, 22),
        (&[(24, 2)], HdrWordsFits, 22),
        (&[(33, 1)], ReservedBits, 33),
        (&[(47, 1)], ReservedBits, 46),
        (&[(40, 0), (41, 0)], TickSane, 40),
        (&[(44, 0)], TickSane, 44),
        (&[(38, 104)], SectionWords, 38),
        (&[(52, 1)], LaneIds, 52),
        (&[(36, 36), (38, 108)], BodyFitsFrame, 38),
    ];
    for (changes, reason, offset) in cases {
        let mut bytes = good.clone();
        changes.iter().for_each(|&(at, value)| bytes[at] = value);
        seal(&mut bytes);
        let reject = Reject {
            reason,
            frame_offset: 0,
            offset,
        };
        assert_eq!(
            Frame::parse(&bytes),
            Err(ParseError::Rejected(reject)),
            "{changes:?}"
        );
    }

    let mut bytes = good.clone();
    bytes[100] ^= 1;
    let reject = Reject {
        reason: CrcErr,
        frame_offset: 0,
        offset: 268,
    };
    assert_eq!(Frame::parse(&bytes), Err(ParseError::Rejected(reject)));
    assert_eq!(
        Frame::parse(&good[..100]),
        Err(ParseError::Incomplete { needed: 272 })
    );
    assert_eq!(Frame::parse(&good[1..]), Err(ParseError::NoAnchor));
}

#[test]
fn the_trailer_is_the_iso_hdlc_crc() {
    let mut bytes = *b"123456789....";
    seal(&mut bytes);
    assert_eq!(bytes[9..], 0xcbf4_3926u32.to_le_bytes());
}

#[test]
fn a_higher_contract_rev_and_a_wider_descriptor_are_accepted() {
    let mut bytes = rhd_frame(
        Header {
            contract_rev: 99,
            desc_words: 12,
            ..at(0)
        },
        2,
    );
    bytes[48..56].fill(0xff);
    seal(&mut bytes);
    assert_eq!(
        Frame::parse(&bytes)
            .unwrap()
            .rhd_matrix()
            .unwrap()
            .sample(32),
        Some(101)
    );
}

#[test]
fn rhd_rows_are_rotated_by_one_and_offset_binary() {
    let bytes = rhd_frame(at(0), 2);
    let matrix = Frame::parse(&bytes).unwrap().rhd_matrix().unwrap();
    let samples = [0, 31, 32, 63, 64].map(|channel| matrix.sample(channel));
    assert_eq!(samples, [Some(1), Some(32), Some(101), Some(132), None]);
    let aux = Aux {
        temperature: 0x8000 + 133,
        supply: 0x8000 + 134,
        previous_adc: 0x8000 + 100,
    };
    assert_eq!((matrix.aux(1), matrix.aux(2)), (Some(aux), None));
}

#[test]
fn typed_views_never_guess() {
    let line = digital_section(&[0x1000], &[1]);
    let twice = encoded(at(0), &[line, line]);
    let twice = Frame::parse(&twice).unwrap();
    assert_eq!(twice.adio_dig().unwrap_err(), ShapeError::AmbiguousKind);
    assert_eq!(twice.rhd_matrix().unwrap_err(), ShapeError::Missing);

    let lines: Vec<u16> = (0..17).collect();
    let two_rows = SectionSpec {
        rows: 2,
        ..rhd_section(&[0], &[1, 2])
    };
    let misshapen = encoded(at(0), &[two_rows, digital_section(&lines, &[0; 17])]);
    let misshapen = Frame::parse(&misshapen).unwrap();
    assert_eq!(misshapen.rhd_matrix().unwrap_err(), ShapeError::BodyShape);
    assert_eq!(misshapen.adio_dig().unwrap_err(), ShapeError::BodyShape);
}

#[test]
fn the_encoder_refuses_what_it_cannot_make() {
    let attempt = |section, room| encode(&at(0), [section], &mut vec![0; room]);
    assert_eq!(
        attempt(rhd_section(&[0], &[0; 34]), 999),
        Err(EncodeError::BodyShape)
    );
    assert_eq!(
        attempt(rhd_section(&[0], &[0; 35]), 135),
        Err(EncodeError::BufferTooSmall { needed: 136 })
    );
    let unsorted = attempt(digital_section(&[2, 1], &[0, 0]), 999);
    assert!(matches!(
        unsorted,
        Err(EncodeError::Invalid(Reject {
            reason: RejectReason::LaneIds,
            ..
        }))
    ));
    let codes = vec![0; 80_000];
    let huge = SectionSpec {
        rows: 40_000,
        ..rhd_section(&[0, 1], &codes)
    };
    assert_eq!(attempt(huge, 999_999), Err(EncodeError::TooLarge));
}

#[test]
fn lane_ids_resolve_to_slot_and_unit() {
    let place = |id| (LaneId(id).source(), LaneId(id).slot(), LaneId(id).unit());
    assert_eq!(place(0x0073), (Some(LaneSource::Rhd), 7, 3));
    assert_eq!(place(0x1011), (Some(LaneSource::AdioDigital), 1, 1));
    assert_eq!(place(0x2020), (Some(LaneSource::AdioAnalog), 2, 0));
    assert_eq!(LaneId(0x3000).source(), None);
}

#[test]
fn bursts_round_up_to_whole_usb_reads() {
    assert_eq!([1, 4, 32].map(RhdMatrix::frame_bytes), [136, 344, 2360]);
    assert_eq!(AdioDig::frame_bytes(16), 88);
    assert_eq!(
        [1, 2, 3].map(|frames| aligned_burst(frames, 136)),
        [Some(2), Some(2), Some(4)]
    );
    assert_eq!(aligned_burst(3, 272), Some(3));
    assert_eq!(
        (aligned_burst(65_535, 88), aligned_burst(65_535, 64)),
        (None, Some(65_535))
    );
}
