//! Spike detection over a whole recording.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{
    DetectError, Detector, FileError, Settings, Sorting, Spike, SpikeTrain, Units, node_id,
    node_ids,
};
use crate::extract::{self, Order};
use crate::frame::TICKS_PER_SECOND;
use crate::recording::Input;
use crate::stream::Block;
use crate::timeline::{
    self, DigitalLines, LineEvent, Part, Progress, Segment, Step, Summary, TimelineError,
};

/// So few samples at a time that they are still in cache when the detector reads them.
const PIECE_SAMPLES: usize = 1 << 15;

/// Why the spikes of a recording could not be found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DetectionError {
    /// The recording could not be read.
    #[error(transparent)]
    Timeline(#[from] TimelineError),
    /// The settings do not suit the recording.
    #[error(transparent)]
    Settings(#[from] DetectError),
}

/// The spikes of a recording.
#[derive(Debug)]
#[non_exhaustive]
pub struct Detection {
    /// One train a run, in milliseconds on that run's timebase, in order of time.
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
    ) -> Result<Self, DetectionError> {
        let mut runs: BTreeMap<usize, Vec<Spike>> = BTreeMap::new();
        let mut feeder: Option<Feeder> = None;
        let mut summary = timeline::walk(input, &Part::default(), progress, |segment, step| {
            let spikes = runs.entry(segment.run).or_default();
            match (step, &mut feeder) {
                (Step::Begin { .. }, feeder) => *feeder = Some(Feeder::new(segment, settings)?),
                (Step::Frames { tick, block, .. }, Some(feeder)) => {
                    feeder.feed(block, tick, spikes)?
                }
                (Step::End { .. }, Some(feeder)) => {
                    feeder.detector.finish();
                    feeder.drain(spikes);
                }
                _ => {}
            }
            Ok::<_, DetectionError>(())
        })?;

        // A set, because segments of one run overlap where a timestamp was false.
        let mut edges = BTreeSet::new();
        if ttl {
            let mut lines = DigitalLines::open(input, &summary)?;
            for index in 0..summary.segments.len() {
                let run = summary.segments[index].run;
                lines.events(&mut summary, index, progress, |event| {
                    if let LineEvent::Edge {
                        tick,
                        lane,
                        rising: true,
                        implied: false,
                        ..
                    } = event
                    {
                        edges.insert((run, tick, node_id(lane, 0)));
                    }
                    Ok::<_, DetectionError>(())
                })?;
            }
        }
        for &(run, tick, node) in &edges {
            runs.entry(run).or_default().push(spike_at(node, tick));
        }
        // A lone frame with a wild timestamp looks like a run, and must not take a real one's name.
        let solid = summary.segments.iter().filter(|one| one.samples > 1);
        let solid: BTreeSet<_> = solid.map(|segment| segment.run).collect();
        runs.retain(|run, spikes| solid.is_empty() || solid.contains(run) || !spikes.is_empty());

        let units = Units::Milliseconds;
        let trains = runs
            .into_values()
            .map(|spikes| SpikeTrain { spikes, units });
        let mut runs: Vec<_> = trains.collect();
        runs.iter_mut().for_each(|run| run.sort(Sorting::ByTime));
        Ok(Self {
            runs,
            summary,
            edges: edges.len() as u64,
        })
    }

    /// Writes each run as [`SpikeTrain::save`] does, all or none, and returns the files' names.
    ///
    /// The first is `path`, such as `out.h5`, and the next `out-2.h5`.
    pub fn save(&mut self, path: &Path, sorting: Sorting) -> Result<Vec<PathBuf>, FileError> {
        SpikeTrain::save_all(&mut self.runs, path, sorting, None)
    }
}

fn spike_at(node_id: u64, tick: i64) -> Spike {
    let time = tick as f64 / (TICKS_PER_SECOND / 1000) as f64;
    Spike { node_id, time }
}

/// Hands one segment's frames to a detector.
struct Feeder {
    detector: Detector,
    channels: usize,
    samples: Vec<i16>,
    ticks: Vec<u64>,
}

impl Feeder {
    fn new(segment: &Segment, settings: &Settings) -> Result<Self, DetectError> {
        let ids = node_ids(&segment.lanes);
        let detector = Detector::new(&ids, segment.cadence.rate_hz(), settings)?;
        let frames = PIECE_SAMPLES.div_ceil(ids.len());
        Ok(Self {
            detector,
            channels: ids.len(),
            samples: vec![0; frames * ids.len()],
            ticks: vec![0; frames],
        })
    }

    /// `tick` is the time of the block's first frame, carried past any wrap.
    fn feed(
        &mut self,
        block: Block,
        tick: i64,
        spikes: &mut Vec<Spike>,
    ) -> Result<(), DetectError> {
        let wraps = (tick as u64).wrapping_sub(block.first().header().timestamp);
        let mut rest = Some(block);
        while let Some((Some(piece), later)) = rest.map(|rest| rest.split_at(self.ticks.len())) {
            rest = later;
            let samples = &mut self.samples[..piece.len() * self.channels];
            let ticks = &mut self.ticks[..piece.len()];
            extract::amplifier_i16(&piece, Order::Interleaved, samples)
                .and_then(|()| extract::timestamps(&piece, ticks))
                .expect("a segment's frames have its lanes");
            ticks
                .iter_mut()
                .for_each(|tick| *tick = tick.wrapping_add(wraps));
            self.detector.push(samples, ticks)?;
        }
        self.drain(spikes);
        Ok(())
    }

    fn drain(&mut self, spikes: &mut Vec<Spike>) {
        while let Some(crossing) = self.detector.pop() {
            spikes.push(spike_at(crossing.node_id, crossing.timestamp as i64));
        }
    }
}
