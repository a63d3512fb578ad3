//! What spoils a signal: hum, shared noise, bad channels and bad lanes.

use std::f64::consts::TAU;

use super::truth::{CHANNELS, Matrix, lanes_in, mix};
use crate::frame::{Cadence, RhdMatrix};

const ZERO: u16 = 0x8000;
const NOISY_MICROVOLTS: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub enum ChannelFault {
    Noisy,
    Flat,
    Saturated,
}

#[derive(Clone, Debug, Default)]
pub struct Artifacts {
    /// Hertz and microvolts.
    pub hum: Option<(f64, f64)>,
    pub shared_microvolts: f64,
    /// Each with its index, `32 * lane + channel`.
    pub bad_channels: Vec<(usize, ChannelFault)>,
}

impl Artifacts {
    pub fn add(&self, seed: u64, frame: u64, cadence: Cadence, matrix: &mut Matrix) {
        let rows = &mut matrix[1..=CHANNELS];
        if self.hum.is_some() || self.shared_microvolts > 0.0 {
            let hum = self.hum.map_or(0.0, |(hertz, microvolts)| {
                let phase = TAU * (hertz * frame as f64 / cadence.rate_hz()).fract();
                microvolts * (phase.sin() + 0.1 * (3.0 * phase).sin())
            });
            let shared = self.shared_microvolts * unit_noise(seed ^ 0x5a, frame);
            for (channel, row) in rows.iter_mut().enumerate() {
                // Electrodes pick up hum unequally, so a reference does not remove it all.
                let offset = codes(shared + hum * (1.0 - channel as f64 / 128.0));
                *row = row.map(|code| code.saturating_add_signed(offset));
            }
        }
        for &(index, fault) in &self.bad_channels {
            let code = &mut rows[index % CHANNELS][index / CHANNELS];
            *code = match fault {
                ChannelFault::Noisy => {
                    let noise = unit_noise(mix(seed, !(index as u64)), frame);
                    code.saturating_add_signed(codes(NOISY_MICROVOLTS * noise))
                }
                ChannelFault::Flat => ZERO,
                ChannelFault::Saturated => u16::MAX,
            };
        }
    }
}

/// Masks of the lanes that do not carry their signal as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LaneFaults {
    /// No chip answers.
    pub dead: u32,
    /// MISO is sampled a bit early, which shifts every code right.
    pub half_scale: u32,
    /// Odd lanes that repeat the lane before them.
    pub repeating: u32,
}

impl LaneFaults {
    pub fn apply(self, matrix: &mut Matrix) {
        for lane in lanes_in(self.repeating) {
            matrix.iter_mut().for_each(|row| row[lane] = row[lane - 1]);
        }
        for lane in lanes_in(self.half_scale) {
            matrix.iter_mut().for_each(|row| row[lane] >>= 1);
        }
        for lane in lanes_in(self.dead) {
            let rail = if lane % 2 == 0 { 0xffff } else { 0 };
            matrix.iter_mut().for_each(|row| row[lane] = rail);
        }
    }
}

/// Nearly Gaussian, with a deviation of 1: the sum of four uniform values.
fn unit_noise(seed: u64, frame: u64) -> f64 {
    let bits = mix(seed, frame);
    let sum: u64 = (0..4).map(|part| bits >> (16 * part) & 0xffff).sum();
    (sum as f64 / 65_535.0 - 2.0) * 3.0_f64.sqrt()
}

fn codes(microvolts: f64) -> i16 {
    (microvolts / RhdMatrix::AMPLIFIER_MICROVOLTS).round() as i16
}
