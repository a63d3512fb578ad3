//! Measures each amplifier channel: valid frames of dead data look clean to every other check.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use serde::Serialize;

use super::detect::{Detector, Settings};
use super::hum::{Hum, HumMeter};
use super::shards::{Shards, Task};
use super::sums::{Sums, WINDOW_FRAMES};
use crate::error::Error;
use crate::frame::{LaneId, RhdMatrix, TICKS_PER_SECOND, ticks_between};
use crate::signal::{Channel, Origin, Samples, Source};
use crate::simd::{self, GROUP, cores};

/// The most different lanes that are measured. An instrument has 32.
const MAX_LANES: usize = 1024;
/// A live electrode never holds one code this long.
const FLAT_SECONDS: f64 = 1.0;
/// A channel is saturated if at least one sample in this many is at a rail.
const SATURATED_ONE_IN: u64 = 1000;
/// A channel is noisy at so many times the median channel's noise, or at so many microvolts.
const NOISY_TIMES: f64 = 3.0;
const NOISY_MICROVOLTS: f64 = 50.0;
/// The mean of a channel whose codes are halved.
const HALF_SCALE_CODES: std::ops::Range<f64> = -18_432.0..-14_336.0;
/// The detector is asked for the noise this often.
const NOISE_SECONDS: f64 = 0.5;
/// At least so many windows a second, so that their sums still show the hum.
const WINDOWS_HZ: f64 = 450.0;

/// What one amplifier channel held, over every valid frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChannelReport {
    /// Its name in exports and plots.
    pub name: String,
    /// The id of its lane.
    pub lane_id: u16,
    /// Its number within the lane.
    pub channel: u8,
    /// Its samples.
    pub samples: u64,
    /// The root mean square about the mean, so that an offset does not pass for signal.
    pub rms_microvolts: f64,
    /// The mean.
    pub mean_microvolts: f64,
    /// The lowest sample.
    pub min_microvolts: f64,
    /// The highest sample.
    pub max_microvolts: f64,
    /// The samples at either end of the amplifier's range.
    pub saturated_samples: u64,
    /// The standard deviation of the noise from 300 to 6,000 Hz, as the spike detector sees it.
    /// There is none at a rate too low for spikes, or for under 2 ms of signal.
    pub noise_microvolts: Option<f64>,
    /// The amplitude of the hum at 50 Hz. There is none for under 0.2 s of signal.
    pub hum_50_microvolts: Option<f64>,
    /// The same at 60 Hz.
    pub hum_60_microvolts: Option<f64>,
    /// Spikes a second, with the detector's default settings.
    pub spike_rate_hz: Option<f64>,
    /// Whether it never changed, or held one value for a second or more.
    pub flat: bool,
    /// Whether at least 0.1% of its samples are at an end of the range.
    pub saturated: bool,
    /// Whether its noise is over 3 times that of the median channel, or over 50 µV.
    pub noisy: bool,
    /// Whether it lies around a quarter of the range, as when a wrong MISO delay halves each code.
    pub half_scale: bool,
}

impl ChannelReport {
    /// The names of the flags that are set. A healthy channel has none.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        let flags = [
            (self.flat, "flat"),
            (self.saturated, "saturated"),
            (self.noisy, "noisy"),
            (self.half_scale, "half_scale"),
        ];
        flags
            .into_iter()
            .filter_map(|(is_set, name)| is_set.then_some(name))
    }
}

/// Measures the amplifier channels of a source, over all its segments.
#[derive(Default)]
pub struct Health {
    /// By lane and number. Those of the expected channels are in `meters` instead.
    totals: BTreeMap<(LaneId, u8), Totals>,
    /// The channels and their rate.
    expected: (Vec<Channel>, f64),
    meters: Option<Shards<Meter>>,
}

impl Health {
    /// Reads a source to its end.
    pub fn of(mut source: impl Source) -> Result<Vec<ChannelReport>, Error> {
        let (mut health, mut samples) = (Self::default(), Samples::default());
        while source.read(&mut samples, Duration::MAX)? {
            health.push(&samples)?;
        }
        Ok(health.finish())
    }

    /// Takes the next chunk. Lost frames do not count.
    pub fn push(&mut self, samples: &Samples) -> Result<(), Error> {
        for (_, codes, ticks) in super::intact_runs(samples) {
            let signal = samples.signal();
            self.expect(super::amplifiers(signal), signal.segment.rate_hz())?;
            self.add(codes, signal.channels.len(), ticks);
        }
        Ok(())
    }

    /// Each channel's report, in order of lane and number.
    pub fn finish(mut self) -> Vec<ChannelReport> {
        self.end_meter();
        let mut reports = Vec::from_iter(self.totals.iter().map(|(id, one)| one.report(id.1)));
        let alive = reports
            .iter()
            .filter(|one| !(one.flat || one.saturated || one.half_scale));
        let mut noises = Vec::from_iter(alive.filter_map(|one| one.noise_microvolts));
        noises.sort_by(f64::total_cmp);
        let median = noises.get(noises.len().saturating_sub(1) / 2);
        let limit = median.map_or(NOISY_MICROVOLTS, |median| {
            (NOISY_TIMES * median).min(NOISY_MICROVOLTS)
        });
        for report in &mut reports {
            report.noisy = report.noise_microvolts.is_some_and(|noise| noise > limit);
        }
        reports
    }

    /// Says what the next frames are.
    pub(crate) fn expect(&mut self, channels: &[Channel], rate_hz: f64) -> Result<(), Error> {
        if self.expected.1 == rate_hz && self.expected.0 == channels {
            return Ok(());
        }
        self.end_meter();
        let totals = channels.iter().map(|&channel| {
            *self
                .totals
                .entry(id(&channel))
                .or_insert(Totals::new(channel))
        });
        let totals = Vec::from_iter(totals);
        if self.totals.len() > MAX_LANES * RhdMatrix::CHANNELS_PER_LANE {
            return Err(Error::argument(format_args!(
                "cannot measure the channels of more than {MAX_LANES} different lanes"
            )));
        }
        let Ok(meters) = Shards::new(totals.len(), cores(), |columns| {
            Ok::<_, Infallible>(Meter::new(totals[columns].to_vec(), rate_hz))
        });
        self.meters = (!totals.is_empty()).then_some(meters);
        self.expected = (channels.to_vec(), rate_hz);
        Ok(())
    }

    /// Takes frames of `width` codes, which begin with those of the expected channels.
    pub(crate) fn add(&mut self, codes: &[i16], width: usize, timestamps: &[u64]) {
        if let Some(meters) = &mut self.meters {
            meters.push(0, codes, width, timestamps);
        }
    }

    fn end_meter(&mut self) {
        if let Some(mut meters) = self.meters.take() {
            meters.finish();
            (self.totals).extend(meters.drain().map(|one| (id(&one.channel), one)));
        }
    }
}

fn id(channel: &Channel) -> (LaneId, u8) {
    match channel.origin {
        Origin::Amplifier(number) => (channel.lane, number),
        _ => (channel.lane, u8::MAX),
    }
}

/// Measures one set of channels at one rate.
struct Meter {
    rate_hz: f64,
    totals: Vec<Totals>,
    hums: Vec<Hum>,
    /// Gathers frames, in whole groups, so that no result depends on how they were divided.
    window: Vec<i16>,
    timestamps: Vec<u64>,
    window_frames: usize,
    sums: Vec<i32>,
    hum: HumMeter,
    /// It is made once there are frames enough to be worth it.
    detector: Option<Detector>,
    /// The frames that it has had since it was last asked for the noise.
    searched: usize,
    has_ended: bool,
}

impl Meter {
    fn new(totals: Vec<Totals>, rate_hz: f64) -> Self {
        Self {
            rate_hz,
            hums: totals.iter().map(|one| one.hum).collect(),
            window: Vec::new(),
            timestamps: Vec::new(),
            window_frames: ((rate_hz / WINDOWS_HZ) as usize).clamp(1, WINDOW_FRAMES),
            sums: vec![0; totals.len().next_multiple_of(GROUP)],
            hum: HumMeter::new(totals.len(), rate_hz),
            detector: None,
            searched: 0,
            has_ended: false,
            totals,
        }
    }

    fn add(&mut self, frame: &[i16], timestamp: u64) {
        self.window.extend_from_slice(frame);
        self.window
            .resize(self.window.len().next_multiple_of(GROUP), 0);
        self.timestamps.push(timestamp);
        if self.timestamps.len() == self.window_frames {
            if self.detector.is_none() && self.rate_hz >= super::detect::LEAST_RATE_HZ {
                let ids = vec![0; self.sums.len()];
                self.detector = Detector::new(&ids, self.rate_hz, &Settings::default()).ok();
            }
            self.empty_window();
        }
    }

    fn empty_window(&mut self) {
        let (frames, period) = (self.timestamps.len(), self.rate_hz.recip());
        let Some(&first) = self.timestamps.first() else {
            return;
        };
        let (rows, groups) = (self.window.as_chunks().0, self.sums.len() / GROUP);
        simd::widest(
            #[inline(always)]
            || {
                for (group, totals) in self.totals.chunks_mut(GROUP).enumerate() {
                    let sums = Sums::of(&rows[group..], groups);
                    for (column, totals) in totals.iter_mut().enumerate() {
                        totals.add(&sums, column, frames, period);
                    }
                    self.sums[group * GROUP..][..GROUP].copy_from_slice(&sums.sum);
                }
            },
        );
        let seconds = |ticks: i64| ticks as f64 / TICKS_PER_SECOND as f64;
        let offsets = self
            .timestamps
            .iter()
            .map(|&later| seconds(ticks_between(first, later)));
        if offsets
            .clone()
            .all(|offset| offset.abs() < 2.0 * frames as f64 * period)
        {
            let middle = seconds(first as i64) + offsets.sum::<f64>() / frames as f64;
            self.hum.add(&self.sums, frames, middle, &mut self.hums);
        }
        if let Some(detector) = &mut self.detector {
            (detector.push(&self.window, &self.timestamps)).expect("the window holds whole frames");
            self.searched += frames;
        }
        if self.searched as f64 * period >= NOISE_SECONDS {
            self.ask_detector();
        }
        self.window.clear();
        self.timestamps.clear();
    }

    fn ask_detector(&mut self) {
        let Some(detector) = &mut self.detector else {
            return;
        };
        while let Some(spike) = detector.pop() {
            self.totals[spike.channel].spikes += 1;
        }
        let seconds = std::mem::take(&mut self.searched) as f64 / self.rate_hz;
        for (channel, totals) in self.totals.iter_mut().enumerate() {
            totals.searched_seconds += seconds;
            totals.noise_seconds += seconds * f64::from(detector.noise(channel).unwrap_or(0.0));
        }
    }
}

impl Task for Meter {
    type Item = Totals;

    fn push(&mut self, _position: i64, codes: &[i16], timestamps: &[u64]) {
        for (frame, &timestamp) in codes.chunks_exact(self.totals.len()).zip(timestamps) {
            self.add(frame, timestamp);
        }
    }

    fn finish(&mut self) {
        self.empty_window();
        self.hum.finish(&mut self.hums);
        self.detector.iter_mut().for_each(Detector::finish);
        self.ask_detector();
        self.has_ended = true;
    }

    fn pop(&mut self) -> Option<Totals> {
        let totals = self.totals.pop_if(|_| self.has_ended)?;
        let hum = self.hums.pop()?;
        Some(Totals { hum, ..totals })
    }
}

/// One channel so far.
#[derive(Clone, Copy)]
struct Totals {
    channel: Channel,
    samples: u64,
    sum: i64,
    squares: u128,
    at_rail: u64,
    min: i16,
    max: i16,
    /// The value that the latest windows held throughout, and for how long.
    held: i16,
    held_seconds: f64,
    went_flat: bool,
    hum: Hum,
    spikes: u64,
    searched_seconds: f64,
    /// The noise in codes, times the time that it held for.
    noise_seconds: f64,
}

impl Totals {
    fn new(channel: Channel) -> Self {
        Self {
            channel,
            samples: 0,
            sum: 0,
            squares: 0,
            at_rail: 0,
            min: i16::MAX,
            max: i16::MIN,
            held: 0,
            held_seconds: 0.0,
            went_flat: false,
            hum: Hum::default(),
            spikes: 0,
            searched_seconds: 0.0,
            noise_seconds: 0.0,
        }
    }

    #[inline(always)]
    fn add(&mut self, sums: &Sums, channel: usize, frames: usize, period_seconds: f64) {
        let (min, max) = (sums.min[channel], sums.max[channel]);
        self.samples += frames as u64;
        self.sum += i64::from(sums.sum[channel]);
        self.squares += u128::from(sums.squares[channel]);
        self.at_rail += u64::from(sums.at_rail[channel]);
        self.min = self.min.min(min);
        self.max = self.max.max(max);
        if min != max || min != self.held {
            self.held_seconds = 0.0;
        }
        if min == max {
            self.held = min;
            self.held_seconds += frames as f64 * period_seconds;
            self.went_flat |= self.held_seconds >= FLAT_SECONDS;
        }
    }

    fn report(&self, channel: u8) -> ChannelReport {
        let (microvolts, hum) = (self.channel.microvolts_per_code, self.hum.amplitudes());
        let per_second =
            |total: f64| (self.searched_seconds > 0.0).then(|| total / self.searched_seconds);
        let mean = self.sum as f64 / self.samples as f64;
        let spread =
            u128::from(self.samples) * self.squares - u128::from(self.sum.unsigned_abs()).pow(2);
        ChannelReport {
            name: self.channel.name(),
            lane_id: self.channel.lane.0,
            channel,
            samples: self.samples,
            rms_microvolts: (spread as f64).sqrt() / self.samples as f64 * microvolts,
            mean_microvolts: mean * microvolts,
            min_microvolts: f64::from(self.min) * microvolts,
            max_microvolts: f64::from(self.max) * microvolts,
            saturated_samples: self.at_rail,
            noise_microvolts: per_second(self.noise_seconds * microvolts),
            hum_50_microvolts: hum.map(|hum| to_the_nanovolt(hum[0] * microvolts)),
            hum_60_microvolts: hum.map(|hum| to_the_nanovolt(hum[1] * microvolts)),
            spike_rate_hz: per_second(self.spikes as f64),
            flat: self.went_flat || self.min == self.max,
            saturated: self.at_rail >= self.samples.div_ceil(SATURATED_ONE_IN),
            noisy: false,
            half_scale: self.max < 0 && HALF_SCALE_CODES.contains(&mean),
        }
    }
}

/// The last digits of a sine differ between systems, and a report should not.
fn to_the_nanovolt(microvolts: f64) -> f64 {
    (microvolts * 1e3).round() / 1e3
}
