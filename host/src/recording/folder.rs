//! The folder of a recording in progress, kept fit to open whenever the process or the power dies.
//!
//! It may be renamed meanwhile, and another recording may then take its name. So nothing is written
//! by name without a check that the name still leads to the files that are open.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::disk::Space;
use super::notes;
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::output::{sync, sync_names};
use crate::store::{METADATA_FILE, Metadata, Packing, RecorderLock, index_path};

/// Room held back for the last `recording.json`, which must still fit once the disk is full.
const RESERVE_BYTES: usize = 16 << 10;
/// An editor may take `recording.json` away for a moment while it saves.
const LONGEST_SAVE: Duration = Duration::from_secs(1);

/// A name for a new recording in `parent`, by the date and time: `kdi-2027-01-31_14-05-09`.
pub fn dated_folder(parent: impl AsRef<Path>) -> PathBuf {
    let date = jiff::ZonedDateTime::now()
        .strftime("kdi-%Y-%m-%d_%H-%M-%S")
        .to_string();
    let mut folder = parent.as_ref().join(&date);
    for number in 2.. {
        if !folder.exists() {
            break;
        }
        folder.set_file_name(format!("{date}-{number}"));
    }
    folder
}

pub(super) struct Folder {
    /// Where it was last seen.
    path: PathBuf,
    /// Follows it through a rename, on the systems that can open a folder.
    handle: Option<File>,
    /// The folder did not exist before.
    is_new: bool,
    packing: Packing,
    streams: Vec<Arc<File>>,
    reserve: Option<File>,
    lock: Option<RecorderLock>,
    /// The text of the last `recording.json`, and when that file was last seen.
    description: String,
    described: Instant,
}

impl Folder {
    pub(super) fn check_new_or_empty(path: &Path) -> Result<(), Error> {
        if path.as_os_str().is_empty() {
            return Err(Error::argument("a recording's folder needs a name"));
        }
        if path == Path::new("-") {
            return Err(Error::argument(
                "a recording is a folder, so it cannot go to standard output (`-`): name a folder",
            ));
        }
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        match is_empty || path.symlink_metadata().is_err() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Io,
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
            path: std::path::absolute(path).map_err(Error::writing(path))?,
            handle: None,
            is_new: !path.exists(),
            packing: metadata.packing(),
            streams: Vec::new(),
            reserve: None,
            lock: None,
            description: String::new(),
            described: Instant::now(),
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
        self.handle = File::open(&self.path).ok();
        for stream in Stream::ALL {
            // Of two recorders that race for one folder, only one gets past this.
            let path = self.path.join(self.packing.file_name(stream));
            let file = File::create_new(&path).map_err(Error::writing(&path))?;
            self.streams.push(file.into());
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
        if self.locate() {
            self.unlock();
            self.streams.clear();
            let streams = Stream::ALL.map(|stream| self.path.join(self.packing.file_name(stream)));
            let indexes = streams.each_ref().map(|path| index_path(path));
            let others = notes::FILES
                .iter()
                .chain([&METADATA_FILE])
                .map(|name| self.path.join(name));
            for path in others.chain(indexes).chain(streams) {
                let _ = fs::remove_file(path);
            }
        }
        if self.is_new {
            let _ = fs::remove_dir(self.path);
        }
    }

    /// Writes the last `recording.json`. From then on, readers take the recording as ended.
    pub(super) fn close(&mut self, metadata: &Metadata) -> Result<Option<String>, Error> {
        self.reserve = None;
        let described = self.describe(metadata);
        if self.locate() {
            self.unlock();
        }
        described
    }

    fn unlock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.release(&self.path);
        }
    }

    pub(super) fn packing(&self) -> Packing {
        self.packing
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn file(&self, stream: Stream) -> Result<(PathBuf, File), Error> {
        let path = self.path.join(self.packing.file_name(stream));
        let file = self.streams[stream as usize]
            .try_clone()
            .map_err(Error::writing(&path))?;
        Ok((path, file))
    }

    pub(super) fn space(&self) -> Option<Space> {
        Space::of(&self.path, self.streams.first()?)
    }

    pub(super) fn syncer(&self) -> Syncer {
        Syncer {
            folder: self.path.clone(),
            streams: self.streams.clone(),
        }
    }

    /// Finds the folder after a rename, and fails if it has lost a stream's file.
    pub(super) fn follow(&mut self) -> Result<(), Error> {
        // The second look covers a rename in the middle of the first.
        let mut missing = || {
            self.locate();
            Stream::ALL
                .into_iter()
                .find(|&stream| !self.holds(&self.path, stream))
        };
        match missing().and_then(|_| missing()) {
            None => Ok(()),
            Some(stream) => Err(self.removed(self.packing.file_name(stream))),
        }
    }

    pub(super) fn has_samples(&self) -> bool {
        self.holds(&self.path, Stream::Samples)
    }

    fn removed(&self, name: &str) -> Error {
        let path = self.path.join(name);
        let why = format!(
            "{} was removed or moved while it was being written",
            path.display()
        );
        Error::new(ErrorKind::Io, why)
    }

    /// Updates the path, and says whether it leads to either stream.
    fn locate(&mut self) -> bool {
        let is_here = |path: &Path| {
            Stream::ALL
                .into_iter()
                .any(|stream| self.holds(path, stream))
        };
        if is_here(&self.path) {
            return true;
        }
        let found = self
            .handle
            .as_ref()
            .and_then(present_path)
            .filter(|path| is_here(path));
        found.map(|path| self.path = path).is_some()
    }

    fn holds(&self, folder: &Path, stream: Stream) -> bool {
        self.streams.get(stream as usize).is_some_and(|file| {
            // A passing fault of a network disk is no sign that a file has gone.
            let is_gone =
                |kind| matches!(kind, io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
            is_at(file, &folder.join(self.packing.file_name(stream)))
                .unwrap_or_else(|error| !is_gone(error.kind()))
        })
    }

    /// Writes `recording.json` again if it was removed, which is no reason to stop.
    pub(super) fn restore_description(&mut self, metadata: &Metadata) -> Result<(), Error> {
        if self.path.join(METADATA_FILE).try_exists().unwrap_or(true) {
            self.described = Instant::now();
        } else if self.described.elapsed() > LONGEST_SAVE {
            self.describe(metadata)?;
        }
        Ok(())
    }

    /// Writes `recording.json`, with any keys that a user has added to it. A crash leaves the old
    /// one or the new one, never a part. It gives a warning if the user's keys had to be set aside.
    pub(super) fn describe(&mut self, metadata: &Metadata) -> Result<Option<String>, Error> {
        // A rename in the meantime takes the draft along, which fails the first try.
        self.try_describe(metadata)
            .or_else(|_| self.try_describe(metadata))
    }

    fn try_describe(&mut self, metadata: &Metadata) -> Result<Option<String>, Error> {
        if !self.locate() {
            return Err(self.removed(self.packing.file_name(Stream::Samples)));
        }
        let path = self.path.join(METADATA_FILE);
        let own = metadata.to_json().map_err(Error::writing(&path))?;
        let edited = Metadata::read_bytes(&path)
            .ok()
            .filter(|found| found != self.description.as_bytes());
        let (text, warning) = match edited.map(|edited| metadata.to_json_with(&edited)) {
            None => (own.clone(), None),
            Some(Some(merged)) => (merged, None),
            Some(None) => {
                let aside = path.with_added_extension("edited");
                fs::copy(&path, &aside).map_err(Error::writing(&aside))?;
                let warning = format!(
                    "{METADATA_FILE} was edited into something that cannot be read; that is kept as {}",
                    aside.display()
                );
                (own.clone(), Some(warning))
            }
        };
        let draft = path.with_added_extension("partial");
        let written = write_synced(&draft, &text).and_then(|()| fs::rename(&draft, &path));
        if written.is_err() {
            let _ = fs::remove_file(&draft);
        }
        sync_names(&self.path);
        written.map_err(Error::writing(&path))?;
        (self.description, self.described) = (own, Instant::now());
        Ok(warning)
    }
}

/// The files that grow, for the thread that syncs them.
pub(super) struct Syncer {
    folder: PathBuf,
    streams: Vec<Arc<File>>,
}

impl Syncer {
    /// Returns once all that has been written to the streams and to `notes` is on the disk.
    pub(super) fn sync(&self, notes: &[Arc<File>]) -> Result<(), Error> {
        self.streams.iter().chain(notes).try_for_each(|file| {
            sync(file).map_err(Error::writing(&self.folder))?;
            // At 70 MB/s a recording would push all else out of the page cache, and pages that are
            // handed back cost less to write to again than fresh ones.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
            Ok(())
        })
    }
}

fn write_synced(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    sync(&file)
}

/// Whether `path` names this open file.
#[cfg(unix)]
pub(super) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let (named, open) = (path.metadata()?, file.metadata()?);
    Ok((named.dev(), named.ino()) == (open.dev(), open.ino()))
}

#[cfg(not(unix))]
pub(super) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let (before, named, after) = (file.metadata()?, path.metadata()?, file.metadata()?);
    Ok((before.len()..=after.len()).contains(&named.len()))
}

/// Where an open folder is now. Windows does not need this: it cannot rename one with open files.
fn present_path(_folder: &File) -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    return fs::read_link(format!(
        "/proc/self/fd/{}",
        std::os::fd::AsRawFd::as_raw_fd(_folder)
    ))
    .ok();
    #[cfg(target_os = "macos")]
    return Some(
        rustix::fs::getpath(_folder)
            .ok()?
            .into_string()
            .ok()?
            .into(),
    );
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    None
}
