//! Open Ephys Binary, laid out so that its readers get the right volts and times.

mod continuous;
mod events;
mod npy;
mod structure;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use events::GAP_LINE;

use super::{Exported, Job, gaps, probes};
use crate::error::Error;
use crate::frame::TICKS_PER_SECOND;
use crate::output::{self, Output};
use crate::progress::Progress;
use crate::signal::Segment;
use continuous::Streams;

/// The MATLAB tools look only in folders with such a name.
const NODE: &str = "Record Node 101";
const AMPLIFIER: &str = "amplifier";
const AUXILIARY: &str = "auxiliary";

pub(super) fn write(job: &Job, path: &Path, progress: Progress) -> Result<Exported, Error> {
    let mut output = Output::default();
    let root = output.folder(path)?;
    let mut streams = Streams::new(&root);
    let mut exported = job.run(&mut streams, progress)?;
    let places = streams.finish()?;

    let (summary, create) = (&exported.summary, |name| File::create_new(root.join(name)));
    let segments = &summary.segments;
    gaps::write(create("gaps.csv")?, summary, segments)?;
    if summary.verdict.lost_digital_frames > 0 {
        gaps::write_digital(create("digital_gaps.csv")?, summary, segments)?;
    }
    if segments.iter().any(|one| exported.has_events(one.index)) {
        super::events::write(create("events.csv")?, &exported, segments)?;
    }
    let mut experiments = 0;
    for (segment, place) in segments.iter().zip(&places) {
        events::write(&root, *place, segment, &exported)?;
        if std::mem::replace(&mut experiments, place.experiment) < place.experiment {
            for (name, text) in probes::files(job.probe.as_ref(), &exported.columns[segment.index])
            {
                fs::write(
                    output::numbered(&root.join(name), place.experiment - 1),
                    text,
                )?;
            }
        }
    }
    // Readers look for `structure.oebin`, so a killed export is not taken for a recording.
    structure::write(&root, &places, job, &exported)?;
    output.commit()?;
    exported.paths = places.iter().map(|it| path.join(it.folder())).collect();
    Ok(exported)
}

/// Where a segment goes.
///
/// Neo gives every recording the first one's rate and channels, without a word. So a change of
/// either starts an experiment whose stream has another name, and readers ask which is meant.
#[derive(Clone, Copy)]
struct Place {
    experiment: usize,
    recording: usize,
}

impl Place {
    fn folder(self) -> PathBuf {
        let experiment = Path::new(NODE).join(format!("experiment{}", self.experiment));
        experiment.join(format!("recording{}", self.recording))
    }

    fn processor_id(self) -> usize {
        99 + self.experiment
    }

    fn stream(self, name: &str) -> String {
        format!("KDI-{}.{name}", self.processor_id())
    }
}

/// Readers take a sample's time to be its number over the rate. So a segment that does not start
/// on a whole period of the recording's clock is moved to the nearest, with its events.
#[derive(Clone, Copy)]
struct ReaderClock {
    rate_hz: f64,
    first_number: u64,
    first_tick: i64,
}

impl ReaderClock {
    fn of(segment: &Segment) -> Self {
        Self {
            rate_hz: segment.rate_hz(),
            first_number: segment.cadence.periods(segment.start_ticks.unsigned_abs()),
            first_tick: segment.first_tick,
        }
    }

    fn of_sample(self, sample: u64) -> f64 {
        self.first_number.saturating_add(sample) as f64 / self.rate_hz
    }

    fn of_tick(self, tick: i64) -> f64 {
        self.of_sample(0) + tick.saturating_sub(self.first_tick) as f64 / TICKS_PER_SECOND as f64
    }
}
