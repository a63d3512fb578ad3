//! What a recording holds beside its streams: marks, the host's clock, metadata and the probe.
//!
//! Each has a file of its own, so none needs a new format version, and none is touched when the
//! recorder rewrites `recording.json`.

mod host_clock;
mod log;
mod meta;
mod placing;
mod writer;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

pub use host_clock::HostClock;
pub use meta::{Meta, update_meta};
pub(super) use writer::NoteWriter;

use super::{Input, METADATA_FILE, Recording};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::frame::LaneId;
use crate::output;
use crate::signal::{Mark, PlacedMark, Probe, Segment, lanes_of_mask};
use placing::Placer;

const MARKS_FILE: &str = "marks.jsonl";
const CLOCK_FILE: &str = "clock.jsonl";
const META_FILE: &str = "meta.json";
const PROBE_FILE: &str = "probe.json";
pub(super) const FILES: [&str; 4] = [MARKS_FILE, CLOCK_FILE, META_FILE, PROBE_FILE];

impl Input {
    /// The marks in order of time, placed among the recording's `segments`. A capture has none.
    pub fn marks(&self, segments: &[Segment]) -> Result<Vec<PlacedMark>, Error> {
        let (placer, mut marks) = (self.placer(segments), Vec::new());
        log::read(self.note_path(MARKS_FILE), |entry| {
            if let Some((segment, seconds)) = placer.place(&entry) {
                let mark = Mark {
                    tick: entry.tick,
                    run_id: entry.run_id,
                    time: entry.time,
                    text: entry.text.unwrap_or_default(),
                };
                let segment = segment.index;
                marks.push(PlacedMark {
                    seconds,
                    segment,
                    mark,
                });
            }
        })?;
        marks.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(marks)
    }

    /// The host's clock during the recording's `segments`, if the recorder kept it.
    pub fn host_clock(&self, segments: &[Segment]) -> Result<Option<HostClock>, Error> {
        HostClock::read(self.note_path(CLOCK_FILE), segments, self.placer(segments))
    }

    /// What the user has said about the experiment.
    pub fn meta(&self) -> Result<Meta, Error> {
        self.note_path(META_FILE)
            .map_or(Ok(Meta::default()), |path| Meta::read(&path))
    }

    /// The probe, if one was given.
    pub fn probe(&self) -> Result<Option<Probe>, Error> {
        self.note_path(PROBE_FILE).map(Probe::open).transpose()
    }

    fn placer<'a>(&self, segments: &'a [Segment]) -> Placer<'a> {
        Placer::new(
            segments,
            self.metadata().map_or(UNIX_EPOCH, |facts| facts.start_time),
        )
    }

    /// The lanes of the first frame, or those that were asked for if there is none yet.
    fn first_lanes(&self) -> Result<Vec<LaneId>, Error> {
        if let Some(layout) = self.samples()?.find_layout(Stream::Samples)? {
            return Ok(layout.lane_ids);
        }
        let mask = self.metadata().and_then(|facts| facts.settings.lane_mask);
        Ok(lanes_of_mask(mask.unwrap_or(u32::MAX)))
    }

    /// The path of a file of the recording, if it is there.
    fn note_path(&self, name: &str) -> Option<PathBuf> {
        let path = self.metadata().map(|_| self.path().join(name))?;
        path.try_exists().unwrap_or(true).then_some(path)
    }
}

impl Recording {
    /// Its marks, in order of time.
    pub fn marks(&self) -> Result<Vec<PlacedMark>, Error> {
        self.input().marks(self.segments())
    }

    /// The host's clock while it was made, if the recorder kept it.
    pub fn host_clock(&self) -> Result<Option<&HostClock>, Error> {
        if let Some(clock) = self.host_clock.get() {
            return Ok(clock.as_ref());
        }
        let clock = self.input().host_clock(self.segments())?;
        Ok(self.host_clock.get_or_init(|| clock).as_ref())
    }

    /// What the user has said about the experiment.
    pub fn meta(&self) -> Result<Meta, Error> {
        self.input().meta()
    }

    /// Its probe, if one was given.
    pub fn probe(&self) -> Result<Option<Probe>, Error> {
        self.input().probe()
    }
}

impl Probe {
    /// Reads a probeinterface file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = output::read_small(path, Self::MAX_BYTES).map_err(Error::reading(path))?;
        let context = format!("cannot use {} as a probe", path.display());
        Self::parse(&bytes).map_err(|error| error.context(context))
    }
}

/// Gives the recording in `folder` this probe, in place of any other. It may still be running.
///
/// It gives a warning if the wiring names a channel that is not recorded.
pub fn set_probe(folder: impl AsRef<Path>, probe: &Probe) -> Result<Option<String>, Error> {
    let lanes = Input::open(&folder)?.first_lanes()?;
    replace(folder.as_ref(), PROBE_FILE, |_| Ok(probe.to_json().into()))?;
    Ok(probe.unrecorded(&lanes))
}

/// Replaces a file of a recording in one step, by what `edit` makes of the file at that path.
///
/// The draft is also the lock, so of two edits at once neither is lost.
fn replace(
    folder: &Path,
    name: &str,
    edit: impl FnOnce(&Path) -> Result<String, Error>,
) -> Result<(), Error> {
    if !folder.join(METADATA_FILE).is_file() {
        let why = format!(
            "{} is not a recording: it has no {METADATA_FILE}",
            folder.display()
        );
        return Err(Error::new(ErrorKind::NotFound, why));
    }
    let path = folder.join(name);
    let draft = path.with_added_extension("partial");
    let mut file = claim(&draft).map_err(Error::writing(&path))?;
    let replaced = edit(&path).and_then(|text| {
        let written = file
            .write_all(text.as_bytes())
            .and_then(|()| output::sync(&file));
        drop(file);
        written
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(Error::writing(&path))
    });
    replaced.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    output::sync_names(folder);
    Ok(())
}

/// Creates `draft` once no other edit has it. One that nobody finishes was left by a killed process.
fn claim(draft: &Path) -> io::Result<File> {
    const ABANDONED_AFTER: Duration = Duration::from_secs(10);
    let mut holder = (None, Instant::now());
    loop {
        match File::create_new(draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created,
        }
        let modified = draft.metadata().and_then(|draft| draft.modified()).ok();
        if modified != holder.0 {
            holder = (modified, Instant::now());
        } else if holder.1.elapsed() > ABANDONED_AFTER {
            fs::remove_file(draft)?;
        }
        thread::sleep(Duration::from_millis(2));
    }
}
