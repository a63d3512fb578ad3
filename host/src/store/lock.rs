//! Tells a recording that is being written from one whose recorder was killed.
//!
//! The recorder locks a file of its own, which the system unlocks when the process dies. A lock on
//! a stream would shut readers out on Windows.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::Packing;
use crate::contract::Stream;

pub(crate) const LOCK_FILE: &str = "recording.lock";
/// Where locks do not work, a recording counts as growing for this long after its last write.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct RecorderLock {
    _file: Option<File>,
}

impl RecorderLock {
    /// A file system without locks is no reason not to record.
    pub(crate) fn take(folder: &Path) -> Self {
        let file = File::create(folder.join(LOCK_FILE)).ok();
        let _file = file.filter(|file| file.lock().is_ok());
        Self { _file }
    }

    pub(crate) fn release(self, folder: &Path) {
        drop(self);
        let _ = fs::remove_file(folder.join(LOCK_FILE));
    }

    /// Whether a recorder is writing to `folder`.
    pub(crate) fn is_held(folder: &Path) -> bool {
        match File::open(folder.join(LOCK_FILE)).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => true,
            Ok(Err(TryLockError::Error(_))) => {
                [Packing::Plain, Packing::Compressed].iter().any(|packing| {
                    let samples = folder.join(packing.file_name(Stream::Samples));
                    let written = fs::metadata(samples).and_then(|it| it.modified());
                    written.is_ok_and(|time| time.elapsed().unwrap_or_default() < LONGEST_PAUSE)
                })
            }
            _ => false,
        }
    }
}
