use kdi_core::frame::{Cadence, Header, Kind, Reject, SectionSpec, Values, encode};
use kdi_core::stream::{Continuity, Counters, Decoder, Event};

pub const PERIOD: u64 = 3375;
pub const CADENCE: Cadence = Cadence::new(PERIOD as u32, 1).unwrap();

pub fn at(timestamp: u64) -> Header {
    Header {
        timestamp,
        ..Header::default()
    }
}

pub fn encoded(header: Header, sections: &[SectionSpec]) -> Vec<u8> {
    let mut bytes = vec![0xee; 16384];
    let len = encode(&header, sections.iter().copied(), &mut bytes).unwrap();
    bytes.truncate(len);
    bytes
}

pub fn rhd_section<'a>(lane_ids: &'a [u16], codes: &'a [u16]) -> SectionSpec<'a> {
    SectionSpec {
        kind: Kind::RHD_MATRIX,
        lane_ids,
        rows: 35,
        cadence: CADENCE,
        values: Values::U16(codes),
    }
}

pub fn digital_section<'a>(lane_ids: &'a [u16], levels: &'a [u8]) -> SectionSpec<'a> {
    SectionSpec {
        kind: Kind::ADIO_DIG,
        lane_ids,
        rows: 1,
        cadence: CADENCE,
        values: Values::Bits(levels),
    }
}

/// The code in row `r` of the lane at position `l` is `0x8000 + 100 * l + r`.
pub fn rhd_frame(header: Header, lanes: u16) -> Vec<u8> {
    let lane_ids: Vec<u16> = (0..lanes).collect();
    let codes: Vec<u16> = (0..35 * lanes)
        .map(|at| 0x8000 + 100 * (at % lanes) + at / lanes)
        .collect();
    encoded(header, &[rhd_section(&lane_ids, &codes)])
}

pub fn steady_frames(count: u64, lanes: u16) -> Vec<Vec<u8>> {
    (0..count)
        .map(|index| rhd_frame(at(index * PERIOD), lanes))
        .collect()
}

/// All that a decoder reported, in a form that does not show where blocks ended.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub frames: Vec<Vec<u8>>,
    pub offsets: Vec<u64>,
    pub continuity: Vec<Continuity>,
    pub rejects: Vec<Reject>,
    pub skipped: Vec<(u64, u64)>,
    pub unknown_formats: Vec<(u64, u16)>,
    pub counters: Counters,
}

impl Report {
    pub fn note(&mut self, event: Event) {
        match event {
            Event::Frames(block) => {
                let mut rest = Some(block);
                while let Some((Some(one), others)) = rest.map(|block| block.split_at(1)) {
                    self.frames.push(one.first().bytes().to_vec());
                    self.offsets.push(one.offset());
                    self.continuity.push(one.continuity());
                    rest = others;
                }
            }
            Event::Reject(reject) => self.rejects.push(reject),
            Event::Skipped { offset, bytes } => self.skipped.push((offset, bytes)),
            Event::UnknownFormat { offset, format, .. } => {
                self.unknown_formats.push((offset, format))
            }
        }
    }
}

pub fn decode_reads(
    mut bytes: &[u8],
    carry: usize,
    mut read_size: impl FnMut() -> usize,
) -> Report {
    let mut decoder = Decoder::new(vec![0; carry]).unwrap();
    let mut report = Report::default();
    while !bytes.is_empty() {
        let mut read = bytes.split_off(..read_size().min(bytes.len())).unwrap();
        while let Some(event) = decoder.decode(&mut read, usize::MAX) {
            report.note(event);
        }
        assert!(read.is_empty());
    }
    while let Some(event) = decoder.finish() {
        report.note(event);
    }
    Report {
        counters: *decoder.counters(),
        ..report
    }
}

/// Decodes in one read, and checks that single bytes give the same.
pub fn decode(bytes: &[u8]) -> Report {
    let whole = decode_reads(bytes, 8192, || usize::MAX);
    assert_eq!(whole, decode_reads(bytes, 8192, || 1));
    whole
}
