//! Open Ephys Binary, laid out so that its readers get the right volts and times.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde_json::json;

use super::gaps::{write_digital_gaps, write_gaps};
use super::npy::Npy;
use super::ttl::{self, GAP_LINE};
use super::{Exported, Job, Writer};
use crate::error::Error;
use crate::frame::TICKS_PER_SECOND;
use crate::output::Output;
use crate::progress::Progress;
use crate::signal::{Samples, Segment, Signal};

pub(super) fn write(job: Job, path: &Path, progress: Progress) -> Result<Exported, Error> {
    let mut output = Output::default();
    let root = output.folder(path)?;
    let mut signals = Signals {
        root: &root,
        begun: Vec::new(),
        continuous: None,
    };
    let summary = job.run(&mut signals, progress)?;
    signals.continuous.map_or(Ok(()), Continuous::finish)?;
    write_gaps(
        File::create_new(root.join("gaps.csv"))?,
        &summary,
        &summary.segments,
    )?;
    if summary.verdict.lost_digital_frames > 0 {
        write_digital_gaps(File::create_new(root.join("digital_gaps.csv"))?, &summary)?;
    }
    for ((place, signal), lines) in signals.begun.iter().zip(&summary.lines) {
        let folder = root
            .join(place.folder())
            .join("events")
            .join(place.stream())
            .join("TTL");
        let gaps = summary.gaps_of(signal.segment.index);
        ttl::write(&folder, ReaderClock::of(&signal.segment), gaps, lines)?;
    }
    // Readers look for `structure.oebin`, so a killed export is not taken for a recording.
    for (place, signal) in &signals.begun {
        describe(job, &root.join(place.folder()), *place, signal)?;
    }
    output.commit()?;
    let paths = signals
        .begun
        .iter()
        .map(|(place, _)| path.join(place.folder()));
    Ok(Exported {
        paths: paths.collect(),
        summary,
    })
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
        let experiment = format!("experiment{}", self.experiment);
        Path::new(&experiment).join(format!("recording{}", self.recording))
    }

    fn processor_id(self) -> usize {
        99 + self.experiment
    }

    fn stream(self) -> String {
        format!("KDI-{}.amplifier", self.processor_id())
    }
}

/// Readers take a sample's time to be its number over the rate. So a segment that does not start
/// on a whole period of the recording's clock is moved to the nearest, with its events.
#[derive(Clone, Copy)]
pub(super) struct ReaderClock {
    pub rate_hz: f64,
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

    pub(super) fn of_sample(self, sample: u64) -> f64 {
        self.first_number.saturating_add(sample) as f64 / self.rate_hz
    }

    pub(super) fn of_tick(self, tick: i64) -> f64 {
        self.of_sample(0) + tick.saturating_sub(self.first_tick) as f64 / TICKS_PER_SECOND as f64
    }
}

struct Signals<'a> {
    root: &'a Path,
    begun: Vec<(Place, Signal)>,
    continuous: Option<Continuous>,
}

impl Writer for Signals<'_> {
    fn begin(&mut self, signal: &Signal) -> Result<(), Error> {
        self.continuous.take().map_or(Ok(()), Continuous::finish)?;
        let segment = &signal.segment;
        let experiment = self
            .begun
            .last()
            .map_or(1, |(place, Signal { segment: old, .. })| {
                let is_alike = old.cadence == segment.cadence && old.lanes == segment.lanes;
                place.experiment + usize::from(!is_alike)
            });
        let place = Place {
            experiment,
            recording: segment.index + 1,
        };
        self.begun.push((place, signal.clone()));
        let folder = self.root.join(place.folder()).join("continuous");
        self.continuous = Some(Continuous::create(&folder.join(place.stream()))?);
        Ok(())
    }

    fn rows(&mut self, samples: &Samples) -> Result<(), Error> {
        let files = self.continuous.as_mut().expect("rows follow `begin`");
        let clock = ReaderClock::of(&samples.signal().segment);
        let first = clock.first_number.saturating_add(samples.first());
        for (row, &tick) in (0..).zip(samples.ticks()) {
            files
                .sample_numbers
                .push(first.saturating_add(row).to_le_bytes())?;
            files.timestamps.push(clock.of_tick(tick).to_le_bytes())?;
        }
        Ok(files
            .samples
            .write_all(bytemuck::cast_slice(samples.codes()))?)
    }
}

struct Continuous {
    samples: File,
    sample_numbers: Npy<8>,
    timestamps: Npy<8>,
}

impl Continuous {
    fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self {
            samples: File::create_new(folder.join("continuous.dat"))?,
            sample_numbers: Npy::create(&folder.join("sample_numbers.npy"), "<i8")?,
            timestamps: Npy::create(&folder.join("timestamps.npy"), "<f8")?,
        })
    }

    fn finish(self) -> io::Result<()> {
        self.sample_numbers.finish()?;
        self.timestamps.finish()
    }
}

/// Writes `sync_messages.txt` and `structure.oebin`.
fn describe(job: Job, folder: &Path, place: Place, signal: &Signal) -> io::Result<()> {
    let segment = &signal.segment;
    let (id, rate) = (place.processor_id(), segment.cadence.rate_hz());
    let started = job.input.metadata().map(|facts| facts.start_time);
    let started = started.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let seconds = started.map_or(0.0, |time| time.as_secs_f64() + segment.start_seconds());
    let messages = format!(
        "Software Time (milliseconds since midnight Jan 1st 1970 UTC): {:.0}\n\
         Start Time for KDI ({id}) - amplifier @ {rate} Hz: {}\n",
        seconds * 1000.0,
        ReaderClock::of(segment).first_number,
    );
    fs::write(folder.join("sync_messages.txt"), messages)?;

    let channels: Vec<_> = (signal.channels.iter())
        .map(|column| {
            let scale = column.microvolts_per_code;
            let mut channel =
                json!({"channel_name": column.name(), "bit_volts": scale, "units": "uV"});
            if column.zero_offset() != 0 {
                let offset = f64::from(column.zero_offset()) * scale;
                channel["description"] =
                    format!("Add {offset:.1} uV for the voltage above ground").into();
            }
            channel
        })
        .collect();
    let structure = json!({
        "GUI version": "0.6.7",
        "continuous": [{
            "folder_name": format!("{}/", place.stream()),
            "sample_rate": rate,
            "source_processor_name": "KDI",
            "source_processor_id": id,
            "stream_name": "amplifier",
            "recorded_processor": "KDI",
            "recorded_processor_id": id,
            "num_channels": channels.len(),
            "channels": channels,
        }],
        "events": [{
            "folder_name": format!("{}/TTL/", place.stream()),
            "channel_name": "TTL",
            "description": format!("Digital inputs; line {GAP_LINE} is high while the samples are filler"),
            "sample_rate": rate,
            "type": "int16",
            "source_processor": "KDI",
            "stream_name": "amplifier",
            "initial_state": 0,
        }],
        "spikes": [],
    });
    fs::write(folder.join("structure.oebin"), format!("{structure:#}\n"))
}
