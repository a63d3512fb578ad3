//! Where a raw or CSV export goes: a file for each segment, or one stream.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::slice;

use super::{Exported, Format, events, gaps};
use crate::error::Error;
use crate::output::{self, Output};
use crate::signal::Segment;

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

    /// Writes a file whose name is a segment's with `suffix` added. A stream has none.
    pub(super) fn beside(
        &mut self,
        segment: &Segment,
        suffix: &str,
        write: impl FnOnce(File) -> io::Result<()>,
    ) -> Result<(), Error> {
        let Some(path) = self.paths.get(segment.index) else {
            return Ok(());
        };
        let path = path.with_added_extension(suffix);
        write(self.output.file(&path)?).map_err(Error::writing(&path))
    }

    /// Adds each list that has anything in it, and gives all files their names.
    pub(super) fn commit(mut self, mut exported: Exported) -> Result<Exported, Error> {
        self.writer.flush()?;
        let summary = &exported.summary;
        for segment in &summary.segments {
            let one = slice::from_ref(segment);
            // CSV shows its gaps as empty cells.
            if exported.format == Format::Raw && gaps::of_samples(summary, segment).next().is_some()
            {
                self.beside(segment, "gaps.csv", |file| gaps::write(file, summary, one))?;
            }
            if gaps::of_lines(summary, segment).next().is_some() {
                self.beside(segment, "digital_gaps.csv", |file| {
                    gaps::write_digital(file, summary, one)
                })?;
            }
            if exported.has_events(segment.index) {
                self.beside(segment, "events.csv", |file| {
                    events::write(file, &exported, one)
                })?;
            }
        }
        if self.first_path.is_none() && exported.has_events(0) {
            let advice =
                "a stream has no place for the TTL edges and marks: export to a file to keep them";
            exported.advice.push(advice.into());
        }
        drop(self.writer);
        self.output.commit()?;
        exported.paths = self.paths;
        Ok(exported)
    }
}
