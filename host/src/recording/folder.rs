//! The folder of a recording in progress, kept fit to open whenever the process or the power dies.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::contract::Stream;
use crate::error::Error;
use crate::output::{sync, sync_names};
use crate::store::{METADATA_FILE, Metadata, RecorderLock, file_name};

/// Room held back for the last `recording.json`, which must still fit once the disk is full.
const RESERVE_BYTES: usize = 16 << 10;

pub(super) struct Folder {
    path: PathBuf,
    /// The folder did not exist before.
    is_new: bool,
    files: Vec<(PathBuf, File)>,
    reserve: Option<File>,
    lock: Option<RecorderLock>,
}

impl Folder {
    /// Fails unless `path` is free or an empty folder.
    pub(super) fn check_free(path: &Path) -> Result<(), Error> {
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        match is_empty || path.symlink_metadata().is_err() {
            true => Ok(()),
            false => Err(Error::new(
                crate::ErrorKind::Io,
                format_args!(
                    "{} already exists and is never overwritten: name a new or empty folder",
                    path.display()
                ),
            )),
        }
    }

    /// Makes a recording without any frames yet. It leaves nothing behind if it fails.
    pub(super) fn create(path: &Path, metadata: &Metadata) -> Result<Self, Error> {
        let mut folder = Self {
            path: path.to_owned(),
            is_new: !path.exists(),
            files: Vec::new(),
            reserve: None,
            lock: None,
        };
        match folder.fill(metadata) {
            Ok(()) => Ok(folder),
            Err(error) => {
                folder.discard();
                Err(error)
            }
        }
    }

    fn fill(&mut self, metadata: &Metadata) -> Result<(), Error> {
        fs::create_dir_all(&self.path).map_err(Error::writing(&self.path))?;
        for stream in Stream::ALL {
            // Of two recorders that race for one folder, only one gets past this.
            let path = self.path.join(file_name(stream));
            let file = File::create_new(&path).map_err(Error::writing(&path))?;
            self.files.push((path, file));
        }
        self.lock = Some(RecorderLock::take(&self.path));
        self.describe(metadata)?;
        sync_names(&self.path.join(".."));
        let reserve = tempfile::tempfile_in(&self.path).ok();
        self.reserve = reserve.filter(|mut file| file.write_all(&[b' '; RESERVE_BYTES]).is_ok());
        Ok(())
    }

    /// Removes a recording that never got a frame.
    pub(super) fn discard(mut self) {
        self.reserve = None;
        self.unlock();
        if !self.files.is_empty() {
            let _ = fs::remove_file(self.path.join(METADATA_FILE));
        }
        for (path, file) in self.files {
            drop(file);
            let _ = fs::remove_file(path);
        }
        if self.is_new {
            let _ = fs::remove_dir(self.path);
        }
    }

    /// From now on, readers take the recording as ended.
    pub(super) fn unlock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.release(&self.path);
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn file(&self, stream: Stream) -> (&Path, &File) {
        let (path, file) = &self.files[stream as usize];
        (path, file)
    }

    /// Returns once all that has been written is on the disk.
    pub(super) fn sync(&self) -> Result<(), Error> {
        let mut files = self.files.iter();
        files.try_for_each(|(path, file)| {
            sync(file).map_err(Error::writing(path))?;
            // At 70 MB/s a recording would push all else out of the page cache, and pages that are
            // handed back cost less to write to again than fresh ones.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
            Ok(())
        })
    }

    /// Writes `recording.json`. A crash leaves the old one or the new one, never a part.
    pub(super) fn describe(&mut self, metadata: &Metadata) -> Result<(), Error> {
        self.reserve = None;
        let path = self.path.join(METADATA_FILE);
        let draft = path.with_added_extension("partial");
        let written = write_json(&draft, metadata).and_then(|()| fs::rename(&draft, &path));
        if written.is_err() {
            let _ = fs::remove_file(&draft);
        }
        sync_names(&self.path);
        written.map_err(Error::writing(&path))
    }
}

fn write_json(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let text = serde_json::to_string_pretty(metadata)? + "\n";
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    sync(&file)
}
