//! Our frame validator against the vendor's, on frames mutated behind a repaired CRC.

use std::collections::BTreeMap;

use fastrand::Rng;
use kdi_core::frame::{
    Cadence, Flags, Frame, Header, Kind, ParseError, RejectReason, SectionSpec, Values, encode,
    seal,
};
use kdi_core::stream::{Decoder, Event};
use vendor::codec;

const CASES: usize = 100_000;
const FRAME_WORDS_AT: usize = 16;

/// A valid frame of up to three sections, of any kind, shape and width.
fn valid_frame(rng: &mut Rng, header: &Header) -> Vec<u8> {
    let bits: Vec<u8> = (0..800).map(|_| rng.u8(..2)).collect();
    let wide: Vec<u64> = (0..800).map(|_| rng.u64(..)).collect();
    let middle: Vec<u32> = wide.iter().map(|&value| value as u32).collect();
    let narrow: Vec<u16> = wide.iter().map(|&value| value as u16).collect();
    let ids: Vec<u16> = (0..24).map(|lane| lane * 16 + rng.u16(..16)).collect();
    let sections: Vec<_> = (0..rng.usize(..4))
        .map(|_| {
            let (lanes, rows) = (rng.usize(..20), rng.choice([0, 1, 1, 2, 3, 35]).unwrap());
            let count = lanes * usize::from(rows);
            SectionSpec {
                kind: rng
                    .choice([Kind::RHD_MATRIX, Kind::ADIO_DIG, Kind(0x90)])
                    .unwrap(),
                lane_ids: &ids[rng.usize(..4)..][..lanes],
                rows,
                cadence: Cadence::new(rng.u32(1..20_000), rng.u16(1..4)).unwrap(),
                values: match rng.u8(..4) {
                    0 => Values::Bits(&bits[..count]),
                    1 => Values::U16(&narrow[..count]),
                    2 => Values::U32(&middle[..count]),
                    _ => Values::U64(&wide[..count]),
                },
            }
        })
        .collect();
    let mut frame = vec![0; 20_000];
    let length = encode(header, sections, &mut frame).unwrap();
    frame.truncate(length);
    frame
}

/// Changes up to three words, mostly of the header, and leaves the magic and the format alone.
fn mutate(rng: &mut Rng, valid: &[u8]) -> Vec<u8> {
    let header_words = Frame::parse(valid).unwrap().header_bytes() / 2;
    let mut frame = valid.to_vec();
    let words = frame.as_chunks_mut().0;
    for _ in 0..rng.usize(1..=3) {
        let end = if rng.u8(..8) == 0 {
            words.len()
        } else {
            header_words
        };
        let word = &mut words[rng.usize(3..end)];
        let old = u16::from_le_bytes(*word);
        let new = match rng.u8(..5) {
            0 => old ^ 1 << rng.u8(..16),
            1 => old.wrapping_add_signed(rng.i16(-2..=2)),
            2 => old.wrapping_add_signed(4 * rng.i16(-3..=3)),
            3 => rng.choice([0, 0, 1, 0x8000, 0xffff]).unwrap(),
            _ => rng.u16(..),
        };
        *word = new.to_le_bytes();
    }
    // The trailer goes where the new length puts it, so that the CRC hides no later rule.
    let declared = 2 * u32::from_le_bytes(*frame[FRAME_WORDS_AT..].first_chunk().unwrap()) as usize;
    if (40..1 << 18).contains(&declared) {
        frame.resize(declared, 0);
    }
    seal(&mut frame);
    if rng.u8(..50) == 0 {
        *frame.last_mut().unwrap() ^= 1;
    }
    frame
}

/// The vendor's variant names are the contract's tokens in camel case.
fn same_reason(ours: RejectReason, theirs: codec::Reject) -> bool {
    format!("{theirs:?}").to_lowercase() == ours.token().replace('_', "")
}

fn same_contents(ours: &Frame, theirs: &codec::Frame) -> bool {
    let (a, b) = (ours.header(), theirs.header());
    let same_section = |(a, b): (kdi_core::frame::Section, codec::Section)| {
        let shape = b.desc();
        let same_row = |row| {
            (0..shape.n_lanes)
                .all(|lane| a.value(row as usize, lane.into()) == b.element(row, lane))
        };
        (a.kind().0, a.rows(), a.element_bits())
            == (shape.kind, shape.rows.into(), shape.element_bits)
            && (a.cadence().tick_num(), a.cadence().tick_den()) == b.cadence()
            && a.lane_ids().map(|id| id.0).eq(b.lane_ids())
            && (0..shape.rows).all(same_row)
    };
    (a.timestamp, a.flags.0, a.run_id, a.layout) == (b.timestamp, b.flags.0, b.run_id, b.layout)
        && (a.contract_rev, a.desc_words) == (b.contract_rev, b.desc_words)
        && ours.bytes() == theirs.bytes()
        && ours.sections().len() == theirs.sections().count()
        && ours.sections().zip(theirs.sections()).all(same_section)
}

#[test]
fn mutated_frames_get_the_same_verdict_token_and_values() {
    let mut rng = Rng::with_seed(2);
    let mut verdicts = BTreeMap::<&str, usize>::new();
    let mut valid = Vec::new();
    for case in 0..CASES {
        if case % 20 == 0 {
            let header = Header {
                timestamp: rng.u64(..1 << 48),
                flags: Flags(rng.u16(..8)),
                desc_words: rng.choice([8, 8, 9, 12]).unwrap(),
                ..Header::default()
            };
            valid = valid_frame(&mut rng, &header);
        }
        let bytes = mutate(&mut rng, &valid);
        let (ours, theirs) = (Frame::parse(&bytes), codec::Frame::parse(&bytes));
        let reason = match ours {
            Ok(_) => None,
            Err(ParseError::Rejected(reject)) => Some(reject.reason),
            // These bytes are all that there is, so the stream decoder would say `bad_length` too.
            Err(ParseError::Incomplete { .. }) => Some(RejectReason::BadLength),
            Err(other) => panic!("case {case}: {other}"),
        };
        let agree = match (&ours, reason, &theirs) {
            (Ok(ours), _, Ok(theirs)) => same_contents(ours, theirs),
            (_, Some(reason), Err(theirs)) => same_reason(reason, theirs.reason),
            _ => false,
        };
        assert!(
            agree,
            "case {case}: ours {reason:?}, theirs {:?}, on {:02x?}",
            theirs.err(),
            &bytes[..bytes.len().min(160)]
        );
        *verdicts
            .entry(reason.map_or("accepted", RejectReason::token))
            .or_default() += 1;
    }
    println!("{verdicts:#?}");
    // Acceptance, and every token but `first_of_run_dup`, which takes two frames.
    assert_eq!(verdicts.len(), RejectReason::ALL.len());
    assert!(verdicts.values().all(|&count| count >= 200));
}

#[test]
fn repeated_announcements_get_the_same_verdict() {
    let mut rng = Rng::with_seed(3);
    let mut rejected = 0;
    for _ in 0..2000 {
        let mut bytes = Vec::new();
        let mut run_id = 0;
        for _ in 0..3 {
            run_id += u16::from(rng.u8(..4) == 0);
            let flags = Flags(rng.u16(..2));
            let header = Header {
                timestamp: rng.u64(..3),
                flags,
                run_id,
                ..Header::default()
            };
            let mut frame = [0; 40];
            encode(&header, [], &mut frame).unwrap();
            bytes.extend(frame);
        }
        let headers: Vec<_> = codec::Walk::new(&bytes)
            .map(|frame| *frame.unwrap().header())
            .collect();
        let theirs = codec::check_run_announcements(&headers).err();

        let (mut decoder, mut input, mut ours) = (Decoder::new([0; 40]).unwrap(), &bytes[..], None);
        while let Some(event) = decoder.decode(&mut input, 1) {
            if let Event::Reject(reject) = event {
                ours = Some(reject.reason);
            }
        }
        assert_eq!(ours.is_some(), theirs.is_some(), "{headers:?}");
        assert!(
            ours.zip(theirs)
                .is_none_or(|(ours, theirs)| same_reason(ours, theirs))
        );
        rejected += usize::from(ours.is_some());
    }
    assert!((100..1900).contains(&rejected));
}
