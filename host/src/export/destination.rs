//! Where a raw or CSV export goes: a file for each segment, or one stream.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Exported;
use crate::error::Error;
use crate::output::{self, Output};
use crate::signal::Segment;
use crate::timeline::Summary;

pub(super) struct Destination<'a> {
    /// The current segment's writer. It comes first, to be closed before its draft is removed.
    pub writer: Box<dyn Write + 'a>,
    /// The first file's name, or `None` for a stream.
    first_path: Option<&'a Path>,
    paths: Vec<PathBuf>,
    output: Output,
}

impl<'a> Destination<'a> {
    pub(super) fn files(path: &'a Path) -> Result<Self, Error> {
        output::check_free(path)?;
        Ok(Self {
            first_path: Some(path),
            ..Self::stream(io::sink())
        })
    }

    pub(super) fn stream(writer: impl Write + 'a) -> Self {
        Self {
            writer: Box::new(writer),
            first_path: None,
            paths: Vec::new(),
            output: Output::default(),
        }
    }

    pub(super) fn begin(&mut self, segment: &Segment) -> Result<(), Error> {
        self.writer.flush()?;
        if let Some(first) = self.first_path {
            let path = output::numbered(first, segment.index);
            self.writer = Box::new(self.output.file(&path)?);
            self.paths.push(path);
        } else if let Some(cause) = segment.cause {
            return Err(Error::argument(format_args!(
                "{cause} at {:.6} s starts a second segment, and a stream holds only one: export \
                 to a file, or choose a part that lies in one",
                segment.start_seconds()
            )));
        }
        Ok(())
    }

    /// Starts a file whose name is a segment's with `suffix` added. A stream has none.
    pub(super) fn beside(&mut self, segment: usize, suffix: &str) -> Result<Option<File>, Error> {
        let path = self
            .paths
            .get(segment)
            .map(|path| path.with_added_extension(suffix));
        path.map(|path| self.output.file(&path)).transpose()
    }

    pub(super) fn commit(mut self, summary: Summary) -> Result<Exported, Error> {
        self.writer.flush()?;
        drop(self.writer);
        self.output.commit()?;
        let paths = self.paths;
        Ok(Exported { summary, paths })
    }
}
