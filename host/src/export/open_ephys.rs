//! Open Ephys Binary, laid out so that its readers get the right volts and times.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde_json::json;

use super::gaps::{GapList, sample_seconds};
use super::npy::Npy;
use super::ttl::{Events, GAP_LINE, GapSpool};
use super::{ExportError, Job, Report, Sink};
use crate::frame::{TICKS_PER_SECOND, ticks_between};
use crate::output::Output;
use crate::timeline::{DigitalLines, LineEvent, Progress, Segment, Step, Summary};

pub(super) fn write(job: Job, path: &Path, progress: Progress) -> Result<Report, ExportError> {
    let mut output = Output::default();
    let root = output.folder(path)?;
    let mut signals = Signals {
        root: &root,
        places: Vec::new(),
        previous: None,
        continuous: None,
        gap_list: GapList::new(File::create_new(root.join("gaps.csv"))?)?,
        gap_spool: GapSpool::new(&root)?,
    };
    let mut report = job.run(&mut signals, progress)?;
    let places = signals.write_events(job, &mut report.summary, progress)?;
    // Readers look for `structure.oebin`, so a killed export is not taken for a recording.
    for (place, segment) in places.iter().zip(&report.summary.segments) {
        describe(job, &root.join(place.folder()), *place, segment)?;
    }
    output.commit()?;
    report.paths = places
        .iter()
        .map(|place| path.join(place.folder()))
        .collect();
    Ok(report)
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

/// The time of a tick on the readers' clock, which has the first sample at a whole number of periods.
fn tick_seconds(segment: &Segment, tick: i64) -> f64 {
    sample_seconds(segment, 0) + segment.seconds_to(tick)
}

struct Signals<'a> {
    root: &'a Path,
    places: Vec<Place>,
    previous: Option<Segment>,
    continuous: Option<Continuous>,
    gap_list: GapList,
    gap_spool: GapSpool,
}

impl Sink for Signals<'_> {
    fn step(&mut self, segment: &Segment, step: Step) -> Result<(), ExportError> {
        self.gap_list.note(segment, step)?;
        match (step, &mut self.continuous) {
            (Step::Begin { .. }, _) => self.begin(segment)?,
            (
                Step::Frames {
                    sample,
                    tick,
                    block,
                },
                Some(files),
            ) => {
                let (start, first) = (tick_seconds(segment, tick), block.first().timestamp());
                for (frame, sample) in block.frames().zip(sample..) {
                    let ticks = ticks_between(first, frame.timestamp());
                    files.time(
                        segment,
                        sample,
                        start + ticks as f64 / TICKS_PER_SECOND as f64,
                    )?;
                }
            }
            (Step::Gap { sample, frames, .. }, Some(files)) => {
                self.gap_spool.push(segment, sample, frames)?;
                for sample in sample..sample + frames {
                    files.time(segment, sample, sample_seconds(segment, sample))?;
                }
            }
            (_, files) => files.take().map_or(Ok(()), Continuous::finish)?,
        }
        Ok(())
    }

    fn rows(&mut self, rows: &[i16]) -> io::Result<()> {
        let files = self.continuous.as_mut().expect("rows follow a `Begin`");
        files.samples.write_all(bytemuck::cast_slice(rows))
    }
}

impl Signals<'_> {
    fn begin(&mut self, segment: &Segment) -> io::Result<()> {
        let previous = self.previous.replace(segment.clone());
        let alike = previous
            .is_some_and(|old| old.cadence == segment.cadence && old.lanes == segment.lanes);
        let place = Place {
            experiment: self.places.last().map_or(0, |place| place.experiment)
                + usize::from(!alike),
            recording: segment.index + 1,
        };
        self.places.push(place);
        let folder = self.root.join(place.folder()).join("continuous");
        self.continuous = Some(Continuous::create(&folder.join(place.stream()))?);
        Ok(())
    }

    fn write_events(
        self,
        job: Job,
        summary: &mut Summary,
        progress: Progress,
    ) -> Result<Vec<Place>, ExportError> {
        let mut gap_edges = self.gap_spool.into_edges()?;
        let mut lines = DigitalLines::open(job.input, summary)?;
        let mut digital_gaps = None;
        for (index, place) in self.places.iter().enumerate() {
            let segment = summary.segments[index].clone();
            let folder = self.root.join(place.folder()).join("events");
            let folder = folder.join(place.stream()).join("TTL");
            let mut events = Events::create(&folder, &segment, &mut gap_edges)?;
            lines.events(summary, index, progress, |event| match event {
                LineEvent::Edge { tick, line, .. } => {
                    Ok(events.edge(tick_seconds(&segment, tick), line)?)
                }
                LineEvent::Gap {
                    tick,
                    ticks,
                    frames,
                } => {
                    let list = match &mut digital_gaps {
                        Some(list) => list,
                        None => digital_gaps.insert(digital_gap_list(self.root)?),
                    };
                    let (start, length) = (
                        tick_seconds(&segment, tick),
                        ticks as f64 / TICKS_PER_SECOND as f64,
                    );
                    writeln!(list, "{},{frames},{start:.8},{length:.8}", place.recording)
                        .map_err(ExportError::from)
                }
            })?;
            events.finish()?;
        }
        digital_gaps.map_or(Ok(()), |mut list| list.flush())?;
        Ok(self.places)
    }
}

fn digital_gap_list(root: &Path) -> io::Result<BufWriter<File>> {
    let mut list = BufWriter::new(File::create_new(root.join("digital_gaps.csv"))?);
    writeln!(list, "recording,frames,start_s,duration_s")?;
    Ok(list)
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

    fn time(&mut self, segment: &Segment, sample: u64, seconds: f64) -> io::Result<()> {
        let number = segment.first_number.saturating_add(sample);
        self.sample_numbers.push(number.to_le_bytes())?;
        self.timestamps.push(seconds.to_le_bytes())
    }

    fn finish(self) -> io::Result<()> {
        self.sample_numbers.finish()?;
        self.timestamps.finish()
    }
}

/// Writes `sync_messages.txt` and `structure.oebin`.
fn describe(job: Job, folder: &Path, place: Place, segment: &Segment) -> Result<(), ExportError> {
    let (id, rate) = (place.processor_id(), segment.cadence.rate_hz());
    let started = job.input.metadata().map(|facts| facts.start_time);
    let started = started.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let seconds = started.map_or(0.0, |time| time.as_secs_f64() + segment.start_seconds);
    let messages = format!(
        "Software Time (milliseconds since midnight Jan 1st 1970 UTC): {:.0}\n\
         Start Time for KDI ({id}) - amplifier @ {rate} Hz: {}\n",
        seconds * 1000.0,
        segment.first_number,
    );
    fs::write(folder.join("sync_messages.txt"), messages)?;

    let channels: Vec<_> = (job.columns(segment)?.into_iter())
        .map(|column| {
            let scale = column.microvolts_per_code;
            let mut channel =
                json!({"channel_name": column.name, "bit_volts": scale, "units": "uV"});
            if column.zero_offset != 0 {
                let offset = f64::from(column.zero_offset) * scale;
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
    Ok(fs::write(
        folder.join("structure.oebin"),
        format!("{structure:#}\n"),
    )?)
}
