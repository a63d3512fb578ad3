//! Decoding speed beside the vendor's crate, a bare CRC pass and memcpy. An argument keeps only
//! the rows whose name contains it.

mod c_api;
mod rust_api;

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Duration;

use c_api::CProgram;
use kdi_core::extract::{Kernel, Order};
use kdi_core::stream::HOST_CARRY_BYTES;
use kdi_peer::{Content, best_times, capture, vendor_walk};
use rust_api::{Arrays, CHUNK_BYTES, CHUNK_FRAMES, Output};

const IN_CACHE: usize = 256 << 10;
const IN_MEMORY: usize = 128 << 20;
const BY_CHANNEL: Order = Order::ChannelMajor {
    stride: CHUNK_FRAMES,
};

struct Case {
    name: String,
    content: Content,
    bytes: usize,
    read_bytes: usize,
    output: Output,
    /// One frame in this many has a flipped bit in its body.
    damage_every: Option<usize>,
    target: Option<f64>,
}

impl Case {
    fn new(content: Content, remark: &str) -> Self {
        let (name, output) = match content {
            Content::Digital => ("digital".to_owned(), Output::Digital),
            Content::Lanes(1) => ("1 lane".to_owned(), Output::I16(Order::Interleaved)),
            Content::Lanes(lanes) | Content::Mixed(lanes) => {
                (format!("{lanes} lanes"), Output::I16(Order::Interleaved))
            }
        };
        let name = name + remark;
        Self {
            name,
            content,
            bytes: IN_CACHE,
            read_bytes: usize::MAX,
            output,
            damage_every: None,
            target: None,
        }
    }

    fn run(&self, c_program: &CProgram) {
        let (mut bytes, frames) = capture(self.content, self.bytes);
        let frame_bytes = bytes.len() / frames;
        let mut intact = frames;
        if let Some(every) = self.damage_every {
            for frame in bytes.chunks_mut(frame_bytes).step_by(every) {
                frame[frame_bytes - 8] ^= 1;
                intact -= 1;
            }
        }
        let bytes = &bytes[..];
        let arrays = RefCell::new(Arrays::new());
        let mut copy = vec![0; CHUNK_BYTES];
        let max_frames = match (self.output, self.content) {
            (
                Output::I16(Order::Interleaved) | Output::F32(Order::Interleaved),
                Content::Lanes(lanes) | Content::Mixed(lanes),
            ) => CHUNK_FRAMES.min(CHUNK_BYTES / 64 / usize::from(lanes)),
            _ => CHUNK_FRAMES,
        };
        let &Self {
            read_bytes, output, ..
        } = self;
        let check = |frames| assert_eq!(frames, intact);
        let times = best_times(
            Duration::from_millis(if self.bytes > IN_CACHE { 6000 } else { 250 }),
            [
                &mut || check(vendor_walk(black_box(bytes))),
                &mut || {
                    check(arrays.borrow_mut().decode(
                        black_box(bytes),
                        read_bytes,
                        max_frames,
                        output,
                    ))
                },
                &mut || {
                    check(c_program.decode(
                        &mut arrays.borrow_mut(),
                        bytes,
                        read_bytes,
                        max_frames,
                        output,
                    ))
                },
                &mut || {
                    bytes
                        .chunks(frame_bytes)
                        .for_each(|frame| _ = black_box(crc32fast::hash(frame)))
                },
                &mut || {
                    for piece in bytes.chunks(copy.len()) {
                        black_box(&mut copy)[..piece.len()].copy_from_slice(piece);
                    }
                },
            ],
        );
        let [vendor, rust, c, crc, memcpy] = times.map(|seconds| seconds * 1e9 / frames as f64);
        let verdict = match self.target {
            Some(target) if vendor / rust.max(c) < target => format!("{target}x MISSED"),
            Some(target) => format!("{target}x"),
            None => String::new(),
        };
        println!(
            "| {} | {vendor:.0} | {rust:.1} | {c:.1} | {crc:.1} | {memcpy:.1} | {:.1}x | {:.1}x | {verdict} |",
            self.name,
            vendor / rust,
            vendor / c
        );
    }
}

fn cases() -> Vec<Case> {
    use Content::*;

    let aim = |target, case| Case {
        target: Some(target),
        ..case
    };
    let mut cases = vec![
        aim(45.0, Case::new(Lanes(32), ", in cache")),
        aim(
            25.0,
            Case {
                bytes: IN_MEMORY,
                ..Case::new(Lanes(32), ", 128 MiB")
            },
        ),
        aim(20.0, Case::new(Lanes(4), ", in cache")),
        aim(15.0, Case::new(Lanes(1), ", in cache")),
        aim(14.0, Case::new(Digital, ", in cache")),
    ];
    for lanes in [32, 7] {
        let case = |remark| Case::new(Lanes(lanes), remark);
        cases.extend([
            Case {
                output: Output::F32(Order::Interleaved),
                ..case(", f32")
            },
            Case {
                output: Output::I16(BY_CHANNEL),
                ..case(", channel-major")
            },
            Case {
                output: Output::F32(BY_CHANNEL),
                ..case(", channel-major f32")
            },
            Case {
                output: Output::I16(BY_CHANNEL),
                read_bytes: 16 << 10,
                target: Some(12.0),
                ..case(", channel-major, 16 KiB reads")
            },
            Case {
                read_bytes: 4096,
                ..case(", 4 KiB reads")
            },
            Case {
                read_bytes: 16,
                ..case(", 16-byte reads")
            },
            Case {
                damage_every: Some(10),
                ..case(", 1 in 10 damaged")
            },
            Case::new(Mixed(lanes), ", two sections"),
        ]);
    }
    let others = (2..32).filter(|&lanes| lanes != 4);
    cases.extend(others.map(|lanes| aim(15.0, Case::new(Lanes(lanes), ""))));
    cases
}

/// The worst input: nothing but anchors, each claiming as long a frame as a host accepts.
fn false_anchors() {
    let mut anchor = [0; 20];
    anchor[..6].copy_from_slice(b"KVDF\x02\x00");
    anchor[16..].copy_from_slice(&(HOST_CARRY_BYTES as u32 / 2).to_le_bytes());
    for megabytes in [1, 10] {
        let bytes = anchor.repeat(megabytes * 1_000_000 / anchor.len());
        let mut arrays = Arrays::new();
        let started = std::time::Instant::now();
        assert_eq!(arrays.decode(&bytes, 64 << 10, 1, Output::Digital), 0);
        let rate = megabytes as f64 / started.elapsed().as_secs_f64();
        println!("{megabytes} MB of false anchors: {rate:.1} MB/s");
    }
}

fn main() {
    let c_program = CProgram::build();
    let filter = std::env::args().nth(1).unwrap_or_default();
    println!(
        "Kernel: {}. Times are ns a frame.\n",
        Kernel::in_use().name()
    );
    println!("| input | vendor | Rust | C | CRC | memcpy | vendor / Rust | vendor / C | target |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    cases()
        .iter()
        .filter(|case| case.name.contains(&filter))
        .for_each(|case| case.run(&c_program));
    if "false anchors".contains(&filter) {
        println!();
        false_anchors();
    }
}
