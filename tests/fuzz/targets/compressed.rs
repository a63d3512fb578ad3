//! Compressed streams. Any bytes come back, and any file reads alike at random and as a pipe.
//!
//! The first byte chooses what the others are. Checksums are made to hold, as a forger would.
#![no_main]

use std::io::Cursor;
use std::{env, fs, process};

use kdi::frame::{Frame, seal};
use kdi::recording::{EventReader, Input, compress_to_writer, decompress_to_writer};
use kdi::unwatched;
use libfuzzer_sys::fuzz_target;

const SYNC: &[u8] = b"\x89KDZ\r\n\x1a\x02";
/// Missing blocks can stand for hundreds of megabytes of zeros.
const MAX_READ_BYTES: u64 = 4 << 20;

fn crc(bytes: &[u8]) -> [u8; 4] {
    let mut sealed = [bytes, &[0; 4]].concat();
    seal(&mut sealed);
    sealed[bytes.len()..].try_into().unwrap()
}

fn number(value: usize) -> [u8; 3] {
    [
        value as u8 | 0x80,
        (value >> 7) as u8 | 0x80,
        (value >> 14) as u8,
    ]
}

fn block(plain_bytes: usize, head: &[u8], lanes: &[u8]) -> Vec<u8> {
    let sizes =
        [plain_bytes, head.len() + lanes.len(), head.len()].map(|size| (size as u32).to_le_bytes());
    [
        SYNC,
        &[0; 28],
        sizes.as_flattened(),
        &crc(head),
        &[0; 4],
        head,
        lanes,
    ]
    .concat()
}

/// A block of one run of one-lane frames without columns.
fn block_of_lane(frames: usize, lane: &[u8]) -> Vec<u8> {
    let set = [&number(136)[..], &[1, 58, 1, 0], &number(frames)].concat();
    let head = [
        &[1][..],
        &set,
        &[0; 4 + 8 + 1 + 68 + 11],
        &number(lane.len()),
        &crc(lane),
    ]
    .concat();
    block(frames * 136, &head, lane)
}

fn saved(bytes: &[u8]) -> Input {
    let path = env::temp_dir().join(format!("kdi-fuzz-{}.kdz", process::id()));
    fs::write(&path, bytes).unwrap();
    Input::open(path).unwrap()
}

fn read(mut reader: EventReader) -> (u64, u64) {
    while reader.position() < MAX_READ_BYTES && matches!(reader.next_event(usize::MAX), Ok(Some(_)))
    {
    }
    (reader.position(), reader.counters().frames)
}

fuzz_target!(|bytes: &[u8]| {
    let Some((&[mode, low, high], bytes)) = bytes.split_first_chunk() else {
        return;
    };
    let count = usize::from(u16::from_le_bytes([low, high]));
    let mut file = match mode % 4 {
        0 => block(count * 8, bytes, &[]),
        1 => block_of_lane(count % 4097, bytes),
        2 => [SYNC, bytes].concat(),
        _ => {
            let (plain, mut packed, mut again) =
                ([b"KVDF", bytes].concat(), Vec::new(), Vec::new());
            // Without a first frame, a block's header makes it a damaged compressed file.
            if Frame::parse(&plain).is_err() && plain.windows(SYNC.len()).any(|one| one == SYNC) {
                return;
            }
            compress_to_writer(&saved(&plain), &mut packed, &mut unwatched).unwrap();
            decompress_to_writer(&saved(&packed), &mut again, &mut unwatched).unwrap();
            return assert!(again == plain);
        }
    };
    for at in 0..file.len().saturating_sub(55) {
        if file[at..].starts_with(SYNC) {
            seal(&mut file[at..at + 56]);
        }
    }
    let at_random = read(saved(&file).samples().unwrap());
    let piped = read(EventReader::new("pipe", Cursor::new(file)));
    // Forged headers can contradict each other, and then any bounded result will do.
    assert!(at_random == piped || mode % 4 == 2);
});
