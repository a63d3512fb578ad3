//! The job through the Rust API: verify every frame, and extract its samples and timestamp.

use std::hint::black_box;

use kdi_core::extract::{self, Order};
use kdi_core::stream::{Block, Decoder, Event, HOST_CARRY_BYTES};

/// The caller's arrays hold this many bytes of `i16`, or this many frames of channel-major output.
/// Each block overwrites the one before.
pub const CHUNK_BYTES: usize = 64 << 10;
pub const CHUNK_FRAMES: usize = 256;

#[derive(Clone, Copy)]
pub enum Output {
    I16(Order),
    F32(Order),
    Digital,
}

pub struct Arrays {
    pub carry: Vec<u8>,
    pub codes: Vec<i16>,
    pub volts: Vec<f32>,
    pub words: Vec<u16>,
    pub timestamps: Vec<u64>,
}

impl Arrays {
    pub fn new() -> Self {
        Self {
            carry: vec![0; HOST_CARRY_BYTES],
            codes: vec![0; CHUNK_FRAMES * 1024],
            volts: vec![0.0; CHUNK_FRAMES * 1024],
            words: vec![0; CHUNK_FRAMES],
            timestamps: vec![0; CHUNK_FRAMES],
        }
    }

    /// Returns the number of frames.
    pub fn decode(
        &mut self,
        bytes: &[u8],
        read_bytes: usize,
        max_frames: usize,
        output: Output,
    ) -> usize {
        let mut decoder = Decoder::new(&mut self.carry[..]).expect("the carry is large");
        let mut take = |block: Block| {
            match output {
                Output::I16(order) => extract::amplifier_i16(&block, order, &mut self.codes),
                Output::F32(order) => extract::amplifier_f32(&block, order, 0.195, &mut self.volts),
                Output::Digital => extract::digital(&block, &mut self.words),
            }
            .and_then(|()| extract::timestamps(&block, &mut self.timestamps))
            .expect("the arrays are large");
            black_box((&self.codes, &self.volts, &self.words, &self.timestamps));
        };
        for mut read in bytes.chunks(read_bytes) {
            while let Some(event) = decoder.decode(&mut read, max_frames) {
                if let Event::Frames(block) = event {
                    take(block);
                }
            }
        }
        while let Some(event) = decoder.finish() {
            if let Event::Frames(block) = event {
                take(block);
            }
        }
        decoder.counters().frames as usize
    }
}
