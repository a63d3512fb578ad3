//! The signals that the simulator emits, as pure functions of the seed and the frame number.

use std::f64::consts::TAU;
use std::ops::Range;

use super::SimOptions;
use super::artifacts::{Artifacts, LaneFaults};
use super::faults::FrameFaults;
use super::firing::{Firing, SPIKE_FRAMES, TROUGH};
use super::grid::Grid;
use super::pipe::Run;
use super::playback::Playback;
use super::ttl::{self, TICKS_PER_MS};
use crate::contract::{Rate, Stream};
use crate::frame::Cadence;

pub(super) const LANES: usize = 32;
pub(super) const CHANNELS: usize = 32;
/// An `rhd_matrix` body with every lane: the lagging aux row, the amplifiers, then two aux rows.
pub(super) type Matrix = [[u16; LANES]; CHANNELS + 3];

const NOISE_STARTS: usize = 1 << 16;
const WAVE_STEPS: usize = 4096;

/// What a simulated board emits, known in advance.
///
/// Frames are numbered from 0 at each start of the stream, dropped ones included. A lane is named
/// by its bit in the lane mask, and has the lane id `lane / 4 * 16 + lane % 4`.
///
/// Hum and bursts depend on the rate, and evoked spikes on when the run began. For those, use
/// [`for_run`](Self::for_run).
#[derive(Clone)]
pub struct Truth {
    seed: u64,
    /// Each frame takes 1,024 values from its own place, so the noise does not repeat in time.
    noise: Vec<i16>,
    wave: Vec<i16>,
    spike: [i16; SPIKE_FRAMES as usize],
    playback: Option<Playback>,
    firing: Firing,
    artifacts: Artifacts,
    pub(super) lane_faults: LaneFaults,
    faults: [FrameFaults; Stream::COUNT],
    grid: Grid,
}

/// One simulated spike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct TrueSpike {
    /// The frame that holds the trough.
    pub frame: u64,
    /// The lane's bit in the lane mask.
    pub lane: usize,
    /// The amplifier channel, 0 to 31.
    pub channel: usize,
}

/// One edge at a TTL jack. It shows in the digital stream only if the line is an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct TtlEdge {
    /// The timestamp of the first digital frame with the new level, before the 48-bit wrap.
    pub tick: u64,
    /// The line's bit in the digital word, from 0 to 15. Bit 0 is line 1.
    pub line: u8,
    /// Whether the line goes high.
    pub rising: bool,
}

impl Truth {
    pub(super) fn new(options: &SimOptions) -> Self {
        let seed = mix(options.seed, 0);
        // The sum of two uniform values has a deviation of 52 codes, or 10 µV.
        let noise = (0..(NOISE_STARTS + LANES * CHANNELS) as u64)
            .map(|index| mix(!seed, index))
            .map(|bits| (bits & 127) as i16 - (bits >> 7 & 127) as i16);
        let wave = (0..WAVE_STEPS).map(|step| (TAU * step as f64 / WAVE_STEPS as f64).sin());
        let bump = |frame: usize, at: usize, width: f64| {
            (-((frame as f64 - at as f64) / width).powi(2)).exp()
        };
        let spike = |frame| 0.25 * bump(frame, 27, 8.0) - bump(frame, TROUGH as usize, 4.5);
        let fixed = |fraction: f64| (fraction * 32767.0).round() as i16;
        let mut firing = Firing {
            seed,
            burst: options.burst,
            evoked: options.evoked,
        };
        let mut lane_faults = options.lane_faults;
        if let Some(playback) = &options.playback {
            firing.burst.0 = 0;
            lane_faults.dead |= playback.unused_lanes();
        }
        let (ticks, frames) = Rate::DEFAULT.board_period();
        Self {
            seed,
            noise: noise.collect(),
            wave: wave.map(fixed).collect(),
            spike: std::array::from_fn(|frame| fixed(spike(frame))),
            playback: options.playback.clone(),
            firing,
            artifacts: options.artifacts.clone(),
            lane_faults,
            faults: [(&options.samples, 1), (&options.digital, 2)].map(|(faults, salt)| {
                FrameFaults {
                    seed: mix(options.seed, salt),
                    wild_by: options.wild_by,
                    ..faults.clone()
                }
            }),
            grid: Grid {
                first_frame: 0,
                first_tick: options.start_tick,
                cadence: Cadence::new(ticks, frames).expect("a rate's period is not zero"),
            },
        }
    }

    /// The truth about one run of the samples stream, from [`runs`](super::Simulator::runs).
    pub fn for_run(&self, run: &Run) -> Self {
        let grid = Grid {
            first_frame: 0,
            first_tick: run.first_tick,
            cadence: run.cadence.unwrap_or(self.grid.cadence),
        };
        Self {
            grid,
            ..self.clone()
        }
    }

    pub(super) fn faults(&self, stream: Stream) -> &FrameFaults {
        &self.faults[stream as usize]
    }

    /// Whether the options drop or damage this frame. A full buffer may drop others.
    pub fn is_lost(&self, stream: Stream, frame: u64) -> bool {
        self.faults(stream).drops(frame) || self.faults(stream).corrupts(frame)
    }

    /// One amplifier sample, as a signed code. [`Truth::amplifiers`] is faster for whole frames.
    ///
    /// # Panics
    /// If `lane` or `channel` is above 31.
    pub fn amplifier(&self, lane: usize, channel: usize, frame: u64) -> i16 {
        signed(self.matrix(frame)[1..=CHANNELS][channel][lane])
    }

    /// The signed amplifier codes of `frames` for the lane mask `lanes`, interleaved as a host
    /// delivers them: frame by frame, then lane by lane, then channel by channel.
    pub fn amplifiers(&self, lanes: u32, frames: Range<u64>) -> Vec<i16> {
        let mut samples = Vec::new();
        for frame in frames {
            let matrix = self.matrix(frame);
            for lane in lanes_in(lanes) {
                samples.extend(matrix[1..=CHANNELS].iter().map(|row| signed(row[lane])));
            }
        }
        samples
    }

    /// All 35 rows of a frame as they go on the wire, each with all 32 lanes.
    pub fn matrix(&self, frame: u64) -> [[u16; 32]; 35] {
        let mut matrix = [[0; LANES]; CHANNELS + 3];
        self.fill(frame, self.grid, self.lane_faults, &mut matrix);
        matrix
    }

    pub(super) fn fill(&self, frame: u64, grid: Grid, lanes: LaneFaults, matrix: &mut Matrix) {
        match &self.playback {
            Some(playback) => playback.fill(frame, &mut matrix[1..=CHANNELS]),
            None => self.fill_background(frame, matrix),
        }
        self.firing.for_each(grid, frame..frame + 1, |spike| {
            let age = (frame + TROUGH).wrapping_sub(spike.frame);
            if age < SPIKE_FRAMES {
                let height = 1000 + 16 * spike.channel as i16;
                let sample = &mut matrix[1 + spike.channel][spike.lane];
                *sample = sample.saturating_add_signed(scale(self.spike[age as usize], height));
            }
        });
        self.artifacts.add(self.seed, frame, grid.cadence, matrix);
        // The aux ADC is a ramp, which shows that its row lags by one frame.
        let ramp = u16::from(frame.wrapping_sub(1) as u8);
        matrix[0] = std::array::from_fn(|lane| 0x4000 + 256 * lane as u16 + ramp);
        matrix[33] = std::array::from_fn(|lane| 30_000 + lane as u16);
        matrix[34] = std::array::from_fn(|lane| 44_100 + lane as u16);
        lanes.apply(matrix);
    }

    fn fill_background(&self, frame: u64, matrix: &mut Matrix) {
        let start = mix(self.seed, frame) as usize % NOISE_STARTS;
        let (noise, _) = self.noise[start..].as_chunks::<LANES>();
        let heights: [i16; LANES] = std::array::from_fn(|lane| 512 + 20 * lane as i16);
        for (channel, (row, noise)) in matrix[1..=CHANNELS].iter_mut().zip(noise).enumerate() {
            // The wave's frequency names the channel, and its height names the lane.
            let step = (frame as usize).wrapping_mul(channel + 2) / 8 % WAVE_STEPS;
            let wave = self.wave[step];
            *row = std::array::from_fn(|lane| {
                (scale(wave, heights[lane]).wrapping_add(noise[lane]) as u16) ^ 0x8000
            });
        }
    }

    /// The spikes whose trough lies in `frames`, on the live lanes of the mask, in time order.
    /// Those of a channel that is flat or saturated are listed, though they do not show.
    pub fn spikes(&self, lanes: u32, frames: Range<u64>) -> Vec<TrueSpike> {
        let live = lanes & !self.lane_faults.dead;
        let mut spikes = Vec::new();
        self.firing.for_each(self.grid, frames.clone(), |spike| {
            if frames.contains(&spike.frame) && live >> spike.lane & 1 == 1 {
                spikes.push(spike);
            }
        });
        spikes.sort_by_key(|spike| spike.frame);
        spikes
    }

    /// The levels at the 16 TTL jacks at `tick` on the timebase. Bit 0 is line 1.
    pub fn ttl_levels(&self, tick: u64) -> u16 {
        ttl::levels(tick)
    }

    /// The edges at the TTL jacks within `ticks`, in time order.
    pub fn ttl_edges(&self, ticks: Range<u64>) -> Vec<TtlEdge> {
        let mut edges = Vec::new();
        for ms in ticks.start.div_ceil(TICKS_PER_MS)..ticks.end.div_ceil(TICKS_PER_MS) {
            let tick = ms * TICKS_PER_MS;
            let levels = self.ttl_levels(tick);
            let changed = levels ^ self.ttl_levels(tick.saturating_sub(1));
            edges.extend(lanes_in(changed.into()).map(|line| TtlEdge {
                tick,
                line: line as u8,
                rising: levels >> line & 1 == 1,
            }));
        }
        edges
    }
}

/// The positions of the set bits, ascending.
pub(super) fn lanes_in(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Random bits that depend on nothing but their arguments (SplitMix64).
pub(super) fn mix(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A table value times half of `height`, in the form that compiles to one vector multiply.
fn scale(fraction: i16, height: i16) -> i16 {
    ((i32::from(fraction) * i32::from(height)) >> 16) as i16
}

fn signed(code: u16) -> i16 {
    (code ^ 0x8000) as i16
}
