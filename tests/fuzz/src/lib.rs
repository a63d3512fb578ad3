//! What several targets share.

use kdi::frame::{
    Cadence, Flags, Header, Kind, SectionSpec, TIMESTAMP_MODULUS, Values, encode, seal,
};
use kdi::spikes::{FileError, Format, Sorting, SpikeFile};
use libfuzzer_sys::arbitrary::{Result, Unstructured};

/// The bytes of a stream, and where the frames that nothing touched begin.
#[derive(Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    pub intact: Vec<usize>,
    timestamp: u64,
}

impl Stream {
    /// Runs of good frames, with damaged frames, announcements and noise between them.
    pub fn choose(choices: &mut Unstructured) -> Result<Self> {
        let mut stream = Self::default();
        while !choices.is_empty() && stream.bytes.len() < 24_000 {
            let lanes = choices.int_in_range(0..=33)?;
            match choices.int_in_range(0..=7)? {
                0 | 1 => {
                    for _ in 0..choices.int_in_range(1..=2 + 80 / (lanes + 1))? {
                        stream.intact.push(stream.bytes.len());
                        let frame = stream.frame(lanes, Flags::NONE);
                        stream.bytes.extend(frame);
                    }
                }
                2 => stream.timestamp = choices.arbitrary()?,
                3 => stream.bytes.extend(choices.arbitrary::<&[u8]>()?),
                4 => {
                    let frame = stream.frame(lanes, Flags(choices.int_in_range(0..=7)?));
                    stream
                        .bytes
                        .extend(&frame[..choices.int_in_range(1..=frame.len())?]);
                }
                7 => {
                    // A CRC that ends like the start of a magic, whole or without that byte.
                    let mut frame = stream.frame(lanes, Flags::NONE);
                    let at = frame.len() - 6;
                    for filler in 0..=u16::MAX {
                        frame[at..at + 2].copy_from_slice(&filler.to_le_bytes());
                        seal(&mut frame);
                        if frame.ends_with(b"K") {
                            break;
                        }
                    }
                    frame.truncate(frame.len() - choices.int_in_range(0..=1)?);
                    stream.bytes.extend(frame);
                }
                kind => {
                    let mut frame = stream.frame(lanes, Flags::NONE);
                    for _ in 0..choices.int_in_range(1..=3)? {
                        let at = choices.choose_index(frame.len())?;
                        frame[at] ^= choices.arbitrary::<u8>()?;
                    }
                    if kind == 6 {
                        seal(&mut frame);
                    }
                    stream.bytes.extend(frame);
                }
            }
        }
        Ok(stream)
    }

    /// The next frame: samples, or digital levels if `lanes` is 0.
    fn frame(&mut self, lanes: usize, flags: Flags) -> Vec<u8> {
        self.timestamp = self.timestamp.wrapping_add(3375) % TIMESTAMP_MODULUS;
        let lane_ids: Vec<u16> = (0..33).collect();
        let code = |index| (index as u16).wrapping_mul(40503) ^ self.timestamp as u16;
        let codes: Vec<u16> = (0..35 * lanes).map(code).collect();
        let levels: [u8; 16] = std::array::from_fn(|line| (self.timestamp >> line & 1) as u8);
        let (kind, lanes, rows, values) = match lanes {
            0 => (Kind::ADIO_DIG, 16, 1, Values::Bits(&levels)),
            _ => (Kind::RHD_MATRIX, lanes, 35, Values::U16(&codes)),
        };
        let cadence = Cadence::new(3375, 1).unwrap();
        let section = SectionSpec {
            kind,
            lane_ids: &lane_ids[..lanes],
            rows,
            cadence,
            values,
        };
        let header = Header {
            timestamp: self.timestamp,
            flags,
            ..Header::default()
        };
        let mut frame = vec![0; 80 + 72 * lanes];
        let length = encode(&header, [section], &mut frame).unwrap();
        frame.truncate(length);
        frame
    }
}

/// A folder for the files of this process.
pub fn scratch() -> std::path::PathBuf {
    let folder = std::env::temp_dir().join(format!("kdi-fuzz-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Divides `bytes` into reads whose sizes, less one, cycle through `sizes`.
pub fn reads<'a>(mut bytes: &'a [u8], sizes: &'a [u16]) -> impl Iterator<Item = &'a [u8]> {
    sizes.iter().cycle().map_while(move |&size| {
        let read = bytes.split_off(..bytes.len().min(usize::from(size) + 1))?;
        (!read.is_empty()).then_some(read)
    })
}

/// Reads a spike file. If it is accepted, its spikes come back the same from its own format and
/// from CSV, or the writer refuses them before its first byte.
pub fn check_spike_file(bytes: &[u8], format: Format) {
    let file = match SpikeFile::from_bytes(bytes, format, None) {
        Err(FileError::Population(names)) => {
            SpikeFile::from_bytes(bytes, format, names.first().map(String::as_str))
        }
        other => other,
    };
    let Ok(SpikeFile { mut train, .. }) = file else {
        return;
    };
    assert!(train.spikes.iter().all(|spike| spike.time.is_finite()));
    for format in [format, Format::Csv] {
        let mut written = Vec::new();
        if train
            .write_to(&mut written, format, Sorting::ByTime)
            .is_err()
        {
            assert!(written.is_empty() && format != Format::Csv);
            continue;
        }
        let again = SpikeFile::from_bytes(&written, format, None).unwrap().train;
        assert_eq!(
            (&again.spikes, again.units.name()),
            (&train.spikes, train.units.name())
        );
    }
}
