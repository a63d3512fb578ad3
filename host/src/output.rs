//! Output files and folders that never overwrite and appear only when complete.
//!
//! Work is done under a name that ends in `.partial`, beside the destination, and renamed at the
//! end. An error removes it; a killed process leaves it under that name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::{TempDir, TempPath};

/// Why an output could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// Something has that name already.
    #[error("{} already exists and is never overwritten: choose another name", .0.display())]
    Exists(PathBuf),
    /// The folder that should hold the output is missing.
    #[error("the folder {} does not exist: create it first", .0.display())]
    NoFolder(PathBuf),
    /// The system refused.
    #[error("cannot write {}", path.display())]
    Write {
        /// The destination.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

impl OutputError {
    /// For `map_err` on a write to `path`.
    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |source| Self::Write {
            path: path.to_owned(),
            source,
        }
    }
}

enum Draft {
    File(TempPath),
    Folder(TempDir),
}

/// Files and folders that appear together on [`commit`](Self::commit), and vanish if dropped.
#[derive(Default)]
pub(crate) struct Output {
    drafts: Vec<(Draft, PathBuf)>,
}

impl Output {
    /// Starts the file that will be `path`. Flush and close it before the commit.
    pub(crate) fn file(&mut self, path: &Path) -> Result<File, OutputError> {
        // Opened here because `tempfile`'s own files are private to their owner.
        let (file, draft) = draft(path, |names, folder| {
            names.make_in(folder, |name| File::create_new(name))
        })?
        .into_parts();
        self.drafts.push((Draft::File(draft), path.to_owned()));
        Ok(file)
    }

    /// Starts the folder that will be `path`, and returns where to fill it meanwhile.
    pub(crate) fn folder(&mut self, path: &Path) -> Result<PathBuf, OutputError> {
        let draft = draft(path, |names, folder| names.tempdir_in(folder))?;
        let meanwhile = draft.path().to_owned();
        self.drafts.push((Draft::Folder(draft), path.to_owned()));
        Ok(meanwhile)
    }

    /// Gives everything its name, or nothing. The first draft is named last, so that its presence
    /// vouches for the rest.
    pub(crate) fn commit(self) -> Result<(), OutputError> {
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
        Ok(())
    }
}

/// Fails if `path` could not be created, so that long work can be refused before it starts.
pub(crate) fn check_free(path: &Path) -> Result<(), OutputError> {
    // A dangling link counts as taken, which `Path::exists` would miss.
    if path.symlink_metadata().is_ok() {
        Err(OutputError::Exists(path.to_owned()))
    } else if !parent(path).is_dir() {
        Err(OutputError::NoFolder(parent(path).to_owned()))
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

fn parent(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

fn draft<T>(
    path: &Path,
    create: impl FnOnce(&tempfile::Builder, &Path) -> io::Result<T>,
) -> Result<T, OutputError> {
    check_free(path)?;
    // Shortened so that the longest legal name still leaves room for the suffix.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix: String = name.chars().take(48).chain(['.']).collect();
    let mut names = tempfile::Builder::new();
    create(names.prefix(&prefix).suffix(".partial"), parent(path))
        .map_err(OutputError::writing(path))
}

fn name(draft: Draft, path: &Path) -> Result<(), OutputError> {
    check_free(path)?;
    match draft {
        Draft::File(file) => file.persist_noclobber(path).map_err(io::Error::from),
        // Renaming a folder replaces neither a file nor a folder with anything in it.
        Draft::Folder(folder) => fs::rename(folder.path(), path).map(|()| drop(folder.keep())),
    }
    .map_err(OutputError::writing(path))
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
        assert!(matches!(output.commit(), Err(OutputError::Exists(_))));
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
