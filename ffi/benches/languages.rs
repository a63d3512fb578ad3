//! What decoding and acquiring cost through C and C++, beside the Rust API. Run `run.sh`, which
//! builds their loops against `libkdi.so`.
//!
//! Acquiring is from a replay, because the simulator would cost more than all that is measured.
#![allow(unsafe_code)]

use std::env;
use std::error::Error;
use std::ffi::{CString, c_char};
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kdi::extract::{Order, amplifier_i16};
use kdi::frame::{Cadence, Header, Kind, RhdMatrix, SectionSpec, Values, encode};
use kdi::stream::{Decoder, Event, HOST_CARRY_BYTES};
use kdi::{Device, Settings, Stream};
use libloading::Library;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 101;
const CAPTURE_BYTES: usize = 16 << 20;

/// Lanes, bytes in a read, and the most frames in a block.
const DECODING: [(u16, usize, usize); 5] = [
    (32, 256 << 10, 32),
    (7, 256 << 10, 128),
    (4, 256 << 10, 128),
    (1, 256 << 10, 128),
    (4, 1024, 128),
];
/// Lanes, and frames in a chunk.
const ACQUIRING: [(u16, usize); 4] = [(32, 256), (4, 256), (4, 30), (4, 1)];

struct Loops {
    decode: unsafe extern "C" fn(*const u8, usize, usize, usize, *mut i16, usize) -> usize,
    acquire: unsafe extern "C" fn(*const c_char, *mut i16, usize) -> usize,
    library: Library,
}

impl Loops {
    fn load(path: &Path) -> Result<Self> {
        // SAFETY: `run.sh` builds it from the files beside this one, which have these signatures.
        unsafe {
            let library = Library::new(path)?;
            Ok(Self {
                decode: *library.get("decode")?,
                acquire: *library.get("acquire")?,
                library,
            })
        }
    }
}

fn main() -> Result<()> {
    let Some(built) = env::var_os("KDI_LOOPS").map(PathBuf::from) else {
        println!("skipped: this one is run by ffi/benches/run.sh");
        return Ok(());
    };
    let foreign = [
        Loops::load(&built.join("loops_c.so"))?,
        Loops::load(&built.join("loops_cpp.so"))?,
    ];
    // SAFETY: `loops.c` has this signature.
    let clock: extern "C" fn() -> f64 = unsafe { *foreign[0].library.get("cpu_seconds")? };
    println!("CPU time a frame, as medians of {ROUNDS} rounds. The target is 1.05x.\n");
    println!("| work | Rust | C | C++ |\n|---|---|---|---|");

    for (lanes, read_size, max_frames) in DECODING {
        let (bytes, frames) = capture(lanes)?;
        let mut out = samples(lanes, max_frames);
        let mut carry = vec![0; HOST_CARRY_BYTES];
        let name = format!("decode, {lanes}-lane frames, {read_size} B a read");
        race(&name, frames, clock, &foreign, |loops| {
            let Some(loops) = loops else {
                return decode(&bytes, read_size, max_frames, &mut carry, &mut out);
            };
            let (input, room) = (bytes.as_ptr(), out.as_mut_ptr());
            // SAFETY: each buffer goes with its size.
            Ok(unsafe {
                (loops.decode)(input, bytes.len(), read_size, max_frames, room, out.len())
            })
        })?;
    }

    let path = built.join("loops.kdi");
    let link = format!("replay:{}", path.display());
    let c_link = CString::new(link.as_str())?;
    for (lanes, chunk_frames) in ACQUIRING {
        let (bytes, frames) = capture(lanes)?;
        std::fs::write(&path, bytes)?;
        let mut out = samples(lanes, chunk_frames);
        let name = format!("acquire, {lanes}-lane frames, {chunk_frames} a chunk");
        race(&name, frames, clock, &foreign, |loops| match loops {
            None => acquire(&link, &mut out),
            Some(loops) => {
                // SAFETY: the string ends in a NUL, and the buffer goes with its size.
                Ok(unsafe { (loops.acquire)(c_link.as_ptr(), out.as_mut_ptr(), out.len()) })
            }
        })?;
    }
    Ok(std::fs::remove_file(path)?)
}

/// The three take turns, so that a busy moment cannot fall on one alone. `None` stands for Rust.
fn race(
    name: &str,
    frames: usize,
    clock: extern "C" fn() -> f64,
    [c, cpp]: &[Loops; 2],
    mut run: impl FnMut(Option<&Loops>) -> Result<usize>,
) -> Result<()> {
    let mut rounds = [[0.0; 3]; ROUNDS];
    for round in &mut rounds {
        for (time, loops) in round.iter_mut().zip([None, Some(c), Some(cpp)]) {
            let start = clock();
            assert_eq!(run(loops)?, frames);
            *time = (clock() - start) * 1e9 / frames as f64;
        }
    }
    let median = |figure: fn([f64; 3]) -> f64| {
        let mut figures = rounds.map(figure);
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    println!(
        "| {name} | {:.1} ns | {:.2}x | {:.2}x |",
        median(|[rust, ..]| rust),
        median(|[rust, c, _]| c / rust),
        median(|[rust, _, cpp]| cpp / rust),
    );
    Ok(())
}

fn decode(
    bytes: &[u8],
    read_size: usize,
    max_frames: usize,
    carry: &mut [u8],
    out: &mut [i16],
) -> Result<usize> {
    let mut decoder = Decoder::new(carry)?;
    let mut frames = 0;
    for mut input in bytes.chunks(read_size) {
        while let Some(Event::Frames(block)) = decoder.decode(&mut input, max_frames) {
            amplifier_i16(&block, Order::Interleaved, black_box(out))?;
            frames += block.len();
        }
    }
    Ok(frames)
}

fn acquire(link: &str, out: &mut [i16]) -> Result<usize> {
    let device = Device::open(link)?;
    let mut reader = device.start(Stream::Samples, &Settings::default())?;
    let mut frames = 0;
    while let Some(chunk) = reader.read_i16(black_box(out), Duration::from_secs(10))? {
        frames += chunk.frames;
    }
    Ok(frames)
}

fn samples(lanes: u16, frames: usize) -> Vec<i16> {
    vec![0; usize::from(lanes) * RhdMatrix::CHANNELS_PER_LANE * frames]
}

/// A clean stream, and its number of frames.
fn capture(lanes: u16) -> Result<(Vec<u8>, usize)> {
    let frame_bytes = RhdMatrix::frame_bytes(lanes);
    let frames = CAPTURE_BYTES / frame_bytes;
    let section = SectionSpec {
        kind: Kind::RHD_MATRIX,
        lane_ids: &Vec::from_iter(0..lanes),
        rows: RhdMatrix::ROWS as u16,
        cadence: Cadence::new(3375, 1).ok_or("no cadence")?,
        values: Values::U16(&Vec::from_iter(0..lanes * RhdMatrix::ROWS as u16)),
    };
    let mut bytes = vec![0; frames * frame_bytes];
    for (frame, timestamp) in bytes.chunks_mut(frame_bytes).zip((0..).step_by(3375)) {
        encode(
            &Header {
                timestamp,
                ..Header::default()
            },
            [section],
            frame,
        )?;
    }
    Ok((bytes, frames))
}
