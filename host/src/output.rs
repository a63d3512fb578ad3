//! Output files and folders that never overwrite and appear only when complete.
//!
//! Work is done under a name that ends in `.partial`, beside the destination, and renamed at the
//! end, once it is on the disk. An error removes it; a killed process leaves it under that name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tempfile::{TempDir, TempPath};

use crate::error::{Error, ErrorKind};

/// The rest between two rounds of writing drafts back to the disk.
const WRITE_BACK_EVERY: Duration = Duration::from_millis(20);
/// Smaller files wait for the commit.
const LEAST_WRITTEN_BACK_BYTES: u64 = 4 << 20;

enum Draft {
    File(TempPath),
    Folder(TempDir),
}

impl Draft {
    fn path(&self) -> &Path {
        match self {
            Self::File(file) => file,
            Self::Folder(folder) => folder.path(),
        }
    }
}

/// Files and folders that appear together on [`commit`](Self::commit), and vanish if dropped.
#[derive(Default)]
pub(crate) struct Output {
    /// Declared first, so that its thread ends before the drafts are removed.
    write_back: WriteBack,
    drafts: Vec<(Draft, PathBuf)>,
}

impl Output {
    /// Starts the file that will be `path`. Flush and close it before the commit.
    pub(crate) fn file(&mut self, path: &Path) -> Result<File, Error> {
        // Opened here because `tempfile`'s own files are private to their owner.
        let (file, draft) = draft(path, |names, folder| {
            names.make_in(folder, |name| File::create_new(name))
        })?
        .into_parts();
        self.write_back.watch(&draft);
        self.drafts.push((Draft::File(draft), path.to_owned()));
        Ok(file)
    }

    /// Like [`file`](Self::file), for a library that opens files by name. The file is empty.
    pub(crate) fn file_by_name(&mut self, path: &Path) -> Result<PathBuf, Error> {
        self.file(path)?;
        Ok(self.drafts[self.drafts.len() - 1].0.path().to_owned())
    }

    /// Starts the folder that will be `path`, and returns where to fill it meanwhile.
    pub(crate) fn folder(&mut self, path: &Path) -> Result<PathBuf, Error> {
        let draft = draft(path, |names, folder| names.tempdir_in(folder))?;
        let meanwhile = draft.path().to_owned();
        self.write_back.watch(&meanwhile);
        self.drafts.push((Draft::Folder(draft), path.to_owned()));
        Ok(meanwhile)
    }

    /// Gives everything its name, or nothing. The first draft is named last, so if it exists, all
    /// the others do.
    pub(crate) fn commit(mut self) -> Result<(), Error> {
        let mut written_back = self.write_back.stop();
        for (draft, path) in &self.drafts {
            let synced = written_back.and_then(|()| sync_tree(draft.path(), 0));
            synced.map_err(Error::writing(path))?;
            written_back = Ok(());
        }
        let mut named = Vec::new();
        for (draft, path) in self.drafts.into_iter().rev() {
            if let Err(error) = name(draft, &path) {
                for path in named {
                    let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
                }
                return Err(error);
            }
            named.push(path);
        }
        named.dedup_by(|a, b| parent(a) == parent(b));
        named.iter().for_each(|path| sync_names(parent(path)));
        Ok(())
    }
}

/// A thread that syncs large drafts while they are written, so that little is left for the commit.
#[derive(Default)]
struct WriteBack(Option<(Sender<PathBuf>, JoinHandle<io::Result<()>>)>);

impl WriteBack {
    fn watch(&mut self, draft: &Path) {
        if self.0.is_none() {
            let (sender, added) = mpsc::channel::<PathBuf>();
            let thread = thread::Builder::new().name("kdi-write-back".into());
            let thread = thread.spawn(move || {
                let mut drafts = Vec::new();
                loop {
                    match added.recv_timeout(WRITE_BACK_EVERY) {
                        Ok(draft) => drafts.push(draft),
                        Err(RecvTimeoutError::Disconnected) => return Ok(()),
                        Err(RecvTimeoutError::Timeout) => (drafts.iter())
                            .try_for_each(|draft| sync_tree(draft, LEAST_WRITTEN_BACK_BYTES))?,
                    }
                }
            });
            // Without the thread, the commit does it all.
            self.0 = thread.ok().map(|thread| (sender, thread));
        }
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(draft.to_owned());
        }
    }

    /// The system reports a failed write only once, so an error that the thread saw counts.
    fn stop(&mut self) -> io::Result<()> {
        let thread = self.0.take().map(|(_, thread)| thread);
        thread.map_or(Ok(()), |thread| thread.join().unwrap_or(Ok(())))
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

/// Syncs the files of at least `least_bytes` at or under `path`. With 0, it syncs their names too.
fn sync_tree(path: &Path, least_bytes: u64) -> io::Result<()> {
    // While work goes on, a file may vanish or be locked by its writer.
    let skip_if_busy = |error| if least_bytes > 0 { Ok(()) } else { Err(error) };
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => {
            for entry in fs::read_dir(path)? {
                sync_tree(&entry?.path(), least_bytes)?;
            }
            if least_bytes == 0 {
                sync_names(path);
            }
            Ok(())
        }
        Ok(found) if found.len() < least_bytes => Ok(()),
        // Windows syncs only through a handle that may write.
        Ok(_) => match File::options().write(true).open(path) {
            Ok(file) => sync(&file),
            Err(error) => skip_if_busy(error),
        },
        Err(error) => skip_if_busy(error),
    }
}

/// Returns once a file is on the disk. Some network and FUSE file systems cannot sync, which is no
/// reason to fail.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    file.sync_data().or_else(|error| match error.kind() {
        io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput => Ok(()),
        _ => Err(error),
    })
}

/// Makes a folder's entries survive a power cut, on the systems that can open a folder.
pub(crate) fn sync_names(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Fails if `path` could not be created, so that long work can be refused before it starts.
pub(crate) fn check_free(path: &Path) -> Result<(), Error> {
    // A dangling link counts as taken, which `Path::exists` would miss.
    if path.symlink_metadata().is_ok() {
        let why = format_args!(
            "{} already exists and is never overwritten: choose another name",
            path.display()
        );
        Err(Error::new(ErrorKind::Io, why))
    } else if !parent(path).is_dir() {
        let why = format!(
            "the folder {} does not exist: create it first",
            parent(path).display()
        );
        Err(Error::new(ErrorKind::NotFound, why))
    } else {
        Ok(())
    }
}

/// The name of the output with this zero-based index: `out.raw`, `out-2.raw`, `out-3.raw`.
pub(crate) fn numbered(path: &Path, index: usize) -> PathBuf {
    if index == 0 {
        return path.to_owned();
    }
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{}", index + 1));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// Reads a file that should be small, up to one byte more than `limit`, so that the caller can
/// refuse a longer one without reading it all.
pub(crate) fn read_small(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(limit as u64 + 1);
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// The text of a JSON file without its byte order mark, unless it is over `limit` or not UTF-8.
pub(crate) fn json_text(bytes: &[u8], limit: usize) -> Result<&str, Error> {
    if bytes.len() > limit {
        let why = format_args!("it is larger than the limit of {limit} bytes");
        return Err(Error::new(ErrorKind::Protocol, why));
    }
    let text = str::from_utf8(bytes).map_err(|why| {
        Error::new(ErrorKind::Protocol, "it must be saved as UTF-8").caused_by(why)
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

fn parent(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

fn draft<T>(
    path: &Path,
    create: impl FnOnce(&tempfile::Builder, &Path) -> io::Result<T>,
) -> Result<T, Error> {
    check_free(path)?;
    // Shortened so that the longest legal name still leaves room for the suffix.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix: String = name.chars().take(48).chain(['.']).collect();
    let mut names = tempfile::Builder::new();
    create(names.prefix(&prefix).suffix(".partial"), parent(path)).map_err(Error::writing(path))
}

fn name(draft: Draft, path: &Path) -> Result<(), Error> {
    check_free(path)?;
    match draft {
        Draft::File(file) => {
            file.persist_noclobber(path)
                .or_else(|refusal| match refusal.error.kind() {
                    io::ErrorKind::AlreadyExists => Err(refusal.error),
                    // exFAT through FUSE has neither such a rename nor hard links, so the check must do.
                    _ => refusal.path.persist(path).map_err(io::Error::from),
                })
        }
        // Renaming a folder replaces neither a file nor a folder with anything in it.
        Draft::Folder(folder) => fs::rename(folder.path(), path).map(|()| drop(folder.keep())),
    }
    .map_err(Error::writing(path))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    fn file_and_folder(root: &Path) -> Output {
        let mut output = Output::default();
        let mut file = output.file(&root.join("a")).unwrap();
        file.write_all(b"new").unwrap();
        let folder = output.folder(&root.join("b")).unwrap();
        fs::write(folder.join("inner"), "new").unwrap();
        output
    }

    #[test]
    fn outputs_get_their_names_only_on_commit() {
        let root = tempfile::tempdir().unwrap();
        let output = file_and_folder(root.path());
        assert!(names(root.path()).iter().all(|n| n.ends_with(".partial")));
        output.commit().unwrap();
        assert_eq!(names(root.path()), ["a", "b"]);
        assert_eq!(fs::read(root.path().join("b/inner")).unwrap(), b"new");
    }

    #[test]
    fn a_dropped_output_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        drop(file_and_folder(root.path()));
        assert!(names(root.path()).is_empty());
    }

    #[test]
    fn a_name_taken_meanwhile_is_kept_and_nothing_else_appears() {
        let root = tempfile::tempdir().unwrap();
        let output = file_and_folder(root.path());
        fs::write(root.path().join("a"), "old").unwrap();
        assert!(
            output
                .commit()
                .unwrap_err()
                .to_string()
                .contains("already exists")
        );
        assert_eq!(names(root.path()), ["a"]);
        assert_eq!(fs::read(root.path().join("a")).unwrap(), b"old");
    }

    #[test]
    fn permissions_are_those_of_any_new_file() {
        let root = tempfile::tempdir().unwrap();
        file_and_folder(root.path()).commit().unwrap();
        fs::create_dir(root.path().join("plain")).unwrap();
        let permissions = |name| root.path().join(name).metadata().unwrap().permissions();
        assert_eq!(permissions("a"), permissions("b/inner"));
        assert_eq!(permissions("b"), permissions("plain"));
    }

    #[test]
    fn numbers_go_before_the_extension() {
        assert_eq!(numbered(Path::new("d/x.raw"), 0), Path::new("d/x.raw"));
        assert_eq!(numbered(Path::new("d/x.raw"), 1), Path::new("d/x-2.raw"));
        assert_eq!(numbered(Path::new("x"), 9), Path::new("x-10"));
    }
}
