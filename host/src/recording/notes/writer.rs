//! Copies a device's marks and clock pairs to a recording.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::log::Entry;
use super::{CLOCK_FILE, MARKS_FILE};
use crate::contract::Stream;
use crate::device::Journal;
use crate::error::Error;
use crate::output::sync_names;
use crate::recording::folder::{Folder, is_at};
use crate::signal::Mark;

pub(crate) struct NoteWriter {
    journal: Arc<Journal>,
    /// The path and the file of the samples, which tell whether the folder is still this one.
    samples: (PathBuf, File),
    marks: LogFile,
    clock: LogFile,
    cursor: u64,
    pub(crate) mark_count: u64,
}

impl NoteWriter {
    /// `is_wanted` chooses among the marks that the journal has already.
    pub(in crate::recording) fn create(
        folder: &Folder,
        journal: Arc<Journal>,
        is_wanted: impl Fn(&Mark) -> bool,
    ) -> Result<Self, Error> {
        let (samples, folder) = (folder.file(Stream::Samples)?, folder.path());
        let mut writer = Self {
            journal,
            samples,
            marks: LogFile::create(&folder.join(MARKS_FILE))?,
            clock: LogFile::create(&folder.join(CLOCK_FILE))?,
            cursor: 0,
            mark_count: 0,
        };
        writer
            .write_new(is_wanted)
            .map_err(Error::writing(folder))?;
        sync_names(folder);
        Ok(writer)
    }

    /// Both files, for syncing them without holding up a mark.
    pub(crate) fn files(&self) -> Vec<Arc<File>> {
        vec![self.marks.file.clone(), self.clock.file.clone()]
    }

    /// Goes on in the files that have their names in `folder`, since an editor saves by replacing.
    pub(in crate::recording) fn follow(&mut self, folder: &Folder) {
        let name = self.samples.0.file_name().unwrap_or_default();
        self.samples.0 = folder.path().join(name);
        self.follow_files();
    }

    fn follow_files(&mut self) {
        let (path, samples) = &self.samples;
        // After a rename, the path may lead to another recording.
        if is_at(samples, path).unwrap_or(false) {
            // If this fails the old file is still there to write to, and the next call tries again.
            let _ = self.marks.follow(&path.with_file_name(MARKS_FILE));
            let _ = self.clock.follow(&path.with_file_name(CLOCK_FILE));
        }
    }

    /// Writes the marks that are new. After a failure they are still new.
    pub(crate) fn write_marks(&mut self) -> io::Result<()> {
        self.write_new(|_| true)
    }

    fn write_new(&mut self, is_wanted: impl Fn(&Mark) -> bool) -> io::Result<()> {
        let mut cursor = self.cursor;
        let mut marks = self.journal.marks_since(&mut cursor);
        marks.retain(is_wanted);
        let count = marks.len() as u64;
        if count > 0 {
            self.follow_files();
        }
        self.marks.append(marks.into_iter().map(|mark| Entry {
            run_id: mark.run_id,
            tick: mark.tick,
            time: mark.time,
            text: Some(mark.text),
        }))?;
        self.cursor = cursor;
        self.mark_count += count;
        Ok(())
    }

    pub(crate) fn write_clock_pair(&mut self) -> io::Result<()> {
        self.clock.append(self.journal.clock().map(|pair| Entry {
            run_id: pair.run_id,
            tick: pair.tick,
            time: pair.time,
            text: None,
        }))
    }
}

struct LogFile {
    file: Arc<File>,
}

fn read_and_write() -> OpenOptions {
    File::options().read(true).write(true).clone()
}

impl LogFile {
    fn create(path: &Path) -> Result<Self, Error> {
        let file = read_and_write().create_new(true).open(path);
        Ok(Self {
            file: file.map_err(Error::writing(path))?.into(),
        })
    }

    /// A file that was removed is written again.
    fn follow(&mut self, path: &Path) -> io::Result<()> {
        match is_at(&self.file, path) {
            Ok(false) => self.file = read_and_write().open(path)?.into(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let mut again = read_and_write().create_new(true).open(path)?;
                self.file.rewind()?;
                io::copy(&mut &*self.file, &mut again)?;
                self.file = again.into();
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes all of `entries` or none, so that a full disk leaves no half line before a later one.
    fn append(&mut self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, &entry)?;
            lines.push(b'\n');
        }
        if lines.is_empty() {
            return Ok(());
        }
        let end = self.file.seek(SeekFrom::End(0))?;
        if end > 0 {
            // An editor may have saved the last line without its end.
            let mut last = [0];
            self.file.seek(SeekFrom::End(-1))?;
            self.file.read_exact(&mut last)?;
            if last != *b"\n" {
                lines.insert(0, b'\n');
            }
        }
        self.file
            .write_all(&lines)
            .inspect_err(|_| drop(self.file.set_len(end)))
    }
}
