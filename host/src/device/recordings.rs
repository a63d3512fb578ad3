//! The recordings of a device, in whichever process they are written.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Device, Error};

/// Tells a recording's folder from others, for any process.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FolderId {
    pub(crate) path: String,
    /// It stays the same when the folder is renamed.
    inode: Option<(u64, u64)>,
}

impl FolderId {
    pub(crate) fn at(path: &Path) -> Self {
        let whole = fs::canonicalize(path).or_else(|_| path::absolute(path));
        let whole = whole.as_deref().unwrap_or(path).to_string_lossy();
        Self {
            path: whole.trim_start_matches(r"\\?\").into(),
            inode: inode(path),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self.inode, other.inode) {
            (Some(own), Some(others)) => own == others,
            _ => self.path == other.path,
        }
    }
}

#[cfg(unix)]
fn inode(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    let found = fs::metadata(path).ok()?;
    Some((found.dev(), found.ino()))
}

/// Windows renames no folder that has open files.
#[cfg(not(unix))]
fn inode(_: &Path) -> Option<(u64, u64)> {
    None
}

/// A recording that has not ended.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RecordingState {
    pub(crate) folder: FolderId,
    /// Whether an attached process writes it.
    pub(crate) is_attached: bool,
    /// It is being closed, and takes no more marks.
    pub(crate) is_closing: bool,
    /// Its status, with `lost_frames` and the name of its `folder`.
    pub(crate) status: serde_json::Value,
}

/// A recorder, as a device sees it.
pub(crate) trait RunningRecorder: Send + Sync {
    /// Writes the journal's new marks, so that they outlive the process. False if it has ended.
    fn write_marks(&self) -> io::Result<bool>;

    /// `None` once it has ended.
    fn progress(&self) -> Option<RecordingState>;

    /// Ends the recording, and returns once its folder is closed. False if it had ended already.
    fn stop_and_wait(&self) -> Result<bool, Error>;
}

/// Keeps an attached recorder among its owner's recordings, until it is dropped.
pub(crate) trait Registration: Send {
    /// True if the owner asks it to stop.
    fn report(&mut self, progress: RecordingState) -> Result<bool, Error>;
}

impl Device {
    /// The folders that this device is being recorded to, by this program or another.
    pub fn recording_folders(&self) -> Result<Vec<PathBuf>, Error> {
        let all = self.recordings()?.into_iter();
        Ok(all.map(|one| one.folder.path.into()).collect())
    }

    /// Ends the recording in `folder` and no other, and waits until the folder is closed. False if
    /// this device is not being recorded there.
    pub fn stop_recorder(&self, folder: impl AsRef<Path>) -> Result<bool, Error> {
        self.stop_recording(&FolderId::at(folder.as_ref()))
    }

    /// Ends every recording of this device, by this program or another, waits until their folders
    /// are closed, and counts them.
    pub fn stop_recorders(&self) -> Result<usize, Error> {
        let mut all = self.recordings()?;
        // Attached recordings end first: the owner's may be all that keeps the streams running.
        all.sort_by_key(|one| !one.is_attached);
        let outcomes = Vec::from_iter(all.iter().map(|one| self.stop_recording(&one.folder)));
        (outcomes.into_iter()).try_fold(0, |count, stopped| Ok(count + usize::from(stopped?)))
    }

    pub(crate) fn stop_recording(&self, folder: &FolderId) -> Result<bool, Error> {
        let mut recorders = self.journal.recorders().into_iter();
        let named = recorders.find(|one| one.progress().is_some_and(|its| its.folder.is(folder)));
        match (named, self.journal.owner()) {
            (Some(recorder), _) => recorder.stop_and_wait(),
            (None, Some(owner)) => owner.stop_recording(folder),
            (None, None) => Ok(false),
        }
    }

    /// The recordings that have not ended, with those of this process first.
    pub(crate) fn recordings(&self) -> Result<Vec<RecordingState>, Error> {
        let mut all = self.journal.recordings();
        if let Some(owner) = self.journal.owner() {
            let mut others = owner.recordings()?;
            others.retain(|other| !all.iter().any(|own| own.folder.is(&other.folder)));
            all.append(&mut others);
        }
        Ok(all)
    }
}
