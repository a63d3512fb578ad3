//! The events of Open Ephys Binary: the digital edges and the gaps, merged in order of time.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use super::gaps::sample_seconds;
use super::npy::Npy;
use crate::frame::AdioDig;
use crate::timeline::Segment;

/// The TTL line that is high while the samples are filler. Lines count from 1.
pub const GAP_LINE: u8 = AdioDig::MAX_LINES as u8 + 1;

/// The samples at which gaps start and end. They wait on disk, because they can be millions.
pub(super) struct GapSpool {
    file: BufWriter<File>,
    /// How many each segment has.
    counts: Vec<u64>,
}

impl GapSpool {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::new(tempfile::tempfile_in(folder)?),
            counts: Vec::new(),
        })
    }

    pub(super) fn push(&mut self, segment: &Segment, sample: u64, frames: u64) -> io::Result<()> {
        self.counts.resize(segment.index + 1, 0);
        self.counts[segment.index] += 2;
        self.file.write_all(&sample.to_le_bytes())?;
        self.file.write_all(&(sample + frames).to_le_bytes())
    }

    pub(super) fn into_edges(mut self) -> io::Result<GapEdges> {
        self.file.rewind()?;
        Ok(GapEdges {
            file: BufReader::new(self.file.into_inner()?),
            counts: self.counts,
        })
    }
}

/// Gives back what a [`GapSpool`] was given, segment by segment.
pub(super) struct GapEdges {
    file: BufReader<File>,
    counts: Vec<u64>,
}

impl GapEdges {
    fn next(&mut self, segment: &Segment) -> io::Result<Option<u64>> {
        let Some(left) = self.counts.get_mut(segment.index).filter(|left| **left > 0) else {
            return Ok(None);
        };
        *left -= 1;
        let mut sample = [0; 8];
        self.file.read_exact(&mut sample)?;
        Ok(Some(u64::from_le_bytes(sample)))
    }
}

/// One segment's TTL folder.
pub(super) struct Events<'a> {
    segment: &'a Segment,
    gap_edges: &'a mut GapEdges,
    next_gap_edge: Option<u64>,
    levels: u64,
    states: Npy<2>,
    sample_numbers: Npy<8>,
    timestamps: Npy<8>,
    full_words: Npy<8>,
}

impl<'a> Events<'a> {
    pub(super) fn create(
        folder: &Path,
        segment: &'a Segment,
        gap_edges: &'a mut GapEdges,
    ) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self {
            segment,
            next_gap_edge: gap_edges.next(segment)?,
            gap_edges,
            levels: 0,
            states: Npy::create(&folder.join("states.npy"), "<i2")?,
            sample_numbers: Npy::create(&folder.join("sample_numbers.npy"), "<i8")?,
            timestamps: Npy::create(&folder.join("timestamps.npy"), "<f8")?,
            full_words: Npy::create(&folder.join("full_words.npy"), "<u8")?,
        })
    }

    /// Adds the next edge of the digital line at `position`.
    pub(super) fn edge(&mut self, seconds: f64, position: u8) -> io::Result<()> {
        self.gaps_until(seconds)?;
        self.toggle(seconds, position + 1)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.gaps_until(f64::INFINITY)?;
        self.states.finish()?;
        self.sample_numbers.finish()?;
        self.timestamps.finish()?;
        self.full_words.finish()
    }

    fn gaps_until(&mut self, until: f64) -> io::Result<()> {
        while let Some(sample) = self.next_gap_edge
            && let seconds = sample_seconds(self.segment, sample)
            && seconds <= until
        {
            self.toggle(seconds, GAP_LINE)?;
            self.next_gap_edge = self.gap_edges.next(self.segment)?;
        }
        Ok(())
    }

    fn toggle(&mut self, seconds: f64, line: u8) -> io::Result<()> {
        let bit = 1 << (line - 1);
        self.levels ^= bit;
        let sign = if self.levels & bit == 0 { -1 } else { 1 };
        let nearest_sample = (seconds * self.segment.cadence.rate_hz()).round() as i64;
        self.states.push((sign * i16::from(line)).to_le_bytes())?;
        self.sample_numbers.push(nearest_sample.to_le_bytes())?;
        self.timestamps.push(seconds.to_le_bytes())?;
        self.full_words.push(self.levels.to_le_bytes())
    }
}
