//! A growing dataset of samples, compressed a band of rows at a time.

use rust_hdf5::{H5Dataset, H5Group, Hdf5Error};

use super::deflate::Deflater;

/// A reader inflates whole chunks, so these sizes keep one channel, or a moment of all, quick to read.
const MAX_CHUNK_COLUMNS: usize = 64;
const CHUNK_SAMPLES: usize = 256 << 10;
/// The most samples that wait in memory, in one chunk for each group of columns.
const BAND_SAMPLES: usize = 4 << 20;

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
    deflater: Deflater,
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
            deflater: Deflater::default(),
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
                for (code, (low, high)) in row[columns.clone()].iter().zip(low.iter_mut().zip(high))
                {
                    [*low, *high] = code.to_le_bytes();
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
        let band = self.written_rows / self.chunk_rows as u64;
        for (across, planes) in (0..).zip(&mut self.band) {
            // HDF5 stores the last band's chunks whole.
            let used = self.band_rows * self.chunk_columns;
            planes.iter_mut().for_each(|plane| plane[used..].fill(0));
            let bytes = (self.deflater).compress([&planes[0], &planes[1]], self.chunk_columns);
            dataset.write_chunk_raw_at(&[band, across], bytes, 0)?;
        }
        self.written_rows += std::mem::take(&mut self.band_rows) as u64;
        Ok(())
    }

    /// Gives the dataset, which must have had a row.
    pub(super) fn finish(mut self) -> Result<H5Dataset, Hdf5Error> {
        if self.band_rows > 0 {
            self.write_band()?;
        }
        let dataset = self.dataset.expect("a segment has samples");
        dataset.set_extent(&[self.written_rows, self.columns as u64])?;
        Ok(dataset)
    }
}
