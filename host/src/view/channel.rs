//! One channel in detail: its spikes, its spectrum and its sound.

use std::f32::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use super::protocol::{Filter, Reply, sentence};
use super::tap::{CHUNK_ROWS, Rows, Tap, push_rows};
use crate::dsp::detect::{Detector, Settings};
use crate::error::{Error, explain};
use crate::signal::{Channel, Samples, Signal};

/// How much of the signal the spikes and the spectrum come from.
pub(super) const DETAIL_SECONDS: f64 = 2.0;
const MAX_WAVEFORMS: usize = 50;
const FFT_POINTS: usize = 16384;
const SPECTRUM_POINTS: usize = 200;
/// Near either end of a clip, a spike's time and shape depend on where it was cut.
const EDGE_SECONDS: f64 = 0.03;

/// The rows of one channel over a short time. On a live stream it moves on.
pub(super) struct Clip {
    rows: Arc<dyn Rows>,
    channel: Channel,
    filter: Filter,
    tap: Tap,
    samples: Samples,
    /// The signal of `codes`, and the number of their first row.
    start: Option<(Arc<Signal>, u64)>,
    codes: Vec<i16>,
    gaps: Vec<Range<u64>>,
    reached: f64,
}

impl Clip {
    pub(super) fn new(
        rows: &Arc<dyn Rows>,
        channel: Channel,
        filter: Filter,
        times: Range<f64>,
    ) -> Result<Self, Error> {
        let tap = Tap::new(rows, &[channel], filter, times.clone())?;
        if tap.places.is_empty() {
            let name = channel.name();
            return Err(Error::argument(format_args!(
                "{name} was not recorded at this time"
            )));
        }
        Ok(Self {
            rows: rows.clone(),
            channel,
            filter,
            tap,
            samples: Samples::with_rows(CHUNK_ROWS),
            start: None,
            codes: Vec::new(),
            gaps: Vec::new(),
            reached: times.start,
        })
    }

    /// The clip in `kept` if it can go on, or else a new one of the last `seconds`.
    pub(super) fn follow<'a>(
        kept: &'a mut Option<Self>,
        rows: &Arc<dyn Rows>,
        (channel, filter): (Channel, Filter),
        seconds: f64,
    ) -> Result<&'a mut Self, Error> {
        let times = rows.times();
        let oldest = times.start.max(times.end - DETAIL_SECONDS);
        let suits = |clip: &Self| {
            (clip.channel, clip.filter) == (channel, filter)
                && Arc::ptr_eq(&clip.rows, rows)
                && clip.reached >= oldest
        };
        let from = times.start.max(times.end - seconds);
        let clip = kept.take().filter(suits).map(Ok);
        Ok(kept
            .insert(clip.unwrap_or_else(|| Self::new(rows, channel, filter, from..f64::INFINITY))?))
    }

    /// Takes in what has come, and keeps the newest [`DETAIL_SECONDS`].
    fn fill(&mut self) -> Result<(), Error> {
        let limit = self.rows.times().end;
        while self.reached < limit && self.tap.read_now(&mut self.samples)? {
            let (samples, first) = (&self.samples, self.samples.first());
            self.start
                .get_or_insert_with(|| (samples.signal().clone(), first));
            self.codes.extend(samples.codes());
            let gaps = samples.gaps().iter();
            self.gaps
                .extend(gaps.map(|gap| first + gap.start as u64..first + gap.end as u64));
            self.reached = samples
                .signal()
                .segment
                .seconds_of(first + samples.rows() as u64);
        }
        if let Some((_, first)) = &mut self.start {
            let most = (DETAIL_SECONDS * self.rows.signal().segment.rate_hz()).ceil() as usize;
            *first += self
                .codes
                .drain(..self.codes.len().saturating_sub(most))
                .len() as u64;
            self.gaps.retain(|gap| gap.end > *first);
        }
        Ok(())
    }

    /// The rows that have come since the last call.
    pub(super) fn sound(&mut self) -> Result<Reply, Error> {
        self.fill()?;
        (self.start, self.gaps) = (None, Vec::new());
        let rate_hz = self.rows.signal().segment.rate_hz();
        Ok(Reply::with_codes(
            json!({"rate_hz": rate_hz}),
            std::mem::take(&mut self.codes),
        ))
    }

    pub(super) fn detail(&mut self) -> Result<Reply, Error> {
        self.fill()?;
        let rate_hz = self.rows.signal().segment.rate_hz();
        let mut detail = json!({
            "refusal": null, "threshold": null, "lead": -0.001, "period": rate_hz.recip(), "spikes": [],
            "spectrum": spectrum(&self.codes, rate_hz, self.channel.microvolts_per_code),
        });
        if let Err(error) = self.add_spikes(&mut detail) {
            detail["refusal"] = sentence(&explain(&error)).into();
        }
        Ok(Reply::of(detail))
    }

    fn add_spikes(&self, detail: &mut Value) -> Result<(), Error> {
        let Some((signal, first)) = &self.start else {
            return Ok(());
        };
        let (segment, rows) = (&signal.segment, *first..first + self.codes.len() as u64);
        let mut samples = Samples::default();
        samples.begin(signal, *first);
        push_rows(&mut samples, rows.clone(), self.gaps.iter().cloned());
        samples.codes_mut().copy_from_slice(&self.codes);
        let settings = Settings {
            waveforms: true,
            ..Settings::default()
        };
        let mut detector = Detector::of(signal, &settings)?;
        detector.push_samples(&samples)?;
        detector.finish();
        let microvolts =
            |code: f32| (f64::from(code) * self.channel.microvolts_per_code * 10.0).round() / 10.0;
        let inside = segment.seconds_of(rows.start) + EDGE_SECONDS
            ..segment.seconds_of(rows.end) - EDGE_SECONDS;
        let mut spikes = Vec::new();
        while let Some(spike) = detector.pop() {
            let seconds = segment.seconds_at(spike.timestamp as i64);
            if inside.contains(&seconds) {
                spikes.push((
                    seconds,
                    Vec::from_iter(detector.waveform().iter().copied().map(microvolts)),
                ));
            }
        }
        let skipped = if self.rows.is_live() {
            spikes.len().saturating_sub(MAX_WAVEFORMS)
        } else {
            0
        };
        let shown = spikes.iter().skip(skipped).take(MAX_WAVEFORMS);
        detail["spikes"] = shown
            .map(|(seconds, shape)| json!({"seconds": seconds, "microvolts": shape}))
            .collect();
        detail["threshold"] = detector.threshold(0).map(|codes| -microvolts(codes)).into();
        detail["lead"] = (-(detector.waveform_peak() as f64) / segment.rate_hz()).into();
        Ok(())
    }
}

/// The amplitude density in µV/√Hz by Welch's method, at frequencies that are evenly spaced in log.
fn spectrum(codes: &[i16], rate_hz: f64, microvolts_per_code: f64) -> Vec<[f64; 2]> {
    let length = FFT_POINTS.min(codes.len() / 2);
    if length < 64 {
        return Vec::new();
    }
    let hann =
        Vec::from_iter((0..length).map(|at| 0.5 - 0.5 * (TAU * at as f32 / length as f32).cos()));
    let mut powers = vec![0.0; FFT_POINTS / 2];
    let mut buffer = [0.0; FFT_POINTS];
    let pieces = codes.windows(length).step_by(length / 2);
    for piece in pieces.clone() {
        let mean = (piece.iter().map(|&code| f64::from(code)).sum::<f64>() / length as f64) as f32;
        buffer.fill(0.0);
        for (slot, (&code, weight)) in buffer.iter_mut().zip(piece.iter().zip(&hann)) {
            *slot = (f32::from(code) - mean) * weight;
        }
        for (power, term) in powers
            .iter_mut()
            .zip(microfft::real::rfft_16384(&mut buffer))
        {
            *power += f64::from(term.norm_sqr());
        }
    }
    let weight = f64::from(hann.iter().map(|weight| weight * weight).sum::<f32>());
    let density = 2.0 / (rate_hz * weight * pieces.count() as f64);
    let (spacing, ratio) = (
        rate_hz / FFT_POINTS as f64,
        (rate_hz / 2.0).powf((SPECTRUM_POINTS as f64).recip()),
    );
    let mut points = Vec::new();
    let mut first = spacing.recip().ceil() as usize;
    while first < powers.len() {
        let end = ((first as f64 * ratio) as usize).clamp(first + 1, powers.len());
        let power = powers[first..end].iter().sum::<f64>() / (end - first) as f64;
        let hz = (first + end - 1) as f64 / 2.0 * spacing;
        points.push([hz, (power * density).sqrt() * microvolts_per_code]);
        first = end;
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_noise_has_its_density_and_hum_its_peak() {
        let mut random = fastrand::Rng::with_seed(2);
        let hum = |row: usize| 500.0 * (TAU * 50.0 * row as f32 / 30_000.0).sin();
        let codes =
            Vec::from_iter((0..60_000).map(|row| 900 + random.i16(-100..=100) + hum(row) as i16));
        let points = spectrum(&codes, 30_000.0, 0.2);
        let expected = 0.2 * 58.0 / 15_000f64.sqrt();
        for [hz, density] in points.iter().filter(|[hz, _]| *hz > 3000.0) {
            assert!(
                (density / expected - 1.0).abs() < 0.15,
                "{hz} Hz: {density}"
            );
        }
        let [hz, _] = points
            .iter()
            .max_by(|one, other| one[1].total_cmp(&other[1]))
            .unwrap();
        assert!((hz - 50.0).abs() < 2.0, "{hz}");
    }
}
