//! Spike detection over a whole recording.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{FileError, Settings, Sign, Sorting, Spike, SpikeTrain, Units, node_id};
use crate::dsp::Filters;
use crate::dsp::detect::{Detectors, bridged_frames};
use crate::error::Error;
use crate::frame::TICKS_PER_SECOND;
use crate::progress::Progress;
use crate::recording::{Input, Part};
use crate::signal::{Samples, Segment, Signal, Source};
use crate::timeline::{LineEvent, Summary};

/// The spikes of a recording.
#[derive(Debug)]
#[non_exhaustive]
pub struct Detection {
    /// One train for each run of the device, in order of time. Times are milliseconds from the
    /// recording's first sample.
    pub runs: Vec<SpikeTrain>,
    /// The recording's segments, and what it lost.
    pub summary: Summary,
    /// How many of the spikes are rising digital edges.
    pub edges: u64,
    /// Every node that was searched, in order, whether it fired or not.
    pub nodes: Vec<u64>,
    /// The time that lay in gaps too long to bridge, and so could not be searched.
    pub unsearched_seconds: f64,
    /// The settings and the filters in words, which an `.h5` file keeps.
    pub method: String,
}

impl Detection {
    /// Searches all of `input` with a [`Detector`](super::Detector).
    ///
    /// With `ttl`, each rising digital edge is a spike too.
    pub fn run(
        input: &Input,
        settings: &Settings,
        ttl: bool,
        progress: Progress<'_>,
    ) -> Result<Self, Error> {
        Self::of_part(input, &Part::default(), settings, ttl, progress)
    }

    /// Like [`Self::run`], for a part of `input`, to which the part's filters are applied first.
    ///
    /// It also reads the ten seconds before the part, so it finds just what it would find there in
    /// the whole recording.
    pub fn of_part(
        input: &Input,
        part: &Part,
        settings: &Settings,
        ttl: bool,
        progress: Progress<'_>,
    ) -> Result<Self, Error> {
        let (copy, factor) = (*settings, part.filters.factor() as u64);
        let reach = move |rate_hz| {
            copy.reach(rate_hz / factor as f64)
                .map(|rows| rows * factor)
        };
        let mut source = input.read_around(part, Box::new(reach), progress)?;
        let (mut runs, mut nodes) = (Runs::new(), BTreeSet::<u64>::new());
        let (mut feeder, mut samples) = (None::<Feeder>, Samples::default());
        while source.read(&mut samples, Duration::MAX)? {
            if samples.first() == 0 {
                let next = Feeder::new(samples.signal(), settings, source.ticks())?;
                nodes.extend(&next.detectors.node_ids);
                if let Some(ended) = feeder.replace(next) {
                    ended.finish(&mut runs);
                }
            }
            if let Some(feeder) = &mut feeder {
                feeder.feed(&samples, &mut runs);
            }
        }
        if let Some(last) = feeder {
            last.finish(&mut runs);
        }
        let summary = source.finish()?;
        if summary.segments.is_empty() {
            return Err(Error::argument(
                "the chosen part holds no sample: choose another start or duration",
            ));
        }
        runs.retain(|&run, _| summary.segments.iter().any(|segment| segment.run == run));

        if ttl {
            nodes.extend(summary.line_lanes.iter().map(|&lane| node_id(lane, 0)));
        }
        let mut edges = 0;
        for (segment, events) in summary.segments.iter().zip(&summary.lines).filter(|_| ttl) {
            for &event in events {
                if let LineEvent::Edge {
                    tick,
                    lane,
                    rising: true,
                    implied: false,
                    ..
                } = event
                {
                    edges += 1;
                    let spike = spike_at(node_id(lane, 0), segment, tick);
                    runs.entry(segment.run).or_default().push(spike);
                }
            }
        }

        let units = Units::Milliseconds;
        let trains = runs
            .into_values()
            .map(|spikes| SpikeTrain { spikes, units });
        let mut runs: Vec<_> = trains.collect();
        runs.iter_mut().for_each(|run| run.sort(Sorting::ByTime));
        Ok(Self {
            runs,
            unsearched_seconds: unsearched_seconds(&summary),
            summary,
            edges,
            method: method(settings, &part.filters, ttl),
            nodes: nodes.into_iter().collect(),
        })
    }

    /// Writes each run as [`SpikeTrain::save`] does, all or none, and returns the files' names.
    ///
    /// The first is `path`, such as `out.h5`, and the next `out-2.h5`.
    pub fn save(&mut self, path: &Path, sorting: Sorting) -> Result<Vec<PathBuf>, FileError> {
        SpikeTrain::save_all(&mut self.runs, path, sorting, None, Some(&self.method))
    }
}

fn method(settings: &Settings, filters: &Filters, ttl: bool) -> String {
    let sign = match settings.sign {
        Sign::Negative => "neg",
        Sign::Positive => "pos",
        Sign::Both => "both",
    };
    format!(
        "threshold {} SD; sign {sign}; band {}-{} Hz{}; dead time {} ms; filters before it: {filters}{}",
        settings.threshold,
        settings.low_hz,
        settings.high_hz,
        if settings.live { " (live)" } else { "" },
        settings.dead_time.as_nanos() as f64 / 1e6,
        if ttl {
            "; with rising digital edges"
        } else {
            ""
        },
    )
}

fn unsearched_seconds(summary: &Summary) -> f64 {
    let of_segment = |segment: &Segment| {
        let gaps = summary.gaps_of(segment.index).iter().map(|gap| gap.frames);
        let long = gaps.filter(|&frames| frames > bridged_frames(segment.rate_hz()) as u64);
        (long.sum::<u64>() as f64 + segment.lost_before as f64 + segment.lost_after as f64)
            / segment.rate_hz()
    };
    summary.segments.iter().map(of_segment).sum()
}

/// The spikes of each run.
type Runs = BTreeMap<usize, Vec<Spike>>;

fn spike_at(node_id: u64, segment: &Segment, tick: i64) -> Spike {
    let time = segment.elapsed_at(tick) as f64 / (TICKS_PER_SECOND / 1000) as f64;
    Spike { node_id, time }
}

/// Hands one segment's samples to a detector.
struct Feeder {
    detectors: Detectors,
    segment: Segment,
    /// The ticks from the recording's first sample whose spikes are wanted.
    part: Range<i64>,
}

impl Feeder {
    fn new(signal: &Signal, settings: &Settings, part: Range<i64>) -> Result<Self, Error> {
        Ok(Self {
            detectors: Detectors::of(signal, settings)?,
            segment: signal.segment.clone(),
            part,
        })
    }

    fn feed(&mut self, samples: &Samples, runs: &mut Runs) {
        self.detectors.push(samples);
        self.drain(runs);
    }

    fn finish(mut self, runs: &mut Runs) {
        self.detectors.finish();
        self.drain(runs);
    }

    fn drain(&mut self, runs: &mut Runs) {
        let spikes = runs.entry(self.segment.run).or_default();
        for crossing in self.detectors.drain() {
            let tick = crossing.timestamp as i64;
            if self.part.contains(&self.segment.elapsed_at(tick)) {
                spikes.push(spike_at(crossing.node_id, &self.segment, tick));
            }
        }
    }
}
