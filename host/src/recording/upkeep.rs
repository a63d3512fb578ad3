//! The rest of a recorder's work between two writes: its status, marks, clock pairs and folder.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Metadata;
use super::beginning::{Beginning, Cue};
use super::disk::Usage;
use super::folder::Folder;
use super::status::Shared;
use super::track::Track;
use crate::device::{FolderId, Journal, Registration, RunningRecorder};
use crate::error::Error;
use crate::frame::ticks_between;
use crate::signal::seconds;
use crate::threads::lock;

/// How often the folder and the disk are looked at.
const CHECK_EVERY: Duration = Duration::from_millis(250);
const CHECKS_A_CLOCK_PAIR: u64 = 4;

/// Looks after all of a recording but its streams.
pub(super) struct Upkeep {
    pub(super) folder: Folder,
    pub(super) metadata: Metadata,
    pub(super) shared: Arc<Shared>,
    pub(super) journal: Arc<Journal>,
    pub(super) checked: Instant,
    pub(super) checks: u64,
    pub(super) has_told_half_scale: bool,
    /// A fault that neither ends the recording nor shows in its frames. It is saved as its error.
    pub(super) flaw: Option<String>,
    pub(super) registration: Option<Box<dyn Registration>>,
    pub(super) error: Option<Error>,
}

impl Upkeep {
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

    /// Gives the device's owner the status, and stops if the owner asks for that. An owner that has
    /// gone is no error here, since its streams end too.
    pub(super) fn report_to_owner(&mut self) {
        if let Some(registration) = &mut self.registration
            && let Some(progress) = self.shared.progress()
            && registration.report(progress).unwrap_or(false)
        {
            self.shared.stop();
        }
    }

    /// Saves where the recording really began, and warns if that is not as asked.
    pub(super) fn note_beginning(&mut self, cue: Cue, beginning: &Beginning) {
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
