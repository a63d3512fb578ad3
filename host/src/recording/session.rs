//! The work of a recorder's threads: one copies both streams to their files, one syncs them.
//!
//! The device's thread fills the host's buffer meanwhile, so a slow write or sync loses nothing.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem, panic, thread};

use super::beginning::{Beginning, Cue};
use super::disk::Usage;
use super::findings::Findings;
use super::folder::{Folder, Syncer};
use super::length::{end_digital_soon, limit};
use super::notes::NoteWriter;
use super::status::Shared;
use super::track::Track;
use super::{End, Ending, Input, Metadata, Report};
use crate::device::{Enrolment, FolderId, Journal, Scribe, lock};
use crate::error::{Error, ErrorKind, explain};
use crate::frame::ticks_between;
use crate::signal::seconds;
use crate::timeline::Window;

/// The rest between syncs. With the sync itself it bounds what a power cut loses.
const SYNC_EVERY: Duration = Duration::from_millis(250);
/// How often the folder and the disk are looked at.
const CHECK_EVERY: Duration = Duration::from_millis(250);
const CHECKS_A_CLOCK_PAIR: u64 = 4;

pub(super) struct Session {
    pub(super) samples: Track,
    pub(super) digital: Track,
    /// `None` if the recording begins with its streams.
    pub(super) cue: Option<Cue>,
    pub(super) keeper: Keeper,
}

/// Looks after all of a recording but its streams.
pub(super) struct Keeper {
    pub(super) folder: Folder,
    pub(super) metadata: Metadata,
    pub(super) shared: Arc<Shared>,
    pub(super) journal: Arc<Journal>,
    pub(super) checked: Instant,
    pub(super) checks: u64,
    pub(super) has_told_half_scale: bool,
    /// Why the recording is not whole, if it goes on and its frames cannot show that.
    pub(super) flaw: Option<String>,
    pub(super) enrolment: Option<Box<dyn Enrolment>>,
    pub(super) error: Option<Error>,
}

impl Session {
    pub(super) fn run(mut self) -> Result<Report, Error> {
        let shared = &*self.keeper.shared.clone();
        let syncer = self.keeper.folder.syncer();
        let mut has_begun = false;
        let synced = thread::scope(|scope| {
            let ((syncing, copied), (watching, watched)) = (mpsc::channel(), mpsc::channel());
            let syncer = spawn(scope, "kdi-sync", || keep_syncing(&syncer, copied, shared))?;
            if self.keeper.journal.is_real_time() {
                spawn(scope, "kdi-pauses", || shared.pauses.watch(watched))?;
            }
            has_begun = self.begin();
            if has_begun {
                self.copy();
            }
            drop((syncing, watching));
            syncer
                .join()
                .unwrap_or_else(|bug| panic::resume_unwind(bug))
        });
        let errors = [
            &mut self.samples.error,
            &mut self.digital.error,
            &mut self.keeper.error,
        ];
        let failure = errors.into_iter().find_map(Option::take).or(synced.err());
        if has_begun {
            let failure = failure.or_else(|| self.blame_owner().err());
            return self.close(failure, &syncer);
        }
        let Self {
            samples,
            digital,
            keeper,
            cue,
        } = self;
        drop((samples, digital, syncer, lock(&shared.notes).take()));
        keeper.folder.discard();
        let why = match cue.and_then(|cue| cue.trigger) {
            Some(line) => {
                format!("nothing was recorded, as no rising edge had come on line {line}")
            }
            None => "nothing was recorded, as the stream had ended".into(),
        };
        Err(match failure {
            Some(cause) => cause.context(why),
            None => Error::new(ErrorKind::Cancelled, why),
        })
    }

    /// Tells if an attached recording ended with its owner's streams. That is an error if it had a
    /// length to reach.
    fn blame_owner(&self) -> Result<(), Error> {
        let shared = &self.keeper.shared;
        let is_own_end = lock(&shared.published).is_asked_to_stop || self.samples.was_closed;
        if !shared.is_attached || is_own_end || self.has_its_length() {
            return Ok(());
        }
        let why = "the program that has the device stopped acquiring";
        match self.keeper.metadata.settings.seconds {
            Some(length) => Err(Error::new(
                ErrorKind::Disconnected,
                format!("{why} before the {length} s were over"),
            )),
            None => {
                shared.warn(format!("the recording has ended because {why}"));
                Ok(())
            }
        }
    }

    fn has_its_length(&self) -> bool {
        let length = self.keeper.metadata.settings.seconds;
        length.is_some_and(|length| self.samples.periods() >= self.samples.frames_in(length))
    }

    /// Writes the first frames and sets the length. False if the streams ended before the cue.
    fn begin(&mut self) -> bool {
        let Self {
            samples,
            digital,
            keeper,
            ..
        } = self;
        let frames = keeper
            .metadata
            .settings
            .seconds
            .map(|seconds| samples.frames_in(seconds));
        let Some(cue) = self.cue else {
            frames
                .into_iter()
                .for_each(|frames| limit(samples, digital, frames));
            return true;
        };
        let Some(beginning) = cue.find(samples, digital, |a, b| keeper.attend(a, b)) else {
            return false;
        };
        keeper.note_beginning(cue, &beginning);
        let covering =
            |frames| digital.frames_in(frames as f64 / samples.rate_hz() + beginning.digital_lead);
        let digital_frames = frames.map(covering);
        digital.begin_with(beginning.digital, digital_frames);
        samples.begin_with(beginning.samples, frames);
        keeper.attend(samples, digital);
        lock(&keeper.shared.published).is_waiting = false;
        true
    }

    /// One thread serves both streams, and waits for only one. Were it to wait for each, a link on
    /// virtual time would run ahead for one and overflow the other.
    fn copy(&mut self) {
        while !(self.samples.has_ended && self.digital.has_ended) {
            if self.has_its_length() {
                end_digital_soon(&self.samples, &mut self.digital);
            }
            let (samples, digital) = (&mut self.samples, &mut self.digital);
            match samples.has_ended {
                true => digital.copy_next(),
                false => samples.copy_next(),
            }
            while digital
                .copy(usize::MAX, Duration::ZERO)
                .is_some_and(|chunk| chunk.frames > 0)
            {}
            digital.flush_if_due();
            samples.flush_if_due();
            self.keeper.attend(samples, digital);
        }
        self.digital.finish();
        self.samples.finish();
        self.keeper.attend(&self.samples, &self.digital);
    }

    fn close(self, failure: Option<Error>, syncer: &Syncer) -> Result<Report, Error> {
        let Keeper {
            mut folder,
            mut metadata,
            shared,
            flaw,
            // The owner lists the recording until its folder is closed.
            mut enrolment,
            ..
        } = self.keeper;
        if let Some((enrolment, mut progress)) = enrolment.as_mut().zip(shared.progress()) {
            progress.is_closing = true;
            let _ = enrolment.report(progress);
        }
        let is_source_whole = self.samples.is_whole() && self.digital.is_whole();
        let ((sample_totals, samples), (digital_totals, digital)) =
            (self.samples.close(), self.digital.close());
        let followed = folder.follow();
        let mut notes = lock(&shared.notes).take();
        let noted = notes.as_mut().map_or(Ok(()), |notes| {
            notes.follow(&folder);
            notes.write_marks().and_then(|()| notes.write_clock_pair())
        });
        let synced = syncer.sync(&notes.map(|notes| notes.files()).unwrap_or_default());
        let failure = failure
            .or(followed.err())
            .or(noted.map_err(Error::writing(folder.path())).err())
            .or(synced.err());

        let files = [&samples, &digital].map(|one| (one.bytes, one.counters));
        let totals = [Some(sample_totals), Some(digital_totals)];
        let mut findings =
            Findings::new(samples.index, Some(digital.index), totals, Ending::Closed);
        // A replay's frames cannot show that its recording was killed, or that a file was cut short.
        let hides_a_fault = !is_source_whole
            && metadata.settings.lane_mask.is_none()
            && findings.summary(Window::WHOLE).is_clean();
        let inherited =
            hides_a_fault.then(|| "the recording that it replayed is incomplete".into());
        let error = failure
            .as_ref()
            .map(|error| explain(error))
            .or(flaw)
            .or(inherited);
        if error.is_some() {
            findings.ending = Ending::Failed;
        }
        metadata.end = Some(End {
            error,
            samples: sample_totals,
            digital: digital_totals,
        });
        let described = folder
            .close(&metadata)
            .map(|warning| warning.map(|one| shared.warn(one)));
        lock(&shared.published).folder = folder.path().to_owned();
        // Notes that a user has spoilt meanwhile do not make the recording a failure.
        let input = Input::open(folder.path()).ok();
        let tell =
            |error: Error| shared.warn(format!("the recording is saved, but {}", explain(&error)));
        let (input, segments) = (input.as_ref(), &findings.samples.segments);
        let marks = input.and_then(|input| input.marks(segments).map_err(tell).ok());
        let meta = input.and_then(|input| input.meta().map_err(tell).ok());
        let report = Report {
            marks: marks.unwrap_or_default(),
            meta: meta.unwrap_or_default(),
            ..Report::new(Some(metadata), findings, &files)
        };
        match failure.or(described.err()) {
            None => Ok(report),
            Some(cause) if !folder.has_samples() => Err(cause.context("the recording is lost")),
            Some(cause) => Err(cause.context(format_args!(
                "the recording ended early, with {:.3} s kept in {}",
                report.samples().duration_seconds,
                folder.path().display()
            ))),
        }
    }
}

impl Keeper {
    /// Publishes the counts, does what is due, and stops both streams once anything has failed.
    pub(super) fn attend(&mut self, samples: &Track, digital: &Track) {
        let mut published = lock(&self.shared.published);
        (published.samples, published.digital) = (samples.counts, digital.counts);
        published.bytes = samples.writer.bytes() + digital.writer.bytes();
        published.ttl_edges = digital.writer.edges();
        drop(published);
        if let Some(fault) = &samples.scale_watch.found
            && !mem::replace(&mut self.has_told_half_scale, true)
        {
            self.shared.warn(fault.to_string());
        }
        if self.error.is_none() {
            self.error = self.do_what_is_due(samples, digital).err();
        }
        if samples.error.is_some() || digital.error.is_some() || self.error.is_some() {
            self.shared.stop();
        }
    }

    fn do_what_is_due(&mut self, samples: &Track, digital: &Track) -> Result<(), Error> {
        self.shared
            .write_marks()
            .map_err(Error::writing(self.folder.path()))?;
        if self.checked.elapsed() < CHECK_EVERY {
            return Ok(());
        }
        self.checked = Instant::now();
        self.folder.follow()?;
        self.folder.restore_description(&self.metadata)?;
        self.publish_folder(samples, digital);
        self.report_to_owner();
        if let Some(notes) = &mut *lock(&self.shared.notes) {
            notes.follow(&self.folder);
            if self.checks.is_multiple_of(CHECKS_A_CLOCK_PAIR) {
                notes
                    .write_clock_pair()
                    .map_err(Error::writing(self.folder.path()))?;
            }
        }
        self.checks += 1;
        Ok(())
    }

    pub(super) fn publish_folder(&self, samples: &Track, digital: &Track) {
        let space = self.folder.space();
        let left =
            space.map(|space| space.seconds_left(usage(samples, digital), samples.writer.bytes()));
        let id = FolderId::at(self.folder.path());
        let mut published = lock(&self.shared.published);
        if published.folder != self.folder.path() {
            *lock(&self.shared.folder_id) = id;
        }
        published.disk_seconds_left = left.map(|(seconds, _)| seconds);
        self.folder.path().clone_into(&mut published.folder);
    }

    /// An owner that does not answer ends the streams too, which is where that is told.
    pub(super) fn report_to_owner(&mut self) {
        if let Some(enrolment) = &mut self.enrolment
            && let Some(progress) = self.shared.progress()
            && enrolment.report(progress).unwrap_or(false)
        {
            self.shared.stop();
        }
    }

    fn note_beginning(&mut self, cue: Cue, beginning: &Beginning) {
        let (asked, found) = (cue.pre_roll.as_secs_f64(), beginning.pre_roll.max(0.0));
        if cue.trigger.is_some() && beginning.pre_roll < 0.0 {
            let late = -beginning.pre_roll;
            let flaw = format!("the recording begins {late:.6} s after its trigger");
            self.shared.warn(self.flaw.insert(flaw).clone());
        } else if found < asked {
            self.shared.warn(short_pre_roll(found, asked));
        }
        self.metadata.trigger_seconds = cue
            .trigger
            .map(|_| seconds(ticks_between(beginning.tick, beginning.event)));
        if let Some(clock) = self.journal.clock().filter(|_| self.journal.is_real_time()) {
            self.metadata.start_time = clock.time_of(beginning.tick);
        }
        match self.folder.describe(&self.metadata) {
            Ok(warning) => warning.into_iter().for_each(|one| self.shared.warn(one)),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
    }
}

pub(super) fn short_pre_roll(found: f64, asked: f64) -> String {
    format!("the pre-roll is {found:.3} s instead of {asked} s, as no more of the past was kept")
}

/// The bytes that each second takes.
pub(super) fn usage(samples: &Track, digital: &Track) -> Usage {
    let (samples, digital) = (samples.bytes_per_second(), digital.bytes_per_second());
    Usage {
        all: samples + digital,
        largest: samples.max(digital),
    }
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, Error> {
    let thread = thread::Builder::new().name(name.into());
    thread.spawn_scoped(scope, work).map_err(cannot_spawn)
}

pub(super) fn cannot_spawn(cause: io::Error) -> Error {
    Error::from(cause).context("cannot start the recorder's thread")
}

fn keep_syncing(syncer: &Syncer, copied: Receiver<()>, shared: &Shared) -> Result<(), Error> {
    while copied.recv_timeout(SYNC_EVERY) == Err(RecvTimeoutError::Timeout) {
        let notes = lock(&shared.notes).as_ref().map(NoteWriter::files);
        syncer
            .sync(&notes.unwrap_or_default())
            .inspect_err(|_| shared.stop())?;
    }
    Ok(())
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::acquire::Lanes;
    use crate::device::Device;
    use crate::recording::{RecordOptions, start};

    /// Records 2 s of four lanes, with the disk taking nothing for the first `stall` seconds.
    fn record_after_stall(stall: u64, buffer: Duration) -> Report {
        let folder = tempfile::tempdir().unwrap();
        let device = Device::open("sim:speed=max").unwrap();
        let options = RecordOptions {
            seconds: Some(2.0),
            lanes: Lanes::Mask(0xf),
            buffer,
            ..RecordOptions::default()
        };
        let session = start::begin(&device, folder.path(), &options).unwrap();
        device.wait(Duration::from_secs(stall)).unwrap();
        let report = session.run().unwrap();
        assert_eq!(
            report.samples().frames + report.samples().lost_frames,
            59_260
        );
        report
    }

    #[test]
    fn a_stalled_disk_loses_nothing() {
        assert!(!record_after_stall(5, RecordOptions::default().buffer).is_damaged());
    }

    #[test]
    fn a_stall_longer_than_the_buffer_is_counted_against_the_host() {
        for stall in [1, 3] {
            let report = record_after_stall(stall, Duration::ZERO);
            let (recording, samples) = (report.recording.unwrap(), report.samples);
            assert!(samples.lost_frames > 0);
            assert_eq!(
                recording.end.unwrap().samples.host_dropped_frames,
                samples.lost_frames
            );
        }
    }
}
