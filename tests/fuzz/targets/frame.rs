//! One frame, as given and with its CRC repaired. An accepted frame survives re-encoding, a reject
//! points inside the frame, and the stream decoder gives the same verdict.
#![no_main]

use kdi::frame::{Frame, ParseError, Section, SectionSpec, Values, encode, seal};
use kdi::stream::{Decoder, Event};
use kdi::vectors::JsonLines;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    check(bytes);
    if let Some(words) = bytes.get(16..20) {
        let declared = 2 * u32::from_le_bytes(words.try_into().unwrap()) as usize;
        let mut repaired = bytes.to_vec();
        repaired.resize(declared.min(2 * bytes.len()), 0);
        seal(&mut repaired);
        check(&repaired);
    }
});

fn check(bytes: &[u8]) {
    let mut decoder = Decoder::new(vec![0; bytes.len().max(40)]).unwrap();
    let first = decoder.decode(&mut &bytes[..], 1);
    match Frame::parse(bytes) {
        Ok(frame) => {
            assert!(matches!(first, Some(Event::Frames(block)) if block.bytes() == frame.bytes()));
            survives_encoding(&frame);
            prints_as_json(&frame);
        }
        Err(ParseError::Rejected(reject)) => {
            assert!(reject.offset < bytes.len() as u64);
            // A stream steps over another format whose CRC fails, as its trailer may differ.
            let is_same = matches!(first, Some(Event::Reject(same)) if same == reject);
            assert!(is_same || bytes[4..6] != [2, 0]);
        }
        Err(ParseError::Incomplete { needed }) => assert!(needed > bytes.len()),
        Err(_) => assert!(!matches!(first, Some(Event::Frames(block)) if block.offset() == 0)),
    }
}

fn values(section: Section) -> Vec<u64> {
    let value = |at| {
        section
            .value(at / section.lanes(), at % section.lanes())
            .unwrap()
    };
    (0..section.rows() * section.lanes()).map(value).collect()
}

fn survives_encoding(frame: &Frame) {
    for section in frame.sections() {
        let lane_ids: Vec<u16> = section.lane_ids().map(|id| id.0).collect();
        let wide = values(section);
        let bits: Vec<u8> = wide.iter().map(|&value| value as u8).collect();
        let narrow: Vec<u16> = wide.iter().map(|&value| value as u16).collect();
        let middle: Vec<u32> = wide.iter().map(|&value| value as u32).collect();
        let spec = SectionSpec {
            kind: section.kind(),
            lane_ids: &lane_ids,
            rows: section.rows() as u16,
            cadence: section.cadence(),
            values: match section.element_bits() {
                1 => Values::Bits(&bits),
                16 => Values::U16(&narrow),
                32 => Values::U32(&middle),
                _ => Values::U64(&wide),
            },
        };
        let mut bytes = vec![0; frame.bytes().len()];
        encode(&frame.header(), [spec], &mut bytes).unwrap();
        let again = Frame::parse(&bytes).unwrap();
        assert_eq!(again.header(), frame.header());
        assert_eq!(values(again.section(section.kind()).unwrap()), wide);
    }
}

fn prints_as_json(frame: &Frame) {
    if frame
        .sections()
        .map(|section| section.rows())
        .sum::<usize>()
        > 200
    {
        return;
    }
    let mut text = Vec::new();
    let mut lines = JsonLines::new(&mut text);
    lines.write(frame).and_then(|()| lines.flush()).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&text).unwrap();
    for (index, section) in frame.sections().enumerate() {
        let rows = json["sections"][index]["values"].as_array().unwrap();
        let printed = rows.iter().flat_map(|row| row.as_array().unwrap());
        assert!(printed.eq(&values(section)));
    }
}
