//! The stream decoder, at read sizes that the fuzzer chooses. The result does not depend on them,
//! no intact frame is lost, every byte is accounted for, and the kernels match the plain accessors.
#![no_main]

use kdi::extract::{self, Order};
use kdi::frame::{Frame, ParseError, Reject, RejectReason};
use kdi::stream::{Block, Continuity, Counters, Decoder, Event};
use kdi_fuzz::{Stream, reads};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;

/// The most that a frame can begin before the end of the one before.
const SHARED: usize = 3;

fuzz_target!(|bytes: &[u8]| {
    let _ = check(&mut Unstructured::new(bytes));
});

fn check(choices: &mut Unstructured) -> Result<()> {
    let (sizes, max_frames, carry): ([u16; 3], u8, u16) = choices.arbitrary()?;
    let carry = 40 + usize::from(carry) % 8192;
    let Stream { bytes, intact, .. } = Stream::choose(choices)?;
    let whole = decode(&bytes, [&bytes[..]].into_iter(), carry, usize::MAX);
    assert_eq!(
        whole,
        decode(&bytes, reads(&bytes, &sizes), carry, max_frames.into())
    );

    for at in intact {
        let fits = Frame::parse(&bytes[at..]).unwrap().bytes().len() <= carry;
        let is_delivered = whole.frames.iter().any(|(offset, _)| *offset == at as u64);
        // A CRC that holds proves a length, so a frame inside another is that one's data.
        let is_enclosed = || {
            (0..at).any(|start| {
                proven_length(&bytes[start..]).is_some_and(|length| start + length > at + SHARED)
            })
        };
        assert!(is_delivered == fits || is_enclosed(), "the frame at {at}");
    }
    Ok(())
}

fn proven_length(bytes: &[u8]) -> Option<usize> {
    match Frame::parse(bytes) {
        Err(ParseError::NoAnchor | ParseError::Incomplete { .. }) => None,
        Err(ParseError::Rejected(reject)) if leaves_length_in_doubt(reject) => None,
        _ => Some(declared_length(bytes)),
    }
}

fn leaves_length_in_doubt(reject: Reject) -> bool {
    matches!(
        reject.reason,
        RejectReason::CrcErr | RejectReason::BadLength
    )
}

fn declared_length(frame: &[u8]) -> usize {
    2 * u32::from_le_bytes(frame[16..20].try_into().unwrap()) as usize
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    frames: Vec<(u64, Continuity)>,
    rejects: Vec<Reject>,
    counters: Counters,
    /// The bytes that the events so far cover.
    covered: u64,
}

fn decode<'a>(
    all: &[u8],
    reads: impl Iterator<Item = &'a [u8]>,
    carry: usize,
    max_frames: usize,
) -> Outcome {
    let mut decoder = Decoder::new(vec![0; carry]).unwrap();
    let mut outcome = Outcome::default();
    for read in reads {
        // Its own allocation, so that the sanitizer sees a kernel that reads past the end.
        let read = read.to_vec();
        let mut input = &read[..];
        while let Some(event) = decoder.decode(&mut input, max_frames) {
            outcome.note(all, event);
        }
        assert!(input.is_empty());
    }
    while let Some(event) = decoder.finish() {
        outcome.note(all, event);
    }
    outcome.counters = *decoder.counters();
    assert_eq!(
        outcome.covered + outcome.counters.tail_bytes,
        all.len() as u64
    );
    assert_eq!(outcome.counters.frames, outcome.frames.len() as u64);
    outcome
}

impl Outcome {
    fn note(&mut self, all: &[u8], event: Event) {
        let (offset, bytes) = match event {
            Event::Frames(block) => {
                let (mut offset, mut continuity) = (block.offset(), block.continuity());
                for frame in block.frames() {
                    assert_eq!(
                        Frame::parse(&all[offset as usize..]).unwrap().bytes(),
                        frame.bytes()
                    );
                    self.frames.push((offset, std::mem::take(&mut continuity)));
                    offset += frame.bytes().len() as u64;
                }
                check_extraction(&block);
                (block.offset(), block.bytes().len() as u64)
            }
            Event::Reject(reject) => {
                self.rejects.push(reject);
                let frame = &all[reject.frame_offset as usize..];
                let bytes = if leaves_length_in_doubt(reject) {
                    0
                } else {
                    declared_length(frame)
                };
                (reject.frame_offset, bytes as u64)
            }
            Event::Skipped { offset, bytes } | Event::UnknownFormat { offset, bytes, .. } => {
                (offset, bytes)
            }
        };
        let shared = &all[offset as usize..self.covered as usize];
        assert!(b"KVDF"[..SHARED].starts_with(shared));
        self.covered = self.covered.max(offset + bytes);
    }
}

fn check_extraction(block: &Block) {
    let frames = block.len();
    let mut words = vec![0; frames];
    if extract::digital(block, &mut words).is_ok() {
        assert!(
            block
                .frames()
                .map(|frame| frame.adio_dig().unwrap().word())
                .eq(words)
        );
    }
    let Ok(first) = block.first().rhd_matrix() else {
        return assert!(extract::amplifier_i16(block, Order::Interleaved, &mut []).is_err());
    };
    let channels = first.channels();
    let (mut codes, mut scaled) = (vec![0; frames * channels], vec![0.0; frames * channels]);
    let (mut columns, mut scaled_columns) = (codes.clone(), scaled.clone());
    let by_channel = Order::ChannelMajor { stride: frames };
    extract::amplifier_i16(block, Order::Interleaved, &mut codes).unwrap();
    extract::amplifier_i16(block, by_channel, &mut columns).unwrap();
    extract::amplifier_f32(block, Order::Interleaved, 0.5, &mut scaled).unwrap();
    extract::amplifier_f32(block, by_channel, 0.5, &mut scaled_columns).unwrap();
    for (index, frame) in block.frames().enumerate() {
        let matrix = frame.rhd_matrix().unwrap();
        // A different fifth of the channels in each frame keeps the target quick.
        for channel in (frame.timestamp() as usize / 3375 % 5..channels).step_by(5) {
            let code = matrix.sample(channel).unwrap();
            let (row_major, column_major) = (index * channels + channel, channel * frames + index);
            assert_eq!([codes[row_major], columns[column_major]], [code; 2]);
            assert_eq!(
                [scaled[row_major], scaled_columns[column_major]],
                [f32::from(code) * 0.5; 2]
            );
        }
    }
}
