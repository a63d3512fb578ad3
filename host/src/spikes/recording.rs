//! Spike detection over a whole recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Detector, FileError, Settings, Sorting, Spike, SpikeTrain, Units, node_id, node_ids};
use crate::error::{Error, ErrorKind};
use crate::frame::TICKS_PER_SECOND;
use crate::progress::Progress;
use crate::recording::{Input, Part};
use crate::signal::{Samples, Segment, Source};
use crate::timeline::{LineEvent, Summary};

/// The spikes of a recording.
#[derive(Debug)]
#[non_exhaustive]
pub struct Detection {
    /// One train a run, in milliseconds from the recording's first sample, in order of time.
    pub runs: Vec<SpikeTrain>,
    /// The recording's segments, and what it lost.
    pub summary: Summary,
    /// How many of the spikes are rising digital edges.
    pub edges: u64,
}

impl Detection {
    /// Streams `input` through a [`Detector`]. With `ttl`, each rising digital edge is a spike too.
    pub fn run(
        input: &Input,
        settings: &Settings,
        ttl: bool,
        progress: Progress<'_>,
    ) -> Result<Self, Error> {
        let mut runs = Runs::new();
        let mut feeder: Option<Feeder> = None;
        let mut source = input.read(&Part::default(), progress)?;
        let mut samples = Samples::default();
        while source.read(&mut samples, Duration::MAX)? {
            if let Some(ended) = feeder.take_if(|_| samples.first() == 0) {
                ended.finish(&mut runs);
            }
            match &mut feeder {
                Some(feeder) => feeder,
                None => feeder.insert(Feeder::new(&samples.signal().segment, settings)?),
            }
            .feed(&samples, &mut runs)?;
        }
        feeder.into_iter().for_each(|last| last.finish(&mut runs));
        let summary = source.finish()?;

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
            summary,
            edges,
        })
    }

    /// Writes each run as [`SpikeTrain::save`] does, all or none, and returns the files' names.
    ///
    /// The first is `path`, such as `out.h5`, and the next `out-2.h5`.
    pub fn save(&mut self, path: &Path, sorting: Sorting) -> Result<Vec<PathBuf>, FileError> {
        SpikeTrain::save_all(&mut self.runs, path, sorting, None)
    }
}

/// The spikes of each run.
type Runs = BTreeMap<usize, Vec<Spike>>;

fn spike_at(node_id: u64, segment: &Segment, tick: i64) -> Spike {
    let time = segment.elapsed_at(tick) as f64 / (TICKS_PER_SECOND / 1000) as f64;
    Spike { node_id, time }
}

/// Hands one segment's samples to a detector.
struct Feeder {
    detector: Detector,
    segment: Segment,
}

impl Feeder {
    fn new(segment: &Segment, settings: &Settings) -> Result<Self, Error> {
        let detector = Detector::new(&node_ids(&segment.lanes), segment.rate_hz(), settings);
        Ok(Self {
            detector: detector.map_err(|error| Error::wrap(ErrorKind::Argument, error))?,
            segment: segment.clone(),
        })
    }

    fn feed(&mut self, samples: &Samples, runs: &mut Runs) -> Result<(), Error> {
        let width = samples.signal().channels.len();
        for rows in samples.intact() {
            let codes = &samples.codes()[rows.start * width..rows.end * width];
            let pushed = (self.detector).push(codes, bytemuck::cast_slice(&samples.ticks()[rows]));
            pushed.map_err(|error| Error::wrap(ErrorKind::Argument, error))?;
        }
        self.drain(runs);
        Ok(())
    }

    fn finish(mut self, runs: &mut Runs) {
        self.detector.finish();
        self.drain(runs);
    }

    fn drain(&mut self, runs: &mut Runs) {
        let spikes = runs.entry(self.segment.run).or_default();
        while let Some(crossing) = self.detector.pop() {
            spikes.push(spike_at(
                crossing.node_id,
                &self.segment,
                crossing.timestamp as i64,
            ));
        }
    }
}
