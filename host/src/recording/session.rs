//! The work of a recorder's threads: one copies both streams to their files, one syncs them.
//!
//! The device's thread fills the host's buffer meanwhile, so a slow write or sync loses nothing.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;
use std::{io, panic, thread};

use super::beginning::Cue;
use super::findings::Findings;
use super::folder::Syncer;
use super::length::{end_digital_soon, limit};
use super::notes::NoteWriter;
use super::status::Shared;
use super::track::Track;
use super::upkeep::Upkeep;
use super::{End, Ending, Input, Report};
use crate::device::RunningRecorder;
use crate::error::{Error, ErrorKind, explain};
use crate::threads::lock;
use crate::timeline::Window;

/// The rest between syncs. With the sync itself it bounds what a power cut loses.
const SYNC_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Session {
    pub(super) samples: Track,
    pub(super) digital: Track,
    /// `None` if the recording begins with its streams.
    pub(super) cue: Option<Cue>,
    pub(super) upkeep: Upkeep,
}

impl Session {
    pub(super) fn run(mut self) -> Result<Report, Error> {
        let shared = &*self.upkeep.shared.clone();
        let syncer = self.upkeep.folder.syncer();
        let mut has_begun = false;
        let synced = thread::scope(|scope| {
            let ((syncing, copied), (watching, watched)) = (mpsc::channel(), mpsc::channel());
            let syncer = spawn(scope, "kdi-sync", || keep_syncing(&syncer, copied, shared))?;
            if self.upkeep.journal.is_real_time() {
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
            &mut self.upkeep.error,
        ];
        let failure = errors.into_iter().find_map(Option::take).or(synced.err());
        if has_begun {
            let failure = failure.or_else(|| self.check_owner().err());
            return self.close(failure, &syncer);
        }
        let Self {
            samples,
            digital,
            upkeep,
            cue,
        } = self;
        drop((samples, digital, syncer, lock(&shared.notes).take()));
        upkeep.folder.discard();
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

    /// Warns if an attached recording ended because the device's owner stopped its streams. That is
    /// an error if the recording had a length to reach.
    fn check_owner(&self) -> Result<(), Error> {
        let shared = &self.upkeep.shared;
        let is_own_end = lock(&shared.published).is_asked_to_stop || self.samples.was_closed;
        if !shared.is_attached || is_own_end || self.has_its_length() {
            return Ok(());
        }
        let why = "the program that has the device stopped acquiring";
        match self.upkeep.metadata.settings.seconds {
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
        let length = self.upkeep.metadata.settings.seconds;
        length.is_some_and(|length| self.samples.periods() >= self.samples.frames_in(length))
    }

    /// Writes the first frames and sets the length. False if the streams ended before the cue.
    fn begin(&mut self) -> bool {
        let Self {
            samples,
            digital,
            upkeep,
            ..
        } = self;
        let frames = upkeep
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
        let Some(beginning) = cue.find(samples, digital, |a, b| upkeep.attend(a, b)) else {
            return false;
        };
        upkeep.note_beginning(cue, &beginning);
        let covering =
            |frames| digital.frames_in(frames as f64 / samples.rate_hz() + beginning.digital_lead);
        let digital_frames = frames.map(covering);
        digital.begin_with(beginning.digital, digital_frames);
        samples.begin_with(beginning.samples, frames);
        upkeep.attend(samples, digital);
        lock(&upkeep.shared.published).is_waiting = false;
        true
    }

    /// One thread serves both streams, and waits only for the samples while they last. If it waited
    /// for each in turn, a simulator on virtual time would overflow the other stream meanwhile.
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
            self.upkeep.attend(samples, digital);
        }
        self.digital.finish();
        self.samples.finish();
        self.upkeep.attend(&self.samples, &self.digital);
    }

    fn close(self, failure: Option<Error>, syncer: &Syncer) -> Result<Report, Error> {
        let Upkeep {
            mut folder,
            mut metadata,
            shared,
            flaw,
            // The owner lists the recording until its folder is closed.
            mut registration,
            ..
        } = self.upkeep;
        if let Some((registration, mut progress)) = registration.as_mut().zip(shared.progress()) {
            progress.is_closing = true;
            let _ = registration.report(progress);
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
        // Marks or metadata that a user has broken meanwhile do not make the recording a failure.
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
