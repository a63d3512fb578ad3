//! A growing dataset of samples, compressed a band of rows at a time.

use std::mem;

use rust_hdf5::{H5Dataset, H5Group, Hdf5Error};

use super::deflate::Deflater;
use crate::threads::Crew;

/// A reader inflates whole chunks, so these sizes keep one channel, or a moment of all, quick to read.
const MAX_CHUNK_COLUMNS: usize = 64;
const CHUNK_SAMPLES: usize = 256 << 10;
/// The most samples that wait in memory, in one chunk for each group of columns.
const BAND_SAMPLES: usize = 4 << 20;
/// With more threads than these, reading and writing set the pace.
const MAX_THREADS: usize = 6;
const HAS_SAMPLES: &str = "the first band makes the dataset, and a segment has samples";

/// A chunk's low bytes and its high bytes, which is HDF5's shuffle filter.
type Planes = [Vec<u8>; 2];

pub(super) struct Matrix {
    group: H5Group,
    /// Made with the first band, so that a short series gets short chunks.
    dataset: Option<H5Dataset>,
    columns: usize,
    chunk_columns: usize,
    chunk_rows: usize,
    band: Vec<Planes>,
    band_rows: usize,
    written_rows: u64,
    written_chunks: u64,
    crew: Crew<Chunk>,
}

#[derive(Default)]
struct Chunk {
    planes: Planes,
    columns: usize,
    deflater: Deflater,
}

impl Chunk {
    fn deflate(&mut self) {
        let [low, high] = &self.planes;
        self.deflater.compress([low, high], self.columns);
    }
}

impl Matrix {
    /// Starts the dataset `data` of `group`.
    pub(super) fn new(group: H5Group, columns: usize) -> Self {
        let chunks_across = columns.div_ceil(MAX_CHUNK_COLUMNS);
        let chunk_columns = columns.div_ceil(chunks_across);
        Self {
            group,
            dataset: None,
            columns,
            chunk_columns,
            chunk_rows: (CHUNK_SAMPLES / chunk_columns).min(BAND_SAMPLES.div_ceil(columns)),
            band: vec![Planes::default(); chunks_across],
            band_rows: 0,
            written_rows: 0,
            written_chunks: 0,
            crew: Crew::new("kdi-deflate", MAX_THREADS, Chunk::deflate),
        }
    }

    /// Appends the start of each row of `codes`, whose rows have `width` columns.
    pub(super) fn push(&mut self, mut codes: &[i16], width: usize) -> Result<(), Hdf5Error> {
        while !codes.is_empty() {
            let rows = (codes.len() / width).min(self.chunk_rows - self.band_rows);
            let (now, later) = codes.split_at(rows * width);
            self.shuffle(now, width);
            if self.band_rows == self.chunk_rows {
                self.write_band()?;
            }
            codes = later;
        }
        Ok(())
    }

    fn shuffle(&mut self, codes: &[i16], width: usize) {
        let (start, size) = (self.band_rows * self.chunk_columns, self.chunk_columns);
        self.band_rows += codes.len() / width;
        let end = self.band_rows * size;
        for (first, [low, high]) in (0..self.columns).step_by(size).zip(&mut self.band) {
            if low.len() < end {
                low.resize(end, 0);
                high.resize(end, 0);
            }
            let columns = first..self.columns.min(first + size);
            let planes =
                (low[start..].chunks_exact_mut(size)).zip(high[start..].chunks_exact_mut(size));
            for (row, (low, high)) in codes.chunks_exact(width).zip(planes) {
                for (code, (low, high)) in row[columns.clone()]
                    .iter()
                    .zip(low.iter_mut().zip(&mut *high))
                {
                    [*low, *high] = code.to_le_bytes();
                }
                if columns.len() < size {
                    low[columns.len()..].fill(0);
                    high[columns.len()..].fill(0);
                }
            }
        }
    }

    fn write_band(&mut self) -> Result<(), Hdf5Error> {
        let dataset = match &mut self.dataset {
            Some(dataset) => dataset,
            none => {
                self.chunk_rows = self.band_rows;
                let (columns, chunk) = (self.columns as u64, [self.chunk_rows, self.chunk_columns]);
                let builder = (self.group.new_dataset::<i16>().shape([0, columns]))
                    .max_shape(&[None, Some(columns)])
                    .chunk(&chunk.map(|length| length as u64));
                none.insert(builder.shuffle_deflate(1).create("data")?)
            }
        };
        let used = self.band_rows * self.chunk_columns;
        self.written_rows += mem::take(&mut self.band_rows) as u64;
        // Growing the dataset to whole chunks and cutting it back would deflate the last ones again.
        dataset.extend(&[self.written_rows, self.columns as u64])?;
        for across in 0..self.band.len() {
            let done = self.crew.pop_if_full().map(|chunk| self.write(chunk));
            let mut chunk = done.transpose()?.unwrap_or_default();
            mem::swap(&mut chunk.planes, &mut self.band[across]);
            // HDF5 stores the last band's chunks whole.
            for plane in &mut chunk.planes {
                plane.truncate(used);
                plane.resize(self.chunk_rows * self.chunk_columns, 0);
            }
            chunk.columns = self.chunk_columns;
            self.crew.push(chunk);
        }
        Ok(())
    }

    /// Gives the chunk back, to be used again.
    fn write(&mut self, chunk: Chunk) -> Result<Chunk, Hdf5Error> {
        let dataset = self.dataset.as_ref().expect(HAS_SAMPLES);
        dataset.write_chunk_raw(self.written_chunks, chunk.deflater.stream(), 0)?;
        self.written_chunks += 1;
        Ok(chunk)
    }

    /// Gives the dataset, which must have had a row.
    pub(super) fn finish(mut self) -> Result<H5Dataset, Hdf5Error> {
        if self.band_rows > 0 {
            self.write_band()?;
        }
        while let Some(chunk) = self.crew.pop() {
            self.write(chunk)?;
        }
        Ok(self.dataset.expect(HAS_SAMPLES))
    }
}
