//! Measures each amplifier channel. A dead one sends valid frames, so no other check notices it.

mod hum;
mod meter;
mod sums;
mod text;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use serde::Serialize;

pub(crate) use self::text::channel_table;

use self::meter::{Meter, Totals};
use super::shards::Shards;
use crate::error::Error;
use crate::frame::{LaneId, RhdMatrix};
use crate::signal::{Channel, Origin, Samples, Source};
use crate::threads::cores;

/// The most different lanes that are measured. An instrument has 32.
const MAX_LANES: usize = 1024;
/// A channel is noisy at so many times the median channel's noise, or at so many microvolts.
const NOISY_TIMES: f64 = 3.0;
const NOISY_MICROVOLTS: f64 = 50.0;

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
    /// How many samples it had.
    pub samples: u64,
    /// The root mean square about the mean, so that an offset does not pass for signal.
    pub rms_microvolts: f64,
    /// The mean.
    pub mean_microvolts: f64,
    /// The lowest sample.
    pub min_microvolts: f64,
    /// The highest sample.
    pub max_microvolts: f64,
    /// How many samples lay at either end of the amplifier's range.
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
    /// Whether it is always negative, with a mean near -16,384 codes. That is what a wrong MISO
    /// delay gives, by halving each raw code.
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
    /// By lane and number. While `meters` run, they have the newer totals of their channels.
    totals: BTreeMap<(LaneId, u8), Totals>,
    /// The channels that `meters` measure, and their rate.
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
